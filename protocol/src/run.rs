//! Runs: the scheduler takes a set of tasks to one branch.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::agent::Applied;
use crate::id::{RunId, TaskId};
use crate::message::Usage;
use crate::session::{Effort, PermissionMode};
use crate::task::Task;
use crate::workflow::WorkflowSource;
use crate::{Env, Time};

run_options! {
    /// How work that goes on by itself is done: a run of tasks, a workflow, or what a schedule starts.
    pub struct RunOptions;
}

run_options! {
    /// Starts a run, and answers once it is on disk. Its mode is `auto` by default.
    "task/run" => pub struct TaskRun { cwd: PathBuf } optional {
        /// Ids or names; what they depend on runs too. Without any, every pending task that can run.
        task_ids: Vec<String>,
        /// How many tasks run at a time. This and the limits below default to the `[tasks]` settings.
        parallel: Option<u32>,
        /// A commit to start from, instead of the checkout as it is.
        from: Option<String>,
        retries: Option<u32>,
        max_steps: Option<u32>,
        /// In seconds.
        timeout: Option<u64>,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> NewRun;
}

method! {
    /// Says which tasks `task/run` would take and what it would warn of, and starts nothing.
    "run/preview" => pub struct RunPreview { cwd: PathBuf } optional {
        task_ids: Vec<String>,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        permission_mode: Option<PermissionMode>,
    } -> Prospect;

    /// Lists runs, the most recently active first.
    "run/list" => pub struct RunList {} optional {
        /// Only those of this folder's project.
        cwd: Option<PathBuf>,
        /// Only those that have not ended.
        open: bool,
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Runs;

    /// Describes a run. Here and below, `runId` may be the start of an id; `cwd` alone means its project's latest run.
    "run/get" => pub struct RunGet {} optional { run_id: Option<RunId>, cwd: Option<PathBuf> } -> Run;

    /// Starts no more of a run's tasks. Those under way go on.
    "run/pause" => pub struct RunPause {} optional { run_id: Option<RunId>, cwd: Option<PathBuf> } -> Run;

    /// Lets a run go on, and those of its attempts that are paused, for example for want of a key. A workflow
    /// that has failed or was cancelled goes on from the steps that it did not finish.
    "run/resume" => pub struct RunResume {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
        /// The run's new budget, in US dollars.
        max_cost: Option<f64>,
        env: Option<Env>,
    } -> Run;

    /// Stops a run, and answers once it has stopped. What is merged stays, and the other tasks are pending again.
    "run/cancel" => pub struct RunCancel {} optional { run_id: Option<RunId>, cwd: Option<PathBuf> } -> Run;

    /// Merges a run's changes so far into the checkout that it started from. The changes arrive uncommitted, and
    /// with a conflict nothing changes.
    "run/apply" => pub struct RunApply {} optional { run_id: Option<RunId>, cwd: Option<PathBuf> } -> Applied;

    /// Gives a run's own changes as a patch.
    "run/diff" => pub struct RunDiff {} optional { run_id: Option<RunId>, cwd: Option<PathBuf> } -> Patch;

    /// Gives a completed task's changes as a patch.
    "task/diff" => pub struct TaskDiff { task_id: TaskId } optional { cwd: Option<PathBuf> } -> Patch;
}

wire! {
    pub struct NewRun { run_id: RunId } optional {
        /// Where the results land. Absent outside git.
        branch: Option<String>,
        warnings: Vec<String>,
    }

    pub struct Prospect { tasks: Vec<Task>, warnings: Vec<String> }

    pub struct Runs { runs: Vec<Run> } optional { next_cursor: Option<String> }

    pub struct Run {
        run_id: RunId,
        status: RunStatus,
        #[serde(flatten)]
        spec: RunSpec,
        /// How many of its tasks have each status.
        counts: BTreeMap<String, u32>,
        created_at: Time,
        updated_at: Time,
        /// The `seq` of its first event in the project's task stream, and of its last.
        first_seq: u64,
        last_seq: u64,
    } optional {
        /// Why it has its status.
        reason: Option<String>,
        /// How many of its completed tasks no check has passed.
        unverified: u32,
        /// How many of its attempts wait.
        waiting: u32,
        /// All that it has merged has been applied to the checkout.
        applied: bool,
        /// What its model calls have used. Only `run/get` gives it.
        usage: Option<Usage>,
    }

    /// What a run was started with.
    pub struct RunSpec {
        /// The checkout, or the plain folder.
        cwd: PathBuf,
        permission_mode: PermissionMode,
        on_ask: OnAsk,
        parallel: u32,
        /// How often a failed check goes back to a task's agent.
        retries: u32,
        /// The most model calls in one turn of an attempt.
        max_steps: u32,
        /// The most seconds that an attempt may work.
        timeout: u64,
    } optional {
        /// This and the next are absent outside git.
        branch: Option<String>,
        /// The commit from which its own changes count.
        base: Option<String>,
        model: Option<String>,
        effort: Option<Effort>,
        local_only: bool,
        allow: Vec<String>,
        /// In US dollars. It stands in for `budget.run`.
        max_cost: Option<f64>,
        /// The name of its template, if it is a workflow's run.
        workflow: Option<String>,
        title: Option<String>,
        /// The run of which it is a step.
        parent: Option<RunId>,
    }

    pub struct Patch { diff: String, paths: Vec<PathBuf> }

    pub struct RunStarted {
        run_id: RunId,
        task_ids: Vec<TaskId>,
        #[serde(flatten)]
        spec: RunSpec,
    } optional {
        /// The branch's first commit: `base`, with the unapplied work of earlier runs that its tasks depend on.
        commit: Option<String>,
        /// Left out on `daemon/subscribe`.
        source: Option<WorkflowSource>,
    }

    pub struct RunStatusChanged { run_id: RunId, status: RunStatus } optional {
        reason: Option<String>,
        /// Its new budget.
        max_cost: Option<f64>,
    }

    pub struct RunApplied { run_id: RunId }
}

wire_enum! {
    pub enum RunStatus {
        Running = "running",
        Paused = "paused",
        Cancelling = "cancelling",
        /// Each of its tasks is completed or skipped.
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
    }

    /// What becomes of a call that needs a human.
    #[derive(Default)]
    pub enum OnAsk {
        #[default]
        Wait = "wait",
        Deny = "deny",
    }
}

impl RunStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}
