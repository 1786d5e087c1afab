//! Classifies why a request failed, and explains it to the user. Each server words its errors
//! differently, and those words are read here and nowhere else.

use std::sync::LazyLock;
use std::time::Duration;

use agentd_config::models::Api;
use agentd_protocol::message::Usage;
use agentd_protocol::outage::OutageCause;
use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::model::Model;
use super::provider::Provider;

/// How much of a server's own message is shown.
const MAX_DETAIL_CHARS: usize = 600;
/// The longest wait that a server can ask for: 31 days.
const MAX_WAIT_SECONDS: f64 = 31.0 * 86_400.0;

/// A smaller number in an overflow error is not the size of a window.
const MIN_WINDOW_TOKENS: u32 = 256;

/// A failed request. Its message names the model, the cause and, where there is one, the way out.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct LlmError {
    pub kind: ErrorKind,
    message: String,
    /// How long the server asked us to wait.
    pub(super) wait: Option<Duration>,
    /// The server's `x-should-retry` header.
    pub(super) should_retry: Option<bool>,
    /// What the reply had used when it broke off. That is billed too.
    pub spent: Option<Box<Usage>>,
}

/// The cause of a failure, which decides on retries and fallbacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request does not fit the window, whose size the server may have named.
    Overflow {
        limit: Option<u32>,
    },
    RateLimit,
    Overloaded,
    /// Any other failure on the server's side.
    Server,
    /// The credit or the quota is used up.
    Billing,
    Auth,
    /// There is no such model or route.
    NotFound,
    Unreachable,
    /// The first token, or a later chunk, did not arrive in time.
    Stalled,
    /// The stream ended before the reply did, or could not be read.
    Cut,
    /// The server refuses the reasoning that was replayed to it.
    StaleReasoning,
    /// The server refuses an image, or all images.
    NoImages,
    /// The server refuses tools for this model.
    NoTools,
    /// The server refuses the request for another reason.
    Rejected,
    /// A model in JSON mode gave no action in all its tries.
    NoAction,
}

impl LlmError {
    pub(super) fn new(kind: ErrorKind, detail: impl Into<String>) -> Self {
        Self {
            spent: None,
            kind,
            message: detail.into(),
            wait: None,
            should_retry: None,
        }
    }

    /// The outage that this error is a sign of. `None` if the request itself is at fault.
    pub fn outage(&self) -> Option<OutageCause> {
        use ErrorKind::*;
        match self.kind {
            Billing => Some(OutageCause::Quota),
            Auth => Some(OutageCause::Key),
            Unreachable => Some(OutageCause::Unreachable),
            _ if self.should_retry == Some(false) => None,
            RateLimit | Overloaded | Server | Stalled | Cut => Some(OutageCause::Provider),
            Overflow { .. }
            | NotFound
            | StaleReasoning
            | NoImages
            | NoTools
            | Rejected
            | NoAction => None,
        }
    }

    /// Whether one request can provoke this error although the provider works, as by crashing the
    /// server's parser, tripping its filter or exceeding a whole minute's tokens.
    pub fn may_be_provoked(&self) -> bool {
        use ErrorKind::{Auth, Cut, RateLimit, Server, Stalled};
        self.wait.is_none() && matches!(self.kind, Auth | Cut | RateLimit | Server | Stalled)
    }

    /// How long the server asked us to wait.
    pub fn requested_wait(&self) -> Option<Duration> {
        self.wait
    }

    /// Classifies a response whose status is not a success.
    pub(super) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| {
            headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .map(str::trim)
        };
        let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        let mut error = Self::classify(Some(status), &body);
        error.message = format!("HTTP {status}: {}", error.message);
        error.wait = requested_wait(
            header("retry-after-ms"),
            header("retry-after"),
            jiff::Timestamp::now(),
        );
        error.should_retry = header("x-should-retry").and_then(|value| value.parse().ok());
        error
    }

    /// Classifies an error that arrived inside a stream.
    pub(super) fn from_event(event: &Value) -> Self {
        Self::classify(None, event)
    }

    /// Turns the bare detail into a message for the user.
    pub(super) fn explained(mut self, model: &Model) -> Self {
        let cause = cause(self.kind, &model.provider);
        let way_out = way_out(self.kind, &model.provider).unwrap_or_default();
        let detail = short_line(&model.provider.redact_keys(&self.message));
        let message = format!("{}: {cause} ({detail}). {way_out}", model.name);
        self.message = message.trim_end().to_owned();
        self
    }

    /// Finds the kind of an error from its status and its words. The order of the cases matters,
    /// because one message can hold the words of several kinds.
    fn classify(status: Option<u16>, body: &Value) -> Self {
        // Some servers wrap the error in an array.
        let body = body.get(0).unwrap_or(body);
        let error = body
            .get("error")
            .filter(|error| !error.is_null())
            .unwrap_or(body);
        let stated = [&error["message"], &error["detail"], error]
            .into_iter()
            .find_map(Value::as_str);
        let mut message = stated.map_or_else(|| error.to_string(), str::to_owned);
        // A gateway wraps the words of the provider behind it.
        if let Some(inner) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {inner}");
        }

        let names = [&error["type"], &error["code"]].map(|name| name.as_str().unwrap_or_default());
        let words = format!("{} {message}", names.join(" ")).to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|sign| words.contains(sign));
        let status = status.or(error["code"].as_u64().and_then(|code| code.try_into().ok()));
        let kind = match status {
            Some(402) => ErrorKind::Billing,
            _ if mentions(BILLING) => ErrorKind::Billing,
            Some(429) => ErrorKind::RateLimit,
            _ if mentions(&["rate_limit"]) => ErrorKind::RateLimit,
            _ if status == Some(413) || mentions(OVERFLOW) => {
                let named = error["n_ctx"]
                    .as_u64()
                    .and_then(|limit| limit.try_into().ok());
                ErrorKind::Overflow {
                    limit: named
                        .or_else(|| limit_in(&words))
                        .filter(|limit| *limit >= MIN_WINDOW_TOKENS),
                }
            }
            Some(401 | 403) => ErrorKind::Auth,
            _ if mentions(NO_TOOLS) => ErrorKind::NoTools,
            Some(400 | 404) if mentions(STALE_REASONING) => ErrorKind::StaleReasoning,
            Some(400 | 404 | 415 | 422 | 500) if mentions(NO_IMAGES) => ErrorKind::NoImages,
            Some(404) => ErrorKind::NotFound,
            Some(502..=504 | 529) => ErrorKind::Overloaded,
            Some(408 | 409 | 500..) => ErrorKind::Server,
            Some(_) => ErrorKind::Rejected,
            None if mentions(&["overloaded"]) => ErrorKind::Overloaded,
            None if mentions(&["authentication_error", "permission_error"]) => ErrorKind::Auth,
            None if mentions(&["invalid_", "policy"]) => ErrorKind::Rejected,
            None => ErrorKind::Server,
        };
        Self::new(kind, message)
    }
}

/// Says what went wrong, as a clause that follows the model's name.
fn cause(kind: ErrorKind, provider: &Provider) -> String {
    match kind {
        ErrorKind::Overflow { .. } => "the request does not fit its window".into(),
        ErrorKind::RateLimit => "its rate limit is reached".into(),
        ErrorKind::Overloaded => "its server is overloaded".into(),
        ErrorKind::Server => "its server failed".into(),
        ErrorKind::Billing => "the credit or quota is used up".into(),
        ErrorKind::Auth if provider.key_variable.is_some() => "the key was refused".into(),
        ErrorKind::Auth if provider.has_stored_key() => "its key does not work".into(),
        ErrorKind::Auth => "its server wants a key".into(),
        ErrorKind::NotFound => format!("{} has no such model or route", provider.address()),
        ErrorKind::Unreachable => format!("cannot reach {}", provider.address()),
        ErrorKind::Stalled => "the reply stalled".into(),
        ErrorKind::Cut => "the reply broke off".into(),
        ErrorKind::StaleReasoning
        | ErrorKind::NoImages
        | ErrorKind::NoTools
        | ErrorKind::Rejected => "the request was refused".into(),
        ErrorKind::NoAction => "it gave no usable action".into(),
    }
}

/// Says what the user can do about an error, if anything.
fn way_out(kind: ErrorKind, provider: &Provider) -> Option<String> {
    let name = &provider.name;
    let table = format!("[providers.{name}]");
    let advice = match kind {
        ErrorKind::Billing => "Check your billing, or pick another with --model.".into(),
        ErrorKind::Auth => match &provider.key_variable {
            Some(variable) => format!("Check {variable} in your shell."),
            None if provider.has_stored_key() => {
                format!("Give another with `agentctl setup {name}`.")
            }
            None => {
                format!("Store one with `agentctl setup {name}`, or set api_key_env under {table}.")
            }
        },
        ErrorKind::NotFound => {
            let lacks_path = provider.api != Api::Ollama && provider.url.path() == "/";
            let hint = if lacks_path {
                ": most servers want /v1 at its end"
            } else {
                ""
            };
            format!("Check the model's name, and api and base_url under {table}{hint}.")
        }
        ErrorKind::Unreachable => format!("Start the server, or check base_url under {table}."),
        ErrorKind::Stalled => format!("If it is only slow, raise that under {table}."),
        ErrorKind::NoAction => "Pick a stronger model with --model.".into(),
        _ => return None,
    };
    Some(advice)
}

/// Makes a server's message into one short line that is safe to print in a terminal.
fn short_line(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.chars()
        .filter(|c| !c.is_control())
        .take(MAX_DETAIL_CHARS)
        .collect()
}

// The phrases, in lower case, by which servers' messages are classified.

const BILLING: &[&str] = &[
    "billing_error",
    "insufficient_quota",
    "billing_hard_limit",
    "credit balance",
    "usage limit",
    "spending limit",
    "budget has been exceeded",
    "budget_exceeded",
];
const NO_TOOLS: &[&str] = &[
    "does not support tools",
    "support tool use",
    "requires --jinja",
    "requires --enable-auto-tool-choice",
];
const NO_IMAGES: &[&str] = &["image", "multimodal"];
const STALE_REASONING: &[&str] = &[
    "signature",
    "`thinking`",
    "thinking block",
    "encrypted",
    "'reasoning'",
    "'rs_",
];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "context size",
    "context length",
    "context window",
    "context limit",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum prompt length",
    "maximum model length",
    "maximum number of tokens allowed",
];

/// Finds the window's size in a message such as "210000 tokens > 200000 maximum" or "maximum
/// context length is 8,192 tokens".
fn limit_in(words: &str) -> Option<u32> {
    static LIMIT: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let lead = "(?:context (?:size|length|window)|prompt length|model length|tokens allowed)";
        Regex::new(&format!(
            r"(?:> ?|{lead} (?:is |of )?(?:only )?\(?)([0-9][0-9,]*)"
        ))
        .ok()
    });
    LIMIT.as_ref()?.captures(words)?[1]
        .replace(',', "")
        .parse()
        .ok()
}

/// Reads the headers `retry-after-ms` and `retry-after`. The latter holds seconds or a date.
fn requested_wait(
    milliseconds: Option<&str>,
    after: Option<&str>,
    now: jiff::Timestamp,
) -> Option<Duration> {
    let seconds_until = |date| {
        let time = jiff::fmt::rfc2822::parse(date).ok()?.timestamp();
        Some(time.duration_since(now).as_secs_f64())
    };
    let exact = milliseconds
        .and_then(|text| text.parse::<f64>().ok())
        .map(|milliseconds| milliseconds / 1e3);
    let coarse = after.and_then(|text| text.parse().ok().or_else(|| seconds_until(text)));
    let seconds = exact.or(coarse)?;
    Duration::try_from_secs_f64(seconds.clamp(0.0, MAX_WAIT_SECONDS)).ok()
}

#[cfg(test)]
mod tests {
    use ErrorKind::*;
    use serde_json::json;

    use super::*;

    fn said(kind: &str, message: &str) -> String {
        json!({"error": {"type": kind, "message": message}}).to_string()
    }

    #[test]
    fn responses_are_classified_by_status_code_and_words() {
        let overflow = |limit| Overflow { limit: Some(limit) };
        let invalid = |message| said("invalid_request_error", message);
        for (status, body, expected) in [
            (
                400,
                include_str!("fixtures/context-overflow.json").to_owned(),
                overflow(4096),
            ),
            (
                400,
                said(
                    "",
                    "request (5021 tokens) exceeds the available context size (4096 tokens)",
                ),
                overflow(4096),
            ),
            (
                400,
                invalid("prompt is too long: 210000 tokens > 200000 maximum"),
                overflow(200_000),
            ),
            (
                400,
                invalid("input length and `max_tokens` exceed context limit: 190 + 32000 > 32100"),
                overflow(32_100),
            ),
            (
                400,
                invalid("This model's maximum context length is 8,192 tokens. You asked for 9000"),
                overflow(8192),
            ),
            (
                400,
                r#"{"error":{"code":"context_length_exceeded","message":"no"}}"#.into(),
                Overflow { limit: None },
            ),
            (
                413,
                "<html>too large</html>".into(),
                Overflow { limit: None },
            ),
            (
                429,
                said("tokens", "Too large for the context window of your tier"),
                RateLimit,
            ),
            (
                429,
                said("insufficient_quota", "You exceeded your current quota"),
                Billing,
            ),
            (400, invalid("Your credit balance is too low"), Billing),
            (
                400,
                invalid("You have reached your API usage limits"),
                Billing,
            ),
            (400, invalid("Budget has been exceeded"), Billing),
            (402, String::new(), Billing),
            (401, said("authentication_error", "invalid signature"), Auth),
            (
                400,
                invalid("messages.1.content.0: Invalid `signature` in `thinking` block"),
                StaleReasoning,
            ),
            (
                400,
                r#"{"error":"starter:latest does not support tools"}"#.into(),
                NoTools,
            ),
            (
                400,
                invalid("messages.2.content.1.image.source.base64: image exceeds 5 MB maximum"),
                NoImages,
            ),
            (
                400,
                r#"{"error":"the input length exceeds the context length"}"#.into(),
                Overflow { limit: None },
            ),
            (404, r#"{"error":"model 'x' not found"}"#.into(), NotFound),
            (529, said("overloaded_error", "Overloaded"), Overloaded),
            (500, "oops".into(), Server),
            (408, String::new(), Server),
            (422, r#"{"detail":"bad"}"#.into(), Rejected),
        ] {
            assert_eq!(
                LlmError::from_response(status, &HeaderMap::new(), &body).kind,
                expected,
                "{body}"
            );
        }
    }

    #[test]
    fn the_wait_comes_from_milliseconds_then_seconds_or_a_date() {
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        for (milliseconds, after, expected) in [
            (Some("250"), Some("9"), Some(0.25)),
            (None, Some("90000"), Some(90_000.0)),
            (None, Some("Thu, 01 Jan 2026 00:01:00 GMT"), Some(60.0)),
            (None, Some("Wed, 31 Dec 2025 00:00:00 GMT"), Some(0.0)),
            (None, Some("1e99"), Some(MAX_WAIT_SECONDS)),
            (Some("soon"), Some("NaN"), None),
        ] {
            assert_eq!(
                requested_wait(milliseconds, after, now),
                expected.map(Duration::from_secs_f64),
                "{after:?}"
            );
        }
    }
}
