//! Fuzzes the stream decoders, and keeps what that has found.

use agentd_config::models::Api;
use agentd_core::fuzz::Corpus;

use super::tests::decode;

#[test]
fn fuzz_stream_decoders() {
    let corpus = Corpus {
        name: "stream-decoders",
        seeds: &[
            include_str!("fixtures/chat-parallel-tool-calls.sse"),
            include_str!("fixtures/chat-reasoning-then-text.sse"),
            include_str!("fixtures/messages-parallel-tool-calls.sse"),
            include_str!("fixtures/messages-reasoning-then-text.sse"),
            include_str!("fixtures/responses-parallel-tool-calls.sse"),
            include_str!("fixtures/responses-reasoning-then-text.sse"),
            include_str!("fixtures/ollama-length.jsonl"),
            r#"{"choices":[{"delta":{"content":"<think>a</think>b"},"finish_reason":"stop"}],"usage":{"prompt_tokens":1,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":3},"cost":4}}"#,
            r#"{"message":{"tool_calls":[{"function":{"name":"a","arguments":{"b":[1]}}}]},"done":true}"#,
            r#"data: {"type":"error","error":{"message":"try again in 1.5s","code":429}}"#,
        ],
        words: &[
            "data: ",
            "\n\n",
            "[DONE]",
            "null",
            "9",
            "<think>",
            "</think>",
            "\"index\":7,",
            "{},",
            "\\ud800",
            "\"error\":{},",
        ],
        pairs: &[
            ("[", "]"),
            ("{\"a\":", "}"),
            ("\"", "\""),
            ("{\\\"a\\\":", "}"),
        ],
        max_bytes: 256 << 10,
    };
    corpus.fuzz(|stream| {
        for api in [
            Api::OpenaiChat,
            Api::OpenaiResponses,
            Api::Anthropic,
            Api::Ollama,
        ] {
            let Ok(reply) = decode(api, stream.as_bytes().chunks(1000)) else {
                continue;
            };
            // A reply that cannot be read back would leave its session unable to load.
            let stored = serde_json::json!([[[[[[[[reply]]]]]]]]).to_string();
            serde_json::from_str::<serde_json::Value>(&stored).unwrap();
        }
    });
}

#[test]
fn a_block_that_is_too_deep_to_be_read_back_is_not_kept() {
    let deep = "[".repeat(122) + &"]".repeat(122);
    let block = format!(r#"{{"type":"redacted_thinking","data":{deep}}}"#);
    let stream = format!(
        "{{\"type\":\"content_block_start\",\"index\":0,\"content_block\":{block}}}\n\
         {{\"type\":\"message_stop\"}}\n"
    );
    let reply = decode(Api::Anthropic, [stream.as_bytes()]).unwrap();
    assert_eq!(reply.replay, None);
}
