//! Anthropic's Messages API.

use agentd_protocol::message::{Channel, StopReason};
use agentd_protocol::session::Effort;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Outgoing, count, text};
use crate::CacheLifetime;
use crate::adaptations::{BLOCK_CACHE_MARK, CACHE_MARK};
use crate::draft::{Draft, DraftCall};
use crate::effort::Level;
use crate::error::LlmError;
use crate::history::{AssistantTurn, Call, Content, Turn};
use crate::model::Thinking;
use crate::probe::entries;

/// The smallest thinking budget that the API accepts.
const MIN_BUDGET_TOKENS: u32 = 1024;

pub(super) fn encode(request: &Outgoing) -> serde_json::Result<Vec<u8>> {
    // The cache mark on the system text lets sessions share the tools and that text. The mark at
    // the top level follows the last message.
    let mark = request.cache_mark(request.cache_lifetime);
    let is_continued = !request.cache_key.is_empty();
    let marks_blocks = !request.adaptations.omits(BLOCK_CACHE_MARK);
    let mut fields = json!({
        "max_tokens": request.max_output,
        "cache_control": is_continued.then_some(&mark),
    });
    if !request.system.trim().is_empty() {
        fields["system"] = json!([{"type": "text", "text": request.system}]);
        if marks_blocks {
            // A longer lifetime may not follow a shorter one, and a session's prefix must not
            // change when its history gets the hour.
            let lifetime = if is_continued {
                CacheLifetime::Hour
            } else {
                CacheLifetime::Usual
            };
            fields["system"][0]["cache_control"] = request.cache_mark(lifetime);
        }
    }
    fields["tools"] = request.tools(|tool| {
        json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema})
    });
    set_thinking(request, &mut fields);
    if let Some(schema) = request.output_schema {
        fields["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
    }

    let mut messages = messages(request.turns);
    // Some gateways take marks only on blocks.
    if is_continued
        && marks_blocks
        && request.adaptations.omits(CACHE_MARK)
        && let Some(block) = messages.last_mut().and_then(|last| last.content.last_mut())
    {
        let mut marked = serde_json::to_value(&*block)?;
        marked["cache_control"] = mark;
        *block = Block::Marked(marked);
    }
    request.body(fields, "messages", messages)
}

/// Sets the fields that tell the model how much to think.
fn set_thinking(request: &Outgoing, fields: &mut Value) {
    let thinking = request.model.thinking;
    if thinking == Some(Thinking::Budget) {
        let budget = |level| thinking_budget(level, request.max_output);
        if let Some(tokens) = request.level().and_then(budget) {
            fields["thinking"] = json!({"type": "enabled", "budget_tokens": tokens});
        }
        return;
    }
    // Not every model lets thinking be turned off, so `none` only leaves it unasked for.
    let wants_none = request.model.asked_effort(request.effort) == Some(Effort::None);
    if thinking == Some(Thinking::Effort) && !wants_none {
        fields["thinking"] = json!({"type": "adaptive", "display": "summarized"});
    }
    if let Some(level) = request.level() {
        fields["output_config"]["effort"] = level.as_str().into();
    }
}

/// Converts the turns to messages. Neighbours with the same role are joined, as the API requires.
fn messages<'a>(turns: &'a [Turn<'a>]) -> Vec<Message<'a>> {
    let mut messages = Vec::<Message>::new();
    for turn in turns {
        let (role, blocks) = match turn {
            Turn::User(content) => ("user", content_blocks(content)),
            Turn::Assistant(assistant) => ("assistant", reply_blocks(assistant)),
            Turn::Result {
                id,
                failed,
                content,
                ..
            } => (
                "user",
                vec![Block::ToolResult {
                    tool_use_id: id,
                    is_error: *failed,
                    content: content_blocks(content),
                }],
            ),
        };
        match messages.last_mut().filter(|last| last.role == role) {
            Some(last) => last.content.extend(blocks),
            None => messages.push(Message {
                role,
                content: blocks,
            }),
        }
    }

    messages
}

/// Returns the tokens that the model may think for. A quarter of the output is kept for the answer.
fn thinking_budget(level: Level, max_output: u32) -> Option<u32> {
    let wanted = match level {
        Level::None | Level::Minimal => 0,
        Level::Low => 2048,
        Level::Medium => 8192,
        Level::High => 16_384,
        Level::Xhigh | Level::Max => u32::MAX,
    };
    Some(wanted.min(max_output / 4 * 3)).filter(|tokens| *tokens >= MIN_BUDGET_TOKENS)
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a Value,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    /// A block of an earlier reply, exactly as the server sent it.
    #[serde(untagged)]
    Replayed(&'a Value),
    /// Any other block, with a mark for the cache.
    #[serde(untagged)]
    Marked(Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

fn content_blocks<'a>(content: &'a Content) -> Vec<Block<'a>> {
    let sources = content.images.iter().map(|image| Source {
        media_type: &image.media_type,
        data: image.base64(),
    });
    let texts = content.texts.iter().map(|text| Block::Text { text });
    texts
        .chain(sources.map(|source| Block::Image { source }))
        .collect()
}

fn reply_blocks<'a>(assistant: &'a AssistantTurn) -> Vec<Block<'a>> {
    let tool_use = |call: &Call<'a>| Block::ToolUse {
        id: call.id,
        name: call.name,
        input: call.arguments,
    };
    if assistant.blocks.is_empty() {
        let text = (!assistant.text.is_empty()).then(|| Block::Text {
            text: &assistant.text,
        });
        return text
            .into_iter()
            .chain(assistant.calls.iter().map(tool_use))
            .collect();
    }
    assistant
        .blocks
        .iter()
        .map(|block| {
            assistant
                .call_at(block)
                .map_or(Block::Replayed(block), tool_use)
        })
        .collect()
}

/// The fields of all the stream's event types. Those that an event lacks are null.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Event {
    r#type: String,
    index: Value,
    content_block: Value,
    delta: Value,
    message: Value,
    usage: Value,
    error: Value,
}

/// Adds one event to the draft. Blocks may overlap, so each block is found by its index.
pub(super) fn decode(event: Event, draft: &mut Draft) -> Result<(), LlmError> {
    if !event.error.is_null() {
        return Err(LlmError::from_event(&event.error));
    }
    match event.r#type.as_str() {
        "message_start" => add_usage(&event.message["usage"], draft),
        "content_block_start" => start_block(event.index, event.content_block, draft),
        "content_block_delta" => extend_block(&event.index, &event.delta, draft),
        "content_block_stop" => end_block(&event.index, draft),
        "message_delta" => {
            add_usage(&event.usage, draft);
            match text(&event.delta["stop_reason"]) {
                "max_tokens" | "model_context_window_exceeded" => {
                    draft.stop = Some(StopReason::Length)
                }
                "refusal" => add_refusal(&event.delta["stop_details"], draft),
                "pause_turn" => draft.stop = Some(StopReason::Pause),
                "schema_enforcement_failed" => {
                    draft.calls_invalid_because =
                        Some("the arguments do not match the tool's schema")
                }
                _ => {}
            }
        }
        "message_stop" => draft.done = true,
        _ => {}
    }
    Ok(())
}

/// Ends the reply as refused, with the explanation as its last paragraph.
fn add_refusal(details: &Value, draft: &mut Draft) {
    draft.stop = Some(StopReason::Refusal);
    let explanation = match (text(&details["explanation"]), text(&details["category"])) {
        ("", "") => return,
        (explanation, "") => explanation.to_owned(),
        (explanation, category) => format!("{explanation} (Policy: {category}.)"),
    };
    if !draft.text.is_empty() {
        draft.push(Channel::Text, "\n\n");
    }
    draft.push(Channel::Text, explanation.trim());
}

/// Notes the result of one search, which is a list of pages or an error.
fn add_search(content: &Value, draft: &mut Draft) {
    if let Some(code) = content["error_code"].as_str() {
        draft.findings.failure = Some(code.to_owned());
        return;
    }
    draft.extras.searches += 1;
    for page in entries(content) {
        draft.findings.add(&page["url"], &page["title"]);
    }
}

fn start_block(index: Value, mut block: Value, draft: &mut Draft) {
    draft.begun = true;
    if block["type"] == "tool_use" {
        draft.start_call(DraftCall {
            key: index,
            id: text(&block["id"]).to_owned(),
            name: text(&block["name"]).to_owned(),
            // `end_block` takes this out again.
            extra: block["input"].take(),
            ..Default::default()
        });
        return;
    }
    if block["type"] == "web_search_tool_result" {
        return add_search(&block["content"], draft);
    }
    draft.push(Channel::Text, text(&block["text"]));
    draft.push(Channel::Reasoning, text(&block["thinking"]));
    if block.is_object() {
        draft.blocks.push((index, block));
    }
}

/// Adds a delta to the block or the call at `index`.
fn extend_block(index: &Value, delta: &Value, draft: &mut Draft) {
    let (field, channel) = match text(&delta["type"]) {
        "text_delta" => ("text", Some(Channel::Text)),
        "thinking_delta" => ("thinking", Some(Channel::Reasoning)),
        "signature_delta" => ("signature", None),
        "input_json_delta" => {
            if let Some(call) = draft.call(index) {
                call.arguments.push_str(text(&delta["partial_json"]));
            }
            return;
        }
        _ => return,
    };
    let piece = text(&delta[field]);
    if let Some((_, block)) = draft
        .blocks
        .iter_mut()
        .rfind(|(key, block)| key == index && block.is_object())
    {
        match block.get_mut(field) {
            // A signature replaces the one before it.
            Some(Value::String(so_far)) if channel.is_some() => so_far.push_str(piece),
            _ => block[field] = piece.into(),
        }
    }
    if let Some(channel) = channel {
        draft.push(channel, piece);
    }
}

/// Completes a call. A server may send its whole input at the start of the block, and no deltas.
fn end_block(index: &Value, draft: &mut Draft) {
    let Some(call) = draft.call(index) else {
        return;
    };
    let input = call.extra.take();
    let has_input = input.as_object().is_some_and(|input| !input.is_empty());
    if call.arguments.is_empty() && has_input {
        call.arguments = input.to_string();
    }
}

/// Updates the usage. The API reports totals so far, and its `input_tokens` leaves out cached
/// tokens, which ours includes.
fn add_usage(reported: &Value, draft: &mut Draft) {
    let hour_writes = &reported["cache_creation"]["ephemeral_1h_input_tokens"];
    if hour_writes.is_u64() {
        draft.extras.hour_writes = count(hour_writes);
    }
    let searches = count(&reported["server_tool_use"]["web_search_requests"]);
    draft.extras.searches = draft.extras.searches.max(searches);

    let usage = &mut draft.usage;
    let latest = |name, earlier| {
        if reported[name].is_u64() {
            count(&reported[name])
        } else {
            earlier
        }
    };
    let uncached = latest(
        "input_tokens",
        usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
    );
    usage.cache_read_tokens = latest("cache_read_input_tokens", usage.cache_read_tokens);
    usage.cache_write_tokens = latest("cache_creation_input_tokens", usage.cache_write_tokens);
    usage.output_tokens = latest("output_tokens", usage.output_tokens);
    usage.input_tokens = uncached + usage.cache_read_tokens + usage.cache_write_tokens;
}
