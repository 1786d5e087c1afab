//! OpenAI's Responses API, with nothing stored on the server.

use std::borrow::Cow;

use agentd_protocol::message::{Channel, StopReason};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{DataUrl, Displayed, Outgoing, arguments, count, text};
use crate::draft::{Draft, DraftCall};
use crate::error::LlmError;
use crate::history::{AssistantTurn, Call, Content, Turn};
use crate::model::Thinking;
use crate::probe::entries;

pub(super) fn encode(request: &Outgoing) -> serde_json::Result<Vec<u8>> {
    let mut input = Vec::with_capacity(request.turns.len() * 2);
    for turn in request.turns {
        match turn {
            Turn::User(content) => input.push(Item::Message {
                role: "user",
                content: Payload::Parts(parts(content)),
            }),
            Turn::Assistant(assistant) => push_reply(assistant, &mut input),
            Turn::Result { id, content, .. } => {
                let output = if content.images.is_empty() {
                    Payload::Text(content.joined())
                } else {
                    Payload::Parts(parts(content))
                };
                input.push(Item::FunctionCallOutput {
                    call_id: id,
                    output,
                });
            }
        }
    }

    let mut fields = json!({
        "store": false,
        "max_output_tokens": request.max_output,
        "prompt_cache_key": Some(request.cache_key).filter(|key| !key.is_empty()),
        "instructions": Some(request.system).filter(|system| !system.is_empty()),
    });
    // Strict mode forbids optional arguments.
    fields["tools"] = request.tools(|tool| {
        json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.schema,
            "strict": false,
        })
    });
    if let Some(level) = request.level() {
        fields["reasoning"]["effort"] = level.as_str().into();
    }
    if request.model.thinking == Some(Thinking::Effort) {
        fields["reasoning"]["summary"] = "auto".into();
    }
    // The server stores nothing, so the reasoning must come along in order to be replayed.
    if request.model.thinking != Some(Thinking::Never) {
        fields["include"] = json!(["reasoning.encrypted_content"]);
    }
    if let Some(schema) = request.output_schema {
        fields["text"]["format"] =
            json!({"type": "json_schema", "name": "reply", "schema": schema, "strict": false});
    }
    request.body(fields, "input", input)
}

/// An entry of a request's `input`.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Payload<'a>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: Displayed<&'a Value>,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Payload<'a>,
    },
    /// An item of an earlier reply, exactly as the server sent it.
    #[serde(untagged)]
    Replayed(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Payload<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText {
        text: &'a str,
    },
    InputImage {
        image_url: Displayed<DataUrl<'a>>,
        detail: &'static str,
    },
}

fn parts<'a>(content: &'a Content) -> Vec<Part<'a>> {
    let images = content.images.iter().map(|image| Part::InputImage {
        image_url: Displayed(DataUrl(image)),
        detail: "auto",
    });
    content
        .texts
        .iter()
        .map(|text| Part::InputText { text })
        .chain(images)
        .collect()
}

fn push_reply<'a>(assistant: &'a AssistantTurn, input: &mut Vec<Item<'a>>) {
    let item = |call: &Call<'a>| Item::FunctionCall {
        call_id: call.id,
        name: call.name,
        arguments: Displayed(call.arguments),
    };
    if !assistant.blocks.is_empty() {
        for block in assistant.blocks {
            input.push(assistant.call_at(block).map_or(Item::Replayed(block), item));
        }
        return;
    }
    if !assistant.text.is_empty() {
        input.push(Item::Message {
            role: "assistant",
            // A list of parts would need the id and the status of an item of the server's own.
            content: Payload::Text(Cow::Borrowed(&assistant.text)),
        });
    }
    input.extend(assistant.calls.iter().map(item));
}

/// The fields of all the stream's event types. Those that an event lacks are null.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Event {
    r#type: String,
    delta: Value,
    item: Value,
    item_id: Value,
    response: Value,
    error: Value,
    code: Value,
    message: Value,
}

pub(super) fn decode(mut event: Event, draft: &mut Draft) -> Result<(), LlmError> {
    let delta = text(&event.delta);
    let kind = &event.r#type;
    match kind.strip_prefix("response.").unwrap_or(kind) {
        "output_text.delta" => draft.push(Channel::Text, delta),
        "reasoning_summary_text.delta" | "reasoning_text.delta" => {
            draft.push(Channel::Reasoning, delta)
        }
        "reasoning_summary_part.added" if !draft.reasoning.is_empty() => {
            draft.push(Channel::Reasoning, "\n\n")
        }
        "refusal.delta" => {
            draft.stop = Some(StopReason::Refusal);
            draft.push(Channel::Text, delta);
        }
        "function_call_arguments.delta" => {
            if let Some(call) = draft.call(&event.item_id) {
                call.arguments.push_str(delta);
            }
        }
        "output_item.added" => start_item(&event.item, draft),
        "output_item.done" => end_item(event.item, draft),
        "completed" | "incomplete" => end_response(&event.r#type, event.response.take(), draft),
        "failed" => return Err(LlmError::from_event(&event.response)),
        _ if !event.error.is_null() => return Err(LlmError::from_event(&event.error)),
        "error" => {
            return Err(LlmError::from_event(
                &json!({"code": event.code, "message": event.message}),
            ));
        }
        _ => {}
    }
    Ok(())
}

/// Returns the id by which events refer to an output item.
fn item_key(item: &Value) -> &Value {
    item.get("id").unwrap_or(&item["call_id"])
}

/// Starts a call, or reserves another item's place among the blocks until the item ends.
fn start_item(item: &Value, draft: &mut Draft) {
    draft.begun = true;
    if item["type"] == "function_call" {
        draft.start_call(DraftCall {
            key: item_key(item).clone(),
            id: text(&item["call_id"]).to_owned(),
            name: text(&item["name"]).to_owned(),
            ..Default::default()
        });
        return;
    }
    if item["type"] == "message" && !draft.text.is_empty() {
        draft.push(Channel::Text, "\n\n");
    }
    draft.blocks.push((item_key(item).clone(), Value::Null));
}

/// Records a finished item. A server may send the item whole, with no start and no deltas.
fn end_item(item: Value, draft: &mut Draft) {
    if item["type"] == "function_call" {
        if draft.call(item_key(&item)).is_none() {
            start_item(&item, draft);
        }
        if let Some(call) = draft
            .call(item_key(&item))
            .filter(|_| !item["arguments"].is_null())
        {
            call.arguments = arguments(&item["arguments"]);
        }
        return;
    }
    add_findings(&item, draft);
    if item["type"] == "message" && draft.text.is_empty() {
        for part in item["content"].as_array().into_iter().flatten() {
            draft.push(Channel::Text, text(&part["text"]));
        }
    }
    let mut blocks = draft.blocks.iter_mut();
    let reserved = blocks.find(|(key, block)| key == item_key(&item) && block.is_null());
    match reserved {
        Some((_, block)) => *block = item,
        None => draft.blocks.push((Value::Null, item)),
    }
}

/// Notes a search, and the pages that a search or a message names.
fn add_findings(item: &Value, draft: &mut Draft) {
    let action = &item["action"];
    if item["type"] == "web_search_call" {
        if item["status"] == "failed" {
            draft.findings.failure = Some("failed".to_owned());
        } else if action.is_null() || action["type"] == "search" {
            // Opening a page that was found costs only its tokens.
            draft.extras.searches += 1;
        }
    }
    let cited = entries(&item["content"]).flat_map(|part| entries(&part["annotations"]));
    for page in cited
        .chain(entries(&item["results"]))
        .chain(entries(&action["sources"]))
    {
        draft.findings.add(&page["url"], &page["title"]);
    }
}

fn end_response(kind: &str, response: Value, draft: &mut Draft) {
    // A server that streamed no items has them all in its last event.
    if draft.blocks.is_empty() {
        for item in response["output"].as_array().into_iter().flatten() {
            end_item(item.clone(), draft);
        }
    }
    // An item that never ended leaves a hole, and the blocks then do not stand for the whole reply.
    if draft.blocks.iter().any(|(_, block)| block.is_null()) {
        draft.blocks.clear();
    }
    if kind == "response.incomplete" || response["status"] == "incomplete" {
        let filtered = response["incomplete_details"]["reason"] == "content_filter";
        draft.stop = Some(if filtered {
            StopReason::Refusal
        } else {
            StopReason::Length
        });
    }

    let reported = &response["usage"];
    let usage = &mut draft.usage;
    usage.input_tokens = count(&reported["input_tokens"]);
    usage.output_tokens = count(&reported["output_tokens"]);
    usage.cache_read_tokens = count(&reported["input_tokens_details"]["cached_tokens"]);
    usage.cache_write_tokens = count(&reported["input_tokens_details"]["cache_write_tokens"]);
    usage.reasoning_tokens = count(&reported["output_tokens_details"]["reasoning_tokens"]);
    draft.done = true;
}
