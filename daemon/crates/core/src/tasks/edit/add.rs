//! Adds tasks, which may depend on each other and on older tasks, and the plan that they carry out.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use agentd_protocol::Time;
use agentd_protocol::id::{PlanId, SessionId, TaskId};
use agentd_protocol::plan::{Plan, PlanDraft};
use agentd_protocol::task::{
    NewTasks, TaskCreated, TaskDraft, TaskKind, TaskSpec, TaskStatus, TaskStatusChanged,
};
use agentd_text::head;

use super::{cycle_error, resolve_dependencies};
use crate::tasks::graph::{Graph, label};
use crate::tasks::order::order;
use crate::tasks::status::{blocked_because, blocks, is_open};
use crate::tasks::validation::{MAX_NAME_BYTES, check_plan, check_task, non_blank};
use crate::{ApiError, Entry, within};

const MAX_TASKS_AT_ONCE: usize = 50_000;

/// Where new tasks come from.
pub struct Origin {
    pub project: PathBuf,
    /// The folder in which the tasks were added, relative to the project's top.
    pub folder: PathBuf,
    /// Set when a model wrote the tasks.
    pub session: Option<SessionId>,
    /// The saved plan that the tasks join, unless they come with a plan of their own.
    pub plan: Option<PlanId>,
}

/// Returns the events that add the tasks, and the answer for the client.
pub fn add(
    graph: &Graph,
    origin: &Origin,
    drafts: Vec<TaskDraft>,
    plan: Option<PlanDraft>,
) -> Result<(Vec<Entry>, NewTasks), ApiError> {
    if drafts.is_empty() && plan.is_none() {
        return Err(ApiError::invalid("there are no tasks to add"));
    }
    within("one request", drafts.len(), MAX_TASKS_AT_ONCE, "tasks")?;

    let mut entries = Vec::new();
    let mut plan_id = origin.plan.clone();
    if let Some(draft) = plan {
        let plan = new_plan(draft, origin)?;
        plan_id = Some(plan.plan_id.clone());
        entries.push(Entry::new(plan));
    }

    let batch = Batch::new(graph, drafts)?;
    let mut blocked = HashSet::new();
    // The fold can link a task only to tasks that were created before it.
    for position in batch.in_dependency_order()? {
        let spec = batch.spec(position, origin)?.plan_id(plan_id.clone());
        entries.push(Entry::new(TaskCreated::new(&batch.ids[position], spec)));
        if let Some(change) = batch.blockage(position, &blocked) {
            entries.push(Entry::new(change));
            blocked.insert(position);
        }
    }
    Ok((entries, NewTasks::new(batch.ids).plan_id(plan_id)))
}

/// The new tasks of one request.
///
/// A dependency is an index that runs on past the end of the graph: the draft at position 0 has
/// the index `graph.nodes.len()`.
struct Batch<'a> {
    graph: &'a Graph,
    drafts: Vec<TaskDraft>,
    ids: Vec<TaskId>,
    needs: Vec<Vec<usize>>,
}

impl<'a> Batch<'a> {
    fn new(graph: &'a Graph, drafts: Vec<TaskDraft>) -> Result<Self, ApiError> {
        let names = indexes_by_name(graph, &drafts)?;
        // A name means a draft before it means an older task.
        let find = |word: &str| match names.get(word) {
            Some(index) => Ok(*index),
            None => graph.find(word),
        };
        let mut needs = Vec::new();
        for draft in &drafts {
            let resolved = resolve_dependencies(&draft.depends_on, find);
            needs.push(resolved.map_err(|error| about(draft, error))?);
        }
        let ids = drafts.iter().map(|_| TaskId::generate()).collect();
        Ok(Self {
            graph,
            drafts,
            ids,
            needs,
        })
    }

    /// The positions of the drafts, each after those that it depends on.
    fn in_dependency_order(&self) -> Result<Vec<usize>, ApiError> {
        let first = self.graph.nodes.len();
        // An older task needs no new one, so no cycle leads through it.
        let needs = |index: usize| match self.position(index) {
            Some(position) => self.needs[position].as_slice(),
            None => &[],
        };
        match order(first..first + self.drafts.len(), needs) {
            Ok(ordered) => Ok(ordered
                .iter()
                .filter_map(|index| self.position(*index))
                .collect()),
            Err(cycle) => Err(cycle_error(
                cycle.iter().map(|index| self.label(*index)).collect(),
            )),
        }
    }

    fn spec(&self, position: usize, origin: &Origin) -> Result<TaskSpec, ApiError> {
        let draft = &self.drafts[position];
        let depends_on: Vec<_> = self.needs[position]
            .iter()
            .map(|need| self.id(*need))
            .collect();
        let verify = draft.verify.as_deref().and_then(non_blank);
        let spec = TaskSpec::new(TaskKind::Agent, draft.title.trim(), &origin.project)
            .folder(&origin.folder)
            .name(draft.name.clone())
            .prompt(&draft.prompt)
            .depends_on(depends_on)
            .verify_by_model(verify.is_some() && origin.session.is_some())
            .verify(verify)
            .owner(draft.owner.as_deref().and_then(non_blank))
            .agent(draft.agent.as_deref().and_then(non_blank))
            .metadata(draft.metadata.clone())
            .created_by(origin.session.clone());
        check_task(&spec).map_err(|error| about(draft, error))?;
        Ok(spec)
    }

    /// The event that blocks a new task from the start, if one of its dependencies does that.
    /// `blocked` holds the positions of the drafts that are blocked so far.
    fn blockage(&self, position: usize, blocked: &HashSet<usize>) -> Option<TaskStatusChanged> {
        let status_of = |index: usize| match self.position(index) {
            Some(position) if blocked.contains(&position) => TaskStatus::Blocked,
            Some(_) => TaskStatus::Pending,
            None => self.graph.task(index).status,
        };
        let blocker = *self.needs[position]
            .iter()
            .find(|need| blocks(status_of(**need)))?;
        let change = TaskStatusChanged::new(&self.ids[position], TaskStatus::Blocked)
            .blocked_by(self.id(blocker))
            .reason(blocked_because(self.label(blocker), status_of(blocker)));
        Some(change)
    }

    /// The position among the drafts that an index stands for, unless it is an older task's.
    fn position(&self, index: usize) -> Option<usize> {
        index.checked_sub(self.graph.nodes.len())
    }

    fn id(&self, index: usize) -> TaskId {
        match self.position(index) {
            Some(position) => self.ids[position].clone(),
            None => self.graph.task(index).task_id.clone(),
        }
    }

    fn label(&self, index: usize) -> &str {
        match self.position(index) {
            Some(position) => draft_label(&self.drafts[position]),
            None => label(self.graph.task(index)),
        }
    }
}

/// The index of each draft that has a name. A name is free again once its task has ended.
fn indexes_by_name<'a>(
    graph: &Graph,
    drafts: &'a [TaskDraft],
) -> Result<HashMap<&'a str, usize>, ApiError> {
    let mut names = HashMap::new();
    for (position, draft) in drafts.iter().enumerate() {
        let Some(name) = draft.name.as_deref() else {
            continue;
        };
        if names.insert(name, graph.nodes.len() + position).is_some() {
            let name = head(name, MAX_NAME_BYTES);
            return Err(ApiError::invalid(format!(
                "two tasks have the name {name:?}"
            )));
        }
        if let Some(other) = graph.named(name)
            && is_open(other.status)
        {
            return Err(ApiError::conflict(format!(
                "the name {name:?} belongs to a task that is {}; pick another, or cancel that task",
                other.status
            )));
        }
    }
    Ok(names)
}

fn new_plan(draft: PlanDraft, origin: &Origin) -> Result<Plan, ApiError> {
    check_plan(&draft)?;
    let title = draft.title.trim();
    let plan = Plan::new(
        PlanId::generate(),
        title,
        draft.text,
        draft.criteria,
        Time::now(),
    );
    Ok(plan.created_by(origin.session.clone()))
}

fn draft_label(draft: &TaskDraft) -> &str {
    head(
        draft.name.as_deref().unwrap_or(&draft.title),
        MAX_NAME_BYTES,
    )
}

/// Says which of a request's tasks an error is about.
fn about(draft: &TaskDraft, error: ApiError) -> ApiError {
    ApiError::new(
        error.code,
        format!("task {:?}: {error}", draft_label(draft)),
    )
}
