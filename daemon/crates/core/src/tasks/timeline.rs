//! Lays a run out in time. The graph has its attempts and its queue. Only the log says when each
//! check ran.

use std::collections::{BTreeMap, HashMap};

use agentd_protocol::id::{AssessmentId, AttemptId, CommitId, RunId, TaskId};
use agentd_protocol::proof::{AssessmentStarted, Subject};
use agentd_protocol::timeline::{
    AttemptStage, CheckPurpose, QueuedAttempt, TimedAttempt, TimedCheck, Timeline,
};
use agentd_protocol::{Event, EventKind, Time};

use super::attempt::Stage;
use super::graph::Graph;

/// The types of the events that [`checks`] reads.
pub const EVENT_TYPES: &[&str] = &[
    "assessment.finished",
    "assessment.started",
    "attempt.based",
    "attempt.finished",
    "attempt.inspected",
    "attempt.started",
    "batch.formed",
    "run.started",
];

/// A run's attempts and its merge queue, without its checks.
pub fn attempts(graph: &Graph, run: &RunId) -> Timeline {
    let stage = |id: &AttemptId| stage_of(&graph.live.get(id)?.stage);
    let mut attempts = Vec::new();
    for node in &graph.nodes {
        for attempt in node.attempts.iter().filter(|it| it.run_id == *run) {
            let timed = TimedAttempt::new(&node.task.task_id, attempt.clone());
            attempts.push(timed.stage(stage(&attempt.attempt_id)));
        }
    }
    attempts.sort_by_key(|timed| timed.attempt.started_at);

    let mut queue = Vec::new();
    for (id, is_checked) in graph.runs[run].merge_queue.members() {
        let task = graph.task(graph.live[id].task);
        let in_batch = is_checked || stage(id) == Some(AttemptStage::Merging);
        queue.push(QueuedAttempt::new(id, &task.task_id).in_batch(in_batch));
    }
    Timeline::new(attempts, [], queue)
}

fn stage_of(stage: &Stage) -> Option<AttemptStage> {
    Some(match stage {
        Stage::Start | Stage::Template | Stage::Prepared { .. } => AttemptStage::Starting,
        Stage::Work(_) => AttemptStage::Working,
        Stage::Inspect | Stage::Check | Stage::Candidate => AttemptStage::Checking,
        Stage::Queued => AttemptStage::Queued,
        Stage::Merging { .. } => AttemptStage::Merging,
        Stage::Finished => return None,
    })
}

/// The commands that are the own checks of a run's tasks.
pub fn own_checks(graph: &Graph, run: &RunId) -> HashMap<TaskId, String> {
    let tasks = graph.runs[run].tasks.iter().map(|index| graph.task(*index));
    tasks
        .filter_map(|task| Some((task.task_id.clone(), task.spec.verify.clone()?)))
        .collect()
}

/// The checks of a run among a project's events, each with the task that it was run for.
pub fn checks(events: &[Event], run: &RunId, own: &HashMap<TaskId, String>) -> Vec<TimedCheck> {
    let mut open: BTreeMap<&AttemptId, OpenAttempt> = BTreeMap::new();
    let mut positions: HashMap<&AssessmentId, usize> = HashMap::new();
    // The commits that are checked for the run's own sake, apart from those of its branch.
    let mut runs_own: HashMap<CommitId, CheckPurpose> = HashMap::new();
    let mut checks = Vec::new();
    for event in events {
        let mut note = |id: &AttemptId, commit: &CommitId, purpose| {
            if let Some(attempt) = open.get_mut(id) {
                attempt.commits.entry(commit.clone()).or_insert(purpose);
            }
        };
        match &event.kind {
            EventKind::AttemptBased(based) => {
                if let Some(onto) = &based.onto {
                    let onto = CommitId::from(onto.as_str());
                    note(&based.attempt_id, &onto, CheckPurpose::Before);
                }
            }
            EventKind::AttemptInspected(inspected) => {
                let id = &inspected.attempt_id;
                note(id, &inspected.inspection.commit, CheckPurpose::Work);
                if let Some(originals) = &inspected.inspection.originals {
                    note(id, &originals.commit, CheckPurpose::Originals);
                }
            }
            EventKind::BatchFormed(batch) => {
                for member in &batch.members {
                    note(&member.attempt_id, &member.commit, CheckPurpose::Batch);
                }
            }
            EventKind::AttemptStarted(started) if started.run_id == *run => {
                let attempt = OpenAttempt {
                    task: &started.task_id,
                    own_check: own.get(&started.task_id),
                    commits: HashMap::new(),
                };
                open.insert(&started.attempt_id, attempt);
            }
            EventKind::AttemptFinished(finished) => {
                open.remove(&finished.attempt_id);
            }
            EventKind::AssessmentStarted(started) if started.run_id == *run => {
                if let Some(check) = begin(started, event.at, &open, &runs_own) {
                    positions.insert(&started.assessment_id, checks.len());
                    checks.push(check);
                }
            }
            EventKind::RunStarted(started) if started.run_id == *run => {
                let first = started.commit.as_deref().map(CommitId::from);
                runs_own.extend(first.map(|commit| (commit, CheckPurpose::Before)));
            }
            EventKind::AssessmentFinished(finished) => {
                let inspection = finished.inspection.as_ref();
                if let Some(originals) = inspection.and_then(|it| it.originals.as_ref()) {
                    runs_own.insert(originals.commit.clone(), CheckPurpose::Originals);
                }
                if let Some(position) = positions.remove(&finished.assessment_id) {
                    checks[position].finished_at = Some(event.at);
                    checks[position].verdict = finished.check.as_ref().map(|it| it.verdict);
                }
            }
            _ => {}
        }
    }
    checks
}

/// An attempt that has not ended, with the commits that are checked for its sake.
struct OpenAttempt<'a> {
    task: &'a TaskId,
    own_check: Option<&'a String>,
    commits: HashMap<CommitId, CheckPurpose>,
}

/// Describes an assessment that has just begun, unless it only looks at what has changed.
fn begin(
    started: &AssessmentStarted,
    at: Time,
    open: &BTreeMap<&AttemptId, OpenAttempt>,
    runs_own: &HashMap<CommitId, CheckPurpose>,
) -> Option<TimedCheck> {
    let command = match &started.subject {
        Subject::Check(spec) => &spec.command,
        Subject::Review { task_id, .. } => {
            return Some(TimedCheck::new(CheckPurpose::Work, at).task_id(task_id.clone()));
        }
        Subject::Criteria { .. } => return Some(TimedCheck::new(CheckPurpose::Branch, at)),
        _ => return None,
    };
    let candidates = open
        .values()
        .filter_map(|attempt| Some((attempt, *attempt.commits.get(&started.commit)?)));
    let best = candidates.max_by_key(|(attempt, purpose)| {
        let is_own = attempt.own_check == Some(command);
        (is_own, *purpose != CheckPurpose::Before)
    });
    // A batch has the checks of all its members run on the last member's commit.
    let owner = open.values().find(|it| it.own_check == Some(command));
    let check = match (best, owner) {
        (Some((_, CheckPurpose::Batch)), Some(owner)) => {
            TimedCheck::new(CheckPurpose::Batch, at).task_id(owner.task.clone())
        }
        (Some((attempt, purpose)), _) => TimedCheck::new(purpose, at).task_id(attempt.task.clone()),
        (None, _) => {
            let purpose = runs_own.get(&started.commit).copied();
            TimedCheck::new(purpose.unwrap_or(CheckPurpose::Branch), at)
        }
    };
    Some(check.command(command.clone()))
}
