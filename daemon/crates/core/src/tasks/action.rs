//! `next_action`: what an attempt does next, from the graph alone. After a crash the daemon asks
//! the same question, so recovery needs no code of its own.

use std::fmt;

use agentd_protocol::attempt::{Attempt, AttemptMerging, EndCause, GateAnswer};
use agentd_protocol::id::{AttemptId, CommitId};
use agentd_protocol::run::RunStatus;
use agentd_protocol::task::{TaskKind, TaskStatus, Verification};

use super::attempt::{AttemptGoal, LiveAttempt, Probe, Stage};
use super::checks::is_projects;
use super::ending::Ending;
use super::graph::{Graph, Node};
use super::inquiry::Inquiry;
use super::merge_queue::{Landing, leader, next_landing};
use super::proof::{Judgement, ask_for_baseline, judge};
use super::run_proof::{Occasion, prove};
use super::status::{blocks, is_met};

/// After this many restarts in a row during one call, the call itself may be their cause.
const MAX_INTERRUPTIONS: usize = 20;

#[derive(Debug, PartialEq)]
pub enum Action {
    /// Record the tip of the run's branch as the attempt's starting commit.
    Start,
    /// Fill in a workflow step's template. That skips the step, turns it into more tasks or a
    /// nested run, yields its result, or prepares its work.
    Expand,
    /// Have a person approve the step.
    Ask(Question),
    /// Send a work order with this goal.
    Work(AttemptGoal),
    /// Make the commit that is to land, and find out what it changes.
    Inspect,
    /// Record what the checks say about the work.
    Judge(Judgement),
    /// Choose this attempt's work for its task, and put it in the merge queue.
    Enqueue,
    /// Put the work of these attempts together on the run's branch, as a batch.
    FormBatch(Vec<AttemptId>),
    /// Move the run's branch past the members of a batch that has passed.
    Land(Vec<AttemptMerging>),
    /// Find out whether the branch holds a recorded move, which completes the task if it does.
    ConfirmLanding { from: CommitId, to: CommitId },
    /// Record the attempt's outcome.
    Finish(Ending),
    /// Stop the attempt's session, and deal with its worktree.
    Close(Cleanup),
    /// Do nothing until an assessment has ended, or another attempt has moved on.
    Wait,
}

/// What the history of a step adds to the question at its gate.
#[derive(Debug, Default, PartialEq)]
pub struct Question {
    /// An earlier approval that still holds if the action and the diff have not changed.
    pub earlier_approval: Option<GateAnswer>,
    /// An earlier attempt may have done the action, and no probe can tell.
    pub may_be_done: bool,
}

/// What becomes of a finished attempt's worktree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cleanup {
    Remove,
    /// Remove it, unless it holds work that was not merged.
    RemoveIfClean,
    /// Leave it for the next step of the workflow.
    Leave,
    /// Leave it, and tell the user if it holds work that was not merged.
    LeaveAndReport,
}

pub fn next_action(graph: &Graph, id: &AttemptId) -> Action {
    let Some(attempt) = graph.live.get(id) else {
        return Action::Wait;
    };
    let mut inquiry = Inquiry::new(graph, &graph.runs[&attempt.run]);
    let is_leader = || leader(graph, &attempt.run) == Some(id);
    match (&attempt.stage, stop_request(graph, id)) {
        (Stage::Finished, _) => Action::Close(cleanup(graph, attempt)),
        // The branch may have moved already, and then it is too late to stop.
        (Stage::Merging { from, to }, _) if is_leader() => Action::ConfirmLanding {
            from: from.clone(),
            to: to.clone(),
        },
        (Stage::Merging { .. }, _) => Action::Wait,
        (_, Some(ending)) => Action::Finish(ending),
        (Stage::Check, None) => match judge(&mut inquiry, attempt) {
            Some(Judgement::Impossible(why)) => Action::Finish(Ending::blocked(why)),
            Some(judgement) => Action::Judge(judgement),
            None => Action::Wait,
        },
        _ if wait_for_evidence(&mut inquiry, attempt) => Action::Wait,
        (Stage::Start, None) => Action::Start,
        (Stage::Template, None) => Action::Expand,
        (
            Stage::Prepared {
                needs_approval,
                probe,
            },
            None,
        ) => before_step(graph, attempt, *needs_approval, *probe),
        (Stage::Work(goal), None) => work(graph, attempt, goal),
        (Stage::Inspect, None) => Action::Inspect,
        (Stage::Candidate, None) => choose(graph, attempt),
        (Stage::Queued, None) if !is_leader() => Action::Wait,
        (Stage::Queued, None) => match next_landing(graph, &attempt.run) {
            Some(Landing::Form(attempts)) => Action::FormBatch(attempts),
            Some(Landing::Move(moves)) => Action::Land(moves),
            // The scheduler records a rejection.
            Some(Landing::Reject { .. }) | None => Action::Wait,
        },
    }
}

/// Asks for the evidence that the attempt needs, now or soon. Returns whether it must wait for it.
pub(super) fn wait_for_evidence(inquiry: &mut Inquiry, attempt: &LiveAttempt) -> bool {
    let node = &inquiry.graph.nodes[attempt.task];
    let is_answered = || {
        node.attempt(&attempt.id)
            .is_some_and(|it| it.gate.is_some())
    };
    match &attempt.stage {
        Stage::Check => judge(inquiry, attempt).is_none(),
        // The person at a gate is told how the checks do on the commit that it shows.
        Stage::Prepared {
            needs_approval: true,
            ..
        } => {
            let commit = attempt.base.as_ref().filter(|_| !is_answered());
            commit.is_some_and(|commit| prove(inquiry, commit, Occasion::Gate).is_none())
        }
        // If the project's own check fails in this step, it matters whether it failed before.
        Stage::Prepared { .. } if runs_projects_check(inquiry, attempt) => {
            let first = inquiry.state.first_commit();
            let check = attempt.step_check.as_ref();
            check.is_some_and(|spec| inquiry.ask_standing(&first, spec).is_none())
        }
        Stage::Work(_) | Stage::Prepared { .. } | Stage::Inspect if attempt.base.is_some() => {
            ask_for_baseline(inquiry, attempt);
            false
        }
        // Outside git the checks use the folder itself, so they come before the agent.
        Stage::Work(_) | Stage::Prepared { .. } if attempt.answers.is_empty() => {
            ask_for_baseline(inquiry, attempt).is_none()
        }
        _ => false,
    }
}

fn runs_projects_check(inquiry: &Inquiry, attempt: &LiveAttempt) -> bool {
    let check = attempt.step_check.as_ref();
    let has_changes = attempt.base.is_some() && attempt.base != inquiry.state.start;
    has_changes && check.is_some_and(|spec| is_projects(&inquiry.state.run.spec, spec))
}

/// Why the attempt must stop whatever it is doing, if it must.
pub fn stop_request(graph: &Graph, id: &AttemptId) -> Option<Ending> {
    let attempt = graph.live.get(id)?;
    if graph.task(attempt.task).status == TaskStatus::Completed {
        Some(Ending::Superseded)
    } else if attempt.cancelling {
        Some(Ending::Cancelled {
            reason: "it was cancelled while it ran".to_owned(),
        })
    } else if graph.run(&attempt.run).status == RunStatus::Cancelling {
        Some(Ending::RunCancelled)
    } else {
        None
    }
}

/// Guards a workflow step's work, so that no action is repeated or taken without approval.
fn before_step(graph: &Graph, attempt: &LiveAttempt, needs_approval: bool, probe: Probe) -> Action {
    let node = &graph.nodes[attempt.task];
    let id = &attempt.id;
    let answer = node.attempt(id).and_then(|attempt| attempt.gate.as_ref());
    if node.task.spec.kind == TaskKind::Gate {
        // The answer is the result of such a step.
        return if answer.is_some() {
            Action::Expand
        } else {
            Action::Ask(Question::default())
        };
    }

    let earlier = node.attempts_before(id);
    let tries = earlier
        .get(node.attempts_before_retry..)
        .unwrap_or_default();
    let interruptions = tries
        .iter()
        .rev()
        .take_while(|attempt| was_interrupted(attempt));
    if interruptions.count() >= MAX_INTERRUPTIONS {
        let reason = format!("it was interrupted {MAX_INTERRUPTIONS} times in a row");
        return Action::Finish(Ending::failed(reason));
    }

    let is_restored = graph
        .lineage(&attempt.run)
        .any(|run| graph.runs[run].is_restored);
    let could_act = |earlier: &Attempt| !needs_approval || was_approved(earlier);
    let may_have_acted = is_restored || earlier.iter().any(could_act);
    if may_have_acted && probe == Probe::NotRun {
        return Action::Work(AttemptGoal::Probe);
    }
    match answer {
        None if needs_approval => Action::Ask(Question {
            // Only a probe can show that the approved action is still needed.
            earlier_approval: standing_approval(tries).filter(|_| probe != Probe::Missing),
            may_be_done: may_have_acted && probe == Probe::Missing,
        }),
        // A refusal blocks the step. A failure would be retried, and would ask again.
        Some(answer) if !answer.allowed => Action::Finish(Ending::refused(answer)),
        _ => Action::Work(AttemptGoal::Task),
    }
}

/// The latest answer at the step's gate, if it was a yes and every try since went wrong.
fn standing_approval(tries: &[Attempt]) -> Option<GateAnswer> {
    tries
        .iter()
        .rev()
        .take_while(|attempt| {
            attempt.outcome == Some(TaskStatus::Failed) || was_interrupted(attempt)
        })
        .find_map(|attempt| attempt.gate.clone())
        .filter(|answer| answer.allowed)
}

fn was_interrupted(attempt: &Attempt) -> bool {
    attempt.cause == Some(EndCause::Interrupted)
}

fn was_approved(attempt: &Attempt) -> bool {
    attempt.gate.as_ref().is_some_and(|answer| answer.allowed)
}

fn work(graph: &Graph, attempt: &LiveAttempt, goal: &AttemptGoal) -> Action {
    if graph.task(attempt.task).spec.kind == TaskKind::Unknown {
        return Action::Finish(Ending::failed("this kind of task needs a newer agentd"));
    }
    if let AttemptGoal::Fix { check, .. } = goal
        && attempt.failed_checks > graph.run(&attempt.run).spec.retries
    {
        return Action::Finish(Ending::failed(format!(
            "its check `{}` still fails after try {}:\n{}",
            check.name,
            attempt.failed_checks,
            check.output.trim()
        )));
    }
    Action::Work(goal.clone())
}

/// Decides what becomes of work that is ready to merge.
fn choose(graph: &Graph, attempt: &LiveAttempt) -> Action {
    let node = &graph.nodes[attempt.task];
    let chosen = node.chosen.as_ref().or_else(|| best_attempt(graph, node));
    if chosen != Some(&attempt.id) {
        return Action::Wait;
    }
    let spec = &node.task.spec;
    let is_outside_git = attempt.commit.is_none();
    // A commit step changes no file, but it rewrites the branch.
    let is_step_without_changes =
        spec.step.is_some() && spec.kind != TaskKind::Commit && attempt.commit == attempt.base;
    if is_outside_git || is_step_without_changes {
        Action::Finish(Ending::Completed { commit: None })
    } else {
        Action::Enqueue
    }
}

/// The attempt with the fewest flags and then the smallest diff, once none of them is at work. One
/// that has changed nothing comes last.
fn best_attempt<'a>(graph: &'a Graph, node: &Node) -> Option<&'a AttemptId> {
    let rivals = node.unfinished_attempts();
    let rivals: Vec<_> = rivals.map(|it| &graph.live[&it.attempt_id]).collect();
    if rivals.iter().any(|rival| rival.stage != Stage::Candidate) {
        return None;
    }
    let rank = |rival: &&LiveAttempt| {
        let proof = rival.proof.as_ref();
        let flags = proof.map(|proof| proof.flags.len());
        let has_not_passed = proof.map(|proof| proof.verification != Verification::Passed);
        let inspection = rival.inspection.as_ref();
        let is_idle = inspection.map(|inspection| inspection.unchanged);
        let lines = inspection.map(|inspection| inspection.lines);
        (is_idle, flags, has_not_passed, lines)
    };
    rivals.into_iter().min_by_key(rank).map(|best| &best.id)
}

fn cleanup(graph: &Graph, attempt: &LiveAttempt) -> Cleanup {
    let node = &graph.nodes[attempt.task];
    let Some(step) = &node.task.spec.step else {
        let history = node.attempt(&attempt.id);
        let is_merged = history.is_some_and(|it| it.outcome == Some(TaskStatus::Completed));
        // Of several attempts, only the one that lands or the last to fail is of any use.
        let has_rivals = graph.run(&attempt.run).spec.attempts.is_some();
        let has_lost = has_rivals
            && history.is_some_and(|it| it.outcome == Some(TaskStatus::Failed))
            && attempt.follow_up.is_none()
            && matches!(
                node.task.status,
                TaskStatus::InProgress | TaskStatus::Completed
            );
        let is_superseded = history.is_some_and(|it| it.cause == Some(EndCause::Superseded));
        return if is_merged || is_superseded || has_lost {
            Cleanup::Remove
        } else {
            Cleanup::RemoveIfClean
        };
    };
    if attempt.has_fresh_worktree() {
        return Cleanup::Remove;
    }
    // A cancelled run removes its lanes, and the step may have been in the middle of its work.
    let history = node.attempt(&attempt.id);
    let is_cut_short = history.is_some_and(|it| it.cause == Some(EndCause::RunCancelled));
    // Each item of a list has a worktree of its own. Other steps share theirs.
    if step.index.is_some() && is_met(node.task.status) {
        Cleanup::Remove
    } else if blocks(node.task.status) || is_cut_short {
        Cleanup::LeaveAndReport
    } else {
        Cleanup::Leave
    }
}

/// Names the action for the debug log. Its data is left out, since that can hold a check's output.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Start => "start",
            Self::Expand => "expand",
            Self::Ask(_) => "ask",
            Self::Work(AttemptGoal::Task) => "work",
            Self::Work(AttemptGoal::Probe) => "probe",
            Self::Work(AttemptGoal::Fix { .. }) => "fix",
            Self::Work(AttemptGoal::Resolve { .. }) => "resolve",
            Self::Work(AttemptGoal::Revise(_)) => "revise",
            Self::Work(AttemptGoal::Explain) => "explain",
            Self::Work(AttemptGoal::Address(_)) => "address",
            Self::Inspect => "inspect",
            Self::Judge(_) => "judge",
            Self::FormBatch(_) => "form-batch",
            Self::Enqueue => "enqueue",
            Self::Land(_) => "land",
            Self::ConfirmLanding { .. } => "confirm-landing",
            Self::Finish(_) => "finish",
            Self::Close(_) => "close",
            Self::Wait => "wait",
        })
    }
}
