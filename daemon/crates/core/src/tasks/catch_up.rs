//! Records the landings that a run's branch holds and its log lacks, as after a restored backup.
//!
//! Such a commit gets an attempt that goes straight to `attempt.merging`, and is then completed like
//! any other. Nothing says how its checks did, so its task is unverified.

use agentd_protocol::attempt::{AttemptClosed, AttemptCommitted, AttemptMerging, AttemptStarted};
use agentd_protocol::id::{AttemptId, RunId, TaskId};
use agentd_protocol::proof::Proof;
use agentd_protocol::review::{CommitRange, FollowUp, TaskReopened};
use agentd_protocol::task::{TaskStatus, TaskStatusChanged, Verification};
use serde_json::Value;

use super::attempt::{LiveAttempt, Stage};
use super::ending::Ending;
use super::graph::Graph;
use super::status;
use crate::Entry;

/// The output of a step that only its commit tells of.
const LOST_OUTPUT: &str = "This step is done, but its output was lost when a backup was restored.";

/// A commit on a run's branch that names a task.
pub struct FoundCommit {
    pub task: TaskId,
    pub change: CommitRange,
    /// What the commit's message has of the agent's answer.
    pub answer: String,
    /// A step's output, if it was noted when the commit landed.
    pub output: Option<Value>,
}

/// How a run's branch stands to the commit at which its log has it.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    /// The branch has gone on from there, so every later commit is news.
    Continued,
    /// The branch was rebuilt, so a completed task's commit is work that the log knows of.
    Rewritten,
}

/// The attempt that a found commit is recorded for.
pub struct Adopter {
    id: AttemptId,
    /// A new attempt has no session to stop and no worktree to remove.
    is_new: bool,
}

/// Whether the log has recorded this move, so that an attempt confirms it in the usual way.
pub fn is_being_merged(graph: &Graph, run: &RunId, found: &FoundCommit) -> bool {
    graph.live_attempts(run).any(|it| is_merging(it, found))
}

/// The events that have an attempt land the commit, or `None` if the commit is no news.
pub fn begin(
    graph: &Graph,
    run: &RunId,
    found: &FoundCommit,
    history: History,
) -> Option<(Vec<Entry>, Adopter)> {
    let index = graph.index_of(&found.task)?;
    let node = &graph.nodes[index];
    let is_step = node.task.spec.step.is_some();
    let is_completed = node.task.status == TaskStatus::Completed;
    let can_be_revision = history == History::Continued && !is_step;
    if node.task.run_id.as_ref() != Some(run) || (is_completed && !can_be_revision) {
        return None;
    }

    let unfinished = node.unfinished_attempts().filter(|_| !is_completed);
    let unfinished = unfinished.filter_map(|it| graph.live.get(&it.attempt_id));
    let live = unfinished.max_by_key(|it| is_merging(it, found));
    let adopter = Adopter {
        id: live.map_or_else(AttemptId::generate, |it| it.id.clone()),
        is_new: live.is_none(),
    };
    if live.is_some_and(|it| is_merging(it, found)) {
        return Some((Vec::new(), adopter));
    }

    let task = &found.task;
    let id = &adopter.id;
    let mut entries = Vec::new();
    if is_completed {
        let comments = Vec::new();
        let reopened = TaskReopened::new(task, FollowUp::Revise { comments });
        entries.push(Entry::new(reopened));
    }
    if adopter.is_new {
        let in_progress = TaskStatusChanged::new(task, TaskStatus::InProgress);
        entries.extend(status::change(graph, index, in_progress));
        let session = node.landing_session().cloned();
        let session = session.unwrap_or_else(|| id.as_str().into());
        entries.push(Entry::new(AttemptStarted::new(task, id, run, session)));
    }
    if live.is_none_or(|it| it.answers.is_empty()) {
        let worked_ms = live.map_or(0, |it| it.worked_ms);
        let lost_output = is_step.then(|| Value::from(LOST_OUTPUT));
        let committed = AttemptCommitted::new(task, id, &found.answer, worked_ms)
            .commit(found.change.to.to_string())
            .output(found.output.clone().or(lost_output));
        entries.push(Entry::new(committed));
    }
    let CommitRange { from, to, .. } = &found.change;
    let merging = AttemptMerging::new(task, id, from.to_string(), to.to_string());
    entries.push(Entry::new(
        merging.proof(Proof::new(Verification::Unverified)),
    ));
    Some((entries, adopter))
}

/// The events that complete the task, once those of [`begin`] are in the graph.
pub fn finish(graph: &Graph, found: &FoundCommit, adopter: &Adopter) -> Vec<Entry> {
    let id = &adopter.id;
    let Some(attempt) = graph.live.get(id).filter(|it| is_merging(it, found)) else {
        return Vec::new();
    };
    let commit = Some(found.change.to.clone());
    let ending = Ending::Completed { commit };
    let mut entries = vec![Entry::new(ending.event(graph, id))];
    if let Some(change) = ending.task_change(graph, id) {
        entries.extend(status::change(graph, attempt.task, change));
    }
    if adopter.is_new {
        entries.push(Entry::new(AttemptClosed::new(&found.task, id)));
    }
    entries
}

fn is_merging(attempt: &LiveAttempt, found: &FoundCommit) -> bool {
    matches!(&attempt.stage, Stage::Merging { to, .. } if *to == found.change.to)
}
