//! A project's tasks, runs and plans, and the ways to look things up among them.
//!
//! Tasks are never removed, so a task's index in [`Graph::nodes`] names it for good. `fold.rs`
//! builds a graph from events.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use agentd_protocol::attempt::{Attempt, AttemptChecked};
use agentd_protocol::id::{AssessmentId, AttemptId, CommitId, RunId, SessionId, TaskId};
use agentd_protocol::plan::Plan;
use agentd_protocol::proof::{CheckSpec, Proof};
use agentd_protocol::review::{CommitRange, FollowUp};
use agentd_protocol::run::{Run, RunStatus};
use agentd_protocol::task::{Task, TaskStatus};
use agentd_protocol::workflow::{Step, WorkflowSource};
use agentd_text::head;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attempt::LiveAttempt;
use super::evidence::{Evidence, LiveAssessment};
use super::merge_queue::MergeQueue;
use super::status::is_met;
use crate::ApiError;

/// A shorter start of an id is more likely a mistyped name.
const MIN_ID_PREFIX: usize = 6;

/// The state of one project's task stream.
#[derive(Default, Serialize, Deserialize)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub runs: BTreeMap<RunId, RunState>,
    pub plans: Vec<Plan>,
    /// The attempts that have started and have not been cleaned up yet.
    pub live: BTreeMap<AttemptId, LiveAttempt>,
    /// The assessments that have started and have not been cleaned up yet.
    pub assessments: BTreeMap<AssessmentId, LiveAssessment>,
    /// Sorted, so that a task can be found by the start of its id.
    pub(super) by_id: BTreeMap<String, usize>,
    /// The latest task of each name.
    pub(super) by_name: HashMap<String, usize>,
}

/// A task with its place in the graph and its history.
#[derive(Serialize, Deserialize)]
pub struct Node {
    pub task: Task,
    /// The tasks that this one depends on.
    pub needs: Vec<usize>,
    /// The tasks that depend on this one.
    pub dependents: Vec<usize>,
    /// Oldest first. Several may be unfinished at once.
    pub attempts: Vec<Attempt>,
    /// The attempt whose work is to be merged. Any other attempt waits behind it.
    pub chosen: Option<AttemptId>,
    /// Each verdict of a check on the task's work.
    pub evidence: Vec<AttemptChecked>,
    /// How many attempts came before the user last retried the task. A step's tries count from
    /// there.
    pub attempts_before_retry: usize,
    /// The output of the last attempt that failed.
    pub failure_output: Option<Value>,
    /// Set once an attempt has completed the task. It stays while the task has a follow-up.
    pub completion: Option<Completion>,
    /// The task's commits on its run's branch, oldest first.
    pub changes: Vec<CommitRange>,
    /// The work that the next attempt does, in place of the task's own.
    pub follow_up: Option<FollowUp>,
    /// How often the task was sent a check that it broke, since the user last changed it.
    pub repairs: u32,
    /// The user has cancelled a repair, so none is started until the run is resumed.
    pub(super) is_repair_called_off: bool,
    /// The sessions in which the verifier has reviewed the task's work.
    pub reviews: Vec<SessionId>,
    /// The first round that no attempt at the task has used.
    pub(super) next_round: u32,
    /// A person has taken the task since its run began.
    pub(super) is_taken: bool,
}

/// The result of the latest attempt that completed a task.
#[derive(Clone, Serialize, Deserialize)]
pub struct Completion {
    pub proof: Proof,
    pub output: Option<Value>,
    /// The check that a workflow's step has run.
    pub step_check: Option<CheckSpec>,
    /// The commit that the attempt worked on.
    pub base: Option<CommitId>,
}

/// One commit of a task on its run's branch.
#[derive(Clone, Serialize, Deserialize)]
pub struct Landed {
    pub task: usize,
    pub change: CommitRange,
    /// The commit repairs a check that the task had broken.
    pub(super) is_repair: bool,
}

/// Work of one task that has to land again on a rebuilt branch.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reland {
    pub task: usize,
    pub changes: Vec<CommitRange>,
}

/// A run with what the scheduler needs to know about it.
#[derive(Serialize, Deserialize)]
pub struct RunState {
    pub run: Run,
    /// The run's pending tasks whose dependencies are met.
    pub ready: BTreeSet<usize>,
    /// All the run's tasks.
    pub tasks: BTreeSet<usize>,
    /// The first commit of the run's branch. Absent outside git, as is `tip`.
    pub start: Option<CommitId>,
    /// Where the daemon last put the run's branch.
    pub tip: Option<CommitId>,
    /// The commits between those two, oldest first.
    pub landed: Vec<Landed>,
    pub evidence: Evidence,
    /// Outside git, how often the folder may have changed.
    pub(super) edits: u32,
    /// While the branch has still to be moved back to `start`, the base that the run had before.
    pub rewinding_from: Option<CommitId>,
    /// What has still to land again, in its former order. A task that was revised after other
    /// work is here once for each time that it landed.
    pub relands: Vec<Reland>,
    /// While the checks of an ended run are being repeated, the status that it ended with.
    pub verifying: Option<RunStatus>,
    /// The completed tasks that count as failed, because a check fails on the last commit.
    pub(super) broken: Vec<usize>,
    pub(super) merge_queue: MergeQueue,
    /// Set only when a workflow started this run.
    pub source: Option<WorkflowSource>,
    /// The tasks that are the workflow's steps. Empty for any other run.
    pub steps: Vec<usize>,
    /// The run comes from a backup, so the log may lack attempts that have taken effect.
    pub(super) is_restored: bool,
}

impl Graph {
    /// Finds the task with this id, name, or start of an id.
    pub fn find(&self, word: &str) -> Result<usize, ApiError> {
        if let Some(index) = self.by_id.get(word).or(self.by_name.get(word)) {
            return Ok(*index);
        }
        if word.len() < MIN_ID_PREFIX {
            return Err(unknown_task(word));
        }
        let from_word = (Bound::Included(word), Bound::Unbounded);
        let mut matches = self
            .by_id
            .range::<str, _>(from_word)
            .take_while(|(id, _)| id.starts_with(word));
        match (matches.next(), matches.next()) {
            (Some((_, index)), None) => Ok(*index),
            (Some(_), Some(_)) => Err(ApiError::invalid(format!(
                "{word:?} starts the id of more than one task: give more of it"
            ))),
            (None, _) => Err(unknown_task(word)),
        }
    }

    pub fn index_of(&self, id: &TaskId) -> Option<usize> {
        self.by_id.get(id.as_str()).copied()
    }

    /// The latest task with this name.
    pub fn named(&self, name: &str) -> Option<&Task> {
        self.by_name.get(name).map(|&index| self.task(index))
    }

    pub fn task(&self, index: usize) -> &Task {
        &self.nodes[index].task
    }

    /// A copy of the task without its long texts, for lists.
    pub fn summary(&self, index: usize) -> Task {
        let mut task = self.task(index).clone();
        task.spec.prompt = String::new();
        task.output = None;
        if let Some(step) = &mut task.spec.step {
            step.item = None;
        }
        task
    }

    /// The workflow step that the task is, if it is one.
    pub fn step(&self, index: usize) -> Option<&Step> {
        self.task(index).spec.step.as_ref()
    }

    pub fn run(&self, id: &RunId) -> &Run {
        &self.runs[id].run
    }

    pub fn open_runs(&self) -> impl Iterator<Item = &RunState> {
        self.runs
            .values()
            .filter(|state| !state.run.status.has_ended())
    }

    /// The run that the task belongs to, unless that run has ended.
    pub fn open_run_of(&self, index: usize) -> Option<&Run> {
        let id = self.task(index).run_id.as_ref()?;
        let run = &self.runs.get(id)?.run;
        (!run.status.has_ended()).then_some(run)
    }

    /// The run itself, and then each run that it is nested in.
    pub fn lineage<'a>(&'a self, id: &'a RunId) -> impl Iterator<Item = &'a RunId> {
        std::iter::successors(Some(id), |id| self.runs.get(id)?.run.spec.parent.as_ref())
    }

    /// The outermost run that this one is nested in, or the run itself.
    pub fn root<'a>(&'a self, id: &'a RunId) -> &'a RunId {
        self.lineage(id).last().unwrap_or(id)
    }

    /// The attempts of a run that have not been cleaned up yet.
    pub fn live_attempts<'a>(&'a self, run: &'a RunId) -> impl Iterator<Item = &'a LiveAttempt> {
        self.live
            .values()
            .filter(move |attempt| attempt.run == *run)
    }

    /// The assessments of a run that have not been cleaned up yet.
    pub fn live_assessments<'a>(
        &'a self,
        run: &'a RunId,
    ) -> impl Iterator<Item = &'a LiveAssessment> {
        let all = self.assessments.values();
        all.filter(move |assessment| assessment.run == *run)
    }

    /// The first of these tasks that is neither completed nor skipped.
    pub fn first_unmet(&self, needs: &[usize]) -> Option<usize> {
        needs
            .iter()
            .copied()
            .find(|&need| !is_met(self.task(need).status))
    }

    /// All that the task depends on, however far back, oldest first.
    pub fn ancestors(&self, index: usize) -> BTreeSet<usize> {
        self.reachable(index, |node| &node.needs)
    }

    /// All that depends on the task, however far ahead, oldest first.
    pub fn descendants(&self, index: usize) -> BTreeSet<usize> {
        self.reachable(index, |node| &node.dependents)
    }

    fn reachable(&self, from: usize, edges: fn(&Node) -> &Vec<usize>) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut to_visit = vec![from];
        while let Some(index) = to_visit.pop() {
            for &next in edges(&self.nodes[index]) {
                if found.insert(next) {
                    to_visit.push(next);
                }
            }
        }
        found
    }
}

impl RunState {
    /// The branch's first commit. Outside git, a name for the folder as the run found it.
    pub fn first_commit(&self) -> CommitId {
        self.start.clone().unwrap_or_else(|| folder_after(0))
    }

    /// The branch's last commit. Outside git, a name for the folder as it is now.
    pub fn last_commit(&self) -> CommitId {
        self.tip.clone().unwrap_or_else(|| folder_after(self.edits))
    }
}

fn folder_after(edits: u32) -> CommitId {
    format!("folder-{edits}").into()
}

impl Node {
    /// The session of the latest attempt that completed the task.
    pub fn landing_session(&self) -> Option<&SessionId> {
        let mut attempts = self.attempts.iter();
        let landed = attempts.rfind(|it| it.outcome == Some(TaskStatus::Completed))?;
        Some(&landed.session_id)
    }

    /// The attempts that work on the task now.
    pub fn unfinished_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts
            .iter()
            .filter(|attempt| attempt.outcome.is_none())
    }

    pub fn attempt(&self, id: &AttemptId) -> Option<&Attempt> {
        self.attempts
            .iter()
            .rfind(|attempt| attempt.attempt_id == *id)
    }

    /// The attempts that started before this one, oldest first.
    pub fn attempts_before(&self, id: &AttemptId) -> &[Attempt] {
        let position = self
            .attempts
            .iter()
            .rposition(|attempt| attempt.attempt_id == *id);
        &self.attempts[..position.unwrap_or(self.attempts.len())]
    }
}

/// Whether a person owns the task. A model that starts a task owns it under its session's id.
pub(super) fn is_persons(task: &Task) -> bool {
    let is_session_id =
        |owner: &str| owner.len() == 16 && owner.bytes().all(|it| it.is_ascii_hexdigit());
    let owner = task.spec.owner.as_deref();
    owner.is_some_and(|owner| !is_session_id(owner))
}

/// How a task is named in a message, in a form that [`Graph::find`] accepts.
pub fn label(task: &Task) -> &str {
    task.spec
        .name
        .as_deref()
        .unwrap_or(head(task.task_id.as_str(), 8))
}

/// How a run is named in messages and in the names of its branch and steps.
pub fn short_id(run: &RunId) -> &str {
    head(run.as_str(), 8)
}

pub fn unknown_task(word: &str) -> ApiError {
    ApiError::not_found(format!(
        "there is no task {:?}; `agentctl task list` shows them",
        head(word, 64)
    ))
}
