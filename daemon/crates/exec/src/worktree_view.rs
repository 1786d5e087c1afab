//! Describes how a worktree appears to its commands: at which path, and with which of the
//! checkout's ignored folders.
//!
//! The description is fixed when the worktree is made, and is kept in a folder beside it.

use std::io;
use std::path::{Path, PathBuf};

use agentd_protocol::agent::Worktree;
use nix::sys::stat::{Mode, SFlag, mknod};
use serde::{Deserialize, Serialize};

use crate::view::moved;

const FILE_NAME: &str = "view.json";
/// The characters that can stand before and after a path in a command.
const WORD_BOUNDARIES: &str = " \t\n\"'`=:;,&|<>()";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorktreeView {
    /// Where the worktree is on the host.
    pub path: PathBuf,
    /// The user's checkout. For a subagent's worktree, that is the checkout of its parent's.
    pub checkout: PathBuf,
    /// Whether the sandbox mounts the worktree over the checkout. If not, it hides the checkout.
    pub is_at_checkout: bool,
    pub layers: Vec<Layer>,
    /// The checkout's ignored files that were too large or too many to show.
    pub left_out: Vec<PathBuf>,
    /// The checkout's build output that is not shown, because the worktree has other sources.
    #[serde(default)]
    pub outdated: Vec<PathBuf>,
}

/// An ignored folder that appears copy-on-write. Changes go to the worktree's folder of that name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layer {
    /// Relative to the worktree.
    pub folder: PathBuf,
    /// The folders that show through, the topmost first. They are never changed.
    pub lower: Vec<PathBuf>,
}

impl WorktreeView {
    /// The view of a worktree that stays at its own path and shares nothing with its checkout.
    pub fn apart(worktree: &Worktree) -> Self {
        Self {
            path: worktree.path.clone(),
            checkout: worktree.origin.clone(),
            is_at_checkout: false,
            layers: Vec::new(),
            left_out: Vec::new(),
            outdated: Vec::new(),
        }
    }

    /// Reads the view that was saved for the worktree at `path`. This blocks.
    pub fn load(path: &Path) -> Option<Self> {
        let saved = std::fs::read(Self::folder_of(path).join(FILE_NAME)).ok()?;
        serde_json::from_slice(&saved).ok()
    }

    /// This blocks.
    pub fn save(&self) -> io::Result<()> {
        let folder = Self::folder_of(&self.path);
        std::fs::create_dir_all(&folder)?;
        let saved = serde_json::to_vec(self)?;
        agentd_config::atomic::replace_file(&folder.join(FILE_NAME), 0o600, |file| {
            io::Write::write_all(file, &saved)
        })
    }

    /// The folder for what the daemon keeps about the worktree at `path`.
    pub fn folder_of(path: &Path) -> PathBuf {
        path.with_extension("view")
    }

    /// The folder that stands for the repository's in the paths of the worktree's own stash.
    pub fn stash_folder_of(path: &Path) -> PathBuf {
        Self::folder_of(path).join("stash")
    }

    /// The worktree's file that a command sees at a path in the checkout.
    pub fn behind(&self, seen: &Path) -> Option<PathBuf> {
        moved(seen, &self.checkout, &self.path).filter(|_| self.is_at_checkout)
    }

    /// The layer that holds a path of the worktree.
    pub fn layer_of(&self, on_host: &Path) -> Option<&Layer> {
        let relative = on_host.strip_prefix(&self.path).ok()?;
        let mut layers = self.layers.iter();
        layers.find(|layer| relative.starts_with(&layer.folder))
    }

    /// Makes a file of a layer look deleted. Call it before the layer is mounted. This blocks.
    pub fn conceal(&self, relative: &Path) -> io::Result<()> {
        let path = self.path.join(relative);
        std::fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
        // To an overlay, a character device with the number 0 stands for a deleted file.
        Ok(mknod(&path, SFlag::S_IFCHR, Mode::empty(), 0)?)
    }

    /// Replaces the checkout's path in a command with the worktree's. This is for commands that
    /// reach past their own mounts, as `docker run -v` and `sudo` do.
    pub fn redirect_command(&self, command: &str) -> String {
        let checkout = self.checkout.to_string_lossy();
        let is_boundary = |next: Option<char>| next.is_none_or(|c| WORD_BOUNDARIES.contains(c));
        let mut result = String::new();
        let mut rest = command;
        while let Some((before, after)) = rest.split_once(checkout.as_ref()) {
            result += before;
            let is_whole_path = is_boundary(result.chars().next_back())
                && (after.starts_with('/') || is_boundary(after.chars().next()));
            if is_whole_path {
                result += &self.path.to_string_lossy();
            } else {
                result += &checkout;
            }
            rest = after;
        }
        result + rest
    }

    /// What lies below a path of the worktree, the topmost first.
    pub(crate) fn below(&self, on_host: &Path) -> Vec<PathBuf> {
        let Some(layer) = self.layer_of(on_host) else {
            return Vec::new();
        };
        let top = self.path.join(&layer.folder);
        let lower = layer.lower.iter();
        lower
            .filter_map(|lower| moved(on_host, &top, lower))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_into_the_checkout_are_redirected() {
        let view = WorktreeView::apart(&Worktree::new("/wt", "branch", "/app"));
        for (command, expected) in [
            ("cd /app && ls /app/src", "cd /wt && ls /wt/src"),
            ("docker run -v '/app:/x' i", "docker run -v '/wt:/x' i"),
            ("ls src/app /apple /app/app", "ls src/app /apple /wt/app"),
        ] {
            assert_eq!(view.redirect_command(command), expected);
        }
    }
}
