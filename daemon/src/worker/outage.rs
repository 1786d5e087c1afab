//! Finds out whether an attempt's session, or one of its subagents, is waiting out an outage.

use std::sync::Arc;

use agentd_core::{ApiError, State, outage};
use agentd_protocol::Paths;
use agentd_protocol::outage::Outage;
use agentd_protocol::work::WorkSetup;

use super::session::AttemptSession;
use crate::session::Session;
use crate::surroundings::Surroundings;

pub(super) fn surroundings(paths: &Paths, setup: &WorkSetup) -> Surroundings {
    match setup.worktree {
        Some(_) => Surroundings::of_checkout(paths, &setup.checkout),
        None => Surroundings::of_folder(paths, &setup.checkout),
    }
}

impl AttemptSession<'_> {
    /// An outage lasts through the tries between its pauses, so that the run sees it as one.
    pub(super) async fn outage(&self, at_work: &[Arc<Session>]) -> Option<Outage> {
        for session in at_work {
            let current = |state: &State| outage::current(state).cloned();
            let Some(wait) = session.journal.read(current) else {
                continue;
            };
            // The log says that a fault has cleared only at the end of the next call, which may be
            // a long check. A probe alone could succeed just after the session's has failed, and
            // the run would take the pause that follows for a second outage.
            let is_outlasted = session.outlasted.lock().as_ref() == Some(&wait);
            let is_over = is_outlasted && self.surroundings.probe().await.is_none();
            if !is_over {
                return Some(wait.outage);
            }
        }
        None
    }

    /// The time that the running turn has spent on work which it had to repeat.
    pub(super) async fn lost_ms(&self) -> Result<u64, ApiError> {
        let session = self.handles.sessions.open(&self.id).await?;
        let lost = |state: &State| state.turn.as_ref().map_or(0, |turn| turn.outages.lost_ms);
        Ok(session.journal.read(lost))
    }
}
