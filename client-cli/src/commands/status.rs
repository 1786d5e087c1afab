//! `agentctl status`: one screen for the whole daemon. It loads the approvals, runs, tasks and
//! sessions of all projects, and sorts them into three sections: waiting, running and ended.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use agentd_protocol::Time;
use agentd_protocol::approval::{Approval, ApprovalList};
use agentd_protocol::daemon::{DaemonInfo, Info};
use agentd_protocol::run::{Run, RunList, RunStatus};
use agentd_protocol::session::{Session, SessionList, SessionStatus};
use agentd_protocol::task::{Task, TaskKind, TaskList, TaskStatus};
use agentd_protocol::turn::TurnStatus;
use anyhow::Result;
use serde::Serialize;

use super::daemon::describe_process;
use super::task::display;
use crate::ctl::Ctl;
use crate::describe;
use crate::output::style::{BOLD, DIM, YELLOW};
use crate::output::{self, Line, Table, human};

/// How many rows a section shows. The rest are counted.
const MAX_SECTION_ROWS: usize = 15;
/// How many ended runs and sessions are shown.
const MAX_ENDED: usize = 8;
/// How many of the latest runs, and of the latest sessions, are searched for ended ones.
const MAX_RECENT: u32 = 40;

/// Show what waits for you, what runs and what has ended, in all projects
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn run(_: Args, ctl: &Ctl) -> Result<()> {
    let status = Status::load(ctl).await?;
    if ctl.json {
        output::json(&serde_json::to_value(status)?);
    } else {
        status.print();
    }
    Ok(())
}

/// Everything that the screen shows, as `--json` prints it.
#[derive(Serialize)]
struct Status {
    daemon: Info,
    approvals: Vec<Approval>,
    /// All open runs, followed by the latest ended runs.
    runs: Vec<Run>,
    /// All open sessions, followed by the latest ended sessions.
    sessions: Vec<Session>,
    /// The tasks that are in progress.
    tasks: Vec<Task>,
}

impl Status {
    async fn load(ctl: &Ctl) -> Result<Self> {
        // This call comes first, so that the calls below share its connection.
        let daemon = ctl.call(&DaemonInfo::new()).await?;

        let pending = ApprovalList::new();
        let in_progress = TaskList::new().status(TaskStatus::InProgress);
        let (approvals, tasks, runs, sessions) = tokio::try_join!(
            ctl.list(&pending),
            ctl.list(&in_progress),
            load_runs(ctl),
            load_sessions(ctl),
        )?;
        Ok(Self {
            daemon,
            approvals: approvals.approvals,
            runs,
            sessions,
            tasks: tasks.tasks,
        })
    }

    fn print(&self) {
        let process = describe_process(&self.daemon);
        Line::styled(DIM, format!("agentd {}, {process}", self.daemon.version)).say();

        let sections = self.sections();
        print_section("Waiting for you", sections.waiting);
        if !self.approvals.is_empty() {
            let hint = "  Answer with `agentctl approval allow|deny|answer ID`.";
            Line::styled(DIM, hint).say();
        }
        print_section("Running", sections.running);
        print_section("Ended", sections.ended);
    }

    fn sections(&self) -> Sections<'_> {
        let mut sections = Sections::default();
        for approval in &self.approvals {
            sections
                .waiting
                .push(approval_row(approval, &self.sessions));
        }

        for run in &self.runs {
            match run.status {
                RunStatus::Paused => sections.waiting.push(run_row(run)),
                status if status.has_ended() => sections.ended.push(run_row(run)),
                _ if run.outage.is_some() => sections.waiting.push(run_row(run)),
                _ => sections.running.push(run_row(run)),
            }
        }

        // A step that is a nested workflow is shown by its run's row.
        for task in self
            .tasks
            .iter()
            .filter(|task| task.spec.kind != TaskKind::Workflow)
        {
            if task.waiting.is_some() && !self.waits_for_event(task) {
                sections.waiting.push(task_row(task));
            } else {
                sections.running.push(task_row(task));
            }
        }

        let task_sessions: HashSet<_> = self
            .tasks
            .iter()
            .filter_map(|task| task.session_id.as_ref())
            .collect();
        for session in &self.sessions {
            match session.status {
                // These sessions are shown by the row of their task, or of their approval.
                _ if task_sessions.contains(&session.session_id) => {}
                SessionStatus::Waiting => {}
                SessionStatus::Paused => sections.waiting.push(session_row(session)),
                _ if is_open(session) => sections.running.push(session_row(session)),
                _ => sections.ended.push(session_row(session)),
            }
        }

        sections.ended.sort_by_key(|row| Reverse(row.time));
        sections.ended.truncate(MAX_ENDED);
        sections
    }

    /// Whether a waiting task is a step that polls. A step with no agent has no other reason to wait
    /// than that, an approval and an outage.
    fn waits_for_event(&self, task: &Task) -> bool {
        let mut approvals = self.approvals.iter();
        let mut runs = self.runs.iter();
        task.spec.kind != TaskKind::Agent
            && !approvals.any(|it| Some(&it.session_id) == task.session_id.as_ref())
            && !runs.any(|it| Some(&it.run_id) == task.run_id.as_ref() && it.outage.is_some())
    }
}

async fn load_runs(ctl: &Ctl) -> Result<Vec<Run>> {
    let open = RunList::new().open(true);
    let recent = RunList::new().limit(MAX_RECENT);
    let (open, recent) = tokio::try_join!(ctl.list(&open), ctl.call(&recent))?;

    let is_shown = |run: &Run| run.status.has_ended() && run.spec.parent.is_none();
    let ended = recent.runs.into_iter().filter(is_shown).take(MAX_ENDED);
    Ok(open.runs.into_iter().chain(ended).collect())
}

async fn load_sessions(ctl: &Ctl) -> Result<Vec<Session>> {
    let open = SessionList::new().open(true);
    let recent = SessionList::new().limit(MAX_RECENT);
    let (open, recent) = tokio::try_join!(ctl.list(&open), ctl.call(&recent))?;

    let is_shown = |session: &Session| {
        !is_open(session) && session.agent.is_none() && session.last_turn.is_some()
    };
    let ended = recent.sessions.into_iter().filter(is_shown).take(MAX_ENDED);
    Ok(open.sessions.into_iter().chain(ended).collect())
}

fn is_open(session: &Session) -> bool {
    session.status != SessionStatus::Idle || session.running_jobs > 0
}

#[derive(Default)]
struct Sections<'a> {
    waiting: Vec<Row<'a>>,
    running: Vec<Row<'a>>,
    ended: Vec<Row<'a>>,
}

/// An approval, a run, a task or a session, as one line of a section.
struct Row<'a> {
    kind: &'static str,
    id: &'a str,
    status: Line,
    time: Time,
    folder: &'a Path,
    description: Line,
}

fn approval_row<'a>(approval: &'a Approval, sessions: &'a [Session]) -> Row<'a> {
    let request = &approval.request;
    let session = sessions
        .iter()
        .find(|session| session.session_id == approval.session_id);
    Row {
        kind: "approval",
        id: request.approval_id.as_str(),
        status: Line::styled(YELLOW.bold(), request.kind.as_str()),
        time: approval.at,
        folder: session.map_or(Path::new(""), |session| &session.cwd),
        description: request.title.as_str().into(),
    }
}

fn run_row(run: &Run) -> Row<'_> {
    let mut description = Line::from(display::run_summary(run));
    if run.status == RunStatus::Paused
        && let Some(reason) = &run.reason
    {
        description = description.plain(format!("; {reason}"));
    }
    description = description.plain(display::outage_suffix(run));
    if run.status.has_ended() && display::has_unapplied_work(run) {
        description = description.with(YELLOW, "; not applied");
    }

    Row {
        kind: if run.spec.workflow.is_some() {
            "workflow"
        } else {
            "run"
        },
        id: run.run_id.as_str(),
        status: display::run_status(run),
        time: run.updated_at,
        folder: &run.spec.cwd,
        description,
    }
}

fn task_row(task: &Task) -> Row<'_> {
    Row {
        kind: if task.spec.step.is_some() {
            "step"
        } else {
            "task"
        },
        id: task.task_id.as_str(),
        status: display::status(task),
        time: task.updated_at,
        folder: &task.spec.project,
        description: display::title(task),
    }
}

fn session_row(session: &Session) -> Row<'_> {
    // "Idle" says little here, so an idle session shows its jobs, or how its last turn ended.
    let status = match (session.status, session.last_turn) {
        (SessionStatus::Idle, _) if session.running_jobs > 0 => {
            human::count(session.running_jobs as usize, "job").into()
        }
        (SessionStatus::Idle, Some(last)) if last != TurnStatus::Failed => last.as_str().into(),
        _ => describe::status(session),
    };

    Row {
        kind: if session.parent_id.is_some() {
            "subagent"
        } else {
            "session"
        },
        id: session.session_id.as_str(),
        status,
        time: session.updated_at,
        folder: &session.cwd,
        description: session.title.as_str().into(),
    }
}

fn print_section(heading: &str, rows: Vec<Row<'_>>) {
    let heading = Line::styled(BOLD, format!("\n{heading}"));
    if rows.is_empty() {
        heading.dim(": nothing").say();
        return;
    }
    heading.say();

    let hidden = rows.len().saturating_sub(MAX_SECTION_ROWS);
    let mut table = Table::new([""; 5]);
    for row in rows.into_iter().take(MAX_SECTION_ROWS) {
        table.row([
            Line::styled(DIM, format!("  {} ", row.kind)).plain(human::id(row.id)),
            row.status,
            human::ago(row.time).into(),
            human::path(row.folder).into(),
            row.description,
        ]);
    }

    // The table's first line holds its headings, which are empty.
    let width = output::columns().unwrap_or(usize::MAX);
    for line in table.lines(width).iter().skip(1) {
        line.say();
    }
    if hidden > 0 {
        Line::styled(DIM, format!("  and {hidden} more")).say();
    }
}
