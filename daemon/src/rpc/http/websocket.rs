//! JSON-RPC on a WebSocket: one JSON text in each message.

use std::sync::Arc;
use std::time::Duration;

use agentd_protocol::MAX_REQUEST_BYTES;
use agentd_text::head;
use axum::extract::State;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::guard::Authenticated;
use super::limiter::Slot;
use super::routes::Server;
use crate::access::Caller;
use crate::rpc::intake::Intake;

/// The size limit of the reason in a close frame, in bytes. The frame has no room for more.
const MAX_REASON_BYTES: usize = 120;
/// A peer that has stopped reading loses its connection after this time.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the daemon tries to tell a peer why its connection is closed.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
/// The close code that tells a page that its login has ended.
const REVOKED: u16 = 4001;

/// Handles `GET /rpc` by turning the connection into a WebSocket.
pub(super) async fn upgrade(
    State(server): State<Arc<Server>>,
    Authenticated(caller): Authenticated,
    slot: Slot,
    request: WebSocketUpgrade,
) -> Response {
    request
        .protocols(["agentd"])
        .max_message_size(MAX_REQUEST_BYTES)
        .max_frame_size(MAX_REQUEST_BYTES)
        .on_upgrade(move |socket| async move {
            serve_connection(socket, &server, caller).await;
            drop(slot);
        })
}

async fn serve_connection(socket: WebSocket, server: &Server, caller: Caller) {
    let (mut writer, mut reader) = socket.split();
    let (mut intake, mut queue) = Intake::new(server.methods.clone(), caller.clone());
    let exchange = async {
        tokio::select! {
            result = read_requests(&mut reader, &mut intake) => result.err(),
            _ = write_responses(&mut writer, &mut queue) => None,
        }
    };
    let (code, reason) = tokio::select! {
        // After a revocation, nothing more is read or sent.
        biased;
        () = caller.revoked() => (REVOKED, "this login was revoked".to_owned()),
        () = server.closing.cancelled() => (close_code::AWAY, "HTTP was turned off".to_owned()),
        read_error = exchange => match read_error {
            Some(error) => (close_code::POLICY, error.to_string()),
            None => return,
        },
    };

    // This ends the subscriptions, however long the peer takes to read the last frame.
    drop(queue);
    let reason = head(&reason, MAX_REASON_BYTES).into();
    let frame = CloseFrame { code, reason };
    _ = timeout(CLOSE_TIMEOUT, writer.send(Message::Close(Some(frame)))).await;
}

/// Starts a request for each message, until the peer closes the connection or breaks the protocol.
async fn read_requests(
    reader: &mut SplitStream<WebSocket>,
    intake: &mut Intake,
) -> Result<(), axum::Error> {
    while let Some(message) = reader.next().await {
        let message = message?;
        if matches!(message, Message::Text(_) | Message::Binary(_)) {
            intake.start(message.into_data().into()).await;
        }
    }
    Ok(())
}

async fn write_responses(
    writer: &mut SplitSink<WebSocket, Message>,
    queue: &mut mpsc::Receiver<Box<RawValue>>,
) -> anyhow::Result<()> {
    while let Some(json) = queue.recv().await {
        let text = Box::<str>::from(json).into_string();
        timeout(WRITE_TIMEOUT, writer.feed(Message::text(text))).await??;
        if queue.is_empty() {
            timeout(WRITE_TIMEOUT, writer.flush()).await??;
        }
    }
    Ok(())
}
