//! `agentctl acp`.

use anyhow::Result;

use crate::choices::Choices;
use crate::ctl::Ctl;

/// Serve an editor such as Zed, in the Agent Client Protocol on standard input and output
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    choices: Choices,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    crate::acp::serve(ctl, args.choices).await
}
