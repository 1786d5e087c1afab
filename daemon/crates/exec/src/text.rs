//! Reads a program's output as text, wherever the reads happen to split its characters.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs::{Decoder, UTF_8};
use tokio::net::unix::pipe;

use super::escapes::EscapeFilter;

/// The most that one read takes from a pipe, in bytes.
const READ_BYTES: usize = 64 << 10;
/// The largest pipe that an ordinary user can ask for holds this many reads.
const READS_IN_A_FULL_PIPE: usize = 16;

/// The reading end of a pipe. Bytes that are not UTF-8, and NUL, become U+FFFD.
pub struct TextPipe {
    /// `None` once the pipe has reached its end.
    pipe: Option<pipe::Receiver>,
    decoder: Decoder,
    /// Set if the pipe is a terminal.
    escapes: Option<Box<EscapeFilter>>,
    /// How many bytes [`Self::next`] has read.
    pub(super) received: Arc<AtomicU64>,
}

impl TextPipe {
    pub fn new(pipe: pipe::Receiver) -> Self {
        Self {
            pipe: Some(pipe),
            decoder: UTF_8.new_decoder_without_bom_handling(),
            escapes: None,
            received: Arc::default(),
        }
    }

    /// Reads what a program writes to a terminal, without its escape sequences.
    pub(crate) fn of_terminal(pipe: pipe::Receiver) -> Self {
        Self {
            escapes: Some(Box::default()),
            ..Self::new(pipe)
        }
    }

    /// Waits for the next piece of text. Returns `None` once every writer has closed the pipe.
    /// Cancelling the wait loses nothing.
    pub async fn next(&mut self) -> Option<String> {
        loop {
            // A writer that never pauses must not keep the runtime's thread to itself.
            tokio::task::consume_budget().await;
            let pipe = self.pipe.as_ref()?;
            let ready = pipe.readable().await;
            let mut bytes = Vec::with_capacity(READ_BYTES);
            let text = match ready.and_then(|()| pipe.try_read_buf(&mut bytes)) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    continue;
                }
                Ok(0) | Err(_) => self.close(),
                Ok(count) => {
                    self.received.fetch_add(count as u64, Ordering::Relaxed);
                    self.text_of(&bytes)
                }
            };
            // The text is empty if the read ended inside its first character.
            if !text.is_empty() {
                return Some(text);
            }
        }
    }

    /// Takes the text that is in the pipe now, without waiting for writers that still hold it open.
    pub fn written(&mut self) -> String {
        let mut text = String::new();
        let mut bytes = vec![0; READ_BYTES];
        for _ in 0..READS_IN_A_FULL_PIPE {
            let Some(pipe) = &self.pipe else { break };
            // Not `try_read`, which goes by readiness that the runtime may not have seen yet.
            match nix::unistd::read(pipe, &mut bytes) {
                Ok(0) => text += &self.close(),
                Ok(count) => text += &self.text_of(&bytes[..count]),
                Err(_) => break,
            }
        }
        text
    }

    fn text_of(&mut self, bytes: &[u8]) -> String {
        let text = decode(&mut self.decoder, bytes, Piece::More);
        match &mut self.escapes {
            Some(filter) => filter.push(&text),
            None => text,
        }
    }

    /// Closes the pipe. Returns U+FFFD if the output ended inside a character, or else nothing.
    fn close(&mut self) -> String {
        self.pipe = None;
        decode(&mut self.decoder, &[], Piece::Last)
    }
}

/// Whether further bytes may follow those that are being decoded.
#[derive(PartialEq)]
enum Piece {
    More,
    Last,
}

fn decode(decoder: &mut Decoder, bytes: &[u8], piece: Piece) -> String {
    let capacity = decoder.max_utf8_buffer_length(bytes.len());
    let mut text = String::with_capacity(capacity.unwrap_or_default());
    // With that capacity the decoder always takes the whole input.
    let _ = decoder.decode_to_string(bytes, &mut text, piece == Piece::Last);
    if text.contains('\0') {
        text.replace('\0', "\u{fffd}")
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_the_same_wherever_the_reads_split_it() {
        let rows: [(&[u8], &str); 3] = [
            ("aé日🦀z".as_bytes(), "aé日🦀z"),
            (b"\xff\0a", "\u{fffd}\u{fffd}a"),
            (b"cut \xe6\x97", "cut \u{fffd}"),
        ];
        for (bytes, expected) in rows {
            for at in 0..=bytes.len() {
                let mut decoder = UTF_8.new_decoder_without_bom_handling();
                let text = decode(&mut decoder, &bytes[..at], Piece::More)
                    + &decode(&mut decoder, &bytes[at..], Piece::Last);
                assert_eq!(text, expected, "split at {at}");
            }
        }
    }
}
