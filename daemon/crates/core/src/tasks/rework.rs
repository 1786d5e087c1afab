//! Turns a request to revise, drop, rebase or verify landed work into events.

use agentd_protocol::id::{AttemptId, CommitId, RunId, TaskId};
use agentd_protocol::proof::FlagCode;
use agentd_protocol::review::{Comment, FollowUp, RunRebuilding, RunVerifying};
use agentd_protocol::run::{RunStatus, RunStatusChanged};
use agentd_protocol::task::{TaskStatus, TaskStatusChanged};

use super::graph::{Graph, Node, RunState, label, short_id};
use super::proof::has_flag;
use super::scheduling::follow_up_now;
use super::status;
use super::steering::check_folder_is_free;
use crate::{ApiError, Entry, within};

const MAX_COMMENTS: usize = 1000;
const MAX_COMMENT_BYTES: usize = 256 << 10;

/// The commits between which a run's branch is rebuilt.
pub struct Rebuild {
    /// Where the branch is now.
    pub from: CommitId,
    /// The commit from which the run's own changes will count.
    pub base: CommitId,
    /// The branch's new first commit.
    pub commit: CommitId,
}

/// Sends comments to the agent of a task that has landed. Also returns the attempt that this
/// starts, and its first round.
pub fn revise(
    graph: &Graph,
    index: usize,
    comments: Vec<Comment>,
) -> Result<(Vec<Entry>, (AttemptId, u32)), ApiError> {
    check_comments(&comments)?;
    let state = run_of_landed_task(graph, index)?;
    let node = &graph.nodes[index];
    let name = label(&node.task);
    if graph.live.values().any(|attempt| attempt.task == index) {
        return Err(ApiError::conflict(format!(
            "a run is at work on task {name}; wait until it has landed"
        )));
    }
    if state.relands.iter().any(|it| it.task == index) {
        return Err(ApiError::conflict(format!(
            "task {name} is not back on the run's branch yet; wait for it, retry it or drop it"
        )));
    }

    let mut entries = Vec::from_iter(reopen(graph, state)?);
    if status::blocks(node.task.status) {
        let pending = TaskStatusChanged::new(&node.task.task_id, TaskStatus::Pending);
        entries.extend(status::change(graph, index, pending));
    }
    let id = AttemptId::generate();
    let follow_up = FollowUp::Revise { comments };
    entries.extend(follow_up_now(node, &state.run, &id, follow_up));
    Ok((entries, (id, node.next_round)))
}

/// The run of a task whose work is on that run's branch.
pub fn run_of_landed_task(graph: &Graph, index: usize) -> Result<&RunState, ApiError> {
    let node = &graph.nodes[index];
    let task = &node.task;
    let name = label(task);
    if task.spec.step.is_some() {
        return Err(ApiError::conflict(format!(
            "task {name} is a workflow's step, which only its template can change"
        )));
    }
    match (&node.completion, &task.run_id) {
        (Some(_), Some(run)) => Ok(&graph.runs[run]),
        _ => Err(ApiError::conflict(format!(
            "task {name} is {}, and no run has landed it; `agentctl task update` changes it, and \
             `agentctl task retry` tries it again",
            task.status
        ))),
    }
}

/// The tasks of the same run that have landed, and that depend on this one however far back.
pub fn landed_dependents(graph: &Graph, index: usize) -> Vec<usize> {
    let run = &graph.task(index).run_id;
    let has_landed = |other: &usize| {
        let node = &graph.nodes[*other];
        node.completion.is_some() && node.task.run_id == *run
    };
    let dependents = graph.descendants(index).into_iter();
    dependents.filter(has_landed).collect()
}

/// Refuses to rebuild the branch of a run that has none, or that is at work.
pub fn check_can_rebuild(graph: &Graph, state: &RunState) -> Result<(), ApiError> {
    let run = &state.run;
    let id = short_id(&run.run_id);
    if state.source.is_some() {
        return Err(ApiError::conflict(format!(
            "run {id} is a workflow's, whose steps cannot land again; use git on its branch"
        )));
    }
    if graph.live_attempts(&run.run_id).next().is_some() {
        return Err(ApiError::conflict(format!(
            "run {id} is at work; wait for it, or pause it and let the tasks under way end"
        )));
    }
    Ok(())
}

/// Starts the run's branch again, and has its tasks land again. The task that is `dropped` does
/// not, and those that depend on it are done anew.
pub fn rebuild(
    graph: &Graph,
    id: &RunId,
    commits: Rebuild,
    dropped: Option<usize>,
) -> Result<Vec<Entry>, ApiError> {
    let state = &graph.runs[id];
    check_can_rebuild(graph, state)?;
    check_revisions_have_ended(graph, state, dropped)?;
    if let Some(index) = dropped {
        check_can_drop(graph, state, index)?;
    }
    let task_id = |index: usize| graph.task(index).task_id.clone();
    let redone = dropped.iter().flat_map(|it| landed_dependents(graph, *it));
    let without: Vec<TaskId> = dropped.into_iter().chain(redone).map(task_id).collect();

    let mut changes = Vec::new();
    for &index in &state.tasks {
        let to = |status| TaskStatusChanged::new(task_id(index), status);
        if Some(index) == dropped {
            let reason = "it was dropped, so its work is not on the branch".to_owned();
            changes.push((index, to(TaskStatus::Skipped).reason(reason)));
        } else if graph.nodes[index].completion.is_some() {
            changes.push((index, to(TaskStatus::Pending)));
        }
    }

    let mut entries = Vec::from_iter(reopen(graph, state)?);
    let rebuilding = RunRebuilding::new(id, commits.from, commits.base, commits.commit);
    entries.push(Entry::new(rebuilding.without(without)));
    entries.extend(status::change_all(graph, changes));
    Ok(entries)
}

/// Landing again would put the task back as it was, and forget what the user asked for.
fn check_revisions_have_ended(
    graph: &Graph,
    state: &RunState,
    dropped: Option<usize>,
) -> Result<(), ApiError> {
    for &index in state.tasks.iter().filter(|index| Some(**index) != dropped) {
        let Node {
            task, follow_up, ..
        } = &graph.nodes[index];
        if matches!(follow_up, Some(FollowUp::Revise { .. }))
            && task.status != TaskStatus::Cancelled
        {
            let name = label(task);
            return Err(ApiError::conflict(format!(
                "the revision of task {name} has not landed; `agentctl task retry {name}` tries \
                 it again, and `agentctl task cancel {name}` gives it up"
            )));
        }
    }
    Ok(())
}

/// Refuses to drop work that would still be on a branch afterwards.
fn check_can_drop(graph: &Graph, state: &RunState, index: usize) -> Result<(), ApiError> {
    let node = &graph.nodes[index];
    let name = label(&node.task);
    let mut dependents = graph
        .descendants(index)
        .into_iter()
        .map(|it| &graph.nodes[it]);
    let is_elsewhere = |it: &&Node| it.completion.is_some() && it.task.run_id != node.task.run_id;
    if let Some(Node { task, .. }) = dependents.find(is_elsewhere) {
        return Err(ApiError::conflict(format!(
            "task {} of a later run builds on task {name}, so that run's branch has its work \
             too; add a task that takes the work out",
            label(task)
        )));
    }

    let mut proofs = node.completion.iter().map(|done| &done.proof);
    let has_work = !proofs.any(|proof| has_flag(proof, FlagCode::NoChange));
    let is_on_branch = !node.changes.is_empty() || state.relands.iter().any(|it| it.task == index);
    if has_work && !is_on_branch && state.tip.is_some() {
        return Err(ApiError::conflict(format!(
            "task {name} has no commit of its own, because the branch had its work already; if \
             you have committed that work, use `git revert`"
        )));
    }
    Ok(())
}

/// Has every check of an ended run repeated on its last commit.
pub fn verify(graph: &Graph, id: &RunId) -> Result<Vec<Entry>, ApiError> {
    let state = &graph.runs[id];
    if state.verifying.is_some() {
        return Ok(Vec::new());
    }
    if !state.run.status.has_ended() {
        return Err(ApiError::conflict(format!(
            "run {} is {}, and runs its checks when it ends",
            short_id(id),
            state.run.status
        )));
    }
    let mut entries = vec![Entry::new(RunVerifying::new(id))];
    entries.extend(reopen(graph, state)?);
    Ok(entries)
}

/// The event with which a run goes on, if it is not running.
fn reopen(graph: &Graph, state: &RunState) -> Result<Option<Entry>, ApiError> {
    let run = &state.run;
    match run.status {
        RunStatus::Running => return Ok(None),
        RunStatus::Paused => {}
        RunStatus::Cancelling => {
            let id = short_id(&run.run_id);
            return Err(ApiError::conflict(format!("run {id} is being cancelled")));
        }
        _ => check_folder_is_free(graph, &run.spec)?,
    }
    let running = RunStatusChanged::new(&run.run_id, RunStatus::Running);
    Ok(Some(Entry::new(running)))
}

/// Refuses comments that say nothing, or too much.
pub fn check_comments(comments: &[Comment]) -> Result<(), ApiError> {
    if comments.is_empty() || comments.iter().any(|it| it.text.trim().is_empty()) {
        return Err(ApiError::invalid(
            "a revision needs comments, each with a text",
        ));
    }
    if comments
        .iter()
        .any(|it| it.line.is_some() && it.path.is_none())
    {
        return Err(ApiError::invalid("a comment on a line needs its file too"));
    }
    within("the revision", comments.len(), MAX_COMMENTS, "comments")?;
    let size = |it: &Comment| it.text.len() + it.path.as_ref().map_or(0, |it| it.as_os_str().len());
    let bytes = comments.iter().map(size).sum();
    within(
        "the text of the comments",
        bytes,
        MAX_COMMENT_BYTES,
        "bytes",
    )
}
