//! Why an agent did not answer a request, and which of those causes waiting can cure.

use std::time::Duration;

use agentd_protocol::Time;
use agentd_protocol::outage::OutageCause;
use agentd_text::headline;
use serde_json::Value;

use super::redact;

/// ACP's codes for "authentication required" and "quota exceeded".
const AUTH_REQUIRED: i64 = -32_000;
const QUOTA_EXCEEDED: i64 = -32_003;
const MAX_MESSAGE_BYTES: usize = 600;

/// Each message goes on after the agent's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// Its login, its allowance or its vendor's servers have failed.
    #[error("says: {message}")]
    Outage {
        cause: OutageCause,
        message: String,
        resets_at: Option<Time>,
    },
    #[error("failed: {0}")]
    Refused(String),
    #[error("ended before it had answered")]
    Ended,
    #[error("hangs: it sent nothing for {} seconds", .0.as_secs())]
    Silent(Duration),
    #[error("does not speak ACP: {0}")]
    Junk(String),
}

impl Failure {
    /// Reads the `error` of a response.
    pub(crate) fn from_error(error: &Value) -> Self {
        let data = &error["data"];
        let texts = [&error["message"], &data["message"], &data["details"], data];
        let texts: Vec<&str> = texts.into_iter().filter_map(Value::as_str).collect();
        let words: Vec<&str> = texts.iter().flat_map(|it| it.split_whitespace()).collect();
        let message = headline(&redact(&words.join(" ")), MAX_MESSAGE_BYTES);

        let kind = data["errorKind"]
            .as_str()
            .or(data["codexErrorInfo"].as_str());
        let cause = match (error["code"].as_i64(), kind.unwrap_or_default()) {
            (Some(AUTH_REQUIRED | 401), _) | (_, "authentication_failed" | "unauthorized") => {
                Some(OutageCause::Key)
            }
            (Some(QUOTA_EXCEEDED | 429), _)
            | (_, "billing_error" | "rate_limit" | "rateLimitExceeded" | "usageLimitExceeded") => {
                Some(OutageCause::Quota)
            }
            (Some(500..=599), _) | (_, "overloaded" | "server_error" | "serverOverloaded") => {
                Some(OutageCause::Provider)
            }
            _ => cause_in_words(&message),
        };
        match cause {
            Some(cause) => Self::Outage {
                cause,
                message,
                resets_at: serde_json::from_value(data["resetsAt"].clone()).ok(),
            },
            None => Self::Refused(message),
        }
    }
}

/// Some agents pass on their provider's message, and nothing else.
fn cause_in_words(message: &str) -> Option<OutageCause> {
    const SIGNS: [(OutageCause, &str); 3] = [
        (
            OutageCause::Quota,
            "usage limit|rate limit|hit your limit|quota exceeded|exceeded your current quota|\
             credit balance|too many requests",
        ),
        (
            OutageCause::Key,
            "unauthorized|invalid api key|invalid x-api-key|incorrect api key|not logged in|\
             token has expired|authentication",
        ),
        (
            OutageCause::Provider,
            "overloaded|high demand|service unavailable|bad gateway|stream disconnected",
        ),
    ];
    let message = message.to_lowercase();
    let shows = |signs: &str| signs.split('|').any(|sign| message.contains(sign));
    let found = SIGNS.into_iter().find(|(_, signs)| shows(signs));
    found.map(|(cause, _)| cause)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_is_an_outage_only_if_waiting_or_signing_in_cures_it() {
        use OutageCause::{Key, Provider, Quota};
        let internal = |data| json!({"code": -32603, "message": "Internal error", "data": data});
        for (error, expected) in [
            (json!({"code": -32000}), Some(Key)),
            (json!({"code": 401, "message": "{}"}), Some(Key)),
            (json!({"code": -32003}), Some(Quota)),
            (
                internal(json!({"codexErrorInfo": "usageLimitExceeded"})),
                Some(Quota),
            ),
            (internal(json!({"errorKind": "overloaded"})), Some(Provider)),
            (
                internal(json!({"details": "Usage limit reached"})),
                Some(Quota),
            ),
            (internal(json!({"errorKind": "model_not_found"})), None),
            (json!(null), None),
        ] {
            let cause = match Failure::from_error(&error) {
                Failure::Outage { cause, .. } => Some(cause),
                _ => None,
            };
            assert_eq!(cause, expected, "{error}");
        }
    }
}
