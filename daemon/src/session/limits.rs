//! A tree of sessions shares its budgets and its limit on model calls, so it pauses at them and
//! goes on as a whole.

use std::sync::Arc;

use agentd_core::{ApiError, Entry, State};
use agentd_protocol::id::SessionId;
use agentd_protocol::session::SessionStatus;
use agentd_protocol::turn::{PauseReason, TurnPaused};
use agentd_store::StoreError;

use super::control::resume_entry;
use super::{Session, Sessions, tree};

/// The limit at which a session's turn is paused, if it is paused at one.
pub(super) fn reached(state: &State) -> Option<PauseReason> {
    let reason = state.turn.as_ref()?.paused.as_ref()?.reason;
    matches!(reason, PauseReason::Budget | PauseReason::Calls).then_some(reason)
}

/// Gives the root's turn the pause of a subagent, if that turn waits for subagents. It would
/// otherwise seem to run for ever, to its clients and to a script that waits for it.
pub(super) async fn pause_if_waiting(root: &Session, paused: TurnPaused) -> Result<(), StoreError> {
    let pausing = root.journal.transact(|state| match &state.turn {
        Some(turn) if turn.waits_for_subagent() && turn.paused.is_none() && !turn.cancelling => {
            Ok((Entry::in_turn(&turn.id, paused.clone()).into(), ()))
        }
        _ => Err(()),
    });
    if let Ok((commit, ())) = pausing {
        commit.wait().await?;
    }
    Ok(())
}

/// Opens the paused sessions below a session, each after its parent.
pub(super) async fn paused_subagents(
    sessions: &Sessions,
    id: &SessionId,
) -> Result<Vec<Arc<Session>>, ApiError> {
    let mut paused = Vec::new();
    for subagent in tree::descendants(sessions.store(), id).await? {
        if subagent.status == SessionStatus::Paused {
            paused.push(sessions.open(&subagent.session_id).await?);
        }
    }
    Ok(paused)
}

/// Has the subagents below a session that are paused at a limit look at that limit again.
pub(super) async fn resume_subagents(sessions: &Sessions, id: &SessionId) -> Result<(), ApiError> {
    for subagent in paused_subagents(sessions, id).await? {
        let resuming = subagent.journal.transact(|state| {
            let entry = reached(state).and_then(|_| resume_entry(state));
            entry.map(|entry| (entry.into(), ())).ok_or(())
        });
        if let Ok((commit, ())) = resuming {
            commit.wait().await?;
        }
    }
    Ok(())
}
