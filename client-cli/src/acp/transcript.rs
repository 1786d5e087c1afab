//! Turns a session's events into an editor's updates, the same when they are replayed as when they
//! are live.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{self as acp, SessionUpdate};
use agentd_protocol::context::{Todo, TodoStatus};
use agentd_protocol::id::{ApprovalId, CallId, MessageId, TurnId};
use agentd_protocol::message::{AssistantMessage, Channel, UserMessage};
use agentd_protocol::session::SessionUpdated;
use agentd_protocol::tool::{CallLabel, ToolKind, ToolOutput};
use agentd_protocol::{Event, EventKind};
use serde_json::Value;

use super::calls;
use super::markdown::{fenced, prose};
use crate::describe;
use crate::follow::draft::Draft;

/// How much of the end of a running call's output is shown. Each update replaces all of the output,
/// so the whole would be sent again and again.
const MAX_LIVE_OUTPUT_BYTES: usize = 8 << 10;

/// Remembers what the editor has been shown of one session.
#[derive(Default)]
pub(super) struct Transcript {
    cwd: PathBuf,
    text: Draft,
    reasoning: Draft,
    /// The calls that the editor shows as open, with their output so far.
    calls: HashMap<CallId, LiveOutput>,
    /// The unanswered requests whose events have arrived.
    requests: HashSet<ApprovalId>,
    /// The size of the model's context window, in tokens.
    context_window: Option<u32>,
    /// How many tokens fill that window, once the model has replied.
    context_tokens: Option<u64>,
    /// The usage that the editor was sent last.
    pub(super) shown_usage: Option<acp::UsageUpdate>,
    /// The turns that this editor submitted. It shows their prompts by itself, so they are not sent
    /// back to it.
    pub(super) editor_turns: HashSet<TurnId>,
}

/// The output of a call that has not finished.
#[derive(Default)]
struct LiveOutput {
    draft: Draft,
    /// The end of the output so far.
    tail: String,
}

impl Transcript {
    pub(super) fn new(cwd: &Path) -> Self {
        Self {
            cwd: cwd.to_owned(),
            ..Self::default()
        }
    }

    /// Whether the editor shows this call as open.
    pub(super) fn shows(&self, call: &CallId) -> bool {
        self.calls.contains_key(call)
    }

    /// Whether the event of this request has arrived, and with it all that led up to the request.
    pub(super) fn has_seen_request(&self, request: &ApprovalId) -> bool {
        self.requests.contains(request)
    }

    /// How full the model's window is, if that is known.
    pub(super) fn window_usage(&self) -> Option<acp::UsageUpdate> {
        let size = self.context_window.filter(|size| *size > 0)?.into();
        Some(acp::UsageUpdate::new(self.context_tokens?, size))
    }

    /// Returns the updates that show an event. Events must be passed in order.
    pub(super) fn updates(&mut self, event: &Event) -> Vec<SessionUpdate> {
        self.measure_window(&event.kind);
        let is_editors_prompt = self.take_editor_turn(event);
        let update = match &event.kind {
            EventKind::UserMessage(_) if is_editors_prompt => None,
            EventKind::UserMessage(message) => Some(user_message(message)),
            EventKind::MessageDelta(delta) => {
                self.piece(&delta.message_id, delta.channel, delta.offset, &delta.text)
            }
            EventKind::AssistantMessage(message) => return self.reply(message),
            // Such a call shows as a request for permission.
            EventKind::CallQueued(call) if call.asks.is_some() => None,
            EventKind::CallQueued(call) => {
                self.announce(&call.call_id, &call.label, &call.arguments)
            }
            EventKind::ToolStarted(started) if self.shows(&started.call_id) => {
                Some(progress(&started.call_id, calls::start(started, &self.cwd)))
            }
            EventKind::ToolOutput(output) => self.output(output),
            EventKind::ToolFinished(finished) => {
                let shown = self.calls.remove(&finished.call_id);
                shown.map(|_| progress(&finished.call_id, calls::result(finished, &self.cwd)))
            }
            EventKind::ApprovalRequested(request) if request.agent_id.is_none() => {
                self.requests.insert(request.approval_id.clone());
                None
            }
            EventKind::ApprovalAnswered(answered) => {
                self.requests.remove(&answered.approval_id);
                None
            }
            EventKind::TodosUpdated(updated) => Some(SessionUpdate::Plan(acp::Plan::new(
                updated.todos.iter().map(plan_entry).collect(),
            ))),
            EventKind::SessionUpdated(updated) => {
                return session_changes(updated);
            }
            // The editor's picker shows the model.
            EventKind::ModelSelected(_) => None,
            EventKind::TurnFinished(finished) => finished
                .error
                .as_ref()
                .map(|error| remark(&prose(&format!("The turn failed: {error}")))),
            // The tool calls that the editor shows already say this.
            EventKind::AgentStarted(_) | EventKind::SkillLoaded(_) | EventKind::PhaseChanged(_) => {
                None
            }
            kind => describe::remark(kind).map(|line| remark(&prose(&line.text()))),
        };
        update.into_iter().collect()
    }

    fn measure_window(&mut self, kind: &EventKind) {
        match kind {
            EventKind::ModelSelected(selected) => {
                self.context_window = Some(selected.context_window)
            }
            EventKind::AssistantMessage(AssistantMessage { usage, .. }) => {
                self.context_tokens = Some(usage.input_tokens + usage.output_tokens);
            }
            EventKind::ContextTrimmed(trimmed) => self.context_tokens = Some(trimmed.tokens_after),
            EventKind::ContextCompacted(compacted) => {
                self.context_tokens = Some(compacted.tokens_after)
            }
            _ => {}
        }
    }

    /// Forgets one of the editor's turns at its prompt, or at its end if the prompt never reached
    /// the model. Returns whether the event was such a prompt or end.
    fn take_editor_turn(&mut self, event: &Event) -> bool {
        match (&event.kind, &event.turn_id) {
            (EventKind::UserMessage(_) | EventKind::TurnFinished(_), Some(turn)) => {
                self.editor_turns.remove(turn)
            }
            _ => false,
        }
    }

    /// Shows a whole reply: the text that its deltas left out, and its calls.
    fn reply(&mut self, message: &AssistantMessage) -> Vec<SessionUpdate> {
        let id = &message.message_id;
        let mut updates = Vec::new();
        updates.extend(self.piece(id, Channel::Reasoning, 0, &message.reasoning));
        updates.extend(self.piece(id, Channel::Text, 0, &message.text));
        for call in &message.tool_calls {
            updates.extend(self.announce(&call.call_id, &call.label, &call.arguments));
        }
        updates
    }

    /// Shows the part of a piece of a reply that the editor has not seen, if there is any.
    fn piece(
        &mut self,
        id: &MessageId,
        channel: Channel,
        offset: u64,
        text: &str,
    ) -> Option<SessionUpdate> {
        let new_chunk = |draft: &mut Draft| {
            let new = draft.add(id.as_str(), offset, text);
            (!new.is_empty()).then(|| chunk(id, new))
        };
        match channel {
            Channel::Text => new_chunk(&mut self.text).map(SessionUpdate::AgentMessageChunk),
            Channel::Reasoning => {
                new_chunk(&mut self.reasoning).map(SessionUpdate::AgentThoughtChunk)
            }
            _ => None,
        }
    }

    /// Shows a new call, and remembers it as open.
    fn announce(
        &mut self,
        id: &CallId,
        label: &CallLabel,
        arguments: &Value,
    ) -> Option<SessionUpdate> {
        // The todo list shows as the plan.
        if label.kind == Some(ToolKind::Todo) {
            return None;
        }
        self.calls.insert(id.clone(), LiveOutput::default());
        Some(SessionUpdate::ToolCall(calls::announce(
            id, label, arguments,
        )))
    }

    /// Shows the end of a running call's output.
    fn output(&mut self, output: &ToolOutput) -> Option<SessionUpdate> {
        let LiveOutput { draft, tail } = self.calls.get_mut(&output.call_id)?;
        tail.push_str(draft.add(output.call_id.as_str(), output.offset, &output.text));
        let excess = tail.len().saturating_sub(MAX_LIVE_OUTPUT_BYTES);
        tail.drain(..tail.ceil_char_boundary(excess));

        let fields = acp::ToolCallUpdateFields::new().content(vec![fenced(tail).into()]);
        Some(progress(&output.call_id, fields))
    }
}

/// Makes a message from the bridge. It is quoted and has blank lines around it, because some
/// editors join all chunks into one text.
pub(super) fn remark(markdown: &str) -> SessionUpdate {
    let quoted: String = markdown
        .split(['\n', '\r'])
        .map(|line| format!("> {line}\n"))
        .collect();
    SessionUpdate::AgentMessageChunk(chunk(&MessageId::generate(), &format!("\n\n{quoted}\n")))
}

/// Makes an update that sets the session's title.
pub(super) fn title(title: String) -> SessionUpdate {
    SessionUpdate::SessionInfoUpdate(acp::SessionInfoUpdate::new().title(title))
}

/// Makes an update that changes a call which the editor already shows.
pub(super) fn progress(call: &CallId, fields: acp::ToolCallUpdateFields) -> SessionUpdate {
    SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(call.to_string(), fields))
}

fn user_message(message: &UserMessage) -> SessionUpdate {
    let mut text = message.text.clone();
    for name in &message.attachments {
        text += &format!("\n(attached: {name})");
    }
    SessionUpdate::UserMessageChunk(chunk(&message.message_id, &text))
}

/// Shows a change of the session's mode or title.
fn session_changes(updated: &SessionUpdated) -> Vec<SessionUpdate> {
    let mut updates = Vec::new();
    if let Some(mode) = updated.permission_mode {
        let mode = acp::CurrentModeUpdate::new(mode.as_str());
        updates.push(SessionUpdate::CurrentModeUpdate(mode));
    }
    if let Some(new_title) = &updated.title {
        updates.push(title(new_title.clone()));
    }
    updates
}

fn chunk(id: &MessageId, text: &str) -> acp::ContentChunk {
    acp::ContentChunk::new(text.into()).message_id(acp::MessageId::new(id.as_str()))
}

fn plan_entry(todo: &Todo) -> acp::PlanEntry {
    let status = match todo.status {
        TodoStatus::InProgress => acp::PlanEntryStatus::InProgress,
        TodoStatus::Completed => acp::PlanEntryStatus::Completed,
        _ => acp::PlanEntryStatus::Pending,
    };
    acp::PlanEntry::new(&todo.content, acp::PlanEntryPriority::Medium, status)
}
