//! A session's history: forks and rewinds here, export and import in `transfer`, and deletion in
//! `delete`. Neither a fork nor a rewind rewrites the session's log.

mod delete;
mod transfer;

use agentd_core::{ApiError, State};
use agentd_protocol::Method;
use agentd_protocol::history::{RewindScope, Rewound, SessionFork, SessionRewind};
use agentd_protocol::id::{SessionId, TurnId};
use agentd_protocol::session::{NewSession, SessionCreated};
use agentd_store::{Receipt, StartedTurn};

pub(crate) use self::delete::{Deleter, Unapplied};
pub(crate) use self::transfer::Transfer;
use super::create::ForkOrigin;
use super::undo::{RestoreOptions, Selection};
use super::{Creator, SessionSetup, Sessions, Undo, tree};

/// Forks and rewinds sessions. Cheap to clone.
#[derive(Clone)]
pub(crate) struct History {
    pub(super) sessions: Sessions,
    pub(super) creator: Creator,
    pub(super) undo: Undo,
}

impl History {
    /// Creates a session that starts with a copy of another session's events: all of them, or those
    /// before a turn. The fork of a session in a worktree gets a worktree of its own.
    pub(crate) async fn fork(&self, params: SessionFork) -> Result<NewSession, ApiError> {
        let key = params.idempotency_key.clone();
        let carry_out = |receipt| self.fork_once(params, receipt);
        self.sessions
            .store()
            .once(SessionFork::NAME, key.as_deref(), carry_out)
            .await
    }

    async fn fork_once(
        &self,
        params: SessionFork,
        receipt: Receipt,
    ) -> Result<NewSession, ApiError> {
        let original = self.sessions.open(&params.session_id).await?;
        let journal = &original.journal;
        let (parent, mode) = journal.read(|state| (state.parent.clone(), state.mode));
        let limits = tree::inherited_limits(&self.sessions, parent, mode).await;
        let (created, last_seq) = journal.read(|state| {
            let default_title = || format!("{} (fork)", state.title);
            let created = SessionCreated::new(state.listed_under(), state.mode)
                .model(state.model.clone())
                .effort(state.effort)
                // The copied events need not say this: the original may have become local-only
                // after them, or through its parent.
                .local_only(state.local_only || limits.local_only)
                .title(params.title.unwrap_or_else(default_title));
            (created, state.seq)
        });
        let through = match &params.before_turn_id {
            Some(turn) => self.find_turn(&original.id, turn).await?.seq - 1,
            None => last_seq,
        };

        // A fork copies only committed events.
        journal.sync().await?;
        let origin = ForkOrigin {
            worktree: journal.read(|state| state.worktree.clone()),
            keeps_skills: true,
            ..ForkOrigin::session(&original.id, through)
        };
        let id = SessionId::generate();
        let result = NewSession::new(&id);
        let setup = SessionSetup {
            in_worktree: origin.worktree.is_some(),
            fork_of: Some(origin),
            statements: Vec::from_iter(receipt.statement(&(&id).into(), &result)?),
            ..SessionSetup::new(id)
        };
        let checkout = created.cwd.clone();
        let creating = self.creator.create(created, setup);
        let envs = &self.creator.envs;
        envs.with_git(&original.id, params.env, &checkout, creating)
            .await?;
        Ok(result)
    }

    /// Takes a session's files, its conversation or both back to before a turn. Without a turn, the
    /// turn of the last prompt is meant.
    pub(crate) async fn rewind(&self, params: SessionRewind) -> Result<Rewound, ApiError> {
        let session = self.sessions.open(&params.session_id).await?;
        let journal = &session.journal;
        let _no_new_prompt = session.queue_lock.lock().await;
        journal.read(require_idle)?;
        let last_prompted = journal.read(|state| state.conversation.request_turn.clone());
        let Some(prefix) = params.turn_id.or(last_prompted) else {
            return Err(ApiError::conflict("there is no turn to go back over"));
        };
        let turn = self.find_turn(&session.id, &prefix).await?;

        // The files go first, so that a conflict there leaves the conversation as it is too.
        let mut rewound = Rewound::new(&turn.id);
        if params.scope != RewindScope::Conversation {
            let options = RestoreOptions {
                force: params.force,
                ..RestoreOptions::default()
            };
            let turns = Selection::Since(turn.id);
            rewound.files = Some(self.undo.restore(&session.id, turns, options).await?);
        }
        if params.scope != RewindScope::Files {
            journal.rewind(turn.seq - 1, require_idle).await?;
        }
        Ok(rewound)
    }

    async fn find_turn(&self, id: &SessionId, prefix: &TurnId) -> Result<StartedTurn, ApiError> {
        let mut turns = self.sessions.store().turns(&id.into()).await?;
        let position = position_of(&turns, prefix)?;
        Ok(turns.swap_remove(position))
    }
}

fn require_idle(state: &State) -> Result<(), ApiError> {
    if state.turn.is_some() || state.inbox.wakes() {
        return Err(ApiError::conflict(
            "a turn is running or queued: wait for it, or end it with `agentctl session cancel`",
        ));
    }
    Ok(())
}

/// The index of the only turn whose id starts with `prefix`.
pub(super) fn position_of(turns: &[StartedTurn], prefix: &TurnId) -> Result<usize, ApiError> {
    let is_match = |index: &usize| {
        !prefix.as_str().is_empty() && turns[*index].id.as_str().starts_with(prefix.as_str())
    };
    let matches: Vec<usize> = (0..turns.len()).filter(is_match).collect();
    match matches[..] {
        [index] => Ok(index),
        [] => Err(ApiError::not_found(format!(
            "this session has no turn {prefix}: see `agentctl session turns`"
        ))),
        _ => Err(ApiError::invalid(format!(
            "more than one turn starts with {prefix}: give more of it"
        ))),
    }
}
