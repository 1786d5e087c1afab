//! Starts the requests that arrive on one socket or WebSocket connection.
//!
//! Requests run in parallel up to a limit, except that those which give a session work or change it
//! keep their order.

use std::collections::HashMap;
use std::sync::Arc;

use jsonrpsee::core::server::Methods;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::dispatch::Connection;
use crate::access::Caller;

/// The most requests of one connection that run at once.
const MAX_IN_FLIGHT: usize = 256;
/// The most responses and notifications that wait to be written to one connection.
const MAX_OUTGOING: usize = 32;
/// These methods take effect in the order in which one connection sent them for one session. Other
/// methods may overtake them.
const ORDERED_METHODS: [&str; 5] = [
    "session/prompt",
    "session/call",
    "session/compact",
    "session/update",
    "session/cancel",
];

/// Takes in the requests of one connection.
pub(super) struct Intake {
    pub(super) connection: Arc<Connection>,
    in_flight: Arc<Semaphore>,
    /// For each session id, a channel that closes when the session's latest ordered request has
    /// been answered.
    latest_ordered: HashMap<String, oneshot::Receiver<()>>,
}

impl Intake {
    /// Returns the intake, and the queue of responses and notifications for the transport to write.
    /// The queue ends once the intake is dropped and nothing is left to send.
    pub(super) fn new(methods: Methods, caller: Caller) -> (Self, mpsc::Receiver<Box<RawValue>>) {
        let (outgoing, queue) = mpsc::channel(MAX_OUTGOING);
        let intake = Self {
            connection: Arc::new(Connection::new(methods, caller, Some(outgoing))),
            in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
            latest_ordered: HashMap::new(),
        };
        (intake, queue)
    }

    /// Starts a request in a task of its own. It waits while too many requests are in flight, but
    /// not for the response.
    pub(super) async fn start(&mut self, request: Vec<u8>) {
        let permit = self.in_flight.clone().acquire_owned().await;

        // Sessions whose ordered requests are all answered are forgotten, which bounds the map.
        self.latest_ordered
            .retain(|_, answered| answered.try_recv() == Err(TryRecvError::Empty));
        let (unanswered, answered) = oneshot::channel();
        let previous = match ordered_session(&request) {
            Some(session) => self.latest_ordered.insert(session, answered),
            None => None,
        };

        let connection = self.connection.clone();
        tokio::spawn(async move {
            if let Some(previous) = previous {
                _ = previous.await;
            }
            connection.answer(&request).await;
            drop(permit);
            drop(unanswered);
        });
    }
}

/// Returns the id of the session that a request names, if its method is one of the ordered ones.
fn ordered_session(request: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Request {
        method: String,
        params: Params,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        session_id: String,
    }

    let request: Request = serde_json::from_slice(request).ok()?;
    let is_ordered = ORDERED_METHODS.contains(&request.method.as_str());
    is_ordered.then_some(request.params.session_id)
}
