//! A step that waits for an outside event: its work is repeated, with a pause that grows.
//!
//! The run's log gets an event only when the status changes, and a restart simply tries again.

use std::time::Duration;

use agentd_core::tasks::{Graph, Waiting};
use agentd_protocol::Time;
use agentd_protocol::run::RunStatus;
use agentd_protocol::work::WorkFailure;
use agentd_text::headline;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::current::CurrentStep;
use crate::tasks::RunNotifier;
use crate::tasks::executor::{CurrentAttempt, Stop};
use crate::workflows::Wait;

const MAX_STATUS_BYTES: usize = 300;

/// The output of one try, or the failure of its call.
pub(in crate::tasks) type Polled = Result<Value, WorkFailure>;

/// What a step waits for.
struct Status {
    text: String,
    /// Whether the wait will not end until the user does something.
    needs_user: bool,
}

/// Calls `poll` until the wait is over, and records the last output as the step's.
pub(in crate::tasks) async fn wait_for_event<'a>(
    step: &CurrentStep<'_>,
    wait: &Wait,
    notifier: &RunNotifier,
    poll: impl Fn() -> BoxFuture<'a, Result<Polled, Stop>>,
) -> Result<(), Stop> {
    let attempt = step.attempt;
    let is_running = |graph: &Graph| graph.run(&attempt.run.run_id).status == RunStatus::Running;
    let mut last_failure = None;
    loop {
        attempt
            .unless_stopped(attempt.graph.until(is_running))
            .await?;
        // This also catches a `workflow resume` that comes during the try.
        let resumed = attempt.graph.resumed.notified();

        let status = match poll().await? {
            Ok(output) => {
                last_failure = None;
                let Some(status) = status_unless_over(step, wait, &output)? else {
                    attempt.record_waiting(None).await?;
                    return step.record_result(output).await;
                };
                status
            }
            // An error's text may differ each time, as with a port's number or a request's id.
            Err(failure) => {
                last_failure.take_if(|(code, _)| *code != failure.exit_code);
                let first = (failure.exit_code, failure.reason.replace('\n', " "));
                Status {
                    text: last_failure.get_or_insert(first).1.clone(),
                    needs_user: false,
                }
            }
        };
        let reason = headline(&status.text, MAX_STATUS_BYTES);
        let Some(pause) = wait.pause_after(time_waited(attempt)) else {
            let seconds = wait.timeout;
            return Err(Stop::failed(format!(
                "it has waited for {seconds} s in vain: {reason}"
            )));
        };
        if status.needs_user {
            tell_once(attempt, &reason, notifier).await;
        }
        let waiting = Waiting {
            reason,
            asks: false,
            polls: true,
            outage: None,
        };
        attempt.record_waiting(Some(waiting)).await?;
        _ = attempt
            .unless_stopped(tokio::time::timeout(pause, resumed))
            .await?;
    }
}

/// Sends a notice, unless the log says that the attempt has this reason to wait already.
async fn tell_once(attempt: &CurrentAttempt, reason: &str, notifier: &RunNotifier) {
    let untold = attempt.graph.read(|graph| {
        let waiting = graph.live[attempt.id()].waiting.as_ref();
        let is_news = waiting.is_none_or(|it| it.reason != reason);
        is_news.then(|| graph.run(&attempt.root).clone())
    });
    if let Some(run) = untold {
        notifier.needs_user(run, reason).await;
    }
}

fn status_unless_over(
    step: &CurrentStep<'_>,
    wait: &Wait,
    output: &Value,
) -> Result<Option<Status>, Stop> {
    let Some(condition) = &wait.until else {
        return Ok(None);
    };
    let output = step.parse(output.clone())?;
    let variables = step.variables.clone().with("output", output);
    if variables.holds(condition)? {
        return Ok(None);
    }
    let text = match &wait.status {
        Some(text) => variables.text(text)?,
        None => format!("until {condition}"),
    };
    let needs_user = match &wait.notify {
        Some(condition) => variables.holds(condition)?,
        None => false,
    };
    Ok(Some(Status { text, needs_user }))
}

/// The time since the attempt began, or since its gate was answered.
fn time_waited(attempt: &CurrentAttempt) -> Duration {
    let began = attempt.graph.read(|graph| {
        let history = graph.nodes[attempt.state.task].attempt(attempt.id())?;
        let gate = history.gate.as_ref();
        Some(gate.map_or(history.started_at, |gate| gate.answered_at))
    });
    let millis = began.map_or(0, |it| Time::now().unix_millis() - it.unix_millis());
    Duration::from_millis(millis.try_into().unwrap_or(0))
}
