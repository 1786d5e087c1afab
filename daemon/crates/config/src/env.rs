//! The `[env]` settings: variables for the commands, hooks and MCP servers of sessions.
//!
//! They never choose the model's provider or its key. A project's `OPENAI_API_KEY` is meant for its
//! own code, and must not send the conversation somewhere else.

use agentd_protocol::Env;
use agentd_protocol::config::Severity;
use serde_json::{Map, Value};

use crate::Settings;
use crate::locate::Finding;

const KEY: &str = "env";
/// How the names start of the variables that configure an agent or its provider, and not a command.
const AGENTS_OWN: [&str; 15] = [
    "AGENTD_",
    "ANTHROPIC_",
    "BASH_DEFAULT_TIMEOUT_MS",
    "BASH_MAX_",
    "CLAUDE_AUTOCOMPACT_",
    "CLAUDE_BASH_",
    "CLAUDE_CODE_",
    "DISABLE_AUTO_COMPACT",
    "ENABLE_TOOL_SEARCH",
    "MAX_MCP_OUTPUT_TOKENS",
    "MAX_THINKING_TOKENS",
    "MCP_TIMEOUT",
    "MCP_TOOL_TIMEOUT",
    "OLLAMA_HOST",
    "OPENAI_BASE_URL",
];

impl Settings {
    /// Lays the settings' variables over a client's.
    pub fn add_env_to(&self, env: &mut Env) {
        let keys = self.key_variables();
        for (name, value) in self.env.iter().filter(|(name, _)| !keys.contains(*name)) {
            let value = if name.ends_with("PATH") {
                expand_search_path(name, value, env)
            } else {
                value.clone()
            };
            env.insert(name.clone(), value);
        }
    }
}

/// Taken as it is, a `PATH` of `bin:$PATH` would leave commands without their programs. No other
/// variable is expanded, because that could copy a secret to a harmless name.
fn expand_search_path(name: &str, value: &str, env: &Env) -> String {
    let mut value = value.to_owned();
    for variable in [name, "HOME"] {
        let present = env.get(variable).map_or("", String::as_str);
        value = value
            .replace(&format!("${{{variable}}}"), present)
            .replace(&format!("${variable}"), present);
    }
    value
}

/// Turns a file's numbers and switches into text, and takes out the variables that cannot be set.
pub(crate) fn check(file: &mut Map<String, Value>, findings: &mut Vec<Finding>) {
    let Some(Value::Object(variables)) = file.get_mut(KEY) else {
        return;
    };
    let keys = Settings::default().key_variables();
    variables.retain(|name, value| {
        if value.is_number() || value.is_boolean() {
            *value = value.to_string().into();
        }
        let path = [KEY, name.as_str()];
        let is_agents_own = AGENTS_OWN.iter().any(|start| name.starts_with(start));
        if is_agents_own || keys.contains(name) || name == "HOME" {
            let message = "agentd does not take this variable from a settings file";
            findings.push(Finding::new(Severity::Note, path, message).unsupported(true));
            return false;
        }

        let is_text = value.as_str().is_some_and(|text| !text.contains('\0'));
        let is_valid = is_text && !name.is_empty() && !name.contains(['=', '\0']);
        if !is_valid {
            let message = "this cannot be an environment variable, and is ignored";
            findings.push(Finding::new(Severity::Warning, path, message));
        }
        is_valid
    });
}
