//! `agentctl workflow watch`: follows a workflow's run to its end, and asks at its gates.
//!
//! An event only signals that something has changed. The loop then loads the run's whole state,
//! which includes its nested runs, and prints what differs from the last time.

use std::collections::{HashMap, HashSet};
use std::io::{IsTerminal, Write};
use std::time::Duration;

use agentd_protocol::approval::{Approval, ApprovalList};
use agentd_protocol::id::{RunId, TaskId};
use agentd_protocol::task::TaskStatus;
use agentd_protocol::workflow::{StepState, WorkflowState, WorkflowStatus};
use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout_at};

use super::{RunArg, display};
use crate::ask;
use crate::commands::task::display::{reason_suffix, value_text};
use crate::commands::task::{self, Feed};
use crate::ctl::Ctl;
use crate::exit::{self, Exit};
use crate::follow::question;
use crate::output::style::{BOLD, DIM};
use crate::output::{self, Line, human};

/// How often the status line's time and cost are updated.
const TICK_INTERVAL: Duration = Duration::from_secs(1);
/// How long after an event the state is reloaded, so that a burst of events causes one reload.
const RELOAD_DELAY: Duration = Duration::from_millis(100);

/// Follow a run to its end, answer its gates, and exit with its result; Ctrl-C leaves the run going
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunArg,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    follow(ctl, args.run.resolve(ctl).await?).await
}

/// Follows a workflow's run to its end. Fails unless the run completes.
pub(super) async fn follow(ctl: &Ctl, run_id: RunId) -> Result<()> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    let params = WorkflowStatus::new().run_id(run_id);
    let mut state = ctl.call_with_retry(&params).await?;
    let mut feed = Feed::new(ctl, &state.run.spec.cwd, state.run.last_seq);
    let mut printer = StepPrinter::default();
    let is_terminal = !ctl.json && !output::is_captured() && std::io::stderr().is_terminal();

    // The id of the approval that is on the screen, and the future of the user's answer.
    let mut open_question = None;
    loop {
        let approvals = approvals_to_ask(ctl, &state).await?;

        // Withdraw a question that another client has answered.
        open_question = open_question.filter(|(id, _)| {
            approvals
                .iter()
                .any(|approval| approval.request.approval_id == *id)
        });

        // Nothing is printed over an open question.
        if open_question.is_none() {
            printer.print_changes(ctl, &state)?;
            if let Some(approval) = approvals.into_iter().next() {
                let id = approval.request.approval_id.clone();
                open_question = Some((id, question::put(approval).boxed_local()));
            }
        }
        if state.run.status.has_ended() {
            return conclude(ctl, &state);
        }

        let has_status_line = is_terminal && open_question.is_none();
        let status_line = has_status_line.then(|| StatusLine::show(&state));
        let user_answer = OptionFuture::from(open_question.as_mut().map(|(_, answer)| answer));
        tokio::select! {
            changed = wait_for_change(&mut feed) => changed?,
            Some(answer) = user_answer => {
                open_question = None;
                question::send(ctl, answer?).await?;
            }
            () = sleep(TICK_INTERVAL), if has_status_line => {}
            _ = interrupts.recv() => {
                drop(status_line);
                let id = human::id(state.run.run_id.as_str());
                note!("The run goes on. `agentctl workflow cancel {id}` stops it.");
                return Err(Exit::Interrupted.into());
            }
        }
        state = ctl.call_with_retry(&params).await?;
    }
}

/// Waits for an event, and skips the events that closely follow it.
async fn wait_for_change(feed: &mut Feed<'_>) -> Result<()> {
    feed.next().await?;
    let deadline = Instant::now() + RELOAD_DELAY;
    while let Ok(Ok(_)) = timeout_at(deadline, feed.next()).await {}
    Ok(())
}

/// Loads the pending approvals of the run's steps and of their subagents, oldest first. Returns
/// none if the user cannot be asked.
async fn approvals_to_ask(ctl: &Ctl, state: &WorkflowState) -> Result<Vec<Approval>> {
    if ctl.json || !ask::is_possible() {
        return Ok(Vec::new());
    }
    let waiting_sessions: HashSet<_> = state
        .steps
        .iter()
        .filter(|step| step.task.waiting.is_some() && step.nested_run_id.is_none())
        .filter_map(|step| step.task.session_id.clone())
        .collect();

    let mut approvals = Vec::new();
    for session in waiting_sessions {
        let params = ApprovalList::new().session_id(session);
        approvals.extend(ctl.call_with_retry(&params).await?.approvals);
    }
    approvals.sort_by_key(|approval| approval.at);
    Ok(approvals)
}

/// Prints the result of a run that has ended, and fails unless the run completed.
fn conclude(ctl: &Ctl, state: &WorkflowState) -> Result<()> {
    if ctl.json {
        output::json(&serde_json::to_value(state)?);
    } else {
        display::summary(state).note();
        for line in task::flag_lines(&state.run.flags) {
            line.note();
        }
        display::print_next_steps(state);
        if let Some(output) = &state.output {
            print_output(output);
        }
    }

    exit::by_run(&state.run)
}

/// Prints a workflow's output. Each item of a list gets its own line.
fn print_output(output: &Value) {
    let items = match output {
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    for item in items.iter().filter(|item| !item.is_null()) {
        say!("{}", value_text(item));
    }
}

/// Prints a line about each step whose progress has changed.
#[derive(Default)]
struct StepPrinter {
    last_seen: HashMap<TaskId, Progress>,
    warned: HashSet<String>,
}

/// The parts of a step's state whose change is worth a line.
#[derive(Clone, PartialEq)]
struct Progress {
    status: TaskStatus,
    waiting: Option<String>,
    attempts: usize,
}

impl StepPrinter {
    fn print_changes(&mut self, ctl: &Ctl, state: &WorkflowState) -> Result<()> {
        let mut started: Vec<_> = state
            .steps
            .iter()
            .filter(|step| !step.attempts.is_empty())
            .collect();
        started.sort_by_key(|step| step.task.updated_at);

        for step in started {
            let contexts = step.attempts.iter().filter_map(|it| it.context.as_ref());
            for warning in contexts.flat_map(|context| &context.warnings) {
                if self.warned.insert(warning.clone()) {
                    warn!("{}: {warning}", step.path);
                }
            }

            let progress = Progress {
                status: step.task.status,
                waiting: step.task.waiting.clone(),
                attempts: step.attempts.len(),
            };
            let previous = self
                .last_seen
                .insert(step.task.task_id.clone(), progress.clone());
            if previous == Some(progress) {
                continue;
            }

            let never_ran = previous.is_none() && was_always_skipped(step);
            if ctl.json {
                output::json(&serde_json::to_value(step)?);
            } else if !never_ran && let Some(line) = describe_step(step) {
                line.note();
            }
        }
        Ok(())
    }
}

fn was_always_skipped(step: &StepState) -> bool {
    step.attempts
        .iter()
        .all(|attempt| attempt.outcome == Some(TaskStatus::Skipped))
}

/// Describes where a step stands, or returns `None` if that is not worth a line.
fn describe_step(step: &StepState) -> Option<Line> {
    let last_attempt = step.attempts.last()?;
    let line = Line::styled(BOLD, &step.path).plain(": ");
    let status = task::display::status(&step.task);

    if let Some(reason) = &step.task.waiting {
        // The waiting step inside the nested run has its own line.
        if step.nested_run_id.is_some() {
            return None;
        }
        let line = line.join(status).plain(format!(": {reason}"));
        return Some(line.dim(" (see `agentctl status`)"));
    }

    let title = &step.task.spec.title;
    match step.task.status {
        TaskStatus::InProgress if step.path.ends_with(title) => Some(line.plain("started")),
        TaskStatus::InProgress => Some(line.plain(title)),
        TaskStatus::Pending if last_attempt.outcome == Some(TaskStatus::Failed) => {
            let reason = reason_suffix(last_attempt.reason.as_deref());
            Some(line.plain("failed, and will be tried again").dim(reason))
        }
        TaskStatus::Pending => None,
        _ => {
            let spent = display::time_and_cost(display::step_millis(step), &step.usage);
            let reason = reason_suffix(step.task.reason.as_deref());
            Some(line.join(status).dim(format!(" ({spent})")).plain(reason))
        }
    }
}

/// The terminal's last line, which shows the running steps, the time and the cost. Dropping this
/// value clears the line.
struct StatusLine;

impl StatusLine {
    fn show(state: &WorkflowState) -> Self {
        let mut running = Vec::new();
        for step in &state.steps {
            if step.task.status == TaskStatus::InProgress && step.nested_run_id.is_none() {
                let time = human::duration(display::step_millis(step));
                running.push(format!("{} {time}", step.path));
            }
        }

        let totals = display::totals(&state.run);
        let text = format!("{}, {totals}: {}", state.run.status, running.join(", "));
        // A line that wrapped could not be cleared.
        let width = output::columns().unwrap_or(80).saturating_sub(1);
        output::prompt(&Line::styled(DIM, text).fit(width));
        Self
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        const CLEAR_LINE: &[u8] = b"\r\x1b[2K";
        let _ = std::io::stderr().write_all(CLEAR_LINE);
    }
}
