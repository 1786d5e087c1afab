//! Keeps a command from changing the files that later run outside the sandbox (`protected.rs`).
//!
//! Those at the top of a writable folder are mounted read-only. A mount cannot guard a file that does
//! not exist yet, and it would stop git from saving its settings and `rm -r` from removing a
//! subfolder. So all the others are compared when the command has ended, and changes are taken back.
//! A job's are also compared while it runs (`running.rs`).

mod git;
mod locks;
mod record;
mod running;
mod search;
mod sleep;
mod snapshot;
mod tree;
mod unattended;
mod upkeep;
mod versions;
mod watcher;

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::locks::{found_to_lock, granted, known_to_lock, lock};
use self::record::Record;
pub use self::record::approve;
use self::running::Sightings;
use self::search::{Found, Search};
use self::snapshot::{Content, Item, Snapshot};
pub(super) use self::unattended::{check_recorded, still_set_aside};
pub(super) use self::upkeep::Mounts;
use super::layout::{Layout, View};
use super::listings::{CLOCK_TICK, Recent};
use crate::repository::git_folders;
use crate::{Sandbox, TakenBack, protected};

/// What is added to the name of a version that was taken back.
const SET_ASIDE_ENDING: &str = ".unapproved";
/// The subfolders of the guards' folder, for running commands and for what was taken back.
const RECORDS_FOLDER: &str = "running";
const VERSIONS_FOLDER: &str = "unapproved";

/// A lock for each workspace. Of two checks at once, one would set aside what the other put back.
static CHECKS: Recent<PathBuf, ()> = Recent::new(64);

/// The protected files that one command could change, as they were when it started.
#[derive(Serialize, Deserialize)]
pub(crate) struct Guard {
    search: Search,
    /// The command's layout, which tells what it can write.
    layout: Layout,
    /// The protected paths that the command was given by name.
    granted: Vec<PathBuf>,
    before: Snapshot,
    began: SystemTime,
    trust: Trust,
    /// The guards' folder in the daemon's data.
    folder: PathBuf,
    /// Whether a version that is taken back stays beside its place. A job runs for long, so what
    /// appears in the user's checkout meanwhile may well be the user's.
    keeps_beside: bool,
    /// When the command had surely ended, if that was long before the check.
    #[serde(skip)]
    ended_by: Option<SystemTime>,
    #[serde(skip)]
    record: Arc<Record>,
    #[serde(skip)]
    is_checked: AtomicBool,
    #[serde(skip)]
    sightings: Mutex<Sightings>,
    /// `None` for a command without mounts of its own.
    #[serde(skip)]
    pub(super) mounts: Option<Mounts>,
}

/// How far git may vouch for a changed file. It cannot if the command could also stage that file.
#[derive(Serialize, Deserialize)]
struct Trust {
    index_at_top: bool,
    index_below: bool,
    /// A stash or a merge writes files that are in the repository but not in the index.
    any_object: bool,
}

impl Guard {
    /// Makes protected files read-only in the layout if there will be mounts, and notes the state of
    /// those that stay writable. `unlisted` is what is protected although its name is not listed.
    pub(super) fn begin(
        layout: &mut Layout,
        has_mounts: bool,
        sandbox: &Sandbox,
        mut unlisted: Vec<PathBuf>,
        folder: PathBuf,
    ) -> Self {
        let record = Record::create(&folder.join(RECORDS_FOLDER));
        let began = SystemTime::now() - CLOCK_TICK;
        let workspace = &sandbox.workspace;
        // A submodule's repository is among these, and is searched as a repository.
        unlisted.extend(
            sandbox
                .protected
                .iter()
                .filter(|it| !it.ends_with(".git"))
                .cloned(),
        );
        let granted = granted(sandbox, &unlisted);
        record.claims.lock().clone_from(&granted);
        if !sandbox.is_job {
            record.claims.lock().push(workspace.clone());
        }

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
        let guard = Self {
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
            folder,
            keeps_beside: sandbox.is_job && sandbox.worktree.is_none(),
            ended_by: None,
            record,
            is_checked: AtomicBool::new(false),
            sightings: Mutex::default(),
            mounts: None,
        };
        guard.record.save(&guard);
        guard
    }

    /// Takes back what the command has changed. This blocks.
    pub(crate) fn check(&self) -> Vec<TakenBack> {
        let mut sightings = self.sightings.lock();
        self.is_checked.store(true, Ordering::Relaxed);
        let mut taken = std::mem::take(&mut sightings.unreported);
        taken.extend(self.check_files(&mut |_, _| true));
        self.record.claims.lock().clear();
        taken
    }

    /// Judges each changed file for which `is_due` returns true.
    fn check_files(&self, is_due: &mut dyn FnMut(&Path, &Item) -> bool) -> Vec<TakenBack> {
        let checks = CHECKS.get(self.search.workspace.clone());
        let _alone = checks.lock();
        let mut layout = Cow::Borrowed(&self.layout);
        for path in self.record.lifted() {
            layout.to_mut().set(path, View::Writable);
        }

        let found = self.search.run(&layout);
        let mut taken = Vec::new();
        // Git's settings come first, because git is asked about the other files.
        let (settings, others): (Vec<_>, Vec<_>) =
            found.paths.iter().partition(|it| found.is_git_settings(it));
        for path in settings.into_iter().chain(others) {
            snapshot::each_file(path, &layout, &mut |file, item| {
                let before = self.before.get(file);
                if before.is_some_and(|before| before.is_same(&item)) || !is_due(file, &item) {
                    return true;
                }
                match self.take_back(file, &item, &found) {
                    Ok(change) => taken.extend(change),
                    Err(error) => taken.push(TakenBack {
                        error: Some(error.to_string()),
                        ..self.report(file, None)
                    }),
                }
                true
            });
        }
        for kept in taken.iter().filter_map(|change| change.kept.as_ref()) {
            versions::add(&self.folder, kept);
        }
        taken
    }

    fn take_back(&self, file: &Path, now: &Item, found: &Found) -> io::Result<Option<TakenBack>> {
        let before = self.before.get(file);
        if self.granted.iter().any(|path| file.starts_with(path)) {
            if let Content::Bytes(bytes) = &now.content {
                approve(file, bytes);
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
            if keys.is_empty() {
                return Ok(None);
            }
            approve(file, &std::fs::read(file)?);
            let mut places = self.places_to_keep(file, now).into_iter();
            let kept = places.find(|place| now.restore(place).is_ok());
            return Ok(Some(TakenBack {
                settings: keys,
                ..self.report(file, kept)
            }));
        }

        let kept = snapshot::set_aside(file, self.places_to_keep(file, now))?;
        match before {
            Some(before) => {
                before.restore(file)?;
                // Another command may have begun while the file was changed.
                approve(file, before.bytes());
            }
            None => self.remove_empty_folders(file),
        }
        Ok(Some(self.report(file, Some(kept))))
    }

    /// Whether a file that differs from before is no doing of the command's, or does no harm.
    fn is_innocent(&self, file: &Path, now: &Item, found: &Found) -> bool {
        if self.ended_by.is_some_and(|ended| now.changed > ended) {
            return true;
        }
        if self.record.is_excused(file, now.changed) {
            return true;
        }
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
        if self.record.is_approved(file, bytes) {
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

    /// Where a version may be kept without replacing another, the best place first.
    fn places_to_keep(&self, file: &Path, version: &Item) -> Vec<PathBuf> {
        let name = self.name_of(file);
        let folder = self.folder.join(VERSIONS_FOLDER).join(version.digest());
        let mut apart = folder.join(name.strip_prefix("/").unwrap_or(name));
        apart.as_mut_os_string().push(SET_ASIDE_ENDING);
        let mut beside = file.to_owned();
        beside.as_mut_os_string().push(SET_ASIDE_ENDING);

        if beside.symlink_metadata().is_ok() {
            vec![apart]
        } else if self.keeps_beside {
            vec![beside, apart]
        } else {
            vec![apart, beside]
        }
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

    fn report(&self, file: &Path, kept: Option<PathBuf>) -> TakenBack {
        TakenBack {
            file: self.name_of(file).to_owned(),
            settings: Vec::new(),
            kept,
            error: None,
        }
    }
}
