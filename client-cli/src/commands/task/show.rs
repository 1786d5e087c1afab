//! `agentctl task show`: prints everything that is recorded about one task.

use agentd_protocol::EventKind;
use agentd_protocol::task::{Task, TaskDetail, TaskGet};
use anyhow::Result;

use super::display;
use super::proof::flag_lines;
use crate::ctl::Ctl;
use crate::describe;
use crate::output::style::{BOLD, DIM};
use crate::output::{Line, human};

/// The width, in columns, of the labels of a task's fields.
const LABEL_WIDTH: usize = 10;

/// Show a task with its result, its attempts and its checks
#[derive(clap::Args)]
pub(super) struct Args {
    /// The task's name or id
    task: String,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let params = TaskGet::new(args.task).cwd(ctl.cwd.clone());
    ctl.print(&params, print_detail).await
}

fn print_detail(detail: &TaskDetail) {
    let task = &detail.task;
    Line::styled(BOLD, &task.spec.title).say();
    print_fields(task);
    print_section("Prompt", &task.spec.prompt);
    if let Some(output) = &task.output {
        print_section("Result", &display::value_text(output));
    }
    print_attempts(detail);
}

fn print_fields(task: &Task) {
    let spec = &task.spec;
    let dependencies: Vec<&str> = spec
        .depends_on
        .iter()
        .map(|id| human::id(id.as_str()))
        .collect();

    label("Status").join(display::status(task)).say();
    for flag in flag_lines(&task.flags) {
        label("Flag").join(flag).say();
    }
    print_field("Reason", display::reason(task).unwrap_or_default());
    print_field("Id", task.task_id.as_str());
    print_field("Name", spec.name.as_deref().unwrap_or_default());
    print_field("Folder", &spec.folder.to_string_lossy());
    print_field("After", &dependencies.join(" "));
    if let Some(command) = &spec.verify {
        let author = if spec.verify_by_model {
            "  (written by a model)"
        } else {
            ""
        };
        print_field("Check", &format!("{command}{author}"));
    }
    print_field("Agent", spec.agent.as_deref().unwrap_or_default());
    print_field("Owner", spec.owner.as_deref().unwrap_or_default());
    if let Some(plan_id) = &spec.plan_id {
        print_field("Plan", human::id(plan_id.as_str()));
    }
    if let Some(run_id) = &task.run_id {
        print_field("Run", human::id(run_id.as_str()));
    }
    print_field("Commit", task.commit.as_deref().unwrap_or_default());
    for (key, value) in &spec.metadata {
        print_field("Meta", &format!("{key}={}", display::value_text(value)));
    }
}

/// Prints a field unless it is empty. Its further lines are aligned under its first.
fn print_field(name: &str, value: &str) {
    if !value.is_empty() {
        let next_line = format!("\n{}", " ".repeat(LABEL_WIDTH));
        label(name).plain(value.replace('\n', &next_line)).say();
    }
}

fn label(name: &str) -> Line {
    Line::styled(DIM, format!("{name:LABEL_WIDTH$}"))
}

fn print_section(heading: &str, text: &str) {
    if !text.is_empty() {
        Line::styled(BOLD, format!("\n{heading}\n"))
            .plain(text.trim_end())
            .say();
    }
}

fn print_attempts(detail: &TaskDetail) {
    for (number, attempt) in (1..).zip(&detail.attempts) {
        let outcome = attempt
            .outcome
            .map_or("under way", |status| status.as_str());
        let session = human::id(attempt.session_id.as_str());
        let begun = human::ago(attempt.started_at);
        Line::styled(BOLD, format!("\nAttempt {number}"))
            .plain(format!(": {outcome}, session {session}, begun {begun}"))
            .say();

        for checked in &detail.evidence {
            if checked.attempt_id == attempt.attempt_id
                && let Some(line) = describe::remark(&EventKind::Check(checked.check.clone()))
            {
                Line::from("  ").join(line).say();
            }
        }
        if let Some(kept) = &attempt.kept {
            let path = human::path(&kept.path);
            say!("  Its work was left in {path}, on branch {}.", kept.branch);
        }
    }
}
