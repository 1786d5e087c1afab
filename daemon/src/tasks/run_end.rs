//! What happens around the end of a run: its worktrees and stale refs are removed, the user's hooks
//! are told, and its environment is deleted.

use std::collections::BTreeMap;

use agentd_core::tasks::Graph;
use agentd_core::tasks::status::is_met;
use agentd_protocol::id::RunId;
use agentd_protocol::run::{Run, RunStatus};
use agentd_protocol::task::TaskStatus;
use agentd_workspace::{Branch, worktree};

use super::branch;
use super::envs::RunEnvs;
use super::loaded::LoadedGraph;
use super::notifier::RunNotifier;
use crate::worker::Worktrees;
use crate::workflows::{FOLLOW, FOLLOW_ROUND};

pub(crate) struct RunEnd {
    pub(crate) worktrees: Worktrees,
    pub(crate) notifier: RunNotifier,
    pub(crate) envs: RunEnvs,
}

impl RunEnd {
    /// Runs before the end is recorded, so that a crash makes it run again. A failure here must not
    /// keep the run from ending.
    pub(super) async fn clean_up(&self, graph: &LoadedGraph, id: &RunId) {
        let run = graph.read(|graph| graph.run(id).clone());
        let Ok(branch) = branch::of(&run) else {
            return;
        };
        if run.spec.workflow.is_some()
            && let Err(error) = self.clean_up_workflow(graph, &run, &branch).await
        {
            tracing::error!(run = %id, "cannot remove a run's worktrees: {error:#}");
        }

        let ended = graph.read(branches_of_ended_runs);
        if !ended.is_empty()
            && let Err(error) = Branch::forget_deleted(&branch.repository, &ended).await
        {
            tracing::error!(run = %id, "cannot remove the refs of deleted branches: {error:#}");
        }
    }

    /// Runs after the end is recorded.
    pub(super) async fn announce(&self, graph: &LoadedGraph, id: &RunId) {
        let run = graph.read(|graph| graph.run(id).clone());
        tracing::info!(run = %id, status = %run.status, "a run ended");
        if let Some((milestone, why)) = graph.read(|graph| stopped_following(graph, &run)) {
            self.notifier.needs_user(milestone, &why).await;
        }
        // Whoever cancelled a run knows that it has ended.
        if matches!(run.status, RunStatus::Completed | RunStatus::Failed) {
            self.notifier.ended(run).await;
        }
    }

    /// Removes the worktrees that the steps shared, and the branch if it holds nothing to keep.
    async fn clean_up_workflow(
        &self,
        graph: &LoadedGraph,
        run: &Run,
        branch: &Branch,
    ) -> anyhow::Result<()> {
        for lane in graph.read(|graph| removable_lanes(graph, &run.run_id)) {
            let worktree = self.worktrees.named(&lane, &run.spec.cwd).await?;
            worktree::recover(&worktree).await?;
            worktree::remove(&worktree).await?;
        }
        let tip = branch.tip().await?;
        let is_empty = tip.is_none() || tip.as_deref() == run.spec.base.as_deref();
        if is_empty || graph.read(|graph| is_pushed_round(graph, run, tip.as_deref())) {
            branch.delete().await?;
        }
        Ok(())
    }
}

/// If the following of one of several pull requests has stopped, the run that goes on with the others,
/// and the reason. That run may not end for a day.
fn stopped_following(graph: &Graph, run: &Run) -> Option<(Run, String)> {
    let has_stopped =
        run.spec.workflow.as_deref() == Some(FOLLOW) && run.status == RunStatus::Failed;
    let outermost = graph
        .lineage(&run.run_id)
        .skip(2)
        .last()
        .filter(|_| has_stopped)?;
    Some((graph.run(outermost).clone(), run.reason.clone()?))
}

/// Whether the run is a round of following, and the pull request has all the work up to `tip`.
fn is_pushed_round(graph: &Graph, run: &Run, tip: Option<&str>) -> bool {
    let state = &graph.runs[&run.run_id];
    let has_pushed = |index: &usize| {
        graph.step(*index).is_some_and(|step| step.id == "push")
            && graph.task(*index).status == TaskStatus::Completed
    };
    run.spec.workflow.as_deref() == Some(FOLLOW_ROUND)
        && state.tip.as_deref() == tip
        && state.steps.iter().any(has_pushed)
}

fn branches_of_ended_runs(graph: &Graph) -> Vec<String> {
    let ended = graph
        .runs
        .values()
        .filter(|state| state.run.status.has_ended());
    ended
        .filter_map(|state| state.run.spec.branch.clone())
        .collect()
}

/// The names of a workflow's worktrees, without those in which the last attempt left work for the
/// user to see.
fn removable_lanes(graph: &Graph, run: &RunId) -> Vec<String> {
    let mut uses = Vec::new();
    for &index in &graph.runs[run].steps {
        let node = &graph.nodes[index];
        let Some(step) = graph.step(index) else {
            continue;
        };
        // An item of a list removed its own worktree when it was done.
        let is_removed = step.index.is_some() && is_met(node.task.status);
        if !is_removed && let (Some(lane), Some(attempt)) = (&step.lane, node.attempts.last()) {
            uses.push((lane, attempt));
        }
    }
    uses.sort_by_key(|(_, attempt)| (attempt.started_at, attempt.kept.is_some()));

    let last_uses = BTreeMap::from_iter(uses);
    let removable = last_uses
        .into_iter()
        .filter(|(_, attempt)| attempt.kept.is_none());
    removable.map(|(lane, _)| lane.clone()).collect()
}
