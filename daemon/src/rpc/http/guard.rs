//! Decides who may use the HTTP transport. Every check is made before a request's body is read.

use std::sync::Arc;

use agentd_config::Config;
use agentd_config::http::HttpSettings;
use axum::body::Body;
use axum::extract::{FromRequestParts, Request};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, SEC_WEBSOCKET_PROTOCOL, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;
use tower_http::validate_request::ValidateRequest;

use super::peer::Ends;
use super::routes::{CLOSE, Server};
use crate::access::Caller;

/// Refuses requests from web pages, except the daemon's own page and those of the listed origins.
///
/// A page of another site either sends its `Origin`, or has had its own name pointed at this
/// machine (DNS rebinding), which shows in the `Host`.
#[derive(Clone)]
pub(super) struct RequireKnownSite(pub(super) Config);

impl ValidateRequest<Body> for RequireKnownSite {
    type ResponseBody = Body;

    fn validate(&mut self, request: &mut Request) -> Result<(), Response> {
        let settings = &self.0.user().http;
        let headers = request.headers();

        let is_known = |host: &str| is_loopback(host) || is_proxy(host, settings);
        let Some(host) = values(headers, HOST)
            .next()
            .filter(|_| values(headers, HOST).all(is_known))
        else {
            let reason = "the Host must be 127.0.0.1, localhost or one in the setting http.hosts\n";
            return Err(refuse((StatusCode::FORBIDDEN, reason)));
        };

        if !values(headers, ORIGIN).all(|origin| is_known_origin(origin, host, settings)) {
            let reason = "this Origin is not listed in the setting http.origins or http.hosts\n";
            return Err(refuse((StatusCode::FORBIDDEN, reason)));
        }
        Ok(())
    }
}

/// The caller of a request that presents the user's token or a login's. A handler that extracts
/// this refuses every other request.
pub(super) struct Authenticated(pub(super) Caller);

impl FromRequestParts<Arc<Server>> for Authenticated {
    type Rejection = Response;

    async fn from_request_parts(
        request: &mut Parts,
        server: &Arc<Server>,
    ) -> Result<Self, Response> {
        let token = presented_token(&request.headers).ok_or_else(unauthorized)?;
        if is_same(token, &server.token) {
            return Ok(Self(Caller::Owner));
        }

        let grant = server.access.grant(token.trim()).ok_or_else(unauthorized)?;
        if grant.is_local_only {
            let ends = request.extensions.get::<Ends>().ok_or_else(unauthorized)?;
            if !ends.is_own_user().await {
                let reason = "this token works only for the user who logged in with it\n";
                return Err(refuse((StatusCode::FORBIDDEN, reason)));
            }
        }
        server.access.note_use(&grant.login_id).await;
        Ok(Self(Caller::Login(grant)))
    }
}

/// A request that presents the user's token or the one for metrics.
pub(super) struct MetricsReader;

impl FromRequestParts<Arc<Server>> for MetricsReader {
    type Rejection = Response;

    async fn from_request_parts(
        request: &mut Parts,
        server: &Arc<Server>,
    ) -> Result<Self, Response> {
        let token = presented_token(&request.headers).ok_or_else(unauthorized)?;
        if is_same(token, &server.token) || is_same(token, &server.metrics_token) {
            return Ok(Self);
        }
        Err(unauthorized())
    }
}

/// Compares in constant time, so that the time of a refusal reveals nothing about a token.
fn is_same(presented: &str, token: &str) -> bool {
    presented.trim().as_bytes().ct_eq(token.as_bytes()).into()
}

fn unauthorized() -> Response {
    let advice =
        "send `Authorization: Bearer TOKEN`; `agentctl daemon http --token` prints the token\n";
    let challenge = [(WWW_AUTHENTICATE, "Bearer")];
    refuse((StatusCode::UNAUTHORIZED, challenge, advice))
}

/// Returns the first token in the headers. Only that one counts, so a request is a single guess.
fn presented_token(headers: &HeaderMap) -> Option<&str> {
    for value in values(headers, AUTHORIZATION) {
        if let Some((scheme, token)) = value.split_once(' ')
            && scheme.eq_ignore_ascii_case("bearer")
        {
            return Some(token);
        }
    }

    // A browser's WebSocket can set no header but this one.
    values(headers, SEC_WEBSOCKET_PROTOCOL)
        .flat_map(|list| list.split(','))
        .find_map(|protocol| protocol.trim().strip_prefix("bearer."))
}

/// Returns a response that also closes the connection.
fn refuse(response: impl IntoResponse) -> Response {
    (CLOSE, response).into_response()
}

/// Returns every value of a header. A value that is not ASCII becomes an empty one, which no check
/// accepts.
fn values(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .map(|value| value.to_str().unwrap_or_default())
}

/// Whether a page at `origin` may send a request to `host`, which is a known one.
fn is_known_origin(origin: &str, host: &str, settings: &HttpSettings) -> bool {
    let is_own_page = match origin.split_once("://") {
        Some(("http", site)) => is_loopback(host) && site.eq_ignore_ascii_case(host),
        // Some proxies pass the browser's `Host` on, and others put the daemon's in its place.
        Some(("https", site)) => {
            settings.hosts.iter().any(|listed| listed == site)
                || (is_proxy(host, settings) && site.eq_ignore_ascii_case(host))
        }
        _ => false,
    };
    is_own_page || settings.origins.iter().any(|listed| listed == origin)
}

/// Whether a `Host` header names this machine. Any port will do, because the near end of a tunnel
/// has a port of its own.
fn is_loopback(host: &str) -> bool {
    ["127.0.0.1", "localhost", "[::1]"]
        .iter()
        .any(|loopback| without_port(host).eq_ignore_ascii_case(loopback))
}

/// Whether a `Host` header names one of the user's proxies, which may have dropped its port.
fn is_proxy(host: &str, settings: &HttpSettings) -> bool {
    let is_named = |listed: &String| without_port(listed).eq_ignore_ascii_case(without_port(host));
    settings.hosts.iter().any(is_named)
}

fn without_port(host: &str) -> &str {
    match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    }
}
