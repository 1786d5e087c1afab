//! `agentctl task revise`: sends a comment to the agent of a task that has landed.

use std::path::PathBuf;

use agentd_protocol::id::{RunId, SessionId};
use agentd_protocol::review::{Comment, TaskRevise};
use agentd_protocol::task::{TaskList, TaskStatus};
use anyhow::Result;

use super::watch::Since;
use super::{display, watch};
use crate::ctl::{Ctl, env, key};
use crate::output::Line;
use crate::{exit, input};

/// Ask a finished task's agent for a change, which is checked and lands on the run's branch
#[derive(clap::Args)]
pub(super) struct Args {
    /// The task's name or id
    task: String,
    /// What to change. Piped text is added to it
    text: Vec<String>,
    /// The file that the comment is about, from the top of the project
    #[arg(long, visible_alias = "file")]
    path: Option<PathBuf>,
    /// The line of that file
    #[arg(long, requires = "path", value_parser = clap::value_parser!(u32).range(1..))]
    line: Option<u32>,
    /// Follow the run, and exit with its result
    #[arg(long)]
    wait: bool,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let text = input::prompt(&args.text).await?;
    let comment = Comment::new(text).path(args.path).line(args.line);
    let since = watch::now(ctl).await?;
    let params = TaskRevise::new(args.task, [comment])
        .cwd(ctl.cwd.clone())
        .env(env())
        .idempotency_key(key());
    let task = ctl.report(&params, display::print_task).await?;
    watch::follow_if(args.wait, ctl, task.run_id, since).await
}

/// The revision that a prompt to the session of a finished task begins.
pub(crate) struct Revision {
    run: RunId,
    since: Since,
}

impl Revision {
    /// Returns what a prompt to this session would begin. Call it before the prompt is sent.
    pub(crate) async fn by_prompt(ctl: &Ctl, session: &SessionId) -> Result<Option<Self>> {
        let summary = ctl.session(Some(session.as_str())).await?;
        let checkout = summary.worktree.map_or(summary.cwd, |it| it.origin);
        let listed = ctl.list(&TaskList::new().cwd(checkout)).await?;
        let since = Since::Seq(listed.last_seq);
        let mut tasks = listed.tasks.into_iter();
        let task = tasks.find(|task| task.session_id.as_ref() == Some(session));
        let task = task.filter(|task| task.status == TaskStatus::Completed);
        Ok(task
            .and_then(|task| task.run_id)
            .map(|run| Self { run, since }))
    }

    /// Follows the revision's checks and its landing, and fails unless its run completes. Standard
    /// output is left to the agent's answer.
    pub(crate) async fn follow(self, ctl: &Ctl) -> Result<()> {
        let run = watch::follow_to_end(ctl, Some(self.run), self.since).await?;
        if !ctl.json {
            Line::from("Its run is ")
                .join(display::run_status(&run))
                .plain(".")
                .note();
            if let Some(reason) = &run.reason {
                note!("{reason}");
            }
        }
        exit::by_run(&run)
    }
}
