//! Checkpoints, which record what each turn did to the files so that it can be undone.

use std::path::PathBuf;

use crate::Time;
use crate::id::{SessionId, TurnId};
use crate::tool::Change;

/// How many paths each list of an event holds at most.
pub const MAX_EVENT_PATHS: usize = 200;

method! {
    /// Shows what one turn changed, even while it runs. Without `turnId`, it shows the changes of
    /// all the session's turns that are not undone.
    "session/diff" => pub struct SessionDiff {
        session_id: SessionId,
    } optional {
        turn_id: Option<TurnId>,
        /// Also return the changes as an exact patch.
        patch: bool,
    } -> Diff;

    /// Restores the files that a turn changed. Without `turnId`, it undoes the last turn that
    /// changed files and is not undone. If one of the files has changed since, or another branch is
    /// checked out, it writes nothing and fails with the code for a conflict.
    "session/undo" => pub struct SessionUndo {
        session_id: SessionId,
    } optional {
        turn_id: Option<TurnId>,
        /// Files and folders to leave as they are, absolute or relative to the session's folder.
        keep: Vec<PathBuf>,
        /// Overwrite later changes too, and on any branch. A redo brings them back.
        force: bool,
        /// Only say what would happen.
        preview: bool,
    } -> Restored;

    /// Reverses the session's last undo or restore.
    "session/redo" => pub struct SessionRedo {
        session_id: SessionId,
    } optional {
        keep: Vec<PathBuf>,
        preview: bool,
        /// Bring back just these files and folders, from the last undo that took them back. The
        /// turns stay undone.
        only: Vec<PathBuf>,
    } -> Restored;

    /// Lists the turns that changed files, the newest first.
    "checkpoint/list" => pub struct CheckpointList {
        session_id: SessionId,
    } optional {
        cursor: Option<String>,
        limit: Option<u32>,
    } -> CheckpointPage;

    /// Describes a turn's checkpoint, or else the session's last one, with its diff.
    "checkpoint/show" => pub struct CheckpointShow {
        session_id: SessionId,
    } optional {
        turn_id: Option<TurnId>,
        /// Also return the changes as an exact patch.
        patch: bool,
    } -> CheckpointDetails;

    /// Puts the files back as they were before a turn: it undoes that turn and all later ones, as
    /// `session/undo` does.
    "checkpoint/restore" => pub struct CheckpointRestore {
        session_id: SessionId,
        turn_id: TurnId,
    } optional {
        keep: Vec<PathBuf>,
        force: bool,
        preview: bool,
    } -> Restored;
}

wire! {
    /// The turn changed these files, and can be undone. The paths are absolute.
    pub struct CheckpointCreated {
        paths: Vec<PathBuf>,
    } optional {
        /// How many files changed. `paths` may be cut short.
        count: u32,
        /// Files that also changed but cannot be restored, because they were too large to save.
        uncovered: Vec<PathBuf>,
        /// Why there may be changes that the checkpoint does not know of.
        gap: Option<String>,
    }

    /// An undo, a redo or a restore rewrote these files. The paths are absolute.
    pub struct FilesRestored {
        paths: Vec<PathBuf>,
    } optional {
        /// How many files were rewritten. `paths` may be cut short.
        count: u32,
        /// The turns that were undone, or redone.
        turn_ids: Vec<TurnId>,
        redo: bool,
    }

    /// The record of the files that one turn changed.
    pub struct Checkpoint {
        turn_id: TurnId,
        at: Time,
        status: CheckpointStatus,
        /// The first line of the turn's prompt.
        title: String,
        files: CheckpointCreated,
    }

    /// One page of a session's checkpoints.
    pub struct CheckpointPage {
        checkpoints: Vec<Checkpoint>,
    } optional {
        next_cursor: Option<String>,
    }

    /// A checkpoint with its diff.
    pub struct CheckpointDetails {
        checkpoint: Checkpoint,
        diff: Diff,
    }

    /// Changes to files. A path is relative to the session's folder when it lies inside it.
    pub struct Diff {
        changes: Vec<Change>,
    } optional {
        /// The changed files that were not changed by file tools alone, but by a command, a hook
        /// or an MCP tool.
        not_by_tools: Vec<PathBuf>,
        /// Files that the session may have changed, but so may someone else. They are not in
        /// `changes`, and only `force` restores them.
        doubtful: Vec<PathBuf>,
        /// Files that also changed, but cannot be shown or restored.
        uncovered: Vec<PathBuf>,
        /// Why there may be changes that the checkpoints do not know of.
        gaps: Vec<String>,
        /// Set if it was asked for, and in the preview of a restore. The diffs in `changes` are for
        /// reading, and are not exact.
        patch: Option<ExactPatch>,
    }

    /// Changes in the form that `git apply` takes, with paths from the top of the repository.
    pub struct ExactPatch {
        /// The patch's bytes, which need not be UTF-8.
        base64: String,
    } optional {
        /// The changed files that the patch cannot hold, each with the reason. If there are any,
        /// `git apply` refuses the patch.
        missing: Vec<String>,
    }

    /// What an undo, a redo or a restore did, or would do.
    pub struct Restored {
        turn_ids: Vec<TurnId>,
        /// False for a preview.
        applied: bool,
        /// The changes from the files as they were found to the files as they are restored.
        diff: Diff,
    } optional {
        /// Files that have changed since the turn. Only `force` overwrites them.
        conflicts: Vec<PathBuf>,
        /// Not everything is taken back. The diff's `uncovered`, `doubtful` and `gaps` say what.
        incomplete: bool,
        /// Ignored files that a build had overwritten or deleted, and that are restored too. They
        /// are not in the diff.
        build_output: Vec<PathBuf>,
    }
}

wire_enum! {
    pub enum CheckpointStatus {
        /// The turn is still running.
        Open = "open",
        Applied = "applied",
        Undone = "undone",
        /// The checkpoint was deleted to stay under the quota.
        Expired = "expired",
    }
}
