//! Sends requests to language models. The rest of the daemon knows no provider's name or quirks.
//!
//! [`Llm::stream`] is the way in. `exchange` prepares a request (`history`, `schema`), `api`
//! encodes it, `http` sends it, and `decoder` collects the stream in a `draft` of the reply.
//!
//! This crate is internal to agentd and is not a stable API. Only `agentd-protocol` is.

mod adaptations;
mod api;
mod catalogue;
mod classify;
mod cost;
mod decoder;
mod draft;
mod edit_format;
mod effort;
mod embeddings;
mod error;
mod error_codes;
mod exchange;
mod fallbacks;
#[cfg(test)]
mod fuzzing;
mod history;
mod hosted;
mod http;
mod json_mode;
mod library;
mod model;
mod probe;
#[cfg(test)]
mod properties;
mod provider;
mod rate_limiter;
mod replay;
mod sampling;
mod schema;
mod search;
#[cfg(test)]
mod tests;
mod think;
mod unfinished;

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;

use agentd_core::outage::Server;
use agentd_core::{Message, Reply, ToolDecl};
use agentd_protocol::message::Usage;
use agentd_protocol::model::ToolMode;
use agentd_protocol::session::Effort;
use parking_lot::Mutex;
use serde_json::Value;

use self::adaptations::Adaptations;
pub use self::catalogue::Catalogue;
use self::draft::OnDelta;
pub use self::error::{ErrorKind, LlmError};
use self::exchange::Exchange;
use self::http::Http;
pub use self::library::{may_search, suggest};
pub use self::model::{Facts, Model};
pub use self::provider::{Provider, ProviderError};
use self::rate_limiter::RateLimiter;
pub use self::rate_limiter::Retry;
pub use self::sampling::Sampling;
pub use self::search::{Searched, Source};

/// The client for all providers. It is cheap to clone, and the clones share their connections and
/// rate limiters.
#[derive(Clone)]
pub struct Llm(Arc<Shared>);

struct Shared {
    catalogue: Catalogue,
    http: Http,
    limiters: Mutex<HashMap<LimiterKey, Arc<RateLimiter>>>,
    /// The models whose server refused native tools, by the provider's address and the model's
    /// name. They use JSON mode from then on.
    without_tools: Mutex<HashSet<(String, String)>>,
    /// What else the models' servers have refused, by the same key.
    adaptations: Mutex<HashMap<(String, String), Adaptations>>,
}

/// A provider's name, address and `max_concurrent`.
type LimiterKey = (String, String, Option<NonZeroU32>);

/// A request to a model, in no provider's form.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolDecl],
    pub messages: &'a [Arc<Message>],
    pub effort: Option<Effort>,
    /// Equal for requests that share a prefix, such as those of one session. Empty for a request
    /// that will not be continued.
    pub cache_key: &'a str,
    pub cache_lifetime: CacheLifetime,
    /// The most tokens in the answer. A model that thinks gets more for that. The sum is lowered
    /// to what the model and its window allow.
    pub max_output: Option<u32>,
    /// A JSON schema for the reply's text. Not every server holds its model to it, so check the
    /// result.
    pub output_schema: Option<&'a Value>,
    /// Gets what a paid reply has used so far, if the request is dropped in the middle of it.
    pub on_dropped: Option<&'a (dyn Fn(Usage) + Sync)>,
}

/// How long the provider is asked to keep a request in its cache.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CacheLifetime {
    #[default]
    Usual,
    /// For a request after which a long wait is likely. Writing to this cache costs more.
    Hour,
}

/// Returns the key of a model in `Shared::without_tools`.
fn model_key(model: &Model) -> (String, String) {
    (model.provider.address(), model.name.clone())
}

impl Llm {
    /// `data` is the daemon's data folder.
    pub fn new(data: &Path) -> Self {
        Self(Arc::new(Shared {
            catalogue: Catalogue::new(data.join("models.json")),
            http: Http::default(),
            limiters: Mutex::default(),
            without_tools: Mutex::default(),
            adaptations: Mutex::default(),
        }))
    }

    pub fn catalogue(&self) -> &Catalogue {
        &self.0.catalogue
    }

    /// Makes one attempt, after waiting in the provider's queue. Dropping the future closes the
    /// connection.
    ///
    /// A server that refuses replayed reasoning, images, tools or an optional field is asked again
    /// without them.
    pub async fn stream(
        &self,
        model: &Model,
        request: &Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, LlmError> {
        let running = async {
            let mut exchange = self.exchange(model, request);
            let before = exchange.adaptations.clone();
            let mut reply = self.run_with_fallbacks(&mut exchange, on_delta).await?;
            self.remember(&exchange, &before, &mut reply);
            Ok(reply)
        };
        self.attempt(model, running).await
    }

    /// Returns the body that `stream` would send.
    pub fn body(&self, model: &Model, request: &Request) -> Result<Value, LlmError> {
        let body = self.exchange(model, request).body()?;
        serde_json::from_slice(&body)
            .map_err(|error| LlmError::new(ErrorKind::Rejected, error.to_string()))
    }

    /// Decides whether and when to retry. `attempt` counts the failures in a row, from 1. If the
    /// provider is rate limited or overloaded, its other requests wait as well.
    pub fn retry_after(&self, model: &Model, error: &LlmError, attempt: u32) -> Retry {
        self.rate_limiter(&model.provider)
            .retry_after(&model.provider.settings, error, attempt)
    }

    /// Says whether a model's server has ever answered a request of this daemon.
    pub fn server(&self, model: &Model) -> Server {
        if self.rate_limiter(&model.provider).was_reached() {
            Server::HasAnswered
        } else {
            Server::NeverAnswered
        }
    }

    /// Returns what the server says about a model, or `None` if the server cannot be reached.
    pub async fn probe(&self, provider: &Provider, id: &str) -> Option<Facts> {
        probe::facts(&self.0.http, provider, id).await.ok()
    }

    /// Fails if the model's server is unreachable or its key is unavailable. No model is run.
    pub async fn reach(&self, model: &Model) -> Result<(), LlmError> {
        match probe::facts(&self.0.http, &model.provider, &model.id).await {
            Err(error) if matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Auth) => {
                self.0.http.forget(&model.provider).await;
                Err(error.explained(model))
            }
            _ => Ok(()),
        }
    }

    /// Returns the best chat model that the server offers, or `None` if the server is unreachable
    /// or has none.
    pub async fn offered(&self, provider: &Provider) -> Option<String> {
        probe::offered(&self.0.http, provider).await.ok().flatten()
    }

    /// Waits in the provider's queue, runs `work`, and learns from how it ends.
    async fn attempt<T>(
        &self,
        model: &Model,
        work: impl Future<Output = Result<T, LlmError>>,
    ) -> Result<T, LlmError> {
        let limiter = self.rate_limiter(&model.provider);
        let _permit = limiter.acquire().await;
        let result = work.await;

        let failure = result.as_ref().err().map(|error| error.kind);
        if failure == Some(ErrorKind::Unreachable) {
            self.0.http.forget(&model.provider).await;
        } else {
            limiter.mark_reached();
        }
        if failure == Some(ErrorKind::Auth) {
            model.provider.forget_key();
        }
        result.map_err(|error| error.explained(model))
    }

    fn exchange<'a>(&'a self, model: &'a Model, request: &'a Request) -> Exchange<'a> {
        let refused_tools = self.0.without_tools.lock().contains(&model_key(model));
        let tool_mode = if refused_tools {
            ToolMode::Json
        } else {
            model.tool_mode
        };
        Exchange {
            http: &self.0.http,
            model,
            request,
            tool_mode,
            refused: Default::default(),
            adaptations: self.adaptations(model),
            findings: Mutex::default(),
        }
    }

    fn rate_limiter(&self, provider: &Provider) -> Arc<RateLimiter> {
        let key = (
            provider.name.clone(),
            provider.address(),
            provider.settings.max_concurrent,
        );
        self.0
            .limiters
            .lock()
            .entry(key)
            .or_insert_with(|| RateLimiter::new(&provider.settings))
            .clone()
    }
}
