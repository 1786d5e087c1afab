//! The `[permissions]` settings. The rules in its lists are parsed in `rule`.

use std::path::PathBuf;

use agentd_core::ApiError;
use agentd_protocol::session::PermissionMode;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

/// What runs without asking, and what never does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Permissions {
    /// The mode of a session that names none.
    #[serde(deserialize_with = "strict_mode")]
    pub mode: PermissionMode,
    /// Modes that no session may use: `auto`, `acceptEdits` or `bypassPermissions`. The lists of
    /// all files count, also without trust.
    #[serde(deserialize_with = "modes_to_disable")]
    pub disabled_modes: Vec<PermissionMode>,
    /// Whether skills load without their shell commands. Any file can turn this on, and no other
    /// file can turn it off.
    pub disable_skill_commands: bool,
    /// Rules for what runs without asking, such as `Bash(cargo test *)`.
    pub allow: Vec<String>,
    /// Rules for what asks even when a mode or an allow rule covers it.
    pub ask: Vec<String>,
    /// Rules for what never runs, in any mode.
    pub deny: Vec<String>,
    /// Folders that count as part of the workspace: absolute, under `~`, or relative to the
    /// project.
    pub additional_directories: Vec<PathBuf>,
}

impl Permissions {
    /// The mode that applies to a session which is in `mode`.
    pub fn effective(&self, mode: PermissionMode) -> PermissionMode {
        if self.disabled_modes.contains(&mode) {
            PermissionMode::Default
        } else {
            mode
        }
    }

    /// Fails with an error for a client if the mode that it asks for is disabled.
    pub fn permit(&self, asked: Option<PermissionMode>) -> Result<(), ApiError> {
        match asked {
            Some(mode) if self.disabled_modes.contains(&mode) => Err(ApiError::invalid(format!(
                "the mode {mode} is disabled by `permissions.disabled_modes`, or by \
                 `disableBypassPermissionsMode` or `disableAutoMode` in a .claude file"
            ))),
            _ => Ok(()),
        }
    }
}

/// A disabled mode gives way to `default`, so only a mode that allows more can be disabled.
fn modes_to_disable<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<PermissionMode>, D::Error> {
    use PermissionMode::{AcceptEdits, Auto, BypassPermissions};

    let parse = |name: String| match name.parse() {
        Ok(mode @ (AcceptEdits | Auto | BypassPermissions)) => Ok(mode),
        _ => Err(serde::de::Error::custom(format!(
            "{name:?} cannot be disabled: give auto, acceptEdits or bypassPermissions"
        ))),
    };
    Vec::<String>::deserialize(input)?
        .into_iter()
        .map(parse)
        .collect()
}

/// Refuses an unknown mode, which the protocol's type would accept as coming from a later release.
fn strict_mode<'de, D: Deserializer<'de>>(input: D) -> Result<PermissionMode, D::Error> {
    String::deserialize(input)?
        .parse()
        .map_err(serde::de::Error::custom)
}
