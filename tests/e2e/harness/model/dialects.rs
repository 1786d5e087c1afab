//! Writes a reply as each API streams it.

use serde_json::{Value, json};

use super::reply::{Ending, Gate, Part, Reply, Usage};
use super::request::{Api, Request};

pub(super) enum Frame {
    Data(String),
    Hold(Gate),
    Reset,
}

pub(super) fn encode(request: &Request, serial: usize, reply: &Reply) -> Vec<Frame> {
    let usage = reply.usage.unwrap_or(Usage {
        input: request.tokens(),
        cached: 0,
        output: reply.parts.len(),
    });
    let api = request.api.unwrap_or(Api::Chat);
    let mut stream = Stream {
        api,
        serial,
        usage,
        frames: Vec::new(),
        open: None,
        items: Vec::new(),
        calls: 0,
    };
    for part in &reply.parts {
        match part {
            Part::Text(text) => stream.delta(Block::Text, text),
            Part::Reasoning(text) => stream.delta(Block::Reasoning, text),
            Part::Call { name, arguments } => stream.call(name, arguments),
            Part::Raw(bytes) => stream.frames.push(Frame::Data(bytes.clone())),
            Part::Hold(gate) => stream.frames.push(Frame::Hold(gate.clone())),
        }
    }
    match reply.ending {
        Ending::Whole | Ending::Length => stream.finish(reply.ending),
        Ending::Cut => {}
        Ending::Reset => stream.frames.push(Frame::Reset),
    }
    stream.frames
}

/// The body with which this API refuses a request that is too long.
pub(super) fn overflow(api: Api, tokens: usize, window: usize) -> Value {
    match api {
        Api::Chat | Api::Ollama => json!({"error": {
            "code": 400, "type": "exceed_context_size_error", "n_prompt_tokens": tokens, "n_ctx": window,
            "message": format!("request ({tokens} tokens) exceeds the available context size ({window} tokens)"),
        }}),
        Api::Responses => json!({"error": {
            "code": "context_length_exceeded", "type": "invalid_request_error",
            "message": "Your input exceeds the context window of this model.",
        }}),
        Api::Anthropic => json!({"type": "error", "error": {
            "type": "invalid_request_error", "message": format!("prompt is too long: {tokens} tokens > {window} maximum"),
        }}),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Text,
    Reasoning,
}

struct Stream {
    api: Api,
    serial: usize,
    usage: Usage,
    frames: Vec<Frame>,
    /// The block that is being streamed, and its text so far.
    open: Option<(Block, String)>,
    /// The finished blocks, in the form of the Responses API.
    items: Vec<Value>,
    calls: usize,
}

impl Stream {
    fn delta(&mut self, block: Block, text: &str) {
        if self.open.as_ref().is_none_or(|(open, _)| *open != block) {
            self.close_block();
            self.open = Some((block, String::new()));
            let start = match block {
                Block::Text => json!({"type": "text", "text": ""}),
                Block::Reasoning => json!({"type": "thinking", "thinking": "", "signature": ""}),
            };
            self.start_item(start, self.item(block, ""));
        }
        self.open.as_mut().unwrap().1.push_str(text);
        match (self.api, block) {
            (Api::Chat, Block::Text) => self.choice(json!({"content": text}), None),
            (Api::Chat, Block::Reasoning) => self.choice(json!({"reasoning_content": text}), None),
            (Api::Responses, Block::Text) => self.item_delta("output_text", text),
            (Api::Responses, Block::Reasoning) => self.item_delta("reasoning_summary_text", text),
            (Api::Anthropic, Block::Text) => {
                self.block_delta(json!({"type": "text_delta", "text": text}))
            }
            (Api::Anthropic, Block::Reasoning) => {
                self.block_delta(json!({"type": "thinking_delta", "thinking": text}))
            }
            (Api::Ollama, Block::Text) => self.line("content", json!(text)),
            (Api::Ollama, Block::Reasoning) => self.line("thinking", json!(text)),
        }
    }

    fn call(&mut self, name: &str, arguments: &str) {
        self.close_block();
        let (index, id) = (self.calls, format!("call_{}_{}", self.serial, self.calls));
        self.calls += 1;
        let mut item = json!({"type": "function_call", "id": self.item_id(), "call_id": id, "name": name, "arguments": ""});
        self.start_item(
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            item.clone(),
        );
        match self.api {
            Api::Chat => {
                let head = json!({"index": index, "id": id, "type": "function", "function": {"name": name}});
                self.choice(json!({"tool_calls": [head]}), None);
                self.choice(
                    json!({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]}),
                    None,
                );
            }
            Api::Responses => self.item_delta("function_call_arguments", arguments),
            Api::Anthropic => {
                self.block_delta(json!({"type": "input_json_delta", "partial_json": arguments}))
            }
            Api::Ollama => {
                let arguments =
                    serde_json::from_str(arguments).unwrap_or_else(|_| json!(arguments));
                self.line(
                    "tool_calls",
                    json!([{"function": {"index": index, "name": name, "arguments": arguments}}]),
                );
            }
        }
        item["arguments"] = json!(arguments);
        self.end_item(item);
    }

    fn finish(&mut self, ending: Ending) {
        self.close_block();
        self.begin();
        let Usage {
            input,
            cached,
            output,
        } = self.usage;
        let called = self.calls > 0;
        let reason = |length, calls, stop| match ending {
            Ending::Length => length,
            _ if called => calls,
            _ => stop,
        };
        match self.api {
            Api::Chat => {
                self.choice(json!({}), Some(reason("length", "tool_calls", "stop")));
                let details = json!({"cached_tokens": cached});
                let usage = json!({"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": details});
                self.send(format!(
                    "data: {}\n\ndata: [DONE]\n\n",
                    json!({"choices": [], "usage": usage})
                ));
            }
            Api::Responses => {
                let status = reason("incomplete", "completed", "completed");
                let response = json!({
                    "id": format!("resp_{}", self.serial), "status": status, "output": self.items,
                    "incomplete_details": (ending == Ending::Length).then(|| json!({"reason": "max_output_tokens"})),
                    "usage": {"input_tokens": input, "output_tokens": output, "total_tokens": input + output, "input_tokens_details": {"cached_tokens": cached}},
                });
                self.event(&format!("response.{status}"), json!({"response": response}));
            }
            Api::Anthropic => {
                let delta = json!({"stop_reason": reason("max_tokens", "tool_use", "end_turn")});
                self.event(
                    "message_delta",
                    json!({"delta": delta, "usage": {"output_tokens": output}}),
                );
                self.event("message_stop", json!({}));
            }
            Api::Ollama => {
                let last = json!({
                    "message": {"role": "assistant", "content": ""}, "done": true,
                    "done_reason": reason("length", "stop", "stop"), "prompt_eval_count": input, "eval_count": output,
                });
                self.send(format!("{last}\n"));
            }
        }
    }

    /// Sends the API's opening event, unless something has been sent.
    fn begin(&mut self) {
        if self
            .frames
            .iter()
            .any(|frame| matches!(frame, Frame::Data(_)))
        {
            return;
        }
        let Usage { input, cached, .. } = self.usage;
        match self.api {
            Api::Chat => self.choice(json!({"role": "assistant"}), None),
            Api::Responses => {
                let response = json!({"id": format!("resp_{}", self.serial), "status": "in_progress", "output": []});
                self.event("response.created", json!({"response": response}));
            }
            Api::Anthropic => {
                let usage = json!({"input_tokens": input - cached, "cache_read_input_tokens": cached, "output_tokens": 0});
                let message = json!({"id": format!("msg_{}", self.serial), "role": "assistant", "content": [], "usage": usage});
                self.event("message_start", json!({"message": message}));
            }
            Api::Ollama => {}
        }
    }

    /// Opens a content block on Anthropic's API, or an output item on the Responses API.
    fn start_item(&mut self, block: Value, item: Value) {
        self.begin();
        let index = self.items.len();
        match self.api {
            Api::Anthropic => self.event(
                "content_block_start",
                json!({"index": index, "content_block": block}),
            ),
            Api::Responses => self.event(
                "response.output_item.added",
                json!({"output_index": index, "item": item}),
            ),
            Api::Chat | Api::Ollama => {}
        }
    }

    fn end_item(&mut self, item: Value) {
        let index = self.items.len();
        match self.api {
            Api::Anthropic => self.event("content_block_stop", json!({"index": index})),
            Api::Responses => self.event(
                "response.output_item.done",
                json!({"output_index": index, "item": item}),
            ),
            Api::Chat | Api::Ollama => {}
        }
        self.items.push(item);
    }

    fn close_block(&mut self) {
        let Some((block, text)) = self.open.take() else {
            return;
        };
        if (self.api, block) == (Api::Anthropic, Block::Reasoning) {
            self.block_delta(json!({"type": "signature_delta", "signature": self.signature()}));
        }
        self.end_item(self.item(block, &text));
    }

    fn item(&self, block: Block, text: &str) -> Value {
        let id = self.item_id();
        let parts = |kind: &str| {
            if text.is_empty() {
                json!([])
            } else {
                json!([{"type": kind, "text": text}])
            }
        };
        match block {
            Block::Text => {
                let mut content = parts("output_text");
                if let Some(part) = content.get_mut(0) {
                    part["annotations"] = json!([]);
                }
                json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content})
            }
            Block::Reasoning => {
                json!({"type": "reasoning", "id": id, "summary": parts("summary_text"), "encrypted_content": self.signature()})
            }
        }
    }

    fn item_id(&self) -> String {
        format!("item_{}_{}", self.serial, self.items.len())
    }

    fn signature(&self) -> String {
        format!("signed-{}", self.serial)
    }

    fn choice(&mut self, delta: Value, finish: Option<&str>) {
        self.send(format!(
            "data: {}\n\n",
            json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
        ));
    }

    fn item_delta(&mut self, kind: &str, delta: &str) {
        let fields =
            json!({"item_id": self.item_id(), "output_index": self.items.len(), "delta": delta});
        self.event(&format!("response.{kind}.delta"), fields);
    }

    fn block_delta(&mut self, delta: Value) {
        self.event(
            "content_block_delta",
            json!({"index": self.items.len(), "delta": delta}),
        );
    }

    fn line(&mut self, field: &str, value: Value) {
        let mut line = json!({"message": {"role": "assistant", "content": ""}, "done": false});
        line["message"][field] = value;
        self.send(format!("{line}\n"));
    }

    fn event(&mut self, kind: &str, mut fields: Value) {
        fields["type"] = json!(kind);
        self.send(format!("event: {kind}\ndata: {fields}\n\n"));
    }

    fn send(&mut self, data: String) {
        self.frames.push(Frame::Data(data));
    }
}
