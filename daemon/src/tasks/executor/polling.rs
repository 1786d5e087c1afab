//! The calls of a step that waits for an outside event. Each passes the tool pipeline in a session
//! that is deleted afterwards.

use agentd_core::{ApiError, blob_name};
use agentd_protocol::id::SessionId;
use agentd_protocol::work::{WorkOrder, WorkRole};
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::work::stop_for;
use super::{CurrentAttempt, Executor, Stop};
use crate::session::Unapplied;
use crate::tasks::steps::{CurrentStep, Polled, wait_for_event};
use crate::worker::{Link, NotDone};
use crate::workflows::Wait;

/// The shell's exit codes for a program that cannot be run or found, which no wait will change.
const NO_SUCH_PROGRAM: [Option<i32>; 2] = [Some(126), Some(127)];

impl Executor {
    /// Repeats the step's `order` until the wait is over, and records the last output.
    pub(super) async fn poll(
        &self,
        step: &CurrentStep<'_>,
        wait: &Wait,
        mut order: WorkOrder,
    ) -> Result<(), Stop> {
        let attempt = step.attempt;
        // What a push sends may change during the wait, and would not have been vetted.
        if !attempt.state.pushes.is_empty() {
            return Err(Stop::failed("a step that waits cannot push"));
        }
        order.attempt_id = session_of_polls(attempt).as_str().into();
        // Such a session takes no checkpoint, and must not ask the same question with each call.
        order.setup.role = WorkRole::Check;
        order.setup.rights.unattended = true;
        let call = || self.call_once(attempt, &order).boxed();
        wait_for_event(step, wait, &self.notifier, call).await
    }

    async fn call_once(&self, attempt: &CurrentAttempt, order: &WorkOrder) -> Result<Polled, Stop> {
        // A crash may have left the last call's session, with its stored outcome.
        self.delete_session_of_polls(attempt).await?;
        let env = self.envs.given(&attempt.run.run_id, &attempt.root).await;
        let cancel = CancellationToken::new();
        let (link, _progress) = Link::new(env, cancel.clone());
        // The worker is told to stop and is never dropped, as for any other order.
        let cancelling = async {
            attempt.stop_requested().await;
            cancel.cancel();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = self.worker.work(order.clone(), link) => outcome,
            never = cancelling => never,
        };
        self.delete_session_of_polls(attempt).await?;

        match NotDone::check(outcome) {
            Ok(done) => Ok(Ok(done.output.into())),
            Err(NotDone::Failed(failure)) if !NO_SUCH_PROGRAM.contains(&failure.exit_code) => {
                Ok(Err(failure))
            }
            Err(other) => Err(stop_for(attempt, other)),
        }
    }

    pub(super) async fn delete_session_of_polls(
        &self,
        attempt: &CurrentAttempt,
    ) -> Result<(), ApiError> {
        let session = session_of_polls(attempt);
        if self.worker.sessions.exists(&session).await? {
            self.worker.sessions.halt(&session).await?;
            self.deleter.delete(&session, Unapplied::Drop).await?;
        }
        Ok(())
    }
}

/// It is not the attempt's own session, which keeps the approval of the step's gate.
fn session_of_polls(attempt: &CurrentAttempt) -> SessionId {
    let id = attempt.id().as_str();
    let hash = blob_name(format!("polls of {id}").as_bytes());
    agentd_text::head(&hash, id.len()).into()
}
