//! Sets up the daemon's own log.
//!
//! The log goes to a file that is rotated once, and also to standard error if a terminal or
//! systemd's journal reads that. Each line starts with the spans that it was written in, such as
//! the turn and the tool call.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Mutex;

use agentd_policy::Secrets;
use agentd_protocol::Paths;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::writer::MakeWriterExt;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// The size in bytes at which the log file is rotated.
const MAX_FILE_BYTES: usize = 2 << 20;

/// Starts logging, and has panics logged too. `level` applies to agentd's own crates.
pub(crate) fn start(paths: &Paths, level: Level) {
    let has_reader = io::stderr().is_terminal() || std::env::var_os("JOURNAL_STREAM").is_some();
    let stderr = (|| Redacting(io::stderr())).with_filter(move |_| has_reader);

    tracing_subscriber::fmt()
        // `filter` alone decides what is logged.
        .with_max_level(Level::TRACE)
        .with_writer(Mutex::new(Redacting(log_file(paths))).and(stderr))
        .with_ansi(false)
        .log_internal_errors(false)
        .finish()
        .with(filter(level))
        .init();

    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{panic}\n{}", std::backtrace::Backtrace::capture())
    }));
}

/// Redacts each line, which the subscriber writes in one piece.
struct Redacting<W>(W);

impl<W: io::Write> io::Write for Redacting<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        self.0
            .write_all(Secrets::known().redact(&text).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn log_file(paths: &Paths) -> FileRotate<AppendCount> {
    let mut options = File::options();
    options.read(true).append(true).create(true).mode(0o600);
    FileRotate::new(
        paths.log_file(),
        AppendCount::new(1),
        ContentLimit::BytesSurpassed(MAX_FILE_BYTES),
        Compression::None,
        Some(options),
    )
}

/// Libraries log only their warnings, whatever the level, because their debug lines may hold keys.
fn filter(level: Level) -> Targets {
    Targets::new()
        .with_default(Level::WARN)
        // A target is a prefix, so this also covers `agentd_store` and the other crates.
        .with_target("agentd", level)
        // rmcp's warnings name a server's URL, which may hold a key too.
        .with_target("rmcp", LevelFilter::OFF)
}
