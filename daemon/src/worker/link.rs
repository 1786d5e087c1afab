//! The live connection between an order under way and whoever sent it.

use agentd_core::tasks::Waiting;
use agentd_protocol::Env;
use agentd_protocol::attempt::ContextBundle;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Carries what cannot be part of an order: the environment with its keys, cancellation, and
/// progress. Approvals and spending need no link, because they are in the session's own log.
pub(crate) struct Link {
    /// The environment for commands and model calls. Without one, the daemon's own is used.
    pub(super) env: Option<Env>,
    pub(super) cancel: CancellationToken,
    progress: watch::Sender<Progress>,
}

/// The latest news of an order.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    pub(crate) waiting: Option<Waiting>,
    /// The attempt's clock when the order last began or ceased to wait.
    pub(crate) worked_ms: u64,
    /// A summary of the context that the agent was given.
    pub(crate) context: Option<ContextBundle>,
    /// Says which of the user's texts, such as instructions, the agent was shown only in part.
    pub(crate) cut_warnings: Vec<String>,
}

impl Link {
    /// Also returns the receiving end for progress, which closes when the link is dropped.
    pub(crate) fn new(
        env: Option<Env>,
        cancel: CancellationToken,
    ) -> (Self, watch::Receiver<Progress>) {
        let (progress, receiver) = watch::channel(Progress::default());
        (
            Self {
                env,
                cancel,
                progress,
            },
            receiver,
        )
    }

    pub(super) fn report_waiting(&self, waiting: Option<Waiting>, worked_ms: u64) {
        self.progress.send_modify(|progress| {
            progress.waiting = waiting;
            progress.worked_ms = worked_ms;
        });
    }

    pub(super) fn report_cuts(&self, warnings: Vec<String>) {
        self.progress
            .send_modify(|progress| progress.cut_warnings = warnings);
    }

    pub(super) fn report_context(&self, context: ContextBundle) {
        self.progress
            .send_modify(|progress| progress.context = Some(context));
    }
}
