//! `agentctl task watch`: prints a run's events until the run ends. The `--wait` of the other verbs
//! does the same.

use std::collections::{HashMap, HashSet};

use agentd_protocol::EventKind;
use agentd_protocol::id::{RunId, TaskId};
use agentd_protocol::proof::Subject;
use agentd_protocol::review::FollowUp;
use agentd_protocol::run::{Run, RunGet, RunStatus};
use agentd_protocol::task::{TaskList, TaskStatus};
use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::RunArg;
use super::display::{self, reason_suffix};
use super::feed::Feed;
use super::proof::{flag_lines, flag_suffix};
use crate::commands::diff::path_list;
use crate::ctl::Ctl;
use crate::describe;
use crate::exit::{self, Exit};
use crate::output::style::{BOLD, CYAN, DIM, GREEN, RED, YELLOW};
use crate::output::{self, Line, human};

/// The width, in columns, at which a task's title is cut.
const MAX_TITLE_WIDTH: usize = 40;

/// Follow a run to its end, and exit with its result; Ctrl-C leaves the run going
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunArg,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    follow(ctl, args.run.id(), Since::Start).await
}

/// Where [`follow`] begins to print a run's events.
pub(super) enum Since {
    /// At the run's first event.
    Start,
    /// After the project's event with this number.
    Seq(u64),
}

/// Follows a run, or the project's latest run, to its end. Fails unless the run completes.
pub(super) async fn follow(ctl: &Ctl, run_id: Option<RunId>, since: Since) -> Result<()> {
    let run = follow_to_end(ctl, run_id, since).await?;
    if !ctl.json {
        print_result(&run);
    }
    exit::by_run(&run)
}

/// Prints a run's events, and returns the run once it has ended.
pub(super) async fn follow_to_end(ctl: &Ctl, run_id: Option<RunId>, since: Since) -> Result<Run> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    let run = ctl
        .call_with_retry(&RunGet::new().run_id(run_id).cwd(ctl.cwd.clone()))
        .await?;

    tokio::select! {
        printed = print_events(ctl, &run, since) => printed?,
        _ = interrupts.recv() => {
            let id = human::id(run.run_id.as_str());
            note!("The run goes on. `agentctl task cancel --run {id}` stops it.");
            return Err(Exit::Interrupted.into());
        }
    }

    ctl.call_with_retry(&RunGet::new().run_id(run.run_id)).await
}

/// The end of the project's log, from which a `--wait` does not replay earlier results.
pub(super) async fn now(ctl: &Ctl) -> Result<Since> {
    let params = TaskList::new().cwd(ctl.cwd.clone()).limit(1);
    Ok(Since::Seq(ctl.call(&params).await?.last_seq))
}

/// Follows a run that a request has given more work, or else says how to.
pub(super) async fn follow_if(
    wait: bool,
    ctl: &Ctl,
    run_id: Option<RunId>,
    since: Since,
) -> Result<()> {
    if wait {
        return follow(ctl, run_id, since).await;
    }
    let id = run_id.as_ref().map_or("", |id| human::id(id.as_str()));
    note!("Its run goes on. `agentctl task watch {id}` follows it.");
    Ok(())
}

async fn print_events(ctl: &Ctl, run: &Run, since: Since) -> Result<()> {
    let task_names = load_task_names(ctl, run).await?;
    let mut last_seen = match since {
        Since::Start => run.first_seq - 1,
        Since::Seq(seq) => seq,
    };
    let mut feed = Feed::new(ctl, &run.spec.cwd, last_seen);
    let mut warned = HashSet::new();

    // A run can end and be resumed by a retry, so an end among the past events does not count.
    let mut has_ended = run.status.has_ended();
    while !has_ended || last_seen < run.last_seq {
        let (event, raw) = feed.next().await?;
        last_seen = event.seq.unwrap_or(last_seen);

        // The feed carries the events of the whole project.
        let task_name = raw["taskId"]
            .as_str()
            .and_then(|id| task_names.get(&id.into()));
        if task_name.is_none() && raw["runId"] != run.run_id.as_str() {
            continue;
        }
        if let EventKind::RunStatusChanged(changed) = &event.kind {
            has_ended = changed.status.has_ended();
        }

        if ctl.json {
            output::json(&raw);
        } else if let Some(description) = describe_event(&event.kind, &mut warned) {
            let subject = task_name.cloned().unwrap_or(Line::styled(BOLD, "The run"));
            subject.plain(": ").join(description).note();
            if let EventKind::TaskStatusChanged(changed) = &event.kind {
                for line in flag_lines(&changed.flags) {
                    Line::from("  ").join(line).note();
                }
            }
        }
    }
    Ok(())
}

/// Returns the label and title with which each task of the run is shown.
async fn load_task_names(ctl: &Ctl, run: &Run) -> Result<HashMap<TaskId, Line>> {
    let params = TaskList::new().run_id(run.run_id.clone());
    let mut names = HashMap::new();
    for task in ctl.list(&params).await?.tasks {
        let title = Line::from(&task.spec.title).fit(MAX_TITLE_WIDTH);
        let name = Line::styled(BOLD, display::label(&task))
            .plain(" ")
            .join(title);
        names.insert(task.task_id, name);
    }
    Ok(names)
}

/// Describes an event, or returns `None` if the event is not worth a line.
fn describe_event(kind: &EventKind, warned: &mut HashSet<String>) -> Option<Line> {
    match kind {
        EventKind::AttemptStarted(started) => {
            let session = human::id(started.attempt_session_id.as_str());
            Some(Line::styled(CYAN, "started").dim(format!(" (session {session})")))
        }
        EventKind::AttemptBased(based) if !based.conflicts.is_empty() => {
            let files = path_list(&based.conflicts);
            Some(Line::styled(YELLOW, "resolving conflicts in ").plain(files))
        }
        EventKind::AttemptChecked(checked) => {
            describe::remark(&EventKind::Check(checked.check.clone()))
        }
        EventKind::AttemptBriefed(briefed) => {
            // Every task gets the same instructions, and one warning about them is enough.
            let mut warnings = briefed.context.warnings.clone();
            warnings.retain(|warning| warned.insert(warning.clone()));
            (!warnings.is_empty())
                .then(|| Line::styled(YELLOW, "warning: ").plain(warnings.join(" ")))
        }
        EventKind::AttemptReviewed(_) => Some(Line::styled(YELLOW, "acting on the review")),
        EventKind::TaskReopened(reopened) => match &reopened.follow_up {
            FollowUp::Repair { failure, .. } => {
                Some(Line::styled(YELLOW, "broke a check: ").plain(&failure.name))
            }
            _ => Some(Line::styled(CYAN, "is being revised")),
        },
        EventKind::RunRebuilding(_) => Some(Line::styled(CYAN, "lands its tasks again")),
        EventKind::AssessmentStarted(started) => match started.subject {
            Subject::Changes => Some(Line::styled(CYAN, "checks its last commit")),
            Subject::Criteria { .. } => Some(Line::styled(CYAN, "has its plan's criteria judged")),
            _ => None,
        },
        EventKind::AssessmentWaiting(waiting) if waiting.outage.is_none() => {
            let reason = waiting.reason.as_ref()?;
            Some(Line::styled(YELLOW.bold(), "a check or a review waits: ").plain(reason))
        }
        EventKind::AttemptClosed(closed) => {
            let worktree = human::path(&closed.kept.as_ref()?.path);
            Some(Line::styled(YELLOW, "left files that are not merged in ").plain(worktree))
        }
        EventKind::RunOutage(change) => Some(match &change.outage {
            Some(outage) => Line::styled(YELLOW.bold(), "waits: ")
                .plain(&outage.message)
                .dim(" (it goes on by itself; `agentctl task resume` tries at once)"),
            None => Line::styled(CYAN, "goes on"),
        }),
        // An outage gets one line for the whole run.
        EventKind::AttemptWaiting(waiting) if waiting.outage.is_none() => {
            let reason = waiting.reason.as_ref()?;
            let command = if waiting.polls {
                "agentctl workflow status"
            } else if waiting.asks {
                "agentctl approval list"
            } else {
                "agentctl task resume"
            };
            let hint = format!(" (see `{command}`)");
            Some(
                Line::styled(YELLOW.bold(), "waits: ")
                    .plain(reason)
                    .dim(hint),
            )
        }
        EventKind::TaskStatusChanged(changed) => {
            let reason = reason_suffix(changed.reason.as_deref());
            Some(match changed.status {
                TaskStatus::InProgress => return None,
                TaskStatus::Completed => {
                    let (style, result) = if changed.verified {
                        (GREEN, "completed, passed")
                    } else if changed.needs_review {
                        (YELLOW.bold(), "completed, needs review")
                    } else {
                        (YELLOW, "completed, unverified")
                    };
                    Line::styled(style, result).with(YELLOW, flag_suffix(&changed.flags))
                }
                TaskStatus::Failed => Line::styled(RED, "failed").plain(reason),
                status => Line::styled(DIM, status.as_str()).plain(reason),
            })
        }
        EventKind::RunStatusChanged(changed) if !changed.status.has_ended() => {
            let reason = reason_suffix(changed.reason.as_deref());
            Some(Line::styled(YELLOW, changed.status.as_str()).plain(reason))
        }
        _ => None,
    }
}

/// Prints how the run ended, and what the user can do next.
fn print_result(run: &Run) {
    display::print_run(run);
    if let Some(reason) = &run.reason {
        note!("{reason}");
    }
    for line in flag_lines(&run.flags) {
        line.note();
    }
    if let Some(usage) = &run.usage {
        Line::styled(DIM, describe::usage(usage)).note();
    }

    if run.status == RunStatus::Failed {
        note!(
            "`agentctl task show TASK` says what went wrong, and `agentctl task retry TASK` tries \
             again. `agentctl task retry --failed` retries all that failed."
        );
    }
    if display::has_unapplied_work(run) {
        let id = human::id(run.run_id.as_str());
        note!(
            "Read the result with `agentctl task report {id}` and `agentctl task diff --run {id}`, \
             and take it with `agentctl task apply {id}`."
        );
    }
}
