//! All settings, typed. Each section's `Default` is the one source of its defaults.
//!
//! The doc comments of the sections and their fields are published: `describe` turns them into the
//! schema, the sample file and the reference.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::agents::{AgentSettings, WorktreeSettings};
use crate::checkpoints::CheckpointSettings;
use crate::commands::{CommandSettings, SandboxSettings};
use crate::context::{ContextSettings, MemorySettings, PromptSettings};
use crate::external_agents::ExternalAgentSettings;
use crate::hooks::HookSettings;
use crate::http::HttpSettings;
use crate::index::IndexSettings;
use crate::keys::StoredKeys;
use crate::mcp::McpSettings;
use crate::models::{Discover, ModelSettings, ProviderSettings};
use crate::notify::NotifySettings;
use crate::permissions::Permissions;
use crate::tasks::TaskSettings;
use crate::turns::{BudgetSettings, PhaseSettings, RoutingSettings, ValidateSettings};
use crate::version::Version;
use crate::web::WebSettings;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The version of the file's format. A file of a later version is refused.
    pub config_version: Version,
    /// The keys in the keys file, which no settings file can set.
    #[serde(skip)]
    pub stored_keys: StoredKeys,
    /// The model, as `provider/model`. Without it, agentd chooses by the API keys and local servers
    /// that it finds.
    pub model: Option<String>,
    pub permissions: Permissions,
    pub sandbox: SandboxSettings,
    pub commands: CommandSettings,
    /// Variables for commands, hooks and MCP servers, which win over the client's.
    pub env: BTreeMap<String, String>,
    /// Commands that run at fixed points of a session, by event.
    pub hooks: HookSettings,
    pub mcp: McpSettings,
    pub web: WebSettings,
    /// The HTTP transport. It is read when the daemon starts, and never from a project.
    pub http: HttpSettings,
    /// Notices for when you are needed or work ends. They are never set by a project.
    pub notify: NotifySettings,
    /// The providers that are tried, in order, when no model is set.
    pub discover: Discover,
    /// Servers that run models, by name.
    pub providers: BTreeMap<String, ProviderSettings>,
    /// What is known of single models, by `provider/model`.
    pub models: BTreeMap<String, ModelSettings>,
    pub routing: RoutingSettings,
    pub phases: PhaseSettings,
    pub validate: ValidateSettings,
    pub budget: BudgetSettings,
    pub prompt: PromptSettings,
    pub context: ContextSettings,
    pub memory: MemorySettings,
    pub index: IndexSettings,
    pub checkpoints: CheckpointSettings,
    pub agents: AgentSettings,
    /// Other vendors' agents, by name.
    pub external_agents: BTreeMap<String, ExternalAgentSettings>,
    pub worktrees: WorktreeSettings,
    pub tasks: TaskSettings,
}

/// Turns a default that is written as a literal into its type.
pub(crate) fn nonzero(number: u32) -> NonZeroU32 {
    NonZeroU32::new(number).expect("the default is not zero")
}

/// Reads a blank command as no command, so that a later file can turn an earlier file's off.
pub(crate) fn optional_command<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<String>, D::Error> {
    let command = Option::<String>::deserialize(input)?;
    Ok(command.filter(|command| !command.trim().is_empty()))
}
