//! `agentctl session`, with one module for each verb.

pub(super) mod apply;
mod brief;
mod cancel;
mod compact;
mod context;
mod delete;
mod evidence;
mod export;
mod fork;
mod import;
mod list;
mod prune;
mod resume;
mod rewind;
mod search;
mod set;
mod show;
mod turns;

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

/// The session that a verb acts on.
#[derive(clap::Args)]
struct Which {
    /// The session [default: this folder's latest]
    id: Option<String>,
}

impl Which {
    async fn find(&self, ctl: &Ctl) -> Result<agentd_protocol::session::Session> {
        ctl.session(self.id.as_deref()).await
    }
}
