//! Formats workflows and their runs for people.

use agentd_protocol::Time;
use agentd_protocol::message::Usage;
use agentd_protocol::run::{Run, RunStatus};
use agentd_protocol::task::TaskKind;
use agentd_protocol::workflow::{Inputs, StepState, Workflow, WorkflowState};

use crate::commands::task::display::run_status;
use crate::output::style::{BOLD, YELLOW};
use crate::output::{Line, Table, human};

/// The width, in columns, at which an input's value is cut.
const MAX_VALUE_WIDTH: usize = 40;

/// Prints a workflow's inputs and steps. The inputs show `values`, or else their defaults.
pub(super) fn print_outline(workflow: &Workflow, values: Option<&Inputs>) {
    Line::styled(BOLD, &workflow.name)
        .plain(format!("  {}", workflow.description))
        .say();
    say!();
    print_inputs(workflow, values);
    say!();
    print_steps(workflow);
}

fn print_inputs(workflow: &Workflow, values: Option<&Inputs>) {
    let value_heading = if values.is_some() { "value" } else { "default" };
    let mut table = Table::new(["input", "type", value_heading, "meaning"]);
    for input in &workflow.inputs {
        let value = match values {
            Some(values) => values.get(&input.name),
            None => input.default.as_ref(),
        };
        let value = value.map_or("(required)".to_owned(), ToString::to_string);
        table.row([
            input.name.as_str().into(),
            input.kind.as_str().into(),
            Line::from(value).fit(MAX_VALUE_WIDTH),
            input.description.as_str().into(),
        ]);
    }
    table.print_or("No inputs.");
}

fn print_steps(workflow: &Workflow) {
    let mut table = Table::new(["step", "kind", "after", "runs"]);
    for step in &workflow.steps {
        let mut conditions = Vec::new();
        if !step.recovers.is_empty() {
            conditions.push(format!("when {} fails", step.recovers.join(" or ")));
        }
        if let Some(condition) = &step.when {
            conditions.push(format!("if {condition}"));
        }
        if let Some(list) = &step.for_each {
            conditions.push(format!("for each of {list}"));
        }

        let gate = if step.gated { "once you approve " } else { "" };
        table.row([
            step.id.as_str().into(),
            step.kind.as_str().into(),
            step.needs.join(" ").into(),
            Line::styled(YELLOW, gate).plain(conditions.join(", ")),
        ]);
    }
    table.print_or("No steps.");
}

/// Returns one line with the run's id, workflow, status, time and cost.
pub(super) fn summary(state: &WorkflowState) -> Line {
    let run = &state.run;
    let id = human::id(run.run_id.as_str());
    let workflow = run.spec.workflow.as_deref().unwrap_or_default();

    let line = Line::from(format!("Run {id} of {workflow} "))
        .join(run_status(run))
        .dim(format!(" ({})", totals(run)));
    match &run.reason {
        Some(reason) => line.plain(format!(": {reason}")),
        None => line,
    }
}

/// Tells the user where the run's work is, and what can be done next.
pub(super) fn print_next_steps(state: &WorkflowState) {
    let run = &state.run;
    let id = human::id(run.run_id.as_str());

    if !run.applied
        && let Some(branch) = &run.spec.branch
    {
        note!(
            "Its changes are on the branch {branch}; `agentctl task apply {id}` brings them to \
             your files."
        );
    }
    for step in &state.steps {
        if let Some(attempt) = step.attempts.last()
            && let Some(kept) = &attempt.kept
        {
            note!("What {} left is in {}.", step.path, kept.path.display());
        }
    }

    let can_resume = matches!(
        run.status,
        RunStatus::Failed | RunStatus::Cancelled | RunStatus::Paused
    );
    if can_resume {
        note!(
            "`agentctl workflow resume {id}` goes on from there, and `agentctl workflow report \
             {id}` has the details."
        );
    } else if let Some(outage) = &run.outage {
        note!("It waits, and will go on by itself. {}", outage.message);
    } else if run.waiting > 0 && !state.steps.iter().all(needs_nobody) {
        note!("It waits for you: see `agentctl approval list`, or `agentctl workflow watch {id}`.");
    }
}

/// A nested run waits only as its own steps do, and a `builtin` step only for an outside event.
fn needs_nobody(step: &StepState) -> bool {
    let kind = step.task.spec.kind;
    step.task.waiting.is_none() || matches!(kind, TaskKind::Workflow | TaskKind::Builtin)
}

/// Returns the time and the cost of a run so far.
pub(super) fn totals(run: &Run) -> String {
    let ended_at = run.status.has_ended().then_some(run.updated_at);
    let millis = millis_between(run.created_at, ended_at);
    time_and_cost(millis, &run.usage.unwrap_or_default())
}

/// Returns text such as "2m 5s, $0.40", or only the time if no model was called.
pub(super) fn time_and_cost(millis: u64, usage: &Usage) -> String {
    let time = human::duration(millis);
    let cost = cost(usage);
    if cost.is_empty() {
        time
    } else {
        format!("{time}, {cost}")
    }
}

/// Returns the cost in dollars, or in tokens if the price is unknown or zero.
pub(super) fn cost(usage: &Usage) -> String {
    let tokens = usage.input_tokens + usage.output_tokens;
    if usage.unreported && usage.cost.is_none() {
        return "unknown".to_owned();
    }
    if tokens == 0 {
        return String::new();
    }
    match usage.cost {
        Some(dollars) if dollars > 0.0 => human::dollars(dollars),
        _ => format!("{} tokens", human::amount(tokens)),
    }
}

/// Returns how many milliseconds all the attempts at a step have lasted.
pub(super) fn step_millis(step: &StepState) -> u64 {
    step.attempts
        .iter()
        .map(|attempt| millis_between(attempt.started_at, attempt.finished_at))
        .sum()
}

/// Returns the milliseconds from `start` to `end`, or to now if there is no end yet.
fn millis_between(start: Time, end: Option<Time>) -> u64 {
    let end = end.unwrap_or_else(Time::now);
    (end.unix_millis() - start.unix_millis()).max(0) as u64
}
