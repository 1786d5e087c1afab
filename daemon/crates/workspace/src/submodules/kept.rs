//! Keeps the work in a worktree's submodules under a ref in the user's submodules, from which a
//! worktree that is made again gets it back.

use std::path::Path;

use agentd_protocol::agent::Worktree;
use anyhow::Result;

use super::{clone, cloned, work};
use crate::apply::{Changes, apply};
use crate::worktree::is_for_check;
use crate::{Branch, Repository};

/// Points the ref of each submodule at one commit with its unapplied changes, or deletes the ref.
pub(crate) async fn keep(worktree: &Worktree) -> Result<()> {
    let folders = cloned(&worktree.path).await;
    if folders.is_empty() {
        return Ok(());
    }
    let found = work::find(worktree).await?;
    for folder in folders {
        let Some(source) = source(worktree, &folder).await else {
            continue;
        };
        let work = found.iter().find(|work| work.folder == folder);
        let Some((base, tip)) = work.and_then(work::Work::commits) else {
            source.delete_aside().await?;
            continue;
        };
        let copy = Repository(worktree.path.join(&folder));
        let tree = copy.tree_of(tip).await?;
        let commit = copy.commit(&tree, &[base], "Work in a submodule").await?;
        clone::bring_back(&copy, &source.repository, &commit).await?;
        source.update_ref(&[&source.aside_ref(), &commit]).await?;
    }
    Ok(())
}

/// Gives the submodules of a worktree that was just made the work that was kept for it.
pub(crate) async fn bring_in(worktree: &Worktree) -> Result<()> {
    let mut changes = Vec::new();
    for folder in cloned(&worktree.path).await {
        // The copy has all the objects of its source.
        if let Some(source) = source(worktree, &folder).await
            && let Some(tip) = source.repository.commit_of(&source.aside_ref()).await?
            && let Some(base) = source.repository.commit_of(&format!("{tip}^")).await?
        {
            changes.push(Changes { folder, base, tip });
        }
    }
    if !changes.is_empty() {
        apply(&Repository(worktree.path.clone()), &changes, None).await?;
    }
    Ok(())
}

/// Deletes the refs of a worktree that is about to be removed.
pub(crate) async fn forget(worktree: &Worktree) -> Result<()> {
    for folder in cloned(&worktree.path).await {
        if let Some(source) = source(worktree, &folder).await {
            source.delete_aside().await?;
        }
    }
    Ok(())
}

/// The worktree's branch in the origin's submodule, where only its ref for work is ever made.
async fn source(worktree: &Worktree, folder: &Path) -> Option<Branch> {
    let repository = Repository(worktree.origin.join(folder));
    let exists = !is_for_check(worktree) && repository.has_dot_git().await;
    exists.then(|| Branch {
        repository,
        name: worktree.branch.clone(),
    })
}
