//! A project's task graph: its tasks, and the stream of its changes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::attempt::{Attempt, AttemptChecked};
use crate::id::{PlanId, RunId, SessionId, TaskId};
use crate::plan::PlanDraft;
use crate::workflow::Step;
use crate::{Env, Event, Subscription, Time};

method! {
    /// Adds a task to the graph of the project that a folder belongs to. It is done, and checked, in that folder.
    "task/create" => pub struct TaskCreate { cwd: PathBuf, title: String } optional {
        /// A short word that stands for its id within the project.
        name: Option<String>,
        prompt: String,
        /// Ids or names.
        depends_on: Vec<String>,
        /// A command that must exit with 0 for the task to be complete.
        verify: Option<String>,
        owner: Option<String>,
        metadata: BTreeMap<String, Value>,
        idempotency_key: Option<String>,
    } -> NewTask;

    /// Adds tasks that may depend on each other by name, with the plan that they carry out: all, or nothing.
    "task/import" => pub struct TaskImport { cwd: PathBuf, tasks: Vec<TaskDraft> } optional {
        plan: Option<PlanDraft>,
        idempotency_key: Option<String>,
    } -> NewTasks;

    /// Lists tasks without their prompts and outputs, oldest first.
    "task/list" => pub struct TaskList {} optional {
        /// Only those of this folder's project.
        cwd: Option<PathBuf>,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        status: Option<TaskStatus>,
        run_id: Option<RunId>,
        /// Leave out the steps of workflows whose runs have ended.
        without_old_steps: bool,
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Tasks;

    /// Describes a task in full. With `cwd`, here and below, `taskId` may be a name or the start of an id.
    "task/get" => pub struct TaskGet { task_id: TaskId } optional { cwd: Option<PathBuf> } -> TaskDetail;

    /// Changes a task. The status `cancelled` also stops its attempt, and is answered once that has ended.
    "task/update" => pub struct TaskUpdate { task_id: TaskId } optional {
        cwd: Option<PathBuf>,
        title: Option<String>,
        prompt: Option<String>,
        /// The whole new list.
        depends_on: Option<Vec<String>>,
        /// An empty text removes it.
        verify: Option<String>,
        /// An empty text removes it.
        owner: Option<String>,
        /// Merged with what is there; `null` removes a key.
        metadata: BTreeMap<String, Value>,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        status: Option<TaskStatus>,
        /// Why it has this status. `blocked` needs one.
        reason: Option<String>,
        /// Its result, for the tasks that depend on it.
        output: Option<Value>,
    } -> Task;

    /// Makes a failed, blocked, cancelled or skipped task pending, and takes its run up again if it has one.
    "task/retry" => pub struct TaskRetry { task_id: TaskId } optional { cwd: Option<PathBuf>, env: Option<Env> } -> Task;
}

wire! {
    /// Follows a project's graph: first the stored events after the cursor, then live ones, with no gap or repeat.
    #[serde(deny_unknown_fields)]
    pub struct TaskSubscribe { cwd: PathBuf } optional { after: u64 }

    /// A task to add. Its fields are those of `task/create`.
    #[serde(deny_unknown_fields)]
    pub struct TaskDraft { title: String } optional {
        name: Option<String>,
        prompt: String,
        depends_on: Vec<String>,
        verify: Option<String>,
        owner: Option<String>,
        metadata: BTreeMap<String, Value>,
    }

    pub struct NewTask { task_id: TaskId }

    pub struct NewTasks {
        /// In the order of the request.
        task_ids: Vec<TaskId>,
    } optional { plan_id: Option<PlanId> }

    pub struct Tasks { tasks: Vec<Task> } optional {
        next_cursor: Option<String>,
        /// With `cwd`: a subscription after this `seq` misses no change to the list.
        last_seq: u64,
    }

    pub struct Task {
        task_id: TaskId,
        status: TaskStatus,
        verification: Verification,
        #[serde(flatten)]
        spec: TaskSpec,
        created_at: Time,
        updated_at: Time,
    } optional {
        /// Why it has its status.
        reason: Option<String>,
        /// The dependency that blocks it. It is pending again as soon as none does.
        blocked_by: Option<TaskId>,
        /// The run that took it last.
        run_id: Option<RunId>,
        /// The session of its latest attempt.
        session_id: Option<SessionId>,
        /// What its attempt waits for.
        waiting: Option<String>,
        /// Its result. An agent's is the text of its answer.
        output: Option<Value>,
        /// Its commit on the run's branch, if it changed anything.
        commit: Option<String>,
    }

    /// What a task is to do.
    pub struct TaskSpec {
        kind: TaskKind,
        title: String,
        /// The project's first worktree, or its plain folder.
        project: PathBuf,
    } optional {
        /// Where in the project it is done, if not at the top.
        folder: PathBuf,
        name: Option<String>,
        prompt: String,
        depends_on: Vec<TaskId>,
        verify: Option<String>,
        /// A model wrote `verify`, so it asks wherever a model's command would.
        verify_by_model: bool,
        owner: Option<String>,
        metadata: BTreeMap<String, Value>,
        plan_id: Option<PlanId>,
        /// The session whose model created it.
        created_by: Option<SessionId>,
        /// Present if a workflow made it. What it does is then in the run's template.
        step: Option<Step>,
    }

    pub struct TaskDetail {
        #[serde(flatten)]
        task: Task,
        attempts: Vec<Attempt>,
        /// Each time that the daemon ran its check.
        evidence: Vec<AttemptChecked>,
    }

    pub struct TaskCreated {
        task_id: TaskId,
        #[serde(flatten)]
        spec: TaskSpec,
    } optional {
        /// The run under way that it joins.
        run_id: Option<RunId>,
    }

    /// Holds the whole of what the task now is.
    pub struct TaskUpdated {
        task_id: TaskId,
        #[serde(flatten)]
        spec: TaskSpec,
    }

    pub struct TaskStatusChanged { task_id: TaskId, status: TaskStatus } optional {
        reason: Option<String>,
        blocked_by: Option<TaskId>,
        output: Option<Value>,
        commit: Option<String>,
        /// Its check passed on the content that was merged.
        verified: bool,
    }
}

wire_enum! {
    pub enum TaskStatus {
        Pending = "pending",
        InProgress = "in_progress",
        Blocked = "blocked",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
        /// It is not needed, and its dependents go on without it.
        Skipped = "skipped",
    }

    /// What does the work. Only a workflow makes the kinds after the first.
    pub enum TaskKind {
        Agent = "agent",
        Command = "command",
        Tool = "tool",
        Gate = "gate",
        /// A nested run.
        Workflow = "workflow",
        /// Makes one commit of the run's changes.
        Commit = "commit",
        /// Works out a value for later steps.
        Value = "value",
    }

    /// What the daemon's own run of the task's check showed.
    pub enum Verification { Unverified = "unverified", Passed = "passed", Failed = "failed" }
}

impl Subscription for TaskSubscribe {
    const NAME: &'static str = "task/subscribe";
    const NOTIFICATION: &'static str = "task/event";
    const UNSUBSCRIBE: &'static str = "task/unsubscribe";
    type Item = Event;
}
