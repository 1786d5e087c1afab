//! `agentctl session apply`.

use agentd_protocol::agent::{Applied, SessionApply};
use anyhow::Result;

use crate::ctl::Ctl;
use crate::exit::Exit;
use crate::output::human;

/// Merge a --worktree session's changes into your checkout, uncommitted
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    which: super::Which,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let session = args.which.find(ctl).await?;
    let applied = ctl.report(&SessionApply::new(&session.session_id), show).await?;
    if let (Some(worktree), false) = (session.worktree, applied.conflicts.is_empty()) {
        let theirs = human::path(&worktree.path);
        note!("The session's files are in {theirs}. Make the clashing lines the same on both sides, and apply again.");
        return Err(Exit::Failed.into());
    }
    Ok(())
}

pub(crate) fn show(applied: &Applied) {
    match (applied.paths.len(), applied.conflicts.len()) {
        (0, 0) => say!("There are no changes to apply."),
        (changed, 0) => say!("Changed {}:", human::count(changed, "file")),
        (_, conflicts) => say!("Nothing was changed, because of conflicts in {}:", human::count(conflicts, "file")),
    }
    for path in applied.paths.iter().chain(&applied.conflicts) {
        say!("  {}", path.display());
    }
}
