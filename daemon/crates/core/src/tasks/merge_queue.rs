//! A run's merge queue: finished work lands on the run's branch in batches.
//!
//! The attempt at the front puts all that waits on top of the branch, one commit each. The branch
//! moves to the last of them once every member's checks have passed there. If one fails, the batch
//! is bisected: the member that broke it goes back to its agent, those before it go on as the
//! batch, and those after it wait for the next one.

use std::collections::VecDeque;

use agentd_protocol::attempt::{AttemptBased, AttemptMerging, BatchFormed, BatchMember};
use agentd_protocol::id::{AttemptId, CommitId, RunId};
use agentd_protocol::proof::CheckSpec;
use agentd_protocol::turn::{Check, Verdict};
use serde::{Deserialize, Serialize};

use super::action::stop_request;
use super::attempt::{LiveAttempt, Stage};
use super::checks::{AttemptChecks, distinct};
use super::graph::{Graph, RunState};
use super::inquiry::{Inquiry, Standing};
use super::proof::{checked, on_batch};
use crate::Entry;

/// What the merge queue does next.
#[derive(Debug, PartialEq)]
pub enum Landing {
    /// Put the work of these attempts together, in this order.
    Form(Vec<AttemptId>),
    /// Record these moves, one for each member, and then move the branch past all of them.
    Move(Vec<AttemptMerging>),
    /// Send the member at this position back to its agent.
    Reject {
        position: usize,
        spec: CheckSpec,
        failure: Check,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct MergeQueue {
    attempts: VecDeque<AttemptId>,
    /// The batch that is being checked. Its members are at the front of the queue.
    batch: Option<BatchFormed>,
}

/// There is nothing to do while checks run, or while a move of the branch is being confirmed.
pub fn next_landing(graph: &Graph, run: &RunId) -> Option<Landing> {
    landing(&mut Inquiry::new(graph, &graph.runs[run]))
}

/// The attempt that acts for the queue: the first whose move is recorded, or else the first of the
/// batch, or else the first that is due.
///
/// So the attempt that records a batch's moves still leads while it moves the branch, and no other
/// takes that move for one that a crash has prevented.
pub(super) fn leader<'a>(graph: &'a Graph, run: &RunId) -> Option<&'a AttemptId> {
    let state = &graph.runs[run];
    let queue = &state.merge_queue;
    let is_merging = |id: &&AttemptId| graph.live[*id].stage != Stage::Queued;
    let merging = queue.attempts.iter().find(is_merging);
    merging.or_else(|| match queue.batch {
        Some(_) => queue.attempts.front(),
        None => due(graph, state).next(),
    })
}

/// The attempts that may land next, in their order.
///
/// Work that lands again may build on any work before it. So it keeps its former order, and waits
/// while earlier work is with its agent.
fn due<'a>(graph: &'a Graph, state: &'a RunState) -> impl Iterator<Item = &'a AttemptId> {
    let mut relanding: Vec<&LiveAttempt> = Vec::new();
    if !state.relands.is_empty() {
        relanding.extend(graph.live_attempts(&state.run.run_id));
        relanding.retain(|it| it.is_reland() && it.stage != Stage::Finished);
    }
    let place =
        |attempt: &&LiveAttempt| state.relands.iter().position(|it| it.task == attempt.task);
    relanding.sort_by_cached_key(place);

    let queued = &state.merge_queue.attempts;
    let is_new = |id: &&AttemptId| state.relands.is_empty() || !graph.live[*id].is_reland();
    let again = relanding.into_iter().map(|it| &it.id);
    let again = again.take_while(|id| queued.contains(id));
    again.chain(queued.iter().filter(is_new))
}

pub(super) fn landing(inquiry: &mut Inquiry) -> Option<Landing> {
    let Inquiry { graph, state, .. } = *inquiry;
    let queue = &state.merge_queue;
    if graph.live[leader(graph, &state.run.run_id)?].stage != Stage::Queued {
        return None;
    }
    let Some(batch) = &queue.batch else {
        return Some(Landing::Form(due(graph, state).cloned().collect()));
    };

    let members = batch.members.iter();
    let members: Vec<_> = members.map(|it| &graph.live[&it.attempt_id]).collect();
    // A member that has to stop is about to leave, which shortens the batch.
    if members
        .iter()
        .any(|it| stop_request(graph, &it.id).is_some())
    {
        return None;
    }
    let checks = members.iter();
    let checks: Vec<_> = checks
        .map(|it| AttemptChecks::for_landing(graph, it))
        .collect();
    let commits: Vec<&CommitId> = batch.members.iter().map(|it| &it.commit).collect();
    let last = *commits.last()?;

    let specs = distinct(checks.iter().flat_map(AttemptChecks::all));
    let standings = inquiry.ask_standings(last, &specs)?;
    for (spec, standing) in specs.iter().zip(standings) {
        if standing.has_passed() {
            continue;
        }
        let is_projects = checks.iter().any(|checks| checks.project.contains(spec));
        // A check of the project that fails on the branch too binds nobody until it has passed.
        let binds_all = is_projects
            && !matches!(
                inquiry.ask_standing(&batch.onto, spec)?,
                Standing::Failed(_)
            );
        let binds =
            |position: &usize| binds_all || relies_on(members[*position], &checks[*position], spec);
        let Some(from) = (0..members.len()).find(binds) else {
            continue;
        };
        let position = from + inquiry.first_failing(&commits[from..], spec)?;
        return Some(Landing::Reject {
            position,
            spec: spec.clone(),
            failure: inquiry.known(commits[position], spec)?.check(spec),
        });
    }

    let mut moves = Vec::new();
    for (position, member) in members.iter().enumerate() {
        let task = &graph.task(member.task).task_id;
        let from = parent(batch, position).as_str();
        let merging = AttemptMerging::new(task, &member.id, from, commits[position].as_str());
        moves.push(merging.proof(on_batch(inquiry, member, last)));
    }
    Some(Landing::Move(moves))
}

/// Whether the check must pass for this member, or is part of its proof.
fn relies_on(member: &LiveAttempt, checks: &AttemptChecks, spec: &CheckSpec) -> bool {
    let mut results = member.proof.iter().flat_map(|proof| &proof.checks);
    let has_passed = results.any(|it| it.spec == *spec && it.after == Some(Verdict::Pass));
    checks.binding.contains(spec) || (has_passed && checks.project.contains(spec))
}

/// The events of [`Landing::Reject`]. The agent goes on from the commit on which the check failed.
pub(super) fn rejection(graph: &Graph, run: &RunId, landing: Landing) -> Option<[Entry; 2]> {
    let Landing::Reject {
        position,
        spec,
        failure,
    } = landing
    else {
        return None;
    };
    let batch = graph.runs[run].merge_queue.batch.as_ref()?;
    let BatchMember {
        attempt_id, commit, ..
    } = &batch.members[position];
    let attempt = &graph.live[attempt_id];
    let based = AttemptBased::new(&graph.task(attempt.task).task_id, attempt_id)
        .onto(parent(batch, position).to_string())
        .commit(commit.to_string());
    let failed = checked(graph, attempt, Some(commit), spec, failure);
    Some([Entry::new(based), failed])
}

fn parent(batch: &BatchFormed, position: usize) -> &CommitId {
    match position.checked_sub(1) {
        Some(before) => &batch.members[before].commit,
        None => &batch.onto,
    }
}

impl MergeQueue {
    /// The attempts from the front, each with whether it is in the batch that is being checked.
    pub(super) fn members(&self) -> impl Iterator<Item = (&AttemptId, bool)> {
        let in_batch = self.batch.as_ref().map_or(0, |batch| batch.members.len());
        let attempts = self.attempts.iter().enumerate();
        attempts.map(move |(position, id)| (id, position < in_batch))
    }

    pub(super) fn set_batch(&mut self, formed: &BatchFormed) {
        self.batch = Some(formed.clone());
        self.shorten_batch();

        let members = self.batch.iter().flat_map(|batch| &batch.members);
        for member in members.rev() {
            self.attempts.retain(|id| *id != member.attempt_id);
            self.attempts.push_front(member.attempt_id.clone());
        }
    }

    /// Brings the queue in line with an attempt that an event has just changed.
    pub(super) fn update(&mut self, attempt: &LiveAttempt) {
        let is_merging = matches!(attempt.stage, Stage::Merging { .. });
        if is_merging {
            self.batch = None;
        }
        if is_merging || attempt.stage == Stage::Queued {
            if !self.attempts.contains(&attempt.id) {
                self.attempts.push_back(attempt.id.clone());
            }
            return;
        }

        // An attempt that needs a model would hold the others up for too long.
        self.attempts.retain(|queued| *queued != attempt.id);
        self.shorten_batch();
    }

    /// Ends the batch before its first member that has left the queue.
    fn shorten_batch(&mut self) {
        if let Some(batch) = &mut self.batch {
            let members = batch.members.iter();
            let waiting = members.take_while(|it| self.attempts.contains(&it.attempt_id));
            batch.members.truncate(waiting.count());
        }
        self.batch.take_if(|batch| batch.members.is_empty());
    }
}
