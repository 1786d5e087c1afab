//! Notices a database that is empty or gone, in a data folder that has been in use.
//!
//! A daemon that starts afresh leaves a note, because a service manager shows its start to nobody.

use std::path::{Path, PathBuf};

use agentd_protocol::Paths;
use agentd_workspace::CHECKPOINTS_FILE;
use anyhow::{Context, bail};

/// A database of one page has no table.
const PAGE_BYTES: u64 = 4096;

/// Fails if the database was emptied. If it is gone, which a user may have meant, this leaves the
/// note. This blocks.
pub(crate) fn check(paths: &Paths) -> anyhow::Result<()> {
    let database = paths.database();
    let name = database.display();
    let has_log = size(&database.with_extension("db-wal")).is_some_and(|bytes| bytes > 0);
    match size(&database) {
        // SQLite would delete the log, which may have the only copy of recent events.
        None | Some(0) if has_log => bail!(
            "{name} is empty or gone, but its -wal file is there; put the database back, or run \
             `agentctl restore FOLDER`, or move agentd.db* aside to start afresh"
        ),
        Some(0..=PAGE_BYTES) if !has_log && was_used(paths) => bail!(
            "{name} is damaged: it has been emptied; `agentctl restore FOLDER` brings a backup \
             back, or else move agentd.db* aside to start afresh"
        ),
        None if was_used(paths) => {
            let note = note_file(paths);
            let text = format!(
                "{name} was gone, so agentd has started afresh, without your sessions, tasks and \
                 schedules. No worktree or branch has been touched. `agentctl restore FOLDER` \
                 brings a backup back; if you meant to start afresh, delete {}",
                note.display()
            );
            tracing::warn!("{text}");
            agentd_config::write_atomic(&note, text.as_bytes()).with_context(|| {
                format!("{name} is gone, and {} cannot be written", note.display())
            })
        }
        _ => Ok(()),
    }
}

/// What to tell the user, until a restore or the user has removed the note.
pub(crate) async fn warning(paths: &Paths) -> Option<String> {
    tokio::fs::read_to_string(note_file(paths)).await.ok()
}

pub(crate) fn note_file(paths: &Paths) -> PathBuf {
    paths.data.join("started-afresh")
}

/// A daemon writes into its lock file only once it has opened the database.
fn was_used(paths: &Paths) -> bool {
    let files: [PathBuf; 2] = [paths.lock_file(), paths.data.join(CHECKPOINTS_FILE)];
    let has_content = |file: &PathBuf| size(file).is_some_and(|bytes| bytes > 0);
    let worktrees = paths.worktrees().read_dir();
    files.iter().any(has_content) || worktrees.is_ok_and(|mut entries| entries.next().is_some())
}

fn size(file: &Path) -> Option<u64> {
    file.metadata().ok().map(|file| file.len())
}
