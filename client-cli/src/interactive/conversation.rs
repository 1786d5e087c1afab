//! What the interactive client knows of a session, as a fold over the session's events.
//!
//! The [`Conversation`] holds what is still under way. What an event finishes goes to the
//! [`Transcript`].

use std::collections::BTreeMap;

use agentd_protocol::context::{Todo, TodoStatus};
use agentd_protocol::id::{MessageId, SessionId, TurnId};
use agentd_protocol::message::{AssistantMessage, Usage};
use agentd_protocol::phase::Phase;
use agentd_protocol::session::{Effort, PermissionMode, SessionForked, SessionStatus};
use agentd_protocol::tool::{ToolFinished, ToolKind};
use agentd_protocol::turn::{Delivery, TurnFinished, TurnStatus};
use agentd_protocol::{Event, EventKind, Time};

use super::calls::OpenCalls;
use super::reply::Reply;
use super::transcript::Transcript;
use crate::describe;
use crate::output::Line;
use crate::output::style::{RED, YELLOW};

/// The state of a session, as far as the live region shows it.
#[derive(Default)]
pub(super) struct Conversation {
    pub(super) model: Option<String>,
    pub(super) mode: PermissionMode,
    pub(super) effort: Option<Effort>,
    /// The model's context window in tokens, or 0 while it is not known.
    pub(super) context_window: u64,
    /// How many tokens of the window the last request and its reply took.
    pub(super) context_tokens: u64,
    /// The usage of the turns that have finished, with their subagents.
    finished_usage: Usage,
    pub(super) turn: Option<Turn>,
    pub(super) reply: Reply,
    pub(super) calls: OpenCalls,
    pub(super) todos: Vec<Todo>,
    pub(super) queued: Vec<Queued>,
    /// The subagents that are not idle.
    pub(super) subagents: BTreeMap<SessionId, Subagent>,
    pub(super) running_jobs: usize,
}

/// The turn under way.
pub(super) struct Turn {
    pub(super) id: Option<TurnId>,
    pub(super) started: Time,
    /// The usage of its replies so far, without that of its subagents.
    usage: Usage,
    pub(super) phase: Option<Phase>,
    pub(super) is_paused: bool,
    /// Whether the turn has been cancelled and has not finished yet.
    pub(super) is_stopping: bool,
}

/// A prompt, a `!command` or a compaction that has not been started yet.
pub(super) struct Queued {
    /// The turn that it will start, or steer.
    pub(super) turn: Option<TurnId>,
    /// Set only for a prompt.
    message: Option<MessageId>,
    /// What the user would type to queue it again.
    pub(super) text: String,
    pub(super) delivery: Delivery,
}

pub(super) struct Subagent {
    pub(super) status: SessionStatus,
    pub(super) title: String,
}

impl Conversation {
    /// Applies one event, and adds to the transcript what the event has finished.
    pub(super) fn apply(&mut self, event: Event, transcript: &mut Transcript) {
        let remark = match &event.kind {
            // The end of a turn is described by `finish_turn`.
            EventKind::TurnFinished(_) => None,
            // The call that was the check is about to show its own result.
            EventKind::Check(_) if self.calls.is_command_running() => None,
            kind => describe::remark(kind),
        };

        self.update_status(&event.kind);
        self.update_queue(&event);
        self.update_turn(&event, transcript);
        self.update_output(&event.kind, transcript);

        if let Some(remark) = remark {
            transcript.remark(remark);
        }
    }

    pub(super) fn update_subagent(&mut self, id: SessionId, status: SessionStatus, title: String) {
        if status == SessionStatus::Idle {
            self.subagents.remove(&id);
        } else {
            self.subagents.insert(id, Subagent { status, title });
        }
    }

    /// The usage of the whole session, the turn under way included.
    pub(super) fn total_usage(&self) -> Usage {
        let mut usage = self.finished_usage;
        usage += self
            .turn
            .as_ref()
            .map(|turn| turn.usage)
            .unwrap_or_default();
        usage
    }

    /// Follows the settings, the todos and the figures of the status line.
    fn update_status(&mut self, kind: &EventKind) {
        match kind {
            EventKind::SessionCreated(created)
            | EventKind::SessionForked(SessionForked { created, .. }) => {
                self.model.clone_from(&created.model);
                self.mode = created.permission_mode;
                self.effort = created.effort;
                // A fork has its origin's events, but not its jobs.
                self.running_jobs = 0;
            }
            EventKind::SessionUpdated(updated) => {
                self.model = updated.model.clone().or(self.model.take());
                self.mode = updated.permission_mode.unwrap_or(self.mode);
                let kept_effort = self.effort.filter(|_| !updated.default_effort);
                self.effort = updated.effort.or(kept_effort);
            }
            EventKind::ModelSelected(selected) => {
                self.model = Some(selected.model.clone());
                self.context_window = selected.context_window.into();
            }
            EventKind::TodosUpdated(updated) => self.todos.clone_from(&updated.todos),
            EventKind::ContextTrimmed(trimmed) => self.context_tokens = trimmed.tokens_after,
            EventKind::ContextCompacted(compacted) => self.context_tokens = compacted.tokens_after,
            EventKind::JobStarted(_) => self.running_jobs += 1,
            EventKind::JobFinished(_) => self.running_jobs = self.running_jobs.saturating_sub(1),
            _ => {}
        }
    }

    /// Follows what is queued. A prompt leaves the queue when the model gets it, and other work
    /// when its turn starts.
    fn update_queue(&mut self, event: &Event) {
        let turn = &event.turn_id;
        match &event.kind {
            EventKind::PromptQueued(prompt) => self.queued.push(Queued {
                turn: turn.clone(),
                message: Some(prompt.message_id.clone()),
                text: prompt.text.clone(),
                delivery: prompt.delivery,
            }),
            EventKind::CompactionQueued(compaction) => {
                self.enqueue(turn, format!("/compact {}", compaction.instructions));
            }
            EventKind::CallQueued(call) => {
                let text = match call.label.kind {
                    Some(ToolKind::Execute) => format!("!{}", call.label.subject),
                    _ => call.label.title.clone(),
                };
                self.enqueue(turn, text);
            }
            EventKind::UserMessage(message) => {
                let delivered = Some(&message.message_id);
                self.queued
                    .retain(|queued| queued.message.as_ref() != delivered);
            }
            EventKind::TurnStarted(_) => {
                self.queued
                    .retain(|queued| queued.message.is_some() || queued.turn != *turn);
            }
            EventKind::TurnFinished(_) => self.queued.retain(|queued| queued.turn != *turn),
            _ => {}
        }
    }

    /// Queues work that is not a prompt, unless it is a part of the turn under way.
    fn enqueue(&mut self, turn: &Option<TurnId>, text: String) {
        if self.turn.as_ref().is_none_or(|running| running.id != *turn) {
            self.queued.push(Queued {
                turn: turn.clone(),
                message: None,
                text,
                delivery: Delivery::Queue,
            });
        }
    }

    fn update_turn(&mut self, event: &Event, transcript: &mut Transcript) {
        match (&event.kind, &mut self.turn) {
            (EventKind::TurnStarted(_), _) => {
                self.turn = Some(Turn {
                    id: event.turn_id.clone(),
                    started: event.at,
                    usage: Usage::default(),
                    phase: None,
                    is_paused: false,
                    is_stopping: false,
                });
            }
            (EventKind::PhaseChanged(changed), Some(turn)) => turn.phase = Some(changed.phase),
            (EventKind::TurnPaused(_), Some(turn)) => turn.is_paused = true,
            (EventKind::TurnResumed(_), Some(turn)) => turn.is_paused = false,
            (EventKind::TurnCancelling(_), Some(turn)) => turn.is_stopping = true,
            // A turn that is withdrawn from the queue also finishes, but shows nothing.
            (EventKind::TurnFinished(finished), Some(turn)) if turn.id == event.turn_id => {
                self.finish_turn(finished, transcript);
            }
            _ => {}
        }
    }

    fn finish_turn(&mut self, finished: &TurnFinished, transcript: &mut Transcript) {
        self.reply.end(transcript);
        self.turn = None;
        self.calls = OpenCalls::default();
        self.finished_usage += finished.tree_usage.unwrap_or(finished.usage);

        let is_done = |todo: &Todo| todo.status == TodoStatus::Completed;
        if !self.todos.is_empty() && self.todos.iter().all(is_done) {
            transcript.block(self.todos.drain(..).map(|todo| describe::todo(&todo)));
        }
        if !finished.files.is_empty() {
            transcript.block(describe::result(finished));
        }
        match finished.status {
            TurnStatus::Completed => {}
            TurnStatus::Cancelled => transcript.remark(Line::styled(YELLOW, "Interrupted")),
            _ => {
                let error = finished.error.as_deref().unwrap_or_default();
                transcript.remark(Line::styled(RED.bold(), "The turn failed: ").plain(error));
            }
        }
    }

    /// Follows the prompts, the replies and the calls, which all end up in the transcript.
    fn update_output(&mut self, kind: &EventKind, transcript: &mut Transcript) {
        match kind {
            EventKind::UserMessage(message) => {
                transcript.prompt(&message.text, &message.attachments)
            }
            EventKind::MessageDelta(delta) => self.reply.add_delta(delta, transcript),
            EventKind::MessageDiscarded(_) | EventKind::TurnRecovered(_) => {
                self.reply.abandon(transcript);
            }
            EventKind::AssistantMessage(message) => self.finish_reply(message, transcript),
            EventKind::CallQueued(call) => {
                let open = self.calls.add(&call.call_id, &call.label);
                open.only_asks = call.asks.is_some();
            }
            EventKind::ToolStarted(call) => {
                self.calls.start(&call.call_id, &call.label);
            }
            EventKind::ToolOutput(piece) => {
                self.calls
                    .add_output(&piece.call_id, piece.offset, &piece.text);
            }
            EventKind::ToolFinished(finished) => self.finish_call(finished, transcript),
            EventKind::ContextCompacted(compacted) => transcript.pager_only(&compacted.summary),
            _ => {}
        }
    }

    fn finish_reply(&mut self, message: &AssistantMessage, transcript: &mut Transcript) {
        if !message.reasoning.is_empty() {
            transcript.pager_only(&message.reasoning);
        }
        self.reply.complete(&message.text, transcript);
        for call in &message.tool_calls {
            self.calls.add(&call.call_id, &call.label);
        }
        self.context_tokens = message.usage.input_tokens + message.usage.output_tokens;
        if let Some(turn) = &mut self.turn {
            turn.usage += message.usage;
        }
    }

    fn finish_call(&mut self, finished: &ToolFinished, transcript: &mut Transcript) {
        let call = self.calls.remove(&finished.call_id, &finished.name);
        // The approval or the todo list was on the screen, so such a call shows only a failure.
        let was_visible = call.only_asks || call.kind == Some(ToolKind::Todo);
        if !was_visible || describe::outcome(finished).is_some() {
            transcript.call(call.title, finished);
        }
    }
}
