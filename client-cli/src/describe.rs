//! Puts tool calls, events and sessions into words. `run`, `attach`, the interactive client and the
//! editor bridge share these, so that they all say the same.

use agentd_protocol::EventKind;
use agentd_protocol::approval::ApprovalRequested;
use agentd_protocol::context::{Todo, TodoStatus};
use agentd_protocol::hook::{HookFinished, HookStatus};
use agentd_protocol::job::JobFinished;
use agentd_protocol::message::Usage;
use agentd_protocol::phase::{Phase, Validation};
use agentd_protocol::session::{Session, SessionStatus};
use agentd_protocol::tool::{ToolFinished, ToolStatus};
use agentd_protocol::turn::{Check, FileCount, TurnFinished, TurnStatus, Verdict};
use serde_json::Value;

use crate::output::style::{BOLD, CYAN, DIM, GREEN, RED, YELLOW};
use crate::output::{Line, diff, human, reveal};

/// The arguments that say most about a call, in order of preference.
const MAIN_ARGUMENTS: [&str; 9] = [
    "command", "pattern", "query", "path", "url", "question", "task", "title", "name",
];
/// How many changed files the summary of a turn lists.
const MAX_LISTED_FILES: usize = 12;

/// Describes a tool call by its name and its main argument. A call through `call_tool` is described
/// as the tool that it names.
pub(crate) fn call(name: &str, arguments: &Value) -> Line {
    if let ("call_tool", Some(inner)) = (name, arguments["name"].as_str()) {
        return call(inner, &arguments["arguments"]);
    }
    let subject = match MAIN_ARGUMENTS
        .iter()
        .find_map(|key| arguments[key].as_str())
    {
        Some(subject) => subject.trim().to_owned(),
        None if name == "apply_patch" => patched_files(arguments).collect::<Vec<_>>().join(", "),
        // The todo list is shown by its own event.
        None if name == "todo_write" || arguments.as_object().is_none_or(|all| all.is_empty()) => {
            String::new()
        }
        None => arguments.to_string(),
    };
    let name = Line::styled(BOLD, name);
    if subject.is_empty() {
        name
    } else {
        name.plain(" ").plain(subject)
    }
}

/// Returns the paths that the arguments of an `apply_patch` call name.
fn patched_files(arguments: &Value) -> impl Iterator<Item = &str> {
    let lines = arguments["input"].as_str().unwrap_or_default().lines();
    lines.filter_map(|line| Some(line.strip_prefix("*** ")?.split_once(':')?.1.trim()))
}

/// Describes how a call ended. Returns `None` if it succeeded and changed no file.
pub(crate) fn outcome(finished: &ToolFinished) -> Option<Line> {
    let first_line = finished
        .output
        .lines()
        .find(|line| !line.trim().is_empty())
        .unwrap_or_default();
    match (finished.status, finished.exit_code) {
        (ToolStatus::Ok | ToolStatus::Error, Some(code)) if code != 0 => {
            Some(Line::styled(RED, format!("exit {code}")))
        }
        (ToolStatus::Ok, _) if finished.changes.is_empty() => None,
        (ToolStatus::Ok, _) => {
            let added: u32 = finished.changes.iter().map(|change| change.added).sum();
            let removed: u32 = finished.changes.iter().map(|change| change.removed).sum();
            Some(
                Line::styled(GREEN, format!("+{added}"))
                    .plain(" ")
                    .with(RED, format!("-{removed}")),
            )
        }
        (ToolStatus::Error, _) => Some(Line::styled(RED, "error: ").dim(first_line)),
        (status, _) => {
            let why = finished.reason.as_deref().unwrap_or(first_line);
            Some(Line::styled(YELLOW, format!("{status}: ")).dim(why))
        }
    }
}

/// Describes an event that is neither a message nor a call. Returns `None` for events that the
/// user need not hear of.
pub(crate) fn remark(kind: &EventKind) -> Option<Line> {
    let line = match kind {
        EventKind::ModelRetrying(retry) => {
            let delay = human::duration(retry.delay_ms);
            let heading = format!("Trying again in {delay} (attempt {}): ", retry.attempt);
            Line::styled(YELLOW, heading).dim(&retry.error)
        }
        EventKind::Warning(warning) => Line::styled(YELLOW, "warning: ").plain(&warning.message),
        EventKind::TurnPaused(paused) => Line::styled(YELLOW, "Paused: ").plain(&paused.message),
        EventKind::HookFinished(hook) => hook_remark(hook)?,
        EventKind::Check(check) => check_remark(check),
        _ => Line::styled(DIM, routine_remark(kind)?),
    };
    Some(line)
}

/// Describes an event that reports progress and needs no attention.
fn routine_remark(kind: &EventKind) -> Option<String> {
    let text = match kind {
        EventKind::ModelSelected(selected) => {
            format!("Model: {} ({})", selected.model, selected.reason)
        }
        EventKind::TurnResumed(_) => "Resumed".into(),
        EventKind::TurnRecovered(_) => "The daemon restarted, and the turn goes on".into(),
        EventKind::AgentStarted(started) => {
            format!("Subagent {} started ({})", started.name, started.agent)
        }
        EventKind::AgentFinished(finished) => {
            format!("Subagent {} {}", finished.name, finished.status)
        }
        EventKind::SessionForked(forked) => {
            let original = human::id(forked.from_session_id.as_str());
            format!("Forked from session {original}")
        }
        EventKind::SkillLoaded(skill) => format!("Loaded {}", skill.name),
        EventKind::PhaseChanged(changed) => match changed.phase {
            Phase::Plan => "Planning".into(),
            Phase::Validate => "Checking the changes".into(),
            _ => return None,
        },
        EventKind::RouteDecided(decided) => {
            format!("Routed to {}: {}", decided.model, decided.reason)
        }
        EventKind::SessionRewound(_) => "Rewound the conversation".into(),
        EventKind::FilesRestored(restored) => {
            let count = restored.paths.len().max(restored.count as usize);
            let paths = crate::commands::diff::path_list(&restored.paths);
            format!("Restored {}: {paths}", human::count(count, "file"))
        }
        EventKind::ContextTrimmed(trimmed) => {
            context_remark("Trimmed", trimmed.tokens_before, trimmed.tokens_after)
        }
        EventKind::ContextCompacted(compacted) => {
            context_remark("Compacted", compacted.tokens_before, compacted.tokens_after)
        }
        EventKind::JobListening(job) => format!(
            "Job {} listens on port {}: open http://{}",
            job.job_id, job.port, job.address
        ),
        EventKind::JobFinished(job) => job_remark(job),
        _ => return None,
    };
    Some(text)
}

fn context_remark(verb: &str, tokens_before: u64, tokens_after: u64) -> String {
    let before = human::amount(tokens_before);
    let after = human::amount(tokens_after);
    format!("{verb} the context from {before} to {after} tokens")
}

fn job_remark(job: &JobFinished) -> String {
    let mut text = format!("Job {} {}", human::id(job.job_id.as_str()), job.status);
    if let Some(code) = job.exit_code {
        text += &format!(" with status {code}");
    }
    text
}

/// Returns `None` for a hook that succeeded and has no message for the user.
fn hook_remark(hook: &HookFinished) -> Option<Line> {
    let verb = match hook.status {
        HookStatus::Ok if hook.message.is_empty() => return None,
        HookStatus::Ok => "says".to_owned(),
        HookStatus::Broke => format!("`{}` broke", hook.command),
        status => status.to_string(),
    };
    let heading = format!("The {} hook {verb}: ", hook.event);
    let details = format!("{}\n{}", hook.reason.trim(), hook.message.trim());
    Some(Line::styled(YELLOW, heading).plain(details.trim()))
}

fn check_remark(check: &Check) -> Line {
    let verdict = match check.verdict {
        Verdict::Pass => Line::styled(GREEN, "Check passed: "),
        Verdict::Fail => Line::styled(RED, "Check failed: "),
        _ => Line::styled(YELLOW, "Check passed in part: "),
    };
    verdict.plain(&check.name)
}

/// Returns the last text of a line that redraws itself with carriage returns, as a progress bar
/// does.
pub(crate) fn overwritten(line: &str) -> &str {
    line.rsplit('\r')
        .find(|part| !part.is_empty())
        .unwrap_or_default()
}

/// Shows one item of the todo list, with a mark for its status.
pub(crate) fn todo(todo: &Todo) -> Line {
    match todo.status {
        TodoStatus::Completed => Line::styled(GREEN, "✓ ").dim(&todo.content),
        TodoStatus::InProgress => Line::styled(CYAN, "▸ ").with(BOLD, &todo.content),
        _ => Line::styled(DIM, "○ ").plain(&todo.content),
    }
}

/// Shows the whole of what an approval would allow: the command, the diff, or else the arguments.
pub(crate) fn preview(request: &ApprovalRequested) -> Vec<Line> {
    let text = if request.preview.is_empty() {
        reveal(&format!("{:#}", request.arguments))
    } else {
        reveal(&request.preview)
    };
    // A command that contains a diff is still a command, and must not look like an edit.
    let is_diff = text.contains("\n@@ ") && request.arguments.get("command").is_none();
    if is_diff {
        diff::lines(&text)
    } else {
        text.lines().map(Line::from).collect()
    }
}

/// Lists the files that a turn changed, and says whether anything checked them.
pub(crate) fn result(finished: &TurnFinished) -> Vec<Line> {
    let listed = finished.files.iter().take(MAX_LISTED_FILES);
    let mut lines: Vec<Line> = listed.map(changed_file).collect();
    if finished.files.len() > MAX_LISTED_FILES {
        lines.push(Line::styled(DIM, "  and more: see `agentctl diff --stat`"));
    }
    if let Some(validation) = finished.validation {
        lines.push(validation_summary(validation));
    }
    lines
}

fn changed_file(file: &FileCount) -> Line {
    Line::from(format!("  {} ", file.path.display()))
        .with(GREEN, format!("+{} ", file.added))
        .with(RED, format!("-{}", file.removed))
}

fn validation_summary(validation: Validation) -> Line {
    match validation {
        Validation::Passed => Line::styled(GREEN, "The project's checks passed."),
        Validation::Failed => Line::styled(RED, "The project's checks failed."),
        Validation::Preexisting => Line::styled(
            YELLOW,
            "The project's checks fail, and they failed before this turn too.",
        ),
        _ => Line::styled(
            YELLOW,
            "Not validated: no check ran on these changes. `agentctl init` sets one up.",
        ),
    }
}

/// Says where a session's worktree is and how to apply it. Returns `None` if there is no worktree
/// on disk.
pub(crate) fn worktree(session: &Session) -> Option<Line> {
    let worktree = session
        .worktree
        .as_ref()
        .filter(|worktree| worktree.path.exists())?;
    let path = Line::from(human::path(&worktree.path));

    // The steps of a workflow share a worktree, which is applied with the run and not the session.
    let is_shared = !worktree.branch.ends_with(session.session_id.as_str());
    if is_shared {
        return Some(path);
    }
    let id = human::id(session.session_id.as_str());
    let hint = format!(" (`agentctl session apply {id}` brings its changes here)");
    Some(path.dim(hint))
}

/// Summarises tokens and cost: "12.3k tokens in (8.0k cached), 950 out, $0.04".
pub(crate) fn usage(usage: &Usage) -> String {
    let mut text = format!("{} tokens in", human::amount(usage.input_tokens));
    if usage.cache_read_tokens > 0 {
        text += &format!(" ({} cached)", human::amount(usage.cache_read_tokens));
    }
    text += &format!(", {} out", human::amount(usage.output_tokens));
    match usage.cost {
        Some(cost) if cost > 0.0 => text += &format!(", {}", human::dollars(cost)),
        None if usage.input_tokens > 0 => text += ", price unknown",
        _ => {}
    }
    text
}

/// Shows a session's status. An idle session whose last turn failed shows as "failed".
pub(crate) fn status(session: &Session) -> Line {
    match (session.status, session.last_turn) {
        (SessionStatus::Idle, Some(TurnStatus::Failed)) => Line::styled(RED, "failed"),
        (SessionStatus::Running, _) => Line::styled(GREEN, "running"),
        (status @ (SessionStatus::Waiting | SessionStatus::Paused), _) => {
            Line::styled(YELLOW.bold(), status.as_str())
        }
        (status, _) => Line::styled(DIM, status.as_str()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_call_is_named_by_its_main_argument() {
        for (name, arguments, line) in [
            ("bash", json!({"timeout": 5, "command": "ls\n"}), "bash ls"),
            (
                "grep",
                json!({"path": "src", "pattern": "fn main"}),
                "grep fn main",
            ),
            (
                "call_tool",
                json!({"name": "web_fetch", "arguments": {"url": "u"}}),
                "web_fetch u",
            ),
            (
                "mcp__db__count",
                json!({"table": 1}),
                r#"mcp__db__count {"table":1}"#,
            ),
            ("odd", json!("not an object"), "odd"),
        ] {
            assert_eq!(super::call(name, &arguments).text(), line);
        }
    }
}
