//! Posts a notice to `notify.url` when a person is needed or work ends.
//!
//! The notifiers of sessions, runs and schedules decide what is news. Each runs the Notification
//! hooks, and hands a [`Notice`] to [`Notices`]. The [`Poster`] then merges, posts and retries.

mod notice;
mod outbox;
mod poster;
mod webhook;

use std::sync::Arc;

use agentd_config::Config;
use agentd_protocol::Time;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub(crate) use self::notice::{About, Lapse, News, Notice};
use self::outbox::Outbox;
pub(crate) use self::poster::Poster;

/// Takes notices in. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Notices(Arc<Shared>);

struct Shared {
    config: Config,
    outbox: Mutex<Outbox>,
    /// Wakes the poster, which otherwise sleeps while the outbox is empty.
    changed: Notify,
}

/// Who may be looking at the work that a notice is about.
#[derive(Clone, Copy)]
pub(crate) enum Audience {
    Away,
    /// Someone waited for the turn that began at this time, and may or may not still be there.
    Attending(Time),
}

impl Notices {
    pub(crate) fn new(config: &Config) -> Self {
        Self(Arc::new(Shared {
            config: config.clone(),
            outbox: Mutex::default(),
            changed: Notify::new(),
        }))
    }

    /// Whether notices are posted at all. A caller asks this before it takes trouble to make one.
    pub(crate) fn are_on(&self) -> bool {
        webhook::configured_url(&self.0.config.user().notify).is_some()
    }

    /// Queues a notice, and returns at once.
    pub(crate) fn post(&self, notice: Notice, audience: Audience) {
        if !self.are_on() {
            return;
        }
        let now = Time::now().unix_millis();
        let mut hold = 0;
        if let Audience::Attending(began) = audience {
            hold = i64::from(self.0.config.user().notify.attended_delay) * 1000;
            // Nobody walks away from so short a turn.
            if notice.is_end && now - began.unix_millis() < hold {
                return;
            }
        }
        self.0.outbox.lock().push(notice, now, hold);
        self.0.changed.notify_one();
    }
}
