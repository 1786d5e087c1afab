//! `agentctl task update`: changes a task's fields, dependencies or status.

use agentd_protocol::task::{TaskStatus, TaskUpdate};
use anyhow::Result;
use serde_json::Value;

use super::display;
use super::flags::Fields;
use crate::choices::one_of;
use crate::ctl::Ctl;
use crate::exit::usage;

/// Change a task's fields or its status
#[derive(clap::Args)]
pub(super) struct Args {
    /// The task's name or id
    task: String,
    /// Set the task's status. A task that you complete yourself counts as unverified
    #[arg(long, value_parser = one_of::<TaskStatus>(TaskStatus::NAMES))]
    status: Option<TaskStatus>,
    /// Record why the task has this status
    #[arg(long, requires = "status")]
    reason: Option<String>,
    /// Record the task's result, which the tasks that depend on it receive
    #[arg(long, requires = "status")]
    output: Option<String>,
    /// Set the title, which says in one line what the task is to do
    #[arg(short, long)]
    title: Option<String>,
    #[command(flatten)]
    fields: Fields,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let fields = args.fields;
    let no_change = TaskUpdate::new(args.task)
        .cwd(ctl.cwd.clone())
        .env(crate::ctl::env());
    let params = no_change
        .clone()
        .status(args.status)
        .reason(args.reason)
        .output(args.output.map(Value::from))
        .title(args.title)
        .prompt(fields.prompt().await?)
        .depends_on(fields.dependencies())
        .metadata(fields.metadata())
        .verify(fields.verify)
        .owner(fields.owner)
        .agent(fields.agent);

    if params == no_change {
        return Err(usage(
            "say what to change: see `agentctl task update --help`",
        ));
    }
    ctl.print(&params, display::print_task).await
}
