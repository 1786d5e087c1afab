//! Workflows: templates that expand into the tasks of a run. `run/pause`, `run/resume` and
//! `run/cancel` control that run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::Env;
use crate::attempt::Attempt;
use crate::id::{RunId, TaskId};
use crate::message::Usage;
use crate::run::{NewRun, Run, RunOptions};
use crate::session::PermissionMode;
use crate::task::{Task, TaskKind};
use crate::trial::TrialPlan;

/// A workflow's inputs by name. Text is read as the type that the input has.
pub type Inputs = BTreeMap<String, Value>;

run_options! {
    /// Starts a workflow by its name, and answers once the run is on disk. Its mode is `auto` by
    /// default.
    "workflow/run" => pub struct WorkflowRun {
        cwd: PathBuf,
        workflow: String,
    } optional {
        inputs: Inputs,
        /// How many steps of one run work at a time.
        parallel: Option<u32>,
        /// A commit to start from, instead of the one that the template names.
        from: Option<String>,
        /// The budget in US dollars for the run and its nested runs, in place of `budget.run`.
        max_cost: Option<f64>,
        /// Start without trying the project's set-up and check first.
        skip_trial: bool,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> NewRun;
}

method! {
    /// Lists the workflows of a folder's project, including those whose templates have errors.
    "workflow/list" => pub struct WorkflowList {
        cwd: PathBuf,
    } optional {
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Workflows;

    /// Describes a workflow with its text, or refuses it with the file, the line and the cause.
    "workflow/validate" => pub struct WorkflowValidate {
        cwd: PathBuf,
        /// A name, or the path of a `.toml` file.
        workflow: String,
    } -> Workflow;

    /// Checks what `workflow/run` would, says what it would warn of, and starts nothing.
    "workflow/preview" => pub struct WorkflowPreview {
        cwd: PathBuf,
        workflow: String,
    } optional {
        inputs: Inputs,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        permission_mode: Option<PermissionMode>,
        from: Option<String>,
        /// The environment for git and its filters. By default it is the daemon's.
        env: Option<Env>,
    } -> WorkflowProspect;

    /// Says where each step stands. `runId` may be the start of an id, and `cwd` without `runId`
    /// means the project's latest workflow run.
    "workflow/status" => pub struct WorkflowStatus {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
    } -> WorkflowState;

    /// Returns a report of each step with its diff, checks, approvals and cost.
    "workflow/report" => pub struct WorkflowReport {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
        /// The client's environment, whose secrets are hidden in the report.
        env: Option<crate::Env>,
    } -> Report;
}

wire! {
    /// One page of workflows.
    pub struct Workflows {
        workflows: Vec<Workflow>,
    } optional {
        next_cursor: Option<String>,
    }

    /// A workflow's template.
    pub struct Workflow {
        name: String,
    } optional {
        description: String,
        /// The template's file. Absent for a built-in workflow.
        file: Option<PathBuf>,
        /// Whether the workflow comes from a project that is not trusted, and so cannot run.
        untrusted: bool,
        inputs: Vec<WorkflowInput>,
        steps: Vec<StepOutline>,
        /// What is wrong with the template. Only `workflow/list` returns this.
        problem: Option<String>,
        /// The template's text. Only `workflow/validate` returns this.
        text: String,
    }

    /// A value that a workflow takes when it starts.
    pub struct WorkflowInput {
        name: String,
        #[serde(rename = "type")]
        kind: InputKind,
    } optional {
        description: String,
        /// The input's default. An input without a default is required.
        default: Option<Value>,
        choices: Vec<Value>,
        /// A regular expression that the input's text must match.
        pattern: Option<String>,
    }

    /// A step as its template has it.
    pub struct StepOutline {
        id: String,
        kind: TaskKind,
    } optional {
        needs: Vec<String>,
        when: Option<String>,
        for_each: Option<String>,
        /// Whether the step waits for a human's approval.
        gated: bool,
        /// The steps whose failure makes this step run. If there are any, the step runs at no other
        /// time.
        recovers: Vec<String>,
    }

    /// What `workflow/run` would start, and what it would warn of.
    pub struct WorkflowProspect {
        workflow: Workflow,
        /// The inputs, converted to their types and with defaults filled in.
        inputs: Inputs,
        warnings: Vec<String>,
    } optional {
        /// What would be tried before the run starts.
        trial: Option<TrialPlan>,
        /// The commit that the run would start from, as the request or the template names it.
        from: Option<String>,
    }

    /// Where a workflow's run and its steps stand.
    pub struct WorkflowState {
        /// The run. Its `usage` includes the nested runs.
        run: Run,
        inputs: Inputs,
        /// The steps of a nested run follow the step that started it.
        steps: Vec<StepState>,
    } optional {
        /// The template's result, once the run is completed.
        output: Option<Value>,
    }

    /// Where one step of a workflow stands.
    pub struct StepState {
        /// The step's task without its output, which `task/get` returns.
        #[serde(flatten)]
        task: Task,
        /// The step's place in the workflow, such as `test`, or `tickets.2/test` in a nested run.
        path: String,
        attempts: Vec<Attempt>,
        usage: Usage,
    } optional {
        /// The run that the step started.
        nested_run_id: Option<RunId>,
    }

    pub struct Report { markdown: String }

    /// Says which step of a workflow a task carries out.
    pub struct Step {
        id: String,
    } optional {
        /// The step's lane. Steps of one lane follow each other, and share a worktree. Absent for a
        /// step that needs no worktree.
        lane: Option<String>,
        /// For a step that runs once for each item of a list, the item's position, from 1. `item`
        /// has its value.
        index: Option<u32>,
        item: Option<Value>,
        /// The task whose failure this step is to fix.
        recovers: Option<TaskId>,
    }

    /// What a workflow's run keeps from its start.
    pub struct WorkflowSource {
        inputs: Inputs,
    } optional {
        /// The text of the run's template and of every template that it may start, by name. A
        /// nested run uses the templates of the outermost run.
        templates: BTreeMap<String, String>,
        /// The branch that the run started from, if there was one.
        from_branch: Option<String>,
    }
}

wire_enum! {
    #[derive(Default)]
    pub enum InputKind {
        #[default]
        String = "string",
        Integer = "integer",
        Number = "number",
        Boolean = "boolean",
        List = "list",
        Object = "object",
        /// Shell text that the user wrote. It is the only value that a step may run.
        Command = "command",
    }
}
