//! `agentctl task resume`: lets a run go on, and retries its failed tasks.

use agentd_protocol::run::RunResume;
use anyhow::Result;

use super::{RunArg, display};
use crate::ctl::{Ctl, env};
use crate::input;

/// Resume a run and retry its failed tasks, with this shell's environment and keys
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Give the run a new budget, in US dollars
    #[arg(long, value_name = "DOLLARS", value_parser = input::dollars)]
    max_cost: Option<f64>,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let params = RunResume::new()
        .run_id(args.run.id())
        .cwd(ctl.cwd.clone())
        .max_cost(args.max_cost)
        .env(env());
    ctl.print(&params, display::print_run).await
}
