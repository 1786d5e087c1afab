//! The `Work` action: sends an order to the worker, and records its outcome.

use agentd_core::ApiError;
use agentd_core::tasks::{AttemptGoal, Ending, stop_request};
use agentd_protocol::attempt::{AttemptCommitted, AttemptProbed};
use agentd_protocol::code;
use agentd_protocol::id::CommitId;
use agentd_protocol::work::{WorkDone, WorkFailure, WorkOrder};
use serde_json::Value;

use super::{CurrentAttempt, Executor, Stop, orders};
use crate::tasks::publishing::{hidden_push, pushes};
use crate::tasks::steps::CurrentStep;
use crate::worker::NotDone;

/// The exit code with which `done_if` says that the action has not taken effect.
const NO_EFFECT: i32 = 1;

impl Executor {
    pub(super) async fn work(
        &self,
        attempt: &CurrentAttempt,
        goal: AttemptGoal,
    ) -> Result<(), Stop> {
        let step = match attempt.task.spec.step {
            Some(_) => Some(CurrentStep::load(attempt)?),
            None => None,
        };
        let mut order = orders::for_goal(attempt, step.as_ref(), &goal)?;
        hidden_push::guard(attempt, &mut order, &self.config).await?;
        if let Some(step) = &step
            && let Some(wait) = step.definition().wait()
        {
            return self.poll(step, wait, order).await;
        }
        let _branch_stays = match (&step, &goal) {
            (Some(step), AttemptGoal::Task) => pushes::hold_to_approval(step, &self.config).await?,
            _ => None,
        };
        let done = match self.send(attempt, order).await? {
            Ok(done) => done,
            Err(not_done) if goal == AttemptGoal::Probe => {
                return after_probe(attempt, not_done).await;
            }
            Err(not_done) => return Err(stop_for(attempt, not_done)),
        };

        // A probe that succeeds has found the step done, and stands in for its work.
        if let (Some(step), AttemptGoal::Task | AttemptGoal::Probe) = (step, goal) {
            return step.record_work(done).await;
        }
        let answer = done.output;
        let committed =
            AttemptCommitted::new(&attempt.task.task_id, attempt.id(), answer, done.worked_ms);
        attempt
            .record(committed.commit(done.commit.as_ref().map(CommitId::to_string)))
            .await
    }

    async fn send(
        &self,
        attempt: &CurrentAttempt,
        order: WorkOrder,
    ) -> Result<Result<WorkDone, NotDone>, ApiError> {
        let outcome = self
            .with_link(attempt, |link| self.worker.work(order, link))
            .await?;
        Ok(NotDone::check(outcome))
    }
}

/// Acts on a `done_if` command that did not exit with 0.
async fn after_probe(attempt: &CurrentAttempt, not_done: NotDone) -> Result<(), Stop> {
    match not_done {
        NotDone::Failed(WorkFailure {
            exit_code: Some(NO_EFFECT),
            ..
        }) => {
            attempt
                .record(AttemptProbed::new(&attempt.task.task_id, attempt.id()))
                .await
        }
        // Acting now could do the action twice.
        NotDone::Failed(WorkFailure { reason, .. }) | NotDone::GaveUp(reason) => Err(Stop::failed(
            format!("it cannot be told whether an earlier try took effect: {reason}"),
        )),
        other => Err(stop_for(attempt, other)),
    }
}

/// What it means for the attempt that the worker did not get an order done.
pub(super) fn stop_for(attempt: &CurrentAttempt, not_done: NotDone) -> Stop {
    Stop::End(match not_done {
        NotDone::Unavailable(reason) => {
            return Stop::Unavailable(ApiError::new(code::STORAGE, reason));
        }
        NotDone::Error(reason) => return Stop::Error(ApiError::failed(reason)),
        NotDone::Failed(failure) => Ending::Failed {
            reason: failure.reason,
            output: failure.output.map(Value::from),
        },
        NotDone::GaveUp(reason) => Ending::blocked(reason),
        NotDone::Interrupted => Ending::Interrupted,
        NotDone::Cancelled => {
            let requested = attempt
                .graph
                .read(|graph| stop_request(graph, attempt.id()));
            requested.unwrap_or(Ending::Cancelled {
                reason: "its session was cancelled".into(),
            })
        }
    })
}
