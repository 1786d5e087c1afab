//! The decoders on real and odd streams, and the repair of histories.

use std::sync::Arc;

use agentd_config::models::Api;
use agentd_core::{CallFault, Message, Reply, ToolCall, ToolResult};
use agentd_protocol::message::{Channel, StopReason, Usage};
use serde_json::{Value, json};

use super::decoder::Decoder;
use super::history::{Turn, repair};
use super::{ErrorKind, Model};

/// Also checks that the deltas add up to the reply.
pub(super) fn decode<'a>(
    api: Api,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Reply, ErrorKind> {
    let mut seen = [String::new(), String::new()];
    let mut on_delta =
        |channel, piece: &str| seen[usize::from(channel == Channel::Text)].push_str(piece);
    let mut decoder = Decoder::new(api, &mut on_delta);
    pieces
        .into_iter()
        .try_for_each(|piece| decoder.feed(piece))
        .and_then(|()| decoder.end())
        .map_err(|e| e.kind)?;
    let reply = decoder.draft.finish("test/m");
    assert_eq!(seen, [&*reply.reasoning, &*reply.text]);
    Ok(reply)
}

/// `reasoning | text | calls | stop`
fn outline(reply: &Reply) -> String {
    let calls = reply.calls.iter().map(|call| match &call.fault {
        None => format!("{}{}", call.name, call.arguments),
        Some(CallFault::Cut) => format!("{}{} cut", call.name, call.arguments),
        Some(CallFault::Malformed(_)) => format!("{}{} malformed", call.name, call.arguments),
    });
    format!(
        "{}|{}|{}|{}",
        reply.reasoning,
        reply.text,
        calls.collect::<Vec<_>>().join(" "),
        reply.stop
    )
}

fn events(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect()
}

fn chat(deltas: &[Value], finish: &str) -> String {
    let chunks: Vec<_> = deltas
        .iter()
        .map(|delta| json!({"choices": [{"delta": delta}]}))
        .collect();
    events(&chunks) + &events(&[json!({"choices": [{"finish_reason": finish}]})])
}

#[test]
fn real_streams_decode_alike_at_any_split_and_fail_if_cut() {
    macro_rules! capture {
        ($name:literal) => {
            include_bytes!(concat!("fixtures/", $name)).as_slice()
        };
    }
    let calls = r#"||read_file{"path":"a.txt"} read_file{"path":"b.txt"}|toolCalls"#;
    let thought = "The capital of| France is Paris.||end";
    let cut = "||read_file{} cut|length";
    for (api, stream, expected, tokens) in [
        (
            Api::OpenaiChat,
            capture!("chat-parallel-tool-calls.sse"),
            calls,
            [176, 162, 53],
        ),
        (
            Api::OpenaiChat,
            capture!("chat-reasoning-then-text.sse"),
            thought,
            [20, 0, 11],
        ),
        (
            Api::OpenaiChat,
            capture!("chat-tool-call-length.sse"),
            cut,
            [172, 171, 20],
        ),
        (
            Api::Anthropic,
            capture!("messages-parallel-tool-calls.sse"),
            calls,
            [176, 175, 53],
        ),
        (
            Api::Anthropic,
            capture!("messages-reasoning-then-text.sse"),
            thought,
            [20, 19, 11],
        ),
        (
            Api::Anthropic,
            capture!("messages-tool-call-length.sse"),
            cut,
            [172, 171, 20],
        ),
        (
            Api::OpenaiResponses,
            capture!("responses-parallel-tool-calls.sse"),
            calls,
            [176, 175, 53],
        ),
        (
            Api::OpenaiResponses,
            capture!("responses-reasoning-then-text.sse"),
            thought,
            [20, 19, 11],
        ),
        // Only the count of tokens tells that this one was cut, and the decoder does not know the
        // limit.
        (
            Api::OpenaiResponses,
            capture!("responses-tool-call-length.sse"),
            "||read_file{} malformed|toolCalls",
            [172, 171, 20],
        ),
        (
            Api::Ollama,
            capture!("ollama-length.jsonl"),
            "|Hello! How can||length",
            [11, 0, 4],
        ),
    ] {
        for size in (1..=40).chain([stream.len()]) {
            let reply = decode(api, stream.chunks(size)).unwrap();
            assert_eq!(outline(&reply), expected, "{api:?} in pieces of {size}");
            assert_eq!(
                [
                    reply.usage.input_tokens,
                    reply.usage.cache_read_tokens,
                    reply.usage.output_tokens
                ],
                tokens
            );
        }
        for length in (0..stream.len() / 2).step_by(23) {
            assert_eq!(
                decode(api, [&stream[..length]]),
                Err(ErrorKind::Cut),
                "{api:?} cut at {length}"
            );
        }
    }
}

#[test]
fn framing_allows_crlf_comments_a_bom_split_characters_and_data_on_several_lines() {
    let stream = "\u{feff}data:{\"choices\":\r\ndata: \
                  [{\"delta\":{\"content\":\"é😀\"}}]}\r\n\r\n: ping\r\n\r\ndata: [DONE]";
    assert_eq!(
        outline(&decode(Api::OpenaiChat, stream.as_bytes().chunks(1)).unwrap()),
        "|é😀||end"
    );
}

#[test]
fn chat_calls_are_told_apart_whatever_their_indexes_and_ids() {
    let piece = |index: Value, id: Value, name: Value, arguments: Value| {
        let function = json!({"name": name, "arguments": arguments});
        json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
    };
    let (one, two) = (r#"a{"n":1}"#, r#"a{"n":1} a{"n":2}"#);
    for (pieces, expected) in [
        (
            json!([[0, "x", "a", r#"{"n":1}"#], [0, "y", "a", r#"{"n":2}"#]]),
            two,
        ),
        (
            json!([
                [null, null, "a", r#"{"n":1}"#],
                [null, null, "a", r#"{"n":"#],
                [null, null, null, "2}"]
            ]),
            two,
        ),
        (
            json!([[0, "x", "a", r#"{"n":1}"#], [1, "x", "a", r#"{"n":2}"#]]),
            two,
        ),
        (
            json!([[0, "x", "a", r#"{"n":1}"#], [0, "x", "a", r#"{"n":2}"#]]),
            two,
        ),
        (
            json!([
                [0, "x", "a", r#"{"n":"#],
                [1, "y", "a", r#"{"n":"#],
                [0, "", "", "1}"],
                [1, "", "", "2}"]
            ]),
            two,
        ),
        (
            json!([
                [0, "x", "a", r#"{"n":"#],
                [0, "x", "a", "1}"],
                [0, "x", "a", ""]
            ]),
            one,
        ),
        (
            json!([[0, "x", "a", r#"{"n":"#], [0, "y", null, "1}"]]),
            one,
        ),
        (json!([[0, "x", "a", {"n": 1}]]), one),
        (json!([[0, "x", "a", ""], [0, "y", "b", null]]), "a{} b{}"),
        (
            json!([[0, "x", "a", "[1]"], [1, "y", "b", "{'n': 1}"]]),
            "a{} malformed b{} malformed",
        ),
    ] {
        let rows = pieces.as_array().unwrap().iter();
        let deltas: Vec<_> = rows
            .map(|p| piece(p[0].clone(), p[1].clone(), p[2].clone(), p[3].clone()))
            .collect();
        let reply = decode(Api::OpenaiChat, [chat(&deltas, "stop").as_bytes()]).unwrap();
        assert_eq!(
            outline(&reply),
            format!("||{expected}|toolCalls"),
            "{pieces}"
        );
    }
}

#[test]
fn errors_inside_a_stream_are_typed() {
    let overflow = json!({"error": {"code": "context_length_exceeded", "message": "Too much"}});
    for (api, event, expected) in [
        (
            Api::Anthropic,
            json!({"type": "error", "error": {"type": "overloaded_error"}}),
            ErrorKind::Overloaded,
        ),
        (
            Api::OpenaiChat,
            json!({"error": {"code": 429, "message": "Slow down"}}),
            ErrorKind::RateLimit,
        ),
        (
            Api::OpenaiChat,
            json!({"choices": [{"finish_reason": "error"}]}),
            ErrorKind::Server,
        ),
        (Api::OpenaiChat, json!({"choices": 7}), ErrorKind::Cut),
        (
            Api::OpenaiResponses,
            json!({"type": "error", "code": "rate_limit_exceeded"}),
            ErrorKind::RateLimit,
        ),
        (
            Api::OpenaiResponses,
            json!({"type": "response.failed", "response": overflow}),
            ErrorKind::Overflow { limit: None },
        ),
        (
            Api::Ollama,
            json!({"error": "the runner has stopped"}),
            ErrorKind::Server,
        ),
    ] {
        assert_eq!(
            decode(api, [events(std::slice::from_ref(&event)).as_bytes()]),
            Err(expected),
            "{event}"
        );
    }
}

#[test]
fn signed_thinking_keeps_its_place_and_unsigned_thinking_is_dropped() {
    let start = |index: u8, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index: u8, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let stream = |stop: &str| {
        events(&[
            start(0, json!({"type": "thinking", "thinking": ""})),
            delta(0, json!({"type": "signature_delta", "signature": "first"})),
            delta(0, json!({"type": "signature_delta", "signature": "second"})),
            start(1, json!({"type": "text", "text": "Hi"})),
            start(2, json!({"type": "thinking", "thinking": "unsigned"})),
            start(3, json!({"type": "redacted_thinking", "data": "x"})),
            start(
                4,
                json!({"type": "tool_use", "id": "t", "name": "a", "input": {"n": 1}}),
            ),
            json!({"type": "content_block_stop", "index": 4}),
            json!({"type": "message_delta", "delta": {"stop_reason": stop}}),
            json!({"type": "message_stop"}),
        ])
    };
    let reply = decode(Api::Anthropic, [stream("tool_use").as_bytes()]).unwrap();
    assert_eq!(outline(&reply), r#"unsigned|Hi|a{"n":1}|toolCalls"#);
    let signed = json!({"type": "thinking", "thinking": "", "signature": "second"});
    let blocks = json!([signed, {"type": "text", "text": "Hi"}, {"type": "redacted_thinking", "data": "x"}, 0]);
    assert_eq!(reply.replay.unwrap().items["blocks"], blocks);
    let spoiled = decode(
        Api::Anthropic,
        [stream("schema_enforcement_failed").as_bytes()],
    )
    .unwrap();
    assert_eq!(outline(&spoiled), "unsigned|Hi|a{} malformed|toolCalls");
}

#[test]
fn pieces_of_structured_reasoning_are_joined() {
    let piece = |field: &str, value: &str| json!({"reasoning_details": [{"type": "reasoning.text", field: value}]});
    let stream = chat(
        &[
            piece("text", "a"),
            piece("text", "b"),
            piece("signature", "s"),
        ],
        "stop",
    );
    let replay = decode(Api::OpenaiChat, [stream.as_bytes()])
        .unwrap()
        .replay
        .unwrap();
    assert_eq!(
        replay.items["details"],
        json!([{"type": "reasoning.text", "text": "ab", "signature": "s"}])
    );
}

fn said(text: &str, ids: &[&str]) -> Message {
    let call = |id: &&str| ToolCall {
        id: (*id).into(),
        name: "a".into(),
        arguments: json!({}),
        fault: None,
    };
    Message::Assistant(Reply {
        model: "test/m".into(),
        text: text.into(),
        reasoning: String::new(),
        calls: ids.iter().map(call).collect(),
        stop: StopReason::End,
        usage: Usage::default(),
        replay: None,
        warnings: Vec::new(),
        request_was_cut: false,
    })
}

fn result(id: &str, text: &str) -> Message {
    let (call_id, name, text) = (id.into(), "a".into(), text.into());
    Message::Result(ToolResult {
        call_id,
        name,
        text,
        images: Vec::new(),
        failed: false,
    })
}

#[test]
fn a_history_is_repaired_before_it_is_sent() {
    let user = Message::user;
    for (messages, expected) in [
        (vec![user("a"), user(" "), user("b")], "user a+b"),
        (vec![user("a"), said(" \n", &[]), user("b")], "user a+b"),
        (vec![result("x", "orphan"), user("a")], "user a"),
        (
            vec![user("a"), said("b", &[])],
            "user a, said b, user Continue.",
        ),
        (
            vec![said("", &["x"]), result("x", "")],
            "user Continue., said x, x: (no output)",
        ),
        (
            vec![
                user("a"),
                said("", &["x", "y"]),
                user("b"),
                result("y", "2"),
                result("y", "again"),
            ],
            "user a, said xy, x: This call was interrupted, and has no result., y: 2, user b",
        ),
    ] {
        let messages: Vec<_> = messages.into_iter().map(Arc::new).collect();
        let turns = repair(
            &messages,
            &Model::sample(Api::Anthropic),
            Default::default(),
        );
        let turns = turns.iter().map(|turn| match turn {
            Turn::User(content) => format!("user {}", content.texts.join("+")),
            Turn::Assistant(it) => format!(
                "said {}{}",
                it.text,
                it.calls.iter().map(|c| c.id).collect::<String>()
            ),
            Turn::Result { id, content, .. } => format!("{id}: {}", content.joined()),
        });
        assert_eq!(turns.collect::<Vec<_>>().join(", "), expected);
    }
}

#[test]
fn cached_tokens_have_their_own_price() {
    let mut model = Model::sample(Api::Anthropic);
    model.price =
        serde_json::from_value(json!({"input": 3, "output": 15, "cache_read": 0.5})).unwrap();
    let usage = Usage::new(4_000_000_u64, 1_000_000_u64)
        .cache_read_tokens(2_000_000_u64)
        .cache_write_tokens(1_000_000_u64);
    let cost = model.cost(&usage, Default::default());
    assert_eq!(cost, Some(3.0 + 1.0 + 3.0 + 15.0));
}
