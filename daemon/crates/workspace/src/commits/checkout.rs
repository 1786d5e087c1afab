//! Works out the files and the index that go with a new HEAD. What the user has changed or staged
//! stays changed or staged.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_policy::Policy;
use anyhow::Result;
use tokio::task::spawn_blocking;

use super::index_lock::IndexLock;
use crate::Repository;
use crate::apply::{Plan, left_out_of_merge, plan_swap};
use crate::repository::{Merge, PathChange};
use crate::staging::stage;
use crate::swap::Swap;
use crate::tree_edit::{Edit, edit_index, edit_tree};

/// Two commits, or two trees.
#[derive(Clone, Copy)]
pub(super) struct Move<'a> {
    pub(super) from: &'a str,
    pub(super) to: &'a str,
}

/// New files that are ready to be put in place.
pub(super) struct Update {
    swap: Swap,
    /// The paths that change in the files or in HEAD.
    paths: BTreeSet<PathBuf>,
}

impl Update {
    /// Prepares the files and the lock's next index. `of_run` is the part of the run's branch that
    /// the files lack. The inner error lists the paths that conflict.
    pub(super) async fn plan(
        repository: &Repository,
        lock: &IndexLock,
        of_run: Move<'_>,
        of_head: Move<'_>,
        policy: Option<Arc<Policy>>,
    ) -> Result<Result<Self, Vec<PathBuf>>> {
        let committed = repository.changes(of_head.from, of_head.to).await?;
        let left_out =
            left_out_of_merge(repository, of_run.from, of_run.to, &committed, policy).await?;
        let (scratch_index, files) = stage(repository, &left_out).await?;

        let merge = repository.replay(of_run.from, of_run.to, &files).await?;
        let edits = follow_head(repository, &files, of_head, &committed).await?;
        let new_files = overrule(repository, merge, &edits).await?;
        if !new_files.conflicts.is_empty() {
            return Ok(Err(new_files.conflicts));
        }
        let of_files = Move {
            from: &files,
            to: &new_files.tree,
        };
        let conflicts = update_index(repository, &lock.next_index(), of_head, of_files).await?;
        if !conflicts.is_empty() {
            return Ok(Err(conflicts));
        }

        match plan_swap(repository, &scratch_index, &files, &new_files.tree).await? {
            Plan::Conflicts(conflicts) => Ok(Err(conflicts)),
            Plan::Ready { swap, paths } => {
                let committed = committed.into_iter().map(|change| change.path);
                let paths = committed.chain(paths).collect();
                Ok(Ok(Self { swap, paths }))
            }
        }
    }

    /// Puts the files in place, and returns the paths that the whole update changes.
    pub(super) async fn change_files(self) -> Result<Vec<PathBuf>> {
        spawn_blocking(move || self.swap.finish()).await??;
        Ok(Vec::from_iter(self.paths))
    }
}

/// Returns edits that make each file in which the user has no work of their own follow HEAD. Such
/// a file may lack an earlier `apply`, if the user has discarded that.
async fn follow_head(
    repository: &Repository,
    files: &str,
    of_head: Move<'_>,
    committed: &[PathChange],
) -> Result<Vec<Edit>> {
    let unlike_old = BTreeSet::from_iter(repository.changed(of_head.from, files).await?);
    let unlike_new = BTreeSet::from_iter(repository.changed(of_head.to, files).await?);
    let users_own: BTreeSet<&Path> = unlike_old
        .intersection(&unlike_new)
        .map(PathBuf::as_path)
        .collect();

    let mut edits = Vec::new();
    for change in committed {
        let path = change.path.as_path();
        // The paths below a folder sort right after the folder.
        let next = users_own.range(path..).next();
        let is_above_own = next.is_some_and(|next| next.starts_with(path));
        if is_above_own || path.ancestors().any(|above| users_own.contains(above)) {
            continue;
        }

        let is_unknown_to_git = change.status == 'A' && !unlike_old.contains(path);
        let on_disk = tokio::fs::symlink_metadata(repository.0.join(path)).await;
        if !is_unknown_to_git || !on_disk.is_ok_and(|found| found.is_file()) {
            edits.push(change.into());
            continue;
        }
        // The file is ignored, secret or large. If it is right already, it is not written again.
        let hash = [Path::new("hash-object"), Path::new("--"), path];
        if repository.git(hash).await? == change.new_id {
            edits.push(Edit::removal(path, &change.new_id));
        }
    }
    Ok(edits)
}

/// Merges HEAD's change into the index file `index`. Returns the paths that conflict.
async fn update_index(
    repository: &Repository,
    index: &Path,
    of_head: Move<'_>,
    of_files: Move<'_>,
) -> Result<Vec<PathBuf>> {
    let env = [("GIT_INDEX_FILE", index)];
    let staged = repository.git_with_env(["write-tree"], &env).await?;
    let mut merge = repository.replay(of_head.from, of_head.to, &staged).await?;
    if !merge.conflicts.is_empty() {
        // A file that is staged just as it is stays so. The user may have staged a plain `apply`.
        let unstaged = BTreeSet::from_iter(repository.changed(&staged, of_files.from).await?);
        merge.conflicts.sort();
        let differences = repository.changes(&merge.tree, of_files.to).await?;
        let edits: Vec<Edit> = differences
            .iter()
            .filter(|change| merge.conflicts.binary_search(&change.path).is_ok())
            .filter(|change| !unstaged.contains(&change.path))
            .map(Edit::from)
            .collect();
        merge = overrule(repository, merge, &edits).await?;
    }
    if merge.conflicts.is_empty() {
        // The other entries keep their flags, such as those of `git add -N` and a sparse checkout.
        let changes = repository.changes(&staged, &merge.tree).await?;
        let edits: Vec<Edit> = changes.iter().map(Edit::from).collect();
        edit_index(repository, index, &edits).await?;
    }
    Ok(merge.conflicts)
}

/// Makes `edits` in the result of a merge, which settles any conflicts in their paths.
async fn overrule(repository: &Repository, mut merge: Merge, edits: &[Edit]) -> Result<Merge> {
    let settled: BTreeSet<&PathBuf> = edits.iter().map(|edit| &edit.path).collect();
    merge.conflicts.retain(|path| !settled.contains(path));
    merge.tree = edit_tree(repository, &merge.tree, edits).await?;
    Ok(merge)
}
