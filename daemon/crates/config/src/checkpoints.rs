//! The `[checkpoints]` settings: how much is saved so that a turn can be undone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Limits on what is saved for undo.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CheckpointSettings {
    /// A project with more files and folders than this is not scanned; only the changes to
    /// files that a call names can be undone.
    pub max_files: u32,
    /// A scan does not save a file larger than this many MiB.
    pub max_file_mib: u32,
    /// A scan saves at most this many MiB, the smallest files first, and never more than half the
    /// quota.
    pub max_project_mib: u32,
    /// The MiB that all checkpoints may take; past it the oldest expire. Only the user's own
    /// settings can set it.
    pub quota_mib: u32,
}

impl Default for CheckpointSettings {
    fn default() -> Self {
        Self {
            max_files: 50_000,
            max_file_mib: 256,
            max_project_mib: 512,
            quota_mib: 2048,
        }
    }
}
