//! Who may use the web page: its one-time links, and the logins of browsers and paired devices.
//!
//! Links live only in memory. Logins are in `web.json`, with the hashes of their tokens. They are
//! not in the database, so no backup holds them and no restore brings back a revoked one.

mod logins;
mod rights;
mod secret;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use agentd_config::{Config, read_text, write_atomic};
use agentd_core::ApiError;
use agentd_protocol::id::LoginId;
use agentd_protocol::web::{Link, LoginKind, PageStatus};
use agentd_protocol::{Env, Time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::logins::Logins;
pub(crate) use self::logins::{Admission, Grant, Visitor};
pub(crate) use self::rights::{Caller, methods_of};
use crate::session::DefaultEnv;

const PATH: &str = "PATH";

/// The handle to the page's links and logins. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Access(Arc<Shared>);

struct Shared {
    config: Config,
    default_env: DefaultEnv,
    file: PathBuf,
    state: Mutex<State>,
    /// Held while the file is written, so that an older state never replaces a newer one.
    writing: Mutex<()>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct State {
    /// Whether the user has turned the page on.
    is_on: bool,
    /// The port on which the page was last served. Open pages and proxies expect it there.
    port: Option<u16>,
    /// The `PATH` of the page's work. Any other variable may hold a key, and is not saved.
    search_path: Option<String>,
    /// Whether the daemon listens on that port now.
    #[serde(skip)]
    is_served: bool,
    #[serde(flatten)]
    logins: Logins,
}

impl Access {
    /// Reads the saved logins. This blocks.
    pub(crate) fn open(config: &Config, default_env: &DefaultEnv) -> Self {
        let file = config.paths().data.join("web.json");
        let mut state = State::default();
        if file.exists() {
            let text = read_text(&file).unwrap_or_default();
            match serde_json::from_str(&text) {
                Ok(saved) => state = saved,
                Err(_) => tracing::warn!("the page is off: {} is damaged", file.display()),
            }
        }
        if let Some(path) = state.search_path.clone() {
            // It passed this check before it was saved.
            _ = default_env.set_additions(Env::from([(PATH.to_owned(), path)]));
        }
        Self(Arc::new(Shared {
            config: config.clone(),
            default_env: default_env.clone(),
            file,
            state: Mutex::new(state),
            writing: Mutex::new(()),
        }))
    }

    /// Whether the user has turned the page on.
    pub(crate) fn is_on(&self) -> bool {
        self.0.state.lock().is_on
    }

    /// The port on which the page was last served.
    pub(crate) fn last_port(&self) -> Option<u16> {
        self.0.state.lock().port
    }

    /// The address to which to send a person who may be away from this machine. It has no secret
    /// and no slash at its end. There is none while the page is not served.
    pub(crate) fn page_address(&self) -> Option<String> {
        let local = self.local_address()?;
        Some(self.proxy_address().unwrap_or(local))
    }

    pub(crate) fn status(&self) -> PageStatus {
        let logins = self.0.state.lock().logins.list();
        let address = self.local_address();
        let proxy_address = address.as_ref().and_then(|_| self.proxy_address());
        PageStatus::new(logins)
            .address(address)
            .proxy_address(proxy_address)
    }

    /// Records that the page is served on `port`.
    pub(crate) async fn turn_on(&self, port: u16) -> Result<(), ApiError> {
        {
            let mut state = self.0.state.lock();
            if state.port != Some(port) {
                // Whoever takes the old port can serve a page there that reads the old tokens.
                state.logins.revoke_all();
            }
            state.is_on = true;
            state.is_served = true;
            state.port = Some(port);
        }
        Ok(self.save().await?)
    }

    /// Gives these variables to the work that the page starts.
    pub(crate) async fn set_env(&self, env: Env) -> Result<(), ApiError> {
        let path = env.get(PATH).cloned();
        self.0.default_env.set_additions(env)?;
        self.0.state.lock().search_path = path;
        Ok(self.save().await?)
    }

    /// Turns the page off. The logins end, because the port is now free for anybody to take.
    pub(crate) async fn turn_off(&self) -> Result<(), ApiError> {
        {
            let mut state = self.0.state.lock();
            state.is_on = false;
            state.is_served = false;
            // Work that the page has started may still run, so its variables stay in memory.
            state.search_path = None;
            // A page that another program serves on the old port could stay in a browser, and read
            // a later token there. Only a proxy needs the same port again.
            if self.proxy_address().is_none() {
                state.port = None;
            }
        }
        self.revoke_all().await
    }

    /// Makes a link that logs one browser in.
    pub(crate) fn make_link(
        &self,
        kind: LoginKind,
        name: Option<String>,
    ) -> Result<Link, ApiError> {
        let Some(address) = self.local_address() else {
            return Err(ApiError::conflict("the page has just been turned off"));
        };
        let proxy = self.proxy_address().filter(|_| kind == LoginKind::Device);
        let base = proxy.as_ref().unwrap_or(&address);

        let now = Time::now();
        let (secret, expires_at) = self.0.state.lock().logins.add_link(kind, name, now);
        let url = format!("{base}/#login={secret}");
        Ok(Link::new(url, address, expires_at))
    }

    /// Uses up a link. Returns nothing if no link that is still valid has this secret.
    pub(crate) async fn log_in(
        &self,
        secret: &str,
        visitor: Visitor,
    ) -> Result<Option<Admission>, ApiError> {
        let now = Time::now();
        let admission = self.0.state.lock().logins.log_in(secret, visitor, now);
        if admission.is_some() {
            self.save().await?;
        }
        Ok(admission)
    }

    /// Returns a login's kind, and a proof that this daemon knows the hash of its token.
    pub(crate) fn prove(&self, id: &LoginId, nonce: &str) -> Option<(LoginKind, String)> {
        self.0.state.lock().logins.prove(id, nonce)
    }

    /// Returns what a token grants, if it belongs to a login.
    pub(crate) fn grant(&self, token: &str) -> Option<Grant> {
        self.0.state.lock().logins.grant(token)
    }

    /// Records that a login has connected.
    pub(crate) async fn note_use(&self, id: &LoginId) {
        let has_changed = self.0.state.lock().logins.note_use(id, Time::now());
        if has_changed {
            // A full disk must not keep the user from the page.
            _ = self.save().await;
        }
    }

    pub(crate) async fn revoke(&self, id: &LoginId) -> Result<(), ApiError> {
        let was_known = self.0.state.lock().logins.revoke(id);
        if !was_known {
            return Err(ApiError::not_found(
                "there is no such login; `agentctl web list` shows them",
            ));
        }
        self.save_revocation().await
    }

    pub(crate) async fn revoke_all(&self) -> Result<(), ApiError> {
        self.0.state.lock().logins.revoke_all();
        self.save_revocation().await
    }

    fn local_address(&self) -> Option<String> {
        let state = self.0.state.lock();
        let port = state.port.filter(|_| state.is_served)?;
        Some(format!("http://127.0.0.1:{port}"))
    }

    fn proxy_address(&self) -> Option<String> {
        let settings = self.0.config.user();
        let host = settings.http.hosts.first()?;
        Some(format!("https://{host}"))
    }

    /// Saves the state. If that fails, as on a full disk, the old file is removed, so that a restart
    /// cannot bring a revoked login back.
    async fn save_revocation(&self) -> Result<(), ApiError> {
        let Err(error) = self.save().await else {
            return Ok(());
        };
        tracing::warn!("{error:#}; the page will be off after a restart");
        match tokio::fs::remove_file(&self.0.file).await {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn save(&self) -> anyhow::Result<()> {
        let shared = self.0.clone();
        let write = move || {
            let _writing = shared.writing.lock();
            let json = serde_json::to_vec_pretty(&*shared.state.lock())?;
            write_atomic(&shared.file, &json)
                .map_err(|error| anyhow::anyhow!("cannot write {}: {error}", shared.file.display()))
        };
        tokio::task::spawn_blocking(write).await?
    }
}
