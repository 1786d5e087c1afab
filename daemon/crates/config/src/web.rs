//! The `[web]` settings, for the tools that fetch pages and search.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::settings::nonzero;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WebSettings {
    /// Seconds that one fetch may take, with all its redirects.
    pub timeout: NonZeroU32,
    /// How many bytes of a page are downloaded.
    pub max_bytes: usize,
    /// The model whose provider runs `web_search`. By default, the session's model.
    pub search_model: Option<String>,
}

impl Default for WebSettings {
    fn default() -> Self {
        Self {
            timeout: nonzero(30),
            max_bytes: 5 << 20,
            search_model: None,
        }
    }
}
