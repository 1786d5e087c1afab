//! `agentctl undo`: reverts a turn's changes to the files, or redoes them. `checkpoint restore`
//! shares the flags and the messages here.

use std::path::PathBuf;

use agentd_protocol::checkpoint::{Restored, SessionRedo, SessionUndo};
use agentd_protocol::id::TurnId;
use anyhow::Result;

use super::diff;
use crate::ctl::Ctl;
use crate::exit::Exit;
use crate::output::human;

/// Undo a turn's changes to files; run it again to undo the turn before
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The start of the turn's id [default: the last turn that changed files and is not undone]
    turn: Option<String>,
    /// Reverse the last undo or restore instead
    #[arg(long, conflicts_with_all = ["turn", "force"])]
    redo: bool,
    /// With --redo, bring back just this file or folder, from the last undo that took it back; may
    /// be repeated
    #[arg(long, value_name = "PATH", requires = "redo")]
    only: Vec<PathBuf>,
    #[command(flatten)]
    flags: RestoreFlags,
}

/// The flags of every command that restores files.
#[derive(clap::Args)]
pub(super) struct RestoreFlags {
    /// Use this session [default: this folder's latest]
    #[arg(long, short, value_name = "ID")]
    pub(super) session: Option<String>,
    /// Show the diff that would be applied, and write nothing
    #[arg(long = "dry-run", short = 'n', visible_alias = "preview")]
    pub(super) preview: bool,
    /// Leave this file or folder as it is; may be repeated
    #[arg(long, value_name = "PATH")]
    keep: Vec<PathBuf>,
    /// Restore even if the files or the branch have changed since the turn; `undo --redo` brings
    /// back what is overwritten
    #[arg(long, short)]
    pub(super) force: bool,
}

impl RestoreFlags {
    /// Returns the paths of `--keep` as absolute paths.
    pub(super) fn kept_paths(&self, ctl: &Ctl) -> Vec<PathBuf> {
        self.keep.iter().map(|path| ctl.cwd.join(path)).collect()
    }
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let flags = args.flags;
    let session = ctl.session(flags.session.as_deref()).await?.session_id;

    let restored = if args.redo {
        let only: Vec<PathBuf> = args.only.iter().map(|path| ctl.cwd.join(path)).collect();
        let params = SessionRedo::new(session)
            .only(only)
            .keep(flags.kept_paths(ctl))
            .preview(flags.preview);
        ctl.report(&params, |restored| print_restored(restored, "Redid"))
            .await?
    } else {
        let params = SessionUndo::new(session)
            .turn_id(args.turn.map(TurnId::from))
            .keep(flags.kept_paths(ctl))
            .force(flags.force)
            .preview(flags.preview);
        ctl.report(&params, print_undone).await?
    };
    conclude(ctl, &restored)
}

/// Prints the patch of a dry run, and fails if that patch or the restore is not whole.
pub(super) fn conclude(ctl: &Ctl, restored: &Restored) -> Result<()> {
    if restored.applied || restored.turn_ids.is_empty() || ctl.json {
        return require_complete(restored);
    }

    let printed = diff::print_patch(&restored.diff);
    let turns = turn_list(restored);
    let files = human::count(restored.diff.changes.len(), "file");
    note!("For {turns}, {files} would be restored. Nothing was written.");
    if !restored.build_output.is_empty() {
        let output = diff::path_list(&restored.build_output);
        note!("So would what a build overwrote or deleted: {output}");
    }
    if !restored.conflicts.is_empty() {
        let conflicts = diff::path_list(&restored.conflicts);
        warn!("it would stop, because these have changed since: {conflicts}");
    }
    printed
}

/// Fails if a restore has left something as it was. Its output has said what.
pub(super) fn require_complete(restored: &Restored) -> Result<()> {
    if restored.applied && restored.incomplete {
        return Err(Exit::Failed.into());
    }
    Ok(())
}

/// Prints the result of an undo, and how to reverse it.
pub(super) fn print_undone(restored: &Restored) {
    print_restored(restored, "Undid");
    if restored.applied && !restored.diff.changes.is_empty() {
        note!("`agentctl undo --redo` brings the changes back.");
    }
    if restored.applied && !restored.diff.not_by_tools.is_empty() {
        note!(
            "If you changed one of these files while a command ran, `agentctl undo --redo --only \
             PATH` brings back your version."
        );
    }
}

/// Prints what was restored. `action` is "Undid" or "Redid".
fn print_restored(restored: &Restored, action: &str) {
    if restored.turn_ids.is_empty() {
        return note!("That turn and the later ones have no changes left to undo.");
    }
    let turns = turn_list(restored);
    let files = human::count(restored.diff.changes.len(), "file");
    let conflicts = diff::path_list(&restored.conflicts);

    if restored.applied {
        say!("{action} {turns}: {files} restored.");
        diff::print_stat(&restored.diff);
        if !restored.build_output.is_empty() {
            let output = diff::path_list(&restored.build_output);
            say!("Build output is restored too: {output}");
        }
        if !conflicts.is_empty() {
            warn!("later changes were overwritten in {conflicts}");
        }
        if restored.incomplete {
            warn!("not everything was taken back");
        }
        if !restored.diff.doubtful.is_empty() {
            note!("If those changes are not yours, `agentctl undo --force TURN` takes them back.");
        }
    }
}

fn turn_list(restored: &Restored) -> String {
    let ids: Vec<&str> = restored
        .turn_ids
        .iter()
        .map(|turn| human::id(turn.as_str()))
        .collect();
    match ids.as_slice() {
        [id] => format!("turn {id}"),
        ids => format!("turns {}", ids.join(", ")),
    }
}
