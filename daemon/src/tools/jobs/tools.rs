//! `job_output` and `job_stop`, with which a model follows and stops its background commands.

use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use agentd_core::State;
use agentd_protocol::job::{Job, JobStatus};
use agentd_protocol::tool::ToolKind;
use agentd_text::{headline, tail};
use async_trait::async_trait;
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Jobs, RunningJob, describe};
use crate::tools::bash::{time_limit, with_notes};
use crate::tools::{Call, Effect, Exposure, Output, Scope, Spec, Subject, Tool, ToolError, parse};

/// How many bytes of its budget a result keeps free for the notes after the job's output.
const NOTES_BYTES: usize = 400;

pub(crate) struct JobOutput(pub Jobs);

#[derive(Deserialize, JsonSchema)]
struct OutputArguments {
    job: String,
    /// Wait until the new output matches this regex
    #[serde(default)]
    wait_for: String,
    /// Seconds to wait for the match, or else for the end
    timeout: Option<f64>,
}

static OUTPUT_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    Spec::new::<OutputArguments>(
        "job_output",
        "Read the new output of a background command, or wait for a pattern in it or for its end.",
        Exposure::OnDemand,
        Effect::Reads,
    )
    .labelled(ToolKind::Read, Subject::Argument("job"))
});

#[async_trait]
impl Tool for JobOutput {
    fn spec(&self) -> &Spec {
        &OUTPUT_SPEC
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let arguments: OutputArguments = parse(arguments)?;
        let Self(jobs) = self;
        let scope = &call.scope;
        let pattern = compile_pattern(&arguments.wait_for)?;
        let max_bytes = scope.budget.saturating_sub(NOTES_BYTES);

        let job = lookup(&arguments.job, scope)?;
        let Some(running) = jobs.find(&job) else {
            // The job may have ended since the lookup, so its status is read afresh.
            let status = current_status(&arguments.job, scope)?;
            let (skipped, text) = jobs.last_output(&job, max_bytes).await?;
            let mut notes = vec![status];
            if skipped > 0 {
                notes.insert(0, jobs.note_on_earlier(&job, skipped));
            }
            return Ok(Output::text(with_notes(text, &notes)));
        };

        let mut notes = Vec::new();
        if pattern.is_some() || arguments.timeout.is_some_and(|seconds| seconds > 0.0) {
            let limit = time_limit(arguments.timeout, scope);
            let waited = tokio::time::timeout(limit, wait(&running, pattern.as_ref())).await;
            if waited.is_err() && pattern.is_some() {
                notes.push(format!("no match in {} s", limit.as_secs_f64()));
            }
        }
        Ok(Output::text(jobs.new_output(&running, notes, scope).await?))
    }
}

impl Jobs {
    /// Returns the output that the model has not seen, followed by the notes and the job's status.
    pub(super) async fn new_output(
        &self,
        running: &RunningJob,
        mut notes: Vec<String>,
        scope: &Scope,
    ) -> Result<String, ToolError> {
        // A server that has said it is ready then has its address in the model's next request.
        running.look_at_ports().await;
        notes.extend(running.take_network_notes());
        notes.push(current_status(running.job.job_id.as_str(), scope)?);

        let capture = running.output.borrow();
        let seen = running.seen.swap(capture.total(), Ordering::Relaxed);
        let text = tail(
            capture.since(seen),
            scope.budget.saturating_sub(NOTES_BYTES),
        );
        let skipped = capture.total() - seen - text.len() as u64;
        if skipped > 0 {
            notes.insert(0, self.note_on_earlier(&running.job, skipped));
        }
        Ok(with_notes(text.to_owned(), &notes))
    }
}

/// Waits until the output that the model has not seen matches the pattern, or the job has ended.
pub(super) async fn wait(running: &RunningJob, pattern: Option<&Regex>) {
    if let Some(pattern) = pattern {
        let seen = running.seen.load(Ordering::Relaxed);
        let mut output = running.output.clone();
        let matched = output.wait_for(|capture| pattern.is_match(capture.since(seen)));
        if matched.await.is_ok() {
            return;
        }
    }
    running.ended.cancelled().await;
}

/// Compiles the `wait_for` argument, in which `^` and `$` match at each line. An empty argument is
/// no pattern.
pub(super) fn compile_pattern(wait_for: &str) -> Result<Option<Regex>, ToolError> {
    if wait_for.is_empty() {
        return Ok(None);
    }
    let pattern = RegexBuilder::new(wait_for)
        .multi_line(true)
        .crlf(true)
        .build()
        .map_err(|error| format!("`wait_for` is not a regular expression: {error}"))?;
    Ok(Some(pattern))
}

pub(crate) struct JobStop(pub Jobs);

#[derive(Deserialize, JsonSchema)]
struct StopArguments {
    job: String,
}

static STOP_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Stop a background command, and all that it started.";
    Spec::new::<StopArguments>("job_stop", description, Exposure::OnDemand, Effect::Records)
        .labelled(ToolKind::Other, Subject::Argument("job"))
});

#[async_trait]
impl Tool for JobStop {
    fn spec(&self) -> &Spec {
        &STOP_SPEC
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let StopArguments { job: id } = parse(arguments)?;
        let Self(jobs) = self;
        jobs.stop(&lookup(&id, &call.scope)?).await;

        let status = current_status(&id, &call.scope)?;
        Ok(Output::text(with_notes(String::new(), &[status])))
    }
}

/// Finds a job, running or ended, in the session's state.
pub(super) fn lookup(id: &str, scope: &Scope) -> Result<Job, ToolError> {
    scope.journal.read(|state| {
        let found = state.jobs.iter().find(|job| job.id.as_str() == id.trim());
        let job = found.ok_or_else(|| no_such_job(id, state))?;
        Ok(describe(&scope.session_id, job))
    })
}

fn no_such_job(id: &str, state: &State) -> ToolError {
    let mut running: Vec<String> = state
        .running_jobs()
        .map(|job| format!("{} ({})", job.id, headline(&job.command, 60)))
        .collect();
    if running.is_empty() {
        running.push("none".to_owned());
    }
    ToolError(format!(
        "This session has no job {id:?}. Running: {}.",
        running.join(", ")
    ))
}

/// Returns a note such as "job 3fa85f64-1 is running".
pub(super) fn current_status(id: &str, scope: &Scope) -> Result<String, ToolError> {
    let job = lookup(id, scope)?;
    let status = match (job.status, job.exit_code) {
        (JobStatus::Running, _) => "is running".to_owned(),
        (JobStatus::Stopped, _) => "was stopped".to_owned(),
        (JobStatus::Lost, _) => "was ended by a restart of the daemon".to_owned(),
        (_, Some(code)) => format!("ended with exit code {code}"),
        (_, None) => "has ended".to_owned(),
    };
    let mut note = format!("job {} {status}", job.job_id);
    for forwarded in &job.ports {
        let (port, address) = (forwarded.port, &forwarded.address);
        note += &format!("; the user reaches its port {port} at http://{address}");
    }
    Ok(note)
}
