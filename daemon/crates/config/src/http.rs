//! The `[http]` settings, and the token with which HTTP clients authenticate.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;
use uuid::Uuid;

use crate::{read_text, write_atomic};

pub(crate) const KEY: &str = "http";
/// A token with fewer characters than this is replaced.
const MIN_TOKEN_LENGTH: usize = 32;

/// The token that this daemon accepts, once it serves HTTP.
static TOKEN: Mutex<Option<String>> = Mutex::new(None);

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HttpSettings {
    /// Also serve the protocol, `/healthz` and `/metrics` on 127.0.0.1.
    pub enabled: bool,
    /// The port. With 0, each start picks a free port, which `agentctl daemon http` shows. While
    /// the web page is on, that port is kept.
    pub port: u16,
    /// The web pages that may connect, such as `http://localhost:5173`.
    #[serde(deserialize_with = "origins")]
    pub origins: Vec<String>,
    /// The host names under which a proxy such as `tailscale serve` offers the daemon over HTTPS.
    /// Links for other devices use the first.
    #[serde(deserialize_with = "hosts")]
    pub hosts: Vec<String>,
}

/// Returns the token in `file`. A token that is missing, weak or open to other users is first
/// replaced by a new one. This blocks.
pub fn take_token(file: &Path) -> io::Result<String> {
    if let Some(token) = read_safe_token(file) {
        return Ok(token);
    }

    // A write would keep the old file's mode, so the file is removed first.
    match std::fs::remove_file(file) {
        Ok(()) => {
            let file = file.display();
            tracing::warn!("replaced {file}, which was weak or open to other users");
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    let token = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    write_atomic(file, token.as_bytes())?;
    Ok(token)
}

/// Records the daemon's token, so that it is redacted from now on.
pub fn keep_secret(token: &str) {
    *TOKEN.lock() = Some(token.to_owned());
}

/// Returns the token that this daemon accepts, if it serves HTTP.
pub fn token() -> Option<String> {
    TOKEN.lock().clone()
}

fn read_safe_token(file: &Path) -> Option<String> {
    let metadata = file.symlink_metadata().ok()?;
    let is_private = metadata.is_file() && metadata.mode() & 0o077 == 0;

    let text = read_text(file).ok()?;
    let token = text.trim();
    let is_strong =
        token.len() >= MIN_TOKEN_LENGTH && token.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (is_private && is_strong).then(|| token.to_owned())
}

fn origins<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let mut origins = Vec::new();
    for text in Vec::<String>::deserialize(input)? {
        let Some(origin) = normalize_origin(&text) else {
            let message = format!("{text:?} is no origin such as http://localhost:5173");
            return Err(D::Error::custom(message));
        };
        origins.push(origin);
    }
    Ok(origins)
}

/// Returns an origin in the form in which browsers send it.
fn normalize_origin(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    if !matches!(url.path(), "" | "/") || text.contains('*') {
        return None;
    }
    let scheme = url.scheme();
    let host = url.host_str()?;
    Some(match url.port() {
        Some(port) => format!("{scheme}://{host}:{port}"),
        None => format!("{scheme}://{host}"),
    })
}

fn hosts<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let mut hosts = Vec::new();
    for text in Vec::<String>::deserialize(input)? {
        let Some(host) = normalize_host(&text) else {
            let message = format!(
                "{text:?} is no host name such as box.example.ts.net; the proxy must serve HTTPS, \
                 with no path"
            );
            return Err(D::Error::custom(message));
        };
        hosts.push(host);
    }
    Ok(hosts)
}

/// Returns a host, with its port if it has one, in the form in which browsers send it. People also
/// paste the whole address that their proxy prints.
fn normalize_host(text: &str) -> Option<String> {
    let text = text.trim();
    if text.contains(['@', '?', '#']) {
        return None;
    }
    let origin = if text.contains("://") {
        normalize_origin(text)?
    } else {
        normalize_origin(&format!("https://{text}"))?
    };
    origin.strip_prefix("https://").map(str::to_owned)
}
