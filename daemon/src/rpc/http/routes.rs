//! The paths that are served, and the headers of every response.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agentd_config::Config;
use agentd_protocol::{MAX_REQUEST_BYTES, code};
use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::{CACHE_CONTROL, CONNECTION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use jsonrpsee::core::server::Methods;
use tokio_util::sync::CancellationToken;
use tower_http::timeout::RequestBodyTimeoutLayer;
use tower_http::validate_request::ValidateRequestHeaderLayer;

use super::guard::{Authenticated, MetricsReader, RequireKnownSite};
use super::limiter::Slot;
use super::{files, login, websocket};
use crate::access::Access;
use crate::rpc::dispatch::{self, Connection};
use crate::rpc::metrics::Metrics;

/// How long a client may take to send a request's headers, or pause within its body.
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// The size limit of the body of a request that needs no token, in bytes.
const MAX_LOGIN_BYTES: usize = 4 << 10;

type Header = [(HeaderName, &'static str); 1];

const JSON: Header = [(CONTENT_TYPE, "application/json")];
const OPEN_METRICS: Header = [(
    CONTENT_TYPE,
    "application/openmetrics-text; version=1.0.0; charset=utf-8",
)];
/// Every response that needs no token has this header, so that such a peer keeps no connection.
pub(super) const CLOSE: Header = [(CONNECTION, "close")];

/// With these, a browser runs and loads only the page's own files, makes no markup of a string, and
/// lets no other site frame the page or read a response.
const BROWSER_HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
         font-src 'self'; connect-src 'self'; manifest-src 'self'; worker-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, a browser would send the page's own POSTs with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-dns-prefetch-control", "off"),
    ("x-frame-options", "DENY"),
];

/// What the handlers of an open port share.
pub(super) struct Server {
    pub(super) config: Config,
    pub(super) access: Access,
    pub(super) methods: Methods,
    pub(super) metrics: Arc<OnceLock<Metrics>>,
    /// The token that opens every path.
    pub(super) token: String,
    /// The token that opens only `/metrics`.
    pub(super) metrics_token: String,
    /// Cancelled when the port is closed.
    pub(super) closing: CancellationToken,
}

impl Server {
    pub(super) fn into_routes(self) -> Router {
        let require_known_site = RequireKnownSite(self.config.clone());
        let login_routes = Router::new()
            .route("/login", post(login::log_in))
            .route("/login/check", post(login::check))
            .layer(DefaultBodyLimit::max(MAX_LOGIN_BYTES))
            .layer(map_response(|response: Response| async {
                (CLOSE, response)
            }));

        Router::new()
            .route("/rpc", get(websocket::upgrade).post(post_rpc))
            .route("/metrics", get(get_metrics))
            .route("/healthz", get(|| async { (CLOSE, "ok\n") }))
            .merge(login_routes)
            .method_not_allowed_fallback(|| async { (StatusCode::METHOD_NOT_ALLOWED, CLOSE) })
            .fallback(get_file)
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .layer(RequestBodyTimeoutLayer::new(READ_TIMEOUT))
            .layer(ValidateRequestHeaderLayer::custom(require_known_site))
            .layer(map_response(add_browser_headers))
            .with_state(Arc::new(self))
    }
}

async fn add_browser_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    for (name, value) in BROWSER_HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    let no_store = HeaderValue::from_static("no-store");
    headers.entry(CACHE_CONTROL).or_insert(no_store);
    response
}

/// Answers one JSON-RPC request, or one batch.
async fn post_rpc(
    State(server): State<Arc<Server>>,
    Authenticated(caller): Authenticated,
    slot: Slot,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let body = match body {
        Ok(body) => body,
        Err(rejection) => return refuse_body(&rejection),
    };

    // In a task of its own, a batch runs to its end and keeps its slot even if the client leaves.
    let task = tokio::spawn(async move {
        let _slot = slot;
        let connection = Connection::new(server.methods.clone(), caller, None);
        connection.respond(&body).await
    });
    match task.await {
        Ok(Some(response)) => (JSON, response).into_response(),
        Ok(None) => StatusCode::NO_CONTENT.into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// Reports a body that could not be read as a JSON-RPC error.
fn refuse_body(rejection: &BytesRejection) -> Response {
    let status = rejection.status();
    let error = if status == StatusCode::PAYLOAD_TOO_LARGE {
        dispatch::too_large()
    } else {
        dispatch::refusal("null", code::INVALID_REQUEST, &rejection.body_text())
    };
    (status, JSON, error).into_response()
}

async fn get_metrics(State(server): State<Arc<Server>>, _: MetricsReader) -> Response {
    let Some(metrics) = server.metrics.get() else {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    match metrics.text().await {
        Ok(text) => (OPEN_METRICS, text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}\n")).into_response(),
    }
}

/// Serves the page's files, which are the same for everybody and need no token.
async fn get_file(
    State(server): State<Arc<Server>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let is_read = method == Method::GET || method == Method::HEAD;
    if is_read
        && server.access.is_on()
        && let Some(response) = files::respond(uri.path(), &headers)
    {
        return (CLOSE, response).into_response();
    }
    let text = "the paths are /rpc, /healthz and /metrics; `agentctl web` opens the page\n";
    (StatusCode::NOT_FOUND, CLOSE, text).into_response()
}
