//! An attempt's session as the worker uses it: waiting for a turn against the attempt's clock, and
//! stopping everything that the session does.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::ApiError;
use agentd_core::tasks::Waiting;
use agentd_exec::Exec;
use agentd_protocol::agent::Worktree;
use agentd_protocol::id::{AttemptId, SessionId, TurnId};
use agentd_protocol::session::SessionStatus;
use agentd_protocol::turn::{TurnFinished, TurnStatus};
use agentd_protocol::work::{WorkDone, WorkSetup};
use agentd_protocol::{Event, EventKind, code};
use agentd_store::{SessionFilter, Store};
use agentd_text::headline;
use tokio::sync::broadcast::Receiver;
use tokio::time::Instant;

use super::link::Link;
use super::outcome::NotDone;
use crate::session::{Control, Creator, Inbox, Session, Sessions};
use crate::surroundings::Surroundings;
use crate::tools::jobs::Jobs;

/// No bulletin says that a subagent has reported, so an attempt that waits only for subagents
/// looks again this often.
const SUBAGENT_POLL: Duration = Duration::from_secs(1);
/// Nor does a bulletin say that a try after an outage has succeeded.
const OUTAGE_POLL: Duration = Duration::from_millis(250);

/// An attempt's session has the attempt's id.
pub(crate) fn session_id(attempt: &AttemptId) -> SessionId {
    attempt.as_str().into()
}

/// The parts of the daemon through which the worker drives sessions.
#[derive(Clone)]
pub(crate) struct SessionHandles {
    pub(crate) sessions: Sessions,
    pub(crate) creator: Creator,
    pub(crate) inbox: Inbox,
    pub(crate) control: Control,
    pub(crate) jobs: Jobs,
    pub(crate) exec: Exec,
    pub(crate) store: Store,
}

/// How far an order had come before it was sent this time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OrderStage {
    /// The attempt has no session yet.
    FirstOfAttempt,
    /// The session has done earlier orders, and has no turn for this one.
    NotBegun,
    /// The order has its turn, so the worktree may hold its work.
    Begun,
}

/// The session of an attempt, opened for one order.
pub(super) struct AttemptSession<'a> {
    pub(super) handles: &'a SessionHandles,
    pub(super) id: SessionId,
    /// The idempotency key of the order's turn.
    pub(super) key: &'a str,
    pub(super) stage: OrderStage,
    pub(super) setup: &'a WorkSetup,
    pub(super) surroundings: Surroundings,
    pub(super) worktree: Option<Worktree>,
    pub(super) link: &'a Link,
}

/// A turn's end, with the attempt's clock at that moment.
pub(super) struct TurnEnd {
    pub(super) finished: TurnFinished,
    pub(super) worked_ms: u64,
}

impl AttemptSession<'_> {
    /// Waits until a turn has ended and, if it completed, until the session and its subagents are
    /// idle. Fails when the attempt's time is used up.
    pub(super) async fn wait_for(&self, turn: &TurnId) -> Result<TurnEnd, NotDone> {
        self.wait_from(turn, self.setup.limits.worked_ms).await
    }

    /// Does the same for an order's further turn. `worked_ms` is the attempt's clock at its start.
    pub(super) async fn wait_from(
        &self,
        turn: &TurnId,
        worked_ms: u64,
    ) -> Result<TurnEnd, NotDone> {
        let SessionHandles {
            sessions, store, ..
        } = self.handles;
        let limit = Duration::from_secs(self.setup.limits.timeout);
        let mut worked = Duration::from_millis(worked_ms);
        // Subscribing comes first, so that nothing is missed between a look and the wait after it.
        let mut bulletins = store.bulletins();
        // The turn's lost time when the clock last ran, or `None` if the clock has stood still.
        let mut lost_before: Option<u64> = None;
        loop {
            let began = Instant::now();
            let lost = self.lost_ms().await?;
            if let Some(before) = lost_before.take() {
                let refund = Duration::from_millis(lost.saturating_sub(before));
                worked = worked.saturating_sub(refund);
            }
            let worked_ms = worked.as_millis() as u64;
            let finished = store.turn_end(&(&self.id).into(), turn).await?;
            let has_subagents = finished.is_some() && self.has_busy_subagents().await?;
            let status = sessions.summary(&self.id).await?.status;
            let waiting = self.waiting().await?;
            let journal = sessions.open(&self.id).await?.journal.clone();
            self.link.report_waiting(waiting.clone(), worked_ms);
            self.link
                .report_cuts(journal.read(|state| state.cut_warnings.clone()));

            let is_idle = status == SessionStatus::Idle && !has_subagents;
            if let Some(finished) = finished
                && (is_idle || finished.status != TurnStatus::Completed)
            {
                return Ok(TurnEnd {
                    finished,
                    worked_ms,
                });
            }

            // The clock stands still while the session waits for a person or for its surroundings.
            if let Some(waiting) = waiting {
                let bulletin = self.next_bulletin(&mut bulletins);
                if waiting.outage.is_none() || status == SessionStatus::Paused {
                    bulletin.await?;
                } else if let Ok(result) = tokio::time::timeout(OUTAGE_POLL, bulletin).await {
                    result?;
                }
                continue;
            }
            let left = limit.saturating_sub(worked);
            if left.is_zero() {
                let seconds = limit.as_secs();
                let output = sessions.open(&self.id).await?.agent_output.lock().clone();
                let output = output.map(|it| it.as_postscript()).unwrap_or_default();
                let stop = if output.is_empty() { "" } else { "." };
                return Err(NotDone::failed(format!(
                    "it used all of its {seconds} seconds{stop}{output}"
                )));
            }
            let timeout = if has_subagents {
                left.min(SUBAGENT_POLL)
            } else {
                left
            };
            let bulletin = tokio::time::timeout(timeout, self.next_bulletin(&mut bulletins));
            if let Ok(result) = bulletin.await {
                result?;
            }
            worked += began.elapsed();
            lost_before = Some(lost);
        }
    }

    async fn has_busy_subagents(&self) -> Result<bool, ApiError> {
        let busy = SessionFilter {
            parent: Some(&self.id),
            with_work: true,
            ..SessionFilter::default()
        };
        Ok(!self
            .handles
            .store
            .sessions()
            .list(busy, 1)
            .await?
            .is_empty())
    }

    /// What holds up the session or one of its subagents, if anything does.
    async fn waiting(&self) -> Result<Option<Waiting>, ApiError> {
        let mut approvals = self
            .handles
            .store
            .sessions()
            .approvals(Some(&self.id), 0, 1)
            .await?;
        if let Some((_, approval)) = approvals.pop() {
            let reason = headline(&approval.request.title, 200);
            return Ok(Some(Waiting {
                reason,
                asks: true,
                polls: false,
                outage: None,
            }));
        }
        let at_work = self.sessions_at_work().await?;
        if let Some(outage) = self.outage(&at_work).await {
            return Ok(Some(outage.into()));
        }
        // A subagent that has reached a limit waits for the user just as the session would.
        let pause = at_work.iter().find_map(|session| {
            let journal = &session.journal;
            journal.read(|state| state.turn.as_ref()?.paused.clone())
        });
        Ok(pause.map(|pause| Waiting {
            reason: pause.message,
            asks: false,
            polls: false,
            outage: pause.outage.map(|outage| outage.cause),
        }))
    }

    /// The session, and then its subagents that have work, at any depth.
    async fn sessions_at_work(&self) -> Result<Vec<Arc<Session>>, ApiError> {
        let mut sessions = Vec::new();
        let mut to_visit = vec![self.id.clone()];
        while let Some(id) = to_visit.pop() {
            let session = self.handles.sessions.open(&id).await?;
            let journal = &session.journal;
            if journal.read(|state| state.has_children) {
                let busy = SessionFilter {
                    parent: Some(&id),
                    with_work: true,
                    ..SessionFilter::default()
                };
                let children = self.handles.store.sessions().list(busy, u32::MAX).await?;
                to_visit.extend(children.into_iter().map(|child| child.session_id));
            }
            sessions.push(session);
        }
        Ok(sessions)
    }

    /// Waits for a bulletin that may concern the session, unless the order is cancelled.
    async fn next_bulletin(&self, bulletins: &mut Receiver<Arc<Event>>) -> Result<(), NotDone> {
        let relevant = async {
            // An error means that some bulletins were missed, and one of those may have mattered.
            while let Ok(event) = bulletins.recv().await {
                // Any approval or pause may be that of one of the session's subagents.
                let may_be_subagents = match &event.kind {
                    EventKind::ApprovalRequested(_) | EventKind::ApprovalAnswered(_) => true,
                    EventKind::StatusChanged(changed) => changed.parent_id.is_some(),
                    _ => false,
                };
                if may_be_subagents || event.session_id.as_ref() == Some(&self.id) {
                    return;
                }
            }
        };
        self.link
            .cancel
            .run_until_cancelled(relevant)
            .await
            .ok_or(NotDone::Cancelled)
    }
}

impl TurnEnd {
    /// The outcome of an order that this turn has done.
    pub(super) fn done(&self, output: impl Into<String>) -> WorkDone {
        let usage = self.finished.tree_usage.unwrap_or(self.finished.usage);
        WorkDone::new(output, usage, self.worked_ms)
    }
}

impl SessionHandles {
    pub(super) async fn stage(&self, id: &SessionId, key: &str) -> Result<OrderStage, ApiError> {
        if !self.exists(id).await? {
            Ok(OrderStage::FirstOfAttempt)
        } else if self.inbox.has_turn_with_key(id, key).await? {
            Ok(OrderStage::Begun)
        } else {
            Ok(OrderStage::NotBegun)
        }
    }

    /// The folder in which the session works.
    pub(super) async fn folder(&self, id: &SessionId) -> Result<PathBuf, ApiError> {
        let session = self.sessions.open(id).await?;
        Ok(session.journal.read(|state| state.cwd.clone()))
    }

    pub(crate) async fn exists(&self, id: &SessionId) -> Result<bool, ApiError> {
        Ok(self.store.last_seq(&id.into()).await? > 0)
    }

    /// Ends the session's turns, subagents and background commands. The session need not exist.
    pub(crate) async fn halt(&self, id: &SessionId) -> Result<(), ApiError> {
        match self.cancel_turns(id).await {
            Err(error) if error.code != code::NOT_FOUND => return Err(error),
            _ => self.stop_jobs(id).await,
        }
        Ok(())
    }

    pub(super) async fn stop_jobs(&self, id: &SessionId) {
        for job in self
            .jobs
            .running()
            .iter()
            .filter(|job| job.session_id == *id)
        {
            self.jobs.stop(job).await;
        }
    }

    async fn cancel_turns(&self, id: &SessionId) -> Result<(), ApiError> {
        while let Some(turn) = self.control.cancel(id, None).await? {
            self.sessions.outcome(id, &turn).await?;
        }
        Ok(())
    }
}
