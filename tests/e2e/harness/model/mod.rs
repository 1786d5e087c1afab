//! A scripted model server that speaks every API the daemon does, and records what it is sent.

mod dialects;
mod reply;
mod request;
mod script;

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use futures_util::stream;
use parking_lot::Mutex;
use serde_json::json;

use self::dialects::Frame;
pub(crate) use self::reply::*;
pub(crate) use self::request::*;
pub(crate) use self::script::*;
use super::server::Server;
use super::waiting::{Watched, excerpt};

/// Dropping it fails the test if the daemon sent an ill-paired history or the script panicked.
pub(crate) struct Model {
    server: Server,
    shared: Arc<Shared>,
}

struct Shared {
    script: Mutex<Script>,
    record: Watched<Record>,
}

#[derive(Default)]
struct Record {
    requests: Vec<Arc<Request>>,
    forgotten: usize,
    /// Requests to anything but a chat route.
    probes: Vec<Arc<Request>>,
    routes: HashMap<String, Reply>,
    window: Option<usize>,
    hangups: usize,
    faults: Vec<String>,
}

impl Model {
    pub(crate) fn start(script: impl Into<Script>) -> Self {
        let shared = Arc::new(Shared {
            script: Mutex::new(script.into()),
            record: Watched::default(),
        });
        let router = axum::Router::new()
            .fallback(handle)
            .layer(DefaultBodyLimit::disable());
        Self {
            server: Server::start(router.with_state(shared.clone())),
            shared,
        }
    }

    /// `http://127.0.0.1:PORT`
    pub(crate) fn url(&self) -> &str {
        &self.server.url
    }

    /// The settings that make this server a provider.
    pub(crate) fn provider(&self, name: &str, api: Api) -> String {
        let path = if api == Api::Ollama { "" } else { "/v1" };
        format!(
            "providers.{name} = {{ api = '{}', base_url = '{}{path}' }}\n",
            api.name(),
            self.url()
        )
    }

    /// Replaces what is left of the script.
    pub(crate) fn play(&self, script: impl Into<Script>) {
        *self.shared.script.lock() = script.into();
    }

    /// Refuses requests of more tokens than this, at four bytes a token, without spending a reply.
    pub(crate) fn limit(&self, tokens: usize) {
        self.shared
            .record
            .update(|record| record.window = Some(tokens));
    }

    /// Answers a path that is not a chat route; without this, each is a 404. A path that is
    /// given with a query comes first.
    pub(crate) fn route(&self, path: &str, reply: Reply) {
        self.shared
            .record
            .update(|record| record.routes.insert(path.to_owned(), reply));
    }

    /// Describes one loaded model as llama-server and Ollama do. `capabilities` are Ollama's, such
    /// as `tools`.
    pub(crate) fn describe(&self, name: &str, window: usize, capabilities: &[&str]) {
        let caps = json!({"supports_tools": capabilities.contains(&"tools")});
        let info = json!({"general.architecture": "llama", "llama.context_length": window});
        for (path, body) in [
            (
                "/props",
                json!({"default_generation_settings": {"n_ctx": window}, "chat_template_caps": caps}),
            ),
            (
                "/v1/models",
                json!({"object": "list", "data": [{"id": name, "object": "model"}]}),
            ),
            (
                "/api/show",
                json!({"capabilities": capabilities, "model_info": info}),
            ),
            (
                "/api/tags",
                json!({"models": [{"name": name, "model": name}]}),
            ),
            (
                "/api/ps",
                json!({"models": [{"name": name, "model": name, "context_length": window}]}),
            ),
        ] {
            self.route(path, http(200, body));
        }
    }

    /// The chat requests so far, refused ones included.
    pub(crate) fn requests(&self) -> Vec<Arc<Request>> {
        self.shared.record.read(|record| record.requests.clone())
    }

    /// Drops the chat requests so far, which a long run could not hold.
    pub(crate) fn forget(&self) {
        self.shared
            .record
            .update(|record| record.forgotten += std::mem::take(&mut record.requests).len());
    }

    /// The chat request at this position, counted from 0. It waits for one that has not come yet.
    #[track_caller]
    pub(crate) fn request(&self, index: usize) -> Arc<Request> {
        let request = self
            .shared
            .record
            .wait(|record| record.requests.get(index).cloned());
        request
            .ok_or_else(|| format!("timed out waiting for request {index}"))
            .unwrap()
    }

    #[track_caller]
    pub(crate) fn last_request(&self) -> Arc<Request> {
        self.requests().pop().expect("the model was never called")
    }

    /// The requests so far to anything but a chat route.
    pub(crate) fn probes(&self) -> Vec<Arc<Request>> {
        self.shared.record.read(|record| record.probes.clone())
    }

    /// Waits until the daemon has closed a connection while its reply was held or stalled.
    #[track_caller]
    pub(crate) fn wait_hangup(&self) {
        self.shared
            .record
            .wait(|record| (record.hangups > 0).then_some(()))
            .expect("the connection stayed open");
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let faults = self.shared.record.read(|record| record.faults.join("\n"));
        if std::thread::panicking() {
            let ends = self
                .requests()
                .into_iter()
                .map(|request| format!("{:?}", request.messages.last()));
            eprintln!(
                "the last message of each request to the model:\n{}{faults}",
                excerpt(ends)
            );
        } else {
            assert!(faults.is_empty(), "{faults}");
        }
    }
}

async fn handle(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = Arc::new(Request::parse(&uri, headers, &body));
    let (serial, reply) = choose(&shared, &request).await;
    let mut response = Response::builder().status(reply.status);
    let content_type = match request.api {
        _ if reply.status != 200 => "application/json",
        None => "application/json",
        Some(Api::Ollama) => "application/x-ndjson",
        Some(_) => "text/event-stream",
    };
    if !reply
        .headers
        .iter()
        .any(|(name, _)| name.eq_ignore_ascii_case("content-type"))
    {
        response = response.header("content-type", content_type);
    }
    for (name, value) in &reply.headers {
        response = response.header(name, value);
    }
    let mut frames = dialects::encode(&request, serial, &reply)
        .into_iter()
        .peekable();
    if let Some(Frame::Hold(gate)) = frames.next_if(|frame| matches!(frame, Frame::Hold(_))) {
        hold(&shared, &gate).await;
    }
    let body = stream::unfold((frames, shared), |(mut frames, shared)| async move {
        loop {
            match frames.next()? {
                Frame::Data(data) => return Some((Ok(data), (frames, shared))),
                Frame::Hold(gate) => hold(&shared, &gate).await,
                Frame::Reset => {
                    // Lets the server flush what came before.
                    tokio::task::yield_now().await;
                    return Some((
                        Err(std::io::Error::other("scripted reset")),
                        (frames, shared),
                    ));
                }
            }
        }
    });
    response.body(Body::from_stream(body)).unwrap()
}

/// Records the request, and returns its number with the reply to it.
async fn choose(shared: &Arc<Shared>, request: &Arc<Request>) -> (usize, Reply) {
    let Some(api) = request.api else {
        return shared.record.update(|record| {
            record.probes.push(request.clone());
            (
                0,
                record
                    .routes
                    .get(&format!("{}?{}", request.path, request.query))
                    .or(record.routes.get(&request.path))
                    .cloned()
                    .unwrap_or_else(|| http_error(404, "no such route")),
            )
        });
    };
    let (serial, window) = shared.record.update(|record| {
        record.requests.push(request.clone());
        (record.forgotten + record.requests.len(), record.window)
    });
    let reply = if let Err(fault) = request.check_pairing() {
        Err(fault)
    } else if let Some(window) = window.filter(|window| request.tokens() > *window) {
        Ok(http(400, dialects::overflow(api, request.tokens(), window)))
    } else {
        let (shared, request) = (shared.clone(), request.clone());
        tokio::task::spawn_blocking(move || shared.script.lock().reply(&request))
            .await
            .map_err(|panic| panic.to_string())
    };
    let refuse = |fault: String| {
        shared.record.update(|record| {
            record
                .faults
                .push(format!("request {}: {fault}", serial - 1))
        });
        http_error(400, &fault)
    };
    (serial, reply.unwrap_or_else(refuse))
}

/// Waits at a gate. The server drops this future if the client goes away first, which counts as a
/// hang-up.
async fn hold(shared: &Shared, gate: &Gate) {
    struct Waiting<'a>(Option<&'a Shared>);
    impl Drop for Waiting<'_> {
        fn drop(&mut self) {
            if let Some(shared) = self.0 {
                shared.record.update(|record| record.hangups += 1);
            }
        }
    }
    let mut waiting = Waiting(Some(shared));
    gate.pass().await;
    waiting.0.take();
}
