//! The `[commands]` and `[sandbox]` settings: the model's commands, and what they can reach.

use std::num::NonZeroU64;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rule::HostPattern;
use crate::settings::nonzero;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CommandSettings {
    /// Seconds after which a command is ended, unless the model asks for another limit.
    pub timeout: NonZeroU64,
    /// The most seconds that the model may ask for.
    pub max_timeout: NonZeroU64,
    /// Secret variables that sandboxed commands get, such as `NPM_TOKEN` or `AWS_*`. A provider's key
    /// must be named in full, and is otherwise kept from every command.
    pub keep_keys: Vec<String>,
}

/// Paths may start with `~/`. Relative ones start at the project's root.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SandboxSettings {
    /// Whether every command gets the host's network.
    pub network: bool,
    /// The hosts that commands may connect to, such as `example.com` or `*.example.com`. A loopback
    /// address with a port, such as `127.0.0.1:5432`, brings that port into the sandbox.
    #[schemars(with = "Vec<String>")]
    pub hosts: Vec<HostPattern>,
    /// Files and folders that commands may write, besides the workspace.
    pub writable: Vec<PathBuf>,
    /// Files and folders that commands may read although the sandbox would hide them.
    pub readable: Vec<PathBuf>,
    /// More files and folders to hide from commands.
    pub hidden: Vec<PathBuf>,
}

impl Default for CommandSettings {
    fn default() -> Self {
        Self {
            timeout: nonzero(120).into(),
            max_timeout: nonzero(3600).into(),
            keep_keys: Vec::new(),
        }
    }
}
