//! Counts the model calls that a session has made since a person last told it to work.
//!
//! The count belongs to the session and not to a turn, so the turns that jobs, monitors and
//! subagents start go on with it.

use agentd_protocol::{EventKind, Time};
use serde::{Deserialize, Serialize};

use super::Entry;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallCount {
    /// When the count began. The calls of subagents are counted from this time too.
    pub since: Time,
    /// The session's own calls.
    pub own: u64,
}

impl CallCount {
    pub(super) fn apply(&mut self, entry: &Entry) {
        match &entry.kind {
            EventKind::PromptQueued(_) | EventKind::UserMessage(_) => self.restart(entry.at),
            EventKind::SessionUpdated(updated) if updated.more_calls => self.restart(entry.at),
            _ => self.own += u64::from(entry.spent().is_some() || entry.detail.external.is_some()),
        }
    }

    fn restart(&mut self, since: Time) {
        *self = Self { since, own: 0 };
    }
}
