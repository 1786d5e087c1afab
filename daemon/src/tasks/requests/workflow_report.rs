//! A workflow's run in Markdown: each step with its attempts, approvals, checks, output and diff.

use std::collections::HashMap;
use std::sync::Arc;

use agentd_core::ApiError;
use agentd_core::tasks::briefing::file_list;
use agentd_policy::{DiffFilter, Policy, Secrets};
use agentd_protocol::approval::{ApprovalKind, Decision};
use agentd_protocol::attempt::Attempt;
use agentd_protocol::message::Usage;
use agentd_protocol::task::{Task, TaskStatus};
use agentd_protocol::workflow::{StepState, WorkflowState};
use agentd_protocol::{EventKind, Time};
use agentd_store::Store;
use agentd_text::{ends, headline};
use agentd_workspace::diff::without_binary_data;
use jiff::SignedDuration;
use serde_json::Value;

use super::results::{Detail, task_patch};
use crate::tasks::graphs::Graphs;
use crate::workflows::as_text;

/// Of a longer output or diff, only the two ends are shown.
const MAX_OUTPUT_BYTES: usize = 8 << 10;
const MAX_DIFF_BYTES: usize = 128 << 10;
/// Beyond this size a report still names each step's commit, but shows no output or diff.
const MAX_REPORT_BYTES: usize = 8 << 20;

pub(super) async fn write(graphs: &Graphs, state: &WorkflowState) -> Result<String, ApiError> {
    let config = graphs.config.project(&state.run.spec.cwd).await;
    let policy = Arc::new(Policy::of_project(&config, graphs.config.paths()));
    let mut text = overview(state) + &table(&state.steps);
    for step in state.steps.iter().filter(|step| !step.attempts.is_empty()) {
        let task = &step.task;
        let has_room = text.len() < MAX_REPORT_BYTES;
        text += &format!("\n## `{}`: {}\n\n", step.path, escaped(&task.spec.title));
        text += &format!(
            "- Status: {}{}\n",
            task.status,
            aside(task.reason.as_deref())
        );
        if step
            .attempts
            .iter()
            .all(|attempt| attempt.outcome == Some(TaskStatus::Skipped))
        {
            continue;
        }
        text += &attempts(&graphs.store, step).await?;
        if has_room {
            text += &results(graphs, task, &policy).await?;
        } else {
            let id = &task.task_id;
            text += &format!(
                "\nThe report is full. `agentctl task show {id}` prints this step's output, and \
                 `agentctl task diff {id}` its diff.\n"
            );
        }
    }
    Ok(text)
}

fn overview(state: &WorkflowState) -> String {
    let run = &state.run;
    let spec = &run.spec;
    let workflow = spec.workflow.as_deref().unwrap_or_default();
    let until = if run.status.has_ended() {
        run.updated_at
    } else {
        Time::now()
    };
    let took = duration(millis_between(run.created_at, until));

    let mut text = format!(
        "# {}\n\n",
        escaped(spec.title.as_deref().unwrap_or(workflow))
    );
    text += &format!(
        "- Workflow: {}, run `{}`, in {} mode\n",
        escaped(workflow),
        run.run_id,
        spec.permission_mode
    );
    text += &format!("- Status: {}{}\n", run.status, aside(run.reason.as_deref()));
    if let Some(verification) = run.verification {
        text += &format!("- Verification: {verification}\n");
    }
    for flag in &run.flags {
        let paths = Some(file_list(&flag.paths)).filter(|paths| !paths.is_empty());
        text += &format!("- Flag: {}{}\n", flag.code, aside(paths.as_deref()));
    }
    text += &format!("- Started: {}, and took {took}\n", run.created_at);
    text += &format!("- Cost: {}\n", cost(&run.usage.unwrap_or_default()));
    if let (Some(branch), Some(base)) = (&spec.branch, &spec.base) {
        text += &format!("- Branch: `{branch}`, from `{base}`\n");
    }
    let command = format!("workflow status {} --json", run.run_id);
    let inputs = Value::from_iter(state.inputs.clone());
    text += &format!("\nInputs:\n\n{}", value_block(&inputs, &command));
    if let Some(output) = &state.output {
        text += &format!("\nResult:\n\n{}", value_block(output, &command));
    }
    text
}

fn table(steps: &[StepState]) -> String {
    let mut text = "\n| step | kind | status | time | cost |\n|---|---|---|---|---|\n".to_owned();
    for step in steps {
        text += &format!(
            "| `{}` | {} | {} | {} | {} |\n",
            step.path,
            step.task.spec.kind,
            step.task.status,
            duration(step.attempts.iter().map(attempt_millis).sum()),
            cost(&step.usage)
        );
    }
    text
}

async fn attempts(store: &Store, step: &StepState) -> Result<String, ApiError> {
    let mut text = format!("- Cost: {}\n", cost(&step.usage));
    if let Some(commit) = &step.task.commit {
        text += &format!("- Commit: `{commit}`\n");
    }
    for (number, attempt) in (1..).zip(&step.attempts) {
        text += &format!(
            "- Attempt {number} (`{}`), {}: {}{}\n",
            attempt.session_id,
            duration(attempt_millis(attempt)),
            attempt.outcome.unwrap_or(TaskStatus::InProgress),
            aside(attempt.reason.as_deref())
        );
        for finding in findings(store, attempt).await? {
            text += &format!("  - {finding}\n");
        }
    }
    Ok(text)
}

/// The context, the approvals and the checks of one attempt.
async fn findings(store: &Store, attempt: &Attempt) -> Result<Vec<String>, ApiError> {
    let mut findings = Vec::new();
    if let Some(context) = &attempt.context {
        let source = if context.cached {
            ", its code from the cache"
        } else {
            ""
        };
        findings.push(format!("Context: {} bytes{source}", context.bytes));
    }
    // The gate's answer comes from the graph, which still has it once the session is deleted.
    if let Some(gate) = &attempt.gate {
        let decision = if gate.allowed {
            Decision::Allow
        } else {
            Decision::Deny
        };
        findings.push(approval(
            &gate.title,
            decision,
            gate.answered_at,
            gate.message.as_deref(),
        ));
    }

    let mut titles = HashMap::new();
    for entry in store.all_entries(&(&attempt.session_id).into()).await? {
        match entry.kind {
            EventKind::ApprovalRequested(request) if request.kind != ApprovalKind::Gate => {
                titles.insert(request.approval_id, request.title);
            }
            EventKind::ApprovalAnswered(answer) => {
                if let Some(title) = titles.get(&answer.approval_id) {
                    let message = answer.message.as_deref();
                    findings.push(approval(title, answer.decision, entry.at, message));
                }
            }
            EventKind::Check(check) => {
                findings.push(format!(
                    "Check: {}: {}",
                    check.verdict,
                    escaped(&check.name)
                ));
            }
            _ => {}
        }
    }
    Ok(findings)
}

fn approval(title: &str, decision: Decision, at: Time, message: Option<&str>) -> String {
    format!(
        "Approval: {decision} at {at}: {}{}",
        escaped(title),
        aside(message)
    )
}

/// A step's output and diff.
async fn results(graphs: &Graphs, task: &Task, policy: &Arc<Policy>) -> Result<String, ApiError> {
    let mut text = String::new();
    // The task in a run's state is a summary, without its output.
    let (graph, index) = graphs.find_task(&task.task_id, None).await?;
    if let Some(output) = graph.read(|graph| graph.task(index).output.clone())
        && !as_text(&output).is_empty()
    {
        let command = format!("task show {}", task.task_id);
        text += &format!("\nOutput:\n\n{}", value_block(&output, &command));
    }
    if task.commit.is_some() {
        text += &match task_patch(&graph, index, Detail::Lines).await {
            Ok(patch) => {
                let diff = without_binary_data(&patch.diff);
                let diff = DiffFilter::apply(policy, &diff);
                let diff = redacted(&diff);
                let command = format!("task diff {}", task.task_id);
                format!(
                    "\nDiff:\n\n{}",
                    excerpt_block("diff", &diff, MAX_DIFF_BYTES, &command)
                )
            }
            Err(error) => format!("\nThe diff cannot be shown: {}\n", escaped(&error.message)),
        };
    }
    Ok(text)
}

fn attempt_millis(attempt: &Attempt) -> i64 {
    millis_between(
        attempt.started_at,
        attempt.finished_at.unwrap_or_else(Time::now),
    )
}

fn millis_between(from: Time, to: Time) -> i64 {
    (to.unix_millis() - from.unix_millis()).max(0)
}

/// In whole seconds, unless it is less than one.
pub(super) fn duration(millis: i64) -> String {
    let rounded = if millis < 1000 {
        millis
    } else {
        millis / 1000 * 1000
    };
    format!("{:#}", SignedDuration::from_millis(rounded))
}

pub(super) fn cost(usage: &Usage) -> String {
    if usage.unreported {
        return "unknown, because an external agent did not report all of its usage".to_owned();
    }
    if usage.input_tokens + usage.output_tokens == 0 {
        return "none".to_owned();
    }
    let tokens = format!(
        "{} tokens in, {} out",
        usage.input_tokens, usage.output_tokens
    );
    match usage.cost {
        Some(dollars) => format!("${dollars:.4} ({tokens})"),
        None => format!("price unknown ({tokens})"),
    }
}

/// A remark in parentheses, or nothing.
fn aside(remark: Option<&str>) -> String {
    remark
        .map(|remark| format!(" ({})", escaped(remark)))
        .unwrap_or_default()
}

/// The text as one line in which Markdown finds no markup.
pub(super) fn escaped(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    let mut line = String::new();
    for c in headline(&redacted(&words.join(" ")), 400).chars() {
        if "\\`*_[]<>|#&~".contains(c) {
            line.push('\\');
        }
        line.push(c);
    }
    line
}

/// A text is redacted before it is cut or escaped, which would make a secret unrecognisable.
fn redacted(text: &str) -> String {
    Secrets::known().with_evident().redact(text).into_owned()
}

fn value_block(value: &Value, command: &str) -> String {
    let mut value = value.clone();
    Secrets::known().with_evident().redact_json(&mut value);
    match &value {
        Value::String(text) => excerpt_block("text", text, MAX_OUTPUT_BYTES, command),
        json => excerpt_block("json", &format!("{json:#}"), MAX_OUTPUT_BYTES, command),
    }
}

/// Shows a text, or its two ends and the `command` of `agentctl` that prints all of it.
fn excerpt_block(language: &str, text: &str, max_bytes: usize, command: &str) -> String {
    let mut block = code_block(language, &ends(text, max_bytes));
    if text.len() > max_bytes {
        block += &format!("\nThe middle is left out. `agentctl {command}` prints all of it.\n");
    }
    block
}

/// The fence is longer than any run of backticks in the text, so the text cannot close it.
pub(super) fn code_block(language: &str, text: &str) -> String {
    let longest_run = text
        .split(|c| c != '`')
        .map(str::len)
        .max()
        .unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end())
}
