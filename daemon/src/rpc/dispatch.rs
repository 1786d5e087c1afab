//! Answers the JSON-RPC requests of one connection, whichever transport carries them.
//!
//! This module reads the envelope of a request itself and hands only the params to jsonrpsee, which
//! does not accept every valid id.

use std::sync::atomic::{AtomicUsize, Ordering};

use agentd_protocol::{MAX_REQUEST_BYTES, code};
use agentd_text::head;
use jsonrpsee::core::id_providers::RandomStringIdProvider;
use jsonrpsee::core::server::{
    BoundedSubscriptions, ConnectionId, Extensions, MethodCallback, MethodResponse, MethodSink,
    Methods, SubscriptionMethod, SubscriptionState,
};
use jsonrpsee::types::error::OVERSIZED_RESPONSE_CODE;
use jsonrpsee::types::{Id, Params};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::access::Caller;

/// The most subscriptions that one connection may have open.
const MAX_SUBSCRIPTIONS: u32 = 2048;
/// The most requests in one batch.
const MAX_BATCH_REQUESTS: usize = 64;
/// The size limit of one response, in bytes.
const MAX_RESPONSE_BYTES: usize = 256 << 20;
/// The length of a subscription's id, in characters.
const SUBSCRIPTION_ID_LENGTH: usize = 16;

pub(super) struct Connection {
    methods: Methods,
    caller: Caller,
    id: ConnectionId,
    /// Where responses and notifications are written. A POST has no sink: it gets one response, and
    /// cannot subscribe.
    sink: Option<MethodSink>,
    subscriptions: BoundedSubscriptions,
}

#[derive(Deserialize)]
struct Request<'a> {
    jsonrpc: String,
    /// The id as it came, to be echoed. A notification has none, and gets no response.
    #[serde(default, borrow, deserialize_with = "present")]
    id: Option<&'a RawValue>,
    method: String,
    #[serde(default, borrow)]
    params: Option<&'a RawValue>,
}

/// Whether a request came by itself or in a batch.
#[derive(PartialEq)]
enum Framing {
    Single,
    Batch,
}

impl Connection {
    /// Responses and notifications go to `outgoing`. Closing its receiver ends the subscriptions.
    pub(super) fn new(
        methods: Methods,
        caller: Caller,
        outgoing: Option<mpsc::Sender<Box<RawValue>>>,
    ) -> Self {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        Self {
            methods,
            caller,
            id: ConnectionId(NEXT_ID.fetch_add(1, Ordering::Relaxed)),
            sink: outgoing.map(MethodSink::new),
            subscriptions: BoundedSubscriptions::new(MAX_SUBSCRIPTIONS),
        }
    }

    /// Runs a request or a batch, and sends its response.
    pub(super) async fn answer(&self, text: &[u8]) {
        if let Some(response) = self.respond(text).await {
            self.send(response).await;
        }
    }

    /// Runs a request or a batch, and returns its response if there is one to send.
    pub(super) async fn respond(&self, text: &[u8]) -> Option<String> {
        let byte_order_mark = "\u{feff}".as_bytes();
        let text = text.strip_prefix(byte_order_mark).unwrap_or(text);
        match serde_json::from_slice::<&RawValue>(text) {
            Ok(json) if json.get().starts_with('[') => self.run_batch(json).await,
            Ok(json) => self.run_request(json, Framing::Single).await,
            Err(error) => {
                let message = format!("not JSON: {error}; send one JSON text a line");
                Some(refusal("null", code::PARSE_ERROR, &message))
            }
        }
    }

    /// Queues a response for the client. If the client has left, the response is dropped.
    pub(super) async fn send(&self, response: String) {
        if let Some(sink) = &self.sink
            && let Ok(json) = RawValue::from_string(response)
        {
            _ = sink.send(json).await;
        }
    }

    /// Runs the requests of a batch one after another.
    async fn run_batch(&self, json: &RawValue) -> Option<String> {
        let requests: Vec<&RawValue> = serde_json::from_str(json.get()).unwrap_or_default();
        if requests.is_empty() || requests.len() > MAX_BATCH_REQUESTS {
            let message = format!("a batch holds 1 to {MAX_BATCH_REQUESTS} requests");
            return Some(refusal("null", code::INVALID_REQUEST, &message));
        }

        let mut responses = Vec::new();
        for request in requests {
            if let Some(response) = self.run_request(request, Framing::Batch).await {
                responses.push(response);
            }
        }
        (!responses.is_empty()).then(|| format!("[{}]", responses.join(",")))
    }

    /// Runs one request. Returns `None` when there is nothing to send: the request was a
    /// notification, or a subscription, which sends its own response.
    async fn run_request(&self, json: &RawValue, framing: Framing) -> Option<String> {
        let Some(request) = Request::parse(json) else {
            return Some(not_a_request(json));
        };
        let Some(callback) = self.methods.method(&request.method) else {
            let name = head(&request.method, 80);
            let message = format!("there is no method {name:?}; rpc.discover lists them");
            return request.refuse(code::METHOD_NOT_FOUND, &message);
        };
        let params_json = request.params.map(RawValue::get);
        if let Err(error) = self.caller.check(&request.method, params_json) {
            return request.refuse(error.code, &error.message);
        }

        let params = request.params();
        let limit = MAX_RESPONSE_BYTES;
        let mut extensions = Extensions::new();
        extensions.insert(self.caller.clone());
        let response = match callback {
            MethodCallback::Sync(serve) => serve(Id::Null, params, limit, extensions),
            MethodCallback::Async(serve) => {
                serve(Id::Null, params.into_owned(), self.id, limit, extensions).await
            }
            MethodCallback::Unsubscription(serve) => {
                serve(Id::Null, params, self.id, limit, extensions)
            }
            MethodCallback::Subscription(serve) => {
                return self.subscribe(&request, serve, framing).await;
            }
        };

        if response.as_error_code() == Some(OVERSIZED_RESPONSE_CODE) {
            let mebibytes = limit >> 20;
            let message = format!("the response is larger than the limit of {mebibytes} MiB");
            return request.refuse(code::TOO_LARGE, &message);
        }
        Some(with_id(&response, request.id?.get()))
    }

    /// Opens a subscription. jsonrpsee sends the response itself, so that it precedes the first
    /// item. That needs an id that jsonrpsee accepts, and cannot be part of a batch's response.
    async fn subscribe(
        &self,
        request: &Request<'_>,
        serve: &SubscriptionMethod<'_>,
        framing: Framing,
    ) -> Option<String> {
        let Some(sink) = self.sink.clone() else {
            let message = "a POST cannot subscribe: open a WebSocket, or poll session/events";
            return request.refuse(code::INVALID_REQUEST, message);
        };
        let id = match serde_json::from_str::<Id<'_>>(request.id?.get()) {
            Ok(id) if framing == Framing::Single => id,
            _ => {
                let message = "subscribe outside a batch, with a string or a whole number as id";
                return request.refuse(code::INVALID_REQUEST, message);
            }
        };
        let Some(subscription_permit) = self.subscriptions.acquire() else {
            let message = format!("a connection holds at most {MAX_SUBSCRIPTIONS} subscriptions");
            return request.refuse(code::TOO_LARGE, &message);
        };

        let state = SubscriptionState {
            conn_id: self.id,
            id_provider: &RandomStringIdProvider::new(SUBSCRIPTION_ID_LENGTH),
            subscription_permit,
        };
        let response = serve(id, request.params(), sink, state, Extensions::new()).await;
        let is_sent = response.is_subscription();
        (!is_sent).then(|| response.as_json().get().to_owned())
    }
}

impl<'a> Request<'a> {
    /// Returns `None` if the JSON is no request of JSON-RPC 2.0.
    fn parse(json: &'a RawValue) -> Option<Self> {
        // serde would also read an array as a struct.
        if !json.get().starts_with('{') {
            return None;
        }
        let request: Self = serde_json::from_str(json.get()).ok()?;

        // An id may not be an object, an array, `true` or `false`.
        let is_wrong_id = |id: &RawValue| id.get().starts_with(['{', '[', 't', 'f']);
        let is_valid = request.jsonrpc == "2.0" && !request.id.is_some_and(is_wrong_id);
        is_valid.then_some(request)
    }

    fn params(&self) -> Params<'a> {
        Params::new(self.params.map(RawValue::get))
    }

    /// Returns an error response, unless the request is a notification.
    fn refuse(&self, code: i32, message: &str) -> Option<String> {
        Some(refusal(self.id?.get(), code, message))
    }
}

/// Reads a member that is present as `Some`, even if it is `null`.
fn present<'de, D: Deserializer<'de>>(input: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(input).map(Some)
}

/// Returns the response to JSON that is no request, under its id if it has a usable one.
fn not_a_request(json: &RawValue) -> String {
    let value: Value = serde_json::from_str(json.get()).unwrap_or_default();
    let id = match &value["id"] {
        id @ (Value::String(_) | Value::Number(_)) => id.to_string(),
        _ => "null".to_owned(),
    };
    let message = r#"not a request: send {"jsonrpc":"2.0","id":1,"method":"…","params":{…}}"#;
    refusal(&id, code::INVALID_REQUEST, message)
}

/// Returns the response to a request that was too large to be read.
pub(super) fn too_large() -> String {
    let mebibytes = MAX_REQUEST_BYTES >> 20;
    let message = format!("the request is larger than the limit of {mebibytes} MiB");
    refusal("null", code::TOO_LARGE, &message)
}

/// Returns an error response. `id` is the request's id as JSON text.
pub(super) fn refusal(id: &str, code: i32, message: &str) -> String {
    let error = json!({ "code": code, "message": message });
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

/// Returns a method's response under the request's own id, which jsonrpsee was not given.
fn with_id(response: &MethodResponse, id: &str) -> String {
    #[derive(Deserialize)]
    struct Payload<'a> {
        #[serde(default, borrow, deserialize_with = "present")]
        result: Option<&'a RawValue>,
        #[serde(default, borrow)]
        error: Option<&'a RawValue>,
    }

    let (member, value) = match serde_json::from_str(response.as_json().get()) {
        Ok(Payload {
            result: Some(result),
            ..
        }) => ("result", result),
        Ok(Payload {
            error: Some(error), ..
        }) => ("error", error),
        _ => {
            return refusal(
                id,
                code::FAILED,
                "internal error: the method gave no response",
            );
        }
    };
    format!(r#"{{"jsonrpc":"2.0","id":{id},"{member}":{value}}}"#)
}
