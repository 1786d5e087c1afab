//! Sends HTTP requests to providers. A streamed request has three timeouts: to connect, until the
//! first token, and between later chunks.

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use agentd_net::Transport;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Response, redirect};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::decoder::Decoder;
use super::error::{ErrorKind, LlmError};
use super::provider::Provider;

/// How much of an error's body is read.
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How much of the response to a query is read.
const MAX_RESPONSE_BYTES: usize = 16 << 20;
/// The idle connections kept for each host. After a burst of sessions the rest are closed, and
/// their buffers freed.
const MAX_IDLE_CONNECTIONS: usize = 64;
/// The time allowed for a query, and for reading an error's body.
const QUERY_TIMEOUT: Duration = Duration::from_secs(3);
/// The time allowed for the rest of a body after its last event. A connection is reused only if its
/// body was read to the end.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(50);

/// A cache of HTTP clients, each with its pool of connections.
#[derive(Default)]
pub(super) struct Http {
    /// The clients by transport and `connect_timeout`.
    clients: Mutex<HashMap<(Transport, Duration), Client>>,
}

impl Http {
    /// Posts a request, and feeds the response to the decoder. The total time is not limited.
    pub(super) async fn stream(
        &self,
        provider: &Provider,
        url: Url,
        body: Vec<u8>,
        decoder: &mut Decoder<'_>,
    ) -> Result<(), LlmError> {
        let settings = &provider.settings;
        let stalled = |key, seconds| {
            LlmError::new(
                ErrorKind::Stalled,
                format!("its {key} of {seconds} s has passed"),
            )
        };
        let first_token_late = || stalled("first_token_timeout", settings.first_token_timeout);
        let idle_timeout = Duration::from_secs_f64(settings.idle_timeout);

        let request = self
            .client(provider)
            .await?
            .post(url)
            .header(CONTENT_TYPE, "application/json");
        let request = request.headers(provider.headers().await?);
        let first_token_deadline =
            Instant::now() + Duration::from_secs_f64(settings.first_token_timeout);
        let sent = timeout_at(first_token_deadline, request.body(body).send());
        let mut response = sent
            .await
            .map_err(|_| first_token_late())?
            .map_err(transport_error)?;
        if !response.status().is_success() {
            let body = timeout(QUERY_TIMEOUT, read_body(&mut response, MAX_ERROR_BYTES))
                .await
                .unwrap_or_default();
            let body = String::from_utf8_lossy(&body);
            return Err(LlmError::from_response(
                response.status().as_u16(),
                response.headers(),
                &body,
            ));
        }

        while !decoder.is_done() {
            let chunk = if decoder.has_begun() {
                timeout(idle_timeout, response.chunk())
                    .await
                    .map_err(|_| stalled("idle_timeout", settings.idle_timeout))?
            } else {
                timeout_at(first_token_deadline, response.chunk())
                    .await
                    .map_err(|_| first_token_late())?
            };
            match chunk {
                Ok(Some(bytes)) => decoder.feed(&bytes)?,
                Ok(None) => return decoder.end(),
                // A broken connection does no harm if the reply is already complete.
                Err(error) => return decoder.end().map_err(|_| transport_error(error)),
            }
        }

        timeout(DRAIN_TIMEOUT, read_body(&mut response, MAX_ERROR_BYTES))
            .await
            .ok();
        Ok(())
    }

    /// Makes a short request: a POST if there is a body, and otherwise a GET. `Ok(Null)` means that
    /// the server has no such answer. An error means that it may have one later.
    pub(super) async fn query(
        &self,
        provider: &Provider,
        url: Url,
        body: Option<Value>,
    ) -> Result<Value, LlmError> {
        let client = self.client(provider).await?;
        let request = match body {
            Some(body) => client.post(url).json(&body),
            None => client.get(url),
        };
        let request = request.headers(provider.headers().await?);
        let sent = request.timeout(QUERY_TIMEOUT).send().await;
        let response = sent.map_err(transport_error)?;
        let (kind, problem) = match response.status().as_u16() {
            200..300 => return read_json(response).await,
            503 if provider.is_self_hosted() => (
                ErrorKind::Overloaded,
                "it is still loading its model".into(),
            ),
            status @ (408 | 429 | 500 | 502..) => (ErrorKind::Server, format!("HTTP {status}")),
            _ => return Ok(Value::Null),
        };
        Err(LlmError::new(kind, problem))
    }

    /// Does the same for a route that only one kind of server has. Others may fail on it for good.
    pub(super) async fn try_route(&self, provider: &Provider, url: Url) -> Result<Value, LlmError> {
        match self.query(provider, url, None).await {
            Err(error) if error.kind == ErrorKind::Server => Ok(Value::Null),
            answer => answer,
        }
    }

    /// Drops a provider's client, so that the next one reads the user's certificates again.
    pub(super) async fn forget(&self, provider: &Provider) {
        let mut clients = self.clients.lock().await;
        clients.retain(|(transport, _), _| *transport != provider.transport);
    }

    /// Returns the client for a provider, and builds it on first use.
    pub(super) async fn client(&self, provider: &Provider) -> Result<Client, LlmError> {
        let connect_timeout = Duration::from_secs_f64(provider.settings.connect_timeout);
        let key = (provider.transport.clone(), connect_timeout);
        let mut clients = self.clients.lock().await;
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }

        let building = provider.transport.client(|builder| {
            let builder = builder
                .connect_timeout(connect_timeout)
                .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS);
            // A redirect would carry a key in a custom header to another host.
            builder.redirect(redirect::Policy::none())
        });
        let client = building
            .await
            .map_err(|error| LlmError::new(ErrorKind::Unreachable, format!("{error:#}")))?;
        Ok(clients.entry(key).or_insert(client).clone())
    }
}

/// Sends a request whose answer is one JSON value.
pub(super) async fn json(request: RequestBuilder) -> Result<Value, LlmError> {
    let mut response = request.send().await.map_err(transport_error)?;
    let status = response.status();
    if status.is_success() {
        return read_json(response).await;
    }
    let body = read_body(&mut response, MAX_ERROR_BYTES).await;
    let body = String::from_utf8_lossy(&body);
    Err(LlmError::from_response(
        status.as_u16(),
        response.headers(),
        &body,
    ))
}

/// Reads a whole body, which is null unless it is JSON. A body that breaks off is an error.
async fn read_json(mut response: Response) -> Result<Value, LlmError> {
    let mut body = Vec::new();
    while body.len() < MAX_RESPONSE_BYTES
        && let Some(bytes) = response.chunk().await.map_err(transport_error)?
    {
        body.extend_from_slice(&bytes);
    }
    Ok(serde_json::from_slice(&body).unwrap_or_default())
}

/// Reads as much of a body as arrives, up to about `max_bytes`.
pub(super) async fn read_body(response: &mut Response, max_bytes: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < max_bytes
        && let Ok(Some(bytes)) = response.chunk().await
    {
        body.extend_from_slice(&bytes);
    }
    body
}

/// Converts a failure to connect or to read into an error that names its root cause.
pub(super) fn transport_error(error: reqwest::Error) -> LlmError {
    let kind = if error.is_connect() || error.is_builder() {
        ErrorKind::Unreachable
    } else {
        ErrorKind::Cut
    };
    // The URL may hold credentials.
    let error = error.without_url();
    let root_cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    let detail = root_cause.map_or_else(|| error.to_string(), ToString::to_string);
    LlmError::new(kind, detail)
}
