//! The `[prompt]`, `[context]` and `[memory]` settings: what the model is given.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PromptSettings {
    /// Replaces the base prompt.
    pub base: Option<String>,
    /// Follows the base prompt.
    pub append: Option<String>,
    /// Globs for the absolute paths of instruction files that the model is not given.
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ContextSettings {
    /// The most bytes of one tool result that a model is given; less in a small window.
    pub result_bytes: usize,
    /// The model that writes summaries. Without it, the session's model writes them.
    pub summary_model: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MemorySettings {
    /// When a session ends, have its model save what is worth remembering. It costs a few model
    /// calls.
    pub extract: bool,
}

impl Default for ContextSettings {
    fn default() -> Self {
        Self {
            result_bytes: 30_000,
            summary_model: None,
        }
    }
}
