//! `agentctl schedule`: manages the prompts and workflows that the daemon starts at set times.
//! Each time that a schedule comes due is a firing.

mod add;
mod display;

use agentd_protocol::schedule::{
    FiringOutcome, ScheduleGet, ScheduleList, SchedulePause, ScheduleRemove, ScheduleResume,
    ScheduleRun,
};
use anyhow::{Result, bail};

use crate::ctl::{Ctl, env, key};
use crate::{input, output};

/// Start work at set times, repeatedly or once
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agentctl schedule add --name triage --cron @daily \"sum up yesterday's commits\"
  agentctl schedule run triage
  agentctl schedule show triage")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    Add(Box<add::Args>),
    /// List the schedules of all folders
    List,
    /// Show a schedule, with its last firings
    Show(ScheduleArg),
    /// Stop a schedule from firing; work under way continues
    Pause(ScheduleArg),
    /// Resume a schedule from its next time, with this shell's environment
    Resume {
        #[command(flatten)]
        target: ScheduleArg,
        /// Set a new budget for each firing, in US dollars
        #[arg(long, value_name = "DOLLARS", value_parser = input::dollars)]
        max_cost: Option<f64>,
        /// Set a new budget for all the schedule's firings together, in US dollars
        #[arg(long, value_name = "DOLLARS", value_parser = input::dollars)]
        total_cost: Option<f64>,
    },
    /// Delete a schedule; the sessions and runs that it started are kept
    Remove(ScheduleArg),
    /// Fire a schedule now, without changing its times
    Run(ScheduleArg),
}

#[derive(clap::Args)]
struct ScheduleArg {
    /// The schedule's name, or the start of its id
    schedule: String,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    match args.verb {
        Verb::Add(args) => add::run(*args, ctl).await,
        Verb::List => ctl.print(&ScheduleList::new(), display::print_table).await,
        Verb::Show(target) => {
            let params = ScheduleGet::new(target.schedule);
            ctl.print(&params, display::print_details).await
        }
        Verb::Pause(target) => {
            let params = SchedulePause::new(target.schedule);
            ctl.print(&params, display::print_status).await
        }
        Verb::Resume {
            target,
            max_cost,
            total_cost,
        } => {
            let params = ScheduleResume::new(target.schedule)
                .max_cost(max_cost)
                .total_cost(total_cost)
                .env(env());
            ctl.print(&params, display::print_status).await
        }
        Verb::Remove(target) => {
            let params = ScheduleRemove::new(target.schedule);
            ctl.print(&params, |_| say!("Removed.")).await
        }
        Verb::Run(target) => fire_now(ctl, target.schedule).await,
    }
}

async fn fire_now(ctl: &Ctl, schedule: String) -> Result<()> {
    let params = ScheduleRun::new(schedule).env(env()).idempotency_key(key());
    let schedule = ctl.call_with_retry(&params).await?;
    if ctl.json {
        output::json(&serde_json::to_value(&schedule)?);
    }

    // The firings come newest first, and only a firing by hand has no due time.
    let Some(firing) = schedule
        .firings
        .iter()
        .find(|firing| firing.due_at.is_none())
    else {
        return Ok(());
    };
    let result = display::firing_result(firing);
    if firing.outcome != FiringOutcome::Started {
        bail!("{result}");
    }
    if !ctl.json {
        say!("Started {result}.");
    }
    Ok(())
}
