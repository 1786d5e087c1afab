//! The prompts that an attempt's agent gets, and those for the verifier that judges its work.

use std::path::PathBuf;

use agentd_protocol::attempt::EndCause;
use agentd_protocol::plan::Plan;
use agentd_protocol::review::Comment;
use agentd_protocol::task::{Task, TaskStatus};
use agentd_protocol::turn::Check;
use agentd_protocol::work::{AgentWork, Background};
use serde_json::Value;

use super::attempt::LiveAttempt;
use super::graph::{Graph, Node};

const MAX_PLAN_BYTES: usize = 6000;
/// The results of a task's dependencies share this room.
const MAX_RESULTS_BYTES: usize = 12_000;
const MAX_RESULTS: usize = 40;
const MAX_LISTED_FILES: usize = 40;

/// The first prompt for a task: what to do, how it is checked, and what came before it.
pub fn task(graph: &Graph, attempt: &LiveAttempt) -> AgentWork {
    let node = &graph.nodes[attempt.task];
    let spec = &node.task.spec;
    let mut parts = vec![
        format!("# Task: {}", spec.title),
        spec.prompt.trim().to_owned(),
    ];
    if let Some(command) = &spec.verify {
        parts.push(format!(
            "It is done when this command exits with 0:\n{command}"
        ));
    }
    let checks = graph.run(&attempt.run).spec.checks.iter();
    let checks: Vec<&str> = checks.map(|check| check.command.as_str()).collect();
    if !checks.is_empty() {
        let checks = checks.join("\n");
        parts.push(format!("The project's checks must pass too:\n{checks}"));
    }
    let previous = node.attempts_before(&attempt.id).last();
    let previous = previous.filter(|previous| previous.cause != Some(EndCause::Superseded));
    if let Some(reason) = previous.and_then(|previous| previous.reason.as_ref()) {
        parts.push(format!("An earlier attempt ended, because {reason}"));
    }
    parts.retain(|part| !part.is_empty());
    let mut background = Vec::from_iter(plan(graph, &node.task));
    background.extend(dependency_results(graph, node));
    AgentWork::new(parts.join("\n\n")).background(background)
}

/// The first prompt for a workflow's step. `prompt` is the step's own text, filled in.
pub fn step(graph: &Graph, attempt: &LiveAttempt, prompt: &str) -> String {
    let node = &graph.nodes[attempt.task];
    let mut text = format!("# Step: {}\n\n{}", node.task.spec.title, prompt.trim());
    if let Some(previous) = node.attempts_before(&attempt.id).last()
        && previous.outcome == Some(TaskStatus::Failed)
        && let Some(reason) = &previous.reason
    {
        text += &format!(
            "\n\nAn earlier try of this step failed, and its changes were dropped: {reason}"
        );
    }
    text
}

/// What comes before the first prompt of a follow-up. The agent's session may have been deleted or
/// compacted, so this repeats the task.
pub fn reminder(graph: &Graph, attempt: &LiveAttempt) -> String {
    let spec = &graph.task(attempt.task).spec;
    let task = format!("{}\n\n{}", spec.title, spec.prompt);
    let mut text = format!(
        "Earlier you did this task: {}\n\nYour folder now holds the run's branch as it is, with \
         other tasks' work too.",
        task.trim()
    );
    let others = graph.runs[&attempt.run]
        .tasks
        .iter()
        .map(|it| graph.task(*it));
    let left_out = others.filter(|it| it.status == TaskStatus::Skipped && it.spec.step.is_none());
    for task in left_out.take(MAX_RESULTS) {
        text += &format!(
            " The user has left out the task \"{}\", so do not bring its work back.",
            task.spec.title
        );
    }
    text
}

/// Asks for a fix of a failed check. One that `passed_before` was broken by a merge.
pub fn fix(attempt: &LiveAttempt, check: &Check, passed_before: bool) -> String {
    let cause = if passed_before {
        ", now that other tasks' work is merged with yours"
    } else {
        ""
    };
    let mut text = format!(
        "A check failed{cause}: `{}`\n\n{}\n\nFix the cause, without weakening the check.",
        check.name, check.output
    );
    if passed_before {
        text += " It may be another task's check, and your own task must stay done.";
    }
    if attempt.base.is_some() {
        text += "\n\nThe check ran on a fresh copy of your commit, with the user's dependencies and \
                 the project's set-up, and nothing that you have installed or built.";
    }
    if let Some(inspection) = &attempt.inspection
        && !inspection.ignored.is_empty()
    {
        text += &format!(
            " Git ignores these files, so they were not there: {}.",
            file_list(&inspection.ignored)
        );
    }
    text
}

/// Asks an agent that has changed nothing why that is.
pub const EXPLAIN: &str = "You have changed no file that git would commit. If there is work left, \
    do it now. If you cannot, call give_up with the reason. If nothing needs to change, say why.";

/// Passes on the user's comments on work that has landed.
pub fn revise(comments: &[Comment]) -> String {
    let mut text = "The user has reviewed your work, and asks for these changes:".to_owned();
    for comment in comments {
        text += &match (&comment.path, comment.line) {
            (Some(path), Some(line)) => format!("\n\nAt {}:{line}:\n", path.display()),
            (Some(path), None) => format!("\n\nIn {}:\n", path.display()),
            (None, _) => "\n\n".to_owned(),
        };
        text += comment.text.trim();
    }
    text
}

/// Passes on what the verifier has found.
pub fn address(findings: &str) -> String {
    format!(
        "A reviewer has read your changes, and found this:\n\n{findings}\n\nFix what is right. If a \
         finding is wrong, change nothing for it, and say why."
    )
}

/// Asks the verifier for its opinion of a task's changes, which the worker adds.
pub fn review(task: &Task) -> String {
    format!(
        "# Review: {}\n\nAnother agent was given the task below, and its checks pass. Read all of \
         its changes, which follow. Give FAIL if the change does not do what was asked, has a bug, \
         or weakens a test, and list each finding with its file and line. Matters of taste are no \
         findings.\n\n{}",
        task.spec.title,
        task.spec.prompt.trim()
    )
}

/// Asks the verifier whether the project now meets a plan's criteria.
pub fn criteria(plan: &Plan) -> String {
    let mut text = format!(
        "# Judge the plan: {}\n\nOther agents have carried out this plan:\n\n{}\n\nFind out whether \
         the project now meets each of these criteria. Give one line for each, with its number, \
         \"met\", \"not met\" or \"not checked\", and what you saw.\n",
        plan.title,
        plan.text.trim()
    );
    for (number, criterion) in (1..).zip(&plan.criteria) {
        text += &format!("\n{number}. {criterion}");
    }
    text
}

/// Asks to resolve merge conflicts, with other tasks' work or with the user's newer commits.
pub fn resolve(conflicts: &[PathBuf]) -> String {
    format!(
        "The run's branch has newer work, from other tasks or from the user. It has been merged \
         into your folder, and conflicts with your work in: {}.\n\n\
         `git status` and `git diff` show the conflicts. Between the conflict markers, the \
         branch's side (RUN_BRANCH, git's \"ours\") comes first, and your side (THIS_TASK, git's \
         \"theirs\") second. `git show :2:PATH` prints the branch's version of a file, and `git \
         show :3:PATH` yours. A file that is binary or a link, or that one side removed or \
         renamed, may have no markers.\n\n\
         Decide each of these files, so that the purpose of both sides is kept and no marker is \
         left. A file that you change or remove is decided; `git cat-file --filters :3:PATH > \
         PATH` takes your version of a regular file whole. A file that ends up just as it is now \
         is decided only if you call the tool mark_resolved with its path. Do not use `git add`, \
         `git rm` or `git checkout`: they are not needed, and may wait for a person's approval. A \
         file that you leave undecided blocks the task.",
        file_list(conflicts)
    )
}

/// Names files in a sentence. Of a long list it names the first ones, and counts the rest.
pub fn file_list(paths: &[PathBuf]) -> String {
    let (listed, rest) = paths.split_at(paths.len().min(MAX_LISTED_FILES));
    let names: Vec<_> = listed.iter().map(|path| path.to_string_lossy()).collect();
    match rest.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

fn plan(graph: &Graph, task: &Task) -> Option<Background> {
    let id = task.spec.plan_id.as_ref()?;
    let plan = graph.plans.iter().rfind(|plan| plan.plan_id == *id)?;
    let mut text = format!("{}\n", plan.text.trim());
    for criterion in &plan.criteria {
        text += &format!("\n- {criterion}");
    }
    let heading = format!("# The plan that it is part of: {}\n", plan.title);
    Some(Background::new(heading, text.trim(), MAX_PLAN_BYTES))
}

fn dependency_results(graph: &Graph, node: &Node) -> Vec<Background> {
    let (shown, rest) = node.needs.split_at(node.needs.len().min(MAX_RESULTS));
    if shown.is_empty() {
        return Vec::new();
    }
    let bytes_each = MAX_RESULTS_BYTES / shown.len();
    let heading = "# Results of the tasks that it depends on";
    let mut parts = vec![Background::new(heading, "", 0_usize)];
    for &need in shown {
        let task = graph.task(need);
        let heading = format!("## {}", task.spec.title);
        parts.push(Background::new(heading, result(task), bytes_each));
    }
    if !rest.is_empty() {
        let tasks = rest.iter().map(|need| graph.task(*need));
        let results = tasks.map(|task| format!("## {}\n{}", task.spec.title, result(task)));
        let text = results.collect::<Vec<_>>().join("\n\n");
        let heading = format!("There are {} more.", rest.len());
        parts.push(Background::new(heading, text, 0_usize));
    }
    parts
}

fn result(task: &Task) -> String {
    match &task.output {
        _ if task.status == TaskStatus::Skipped => {
            "It was skipped. Its work is not in the project, and is not yours to do.".to_owned()
        }
        Some(Value::String(text)) => text.clone(),
        Some(value) => value.to_string(),
        None => "It is done.".to_owned(),
    }
}
