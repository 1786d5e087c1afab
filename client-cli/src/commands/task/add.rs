//! `agentctl task add`: adds one task to the project's graph.

use agentd_protocol::task::TaskCreate;
use anyhow::Result;

use super::flags::Fields;
use crate::ctl::{Ctl, key};

/// Add a task, and print its id
#[derive(clap::Args)]
pub(super) struct Args {
    /// What the task is to do, in one line
    #[arg(required = true)]
    title: Vec<String>,
    /// Give the task a one-word name, for use in other commands
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    fields: Fields,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let fields = args.fields;

    // A null asks for a key to be removed, and a new task has no key to remove.
    let mut metadata = fields.metadata();
    metadata.retain(|_, value| !value.is_null());

    let params = TaskCreate::new(&ctl.cwd, args.title.join(" "))
        .env(crate::ctl::env())
        .name(args.name)
        .prompt(fields.prompt().await?.unwrap_or_default())
        .depends_on(fields.dependencies().unwrap_or_default())
        .verify(fields.verify)
        .owner(fields.owner)
        .agent(fields.agent)
        .metadata(metadata)
        .idempotency_key(key());
    ctl.print(&params, |added| say!("{}", added.task_id)).await
}
