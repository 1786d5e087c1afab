//! The `[external_agents.NAME]` settings: other vendors' agents, which speak the Agent Client
//! Protocol.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rule::HostPattern;
use crate::settings::nonzero;

/// For `claude`, `codex`, `gemini` and `opencode`, the lists add to what agentd knows. Paths are
/// absolute, or start with `~/`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExternalAgentSettings {
    /// The program and its arguments. It must speak ACP on its standard input and output.
    pub command: Vec<String>,
    /// The hosts that the agent may connect to, besides `sandbox.hosts`.
    #[schemars(with = "Vec<String>")]
    pub hosts: Vec<HostPattern>,
    /// The names of the secret variables that the agent gets from your environment.
    pub keys: Vec<String>,
    /// Further variables for the agent.
    pub env: BTreeMap<String, String>,
    /// The files and folders of the agent's own settings, which it may read.
    pub settings: Vec<PathBuf>,
    /// The files of the agent's login, which it may read and refresh.
    pub login: Vec<PathBuf>,
    /// Seconds of silence after which the agent is taken to hang. During one of its tool calls,
    /// `commands.max_timeout` is added.
    pub timeout: NonZeroU64,
}

impl Default for ExternalAgentSettings {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            hosts: Vec::new(),
            keys: Vec::new(),
            env: BTreeMap::new(),
            settings: Vec::new(),
            login: Vec::new(),
            timeout: nonzero(600).into(),
        }
    }
}
