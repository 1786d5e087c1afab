//! A project's task graph: its tasks, and the stream of its changes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::attempt::{Attempt, AttemptChecked};
use crate::id::{PlanId, RunId, SessionId, TaskId};
use crate::plan::PlanDraft;
use crate::proof::Flag;
use crate::workflow::Step;
use crate::{Env, Event, Subscription, Time};

method! {
    /// Adds a task to the graph of the project that `cwd` belongs to. The task is done and checked
    /// in that folder.
    "task/create" => pub struct TaskCreate {
        cwd: PathBuf,
        title: String,
    } optional {
        /// A short word that can be used in place of the task's id within the project.
        name: Option<String>,
        prompt: String,
        /// The ids or names of the tasks that this task depends on.
        depends_on: Vec<String>,
        /// A command that must exit with 0 for the task to be complete.
        verify: Option<String>,
        owner: Option<String>,
        /// The other vendor's agent that does the task, or `agentd` for a model. By default the
        /// run decides.
        agent: Option<String>,
        metadata: BTreeMap<String, Value>,
        /// A saved plan that the task helps to carry out.
        plan_id: Option<PlanId>,
        idempotency_key: Option<String>,
        /// The client's environment, whose secrets are hidden in the task's texts.
        env: Option<crate::Env>,
    } -> NewTask;

    /// Adds tasks that may depend on each other by name, with the plan that they carry out. Either
    /// all of them are added, or none.
    "task/import" => pub struct TaskImport {
        cwd: PathBuf,
        tasks: Vec<TaskDraft>,
    } optional {
        plan: Option<PlanDraft>,
        /// A saved plan that the tasks join, unless `plan` is given.
        plan_id: Option<PlanId>,
        idempotency_key: Option<String>,
        /// The client's environment, whose secrets are hidden in the tasks' texts.
        env: Option<crate::Env>,
    } -> NewTasks;

    /// Lists tasks without their prompts and outputs, oldest first.
    "task/list" => pub struct TaskList {} optional {
        /// List only the tasks of this folder's project.
        cwd: Option<PathBuf>,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        status: Option<TaskStatus>,
        run_id: Option<RunId>,
        /// Leave out the steps of workflows whose runs have ended.
        without_old_steps: bool,
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Tasks;

    /// Describes a task in full. In the `task/` methods, `taskId` may be a name or the start of an
    /// id when `cwd` is given.
    "task/get" => pub struct TaskGet {
        task_id: TaskId,
    } optional {
        cwd: Option<PathBuf>,
    } -> TaskDetail;

    /// Changes a task. Setting the status to `cancelled` also stops the task's attempt, and the
    /// answer comes once the attempt has ended.
    "task/update" => pub struct TaskUpdate {
        task_id: TaskId,
    } optional {
        cwd: Option<PathBuf>,
        title: Option<String>,
        prompt: Option<String>,
        /// The whole new list of dependencies.
        depends_on: Option<Vec<String>>,
        /// The new check. An empty text removes the check.
        verify: Option<String>,
        /// The new owner. An empty text removes the owner.
        owner: Option<String>,
        /// The new agent. An empty text leaves the choice to the run.
        agent: Option<String>,
        /// Keys to merge into the task's metadata. `null` removes a key.
        metadata: BTreeMap<String, Value>,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        status: Option<TaskStatus>,
        /// Why the task has this status. The status `blocked` needs a reason.
        reason: Option<String>,
        /// The task's result, for the tasks that depend on it.
        output: Option<Value>,
        /// The client's environment, whose secrets are hidden in the task's texts.
        env: Option<crate::Env>,
    } -> Task;

    /// Makes a failed, blocked, cancelled or skipped task pending, and resumes its run if it has
    /// one.
    "task/retry" => pub struct TaskRetry {
        task_id: TaskId,
    } optional {
        cwd: Option<PathBuf>,
        env: Option<Env>,
    } -> Task;
}

wire! {
    /// Follows a project's graph: first the stored events after the cursor, then live ones, with no
    /// gap or repeat.
    #[serde(deny_unknown_fields)]
    pub struct TaskSubscribe {
        cwd: PathBuf,
    } optional {
        after: u64,
    }

    /// A task to add. Its fields are those of `task/create`.
    #[serde(deny_unknown_fields)]
    pub struct TaskDraft {
        title: String,
    } optional {
        name: Option<String>,
        prompt: String,
        depends_on: Vec<String>,
        verify: Option<String>,
        owner: Option<String>,
        agent: Option<String>,
        metadata: BTreeMap<String, Value>,
    }

    /// A task that has just been added.
    pub struct NewTask { task_id: TaskId }

    /// The tasks that `task/import` added.
    pub struct NewTasks {
        /// The ids of the tasks, in the order of the request.
        task_ids: Vec<TaskId>,
    } optional {
        plan_id: Option<PlanId>,
    }

    /// One page of tasks.
    pub struct Tasks {
        tasks: Vec<Task>,
    } optional {
        next_cursor: Option<String>,
        /// Set when `cwd` was given. A subscription after this `seq` misses no change to the list.
        last_seq: u64,
    }

    /// Where a task stands.
    pub struct Task {
        task_id: TaskId,
        status: TaskStatus,
        verification: Verification,
        #[serde(flatten)]
        spec: TaskSpec,
        created_at: Time,
        updated_at: Time,
    } optional {
        /// Why the task has its status.
        reason: Option<String>,
        /// The dependency that blocks the task. The task is pending again as soon as no dependency
        /// blocks it.
        blocked_by: Option<TaskId>,
        /// The latest run that took the task.
        run_id: Option<RunId>,
        /// The session of the task's latest attempt.
        session_id: Option<SessionId>,
        /// What the task's attempt waits for.
        waiting: Option<String>,
        /// The task's result. For an agent's task, this is the text of the agent's answer.
        output: Option<Value>,
        /// The task's latest commit on the run's branch, if the task changed anything.
        commit: Option<String>,
        flags: Vec<Flag>,
    }

    /// What a task is to do.
    pub struct TaskSpec {
        kind: TaskKind,
        title: String,
        /// The project's first git worktree or, outside git, its folder.
        project: PathBuf,
    } optional {
        /// The folder within the project in which the task is done, if not the root.
        folder: PathBuf,
        name: Option<String>,
        prompt: String,
        depends_on: Vec<TaskId>,
        verify: Option<String>,
        /// Whether a model wrote `verify`. If so, the check needs approval wherever a model's
        /// command would.
        verify_by_model: bool,
        owner: Option<String>,
        /// The agent that does the task, whichever the run names.
        agent: Option<String>,
        metadata: BTreeMap<String, Value>,
        plan_id: Option<PlanId>,
        /// The session whose model created the task.
        created_by: Option<SessionId>,
        /// Set only if a workflow made the task. What the task does is then in the run's template.
        step: Option<Step>,
    }

    /// A task with its attempts and the results of its check.
    pub struct TaskDetail {
        #[serde(flatten)]
        task: Task,
        attempts: Vec<Attempt>,
        /// Each verdict of a check on the task's work.
        evidence: Vec<AttemptChecked>,
    }

    /// A task was added to the graph.
    pub struct TaskCreated {
        task_id: TaskId,
        #[serde(flatten)]
        spec: TaskSpec,
    } optional {
        /// The run under way that the task joins.
        run_id: Option<RunId>,
    }

    /// A task was edited. The event holds the whole new definition.
    pub struct TaskUpdated {
        task_id: TaskId,
        #[serde(flatten)]
        spec: TaskSpec,
    }

    /// A task's status changed.
    pub struct TaskStatusChanged {
        task_id: TaskId,
        status: TaskStatus,
    } optional {
        reason: Option<String>,
        blocked_by: Option<TaskId>,
        output: Option<Value>,
        commit: Option<String>,
        /// Whether the task is completed and has passed.
        verified: bool,
        /// Whether the task is completed and needs review.
        needs_review: bool,
        flags: Vec<Flag>,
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
        /// The task is not needed, and its dependents go on without it.
        Skipped = "skipped",
    }

    /// What does a task's work. Only a workflow makes tasks of a kind other than `agent`.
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
        /// One of the daemon's own look-ups, such as where to publish.
        Builtin = "builtin",
    }

    /// What the daemon's own runs of the checks have shown about a task or a run.
    pub enum Verification {
        Unverified = "unverified",
        Passed = "passed",
        /// The work has landed, and its flags say why a person must look at it.
        NeedsReview = "needsReview",
        Failed = "failed",
    }
}

impl Subscription for TaskSubscribe {
    const NAME: &'static str = "task/subscribe";
    const NOTIFICATION: &'static str = "task/event";
    const UNSUBSCRIBE: &'static str = "task/unsubscribe";
    type Item = Event;
}
