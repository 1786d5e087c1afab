//! The conversation as a model sees it, in no provider's form.

use std::sync::{Arc, OnceLock};

use agentd_protocol::id::CallId;
use agentd_protocol::message::{StopReason, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// A prompt, or a notice from the daemon. Several may follow each other, or follow results.
    User {
        text: String,
        images: Vec<Image>,
    },
    Assistant(Reply),
    /// Results follow their reply in the order of its calls.
    Result(ToolResult),
}

/// One whole reply of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// `provider/model`.
    pub model: String,
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    pub stop: StopReason,
    pub usage: Usage,
    pub replay: Option<Replay>,
    /// What the user should hear about this reply, such as a prompt that the server cut.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// The server has dropped much of the request, and answered as if all were well.
    #[serde(skip)]
    pub request_was_cut: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique in its session.
    pub id: CallId,
    pub name: String,
    /// An empty object when there is a `fault`.
    pub arguments: Value,
    pub fault: Option<CallFault>,
}

/// Why a call must not run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CallFault {
    /// The output limit cut its arguments.
    Cut,
    /// Its arguments are no JSON object; the text says why.
    Malformed(String),
}

/// What a provider wants back in later requests, such as signed thinking. Only `llm` looks inside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    /// Who may be sent these items.
    pub origin: String,
    pub items: Value,
    /// A trim or a compaction has changed the messages before this reply, which voids signatures
    /// over them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prefix_changed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: CallId,
    pub name: String,
    pub text: String,
    pub images: Vec<Image>,
    pub failed: bool,
}

/// An image. The log holds its hash; the data is a blob that is loaded before a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub media_type: String,
    pub blob: String,
    #[serde(skip)]
    base64: Arc<OnceLock<String>>,
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User {
            text: text.into(),
            images: Vec::new(),
        }
    }

    pub fn images(&self) -> &[Image] {
        match self {
            Self::User { images, .. } | Self::Result(ToolResult { images, .. }) => images,
            Self::Assistant(_) => &[],
        }
    }
}

impl Image {
    pub fn new(media_type: impl Into<String>, base64: String) -> Self {
        Self {
            media_type: media_type.into(),
            blob: blob_name(base64.as_bytes()),
            base64: Arc::new(base64.into()),
        }
    }

    /// The type of an image that every provider takes, by its first bytes.
    pub fn media_type_of(bytes: &[u8]) -> Option<&'static str> {
        match bytes {
            [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
            [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
            [
                b'R',
                b'I',
                b'F',
                b'F',
                _,
                _,
                _,
                _,
                b'W',
                b'E',
                b'B',
                b'P',
                ..,
            ] => Some("image/webp"),
            _ => None,
        }
    }

    /// Empty until it is loaded.
    pub fn base64(&self) -> &str {
        self.base64.get().map_or("", String::as_str)
    }

    pub fn load(&self, base64: String) {
        self.base64.get_or_init(|| base64);
    }
}

/// The name under which these bytes are stored.
pub fn blob_name(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].to_owned()
}
