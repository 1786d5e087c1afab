//! The HTTP transport, which listens on loopback. It serves JSON-RPC at `/rpc`, by POST and by
//! WebSocket, and also the web page, `/healthz` and `/metrics`.
//!
//! This file opens and closes the port. The port is open while `http.enabled` is set or the page is
//! on. Until then, the transport has no task, timer or metrics.

mod files;
mod guard;
mod limiter;
mod listener;
mod login;
mod peer;
mod routes;
mod websocket;

use std::io;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use agentd_config::Config;
use agentd_config::http::{keep_secret, take_token};
use agentd_core::ApiError;
use agentd_protocol::Time;
use agentd_protocol::daemon::{Finding, Health, HttpInfo};
use agentd_store::Store;
use anyhow::Context;
use jsonrpsee::core::server::Methods;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, SetOnce};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::routes::Server;
use super::metrics::Metrics;
use crate::access::Access;

/// The ports from which a free one is picked. They lie below those that the system gives to outgoing
/// connections, one of which could otherwise take the page's port while the daemon is down.
const PORTS: Range<u16> = 20_000..30_000;

/// The handle that turns HTTP on and off. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Http(Arc<Shared>);

struct Shared {
    config: Config,
    store: Store,
    access: Access,
    metrics: Arc<OnceLock<Metrics>>,
    daemon_start: Time,
    /// Connections wait to be accepted until this is set.
    methods: SetOnce<Methods>,
    state: Mutex<State>,
}

enum State {
    Off,
    /// Holds the cause and the way out.
    Failed(String),
    Listening(Listening),
}

struct Listening {
    port: u16,
    /// The page's earlier port, if another program had taken it.
    lost_port: Option<u16>,
    accepting: JoinHandle<()>,
    /// Ends the connections that have been accepted.
    closing: CancellationToken,
}

impl Http {
    pub(crate) fn new(
        config: &Config,
        store: &Store,
        access: &Access,
        metrics: Arc<OnceLock<Metrics>>,
    ) -> Self {
        Self(Arc::new(Shared {
            config: config.clone(),
            store: store.clone(),
            access: access.clone(),
            metrics,
            daemon_start: Time::now(),
            methods: SetOnce::new(),
            state: Mutex::new(State::Off),
        }))
    }

    /// Opens the port at the daemon's start, if the settings or the page need it. A failure is only
    /// reported, because a port that is taken must not keep the daemon from its other work.
    pub(crate) async fn start(&self) {
        let result = if self.0.access.is_on() {
            self.turn_page_on().await
        } else if self.0.config.user().http.enabled {
            let mut state = self.0.state.lock().await;
            self.listen(&mut state, None).await.map(drop)
        } else {
            // Nothing else runs yet, so blocking holds nobody up. Nothing would redact an old token
            // now, and it must not become valid again later.
            _ = std::fs::remove_file(self.token_file());
            Ok(())
        };
        if let Err(error) = result {
            tracing::error!("HTTP: {error}");
        }
    }

    /// Begins to answer requests.
    pub(crate) fn serve(&self, methods: Methods) {
        _ = self.0.methods.set(methods);
    }

    /// Accepts no more connections, because the daemon stops.
    pub(crate) async fn stop_accepting(&self) {
        if let State::Listening(listening) = &*self.0.state.lock().await {
            listening.accepting.abort();
        }
    }

    /// Serves the page, on the port that it had before if possible.
    pub(crate) async fn turn_page_on(&self) -> Result<(), ApiError> {
        let access = &self.0.access;
        let mut state = self.0.state.lock().await;
        match self.listen(&mut state, access.last_port()).await {
            Ok(port) => access.turn_on(port).await,
            Err(error) => {
                // The program that has the port can serve a page that reads the browsers' tokens.
                access.revoke_all().await?;
                Err(error)
            }
        }
    }

    /// Stops serving the page, and closes the port unless the settings keep it open.
    pub(crate) async fn turn_page_off(&self) -> Result<(), ApiError> {
        let mut state = self.0.state.lock().await;
        let result = self.0.access.turn_off().await;
        if !self.0.config.user().http.enabled {
            if let State::Listening(listening) = std::mem::replace(&mut *state, State::Off) {
                listening.closing.cancel();
                listening.accepting.abort();
                // The port is free once the task has ended.
                _ = listening.accepting.await;
            }
            self.end_token().await;
        }
        result
    }

    /// Returns what `daemon/info` says about HTTP.
    pub(crate) async fn info(&self) -> Option<HttpInfo> {
        match &*self.0.state.lock().await {
            State::Off => None,
            State::Failed(message) => Some(HttpInfo::new().error(message.clone())),
            State::Listening(listening) => Some(
                HttpInfo::new()
                    .url(listening.url())
                    .token_file(self.token_file())
                    .metrics_token_file(self.metrics_token_file()),
            ),
        }
    }

    /// Returns what `doctor` says about HTTP.
    pub(crate) async fn finding(&self) -> Option<Finding> {
        let (health, message) = match &*self.0.state.lock().await {
            State::Off => return None,
            State::Failed(message) => (Health::Error, message.clone()),
            State::Listening(listening) => {
                let message = format!("listening on {}", listening.url());
                match listening.lost_port {
                    Some(port) => (Health::Warning, format!("{message}; {}", moved_from(port))),
                    None => (Health::Ok, message),
                }
            }
        };
        Some(Finding::new("http", health, message))
    }

    /// Opens the port unless it is open, and returns its number.
    async fn listen(&self, state: &mut State, earlier_port: Option<u16>) -> Result<u16, ApiError> {
        if let State::Listening(listening) = state {
            return Ok(listening.port);
        }
        match self.open(earlier_port).await {
            Ok(listening) => {
                let port = listening.port;
                *state = State::Listening(listening);
                Ok(port)
            }
            Err(error) => {
                // Clients may have sent the token to whichever program has the port.
                self.end_token().await;
                let message = format!(
                    "{error:#}; fix that or change http.port, then run `agentctl daemon restart`"
                );
                *state = State::Failed(message.clone());
                Err(ApiError::failed(message))
            }
        }
    }

    async fn open(&self, earlier_port: Option<u16>) -> anyhow::Result<Listening> {
        let shared = self.0.clone();
        let mut lost_port = None;
        let listener = match (shared.config.user().http.port, earlier_port) {
            (0, None) => bind_free_port().await?,
            (0, Some(port)) => match bind(port).await {
                Ok(listener) => listener,
                Err(_) => {
                    tracing::warn!("{}", moved_from(port));
                    lost_port = Some(port);
                    self.end_token().await;
                    bind_free_port().await?
                }
            },
            (port, _) => bind(port)
                .await
                .with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?,
        };
        let port = listener.local_addr()?.port();

        let token = load_or_create_token(self.token_file()).await?;
        let metrics_token = load_or_create_token(self.metrics_token_file()).await?;
        keep_secret(&token);
        let database = shared.config.paths().database();
        shared
            .metrics
            .get_or_init(|| Metrics::start(&shared.store, database, shared.daemon_start));

        let closing = CancellationToken::new();
        let server_closing = closing.clone();
        let accepting = tokio::spawn(async move {
            let server = Server {
                config: shared.config.clone(),
                access: shared.access.clone(),
                methods: shared.methods.wait().await.clone(),
                metrics: shared.metrics.clone(),
                token,
                metrics_token,
                closing: server_closing.clone(),
            };
            listener::serve(listener, server.into_routes(), server_closing).await;
        });
        Ok(Listening {
            port,
            lost_port,
            accepting,
            closing,
        })
    }

    async fn end_token(&self) {
        _ = tokio::fs::remove_file(self.token_file()).await;
    }

    fn token_file(&self) -> PathBuf {
        self.0.config.paths().http_token_file()
    }

    fn metrics_token_file(&self) -> PathBuf {
        self.0.config.paths().data.join("metrics.token")
    }
}

impl Listening {
    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

fn moved_from(port: u16) -> String {
    format!(
        "another program had taken the page's port {port}, so all browsers and devices were \
         logged out, and a proxy needs the new port"
    )
}

async fn bind(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await
}

/// Tries the ports in turn, from a random one on.
async fn bind_free_port() -> anyhow::Result<TcpListener> {
    let random = ring::rand::generate::<[u8; 4]>(&ring::rand::SystemRandom::new());
    let random = random.map_or(0, |bytes| u32::from_ne_bytes(bytes.expose()));
    let first = random as usize % PORTS.len();
    for port in PORTS.cycle().skip(first).take(PORTS.len()) {
        match bind(port).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            result => return result.context("cannot listen on 127.0.0.1"),
        }
    }
    anyhow::bail!("cannot listen on 127.0.0.1: no port is free")
}

async fn load_or_create_token(file: PathBuf) -> anyhow::Result<String> {
    tokio::task::spawn_blocking(move || {
        take_token(&file).with_context(|| format!("cannot write {}", file.display()))
    })
    .await?
}
