//! The path that a file tool's call names, and what to tell the model when the path cannot be used.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_core::ToolCall;
use agentd_exec::MountedLayers;
use agentd_policy::Access;
use agentd_text::closest;
use agentd_workspace::search::Search;
use agentd_workspace::shown;
use globset::GlobMatcher;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::max_content_bytes;
use crate::tools::{Intent, Scope, ToolError};

/// The most entries of a folder that are compared with a name that does not exist.
const MAX_NAMES_COMPARED: usize = 2000;
/// How alike two names must be, from 0 to 1, for one to be suggested in place of the other.
const MIN_SIMILARITY: f64 = 0.85;
const TOOLS_WITH_PATH: [&str; 6] = [
    "read_file",
    "write_file",
    "edit_file",
    "edit_notebook",
    "grep",
    "glob",
];

/// The file or folder that a call names. Its methods look at the file system, so they block.
pub(crate) struct Target {
    /// The absolute path as the session sees it, with its links left as they are. The policy is
    /// given this form, because a rule may name either a link or what it leads to.
    pub(super) unresolved: PathBuf,
    /// Where the path leads on the host. This form identifies the file in the log.
    pub(super) on_host: PathBuf,
    /// The path by which to open the file. In a worktree's layer it goes through that layer's mount.
    pub(super) path: PathBuf,
    /// The path as messages show it.
    pub(super) name: String,
    _layers: Option<Arc<MountedLayers>>,
}

impl Target {
    pub(super) fn new(scope: &Scope, path: &str) -> Result<Self, ToolError> {
        let view = scope.policy.view();
        let current = scope.current_folder();
        let cwd = view.seen(&current);
        // If the client has no `HOME`, `~` is an ordinary name in the current folder.
        let home = scope.env.get("HOME").map_or("~", String::as_str);
        let unresolved = agentd_policy::absolute(path, &cwd, &cwd.join(home));
        let on_host = scope.policy.locate(&unresolved);

        let layers = match &view.worktree {
            Some(worktree) if worktree.layer_of(&on_host).is_some() => {
                scope.exec.mount_layers(worktree)?
            }
            _ => None,
        };
        let path = match &layers {
            Some(layers) => layers.reach(&on_host),
            None => on_host.clone(),
        };
        Ok(Self {
            name: name_of(scope, &on_host).display().to_string(),
            unresolved,
            on_host,
            path,
            _layers: layers,
        })
    }

    /// Prepares a search of all the files at or under the target, and runs it.
    pub(super) fn search<T>(
        &self,
        scope: &Scope,
        names: Option<GlobMatcher>,
        cancel: &CancellationToken,
        run: impl FnOnce(&Search) -> T,
    ) -> T {
        run(&Search {
            start: &self.path,
            name_of: &|found| name_of(scope, &self.locate(found)),
            names,
            may_read: &self.filter(scope),
            max_bytes: max_content_bytes(scope),
            cancel,
        })
    }

    /// The test of whether a search or a listing may show a file that it found under [`Self::path`].
    pub(super) fn filter(&self, scope: &Scope) -> impl Fn(&Path) -> bool {
        let may_show = scope.policy.search_filter(&self.unresolved);
        move |found| may_show(&self.locate(found))
    }

    /// Where on the host a file is that was found under [`Self::path`].
    fn locate(&self, found: &Path) -> PathBuf {
        let rest = found.strip_prefix(&self.path).unwrap_or(found);
        self.on_host.iter().chain(rest).collect()
    }

    /// Returns the intent of a call that only reads the target. Its title starts with `verb`.
    pub(super) fn read_intent(&self, verb: &str) -> Intent {
        Intent {
            accesses: vec![Access::Read(self.unresolved.clone())],
            title: format!("{verb} {}", self.name),
            ..Intent::default()
        }
    }

    pub(super) fn check_exists(&self) -> Result<(), ToolError> {
        match self.path.metadata() {
            Ok(_) => Ok(()),
            Err(error) => Err(self.explain(&error)),
        }
    }

    /// Turns an I/O error into a message that tells the model what to try next.
    pub(super) fn explain(&self, error: &io::Error) -> ToolError {
        let name = &self.name;
        ToolError(match error.kind() {
            ErrorKind::NotFound => match self.similar_path() {
                Some(similar) => format!("{name} does not exist. Did you mean {similar}?"),
                None => format!(
                    "{name} does not exist. Find the right path with glob, or create it with \
                     write_file."
                ),
            },
            ErrorKind::IsADirectory => format!("{name} is a folder. Give the path of a file."),
            ErrorKind::NotADirectory => {
                format!("A part of {name} is a file, not a folder. Choose another path.")
            }
            ErrorKind::FileTooLarge => {
                format!("Cannot use {name}: {error}. Work on it with a command.")
            }
            _ => format!(
                "Cannot use {name}: {error}. Trying again will not help; go another way or tell \
                 the user."
            ),
        })
    }

    /// Returns the entry of the same folder that the model most likely meant.
    fn similar_path(&self) -> Option<String> {
        let wanted = self.path.file_name()?.to_str()?;
        let entries = fs::read_dir(self.path.parent()?).ok()?;
        let siblings: Vec<String> = entries
            .flatten()
            .take(MAX_NAMES_COMPARED)
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        let siblings: Vec<&str> = siblings.iter().map(String::as_str).collect();

        let in_other_case = siblings
            .iter()
            .copied()
            .find(|sibling| sibling.eq_ignore_ascii_case(wanted));
        let best = in_other_case.or_else(|| closest(wanted, &siblings, MIN_SIMILARITY))?;
        let path = Path::new(&self.name).with_file_name(best);
        Some(path.display().to_string())
    }
}

/// Makes a file tool's relative `path` absolute after a `cd`. Clients and hooks would take it to
/// start in the session's folder, and so show or guard another file.
pub(crate) fn anchor_path(call: &mut ToolCall, scope: &Scope) {
    if let Some(folder) = scope.moved_to()
        && TOOLS_WITH_PATH.contains(&call.name.as_str())
        && let Some(Value::String(path)) = call.arguments.get_mut("path")
        && !Path::new(path.as_str()).starts_with("~")
    {
        let anchored = scope.policy.view().seen(&folder).join(path.as_str());
        if let Some(anchored) = anchored.to_str() {
            *path = anchored.to_owned();
        }
    }
}

/// A file of the host's as the model knows it. After a `cd`, a relative name would mean one file to
/// the model and another to the user who approves the call, so the name is then absolute.
fn name_of(scope: &Scope, on_host: &Path) -> PathBuf {
    let view = scope.policy.view();
    let seen = view.seen(on_host);
    if scope.moved_to().is_some() {
        return shown(&seen, Path::new(""));
    }
    shown(&seen, &view.seen(&scope.cwd))
}
