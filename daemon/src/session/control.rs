//! Controls turns that are already queued or running: cancels them, resumes them, and answers their
//! approvals. Each request is on disk before it is acknowledged, and the runner then acts on it.

use agentd_core::{ApiError, Entry, State, within};
use agentd_protocol::Env;
use agentd_protocol::approval::{ApprovalAnswer, ApprovalAnswered, Decision, SessionOffer};
use agentd_protocol::id::{ApprovalId, SessionId, TurnId};
use agentd_protocol::message::Usage;
use agentd_protocol::session::{SessionStatus, SessionUpdated};
use agentd_protocol::turn::{PauseReason, TurnCancelling, TurnFinished, TurnResumed, TurnStatus};
use agentd_store::Batch;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::inbox::MAX_REMARK_BYTES;
use super::session_envs::SessionEnvs;
use super::{Sessions, hosts, limits, tree};
use crate::tools::jobs::Jobs;

/// Cancels and resumes turns, and answers approvals. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Control {
    pub(super) sessions: Sessions,
    pub(super) envs: SessionEnvs,
    pub(super) jobs: Jobs,
}

impl Control {
    /// Cancels a running turn or withdraws a queued turn, and returns the turn that it affected.
    /// Without `turn` it acts on the current turn, and also stops the session's subagents.
    pub(crate) async fn cancel(
        &self,
        id: &SessionId,
        turn: Option<TurnId>,
    ) -> Result<Option<TurnId>, ApiError> {
        let session = self.sessions.open(id).await?;
        let (commit, cancelled) = session
            .journal
            .transact(|state| Ok::<_, ApiError>(cancellation(state, turn.as_ref())))?;
        commit.wait().await?;

        match &turn {
            None => {
                self.stop_children(id).await?;
                // A user's own jobs, such as a dev server, outlast a cancel. A subagent's jobs
                // would only wake it again.
                if session.journal.read(|state| state.parent.is_some()) {
                    self.stop_jobs(id).await;
                }
            }
            // A turn that has already ended is no error, but a turn that never existed is.
            Some(turn) if cancelled.is_none() => {
                let stream = session.journal.stream();
                if self
                    .sessions
                    .store()
                    .turn_end(stream, turn)
                    .await?
                    .is_none()
                {
                    return Err(ApiError::not_found(format!(
                        "session {id} has no turn {turn}"
                    )));
                }
            }
            Some(_) => {}
        }
        Ok(cancelled)
    }

    /// Resumes the paused turns of a session and of its subagents, and returns the first of them.
    /// `max_cost` sets a new budget for the turn at the root of the session's tree.
    pub(crate) async fn resume(
        &self,
        id: &SessionId,
        max_cost: Option<f64>,
        env: Option<Env>,
    ) -> Result<Option<TurnId>, ApiError> {
        check_cost(max_cost)?;
        let root = tree::open_root(&self.sessions, id).await?;
        let mut top = self.sessions.open(id).await?;
        // A limit holds up the whole tree, whichever of its sessions the user has named.
        if top.journal.read(limits::reached).is_some() {
            top = root.clone();
        }
        let subagents = limits::paused_subagents(&self.sessions, &top.id).await?;
        let more_calls = subagents
            .iter()
            .chain([&top])
            .any(|session| session.journal.read(limits::reached) == Some(PauseReason::Calls));
        if max_cost.is_some() || more_calls {
            let raised = SessionUpdated::new()
                .max_cost(max_cost)
                .more_calls(more_calls);
            root.journal.append(Entry::new(raised)).wait().await?;
        }

        let mut first = self.resume_one(&top.id, env.clone()).await?;
        for subagent in subagents {
            let resumed = self.resume_one(&subagent.id, env.clone()).await?;
            first = first.or(resumed);
        }
        Ok(first)
    }

    /// Records the user's answer to an approval. Only the first answer counts.
    pub(crate) async fn answer(&self, params: ApprovalAnswer) -> Result<(), ApiError> {
        let approval = &params.approval_id;
        let message_bytes = params.message.as_ref().map_or(0, String::len);
        within("the message", message_bytes, MAX_REMARK_BYTES, "bytes")?;
        let Some(id) = self
            .sessions
            .store()
            .sessions()
            .approval_session(approval)
            .await?
        else {
            return Err(ApiError::not_found(format!(
                "there is no approval {approval}; `agentctl approval list` shows them"
            )));
        };
        let session = self.sessions.open(&id).await?;
        self.envs.update(&id, params.env)?;
        self.envs.save_if_busy(&session).await?;
        if params.decision == Decision::Session
            && let Some(offer) = session.journal.read(|state| open_offer(state, approval))
        {
            // The rules come first, so that the call after this one already has them. The user
            // knows a subagent's requests as those of the session at the top.
            let root = tree::open_root(&self.sessions, &id).await?;
            let gained = Entry::new(SessionUpdated::new().allow(offer.rules));
            root.journal.append(gained).wait().await?;
        }

        let statements =
            hosts::approved_by(&self.sessions, &session, approval, params.decision).await?;
        let approves_hosts = !statements.is_empty();
        let answered = ApprovalAnswered::new(approval, params.decision).message(params.message);
        let recorded = session.journal.transact(|state| {
            let turn = turn_waiting_for(state, approval).ok_or(())?;
            let entries = vec![Entry::in_turn(turn, answered.clone())];
            Ok((
                Batch {
                    entries,
                    statements,
                },
                state.parent.clone(),
            ))
        });
        let (commit, parent) = match recorded {
            Ok(recorded) => recorded,
            Err(()) => {
                // An earlier answer counts only if it reached the disk.
                session.journal.sync().await?;
                return Err(ApiError::conflict("this approval is already answered"));
            }
        };
        commit.wait().await?;
        tree::announce_to_ancestors(&self.sessions, parent, answered.into()).await;
        if approves_hosts && let Err(error) = hosts::release_waiting(&self.sessions).await {
            tracing::warn!("other requests for the same hosts go on waiting: {error}");
        }
        Ok(())
    }

    /// Cancels all the turns of a subagent, and with them the work of the subagents below it.
    /// The future is boxed because `cancel` calls back here.
    pub(super) fn stop_subagent<'a>(
        &'a self,
        id: &'a SessionId,
    ) -> BoxFuture<'a, Result<(), ApiError>> {
        async move {
            let session = self.sessions.open(id).await?;
            let queued: Vec<TurnId> = session
                .journal
                .read(|state| state.inbox.turns().cloned().collect());
            // The last turn goes first, so that none starts because the turn before it went.
            for turn in queued.into_iter().rev() {
                self.cancel(id, Some(turn)).await?;
            }
            self.cancel(id, None).await?;
            Ok(())
        }
        .boxed()
    }

    /// Stops every subagent below a session that has a turn or a job under way.
    pub(super) async fn stop_children(&self, id: &SessionId) -> Result<(), ApiError> {
        for child in tree::children(self.sessions.store(), id).await? {
            if child.status == SessionStatus::Idle && child.running_jobs == 0 {
                Box::pin(self.stop_children(&child.session_id)).await?;
            } else {
                self.stop_subagent(&child.session_id).await?;
            }
        }
        Ok(())
    }

    async fn stop_jobs(&self, id: &SessionId) {
        for job in self.jobs.running() {
            if job.session_id == *id {
                self.jobs.stop(&job).await;
            }
        }
    }

    async fn resume_one(
        &self,
        id: &SessionId,
        env: Option<Env>,
    ) -> Result<Option<TurnId>, ApiError> {
        let session = self.sessions.open(id).await?;
        self.envs.update(id, env)?;
        self.envs.save_if_busy(&session).await?;
        let (commit, turn) = session.journal.transact(|state| {
            let Some(entry) = resume_entry(state) else {
                return Ok::<_, ApiError>((Batch::default(), None));
            };
            let turn = entry.turn.clone();
            Ok((entry.into(), turn))
        })?;
        commit.wait().await?;
        if let Some(turn) = &turn {
            tracing::debug!(session = %id, %turn, "resumed on request");
        }
        Ok(turn)
    }
}

/// What to append to cancel the named turn or else the current turn, and the turn that it affects.
fn cancellation(state: &State, named: Option<&TurnId>) -> (Batch, Option<TurnId>) {
    let running = state.turn.as_ref();
    // A turn that is acknowledged but has not started yet counts as the current turn.
    let current = running.map(|turn| &turn.id).or(state.inbox.turns().next());
    let Some(target) = named.or(current) else {
        return (Batch::default(), None);
    };
    let batch = match running.filter(|running| running.id == *target) {
        Some(running) if running.cancelling => Batch::default(),
        Some(_) => Entry::in_turn(target, TurnCancelling::new()).into(),
        None if state.inbox.turns().any(|queued| queued == target) => {
            let withdrawn = TurnFinished::new(TurnStatus::Cancelled, "", Usage::default(), []);
            Entry::in_turn(target, withdrawn).into()
        }
        None => return (Batch::default(), None),
    };
    (batch, Some(target.clone()))
}

/// The entry that resumes the running turn, if that turn is paused.
pub(super) fn resume_entry(state: &State) -> Option<Entry> {
    let paused = state.turn.as_ref().filter(|turn| turn.paused.is_some())?;
    Some(Entry::in_turn(&paused.id, TurnResumed::new()))
}

fn turn_waiting_for<'a>(state: &'a State, approval: &ApprovalId) -> Option<&'a TurnId> {
    let turn = state.turn.as_ref()?;
    turn.pending_approvals()
        .any(|request| request.approval_id == *approval)
        .then_some(&turn.id)
}

/// What an approval offers for the session, if the approval still waits.
fn open_offer(state: &State, approval: &ApprovalId) -> Option<SessionOffer> {
    let mut pending = state.turn.as_ref()?.pending_approvals();
    let request = pending.find(|request| request.approval_id == *approval)?;
    request.for_session.clone()
}

pub(super) fn check_cost(dollars: Option<f64>) -> Result<(), ApiError> {
    if dollars.is_some_and(|dollars| dollars < 0.0) {
        return Err(ApiError::invalid("maxCost must be 0 or more dollars"));
    }
    Ok(())
}
