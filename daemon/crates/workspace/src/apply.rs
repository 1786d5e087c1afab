//! Merges work into the files of a checkout and of its submodules. With a conflict in any of them,
//! nothing changes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_policy::Policy;
use anyhow::{Context, Result};
use tokio::task::spawn_blocking;

use crate::repository::{GITLINK_MODE, PathChange, Repository};
use crate::staging::{ScratchIndex, stage};
use crate::swap::{Swap, export};
use crate::untracked::UntrackedFiles;

/// The context of each error that comes before the first file is touched.
const NOTHING_APPLIED: &str = "nothing was applied";

/// The changes from `base` to `tip` in one repository.
#[derive(Clone)]
pub(crate) struct Changes {
    /// The folder of a submodule, or an empty path for the checkout itself.
    pub(crate) folder: PathBuf,
    pub(crate) base: String,
    pub(crate) tip: String,
}

/// How [`apply`] ended.
pub(crate) enum Outcome {
    /// These paths were changed.
    Applied(Vec<PathBuf>),
    /// Nothing was changed, because these paths conflict.
    Conflicts(Vec<PathBuf>),
}

/// A merge into one repository, before any of its files is touched.
pub(crate) enum Plan {
    Ready { swap: Swap, paths: Vec<PathBuf> },
    Conflicts(Vec<PathBuf>),
}

/// Merges changes into a checkout's working tree.
///
/// Applying the same changes twice does no harm, but two calls must not run at once.
pub(crate) async fn apply(
    checkout: &Repository,
    all_changes: &[Changes],
    policy: Option<Arc<Policy>>,
) -> Result<Outcome> {
    let mut swaps = Vec::new();
    let mut changed = Vec::new();
    let mut conflicts = Vec::new();
    for Changes { folder, base, tip } in all_changes {
        let from_top = |path: PathBuf| folder.join(path);
        match plan(&checkout.at(folder), base, tip, policy.clone()).await? {
            Plan::Ready { swap, paths } => {
                swaps.push(swap);
                changed.extend(paths.into_iter().map(from_top));
            }
            Plan::Conflicts(paths) => conflicts.extend(paths.into_iter().map(from_top)),
        }
    }
    if !conflicts.is_empty() {
        return Ok(Outcome::Conflicts(conflicts));
    }
    spawn_blocking(move || swaps.into_iter().try_for_each(Swap::finish)).await??;
    Ok(Outcome::Applied(changed))
}

async fn plan(
    repository: &Repository,
    base: &str,
    tip: &str,
    policy: Option<Arc<Policy>>,
) -> Result<Plan> {
    let left_out = left_out_of_merge(repository, base, tip, &[], policy).await?;
    let (index, current_tree) = stage(repository, &left_out).await?;
    let merge = repository.replay(base, tip, &current_tree).await?;
    if !merge.conflicts.is_empty() {
        return Ok(Plan::Conflicts(merge.conflicts));
    }
    plan_swap(repository, &index, &current_tree, &merge.tree).await
}

/// Prepares to turn the working tree, which `index` holds as `current_tree`, into `new_tree`.
pub(crate) async fn plan_swap(
    repository: &Repository,
    index: &ScratchIndex,
    current_tree: &str,
    new_tree: &str,
) -> Result<Plan> {
    let changes = repository.changes(current_tree, new_tree).await?;
    // To move a submodule to another commit would be to change one of the user's HEADs.
    let moved_submodules: Vec<PathBuf> = changes
        .iter()
        .filter(|change| change.old_mode == GITLINK_MODE && change.new_mode == GITLINK_MODE)
        .map(|change| change.path.clone())
        .collect();
    if !moved_submodules.is_empty() {
        return Ok(Plan::Conflicts(moved_submodules));
    }
    let paths = changes.iter().map(|change| change.path.clone()).collect();

    let root = repository.0.clone();
    let git_folder = repository.git_folder().await?;
    let swap = spawn_blocking(move || Swap::new(root, &git_folder, changes))
        .await?
        .context(NOTHING_APPLIED)?;
    export(repository, new_tree, &swap)
        .await
        .context(NOTHING_APPLIED)?;
    let (blocked, swap) = spawn_blocking(move || (swap.prepare(), swap)).await?;
    let blocked = blocked.context(NOTHING_APPLIED)?;
    if !blocked.is_empty() {
        return Ok(Plan::Conflicts(blocked));
    }

    // The dry run fails if one of the files has changed since the working tree was staged.
    let dry_run = [
        "read-tree",
        "--dry-run",
        "--no-recurse-submodules",
        "-m",
        "-u",
        current_tree,
        new_tree,
    ];
    repository
        .git_with_env(dry_run, &[("GIT_INDEX_FILE", &index.file())])
        .await
        .context(NOTHING_APPLIED)?;
    Ok(Plan::Ready { swap, paths })
}

/// The untracked files that must not be staged for a merge. A change to one of them conflicts.
///
/// A secret or large file that an earlier merge wrote is staged if it is still as it was. Git has
/// that content already, and the next change to the file can then be merged.
///
/// The user's work in a file that `policy` denies reading is staged only if it has to be merged,
/// because the file is among the changes from `base` to `tip` or in `further`.
pub(crate) async fn left_out_of_merge(
    repository: &Repository,
    base: &str,
    tip: &str,
    further: &[PathChange],
    policy: Option<Arc<Policy>>,
) -> Result<Vec<PathBuf>> {
    let files = UntrackedFiles::under(repository, policy).await?;
    let mut left_out: HashSet<PathBuf> = HashSet::from_iter(files.left_out());
    if left_out.is_empty() {
        return Ok(Vec::new());
    }
    let changes = repository.changes(base, tip).await?;
    let denied: HashSet<&PathBuf> = files.denied.iter().collect();
    for change in changes.iter().chain(further) {
        if denied.contains(&change.path) {
            left_out.remove(&change.path);
        }
    }
    for change in changes {
        if left_out.contains(&change.path) {
            let hash = [Path::new("hash-object"), Path::new("--"), &change.path];
            let id = repository.git(hash).await;
            if id.is_ok_and(|id| id == change.old_id || id == change.new_id) {
                left_out.remove(&change.path);
            }
        }
    }
    Ok(Vec::from_iter(left_out))
}
