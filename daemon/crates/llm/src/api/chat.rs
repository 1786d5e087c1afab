//! OpenAI's Chat Completions API, with the quirks of the many servers that copy it.

use std::borrow::Cow;
use std::sync::LazyLock;

use agentd_protocol::message::{Channel, StopReason};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{DataUrl, Displayed, Outgoing, arguments, count, function, text};
use crate::adaptations::Quirk;
use crate::draft::{Draft, DraftCall};
use crate::effort::Level;
use crate::error::{ErrorKind, LlmError};
use crate::history::{AssistantTurn, Content, Turn};
use crate::provider::Service;

/// The least that DeepSeek takes as the reasoning of a reply.
const NO_REASONING: &str = " ";
/// What Gemini takes in place of a signature, for calls that it did not make itself.
static NO_SIGNATURE: LazyLock<Value> =
    LazyLock::new(|| json!({"google": {"thought_signature": "skip_thought_signature_validator"}}));

pub(super) fn encode(request: &Outgoing) -> serde_json::Result<Vec<u8>> {
    let system = (!request.system.is_empty()).then_some(Message::System {
        content: request.system,
    });
    let turns = request.turns.iter().map(|turn| match turn {
        Turn::User(content) => Message::User {
            content: user_content(content),
        },
        Turn::Assistant(assistant) => reply(assistant, request),
        Turn::Result { id, content, .. } => Message::Tool {
            tool_call_id: id,
            content: content.joined(),
        },
    });
    let messages: Vec<_> = system.into_iter().chain(turns).collect();

    let service = request.model.provider.service;
    let cache_key = Some(request.cache_key).filter(|key| !key.is_empty());
    let mut fields = json!({"stream_options": {"include_usage": true}});
    if request.has(Quirk::CompletionTokens) {
        fields["max_completion_tokens"] = request.max_output.into();
    } else {
        fields["max_tokens"] = request.max_output.into();
    }
    if service == Service::OpenAi {
        fields["prompt_cache_key"] = cache_key.into();
    }
    // Anthropic's models cache a prompt only when they are asked to.
    if service == Service::OpenRouter
        && request.model.id.contains("anthropic/")
        && cache_key.is_some()
    {
        fields["cache_control"] = request.cache_mark(request.cache_lifetime);
    }
    fields["tools"] = request.tools(function);
    match request.level() {
        Some(Level::None) if service == Service::DeepSeek => {
            fields["thinking"] = json!({"type": "disabled"});
        }
        level => fields["reasoning_effort"] = level.map(Level::as_str).into(),
    }
    if let Some(schema) = request.output_schema {
        fields["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}});
    }
    request.body(fields, "messages", messages)
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: UserContent<'a>,
    },
    Assistant {
        content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_details: Option<&'a Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: Cow<'a, str>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum UserContent<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: ImageUrl<'a> },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: Displayed<DataUrl<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: Displayed<&'a Value>,
}

fn user_content<'a>(content: &'a Content) -> UserContent<'a> {
    if content.images.is_empty() {
        return UserContent::Text(content.joined());
    }
    let images = content.images.iter().map(|image| Part::ImageUrl {
        image_url: ImageUrl {
            url: Displayed(DataUrl(image)),
        },
    });
    UserContent::Parts(
        content
            .texts
            .iter()
            .map(|text| Part::Text { text })
            .chain(images)
            .collect(),
    )
}

fn reply<'a>(assistant: &'a AssistantTurn, request: &Outgoing) -> Message<'a> {
    let reasoning_in = |name| {
        assistant
            .reasoning
            .filter(|(field, _)| *field == name)
            .map(|(_, text)| text)
    };
    let calls = assistant.calls.iter().map(|call| Call {
        id: call.id,
        function: Function {
            name: call.name,
            arguments: Displayed(call.arguments),
        },
        extra_content: call.extra,
    });
    let mut calls: Vec<_> = calls.collect();
    // Of the calls of one reply, Gemini signs only the first.
    if let Some(first) = calls.first_mut()
        && request.has(Quirk::SignedCalls)
    {
        first.extra_content.get_or_insert(&NO_SIGNATURE);
    }
    let needs_filler = assistant.reasoning.is_none() && request.has(Quirk::ReasoningInEveryReply);
    Message::Assistant {
        content: Some(&*assistant.text).filter(|text| !text.is_empty()),
        reasoning_content: reasoning_in("reasoning_content")
            .or(needs_filler.then_some(NO_REASONING)),
        reasoning: reasoning_in("reasoning"),
        reasoning_details: assistant.details,
        tool_calls: calls,
    }
}

/// One chunk of the stream.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Event {
    choices: Option<Vec<Choice>>,
    usage: Value,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    delta: Option<Delta>,
    /// The whole reply, from a server that does not stream.
    message: Option<Delta>,
    finish_reason: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Value,
    refusal: Value,
    reasoning_content: Value,
    reasoning: Value,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<Value>>,
    annotations: Value,
}

pub(super) fn decode(event: Event, draft: &mut Draft) -> Result<(), LlmError> {
    if !event.error.is_null() {
        return Err(LlmError::from_event(&event.error));
    }
    if let Some(choice) = event.choices.into_iter().flatten().next() {
        add_delta(choice.delta.or(choice.message).unwrap_or_default(), draft);
        let reason = text(&choice.finish_reason);
        match reason {
            "length" => draft.stop = Some(StopReason::Length),
            "content_filter" => draft.stop = Some(StopReason::Refusal),
            "insufficient_system_resource" => {
                return Err(LlmError::new(ErrorKind::Overloaded, reason));
            }
            "error" => {
                return Err(LlmError::from_event(
                    &"the reply ended with an error".into(),
                ));
            }
            _ => {}
        }
        // The usage and `[DONE]` may follow, but not every server sends them.
        draft.may_end |= !reason.is_empty();
    }
    if event.usage.is_object() {
        let reported = &event.usage;
        let usage = &mut draft.usage;
        usage.input_tokens = count(&reported["prompt_tokens"]);
        // Gemini and xAI bill their thinking as output, but count it only in the total.
        let beyond_input = count(&reported["total_tokens"]).saturating_sub(usage.input_tokens);
        usage.output_tokens = count(&reported["completion_tokens"]).max(beyond_input);
        usage.cache_read_tokens = count(&reported["prompt_tokens_details"]["cached_tokens"])
            .max(count(&reported["prompt_cache_hit_tokens"]));
        usage.cache_write_tokens = count(&reported["prompt_tokens_details"]["cache_write_tokens"]);
        usage.reasoning_tokens = count(&reported["completion_tokens_details"]["reasoning_tokens"]);
        usage.cost = reported_cost(reported);
    }
    Ok(())
}

/// With the user's own key at OpenRouter, `cost` is only OpenRouter's fee, and the model's maker
/// bills the rest. Without one, the upstream cost is a part of `cost`.
fn reported_cost(usage: &Value) -> Option<f64> {
    let charged = usage["cost"].as_f64()?;
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64();
    let upstream = upstream.unwrap_or(0.0);
    let has_own_key = usage["is_byok"].as_bool().unwrap_or(upstream > charged);
    let total = if has_own_key {
        charged + upstream
    } else {
        charged
    };
    (total >= 0.0).then_some(total)
}

fn add_delta(delta: Delta, draft: &mut Draft) {
    // Servers differ on the field for reasoning, and each wants it back in the field that it used.
    let reasoning = [
        ("reasoning_content", text(&delta.reasoning_content)),
        ("reasoning", text(&delta.reasoning)),
    ];
    if let Some((field, piece)) = reasoning.into_iter().find(|(_, piece)| !piece.is_empty()) {
        draft.replay.field = Some(field);
        draft.push(Channel::Reasoning, piece);
    }
    match &delta.content {
        Value::Array(parts) => {
            for part in parts {
                draft.push_tagged(text(&part["text"]));
            }
        }
        content => draft.push_tagged(text(content)),
    }
    if !text(&delta.refusal).is_empty() {
        draft.stop = Some(StopReason::Refusal);
        draft.push(Channel::Text, text(&delta.refusal));
    }
    for annotation in delta.annotations.as_array().into_iter().flatten() {
        let page = &annotation["url_citation"];
        draft.findings.add(&page["url"], &page["title"]);
    }
    for piece in delta.reasoning_details.into_iter().flatten() {
        add_detail(piece, &mut draft.replay.details);
    }
    for piece in delta.tool_calls.iter().flatten() {
        add_call(piece, draft);
    }
}

/// Adds a piece of a tool call to the call that it continues, or starts a new call.
fn add_call(piece: &Value, draft: &mut Draft) {
    let index = &piece["index"];
    let id = text(&piece["id"]);
    let name = text(&piece["function"]["name"]);
    let more_arguments = arguments(&piece["function"]["arguments"]);

    let continued = continued_call(&draft.calls, index, id, name, &more_arguments);
    let position = continued.unwrap_or(draft.calls.len());
    if continued.is_none() {
        draft.start_call(DraftCall {
            key: index.clone(),
            ..Default::default()
        });
    }

    let call = &mut draft.calls[position];
    if call.id.is_empty() {
        call.id.push_str(id);
    }
    if call.name.is_empty() {
        call.name.push_str(name);
    }
    call.arguments.push_str(&more_arguments);
    if !piece["extra_content"].is_null() {
        call.extra = piece["extra_content"].clone();
    }
}

/// Finds the position of the call that a piece continues. Indexes and ids cannot be trusted: a new
/// id starts a call, and so does a name after complete arguments.
fn continued_call(
    calls: &[DraftCall],
    index: &Value,
    id: &str,
    name: &str,
    more_arguments: &str,
) -> Option<usize> {
    let index_matches = |call: &DraftCall| index.is_null() || call.key == *index;
    let id_matches = |call: &DraftCall| id.is_empty() || call.id.is_empty() || call.id == id;
    let position = match calls
        .iter()
        .rposition(|call| index_matches(call) && id_matches(call))
    {
        Some(position) => position,
        // Some servers give every piece an id of its own, and only the first a name.
        None if name.is_empty() => calls.iter().rposition(index_matches)?,
        None => return None,
    };

    let call = &calls[position];
    let both_named = !name.is_empty() && !call.name.is_empty();
    let looks_new = both_named && (name != call.name || !more_arguments.is_empty());
    let is_finished = looks_new && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
    (!is_finished).then_some(position)
}

/// Joins the pieces of one block of reasoning, so that its signature goes back with its whole text.
fn add_detail(piece: Value, details: &mut Vec<Value>) {
    let continues = |last: &&mut Value| {
        last["type"] == piece["type"]
            && last["index"] == piece["index"]
            && last["type"] != "reasoning.encrypted"
    };
    let (Some(Value::Object(last)), Value::Object(fields)) =
        (details.last_mut().filter(continues), &piece)
    else {
        details.push(piece);
        return;
    };
    for (name, value) in fields.iter().filter(|(_, value)| !text(value).is_empty()) {
        match last.get_mut(name) {
            Some(Value::String(so_far)) if name == "text" || name == "summary" => {
                so_far.push_str(text(value))
            }
            _ => {
                last.insert(name.clone(), value.clone());
            }
        }
    }
}
