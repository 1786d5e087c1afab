//! Accepts HTTP connections. `axum::serve` neither bounds their number nor ends those that send nothing.

use std::io::Write;
use std::sync::Arc;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MOST_CONNECTIONS: usize = 128;
const LARGEST_HEAD: usize = 64 << 10;

/// A connection's place among the [`MOST_CONNECTIONS`]. Work that outlives its request holds a clone.
pub(super) type Seat = Arc<OwnedSemaphorePermit>;

pub(super) async fn serve(mut listener: TcpListener, routes: Router) {
    let seats = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        match seats.clone().try_acquire_owned() {
            Ok(seat) => drop(tokio::spawn(converse(stream, routes.clone(), Arc::new(seat)))),
            Err(_) => turn_away(stream),
        }
    }
}

async fn converse(stream: TcpStream, routes: Router, seat: Seat) {
    _ = stream.set_nodelay(true);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(seat.clone());
        routes.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(super::PATIENCE).max_buf_size(LARGEST_HEAD);
    _ = http.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}

/// The socket is new, so this little fits in its buffer at once.
fn turn_away(stream: TcpStream) {
    let text = format!("agentd serves at most {MOST_CONNECTIONS} HTTP connections: close one, and try again\n");
    let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1";
    let response = format!("{head}\r\ncontent-length: {}\r\n\r\n{text}", text.len());
    _ = stream.into_std().and_then(|mut stream| stream.write_all(response.as_bytes()));
}
