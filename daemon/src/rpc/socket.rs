//! The Unix socket transport: one JSON text on each line, for the daemon's own user alone.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use agentd_protocol::MAX_REQUEST_BYTES;
use jsonrpsee::core::server::Methods;
use serde_json::value::RawValue;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter, Interest};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;

use super::dispatch;
use super::intake::Intake;
use crate::access::Caller;

/// The pause after a failed `accept`, so that a lack of file descriptors causes no busy loop.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(200);

/// Accepts connections until its task is aborted.
pub(crate) async fn serve(listener: UnixListener, methods: Methods) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if is_same_user(&stream) => {
                tokio::spawn(serve_connection(stream, methods.clone()));
            }
            Ok(_) => tracing::warn!("refused a connection from another user"),
            Err(error) => {
                tracing::error!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

fn is_same_user(stream: &UnixStream) -> bool {
    let daemon_user = nix::unistd::geteuid().as_raw();
    let peer = stream.peer_cred();
    peer.is_ok_and(|peer| peer.uid() == daemon_user)
}

async fn serve_connection(stream: UnixStream, methods: Methods) {
    let (reader, writer) = stream.into_split();
    let (intake, queue) = Intake::new(methods, Caller::Owner);
    let read_until_hang_up = async {
        let mut reader = BufReader::new(reader);
        read_requests(&mut reader, intake).await?;
        // The end of the requests is not the end of the connection: `echo … | socat` closes its
        // writing half and still reads.
        wait_for_hang_up(reader.get_ref()).await
    };
    tokio::select! {
        _ = read_until_hang_up => {}
        _ = write_responses(writer, queue) => {}
    }
}

/// Starts a request for each line, until the client closes its writing half.
async fn read_requests(
    reader: &mut BufReader<OwnedReadHalf>,
    mut intake: Intake,
) -> io::Result<()> {
    loop {
        let line = read_bounded_line(reader).await?;
        if line.is_empty() {
            return Ok(());
        }

        if line.len() > MAX_REQUEST_BYTES && !line.ends_with(b"\n") {
            intake.connection.send(dispatch::too_large()).await;
            drop(line);
            skip_rest_of_line(reader).await?;
        } else if !line.trim_ascii().is_empty() {
            intake.start(line).await;
        }
    }
}

/// Reads the next line, or as much of it as shows that it is too long. The result is empty at the
/// end of the input.
async fn read_bounded_line(reader: &mut BufReader<OwnedReadHalf>) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    let mut bounded = reader.take(MAX_REQUEST_BYTES as u64 + 1);
    bounded.read_until(b'\n', &mut line).await?;
    Ok(line)
}

async fn skip_rest_of_line(reader: &mut BufReader<OwnedReadHalf>) -> io::Result<()> {
    loop {
        let piece = read_bounded_line(reader).await?;
        if piece.is_empty() || piece.ends_with(b"\n") {
            return Ok(());
        }
    }
}

/// Writes responses and notifications until the queue ends. That happens when the client has closed
/// its writing half, and no request or subscription is left.
async fn write_responses(
    writer: OwnedWriteHalf,
    mut queue: mpsc::Receiver<Box<RawValue>>,
) -> io::Result<()> {
    let mut writer = BufWriter::new(writer);
    while let Some(json) = queue.recv().await {
        writer.write_all(json.get().as_bytes()).await?;
        writer.write_all(b"\n").await?;
        if queue.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}

/// Waits until the client has closed its reading half too.
async fn wait_for_hang_up(reader: &OwnedReadHalf) -> io::Result<()> {
    // A copy of the descriptor is watched, because clearing the readiness of the socket itself
    // would stall its writer.
    let copy = reader.as_ref().as_fd().try_clone_to_owned()?;
    // SAFETY: the `AsyncFd` owns the descriptor, and nothing replaces it.
    let socket = unsafe { AsyncFd::register_with_interest(copy, Interest::WRITABLE) }?;
    loop {
        let mut readiness = socket.writable().await?;
        if readiness.ready().is_write_closed() {
            return Ok(());
        }
        readiness.clear_ready();
    }
}
