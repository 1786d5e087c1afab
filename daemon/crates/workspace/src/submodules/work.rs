//! Finds the work in a worktree's submodules, which the worktree's own commits do not hold, and
//! merges it into the submodules of the origin.

use std::path::{Path, PathBuf};

use agentd_protocol::agent::Worktree;
use anyhow::{Result, bail};

use super::{clone, in_commit, is_checked_out, is_real_folder};
use crate::Repository;
use crate::apply::{Changes, apply};
use crate::links::snapshot_with_portable_links;
use crate::notes::{Notes, Submodule};

/// How many of the newest commits on other branches are looked for in the user's submodule.
const MAX_SIDE_COMMITS: &str = "--max-count=100";

/// The unapplied work in one submodule.
pub(crate) struct Work {
    /// The submodule's folder, relative to the worktree.
    pub(crate) folder: PathBuf,
    /// The commit at which it was checked out.
    commit: String,
    kind: Kind,
}

enum Kind {
    /// Its files differ, whether or not the changes are committed there.
    Files {
        base: String,
        tip: String,
        paths: Vec<PathBuf>,
    },
    /// It has commits that are neither checked out nor in the origin's submodule.
    SideCommit(String),
    /// It is not checked out, and yet its folder holds something.
    LooseFiles,
}

/// Lists the submodules of a worktree that hold work, nested ones included.
pub(crate) async fn find(worktree: &Worktree) -> Result<Vec<Work>> {
    let top = Repository(worktree.path.clone());
    let mut found = Vec::new();
    if !top.has_dot_git().await {
        return Ok(found);
    }
    let mut folders = vec![PathBuf::new()];
    while let Some(parent_folder) = folders.pop() {
        let parent = top.at(&parent_folder);
        let submodules = match Notes::of(&parent).await {
            Some(notes) => notes.submodules,
            None => in_commit(&parent, "HEAD").await?,
        };
        for submodule in submodules {
            let folder = parent_folder.join(&submodule.path);
            if !has_content(&top.0.join(&folder)).await? {
                continue;
            }
            let kind = if is_checked_out(&parent, &submodule).await {
                folders.push(folder.clone());
                examine(worktree, &folder, &submodule).await?
            } else {
                // An agent may have replaced the submodule with plain files, which commits hold.
                let remaining = in_commit(&parent, "HEAD").await?;
                let is_submodule = remaining.iter().any(|other| other.path == submodule.path);
                is_submodule.then_some(Kind::LooseFiles)
            };
            let commit = submodule.commit;
            found.extend(kind.map(|kind| Work {
                folder,
                commit,
                kind,
            }));
        }
    }
    Ok(found)
}

impl Work {
    /// The paths that it changes, relative to the worktree.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        match &self.kind {
            Kind::Files { paths, .. } => paths.iter().map(|path| self.folder.join(path)).collect(),
            Kind::SideCommit(_) | Kind::LooseFiles => vec![self.folder.clone()],
        }
    }

    /// The commits before and after its changes to files. Other work has none.
    pub(crate) fn commits(&self) -> Option<(&str, &str)> {
        match &self.kind {
            Kind::Files { base, tip, .. } => Some((base, tip)),
            Kind::SideCommit(_) | Kind::LooseFiles => None,
        }
    }

    /// Gives the origin's submodule what it needs to merge this work, or says why it cannot.
    pub(crate) async fn bring_back(&self, worktree: &Worktree) -> Result<Changes> {
        let copy = Repository(worktree.path.join(&self.folder));
        let source = Repository(worktree.origin.join(&self.folder));
        let place = copy.0.display();
        let folder = self.folder.display();
        let (base, tip) = match &self.kind {
            Kind::Files { base, tip, .. } => (base, tip),
            Kind::SideCommit(commit) => bail!(
                "the submodule {folder} has commits that are not checked out, so they cannot be \
                 merged; run `git fetch {place} {commit}:refs/heads/NAME` in your own {folder}, \
                 and apply again"
            ),
            Kind::LooseFiles => bail!(
                "the submodule {folder} is not checked out, so the files in {place} cannot be \
                 merged; move them out, and apply again"
            ),
        };
        if !source.has_dot_git().await {
            bail!(
                "the changes in {place} cannot be merged until the submodule is checked out; run \
                 `git submodule update --init --recursive`, and apply again"
            );
        }
        if let Some(nested) = copy.nested(base, tip).await?.first() {
            bail!(
                "{} is a git repository of its own, so its files cannot be merged; move it out",
                copy.0.join(nested).display()
            );
        }

        clone::bring_back(&copy, &source, base).await?;
        clone::bring_back(&copy, &source, tip).await?;
        Ok(Changes {
            folder: self.folder.clone(),
            base: base.clone(),
            tip: tip.clone(),
        })
    }
}

/// Gives the submodules of a `new` worktree the files that those of another have now.
pub async fn take_over(new: &Worktree, from: &Worktree) -> Result<()> {
    let top = Repository(new.path.clone());
    let mut changes = Vec::new();
    for Work {
        folder,
        commit,
        kind,
    } in find(from).await?
    {
        let target = top.at(&folder);
        if let Kind::Files { tip, .. } = kind
            && target.has_commits(&[&commit]).await
        {
            clone::bring_back(&Repository(from.path.join(&folder)), &target, &tip).await?;
            changes.push(Changes {
                folder,
                base: commit,
                tip,
            });
        }
    }
    // Each submodule is still at the base of its changes, so nothing can conflict.
    apply(&top, &changes, None).await?;
    Ok(())
}

/// Records that the origin's submodule now has these changes.
pub(crate) async fn mark_applied(worktree: &Worktree, changes: &Changes) -> Result<()> {
    let copy = Repository(worktree.path.join(&changes.folder));
    let mut notes = match Notes::of(&copy).await {
        Some(notes) => notes,
        None => Notes {
            submodules: in_commit(&copy, &changes.tip).await?,
            ..Notes::default()
        },
    };
    notes.applied = Some(changes.tip.clone());
    notes.save(&copy).await
}

/// Returns the work in a submodule that is checked out at `folder`, if there is any.
async fn examine(
    worktree: &Worktree,
    folder: &Path,
    submodule: &Submodule,
) -> Result<Option<Kind>> {
    let copy = Repository(worktree.path.join(folder));
    let source = Repository(worktree.origin.join(folder));
    let applied = Notes::of(&copy).await.and_then(|notes| notes.applied);
    let base = applied.as_ref().unwrap_or(&submodule.commit).clone();
    let tip = snapshot_with_portable_links(&copy, worktree, &base, "Work in a submodule").await?;
    let paths = copy.changed(&base, &tip).await?;

    let mut list_commits = vec![
        "rev-list",
        MAX_SIDE_COMMITS,
        "--exclude=refs/agentd/*",
        "--all",
    ];
    // `git submodule update` leaves a commit behind without a word. But where other work is to be
    // seen, a commit that only the log remembers is one that was amended.
    if applied.is_none() && paths.is_empty() {
        list_commits.push("--reflog");
    }
    list_commits.extend(["--not", "HEAD", "--remotes", "--tags"]);
    let listing = copy.git(list_commits).await?;
    let side_commits: Vec<&str> = listing.lines().collect();
    if !side_commits.is_empty() && !source.has_commits(&side_commits).await {
        for commit in side_commits {
            if !source.has_commits(&[commit]).await {
                return Ok(Some(Kind::SideCommit(commit.to_owned())));
            }
        }
    }
    Ok((!paths.is_empty()).then_some(Kind::Files { base, tip, paths }))
}

pub(crate) async fn has_content(folder: &Path) -> Result<bool> {
    if !is_real_folder(folder).await {
        return Ok(false);
    }
    let mut entries = tokio::fs::read_dir(folder).await?;
    Ok(entries.next_entry().await?.is_some())
}
