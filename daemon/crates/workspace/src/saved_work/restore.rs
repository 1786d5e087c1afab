//! Brings saved work back. It only adds: whatever the repository has that is newer stays.

use std::path::{Component, Path};

use agentd_protocol::agent::Worktree;
use anyhow::{Context, Result, ensure};

use super::{
    CHANGES_PACK, DESCRIPTION_FILE, FILES_FOLDER, HISTORY_PACK, SavedChange, SavedWork, TreeEntry,
    objects,
};
use crate::ignored::{Sharing, add_agents_files};
use crate::tree_edit::{Edit, edit_tree};
use crate::worktree::{self, is_complete};
use crate::{Branch, Repository};

/// The commits that hold the saved work in the repository as it is now.
struct Commits {
    base: String,
    tip: String,
}

impl SavedWork {
    pub async fn read(folder: &Path) -> Result<Self> {
        let file = folder.join(DESCRIPTION_FILE);
        let read = async { anyhow::Ok(serde_json::from_slice(&tokio::fs::read(&file).await?)?) };
        read.await
            .with_context(|| format!("cannot read {}", file.display()))
    }

    /// Gives the repository the branch, if it lacks that or has an older one. Returns what the user
    /// should know.
    pub async fn restore_branch(&self, folder: &Path) -> Result<Vec<String>> {
        let branch = self.git_branch();
        let repository = &branch.repository;
        ensure!(
            repository.has_dot_git().await,
            "there is no repository at {}",
            self.checkout.display()
        );
        let mut notes = Vec::from_iter(self.set_aside_if_unknown_to_git().await?);
        let saved = self.commits(folder).await?;
        let has_base = branch.base().await?.is_some();
        let mut has_folder = false;
        if let Some(worktree) = &self.worktree
            && is_complete(worktree).await?
        {
            // A folder has the newest work, and that builds on the original base.
            has_folder = true;
            if !has_base && repository.has_commits(&[&self.base]).await {
                branch.set_base(&self.base).await?;
            }
            worktree::keep(worktree, "Work at the time of a restore").await?;
        } else if !has_base {
            branch.set_base(&saved.base).await?;
        }

        let present = branch.last_saved().await?;
        let is_behind = match &present {
            _ if has_folder => false,
            Some(present) if Some(present) != self.last_saved.as_ref() => {
                repository.contains(&saved.tip, present).await?
            }
            _ => true,
        };
        if is_behind {
            // A run's log names the commits of its branch, so those stay as they are if they can.
            if present.is_none() || saved.tip == self.tip || self.worktree.is_some() {
                self.move_branch(&branch, present.as_deref(), &saved, &mut notes)
                    .await?;
            }
        } else if let Some(present) = present.filter(|_| self.worktree.is_some()) {
            notes.extend(self.keep_both(&branch, &present, &saved.tip).await?);
        }
        Ok(notes)
    }

    /// Makes the worktree again if it had a folder that is gone now, with the files that no commit
    /// holds. A folder that is there gets only the files that it lacks.
    pub async fn restore_folder(&self, folder: &Path, sharing: Sharing<'_>) -> Result<()> {
        let Some(worktree) = self.worktree.as_ref().filter(|_| self.had_folder) else {
            return Ok(());
        };
        let is_new = worktree::ensure(worktree, None, sharing).await?;
        for name in &self.files {
            let to = place_in(worktree, Path::new(name)).await?;
            if is_new || tokio::fs::symlink_metadata(&to).await.is_err() {
                _ = tokio::fs::remove_file(&to).await;
                tokio::fs::copy(folder.join(FILES_FOLDER).join(name), to).await?;
            }
        }
        for name in self.deleted.iter().filter(|_| is_new) {
            _ = tokio::fs::remove_file(place_in(worktree, Path::new(name)).await?).await;
        }
        add_agents_files(worktree, self.files.iter().map(Into::into).collect()).await
    }

    /// Whether the worktree had work that only a folder can hold.
    pub fn has_loose_files(&self) -> bool {
        !self.files.is_empty() || !self.deleted.is_empty()
    }

    async fn move_branch(
        &self,
        branch: &Branch,
        present: Option<&str>,
        saved: &Commits,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        if saved.tip != self.tip {
            // The backup may lack secrets that the branch still has.
            if let Some(present) = present {
                branch.keep_former(present).await?;
            }
            branch.set_base(&saved.base).await?;
            notes.push(format!(
                "{} has its changes back as one new commit, because its own commits are gone; \
                 secrets in them are missing or replaced by a placeholder",
                branch.name
            ));
        }
        branch.set_tip(&saved.tip).await
    }

    /// The work has gone on since the backup. The branch stays, and refs keep both versions.
    async fn keep_both(
        &self,
        branch: &Branch,
        present: &str,
        saved: &str,
    ) -> Result<Option<String>> {
        if branch.repository.changed(present, saved).await?.is_empty() {
            return Ok(None);
        }
        // A restored run knows nothing of the later work, and may move its worktree back.
        branch.keep_former(present).await?;
        branch.keep_former(saved).await?;
        Ok(Some(format!(
            "{} has newer work than the backup, and stays as it is; the backup's is the commit \
             {saved}",
            branch.name
        )))
    }

    /// Returns the saved commits themselves if the repository or the backup has them, and otherwise
    /// new ones with the same changes.
    async fn commits(&self, folder: &Path) -> Result<Commits> {
        let repository = Repository(self.checkout.clone());
        let mut has_originals = self.has_originals(&repository).await;
        if let Some(needs) = self.history_needs.as_ref().filter(|_| !has_originals) {
            let needs: Vec<&str> = needs.iter().map(String::as_str).collect();
            if needs.is_empty() || repository.has_commits(&needs).await {
                objects::unpack(&repository, &folder.join(HISTORY_PACK)).await?;
                has_originals = self.has_originals(&repository).await;
            }
        }
        if has_originals {
            return Ok(Commits {
                base: self.base.clone(),
                tip: self.tip.clone(),
            });
        }

        objects::unpack(&repository, &folder.join(CHANGES_PACK)).await?;
        let head = repository.commit_of("HEAD").await?;
        let parents = Vec::from_iter(head.as_deref());
        let start = match &head {
            Some(head) => head.clone(),
            None => repository.git(["mktree"]).await?,
        };
        let before = edit_tree(&repository, &start, &self.edits(|it| &it.before)).await?;
        let after = edit_tree(&repository, &before, &self.edits(|it| &it.after)).await?;
        let message = "The files as restored work found them";
        let base = repository.commit(&before, &parents, message).await?;
        let message = "Work restored from a backup";
        let tip = repository.commit(&after, &[&base], message).await?;
        Ok(Commits { base, tip })
    }

    /// Git may have dropped some of a commit's files, and kept the commit.
    async fn has_originals(&self, repository: &Repository) -> bool {
        let list = ["rev-list", "--objects", "--quiet", &self.base, &self.tip];
        let arguments = [&list[..], &["--not", "--branches", "--"]].concat();
        repository.git(arguments).await.is_ok()
    }

    fn edits(&self, side: fn(&SavedChange) -> &TreeEntry) -> Vec<Edit> {
        let edit = |change: &SavedChange| Edit {
            path: change.path.clone().into(),
            mode: side(change).mode.clone(),
            id: side(change).id.clone(),
        };
        self.changes.iter().map(edit).collect()
    }

    /// A repository that was cloned anew has no record of the worktree, so git cannot work there.
    async fn set_aside_if_unknown_to_git(&self) -> Result<Option<String>> {
        let Some(worktree) = &self.worktree else {
            return Ok(None);
        };
        let files = Repository(worktree.path.clone());
        if !is_complete(worktree).await? || files.git_folder().await.is_ok() {
            return Ok(None);
        }
        let aside = worktree::set_aside(worktree).await?;
        Ok(Some(format!(
            "git no longer knows the worktree of {}, so that is made again from the backup; its \
             files are now in {}",
            self.branch,
            aside.display()
        )))
    }
}

/// Returns the path of a file in the worktree, and makes its folder. No link may lead outside.
async fn place_in(worktree: &Worktree, name: &Path) -> Result<std::path::PathBuf> {
    let mut place = worktree.path.clone();
    for part in name.components() {
        let metadata = tokio::fs::symlink_metadata(&place).await;
        let is_link = metadata.is_ok_and(|metadata| metadata.is_symlink());
        ensure!(
            !is_link && matches!(part, Component::Normal(_)),
            "{} would lie outside the worktree",
            name.display()
        );
        place.push(part);
    }
    tokio::fs::create_dir_all(place.with_file_name("")).await?;
    Ok(place)
}
