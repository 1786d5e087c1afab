//! Adds a run's work to the user's own branch, as one commit for each task.
//!
//! This is the only code that changes the user's index and HEAD. It changes the files first, then
//! the index, and HEAD last. So a crash leaves what a plain `apply` and a `git add` would have left,
//! and the next call goes on from there as it would in any checkout.

mod checkout;
mod head;
mod index_lock;
mod record;
mod series;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use agentd_policy::Policy;
use agentd_protocol::agent::Applied;
use anyhow::{Result, ensure};

use self::checkout::{Move, Update};
use self::head::Head;
use self::index_lock::IndexLock;
use self::record::Record;
use self::series::Step;
use crate::branch::APPLY_LOCK;
use crate::{Branch, Repository, in_unicode};

/// A commit that a task landed on a run's branch.
#[derive(Clone, Debug)]
pub struct Landed {
    pub task: String,
    pub commit: String,
}

impl Branch {
    /// Adds the changes from `run_base` to `tip` to the checkout's HEAD as commits, and to its
    /// files and index. What an earlier call committed is not committed again. With a conflict,
    /// nothing changes. On success, `tip` becomes the base.
    ///
    /// `landed` is in the branch's order. Each of its commits has one parent and its final message.
    pub async fn apply_as_commits(
        &self,
        run_base: &str,
        tip: &str,
        landed: &[Landed],
        policy: Option<Arc<Policy>>,
    ) -> Result<Applied> {
        let _guard = APPLY_LOCK.lock().await;
        let repository = &self.repository;
        self.clear_locks_of_apply().await?;
        let head = Head::read(self).await?;
        let old = head.commit_or_empty(repository).await?;

        let committed = record::committed(self, run_base, &old).await?;
        let landed = series::read(repository, landed).await?;
        let steps = series::plan(repository, &committed, tip, &landed).await?;
        let steps = match replay(repository, &committed.commit, steps, &old).await? {
            Ok(steps) => steps,
            Err(conflicts) => return Ok(Applied::new([], in_unicode(&conflicts))),
        };
        let commits = head.commit_all(repository, &steps).await?;
        let new = commits.last().unwrap_or(&old);

        let lock = IndexLock::take(repository, new).await?;
        ensure!(
            Head::read(self).await? == head,
            "HEAD has just moved, so nothing was applied; try again"
        );
        let applied = match self.base().await? {
            Some(base) if !committed.was_undone => base,
            // The files may have lost the work together with the commits.
            _ => committed.commit.clone(),
        };
        let of_run = Move {
            from: &applied,
            to: tip,
        };
        let of_head = Move {
            from: &old,
            to: new,
        };
        let update = match Update::plan(repository, &lock, of_run, of_head, policy).await? {
            Ok(update) => update,
            Err(conflicts) => return Ok(Applied::new([], in_unicode(&conflicts))),
        };

        let paths = update.change_files().await?;
        self.set_base(tip).await?;
        lock.replace_index(repository).await?;

        let mut record = Record {
            head: None,
            is_confirmed: false,
            fingerprints: landed.into_iter().map(|one| one.fingerprint).collect(),
        };
        if !commits.is_empty() {
            record.head = Some(new.clone());
            record.write(self, tip, Some(&committed.commit)).await?;
            head.advance(self, new).await?;
        }
        record.head = commits.last().cloned().or(head.commit);
        record.is_confirmed = true;
        record.write(self, tip, Some(&committed.commit)).await?;

        let mut applied = Applied::new(in_unicode(&paths), []);
        applied.commits = commits;
        Ok(applied)
    }

    /// Has both ways to apply count from `base`, to which the branch has moved from `former_base`.
    /// Changes that were applied and are still uncommitted go on counting as applied.
    pub async fn rebase_applied(&self, former_base: &str, base: &str) -> Result<()> {
        let _guard = APPLY_LOCK.lock().await;
        let repository = &self.repository;
        let mut applied = base.to_owned();
        if let Some(former) = self.base().await? {
            let merged = repository.replay(former_base, &former, base).await?;
            if merged.conflicts.is_empty() && merged.tree != repository.tree_of(base).await? {
                applied = repository.commit(&merged.tree, &[base], "Applied").await?;
            }
        }
        self.clear_locks_of_apply().await?;
        Record::default().write(self, base, None).await?;
        self.set_base(&applied).await
    }

    /// Removes the locks that a killed call left. The caller holds [`APPLY_LOCK`].
    async fn clear_locks_of_apply(&self) -> Result<()> {
        let common_folder = self.repository.common_folder().await?;
        for name in [self.base_ref(), self.committed_ref()] {
            _ = tokio::fs::remove_file(common_folder.join(format!("{name}.lock"))).await;
        }
        IndexLock::clear_abandoned(&self.repository).await
    }
}

/// Turns steps that start at `start` into steps that start at `head`, and leaves out the empty
/// ones. The inner error lists the paths that conflict.
///
/// Each step is replayed together with those before it. So only the last one must be free of
/// conflicts, and an earlier one that is not becomes part of the next.
async fn replay(
    repository: &Repository,
    start: &str,
    steps: Vec<Step>,
    head: &str,
) -> Result<Result<Vec<Step>, Vec<PathBuf>>> {
    let start_tree = repository.tree_of(start).await?;
    let head_tree = repository.tree_of(head).await?;
    let mut replayed: Vec<Step> = Vec::new();
    let mut messages = Vec::new();
    let mut conflicts = Vec::new();
    for step in steps {
        messages.push(step.message);
        let tree = if start_tree == head_tree {
            step.tree.clone()
        } else {
            let merge = repository.replay(start, &step.tree, head).await?;
            conflicts = merge.conflicts;
            merge.tree
        };
        if !conflicts.is_empty() {
            continue;
        }

        let message = std::mem::take(&mut messages).join("\n\n");
        let previous = replayed.last().map_or(&head_tree, |last| &last.tree);
        if tree == head_tree && step.tree != start_tree {
            // HEAD has all the work so far, as when the user has committed a plain `apply`.
            replayed.clear();
        } else if tree != *previous {
            replayed.push(Step { tree, message });
        }
    }
    if conflicts.is_empty() {
        Ok(Ok(replayed))
    } else {
        Ok(Err(conflicts))
    }
}
