//! The submodules of a worktree.
//!
//! Each submodule that the user has initialised gets a repository of its own inside the worktree,
//! copied from the user's. So it needs no network, and nothing that is done in it reaches the
//! user's submodule. It also means that no branch holds work in a submodule: `work` finds that
//! work, and `kept` copies it under a ref.

mod clone;
pub(crate) mod kept;
pub(crate) mod work;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentd_protocol::agent::Worktree;
use anyhow::{Context, Result};
use tokio::task::spawn_blocking;

pub use self::work::take_over;
use crate::notes::{Notes, Submodule};
use crate::repository::GITLINK_MODE;
use crate::{Repository, check_out};

/// Lists the `.git` folders of the submodules that the daemon has checked out in `worktree`, nested
/// ones included. The daemon's git obeys their settings, and their objects are hard links to the
/// user's, so a sandbox must guard them as it guards the worktree's own.
pub async fn git_folders(worktree: &Path) -> Vec<PathBuf> {
    let folders = cloned(worktree).await.into_iter();
    folders
        .map(|folder| worktree.join(folder).join(".git"))
        .collect()
}

/// Lists the folders of those submodules, relative to `worktree`.
pub(crate) async fn cloned(worktree: &Path) -> Vec<PathBuf> {
    let top = Repository(worktree.to_owned());
    let mut folders = Vec::new();
    let mut parents = vec![PathBuf::new()];
    while let Some(parent) = parents.pop() {
        let notes = Notes::of(&top.at(&parent)).await.unwrap_or_default();
        for submodule in notes.submodules {
            if submodule.is_cloned {
                folders.push(parent.join(&submodule.path));
                parents.push(parent.join(&submodule.path));
            }
        }
    }
    folders
}

/// Lists the submodules of a worktree that hold work which was never applied.
pub async fn with_work(worktree: &Worktree) -> Result<Vec<PathBuf>> {
    let found = work::find(worktree).await?;
    Ok(found.into_iter().map(|work| work.folder).collect())
}

/// Drops all changes in a worktree's submodules, and leaves its own files as they are.
pub async fn discard_work(worktree: &Worktree) -> Result<()> {
    let top = Repository(worktree.path.clone());
    let Some(earlier) = Notes::of(&top).await else {
        return Ok(());
    };
    let origin = Repository(worktree.origin.clone());
    let notes = check_out_all(&top, &origin, "HEAD", earlier.clone()).await?;
    if notes != earlier {
        notes.save(&top).await?;
    }
    Ok(())
}

/// Lists the submodules that a commit names.
pub(crate) async fn in_commit(repository: &Repository, commit: &str) -> Result<Vec<Submodule>> {
    // `-d` leaves out the files, which are most of a large project's entries.
    let entries = repository
        .fields(["ls-tree", "-r", "-d", "-z", commit])
        .await?;
    let prefix = format!("{GITLINK_MODE} commit ");
    let parse = |entry: &PathBuf| {
        let rest = entry
            .as_os_str()
            .as_bytes()
            .strip_prefix(prefix.as_bytes())?;
        let tab = rest.iter().position(|byte| *byte == b'\t')?;
        Some(Submodule {
            path: OsStr::from_bytes(&rest[tab + 1..]).to_owned(),
            commit: String::from_utf8_lossy(&rest[..tab]).into_owned(),
            is_cloned: false,
        })
    };
    Ok(entries.iter().filter_map(parse).collect())
}

/// Puts each submodule in the `notes` of `parent`, which is at `commit`, at its own commit, and
/// drops all changes in it. Returns the notes as they are now.
pub(crate) async fn check_out_all(
    parent: &Repository,
    origin: &Repository,
    commit: &str,
    mut notes: Notes,
) -> Result<Notes> {
    if notes.submodules.is_empty() {
        return Ok(notes);
    }
    let declared = declared_paths(parent, commit).await;
    for submodule in &mut notes.submodules {
        let is_declared = declared.iter().any(|path| *path == submodule.path);
        check_out_one(parent, origin, submodule, is_declared)
            .await
            .with_context(|| {
                format!(
                    "cannot check out the submodule {}",
                    submodule.path.display()
                )
            })?;
    }
    Ok(notes)
}

/// Removes all that is in a submodule's folder.
pub(crate) async fn empty(submodule: &Repository) -> Result<()> {
    if is_real_folder(&submodule.0).await {
        let folder = submodule.0.clone();
        spawn_blocking(move || {
            agentd_exec::remove_tree(&folder)?;
            std::fs::create_dir(folder)
        })
        .await??;
    }
    Ok(())
}

async fn check_out_one(
    parent: &Repository,
    origin: &Repository,
    submodule: &mut Submodule,
    is_declared: bool,
) -> Result<()> {
    let repository = parent.at(&submodule.path);
    let source = origin.at(&submodule.path);
    let commit = submodule.commit.clone();
    // A submodule outside a sparse checkout has no folder.
    if !is_real_folder(&repository.0).await {
        submodule.is_cloned = false;
        return Ok(());
    }

    if !is_checked_out(parent, submodule).await || !repository.has_commits(&[&commit]).await {
        empty(&repository).await?;
        submodule.is_cloned = is_declared && source.has_commits(&[&commit]).await;
        if !submodule.is_cloned {
            return Ok(());
        }
        clone::copy_repository(&source, &repository).await?;
    }

    // HEAD is detached first, so that the reset moves no branch.
    let detach = ["update-ref", "--no-deref", "HEAD", &commit];
    repository.git(detach).await?;
    Box::pin(check_out::reset(&repository, &source, &commit)).await?;
    // Commits that only the log of HEAD remembers would count as work.
    _ = tokio::fs::remove_file(repository.git_folder().await?.join("logs/HEAD")).await;
    Ok(())
}

/// Whether a submodule's folder holds a repository that the daemon made, or that `git submodule
/// update` made. Git is never run in any other, whose settings a command may have written.
async fn is_checked_out(parent: &Repository, submodule: &Submodule) -> bool {
    let Ok(own_folder) = parent.at(&submodule.path).git_folder().await else {
        return false;
    };
    let parents_folder = parent.git_folder().await;
    submodule.is_cloned || parents_folder.is_ok_and(|folder| own_folder.starts_with(folder))
}

/// The paths in a commit's `.gitmodules`. A commit also points to each repository that merely lay
/// in the checkout.
async fn declared_paths(repository: &Repository, commit: &str) -> Vec<PathBuf> {
    let blob = format!("{commit}:.gitmodules");
    let pattern = r"^submodule\..*\.path$";
    let arguments = ["config", "-z", "--blob", &blob, "--get-regexp", pattern];
    let entries = repository.fields(arguments).await.unwrap_or_default();
    let value = |entry: &PathBuf| {
        let bytes = entry.as_os_str().as_bytes();
        let value = bytes.splitn(2, |byte| *byte == b'\n').nth(1)?;
        Some(OsStr::from_bytes(value).into())
    };
    entries.iter().filter_map(value).collect()
}

/// Whether `path` is a folder, with no link on the way to it.
async fn is_real_folder(path: &Path) -> bool {
    let real = tokio::fs::canonicalize(path).await;
    let metadata = tokio::fs::metadata(path).await;
    real.is_ok_and(|real| real == path) && metadata.is_ok_and(|metadata| metadata.is_dir())
}
