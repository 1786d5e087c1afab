//! Ollama's own chat API, which unlike its `/v1` lets a request set the window.

use std::borrow::Cow;

use agentd_protocol::message::{Channel, StopReason};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Outgoing, arguments, count, function, text};
use crate::draft::{Draft, DraftCall};
use crate::effort::Level;
use crate::error::LlmError;
use crate::history::{Content, Turn};

pub(super) fn encode(request: &Outgoing) -> serde_json::Result<Vec<u8>> {
    let mut messages = Vec::with_capacity(request.turns.len() + 1);
    if !request.system.is_empty() {
        messages.push(Message {
            role: "system",
            content: request.system.into(),
            ..Default::default()
        });
    }
    messages.extend(request.turns.iter().map(message));

    // Left to itself, Ollama drops the start of a prompt that does not fit, and says nothing.
    let mut fields = json!({
        "options": {"num_ctx": request.model.context_window, "num_predict": request.max_output},
        "truncate": false,
        "shift": false,
        "format": request.output_schema,
    });
    fields["tools"] = request.tools(function);
    fields["think"] = match request.level() {
        None => Value::Null,
        Some(Level::None) => false.into(),
        // A model that has levels ignores `true`.
        Some(level) if request.model.levels.is_some() => level.as_str().into(),
        Some(_) => true.into(),
    };
    request.body(fields, "messages", messages)
}

fn message<'a>(turn: &'a Turn<'a>) -> Message<'a> {
    match turn {
        Turn::User(content) => Message::new("user", content),
        Turn::Assistant(assistant) => {
            let calls = assistant.calls.iter().map(|call| Call {
                id: call.id,
                function: Function {
                    name: call.name,
                    arguments: call.arguments,
                },
            });
            Message {
                role: "assistant",
                content: Cow::Borrowed(&assistant.text),
                thinking: assistant.reasoning.map(|(_, text)| text),
                tool_calls: calls.collect(),
                ..Default::default()
            }
        }
        Turn::Result {
            id, name, content, ..
        } => Message {
            tool_call_id: Some(id),
            tool_name: Some(name),
            ..Message::new("tool", content)
        },
    }
}

#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Cow<'a, str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<&'a str>,
}

impl<'a> Message<'a> {
    fn new(role: &'static str, content: &'a Content) -> Self {
        let images = content.images.iter().map(|image| image.base64()).collect();
        Self {
            role,
            content: content.joined(),
            images,
            ..Default::default()
        }
    }
}

#[derive(Serialize)]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a Value,
}

/// One line of the stream. A tool call always arrives whole.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Event {
    message: Value,
    done: bool,
    done_reason: Value,
    prompt_eval_count: Value,
    eval_count: Value,
    error: Value,
}

pub(super) fn decode(event: Event, draft: &mut Draft) -> Result<(), LlmError> {
    if !event.error.is_null() {
        return Err(LlmError::from_event(&event.error));
    }
    let thinking = text(&event.message["thinking"]);
    if !thinking.is_empty() {
        draft.replay.field = Some("thinking");
        draft.push(Channel::Reasoning, thinking);
    }
    draft.push_tagged(text(&event.message["content"]));
    for call in event.message["tool_calls"].as_array().into_iter().flatten() {
        draft.start_call(DraftCall {
            id: text(&call["id"]).to_owned(),
            name: text(&call["function"]["name"]).to_owned(),
            arguments: arguments(&call["function"]["arguments"]),
            ..Default::default()
        });
    }
    if event.done {
        draft.done = true;
        draft.stop = (event.done_reason == "length").then_some(StopReason::Length);
        draft.usage.input_tokens = count(&event.prompt_eval_count);
        draft.usage.output_tokens = count(&event.eval_count);
    }
    Ok(())
}
