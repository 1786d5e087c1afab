//! The part of the fold that follows attempts, and records what they land.

use agentd_protocol::EventKind;
use agentd_protocol::attempt::{Attempt, AttemptStarted};
use agentd_protocol::id::AttemptId;
use agentd_protocol::proof::Subject;
use agentd_protocol::review::FollowUp;
use agentd_protocol::task::{TaskKind, TaskStatus, Verification};
use agentd_protocol::turn::Verdict;

use super::Update;
use crate::Entry;
use crate::tasks::attempt::LiveAttempt;
use crate::tasks::evidence::Answer;
use crate::tasks::graph::{Completion, Landed, Node, RunState};
use crate::tasks::inquiry::Standing;

impl Update<'_> {
    pub(super) fn add_attempt(&mut self, started: &AttemptStarted) -> Option<()> {
        let index = self.graph.index_of(&started.task_id)?;
        let id = &started.attempt_id;
        let session = &started.attempt_session_id;
        let live = LiveAttempt::new(index, &self.graph.nodes[index], started);
        self.state(&started.run_id)?.merge_queue.update(&live);
        self.graph.live.insert(id.clone(), live);

        let attempt = Attempt::new(id, &started.run_id, session, self.entry.at);
        self.change_task(index, |node| {
            // A follow-up takes over the worktree of its session, and says anew what that holds.
            for earlier in node
                .attempts
                .iter_mut()
                .filter(|it| it.session_id == *session)
            {
                earlier.kept = None;
            }
            node.attempts.push(attempt);
            node.task.session_id = Some(session.clone());
        });
        Some(())
    }

    /// Applies any event about an attempt that has started.
    pub(super) fn advance_attempt(&mut self, id: &AttemptId) -> Option<()> {
        let entry = self.entry;
        let graph = &mut *self.graph;
        let attempt = graph.live.get_mut(id)?;
        let index = attempt.task;
        let node = &mut graph.nodes[index];
        let state = graph.runs.get_mut(&attempt.run)?;
        attempt.apply(&entry.kind, &node.task.spec);
        state.merge_queue.update(attempt);
        node.next_round = node.next_round.max(attempt.round + 1);

        match &entry.kind {
            EventKind::AttemptBased(_) if attempt.start.is_none() => {
                attempt.start = Some(attempt.base.clone().unwrap_or(state.last_commit()));
            }
            EventKind::AttemptCommitted(_) => state.edits += 1,
            EventKind::AttemptFinished(finished) => match finished.outcome {
                TaskStatus::Completed => complete(attempt, node, state),
                TaskStatus::Cancelled if node.repairs > 0 => node.is_repair_called_off = true,
                TaskStatus::Skipped => {}
                _ => state.edits += 1,
            },
            _ => {}
        }

        let waiting = graph.nodes[index]
            .unfinished_attempts()
            .filter_map(|attempt| graph.live.get(&attempt.attempt_id)?.waiting.as_ref())
            .map(|waiting| waiting.reason.clone())
            .next();
        self.change_task(index, |node| {
            node.task.waiting = waiting;
            record_history(node, id, entry);
        });
        if let EventKind::AttemptClosed(_) = entry.kind {
            self.graph.live.remove(id);
        }
        Some(())
    }
}

/// Records the result of an attempt that has completed its task.
fn complete(attempt: &LiveAttempt, node: &mut Node, state: &mut RunState) {
    node.completion = Some(Completion::by(attempt, node));
    node.task.session_id = Some(attempt.session.clone());

    if attempt.is_reland()
        && let Some(done) = state.relands.iter().position(|it| it.task == attempt.task)
    {
        state.relands.remove(done);
    }

    if let Some(spec) = &attempt.step_check {
        let commit = attempt.base.clone().unwrap_or(state.last_commit());
        let passed = Answer::Verdict(Standing::Passed.check(spec));
        let subject = Subject::Check(spec.clone());
        state.evidence.add(&commit, &subject, passed);
        state.evidence.forget_changes();
    }

    let Some(change) = attempt.landing.clone().filter(|it| it.from != it.to) else {
        return;
    };
    // A commit step rewrites the branch's history, and leaves its files as they are.
    if node.task.spec.kind == TaskKind::Commit {
        state.evidence.copy(&change.from, &change.to);
    }
    state.run.applied = false;
    state.landed.push(Landed {
        task: attempt.task,
        change: change.clone(),
        is_repair: matches!(attempt.follow_up, Some(FollowUp::Repair { .. })),
    });
    node.changes.push(change);
    order_landings(state);
}

/// Moves the tip to the last landing. After a restored backup, a step may be found on the branch
/// later than the steps whose commits follow its own, so those are put behind it.
fn order_landings(state: &mut RunState) {
    let landed = &mut state.landed;
    let mut earlier = landed.len().saturating_sub(1);
    while let Some(last) = landed.last() {
        let follows = |it: &Landed| it.change.from == last.change.to;
        let Some(position) = landed[..earlier].iter().position(follows) else {
            state.tip = Some(last.change.to.clone());
            return;
        };
        landed[position..].rotate_left(1);
        earlier -= 1;
    }
}

/// Keeps what clients can still see of an attempt after it has been cleaned up.
fn record_history(node: &mut Node, id: &AttemptId, entry: &Entry) -> Option<()> {
    let attempt = node
        .attempts
        .iter_mut()
        .rfind(|attempt| attempt.attempt_id == *id)?;
    match &entry.kind {
        EventKind::AttemptChecked(checked) => {
            // A pass counts only once the checked content has been merged.
            node.task.verification = match checked.check.verdict {
                _ if node.task.status == TaskStatus::Completed => node.task.verification,
                Verdict::Pass => Verification::Unverified,
                _ => Verification::Failed,
            };
            node.evidence.push(checked.clone());
        }
        EventKind::AttemptQueued(_) => node.chosen = Some(id.clone()),
        EventKind::AttemptFinished(finished) => {
            attempt.outcome = Some(finished.outcome);
            attempt.cause = finished.cause;
            attempt.reason = finished.reason.clone();
            attempt.finished_at = Some(entry.at);
            node.chosen.take_if(|chosen| chosen == id);
            if finished.outcome == TaskStatus::Failed {
                node.failure_output = finished.output.clone();
            }
        }
        EventKind::AttemptGated(gated) => attempt.gate = Some(gated.gate.clone()),
        EventKind::AttemptBriefed(briefed) => attempt.context = Some(briefed.context.clone()),
        EventKind::AttemptClosed(closed) => attempt.kept = closed.kept.clone(),
        _ => {}
    }
    Some(())
}

/// The attempt that an event is about, for every such event but the attempt's start.
pub(super) fn attempt_of(kind: &EventKind) -> Option<&AttemptId> {
    Some(match kind {
        EventKind::AttemptBased(event) => &event.attempt_id,
        EventKind::AttemptPrepared(event) => &event.attempt_id,
        EventKind::AttemptProbed(event) => &event.attempt_id,
        EventKind::AttemptCommitted(event) => &event.attempt_id,
        EventKind::AttemptInspected(event) => &event.attempt_id,
        EventKind::AttemptReviewed(event) => &event.attempt_id,
        EventKind::AttemptProved(event) => &event.attempt_id,
        EventKind::AttemptChecked(event) => &event.attempt_id,
        EventKind::AttemptWaiting(event) => &event.attempt_id,
        EventKind::AttemptGated(event) => &event.attempt_id,
        EventKind::AttemptBriefed(event) => &event.attempt_id,
        EventKind::AttemptNested(event) => &event.attempt_id,
        EventKind::AttemptQueued(event) => &event.attempt_id,
        EventKind::AttemptMerging(event) => &event.attempt_id,
        EventKind::AttemptCancelling(event) => &event.attempt_id,
        EventKind::AttemptFinished(event) => &event.attempt_id,
        EventKind::AttemptClosed(event) => &event.attempt_id,
        _ => return None,
    })
}
