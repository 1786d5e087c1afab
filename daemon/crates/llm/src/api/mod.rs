//! The four APIs. Each has a pure `encode` for its request, and a pure `decode` for one event of
//! its stream.

mod anthropic;
mod chat;
mod ollama;
mod responses;

use std::fmt;

use agentd_config::models::Api;
use agentd_core::Image;
use agentd_protocol::session::Effort;
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use url::Url;

use super::CacheLifetime;
use super::adaptations::{Adaptations, BLOCK_CACHE_LIFETIME, CACHE_LIFETIME, Quirk};
use super::draft::Draft;
use super::effort::Level;
use super::error::{ErrorKind, LlmError};
use super::history::Turn;
use super::model::Model;
use super::provider::Provider;
use super::schema::Tool;

/// The value with which the setting `body` removes a field, since TOML has no null.
const OMIT: &str = "<omit>";

/// A request that is ready for any API.
#[derive(Clone, Copy)]
pub(super) struct Outgoing<'a> {
    pub(super) model: &'a Model,
    pub(super) system: &'a str,
    pub(super) tools: &'a [Tool<'a>],
    pub(super) turns: &'a [Turn<'a>],
    pub(super) effort: Option<Effort>,
    pub(super) cache_key: &'a str,
    pub(super) cache_lifetime: CacheLifetime,
    pub(super) adaptations: &'a Adaptations,
    pub(super) max_output: u32,
    pub(super) output_schema: Option<&'a Value>,
}

/// Returns the URL to which a provider's chat requests are posted.
pub(super) fn url(provider: &Provider) -> Url {
    match provider.api {
        Api::Anthropic => provider.route("messages"),
        Api::OpenaiResponses => provider.route("responses"),
        Api::OpenaiChat => provider.route("chat/completions"),
        Api::Ollama => provider.root_route("api/chat"),
    }
}

/// Returns the request's body in the form of its provider's API.
pub(super) fn encode(request: &Outgoing) -> Result<Vec<u8>, LlmError> {
    let encoded = match request.model.provider.api {
        Api::Anthropic => anthropic::encode(request),
        Api::OpenaiResponses => responses::encode(request),
        Api::OpenaiChat => chat::encode(request),
        Api::Ollama => ollama::encode(request),
    };
    encoded.map_err(|error| LlmError::new(ErrorKind::Rejected, error.to_string()))
}

/// Adds the data of one event to the draft.
pub(super) fn decode(api: Api, data: &str, draft: &mut Draft) -> Result<(), LlmError> {
    if data == "[DONE]" {
        // The other APIs end with an event of their own, and without that event a reply is cut.
        draft.done = api == Api::OpenaiChat;
        return Ok(());
    }
    match api {
        Api::Anthropic => anthropic::decode(parse(data)?, draft),
        Api::OpenaiResponses => responses::decode(parse(data)?, draft),
        Api::OpenaiChat => chat::decode(parse(data)?, draft),
        Api::Ollama => ollama::decode(parse(data)?, draft),
    }
}

impl Outgoing<'_> {
    /// Returns the level of effort to ask for, if the request has one and the model takes any.
    fn level(&self) -> Option<Level> {
        let effort = self.model.asked_effort(self.effort)?;
        self.adaptations.level(self.model, effort)
    }

    fn has(&self, quirk: Quirk) -> bool {
        self.adaptations.has(quirk, self.model)
    }

    /// Whether the mark for Anthropic's cache asks that the history be kept for an hour.
    pub(super) fn caches_for_an_hour(&self) -> bool {
        self.cache_mark(self.cache_lifetime).get("ttl").is_some()
    }

    /// Returns the mark that has Anthropic's models cache all that comes before it.
    fn cache_mark(&self, lifetime: CacheLifetime) -> Value {
        let is_refused =
            self.adaptations.omits(CACHE_LIFETIME) || self.adaptations.omits(BLOCK_CACHE_LIFETIME);
        if lifetime == CacheLifetime::Hour && !is_refused {
            serde_json::json!({"type": "ephemeral", "ttl": "1h"})
        } else {
            serde_json::json!({"type": "ephemeral"})
        }
    }

    /// Serialises a body: `fields` with the settings' `body` laid over them, and then the history,
    /// which is large and so is never copied into a `Value`. A field that is null is left out, and so
    /// is one that the server has refused.
    fn body(
        &self,
        fields: Value,
        history_name: &str,
        history: impl Serialize,
    ) -> serde_json::Result<Vec<u8>> {
        use serde::ser::SerializeMap;
        let mut all = Map::from_iter([
            ("model".into(), self.model.id.as_str().into()),
            ("stream".into(), true.into()),
        ]);
        if let Value::Object(fields) = fields {
            all.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
        }
        for path in &self.adaptations.omitted {
            remove(&mut all, path);
        }
        overlay_settings(&mut all, &self.model.body);

        let mut serializer = serde_json::Serializer::new(Vec::with_capacity(16 << 10));
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in &all {
            map.serialize_entry(name, value)?;
        }
        map.serialize_entry(history_name, &history)?;
        map.end()?;
        Ok(serializer.into_inner())
    }

    /// Returns the tools in an API's form, or null if there are none.
    fn tools(&self, form: impl Fn(&Tool) -> Value) -> Value {
        if self.tools.is_empty() {
            Value::Null
        } else {
            self.tools.iter().map(form).collect()
        }
    }
}

/// Merges the settings' `body` into `fields`, recursively.
fn overlay_settings(fields: &mut Map<String, Value>, settings: &Map<String, Value>) {
    for (name, value) in settings {
        match value {
            _ if value.is_null() || value == OMIT => remove_key(fields, name),
            Value::Object(more) => {
                let mut inner = match fields.get_mut(name).map(Value::take) {
                    Some(Value::Object(inner)) => inner,
                    _ => Map::new(),
                };
                overlay_settings(&mut inner, more);
                // An object from which all was removed goes too.
                if inner.is_empty() && !more.is_empty() {
                    remove_key(fields, name);
                } else {
                    fields.insert(name.clone(), inner.into());
                }
            }
            _ => {
                fields.insert(name.clone(), value.clone());
            }
        }
    }
}

/// Removes the field at a path such as `reasoning.summary`, and any object that this leaves empty.
fn remove(fields: &mut Map<String, Value>, path: &str) {
    let Some((name, rest)) = path.split_once('.') else {
        return remove_key(fields, path);
    };
    if let Some(Value::Object(inner)) = fields.get_mut(name) {
        remove(inner, rest);
        if inner.is_empty() {
            remove_key(fields, name);
        }
    }
}

/// Keeps the order of the other fields, which `Map::remove` may not.
fn remove_key(fields: &mut Map<String, Value>, name: &str) {
    fields.retain(|key, _| key != name);
}

/// Returns a tool in the form of Chat Completions, which Ollama shares.
fn function(tool: &Tool) -> Value {
    let function = serde_json::json!({
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.schema,
    });
    Map::from_iter([
        ("type".into(), "function".into()),
        ("function".into(), function),
    ])
    .into()
}

fn parse<T: DeserializeOwned>(data: &str) -> Result<T, LlmError> {
    serde_json::from_str(data)
        .map_err(|error| LlmError::new(ErrorKind::Cut, format!("an event is unreadable: {error}")))
}

/// Reads a string, or "" for anything else. Servers differ on whether an empty field is absent,
/// null or blank.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Reads a token count. It is capped so that sums of counts cannot overflow.
pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default().min(u32::MAX.into())
}

/// Returns a call's arguments as JSON text. Some servers send the object itself.
fn arguments(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Serialises as the string that its value displays as, without building that string.
struct Displayed<T>(T);

impl<T: fmt::Display> Serialize for Displayed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// Displays an image as a `data:` URL.
struct DataUrl<'a>(&'a Image);

impl fmt::Display for DataUrl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "data:{};base64,{}", self.0.media_type, self.0.base64())
    }
}
