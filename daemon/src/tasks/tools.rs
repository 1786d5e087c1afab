//! The tools with which a model reads and writes its project's tasks and plans.
//!
//! Each tool turns its arguments into the request that a client would send, and passes that to the
//! [`TaskEditor`].

use std::collections::BTreeMap;

use agentd_core::tasks::status::is_open;
use agentd_core::tasks::{Graph, Node, label};
use agentd_core::{State, blob_name};
use agentd_protocol::context::EvidenceKind;
use agentd_protocol::id::PlanId;
use agentd_protocol::plan::{PlanDraft, PlanGet};
use agentd_protocol::task::{Task, TaskDraft, TaskImport, TaskStatus, TaskUpdate, Verification};
use agentd_protocol::tool::ToolKind;
use agentd_protocol::turn::Verdict;
use agentd_text::headline;
use async_trait::async_trait;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use super::requests::TaskEditor;
use crate::tools::{Call, Effect, Exposure, Output, Scope, Spec, Subject, Tool, ToolError, parse};

const UNVERIFIED_REMINDER: &str = "That was the last open task, and nothing has verified the \
     work. Before you report it as done, run the tests or a `verifier` subagent, or say plainly \
     that it is unverified.";

/// One of the six tools for tasks and plans.
pub(crate) struct TaskTool {
    spec: Spec,
    verb: Verb,
    editor: TaskEditor,
}

#[derive(Clone, Copy)]
enum Verb {
    Create,
    Get,
    List,
    Update,
    SavePlan,
    GetPlan,
}

/// A task to add: the arguments of `task_create`, and each task of `plan_save`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct NewTask {
    title: String,
    /// One word, by which other tasks refer to it
    name: Option<String>,
    /// All that an agent with no other context needs
    #[serde(default)]
    prompt: String,
    /// Names or ids
    #[serde(default)]
    depends_on: Vec<String>,
    /// A shell command that exits with 0 only if the task is done
    verify: Option<String>,
    owner: Option<String>,
    #[serde(default)]
    #[schemars(schema_with = "any_object")]
    metadata: BTreeMap<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GetArguments {
    task_id: String,
}

#[derive(Deserialize, JsonSchema)]
struct ListArguments {
    #[schemars(with = "Option<String>", extend("enum" = TaskStatus::NAMES))]
    status: Option<TaskStatus>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct UpdateArguments {
    task_id: String,
    #[schemars(with = "Option<String>", extend("enum" = TaskStatus::NAMES))]
    status: Option<TaskStatus>,
    reason: Option<String>,
    output: Option<String>,
    title: Option<String>,
    prompt: Option<String>,
    depends_on: Option<Vec<String>>,
    verify: Option<String>,
    owner: Option<String>,
    #[serde(default)]
    #[schemars(schema_with = "any_object")]
    metadata: BTreeMap<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
struct SavePlanArguments {
    title: String,
    text: String,
    #[serde(default)]
    criteria: Vec<String>,
    #[serde(default)]
    tasks: Vec<NewTask>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GetPlanArguments {
    plan_id: Option<String>,
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object" })
}

impl Verb {
    fn spec(self) -> Spec {
        let exposure = Exposure::OnDemand;
        match self {
            Self::Create => Spec::new::<NewTask>(
                "task_create",
                "Add a task to the project's durable task graph, which all its sessions share.",
                exposure,
                Effect::Records,
            )
            .labelled(ToolKind::Think, Subject::Argument("title")),
            Self::Get => Spec::new::<GetArguments>(
                "task_get",
                "Show a task of the task graph in full, by name or id, with its attempts and \
                 checks.",
                exposure,
                Effect::Reads,
            )
            .labelled(ToolKind::Read, Subject::Argument("taskId")),
            Self::List => Spec::new::<ListArguments>(
                "task_list",
                "List the tasks of the project's task graph.",
                exposure,
                Effect::Reads,
            )
            .labelled(ToolKind::Read, Subject::Argument("status")),
            Self::Update => Spec::new::<UpdateArguments>(
                "task_update",
                "Change a task of the task graph. Claim it with status in_progress, and end it \
                 with completed and an output. blocked needs a reason.",
                exposure,
                Effect::Records,
            )
            .labelled(ToolKind::Think, Subject::Argument("taskId")),
            Self::SavePlan => Spec::new::<SavePlanArguments>(
                "plan_save",
                "Save a plan, with the criteria that verify it and the tasks that carry it out.",
                exposure,
                Effect::Records,
            )
            .labelled(ToolKind::Think, Subject::Argument("title")),
            Self::GetPlan => Spec::new::<GetPlanArguments>(
                "plan_get",
                "Show a saved plan with its tasks. Without planId, the latest.",
                exposure,
                Effect::Reads,
            )
            .labelled(ToolKind::Read, Subject::Argument("planId")),
        }
    }
}

#[async_trait]
impl Tool for TaskTool {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let scope = &call.scope;
        match self.verb {
            Verb::Create => self.add(vec![parse(arguments)?], None, call).await,
            Verb::Get => self.get(parse(arguments)?, scope).await,
            Verb::List => self.list(parse(arguments)?, scope).await,
            Verb::Update => self.update(parse(arguments)?, scope).await,
            Verb::SavePlan => self.save_plan(parse(arguments)?, call).await,
            Verb::GetPlan => self.get_plan(parse(arguments)?, scope).await,
        }
    }
}

impl TaskTool {
    pub(crate) fn all(editor: &TaskEditor) -> [Self; 6] {
        let verbs = [
            Verb::Create,
            Verb::Get,
            Verb::List,
            Verb::Update,
            Verb::SavePlan,
            Verb::GetPlan,
        ];
        verbs.map(|verb| Self {
            spec: verb.spec(),
            verb,
            editor: editor.clone(),
        })
    }

    /// Adds tasks, and the plan that they belong to if there is one.
    async fn add(
        &self,
        tasks: Vec<NewTask>,
        plan: Option<PlanDraft>,
        call: &Call,
    ) -> Result<Output, ToolError> {
        let scope = &call.scope;
        let titles: Vec<String> = tasks.iter().map(|task| task.title.clone()).collect();
        let drafts: Vec<TaskDraft> = tasks.into_iter().map(NewTask::into_draft).collect();
        // The call is repeated after a crash, and the key keeps it from adding the tasks twice.
        let key = blob_name(format!("{} {}", scope.session_id, call.id).as_bytes());
        let request = TaskImport::new(&scope.cwd, drafts)
            .plan(plan)
            .idempotency_key(key);
        let added = self.editor.add(request, Some(&scope.session_id)).await?;

        let mut lines = Vec::new();
        if let Some(id) = &added.plan_id {
            lines.push(format!("Saved plan {id}."));
        }
        for (id, title) in added.task_ids.iter().zip(titles) {
            lines.push(format!("Added task {id}: {title}"));
        }
        Ok(Output::text(lines.join("\n")))
    }

    async fn get(&self, arguments: GetArguments, scope: &Scope) -> Result<Output, ToolError> {
        let id = arguments.task_id.into();
        let detail = self.editor.get(&id, Some(&scope.cwd)).await?;
        Ok(Output::text(serde_json::to_string(&detail)?))
    }

    async fn list(&self, arguments: ListArguments, scope: &Scope) -> Result<Output, ToolError> {
        let graph = self.editor.graphs.load(&scope.config.project.key).await?;
        let lines = graph
            .read_committed(|graph| Ok(list_tasks(graph, arguments.status)))
            .await?;
        Ok(Output::list(&lines, "There are no such tasks."))
    }

    async fn update(&self, arguments: UpdateArguments, scope: &Scope) -> Result<Output, ToolError> {
        let ends_task = matches!(
            arguments.status,
            Some(TaskStatus::Completed | TaskStatus::Skipped)
        );
        let request = arguments.into_request().cwd(scope.cwd.clone());
        let task = self.editor.update(request, Some(&scope.session_id)).await?;

        let mut text = describe(&task);
        if ends_task && !scope.journal.read(|state| has_passed_check(state, &task)) {
            let graph = self.editor.graphs.load(&scope.config.project.key).await?;
            if graph.read(|graph| all_ended_unverified(graph, &task)) {
                text += &format!("\n\n{UNVERIFIED_REMINDER}");
            }
        }
        Ok(Output::text(text))
    }

    async fn save_plan(
        &self,
        arguments: SavePlanArguments,
        call: &Call,
    ) -> Result<Output, ToolError> {
        let plan = PlanDraft::new(arguments.title)
            .text(arguments.text)
            .criteria(arguments.criteria);
        self.add(arguments.tasks, Some(plan), call).await
    }

    async fn get_plan(
        &self,
        arguments: GetPlanArguments,
        scope: &Scope,
    ) -> Result<Output, ToolError> {
        let request = PlanGet::new(&scope.cwd).plan_id(arguments.plan_id.map(PlanId::from));
        let detail = self.editor.plan(request).await?;

        let mut lines = vec![format!("# {}", detail.plan.title), detail.plan.text];
        for criterion in &detail.plan.criteria {
            lines.push(format!("Criterion: {criterion}"));
        }
        lines.extend(detail.tasks.iter().map(describe));
        Ok(Output::text(lines.join("\n")))
    }
}

impl NewTask {
    fn into_draft(self) -> TaskDraft {
        TaskDraft::new(self.title)
            .name(self.name)
            .prompt(self.prompt)
            .depends_on(self.depends_on)
            .verify(self.verify)
            .owner(self.owner)
            .metadata(self.metadata)
    }
}

impl UpdateArguments {
    fn into_request(self) -> TaskUpdate {
        TaskUpdate::new(self.task_id)
            .status(self.status)
            .reason(self.reason)
            .output(self.output.map(Value::String))
            .title(self.title)
            .prompt(self.prompt)
            .depends_on(self.depends_on)
            .verify(self.verify)
            .owner(self.owner)
            .metadata(self.metadata)
    }
}

/// Returns a line for each task that has this status, or for every task. The steps of workflows
/// whose runs have ended are left out.
fn list_tasks(graph: &Graph, status: Option<TaskStatus>) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        let is_old_step = graph.step(index).is_some() && graph.open_run_of(index).is_none();
        if !is_old_step && status.is_none_or(|status| status == node.task.status) {
            lines.push(describe_with_dependencies(graph, node));
        }
    }
    lines
}

/// Whether the session's latest check passed, and ran after the task was created.
fn has_passed_check(state: &State, task: &Task) -> bool {
    let mut evidence = state.working.evidence.iter();
    let latest = evidence.rfind(|evidence| evidence.kind == EvidenceKind::Check);
    latest.is_some_and(|check| check.verdict == Some(Verdict::Pass) && check.at >= task.created_at)
}

/// Whether all tasks with the same plan and author as `task` have ended, and the daemon has
/// verified none of them since `task` was created.
fn all_ended_unverified(graph: &Graph, task: &Task) -> bool {
    let is_sibling = |other: &&Task| {
        other.spec.plan_id == task.spec.plan_id && other.spec.created_by == task.spec.created_by
    };
    let is_verified = |other: &Task| {
        other.verification == Verification::Passed && other.updated_at >= task.created_at
    };
    let mut siblings = graph.nodes.iter().map(|node| &node.task).filter(is_sibling);
    siblings.all(|other| !is_open(other.status) && !is_verified(other))
}

fn describe_with_dependencies(graph: &Graph, node: &Node) -> String {
    let mut line = describe(&node.task);
    if !node.needs.is_empty() {
        let names: Vec<_> = node
            .needs
            .iter()
            .map(|&index| label(graph.task(index)))
            .collect();
        line += &format!("; depends on {}", names.join(", "));
    }
    line
}

/// Returns a line such as "parser [completed, passed, owner kim] Write the parser".
fn describe(task: &Task) -> String {
    let mut state = task.status.to_string();
    if task.status == TaskStatus::Completed {
        state += &format!(", {}", task.verification);
    }
    if let Some(owner) = &task.spec.owner {
        state += &format!(", owner {owner}");
    }
    if let Some(reason) = &task.reason {
        state += &format!(": {}", headline(reason, 200));
    }
    format!("{} [{state}] {}", label(task), task.spec.title)
}
