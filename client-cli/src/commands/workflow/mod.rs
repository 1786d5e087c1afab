//! `agentctl workflow`: checks, starts and steers workflows. Each verb has a module.

mod cancel;
mod display;
pub(super) mod launch;
mod list;
mod pause;
pub(super) mod publishing;
mod report;
mod resume;
mod run;
mod show;
mod status;
mod validate;
mod watch;

use agentd_protocol::id::RunId;
use agentd_protocol::workflow::WorkflowStatus;
use anyhow::Result;

use crate::ctl::Ctl;

/// Run templates of agents, commands, tool calls and gates
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agentctl workflow run review base=main
  agentctl workflow show ticket > .agentd/workflows/ticket.toml    make a built-in one your own
  agentctl workflow report > report.md

These commands act on this project's latest workflow run unless you name another.")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

verbs! {
    List => list,
    Show => show,
    Validate => validate,
    Run => run,
    Status => status,
    Watch => watch,
    Pause => pause,
    Resume => resume,
    Cancel => cancel,
    Report => report,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    args.verb.run(ctl).await
}

/// The optional argument that names the run on which a verb acts.
#[derive(clap::Args)]
struct RunArg {
    /// The run's id [default: this project's latest workflow run]
    run: Option<String>,
}

impl RunArg {
    fn id(self) -> Option<RunId> {
        self.run.map(RunId::from)
    }

    fn status_params(self, ctl: &Ctl) -> WorkflowStatus {
        WorkflowStatus::new().run_id(self.id()).cwd(ctl.cwd.clone())
    }

    /// Returns the run's whole id. The `run/` methods need it, because their own default is the
    /// latest run of any kind, which may not be a workflow's.
    async fn resolve(self, ctl: &Ctl) -> Result<RunId> {
        let state = ctl.call_with_retry(&self.status_params(ctl)).await?;
        Ok(state.run.run_id)
    }
}
