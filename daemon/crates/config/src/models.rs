//! The `[providers]` and `[models]` settings, and the built-in providers, which work without any.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::str::FromStr;

use agentd_protocol::model::ToolMode;
use agentd_protocol::session::Effort;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::Settings;

/// The longest timeout that can be set, which is one week.
const MAX_TIMEOUT_SECONDS: f64 = 604_800.0;

/// A server that runs models. A table named after a built-in provider changes only the keys that it
/// sets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProviderSettings {
    /// The API that the provider speaks.
    pub api: Option<Api>,
    /// The provider's address. The API's route is appended.
    #[serde(deserialize_with = "web_address")]
    pub base_url: Option<String>,
    /// The environment variable that holds the API key.
    pub api_key_env: Option<String>,
    /// A shell command that prints the API key, for when that variable is not set.
    pub api_key_command: Option<String>,
    /// A header that carries the bare key, such as `x-api-key`, in place of
    /// `Authorization: Bearer`.
    pub api_key_header: Option<String>,
    /// Headers for every request. They replace the daemon's own.
    pub headers: BTreeMap<String, String>,
    /// The model to use when the provider is named alone, or is chosen on a first run.
    pub default_model: Option<String>,
    /// Whether the provider runs its models on this machine, at no cost. By default, that is so if
    /// its address is loopback, it has no key, and the model's name is not that of a hosted one.
    pub local: Option<bool>,
    /// How many requests are sent to the provider at once. The others wait. By default there is no
    /// limit.
    pub max_concurrent: Option<NonZeroU32>,
    /// How often a request is repeated while the provider is overloaded, limits the rate, or is
    /// unreachable.
    pub max_retries: u32,
    /// Seconds to wait for a connection.
    #[serde(deserialize_with = "seconds")]
    pub connect_timeout: f64,
    /// Seconds to wait for the first token of a reply.
    #[serde(deserialize_with = "seconds")]
    pub first_token_timeout: f64,
    /// Seconds of silence in the middle of a reply after which it counts as stalled.
    #[serde(deserialize_with = "seconds")]
    pub idle_timeout: f64,
}

impl Default for ProviderSettings {
    fn default() -> Self {
        Self {
            api: None,
            base_url: None,
            api_key_env: None,
            api_key_command: None,
            api_key_header: None,
            headers: BTreeMap::new(),
            default_model: None,
            local: None,
            max_concurrent: None,
            max_retries: 10,
            connect_timeout: 10.0,
            first_token_timeout: 900.0,
            idle_timeout: 300.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    Anthropic,
    OpenaiResponses,
    OpenaiChat,
    Ollama,
}

/// One model. What is not set here is asked of its server, or taken from the catalogue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModelSettings {
    /// How many tokens a request and its reply may hold together.
    pub context_window: Option<NonZeroU32>,
    /// The most tokens in one reply.
    pub max_output: Option<NonZeroU32>,
    /// How the model calls tools.
    #[serde(deserialize_with = "strict_name")]
    pub tool_mode: Option<ToolMode>,
    /// Gives the model the short prompt and few tools.
    pub small: Option<bool>,
    /// Whether the model can see images.
    pub images: Option<bool>,
    /// How hard the model thinks, unless the session says otherwise.
    #[serde(deserialize_with = "strict_name")]
    pub effort: Option<Effort>,
    /// What the model's tokens cost.
    #[serde(deserialize_with = "price")]
    pub price: Option<Price>,
    /// Fields that are merged into the body of each request, such as `temperature`. The value
    /// `"<omit>"` removes a field.
    pub body: Map<String, Value>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    /// Input that is not cached.
    pub input: f64,
    /// Output, reasoning included.
    pub output: f64,
    /// Input that is read from the cache. By default, `input`.
    pub cache_read: Option<f64>,
    /// Input that is written to the cache. By default, `input`.
    pub cache_write: Option<f64>,
    /// Input that is written to the cache for an hour. By default, twice `input`.
    pub cache_write_1h: Option<f64>,
    /// US dollars for a thousand web searches. By default, 10.
    pub searches: Option<f64>,
}

/// The defaults of a provider that works without a table of its own.
pub struct BuiltIn {
    pub name: &'static str,
    pub api: Api,
    pub base_url: &'static str,
    /// The environment variable that sets another address, as in the provider's official tools.
    pub base_url_env: Option<&'static str>,
    /// A server on the user's machine has none.
    pub hosted: Option<Hosted>,
}

/// The defaults of a provider that is a paid service.
pub struct Hosted {
    /// The variables that may hold the key. The first that is set counts.
    pub key_variables: &'static [&'static str],
    pub default_model: &'static str,
}

/// The built-in providers, in the order in which a first run tries them.
pub const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "anthropic",
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com/v1",
        base_url_env: Some("ANTHROPIC_BASE_URL"),
        hosted: Some(Hosted {
            key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
            default_model: "claude-sonnet-5-6",
        }),
    },
    BuiltIn {
        name: "openai",
        api: Api::OpenaiResponses,
        base_url: "https://api.openai.com/v1",
        base_url_env: Some("OPENAI_BASE_URL"),
        hosted: Some(Hosted {
            key_variables: &["OPENAI_API_KEY"],
            default_model: "gpt-6.2-sol",
        }),
    },
    BuiltIn {
        name: "openrouter",
        api: Api::OpenaiChat,
        base_url: "https://openrouter.ai/api/v1",
        base_url_env: None,
        hosted: Some(Hosted {
            key_variables: &["OPENROUTER_API_KEY"],
            default_model: "anthropic/claude-sonnet-5.6",
        }),
    },
    BuiltIn {
        name: "gemini",
        api: Api::OpenaiChat,
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        base_url_env: Some("GOOGLE_GEMINI_BASE_URL"),
        hosted: Some(Hosted {
            key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            default_model: "gemini-3.8-flash",
        }),
    },
    BuiltIn {
        name: "deepseek",
        api: Api::OpenaiChat,
        base_url: "https://api.deepseek.com/v1",
        base_url_env: None,
        hosted: Some(Hosted {
            key_variables: &["DEEPSEEK_API_KEY"],
            default_model: "deepseek-flash",
        }),
    },
    BuiltIn {
        name: "ollama",
        api: Api::Ollama,
        base_url: "http://127.0.0.1:11434",
        base_url_env: Some("OLLAMA_HOST"),
        hosted: None,
    },
    BuiltIn {
        name: "llama-server",
        api: Api::OpenaiChat,
        base_url: "http://127.0.0.1:8080/v1",
        base_url_env: None,
        hosted: None,
    },
    BuiltIn {
        name: "lm-studio",
        api: Api::OpenaiChat,
        base_url: "http://127.0.0.1:1234/v1",
        base_url_env: None,
        hosted: None,
    },
];

/// The built-in providers that are named like their models. People give these names to servers of
/// their own too, and such a server must not get the vendor's key.
const MODEL_FAMILIES: [&str; 2] = ["gemini", "deepseek"];

/// The providers that are tried, in order, when no model is set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Discover(pub Vec<String>);

impl Default for Discover {
    fn default() -> Self {
        let names = BUILT_IN.iter().map(|provider| provider.name.to_owned());
        Self(names.collect())
    }
}

impl Settings {
    /// Returns the environment variables that hold providers' keys, which commands must not see.
    pub fn key_variables(&self) -> BTreeSet<String> {
        let built_in = BUILT_IN
            .iter()
            .filter_map(|provider| provider.hosted.as_ref())
            .flat_map(|hosted| hosted.key_variables)
            .map(|name| (*name).to_owned());
        let configured = self
            .providers
            .values()
            .filter_map(|provider| provider.api_key_env.clone());
        built_in.chain(configured).collect()
    }

    /// Returns the environment variables that may hold one provider's key, in order.
    pub fn key_variables_of(&self, provider: &str) -> Vec<&str> {
        let table = self.providers.get(provider);
        if let Some(name) = table.and_then(|table| table.api_key_env.as_deref()) {
            return vec![name];
        }
        let is_self_contained = table.is_some_and(|it| it.api.is_some() && it.base_url.is_some());
        if is_self_contained && MODEL_FAMILIES.contains(&provider) {
            return Vec::new();
        }
        let built_in = BUILT_IN.iter().find(|built_in| built_in.name == provider);
        let hosted = built_in.and_then(|built_in| built_in.hosted.as_ref());
        hosted.map_or_else(Vec::new, |hosted| hosted.key_variables.to_vec())
    }
}

fn seconds<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    let seconds = f64::deserialize(input)?;
    if seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS {
        return Ok(seconds);
    }
    Err(D::Error::custom(format!(
        "expected a number of seconds above 0 and at most {MAX_TIMEOUT_SECONDS}"
    )))
}

fn web_address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let Some(address) = Option::<String>::deserialize(input)? else {
        return Ok(None);
    };
    if url::Url::parse(&address).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return Ok(Some(address));
    }
    Err(D::Error::custom(
        "expected an address such as \"http://127.0.0.1:8080/v1\"",
    ))
}

fn price<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Price>, D::Error> {
    let Some(price) = Option::<Price>::deserialize(input)? else {
        return Ok(None);
    };
    let is_valid = |dollars: f64| dollars.is_finite() && dollars >= 0.0;
    if is_valid(price.input)
        && is_valid(price.output)
        && price.cache_read.is_none_or(is_valid)
        && price.cache_write.is_none_or(is_valid)
        && price.cache_write_1h.is_none_or(is_valid)
        && price.searches.is_none_or(is_valid)
    {
        return Ok(Some(price));
    }
    Err(D::Error::custom("expected prices of 0 or more"))
}

/// Reads one of the protocol's enums, and refuses an unknown name. On the wire such a name may come
/// from a later release, but in settings it is a mistake.
fn strict_name<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    let Some(name) = Option::<String>::deserialize(input)? else {
        return Ok(None);
    };
    name.parse().map(Some).map_err(D::Error::custom)
}
