//! Prints a session's events as plain lines.

use std::collections::HashMap;
use std::io::IsTerminal;

use agentd_protocol::approval::{ApprovalKind, ApprovalRequested};
use agentd_protocol::id::CallId;
use agentd_protocol::message::{AssistantMessage, Channel, UserMessage};
use agentd_protocol::tool::{ToolFinished, ToolStatus};
use agentd_protocol::turn::{TurnFinished, TurnStatus};
use agentd_protocol::{Event, EventKind};
use serde_json::Value;

use super::draft::Draft;
use crate::describe;
use crate::output::marks::{CALL_MARK, MarkQuoter, USER_MARK};
use crate::output::style::{BOLD, CYAN, RED, YELLOW};
use crate::output::{self, Line, clean};

/// How many columns a line about a tool call may take when there is no terminal to measure.
const DEFAULT_WIDTH: usize = 200;

/// What a [`Printer`] prints, and where.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// The answer on standard output, and progress on standard error.
    Answer,
    /// The whole conversation on standard output.
    Transcript,
    /// Each event as a line of JSON, as the daemon sent it.
    Json,
}

/// Prints the events of one session, which it must be given in order.
pub(crate) struct Printer {
    form: Form,
    /// Whether replies are printed as they arrive. A pipe gets only the answer, and which reply is
    /// the answer is not known until the turn ends.
    streams: bool,
    draft: Draft,
    /// What has been printed of the reply under way.
    printed: String,
    /// Whether the streamed text has left a line unfinished.
    is_mid_line: bool,
    /// Keeps the streamed text of a transcript from posing as a prompt or a call.
    quoter: MarkQuoter,
    /// When not streaming, the latest reply, which may turn out to be the answer.
    held_reply: String,
    /// The description of each call that the model asked for and that has not started.
    unstarted_calls: HashMap<CallId, Line>,
    /// The call whose denial has been explained already.
    denied: Option<CallId>,
    /// The latest call that runs no tool, and only puts a plan, changes or a gate to the user.
    gate: Option<CallId>,
}

impl Printer {
    pub(crate) fn new(form: Form) -> Self {
        Self {
            form,
            streams: form == Form::Transcript || std::io::stdout().is_terminal(),
            draft: Draft::default(),
            printed: String::new(),
            is_mid_line: false,
            quoter: MarkQuoter::new(match form {
                Form::Transcript => &[USER_MARK, CALL_MARK],
                Form::Answer | Form::Json => &[],
            }),
            held_reply: String::new(),
            unstarted_calls: HashMap::new(),
            denied: None,
            gate: None,
        }
    }

    /// Prints one event. `raw` is the JSON that the event came as.
    pub(crate) fn print(&mut self, event: &Event, raw: &Value) {
        if self.form == Form::Json {
            return output::json(raw);
        }
        match &event.kind {
            EventKind::UserMessage(message) if self.form == Form::Transcript => {
                self.user_message(message);
            }
            EventKind::MessageDelta(delta) if self.streams && delta.channel == Channel::Text => {
                let new = self
                    .draft
                    .add(delta.message_id.as_str(), delta.offset, &delta.text);
                self.stream(new);
            }
            EventKind::MessageDiscarded(_) | EventKind::TurnRecovered(_)
                if !self.printed.is_empty() =>
            {
                self.draft = Draft::default();
                self.printed.clear();
                self.line(Line::styled(YELLOW, "(that reply broke off)"));
            }
            EventKind::AssistantMessage(message) => self.reply(message),
            EventKind::CallQueued(call) if call.asks.is_some() => {
                self.gate = Some(call.call_id.clone());
            }
            EventKind::ToolStarted(started) if self.gate.as_ref() != Some(&started.call_id) => {
                self.unstarted_calls.remove(&started.call_id);
                self.call(describe::call(&started.label));
            }
            EventKind::ToolFinished(finished) => self.tool_finished(finished),
            EventKind::TodosUpdated(updated) => {
                for todo in &updated.todos {
                    self.line(Line::from("  ").join(describe::todo(todo)));
                }
            }
            EventKind::TurnFinished(finished) => self.turn_finished(finished),
            _ => {}
        }
        if let Some(remark) = describe::remark(&event.kind) {
            self.write(&remark);
        }
    }

    /// Says why this client denies a request. The reason goes under the call, if the call is one
    /// that this printer shows.
    pub(super) fn deny(&mut self, request: &ApprovalRequested, reason: &str) {
        self.denied = Some(request.call_id.clone());
        self.end_line();
        match self.unstarted_calls.remove(&request.call_id) {
            _ if request.kind == ApprovalKind::Plan => {
                note!("Plan only: nothing was changed. {reason}")
            }
            Some(call) => {
                self.call(call);
                self.write(
                    &Line::default()
                        .dim("  └ ")
                        .with(YELLOW, "denied: ")
                        .plain(reason),
                );
            }
            None => warn!("denied: {}\n  {reason}", request.title),
        }
    }

    /// Ends a line that a reply has left open, before something else is printed.
    pub(crate) fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            output::data(&self.quoter.quote("\n"));
        }
    }

    fn user_message(&mut self, message: &UserMessage) {
        self.end_line();
        for text in message.text.lines() {
            let mark = Line::styled(CYAN, format!("{USER_MARK} "));
            mark.with(BOLD, text).say();
        }
        for name in &message.attachments {
            self.line(Line::default().dim("  with ").dim(name));
        }
    }

    fn call(&mut self, description: Line) {
        self.write_fitted(Line::styled(CYAN, format!("{CALL_MARK} ")).join(description));
    }

    fn tool_finished(&mut self, finished: &ToolFinished) {
        let is_explained = finished.status == ToolStatus::Denied
            && self.denied.as_ref() == Some(&finished.call_id);
        if is_explained {
            return;
        }
        // A call that never started has not been printed yet.
        if let Some(call) = self.unstarted_calls.remove(&finished.call_id) {
            self.call(call);
        }
        if let Some(outcome) = describe::outcome(finished) {
            self.write_fitted(Line::default().dim("  └ ").join(outcome));
        }
    }

    fn turn_finished(&mut self, finished: &TurnFinished) {
        if finished.status == TurnStatus::Completed {
            self.held_reply.clear();
            if !self.streams && !finished.answer.is_empty() {
                say!("{}", finished.answer.trim_end());
            }
        } else if let Some(error) = &finished.error {
            self.line(Line::styled(RED.bold(), "The turn failed: ").plain(error));
        } else {
            let text = format!("The turn was {}.", finished.status);
            self.line(Line::styled(YELLOW, text));
        }
    }

    /// Handles a whole reply of the model.
    fn reply(&mut self, message: &AssistantMessage) {
        for call in &message.tool_calls {
            let description = describe::call(&call.label);
            self.unstarted_calls
                .insert(call.call_id.clone(), description);
        }
        if self.streams {
            self.finish_stream(&message.text);
            return;
        }

        self.print_held_reply();
        self.held_reply = message.text.trim().to_owned();
        // A reply that calls tools is not the answer.
        if !message.tool_calls.is_empty() {
            self.print_held_reply();
        }
    }

    /// Prints what the streamed pieces left out of a reply.
    fn finish_stream(&mut self, reply: &str) {
        if let Some(rest) = reply.strip_prefix(&self.printed) {
            self.stream(rest);
        } else if !self.printed.contains(reply.trim()) {
            // The daemon drops streamed text that turns out to be something else, such as a call.
            // What is left is printed only if the user has not seen it.
            self.end_line();
            self.stream(reply);
        }
        self.printed.clear();
        self.end_line();
    }

    /// Prints a piece of a reply on standard output, adding no newline.
    fn stream(&mut self, text: &str) {
        if !text.is_empty() {
            output::data(&self.quoter.quote(&clean(text)));
            self.printed += text;
            self.is_mid_line = !text.ends_with('\n');
        }
    }

    /// Prints the held reply as progress, now that it is known not to be the answer.
    fn print_held_reply(&mut self) {
        if !self.held_reply.is_empty() {
            note!("{}", std::mem::take(&mut self.held_reply));
        }
    }

    /// Prints a line, cut to one row of the terminal.
    fn write_fitted(&mut self, line: Line) {
        self.write(&line.fit(output::columns().unwrap_or(DEFAULT_WIDTH)));
    }

    /// Prints a line, after the held reply that came before it.
    fn line(&mut self, line: Line) {
        self.print_held_reply();
        self.write(&line);
    }

    /// Prints a line on standard output in a transcript, and otherwise on standard error.
    fn write(&mut self, line: &Line) {
        self.end_line();
        if self.form == Form::Transcript {
            line.not_as_user().say()
        } else {
            line.note()
        }
    }
}
