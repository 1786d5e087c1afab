//! The two requests with which a browser logs in, and later recognises the daemon.

use std::sync::Arc;

use agentd_protocol::id::LoginId;
use axum::extract::State;
use axum::http::header::USER_AGENT;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::json;

use super::peer::Ends;
use super::routes::Server;
use crate::access::{Visitor, methods_of};

/// A word of a `User-Agent`, and what it means. Browsers also name those that they descend from,
/// so the first match counts.
type Names = [(&'static str, &'static str)];

const BROWSERS: &Names = &[
    ("Edg", "Edge"),
    ("Firefox", "Firefox"),
    ("FxiOS", "Firefox"),
    ("Chrome", "Chrome"),
    ("CriOS", "Chrome"),
    ("Safari", "Safari"),
];
const SYSTEMS: &Names = &[
    ("iPhone", "iPhone"),
    ("iPad", "iPad"),
    ("Android", "Android"),
    ("Windows", "Windows"),
    ("Macintosh", "Mac"),
    ("Linux", "Linux"),
];

#[derive(Deserialize)]
pub(super) struct LoginRequest {
    secret: String,
    /// The token that the browser holds already.
    token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CheckRequest {
    login_id: LoginId,
    nonce: String,
}

/// Handles `POST /login`, which trades a link's secret for a token.
pub(super) async fn log_in(
    State(server): State<Arc<Server>>,
    Extension(ends): Extension<Ends>,
    headers: HeaderMap,
    Json(request): Json<LoginRequest>,
) -> Response {
    let user_agent = headers.get(USER_AGENT).and_then(|it| it.to_str().ok());
    let visitor = Visitor {
        name: name_of(user_agent.unwrap_or_default()),
        is_own_user: ends.is_own_user().await,
        token: request.token,
    };
    match server.access.log_in(&request.secret, visitor).await {
        Ok(Some(admission)) => Json(admission).into_response(),
        Ok(None) => {
            let text = "this link was used already, or has expired; `agentctl web` makes another\n";
            (StatusCode::UNAUTHORIZED, text).into_response()
        }
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
    }
}

/// Handles `POST /login/check`. The page sends its token only after this has proved that the port
/// is the daemon's, since another user can listen on the port while the daemon is down.
pub(super) async fn check(
    State(server): State<Arc<Server>>,
    Json(request): Json<CheckRequest>,
) -> Response {
    let Some((kind, proof)) = server.access.prove(&request.login_id, &request.nonce) else {
        return (StatusCode::UNAUTHORIZED, "there is no such login\n").into_response();
    };
    let mut answer = json!({ "proof": proof, "kind": kind });
    if let Some(methods) = methods_of(kind) {
        answer["methods"] = methods.into();
    }
    Json(answer).into_response()
}

/// Returns a name such as "Safari on iPhone". It holds none of the peer's own text.
fn name_of(user_agent: &str) -> String {
    let find = |names: &Names| {
        let found = names.iter().find(|(word, _)| user_agent.contains(word));
        found.map(|(_, name)| *name)
    };
    let browser = find(BROWSERS).unwrap_or("a browser");
    match find(SYSTEMS) {
        Some(system) => format!("{browser} on {system}"),
        None => browser.to_owned(),
    }
}
