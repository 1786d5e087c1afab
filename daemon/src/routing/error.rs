//! The reasons why no model can be chosen.

use agentd_core::ApiError;
use agentd_llm::ProviderError;
use agentd_protocol::code;

/// Why no model can be chosen. Each message tells the user what to do about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ChoiceError {
    /// The provider's key is not set. A client can supply the key, so a turn can wait for it.
    #[error("{0}")]
    MissingKey(String),
    /// No model is named, and none was found.
    #[error("{0}")]
    NoModel(String),
    /// The model's name or its provider's settings are wrong.
    #[error("{0}")]
    Unknown(String),
}

impl ChoiceError {
    /// Returns the error for a discovery that found nothing, which lists the ways to get a model.
    /// `unset_keys` are the variables that were looked for, and `silent_servers` the local servers
    /// that offered no model.
    pub(super) fn nothing_discovered(unset_keys: &[String], silent_servers: &[String]) -> Self {
        let mut ways = Vec::new();
        if !unset_keys.is_empty() {
            ways.push(format!(
                "set a key in your shell: {}",
                unset_keys.join(", ")
            ));
        }
        if !silent_servers.is_empty() {
            let servers = silent_servers.join(", ");
            ways.push(format!("start a local server with a model: {servers}"));
        }
        ways.extend(OTHER_WAYS_TO_A_MODEL.map(String::from));

        let mut message = "no model is set, and none was found. Do one of these:".to_owned();
        for way in ways {
            message += &format!("\n  - {way}");
        }
        Self::NoModel(message)
    }
}

/// The ways to get a model that do not depend on what discovery tried.
const OTHER_WAYS_TO_A_MODEL: [&str; 4] = [
    "run `agentctl setup`, which stores a key or pulls a local model",
    concat!(
        "name another server in the settings, such as vLLM or a gateway:\n",
        "      agentctl config set providers.box ",
        "'{ api = \"openai-chat\", base_url = \"http://HOST:PORT/v1\" }'\n",
        "      agentctl config set model box/MODEL",
    ),
    "use an agent that you have: `--agent claude`, or `agentctl config set model agent:claude`",
    "run `make run` in agentd's source folder, which installs a small starter model",
];

impl From<ProviderError> for ChoiceError {
    fn from(error: ProviderError) -> Self {
        match error {
            ProviderError::MissingKey { .. } => Self::MissingKey(error.to_string()),
            ProviderError::Unknown { .. } | ProviderError::Invalid { .. } => {
                Self::Unknown(error.to_string())
            }
        }
    }
}

impl From<ChoiceError> for ApiError {
    fn from(error: ChoiceError) -> Self {
        let code = match error {
            ChoiceError::NoModel(_) => code::NO_MODEL,
            ChoiceError::MissingKey(_) | ChoiceError::Unknown(_) => code::SETTINGS,
        };
        Self::new(code, error)
    }
}
