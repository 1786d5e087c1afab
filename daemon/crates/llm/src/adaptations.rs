//! Changes a request that its server refused for one optional field, so that it can be sent again.

use agentd_config::models::Api;
use agentd_protocol::session::Effort;
use serde_json::Value;

use super::effort::Level;
use super::error::LlmError;
use super::hosted;
use super::model::Model;
use super::provider::Service;

/// The fields that a request works without, each with the words by which errors name it. The first
/// match counts, so a field comes before the one that holds it.
///
/// `store` is not among them: without it, OpenAI would keep the conversation.
const OPTIONAL_FIELDS: &[(&str, &[&str])] = &[
    ("reasoning.summary", &["summary", "summaries"]),
    ("reasoning.effort", &["effort", "reasoning_effort"]),
    ("reasoning_effort", &["effort", "reasoning_effort"]),
    ("output_config.effort", &["effort"]),
    ("output_config.format", &["format"]),
    ("output_config", &["output_config"]),
    ("thinking.display", &["display"]),
    ("thinking", &["thinking", "adaptive"]),
    ("think", &["think", "thinking"]),
    ("include", &["include"]),
    ("reasoning", &["reasoning"]),
    (CACHE_LIFETIME, &["ttl"]),
    (BLOCK_CACHE_LIFETIME, &["ttl"]),
    (CACHE_MARK, &["cache_control"]),
    (BLOCK_CACHE_MARK, &["cache_control"]),
    ("prompt_cache_key", &["prompt_cache_key"]),
    ("stream_options", &["stream_options", "include_usage"]),
    ("response_format", &["response_format", "json_schema"]),
    ("text", &["format", "json_schema"]),
    ("max_output_tokens", &["max_output_tokens"]),
];
pub(super) const CACHE_MARK: &str = "cache_control";
pub(super) const CACHE_LIFETIME: &str = "cache_control.ttl";
pub(super) const BLOCK_CACHE_MARK: &str = "system.0.cache_control";
pub(super) const BLOCK_CACHE_LIFETIME: &str = "system.0.cache_control.ttl";
/// The fields that limit a reply, on the different APIs.
const LIMIT_FIELDS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// A smaller number in an error is not the limit of a reply.
const MIN_OUTPUT_LIMIT: u32 = 1024;

/// How the requests to one model differ from the usual ones, because its server refused those.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Adaptations {
    /// The paths of the fields that are left out.
    pub(super) omitted: Vec<&'static str>,
    /// The quirks about which the guess from the model's name and provider was wrong.
    misjudged: Vec<Quirk>,
    refused_levels: Vec<Level>,
    /// The most tokens in a reply, as an error named it.
    pub(super) max_output: Option<u32>,
    /// Set if that error may have been about the room that one request leaves, not about the model.
    limit_is_temporary: bool,
    /// The omitted fields for which it is not shown that the server refuses them in every request.
    doubtful: Vec<&'static str>,
    /// The field that was omitted last, and the message that led to that.
    last_omission: Option<(&'static str, String)>,
}

/// Something that only some servers of Chat Completions want.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quirk {
    /// The reply's limit is named `max_completion_tokens`.
    CompletionTokens,
    /// Every earlier reply must have `reasoning_content`.
    ReasoningInEveryReply,
    /// Every earlier reply with calls must have a thought signature.
    SignedCalls,
}

impl Adaptations {
    pub(super) fn omits(&self, path: &str) -> bool {
        self.omitted.contains(&path)
    }

    pub(super) fn has(&self, quirk: Quirk, model: &Model) -> bool {
        quirk.is_likely_for(model) != self.misjudged.contains(&quirk)
    }

    /// Returns the level to ask a model for in place of `effort`, if it takes any.
    pub(super) fn level(&self, model: &Model, effort: Effort) -> Option<Level> {
        let is_omitted = self.omitted.iter().any(|path| is_effort(path));
        let level = model.level_for(effort, &self.refused_levels);
        level.filter(|_| !is_omitted)
    }

    /// Returns the changes that hold for later requests too. `before` are those known so far.
    pub(super) fn lasting(&self, before: &Self) -> Self {
        let mut omitted = self.omitted.clone();
        omitted.retain(|path| !self.doubtful.contains(path));
        Self {
            omitted,
            misjudged: self.misjudged.clone(),
            refused_levels: self.refused_levels.clone(),
            max_output: if self.limit_is_temporary {
                before.max_output
            } else {
                self.max_output
            },
            ..Self::default()
        }
    }

    /// Makes one change against the error that the body `sent` got. Returns whether there was one.
    pub(super) fn adapt(&mut self, error: &LlmError, sent: &Value, model: &Model) -> bool {
        // An error may name fields that it does not refuse. It then comes again without them.
        if let Some((path, message)) = self.last_omission.take()
            && message == error.message
        {
            self.doubtful.push(path);
        }

        let blamed = Blamed::by(error);
        let said = words_of(&error.message);
        let says_any = |words: &[&str]| said.iter().any(|word| words.contains(&word.as_str()));
        // What the user has put into `body` is theirs to take out.
        let users_fields = Value::from(model.body.clone());
        let is_ours =
            |path: &str| field(sent, path).is_some() && field(&users_fields, path).is_none();

        let is_limit = |name: &&str| blamed.names(name) && is_ours(name);
        if let Some(name) = LIMIT_FIELDS.into_iter().find(is_limit) {
            let stated = error.numbers().filter(|number| {
                *number >= MIN_OUTPUT_LIMIT && Some(u64::from(*number)) < sent[name].as_u64()
            });
            if let Some(limit) = stated.min() {
                self.max_output = Some(limit);
                self.limit_is_temporary = says_any(&["input", "inputs", "prompt", "context"]);
                return true;
            }
        }
        if let Some(quirk) = self.blamed_quirk(&blamed, model) {
            self.misjudged.push(quirk);
            return true;
        }
        if blamed.is_in_history {
            return false;
        }

        let found = OPTIONAL_FIELDS.iter().find(|(path, words)| {
            is_ours(path) && !self.omits(path) && words.iter().any(|word| blamed.names(word))
        });
        let Some(&(path, _)) = found else {
            return false;
        };
        match refused_level(error, sent, path) {
            Some(level) => self.refused_levels.push(level),
            None => {
                self.omitted.push(path);
                self.last_omission = Some((path, error.message.clone()));
                // A server that refuses one schema takes others.
                if blamed.names("schema") || says_any(&["schema"]) {
                    self.doubtful.push(path);
                }
            }
        }
        true
    }

    fn blamed_quirk(&self, blamed: &Blamed, model: &Model) -> Option<Quirk> {
        let is_blamed = |quirk: &Quirk| match (*quirk, self.has(*quirk, model)) {
            (Quirk::CompletionTokens, true) => blamed.names("max_completion_tokens"),
            (Quirk::CompletionTokens, false) => blamed.names("max_tokens"),
            (Quirk::ReasoningInEveryReply, _) => blamed.names("reasoning_content"),
            (Quirk::SignedCalls, true) => blamed.names("extra_content"),
            (Quirk::SignedCalls, false) => blamed.names("thought_signature"),
        };
        if model.provider.api != Api::OpenaiChat {
            return None;
        }
        let quirks = [
            Quirk::CompletionTokens,
            Quirk::ReasoningInEveryReply,
            Quirk::SignedCalls,
        ];
        let mut untried = quirks.into_iter().filter(|it| !self.misjudged.contains(it));
        untried.find(is_blamed)
    }
}

impl Quirk {
    fn is_likely_for(self, model: &Model) -> bool {
        let name = hosted::plain_name(&model.id);
        let family = name.split('-').next().unwrap_or_default();
        match (self, model.provider.service) {
            // OpenRouter makes up for the quirks of the providers behind it.
            (_, Service::OpenRouter) => false,
            (Self::CompletionTokens, Service::OpenAi | Service::Azure) => true,
            (Self::CompletionTokens, _) => {
                let is_old = name.starts_with("gpt-3") || name.starts_with("gpt-4");
                matches!(family, "gpt" | "o1" | "o3" | "o4") && hosted::is_closed(&name) && !is_old
            }
            (Self::ReasoningInEveryReply, service) => {
                service == Service::DeepSeek || (family == "deepseek" && !model.local)
            }
            (Self::SignedCalls, service) => service == Service::Gemini || family == "gemini",
        }
    }
}

/// The words by which an error names what it refuses.
struct Blamed {
    words: Vec<String>,
    /// Whether the server says that the fault is in the messages or the tools.
    is_in_history: bool,
}

impl Blamed {
    /// OpenAI names the field apart from its message. Other servers name it only in their message.
    fn by(error: &LlmError) -> Self {
        let param = error.param.as_deref().unwrap_or_default();
        // Anthropic starts its message with the path, as in `messages.1.content.0: …`.
        let is_in_history = error.message.contains(": messages.")
            || ["input", "messages", "tools"]
                .iter()
                .any(|it| param.starts_with(it));
        let text = if param.is_empty() || is_in_history {
            format!("{param} {}", error.message)
        } else {
            param.to_owned()
        };
        Self {
            words: words_of(&text),
            is_in_history,
        }
    }

    fn names(&self, word: &str) -> bool {
        self.words.iter().any(|named| named == word)
    }
}

fn words_of(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.map(str::to_ascii_lowercase).collect()
}

/// Returns the level that was sent at `path`, if the server may well take another level there.
fn refused_level(error: &LlmError, sent: &Value, path: &str) -> Option<Level> {
    let value = field(sent, path).filter(|_| is_effort(path))?;
    let level = Level::ALL.into_iter().find(|it| value == it.as_str())?;
    match error.code.as_deref() {
        Some("unsupported_value") => Some(level),
        Some("unsupported_parameter" | "unknown_parameter") => None,
        _ => Some(level).filter(|level| !Level::COMMON.contains(level)),
    }
}

fn is_effort(path: &str) -> bool {
    path.ends_with("effort")
}

fn field<'a>(body: &'a Value, path: &str) -> Option<&'a Value> {
    body.pointer(&format!("/{}", path.replace('.', "/")))
}
