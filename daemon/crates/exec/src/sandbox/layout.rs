//! Decides how each part of the file tree looks to a sandboxed command. The result is plain data,
//! which `mounts.rs` turns into mounts and `landlock.rs` into rules.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use agentd_protocol::{Env, Paths};
use serde::{Deserialize, Serialize};

use super::home::{Survey, show_links};
use crate::links::exists_directly;
use crate::repository::git_folders;
use crate::{Sandbox, TEMPORARY_FOLDERS};

/// The protected folders that the daemon itself reads while commands run.
pub(super) const SETTINGS_FOLDERS: [&str; 2] = [".agentd", ".claude"];

/// Links into the store that programs need on NixOS.
const NEEDED_IN_RUN: [&str; 2] = ["/run/current-system", "/run/opengl-driver"];

/// The views of some paths. Any other path looks as its nearest listed ancestor does, and is
/// read-only if it has none. Parents sort before their children, which is the order to mount in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Layout(BTreeMap<PathBuf, View>);

/// How a file or folder looks to the command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum View {
    ReadOnly,
    Writable,
    /// An empty folder, or a file that cannot be opened.
    Hidden,
    /// As [`Self::Hidden`], but only because no build is known to need it, like most of the home folder.
    Unlisted,
    /// A link to this target, in a folder that is replaced.
    Link(PathBuf),
    /// A settings file without its logins, which lies at this path.
    Scrubbed(PathBuf),
    /// A writable folder of the project's, which lies at this path, in place of one of the user's.
    Own(PathBuf),
    /// A file that reads as empty, so that a tool which looks for its token carries on without.
    Blank,
    /// An empty folder in place of one that holds the host's sockets.
    Masked,
    /// The session's temporary folder, which lies at this path on the host.
    Temporary(PathBuf),
    /// A writable stand-in, such as the project's copy of a tool's cache, which lies at this path.
    WritableFrom(PathBuf),
    /// A read-only stand-in, which lies at this path.
    ReadOnlyFrom(PathBuf),
}

impl Layout {
    /// Lays out what may be written and what is secret, which is all that Landlock alone can
    /// enforce. Of two views for one path, the one that is set later wins.
    pub(super) fn basic(sandbox: &Sandbox, paths: &Paths, survey: &Survey) -> Self {
        let mut layout = Self::default();
        let workspace = &sandbox.workspace;
        let resolve = |path: &PathBuf| resolve_granted(path, workspace, &survey.daemon_paths);
        // Elsewhere in the workspace nothing needs opening, and a mounted file could not be replaced.
        let needs_opening =
            |path: &Path| !path.starts_with(workspace) || survey.holds_home(workspace);

        for (path, view) in &survey.credentials {
            layout.set(path.clone(), view.clone());
        }

        // Skills and plugins lie among the daemon's hidden files, but commands run their scripts.
        let extensions = [paths.config.join("skills"), paths.data.join("plugins")];
        let readable = sandbox.readable.iter().filter_map(resolve);
        for path in readable.chain(extensions.iter().filter_map(real_path)) {
            if !path.starts_with(workspace) {
                layout.set(path, View::ReadOnly);
            } else if needs_opening(&path) {
                layout.set(path, View::Writable);
            }
        }

        for path in sandbox.grant.writable.iter().filter_map(resolve) {
            if needs_opening(&path) || path.is_dir() {
                layout.set(path, View::Writable);
            }
        }
        layout.set(workspace.clone(), View::Writable);
        if sandbox.grant.git {
            for path in git_folders(workspace).iter().filter_map(resolve) {
                layout.set(path, View::Writable);
            }
        }

        for path in &survey.daemon_paths {
            layout.set(path.clone(), View::Hidden);
        }
        layout
    }

    /// Hides the home folder but for what the command needs. This comes after all else that is
    /// hidden, so that it uncovers none of that.
    pub(super) fn hide_home(&mut self, sandbox: &Sandbox, survey: &Survey) {
        survey.apply(self, sandbox);

        let workspace = &sandbox.workspace;
        let resolve = |path: &PathBuf| resolve_granted(path, workspace, &survey.daemon_paths);
        let mut needed: Vec<PathBuf> = sandbox.shown.iter().filter_map(resolve).collect();
        needed.extend(git_folders(workspace));
        for path in needed {
            if self.view_of(&path) == &View::Unlisted && !survey.holds_home(&path) {
                self.set(path, View::ReadOnly);
            }
        }
        let named = [&sandbox.readable, &sandbox.shown, &sandbox.grant.writable];
        for path in named.into_iter().flatten() {
            show_links(path, self);
        }
    }

    pub(super) fn set(&mut self, path: PathBuf, view: View) {
        self.0.insert(path, view);
    }

    pub(super) fn set_if_unset(&mut self, path: PathBuf, view: View) {
        self.0.entry(path).or_insert(view);
    }

    /// Lets a path look as its folder does.
    pub(super) fn unset(&mut self, path: &Path) {
        self.0.remove(path);
    }

    /// Makes a folder read-only, with all that was writable inside it.
    pub(super) fn freeze(&mut self, folder: &Path) {
        for (path, view) in &mut self.0 {
            if path.starts_with(folder) && *view == View::Writable {
                *view = View::ReadOnly;
            }
        }
    }

    /// The listed paths inside a folder, with their views.
    pub(super) fn inside(&self, folder: &Path) -> impl Iterator<Item = (&PathBuf, &View)> {
        let after = self
            .0
            .range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder))
    }

    /// Makes an existing path visible, read-only unless it is writable already.
    pub(super) fn show(&mut self, path: &Path) {
        self.reveal(path);
        if matches!(
            self.view_of(path),
            View::Hidden | View::Masked | View::Unlisted
        ) {
            self.set(path.to_owned(), View::ReadOnly);
        }
    }

    /// The listed paths with their views, parents first.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&Path, &View)> {
        self.0.iter().map(|(path, view)| (path.as_path(), view))
    }

    /// The listed paths that have this view.
    pub(super) fn paths<'a>(&'a self, wanted: &'a View) -> impl Iterator<Item = &'a Path> {
        self.entries()
            .filter(move |(_, view)| *view == wanted)
            .map(|(path, _)| path)
    }

    /// How any path looks, whether it is listed or not.
    pub(super) fn view_of(&self, path: &Path) -> &View {
        path.ancestors()
            .find_map(|path| self.0.get(path))
            .unwrap_or(&View::ReadOnly)
    }

    /// How the folder that holds `path` looks.
    pub(super) fn view_of_parent(&self, path: &Path) -> &View {
        path.parent()
            .map_or(&View::ReadOnly, |parent| self.view_of(parent))
    }

    /// Replaces the host's temporary folders with the session's, and masks the folders that hold
    /// the host's sockets. What the command needs from inside those folders stays visible.
    pub(super) fn make_private(
        &mut self,
        sandbox: &Sandbox,
        temporary: &Path,
        paths: &Paths,
        env: &Env,
    ) {
        for folder in TEMPORARY_FOLDERS {
            self.cover(folder, View::Temporary(temporary.into()));
        }
        self.cover("/run", View::Masked);
        if let Some(folder) = env.get("XDG_RUNTIME_DIR") {
            self.cover(folder, View::Masked);
        }

        let mut needed = program_folders(env);
        needed.extend(NEEDED_IN_RUN.map(PathBuf::from));
        needed.push(home(paths, env));
        needed.push(sandbox.workspace.clone());
        needed.extend(git_folders(&sandbox.workspace));
        // This is often a link into `/run`.
        needed.extend(real_path("/etc/resolv.conf"));
        needed.extend(self.paths(&View::Writable).map(Path::to_owned));
        for path in &needed {
            self.reveal(path);
        }
    }

    /// Gives an existing folder a private view, unless the folder already has a view of its own or
    /// lies in a folder that is replaced.
    fn cover(&mut self, folder: &str, view: View) {
        if let Some(path) = real_path(folder)
            && matches!(self.view_of_parent(&path), View::ReadOnly | View::Writable)
        {
            self.set_if_unset(path, view);
        }
    }

    /// Shows, read-only, a path that a private folder would cover.
    fn reveal(&mut self, path: &Path) {
        let is_private =
            |folder: &&Path| matches!(self.0.get(*folder), Some(View::Temporary(_) | View::Masked));
        let Some(cover) = path.ancestors().skip(1).find(is_private) else {
            return;
        };
        let shown = match self.0.get(cover) {
            // All of `/tmp/a` is shown, or a write to `/tmp/a/beside` would land in the private
            // folder and seem to work.
            Some(View::Temporary(_)) => path
                .ancestors()
                .find(|ancestor| ancestor.parent() == Some(cover))
                .unwrap_or(path),
            _ => path,
        };
        if matches!(self.view_of(shown), View::Temporary(_) | View::Masked) && shown.exists() {
            self.set(shown.to_owned(), View::ReadOnly);
        }
    }

    /// Lists each writable folder above a guarded path, which makes that folder a mount point. A
    /// mount point cannot be renamed. A plain folder could be, and the next command would then find
    /// the guarded path unguarded under its new name.
    pub(super) fn pin_guarded_paths(&mut self) {
        let folders: Vec<PathBuf> = self
            .entries()
            .filter(|(_, view)| **view != View::Writable)
            .flat_map(|(guarded, _)| guarded.ancestors().skip(1))
            .filter(|folder| self.view_of(folder) == &View::Writable)
            .map(Path::to_owned)
            .collect();
        for folder in folders {
            self.set(folder, View::Writable);
        }
    }
}

/// Follows the links in a path that the command was granted. Returns `None` if the path does not
/// exist, or leads where no grant may reach.
fn resolve_granted(path: &Path, workspace: &Path, daemon_paths: &[PathBuf]) -> Option<PathBuf> {
    let target = real_path(path)?;
    let is_outside = !target.starts_with(workspace);
    // An earlier command could have left a link in the workspace that leads elsewhere.
    let escapes_workspace = is_outside && path.starts_with(workspace);
    let is_daemon_path = is_outside && daemon_paths.iter().any(|path| target.starts_with(path));
    (!escapes_workspace && !is_daemon_path).then_some(target)
}

/// Whether a program is on the command's `PATH`.
pub(super) fn has_program(env: &Env, name: &str) -> bool {
    let search_path = env.get("PATH").map_or("", String::as_str);
    let mut folders = search_path.split(':').map(Path::new);
    folders.any(|folder| folder.is_absolute() && folder.join(name).is_file())
}

/// The folders that hold the programs on the `PATH`.
fn program_folders(env: &Env) -> Vec<PathBuf> {
    let Some(search_path) = env.get("PATH") else {
        return Vec::new();
    };
    let mut folders = Vec::new();
    for folder in search_path.split(':').map(Path::new) {
        if folder.ends_with("bin") {
            // Programs in `bin` are often links into a folder beside it.
            folders.extend(folder.parent().map(Path::to_owned));
        } else {
            folders.push(folder.to_owned());
        }
    }
    folders
}

/// The home folder as the command's environment names it, or else the daemon's.
pub(super) fn home(paths: &Paths, env: &Env) -> PathBuf {
    env.get("HOME")
        .and_then(real_path)
        .unwrap_or_else(|| paths.home.clone())
}

/// The path with its links followed, if it exists.
pub(super) fn real_path(path: impl AsRef<Path>) -> Option<PathBuf> {
    let path = path.as_ref();
    match exists_directly(path) {
        Some(exists) => exists.then(|| path.components().collect()),
        None => path.canonicalize().ok(),
    }
}
