//! Makes an assessment, records its answer, and cleans up after it. Each part is safe to repeat.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use agentd_core::ApiError;
use agentd_core::tasks::{Graph, LiveAssessment, Waiting};
use agentd_exec::with_git_env;
use agentd_protocol::EventKind;
use agentd_protocol::id::{AssessmentId, SessionId};
use agentd_protocol::proof::{
    AssessmentClosed, AssessmentFinished, AssessmentWaiting, CheckSpec, Subject,
};
use agentd_protocol::run::{Run, RunStatus};
use agentd_protocol::turn::{Check, Verdict};
use agentd_protocol::work::{WorkDone, WorkOrder};
use agentd_workspace::worktree;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Executor, RETRY_DELAY, assessor_orders, bug, inspecting};
use crate::session::Unapplied;
use crate::session::subagent::verdict;
use crate::surroundings::Suspicion;
use crate::tasks::loaded::LoadedGraph;
use crate::worker::{Link, NotDone};

/// An assessment with its run, as they were on disk when a part of it began.
struct Current<'a> {
    executor: &'a Executor,
    graph: &'a LoadedGraph,
    state: LiveAssessment,
    run: Run,
}

impl Executor {
    /// Takes an assessment to its end, unless it cannot go on for now.
    pub(in crate::tasks) async fn assess(self, graph: Arc<LoadedGraph>, id: AssessmentId) {
        let span = tracing::info_span!("assessment", %id);
        async {
            let assessing = AssertUnwindSafe(self.assess_to_end(&graph, &id)).catch_unwind();
            if let Err(error) = assessing.await.unwrap_or_else(|_| Err(bug())) {
                tracing::error!(%error, "the assessment cannot go on for now, and will try again");
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
        .instrument(span)
        .await;
    }

    async fn assess_to_end(&self, graph: &LoadedGraph, id: &AssessmentId) -> Result<(), ApiError> {
        let read = |graph: &Graph| {
            let state = graph.assessments.get(id)?.clone();
            let root = graph.root(&state.run).clone();
            Some((graph.run(&state.run).clone(), root, state))
        };
        let mut suspicion = Suspicion::default();
        while let Some((run, root, state)) = graph.read_committed(|it| Ok(read(it))).await? {
            let env = self.envs.for_git(&run.run_id, &root).await;
            let current = Current {
                executor: self,
                graph,
                state,
                run,
            };
            let next = current.next_part(&mut suspicion).boxed();
            with_git_env(env, &current.run.spec.cwd, next).await?;
        }
        Ok(())
    }
}

impl Current<'_> {
    async fn next_part(&self, suspicion: &mut Suspicion) -> Result<(), ApiError> {
        let surroundings = self.executor.surroundings(&self.run);
        let is_finished = self.state.is_finished;
        // Cleaning up is tried on a full disk too, since it makes room.
        let outage = if is_finished {
            surroundings.probe_folder().await
        } else {
            surroundings.glance().await
        };
        let failure = match outage {
            Some(outage) => NotDone::Unavailable(outage.message),
            None => {
                self.executor.recover(self.graph, &self.run.run_id).await;
                let result = if is_finished {
                    self.clean_up().await.map(|()| self.closed().into())
                } else {
                    self.find_out().await.map(EventKind::from)
                };
                match result {
                    Ok(event) => return self.graph.record(event).await,
                    Err(failure) => failure,
                }
            }
        };

        if let Some(outage) = surroundings.probe().await {
            return self.wait_out(outage.into()).await;
        }
        let obstacle = match failure {
            NotDone::Unavailable(reason) => return Err(ApiError::failed(reason)),
            NotDone::Error(_) if suspicion.allows_retry().await => return Ok(()),
            NotDone::Error(reason) | NotDone::GaveUp(reason) => reason,
            NotDone::Failed(failure) => failure.reason,
            NotDone::Interrupted | NotDone::Cancelled => "its check was cancelled".to_owned(),
        };
        if is_finished {
            tracing::error!("cannot clean up after an assessment: {obstacle}");
            return self.graph.record(self.closed()).await;
        }
        self.graph.record(self.finished().obstacle(obstacle)).await
    }

    async fn find_out(&self) -> Result<AssessmentFinished, NotDone> {
        let order = self
            .graph
            .read(|it| assessor_orders::order(it, &self.state));
        let Some(order) = order else {
            let inspecting = inspecting::inspect_run(self.graph, &self.run, &self.state.commit);
            return Ok(self.finished().inspection(inspecting.await?));
        };

        let done = self.send(order).await?;
        let check = match done.check {
            Some(check) if check.verdict == Verdict::Pass => check.output(""),
            Some(check) => check,
            None => {
                let missing = || NotDone::GaveUp("the verifier gave no verdict".to_owned());
                let verdict = verdict(&done.output).ok_or_else(missing)?;
                Check::new("verifier", verdict).output(done.output)
            }
        };
        Ok(self.finished().check(check))
    }

    /// Has the worker do the order, and records what it waits for meanwhile.
    async fn send(&self, order: WorkOrder) -> Result<WorkDone, NotDone> {
        let Executor { envs, worker, .. } = self.executor;
        let root = self
            .graph
            .read(|graph| graph.root(&self.run.run_id).clone());
        let env = envs.given(&self.run.run_id, &root).await;
        let cancel = CancellationToken::new();
        let (link, mut progress) = Link::new(env, cancel.clone());

        let relaying = async {
            while progress.changed().await.is_ok() {
                // The worker says nothing more while it waits, so a failed record is retried.
                loop {
                    let waiting = progress.borrow_and_update().waiting.clone();
                    match self.record_waiting(waiting).await {
                        Ok(()) => break,
                        Err(_) => tokio::time::sleep(RETRY_DELAY).await,
                    }
                }
            }
        };
        // The worker is told to stop and is never dropped, since it may be inside a git command.
        let cancelling = async {
            self.withdrawn().await;
            cancel.cancel();
            std::future::pending().await
        };
        let (outcome, ()) = tokio::select! {
            ended = async { tokio::join!(worker.work(order, link), relaying) } => ended,
            never = cancelling => never,
        };
        NotDone::check(outcome)
    }

    /// Waits until it is on disk that nobody needs the assessment any more.
    async fn withdrawn(&self) {
        let is_finished = |graph: &Graph| self.live(graph).is_none_or(|it| it.is_finished);
        loop {
            self.graph.until(is_finished).await;
            match self.graph.read_committed(|it| Ok(is_finished(it))).await {
                Ok(true) => return,
                _ => tokio::time::sleep(RETRY_DELAY).await,
            }
        }
    }

    async fn wait_out(&self, waiting: Waiting) -> Result<(), ApiError> {
        // The record stays until the assessment gets somewhere, so that the run sees one outage.
        self.record_waiting(Some(waiting)).await?;
        let is_cancelled = |it: &Graph| it.run(&self.run.run_id).status == RunStatus::Cancelling;
        tokio::select! {
            () = self.executor.until_surroundings_work(self.graph, &self.run) => Ok(()),
            () = self.withdrawn(), if !self.state.is_finished => Ok(()),
            // A cancel does not wait for the surroundings, and the worktree stays as it is.
            () = self.graph.until(is_cancelled), if self.state.is_finished => {
                self.executor.worker.sessions.halt(&self.session()).await?;
                self.graph.record(self.closed()).await
            }
        }
    }

    async fn record_waiting(&self, waiting: Option<Waiting>) -> Result<(), ApiError> {
        let is_news = |graph: &Graph| self.live(graph).is_some_and(|it| it.waiting != waiting);
        if !self.graph.read(is_news) {
            return Ok(());
        }
        let mut event = AssessmentWaiting::new(&self.run.run_id, &self.state.id);
        if let Some(waiting) = waiting {
            event = event
                .reason(waiting.reason)
                .asks(waiting.asks)
                .outage(waiting.outage);
        }
        self.graph.record(event).await
    }

    async fn clean_up(&self) -> Result<(), NotDone> {
        let Executor {
            worker, deleter, ..
        } = self.executor;
        let session = self.session();
        worker.sessions.halt(&session).await?;
        // A lane is the workflow's, and would go with a session that is deleted.
        if let Subject::Check(CheckSpec { lane: Some(_), .. }) = self.state.subject {
            return Ok(());
        }
        if let Some(name) = assessor_orders::worktree_name(&self.state, &self.run) {
            let checkout = &self.run.spec.cwd;
            let own = match self.state.subject {
                Subject::Check(_) => worker.worktrees.for_check(&session, checkout).await?,
                _ => worker.worktrees.named(&name, checkout).await?,
            };
            worktree::remove(&own).await?;
        }
        if worker.sessions.exists(&session).await? && !self.is_session_of_interest().await? {
            deleter.delete(&session, Unapplied::Drop).await?;
        }
        Ok(())
    }

    /// A run makes many checks, whose sessions would bury the others. One is kept only if it has
    /// something that the run's log lacks: a model's work, an approval, or a connection to a host.
    async fn is_session_of_interest(&self) -> Result<bool, ApiError> {
        if !matches!(self.state.subject, Subject::Check(_)) {
            return Ok(true);
        }
        let store = &self.executor.worker.sessions.store;
        let entries = store.all_entries(&(&self.session()).into()).await?;
        Ok(entries.iter().any(|entry| match &entry.kind {
            EventKind::ToolFinished(call) => !call.connections.is_empty(),
            other => matches!(other, EventKind::ApprovalAnswered(_)),
        }))
    }

    fn live<'a>(&self, graph: &'a Graph) -> Option<&'a LiveAssessment> {
        graph.assessments.get(&self.state.id)
    }

    fn session(&self) -> SessionId {
        self.state.id.as_str().into()
    }

    fn finished(&self) -> AssessmentFinished {
        AssessmentFinished::new(&self.run.run_id, &self.state.id)
    }

    fn closed(&self) -> AssessmentClosed {
        AssessmentClosed::new(&self.run.run_id, &self.state.id)
    }
}
