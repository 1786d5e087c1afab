//! Copies the work of a branch into a folder. No ref and no file of the work changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agentd_core::tasks::briefing::file_list;
use agentd_protocol::agent::Worktree;
use anyhow::{Context, Result};
use ignore::WalkBuilder;

use super::objects::{self, Object};
use super::{
    CHANGES_PACK, DESCRIPTION_FILE, FILES_FOLDER, HISTORY_PACK, SavedChange, SavedWork, Screen,
    Screened, TreeEntry,
};
use crate::ignored::all_only_copies;
use crate::repository::GITLINK_MODE;
use crate::submodules::work;
use crate::worktree::{is_complete, is_same_work, nested};
use crate::{Branch, Repository};

/// The work that is to be saved.
pub struct Source {
    /// The branch, in the user's checkout.
    pub branch: Branch,
    /// Absent for the branch of a run.
    pub worktree: Option<Worktree>,
    /// The files that the worktree's agents wrote with file tools.
    pub written: Vec<PathBuf>,
    /// Whether its refs are needed even if all its work is applied.
    pub is_in_use: bool,
}

/// What a backup lacks of the work.
#[derive(Default)]
struct Gaps {
    left_out: BTreeSet<PathBuf>,
    redacted: BTreeSet<PathBuf>,
    warnings: Vec<String>,
}

/// Creates `folder` and fills it, unless there is no work. Returns warnings of what it lacks.
pub async fn save(source: Source, screen: &Screen, folder: &Path) -> Result<Vec<String>> {
    let branch = &source.branch;
    let repository = &branch.repository;
    let mut gaps = Gaps::default();
    let mut with_folder = None;
    let mut snapshot = None;
    if let Some(worktree) = &source.worktree
        && is_complete(worktree).await?
    {
        with_folder = Some(worktree);
        let files = Repository(worktree.path.clone());
        match files.snapshot("Work at the time of a backup").await {
            Ok(commit) => snapshot = Some(commit),
            Err(error) => gaps.warnings.push(format!(
                "the work in {} is saved only as of its last turn: {error:#}",
                worktree.path.display()
            )),
        }
    }
    let last_saved = branch.last_saved().await?;
    // Git drops a commit that no ref has, so the branch's own is the better one.
    if let (Some(new), Some(old)) = (&snapshot, &last_saved)
        && is_same_work(repository, new, old).await?
    {
        snapshot = None;
    }
    let Some(tip) = snapshot.or(last_saved.clone()) else {
        return Ok(gaps.warnings);
    };
    let base = match branch.base().await? {
        Some(base) => base,
        None => repository.git(["merge-base", "HEAD", &tip]).await?,
    };
    if base == tip && with_folder.is_none() && !source.is_in_use {
        return Ok(gaps.warnings);
    }

    tokio::fs::create_dir_all(folder).await?;
    let mut saved = SavedWork {
        checkout: repository.0.clone(),
        branch: branch.name.clone(),
        worktree: source.worktree.clone(),
        had_folder: with_folder.is_some(),
        base,
        tip,
        last_saved,
        history_needs: None,
        changes: Vec::new(),
        files: Vec::new(),
        deleted: Vec::new(),
    };
    saved.save_changes(screen, folder, &mut gaps).await?;
    if gaps.left_out.is_empty() && gaps.redacted.is_empty() {
        saved.save_history(screen, folder).await?;
    }
    if let Some(worktree) = with_folder {
        let files = loose_files(worktree, &saved.tip, source.written, &mut gaps).await;
        saved
            .save_files(worktree, files, screen, folder, &mut gaps)
            .await?;
    }
    tokio::fs::write(folder.join(DESCRIPTION_FILE), serde_json::to_vec(&saved)?).await?;
    Ok(gaps.into_warnings(&branch.name))
}

impl SavedWork {
    async fn save_changes(
        &mut self,
        screen: &Screen,
        folder: &Path,
        gaps: &mut Gaps,
    ) -> Result<()> {
        let repository = Repository(self.checkout.clone());
        for change in repository.changes(&self.base, &self.tip).await? {
            self.changes.push(SavedChange {
                path: change.path.into(),
                before: TreeEntry {
                    mode: change.old_mode,
                    id: change.old_id,
                },
                after: TreeEntry {
                    mode: change.new_mode,
                    id: change.new_id,
                },
            });
        }

        let mut blobs = Vec::new();
        let mut entries = Vec::new();
        for change in &mut self.changes {
            for entry in [&mut change.before, &mut change.after] {
                if entry.is_blob() {
                    blobs.push(Object {
                        id: entry.id.clone(),
                        path: change.path.clone().into(),
                    });
                    entries.push(entry);
                }
            }
        }
        for (position, verdict) in objects::screen(&repository, &blobs, screen).await? {
            let path = blobs[position].path.clone();
            if let Screened::Redacted(content) = verdict {
                let store = ["hash-object", "-w", "--stdin"];
                entries[position].id = repository.git_with_input(&store, &[], &content).await?;
                gaps.redacted.insert(path);
            } else {
                gaps.left_out.insert(path);
            }
        }
        self.changes
            .retain(|change| !gaps.left_out.contains(Path::new(&change.path)));

        let entries = self.changes.iter().flat_map(|it| [&it.before, &it.after]);
        let blobs = entries.filter(|entry| entry.is_blob());
        let ids: BTreeSet<&str> = blobs.map(|entry| entry.id.as_str()).collect();
        objects::pack(&repository, ids.into_iter(), &folder.join(CHANGES_PACK)).await
    }

    /// A secret may be in a commit although a later one has taken it out.
    async fn save_history(&mut self, screen: &Screen, folder: &Path) -> Result<()> {
        let repository = Repository(self.checkout.clone());
        let list = [
            "rev-list",
            "--objects",
            "--boundary",
            "--ignore-missing",
            &self.tip,
            &self.base,
            "--not",
            "HEAD",
            "--exclude=agentd[/-]*",
            "--branches",
            "--remotes",
            "--tags",
            "--",
        ];
        let mut needs = Vec::new();
        let mut own = Vec::new();
        for line in repository.git(list).await?.lines() {
            let (id, path) = line.split_once(' ').unwrap_or((line, ""));
            match id.strip_prefix('-') {
                Some(boundary) => needs.push(boundary.to_owned()),
                None => own.push(Object {
                    id: id.to_owned(),
                    path: path.into(),
                }),
            }
        }
        if objects::screen(&repository, &own, screen).await?.is_empty() {
            let ids: Vec<&str> = own.iter().map(|object| object.id.as_str()).collect();
            objects::pack(&repository, ids.into_iter(), &folder.join(HISTORY_PACK)).await?;
            self.history_needs = Some(needs);
        }
        Ok(())
    }

    async fn save_files(
        &mut self,
        worktree: &Worktree,
        files: Vec<PathBuf>,
        screen: &Screen,
        folder: &Path,
        gaps: &mut Gaps,
    ) -> Result<()> {
        for name in files {
            let from = worktree.path.join(&name);
            let Ok(metadata) = tokio::fs::symlink_metadata(&from).await else {
                self.deleted.push(name.into());
                continue;
            };
            if !metadata.is_file() {
                let from = from.display();
                gaps.warnings
                    .push(format!("{from} is left out, because it is no plain file"));
                continue;
            }
            let screen = screen.clone();
            let relative = name.clone();
            let to = folder.join(FILES_FOLDER).join(&name);
            let copied = agentd_exec::blocking(move || screen.copy(&from, &relative, &to)).await?;
            match copied.with_context(|| format!("cannot copy {}", name.display()))? {
                Screened::Nothing => {
                    gaps.left_out.insert(name);
                    continue;
                }
                Screened::Redacted(_) => _ = gaps.redacted.insert(name.clone()),
                Screened::Whole => {}
            }
            self.files.push(name.into());
        }
        Ok(())
    }
}

/// The paths of the worktree's work that no commit holds.
async fn loose_files(
    worktree: &Worktree,
    tip: &str,
    written: Vec<PathBuf>,
    gaps: &mut Gaps,
) -> Vec<PathBuf> {
    let find = async {
        let mut files = all_only_copies(worktree, written).await?;
        for work in work::find(worktree).await? {
            files.extend(work.paths());
        }
        for folder in nested(worktree, tip).await? {
            let top = worktree.path.clone();
            files.extend(agentd_exec::blocking(move || files_of_repository(&top, &folder)).await?);
        }
        anyhow::Ok(files)
    };
    find.await.unwrap_or_else(|error| {
        gaps.warnings.push(format!(
            "the ignored files and submodules in {} are left out: {error:#}",
            worktree.path.display()
        ));
        Vec::new()
    })
}

/// The files of a repository that was made inside the worktree at `top`. Git is not run there,
/// because the agent wrote its settings. This blocks.
fn files_of_repository(top: &Path, folder: &Path) -> Vec<PathBuf> {
    let walk = WalkBuilder::new(top.join(folder))
        .hidden(false)
        .ignore(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    walk.flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .filter_map(|entry| Some(entry.path().strip_prefix(top).ok()?.to_owned()))
        .collect()
}

impl TreeEntry {
    fn is_blob(&self) -> bool {
        self.mode != GITLINK_MODE && self.mode.bytes().any(|digit| digit != b'0')
    }
}

impl Gaps {
    fn into_warnings(mut self, branch: &str) -> Vec<String> {
        let kinds = [
            (self.left_out, "these secret files are left out"),
            (self.redacted, "these files have placeholders for secrets"),
        ];
        for (paths, what) in kinds {
            if !paths.is_empty() {
                let paths = file_list(&Vec::from_iter(paths));
                self.warnings
                    .push(format!("of the work on {branch}, {what}: {paths}"));
            }
        }
        self.warnings
    }
}
