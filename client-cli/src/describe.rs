//! Puts tool calls, events and sessions into words. `run`, `attach`, the interactive client and the
//! editor bridge share these, so that they all say the same.

use agentd_protocol::EventKind;
use agentd_protocol::approval::{PreviewKind, PreviewPart};
use agentd_protocol::context::{Todo, TodoStatus};
use agentd_protocol::hook::{HookFinished, HookStatus};
use agentd_protocol::job::JobFinished;
use agentd_protocol::message::Usage;
use agentd_protocol::phase::{Phase, Validation};
use agentd_protocol::session::{Session, SessionStatus};
use agentd_protocol::tool::{CallLabel, ToolFinished, ToolStatus};
use agentd_protocol::turn::{Check, FileCount, TurnFinished, TurnStatus, Verdict};

use crate::output::style::{BOLD, CYAN, DIM, GREEN, RED, YELLOW};
use crate::output::{Line, diff, human, reveal};

/// How many changed files the summary of a turn lists.
const MAX_LISTED_FILES: usize = 12;

/// Shows a call's title, with its first word in bold.
pub(crate) fn call(label: &CallLabel) -> Line {
    match label.title.split_once(' ') {
        Some((first, rest)) => Line::styled(BOLD, first).plain(" ").plain(rest),
        None => Line::styled(BOLD, &label.title),
    }
}

/// Shows a call as [`call`] does, but with all of a subject that the title has cut or folded.
pub(crate) fn whole_call(label: &CallLabel) -> Line {
    if label.title.ends_with(&label.subject) {
        return call(label);
    }
    let start = label.subject.split_whitespace().next().unwrap_or_default();
    match label.title.split_once(' ') {
        Some((first, rest)) if rest.starts_with(start) => {
            Line::styled(BOLD, first).plain(" ").plain(&label.subject)
        }
        _ => call(label).plain("\n").plain(&label.subject),
    }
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

/// Shows one part of what an approval would allow, whole.
pub(crate) fn preview(part: &PreviewPart) -> Vec<Line> {
    let text = reveal(&part.text);
    if part.kind == PreviewKind::Diff {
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
    if usage.unreported && usage.input_tokens + usage.output_tokens == 0 {
        let cost = usage.cost.map(|cost| format!(", {}", human::dollars(cost)));
        return format!("usage unknown{}", cost.unwrap_or_default());
    }
    let at_least = if usage.unreported { "at least " } else { "" };
    let mut text = format!("{at_least}{} tokens in", human::amount(usage.input_tokens));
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
