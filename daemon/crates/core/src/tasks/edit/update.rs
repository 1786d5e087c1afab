//! Changes one task's fields, dependencies or status, for a person or for a model.

use agentd_protocol::attempt::AttemptCancelling;
use agentd_protocol::id::SessionId;
use agentd_protocol::task::{
    Task, TaskSpec, TaskStatus, TaskStatusChanged, TaskUpdate, TaskUpdated,
};
use agentd_text::headline;

use super::{cycle_error, resolve_dependencies};
use crate::tasks::graph::{Graph, Node, label};
use crate::tasks::order::order;
use crate::tasks::status;
use crate::tasks::validation::{MAX_LINE_BYTES, check_output, check_task, non_blank};
use crate::{ApiError, Entry};

/// Returns the events of an update. `model` is the session of the model that asks, if one does.
pub fn update(
    graph: &Graph,
    index: usize,
    params: TaskUpdate,
    model: Option<&SessionId>,
) -> Result<Vec<Entry>, ApiError> {
    let node = &graph.nodes[index];
    let task = &node.task;
    let name = label(task);
    if task.spec.step.is_some() && (model.is_some() || !only_steers(&params)) {
        return Err(ApiError::conflict(format!(
            "task {name} is a workflow's step: only the user can cancel, skip or retry it"
        )));
    }

    let needs = match &params.depends_on {
        Some(words) => new_dependencies(graph, index, words)?,
        None => node.needs.clone(),
    };
    let depends_on: Vec<_> = needs
        .iter()
        .map(|need| graph.task(*need).task_id.clone())
        .collect();
    let spec = new_spec(task, &params, model)?.depends_on(depends_on);
    check_task(&spec)?;

    let changes_work =
        spec.prompt != task.spec.prompt || spec.verify != task.spec.verify || needs != node.needs;
    if changes_work && task.status == TaskStatus::Completed {
        return Err(ApiError::conflict(format!(
            "task {name} is completed, so its prompt, check and dependencies are final"
        )));
    }
    let takes_over = params.status == Some(TaskStatus::InProgress)
        && task.status == TaskStatus::InProgress
        && spec.owner != task.spec.owner;
    if takes_over {
        let owner = task.spec.owner.as_deref().unwrap_or("someone else");
        return Err(ApiError::conflict(format!(
            "task {name} is in progress already, by {owner}"
        )));
    }

    let mut entries = Vec::new();
    if spec != task.spec {
        entries.push(Entry::new(TaskUpdated::new(&task.task_id, spec)));
    }
    if node.unfinished_attempts().next().is_none() {
        entries.extend(status_events(graph, index, &needs, params)?);
    } else if changes_work || params.status.is_some_and(|to| to != TaskStatus::Cancelled) {
        return Err(ApiError::conflict(format!(
            "a run is at work on task {name}; wait for it, or cancel the task"
        )));
    } else if params.status.is_some() {
        entries.extend(cancel_attempts(node));
    }
    Ok(entries)
}

/// Whether the request cancels, skips or retries a task, and changes nothing else.
fn only_steers(params: &TaskUpdate) -> bool {
    use TaskStatus::{Cancelled, Pending, Skipped};
    let status_alone = TaskUpdate::new(&params.task_id)
        .cwd(params.cwd.clone())
        .env(params.env.clone())
        .status(params.status)
        .reason(params.reason.clone());
    matches!(params.status, Some(Cancelled | Skipped | Pending)) && *params == status_alone
}

/// Looks up a task's new dependencies, and refuses them if they close a cycle.
fn new_dependencies(graph: &Graph, index: usize, words: &[String]) -> Result<Vec<usize>, ApiError> {
    let needs = resolve_dependencies(words, |word| graph.find(word))?;
    let needs_of = |task: usize| {
        if task == index {
            &needs[..]
        } else {
            &graph.nodes[task].needs
        }
    };
    if let Err(cycle) = order([index], needs_of) {
        return Err(cycle_error(
            cycle.iter().map(|task| label(graph.task(*task))).collect(),
        ));
    }
    Ok(needs)
}

fn new_spec(
    task: &Task,
    params: &TaskUpdate,
    model: Option<&SessionId>,
) -> Result<TaskSpec, ApiError> {
    let mut spec = task.spec.clone();
    if let Some(title) = &params.title {
        spec.title = title.trim().to_owned();
    }
    if let Some(prompt) = &params.prompt {
        spec.prompt = prompt.clone();
    }
    if let Some(verify) = params.verify.as_deref().map(non_blank) {
        let is_users_check = spec.verify.is_some() && !spec.verify_by_model;
        match model {
            None => spec.verify_by_model = false,
            // A model that repeats the check does not become its author.
            Some(_) if verify == spec.verify => {}
            Some(_) if is_users_check => {
                return Err(ApiError::conflict(format!(
                    "the user wrote the check of task {}, and only they can change it",
                    label(task)
                )));
            }
            Some(_) => spec.verify_by_model = verify.is_some(),
        }
        spec.verify = verify;
    }

    // A model that starts a task owns it, unless it names another owner.
    let claimant = model.filter(|_| params.status == Some(TaskStatus::InProgress));
    if let Some(owner) = params.owner.as_deref().or(claimant.map(SessionId::as_str)) {
        spec.owner = non_blank(owner);
    }
    if let Some(agent) = &params.agent {
        spec.agent = non_blank(agent);
    }
    for (key, value) in &params.metadata {
        if value.is_null() {
            spec.metadata.remove(key);
        } else {
            spec.metadata.insert(key.clone(), value.clone());
        }
    }
    Ok(spec)
}

/// The changes of status for a task that no attempt works on.
fn status_events(
    graph: &Graph,
    index: usize,
    needs: &[usize],
    params: TaskUpdate,
) -> Result<Vec<Entry>, ApiError> {
    let node = &graph.nodes[index];
    let task = &node.task;
    if params.status.is_none() && (params.reason.is_some() || params.output.is_some()) {
        return Err(ApiError::invalid(
            "a reason or an output goes with a status: give that too",
        ));
    }

    let Some(to) = params.status.filter(|to| *to != task.status) else {
        // New dependencies may block a waiting task, or free it.
        let only_waits = task.status == TaskStatus::Pending || task.blocked_by.is_some();
        if !only_waits || needs == node.needs {
            return Ok(Vec::new());
        }
        let pending = TaskStatusChanged::new(&task.task_id, TaskStatus::Pending);
        return Ok(status::change_with_needs(graph, index, needs, pending));
    };

    status::check_change(graph, index, needs, to)?;
    let reason = params.reason.as_deref().and_then(non_blank);
    if to == TaskStatus::Blocked && reason.is_none() {
        return Err(ApiError::invalid("a blocked task needs a reason"));
    }
    if let Some(output) = &params.output {
        check_output(output)?;
    }
    let wanted = TaskStatusChanged::new(&task.task_id, to)
        .reason(reason.map(|reason| headline(&reason, MAX_LINE_BYTES)))
        .output(params.output);
    Ok(status::change_with_needs(graph, index, needs, wanted))
}

/// Asks each attempt to stop. The task is cancelled when the last of them has.
fn cancel_attempts(node: &Node) -> impl Iterator<Item = Entry> {
    node.unfinished_attempts().map(|attempt| {
        Entry::new(AttemptCancelling::new(
            &node.task.task_id,
            &attempt.attempt_id,
        ))
    })
}
