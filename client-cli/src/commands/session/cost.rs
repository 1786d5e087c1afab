//! `agentctl session cost`: prints what a session and its subagents have spent.

use agentd_protocol::usage::{Grouping, UsageStats};
use anyhow::Result;

use super::SessionArg;
use crate::commands::stats::print_stats;
use crate::ctl::Ctl;

/// Show a session's tokens and cost by model, with those of its subagents
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    session: SessionArg,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let id = args.session.find(ctl).await?.session_id;
    let params = UsageStats::new().by(Grouping::Model).session_id(id);
    let if_empty = "This session has called no model.";
    ctl.print(&params, |stats| {
        print_stats(stats, Grouping::Model, if_empty)
    })
    .await
}
