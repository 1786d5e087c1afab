//! Keeps a command from changing the files that later run outside the sandbox (`protected.rs`).
//!
//! Those at the top of a writable folder are mounted read-only. A mount cannot guard a file that does
//! not exist yet, and it would stop git from saving its settings and `rm -r` from removing a
//! subfolder. So all the others are compared when the command has ended, and changes are taken back.

mod git;
mod search;
mod snapshot;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use agentd_protocol::Env;

use self::search::{Found, Search};
use self::snapshot::{Content, Item, Snapshot};
use super::layout::{Layout, SETTINGS_FOLDERS, View, real_path};
use super::listings::CLOCK_TICK;
use crate::repository::git_folders;
use crate::{Sandbox, TakenBack, protected};

/// The most files below the top of a folder that are mounted read-only for a job.
const MAX_MOUNTS_FOR_JOB: usize = 100;
/// What is added to the name of a file that a job has left.
const SET_ASIDE_ENDING: &str = ".unapproved";

/// The protected files that one command could change, as they were when it started.
pub(crate) struct Guard {
    search: Search,
    /// The command's layout, which tells what it can write.
    layout: Layout,
    /// The protected paths that the command was given by name.
    granted: Vec<PathBuf>,
    before: Snapshot,
    began: SystemTime,
    trust: Trust,
    /// Where a foreground command's versions are kept. A job runs for long, so what appears meanwhile
    /// may be the user's, and stays beside its place.
    keep_in: Option<PathBuf>,
    is_checked: AtomicBool,
}

/// How far git may vouch for a changed file. It cannot if the command could also stage that file.
struct Trust {
    index_at_top: bool,
    index_below: bool,
    /// A stash or a merge writes files that are in the repository but not in the index.
    any_object: bool,
}

impl Guard {
    /// Makes protected files read-only in the layout if there will be mounts, and notes the state of
    /// those that stay writable.
    pub(super) fn begin(
        layout: &mut Layout,
        has_mounts: bool,
        sandbox: &Sandbox,
        (home, env): (&Path, &Env),
        output_folder: &Path,
    ) -> Self {
        let began = SystemTime::now() - CLOCK_TICK;
        let workspace = &sandbox.workspace;
        let mut unlisted = protected::used_by_git(workspace, home, env);
        // A submodule's repository is among these, and is searched as a repository.
        unlisted.extend(
            sandbox
                .protected
                .iter()
                .filter(|it| !it.ends_with(".git"))
                .cloned(),
        );
        let granted = granted(sandbox, &unlisted);

        let repositories = git_folders(workspace);
        if has_mounts {
            let paths = known_to_lock(layout, sandbox, &repositories);
            lock(layout, workspace, &paths, &granted);
        }
        let mut search = Search::new(layout, workspace, unlisted);
        let mut found = search.run(layout);
        search.add_link_targets(&mut found);
        if has_mounts {
            let paths = found_to_lock(sandbox, &search, &found);
            lock(layout, workspace, &paths, &granted);
        }

        let is_locked = repositories
            .last()
            .is_some_and(|it| layout.view_of(it) != &View::Writable);
        let may_stage = sandbox.grant.git && !sandbox.checks_out;
        Self {
            before: Snapshot::take(&found, layout),
            search,
            layout: layout.clone(),
            granted,
            began,
            trust: Trust {
                index_at_top: sandbox.checks_out || is_locked,
                index_below: !may_stage,
                any_object: sandbox.checks_out && sandbox.grant.git,
            },
            keep_in: (!sandbox.is_job).then(|| output_folder.join("unapproved")),
            is_checked: AtomicBool::new(false),
        }
    }

    /// Takes back what the command has changed. This blocks.
    pub(crate) fn check(&self) -> Vec<TakenBack> {
        self.is_checked.store(true, Ordering::Relaxed);
        let found = self.search.run(&self.layout);
        let mut taken = Vec::new();
        // Git's settings come first, because git is asked about the other files.
        let (settings, others): (Vec<_>, Vec<_>) =
            found.paths.iter().partition(|it| found.is_git_settings(it));
        for path in settings.into_iter().chain(others) {
            snapshot::each_file(path, &self.layout, &mut |file, item| {
                match self.take_back(file, &item, &found) {
                    Ok(change) => taken.extend(change),
                    Err(error) => {
                        taken.push(self.report(file, format!("it is still changed: {error}")))
                    }
                }
                true
            });
        }
        taken
    }

    /// For a command whose end nobody has waited for. This blocks.
    pub(super) fn check_if_due(&self) {
        if !self.is_checked.load(Ordering::Relaxed) {
            for change in self.check() {
                tracing::warn!(
                    "a command changed {}: {}",
                    change.file.display(),
                    change.outcome
                );
            }
        }
    }

    fn take_back(&self, file: &Path, now: &Item, found: &Found) -> io::Result<Option<TakenBack>> {
        let before = self.before.get(file);
        if before.is_some_and(|before| before.is_same(now)) {
            return Ok(None);
        }
        if self.granted.iter().any(|path| file.starts_with(path)) {
            if let Content::Bytes(bytes) = &now.content {
                protected::approve(file, bytes);
            }
            return Ok(None);
        }
        if self.is_innocent(file, now, found) {
            return Ok(None);
        }

        if found.is_git_settings(file)
            && let Content::Bytes(_) = now.content
            && let Some(keys) = git::take_back_settings(file, before.map_or(&[], Item::bytes))
        {
            let outcome = format!("{} is as it was", keys.join(", "));
            return Ok((!keys.is_empty()).then(|| self.report(file, outcome)));
        }

        let kept = self.place_to_keep(file);
        snapshot::set_aside(file, &kept)?;
        match before {
            Some(before) => before.restore(file)?,
            None => self.remove_empty_folders(file),
        }
        Ok(Some(self.report(
            file,
            format!("the new version is at {}", kept.display()),
        )))
    }

    /// Whether a file that differs from before is no doing of the command's, or does no harm.
    fn is_innocent(&self, file: &Path, now: &Item, found: &Found) -> bool {
        let is_new = self.before.get(file).is_none();
        if is_new && !self.before.is_whole && now.changed < self.began {
            return true;
        }
        let is_at_top = self.search.is_at_top(file);
        // The folder that holds it was moved or copied.
        if !is_at_top && self.before.has_twin(file, now) {
            return true;
        }
        // Through a second name, any later edit could change the file.
        let (Content::Bytes(bytes), 1) = (&now.content, now.links) else {
            return false;
        };
        if protected::is_approved(file, bytes) {
            return true;
        }
        if found.is_in_repository(file) {
            return git::is_pointer_of_worktree(file, bytes);
        }
        let trusts_index = if is_at_top {
            self.trust.index_at_top
        } else {
            self.trust.index_below
        };
        (trusts_index && git::is_as_staged(file, bytes))
            || (self.trust.any_object && git::is_stored(file, bytes))
    }

    fn place_to_keep(&self, file: &Path) -> PathBuf {
        let name = self.name_of(file);
        let mut place = match &self.keep_in {
            Some(folder) => folder.join(name.strip_prefix("/").unwrap_or(name)),
            None => file.to_owned(),
        };
        place.as_mut_os_string().push(SET_ASIDE_ENDING);
        place
    }

    /// An empty `.husky` would be read-only for the next command.
    fn remove_empty_folders(&self, file: &Path) {
        let is_protected = |folder: &&Path| protected::is_listed(self.name_of(folder));
        for folder in file.ancestors().skip(1).take_while(is_protected) {
            if folder.ends_with("hooks") || std::fs::remove_dir(folder).is_err() {
                break;
            }
        }
    }

    fn name_of<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.search.workspace).unwrap_or(file)
    }

    fn report(&self, file: &Path, outcome: String) -> TakenBack {
        TakenBack {
            file: self.name_of(file).to_owned(),
            outcome,
        }
    }
}

/// The paths of a command's access that are themselves protected. Leave to write to a folder is no
/// leave to change the protected files in it.
fn granted(sandbox: &Sandbox, unlisted: &[PathBuf]) -> Vec<PathBuf> {
    let is_protected = |path: &&PathBuf| {
        protected::is_listed(path.strip_prefix(&sandbox.workspace).unwrap_or(path))
            || unlisted.iter().any(|other| path.starts_with(other))
            || protected::listed()
                .any(|name| real_path(sandbox.workspace.join(name)).as_ref() == Some(*path))
    };
    let paths = sandbox.grant.writable.iter();
    let paths = paths.filter(|path| !sandbox.workspace.starts_with(path));
    paths.filter(is_protected).cloned().collect()
}

/// What is read-only whatever a search finds: the repository, or with git access only its hooks.
fn known_to_lock(layout: &Layout, sandbox: &Sandbox, repositories: &[PathBuf]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if sandbox.grant.git {
        paths.extend(repositories.iter().map(|folder| folder.join("hooks")));
        paths.extend(Some(sandbox.workspace.join(".git")).filter(|it| it.is_file()));
    } else {
        paths.extend(layout.paths(&View::Writable).map(|root| root.join(".git")));
        paths.extend_from_slice(repositories);
        paths.extend_from_slice(&sandbox.protected);
    }
    paths
}

/// What can be read-only of all that was found, without being in the way of ordinary work.
fn found_to_lock(sandbox: &Sandbox, search: &Search, found: &Found) -> Vec<PathBuf> {
    let paths = found.paths.iter().filter(|it| !found.is_in_repository(it));
    let (mut top, below): (Vec<_>, Vec<_>) = paths.cloned().partition(|it| search.is_at_top(it));
    if sandbox.grant.git && sandbox.checks_out {
        // A checkout must be able to bring the versions of another branch.
        top.retain(|path| SETTINGS_FOLDERS.iter().any(|name| path.ends_with(name)));
    } else if sandbox.is_job {
        // The user may edit these while a job runs, which a comparison would take back.
        top.extend(below.into_iter().take(MAX_MOUNTS_FOR_JOB));
    }
    top
}

/// Makes those of the paths read-only that exist and were not granted.
fn lock(layout: &mut Layout, workspace: &Path, paths: &[PathBuf], granted: &[PathBuf]) {
    for path in paths.iter().filter_map(real_path) {
        let is_open = workspace.starts_with(&path) || granted.iter().any(|it| path.starts_with(it));
        // Without a mount of its own, a granted file can be created and replaced. The comparison
        // still guards the rest of its folder.
        let holds_granted = granted.iter().any(|it| it.starts_with(&path));
        let is_repository = path.join("HEAD").exists();
        if layout.view_of(&path) != &View::Writable || is_open || (holds_granted && !is_repository)
        {
            continue;
        }
        if holds_granted {
            // The rest of a repository is not compared, so only the file's folder is opened.
            for file in granted.iter().filter(|it| it.starts_with(&path)) {
                let existing = file.ancestors().find(|it| it.exists() && *it != path);
                if let Some(existing) = existing.filter(|it| it.starts_with(&path)) {
                    layout.set(existing.to_owned(), View::Writable);
                }
            }
        }
        layout.set(path, View::ReadOnly);
    }
}
