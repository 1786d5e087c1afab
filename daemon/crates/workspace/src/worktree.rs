//! Creates, saves, applies and removes the git worktrees in which agents work.
//!
//! A worktree's origin is the user's checkout, and its work is saved on a [`Branch`] there. A
//! marker file beside the worktree's folder shows that the worktree was created completely. Every
//! operation is safe to repeat after a crash.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use agentd_exec::WorktreeView;
use agentd_policy::Policy;
use agentd_protocol::Time;
use agentd_protocol::agent::{Applied, Worktree};
use agentd_protocol::id::SessionId;
use anyhow::{Context, Result, bail};
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::spawn_blocking;

use crate::branch::WORKTREE_LIST_LOCK;
use crate::ignored::{Sharing, share};
use crate::links::snapshot_with_portable_links;
use crate::notes::Notes;
use crate::submodules::{self, kept, work};
use crate::{Branch, Repository, UntrackedFiles, check_out};

/// One of these is held while a worktree is created or removed, so that no other caller takes that
/// worktree for the remains of a crash. There are many, so that worktrees are made side by side.
static LIFECYCLE_LOCKS: [Mutex<()>; 64] = [const { Mutex::const_new(()) }; 64];

/// Chooses the path and the branch of a session's worktree. `folder` holds all worktrees, and is
/// created if it is missing.
pub async fn for_session(folder: &Path, id: &SessionId, origin: &Path) -> Result<Worktree> {
    let path = path_in(folder, id).await?;
    // An existing worktree keeps its branch, whichever branches the user has by now.
    let notes = Notes::of(&Repository(path.clone())).await;
    let branch = match notes.and_then(|notes| notes.branch) {
        Some(branch) => branch,
        None => Branch::new_name(&Repository(origin.to_owned()), id.as_str()).await,
    };
    Ok(Worktree::new(path, branch, origin))
}

/// As [`for_session`], for a worktree in which only a check runs. Nothing in it is ever saved, so
/// it has no branch.
pub async fn for_check(folder: &Path, id: &SessionId, origin: &Path) -> Result<Worktree> {
    Ok(Worktree::new(path_in(folder, id).await?, "", origin))
}

pub fn is_for_check(worktree: &Worktree) -> bool {
    worktree.branch.is_empty()
}

/// Starts a worktree's branch at a snapshot of its origin, unless the worktree or the branch exists.
/// Returns what that snapshot takes along and leaves out.
pub async fn start_branch(worktree: &Worktree, policy: Policy) -> Result<UntrackedFiles> {
    let branch = branch(worktree);
    if is_for_check(worktree) || is_complete(worktree).await? || branch.tip().await?.is_some() {
        return Ok(UntrackedFiles::default());
    }
    let snapshot = branch
        .repository
        .snapshot_checkout(Some(policy.into()))
        .await?;
    branch.ensure(&snapshot.commit, &snapshot.commit).await?;
    Ok(snapshot.untracked)
}

/// Creates the worktree if it is missing or incomplete, and returns whether it did.
///
/// The worktree starts at its branch if that exists, otherwise at `start`, and otherwise at a
/// snapshot of its origin.
pub async fn ensure(
    worktree: &Worktree,
    start: Option<&str>,
    sharing: Sharing<'_>,
) -> Result<bool> {
    if is_complete(worktree).await? {
        return Ok(false);
    }
    let _guard = lock(worktree).await;
    // Another caller may have created the worktree while this one waited.
    if is_complete(worktree).await? {
        return Ok(false);
    }
    remove_files(worktree).await?;

    let branch = branch(worktree);
    let tip = if is_for_check(worktree) {
        start
            .context("the worktree of a check is not made again")?
            .to_owned()
    } else {
        match (branch.last_saved().await?, start) {
            (Some(saved), _) => saved,
            (None, Some(start)) => branch.ensure(start, start).await?,
            (None, None) => {
                let start = branch.repository.snapshot_uncommitted_work().await?;
                branch.ensure(&start, &start).await?
            }
        }
    };
    register(worktree, &tip).await?;
    check_out::first(
        &repository(worktree),
        &branch.repository,
        &branch.name,
        &tip,
    )
    .await?;
    share(worktree, sharing).await?;
    Box::pin(kept::bring_in(worktree)).await?;

    tokio::fs::write(marker_file(worktree), "").await?;
    Ok(true)
}

/// Starts the branch of a `new` worktree with the unapplied work of another, which may be in use.
pub async fn take_over(new: &Worktree, from: &Worktree) -> Result<()> {
    let tip = if is_complete(from).await? {
        Some(repository(from).snapshot("Work before the fork").await?)
    } else {
        branch(from).last_saved().await?
    };
    if let (Some(base), Some(tip)) = (branch(from).base().await?, tip) {
        branch(new).ensure(&base, &tip).await?;
    }
    Ok(())
}

/// Puts the worktree's files on its branch, so that its folder is not their only copy. Unlike
/// [`save`], this changes nothing that an agent can see there: no file, nor HEAD, nor the index.
pub async fn keep(worktree: &Worktree, message: &str) -> Result<()> {
    if is_for_check(worktree) || is_lost(worktree).await {
        return Ok(());
    }
    if !is_complete(worktree).await? {
        bail!("{} is no git worktree any more", worktree.path.display());
    }
    let branch = branch(worktree);
    let commit = repository(worktree).snapshot(message).await?;
    let is_kept = match branch.last_saved().await? {
        Some(saved) => saved == commit || is_same_work(&branch.repository, &saved, &commit).await?,
        None => false,
    };
    if !is_kept {
        branch.set_tip(&commit).await?;
    }
    kept::keep(worktree).await
}

/// Whether the worktree's folder is gone, although the worktree may still be needed.
pub async fn is_lost(worktree: &Worktree) -> bool {
    matches!(tokio::fs::try_exists(&worktree.path).await, Ok(false))
}

/// Whether the worktree's folder is gone, while its branch is still there to make it again from.
pub async fn can_be_made_again(worktree: &Worktree) -> Result<bool> {
    Ok(is_lost(worktree).await && branch(worktree).last_saved().await?.is_some())
}

/// Whether two commits have the same files and the same parents.
pub(crate) async fn is_same_work(repository: &Repository, one: &str, other: &str) -> Result<bool> {
    let format = ["rev-list", "--no-walk", "--no-commit-header"];
    let arguments = [&format[..], &["--format=%T %P", one, other, "--"]].concat();
    let listing = repository.git(arguments).await?;
    Ok(listing.split_once('\n').is_some_and(|(a, b)| a == b))
}

/// Commits everything in the worktree to its branch, and returns the branch's commit. Returns
/// `None` if neither the worktree nor the branch exists.
pub async fn save(worktree: &Worktree, message: &str) -> Result<Option<String>> {
    if !is_complete(worktree).await? {
        return branch(worktree).last_saved().await;
    }
    let repository = repository(worktree);
    let tip = match branch(worktree).base().await? {
        Some(base) => snapshot_with_portable_links(&repository, worktree, &base, message).await?,
        None => repository.snapshot(message).await?,
    };
    branch(worktree).set_tip(&tip).await?;
    repository
        .git(["reset", "--quiet", "--mixed", &tip])
        .await?;
    Ok(Some(tip))
}

/// Makes the worktree's files those of `commit`, in its submodules too. Ignored files stay.
pub async fn reset(worktree: &Worktree, commit: &str) -> Result<()> {
    // Without the worktree's `.git`, git would reset whichever repository lies above the folder.
    if !is_complete(worktree).await? {
        bail!("the worktree {} has been removed", worktree.path.display());
    }
    check_out::reset(&repository(worktree), &origin(worktree), commit).await
}

/// Whether the worktree was last saved at or moved to `commit`, with its changes counting from
/// `base`.
pub async fn is_at(worktree: &Worktree, base: &str, commit: &str) -> Result<bool> {
    let branch = branch(worktree);
    if branch.base().await?.as_deref() != Some(base) {
        return Ok(false);
    }
    Ok(branch.tip().await?.as_deref() == Some(commit))
}

/// Moves the worktree to `commit`, with its changes counting from `base`. Ignored files stay, and
/// all other changes are dropped.
pub async fn move_to(worktree: &Worktree, base: &str, commit: &str) -> Result<()> {
    let branch = branch(worktree);
    // The refs move last, so that after a crash `is_at` is still false.
    reset(worktree, commit).await?;
    branch.set_tip(commit).await?;
    branch.set_base(base).await
}

/// Saves the worktree, and lists the paths that it has changed since it was created or last
/// applied, with those in its submodules.
pub async fn unapplied(worktree: &Worktree, message: &str) -> Result<Vec<PathBuf>> {
    let tip = save(worktree, message).await?;
    let branch = branch(worktree);
    let mut paths = Vec::new();
    if let Some(tip) = tip {
        let base = branch.base_for(&tip).await?;
        paths = branch.repository.changed(&base, &tip).await?;
    }
    for work in work::find(worktree).await? {
        paths.extend(work.paths());
    }
    Ok(paths)
}

/// Returns the diff of the changes that are saved and not applied yet, for a person to read.
pub async fn unapplied_diff(worktree: &Worktree) -> Result<String> {
    let branch = branch(worktree);
    let (Some(base), Some(tip)) = (branch.base().await?, branch.tip().await?) else {
        return Ok(String::new());
    };
    let patch = branch.repository.patch(&base, &tip).await?;
    Ok(crate::diff::without_binary_data(&patch))
}

/// Lists the repositories that were created inside the worktree, as of its commit `tip`. No merge
/// carries their files.
pub async fn nested(worktree: &Worktree, tip: &str) -> Result<Vec<PathBuf>> {
    let branch = branch(worktree);
    match branch.base().await? {
        Some(base) => branch.repository.nested(&base, tip).await,
        None => Ok(Vec::new()),
    }
}

/// Saves the worktree, and merges its unapplied changes into the files of the origin and of its
/// submodules.
pub async fn apply(worktree: &Worktree, message: &str, policy: Policy) -> Result<Applied> {
    let Some(tip) = save(worktree, message).await? else {
        return Ok(Applied::new([], []));
    };
    let base = branch(worktree).base_for(&tip).await?;
    if let Some(folder) = origin(worktree).nested(&base, &tip).await?.first() {
        bail!(
            "{} is a git repository of its own, so its files cannot be merged; move it out, or \
             remove its .git and run `git rm --cached` on it",
            worktree.path.join(folder).display()
        );
    }

    let mut in_submodules = Vec::new();
    for work in work::find(worktree).await? {
        in_submodules.push(work.bring_back(worktree).await?);
    }
    let applied = branch(worktree)
        .apply_with(&tip, &in_submodules, Some(policy.into()))
        .await?;
    if applied.conflicts.is_empty() {
        for changes in &in_submodules {
            work::mark_applied(worktree, changes).await?;
        }
    }
    Ok(applied)
}

/// Removes the worktree and its refs, unless it holds work that was never applied. Returns whether
/// the worktree was removed.
pub async fn remove_if_applied(worktree: &Worktree, message: &str) -> Result<bool> {
    if !unapplied(worktree, message).await?.is_empty() {
        return Ok(false);
    }
    remove(worktree).await?;
    Ok(true)
}

/// Removes the worktree and its refs, whatever it holds. A branch that the user has checked out
/// stays.
pub async fn remove(worktree: &Worktree) -> Result<()> {
    let _guard = lock(worktree).await;
    kept::forget(worktree).await?;
    remove_files(worktree).await?;
    if is_for_check(worktree) {
        return Ok(());
    }
    // Git locks one file for every deletion of a ref, and gives up if it has to wait for long.
    static DELETE_LOCK: Mutex<()> = Mutex::const_new(());
    let _one_at_a_time = DELETE_LOCK.lock().await;
    branch(worktree).delete().await
}

/// Clears what a killed git leaves behind: its lock files, or an incomplete worktree.
pub async fn recover(worktree: &Worktree) -> Result<()> {
    let _guard = lock(worktree).await;
    branch(worktree).clear_locks().await?;
    if !is_complete(worktree).await? {
        return remove_files(worktree).await;
    }

    let mut git_folders = submodules::git_folders(&worktree.path).await;
    git_folders.push(git_folder(worktree).await?);
    for git_folder in git_folders {
        for lock in ["index.lock", "HEAD.lock", "ORIG_HEAD.lock"] {
            _ = tokio::fs::remove_file(git_folder.join(lock)).await;
        }
    }
    Ok(())
}

async fn path_in(folder: &Path, id: &SessionId) -> Result<PathBuf> {
    tokio::fs::create_dir_all(folder)
        .await
        .with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(tokio::fs::canonicalize(folder).await?.join(id.as_str()))
}

async fn lock(worktree: &Worktree) -> MutexGuard<'static, ()> {
    let mut hasher = DefaultHasher::new();
    worktree.path.hash(&mut hasher);
    let index = hasher.finish() as usize % LIFECYCLE_LOCKS.len();
    LIFECYCLE_LOCKS[index].lock().await
}

/// Adds the worktree to git's list, at `commit` and without its files.
async fn register(worktree: &Worktree, commit: &str) -> Result<()> {
    // The worktree is detached, so that the user can check its branch out, and so that moving the
    // branch never changes files here. The second `--force` overrides a lock left by a crash.
    let command = [
        "worktree",
        "add",
        "--quiet",
        "--force",
        "--force",
        "--detach",
        "--no-checkout",
    ];
    let mut arguments = command.map(Path::new).to_vec();
    arguments.push(&worktree.path);
    arguments.push(Path::new(commit));

    let _guard = WORKTREE_LIST_LOCK.lock().await;
    origin(worktree).git(arguments).await?;
    Ok(())
}

/// Deletes the worktree's folder and git's record of it. The branch stays.
///
/// This is not left to git, which cannot remove a worktree that it did not finish. And `git
/// worktree prune` would also forget the user's worktrees on a disk that is unplugged.
async fn remove_files(worktree: &Worktree) -> Result<()> {
    // Git cannot tell what a folder holds that was complete and has lost its `.git` since.
    if !is_for_check(worktree)
        && tokio::fs::try_exists(marker_file(worktree)).await?
        && !is_complete(worktree).await?
        && work::has_content(&worktree.path).await?
    {
        set_aside(worktree).await?;
    }
    _ = tokio::fs::remove_file(marker_file(worktree)).await;
    remove_folder(&worktree.path).await?;
    remove_folder(&WorktreeView::folder_of(&worktree.path)).await?;

    let git_folder = git_folder(worktree).await?;
    let _guard = WORKTREE_LIST_LOCK.lock().await;
    remove_folder(&git_folder).await
}

/// Gives the folder of a worktree that git cannot read another name, and returns its new path.
pub(crate) async fn set_aside(worktree: &Worktree) -> Result<PathBuf> {
    let now = Time::now().unix_millis();
    let aside = worktree.path.with_extension(format!("damaged-{now}"));
    tokio::fs::rename(&worktree.path, &aside)
        .await
        .with_context(|| format!("cannot move {} aside", worktree.path.display()))?;
    Ok(aside)
}

async fn remove_folder(folder: &Path) -> Result<()> {
    let owned = folder.to_owned();
    spawn_blocking(move || agentd_exec::remove_tree(&owned))
        .await?
        .with_context(|| format!("cannot remove {}", folder.display()))
}

/// Returns the worktree itself as a repository.
fn repository(worktree: &Worktree) -> Repository {
    Repository(worktree.path.clone())
}

fn origin(worktree: &Worktree) -> Repository {
    Repository(worktree.origin.clone())
}

pub(crate) fn branch(worktree: &Worktree) -> Branch {
    Branch {
        repository: origin(worktree),
        name: worktree.branch.clone(),
    }
}

/// Returns the folder in which git keeps the worktree's index and HEAD. Git names that folder after
/// the worktree's, whose name is a session's id and therefore unique.
async fn git_folder(worktree: &Worktree) -> Result<PathBuf> {
    let name = worktree
        .path
        .file_name()
        .context("a worktree has no name")?;
    let common_folder = origin(worktree).common_folder().await?;
    Ok(common_folder.join("worktrees").join(name))
}

/// Whether the worktree was created to the end, and is still there.
pub(crate) async fn is_complete(worktree: &Worktree) -> Result<bool> {
    Ok(tokio::fs::try_exists(marker_file(worktree)).await?
        && tokio::fs::try_exists(worktree.path.join(".git")).await?)
}

fn marker_file(worktree: &Worktree) -> PathBuf {
    worktree.path.with_extension("ready")
}
