//! Gathers a run's report: each task's result, flags, files, checks, time and cost.

use std::collections::{BTreeMap, BTreeSet};

use agentd_core::ApiError;
use agentd_core::tasks::{Graph, Node, known_opinions, known_proof};
use agentd_protocol::Time;
use agentd_protocol::id::{RunId, SessionId};
use agentd_protocol::message::Usage;
use agentd_protocol::proof::{CheckResult, CheckSpec};
use agentd_protocol::review::{CommitRange, Report, TaskReport};
use agentd_protocol::run::FileStat;
use agentd_protocol::task::TaskStatus;
use agentd_protocol::tool::ChangeKind;
use agentd_protocol::turn::Verdict;
use agentd_store::Payer;
use agentd_text::ends;
use agentd_workspace::Repository;

use crate::tasks::branch;
use crate::tasks::graphs::Graphs;
use crate::tasks::loaded::LoadedGraph;
use crate::workflows::as_text;

/// A report has only the two ends of a longer result or output. `task/get` has more.
const MAX_TEXT_BYTES: usize = 2000;

/// A task's report, before git and the spending have been asked.
struct Draft {
    report: TaskReport,
    changes: Vec<CommitRange>,
    sessions: BTreeSet<SessionId>,
}

pub(super) async fn of(
    graphs: &Graphs,
    graph: &LoadedGraph,
    id: &RunId,
) -> Result<Report, ApiError> {
    let (mut report, changes) = with_commits(graphs, graph, id).await?;
    let repository = Repository(report.run.spec.cwd.clone());
    for (task, changes) in report.tasks.iter_mut().zip(changes) {
        // Git may have dropped the commits of a branch that was deleted.
        task.files = files(&repository, &changes).await.unwrap_or_default();
    }
    Ok(report)
}

pub(super) async fn without_files(
    graphs: &Graphs,
    graph: &LoadedGraph,
    id: &RunId,
) -> Result<Report, ApiError> {
    Ok(with_commits(graphs, graph, id).await?.0)
}

/// The report without files, and the commits of each of its tasks.
async fn with_commits(
    graphs: &Graphs,
    graph: &LoadedGraph,
    id: &RunId,
) -> Result<(Report, Vec<Vec<CommitRange>>), ApiError> {
    let reading = |graph: &Graph| {
        let state = &graph.runs[id];
        let proof = known_proof(graph, state, &state.last_commit()).unwrap_or_default();
        let commit = state.tip.clone().map(|tip| proof.commit.unwrap_or(tip));
        let report = Report::new(state.run.clone(), [], shortened(proof.checks))
            .commit(commit)
            .opinions(known_opinions(graph, state));
        let drafts = state.tasks.iter().map(|index| Draft::of(graph, *index, id));
        Ok((report, drafts.collect::<Vec<_>>()))
    };
    let (mut report, drafts) = graph.read_committed(reading).await?;

    if let (Ok(branch), true) = (branch::of(&report.run), report.run.status.has_ended())
        && let Ok(Some(tip)) = branch.tip().await
        && report.commit.as_deref() != Some(&tip)
    {
        report.unchecked_commit = Some(tip.into());
    }

    let spending = graphs.store.spending();
    let mut changes = Vec::new();
    for mut draft in drafts {
        for session in &draft.sessions {
            draft.report.usage += spending
                .total(Payer::Tree(session), Time::default())
                .await?
                .0;
        }
        changes.push(draft.changes);
        report.tasks.push(draft.report);
    }
    let (usage, _) = spending
        .total(Payer::Run(id.as_str()), Time::default())
        .await?;
    report.run.usage = Some(usage);
    Ok((report, changes))
}

/// The files that these commits change, with their lines added up.
pub(super) async fn files(
    repository: &Repository,
    changes: &[CommitRange],
) -> anyhow::Result<Vec<FileStat>> {
    let mut files: BTreeMap<_, FileStat> = BTreeMap::new();
    for change in branch::joined(changes) {
        for mut file in repository.stat(&change.from, &change.to).await? {
            if let Some(earlier) = files.get(&file.path) {
                file.added += earlier.added;
                file.removed += earlier.removed;
                if file.kind == ChangeKind::Modified {
                    file.kind = earlier.kind;
                }
            }
            files.insert(file.path.clone(), file);
        }
    }
    Ok(files.into_values().collect())
}

impl Draft {
    fn of(graph: &Graph, index: usize, run: &RunId) -> Self {
        let node = &graph.nodes[index];
        let attempts = node.attempts.iter().filter(|it| it.run_id == *run);
        let mut millis = 0;
        for attempt in attempts.clone() {
            let end = attempt.finished_at.unwrap_or_else(Time::now);
            millis += (end.unix_millis() - attempt.started_at.unix_millis()).max(0) as u64;
        }

        let mut task = graph.summary(index);
        let output = node.task.output.as_ref().map(as_text);
        task.output = output.map(|text| ends(&text, MAX_TEXT_BYTES).into_owned().into());
        let checks = shortened(checks_of(node));
        let count = attempts.clone().count() as u32;
        let mut kept: Vec<_> = attempts.clone().filter_map(|it| it.kept.clone()).collect();
        kept.dedup();
        let review = node
            .completion
            .as_ref()
            .and_then(|it| it.proof.review.clone());
        let sessions = attempts.map(|attempt| attempt.session_id.clone());
        Self {
            report: TaskReport::new(task, [], checks, count, millis, Usage::default())
                .review(review)
                .kept(kept),
            changes: node.changes.clone(),
            sessions: sessions.chain(node.reviews.clone()).collect(),
        }
    }
}

/// The checks that a completed task has passed, or else the check that judged the task last.
fn checks_of(node: &Node) -> Vec<CheckResult> {
    if let (TaskStatus::Completed, Some(completion)) = (node.task.status, &node.completion) {
        let step = completion.step_check.iter().cloned();
        let step = step.map(|spec| CheckResult::new(spec).after(Verdict::Pass));
        let checks: Vec<_> = completion
            .proof
            .checks
            .iter()
            .cloned()
            .chain(step)
            .collect();
        if !checks.is_empty() {
            return checks;
        }
    }
    let last = node.evidence.last().map(|checked| {
        let spec = checked.spec.clone();
        CheckResult::new(spec.unwrap_or_else(|| CheckSpec::new(&checked.check.name)))
            .before(checked.before)
            .after(checked.check.verdict)
            .output(&checked.check.output)
    });
    Vec::from_iter(last)
}

fn shortened(mut checks: Vec<CheckResult>) -> Vec<CheckResult> {
    for check in &mut checks {
        check.output = ends(&check.output, MAX_TEXT_BYTES).into_owned();
    }
    checks
}
