//! The HTTP transport, if the user's own settings ask for it.

use std::net::Ipv4Addr;

use agentd_protocol::daemon::{Finding, Health, HttpInfo};
use anyhow::Context;
use tokio::net::TcpListener;

use super::Core;
use crate::config::http::{HttpSettings, take_token};
use crate::rpc::http::Server;
use crate::rpc::metrics::Metrics;

/// It comes before any method is registered. A port that is taken must not keep the daemon from its work.
pub(super) async fn wire(core: &mut Core) -> (Option<Server>, Option<HttpInfo>) {
    let settings = core.config.user().http.clone();
    if !settings.enabled {
        return (None, None);
    }
    let (server, info, finding) = match open(core, settings).await {
        Ok((server, url)) => {
            let finding = Finding::new("http", Health::Ok, format!("listening on {url}"));
            (Some(server), HttpInfo::new().url(url).token_file(core.paths.http_token_file()), finding)
        }
        Err(error) => {
            let message = format!("{error:#}; mend that or change http.port, then run `agentctl daemon restart`");
            tracing::error!("HTTP is not served: {message}");
            (None, HttpInfo::new().error(message.clone()), Finding::new("http", Health::Error, message))
        }
    };
    core.doctor.add(move |_| std::future::ready(vec![finding.clone()]));
    (server, Some(info))
}

async fn open(core: &mut Core, HttpSettings { port, origins, .. }: HttpSettings) -> anyhow::Result<(Server, String)> {
    let file = core.paths.http_token_file();
    let token = move || take_token(&file).with_context(|| format!("cannot write {}", file.display()));
    let token = tokio::task::spawn_blocking(token).await??;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
    let url = format!("http://{}", listener.local_addr()?);
    let metrics = Metrics::start(&core.store, core.paths.database());
    core.router.measure(&metrics);
    Ok((Server { listener, token, origins, metrics }, url))
}
