//! `agentctl workflow report`: prints the Markdown report that the daemon writes about a run.

use agentd_protocol::workflow::WorkflowReport;
use anyhow::Result;

use super::RunArg;
use crate::ctl::Ctl;
use crate::output;

/// Print a run in Markdown: each step with its diff, checks, approvals and cost
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunArg,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let params = WorkflowReport::new()
        .run_id(args.run.id())
        .cwd(ctl.cwd.clone())
        .env(crate::ctl::env());
    ctl.print(&params, |report| output::data(&report.markdown))
        .await
}
