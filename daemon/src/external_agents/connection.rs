//! The client's side of ACP over an agent's pipes.
//!
//! The protocol's SDK reads lines of any length into queues of any size. An agent may print
//! anything, so here each line and each queue has a bound, and nothing is read before it is wanted.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agentd_exec::{Capture, TextPipe, without_escapes};
use agentd_text::tail;
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::task::AbortOnDropHandle;

use super::{ExternalAgent, Failure, redact};

const PROTOCOL_VERSION: u64 = 1;
const METHOD_NOT_FOUND: i64 = -32_601;
const MAX_LINE_BYTES: usize = 16 << 20;
/// Some agents log a few lines to their standard output.
const MAX_JUNK_LINES: u32 = 50;
/// After such a line, a message must show within this time that the program is an agent after all.
const JUNK_TIMEOUT: Duration = Duration::from_secs(30);
/// How many messages may wait for an agent that does not read them.
const MAX_UNSENT: usize = 64;
/// The most that each request before the prompt may take.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long an agent gets to save its session and end by itself.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_SESSION_ID_BYTES: usize = 1024;
const LAST_OUTPUT_BYTES: usize = 1500;

pub(crate) struct Connection {
    lines: FramedRead<pipe::Receiver, AnyDelimiterCodec>,
    unsent: mpsc::Sender<String>,
    last_request: u64,
    junk_lines: u32,
    /// Set while the last line was junk.
    junk_since: Option<Instant>,
    output: LastOutput,
    writer: AbortOnDropHandle<()>,
}

/// A message from the agent that needs attention.
pub(crate) enum Incoming {
    /// The result of the latest request.
    Result(Value),
    /// The `update` of a `session/update`.
    Update(Value),
    /// A `session/request_permission`, which waits for [`Connection::respond`].
    Permission { id: Value, params: Value },
}

/// The agent's session, ready for a prompt.
pub(crate) struct OpenSession {
    pub(crate) id: String,
    /// Whether it is the earlier session that was asked for.
    pub(crate) is_loaded: bool,
    pub(crate) takes_images: bool,
}

/// The end of what an agent has said, logged, or printed as junk. Cheap to clone.
#[derive(Clone)]
pub(crate) struct LastOutput(Arc<Mutex<Capture>>);

impl Connection {
    pub(crate) fn new(mut stdin: pipe::Sender, stdout: pipe::Receiver, output: LastOutput) -> Self {
        let (unsent, mut queue) = mpsc::channel::<String>(MAX_UNSENT);
        let write = async move {
            // A failed write shows as the end of the agent, or as its silence.
            while let Some(line) = queue.recv().await {
                _ = stdin.write_all(line.as_bytes()).await;
            }
        };
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), vec![], MAX_LINE_BYTES);
        Self {
            lines: FramedRead::new(stdout, codec),
            unsent,
            last_request: 0,
            junk_lines: 0,
            junk_since: None,
            output,
            writer: AbortOnDropHandle::new(tokio::spawn(write)),
        }
    }

    /// Greets the agent, and has it load its `earlier` session. If it cannot, it begins a new one.
    pub(crate) async fn open_session(
        &mut self,
        agent: &ExternalAgent,
        cwd: &Path,
        earlier: Option<&str>,
    ) -> Result<OpenSession, Failure> {
        let timeout = agent.timeout().min(START_TIMEOUT);
        // With no capabilities, the agent reads, writes and runs all by itself, in its sandbox.
        let greeting = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {},
            "clientInfo": {"name": "agentd", "version": env!("CARGO_PKG_VERSION")},
        });
        let greeted = self.call("initialize", greeting, timeout).await?;
        if greeted["protocolVersion"] != PROTOCOL_VERSION {
            let why = format!("it has not agreed to version {PROTOCOL_VERSION}");
            return Err(Failure::Junk(why));
        }
        let abilities = &greeted["agentCapabilities"];
        let place = json!({"cwd": cwd.to_string_lossy(), "mcpServers": []});

        let mut loaded = None;
        if let Some(id) = earlier.filter(|_| abilities["loadSession"] == true) {
            let mut params = place.clone();
            params["sessionId"] = id.into();
            match self.call("session/load", params, timeout).await {
                Ok(session) => loaded = Some((id.to_owned(), session)),
                Err(Failure::Refused(_)) => {}
                Err(failure) => return Err(failure),
            }
        }
        let is_loaded = loaded.is_some();
        let (id, session) = if let Some(loaded) = loaded {
            loaded
        } else {
            let session = self.call("session/new", place, timeout).await?;
            let id = session["sessionId"].as_str();
            let id = id.filter(|id| id.len() <= MAX_SESSION_ID_BYTES);
            let id = id.ok_or_else(|| Failure::Junk("its new session has no id".into()))?;
            (id.to_owned(), session)
        };

        let mut modes = session["modes"]["availableModes"]
            .as_array()
            .into_iter()
            .flatten();
        if let Some(mode) = agent.known.and_then(|known| known.mode)
            && session["modes"]["currentModeId"] != mode
            && modes.any(|offered| offered["id"] == mode)
        {
            let params = json!({"sessionId": id, "modeId": mode});
            self.call("session/set_mode", params, timeout).await?;
        }
        Ok(OpenSession {
            id,
            is_loaded,
            takes_images: abilities["promptCapabilities"]["image"] == true,
        })
    }

    /// Sends a request, and skips all that comes before its result, such as a replayed session.
    async fn call(
        &mut self,
        method: &str,
        params: Value,
        timeout: Duration,
    ) -> Result<Value, Failure> {
        self.request(method, params)?;
        let deadline = Instant::now() + timeout;
        loop {
            match self.next(deadline).await? {
                None => return Err(Failure::Silent(timeout)),
                Some(Incoming::Result(result)) => return Ok(result),
                Some(Incoming::Permission { id, .. }) => self.respond(&id, None)?,
                Some(Incoming::Update(_)) => {}
            }
        }
    }

    /// Sends a request, whose result comes from [`Self::next`].
    pub(crate) fn request(&mut self, method: &str, params: Value) -> Result<(), Failure> {
        self.last_request += 1;
        self.send(json!({"id": self.last_request, "method": method, "params": params}))
    }

    /// Answers a request for permission with one of its options, or with none.
    pub(crate) fn respond(&self, id: &Value, option: Option<&str>) -> Result<(), Failure> {
        let outcome = match option {
            Some(option) => json!({"outcome": "selected", "optionId": option}),
            None => json!({"outcome": "cancelled"}),
        };
        self.send(json!({"id": id, "result": {"outcome": outcome}}))
    }

    /// Waits for the next message. Returns `None` at the deadline, and an error if the latest
    /// request has failed.
    pub(crate) async fn next(&mut self, deadline: Instant) -> Result<Option<Incoming>, Failure> {
        loop {
            let now = Instant::now();
            let junk_deadline = self.junk_since.map(|since| since + JUNK_TIMEOUT);
            if junk_deadline.is_some_and(|time| time <= now) {
                return Err(Failure::Junk("it printed something else".into()));
            }
            if deadline <= now {
                return Ok(None);
            }
            // An agent that never pauses must not keep the runtime's thread to itself.
            tokio::task::consume_budget().await;
            let until = junk_deadline.map_or(deadline, |time| time.min(deadline));
            let line = match tokio::time::timeout_at(until, self.lines.next()).await {
                Err(_) => continue,
                Ok(None) => return Err(Failure::Ended),
                Ok(Some(Ok(line))) => line,
                Ok(Some(Err(_))) => {
                    let why = format!("it printed a line of over {} MiB", MAX_LINE_BYTES >> 20);
                    return Err(Failure::Junk(why));
                }
            };
            if let Some(incoming) = self.read(&line)? {
                return Ok(Some(incoming));
            }
        }
    }

    fn read(&mut self, line: &[u8]) -> Result<Option<Incoming>, Failure> {
        let mut message: Value = serde_json::from_slice(line).unwrap_or_default();
        if message["jsonrpc"] != "2.0" {
            return self.note_junk(line).map(|()| None);
        }
        self.junk_since = None;
        let id = message["id"].take();
        let mut params = message["params"].take();
        match message["method"].as_str() {
            Some("session/update") => {
                let update = params.get_mut("update").map(Value::take);
                Ok(update.map(Incoming::Update))
            }
            Some(_) if id.is_null() => Ok(None),
            Some("session/request_permission") => Ok(Some(Incoming::Permission { id, params })),
            Some(_) => {
                let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
                self.send(json!({"id": id, "error": error})).map(|()| None)
            }
            None if id != self.last_request => self.note_junk(line).map(|()| None),
            None if message["error"].is_null() => {
                Ok(Some(Incoming::Result(message["result"].take())))
            }
            None => Err(Failure::from_error(&message["error"])),
        }
    }

    fn note_junk(&mut self, line: &[u8]) -> Result<(), Failure> {
        if line.trim_ascii().is_empty() {
            return Ok(());
        }
        self.output.push(&(String::from_utf8_lossy(line) + "\n"));
        self.junk_since.get_or_insert_with(Instant::now);
        self.junk_lines += 1;
        if self.junk_lines > MAX_JUNK_LINES {
            let why = format!("it printed over {MAX_JUNK_LINES} lines of something else");
            return Err(Failure::Junk(why));
        }
        Ok(())
    }

    fn send(&self, mut message: Value) -> Result<(), Failure> {
        message["jsonrpc"] = "2.0".into();
        let queued = self.unsent.try_send(format!("{message}\n"));
        queued.map_err(|_| Failure::Junk("it does not read its input".into()))
    }

    /// Closes the agent's input, and gives it a moment to end.
    pub(crate) async fn close(mut self) {
        drop(self.writer);
        let drained = async { while let Some(Ok(_)) = self.lines.next().await {} };
        _ = tokio::time::timeout(EXIT_TIMEOUT, drained).await;
    }
}

impl LastOutput {
    /// Collects an agent's standard error for as long as the handle is held.
    pub(crate) fn of(stderr: pipe::Receiver) -> (Self, AbortOnDropHandle<()>) {
        // More is kept than is shown, so that a token is whole when it is looked for.
        let output = Self(Arc::new(Mutex::new(Capture::new(8 * LAST_OUTPUT_BYTES))));
        let collecting = output.clone();
        let collect = async move {
            let mut stderr = TextPipe::new(stderr);
            while let Some(text) = stderr.next().await {
                collecting.push(&text);
            }
        };
        (output, AbortOnDropHandle::new(tokio::spawn(collect)))
    }

    pub(crate) fn push(&self, text: &str) {
        self.0.lock().push(text);
    }

    /// What follows a sentence about the agent's failure. It is empty if the agent was silent.
    pub(crate) fn as_postscript(&self) -> String {
        let kept = self.0.lock().last(usize::MAX).to_owned();
        let mut text = redact(&without_escapes(&kept));
        text.retain(|c| !c.is_control() || c == '\n');
        match tail(text.trim(), LAST_OUTPUT_BYTES) {
            "" => String::new(),
            end => format!(" Its last output:\n{end}"),
        }
    }
}
