//! Shows what a run or a task has changed, and merges a run's changes into the user's checkout.

use agentd_core::tasks::{self, Graph, label};
use agentd_core::{ApiError, Entry};
use agentd_exec::with_git_env;
use agentd_policy::Policy;
use agentd_protocol::agent::Applied;
use agentd_protocol::code;
use agentd_protocol::id::{CommitId, RunId};
use agentd_protocol::review::{CommitRange, Report, RunReport};
use agentd_protocol::run::{Patch, Run, RunApplied, RunApply, RunDiff, TaskDiff};
use agentd_protocol::task::TaskKind;
use agentd_workspace::diff::MAX_PATCH_BYTES;
use agentd_workspace::{Landed, Repository};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::run_report;
use crate::tasks::branch::{self, existing_tip};
use crate::tasks::envs::RunEnvs;
use crate::tasks::graphs::{Graphs, RunQuery};
use crate::tasks::loaded::LoadedGraph;

#[derive(Clone)]
pub(crate) struct RunResults {
    pub(crate) graphs: Graphs,
    pub(crate) envs: RunEnvs,
}

impl RunResults {
    pub(crate) async fn apply(&self, params: RunApply) -> Result<Applied, ApiError> {
        let RunApply { run_id, cwd, .. } = params;
        let (graph, id) = self.graphs.load_run(&RunQuery { run_id, cwd }).await?;
        let run = graph.run(&id).await?;
        let branch = branch::of(&run)?;
        let landed = graph.read_committed(|graph| landed(graph, &id)).await?;
        let unapplied = graph.read(unapplied_runs);
        let tip = existing_tip(&branch).await?;
        let base = run.spec.base.as_deref().unwrap_or_default();

        let config = &self.graphs.config;
        let policy = Policy::of_project(&*config.project(&run.spec.cwd).await, config.paths());
        let policy = Some(policy.into());

        let applying = async {
            if params.commits {
                branch.apply_as_commits(base, &tip, &landed, policy).await
            } else {
                branch.apply(&tip, policy).await
            }
        };
        let env = self.envs.for_request(&id, params.env.clone()).await;
        let applied = with_git_env(env, &run.spec.cwd, applying).await?;
        if !applied.conflicts.is_empty() {
            return Ok(applied);
        }

        // The branch may also hold the work of earlier runs, which the checkout now has too.
        let repository = &branch.repository;
        for (other, other_tip) in unapplied {
            let is_applied = other.run_id == id
                || (other.spec.cwd == run.spec.cwd
                    && repository.contains(&tip, &other_tip).await?
                    && !repository.contains(base, &other_tip).await?);
            if is_applied {
                mark_applied(&graph, &other.run_id, &other_tip).await?;
            }
        }
        Ok(applied)
    }

    pub(crate) async fn report(&self, params: RunReport) -> Result<Report, ApiError> {
        let RunReport { run_id, cwd, .. } = params;
        let (graph, id) = self.graphs.load_run(&RunQuery { run_id, cwd }).await?;
        let report = if params.without_files {
            run_report::without_files(&self.graphs, &graph, &id).await?
        } else {
            run_report::of(&self.graphs, &graph, &id).await?
        };
        let secrets = self.graphs.secrets(&report.run.spec.cwd, None).await;
        crate::secrets::redacted(report, &secrets)
    }

    pub(crate) async fn run_diff(&self, params: RunDiff) -> Result<Patch, ApiError> {
        let RunDiff { run_id, cwd, .. } = params;
        let (_, run) = self.graphs.find_run(&RunQuery { run_id, cwd }).await?;
        let branch = branch::of(&run)?;
        // A workflow that changes nothing leaves no branch.
        if run.spec.workflow.is_some() && run.applied && branch.tip().await?.is_none() {
            return Ok(Patch::new("", []));
        }
        let base = run.spec.base.as_deref().unwrap_or_default();
        let changes = [CommitRange::new(base, existing_tip(&branch).await?)];
        patch(&branch.repository, &changes, Detail::stat_if(params.stat)).await
    }

    pub(crate) async fn task_diff(&self, params: TaskDiff) -> Result<Patch, ApiError> {
        let cwd = params.cwd.as_deref();
        let (graph, index) = self.graphs.find_task(&params.task_id, cwd).await?;
        task_patch(&graph, index, Detail::stat_if(params.stat)).await
    }
}

/// How much a patch says.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Files,
    Lines,
}

impl Detail {
    fn stat_if(stat: bool) -> Self {
        if stat { Self::Files } else { Self::Lines }
    }
}

/// The changes in a task's commits, one after the other.
pub(super) async fn task_patch(
    graph: &LoadedGraph,
    index: usize,
    detail: Detail,
) -> Result<Patch, ApiError> {
    let (task, changes) = graph.read(|it| (it.summary(index), it.nodes[index].changes.clone()));
    if changes.is_empty() {
        return Err(ApiError::conflict(format!(
            "task {} is {}, and has no commit",
            label(&task),
            task.status
        )));
    }
    // A commit step's commit is a child of the run's base, and not of the commit that it replaced.
    let own = |change: &CommitRange| CommitRange::new(format!("{}^", change.to), change.to.clone());
    let changes: Vec<_> = changes.iter().map(own).collect();
    patch(&Repository(task.spec.project), &changes, detail).await
}

/// The commits on a run's branch. A branch that is being rebuilt is refused, since applying it
/// would take out of the checkout what has not landed again yet.
fn landed(graph: &Graph, id: &RunId) -> Result<Vec<Landed>, ApiError> {
    let state = &graph.runs[id];
    if state.rewinding_from.is_some() || !state.relands.is_empty() {
        let first = state.relands.first().map(|it| label(graph.task(it.task)));
        return Err(ApiError::conflict(format!(
            "the run's branch is being rebuilt, and {} is not back on it yet; wait for the run, \
             resume it, or drop the task",
            first.unwrap_or("its work")
        )));
    }
    // A commit step has replaced the commits before it.
    let is_squash = |it: &tasks::Landed| graph.task(it.task).spec.kind == TaskKind::Commit;
    let first = state.landed.iter().rposition(is_squash).unwrap_or(0);
    let landed = state.landed[first..].iter().map(|landing| Landed {
        task: graph.task(landing.task).task_id.to_string(),
        commit: landing.change.to.to_string(),
    });
    Ok(landed.collect())
}

/// Each run that has unapplied work, with the commit that its branch is at.
fn unapplied_runs(graph: &Graph) -> Vec<(Run, CommitId)> {
    let unapplied = graph.runs.values().filter(|state| !state.run.applied);
    unapplied
        .filter_map(|state| Some((state.run.clone(), state.tip.clone()?)))
        .collect()
}

async fn mark_applied(graph: &LoadedGraph, run: &RunId, tip: &CommitId) -> Result<(), ApiError> {
    let marking = graph.commit(|graph| {
        // Work that has landed meanwhile is still to be applied.
        if graph.runs[run].tip.as_ref() != Some(tip) {
            return Ok(Vec::new());
        }
        Ok(vec![Entry::new(RunApplied::new(run))])
    });
    marking.await
}

async fn patch(
    repository: &Repository,
    changes: &[CommitRange],
    detail: Detail,
) -> Result<Patch, ApiError> {
    let mut diff = Vec::new();
    for CommitRange { from, to, .. } in changes.iter().filter(|_| detail == Detail::Lines) {
        diff.extend(repository.exact_patch(from, to).await?);
        if diff.len() > MAX_PATCH_BYTES {
            let limit = MAX_PATCH_BYTES >> 20;
            return Err(ApiError::new(
                code::TOO_LARGE,
                format!(
                    "the changes are larger than {limit} MiB; see them with `git diff {from} {to}`"
                ),
            ));
        }
    }
    let files = run_report::files(repository, changes).await?;
    let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
    let is_utf8 = str::from_utf8(&diff).is_ok();
    let base64 = (!is_utf8).then(|| BASE64_STANDARD.encode(&diff));
    let patch = Patch::new(String::from_utf8_lossy(&diff), paths);
    Ok(patch.files(files).base64(base64))
}
