//! The loop of one loaded session: ask `next_step` what to do, perform that step, and ask again.
//!
//! The loop keeps no state of its own. Each step appends what happened to the session's log, so
//! after a crash the same loop resumes from there.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::{End, Entry, State, Step, next_step, outage};
use agentd_protocol::Time;
use agentd_protocol::id::TurnId;
use agentd_protocol::turn::{FailureCode, TurnResumed, TurnStarted};
use agentd_store::{Journal, StoreError};
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::recovery::{self, Interruption, STORE_RETRY_DELAY};
use super::session_envs::SessionEnvs;
use super::steps::{self, Steps};
use super::{Session, Sessions, hosts};
use crate::surroundings::Surroundings;

/// How long a session with nothing to do stays loaded, for the next prompt of a conversation.
const UNLOAD_DELAY: Duration = Duration::from_secs(3);
/// Timers stand still while the machine sleeps, so a long wait looks at the clock this often.
const MAX_SLEEP: Duration = Duration::from_secs(300);

/// What the loops of all sessions share.
pub(super) struct Runner {
    pub(super) sessions: Sessions,
    pub(super) envs: SessionEnvs,
    pub(super) steps: Steps,
}

/// Whether a session's loop goes on.
#[derive(PartialEq)]
enum Flow {
    Continue,
    Exit,
}

impl Runner {
    /// Runs a session until it is unloaded or the store closes. `loaded_through` is the `seq` of
    /// the session's last event when it was loaded, the events of its recovery included.
    pub(super) async fn run(self: Arc<Self>, session: Arc<Session>, loaded_through: u64) {
        let journal = &session.journal;
        // Until the record of a restart is on disk, a failed commit loses that record, and the
        // recovery from the failure must write it again.
        let mut interruption = match journal.sync_through(loaded_through).await {
            Ok(()) => Interruption::FailedCommit,
            Err(_) => Interruption::Restart,
        };
        // The model must hear of an undo before its next turn.
        if journal.read(|state| state.last_turn.is_some())
            && let Err(error) = Box::pin(self.steps.finisher.undo.recover(&session)).await
        {
            tracing::warn!(session = %session.id, "its checkpoints cannot be read: {error}");
        }
        if let Some(cwd) = journal.read(|state| state.turn.as_ref().map(|_| state.cwd.clone())) {
            self.steps.scopes.exec.tidy_up_after_crash(cwd).await;
        }
        let mut turn_span = TurnSpan::default();
        loop {
            if let Some(error) = journal.failure() {
                let store = self.sessions.store();
                let reloaded = recovery::reload(store, &session, &error, interruption).await;
                if reloaded.is_ok() {
                    interruption = Interruption::FailedCommit;
                }
                continue;
            }

            let (step, turn) = journal.read(|state| (next_step(state), current_turn(state)));
            let flow = match (step, turn) {
                (Step::Begin(queued), _) => {
                    begin_turn(journal, queued);
                    Flow::Continue
                }
                (Step::Wait(Some(until)), Some(turn)) => {
                    self.steps.scopes.exec.tidy_up_after(&session.id).await;
                    let span = turn_span.of(&session, &turn);
                    resume_at(journal, &turn, until).instrument(span).await;
                    Flow::Continue
                }
                (Step::Wait(_), _) | (_, None) => self.wait_or_unload(&session).await,
                (step, Some(turn)) => {
                    let span = turn_span.of(&session, &turn);
                    self.run_step(&session, &turn, step).instrument(span).await
                }
            };
            if flow == Flow::Exit {
                return;
            }
        }
    }

    /// Performs one step. A step that panics or meets an unexpected error fails its turn, unless
    /// the daemon's surroundings are to blame.
    async fn run_step(&self, session: &Session, turn: &TurnId, step: Step) -> Flow {
        let journal = &session.journal;
        let perform = AssertUnwindSafe(self.perform_with_cancellation(session, turn, step));
        let why = match perform.catch_unwind().await {
            Ok(Ok(())) => return Flow::Continue,
            Ok(Err(StoreError::Closed)) => return Flow::Exit,
            // The loop reloads the journal, and the step is taken again.
            Ok(Err(_)) if journal.failure().is_some() => return Flow::Continue,
            Ok(Err(error)) => error.to_string(),
            Err(_panic) => {
                "The turn met a bug in agentd; `agentctl daemon logs` has the details.".to_owned()
            }
        };

        let surroundings = Surroundings::of_daemon(&self.steps.scopes.paths);
        if let Some(found) = surroundings.probe().await
            && journal.read(outage::is_patient)
        {
            let paused = journal.read(|state| outage::pause(state, found, None, Time::now()));
            journal.append(Entry::in_turn(turn, paused));
            return Flow::Continue;
        }

        tracing::debug!("aborting the turn after an internal error");
        steps::abort(session, turn, End::Failed(FailureCode::Internal, why)).await;
        // The failed step may be the report to the parent, which would be tried again at once.
        if journal.read(|state| state.unreported.is_some()) {
            tokio::time::sleep(STORE_RETRY_DELAY).await;
        }
        Flow::Continue
    }

    /// Performs a step with a token that fires when the turn is cancelled or a commit fails.
    async fn perform_with_cancellation(
        &self,
        session: &Session,
        turn: &TurnId,
        step: Step,
    ) -> Result<(), StoreError> {
        let journal = &session.journal;
        let cancel = CancellationToken::new();
        let is_cancelling = |state: &State| state.turn.as_ref().is_some_and(|turn| turn.cancelling);
        let watch = async {
            while journal.failure().is_none() && !journal.read(is_cancelling) {
                journal.changed().await;
            }
            cancel.cancel();
            // The step decides when it ends.
            std::future::pending().await
        };
        let checkout = journal.read(State::listed_under);
        let performing = self.steps.perform(session, turn, step, &cancel).boxed();
        tokio::select! {
            result = self.envs.with_git(&session.id, None, &checkout, performing) => result,
            never = watch => never,
        }
    }

    /// Waits for the session's next event, and unloads the session if none comes soon.
    async fn wait_or_unload(&self, session: &Arc<Session>) -> Flow {
        let journal = &session.journal;
        self.steps.scopes.exec.tidy_up_after(&session.id).await;
        if hosts::release(&self.sessions, session).await {
            return Flow::Continue;
        }
        self.envs.release_if_idle(session).await;
        let seq = journal.read(|state| state.seq);
        if journal.read(|state| state.running_jobs().next().is_some()) {
            journal.changed().await;
            return Flow::Continue;
        }

        let woken = tokio::time::timeout(UNLOAD_DELAY, journal.changed()).await;
        if woken.is_ok() || journal.sync().await.is_err() {
            return Flow::Continue;
        }
        let is_idle = |state: &State| state.seq == seq && next_step(state) == Step::Wait(None);
        if self.sessions.unload(session, || journal.read(is_idle)) {
            Flow::Exit
        } else {
            Flow::Continue
        }
    }
}

/// The turn that the next step belongs to: the running turn, or else an ended turn that is still to
/// be reported to the parent.
fn current_turn(state: &State) -> Option<TurnId> {
    let running = state.turn.as_ref().map(|turn| &turn.id);
    running.or(state.unreported.as_ref()).cloned()
}

/// Starts the queued turn, or a new turn if a notice woke the session.
fn begin_turn(journal: &Journal<State>, queued: Option<TurnId>) {
    _ = journal.transact(|state| {
        // The prompt may have been withdrawn since `next_step` saw it.
        if next_step(state) != Step::Begin(queued.clone()) {
            return Err(());
        }
        let turn = queued.unwrap_or_else(TurnId::generate);
        Ok((Entry::in_turn(&turn, TurnStarted::new()).into(), ()))
    });
}

/// Resumes a paused turn if its time has come. Otherwise waits for that time or for an event.
async fn resume_at(journal: &Journal<State>, turn: &TurnId, until: Time) {
    match u64::try_from(until.unix_millis() - Time::now().unix_millis()) {
        Ok(millis @ 1..) => {
            let timeout = Duration::from_millis(millis).min(MAX_SLEEP);
            _ = tokio::time::timeout(timeout, journal.changed()).await;
        }
        _ => {
            tracing::debug!("the pause is over");
            journal.append(Entry::in_turn(turn, TurnResumed::new()));
        }
    }
}

/// The tracing span of the latest turn, kept so that all the steps of a turn share one span.
#[derive(Default)]
struct TurnSpan(Option<(TurnId, Span)>);

impl TurnSpan {
    fn of(&mut self, session: &Session, turn: &TurnId) -> Span {
        if let Some((latest, span)) = &self.0
            && latest == turn
        {
            return span.clone();
        }
        let span = tracing::info_span!("turn", session = %session.id, %turn);
        self.0 = Some((turn.clone(), span.clone()));
        span
    }
}
