//! Changed files as a review shows them: a list that is always whole, and one file's diff at a time.

use std::path::PathBuf;

use crate::checkpoint::CheckpointStatus;
use crate::id::{RunId, SessionId, TaskId, TurnId};
use crate::phase::Validation;
use crate::tool::ChangeKind;
use crate::turn::Check;

method! {
    /// Lists every file that a run has changed, by task, or that a session has changed, by turn.
    /// Give either `runId` or `sessionId`.
    "review/files" => pub struct ReviewFiles {} optional {
        run_id: Option<RunId>,
        session_id: Option<SessionId>,
    } -> ChangeGroups;

    /// Returns the diff of one file of `review/files`, with secrets hidden. `taskId` and `turnId`
    /// are those of the file's group. It fails with a conflict if the file has changed again.
    "review/diff" => pub struct ReviewDiff {
        file_id: String,
    } optional {
        run_id: Option<RunId>,
        task_id: Option<TaskId>,
        session_id: Option<SessionId>,
        turn_id: Option<TurnId>,
        /// How many unchanged lines are shown around each change. The default is 3.
        context: Option<u32>,
    } -> FileDiff;
}

wire! {
    /// The changes of a run or a session, oldest first.
    pub struct ChangeGroups { groups: Vec<ChangeGroup> }

    /// What one task or one turn has changed. A run's group without `taskId` has what is on its
    /// branch and is none of its tasks' work, such as that of an earlier run.
    pub struct ChangeGroup {
        /// Sorted by path. A file is here twice if other work changed it between two of the task's
        /// commits.
        files: Vec<ChangedFile>,
    } optional {
        task_id: Option<TaskId>,
        turn_id: Option<TurnId>,
        /// The first line of the turn's prompt. This and the fields below are set only for a turn.
        title: String,
        status: Option<CheckpointStatus>,
        validation: Option<Validation>,
        checks: Vec<Check>,
        /// Why there may be changes that the checkpoint does not know of.
        gaps: Vec<String>,
    }

    /// One changed file, without its lines.
    pub struct ChangedFile {
        /// Stays the same for as long as both versions of the file do.
        file_id: String,
        /// From the top of the project or, for a session, from its folder if it lies inside.
        path: PathBuf,
        kind: ChangeKind,
    } optional {
        /// Absent if the lines cannot be counted, as in a binary file.
        added: Option<u64>,
        removed: Option<u64>,
        /// Absent for a new file.
        before: Option<FileVersion>,
        /// Absent for a deleted file.
        after: Option<FileVersion>,
        /// The session may have made this change, but so may someone else.
        doubtful: bool,
    }

    /// A file on one side of a change.
    pub struct FileVersion {
        /// The two sides of a renamed file differ in this.
        path: PathBuf,
        /// As git writes it, such as `100644`, `120000` for a link or `160000` for a submodule.
        mode: String,
        /// The `version` of a comment on a line of this side.
        version: String,
    }

    /// The changed lines of one file.
    pub struct FileDiff {
        /// The hunks of a unified diff, none of them cut.
        diff: String,
    } optional {
        /// What the lines do not show, or why there are none.
        notes: Vec<String>,
    }
}
