//! The `[web]` settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct WebSettings {
    /// Seconds that one fetch may take, with all its redirects.
    pub(crate) timeout: u32,
    /// How many bytes of a page are downloaded.
    pub(crate) max_bytes: usize,
}

impl Default for WebSettings {
    fn default() -> Self {
        Self { timeout: 30, max_bytes: 5 << 20 }
    }
}
