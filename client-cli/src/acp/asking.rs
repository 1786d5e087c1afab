//! The part of a [`Conversation`] that handles approvals and questions. It keeps the session's
//! oldest request before the user until someone answers it, in the editor or elsewhere.

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema as acp;
use agentd_protocol::approval::{
    Approval, ApprovalKind, ApprovalList, ApprovalRequested, Decision,
};
use agentd_protocol::id::{CallId, TurnId};
use agentd_protocol::session::SessionGet;
use anyhow::Result;
use futures_util::FutureExt;

use super::conversation::Conversation;
use super::markdown::prose;
use super::permission::{self, Choice};
use super::{calls, transcript};
use crate::follow::question;
use crate::output::human;

/// The request that has been put to the user.
pub(super) struct OpenRequest {
    pub(super) request: ApprovalRequested,
    /// The turn that asks.
    turn: Option<TurnId>,
    /// The editor attaches each request to a tool call. If it shows no call for this request, a
    /// placeholder call with this id was announced.
    placeholder: Option<CallId>,
    /// Whether the user of this editor said no, or stopped the turn.
    pub(super) is_refused: bool,
    /// Whether the user's next prompt is the answer.
    pub(super) awaits_text: bool,
}

impl Conversation {
    /// Puts the oldest request to the user, and withdraws one that has been answered.
    pub(super) async fn ask_oldest(&mut self, pending: Vec<Approval>) -> Result<()> {
        let open_id = self
            .open_request
            .as_ref()
            .map(|open| &open.request.approval_id);
        let mut pending_ids = pending.iter().map(|approval| &approval.request.approval_id);
        if pending_ids.any(|id| Some(id) == open_id) {
            return Ok(());
        }
        self.withdraw();
        match pending.into_iter().next() {
            Some(oldest) => self.ask(oldest).await,
            None => Ok(()),
        }
    }

    async fn ask(&mut self, approval: Approval) -> Result<()> {
        let mut request = approval.request;
        let is_from_subagent = approval.session_id != self.id;
        // The list of requests may be ahead of the events. It is sent again after this request's
        // event, when the editor has been shown what led up to the request.
        if !is_from_subagent && !self.transcript.has_seen_request(&request.approval_id) {
            return Ok(());
        }

        let mut cwd = self.ctl.cwd.clone();
        if is_from_subagent {
            let get = SessionGet::new(&approval.session_id);
            let subagent = self.ctl.call_with_retry(&get).await?;
            let name = subagent.name.unwrap_or_default();
            request.title = format!("Subagent {name}: {}", request.title);
            cwd = subagent.cwd;
        }

        let placeholder = if is_from_subagent || !self.transcript.shows(&request.call_id) {
            Some(self.show_placeholder(&request))
        } else {
            None
        };
        let call = placeholder.as_ref().unwrap_or(&request.call_id).clone();
        let panel = self.panel.clone();
        let asked = request.clone();
        let choice = async move { permission::put(&panel, &call, &asked, &cwd).await };
        self.pending_choice = Some(choice.boxed_local());
        self.open_request = Some(OpenRequest {
            request,
            turn: approval.turn_id,
            placeholder,
            is_refused: false,
            awaits_text: false,
        });
        Ok(())
    }

    /// Announces a tool call that only carries a request, and returns the id of the call.
    fn show_placeholder(&self, request: &ApprovalRequested) -> CallId {
        let id = CallId::from(request.approval_id.as_str());
        let call =
            acp::ToolCall::new(id.to_string(), &request.title).kind(calls::kind(request.tool_kind));
        self.panel.show(acp::SessionUpdate::ToolCall(call));
        id
    }

    /// Asks again about a request that the user left open. A prompt that is queued behind the
    /// request would otherwise wait with nothing to answer.
    pub(super) async fn ask_again(&mut self) -> Result<()> {
        if self.open_request.is_none() || self.pending_choice.is_some() {
            return Ok(());
        }
        let list = ApprovalList::new().session_id(self.id.clone());
        let pending = self.ctl.call_with_retry(&list).await?.approvals;
        self.withdraw();
        self.ask_oldest(pending).await
    }

    /// Acts on the editor's response to the open request.
    pub(super) async fn on_choice(&mut self, choice: Result<Choice, Error>) -> Result<()> {
        self.pending_choice = None;
        let Some(open) = &mut self.open_request else {
            return Ok(());
        };
        let id = human::id(open.request.approval_id.as_str());
        let elsewhere = format!(
            "The request still waits: see `agentctl approval show {id}`, or send `/cancel`."
        );
        match choice {
            Ok(Choice::Answer(answer)) => {
                open.is_refused = answer.decision == Decision::Deny;
                question::send(&self.ctl, answer).await?;
            }
            Ok(Choice::InText) => {
                open.awaits_text = true;
                open.is_refused = open.request.kind != ApprovalKind::Question;
                let invitation = match open.request.kind {
                    ApprovalKind::Question => {
                        format!("{}\n\nYour next message is the answer.", open.request.title)
                    }
                    _ => "Say what you want instead.".to_owned(),
                };
                self.release_prompts(&prose(&invitation));
            }
            Ok(Choice::Cancelled) if !self.open_prompts.is_empty() => {
                self.cancel().await?;
                self.skips_next_cancel = true;
            }
            Ok(Choice::Cancelled) => self.panel.remark(&elsewhere),
            Err(error) => {
                let cause = prose(&format!("The editor could not ask: {error}."));
                self.release_prompts(&format!("{cause} {elsewhere}"));
            }
        }
        Ok(())
    }

    /// Withdraws the open request if it belongs to the given turn.
    pub(super) fn withdraw_for_turn(&mut self, turn: Option<&TurnId>) {
        if let Some(open) = &self.open_request
            && open.turn.as_ref() == turn
        {
            self.withdraw();
        }
    }

    /// Takes the open request out of the editor, and ends its placeholder call.
    pub(super) fn withdraw(&mut self) {
        self.pending_choice = None;
        if let Some(OpenRequest {
            placeholder: Some(call),
            is_refused,
            ..
        }) = self.open_request.take()
        {
            let status = if is_refused {
                acp::ToolCallStatus::Failed
            } else {
                acp::ToolCallStatus::Completed
            };
            let done = acp::ToolCallUpdateFields::new().status(status);
            self.panel.show(transcript::progress(&call, done));
        }
    }
}
