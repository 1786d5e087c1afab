//! `agentctl session rewind`: takes a session back to before one of its turns.

use agentd_protocol::history::{RewindScope, SessionRewind};
use agentd_protocol::id::TurnId;
use anyhow::Result;

use crate::commands::undo;
use crate::ctl::Ctl;
use crate::output::human;

/// Take the conversation, the files or both back to just before a turn
#[derive(clap::Args)]
pub(super) struct Args {
    /// The turn's id, from `agentctl session turns` [default: the last turn]
    turn: Option<String>,
    /// Use this session [default: this folder's latest]
    #[arg(short, long, value_name = "ID")]
    session: Option<String>,
    /// Rewind only the conversation
    #[arg(long)]
    conversation: bool,
    /// Rewind only the files
    #[arg(long)]
    files: bool,
    /// Also overwrite files that have changed since the turn
    #[arg(short, long)]
    force: bool,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let scope = match (args.conversation, args.files) {
        (true, false) => RewindScope::Conversation,
        (false, true) => RewindScope::Files,
        _ => RewindScope::Both,
    };
    let session = ctl.session(args.session.as_deref()).await?;
    let params = SessionRewind::new(session.session_id)
        .turn_id(args.turn.map(TurnId::from))
        .scope(scope)
        .force(args.force);

    let rewinding = ctl.report(&params, |rewound| {
        if let Some(restored) = &rewound.files {
            undo::print_undone(restored);
        }
        if scope != RewindScope::Files {
            let turn = human::id(rewound.turn_id.as_str());
            say!("The conversation is back to before turn {turn}.");
        }
    });
    let files = rewinding.await?.files;
    files.iter().try_for_each(undo::require_complete)
}
