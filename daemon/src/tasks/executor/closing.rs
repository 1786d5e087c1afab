//! The last two actions of an attempt: `Finish` records its outcome, and `Close` cleans up.

use std::path::PathBuf;

use agentd_core::tasks::{Cleanup, Ending, status};
use agentd_core::{ApiError, Entry};
use agentd_protocol::agent::Worktree;
use agentd_protocol::attempt::AttemptClosed;
use agentd_protocol::id::RunId;
use agentd_workspace::ignored::only_copies;
use agentd_workspace::{submodules, worktree};

use super::attempt::worktree_name;
use super::{CurrentAttempt, Executor, Stop, assessor_orders};
use crate::session::ignored_work;
use crate::surroundings::Suspicion;
use crate::tasks::loaded::LoadedGraph;
use crate::tasks::{branch, catch_up, steps};

impl Executor {
    pub(super) async fn finish(
        &self,
        attempt: &CurrentAttempt,
        ending: Ending,
    ) -> Result<(), ApiError> {
        let id = attempt.id();
        // A client that is told of a cancelled or failed task must find nothing of it running.
        if !matches!(ending, Ending::Completed { .. }) {
            self.worker.sessions.halt(&attempt.state.session).await?;
            steps::cancel_nested_run(attempt).await?;
        }

        let index = attempt.state.task;
        let recording = attempt.graph.commit(|graph| {
            let finished = ending.event(graph, id);
            tracing::info!(outcome = %finished.outcome, cause = ?finished.cause, "finished");
            let mut entries = vec![Entry::new(finished)];
            if let Some(change) = ending.task_change(graph, id) {
                // A step's failure policy is for its own work, and not for a repair.
                let step = graph
                    .step(index)
                    .filter(|_| attempt.state.follow_up.is_none());
                entries.extend(match step {
                    Some(_) => steps::apply_failure_policy(graph, &attempt.state, change),
                    None => status::change(graph, index, change),
                });
            }
            Ok(entries)
        });
        recording.await
    }

    pub(super) async fn close(
        &self,
        attempt: &CurrentAttempt,
        cleanup: Cleanup,
    ) -> Result<(), Stop> {
        self.worker.sessions.halt(&attempt.state.session).await?;
        if attempt.task.spec.step.is_some() {
            self.delete_session_of_polls(attempt).await?;
        }
        let kept = match self.clean_up_unless_outage(attempt, cleanup).await {
            // A cancel does not wait for the surroundings, and the worktree stays as it is.
            Err(Stop::Outage(_)) if attempt.graph.read(|graph| attempt.is_run_cancelled(graph)) => {
                self.existing_worktree(attempt).await
            }
            result => result?,
        };
        let closed = AttemptClosed::new(&attempt.task.task_id, attempt.id()).kept(kept);
        attempt.record(closed).await
    }

    /// This is tried on a full disk too, since removing a worktree makes room.
    async fn clean_up_unless_outage(
        &self,
        attempt: &CurrentAttempt,
        cleanup: Cleanup,
    ) -> Result<Option<Worktree>, Stop> {
        let surroundings = self.surroundings(&attempt.run);
        if let Some(outage) = surroundings.probe_folder().await {
            return Err(Stop::Outage(outage));
        }
        let mut suspicion = Suspicion::default();
        loop {
            let result = self.clean_up_worktree(attempt, cleanup).await;
            // A worktree is also kept when git cannot tell what it holds.
            if !matches!(result, Ok(None))
                && let Some(outage) = surroundings.probe().await
            {
                return Err(Stop::Outage(outage));
            }
            let error = match result {
                Ok(kept) => return Ok(kept),
                Err(error) => error,
            };
            if !suspicion.allows_retry().await {
                tracing::error!("cannot remove a worktree: {error:#}");
                return Ok(None);
            }
        }
    }

    pub(super) async fn existing_worktree(&self, attempt: &CurrentAttempt) -> Option<Worktree> {
        let name = attempt.worktree_name()?;
        let worktrees = &self.worker.worktrees;
        let worktree = worktrees.named(&name, &attempt.run.spec.cwd).await.ok()?;
        let exists = tokio::fs::try_exists(&worktree.path).await.ok()?;
        exists.then_some(worktree)
    }

    /// Records the landings that only a run's branch knows of, and clears the git locks and half-made
    /// worktrees that a killed daemon left. That is done once, as soon as the run's folder is there.
    /// The processes that held the locks have been ended.
    pub(in crate::tasks) async fn recover(&self, graph: &LoadedGraph, id: &RunId) {
        let mut unrecovered = graph.unrecovered.lock().await;
        if !unrecovered.contains(id) {
            return;
        }
        let run = graph.read(|graph| graph.run(id).clone());
        if self.surroundings(&run).probe_folder().await.is_some() {
            return;
        }
        unrecovered.remove(id);

        if let Err(error) = Box::pin(catch_up(&graph.journal, id)).await {
            tracing::error!(run = %id, "cannot compare a run with its branch: {error}");
        }
        let cleared = async {
            if let Ok(branch) = branch::of(&run) {
                branch.clear_locks().await?;
            }
            self.recover_worktrees(graph, id).await
        };
        if let Err(error) = cleared.await {
            tracing::error!("cannot clear what an earlier daemon left in a repository: {error:#}");
        }
    }

    async fn recover_worktrees(&self, graph: &LoadedGraph, id: &RunId) -> anyhow::Result<()> {
        let mut places = Vec::new();
        graph.read(|graph| {
            for attempt in graph.live_attempts(id) {
                let run = graph.run(&attempt.run);
                if let Some(name) = worktree_name(attempt, graph.task(attempt.task), run) {
                    places.push((name, run.spec.cwd.clone()));
                }
            }
            let run = graph.run(id);
            for assessment in graph.live_assessments(id) {
                let name = assessor_orders::worktree_name(assessment, run);
                places.extend(name.map(|name| (name, run.spec.cwd.clone())));
            }
        });
        for (name, checkout) in places {
            worktree::recover(&self.worker.worktrees.named(&name, &checkout).await?).await?;
        }
        Ok(())
    }

    /// Returns the worktree if it is kept for the sake of work that was not merged. When it cannot
    /// be told whether there is such work, the worktree is kept.
    async fn clean_up_worktree(
        &self,
        attempt: &CurrentAttempt,
        cleanup: Cleanup,
    ) -> anyhow::Result<Option<Worktree>> {
        let Some(name) = attempt.worktree_name() else {
            return Ok(None);
        };
        let worktree = self
            .worker
            .worktrees
            .named(&name, &attempt.run.spec.cwd)
            .await?;
        // No branch holds work in a submodule, whatever has become of the attempt.
        let with_work = submodules::with_work(&worktree).await;
        if !with_work.is_ok_and(|folders| folders.is_empty()) {
            return Ok(Some(worktree));
        }
        let message = &attempt.task.spec.title;
        let ignored = self.ignored_work(attempt, &worktree).await;
        if ignored.is_none_or(|files| !files.is_empty()) {
            return Ok(Some(worktree));
        }
        let is_kept = match cleanup {
            Cleanup::Remove => {
                worktree::remove(&worktree).await?;
                false
            }
            Cleanup::RemoveIfClean => !worktree::remove_if_applied(&worktree, message)
                .await
                .unwrap_or(false),
            Cleanup::Leave => false,
            Cleanup::LeaveAndReport => {
                // Without a session the attempt did no work, and the files are an earlier step's.
                let has_worked = self.worker.sessions.exists(&attempt.state.session).await?;
                has_worked && !is_clean(&worktree, message).await
            }
        };
        Ok(is_kept.then_some(worktree))
    }

    /// The files that git ignores and only the worktree has, unless that cannot be told.
    pub(super) async fn ignored_work(
        &self,
        attempt: &CurrentAttempt,
        worktree: &Worktree,
    ) -> Option<Vec<PathBuf>> {
        let handles = &self.worker.sessions;
        match handles.sessions.summary(&attempt.state.session).await {
            Ok(session) => ignored_work(&handles.store, &session, worktree).await.ok(),
            Err(_) => only_copies(worktree, Vec::new()).await.ok(),
        }
    }
}

async fn is_clean(worktree: &Worktree, message: &str) -> bool {
    worktree::unapplied(worktree, message)
        .await
        .is_ok_and(|paths| paths.is_empty())
}
