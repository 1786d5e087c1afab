//! Providers' API keys that are not in the environment: those in the keys file, and those that a
//! command prints. The keys file also holds the keys of MCP servers.

mod command;
mod servers;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use agentd_core::ApiError;
use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::model::{KeyStored, ModelKey};
use agentd_protocol::{Env, Paths};
use anyhow::Context;

pub use self::command::{KeyCommand, printed};
pub use self::servers::ServerName;
use crate::locate::dotted;
use crate::models::BUILT_IN;
use crate::{Config, Settings, Stamps, edit_toml, own_env, read_text};

/// The length of the longest text that is accepted as a key.
const MAX_KEY_BYTES: usize = 16 << 10;

/// The keys in the keys file, by provider.
#[derive(Clone, Default)]
pub struct StoredKeys(BTreeMap<String, String>);

impl StoredKeys {
    /// Reads the keys file. A damaged file is reported, and holds no keys.
    pub(crate) fn read(paths: &Paths, stamps: &mut Stamps, problems: &mut Vec<Problem>) -> Self {
        let file = keys_file(paths);
        if !stamps.note(&file) {
            return Self::default();
        }
        if let Ok(text) = read_text(&file)
            && let Ok(keys) = toml::from_str(&text)
        {
            return Self(keys);
        }
        // The parser's message is left out, because it could quote a key.
        let message = "it is damaged: delete it, and run `agentctl setup`";
        problems.push(Problem::new(Severity::Warning, &file, message));
        Self::default()
    }

    pub fn get(&self, provider: &str) -> Option<&str> {
        self.0.get(provider).map(String::as_str)
    }

    /// The providers' keys.
    pub fn values(&self) -> impl Iterator<Item = &String> {
        let keys = self.0.iter();
        keys.filter_map(|(name, key)| (!name.starts_with(servers::PREFIX)).then_some(key))
    }
}

/// Shows only the providers, so that no key gets into a log.
impl fmt::Debug for StoredKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

impl Config {
    /// Stores a provider's key, or the command that prints it, in place of whichever was stored
    /// before. With neither, the provider is left without a stored key.
    pub async fn store_key(&self, params: ModelKey) -> Result<KeyStored, ApiError> {
        let provider = params.provider;
        let env = params.env.unwrap_or_else(own_env);
        let settings = self.user();

        check_provider(&provider, &settings)?;
        if params.key.is_some() && params.command.is_some() {
            return Err(ApiError::invalid("give a key or a command, not both"));
        }
        let key = params.key.as_deref().map(check_key).transpose()?;
        if let Some(command) = &params.command {
            // The command runs once now, so that one which prints no key is never stored.
            let command = KeyCommand::new(command, &env);
            command.forget();
            command.key().await.map_err(ApiError::invalid)?;
        }

        let keys_file = keys_file(&self.0.paths);
        let stored_in = match params.command {
            Some(_) => self.0.paths.config_file(),
            None => keys_file.clone(),
        };
        let variable = overriding_variable(&provider, &settings, &env);

        let had_command = settings
            .providers
            .get(&provider)
            .is_some_and(|table| table.api_key_command.is_some());
        if params.command.is_some() || had_command {
            let path = ["providers", &provider, "api_key_command"].map(str::to_owned);
            let quoted = params
                .command
                .map(|command| toml_edit::Value::from(command).to_string());
            self.set(None, dotted(&path), quoted).await?;
        }
        self.run_blocking(move |_| write_key(&keys_file, &provider, key))
            .await?;
        Ok(KeyStored::new(stored_in).overridden_by(variable))
    }
}

/// The keys file is among agentd's data, which the sandbox hides. It is not beside the settings,
/// because people publish those.
pub fn keys_file(paths: &Paths) -> PathBuf {
    paths.data.join("keys.toml")
}

/// Sets a provider's key in the keys file, or without `key` removes it.
fn write_key(file: &Path, provider: &str, key: Option<String>) -> anyhow::Result<()> {
    edit_keys(file, |keys| {
        if let Some(key) = key {
            keys[provider] = toml_edit::value(key);
        } else {
            keys.remove(provider);
        }
    })
}

fn edit_keys(file: &Path, edit: impl FnOnce(&mut toml_edit::DocumentMut)) -> anyhow::Result<()> {
    // An edit keeps a file's mode, and a file that was copied here may be open to other users.
    if file.exists() {
        fs::set_permissions(file, Permissions::from_mode(0o600))
            .context("cannot protect the keys file")?;
    }
    edit_toml(file, |keys| {
        edit(keys);
        Ok(())
    })
}

fn check_provider(provider: &str, settings: &Settings) -> Result<(), ApiError> {
    let exists = BUILT_IN.iter().any(|built_in| built_in.name == provider)
        || settings.providers.contains_key(provider)
        // The key of a provider whose table was deleted can still be removed.
        || settings.stored_keys.get(provider).is_some();
    if exists {
        return Ok(());
    }

    let hosted: Vec<&str> = BUILT_IN
        .iter()
        .filter(|built_in| built_in.hosted.is_some())
        .map(|built_in| built_in.name)
        .collect();
    Err(ApiError::invalid(format!(
        "there is no provider {provider:?}: use one of {}, or add its table to your settings first",
        hosted.join(", ")
    )))
}

/// Returns the key in what the user typed or pasted.
fn check_key(text: &str) -> Result<String, ApiError> {
    let Some(key) = parse_key(text) else {
        return Err(ApiError::invalid(
            "that is no key: expected one word of printable ASCII",
        ));
    };

    // People copy a key together with what surrounds it in a `.env` file or a script.
    let is_quoted = key.starts_with(['"', '\'']);
    let is_assignment = key
        .split_once('=')
        .is_some_and(|(name, _)| name.ends_with("_KEY"));
    if is_quoted || is_assignment {
        return Err(ApiError::invalid(
            "give the key alone, without quotes or a variable's name",
        ));
    }
    Ok(key.to_owned())
}

/// Returns the text without surrounding blanks, if it is one word of printable ASCII.
fn parse_key(text: &str) -> Option<&str> {
    let key = text.trim_start_matches('\u{feff}').trim();
    let is_valid =
        (1..=MAX_KEY_BYTES).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic());
    is_valid.then_some(key)
}

/// Returns the provider's key variable if `env` sets it, since that wins over a stored key.
fn overriding_variable(provider: &str, settings: &Settings, env: &Env) -> Option<String> {
    let is_set = |name: &&str| env.get(*name).is_some_and(|key| !key.trim().is_empty());
    let mut names = settings.key_variables_of(provider).into_iter();
    names.find(is_set).map(str::to_owned)
}
