//! Builds every HTTP client of the daemon, with its TLS, its user agent, and the proxy and the
//! certificate authorities that the user's environment names.
//!
//! This crate is internal to agentd and is not a stable API. Only `agentd-protocol` is.

mod authorities;

use agentd_protocol::Env;
use reqwest::{Client, ClientBuilder, NoProxy, Proxy};
use url::{Host, Url};

use self::authorities::Authorities;

/// How an address is reached. Addresses with equal transports can share an HTTP client.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transport {
    is_tls: bool,
    proxy: Option<ProxySettings>,
    authorities: Authorities,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ProxySettings {
    address: String,
    /// The hosts that are reached without the proxy, separated by commas.
    no_proxy: String,
}

impl Transport {
    /// Returns the transport to `url` under the proxy variables in `env`. A loopback address is
    /// never reached through a proxy.
    pub fn to(url: &Url, env: &Env) -> Self {
        let is_tls = url.scheme() == "https";
        let scheme_variable = if is_tls { "https_proxy" } else { "http_proxy" };
        let address = variable(env, scheme_variable).or_else(|| variable(env, "all_proxy"));
        let exceptions = variable(env, "no_proxy").unwrap_or_default();
        let proxy = match address {
            Some(address) if !is_loopback(url) => Some(ProxySettings {
                address: address.to_owned(),
                no_proxy: format!("localhost,127.0.0.0/8,::1,{exceptions}"),
            }),
            _ => None,
        };
        Self {
            is_tls,
            proxy,
            authorities: Authorities::named_in(env),
        }
    }

    pub fn has_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    /// Builds a client for this transport. `adjust` adds the caller's own options.
    pub async fn client(
        &self,
        adjust: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> anyhow::Result<Client> {
        install_tls();
        // `no_proxy` keeps reqwest from reading the daemon's own environment.
        let defaults = Client::builder()
            .user_agent(concat!("agentd/", env!("CARGO_PKG_VERSION")))
            .no_proxy();
        let builder = adjust(defaults);
        let builder = match &self.proxy {
            Some(proxy) => {
                let exceptions = NoProxy::from_string(&proxy.no_proxy);
                builder.proxy(Proxy::all(&proxy.address)?.no_proxy(exceptions))
            }
            None if self.is_tls => builder,
            // Plain HTTP needs no certificates, so they are not loaded.
            None => return Ok(builder.tls_certs_only([]).build()?),
        };
        // This reads the client's and the system's certificates from disk.
        let authorities = self.authorities.clone();
        let build = move || builder.tls_certs_merge(authorities.load()).build();
        Ok(tokio::task::spawn_blocking(build).await??)
    }
}

/// Reads a variable by its lower-case name, then by its upper-case name. Empty counts as unset.
pub fn variable<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    let non_empty = |name: &str| env.get(name).filter(|value| !value.is_empty());
    let value = non_empty(name).or_else(|| non_empty(&name.to_uppercase()))?;
    Some(value)
}

/// Installs the process's TLS provider. Call this before a library builds a client of its own.
pub fn install_tls() {
    // It fails only if a provider is installed already.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but the alternative is a far heavier \
                  build"
    )]
    rustls::crypto::ring::default_provider()
        .install_default()
        .ok();
}

/// Whether `url` names this machine. An unspecified address, such as `0.0.0.0`, does.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    }
}
