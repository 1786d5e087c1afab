//! Formats tasks and runs for people, so that every command shows them in the same way.

use std::collections::HashMap;

use agentd_protocol::id::TaskId;
use agentd_protocol::run::{NewRun, Run, RunStatus};
use agentd_protocol::task::{Task, TaskStatus, Verification};
use anstyle::Style;
use serde_json::Value;

use super::proof::flag_suffix;
use crate::output::style::{CYAN, DIM, GREEN, PLAIN, RED, YELLOW};
use crate::output::{Line, Table, human};

/// How many lines of a long reason are shown after its first line. They are taken from its end.
const MAX_REASON_TAIL_LINES: usize = 10;
/// The width, in columns, at which a table cuts a task's dependencies.
const MAX_DEPENDENCIES_WIDTH: usize = 40;

/// How a task's status is shown.
pub(super) struct Badge {
    pub(super) symbol: char,
    pub(super) style: Style,
    pub(super) text: &'static str,
}

pub(super) fn badge(task: &Task) -> Badge {
    let is_workflow_step = task.spec.step.is_some();
    let (symbol, style, text) = match task.status {
        TaskStatus::InProgress if task.waiting.is_some() => ('?', YELLOW.bold(), "waiting"),
        TaskStatus::InProgress => ('▸', CYAN, "in_progress"),
        TaskStatus::Completed => match task.verification {
            Verification::NeedsReview => ('!', YELLOW.bold(), "completed, needs review"),
            Verification::Failed => ('✗', RED, "completed, but a check fails"),
            _ if is_workflow_step => ('✓', GREEN, "completed"),
            Verification::Passed => ('✓', GREEN, "completed, passed"),
            _ => ('●', YELLOW, "completed, unverified"),
        },
        TaskStatus::Failed => ('✗', RED, "failed"),
        TaskStatus::Blocked => ('■', YELLOW, "blocked"),
        TaskStatus::Pending => ('○', PLAIN, "pending"),
        status => ('·', DIM, status.as_str()),
    };
    Badge {
        symbol,
        style,
        text,
    }
}

/// Returns what names the task on the command line: its name, or else the start of its id.
pub(crate) fn label(task: &Task) -> &str {
    task.spec
        .name
        .as_deref()
        .unwrap_or(human::id(task.task_id.as_str()))
}

pub(crate) fn status(task: &Task) -> Line {
    let badge = badge(task);
    Line::styled(badge.style, badge.text).with(YELLOW, flag_suffix(&task.flags))
}

/// Returns what the task is waiting for, or else why it has its status.
pub(super) fn reason(task: &Task) -> Option<&str> {
    task.waiting.as_deref().or(task.reason.as_deref())
}

/// Returns the task's title, followed by the first line of its [`reason`].
pub(crate) fn title(task: &Task) -> Line {
    let title = Line::from(&task.spec.title);
    match reason(task).and_then(|reason| reason.lines().next()) {
        Some(first_line) => title.dim(format!(" ({})", first_line.trim_end_matches(':'))),
        None => title,
    }
}

/// Formats a reason to follow a status: a colon, the reason's first line, and its last few lines.
pub(crate) fn reason_suffix(reason: Option<&str>) -> String {
    let lines: Vec<&str> = reason.unwrap_or_default().lines().collect();
    let Some((first, rest)) = lines.split_first() else {
        return String::new();
    };

    let mut text = format!(": {first}");
    for line in &rest[rest.len().saturating_sub(MAX_REASON_TAIL_LINES)..] {
        text += &format!("\n    {line}");
    }
    text
}

/// Returns a string without its quotes, and any other value as JSON.
pub(crate) fn value_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Prints a task's label, status and title on one line.
pub(crate) fn print_task(task: &Task) {
    Line::from(label(task))
        .plain("  ")
        .join(status(task))
        .plain("  ")
        .join(title(task))
        .say();
}

pub(crate) fn print_table(tasks: &[Task]) {
    let labels: HashMap<&TaskId, &str> = tasks
        .iter()
        .map(|task| (&task.task_id, label(task)))
        .collect();

    let mut table = Table::new(["task", "status", "after", "title"]);
    for task in tasks {
        let dependencies: Vec<&str> = task
            .spec
            .depends_on
            .iter()
            .map(|id| labels.get(id).copied().unwrap_or(human::id(id.as_str())))
            .collect();
        let dependencies = Line::from(dependencies.join(" ")).fit(MAX_DEPENDENCIES_WIDTH);
        table.row([label(task).into(), status(task), dependencies, title(task)]);
    }
    table.print_or(
        "No tasks. `agentctl task add TITLE` adds one, and `agentctl task plan GOAL` drafts \
         several.",
    );
}

pub(crate) fn run_status(run: &Run) -> Line {
    if run.status == RunStatus::Running && run.outage.is_some() {
        return Line::styled(YELLOW.bold(), "waiting");
    }
    if run.status == RunStatus::Completed && run.verification == Some(Verification::NeedsReview) {
        return Line::styled(YELLOW.bold(), "completed, needs review");
    }
    let style = match run.status {
        RunStatus::Running => CYAN,
        RunStatus::Completed => GREEN,
        RunStatus::Failed => RED,
        RunStatus::Paused => YELLOW.bold(),
        _ => DIM,
    };
    Line::styled(style, run.status.as_str())
}

/// Counts a run's tasks by status, as in "3 completed (1 unverified), 2 pending".
pub(crate) fn task_counts(run: &Run) -> String {
    let mut parts = Vec::new();
    for (status, count) in &run.counts {
        parts.push(match status.parse() {
            Ok(TaskStatus::Completed) if run.spec.workflow.is_none() => {
                format!("{count} {status}{}", doubts(run))
            }
            Ok(TaskStatus::InProgress) if run.waiting > 0 => {
                format!("{count} {status} ({} waiting)", run.waiting)
            }
            _ => format!("{count} {status}"),
        });
    }
    parts.join(", ")
}

/// Counts the completed tasks that have not passed, as in " (1 to review, 2 unverified)".
fn doubts(run: &Run) -> String {
    let counts = [
        (run.needs_review, "to review"),
        (run.unverified, "unverified"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = counts
        .map(|(count, kind)| format!("{count} {kind}"))
        .collect();
    if parts.is_empty() {
        return String::new();
    }
    format!(" ({})", parts.join(", "))
}

/// Returns a run's [`task_counts`], after the name and the title of its workflow if it has one.
pub(crate) fn run_summary(run: &Run) -> String {
    let counts = task_counts(run);
    match (&run.spec.workflow, &run.spec.title) {
        (Some(workflow), Some(title)) => format!("{workflow} \"{title}\": {counts}"),
        (Some(workflow), None) => format!("{workflow}: {counts}"),
        (None, _) => counts,
    }
}

/// Returns what the run is waiting out, to follow other text. It is empty if there is no outage.
pub(crate) fn outage_suffix(run: &Run) -> String {
    match &run.outage {
        Some(outage) => format!("; {}", outage.message),
        None => String::new(),
    }
}

/// States the budget of a run that has just started.
pub(crate) fn note_budget(started: &NewRun) {
    if let Some(dollars) = started.max_cost {
        let budget = human::budget(dollars);
        note!("It pauses once it has spent {budget}; --max-cost sets that. Local models are free.");
    }
}

/// Prints a run's id, status and task counts on one line.
pub(crate) fn print_run(run: &Run) {
    let verification = match (run.status, run.verification) {
        (RunStatus::Completed, Some(Verification::Passed)) => Line::styled(GREEN, ", passed"),
        (RunStatus::Completed, Some(Verification::Unverified)) => {
            Line::styled(YELLOW, ", unverified")
        }
        _ => Line::default(),
    };
    Line::from(format!("Run {} ", human::id(run.run_id.as_str())))
        .join(run_status(run))
        .join(verification)
        .plain(": ")
        .plain(task_counts(run))
        .plain(outage_suffix(run))
        .say();
}

/// Says where the commits are that a drop or a rebase has taken off the run's branch.
pub(super) fn note_former_branch(run: &Run) {
    if let Some(branch) = &run.spec.branch {
        note!("`git for-each-ref refs/agentd/former/{branch}` lists the branch as it was.");
    }
}

/// Returns whether a run of tasks has work on its branch that the checkout lacks. A workflow's run
/// never counts, because its work may be meant to stay on the branch.
pub(crate) fn has_unapplied_work(run: &Run) -> bool {
    run.spec.workflow.is_none()
        && run.spec.branch.is_some()
        && !run.applied
        && run.counts.contains_key(TaskStatus::Completed.as_str())
}
