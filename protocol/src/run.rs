//! Runs. In a run, the scheduler carries out a set of tasks and merges their results into one
//! branch.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::agent::{Applied, Untracked};
use crate::id::{RunId, TaskId};
use crate::message::Usage;
use crate::outage::Outage;
use crate::proof::{Flag, ProjectCheck};
use crate::session::{Effort, PermissionMode};
use crate::task::{Task, Verification};
use crate::tool::ChangeKind;
use crate::trial::TrialPlan;
use crate::workflow::WorkflowSource;
use crate::{Env, Time};

run_options! {
    /// Options for unattended work: a run of tasks, a workflow, or what a schedule starts.
    pub struct RunOptions;
}

run_options! {
    /// Starts a run, and answers once it is on disk. Its mode is `auto` by default.
    "task/run" => pub struct TaskRun {
        cwd: PathBuf,
    } optional {
        /// The ids or names of the tasks to run. The tasks that they depend on run too. The default
        /// is every pending task that can run.
        task_ids: Vec<String>,
        /// How many tasks run at a time. `parallel`, `retries`, `maxSteps` and `timeout` default to
        /// the `[tasks]` settings.
        parallel: Option<u32>,
        /// A commit to start from, instead of the checkout as it is.
        from: Option<String>,
        retries: Option<u32>,
        max_steps: Option<u32>,
        /// How long an attempt may work, in seconds.
        timeout: Option<u64>,
        /// The run's budget in US dollars, in place of `budget.run`.
        max_cost: Option<f64>,
        /// How many attempts are made at each task, side by side. The best one that passes lands.
        attempts: Option<u32>,
        /// The models that a task's attempts take in turn, in place of `model`.
        models: Vec<String>,
        /// Have the verifier read each task's diff before it lands.
        review: bool,
        /// Start without trying the project's set-up and check first.
        skip_trial: bool,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> NewRun;
}

method! {
    /// Says which tasks `task/run` would take and what it would warn of, and starts nothing.
    "run/preview" => pub struct RunPreview {
        cwd: PathBuf,
    } optional {
        task_ids: Vec<String>,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        permission_mode: Option<PermissionMode>,
    } -> Prospect;

    /// Lists runs, the most recently active first.
    "run/list" => pub struct RunList {} optional {
        /// List only the runs of this folder's project.
        cwd: Option<PathBuf>,
        /// List only the runs that have not ended.
        open: bool,
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Runs;

    /// Describes a run. In the `run/` methods, `runId` may be the start of an id, and `cwd` without
    /// `runId` means the project's latest run.
    "run/get" => pub struct RunGet {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
    } -> Run;

    /// Starts no more of a run's tasks. The tasks under way go on.
    "run/pause" => pub struct RunPause {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
    } -> Run;

    /// Resumes a run and its paused attempts, such as those that lacked a key, and retries its
    /// failed tasks. A workflow that failed or was cancelled resumes from the steps that it did not
    /// finish.
    "run/resume" => pub struct RunResume {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
        /// The run's new budget, in US dollars.
        max_cost: Option<f64>,
        env: Option<Env>,
    } -> Run;

    /// Makes all the failed tasks of a run pending, as `task/retry` does for one.
    "run/retry" => pub struct RunRetry {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
        env: Option<Env>,
    } -> Retried;

    /// Stops a run, and answers once it has stopped. What is merged stays, and the other tasks are
    /// pending again.
    "run/cancel" => pub struct RunCancel {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
    } -> Run;

    /// Merges a run's changes so far into the checkout that it started from. The changes arrive
    /// uncommitted unless `commits` is set, and with a conflict nothing changes.
    "run/apply" => pub struct RunApply {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
        /// Add one commit for each task to the checkout's branch.
        commits: bool,
        /// The environment for git and its filters. By default it is the run's.
        env: Option<Env>,
    } -> Applied;

    /// Returns a run's own changes as a patch.
    "run/diff" => pub struct RunDiff {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
        /// Return only the files, however large the patch is.
        stat: bool,
    } -> Patch;

    /// Returns a completed task's changes as a patch.
    "task/diff" => pub struct TaskDiff {
        task_id: TaskId,
    } optional {
        cwd: Option<PathBuf>,
        /// Return only the files, however large the patch is.
        stat: bool,
    } -> Patch;
}

wire! {
    /// A run that has just started.
    pub struct NewRun {
        run_id: RunId,
    } optional {
        /// The branch on which the results land. Absent outside git.
        branch: Option<String>,
        warnings: Vec<String>,
        /// Absent if the checkout has no untracked files, or the run starts from a commit.
        untracked: Option<Untracked>,
        /// The US dollars at which the run pauses, with the runs nested in it.
        max_cost: Option<f64>,
        /// The same budget in tokens, for models whose price is unknown.
        max_tokens: Option<u64>,
    }

    /// The tasks that a run would take, and what it would warn of.
    pub struct Prospect {
        tasks: Vec<Task>,
        warnings: Vec<String>,
    } optional {
        /// What would be tried before the run starts.
        trial: Option<TrialPlan>,
    }

    /// A run, and its tasks that had failed.
    pub struct Retried {
        run: Run,
        tasks: Vec<Task>,
    }

    /// One page of runs.
    pub struct Runs {
        runs: Vec<Run>,
    } optional {
        next_cursor: Option<String>,
    }

    /// Where a run stands.
    pub struct Run {
        run_id: RunId,
        status: RunStatus,
        #[serde(flatten)]
        spec: RunSpec,
        /// How many of the run's tasks have each status.
        counts: BTreeMap<String, u32>,
        created_at: Time,
        updated_at: Time,
        /// The `seq` of the run's first event in the project's task stream. `lastSeq` is that of
        /// its last event.
        first_seq: u64,
        last_seq: u64,
    } optional {
        /// Why the run has its status.
        reason: Option<String>,
        /// What the checks have shown about the run's last commit and all its tasks. It is
        /// `unverified` until the run has ended, and absent for a run of agentd 0.1.
        verification: Option<Verification>,
        /// What is to be known about the run's last commit, besides the flags of its tasks.
        flags: Vec<Flag>,
        /// How many of the run's completed tasks no check has verified.
        unverified: u32,
        /// How many of the run's completed tasks need review.
        needs_review: u32,
        /// How many of the run's attempts are waiting.
        waiting: u32,
        /// The fault of the surroundings that the run is waiting out. It starts no task meanwhile.
        outage: Option<Outage>,
        /// Whether all that the run has merged has been applied to the checkout.
        applied: bool,
        /// What the run's model calls have used. Only `run/get` returns this.
        usage: Option<Usage>,
    }

    /// What a run was started with.
    pub struct RunSpec {
        /// The checkout or, outside git, the folder that the run works in.
        cwd: PathBuf,
        permission_mode: PermissionMode,
        on_ask: OnAsk,
        parallel: u32,
        /// How many times a failed check goes back to a task's agent.
        retries: u32,
        /// The most model calls in one turn of an attempt.
        max_steps: u32,
        /// The most seconds that an attempt may work.
        timeout: u64,
    } optional {
        /// The branch on which the results land. Absent outside git.
        branch: Option<String>,
        /// The commit from which the run's own changes count. Absent outside git.
        base: Option<String>,
        model: Option<String>,
        effort: Option<Effort>,
        local_only: bool,
        allow: Vec<String>,
        /// The run's budget in US dollars, in place of `budget.run`.
        max_cost: Option<f64>,
        /// The name of the workflow. Set only for a workflow's run.
        workflow: Option<String>,
        title: Option<String>,
        /// The run of which this run is a step. Set only for a nested run.
        parent: Option<RunId>,
        /// The project's checks. No agent can change them for its own run.
        checks: Vec<ProjectCheck>,
        /// The run goes without the project's checks.
        no_validate: bool,
        /// How many attempts are made at each task, if more than one.
        attempts: Option<u32>,
        /// The models that a task's attempts take in turn.
        models: Vec<String>,
        /// The verifier reads each task's diff before it lands.
        review: bool,
    }

    /// A unified diff, and the files that it changes.
    pub struct Patch {
        diff: String,
        paths: Vec<PathBuf>,
    } optional {
        files: Vec<FileStat>,
        /// The patch's exact bytes. Set only if they are not UTF-8, so that `diff` differs from them.
        base64: Option<String>,
    }

    /// How much of a file has changed. A file that is not text has no lines.
    pub struct FileStat {
        path: PathBuf,
        kind: ChangeKind,
        added: u64,
        removed: u64,
    }

    /// A run began.
    pub struct RunStarted {
        run_id: RunId,
        task_ids: Vec<TaskId>,
        #[serde(flatten)]
        spec: RunSpec,
    } optional {
        /// The branch's first commit: `base`, with the unapplied work of earlier runs that its
        /// tasks depend on.
        commit: Option<String>,
        /// What a workflow's run keeps from its start. It is left out on `daemon/subscribe`.
        source: Option<WorkflowSource>,
    }

    /// A run's status changed.
    pub struct RunStatusChanged {
        run_id: RunId,
        status: RunStatus,
    } optional {
        reason: Option<String>,
        /// The run's new budget, in US dollars.
        max_cost: Option<f64>,
        /// Set when the run ends.
        verification: Option<Verification>,
        flags: Vec<Flag>,
        /// The completed tasks whose check fails on the last commit, and those that broke a check.
        broken: Vec<TaskId>,
        /// The run comes from a backup, so its unfinished steps may have taken effect already.
        restored: bool,
    }

    /// The run's changes were merged into the checkout.
    pub struct RunApplied { run_id: RunId }
}

wire_enum! {
    pub enum RunStatus {
        Running = "running",
        Paused = "paused",
        Cancelling = "cancelling",
        /// Each of the run's tasks is completed or skipped, and no check is broken.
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
