//! Finds the worktrees and runs whose work a backup holds, and brings that work back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use agentd_config::Config;
use agentd_exec::{Exec, with_git_env};
use agentd_protocol::backup::BackupRestored;
use agentd_protocol::session::SessionStatus;
use agentd_store::{RunFilter, SessionFilter, Store};
use agentd_workspace::ignored::Sharing;
use agentd_workspace::saved_work::{self, SavedWork, Screen, Source};
use agentd_workspace::{Branch, Repository, worktree};
use anyhow::Result;

use super::write::Writer;
use crate::session::written_files;

/// The folder in a backup's `data` that has a numbered folder for each branch.
const FOLDER: &str = "work";

/// Saves all unapplied work below `data`, and returns warnings of what is missing.
pub(super) async fn save_all(writer: &Writer, screen: &Screen, data: &Path) -> Result<Vec<String>> {
    // Work that lands meanwhile leaves a worktree for a run's branch, so the runs come last.
    let mut sources = of_worktrees(&writer.store).await?;
    sources.extend(of_runs(&writer.store).await?);

    let mut warnings = Vec::new();
    let mut branches: HashMap<PathBuf, Option<HashSet<String>>> = HashMap::new();
    for (number, source) in sources.into_iter().enumerate() {
        let checkout = source.branch.repository.0.clone();
        if !branches.contains_key(&checkout) {
            branches.insert(checkout.clone(), branches_in(&checkout).await);
        }
        let name = source.branch.name.clone();
        let has_folder = match &source.worktree {
            Some(worktree) => !worktree::is_lost(worktree).await,
            None => false,
        };
        match &branches[&checkout] {
            Some(names) if has_folder || names.contains(&name) => {}
            None if has_folder || source.is_in_use => {
                warnings.push(format!(
                    "the work on {name} is left out, because git cannot read {}",
                    checkout.display()
                ));
                continue;
            }
            _ => continue,
        }

        let folder = data.join(FOLDER).join(number.to_string());
        let saving = saved_work::save(source, screen, &folder);
        match with_git_env(writer.env.clone(), &checkout, saving).await {
            Ok(gaps) => warnings.extend(gaps),
            Err(error) => {
                _ = tokio::fs::remove_dir_all(&folder).await;
                warnings.push(format!("the work on {name} is left out: {error:#}"));
            }
        }
    }
    Ok(warnings)
}

/// Brings back the branches and worktrees of a backup. One that fails does not stop the others.
pub(super) async fn restore_all(
    config: &Config,
    backup: &Path,
    report: &mut BackupRestored,
) -> Result<()> {
    let mut restored = Vec::new();
    if let Ok(mut entries) = tokio::fs::read_dir(backup.join("data").join(FOLDER)).await {
        while let Some(entry) = entries.next_entry().await? {
            let folder = entry.path();
            if !entry.file_type().await?.is_dir() {
                continue;
            }
            let saved = SavedWork::read(&folder).await?;
            match saved.restore_branch(&folder).await {
                Ok(notes) => {
                    report.warnings.extend(notes);
                    restored.push((saved, folder));
                }
                Err(error) => report.warnings.push(format!(
                    "the work on {} is only in the backup, so keep that and restore it again when \
                     this is fixed: {error:#}",
                    saved.branch
                )),
            }
        }
    }

    // A subagent's worktree may have come from another worktree, which must be there first.
    let worktrees = restored
        .iter()
        .filter_map(|(saved, _)| saved.worktree.as_ref());
    let origins: Origins = worktrees
        .map(|it| (it.path.clone(), it.origin.clone()))
        .collect();
    restored.sort_by_key(|(saved, _)| {
        let worktree = saved.worktree.as_ref();
        worktree.map(|it| lineage(&origins, &it.path).count())
    });

    let exec = Exec::new(config.paths());
    let own_folder = tokio::fs::canonicalize(&config.paths().data).await?;
    for (saved, folder) in restored {
        // One that was in another data folder is made there only once it is needed.
        let is_due = |path: &Path| path.starts_with(&own_folder) || saved.has_loose_files();
        let Some(worktree) = saved.worktree.as_ref().filter(|it| is_due(&it.path)) else {
            continue;
        };
        let config = &config.project(&worktree.origin).await;
        let sharing = Sharing {
            config,
            exec: &exec,
        };
        if let Err(error) = saved.restore_folder(&folder, sharing).await {
            report.warnings.push(format!(
                "{} is back, but its worktree was not made again from {}: {error:#}",
                saved.branch,
                folder.display()
            ));
        }
    }
    Ok(())
}

/// The origin of each worktree, by its path.
type Origins = HashMap<PathBuf, PathBuf>;

/// A folder, and then each that it came from, up to the user's checkout.
fn lineage<'a>(origins: &'a Origins, folder: &'a PathBuf) -> impl Iterator<Item = &'a PathBuf> {
    std::iter::successors(Some(folder), |folder| origins.get(*folder)).take(origins.len() + 1)
}

async fn of_worktrees(store: &Store) -> Result<Vec<Source>> {
    let sessions = store.sessions();
    let sessions = sessions.list(SessionFilter::default(), u32::MAX).await?;
    let worktrees = sessions
        .iter()
        .filter_map(|session| session.worktree.as_ref());
    let origins: Origins = worktrees
        .map(|it| (it.path.clone(), it.origin.clone()))
        .collect();

    // The steps of a workflow share their worktrees.
    let mut sources = BTreeMap::new();
    for session in &sessions {
        let Some(worktree) = session
            .worktree
            .as_ref()
            .filter(|it| !worktree::is_for_check(it))
        else {
            continue;
        };
        let checkout = lineage(&origins, &worktree.origin).last();
        let source = sources.entry(&worktree.path).or_insert_with(|| Source {
            branch: Branch {
                repository: Repository(checkout.unwrap_or(&worktree.origin).clone()),
                name: worktree.branch.clone(),
            },
            worktree: Some(worktree.clone()),
            written: Vec::new(),
            is_in_use: false,
        });
        source.is_in_use |= session.status != SessionStatus::Idle;
        if !worktree::is_lost(worktree).await {
            let written = written_files(store, session, worktree).await?;
            source.written.extend(written);
        }
    }
    Ok(sources.into_values().collect())
}

async fn of_runs(store: &Store) -> Result<Vec<Source>> {
    let all = RunFilter {
        project: None,
        open: false,
        older_than: None,
    };
    let mut sources = Vec::new();
    for run in store.tasks().runs(all, u32::MAX).await? {
        if let Some(name) = run.spec.branch {
            sources.push(Source {
                branch: Branch {
                    repository: Repository(run.spec.cwd),
                    name,
                },
                worktree: None,
                written: Vec::new(),
                is_in_use: !run.status.has_ended() || !run.applied,
            });
        }
    }
    Ok(sources)
}

/// The names of a checkout's branches, unless git cannot read them. Most old sessions have none.
async fn branches_in(checkout: &Path) -> Option<HashSet<String>> {
    tokio::fs::metadata(checkout.join(".git")).await.ok()?;
    let list = ["for-each-ref", "--format=%(refname:strip=2)", "refs/heads"];
    let listing = Repository(checkout.to_owned()).git(list).await.ok()?;
    Some(listing.lines().map(str::to_owned).collect())
}
