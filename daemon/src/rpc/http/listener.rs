//! Accepts HTTP connections. This takes the place of `axum::serve`, which neither limits the number
//! of connections nor closes those that send nothing.

use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use super::limiter::{Limiter, Peer};
use super::peer::Ends;
use super::routes::READ_TIMEOUT;

/// The size limit of a request's line and headers, in bytes.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// Accepts connections until its task is aborted. They last until `closing` is cancelled.
pub(super) async fn serve(mut listener: TcpListener, routes: Router, closing: CancellationToken) {
    let mut limiter = Limiter::new();
    loop {
        // Unlike tokio's `accept`, axum's retries after an error.
        let (stream, _) = Listener::accept(&mut listener).await;
        limiter.spawn(|peer| serve_connection(stream, routes.clone(), peer, closing.clone()));
        // In a flood of connections, each gets to present its token before later ones push it out.
        tokio::task::yield_now().await;
    }
}

async fn serve_connection(
    stream: TcpStream,
    routes: Router,
    peer: Arc<Peer>,
    closing: CancellationToken,
) {
    let (Ok(daemon), Ok(peer_address)) = (stream.local_addr(), stream.peer_addr()) else {
        return;
    };
    let ends = Ends {
        daemon,
        peer: peer_address,
    };

    _ = stream.set_nodelay(true);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        request.extensions_mut().insert(ends);
        routes.call(request)
    });

    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES);
    let connection = http.serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection.with_upgrades());
    // An error here is the peer's doing, and ends only its connection.
    if closing.run_until_cancelled(&mut connection).await.is_none() {
        // A request that is under way, such as the one that closed the port, gets its response.
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}
