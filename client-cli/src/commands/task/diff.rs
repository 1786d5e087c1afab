//! `agentctl task diff`: prints the changes of a run or of one task.

use agentd_protocol::code;
use agentd_protocol::id::RunId;
use agentd_protocol::run::{Patch, RunDiff, TaskDiff};
use anyhow::{Result, anyhow};

use crate::commands::diff::file_line;
use crate::ctl::Ctl;
use crate::exit::refusal;
use crate::output;

/// Show what a run or a single task has changed
#[derive(clap::Args)]
pub(super) struct Args {
    /// Show only the changes of this task
    task: Option<String>,
    /// Show the changes of this run [default: this project's latest]
    #[arg(long, conflicts_with = "task")]
    run: Option<String>,
    /// List only the names of the changed files
    #[arg(long)]
    name_only: bool,
    /// List the changed files with their numbers of added and removed lines
    #[arg(long, conflicts_with = "name_only")]
    stat: bool,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let patch = fetch(&args, ctl).await.map_err(|error| {
        // Changes that are too large to send are a failure, and no wrong usage.
        if refusal(&error) == Some(code::TOO_LARGE) {
            anyhow!("{error}")
        } else {
            error
        }
    })?;
    if ctl.json {
        return Ok(());
    }

    if patch.paths.is_empty() {
        note!("No changes.");
    } else if args.stat {
        for file in &patch.files {
            file_line(file).say();
        }
    } else if args.name_only {
        for path in &patch.paths {
            say!("{}", path.display());
        }
    } else if let Some(base64) = &patch.base64
        && output::diff::is_piped()
    {
        output::diff::print_exact(base64)?;
    } else {
        output::diff::print(&patch.diff);
    }
    Ok(())
}

/// Returns the changes, and prints them if `--json` was given.
async fn fetch(args: &Args, ctl: &Ctl) -> Result<Patch> {
    let only_files = args.stat || (args.name_only && !ctl.json);
    if let Some(task) = &args.task {
        let params = TaskDiff::new(task.clone())
            .cwd(ctl.cwd.clone())
            .stat(only_files);
        ctl.report(&params, |_| {}).await
    } else {
        let params = RunDiff::new()
            .run_id(args.run.clone().map(RunId::from))
            .cwd(ctl.cwd.clone())
            .stat(only_files);
        ctl.report(&params, |_| {}).await
    }
}
