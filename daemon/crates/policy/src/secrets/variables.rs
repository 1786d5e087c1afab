//! Decides which of the client's variables a command gets.

use std::collections::BTreeMap;

use agentd_config::Settings;
use agentd_config::rule::Wildcard;
use agentd_config::secret::{self, is_path, is_secret_name, is_switch};
use agentd_exec::Grant;
use agentd_protocol::Env;
use parking_lot::Mutex;

/// A variable with one of these in its name loses only its secrets. Without the whole variable, a
/// package manager would quietly turn to the public registry, and git would not start.
const STRIPPED_NAMES: [&str; 8] = [
    "INDEX",
    "REGISTRY",
    "REPOSITORY",
    "MIRROR",
    "PROXY",
    "GIT_CONFIG_",
    "_OPTS",
    "_OPTIONS",
];
/// The way to the network, which may take a login.
const PROXIES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// The most variables that are remembered as holding no secret.
const MAX_HARMLESS: usize = 1024;

/// The last value of each variable that held no secret, so that it is not searched for each command.
static HARMLESS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// The environment of one command.
#[derive(Default)]
pub struct CommandEnv {
    pub env: Env,
    /// The variables that it lacks, or has without their secrets, because it is sandboxed.
    pub withheld: Vec<String>,
}

impl CommandEnv {
    /// No command gets the providers' keys, and a sandboxed one gets no secret at all, unless
    /// `commands.keep_keys` names the variable.
    pub fn new(settings: &Settings, client: &Env, grant: &Grant) -> Self {
        let provider_keys = settings.key_variables();
        let has_network = grant.network || settings.sandbox.network;
        let mut command = Self::default();
        for (name, value) in client {
            let upper = name.to_ascii_uppercase();
            let is_open = grant.unconfined || (has_network && PROXIES.contains(&upper.as_str()));
            let passed = if provider_keys.contains(name) {
                let is_named = settings.commands.keep_keys.contains(name);
                is_named.then(|| value.clone())
            } else if is_open || is_known_as_harmless(name, value) || is_kept(settings, name) {
                Some(value.clone())
            } else {
                let passed = without_secrets(name, &upper, value);
                if passed.as_ref() == Some(value) {
                    remember_as_harmless(name, value);
                } else if !PROXIES.contains(&upper.as_str()) {
                    command.withheld.push(name.clone());
                }
                passed
            };
            command
                .env
                .extend(passed.map(|value| (name.clone(), value)));
        }
        command
    }
}

/// Whether the settings give sandboxed commands this secret variable.
pub(crate) fn is_kept(settings: &Settings, name: &str) -> bool {
    let mut patterns = settings.commands.keep_keys.iter();
    patterns.any(|pattern| Wildcard::new(pattern).matches(name))
}

fn is_known_as_harmless(name: &str, value: &str) -> bool {
    HARMLESS.lock().get(name).is_some_and(|it| it == value)
}

fn remember_as_harmless(name: &str, value: &str) {
    let mut known = HARMLESS.lock();
    if known.len() < MAX_HARMLESS {
        known.insert(name.to_owned(), value.to_owned());
    }
}

/// What a sandboxed command may see of a variable.
fn without_secrets(name: &str, upper_name: &str, value: &str) -> Option<String> {
    if is_secret_name(name) && !value.is_empty() && !is_switch(value) && !is_path(value) {
        return None;
    }
    let secrets = secret::in_variable(name, "", value);
    if !secrets.is_empty() && !STRIPPED_NAMES.iter().any(|part| upper_name.contains(part)) {
        return None;
    }
    let mut stripped = value.to_owned();
    for secret in secrets {
        stripped = stripped.replace(&secret.written(), &secret.lead);
    }
    Some(stripped)
}
