//! The task that empties the outbox, and what it can say about its work.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentd_config::write_atomic;
use agentd_core::ApiError;
use agentd_protocol::Time;
use agentd_protocol::daemon::{Finding, Health};
use agentd_protocol::notify::{NoticeFormat, NoticeSent};
use agentd_store::Store;
use parking_lot::MutexGuard;

use super::outbox::Outbox;
use super::webhook::{Message, PostError, Webhook};
use super::{Notice, Notices};

/// Posts the notices. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Poster {
    pub(crate) notices: Notices,
    pub(crate) store: Store,
    /// Returns the page's address, while it has one.
    pub(crate) page_address: Arc<dyn Fn() -> Option<String> + Send + Sync>,
}

impl Poster {
    /// Takes up what an earlier daemon left, and goes on in the background.
    pub(crate) async fn start(self) {
        // A damaged file holds nothing that is worth a failed start.
        if let Ok(bytes) = tokio::fs::read(self.file()).await
            && let Ok(saved) = serde_json::from_slice(&bytes)
        {
            self.outbox().restore(saved);
        }
        tokio::spawn(self.run());
    }

    /// Posts a notice at once, and only once.
    pub(crate) async fn test(&self) -> Result<NoticeSent, ApiError> {
        let Some(webhook) = self.webhook() else {
            return Err(ApiError::invalid(
                "no URL is set for notices: run `agentctl config set notify.url URL`",
            ));
        };
        let webhook = webhook.map_err(ApiError::invalid)?;
        let message = Message::of(&[Notice::test()], (self.page_address)().as_deref());
        let result = webhook.post(&message).await;
        self.record(&result);
        // The task saves the outcome, and retries sooner what waits.
        self.notices.0.changed.notify_one();

        result.map_err(|error| ApiError::failed(format!("the notice failed: {}", error.reason)))?;
        Ok(NoticeSent::new(webhook.format).link(message.link))
    }

    /// The doctor's findings. There are none while notices are off.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let finding = |health, message: String| vec![Finding::new("notices", health, message)];
        let format = match self.webhook() {
            None => return Vec::new(),
            Some(Err(reason)) => return finding(Health::Error, reason.to_owned()),
            Some(Ok(webhook)) => webhook.format,
        };

        let outbox = self.outbox().clone();
        if let Some(failure) = &outbox.failure {
            let message = format!(
                "the last post failed at {}: {} (failures in a row: {}, notices waiting: {}); \
                 check notify.url, and run `agentctl notify test`",
                failure.at,
                failure.reason,
                failure.tries,
                outbox.len()
            );
            return finding(Health::Warning, message);
        }

        let receiver = match format {
            NoticeFormat::Ntfy => "an ntfy topic",
            _ => "a Slack-style webhook",
        };
        let links = match (self.page_address)() {
            Some(address) => format!("with links to {address}"),
            None => "with no links until `agentctl web` turns the page on".to_owned(),
        };
        let message = format!("posted to {receiver}, {links}; `agentctl notify test` sends one");
        finding(Health::Ok, message)
    }

    async fn run(self) {
        loop {
            let changed = self.notices.0.changed.notified();
            let next_post = self.outbox().next_post();
            let wait = next_post.map(|at| at - Time::now().unix_millis());
            match wait.map(u64::try_from) {
                None => changed.await,
                Some(Ok(millis @ 1..)) => {
                    let sleep = tokio::time::timeout(Duration::from_millis(millis), changed);
                    if sleep.await.is_err() {
                        continue;
                    }
                }
                Some(_) => self.post_due().await,
            }
            self.save().await;
        }
    }

    async fn post_due(&self) {
        let batch = self.outbox().batch(Time::now().unix_millis());
        let webhook = self.webhook();
        let mut numbers = Vec::new();
        let mut notices = Vec::new();
        for waiting in batch {
            if webhook.is_none() || self.has_lapsed(&waiting.notice).await {
                self.outbox().remove(waiting.number);
            } else {
                numbers.push(waiting.number);
                notices.push(waiting.notice);
            }
        }
        let Some(webhook) = webhook.filter(|_| !notices.is_empty()) else {
            return;
        };

        let message = Message::of(&notices, (self.page_address)().as_deref());
        let result = match webhook {
            Ok(webhook) => webhook.post(&message).await,
            Err(reason) => Err(PostError::new(reason)),
        };
        self.record(&result);
        if result.is_ok() {
            for number in numbers {
                self.outbox().remove(number);
            }
        }
    }

    /// If the database cannot tell, a needless notice is better than none.
    async fn has_lapsed(&self, notice: &Notice) -> bool {
        match &notice.lapse {
            Some(lapse) => lapse.has_happened(&self.store).await.unwrap_or(false),
            None => false,
        }
    }

    fn record(&self, result: &Result<(), PostError>) {
        let now = Time::now().unix_millis();
        match result {
            Ok(()) => self.outbox().accepted(now),
            Err(error) => {
                tracing::warn!("cannot post a notice: {}", error.reason);
                self.outbox()
                    .failed(now, error.reason.clone(), error.asked_wait_millis);
            }
        }
    }

    /// A failure is only logged, because a notice about a full disk must still go out.
    async fn save(&self) {
        let outbox = self.outbox().clone();
        let file = self.file();
        let saving = agentd_exec::blocking(move || {
            if outbox.is_worth_saving() {
                return write_atomic(&file, &serde_json::to_vec(&outbox)?);
            }
            match std::fs::remove_file(&file) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                result => result,
            }
        });
        // The runtime panics when it needs a thread and none can start. That ends only this task.
        if let Ok(Ok(Err(error))) = tokio::spawn(saving).await {
            tracing::warn!(%error, "cannot save the notices that wait");
        }
    }

    /// Returns `None` while notices are off.
    fn webhook(&self) -> Option<Result<Webhook, &'static str>> {
        Webhook::configured(&self.notices.0.config.user().notify)
    }

    fn outbox(&self) -> MutexGuard<'_, Outbox> {
        self.notices.0.outbox.lock()
    }

    fn file(&self) -> PathBuf {
        self.notices.0.config.paths().data.join("notices.json")
    }
}
