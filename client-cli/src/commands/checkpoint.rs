//! `agentctl checkpoint`: lists the turns that changed files, and restores the files to before one
//! of those turns.

use agentd_protocol::checkpoint::{
    CheckpointDetails, CheckpointList, CheckpointPage, CheckpointRestore, CheckpointShow,
};
use agentd_protocol::id::TurnId;
use anyhow::Result;

use super::{diff, undo};
use crate::ctl::Ctl;
use crate::output::style::BOLD;
use crate::output::{Line, Table, human};

/// List, show and restore the checkpoints of a session's turns
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the turns that changed files, the newest first
    List {
        /// Use this session [default: this folder's latest]
        #[arg(long, short, value_name = "ID")]
        session: Option<String>,
    },
    /// Show a turn's prompt and its diff
    Show {
        /// The start of the turn's id [default: the last turn that changed files]
        turn: Option<String>,
        /// Use this session [default: this folder's latest]
        #[arg(long, short, value_name = "ID")]
        session: Option<String>,
    },
    /// Restore the files to how they were before a turn, undoing that turn and all later turns
    Restore {
        /// The start of the turn's id
        turn: String,
        #[command(flatten)]
        flags: undo::RestoreFlags,
    },
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    match args.verb {
        Verb::List { session } => {
            let session = ctl.session(session.as_deref()).await?.session_id;
            ctl.print(&CheckpointList::new(session), print_list).await
        }
        Verb::Show { turn, session } => {
            let session = ctl.session(session.as_deref()).await?.session_id;
            let params = CheckpointShow::new(session)
                .turn_id(turn.map(TurnId::from))
                .patch(diff::wants_patch(ctl));
            let details = ctl.report(&params, print_heading).await?;
            if ctl.json {
                return Ok(());
            }
            diff::print_whole(&details.diff)
        }
        Verb::Restore { turn, flags } => {
            let session = ctl.session(flags.session.as_deref()).await?.session_id;
            let params = CheckpointRestore::new(session, turn)
                .keep(flags.kept_paths(ctl))
                .force(flags.force)
                .preview(flags.preview);
            undo::conclude(ctl, &ctl.report(&params, undo::print_undone).await?)
        }
    }
}

fn print_list(page: &CheckpointPage) {
    let mut table = Table::new(["turn", "when", "status", "files", "prompt"]);
    for checkpoint in &page.checkpoints {
        table.row([
            human::id(checkpoint.turn_id.as_str()).into(),
            human::ago(checkpoint.at).into(),
            checkpoint.status.as_str().into(),
            checkpoint.files.count.to_string().into(),
            checkpoint.title.as_str().into(),
        ]);
    }
    table.print_or("No turn of this session has changed files.");
}

fn print_heading(details: &CheckpointDetails) {
    let checkpoint = &details.checkpoint;
    let when = human::ago(checkpoint.at);
    Line::styled(BOLD, format!("Turn {}", checkpoint.turn_id))
        .dim(format!("  {when}, {}", checkpoint.status))
        .say();
    // The indent keeps `git apply` from taking the prompt for a part of the patch.
    say!("    {}\n", checkpoint.title);
}
