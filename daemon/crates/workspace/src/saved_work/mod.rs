//! Copies the unapplied work of one branch into a backup's folder, and brings it back from there.
//!
//! | in the folder | what |
//! |---|---|
//! | `work.json` | a [`SavedWork`] |
//! | `history.pack` | the commits that none of the user's refs has, unless they hold a secret |
//! | `changes.pack` | each changed file before and after, without secrets |
//! | `files` | what no commit holds: ignored files, and the work in inner repositories |
//!
//! The history gives the very same commits back. It builds on commits of the user's, which may be
//! gone by then, and the changes need none.

mod objects;
mod restore;
mod save;
mod screen;

use std::ffi::OsString;
use std::path::PathBuf;

use agentd_protocol::agent::Worktree;
use serde::{Deserialize, Serialize};

pub use self::save::{Source, save};
pub use self::screen::{Screen, Screened};
use crate::{Branch, Repository};

const DESCRIPTION_FILE: &str = "work.json";
const HISTORY_PACK: &str = "history.pack";
const CHANGES_PACK: &str = "changes.pack";
const FILES_FOLDER: &str = "files";

/// Describes the work in one folder of a backup. Later releases must be able to read it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedWork {
    /// The user's checkout, whose repository has the branch.
    pub checkout: PathBuf,
    pub branch: String,
    /// Absent for the branch of a run.
    pub worktree: Option<Worktree>,
    /// Whether the worktree had a folder.
    had_folder: bool,
    base: String,
    /// All the work, with what the branch did not have yet.
    tip: String,
    /// Where the branch was.
    last_saved: Option<String>,
    /// The commits that the history builds on. Absent if there is no history.
    history_needs: Option<Vec<String>>,
    changes: Vec<SavedChange>,
    /// The files in the folder `files`, relative to the worktree.
    files: Vec<OsString>,
    /// The files that were deleted in submodules.
    deleted: Vec<OsString>,
}

/// One path that differs between the base and the tip.
#[derive(Serialize, Deserialize)]
struct SavedChange {
    path: OsString,
    before: TreeEntry,
    after: TreeEntry,
}

/// A file as git records it. A side that lacks the path has zeros.
#[derive(Serialize, Deserialize)]
struct TreeEntry {
    mode: String,
    id: String,
}

impl SavedWork {
    fn git_branch(&self) -> Branch {
        Branch {
            repository: Repository(self.checkout.clone()),
            name: self.branch.clone(),
        }
    }
}
