//! The executor's end of the link to the worker: it passes cancellation down, and records the
//! progress that comes up.

use agentd_core::tasks::{Graph, Waiting};
use agentd_core::{ApiError, Entry, blob_name};
use agentd_protocol::attempt::{AttemptBriefed, AttemptWaiting, ContextBundle};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{CurrentAttempt, Executor, RETRY_DELAY};
use crate::worker::{Link, Progress};

impl Executor {
    /// Runs a call to the worker with a link to this attempt.
    pub(super) async fn with_link<F: Future>(
        &self,
        attempt: &CurrentAttempt,
        call_worker: impl FnOnce(Link) -> F,
    ) -> Result<F::Output, ApiError> {
        let env = self.envs.given(&attempt.run.run_id, &attempt.root).await;
        let cancel = CancellationToken::new();
        let (link, progress) = Link::new(env, cancel.clone());

        let working = async { tokio::join!(call_worker(link), relay(attempt, progress)) };
        // The worker is told to stop and is never dropped, since it may be inside a git command.
        let cancelling = async {
            attempt.stop_requested().await;
            cancel.cancel();
            std::future::pending().await
        };
        let (result, ()) = tokio::select! {
            finished = working => finished,
            never = cancelling => never,
        };
        // Only an action that succeeds shows that an outage is over.
        if !attempt.is_in_outage() {
            attempt.record_waiting(None).await?;
        }
        Ok(result)
    }
}

impl CurrentAttempt {
    /// Records what the attempt waits for, unless the log says so already.
    pub(in crate::tasks) async fn record_waiting(
        &self,
        waiting: Option<Waiting>,
    ) -> Result<(), ApiError> {
        let worked_ms = self.graph.read(|graph| graph.live[self.id()].worked_ms);
        self.record_progress(&Progress {
            waiting,
            worked_ms,
            ..Progress::default()
        })
        .await
    }

    async fn record_progress(&self, progress: &Progress) -> Result<(), ApiError> {
        // Only this attempt's executor appends these events, so nothing can come in between.
        let entries = self.graph.read(|graph| self.news(graph, progress));
        if entries.is_empty() {
            return Ok(());
        }
        self.graph.commit(|_| Ok(entries)).await
    }

    /// The events for those parts of the progress that are not in the log yet.
    fn news(&self, graph: &Graph, progress: &Progress) -> Vec<Entry> {
        let task = &self.task.task_id;
        let mut entries = Vec::new();
        let history = graph.nodes[self.state.task].attempt(self.id());
        if let Some(history) = history
            && let Some(context) = briefing(history.context.as_ref(), progress)
            && history.context.as_ref() != Some(&context)
        {
            entries.push(Entry::new(AttemptBriefed::new(task, self.id(), context)));
        }
        if progress.waiting != graph.live[self.id()].waiting {
            tracing::debug!(waiting = ?progress.waiting, "the wait changed");
            let mut event = AttemptWaiting::new(task, self.id(), progress.worked_ms);
            if let Some(waiting) = &progress.waiting {
                event = event
                    .reason(waiting.reason.clone())
                    .asks(waiting.asks)
                    .polls(waiting.polls)
                    .outage(waiting.outage);
            }
            entries.push(Entry::new(event));
        }
        entries
    }
}

/// The summary of the attempt's first context, with every warning about a cut text so far.
fn briefing(recorded: Option<&ContextBundle>, progress: &Progress) -> Option<ContextBundle> {
    let mut context = recorded.or(progress.context.as_ref()).cloned();
    for warning in &progress.cut_warnings {
        let context = context.get_or_insert_with(|| ContextBundle::new(0_u64, blob_name(b"")));
        if !context.warnings.contains(warning) {
            context.warnings.push(warning.clone());
        }
    }
    context
}

/// Records the worker's progress until the worker drops its link.
async fn relay(attempt: &CurrentAttempt, mut progress: watch::Receiver<Progress>) {
    while progress.changed().await.is_ok() {
        // The worker says nothing more while it waits, so a record that fails has to be retried.
        loop {
            let latest = progress.borrow_and_update().clone();
            match attempt.record_progress(&latest).await {
                Ok(()) => break,
                Err(_) => tokio::time::sleep(RETRY_DELAY).await,
            }
        }
    }
}
