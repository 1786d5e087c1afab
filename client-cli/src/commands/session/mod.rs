//! `agentctl session`: lists, inspects and changes sessions. Each verb has a module.

pub(super) mod apply;
mod brief;
mod cancel;
mod compact;
mod context;
mod cost;
mod delete;
mod evidence;
mod export;
mod fork;
mod import;
mod list;
mod markdown;
mod prune;
mod resume;
mod rewind;
mod search;
pub(crate) mod set;
mod show;
mod turns;

use agentd_protocol::session::Session;
use anyhow::Result;

use crate::ctl::Ctl;

/// List, inspect and steer sessions
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

verbs! {
    List => list,
    Show => show,
    Brief => brief,
    Evidence => evidence,
    Context => context,
    Cost => cost,
    Cancel => cancel,
    Resume => resume,
    Set => set,
    Compact => compact,
    Apply => apply,
    Turns => turns,
    Fork => fork,
    Rewind => rewind,
    Search => search,
    Export => export,
    Import => import,
    Delete => delete,
    Prune => prune,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    args.verb.run(ctl).await
}

/// The optional argument that names the session on which a verb acts.
#[derive(clap::Args)]
struct SessionArg {
    /// The session's id [default: this folder's latest session]
    id: Option<String>,
}

impl SessionArg {
    async fn find(&self, ctl: &Ctl) -> Result<Session> {
        ctl.session(self.id.as_deref()).await
    }
}
