//! Notices a database that is empty or gone, in a data folder that has been in use.

use std::path::{Path, PathBuf};

use agentd_protocol::Paths;
use agentd_workspace::CHECKPOINTS_FILE;
use anyhow::bail;

/// A database of one page has no table.
const PAGE_BYTES: u64 = 4096;

/// Fails if the database was emptied. If it is gone, which a user may have meant, returns what to
/// tell the user. This blocks.
pub(super) fn check(paths: &Paths) -> anyhow::Result<Option<String>> {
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
        None if was_used(paths) => Ok(Some(format!(
            "{name} was gone, so agentd has started afresh, without your sessions, tasks and \
             schedules; `agentctl restore FOLDER` brings a backup back, and no worktree or branch \
             has been touched"
        ))),
        _ => Ok(None),
    }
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
