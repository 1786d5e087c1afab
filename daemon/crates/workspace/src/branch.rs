//! The git branches on which the daemon keeps the work of a session or a run.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use agentd_policy::Policy;
use agentd_protocol::agent::Applied;
use anyhow::{Context, Result};
use tokio::sync::Mutex;

use crate::apply::{self, Changes, Outcome};
use crate::{Repository, in_unicode, step_notes};

/// Held while git reads or changes a list of worktrees. Git does not lock that list, and fails to
/// read it while a worktree is being added.
pub(crate) static WORKTREE_LIST_LOCK: Mutex<()> = Mutex::const_new(());
/// Held while a branch is applied, because two merges into one checkout would undo each other.
pub(crate) static APPLY_LOCK: Mutex<()> = Mutex::const_new(());
/// Held while a branch is created, so that two callers agree on where it starts.
static CREATE_LOCK: Mutex<()> = Mutex::const_new(());

/// One of the daemon's branches. Besides its tip it has a second ref, the base, which marks how
/// much of the branch has been applied to the user's checkout.
pub struct Branch {
    /// The checkout that the branch came from.
    pub repository: Repository,
    pub name: String,
}

/// The result of [`Branch::advance`].
pub enum Advance {
    Moved,
    /// The branch was not at the expected commit.
    Elsewhere,
    /// The user has the branch checked out, so it was left alone.
    CheckedOut,
}

impl Branch {
    /// Returns the name for a new branch of the daemon's, which is usually `agentd/{suffix}`.
    pub async fn new_name(repository: &Repository, suffix: &str) -> String {
        // Git cannot have a branch `agentd` and branches below `agentd/` at the same time.
        match repository.commit_of("refs/heads/agentd").await {
            Ok(Some(_)) => format!("agentd-{suffix}"),
            _ => format!("agentd/{suffix}"),
        }
    }

    /// Returns the branch's commit, or `None` if the branch does not exist.
    pub async fn tip(&self) -> Result<Option<String>> {
        self.repository.commit_of(&self.tip_ref()).await
    }

    /// Returns the commit after which the branch's changes are still to be applied.
    pub async fn base(&self) -> Result<Option<String>> {
        self.repository.commit_of(&self.base_ref()).await
    }

    /// Returns the commit at which a worktree was last saved. That is the tip, unless the user had
    /// the branch checked out then.
    pub(crate) async fn last_saved(&self) -> Result<Option<String>> {
        match self.repository.commit_of(&self.aside_ref()).await? {
            Some(commit) => Ok(Some(commit)),
            None => self.tip().await,
        }
    }

    /// Returns the base. If that ref was lost, it is made again where `tip` left the checkout's
    /// history, so that no work counts as applied for want of it.
    pub(crate) async fn base_for(&self, tip: &str) -> Result<String> {
        if let Some(base) = self.base().await? {
            return Ok(base);
        }
        let found = self.repository.git(["merge-base", "HEAD", tip]).await;
        let base = found.ok().with_context(|| {
            format!(
                "it cannot be told what is new on {}, because {} is gone; `agentctl restore` \
                 brings it back from a backup",
                self.name,
                self.base_ref()
            )
        })?;
        self.set_base(&base).await?;
        Ok(base)
    }

    /// Creates the branch with this `base` and `tip` unless it exists, and returns its commit.
    pub async fn ensure(&self, base: &str, tip: &str) -> Result<String> {
        let _guard = CREATE_LOCK.lock().await;
        if let Some(existing) = self.tip().await? {
            return Ok(existing);
        }

        // The base comes first, so that a crash cannot leave a branch without a base.
        if self.base().await?.is_none() {
            self.set_base(base).await?;
        }
        self.update_ref(&[&self.tip_ref(), tip]).await?;
        Ok(tip.to_owned())
    }

    /// Keeps a commit and its history from git's clean-up, before the branch is moved away from it.
    pub async fn keep_former(&self, tip: &str) -> Result<()> {
        let name = format!("refs/agentd/former/{}/{tip}", self.name);
        self.update_ref(&[&name, tip]).await
    }

    /// Moves the branch to the commit `to`, if it is still at `from`.
    pub async fn advance(&self, from: &str, to: &str) -> Result<Advance> {
        if self.is_checked_out().await? {
            return Ok(Advance::CheckedOut);
        }
        match self.update_ref(&[&self.tip_ref(), to, from]).await {
            Ok(()) => Ok(Advance::Moved),
            Err(_) if self.tip().await?.as_deref() != Some(from) => Ok(Advance::Elsewhere),
            Err(error) => Err(error),
        }
    }

    /// Merges the changes from the base to `tip` into the checkout's files. On success, `tip`
    /// becomes the base. Files that `policy` denies reading stay out of git, unless they change.
    pub async fn apply(&self, tip: &str, policy: Option<Arc<Policy>>) -> Result<Applied> {
        self.apply_with(tip, &[], policy).await
    }

    /// Like [`Self::apply`], together with changes in the checkout's submodules.
    pub(crate) async fn apply_with(
        &self,
        tip: &str,
        in_submodules: &[Changes],
        policy: Option<Arc<Policy>>,
    ) -> Result<Applied> {
        let _guard = APPLY_LOCK.lock().await;
        let Some(base) = self.base().await? else {
            return Ok(Applied::new([], []));
        };
        let mut changes = vec![Changes {
            folder: PathBuf::new(),
            base,
            tip: tip.to_owned(),
        }];
        changes.extend_from_slice(in_submodules);
        match apply::apply(&self.repository, &changes, policy).await? {
            Outcome::Applied(paths) => {
                self.set_base(tip).await?;
                Ok(Applied::new(in_unicode(&paths), []))
            }
            Outcome::Conflicts(paths) => Ok(Applied::new([], in_unicode(&paths))),
        }
    }

    /// Removes the lock files that a killed git left on the branch's refs. Call this only when the
    /// daemon cannot be running git on those refs.
    pub async fn clear_locks(&self) -> Result<()> {
        let common_folder = self.repository.common_folder().await?;
        let refs = [
            self.tip_ref(),
            self.base_ref(),
            self.committed_ref(),
            self.aside_ref(),
        ];
        for name in refs {
            _ = tokio::fs::remove_file(common_folder.join(format!("{name}.lock"))).await;
        }
        Ok(())
    }

    /// Deletes the branch and its base. If the user has the branch checked out, only the base goes.
    pub async fn delete(&self) -> Result<()> {
        if !self.is_checked_out().await? {
            self.update_ref(&["-d", &self.tip_ref()]).await?;
        }
        self.delete_aside().await?;
        self.forget_applied().await
    }

    /// Deletes the bases of those named branches that no longer exist, so that git can drop their
    /// commits.
    pub async fn forget_deleted(repository: &Repository, names: &[String]) -> Result<()> {
        let list_refs = [
            "for-each-ref",
            "--format=%(refname)",
            "refs/heads",
            "refs/agentd/base",
        ];
        let listing = repository.git(list_refs).await?;
        let refs: HashSet<&str> = listing.lines().collect();

        for name in names {
            let branch = Self {
                repository: repository.clone(),
                name: name.clone(),
            };
            let has_base = refs.contains(branch.base_ref().as_str());
            let has_tip = refs.contains(branch.tip_ref().as_str());
            if has_base && !has_tip {
                branch.forget_applied().await?;
            }
        }
        Ok(())
    }

    /// Moves the branch from wherever it is. While the user has it checked out, another ref holds
    /// the commit.
    pub(crate) async fn set_tip(&self, commit: &str) -> Result<()> {
        if self.is_checked_out().await? {
            return self.update_ref(&[&self.aside_ref(), commit]).await;
        }
        self.update_ref(&[&self.tip_ref(), commit]).await?;
        self.delete_aside().await
    }

    /// The ref is rarely there, and a deletion takes a lock that all refs share.
    pub(crate) async fn delete_aside(&self) -> Result<()> {
        let name = self.aside_ref();
        if self.repository.commit_of(&name).await?.is_some() {
            self.update_ref(&["-d", &name]).await?;
        }
        Ok(())
    }

    pub(crate) async fn set_base(&self, commit: &str) -> Result<()> {
        self.update_ref(&[&self.base_ref(), commit]).await
    }

    pub(crate) async fn update_ref(&self, arguments: &[&str]) -> Result<()> {
        self.repository
            .git([&["update-ref"], arguments].concat())
            .await?;
        Ok(())
    }

    /// Whether any worktree is on this branch. The daemon's worktrees are all detached.
    pub async fn is_checked_out(&self) -> Result<bool> {
        let _guard = WORKTREE_LIST_LOCK.lock().await;
        let listing = self
            .repository
            .git(["worktree", "list", "--porcelain", "-z"])
            .await?;
        let wanted = format!("branch {}", self.tip_ref());
        Ok(listing.split('\0').any(|line| line == wanted))
    }

    pub(crate) fn tip_ref(&self) -> String {
        format!("refs/heads/{}", self.name)
    }

    pub(crate) fn base_ref(&self) -> String {
        format!("refs/agentd/base/{}", self.name)
    }

    /// The ref that holds a worktree's work where the branch cannot: while the user is on the
    /// branch, and in a submodule.
    pub(crate) fn aside_ref(&self) -> String {
        format!("refs/agentd/work/{}", self.name)
    }

    /// The ref that records how much of the branch the user's HEAD has as commits.
    pub(crate) fn committed_ref(&self) -> String {
        format!("refs/agentd/committed/{}", self.name)
    }

    /// Deletes the refs that say what was applied. The base goes last, because it is by the base
    /// that [`Self::forget_deleted`] finds them.
    async fn forget_applied(&self) -> Result<()> {
        step_notes::forget(self).await?;
        self.update_ref(&["-d", &self.committed_ref()]).await?;
        self.update_ref(&["-d", &self.base_ref()]).await
    }
}
