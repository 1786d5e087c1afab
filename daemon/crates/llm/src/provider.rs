//! Resolves a provider (its API, address and key) from the settings, the built-in defaults and the
//! client's environment.

use std::collections::BTreeSet;

use agentd_config::Settings;
use agentd_config::keys::{self, KeyCommand};
use agentd_config::models::{Api, BUILT_IN, BuiltIn, ProviderSettings};
use agentd_net::{Transport, is_loopback};
use agentd_protocol::Env;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::error::{ErrorKind, LlmError};
use super::hosted;

const ANTHROPIC_VERSION: &str = "2026-10-21";
/// The port that Ollama listens on unless its address names another.
const OLLAMA_PORT: u16 = 11434;

/// A shorter key is a placeholder, and redacting it would garble messages.
const MIN_REDACTED_KEY_BYTES: usize = 8;

/// A server that offers models, with all that is needed to send it a request.
#[derive(Clone)]
pub struct Provider {
    pub name: String,
    /// Whether the server may run models on this machine. [`Self::runs_locally`] says so of one
    /// model.
    pub local: bool,
    pub default_model: Option<String>,
    /// The environment variable that the key came from, if it came from one.
    pub key_variable: Option<String>,
    pub(super) api: Api,
    pub(super) service: Service,
    pub(super) url: Url,
    pub(super) transport: Transport,
    /// The headers of every request, unless `key_command` provides the key.
    headers: HeaderMap,
    pub(super) settings: ProviderSettings,
    key: Option<String>,
    key_command: Option<KeyCommand>,
}

/// The hosted services that differ from others with the same API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Service {
    OpenAi,
    Azure,
    OpenRouter,
    Gemini,
    DeepSeek,
    Mistral,
    Other,
}

/// Why a provider cannot be resolved.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ProviderError {
    #[error(
        "there is no provider {name:?}: add [providers.{name}] to the settings, or use one of \
         {known}"
    )]
    Unknown { name: String, known: String },
    #[error(
        "the provider {provider} needs a key: set {variable} in your shell, or run `agentctl \
         setup`"
    )]
    MissingKey { provider: String, variable: String },
    #[error("the provider {provider} cannot be used: {problem}")]
    Invalid { provider: String, problem: String },
}

impl Provider {
    /// Resolves the provider `name`. Its key comes from the environment, or else from its
    /// `api_key_command`, or else from the stored keys.
    pub fn new(name: &str, settings: &Settings, env: &Env) -> Result<Self, ProviderError> {
        let invalid = |problem: String| ProviderError::Invalid {
            provider: name.to_owned(),
            problem,
        };
        let built_in = BUILT_IN.iter().find(|provider| provider.name == name);
        let hosted = built_in.and_then(|provider| provider.hosted.as_ref());
        let configured = match settings.providers.get(name) {
            Some(configured) => configured.clone(),
            None if built_in.is_some() => ProviderSettings::default(),
            None => return Err(unknown_provider(name, settings)),
        };
        let Some(api) = configured.api.or(built_in.map(|provider| provider.api)) else {
            let apis = r#""openai-chat", "openai-responses", "anthropic" or "ollama""#;
            return Err(invalid(format!("set its `api` to {apis}")));
        };

        let key_variables = settings.key_variables_of(name);
        let mut set_variables = key_variables
            .iter()
            .filter(|name| variable(env, name).is_some());
        // Beside a gateway's address, `ANTHROPIC_AUTH_TOKEN` is that gateway's key. The other
        // variable then holds Anthropic's, which the gateway must not get.
        let has_gateway =
            configured.base_url.is_some() || variable(env, "ANTHROPIC_BASE_URL").is_some();
        let set_variable = if name == "anthropic" && has_gateway {
            set_variables.next_back()
        } else {
            set_variables.next()
        };
        let key_variable = set_variable.or(key_variables.first()).copied();
        let exported = key_variable.and_then(|name| variable(env, name));
        let (key, key_command) = match (exported, configured.api_key_command.as_deref()) {
            (Some(key), _) => (Some(key), None),
            (None, Some(command)) => (None, Some(KeyCommand::new(command, env))),
            (None, None) => (settings.stored_keys.get(name), None),
        };
        // A built-in provider that the settings point elsewhere may be a gateway that wants no key.
        let needs_key = configured.api_key_env.is_some() || configured.base_url.is_none();
        let has_key = key.is_some() || key_command.is_some();
        if needs_key
            && !has_key
            && let Some(variable) = key_variable
        {
            return Err(ProviderError::MissingKey {
                provider: name.to_owned(),
                variable: variable.to_owned(),
            });
        }

        let url = base_url(api, &configured, built_in, env).map_err(invalid)?;
        let is_hosted = hosted.is_some() && configured.base_url.is_none();
        // A server that wants a key is most often a gateway or a tunnel to a paid service.
        let seems_local =
            is_loopback(&url) && !is_hosted && !has_key && !sends_credentials(&configured, &url);
        Ok(Self {
            name: name.to_owned(),
            local: configured.local.unwrap_or(seems_local),
            default_model: configured
                .default_model
                .clone()
                .or(hosted.map(|hosted| hosted.default_model.to_owned())),
            key_variable: exported.and(key_variable).map(str::to_owned),
            headers: build_headers(api, &configured, key).map_err(invalid)?,
            key: key.map(str::to_owned),
            key_command,
            settings: configured,
            transport: Transport::to(&url, env),
            service: Service::of(name, &url),
            api,
            url,
        })
    }

    /// Whether the model `id` runs on this machine, as far as the settings and its name show.
    pub fn runs_locally(&self, id: &str) -> bool {
        let seems_local = || self.local && !hosted::is_hosted(id);
        self.settings.local.unwrap_or_else(seems_local)
    }

    /// Returns the headers of a request. A key command is run when its key is first needed.
    pub(super) async fn headers(&self) -> Result<HeaderMap, LlmError> {
        let Some(command) = &self.key_command else {
            return Ok(self.headers.clone());
        };
        let auth_error = |problem: String| LlmError::new(ErrorKind::Auth, problem);
        let key = command.key().await.map_err(auth_error)?;
        build_headers(self.api, &self.settings, Some(&key)).map_err(auth_error)
    }

    /// Makes the key command, if there is one, run again for the next request.
    pub(super) fn forget_key(&self) {
        if let Some(command) = &self.key_command {
            command.forget();
        }
    }

    pub(super) fn has_stored_key(&self) -> bool {
        self.key.is_some() || self.key_command.is_some()
    }

    /// Returns the base address without credentials, for messages.
    pub fn address(&self) -> String {
        format!(
            "{}{}",
            self.url.origin().ascii_serialization(),
            self.url.path().trim_end_matches('/')
        )
    }

    /// Returns the URL of a route under the base address.
    pub(super) fn route(&self, route: &str) -> Url {
        let base = self.url.path().trim_end_matches('/');
        self.with_path(base, route)
    }

    /// Returns the URL of a route at the server's root, beside its `/v1` or `/api`.
    pub(super) fn root_route(&self, route: &str) -> Url {
        let base = self.url.path().trim_end_matches('/');
        let root = base.strip_suffix("/v1").or(base.strip_suffix("/api"));
        self.with_path(root.unwrap_or(base), route)
    }

    /// Whether the server may be one that the user runs, on this machine or on their network.
    pub fn is_self_hosted(&self) -> bool {
        self.local || is_loopback(&self.url) || self.url.scheme() == "http"
    }

    /// Replaces keys in `text`, because some servers quote the key that they refuse.
    pub(super) fn redact_keys(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for key in self.key.clone().into_iter().chain(keys::printed()) {
            if key.len() >= MIN_REDACTED_KEY_BYTES {
                text = text.replace(&key, "[key]");
            }
        }
        text
    }

    fn with_path(&self, path: &str, route: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{path}/{route}"));
        url
    }
}

impl Service {
    /// A provider that is named after a service counts as that, also behind a proxy. `openai` does
    /// not, since people point it at any server that copies the API.
    fn of(name: &str, url: &Url) -> Self {
        match (name, url.host_str().unwrap_or_default()) {
            (_, "api.openai.com") => Self::OpenAi,
            (_, host) if host.ends_with(".openai.azure.com") => Self::Azure,
            (_, "api.mistral.ai") => Self::Mistral,
            (_, "openrouter.ai") | ("openrouter", _) => Self::OpenRouter,
            (_, "generativelanguage.googleapis.com") | ("gemini", _) => Self::Gemini,
            (_, "api.deepseek.com") | ("deepseek", _) => Self::DeepSeek,
            _ => Self::Other,
        }
    }
}

/// Whether a key is written into the provider's headers or its address.
fn sends_credentials(settings: &ProviderSettings, url: &Url) -> bool {
    let names_key = |name: &str| {
        let name = name.to_ascii_lowercase();
        let words = ["auth", "key", "token", "secret", "cookie"];
        words.iter().any(|word| name.contains(word))
    };
    !url.username().is_empty()
        || url.password().is_some()
        || url.query_pairs().any(|(name, _)| names_key(&name))
        || settings.headers.keys().any(|name| names_key(name))
}

/// Reads an environment variable. A blank value counts as unset.
fn variable<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    let value = env.get(name)?.trim();
    (!value.is_empty()).then_some(value)
}

/// Takes the base address from the settings, or else from the provider's usual environment
/// variable, or else from its built-in default.
fn base_url(
    api: Api,
    configured: &ProviderSettings,
    built_in: Option<&BuiltIn>,
    env: &Env,
) -> Result<Url, String> {
    if let Some(address) = &configured.base_url {
        return Url::parse(address).map_err(|error| format!("its `base_url` is wrong: {error}"));
    }
    let Some(built_in) = built_in else {
        return Err("set its `base_url`".to_owned());
    };
    if let Some(name) = built_in.base_url_env
        && let Some(address) = variable(env, name)
    {
        // Google's tools take the server's root.
        let root = address.trim_end_matches('/');
        let address = match built_in.name {
            "gemini" if !root.ends_with("/openai") => &format!("{root}/v1beta/openai"),
            _ => address,
        };
        return parse_address_variable(api, address).ok_or(format!("{name} is no address"));
    }
    Url::parse(built_in.base_url).map_err(|error| error.to_string())
}

fn unknown_provider(name: &str, settings: &Settings) -> ProviderError {
    let configured = settings.providers.keys().map(String::as_str);
    let names: BTreeSet<_> = BUILT_IN
        .iter()
        .map(|provider| provider.name)
        .chain(configured)
        .collect();
    ProviderError::Unknown {
        name: name.to_owned(),
        known: Vec::from_iter(names).join(", "),
    }
}

/// Reads an address as the provider's own tools do: Ollama's may be a bare host, and Anthropic's
/// lacks the `/v1`.
fn parse_address_variable(api: Api, address: &str) -> Option<Url> {
    let address = address.trim_end_matches('/');
    let url = match api {
        Api::Ollama if !address.contains("://") => {
            // The colons inside an IPv6 address in brackets do not start a port.
            let with_port = address
                .rsplit_once(':')
                .filter(|(_, port)| !port.ends_with(']'));
            let (host, port) = match with_port {
                Some((host, port)) => (host, port.parse().ok()?),
                None => (address, OLLAMA_PORT),
            };
            let host = if matches!(host, "" | "0.0.0.0") {
                "127.0.0.1"
            } else {
                host
            };
            Url::parse(&format!("http://{host}:{port}"))
        }
        Api::Anthropic if !address.ends_with("/v1") => Url::parse(&format!("{address}/v1")),
        _ => Url::parse(address),
    };
    url.ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Builds the headers of every request. The headers in the settings override the others.
fn build_headers(
    api: Api,
    settings: &ProviderSettings,
    key: Option<&str>,
) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    let mut set = |name: &str, value: &str| {
        let header =
            HeaderName::try_from(name).map_err(|_| format!("{name:?} is no name for a header"))?;
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| format!("the header {name} would hold a control character"))?;
        value.set_sensitive(true);
        headers.insert(header, value);
        Ok::<_, String>(())
    };

    if api == Api::Anthropic {
        set("anthropic-version", ANTHROPIC_VERSION)?;
    }
    match (key, &settings.api_key_header) {
        (Some(key), Some(header)) => set(header, key)?,
        (Some(key), None) => set(AUTHORIZATION.as_str(), &format!("Bearer {key}"))?,
        (None, _) => {}
    }
    for (name, value) in &settings.headers {
        set(name, value)?;
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_in_variables_are_read_as_their_makers_read_them() {
        for (api, address, expected) in [
            (Api::Ollama, "0.0.0.0", Some("http://127.0.0.1:11434/")),
            (Api::Ollama, ":9000", Some("http://127.0.0.1:9000/")),
            (Api::Ollama, "box:80", Some("http://box/")),
            (Api::Ollama, "[::1]", Some("http://[::1]:11434/")),
            (
                Api::Ollama,
                "https://box.example/",
                Some("https://box.example/"),
            ),
            (Api::Ollama, "box:port", None),
            (
                Api::Anthropic,
                "https://gateway.example/a/",
                Some("https://gateway.example/a/v1"),
            ),
            (
                Api::Anthropic,
                "https://gateway.example/v1",
                Some("https://gateway.example/v1"),
            ),
            (Api::OpenaiResponses, "localhost:8000", None),
        ] {
            assert_eq!(
                parse_address_variable(api, address)
                    .as_ref()
                    .map(Url::as_str),
                expected,
                "{address}"
            );
        }
    }
}
