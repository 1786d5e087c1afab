//! Chooses the protected paths that are read-only for a command, and those that it may change.

use std::path::{Path, PathBuf};

use super::search::{Found, Search};
use crate::sandbox::layout::{Layout, SETTINGS_FOLDERS, View, real_path};
use crate::{Sandbox, protected};

/// The most files below the top of a folder that are mounted read-only for a job.
const MAX_MOUNTS_FOR_JOB: usize = 100;

/// The paths of a command's access that are themselves protected. Leave to write to a folder is no
/// leave to change the protected files in it.
pub(super) fn granted(sandbox: &Sandbox, unlisted: &[PathBuf]) -> Vec<PathBuf> {
    let is_protected = |path: &&PathBuf| {
        protected::is_listed(path.strip_prefix(&sandbox.workspace).unwrap_or(path))
            || unlisted.iter().any(|other| path.starts_with(other))
            || protected::listed()
                .any(|name| real_path(sandbox.workspace.join(name)).as_ref() == Some(*path))
    };
    let paths = sandbox.grant.writable.iter();
    let paths = paths.filter(|path| !sandbox.workspace.starts_with(path));
    paths.filter(is_protected).cloned().collect()
}

/// What is read-only whatever a search finds: the repository, or with git access only its hooks.
pub(super) fn known_to_lock(
    layout: &Layout,
    sandbox: &Sandbox,
    repositories: &[PathBuf],
) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if sandbox.grant.git {
        paths.extend(repositories.iter().map(|folder| folder.join("hooks")));
        paths.extend(Some(sandbox.workspace.join(".git")).filter(|it| it.is_file()));
    } else {
        paths.extend(layout.paths(&View::Writable).map(|root| root.join(".git")));
        paths.extend_from_slice(repositories);
        paths.extend_from_slice(&sandbox.protected);
    }
    paths
}

/// What can be read-only of all that was found, without being in the way of ordinary work.
pub(super) fn found_to_lock(sandbox: &Sandbox, search: &Search, found: &Found) -> Vec<PathBuf> {
    let paths = found.paths.iter().filter(|it| !found.is_in_repository(it));
    let (mut top, below): (Vec<_>, Vec<_>) = paths.cloned().partition(|it| search.is_at_top(it));
    if sandbox.grant.git && sandbox.checks_out {
        // A checkout must be able to bring the versions of another branch.
        top.retain(|path| SETTINGS_FOLDERS.iter().any(|name| path.ends_with(name)));
    } else if sandbox.is_job {
        // The user may edit these while a job runs, which a comparison would take back.
        top.extend(below.into_iter().take(MAX_MOUNTS_FOR_JOB));
    }
    top
}

/// Makes those of the paths read-only that exist and were not granted.
pub(super) fn lock(layout: &mut Layout, workspace: &Path, paths: &[PathBuf], granted: &[PathBuf]) {
    for path in paths.iter().filter_map(real_path) {
        let is_open = workspace.starts_with(&path) || granted.iter().any(|it| path.starts_with(it));
        // Without a mount of its own, a granted file can be created and replaced. The comparison
        // still guards the rest of its folder.
        let holds_granted = granted.iter().any(|it| it.starts_with(&path));
        let is_repository = || path.join("HEAD").exists();
        if layout.view_of(&path) != &View::Writable
            || is_open
            || (holds_granted && !is_repository())
        {
            continue;
        }
        if holds_granted {
            // The rest of a repository is not compared, so only the file's folder is opened.
            for file in granted.iter().filter(|it| it.starts_with(&path)) {
                let existing = file.ancestors().find(|it| it.exists() && *it != path);
                if let Some(existing) = existing.filter(|it| it.starts_with(&path)) {
                    layout.set(existing.to_owned(), View::Writable);
                }
            }
        }
        layout.set(path, View::ReadOnly);
    }
}
