//! Gives the model the objection of an `asyncRewake` hook, which may come after the turn has ended.

use agentd_core::{Entry, Presence, State};
use agentd_protocol::id::MessageId;
use agentd_protocol::message::{NoticeKind, NoticeQueued};
use agentd_protocol::turn::TurnStatus;

use super::Scope;

/// How often hooks may wake the model after one prompt. A Stop hook could otherwise do so for ever.
const MAX_WAKES: u32 = 5;

/// Queues the objection. If it may not wake the model, it waits for the next step or prompt.
pub(super) fn tell(scope: &Scope, objection: &str) {
    let text = scope.hook_excerpt(objection);
    _ = scope.journal.transact(|state| {
        let notice = NoticeQueued::new(MessageId::generate(), NoticeKind::Hook, text);
        Ok::<_, ()>((Entry::new(notice.wakes(may_wake(state))).into(), ()))
    });
}

/// The work of a subagent or an attempt has been handed on when its turn ends, and a turn that was
/// cancelled or failed is not to start again by itself.
fn may_wake(state: &State) -> bool {
    let is_users = state.parent.is_none() && state.profile.run.is_none();
    let last_status = state
        .last_turn
        .as_ref()
        .map(|(_, finished)| finished.status);
    let is_going_well = state.turn.is_some() || last_status == Some(TurnStatus::Completed);
    is_users && is_going_well && state.presence == Presence::Started && state.hook_wakes < MAX_WAKES
}
