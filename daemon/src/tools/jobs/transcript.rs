//! Records a command's output with its secrets redacted, and without the diffs of denied files.
//!
//! Memory holds the start and the end of the output. A log file holds the start up to a larger
//! limit, and gets the end from memory when the command is over.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentd_core::MAX_COMMAND_OUTPUT_BYTES;
use agentd_exec::{Capture, Exec, Shell, TextPipe};
use agentd_policy::DiffFilter;
use agentd_protocol::id::{JobId, SessionId};
use agentd_store::LiveText;
use agentd_text::head;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;

use super::redactor::Redactor;
use crate::tools::Scope;

/// How many bytes of the output are kept in memory.
const MAX_MEMORY_BYTES: usize = 256 << 10;
/// How many bytes from the start of the output are written to the log file.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// The most log files that a session keeps. Older ones are deleted.
const MAX_FILES: usize = 64;
/// The pause after each read once the log file is full, so that a command that floods its output
/// does not also keep the daemon busy.
const FLOOD_PAUSE: Duration = Duration::from_millis(1);

/// The recorded output of one command.
pub(crate) struct Transcript {
    /// The part of the output that is in memory.
    capture: watch::Sender<Capture>,
    diffs: Option<DiffFilter>,
    redactor: Redactor,
    /// Sends the output to the clients that are watching the call.
    live: Option<LiveText>,
    exec: Exec,
    session: SessionId,
    file_name: String,
    /// The log file is created once the output has more than this many bytes.
    file_threshold: u64,
    /// `None` until the threshold is passed, and an error if the file could not be written.
    file: Option<io::Result<LogFile>>,
    stdout: Option<SeparateStdout>,
}

struct LogFile {
    file: File,
    /// How many bytes of the output the file holds.
    length: u64,
    /// The session's output folder, which counts as in use while this handle exists.
    folder: Arc<PathBuf>,
}

/// A standard output that has a pipe of its own.
struct SeparateStdout {
    pipe: TextPipe,
    /// What has come through this pipe alone.
    transcript: Box<Transcript>,
}

impl Transcript {
    /// Creates the transcript of a command that the model waits for. It gets a log file only if
    /// the output does not fit in memory.
    pub(crate) fn of_call(exec: &Exec, scope: &Scope, live: LiveText) -> Self {
        Self {
            live: Some(live),
            file_name: log_name(&JobId::generate()),
            file_threshold: MAX_MEMORY_BYTES as u64,
            ..Self::in_memory(exec, scope)
        }
    }

    /// Creates the transcript of a job. All of its output goes to a log file, from which it can be
    /// read after the job has ended.
    pub(super) fn of_job(exec: &Exec, scope: &Scope, id: &JobId) -> Self {
        Self {
            file_name: log_name(id),
            file_threshold: 0,
            ..Self::in_memory(exec, scope)
        }
    }

    /// Creates a transcript that never gets a log file.
    fn in_memory(exec: &Exec, scope: &Scope) -> Self {
        Self {
            capture: watch::Sender::new(Capture::new(MAX_MEMORY_BYTES)),
            diffs: DiffFilter::new(&scope.policy),
            redactor: Redactor::new(scope),
            live: None,
            exec: exec.clone(),
            session: scope.session_id.clone(),
            file_name: String::new(),
            file_threshold: u64::MAX,
            file: None,
            stdout: None,
        }
    }

    /// Records this pipe too, and keeps a copy of what comes through it for
    /// [`take_stdout`](Self::take_stdout).
    pub(crate) fn with_stdout(mut self, pipe: Option<TextPipe>, scope: &Scope) -> Self {
        if let Some(pipe) = pipe {
            // An output that has lost its middle is then too large for a step, and is not used.
            let capture = Capture::new(MAX_COMMAND_OUTPUT_BYTES);
            let transcript = Box::new(Self {
                capture: watch::Sender::new(capture),
                ..Self::in_memory(&self.exec, scope)
            });
            self.stdout = Some(SeparateStdout { pipe, transcript });
        }
        self
    }

    /// Returns the standard output alone, if it had a pipe of its own. The command must have ended.
    pub(crate) async fn take_stdout(&mut self) -> Option<String> {
        let mut stdout = self.stdout.take()?;
        let rest = stdout.pipe.written();
        self.record(&rest).await;
        stdout.transcript.record(&rest).await;
        stdout.transcript.close().await;
        Some(stdout.transcript.excerpt())
    }

    /// Returns a view of the output that updates as the output grows.
    pub(super) fn subscribe(&self) -> watch::Receiver<Capture> {
        self.capture.subscribe()
    }

    /// Returns the whole output if it fits in memory, and otherwise its start and its end.
    pub(crate) fn excerpt(&self) -> String {
        self.capture.borrow().excerpt()
    }

    /// Records the output that arrives until `event` completes, and returns the event's value.
    pub(crate) async fn record_until<T>(
        &mut self,
        output: &mut TextPipe,
        event: impl Future<Output = T>,
    ) -> T {
        tokio::pin!(event);
        loop {
            tokio::select! {
                biased;
                outcome = &mut event => return outcome,
                Some(text) = output.next() => self.record(&text).await,
                Some(text) = async { self.stdout.as_mut()?.pipe.next().await } => {
                    self.record(&text).await;
                    if let Some(stdout) = &mut self.stdout {
                        stdout.transcript.record(&text).await;
                    }
                }
            }
        }
    }

    /// Stops a shell and all that it started, and records what they print as they exit.
    pub(crate) async fn stop(&mut self, mut shell: Shell) {
        self.record_until(&mut shell.output, shell.process.stop())
            .await;
        self.record(&shell.output.written()).await;
    }

    /// Redacts a piece of output and stores it.
    pub(super) async fn record(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let filtered = self.diffs.as_mut().map(|diffs| diffs.push(text));
        let text = filtered.as_deref().unwrap_or(text);
        let shown = self.redactor.push(text).await;
        self.store(&shown).await;
    }

    /// Completes the log file. If the output was too long to keep in memory, returns a note that
    /// tells the model where the file is.
    pub(crate) async fn close(&mut self) -> Option<String> {
        let rest = self.diffs.as_mut().map(DiffFilter::finish);
        let shown = self.redactor.finish(&rest.unwrap_or_default()).await;
        self.store(&shown).await;

        let total = self.capture.borrow().total();
        let completed = match self.file.take()? {
            Ok(log) => self.complete_file(log, total).await,
            Err(error) => Err(error),
        };
        if total <= MAX_MEMORY_BYTES as u64 {
            return None;
        }
        match completed {
            Ok(note) => Some(note),
            Err(error) => Some(format!("the whole output could not be saved: {error}")),
        }
    }

    /// Appends the end of the output to the log file, and returns a note on what the file holds.
    async fn complete_file(&self, mut log: LogFile, total: u64) -> io::Result<String> {
        let mut end = self.capture.borrow().since(log.length).to_owned();
        let dropped = total - log.length - end.len() as u64;
        if dropped > 0 {
            end.insert_str(0, &format!("\n[... {dropped} bytes left out ...]\n"));
        }
        log.file.write_all(end.as_bytes()).await?;
        log.file.flush().await?;

        let path = log.folder.join(&self.file_name);
        let path = path.display();
        Ok(match dropped {
            0 => format!("all {total} bytes are in {path}"),
            _ => format!("of {total} bytes, {dropped} were dropped; the rest are in {path}"),
        })
    }

    /// Adds redacted text to the log file and to memory, and sends it to watching clients.
    async fn store(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        self.write_to_file(text).await;
        self.capture.send_modify(|capture| capture.push(text));
        if let Some(live) = &self.live {
            live.push(text);
        }
    }

    async fn write_to_file(&mut self, text: &str) {
        let offset = self.capture.borrow().total();
        if self.file.is_none() && offset + text.len() as u64 > self.file_threshold {
            self.file = Some(self.create_file().await);
        }
        let Some(Ok(log)) = &mut self.file else {
            return;
        };

        // The file falls behind the output only when it is full.
        if log.length != offset {
            tokio::time::sleep(FLOOD_PAUSE).await;
            return;
        }
        let part = head(text, MAX_FILE_BYTES.saturating_sub(offset) as usize);
        log.length += part.len() as u64;
        if let Err(error) = log.file.write_all(part.as_bytes()).await {
            self.file = Some(Err(error));
        }
    }

    /// Creates the log file, and writes the output so far to it.
    async fn create_file(&self) -> io::Result<LogFile> {
        let exec = self.exec.clone();
        let session = self.session.clone();
        let file_name = self.file_name.clone();
        let output_so_far = self.excerpt();

        let create = move || {
            let folder = exec.use_output_folder(&session)?;
            delete_oldest_files(&folder);
            let mut file = std::fs::File::create(folder.join(file_name))?;
            io::Write::write_all(&mut file, output_so_far.as_bytes())?;
            Ok(LogFile {
                file: file.into(),
                length: output_so_far.len() as u64,
                folder,
            })
        };
        tokio::task::spawn_blocking(create).await?
    }
}

/// Returns the name of a job's log file. An imported session can hold any id, so only letters and
/// digits are kept.
pub(super) fn log_name(id: &JobId) -> String {
    let is_unsafe = |character: char| !character.is_ascii_alphanumeric();
    format!("{}.log", id.as_str().replace(is_unsafe, "-"))
}

/// Makes room for one more log file. A failure only leaves an old file in place, so it is ignored.
fn delete_oldest_files(folder: &Path) {
    let Ok(entries) = folder.read_dir() else {
        return;
    };
    let mut files = Vec::new();
    for entry in entries.flatten() {
        if let Ok(modified) = entry.metadata().and_then(|metadata| metadata.modified()) {
            files.push((modified, entry.path()));
        }
    }
    files.sort();

    let newest_first = files.iter().rev();
    for (_, path) in newest_first.skip(MAX_FILES - 1) {
        let _ = std::fs::remove_file(path);
    }
}
