//! The scheduler's decisions about a run that goes on: which attempts and assessments start now,
//! and whether the run waits for its surroundings.

use std::collections::BTreeSet;

use agentd_protocol::attempt::AttemptStarted;
use agentd_protocol::id::{AttemptId, RunId, SessionId};
use agentd_protocol::outage::{Outage, RunOutage};
use agentd_protocol::review::{FollowUp, TaskReopened};
use agentd_protocol::run::{Run, RunStatus};
use agentd_protocol::task::{TaskStatus, TaskStatusChanged};

use super::assessing;
use super::attempt::{LiveAttempt, Stage};
use super::conclusion::{Conclusion, conclusion};
use super::graph::{Graph, Node, Reland, RunState};
use super::inquiry::Inquiry;
use super::merge_queue::{landing, rejection};
use super::status::{blocks, is_met};
use crate::Entry;

/// A task that waits for a person or an outside event frees its slot. Each may keep a worktree, so
/// only this many do.
const MAX_WITHOUT_SLOT: usize = 32;
/// How many tasks of a branch that is being rebuilt land again at a time.
const MAX_RELANDING: usize = 64;

/// The events that move a run on and need nothing but the graph.
pub fn decisions(graph: &Graph, state: &RunState) -> Vec<Entry> {
    let id = &state.run.run_id;
    let mut inquiry = Inquiry::new(graph, state);
    // These two change what is needed, so all else is decided in the next round.
    if let Some(entries) = landing(&mut inquiry).and_then(|next| rejection(graph, id, next)) {
        return entries.into();
    }
    if let Some(Conclusion::Repair(index, follow_up)) = conclusion(&mut inquiry)
        && state.run.status == RunStatus::Running
    {
        let attempt = AttemptId::generate();
        return follow_up_now(&graph.nodes[index], &state.run, &attempt, follow_up);
    }

    let mut entries = assessing::ask_for_attempts(&mut inquiry);
    entries.extend(assessing::reconcile(&inquiry));
    entries.extend(claims(graph, state));
    entries
}

/// The events that start attempts at each ready task for which the run has a free slot.
pub(super) fn claims(graph: &Graph, state: &RunState) -> Vec<Entry> {
    let run = &state.run;
    if run.status != RunStatus::Running || state.verifying.is_some() {
        return Vec::new();
    }
    // Whatever started now would only meet the same fault.
    if outages(graph, graph.root(&run.run_id)).next().is_some() {
        return Vec::new();
    }
    let live: Vec<&LiveAttempt> = graph.live_attempts(&run.run_id).collect();
    if let Some(entries) = relands(graph, state, &live) {
        return entries;
    }
    let ready = ready_tasks(graph, state);
    let startable = ready.filter(|index| has_free_worktree(graph, *index, &live));
    let tasks = startable.take(free_slots(state, &live));

    let mut entries = Vec::new();
    for index in tasks {
        let node = &graph.nodes[index];
        if node.follow_up.is_some() {
            entries.extend(start_follow_up(node, run, &AttemptId::generate()));
            continue;
        }
        entries.push(in_progress(node));
        for number in 0..run.spec.attempts.unwrap_or(1) as usize {
            let id = AttemptId::generate();
            let session = SessionId::from(id.as_str());
            let model = run.spec.models.iter().cycle().nth(number);
            let started = AttemptStarted::new(&node.task.task_id, id, &run.run_id, session);
            entries.push(Entry::new(started.model(model.cloned())));
        }
    }
    entries
}

/// The tasks that wait for no other. A restore completes the steps that have landed ahead of the
/// steps before them, so in a restored run it is not enough that a task's own needs are met.
pub(super) fn ready_tasks(graph: &Graph, state: &RunState) -> impl Iterator<Item = usize> {
    let has_all_it_needs = move |index: &usize| {
        let is_done = |earlier: &usize| is_met(graph.task(*earlier).status);
        !state.is_restored || graph.ancestors(*index).iter().all(is_done)
    };
    state.ready.iter().copied().filter(has_all_it_needs)
}

/// The events that give a task which has landed more work, and start an attempt at it.
pub(super) fn follow_up_now(
    node: &Node,
    run: &Run,
    id: &AttemptId,
    follow_up: FollowUp,
) -> Vec<Entry> {
    let mut entries = vec![Entry::new(TaskReopened::new(&node.task.task_id, follow_up))];
    entries.extend(start_follow_up(node, run, id));
    entries
}

/// The attempt goes on in the session that landed the task, so that its agent has its history.
fn start_follow_up(node: &Node, run: &Run, id: &AttemptId) -> [Entry; 2] {
    let session = node.landing_session().cloned();
    let session = session.unwrap_or_else(|| id.as_str().into());
    let started = AttemptStarted::new(&node.task.task_id, id, &run.run_id, session);
    [in_progress(node), Entry::new(started)]
}

fn in_progress(node: &Node) -> Entry {
    let task = &node.task.task_id;
    Entry::new(TaskStatusChanged::new(task, TaskStatus::InProgress))
}

/// While a branch is being rebuilt, the events that have work land again now. It keeps its former
/// order, because a commit may build on the lines of an earlier one, and all other work waits.
fn relands(graph: &Graph, state: &RunState, live: &[&LiveAttempt]) -> Option<Vec<Entry>> {
    let mut busy = live.iter().filter(|it| it.is_reland()).count();
    let mut entries = Vec::new();
    let mut seen = BTreeSet::new();
    for Reland { task, changes } in &state.relands {
        let node = &graph.nodes[*task];
        let is_tasks_next = seen.insert(*task);
        let is_due = match node.task.status {
            TaskStatus::InProgress if is_tasks_next => continue,
            TaskStatus::Pending => state.ready.contains(task),
            status if blocks(status) => continue,
            status => status == TaskStatus::Completed,
        };
        if is_due && is_tasks_next && busy < MAX_RELANDING && has_free_worktree(graph, *task, live)
        {
            let id = AttemptId::generate();
            match node.follow_up {
                Some(_) => entries.extend(start_follow_up(node, &state.run, &id)),
                None => {
                    let changes = changes.clone();
                    entries.extend(follow_up_now(
                        node,
                        &state.run,
                        &id,
                        FollowUp::Reland { changes },
                    ));
                }
            }
            busy += 1;
        } else if busy > 0 {
            break;
        }
    }
    (busy > 0).then_some(entries)
}

/// The event that says that a run has begun or ceased to wait for its surroundings, or that it
/// waits for another cause now.
pub fn outage_change(graph: &Graph, state: &RunState) -> Option<RunOutage> {
    let id = &state.run.run_id;
    let mut found = outages(graph, id).peekable();
    let first = found.peek().cloned();
    let is_up_to_date = match &state.run.outage {
        Some(recorded) => found.any(|outage| outage.cause == recorded.cause),
        None => first.is_none(),
    };
    (!is_up_to_date).then(|| RunOutage::new(id).outage(first))
}

/// The outages that hold up the attempts and assessments of a run, and of the runs nested in it.
fn outages<'a>(graph: &'a Graph, run: &'a RunId) -> impl Iterator<Item = Outage> {
    let attempts = graph.live.values().map(|it| (&it.run, &it.waiting));
    let assessments = graph.assessments.values().map(|it| (&it.run, &it.waiting));
    attempts
        .chain(assessments)
        .filter_map(move |(own_run, waiting)| {
            let outage = waiting.as_ref()?.outage()?;
            let is_in_run = graph.lineage(own_run).any(|above| above == run);
            is_in_run.then_some(outage)
        })
}

fn free_slots(state: &RunState, live: &[&LiveAttempt]) -> usize {
    let spec = &state.run.spec;
    let unfinished = live.iter().filter(|it| it.stage != Stage::Finished);
    let tasks: BTreeSet<usize> = unfinished.clone().map(|it| it.task).collect();
    let at_work = unfinished.filter(|it| !it.frees_slot() && it.stage != Stage::Candidate);
    let at_work: BTreeSet<usize> = at_work.map(|it| it.task).collect();
    let waits = |task: &&usize| live.iter().any(|it| it.task == **task && it.frees_slot());
    // Outside git, a second task would work among the first one's unfinished changes.
    let waiting = match spec.branch {
        Some(_) => tasks.difference(&at_work).filter(waits).count(),
        None => 0,
    };
    let slots = spec.parallel as usize + waiting.min(MAX_WITHOUT_SLOT);
    slots.saturating_sub(tasks.len())
}

/// The steps of one lane share a worktree, as do the attempts at one step and a task's follow-ups.
/// So each of them waits until the attempt before it has been cleaned up.
fn has_free_worktree(graph: &Graph, index: usize, live: &[&LiveAttempt]) -> bool {
    let step = graph.step(index);
    if step.is_none() && graph.nodes[index].completion.is_none() {
        return true;
    }
    let lane = step.and_then(|step| step.lane.as_ref());
    !live.iter().any(|attempt| {
        let other_lane = graph.step(attempt.task).and_then(|it| it.lane.as_ref());
        attempt.task == index || (lane.is_some() && lane == other_lane)
    })
}
