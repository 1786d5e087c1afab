//! Tells whether long waits lie between a session's model calls. A provider's cache must then be
//! asked to last, which costs more.

use agentd_protocol::EventKind;
use agentd_protocol::job::JobStatus;
use agentd_protocol::session::PermissionMode;

use super::{Entry, State};

/// A session that was silent for this long, as during a build, will likely be so for longer.
const LONG_WAIT_MILLIS: i64 = 60_000;

impl State {
    /// Whether the next model call may well be followed by a wait for a person or a long command.
    pub fn expects_waits(&self) -> bool {
        let options = self.turn.as_ref().map(|turn| &turn.options);
        let plans = options.is_some_and(|options| options.plan);
        let edits_ask = matches!(self.mode, PermissionMode::Default | PermissionMode::Plan)
            && !self.is_unattended();
        let converses = self.last_turn.is_some() && options.is_some_and(|it| it.attended);
        // A subagent or an attempt is brief, so it gets the cheaper cache until it does wait.
        let is_the_users = self.parent.is_none() && self.agent.is_none();
        let mut jobs = self.jobs.iter();
        let has_job = jobs.any(|job| job.status == JobStatus::Running && !job.leftover);
        self.has_waited || plans || has_job || (is_the_users && (edits_ask || converses))
    }

    /// Whether the entry that is applied next starts a wait for a person, or ends a long silence.
    pub(super) fn shows_a_wait(&self, entry: &Entry) -> bool {
        let silence = entry.at.unix_millis() - self.updated_at.unix_millis();
        matches!(entry.kind, EventKind::ApprovalRequested(_))
            || (self.seq > 0 && silence >= LONG_WAIT_MILLIS)
    }
}

#[cfg(test)]
mod tests {
    use agentd_protocol::Time;
    use agentd_protocol::session::Warning;

    use super::*;

    #[test]
    fn one_long_silence_makes_a_session_expect_more() {
        let mut state = State {
            mode: PermissionMode::DontAsk,
            ..State::default()
        };
        for (seq, second, expected) in [
            (1, 1000, false),
            (2, 1059, false),
            (3, 1200, true),
            (4, 1201, true),
        ] {
            state.apply(&Entry {
                seq,
                at: Time::from_unix_millis(second * 1000),
                ..Entry::new(Warning::new("Time passes."))
            });
            assert_eq!(state.expects_waits(), expected, "{second}");
        }
    }
}
