//! `agentctl diff`: prints what a turn or a session did to the files. `run`, `undo` and
//! `checkpoint` print their diffs with the functions here.

use std::path::PathBuf;

use agentd_protocol::checkpoint::{CheckpointShow, CheckpointStatus, Diff, SessionDiff};
use agentd_protocol::id::{SessionId, TurnId};
use agentd_protocol::run::FileStat;
use agentd_protocol::tool::{Change, ChangeKind};
use anyhow::{Result, bail};

use crate::ctl::Ctl;
use crate::output::style::{DIM, GREEN, RED, YELLOW};
use crate::output::{self, Line, human};

/// How many lines of its diff are shown at the end of a turn.
const MAX_EXCERPT_LINES: usize = 80;
/// The width, in columns, at which those lines are cut.
const MAX_EXCERPT_WIDTH: usize = 240;
/// How many paths a message names.
const MAX_LISTED_PATHS: usize = 10;

/// Show what a session or a single turn changed in the files
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show only the turn whose id starts with this; `checkpoint list` has the ids
    turn: Option<String>,
    /// Show only the last turn that changed files
    #[arg(long, conflicts_with = "turn")]
    last: bool,
    /// Use this session [default: this folder's latest]
    #[arg(long, short, value_name = "ID")]
    session: Option<String>,
    /// List only the files, each with its counts of added and removed lines
    #[arg(long)]
    stat: bool,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let session = ctl.session(args.session.as_deref()).await?.session_id;
    let turn = if args.last {
        let latest = ctl.call(&CheckpointShow::new(&session)).await?;
        Some(latest.checkpoint.turn_id)
    } else {
        args.turn.map(TurnId::from)
    };

    let params = SessionDiff::new(&session)
        .turn_id(turn)
        .patch(!args.stat && wants_patch(ctl));
    let diff = ctl.report(&params, |_| {}).await?;
    if ctl.json {
        return Ok(());
    }

    if diff.changes.is_empty() {
        let id = human::id(session.as_str());
        note!(
            "No changes in session {id}. For another from `agentctl session list`, or a subagent \
             from `agentctl agent list`, give --session ID."
        );
    }
    if args.stat {
        print_stat(&diff);
        return Ok(());
    }
    print_whole(&diff)
}

/// Whether the command's output is to be the exact patch, and not the form to read.
pub(super) fn wants_patch(ctl: &Ctl) -> bool {
    !ctl.json && output::diff::is_piped()
}

/// Prints the start of a turn's diff on standard error, unless the turn has been undone.
pub(super) async fn print_excerpt(ctl: &Ctl, session: &SessionId, turn: &TurnId) -> Result<()> {
    let details = ctl
        .call(&CheckpointShow::new(session).turn_id(turn.clone()))
        .await?;
    if details.checkpoint.status == CheckpointStatus::Undone {
        return Ok(());
    }

    let changes = &details.diff.changes;
    let mut lines = changes
        .iter()
        .flat_map(|change| output::diff::lines(&change.diff));
    let mut is_cut = false;
    for line in lines.by_ref().take(MAX_EXCERPT_LINES) {
        is_cut |= line.width() > MAX_EXCERPT_WIDTH;
        line.fit(MAX_EXCERPT_WIDTH).note();
    }

    if is_cut || lines.next().is_some() {
        let session = human::id(session.as_str());
        let turn = human::id(turn.as_str());
        let hint = format!("… `agentctl diff -s {session} {turn}` shows all of it.");
        Line::styled(DIM, hint).note();
    }
    Ok(())
}

/// Prints what some turns changed. A patch in a pipe fails unless it has all of that.
pub(super) fn print_whole(diff: &Diff) -> Result<()> {
    print_patch(diff)?;
    if diff.patch.is_some() && !diff.gaps.is_empty() {
        bail!("the patch may lack changes that no checkpoint has");
    }
    Ok(())
}

/// Prints the changes on standard output, and what they do not show on standard error. Fails if a
/// patch in a pipe cannot hold them all.
pub(super) fn print_patch(diff: &Diff) -> Result<()> {
    let Some(patch) = diff.patch.as_ref().filter(|_| output::diff::is_piped()) else {
        diff.changes.iter().for_each(print_change);
        print_remarks(diff);
        return Ok(());
    };

    output::diff::print_exact(&patch.base64)?;
    print_remarks(diff);
    if !patch.missing.is_empty() {
        bail!(
            "the patch is not whole, and `git apply` will refuse it. It lacks:\n  {}",
            patch.missing.join("\n  ")
        );
    }
    Ok(())
}

fn print_change(change: &Change) {
    if !change.diff.is_empty() {
        output::diff::print(&change.diff);
    } else if change.added + change.removed > 0 {
        let advice = "  (too long to show here; a pipe, such as `| less`, gets it all)";
        stat_line(change).dim(advice).note();
    } else {
        stat_line(change).dim("  (no lines to show)").note();
    }
}

fn print_remarks(diff: &Diff) {
    if !diff.not_by_tools.is_empty() {
        let paths = path_list(&diff.not_by_tools);
        note!("Not changed by a file tool: {paths}");
    }
    warn_of_gaps(diff);
}

/// Prints one line for each changed file.
pub(super) fn print_stat(diff: &Diff) {
    for change in &diff.changes {
        let mut line = stat_line(change);
        if diff.not_by_tools.contains(&change.path) {
            line = line.with(YELLOW, "  (not changed by a file tool)");
        }
        line.say();
    }
    warn_of_gaps(diff);
}

/// Names the first few paths, and counts the rest.
pub(crate) fn path_list(paths: &[PathBuf]) -> String {
    let named: Vec<_> = paths
        .iter()
        .take(MAX_LISTED_PATHS)
        .map(|path| path.to_string_lossy())
        .collect();
    match paths.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

fn stat_line(change: &Change) -> Line {
    let file = FileStat::new(&change.path, change.kind, change.added, change.removed);
    file_line(&file)
}

/// Returns a line such as "M src/lib.rs +3 -1".
pub(super) fn file_line(file: &FileStat) -> Line {
    let letter = match file.kind {
        ChangeKind::Created => Line::styled(GREEN, "A "),
        ChangeKind::Deleted => Line::styled(RED, "D "),
        _ => Line::styled(YELLOW, "M "),
    };
    letter
        .plain(file.path.to_string_lossy())
        .with(GREEN, format!(" +{}", file.added))
        .with(RED, format!(" -{}", file.removed))
}

/// Warns of the changes that the checkpoints could not record.
fn warn_of_gaps(diff: &Diff) {
    if !diff.uncovered.is_empty() {
        let paths = path_list(&diff.uncovered);
        warn!("not covered (not saved, or something is in the way): {paths}");
    }
    if !diff.doubtful.is_empty() {
        let paths = path_list(&diff.doubtful);
        warn!("left out, because you or another session may have changed them: {paths}");
    }
    for gap in &diff.gaps {
        warn!("{gap}");
    }
}
