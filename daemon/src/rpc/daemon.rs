//! The `daemon/*` methods, which describe, check, follow and stop the daemon itself.

use std::path::PathBuf;

use agentd_config::Config;
use agentd_core::ApiError;
use agentd_protocol::daemon::{
    DaemonDoctor, DaemonInfo, DaemonStop, DaemonSubscribe, Diagnosis, Info,
};
use agentd_protocol::session::Warning;
use agentd_protocol::{Done, Event, PROTOCOL, Paths, Time};
use agentd_store::Store;
use tokio::sync::broadcast::error::RecvError;
use tokio_util::sync::CancellationToken;

use super::Router;
use super::http::Http;
use super::router::{Pump, pump};
use crate::earlier_use;
use crate::session::{HealthChecks, ProjectContext, Sessions};

/// Registers the methods. `daemon/stop` cancels `stop`, which the daemon waits for while it serves.
pub(crate) fn register(
    router: &mut Router,
    sessions: &Sessions,
    socket: PathBuf,
    http: &Http,
    paths: &Paths,
    stop: CancellationToken,
) {
    let info = Info::new(env!("CARGO_PKG_VERSION"), PROTOCOL, std::process::id())
        .started_at(Time::now())
        .socket(socket);
    let handle = (sessions.clone(), paths.clone(), http.clone(), info);
    router.method(&handle, current_info);
    router.method(&(sessions.clone(), stop), request_stop);
    router.subscription(sessions.store(), subscribe);
}

pub(crate) fn register_doctor(router: &mut Router, config: &Config, health: &HealthChecks) {
    router.method(
        &(config.clone(), health.clone()),
        |(config, health), params: DaemonDoctor| async move {
            let project = ProjectContext::load(&config, &params.cwd, params.env).await?;
            Ok(Diagnosis::new(health.run_all(project).await))
        },
    );
}

async fn current_info(
    (sessions, paths, http, info): (Sessions, Paths, Http, Info),
    _: DaemonInfo,
) -> Result<Info, ApiError> {
    let warnings = Vec::from_iter(earlier_use::warning(&paths).await);
    Ok(info
        .active_sessions(sessions.active() as u32)
        .http(http.info().await)
        .warnings(warnings))
}

async fn request_stop(
    (sessions, stop): (Sessions, CancellationToken),
    params: DaemonStop,
) -> Result<Done, ApiError> {
    if params.if_idle && sessions.active() > 0 {
        return Err(ApiError::conflict("the daemon is busy"));
    }
    stop.cancel();
    Ok(Done::new())
}

/// Sends the notable events of all sessions from now on. A client that falls behind is sent a
/// warning in place of the events that it missed.
async fn subscribe(store: Store, _: DaemonSubscribe) -> Result<Pump, ApiError> {
    let mut bulletins = store.bulletins();
    Ok(pump(|sink| async move {
        loop {
            match bulletins.recv().await {
                Ok(event) => {
                    let mut event = Event::clone(&event);
                    store.present(&mut event.kind);
                    sink.send(&event).await?;
                }
                Err(RecvError::Lagged(count)) => sink.send(&missed_events(count)).await?,
                Err(RecvError::Closed) => return Ok(()),
            }
        }
    }))
}

fn missed_events(count: u64) -> Event {
    let text = format!("This client missed {count} events: list sessions and approvals again.");
    Event::new(Warning::new(text), Time::now())
}
