//! Reviewing a run: its report, and the requests that change work which has landed.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Env;
use crate::agent::Worktree;
use crate::id::{CommitId, PlanId, RunId, SessionId, TaskId};
use crate::message::Usage;
use crate::proof::{CheckResult, CheckSpec};
use crate::run::{FileStat, Retried, Run};
use crate::task::Task;
use crate::turn::{Accepted, Check};

method! {
    /// Describes a run with each task's result, flags, files, checks, time and cost.
    "run/report" => pub struct RunReport {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
        /// Leave each task's `files` empty, which is faster for a large run.
        without_files: bool,
    } -> Report;

    /// Repeats every check of an ended run on a fresh checkout of its branch, with no model. It
    /// answers when they have ended, and the run's `verification` is then theirs.
    "run/verify" => pub struct RunVerify {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
        env: Option<Env>,
    } -> Report;

    /// Sends comments to the agent of a task that has landed. The change lands as any other work
    /// does, and the run is proved again.
    "task/revise" => pub struct TaskRevise {
        task_id: TaskId,
        comments: Vec<Comment>,
    } optional {
        cwd: Option<PathBuf>,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> Task;

    /// Sends comments on a session's changes as its next turn.
    "session/revise" => pub struct SessionRevise {
        session_id: SessionId,
        comments: Vec<Comment>,
    } optional {
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> Accepted;

    /// Takes a task's work off its run's branch. The tasks that depended on it are done again, and
    /// the answer lists them.
    "task/drop" => pub struct TaskDrop {
        task_id: TaskId,
    } optional {
        cwd: Option<PathBuf>,
        env: Option<Env>,
    } -> Retried;

    /// Moves a run onto the checkout's present `HEAD`. Each task lands again, and its agent
    /// resolves its conflicts.
    "run/rebase" => pub struct RunRebase {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
        env: Option<Env>,
    } -> Run;
}

/// More work on a task that has landed once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum FollowUp {
    /// The user asks for changes.
    Revise { comments: Vec<Comment> },
    /// The task's commit broke this check.
    Repair { spec: CheckSpec, failure: Check },
    /// The run's branch is being rebuilt, and these changes of the task are to land again.
    Reland { changes: Vec<CommitRange> },
    /// A kind from a later release.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

wire! {
    /// One remark of a review.
    pub struct Comment { text: String } optional {
        /// From the top of the project or, for a session, from its folder.
        path: Option<PathBuf>,
        /// A line of `path` on the run's branch, from 1.
        line: Option<u32>,
        /// The version from `review/files` in which `path` and `line` count instead. The daemon
        /// tells the agent where that line is now.
        version: Option<String>,
    }

    /// The changes between two commits.
    pub struct CommitRange { from: CommitId, to: CommitId }

    /// All that a reader needs to judge a run.
    pub struct Report {
        run: Run,
        tasks: Vec<TaskReport>,
        /// Every check of the run, from its first commit to its last.
        checks: Vec<CheckResult>,
    } optional {
        /// The run's last commit. Absent outside git.
        commit: Option<CommitId>,
        /// Where the branch is, if someone has moved it since. No result is about this commit.
        unchecked_commit: Option<CommitId>,
        opinions: Vec<Opinion>,
    }

    pub struct TaskReport {
        #[serde(flatten)]
        task: Task,
        files: Vec<FileStat>,
        checks: Vec<CheckResult>,
        attempts: u32,
        /// From the start of each attempt to its end, added up.
        millis: u64,
        usage: Usage,
    } optional {
        /// The verifier's opinion, if the run asked for a review.
        review: Option<Check>,
        /// The worktrees that hold work which is not on the branch.
        kept: Vec<Worktree>,
    }

    /// A model's opinion of whether a plan's criteria are met. It decides nothing.
    pub struct Opinion {
        plan_id: PlanId,
        criteria: Vec<String>,
    } optional {
        /// The verifier's verdict, with its answer as the output.
        check: Option<Check>,
        /// Why there is no verdict.
        obstacle: Option<String>,
    }

    /// A task that has landed needs more work. Its next attempt does that work.
    pub struct TaskReopened {
        task_id: TaskId,
        follow_up: FollowUp,
    }

    /// The run's checks are to be repeated.
    pub struct RunVerifying { run_id: RunId }

    /// The run's branch starts again at `commit`, and its tasks land again.
    pub struct RunRebuilding {
        run_id: RunId,
        /// Where the branch is. A ref under `refs/agentd/former` keeps this commit.
        from: CommitId,
        /// The commit from which the run's own changes count from now on.
        base: CommitId,
        commit: CommitId,
    } optional {
        /// The tasks whose work does not land again.
        without: Vec<TaskId>,
    }

    /// The branch of a run that is being rebuilt has moved to its new first commit.
    pub struct RunRewound { run_id: RunId }
}
