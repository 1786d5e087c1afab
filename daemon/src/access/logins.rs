//! The links that wait to be used, and the logins that links have become. This module does no I/O.

use std::collections::VecDeque;

use agentd_protocol::Time;
use agentd_protocol::id::LoginId;
use agentd_protocol::web::{Login, LoginKind};
use agentd_text::head;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::secret::{self, Hash};

/// How long a link works, in milliseconds. The wall clock counts, since it also runs during sleep.
const LINK_MILLIS: i64 = 10 * 60_000;
/// The most links that wait to be used.
const MAX_LINKS: usize = 64;
/// The most logins.
const MAX_LOGINS: usize = 256;
/// The size limit of a login's name, in bytes.
const MAX_NAME_BYTES: usize = 100;
/// How much later a use must be than the last one to be recorded, in milliseconds.
const USE_MILLIS: i64 = 60_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Logins {
    /// The oldest first.
    logins: Vec<Entry>,
    /// The oldest first.
    #[serde(skip)]
    links: VecDeque<PendingLink>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    login: Login,
    token_hash: Hash,
    is_local_only: bool,
    #[serde(skip)]
    revoked: CancellationToken,
}

struct PendingLink {
    secret_hash: Hash,
    kind: LoginKind,
    name: Option<String>,
    expires_at: Time,
}

/// The browser that presents a link.
pub(crate) struct Visitor {
    /// The login's name, unless the link has one.
    pub(crate) name: String,
    /// Whether its connection comes from a program of the daemon's own user.
    pub(crate) is_own_user: bool,
    /// The token that it holds already.
    pub(crate) token: Option<String>,
}

/// What a browser gets for a link.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Admission {
    login_id: LoginId,
    kind: LoginKind,
    token: String,
}

/// What a login's token grants.
#[derive(Clone)]
pub(crate) struct Grant {
    pub(crate) login_id: LoginId,
    pub(crate) kind: LoginKind,
    /// Whether only programs of the daemon's own user may present the token. Such a token is of no
    /// use to another user of this machine who gets hold of it.
    pub(crate) is_local_only: bool,
    pub(crate) revoked: CancellationToken,
}

impl Logins {
    /// Returns the new link's secret, and the time at which it expires.
    pub(super) fn add_link(
        &mut self,
        kind: LoginKind,
        name: Option<String>,
        now: Time,
    ) -> (String, Time) {
        if self.links.len() >= MAX_LINKS {
            self.links.pop_front();
        }
        let secret = secret::generate();
        let expires_at = Time::from_unix_millis(now.unix_millis() + LINK_MILLIS);
        self.links.push_back(PendingLink {
            secret_hash: Hash::of(&secret),
            kind,
            name: name.filter(|name| !name.trim().is_empty()),
            expires_at,
        });
        (secret, expires_at)
    }

    /// Uses up the link that has this secret, if there is one.
    pub(super) fn log_in(
        &mut self,
        secret: &str,
        visitor: Visitor,
        now: Time,
    ) -> Option<Admission> {
        self.links.retain(|link| now < link.expires_at);
        let hash = Hash::of(secret);
        let is_presented = |link: &PendingLink| link.secret_hash.matches(&hash);
        let link = self
            .links
            .remove(self.links.iter().position(is_presented)?)?;
        let kind = link.kind;

        if let Some(token) = visitor.token
            && let Some(held) = self.grant(&token)
        {
            // Each `agentctl web` in one browser would otherwise leave another login behind.
            if held.kind == kind && link.name.is_none() {
                let login_id = held.login_id;
                return Some(Admission {
                    login_id,
                    kind,
                    token,
                });
            }
            self.revoke(&held.login_id);
        }

        self.make_room();
        let login_id = LoginId::generate();
        let token = secret::generate();
        let name = link.name.unwrap_or(visitor.name);
        let name = head(name.trim(), MAX_NAME_BYTES);
        self.logins.push(Entry {
            login: Login::new(&login_id, kind, name, now, now),
            token_hash: Hash::of(&token),
            // A device comes through a proxy, whose user may change.
            is_local_only: kind == LoginKind::Browser && visitor.is_own_user,
            revoked: CancellationToken::new(),
        });
        Some(Admission {
            login_id,
            kind,
            token,
        })
    }

    pub(super) fn grant(&self, token: &str) -> Option<Grant> {
        let hash = Hash::of(token);
        let entry = self.logins.iter().find(|it| it.token_hash.matches(&hash))?;
        Some(Grant {
            login_id: entry.login.login_id.clone(),
            kind: entry.login.kind,
            is_local_only: entry.is_local_only,
            revoked: entry.revoked.clone(),
        })
    }

    pub(super) fn prove(&self, id: &LoginId, nonce: &str) -> Option<(LoginKind, String)> {
        let entry = &self.logins[self.position(id)?];
        Some((entry.login.kind, entry.token_hash.sign(nonce)))
    }

    /// Returns whether that changed anything.
    pub(super) fn note_use(&mut self, id: &LoginId, now: Time) -> bool {
        let Some(position) = self.position(id) else {
            return false;
        };
        let login = &mut self.logins[position].login;
        let is_news = now.unix_millis() - login.used_at.unix_millis() >= USE_MILLIS;
        if is_news {
            login.used_at = now;
        }
        is_news
    }

    pub(super) fn list(&self) -> Vec<Login> {
        self.logins.iter().map(|it| it.login.clone()).collect()
    }

    /// Returns whether there was such a login.
    pub(super) fn revoke(&mut self, id: &LoginId) -> bool {
        let Some(position) = self.position(id) else {
            return false;
        };
        self.logins.remove(position).revoked.cancel();
        true
    }

    pub(super) fn revoke_all(&mut self) {
        self.links.clear();
        for entry in self.logins.drain(..) {
            entry.revoked.cancel();
        }
    }

    fn make_room(&mut self) {
        if self.logins.len() >= MAX_LOGINS
            && let Some(stalest) = self.list().into_iter().min_by_key(|login| login.used_at)
        {
            self.revoke(&stalest.login_id);
        }
    }

    fn position(&self, id: &LoginId) -> Option<usize> {
        self.logins.iter().position(|it| it.login.login_id == *id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Time {
        Time::from_unix_millis(millis)
    }

    fn log_in(logins: &mut Logins, made: i64, used: i64) -> Option<Admission> {
        let (secret, _) = logins.add_link(LoginKind::Device, None, at(made));
        let visitor = Visitor {
            name: "phone".to_owned(),
            is_own_user: false,
            token: None,
        };
        logins.log_in(&secret, visitor, at(used))
    }

    #[test]
    fn a_link_expires_after_ten_minutes() {
        let mut logins = Logins::default();
        assert!(log_in(&mut logins, 0, 599_999).is_some());
        assert!(log_in(&mut logins, 0, 600_000).is_none());
    }

    #[test]
    fn one_login_too_many_ends_the_one_that_was_not_used_for_longest() {
        let mut logins = Logins::default();
        let [first, second] = [0, 1].map(|time| log_in(&mut logins, time, time).expect("valid"));
        assert!(logins.note_use(&first.login_id, at(USE_MILLIS)));
        let grant = logins.grant(&second.token).expect("valid");

        for _ in 1..MAX_LOGINS {
            log_in(&mut logins, 2, 2);
        }
        assert_eq!(logins.list().len(), MAX_LOGINS);
        assert!(logins.grant(&first.token).is_some());
        assert!(grant.revoked.is_cancelled());
    }
}
