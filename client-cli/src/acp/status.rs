//! The part of a [`Conversation`] that keeps the editor's pickers and its display of usage current.

use agent_client_protocol::v1::schema as acp;
use agentd_protocol::EventKind;
use agentd_protocol::session::{SessionGet, SessionUpdate};
use agentd_protocol::usage::{Grouping, UsageStats};
use anyhow::Result;

use super::conversation::Conversation;
use super::pickers;

impl Conversation {
    /// Applies the user's choice in a picker. The answer has all pickers, since another model may
    /// take other efforts.
    pub(super) async fn set_option(
        &mut self,
        choice: &acp::SetSessionConfigOptionRequest,
    ) -> Result<acp::SetSessionConfigOptionResponse> {
        let update = pickers::with_choice(SessionUpdate::new(&self.id), choice)?;
        let session = self.ctl.call_with_retry(&update).await?;
        self.pickers.refresh(&self.ctl, &session).await;
        let options = self.pickers.shown.clone();
        Ok(acp::SetSessionConfigOptionResponse::new(options))
    }

    /// Sends what a live event may have changed in the pickers or the usage.
    pub(super) async fn update_status(&mut self, kind: &EventKind) {
        match kind {
            EventKind::SessionUpdated(_) | EventKind::ModelSelected(_) => self.send_pickers().await,
            EventKind::AssistantMessage(_)
            | EventKind::AgentFinished(_)
            | EventKind::ContextTrimmed(_)
            | EventKind::ContextCompacted(_)
            | EventKind::TurnFinished(_) => self.send_usage().await,
            _ => {}
        }
    }

    /// Sends the pickers, if they differ from what the editor shows.
    pub(super) async fn send_pickers(&mut self) {
        let Some(session) = self.ctl.call_if_running(&SessionGet::new(&self.id)).await else {
            return;
        };
        if self.pickers.refresh(&self.ctl, &session).await {
            let update = acp::ConfigOptionUpdate::new(self.pickers.shown.clone());
            self.panel
                .show(acp::SessionUpdate::ConfigOptionUpdate(update));
        }
    }

    /// Sends the use of the model's window, and what the session and its subagents have cost, if
    /// either has changed. A cost that is not known is left out.
    pub(super) async fn send_usage(&mut self) {
        let Some(usage) = self.transcript.window_usage() else {
            return;
        };
        let stats = UsageStats::new().by(Grouping::Model);
        let stats = stats.session_id(self.id.clone());
        let spent = self.ctl.call_if_running(&stats).await;
        let dollars = spent.and_then(|spent| spent.total.usage.cost);
        let usage = usage.cost(dollars.map(|dollars| acp::Cost::new(dollars, "USD")));

        if self.transcript.shown_usage.as_ref() != Some(&usage) {
            self.transcript.shown_usage = Some(usage.clone());
            self.panel.show(acp::SessionUpdate::UsageUpdate(usage));
        }
    }
}
