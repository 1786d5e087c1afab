//! Lists files and saves their contents. A scan reads only the files that have changed since the
//! previous listing.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::rules::Rules;
use super::version::{Save, Version};
use super::walk::{Found, Walk};

/// How far a file's times may lag the clock, on a file system that keeps fractions of a second.
pub(super) const CLOCK_LAG: Duration = Duration::from_millis(20);
/// How far a file's times may lag the clock, on a file system that keeps whole seconds.
const COARSE_CLOCK_LAG: Duration = Duration::from_secs(2);

/// Scans one project, within the limits of its settings.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Scanner {
    pub(super) root: PathBuf,
    pub(super) home: PathBuf,
    /// The daemon's data folder, which is skipped if it lies inside the project.
    pub(super) excluded: PathBuf,
    /// No more files and folders than this are listed.
    pub(super) max_entries: usize,
    /// A larger file is listed but not saved.
    pub(super) max_file_bytes: u64,
    /// The most that one scan saves. See [`Pass`] for which files count.
    pub(super) max_total_bytes: u64,
}

/// When a scan takes place.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pass {
    /// The first of a turn, in which all files count towards the limit on bytes.
    First,
    /// Any other, in which only the changed files count.
    Later,
}

/// A listing by path. A project's paths are relative, and its root has the empty path.
pub(super) type Tree = BTreeMap<OsString, Entry>;

/// One path in a listing. Listings are stored field by field, so the order of fields is fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) version: Version,
    pub(super) stamp: Stamp,
    /// Whether the file was last written so long before the scan that any further write must change
    /// its stamp.
    settled: bool,
}

/// The metadata that changes whenever a file does. A folder that is entered has the default stamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) inode: u64,
    pub(super) size: u64,
    /// The `ctime`, in seconds and nanoseconds.
    changed: (i64, i64),
    /// The `mtime`, in seconds and nanoseconds.
    modified: (i64, i64),
}

impl Scanner {
    /// Lists the project as it is now, and passes the contents that `previous` lacks to `save`.
    /// Returns `None` if the project is too much to scan, for which [`Self::gap`] has the words.
    pub(super) fn scan(
        &self,
        pass: Pass,
        rules: &mut Rules,
        previous: &Tree,
        save: Save,
    ) -> Result<Option<Tree>> {
        if self.holds_home(&self.root) {
            return Ok(None);
        }
        let started = SystemTime::now();
        let was_skipped = |folder: &Path| {
            let entry = previous.get(folder.as_os_str());
            pass == Pass::Later && entry.is_some_and(|entry| !entry.version.is_restorable())
        };
        Walk::project(self, rules, was_skipped)
            .map(|found| self.read(found, pass, rules, previous, started, save))
            .transpose()
    }

    /// As [`Self::scan`], for the paths that a call names, wherever they are.
    pub(super) fn scan_targets(
        &self,
        targets: &BTreeSet<PathBuf>,
        pass: Pass,
        previous: &Tree,
        save: Save,
    ) -> Result<Tree> {
        let started = SystemTime::now();
        let mut outermost: Vec<&Path> = targets.iter().map(PathBuf::as_path).collect();
        outermost.dedup_by(|later, earlier| later.starts_with(*earlier));
        let rules = &mut Rules::new(&self.root);
        let found = Walk::targets(self, rules, &outermost);
        self.read(found, pass, rules, previous, started, save)
    }

    /// Says why the project is not scanned, as the start of a sentence.
    pub(super) fn gap(&self) -> String {
        let root = self.root.display();
        if self.holds_home(&self.root) {
            return format!("{root} holds your home folder");
        }
        let max = self.max_entries;
        format!("{root} has more than {max} files (checkpoints.max_files)")
    }

    /// Whether `folder` is the home folder or above it, and so is too much and too private to scan.
    pub(super) fn holds_home(&self, folder: &Path) -> bool {
        let home = self.home.canonicalize();
        folder.parent().is_none() || home.is_ok_and(|home| home.starts_with(folder))
    }

    /// Gives each entry that a walk found its version.
    fn read(
        &self,
        found: Vec<Found>,
        pass: Pass,
        rules: &mut Rules,
        previous: &Tree,
        started: SystemTime,
        save: Save,
    ) -> Result<Tree> {
        let mut room = Room {
            for_compiled: self.max_total_bytes / 2,
            for_others: self.max_total_bytes,
        };
        let mut entries = Vec::with_capacity(found.len());
        let mut unread = Vec::new();
        for found in found {
            let unchanged = previous.get(&found.name);
            let unchanged = unchanged.filter(|entry| entry.stamp == found.stamp);
            match (found.version, unchanged) {
                (Some(version), _) => {
                    let mut entry = Entry::bare(version);
                    entry.stamp = found.stamp;
                    entries.push((found.name, entry));
                }
                (None, Some(entry)) if entry.settled && entry.version.is_restorable() => {
                    if pass == Pass::First {
                        let path = self.root.join(&found.name);
                        let is_compiled = rules.has_compiled_name(&path)
                            || (entry.version.is_executable() && rules.is_program(&path));
                        let left = room.left(is_compiled);
                        *left = left.saturating_sub(found.stamp.size);
                    }
                    entries.push((found.name, entry.clone()));
                }
                (None, Some(entry)) if pass == Pass::Later && !entry.version.is_restorable() => {
                    entries.push((found.name, entry.clone()));
                }
                (None, _) => {
                    let path = self.root.join(&found.name);
                    let is_ignored = rules.ignores(&path, false);
                    let is_output = is_ignored && rules.lies_in_output(&path);
                    unread.push((is_ignored, is_output, found.stamp, found.name));
                }
            }
        }

        // The project's own files come first, and then the smallest, so that many fit in the limit.
        unread
            .sort_by_key(|(is_ignored, is_output, stamp, _)| (*is_ignored, *is_output, stamp.size));
        for (is_ignored, is_output, stamp, name) in unread {
            let path = self.root.join(&name);
            let Ok(metadata) = path.symlink_metadata() else {
                continue;
            };
            let is_compiled =
                is_ignored && (rules.has_compiled_name(&path) || rules.is_program(&path));
            let left = room.left(is_compiled);
            let is_too_large = stamp.size > self.max_file_bytes;
            let version = if !is_too_large && stamp.size <= *left {
                *left -= stamp.size;
                Version::capture(&path, &metadata, save)?
            } else if is_compiled || (is_output && !is_too_large) {
                // Unsaved files are kept read-only, which for output would stop the next build.
                Version::Rebuildable
            } else {
                Version::Unsaved
            };
            let entry = Entry {
                version,
                stamp,
                settled: stamp.is_settled(started),
            };
            entries.push((name, entry));
        }
        Ok(entries.into_iter().collect())
    }
}

/// How many more bytes a scan may save. Compiled files have room of their own, so that they never
/// crowd out a file that cannot be made again.
struct Room {
    for_compiled: u64,
    for_others: u64,
}

impl Room {
    fn left(&mut self, is_compiled: bool) -> &mut u64 {
        if is_compiled {
            &mut self.for_compiled
        } else {
            &mut self.for_others
        }
    }
}

impl Entry {
    /// Creates the entry of something that has no content to keep track of.
    pub(super) fn bare(version: Version) -> Self {
        Self {
            version,
            stamp: Stamp::default(),
            settled: false,
        }
    }
}

impl Stamp {
    pub(super) fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }

    /// Whether any write after `now` is sure to give the file another stamp.
    fn is_settled(self, now: SystemTime) -> bool {
        let (seconds, nanos) = self.changed;
        let lag = if nanos == 0 {
            COARSE_CLOCK_LAG
        } else {
            CLOCK_LAG
        };
        let changed = Duration::new(seconds.max(0) as u64, nanos as u32);
        now.duration_since(UNIX_EPOCH)
            .is_ok_and(|now| changed + lag < now)
    }
}

/// Returns when a file last changed, in milliseconds since 1970. No program can set this time.
pub(super) fn changed_at(file: &Metadata) -> i64 {
    file.ctime() * 1000 + file.ctime_nsec() / 1_000_000
}

/// Converts milliseconds since 1970.
pub(super) fn system_time(millis: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis.max(0) as u64)
}
