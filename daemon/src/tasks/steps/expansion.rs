//! Turns steps into tasks: those that a run begins with, and one for each item of a step's list.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use agentd_core::Entry;
use agentd_core::tasks::order::order;
use agentd_core::tasks::{Graph, short_id, status};
use agentd_protocol::id::{RunId, TaskId};
use agentd_protocol::run::{RunSpec, RunStarted};
use agentd_protocol::task::{TaskCreated, TaskSpec, TaskStatus, TaskStatusChanged, TaskUpdated};
use agentd_protocol::workflow::{self, WorkflowSource};
use agentd_text::{head, headline};
use serde_json::Value;

use super::variables;
use crate::workflows::{ForEach, Step, Template, Variables, as_text};

const MAX_ITEMS: usize = 1000;
const MAX_TITLE_BYTES: usize = 200;
/// As long as an id that is drawn at random.
const ID_LENGTH: usize = 16;

/// One item of a step's list.
pub(super) struct Item {
    pub(super) id: TaskId,
    value: Value,
    title: String,
    /// The positions of the items that this one waits for.
    after: Vec<usize>,
}

/// The events that start a workflow's run, with a task for each step. The error says which text of
/// the template could not be filled in.
pub(in crate::tasks) fn start_run(
    id: &RunId,
    mut spec: RunSpec,
    source: WorkflowSource,
    template: &Template,
    project: &Path,
) -> Result<Vec<Entry>, String> {
    let variables = variables::at_start(id, &spec, &source, spec.base.as_deref());
    spec.title = match &template.title {
        Some(title) => Some(headline(&variables.text(title)?, MAX_TITLE_BYTES)),
        None => None,
    };

    let ids: Vec<TaskId> = template
        .steps
        .iter()
        .map(|step| task_id(id.as_str(), &step.id))
        .collect();
    let mut entries = Vec::new();
    let mut created = Vec::new();
    for planned in template.plan() {
        let step = &template.steps[planned.step];
        let title = match &step.for_each {
            Some(for_each) => headline(&format!("For each of {}", for_each.list), MAX_TITLE_BYTES),
            None => title(step, &variables)?,
        };
        let depends_on: Vec<_> = planned
            .needs
            .iter()
            .map(|need| ids[*need].clone())
            .collect();
        let lane = planned.lane.map(|lane| format!("{id}-{lane}"));
        let task = TaskSpec::new(step.kind(), title, project)
            .name(task_name(id, &step.id))
            .depends_on(depends_on)
            .step(workflow::Step::new(&step.id).lane(lane));
        entries.push(Entry::new(TaskCreated::new(&ids[planned.step], task)));
        created.push(ids[planned.step].clone());
    }
    let commit = spec.base.clone();
    entries.push(Entry::new(
        RunStarted::new(id, created, spec)
            .commit(commit)
            .source(source),
    ));
    Ok(entries)
}

/// The id of the task that has this `name` within a run or a list. It is the same each time, so that
/// a commit which is newer than the log still names its task.
fn task_id(owner: &str, name: &str) -> TaskId {
    let hash = agentd_workspace::hash(format!("{owner} {name}").as_bytes());
    hash[..ID_LENGTH].into()
}

/// Makes the items of the step `owner`. A model may have written their order, so a link to an unknown
/// item, and one that closes a cycle, is dropped and fails nothing.
pub(super) fn items(
    owner: &TaskId,
    step: &Step,
    for_each: &ForEach,
    list: Vec<Value>,
    variables: &Variables,
) -> Result<Vec<Item>, String> {
    let mut items = Vec::new();
    let mut positions_by_key = HashMap::new();
    let mut uses_by_key = HashMap::new();
    let mut awaited_keys = Vec::new();
    let mut variables = variables.clone();
    for (position, value) in list.into_iter().enumerate() {
        variables = variables
            .with("item", value.clone())
            .with("index", position + 1);
        let key = variables.expression(for_each.key.as_deref().unwrap_or("item"))?;
        let key = as_text(&key);
        let uses: &mut usize = uses_by_key.entry(key.clone()).or_default();
        *uses += 1;
        let id = task_id(owner.as_str(), &format!("{uses} {key}"));
        positions_by_key.entry(key).or_insert(position);
        awaited_keys.push(after_keys(for_each, &variables)?);
        let title = match (&step.title, &value) {
            (None, Value::String(text)) => {
                headline(&format!("{} {text}", step.id), MAX_TITLE_BYTES)
            }
            _ => title(step, &variables)?,
        };
        items.push(Item {
            id,
            value,
            title,
            after: Vec::new(),
        });
    }

    for (item, keys) in items.iter_mut().zip(awaited_keys) {
        item.after = keys
            .iter()
            .filter_map(|key| positions_by_key.get(key).copied())
            .collect();
    }
    while let Err(cycle) = order(0..items.len(), |position| &items[position].after) {
        items[cycle[0]].after.retain(|need| *need != cycle[1]);
    }
    Ok(items)
}

/// Adds a task for each item whose position is `due`, and has the step wait for them all.
pub(super) fn fan_out(
    graph: &Graph,
    index: usize,
    step: &Step,
    items: &[Item],
    due: Range<usize>,
) -> Vec<Entry> {
    let task = graph.task(index);
    let Some(run) = &task.run_id else {
        return Vec::new();
    };
    let ids: Vec<TaskId> = items.iter().map(|item| item.id.clone()).collect();
    let mut entries = Vec::new();
    for position in order(due.clone(), |position| &items[position].after).unwrap_or_default() {
        let item = &items[position];
        let number = position as u32 + 1;
        let mut depends_on = task.spec.depends_on.clone();
        depends_on.extend(item.after.iter().map(|need| ids[*need].clone()));
        // Items run side by side, so each has a worktree of its own.
        let lane = step.has_worktree().then(|| ids[position].to_string());
        let spec = TaskSpec::new(step.kind(), &item.title, &task.spec.project)
            .name(task_name(run, &format!("{}.{number}", step.id)))
            .depends_on(depends_on)
            .step(
                workflow::Step::new(&step.id)
                    .index(number)
                    .item(item.value.clone())
                    .lane(lane),
            );
        entries.push(Entry::new(
            TaskCreated::new(&ids[position], spec).run_id(run.clone()),
        ));
    }
    entries.extend(wait_for(graph, index, ids[due].to_vec(), None));
    entries
}

/// Makes a task pending again, and has it depend on these new tasks too.
pub(super) fn wait_for(
    graph: &Graph,
    index: usize,
    new_tasks: Vec<TaskId>,
    reason: Option<String>,
) -> Vec<Entry> {
    let task = graph.task(index);
    let mut entries = Vec::new();
    if !new_tasks.is_empty() {
        let mut spec = task.spec.clone();
        spec.depends_on.extend(new_tasks);
        entries.push(Entry::new(TaskUpdated::new(&task.task_id, spec)));
    }
    let pending = TaskStatusChanged::new(&task.task_id, TaskStatus::Pending).reason(reason);
    entries.extend(status::change(graph, index, pending));
    entries
}

/// The step's title filled in, or its id if it has none.
pub(super) fn title(step: &Step, variables: &Variables) -> Result<String, String> {
    let text = variables.text(step.title.as_deref().unwrap_or_default())?;
    let title = headline(&text, MAX_TITLE_BYTES);
    Ok(if title.is_empty() {
        step.id.clone()
    } else {
        title
    })
}

/// Such as `1a2b3c4d/test`.
pub(super) fn task_name(run: &RunId, step: &str) -> String {
    format!("{}/{step}", short_id(run))
}

pub(super) fn list_values(list: &str, variables: &Variables) -> Result<Vec<Value>, String> {
    match variables.expression(list)? {
        Value::Array(values) if values.len() <= MAX_ITEMS => Ok(values),
        Value::Array(values) => Err(format!(
            "{list} has {} items, and the limit is {MAX_ITEMS}",
            values.len()
        )),
        // A step that was skipped has no output.
        Value::Null => Ok(Vec::new()),
        other => Err(format!(
            "{list} is not a list: {}",
            head(&other.to_string(), 200)
        )),
    }
}

/// The keys of the items that the current item waits for.
fn after_keys(for_each: &ForEach, variables: &Variables) -> Result<Vec<String>, String> {
    let Some(after) = &for_each.after else {
        return Ok(Vec::new());
    };
    Ok(match variables.expression(after)? {
        Value::Array(keys) => keys.iter().map(as_text).collect(),
        Value::Null => Vec::new(),
        key => vec![as_text(&key)],
    })
}
