//! A recorded request, with its history read into one form whatever the API.

use std::collections::HashSet;
use std::sync::LazyLock;

use axum::http::{HeaderMap, Uri};
use regex::{Captures, Regex};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Api {
    Chat,
    Responses,
    Anthropic,
    Ollama,
}

impl Api {
    pub(crate) const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Anthropic, Self::Ollama];

    /// Its name in the settings.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Chat => "openai-chat",
            Self::Responses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Ollama => "ollama",
        }
    }

    fn route(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Anthropic => "/messages",
            Self::Ollama => "/api/chat",
        }
    }
}

pub(crate) struct Request {
    /// `None` for anything but a chat route.
    pub(crate) api: Option<Api>,
    pub(crate) path: String,
    /// What follows the `?` in its address.
    pub(crate) query: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
    /// The body's length in bytes.
    pub(crate) size: usize,
    /// The system text, then the history. Each tool result is a message of its own.
    pub(crate) messages: Vec<Message>,
    /// The notices of the model's situation, oldest first. Every session has them, so they are kept
    /// apart from `messages`.
    pub(crate) situations: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Message {
    pub(crate) role: Role,
    pub(crate) text: String,
    /// The calls that an assistant message makes, or the one that a tool message answers; empty
    /// strings on Ollama.
    pub(crate) call_ids: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    System,
    User,
    Assistant,
    Tool,
}

impl Request {
    /// Whether the text of any message holds this.
    pub(crate) fn contains(&self, text: &str) -> bool {
        self.messages
            .iter()
            .any(|message| message.text.contains(text))
    }

    /// The text of all messages, one after another.
    pub(crate) fn text(&self) -> String {
        self.messages
            .iter()
            .map(|message| message.text.as_str())
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub(crate) fn texts(&self, role: Role) -> Vec<&str> {
        self.messages
            .iter()
            .filter(|message| message.role == role)
            .map(|message| message.text.as_str())
            .collect()
    }

    pub(crate) fn system(&self) -> String {
        self.texts(Role::System).join("\n")
    }

    /// The tool results in the history, oldest first.
    pub(crate) fn results(&self) -> Vec<&str> {
        self.texts(Role::Tool)
    }

    /// All that was added since the model last replied: results, prompts and reminders.
    pub(crate) fn news(&self) -> String {
        let old = |message: &Message| matches!(message.role, Role::Assistant | Role::System);
        let start = self
            .messages
            .iter()
            .rposition(old)
            .map_or(0, |index| index + 1);
        self.messages[start..]
            .iter()
            .map(|message| message.text.as_str())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// How many replies the history holds.
    pub(crate) fn step(&self) -> usize {
        self.texts(Role::Assistant).len()
    }

    /// The names of the declared tools.
    pub(crate) fn tools(&self) -> Vec<&str> {
        items(&self.body["tools"])
            .filter_map(|tool| tool["function"]["name"].as_str().or(tool["name"].as_str()))
            .collect()
    }

    /// Its size as the scripted model counts it.
    pub(crate) fn tokens(&self) -> usize {
        self.size / 4
    }

    pub(super) fn parse(uri: &Uri, headers: HeaderMap, bytes: &[u8]) -> Self {
        let path = uri.path();
        let api = Api::ALL.into_iter().find(|api| path.ends_with(api.route()));
        let body: Value = serde_json::from_slice(bytes).unwrap_or_default();
        let system = body
            .get("system")
            .or(body.get("instructions"))
            .filter(|text| !text.is_null());
        let mut messages: Vec<_> = system
            .map(|text| message(Role::System, text, []))
            .into_iter()
            .collect();
        match api {
            Some(Api::Chat) => messages.extend(items(&body["messages"]).map(chat_message)),
            Some(Api::Ollama) => messages.extend(items(&body["messages"]).map(ollama_message)),
            Some(Api::Anthropic) => {
                messages.extend(items(&body["messages"]).flat_map(anthropic_messages))
            }
            Some(Api::Responses) => {
                items(&body["input"]).for_each(|item| add_responses_item(&mut messages, item))
            }
            None => {}
        }
        let situations = take_situations(&mut messages);
        Self {
            situations,
            api,
            path: path.to_owned(),
            query: uri.query().unwrap_or_default().to_owned(),
            headers,
            body,
            size: bytes.len(),
            messages,
        }
    }

    /// Each call must have an id of its own and exactly one result, before anything else is said.
    pub(super) fn check_pairing(&self) -> Result<(), String> {
        let (mut open, mut used) = (Vec::<&String>::new(), HashSet::new());
        for message in &self.messages {
            if message.role == Role::Tool {
                let id = &message.call_ids[0];
                let call = open.iter().position(|open| *open == id);
                open.remove(
                    call.ok_or_else(|| format!("the result for {id:?} follows no open call"))?,
                );
            } else if !open.is_empty() {
                break;
            } else if let Some(id) = message
                .call_ids
                .iter()
                .find(|id| !id.is_empty() && !used.insert(*id))
            {
                return Err(format!("the call id {id:?} is used twice"));
            } else {
                open.extend(&message.call_ids);
            }
        }
        if open.is_empty() {
            Ok(())
        } else {
            Err(format!("the calls {open:?} have no result"))
        }
    }
}

fn take_situations(messages: &mut Vec<Message>) -> Vec<String> {
    static NOTICE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\n*<notice>\n(Situation: .*)\n</notice>(\n*)").unwrap());
    let mut situations = Vec::new();
    messages.retain_mut(|message| {
        if message.role != Role::User || !NOTICE.is_match(&message.text) {
            return true;
        }
        let rest = NOTICE.replace_all(&message.text, |found: &Captures| {
            situations.push(found[1].to_owned());
            found[2].to_owned()
        });
        message.text = rest.trim_start_matches('\n').to_owned();
        !message.text.is_empty()
    });
    situations
}

fn chat_message(item: &Value) -> Message {
    match role(item) {
        Role::Tool => message(Role::Tool, &item["content"], [&item["tool_call_id"]]),
        role => message(
            role,
            &item["content"],
            items(&item["tool_calls"]).map(|call| &call["id"]),
        ),
    }
}

/// Ollama pairs calls and results by their order.
fn ollama_message(item: &Value) -> Message {
    let mut message = chat_message(item);
    message.call_ids.fill(String::new());
    message
}

fn anthropic_messages(item: &Value) -> Vec<Message> {
    let blocks =
        |kind: &'static str| items(&item["content"]).filter(move |block| block["type"] == kind);
    let mut messages: Vec<_> = blocks("tool_result")
        .map(|block| message(Role::Tool, &block["content"], [&block["tool_use_id"]]))
        .collect();
    let rest = message(
        role(item),
        &item["content"],
        blocks("tool_use").map(|block| &block["id"]),
    );
    if messages.is_empty() || !rest.text.is_empty() {
        messages.push(rest);
    }
    messages
}

/// The items of one reply come apart on this API, so neighbours are joined again.
fn add_responses_item(messages: &mut Vec<Message>, item: &Value) {
    let next = match item["type"].as_str() {
        Some("function_call") => message(Role::Assistant, &Value::Null, [&item["call_id"]]),
        Some("function_call_output") => message(Role::Tool, &item["output"], [&item["call_id"]]),
        Some("reasoning") => message(Role::Assistant, &Value::Null, []),
        _ => message(role(item), &item["content"], []),
    };
    match messages.last_mut() {
        Some(last) if last.role == Role::Assistant && next.role == Role::Assistant => {
            last.text += &next.text;
            last.call_ids.extend(next.call_ids);
        }
        _ => messages.push(next),
    }
}

fn message<'a>(role: Role, content: &Value, ids: impl IntoIterator<Item = &'a Value>) -> Message {
    let blocks = || {
        items(content)
            .filter_map(|block| block["text"].as_str())
            .collect::<Vec<_>>()
            .join("\n")
    };
    let call_ids = ids
        .into_iter()
        .map(|id| id.as_str().unwrap_or_default().to_owned())
        .collect();
    Message {
        role,
        text: content.as_str().map_or_else(blocks, str::to_owned),
        call_ids,
    }
}

fn role(item: &Value) -> Role {
    match item["role"].as_str() {
        Some("system" | "developer") => Role::System,
        Some("assistant") => Role::Assistant,
        Some("tool") => Role::Tool,
        _ => Role::User,
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
