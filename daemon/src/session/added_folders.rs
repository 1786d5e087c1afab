//! The folders that a user adds to a running session's workspace.

use std::path::{Path, PathBuf};

use agentd_config::Project;
use agentd_core::{ApiError, Detail, Entry, within};
use agentd_protocol::Paths;
use agentd_protocol::id::MessageId;
use agentd_protocol::message::{NoticeKind, NoticeQueued};

use crate::context::situation::Situation;

/// The most folders that may be added to one session. Each is a mount for every command.
const MAX_ADDED_FOLDERS: usize = 32;

/// A request to add and remove folders, with its paths resolved.
pub(super) struct FolderChange {
    added: Vec<PathBuf>,
    removed: Vec<PathBuf>,
}

impl FolderChange {
    /// Resolves the paths of a request, and refuses a folder that cannot be added. This blocks.
    pub(super) fn resolve(
        add: &[PathBuf],
        remove: &[PathBuf],
        project: &Project,
        paths: &Paths,
    ) -> Result<Self, ApiError> {
        let mut added = Vec::new();
        for path in add {
            let refuse = |why| ApiError::invalid(format!("cannot add {}: {why}", path.display()));
            added.push(addable(path, project, paths).map_err(refuse)?);
        }
        // A folder that has been deleted can still be removed from the list.
        let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        let removed = remove.iter().map(real).collect();
        Ok(Self { added, removed })
    }

    /// Returns the list that a session's folders become, or `None` if it stays as it is.
    pub(super) fn applied_to(&self, old: &[PathBuf]) -> Result<Option<Vec<PathBuf>>, ApiError> {
        let mut folders = old.to_vec();
        folders.retain(|folder| !self.removed.contains(folder));
        for folder in &self.added {
            if !folders.contains(folder) {
                folders.push(folder.clone());
            }
        }
        within(
            "the workspace",
            folders.len(),
            MAX_ADDED_FOLDERS,
            "added folders",
        )?;
        Ok((folders != old).then_some(folders))
    }
}

/// The entry that tells the model, at its next step, which folders its workspace now has.
pub(super) fn notice(folders: &[PathBuf]) -> Option<Entry> {
    let situation = Situation::of_added_folders(folders);
    let notice = NoticeQueued::new(MessageId::generate(), NoticeKind::Change, situation.text()?);
    Some(Entry::new(notice).with(Detail {
        situation: situation.into_told(),
        ..Detail::default()
    }))
}

/// Returns a folder's real path, or why it cannot be added.
fn addable(path: &Path, project: &Project, paths: &Paths) -> Result<PathBuf, String> {
    if !path.is_absolute() {
        return Err("the path must be absolute".into());
    }
    let real = path.canonicalize().map_err(|error| error.to_string())?;
    let is_the_daemons = [&paths.config, &paths.data, &paths.cache]
        .iter()
        .any(|folder| real.starts_with(agentd_policy::resolve(folder)));
    let has_credentials = agentd_exec::credential_places(&paths.home)
        .any(|place| real.starts_with(agentd_policy::resolve(&place)));

    let obstacle = if !real.is_dir() {
        "it is not a folder"
    } else if real.to_str().is_none() {
        "its real path is not UTF-8"
    } else if real.starts_with(&project.root) {
        "it is part of the workspace already"
    } else if is_the_daemons {
        "it is one of the daemon's own folders"
    } else if has_credentials {
        "it holds credentials; name it in sandbox.readable if commands need them"
    } else if real.parent().is_none() {
        "that would leave no sandbox; use the mode bypassPermissions if you mean that"
    } else {
        return Ok(real);
    };
    Err(obstacle.into())
}
