//! Adds to an event, on its way to a client, what the client needs in order to show it.
//!
//! The additions are made from what is stored and are never stored themselves. So the log does not
//! grow by them, and the events of every earlier release have them too.

use agentd_protocol::approval::ApprovalRequested;
use agentd_protocol::{Event, EventKind};

use super::statement::json;
use super::{Store, StoreError};

impl Store {
    /// Has `presenter` complete each event that holds a tool call or an approval, whenever one is
    /// served. It may run while a journal is locked, so it must not block.
    pub fn present_with(&self, presenter: impl Fn(&mut EventKind) + Send + Sync + 'static) {
        _ = self.presenter.set(Box::new(presenter));
    }

    /// Completes an event that the store does not serve itself, such as a bulletin.
    pub fn present(&self, kind: &mut EventKind) {
        if let Some(present) = self.presenter.get() {
            present(kind);
        }
    }

    /// Returns a request as its event is served.
    pub fn presented_request(&self, request: ApprovalRequested) -> ApprovalRequested {
        let mut kind = request.into();
        self.present(&mut kind);
        match kind {
            EventKind::ApprovalRequested(request) => request,
            _ => unreachable!("a presenter keeps an event's type"),
        }
    }

    /// Returns the completed form of a stored event, or `None` if events like it get no additions.
    /// Most do not, and are served without being parsed.
    pub(super) fn presented_json(
        &self,
        event_type: &str,
        stored: &str,
    ) -> Result<Option<String>, StoreError> {
        let has_additions = match event_type {
            "call.queued" | "tool.started" | "approval.requested" => true,
            "message.assistant" => stored.contains(r#""toolCalls":"#),
            _ => false,
        };
        if !has_additions {
            return Ok(None);
        }
        // One event that cannot be read must not keep the rest of its stream from a client.
        let Ok(mut event) = serde_json::from_str::<Event>(stored) else {
            return Ok(None);
        };
        self.present(&mut event.kind);
        json(&event).map(Some)
    }
}
