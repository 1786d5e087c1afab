//! The `[notify]` settings, for the notices that the daemon posts.

use agentd_protocol::notify::NoticeFormat;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

pub(crate) const KEY: &str = "notify";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NotifySettings {
    /// An ntfy topic or a Slack-style webhook, to which notices are posted. It is kept secret.
    pub url: Option<String>,
    /// What the URL takes. By default, it is `ntfy` if the URL's path is only a topic, and `slack`
    /// otherwise.
    #[serde(deserialize_with = "known_format")]
    pub format: Option<NoticeFormat>,
    /// Seconds that a notice waits if you may be watching its turn. It is dropped if you act
    /// meanwhile, and a shorter turn ends without one.
    pub attended_delay: u32,
}

impl Default for NotifySettings {
    fn default() -> Self {
        Self {
            url: None,
            format: None,
            attended_delay: 60,
        }
    }
}

fn known_format<'de, D: Deserializer<'de>>(input: D) -> Result<Option<NoticeFormat>, D::Error> {
    let name = Option::<String>::deserialize(input)?;
    let format = name.map(|name| name.parse::<NoticeFormat>());
    format.transpose().map_err(D::Error::custom)
}
