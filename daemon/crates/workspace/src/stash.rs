//! Keeps the entries of a worktree's own stash, which no ref has and which go with the worktree.

use std::collections::BTreeSet;

use agentd_exec::WorktreeView;
use agentd_protocol::agent::Worktree;
use anyhow::Result;

use crate::worktree::{branch, is_for_check};
use crate::{MAX_FILE_BYTES, read};

/// Gives each entry a ref in the user's repository, and returns the entries' commits.
pub async fn keep(worktree: &Worktree) -> Result<BTreeSet<String>> {
    if is_for_check(worktree) {
        return Ok(BTreeSet::new());
    }
    let file = WorktreeView::stash_folder_of(&worktree.path).join("logs/refs/stash");
    let log = agentd_exec::blocking(move || read::whole(&file, MAX_FILE_BYTES)).await?;
    let log = log.unwrap_or_default();

    // A line begins with the former commit and the entry's own. The agent can write anything there.
    let commits: BTreeSet<String> = String::from_utf8_lossy(&log)
        .lines()
        .filter_map(|line| line.split(' ').nth(1))
        .filter(|id| id.bytes().all(|digit| digit.is_ascii_hexdigit()))
        .map(str::to_owned)
        .collect();
    for commit in &commits {
        branch(worktree).keep_former(commit).await?;
    }
    Ok(commits)
}
