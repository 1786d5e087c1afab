//! `agentctl task publish`: pushes a run's commits, and opens a pull request with its report.

use agentd_protocol::publish::RunPublish;
use anyhow::Result;

use super::{RunArg, WorkFlags};
use crate::commands::workflow::launch::{announce, attend};
use crate::commands::workflow::publishing::PublishFlags;
use crate::ctl::{Ctl, env, key};
use crate::input;

/// Push a proved run's commits, and open a pull request whose description is its report
///
/// The push and the pull request each wait for your approval. A run that has not passed is published
/// only with --draft. Publishing a run again adds its new commits to its pull request.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Give the pull request this title [default: that of the run's plan or first task]
    #[arg(long)]
    title: Option<String>,
    /// Give the branch this name on the remote [default: the name of the run's branch]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    #[command(flatten)]
    publishing: PublishFlags,
    /// Print the id of the run that publishes, and return once it has started
    #[arg(short, long)]
    detach: bool,
    /// Pause once that run has spent this many US dollars [default: budget.run]
    #[arg(long, value_name = "DOLLARS", value_parser = input::dollars)]
    max_cost: Option<f64>,
    #[command(flatten)]
    work: WorkFlags,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    args.work.check_single_model()?;
    args.work.resolve_trust(ctl).await?;
    let mut inputs = args.publishing.inputs();
    for (name, text) in [("title", args.title), ("branch", args.branch)] {
        inputs.extend(text.map(|text| (name.into(), text.into())));
    }
    let params = RunPublish::new()
        .run_id(args.run.id())
        .cwd(ctl.cwd.clone())
        .inputs(inputs)
        .with_options(args.work.options())
        .max_cost(args.max_cost)
        .env(env())
        .idempotency_key(key());
    let started = ctl.call_with_retry(&params).await?;
    announce(ctl, &started, args.detach);
    attend(ctl, started, args.detach).await
}
