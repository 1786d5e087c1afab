//! The executor: asks `next_action` what an attempt does next, does it, and records what happened.
//!
//! It keeps no state between two actions, and each action is safe to repeat. So after a crash it
//! simply asks again.

mod assessor;
mod assessor_orders;
mod attempt;
mod closing;
mod gate;
mod gate_preview;
mod inspecting;
mod landing;
mod link;
pub(super) mod orders;
mod outage;
mod polling;
mod work;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use agentd_config::Config;
use agentd_core::tasks::{Action, Ending, Graph, Stage, next_action};
use agentd_core::{ApiError, Entry};
use agentd_exec::with_git_env;
use agentd_protocol::attempt::{AttemptBased, AttemptQueued};
use agentd_protocol::id::{AttemptId, CommitId};
use futures_util::FutureExt;
use tracing::Instrument;

pub(super) use self::attempt::{CurrentAttempt, Stop};
use super::envs::RunEnvs;
use super::loaded::LoadedGraph;
use super::{RunNotifier, branch, steps};
use crate::session::Deleter;
use crate::surroundings::Suspicion;
use crate::worker::Worker;

/// How long to wait before trying again when the database has failed, as on a full disk.
pub(super) const RETRY_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Executor {
    pub(crate) worker: Worker,
    pub(crate) config: Config,
    pub(crate) envs: RunEnvs,
    pub(crate) deleter: Deleter,
    pub(crate) notifier: RunNotifier,
}

impl Executor {
    /// Performs an attempt's actions until it is closed, has to wait, or cannot go on for now.
    pub(super) async fn execute(self, graph: Arc<LoadedGraph>, id: AttemptId) {
        let span = attempt::span(&graph, &id);
        async {
            // The runtime panics when it needs a thread and none can start.
            let performing = AssertUnwindSafe(self.perform_all(&graph, &id)).catch_unwind();
            if let Err(error) = performing.await.unwrap_or_else(|_| Err(bug())) {
                tracing::error!(%error, "the attempt cannot go on for now, and will try again");
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
        .instrument(span)
        .await;
    }

    async fn perform_all(&self, graph: &Arc<LoadedGraph>, id: &AttemptId) -> Result<(), ApiError> {
        let mut suspicion = Suspicion::default();
        while let Some((attempt, action)) = CurrentAttempt::with_next_action(graph, id).await? {
            tracing::debug!(round = attempt.state.round, %action, "next action");
            let ending = match action {
                Action::Wait => break,
                Action::Finish(ending) => Some(ending),
                action => match self.perform_or_fail(&attempt, action).await {
                    Ok(()) => {
                        suspicion = Suspicion::default();
                        if attempt.is_in_outage() {
                            attempt.record_waiting(None).await?;
                        }
                        None
                    }
                    Err(stop) => self.ending_for(&attempt, stop, &mut suspicion).await?,
                },
            };
            if let Some(ending) = ending {
                self.finish(&attempt, ending).await?;
            }
        }
        Ok(())
    }

    /// Decides what an action that stopped means for the attempt. `None` has the action repeated.
    async fn ending_for(
        &self,
        attempt: &CurrentAttempt,
        stop: Stop,
        suspicion: &mut Suspicion,
    ) -> Result<Option<Ending>, ApiError> {
        if let Stop::Unavailable(_) | Stop::Error(_) = stop
            && let Some(outage) = self.surroundings(&attempt.run).probe().await
        {
            return self.wait_out(attempt, outage).await;
        }
        match stop {
            Stop::End(ending) => Ok(Some(ending)),
            Stop::Outage(outage) => self.wait_out(attempt, outage).await,
            Stop::Unavailable(error) => Err(error),
            Stop::Error(error) if attempt.state.stage == Stage::Finished => Err(error),
            Stop::Error(_) if suspicion.allows_retry().await => Ok(None),
            Stop::Error(error) => Ok(Some(Ending::failed(error.message))),
        }
    }

    /// A bug fails one attempt. It must not leave its run open for ever.
    async fn perform_or_fail(&self, attempt: &CurrentAttempt, action: Action) -> Result<(), Stop> {
        if let Some(outage) = self.outage_before(attempt, &action).await {
            return Err(Stop::Outage(outage));
        }
        self.recover(&attempt.graph, &attempt.run.run_id).await;
        // That may have found the task on the branch already.
        let stage = |graph: &Graph| Some(graph.live.get(attempt.id())?.stage.clone());
        if attempt.graph.read(stage).as_ref() != Some(&attempt.state.stage) {
            return Ok(());
        }
        let env = self.envs.for_git(&attempt.run.run_id, &attempt.root).await;
        let performing = self.perform(attempt, action).boxed();
        let performing = with_git_env(env, &attempt.run.spec.cwd, performing);
        let result = AssertUnwindSafe(performing).catch_unwind().await;
        result.unwrap_or_else(|_| Err(Stop::Error(bug())))
    }

    async fn perform(&self, attempt: &CurrentAttempt, action: Action) -> Result<(), Stop> {
        match action {
            Action::Start => start(attempt).await,
            Action::Expand => steps::expand(attempt, &self.config, &self.notifier).await,
            Action::Ask(question) => {
                steps::skip_needless_gate(attempt)?;
                self.ask(attempt, question).await
            }
            Action::Work(goal) => self.work(attempt, goal).await,
            Action::Inspect => self.inspect(attempt).await,
            Action::Judge(_) | Action::Enqueue => record_decision(attempt).await,
            Action::FormBatch(queued) => landing::form(attempt, &queued, &self.config).await,
            Action::Land(moves) => landing::land(attempt, moves, &self.config).await,
            Action::ConfirmLanding { from, to } => landing::confirm(attempt, from, to).await,
            Action::Finish(ending) => Err(Stop::End(ending)),
            Action::Close(cleanup) => self.close(attempt, cleanup).await,
            Action::Wait => Ok(()),
        }
    }
}

fn bug() -> ApiError {
    ApiError::failed("the attempt met a bug in agentd; `agentctl daemon logs` has the details")
}

async fn start(attempt: &CurrentAttempt) -> Result<(), Stop> {
    let tip = branch::tip(&attempt.graph, &attempt.run.run_id).await?;
    let tip = tip.as_ref().map(CommitId::to_string);
    let based = AttemptBased::new(&attempt.task.task_id, attempt.id());
    attempt.record(based.onto(tip.clone()).commit(tip)).await
}

/// Records a decision that needs nothing but the graph. It is made again as it is recorded, since
/// another attempt or an assessment may have moved on meanwhile.
async fn record_decision(attempt: &CurrentAttempt) -> Result<(), Stop> {
    let id = attempt.id();
    let committed = attempt.graph.commit(|graph| {
        Ok(match next_action(graph, id) {
            Action::Judge(judgement) => judgement.entries(graph, &graph.live[id]),
            Action::Enqueue => vec![Entry::new(AttemptQueued::new(&attempt.task.task_id, id))],
            _ => Vec::new(),
        })
    });
    Ok(committed.await?)
}
