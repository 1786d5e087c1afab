//! Decides which model to use.
//!
//! The [`Router`] turns a name into a [`Model`]. Without a name it uses the model in the settings,
//! or else the first that it discovers. A [`Chooser`] adds one session's routing rules to that.

mod cache;
mod choose;
mod decide;
mod error;
mod fast_path;
mod heuristics;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentd_config::Settings;
use agentd_core::within;
use agentd_llm::{Facts, Llm, Model, Provider, ProviderError, may_search};
use agentd_protocol::external::agent_in;
use agentd_protocol::{Env, Time};
use parking_lot::Mutex;

use self::cache::ProbeCache;
pub(crate) use self::choose::{Chooser, with_reason};
pub(crate) use self::decide::Routed;
pub(crate) use self::error::ChoiceError;
pub(crate) use self::fast_path::FastPath;
use crate::external_agents::ExternalAgent;

/// How long a local server's answers are cached. People often restart such a server with another
/// model or context window.
const LOCAL_CACHE_LIFETIME: Duration = Duration::from_secs(60);
/// How long a hosted service's answers are cached.
const HOSTED_CACHE_LIFETIME: Duration = Duration::from_secs(3600);
/// How long a context window that an error message named is believed.
const LEARNED_WINDOW_LIFETIME: Duration = Duration::from_secs(3600);
/// The maximum length of `provider/model`, in bytes.
const MAX_NAME_BYTES: usize = 256;

/// Resolves the names of models, and remembers what their servers said for all sessions. It is
/// cheap to clone.
#[derive(Clone)]
pub(crate) struct Router(Arc<Shared>);

struct Shared {
    llm: Llm,
    /// What servers report about their models, by the server's address and the model's id.
    facts: ProbeCache<Facts>,
    /// The id of the best model that each server offers, by the server's address.
    offered_models: ProbeCache<String>,
    /// The context windows that servers named when they refused a request, by the model's name.
    learned_windows: Mutex<HashMap<String, LearnedWindow>>,
    /// The time at which a model that failed may be tried again, by the model's name.
    down_until: Mutex<HashMap<String, Time>>,
}

struct LearnedWindow {
    tokens: u32,
    learned_at: Instant,
}

/// A model that has been picked, before its facts are looked up.
struct Choice {
    provider: Provider,
    /// The model's id at its provider.
    id: String,
    /// Why this model was picked, for the user to read.
    reason: String,
}

impl Router {
    pub(crate) fn new(llm: Llm) -> Self {
        Self(Arc::new(Shared {
            llm,
            facts: ProbeCache::new(),
            offered_models: ProbeCache::new(),
            learned_windows: Mutex::default(),
            down_until: Mutex::default(),
        }))
    }

    /// Returns the model `name`, which is `provider/model`, or a provider alone for its default
    /// model. The servers' answers are cached, so this is cheap enough to call for every step.
    pub(crate) async fn resolve(
        &self,
        name: Option<&str>,
        settings: &Settings,
        env: &Env,
    ) -> Result<Arc<Model>, ChoiceError> {
        let choice = if let Some(name) = name {
            self.choose_named(name, "it was asked for", settings, env)
                .await?
        } else if let Some(name) = &settings.model {
            self.choose_named(name, "the settings name it", settings, env)
                .await?
        } else {
            self.discover(settings, env).await?
        };
        Ok(Arc::new(self.build_model(choice, settings).await))
    }

    /// Fails for a name that no key or server could make valid. This contacts no server.
    pub(crate) fn check(name: Option<&str>, settings: &Settings) -> Result<(), ChoiceError> {
        let Some(name) = name else {
            return Ok(());
        };
        if let Some(agent) = agent_in(name) {
            let found = ExternalAgent::find(agent, settings);
            return found
                .map(drop)
                .map_err(|error| ChoiceError::Unknown(error.0));
        }
        match split_name(name, settings, &Env::new()) {
            Ok(_) | Err(ChoiceError::MissingKey(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Fails if work that is local-only names an external agent, whose model is out of sight.
    pub(crate) fn check_local(name: Option<&str>, local_only: bool) -> Result<(), ChoiceError> {
        match name.and_then(agent_in) {
            Some(agent) if local_only => Err(ChoiceError::Unknown(format!(
                "this work is local-only, and agentd cannot tell where the agent {agent} sends it"
            ))),
            _ => Ok(()),
        }
    }

    /// Uses `tokens`, which an overflow error named, as the model's context window for a while.
    pub(crate) fn learn_window(&self, model: &Model, tokens: u32) {
        let window = LearnedWindow {
            tokens,
            learned_at: Instant::now(),
        };
        let mut windows = self.0.learned_windows.lock();
        windows.insert(model.name.clone(), window);
    }

    /// Makes every session prefer a fallback to `model` until the given time.
    pub(crate) fn mark_down(&self, model: &str, until: Time) {
        self.0.down_until.lock().insert(model.to_owned(), until);
    }

    fn is_down(&self, model: &str) -> bool {
        let down_until = self.0.down_until.lock();
        down_until
            .get(model)
            .is_some_and(|until| *until > Time::now())
    }

    /// Returns the model `name` if it runs on this machine. This contacts no remote server.
    async fn resolve_local(
        &self,
        name: &str,
        settings: &Settings,
        env: &Env,
    ) -> Option<Arc<Model>> {
        let (provider, id) = split_name(name, settings, env).ok()?;
        if !provider.runs_locally(id) {
            return None;
        }
        // A local server may forward some of its models to a hosted service.
        let model = self.resolve(Some(name), settings, env).await.ok()?;
        model.local.then_some(model)
    }

    /// Combines what the settings, the server and earlier errors say about the chosen model.
    async fn build_model(&self, choice: Choice, settings: &Settings) -> Model {
        let Choice {
            provider,
            id,
            reason,
        } = choice;
        let name = format!("{}/{id}", provider.name);

        let cache_key = format!("{} {id}", provider.address());
        let lifetime = cache_lifetime(&provider);
        let probe = self.0.llm.probe(&provider, &id);
        let facts = self.0.facts.get(cache_key, lifetime, probe).await;
        let has_answered = facts.is_some();
        let facts = facts.unwrap_or_default();

        // Ollama lists `model` as `model:latest`, and the settings may use either name.
        let overrides = settings
            .models
            .get(&name)
            .or_else(|| settings.models.get(name.strip_suffix(":latest")?))
            .cloned()
            .unwrap_or_default();
        let window = self.learned_window(&name);
        let listed = self.0.llm.catalogue().look_up(&provider, &id).await;
        let mut model = Model::new(provider, &id, &overrides, &facts, &listed, window, reason);
        model.window_is_provisional =
            !has_answered && window.is_none() && overrides.context_window.is_none();
        model
    }

    fn learned_window(&self, name: &str) -> Option<u32> {
        let windows = self.0.learned_windows.lock();
        let window = windows.get(name)?;
        (window.learned_at.elapsed() < LEARNED_WINDOW_LIFETIME).then_some(window.tokens)
    }

    async fn choose_named(
        &self,
        name: &str,
        reason: &str,
        settings: &Settings,
        env: &Env,
    ) -> Result<Choice, ChoiceError> {
        let (provider, id) = split_name(name, settings, env)?;
        let id = if id.is_empty() {
            self.default_model(&provider).await
        } else {
            Some(id.to_owned())
        };
        let Some(id) = id else {
            return Err(ChoiceError::NoModel(format!(
                "{} offers no model: start it, or name one as {}/MODEL",
                provider.address(),
                provider.name
            )));
        };
        Ok(Choice {
            provider,
            id,
            reason: reason.to_owned(),
        })
    }

    /// Picks the first provider in the `discover` setting that has its key and offers a model.
    async fn discover(&self, settings: &Settings, env: &Env) -> Result<Choice, ChoiceError> {
        let may_probe = may_search(env);
        let mut unset_keys = Vec::new();
        let mut silent_servers = Vec::new();

        for name in &settings.discover.0 {
            let provider = match Provider::new(name, settings, env) {
                Ok(provider) => provider,
                Err(ProviderError::MissingKey { variable, .. }) => {
                    unset_keys.push(variable);
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            let id = if may_probe {
                self.default_model(&provider).await
            } else {
                provider.default_model.clone()
            };

            if let Some(id) = id {
                let reason = match &provider.key_variable {
                    Some(variable) => format!("{variable} is set"),
                    None => format!("{name} serves it at {}", provider.address()),
                };
                return Ok(Choice {
                    provider,
                    id,
                    reason,
                });
            }
            if may_probe {
                silent_servers.push(format!("{name} at {}", provider.address()));
            }
        }
        Err(ChoiceError::nothing_discovered(
            &unset_keys,
            &silent_servers,
        ))
    }

    /// Returns the id of the provider's default model, and asks its server if it has no fixed one.
    async fn default_model(&self, provider: &Provider) -> Option<String> {
        if let Some(id) = &provider.default_model {
            return Some(id.clone());
        }
        let probe = self.0.llm.offered(provider);
        self.0
            .offered_models
            .get(provider.address(), cache_lifetime(provider), probe)
            .await
    }
}

/// Splits `provider/model` into the provider and the model's id. The id is empty if `name` is a
/// provider alone.
fn split_name<'a>(
    name: &'a str,
    settings: &Settings,
    env: &Env,
) -> Result<(Provider, &'a str), ChoiceError> {
    within("the model's name", name.len(), MAX_NAME_BYTES, "bytes")
        .map_err(|error| ChoiceError::Unknown(error.message))?;

    if let Some(agent) = agent_in(name) {
        return Err(ChoiceError::Unknown(format!(
            "this needs a model, and {agent} is an external agent"
        )));
    }
    let (provider_name, id) = name.split_once('/').unwrap_or((name, ""));
    match Provider::new(provider_name, settings, env) {
        Ok(provider) => Ok((provider, id)),
        // A name with no slash is more likely a model without its provider than a wrong provider.
        Err(ProviderError::Unknown { known, .. }) if id.is_empty() => {
            Err(ChoiceError::Unknown(format!(
                "{name:?} names no model: write it as provider/model, where the provider is one of \
                 {known}"
            )))
        }
        Err(error) => Err(error.into()),
    }
}

fn cache_lifetime(provider: &Provider) -> Duration {
    if provider.is_self_hosted() {
        LOCAL_CACHE_LIFETIME
    } else {
        HOSTED_CACHE_LIFETIME
    }
}
