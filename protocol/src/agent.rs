//! Subagents, which are sessions with a parent, and the worktrees that sessions can work in.

use std::path::PathBuf;

use crate::Env;
use crate::id::{CallId, SessionId};
use crate::turn::TurnStatus;

method! {
    /// Merges what a session changed in its worktree into the checkout that it came from. The
    /// changes arrive uncommitted, and with a conflict nothing changes.
    "session/apply" => pub struct SessionApply {
        session_id: SessionId,
    } optional {
        /// The environment for git and its filters. By default it is the session's.
        env: Option<Env>,
    } -> Applied;
}

wire! {
    /// A git worktree that the daemon made for a session or an attempt.
    pub struct Worktree {
        path: PathBuf,
        branch: String,
        /// The checkout that the worktree was made from.
        origin: PathBuf,
    }

    /// The session's worktree is in place for this turn.
    pub struct WorktreeReady {}

    /// Which of the checkout's untracked files a run or a worktree started with. The paths are
    /// relative to the checkout.
    pub struct Untracked {
        taken: Vec<PathBuf>,
        left_out: Vec<LeftOut>,
    } optional {
        /// How many more paths there are than the two lists hold.
        unlisted: u64,
    }

    /// Something in the checkout that a run or a worktree started without.
    pub struct LeftOut {
        path: PathBuf,
        reason: LeftOutReason,
    }

    /// The result of merging a worktree or a run into the checkout.
    pub struct Applied {
        /// The files that changed, relative to the checkout.
        paths: Vec<PathBuf>,
        /// The files that conflict. If there are any, nothing changed.
        conflicts: Vec<PathBuf>,
    } optional {
        /// Files that the file tools wrote and git ignores. A merge does not carry them, so the
        /// worktree is kept until the checkout has the same files.
        ignored: Vec<PathBuf>,
        /// The commits that were added to the checkout's branch, oldest first.
        commits: Vec<String>,
    }

    /// A call started a subagent, whose session has the id `agentId`.
    pub struct AgentStarted {
        agent_id: SessionId,
        call_id: CallId,
        name: String,
        agent: String,
        background: bool,
    }

    /// A subagent ended a turn.
    pub struct AgentFinished {
        agent_id: SessionId,
        name: String,
        status: TurnStatus,
    }

    /// The parent has been told how this subagent's last turn ended. The event is in the subagent's
    /// log.
    pub struct AgentReported {}
}

wire_enum! {
    pub enum LeftOutReason {
        /// The file looks as if it holds keys or passwords.
        Secret = "secret",
        /// The file is too large, alone or together with the others.
        Large = "large",
        /// The folder is a git repository of its own, and not a submodule.
        Repository = "repository",
        /// The submodule is taken at its HEAD, without its uncommitted work.
        Submodule = "submodule",
        /// A rule denies reading the file. A tracked file is taken as it is at HEAD.
        Denied = "denied",
    }
}
