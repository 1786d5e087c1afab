//! `agentctl task`: builds a graph of tasks and runs it. Each verb has a module.

mod add;
mod apply;
mod cancel;
mod diff;
pub(super) mod display;
mod drawing;
mod drop;
mod feed;
mod flags;
mod graph;
mod import;
mod list;
mod pause;
mod plan;
mod proof;
mod publish;
mod rebase;
mod report;
mod resume;
mod retry;
mod revise;
mod run;
mod runs;
mod show;
pub(super) mod trial;
mod update;
mod verify;
mod watch;

use agentd_protocol::id::RunId;
use anyhow::Result;

pub(super) use self::feed::Feed;
pub(super) use self::flags::{RunFlags, WorkFlags};
pub(super) use self::proof::flag_lines;
pub(super) use self::revise::Revision;
use crate::ctl::Ctl;

/// Build a graph of tasks, and have the daemon run it to one checked branch
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agentctl task add \"Parse the config\" --name parse --verify 'cargo test config'
  agentctl task add \"Document it\" --after parse
  agentctl task plan \"add a --dry-run flag\"    have an agent draft the graph
  agentctl task run --wait && agentctl task report && agentctl task apply --commits
  agentctl task revise parse \"Name the line in each error\"

Refer to a task by its name, or by six or more characters of its id.")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

verbs! {
    Add => add,
    Import => import,
    Plan => plan,
    List => list,
    Show => show,
    Graph => graph,
    Update => update,
    Run => run,
    Runs => runs,
    Watch => watch,
    Pause => pause,
    Resume => resume,
    Retry => retry,
    Cancel => cancel,
    Report => report,
    Diff => diff,
    Verify => verify,
    Revise => revise,
    Drop => drop,
    Rebase => rebase,
    Apply => apply,
    Publish => publish,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    args.verb.run(ctl).await
}

/// The optional argument that names the run on which a verb acts.
#[derive(clap::Args)]
struct RunArg {
    /// The run's id [default: this project's latest run]
    run: Option<String>,
}

impl RunArg {
    fn id(self) -> Option<RunId> {
        self.run.map(RunId::from)
    }
}
