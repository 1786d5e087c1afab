//! The `wait` table of a step, which has the step's call repeated until something has happened.

use std::time::Duration;

use serde::Deserialize;

use super::error::{Key, TemplateError};
use super::scope::Scope;
use super::step::{Action, Step};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Wait {
    /// An expression over the call's output. Without one, the wait ends when the call succeeds.
    pub(crate) until: Option<String>,
    /// The text that tells people what the step waits for while `until` does not hold.
    pub(crate) status: Option<String>,
    /// An expression over the call's output. While it holds, each new status is sent as a notice.
    pub(crate) notify: Option<String>,
    /// The longest pause between two calls, in seconds.
    interval: u64,
    /// After this many seconds the step fails.
    pub(crate) timeout: u64,
}

impl Default for Wait {
    fn default() -> Self {
        Self {
            until: None,
            status: None,
            notify: None,
            interval: 5 * 60,
            timeout: 7 * 24 * 60 * 60,
        }
    }
}

impl Wait {
    /// The pause before the next call, or `None` if the time is up. It follows from the time that has
    /// passed, so a restart needs no record of the calls so far.
    pub(crate) fn pause_after(&self, waited: Duration) -> Option<Duration> {
        let left = Duration::from_secs(self.timeout).checked_sub(waited)?;
        let longest = Duration::from_secs(self.interval).min(left);
        Some((waited / 2).max(SHORTEST_PAUSE).min(longest))
    }

    /// `key` is that of the step, and `scope` has the call's output.
    pub(super) fn check(&self, step: &Step, scope: &Scope, key: &Key) -> Result<(), TemplateError> {
        let key = key.child("wait");
        if self.interval == 0 || self.timeout == 0 {
            return Err(key.error("a wait's interval and timeout must be 1 or more seconds"));
        }
        let has_probe = matches!(&step.action, Action::Call(call) if call.done_if.is_some());
        if step.has_worktree() || step.is_check() || has_probe {
            return Err(key.error("a step that waits cannot have a worktree, done_if or check"));
        }
        scope.check_expression(&key.child("until"), self.until.as_deref())?;
        scope.check_expression(&key.child("notify"), self.notify.as_deref())?;
        scope.check_text(&key.child("status"), self.status.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_grows_up_to_the_interval_and_ends_with_the_timeout() {
        let wait = Wait {
            timeout: 1000,
            ..Wait::default()
        };
        for (waited, pause) in [
            (0, Some(1)),
            (60, Some(30)),
            (650, Some(300)),
            (990, Some(10)),
            (1001, None),
        ] {
            let found = wait.pause_after(Duration::from_secs(waited));
            assert_eq!(found, pause.map(Duration::from_secs), "{waited}");
        }
    }
}
