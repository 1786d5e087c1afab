//! Finds the kind of a server's error. Its code decides if it has a known one. Otherwise its status
//! does, and its words where a status stands for several kinds.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::error::{ErrorKind, LlmError};
use super::error_codes;
use super::probe::entries;

/// The longest wait that a server can ask for: 31 days.
const MAX_WAIT_SECONDS: f64 = 31.0 * 86_400.0;
/// A smaller number in an overflow error is not the size of a window.
const MIN_WINDOW_TOKENS: u32 = 256;

impl LlmError {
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
        )
        .or(error.wait);
        error.should_retry = header("x-should-retry").and_then(|value| value.parse().ok());
        error
    }

    /// Classifies an error that arrived inside a stream.
    pub(super) fn from_event(event: &Value) -> Self {
        Self::classify(None, event)
    }

    fn classify(status: Option<u16>, body: &Value) -> Self {
        // Some servers wrap the error in an array.
        let body = body.get(0).unwrap_or(body);
        let error = body
            .get("error")
            .filter(|error| !error.is_null())
            .unwrap_or(body);
        let message = message_of(error);
        // A gateway wraps the error of the provider behind it.
        let wrapped = error["metadata"]["raw"].as_str().unwrap_or_default();
        let wrapped: Value = serde_json::from_str(wrapped).unwrap_or_default();
        let codes = [codes_of(error), codes_of(&wrapped["error"])].concat();

        let words = format!("{} {message}", codes.join(" ")).to_lowercase();
        // An error inside a stream has no status of its own.
        let status = status
            .or(error["code"].as_u64().and_then(|code| code.try_into().ok()))
            .or_else(|| codes.iter().find_map(|code| error_codes::status(code)));
        let by_code = codes.iter().find_map(|code| error_codes::kind(code));
        let mut kind = by_code.unwrap_or_else(|| kind_without_code(status, &words));
        if let ErrorKind::Overflow { limit } = &mut kind {
            let named = error["n_ctx"].as_u64().and_then(|it| it.try_into().ok());
            *limit = named
                .or_else(|| limit_in(&words))
                .filter(|limit| *limit >= MIN_WINDOW_TOKENS);
        }

        // Google names the wait in the body, as in `"34s"`.
        let delay = entries(&error["details"]).find_map(|it| it["retryDelay"].as_str());
        let seconds = delay.and_then(|delay| delay.strip_suffix('s'));
        Self {
            code: codes.first().map(|code| (*code).into()),
            param: error["param"]
                .as_str()
                .filter(|it| is_path(it))
                .map(Box::from),
            wait: requested_wait(None, seconds, jiff::Timestamp::now()),
            ..Self::new(kind, message)
        }
    }
}

fn message_of(error: &Value) -> String {
    let stated = [&error["message"], &error["detail"], error]
        .into_iter()
        .find_map(Value::as_str);
    let mut message = stated.map_or_else(|| error.to_string(), str::to_owned);
    let additions = [
        &error["metadata"]["raw"],
        &error["misalignment"]["detailed_explanation"],
    ];
    for addition in additions.into_iter().filter_map(Value::as_str) {
        message = format!("{message}: {addition}");
    }
    message
}

/// Returns the names that an error gives its cause, the most exact first.
fn codes_of(error: &Value) -> Vec<&str> {
    let of_anthropic = &error["details"]["error_code"];
    let of_google = entries(&error["details"]).map(|detail| &detail["reason"]);
    let common = [&error["code"], &error["type"], &error["status"]];
    let codes = [of_anthropic].into_iter().chain(of_google).chain(common);
    codes.filter_map(Value::as_str).collect()
}

/// Some gateways write the word `None`, or nothing, where they have no field to name.
fn is_path(param: &str) -> bool {
    param.starts_with(|c: char| c.is_ascii_lowercase()) && param != "null"
}

/// The order of the cases matters, because one message can hold the words of several kinds.
fn kind_without_code(status: Option<u16>, words: &str) -> ErrorKind {
    let mentions = |phrases: &[&str]| phrases.iter().any(|sign| words.contains(sign));
    match status {
        Some(402) => ErrorKind::Billing,
        _ if mentions(BILLING) => ErrorKind::Billing,
        Some(429) => ErrorKind::RateLimit,
        _ if mentions(&["rate_limit"]) => ErrorKind::RateLimit,
        _ if status == Some(413) || mentions(OVERFLOW) => ErrorKind::Overflow { limit: None },
        Some(401 | 403) => ErrorKind::Auth,
        _ if mentions(NO_TOOLS) => ErrorKind::NoTools,
        Some(400 | 404) if mentions(STALE_REASONING) => ErrorKind::StaleReasoning,
        Some(400 | 404 | 415 | 422 | 500) if mentions(NO_IMAGES) => ErrorKind::NoImages,
        Some(404) => ErrorKind::NotFound,
        Some(502..=504 | 529) => ErrorKind::Overloaded,
        Some(408 | 409 | 500..) => ErrorKind::Server,
        Some(_) => ErrorKind::Rejected,
        None if mentions(&["overloaded"]) => ErrorKind::Overloaded,
        None if mentions(&["invalid_", "policy"]) => ErrorKind::Rejected,
        None => ErrorKind::Server,
    }
}

// The phrases, in lower case, by which errors without a known code are classified.

const BILLING: &[&str] = &[
    "insufficient_quota",
    "credit balance",
    "usage limit",
    "spending limit",
    "spend limit",
    "budget has been exceeded",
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
    fn a_known_code_counts_for_more_than_the_status_and_the_words() {
        let coded = |code| json!({"code": code, "message": "Mind the usage limit of the image."});
        let detailed = |code| json!({"type": "rate_limit_error", "details": {"error_code": code}});
        let of_google = json!({"code": 400, "details": [{"reason": "API_KEY_INVALID"}]});
        let wrapped = json!({"error": coded("credit_balance_exhausted")}).to_string();
        for (status, error, expected) in [
            (Some(429), detailed("enforced_spend_limit_reached"), Billing),
            (Some(429), detailed("a_code_of_next_year"), RateLimit),
            (None, detailed("ramp_limit_exceeded"), RateLimit),
            (Some(429), coded("rate_limit_exceeded"), RateLimit),
            (None, coded("project_spend_limit_exceeded"), Billing),
            (None, coded("invalid_image"), NoImages),
            (None, coded("image_content_policy_violation"), NoImages),
            (Some(403), coded("cyber_policy"), Forbidden),
            (Some(400), coded("model_not_found"), NotFound),
            (Some(400), of_google, Auth),
            (Some(429), json!({"metadata": {"raw": wrapped}}), Billing),
            (None, json!({"type": "permission_error"}), Auth),
            (None, json!({"type": "api_error"}), Server),
        ] {
            let found = LlmError::classify(status, &json!({"error": error}));
            assert_eq!(found.kind, expected, "{error}");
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
