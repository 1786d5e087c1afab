//! Works on the user's files: reads, searches and changes them without harm, and takes changes
//! back.
//!
//! - [`read`], [`page`], [`text`], [`search`] and [`walk`] find and read files for the tools.
//! - [`edit`], [`write`](fn@write) and [`diff`] change a file and describe the change.
//! - [`notebook`] shows and changes the cells of a Jupyter notebook.
//! - [`Checkpoints`] records what each turn did, for undo and redo.
//! - [`Repository`], [`Branch`] and [`worktree`] keep an agent's work apart from the checkout.
//! - [`push`] finds all that a push would send, and what of that must stay here.
//! - [`saved_work`] copies that work into a backup, and brings it back.
//! - [`conflicts`] shows a merge's conflicts in a worktree, and finds those that are undecided.
//! - [`grading`] puts back the tests and checks that an agent has changed.
//! - [`ignored`] and [`setup`] give a worktree the dependencies that no commit holds.
//!
//! This crate is internal to agentd and is not a stable API. Only `agentd-protocol` is.

mod apply;
mod blobs;
mod branch;
mod check_out;
mod checkpoints;
mod commits;
pub mod conflicts;
pub mod diff;
pub mod edit;
mod environment;
pub mod grading;
pub mod ignored;
mod links;
mod locks;
pub mod notebook;
mod notes;
pub mod page;
mod project_copy;
pub mod push;
pub mod read;
mod repository;
mod review;
pub mod saved_work;
pub mod search;
mod secret_files;
pub mod secret_values;
pub mod setup;
mod staging;
pub mod stash;
mod stat;
pub mod status;
pub mod step_notes;
pub mod submodules;
mod swap;
#[cfg(test)]
mod test_repository;
pub mod text;
mod tree_edit;
mod untracked;
pub mod walk;
pub mod worktree;
mod write;

use std::path::{Path, PathBuf};

pub use self::branch::{Advance, Branch};
pub use self::checkpoints::export as export_checkpoints;
pub use self::checkpoints::{
    Author, Checkpoints, DiffForm, Exposure, FILE_NAME as CHECKPOINTS_FILE, Kind,
    MAX_UNSAVED_PATHS, Owner, Record, Restore, Unlogged, Watch,
};
pub use self::commits::Landed;
pub use self::environment::{Redirection, environment};
use self::locks::PathLocks;
pub use self::project_copy::ProjectCopy;
pub use self::repository::{Repository, Snapshot};
pub use self::untracked::UntrackedFiles;
pub use self::write::write;

/// The largest file that is ever held in memory, and so the largest that the file tools change.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

/// Returns the hash by which contents are compared and stored.
pub fn hash(content: &[u8]) -> String {
    blake3::hash(content).to_string()
}

/// Returns `path` as users and models see it: relative to `cwd` if it lies inside, and in Unicode.
pub fn shown(path: &Path, cwd: &Path) -> PathBuf {
    let path = path.strip_prefix(cwd).unwrap_or(path);
    if path.as_os_str().is_empty() {
        ".".into()
    } else {
        path.to_string_lossy().into_owned().into()
    }
}

/// Replaces whatever is not Unicode in git's paths, so that they can be sent as JSON.
pub fn in_unicode(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths
        .iter()
        .map(|path| shown(path, Path::new("")))
        .collect()
}
