//! Keeps `web_fetch` away from this machine and its network, unless a rule names the exact address.
//!
//! The guard is the HTTP client's DNS resolver, so the addresses that it checks are the ones that
//! the client connects to. A proxy looks names up itself, so there the guard looks first.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use agentd_policy::{Access, Origin, Policy, Subject, Verdict};
use agentd_protocol::permission::Ruling;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use crate::tools::Scope;
use crate::tools::network::is_public;

/// How long a name is looked up before it is left to the proxy.
const LOOKUP_BEFORE_PROXY: Duration = Duration::from_secs(2);

/// Decides which addresses of one host may be connected to.
#[derive(Clone)]
pub(super) struct Guard {
    /// The host as permission rules name it, without a trailing dot.
    pub(super) host: String,
    policy: Arc<Policy>,
}

impl Guard {
    /// Fails if the URL itself shows that the host is local, and no rule names that host. A name is
    /// not looked up here, because the call may not be cleared yet.
    pub(super) fn new(scope: &Scope, url: &Url) -> Result<Self, String> {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let guard = Self {
            host: host.to_owned(),
            policy: scope.policy.clone(),
        };

        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => !is_public(address.into()),
            Some(Host::Ipv6(address)) => !is_public(address.into()),
            _ => guard.is_localhost(),
        };
        if is_local && !guard.has_exact_rule(host) {
            return Err(refusal(host));
        }
        Ok(guard)
    }

    /// Returns what the policy says about fetching from this host.
    pub(super) fn verdict(&self) -> Verdict {
        self.judge(&self.host)
    }

    /// Fails if the host has any address that is refused, since a proxy may choose any. Behind a
    /// proxy this machine often knows no outside name, so a name that it does not know passes.
    pub(super) async fn check_before_proxy(&self) -> Result<(), String> {
        let lookup = tokio::net::lookup_host((self.host.as_str(), 0));
        let Ok(Ok(found)) = tokio::time::timeout(LOOKUP_BEFORE_PROXY, lookup).await else {
            return Ok(());
        };
        let mut addresses = found.map(|address| address.ip());
        match addresses.find(|address| !self.allows(*address) && !is_proxys_alias(*address)) {
            Some(local) => Err(self.refusal_at(local)),
            None => Ok(()),
        }
    }

    fn refusal_at(&self, address: IpAddr) -> String {
        format!("{} is at {}", self.host, refusal(&as_url_host(address)))
    }

    fn judge(&self, host: &str) -> Verdict {
        self.policy.judge(&Subject {
            tool: super::NAME,
            source: &Origin::BuiltIn,
            accesses: &[Access::Host(host.to_owned())],
        })
    }

    /// Whether a rule names this very host and does not deny it. A permission mode, a wildcard or
    /// a single approval does not count.
    fn has_exact_rule(&self, host: &str) -> bool {
        let verdict = self.judge(host);
        if verdict.decision == Ruling::Deny {
            return false;
        }
        let rule = verdict.rule.as_deref().unwrap_or_default();
        let Some((_tool, pattern)) = rule.split_once('(') else {
            return false;
        };
        !pattern.contains('*') && pattern.to_lowercase().contains(host)
    }

    fn is_localhost(&self) -> bool {
        self.host == "localhost" || self.host.ends_with(".localhost")
    }

    /// Returns those of the host's addresses that may be connected to, or an error if all of them
    /// are refused.
    fn filter_addresses(&self, addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, String> {
        let (allowed, refused): (Vec<_>, Vec<_>) = addresses
            .into_iter()
            .partition(|address| self.allows(address.ip()));
        if allowed.is_empty()
            && let Some(local) = refused.first()
        {
            return Err(self.refusal_at(local.ip()));
        }
        Ok(allowed)
    }

    /// Whether this address may be connected to. A rule for the host's name is not enough, because
    /// whoever owns the name chooses its addresses.
    fn allows(&self, address: IpAddr) -> bool {
        is_public(address)
            || (address.is_loopback() && self.is_localhost())
            || self.has_exact_rule(&as_url_host(address))
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let resolved = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let mut addresses: Vec<SocketAddr> = resolved.collect();

            // The only other name that is ever looked up is that of the user's own proxy.
            let is_proxy = name.as_str().trim_end_matches('.') != guard.host;
            if !is_proxy {
                addresses = guard.filter_addresses(addresses)?;
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

/// Some proxies come with a name server that gives every name an address of the benchmarking range.
fn is_proxys_alias(address: IpAddr) -> bool {
    matches!(address, IpAddr::V4(address) if matches!(address.octets(), [198, 18 | 19, ..]))
}

fn refusal(host: &str) -> String {
    format!(
        "{host}: a local address is fetched only if the user has the allow rule \
         WebFetch(domain:{host})."
    )
}

/// Writes an address as a URL does, which puts an IPv6 address in brackets.
fn as_url_host(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => Host::<String>::Ipv6(address).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use agentd_config::testing::Scratch;
    use agentd_exec::Confinement;
    use agentd_policy::Stance;
    use agentd_protocol::session::PermissionMode;

    use super::*;

    #[tokio::test]
    async fn a_name_that_leads_to_a_local_address_needs_a_rule_for_the_address() {
        let scratch = Scratch::new();
        for (host, rule, expected) in [
            ("wiki.test", "WebFetch(domain:wiki.test)", false),
            ("wiki.test", "WebFetch(domain:127.0.0.1)", true),
            ("localhost", "WebFetch(domain:localhost)", true),
        ] {
            let mode = PermissionMode::BypassPermissions;
            let sandbox = Confinement::None;
            let stance = Stance {
                mode,
                cwd: &scratch.root,
                allow: &[rule.into()],
                deny: &[],
                readable: &[],
                sandbox,
            };
            let guard = Guard {
                host: host.into(),
                policy: Policy::new(&scratch.load(), &scratch.paths, stance).into(),
            };
            let found =
                |address: [u8; 4]| guard.filter_addresses(vec![(address, 0).into()]).is_ok();
            assert_eq!(
                [[127, 0, 0, 1], [10, 0, 0, 1], [192, 0, 2, 1]].map(found),
                [expected, false, true],
                "{rule}"
            );

            // The system finds this name at 127.0.0.1 without asking any server.
            let host = host.replace("wiki.test", "127.1");
            let checked = Guard { host, ..guard }.check_before_proxy().await;
            assert_eq!(checked.is_ok(), expected, "{rule}");
        }
    }
}
