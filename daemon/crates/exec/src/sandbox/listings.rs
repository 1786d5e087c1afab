//! Lists folders for walks that are repeated often. A folder is read again only if it has changed.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{FileType, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

/// Two changes that are this close may get the same time from the file system.
pub(super) const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The same, for a file system that keeps only whole seconds.
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

/// The listings of the walk under way, and of the one before it.
#[derive(Default)]
pub(super) struct Listings {
    earlier: HashMap<OsString, Arc<Listing>>,
    current: HashMap<OsString, Arc<Listing>>,
}

/// What a walk needs to know of one folder.
pub(super) struct Listing {
    pub(super) stamp: Stamp,
    /// The subfolders, without links to folders.
    pub(super) folders: Vec<OsString>,
    /// The entries that the walk looks for.
    pub(super) marked: Vec<OsString>,
    /// How many entries the folder has, or `None` if it cannot be read.
    pub(super) size: Option<usize>,
}

/// Tells whether a file, or the list of a folder's entries, has changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stamp {
    Missing,
    /// It changed so recently that a further change might not show.
    Unsettled,
    Settled {
        inode: u64,
        changed: SystemTime,
    },
}

impl Listings {
    /// Starts a new walk, and forgets the folders that the last one did not reach.
    pub(super) fn begin(&mut self) {
        self.earlier = std::mem::take(&mut self.current);
    }

    /// Lists a folder. Every call must give the same `is_marked`.
    pub(super) fn list(
        &mut self,
        folder: &Path,
        is_marked: impl Fn(&OsStr, FileType) -> bool,
    ) -> Arc<Listing> {
        let stamp = Stamp::of(folder);
        let (key, listing) = match self.earlier.remove_entry(folder.as_os_str()) {
            Some((key, listing)) if listing.stamp.matches(stamp) => (key, listing),
            _ => (
                folder.into(),
                Arc::new(Listing::read(folder, stamp, is_marked)),
            ),
        };
        self.current.insert(key, listing.clone());
        listing
    }
}

impl Listing {
    fn read(folder: &Path, stamp: Stamp, is_marked: impl Fn(&OsStr, FileType) -> bool) -> Self {
        let mut listing = Self {
            stamp,
            folders: Vec::new(),
            marked: Vec::new(),
            size: None,
        };
        let Ok(entries) = folder.read_dir() else {
            return listing;
        };
        let mut size = 0;
        for entry in entries.flatten() {
            size += 1;
            let name = entry.file_name();
            let Ok(kind) = entry.file_type() else {
                continue;
            };
            if is_marked(&name, kind) {
                listing.marked.push(name.clone());
            }
            if kind.is_dir() {
                listing.folders.push(name);
            }
        }
        listing.size = Some(size);
        listing
    }
}

impl Stamp {
    pub(super) fn of(path: &Path) -> Self {
        let Ok(metadata) = path.symlink_metadata() else {
            return Self::Missing;
        };
        let changed = changed_at(&metadata);
        let tick = if metadata.ctime_nsec() == 0 {
            COARSE_CLOCK_TICK
        } else {
            CLOCK_TICK
        };
        // Another machine's clock may be ahead of ours.
        let distance = changed.elapsed().unwrap_or_else(|ahead| ahead.duration());
        if distance < tick {
            return Self::Unsettled;
        }
        Self::Settled {
            inode: metadata.ino(),
            changed,
        }
    }

    /// Whether nothing can have changed between this stamp and a later one.
    pub(super) fn matches(self, later: Self) -> bool {
        self != Self::Unsettled && self == later
    }
}

/// When a file last changed in any way. Unlike the time of modification, no program can set this.
pub(super) fn changed_at(metadata: &Metadata) -> SystemTime {
    let seconds = u64::try_from(metadata.ctime()).unwrap_or(0);
    let nanoseconds = u32::try_from(metadata.ctime_nsec()).unwrap_or(0);
    UNIX_EPOCH + Duration::new(seconds, nanoseconds)
}

/// Whether `name` is in a list of names that are separated by white space.
pub(super) fn is_among(name: impl AsRef<OsStr>, list: &str) -> bool {
    let name = name.as_ref();
    list.split_ascii_whitespace()
        .any(|listed| name.eq_ignore_ascii_case(listed))
}

/// Keeps a value for each of the keys that were used last.
pub(super) struct Recent<K, V> {
    entries: Mutex<Vec<(K, Arc<Mutex<V>>)>>,
    capacity: usize,
}

impl<K: PartialEq, V: Default> Recent<K, V> {
    pub(super) const fn new(capacity: usize) -> Self {
        Self {
            entries: Mutex::new(Vec::new()),
            capacity,
        }
    }

    pub(super) fn get(&self, key: K) -> Arc<Mutex<V>> {
        let mut entries = self.entries.lock();
        let known = entries.iter().position(|(other, _)| *other == key);
        let value = known.map(|at| entries.remove(at).1).unwrap_or_default();
        entries.insert(0, (key, value.clone()));
        entries.truncate(self.capacity);
        value
    }
}
