//! Jobs that have a terminal, such as a REPL or a debugger, and `job_input`, which types into them.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use agentd_exec::Keyboard;
use agentd_policy::{Access, Input};
use agentd_protocol::id::JobId;
use agentd_protocol::tool::ToolKind;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::tools::{compile_pattern, current_status, lookup, wait};
use super::{Jobs, RunningJob};
use crate::tools::bash::time_limit;
use crate::tools::{
    Call, Effect, Exposure, Intent, Output, Scope, Spec, Subject, Tool, ToolError, parse,
};

/// A terminal silently drops the rest of a line that has more than 4,095 bytes.
const MAX_LINE_BYTES: usize = 4000;
/// The most that one call types. Each line is judged by itself.
const MAX_INPUT_BYTES: usize = 16 << 10;
/// How long a call waits for an answer, unless it names a timeout.
const DEFAULT_WAIT: Duration = Duration::from_secs(10);
/// Output that stops within a line for this long is taken for a prompt.
const PAUSE_AT_PROMPT: Duration = Duration::from_millis(250);
/// Output that stops after a whole line for this long is taken to be complete.
const PAUSE_AFTER_LINE: Duration = Duration::from_secs(2);

/// What is needed to type into a job, and to judge that.
pub(super) struct Terminal {
    pub(super) keyboard: Keyboard,
    pub(super) rights: Rights,
}

/// Where and with what access a job was started.
#[derive(Clone)]
pub(crate) struct Rights {
    /// As the session sees it.
    pub(crate) cwd: PathBuf,
    pub(crate) has_more_access: bool,
}

pub(crate) struct JobInput(pub Jobs);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    job: String,
    /// Whole lines to type; the last Enter is added. Or only ^C or ^D
    command: String,
    /// Wait until the new output matches this regex, and not just for a prompt
    #[serde(default)]
    wait_for: String,
    /// Seconds to wait
    timeout: Option<f64>,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    Spec::new::<Arguments>(
        "job_input",
        "Type into a REPL or debugger that bash started with `terminal`, and read its answer.",
        Exposure::OnDemand,
        Effect::Changes,
    )
    .labelled(ToolKind::Execute, Subject::Argument("command"))
});

#[async_trait]
impl Tool for JobInput {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let arguments: Arguments = parse(arguments)?;
        let keys = Keys::parse(&arguments.command)?;
        compile_pattern(&arguments.wait_for)?;
        let running = self.find(&arguments.job, scope)?;
        let rights = running.terminal()?.rights.clone();

        let job = &running.job;
        let accesses = match keys {
            // These end what the job is doing, which `job_stop` may do too.
            Keys::Control(_) => Vec::new(),
            Keys::Lines(text) => vec![Access::Input(Input {
                text,
                job: job.command.clone(),
                cwd: rights.cwd,
                has_more_access: rights.has_more_access,
            })],
        };
        let program = agentd_text::headline(&job.command, 100);
        Ok(Intent {
            accesses,
            title: format!("Type into {program} (job {})", job.job_id),
            preview: arguments.command,
            choices: None,
        })
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let arguments: Arguments = parse(arguments)?;
        let scope = &call.scope;
        let pattern = compile_pattern(&arguments.wait_for)?;
        let running = self.find(&arguments.job, scope)?;
        let keyboard = &running.terminal()?.keyboard;
        let keys = match Keys::parse(&arguments.command)? {
            Keys::Control(key) => key.to_string(),
            Keys::Lines(text) => text + "\n",
        };
        let has_timeout = arguments.timeout.is_some_and(|seconds| seconds > 0.0);
        let limit = if has_timeout || pattern.is_some() {
            time_limit(arguments.timeout, scope)
        } else {
            DEFAULT_WAIT
        };

        let written = running.output.borrow().total();
        let mut is_typed = false;
        let exchange = async {
            keyboard.send(&keys).await?;
            is_typed = true;
            match &pattern {
                Some(pattern) => wait(&running, Some(pattern)).await,
                None => running.wait_for_answer(written, has_timeout).await,
            }
            std::io::Result::Ok(())
        };
        let exchange = tokio::time::timeout(limit, exchange);
        let seconds = limit.as_secs_f64();
        let note = match call.cancel.run_until_cancelled(exchange).await {
            Some(Ok(Ok(()))) => None,
            Some(Ok(Err(error))) => Some(format!("the input could not be typed: {error}")),
            Some(Err(_)) if !is_typed => Some(format!(
                "the job read only a part of the input in {seconds} s, and the rest was dropped"
            )),
            Some(Err(_)) if pattern.is_some() => Some(format!("no match in {seconds} s")),
            Some(Err(_)) => Some(format!(
                "no prompt in {seconds} s; job_output waits for more"
            )),
            None => Some("the user stopped the wait".to_owned()),
        };
        let text = self
            .0
            .new_output(&running, Vec::from_iter(note), scope)
            .await?;
        Ok(Output {
            failed: !is_typed,
            ..Output::text(text)
        })
    }
}

impl JobInput {
    fn find(&self, id: &str, scope: &Scope) -> Result<Arc<RunningJob>, ToolError> {
        match self.0.find(&lookup(id, scope)?) {
            Some(running) => Ok(running),
            None => Err(format!("Nothing was typed: {}.", current_status(id, scope)?).into()),
        }
    }
}

enum Keys {
    Control(char),
    /// Without the last line break.
    Lines(String),
}

impl Keys {
    /// Takes only whole lines of plain text. A key that edits or completes a line, or a line that a
    /// later call goes on with, would make the program get something other than what was judged.
    fn parse(input: &str) -> Result<Self, ToolError> {
        match input.trim_end_matches('\n') {
            "^C" | "\x03" => return Ok(Self::Control('\x03')),
            "^D" | "\x04" => return Ok(Self::Control('\x04')),
            _ => {}
        }
        let text = input.replace("\r\n", "\n");
        if text.contains(|it: char| it.is_control() && it != '\n') {
            return Err("Type only plain lines, indented with spaces, or only ^C or ^D.".into());
        }
        if text.len() > MAX_INPUT_BYTES || text.lines().any(|line| line.len() > MAX_LINE_BYTES) {
            return Err(ToolError(format!(
                "A call types at most {MAX_INPUT_BYTES} bytes, and {MAX_LINE_BYTES} in a line. Put \
                 the text in a file, and load that."
            )));
        }
        Ok(Self::Lines(
            text.strip_suffix('\n').unwrap_or(&text).to_owned(),
        ))
    }
}

impl Jobs {
    /// Waits for the first prompt of a job that has just started on a terminal, since a program may
    /// discard what is typed before that. Returns the job's output so far.
    pub(crate) async fn first_prompt(&self, id: &JobId, call: &Call) -> Result<String, ToolError> {
        let scope = &call.scope;
        let job = lookup(id.as_str(), scope)?;
        let Some(running) = self.find(&job) else {
            return Ok(format!("[{}]", current_status(id.as_str(), scope)?));
        };
        let answer = tokio::time::timeout(DEFAULT_WAIT, running.wait_for_answer(0, true));
        call.cancel.run_until_cancelled(answer).await;
        self.new_output(&running, Vec::new(), scope).await
    }
}

impl RunningJob {
    fn terminal(&self) -> Result<&Terminal, ToolError> {
        let advice = "This job has no input. Start it again with `terminal: true`.";
        self.terminal.as_ref().ok_or_else(|| advice.into())
    }

    /// Waits until the output has grown past `written` bytes and has paused, or the job has ended.
    /// With `needs_prompt`, a pause after a whole line does not count.
    async fn wait_for_answer(&self, written: u64, needs_prompt: bool) {
        let mut output = self.output.clone();
        let paused = async {
            loop {
                let pause = {
                    let capture = output.borrow_and_update();
                    match (capture.total() > written, capture.last(1) == "\n") {
                        (true, false) => PAUSE_AT_PROMPT,
                        (true, true) if !needs_prompt => PAUSE_AFTER_LINE,
                        _ => Duration::MAX,
                    }
                };
                match tokio::time::timeout(pause, output.changed()).await {
                    Ok(Ok(())) => {}
                    Ok(Err(_)) => self.ended.cancelled().await,
                    Err(_) => return,
                }
                if self.ended.is_cancelled() {
                    return;
                }
            }
        };
        self.ended.run_until_cancelled(paused).await;
    }
}
