//! The worker: a [`WorkOrder`] goes in, and a [`WorkOutcome`] comes out.
//!
//! The worker knows no task graph, no scheduler and no other attempt. Each order is one turn of the
//! attempt's session, in the attempt's worktree. An order may be sent again at any time: one that
//! was cut short finds its turn and goes on, and one that has ended gets its stored outcome.

mod agent;
mod calls;
mod conflicts;
mod context;
mod joining;
mod link;
mod outage;
mod outcome;
mod parts;
mod profile;
mod reading;
mod session;
mod trial;
mod validation;
mod worktrees;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use agentd_config::Config;
use agentd_core::ApiError;
use agentd_protocol::Method;
use agentd_protocol::id::{AttemptId, SessionId};
use agentd_protocol::work::{Work, WorkDone, WorkOrder, WorkOutcome, WorkRun, WorkSetup};
use agentd_store::{Receipt, Store};
use agentd_workspace::ignored::Sharing;
use serde::Serialize;
use tokio::sync::{Mutex, OwnedMutexGuard};

pub(crate) use self::calls::{GateQuestion, GateReply};
pub(crate) use self::context::ContextBuilder;
pub(crate) use self::link::{Link, Progress};
pub(crate) use self::outcome::NotDone;
use self::session::{AttemptSession, OrderStage};
pub(crate) use self::session::{SessionHandles, session_id};
pub(crate) use self::trial::{TrialCall, TrialRole};
pub(crate) use self::validation::{check_commits_exist, check_order};
pub(crate) use self::worktrees::Worktrees;
use crate::surroundings::Suspicion;
pub(crate) use crate::tools::STEP_AGENT;

/// Does work orders with this daemon's own agent loop. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Worker {
    pub(crate) sessions: SessionHandles,
    pub(crate) worktrees: Worktrees,
    context: ContextBuilder,
    config: Config,
    store: Store,
    /// A lock for each attempt that has an order under way.
    busy: Arc<parking_lot::Mutex<HashMap<AttemptId, Weak<Mutex<()>>>>>,
}

impl Worker {
    pub(crate) fn new(
        sessions: SessionHandles,
        worktrees: Worktrees,
        context: ContextBuilder,
        config: Config,
    ) -> Self {
        let store = sessions.store.clone();
        Self {
            sessions,
            worktrees,
            context,
            config,
            store,
            busy: Arc::default(),
        }
    }

    /// Does an order, once for each attempt and round.
    #[tracing::instrument(name = "order", skip_all, fields(round = order.round))]
    pub(crate) async fn work(&self, order: WorkOrder, link: Link) -> WorkOutcome {
        let _one_at_a_time = self.lock_attempt(&order.attempt_id).await;
        match self.work_once(&order, &link).await {
            Ok(outcome) => outcome,
            Err(error) => WorkOutcome::Unavailable {
                reason: error.message,
            },
        }
    }

    /// Asks a person in the attempt's session, where clients show the question beside its work.
    pub(crate) async fn ask(
        &self,
        attempt: &AttemptId,
        setup: &WorkSetup,
        question: GateQuestion,
        link: Link,
    ) -> Result<GateReply, NotDone> {
        let session = self.open(attempt, setup, calls::GATE_KEY, &link).await?;
        calls::ask(&session, question).await
    }

    async fn work_once(&self, order: &WorkOrder, link: &Link) -> Result<WorkOutcome, ApiError> {
        let session = session_id(&order.attempt_id);
        let scope = format!("{} {}", WorkRun::NAME, order.attempt_id);
        let round = order.round.to_string();
        let outcome = match self.store.earlier_result(&scope, &round).await? {
            Some(outcome) => outcome,
            None => {
                let outcome = match self.perform_unless_unavailable(order, link).await {
                    Ok(done) => WorkOutcome::Done(done),
                    Err(not_done) => not_done.into(),
                };
                if let WorkOutcome::Unavailable { .. } = outcome {
                    return Ok(outcome);
                }
                // A receipt's lock is shared with other requests, so it is taken only now.
                let save = |receipt| self.save(&session, outcome, receipt);
                self.store.once(&scope, Some(&round), save).await?
            }
        };
        // An order that timed out or was cancelled leaves its turn running. That turn is stopped
        // only now, so that a crash cannot turn a timeout into a cancellation.
        if !matches!(outcome, WorkOutcome::Done(_)) {
            self.sessions.halt(&session).await?;
        }
        Ok(outcome)
    }

    /// A failure is final, so it counts only while the surroundings work.
    async fn perform_unless_unavailable(
        &self,
        order: &WorkOrder,
        link: &Link,
    ) -> Result<WorkDone, NotDone> {
        let surroundings = outage::surroundings(self.config.paths(), &order.setup);
        let mut suspicion = Suspicion::default();
        loop {
            // Unboxed, each caller up to the scheduler would have this large future on its stack.
            let result = Box::pin(self.perform(order, link)).await;
            if let Err(NotDone::Error(_) | NotDone::Failed(_) | NotDone::GaveUp(_)) = result
                && let Some(outage) = surroundings.probe().await
            {
                return Err(NotDone::Unavailable(outage.message));
            }
            if !matches!(result, Err(NotDone::Error(_))) || !suspicion.allows_retry().await {
                return result;
            }
        }
    }

    async fn perform(&self, order: &WorkOrder, link: &Link) -> Result<WorkDone, NotDone> {
        let key = turn_key(order);
        let session = self
            .open(&order.attempt_id, &order.setup, &key, link)
            .await?;
        match &order.work {
            Work::Agent(work) => agent::run(&session, &self.context, work).await,
            Work::Check(work) => calls::run_check(&session, work).await,
            Work::Call(work) => {
                self.claim_turn(&session, order.round).await?;
                calls::run_call(&session, work).await
            }
            _ => Err(NotDone::failed("this kind of work needs a newer agentd")),
        }
    }

    /// A call's turn has a key without the round, so a second call would find the first's result.
    async fn claim_turn(&self, session: &AttemptSession<'_>, round: u32) -> Result<(), NotDone> {
        let scope = format!("{} {} turn", WorkRun::NAME, session.id);
        let save = |receipt| self.save(&session.id, round, receipt);
        if self.store.once(&scope, Some(session.key), save).await? != round {
            return Err(NotDone::failed(
                "an attempt makes one call and one probe at most",
            ));
        }
        Ok(())
    }

    /// Gets the attempt's worktree and session ready for the turn that has this key.
    async fn open<'a>(
        &'a self,
        attempt: &AttemptId,
        setup: &'a WorkSetup,
        key: &'a str,
        link: &'a Link,
    ) -> Result<AttemptSession<'a>, NotDone> {
        let id = session_id(attempt);
        let config = self.config.project(&setup.checkout).await;
        let stage = self.sessions.stage(&id, key).await?;
        let sharing = Sharing {
            config: &config,
            exec: &self.sessions.exec,
        };
        let worktree = self.worktrees.prepare(&id, setup, stage, sharing).await?;
        let (created, session_setup) = profile::new_session(&id, setup, worktree.as_ref(), &config);
        if stage != OrderStage::FirstOfAttempt && self.sessions.folder(&id).await? != created.cwd {
            return Err(NotDone::failed(
                "an attempt's orders must all name the same folder",
            ));
        }
        self.sessions.creator.create(created, session_setup).await?;
        Ok(AttemptSession {
            handles: &self.sessions,
            id,
            key,
            stage,
            setup,
            surroundings: outage::surroundings(self.config.paths(), setup),
            worktree,
            link,
        })
    }

    /// Keeps a result for as long as the attempt's session exists.
    async fn save<T: Serialize>(
        &self,
        session: &SessionId,
        result: T,
        receipt: Receipt,
    ) -> Result<T, ApiError> {
        let statement = receipt.statement(&session.into(), &result)?;
        self.store.write(statement.into_iter().collect()).await?;
        Ok(result)
    }

    async fn lock_attempt(&self, attempt: &AttemptId) -> OwnedMutexGuard<()> {
        let lock = {
            let mut busy = self.busy.lock();
            busy.retain(|_, lock| lock.strong_count() > 0);
            let lock = busy
                .get(attempt)
                .and_then(Weak::upgrade)
                .unwrap_or_default();
            busy.insert(attempt.clone(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}

/// The idempotency key by which an order finds its turn again. Sessions store these keys, so they
/// must never change.
fn turn_key(order: &WorkOrder) -> String {
    match &order.work {
        Work::Call(call) if call.probe => "done_if".to_owned(),
        Work::Call(_) => "act".to_owned(),
        _ => prompt_key(order.round),
    }
}

/// The key of the turn in which an agent does the order of this round.
pub(crate) fn prompt_key(round: u32) -> String {
    format!("attempt step {round}")
}
