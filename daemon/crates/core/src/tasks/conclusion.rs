//! What becomes of a run that has no work left: a broken check is repaired, or the run ends.

use agentd_protocol::id::TaskId;
use agentd_protocol::review::FollowUp;
use agentd_protocol::run::{RunStatus, RunStatusChanged};
use agentd_protocol::task::{Task, TaskKind, TaskStatus, Verification};
use agentd_text::headline;

use super::graph::{Graph, RunState, label};
use super::inquiry::Inquiry;
use super::run_proof::{Break, Culprit, Occasion, RunProof, ask_for_opinions, prove, verification};
use super::scheduling::ready_tasks;
use super::status::blocks;

pub(super) enum Conclusion {
    /// Send a broken check to the agent of the task at this index.
    Repair(usize, FollowUp),
    End(RunStatusChanged),
}

/// The event that ends a run, once nothing of it is under way or left to do.
pub fn run_ending(graph: &Graph, state: &RunState) -> Option<RunStatusChanged> {
    if graph.live_assessments(&state.run.run_id).next().is_some() {
        return None;
    }
    match conclusion(&mut Inquiry::new(graph, state))? {
        Conclusion::End(ending) => Some(ending),
        Conclusion::Repair(..) => None,
    }
}

/// Returns `None` while the run has work, or evidence is missing.
pub(super) fn conclusion(inquiry: &mut Inquiry) -> Option<Conclusion> {
    let Inquiry { graph, state, .. } = *inquiry;
    let id = &state.run.run_id;
    if graph.live_attempts(id).next().is_some() {
        return None;
    }
    if state.run.status == RunStatus::Cancelling {
        let status = state.verifying.unwrap_or(RunStatus::Cancelled);
        let ending = RunStatusChanged::new(id, status).verification(Verification::Unverified);
        return Some(Conclusion::End(ending));
    }
    let mut relands = state.relands.iter();
    let has_work = ready_tasks(graph, state).next().is_some()
        || relands.any(|it| graph.task(it.task).status == TaskStatus::Completed);
    if has_work && state.verifying.is_none() {
        return None;
    }

    // The worktree of a step that has failed is the user's to see, so no check may run there.
    let has_failed_step = state.steps.iter().any(|index| {
        let node = &graph.nodes[*index];
        blocks(node.task.status) && node.follow_up.is_none()
    });
    let proof = if has_failed_step {
        RunProof::default()
    } else {
        prove(inquiry, &state.last_commit(), Occasion::End)?
    };
    if let Some(repair) = proof.breaks.iter().find_map(|it| repair(graph, state, it)) {
        return Some(repair);
    }

    let ending = match failure(graph, state, &proof) {
        _ if state.verifying == Some(RunStatus::Cancelled) && proof.breaks.is_empty() => {
            RunStatusChanged::new(id, RunStatus::Cancelled)
                .verification(verification(graph, state, &proof))
        }
        Some(reason) => {
            let status = state.verifying.filter(|it| *it == RunStatus::Cancelled);
            RunStatusChanged::new(id, status.unwrap_or(RunStatus::Failed))
                .reason(reason)
                .verification(Verification::Failed)
        }
        None => {
            if state.verifying.is_none() {
                ask_for_opinions(inquiry)?;
            }
            RunStatusChanged::new(id, RunStatus::Completed)
                .verification(verification(graph, state, &proof))
        }
    };
    let broken = broken_tasks(graph, &proof);
    Some(Conclusion::End(ending.flags(proof.flags).broken(broken)))
}

fn repair(graph: &Graph, state: &RunState, broken: &Break) -> Option<Conclusion> {
    let Culprit::Task(index) = broken.culprit else {
        return None;
    };
    let node = &graph.nodes[index];
    // A commit that is added after a push would be on the branch, and not where it was sent.
    let has_published = state.steps.iter().any(|step| {
        let step = &graph.nodes[*step];
        let mut answers = step.attempts.iter().filter_map(|it| it.gate.as_ref());
        step.task.spec.kind != TaskKind::Gate && answers.any(|answer| answer.allowed)
    });
    let is_possible = state.verifying.is_none()
        && !has_published
        && node.task.status == TaskStatus::Completed
        && node.task.spec.kind == TaskKind::Agent
        && broken.spec.lane.is_none()
        && !node.is_repair_called_off
        && node.repairs < state.run.spec.retries.max(1);
    let follow_up = FollowUp::Repair {
        spec: broken.spec.clone(),
        failure: broken.failure.clone(),
    };
    is_possible.then_some(Conclusion::Repair(index, follow_up))
}

/// Why the run has failed, if it has.
fn failure(graph: &Graph, state: &RunState, proof: &RunProof) -> Option<String> {
    if let Some(broken) = proof.breaks.first() {
        return Some(describe_break(graph, broken));
    }
    if let Some(obstacle) = &proof.obstacle {
        return Some(format!("its last commit could not be checked: {obstacle}"));
    }
    let unfinished = unfinished_counts(state);
    if unfinished.is_empty() {
        return None;
    }

    // A step that is blocked by another is only an effect of the failure.
    let failed_step = state
        .steps
        .iter()
        .map(|index| graph.task(*index))
        .find(|step| blocks(step.status) && step.blocked_by.is_none());
    Some(match failed_step {
        Some(step) => describe_failure(step),
        None => format!("not all tasks are done: {}", unfinished.join(", ")),
    })
}

fn broken_tasks(graph: &Graph, proof: &RunProof) -> Vec<TaskId> {
    let mut indexes = Vec::new();
    for broken in &proof.breaks {
        indexes.extend(&broken.owners);
        if let Culprit::Task(index) = broken.culprit {
            indexes.push(index);
        }
    }
    let id = |index: usize| graph.task(index).task_id.clone();
    indexes.into_iter().map(id).collect()
}

fn describe_break(graph: &Graph, broken: &Break) -> String {
    let command = headline(&broken.spec.command, 200);
    let check = match broken.owners.first() {
        Some(owner) => format!("the check `{command}` of {}", label(graph.task(*owner))),
        None => format!("the project's check `{command}`"),
    };
    match broken.culprit {
        Culprit::Task(index) => format!(
            "task {} ({}) broke {check}, which fails on the run's last commit",
            label(graph.task(index)),
            graph.task(index).spec.title
        ),
        Culprit::Surroundings => format!(
            "{check} fails on the run's last commit, and now also where it has passed before, so \
             something outside the repository has changed; `agentctl task resume` checks again"
        ),
        Culprit::Unknown => format!("{check} fails on the run's last commit"),
    }
}

/// Such as `["2 blocked", "1 failed"]`.
fn unfinished_counts(state: &RunState) -> Vec<String> {
    use TaskStatus::{Blocked, Cancelled, Failed, InProgress, Pending, Unknown};
    [Blocked, Cancelled, Failed, InProgress, Pending, Unknown]
        .into_iter()
        .filter_map(|status| {
            let count = state.run.counts.get(status.as_str())?;
            Some(format!("{count} {status}"))
        })
        .collect()
}

fn describe_failure(task: &Task) -> String {
    // A step without a title has its id for one, which its label shows already.
    let title = match &task.spec.step {
        Some(step) if step.id == task.spec.title => String::new(),
        _ => format!(" ({})", task.spec.title),
    };
    let first_line = task
        .reason
        .as_deref()
        .and_then(|reason| reason.lines().next());
    let reason = first_line
        .unwrap_or(task.status.as_str())
        .trim_end_matches(':');
    format!("step {}{title}: {}", label(task), headline(reason, 400))
}
