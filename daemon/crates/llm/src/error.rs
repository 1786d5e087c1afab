//! Why a request failed, and how that is explained to the user.

use std::time::Duration;

use agentd_config::models::Api;
use agentd_protocol::message::Usage;
use agentd_protocol::outage::OutageCause;

use super::model::Model;
use super::provider::Provider;

/// How much of a server's own message is shown.
const MAX_DETAIL_CHARS: usize = 600;

/// A failed request. Its message names the model, the cause and, where there is one, the way out.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct LlmError {
    pub kind: ErrorKind,
    pub(super) message: String,
    /// The server's own name for the cause.
    pub(super) code: Option<Box<str>>,
    /// The field of the request that the server blames.
    pub(super) param: Option<Box<str>>,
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
    /// The provider's safety policy forbids the request.
    Forbidden,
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
            code: None,
            param: None,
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
            | Forbidden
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

    /// Returns the numbers that stand as words of their own in the server's message.
    pub(super) fn numbers(&self) -> impl Iterator<Item = u32> {
        let words = self.message.split_whitespace();
        words.filter_map(|word| {
            let number = word.trim_matches(|c: char| c.is_ascii_punctuation());
            number.replace(',', "").parse().ok()
        })
    }

    /// Turns the bare detail into a message for the user.
    pub(super) fn explained(mut self, model: &Model) -> Self {
        let cause = cause(self.kind, &model.provider);
        let way_out = way_out(&self, &model.provider).unwrap_or_default();
        let detail = short_line(&model.provider.redact_keys(&self.message));
        let message = format!("{}: {cause} ({detail}). {way_out}", model.name);
        self.message = message.trim_end().to_owned();
        self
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
        ErrorKind::Forbidden => "the provider's policy forbids the request".into(),
        ErrorKind::NoAction => "it gave no usable action".into(),
    }
}

/// Says what the user can do about an error, if anything.
fn way_out(error: &LlmError, provider: &Provider) -> Option<String> {
    let name = &provider.name;
    let table = format!("[providers.{name}]");
    let advice = match error.kind {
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
        ErrorKind::Unreachable if error.message.contains("UnknownIssuer") => {
            "Set SSL_CERT_FILE to the certificate of the authority that signed the server's.".into()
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
