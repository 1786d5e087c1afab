//! Collects the operating system's reports of changed files in one worktree.
//!
//! Reports arrive late, but a query must see every change made before it. So the watcher writes a
//! marker file and waits for that file's report. Reports come in order, so by then all earlier
//! changes have been reported too.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashSet;
use tokio::sync::Notify;

use crate::file_system::is_shared;
use crate::words::is_listed;

/// Past this many changed paths, listing the whole tree again is quicker than following them.
const MAX_PATHS: usize = 2000;
/// How long to wait for a marker's report before assuming that anything may have changed.
const MARKER_TIMEOUT: Duration = Duration::from_secs(2);
/// The names of files that decide whether other files are indexed.
const RULE_FILES: &str = ".gitignore .ignore CACHEDIR.TAG pyvenv.cfg";
/// The folder of git's `exclude` file, which is one more ignore file.
const EXCLUDE_FOLDER: &str = ".git/info";
/// Linux's inotify needs a watch for each folder, so ignored folders cost nothing. Other systems
/// watch a whole tree at once.
const WATCH_EACH_FOLDER: bool = cfg!(target_os = "linux");

/// Watches one worktree.
pub(crate) struct Watcher {
    system: RecommendedWatcher,
    inbox: Arc<Inbox>,
    /// The number of the last marker that was written. The number is the marker's file name.
    last_marker: u64,
}

/// What has changed since the changes were last taken.
#[derive(Default)]
pub(crate) struct Changes {
    /// The changed files and folders, as paths from the root.
    pub(crate) paths: FxHashSet<String>,
    /// Set when anything may have changed: reports were lost, or the ignore rules changed.
    pub(crate) everything: bool,
}

/// Receives reports on the system watcher's thread, and holds them until they are taken.
struct Inbox {
    root: PathBuf,
    /// The folder for marker files, which is in the daemon's cache.
    markers: PathBuf,
    reports: Mutex<Reports>,
    report_arrived: Condvar,
    on_change: Arc<Notify>,
}

#[derive(Default)]
struct Reports {
    changes: Changes,
    /// The number of the last marker that was reported.
    last_marker: u64,
}

impl Watcher {
    /// Starts a watcher that notifies `on_change` of each change. Folders must then be added.
    pub(crate) fn new(root: &Path, markers: &Path, on_change: Arc<Notify>) -> notify::Result<Self> {
        fs::create_dir_all(markers)?;
        let inbox = Arc::new(Inbox {
            root: root.to_owned(),
            markers: markers.canonicalize()?,
            reports: Mutex::default(),
            report_arrived: Condvar::new(),
            on_change,
        });

        let receiver = Arc::clone(&inbox);
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let mut system = RecommendedWatcher::new(move |event| receiver.receive(event), config)?;
        system.watch(&inbox.markers, RecursiveMode::NonRecursive)?;
        if WATCH_EACH_FOLDER {
            // The folder exists only in a repository's main checkout.
            let exclude_folder = root.join(EXCLUDE_FOLDER);
            system
                .watch(&exclude_folder, RecursiveMode::NonRecursive)
                .ok();
        } else {
            system.watch(root, RecursiveMode::Recursive)?;
        }

        Ok(Self {
            system,
            inbox,
            last_marker: 0,
        })
    }

    /// Watches a folder. This fails at the system's limit on watches, and where changes may go
    /// unreported. A folder that is gone or unreadable needs no watch.
    pub(crate) fn add(&mut self, folder: &str) -> notify::Result<()> {
        if !WATCH_EACH_FOLDER {
            return Ok(());
        }
        let path = self.absolute(folder);
        if is_shared(&path) {
            return Err(notify::Error::generic(
                "the folder is on a network file system",
            ));
        }
        match self.system.watch(&path, RecursiveMode::NonRecursive) {
            Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) fn remove(&mut self, folder: &str) {
        self.system.unwatch(&self.absolute(folder)).ok();
    }

    /// Takes every change that was made before this call. Blocks until they have been reported.
    pub(crate) fn take_changes(&mut self) -> Changes {
        self.last_marker += 1;
        let marker = self.inbox.markers.join(self.last_marker.to_string());
        let marked = fs::write(&marker, "").and_then(|()| fs::remove_file(&marker));

        let mut reports = self.inbox.reports.lock();
        if marked.is_ok() {
            let is_behind = |reports: &mut Reports| {
                !reports.changes.everything && reports.last_marker < self.last_marker
            };
            let arrived = &self.inbox.report_arrived;
            let wait = arrived.wait_while_for(&mut reports, is_behind, MARKER_TIMEOUT);
            reports.changes.everything |= wait.timed_out();
        } else {
            reports.changes.everything = true;
        }
        std::mem::take(&mut reports.changes)
    }

    fn absolute(&self, folder: &str) -> PathBuf {
        // Joining the root's empty name leaves a trailing slash, which `components` drops.
        self.inbox.root.join(folder).components().collect()
    }
}

impl Inbox {
    fn receive(&self, event: notify::Result<Event>) {
        let mut reports = self.reports.lock();
        match event {
            Ok(event) if !event.need_rescan() => {
                for path in &event.paths {
                    self.record(&mut reports, path);
                }
            }
            _ => reports.changes.everything = true,
        }
        self.report_arrived.notify_all();
    }

    /// Records the report of one path, which is either a marker or a change in the tree.
    fn record(&self, reports: &mut Reports, path: &Path) {
        let name = path.file_name().and_then(|name| name.to_str());
        let name = name.unwrap_or_default();
        if path.starts_with(&self.markers) {
            reports.last_marker = reports.last_marker.max(name.parse().unwrap_or(0));
            return;
        }
        let Some(path) = path.strip_prefix(&self.root).ok().and_then(Path::to_str) else {
            return;
        };

        let changes = &mut reports.changes;
        let is_root = path.is_empty();
        let is_rule = path.starts_with(EXCLUDE_FOLDER) || is_listed(RULE_FILES, name);
        changes.everything |= is_root || is_rule || changes.paths.len() >= MAX_PATHS;
        if !changes.everything {
            changes.paths.insert(path.to_owned());
        }
        self.on_change.notify_one();
    }
}

impl Changes {
    pub(crate) fn everything() -> Self {
        Self {
            paths: FxHashSet::default(),
            everything: true,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.everything && self.paths.is_empty()
    }
}
