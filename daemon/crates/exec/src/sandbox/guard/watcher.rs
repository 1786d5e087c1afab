//! Has the kernel report changes to the entries of folders, so that they need not be searched again.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

use crate::sandbox::listings::is_among;
use crate::sandbox::mount_table::MountTable;

/// The file systems on which every change passes this machine's kernel.
const LOCAL_KINDS: &str = "bcachefs btrfs ext2 ext3 ext4 f2fs overlay tmpfs xfs zfs";
/// More reads than it takes to empty a full queue of events.
const MAX_READS: usize = 2_000;

const EVENTS: AddWatchFlags = AddWatchFlags::IN_CREATE
    .union(AddWatchFlags::IN_DELETE)
    .union(AddWatchFlags::IN_MOVE)
    .union(AddWatchFlags::IN_ATTRIB)
    .union(AddWatchFlags::IN_DELETE_SELF)
    .union(AddWatchFlags::IN_MOVE_SELF)
    .union(AddWatchFlags::IN_ONLYDIR);

/// The daemon takes at most a quarter of the user's watches, since editors and servers need them too.
static MAX_WATCHES: LazyLock<usize> = LazyLock::new(|| {
    let text = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches");
    let of_user = text.ok().and_then(|text| text.trim().parse::<usize>().ok());
    of_user.unwrap_or(0) / 4
});
static WATCHES: AtomicUsize = AtomicUsize::new(0);

/// Watches the folders of one walk after another.
pub(super) struct Watcher {
    inotify: Inotify,
    mounts: MountTable,
    folders: HashMap<WatchDescriptor, PathBuf>,
    /// The watches of the last walk that the one under way has not reached.
    earlier: HashMap<WatchDescriptor, PathBuf>,
}

/// What it means to a walk that an entry has come, gone or changed its mode.
pub(super) enum Effect {
    None,
    /// The folder that holds the entry must be listed again.
    Listing,
    /// The walk must be repeated.
    Walk,
}

impl Watcher {
    pub(super) fn open() -> Option<Self> {
        Some(Self {
            inotify: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?,
            mounts: MountTable::open(Path::new("/proc/self")).ok()?,
            folders: HashMap::new(),
            earlier: HashMap::new(),
        })
    }

    /// Starts a walk. Returns `None` if a change under one of its `roots` could go unreported.
    pub(super) fn begin(mut self, roots: &[PathBuf]) -> Option<Self> {
        let mounts = self.mounts.read().ok()?;
        for root in roots {
            let around = mounts.iter().filter(|it| root.starts_with(&it.point));
            let nearest = around.max_by_key(|it| it.point.as_os_str().len())?;
            let inside = mounts.iter().filter(|it| it.point.starts_with(root));
            let mut used = inside.chain([nearest]);
            if !used.all(|it| is_among(&it.kind, LOCAL_KINDS)) {
                return None;
            }
        }
        self.earlier = std::mem::take(&mut self.folders);
        Some(self)
    }

    /// Watches a folder, which must be read only afterwards. Returns `None` if it cannot.
    pub(super) fn add(mut self, folder: &Path) -> Option<Self> {
        let watch = match self.inotify.add_watch(folder, EVENTS) {
            Ok(watch) => watch,
            // There is nothing to list, and the folder above reports when that changes.
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => return Some(self),
            Err(_) => return None,
        };
        // An event names only one of the paths of a folder that is mounted twice.
        if self.folders.insert(watch, folder.to_owned()).is_some() {
            return None;
        }
        let is_new = self.earlier.remove(&watch).is_none();
        let is_too_many = is_new && WATCHES.fetch_add(1, Ordering::Relaxed) >= *MAX_WATCHES;
        (!is_too_many).then_some(self)
    }

    /// Ends a walk, and stops watching what it did not reach.
    pub(super) fn end(&mut self) {
        WATCHES.fetch_sub(self.earlier.len(), Ordering::Relaxed);
        for watch in std::mem::take(&mut self.earlier).into_keys() {
            _ = self.inotify.rm_watch(watch);
        }
    }

    /// The folders to list again for what has happened since the last call, or `None` if the walk
    /// must be repeated. `effect_of` gets an entry's name, and whether that entry is a folder.
    pub(super) fn changed_folders(
        &self,
        effect_of: impl Fn(&OsStr, bool) -> Effect,
    ) -> Option<BTreeSet<PathBuf>> {
        let mut changed = (!self.mounts.has_changed()).then(BTreeSet::new);
        for _ in 0..MAX_READS {
            let events = match self.inotify.read_events() {
                Ok(events) => events,
                Err(Errno::EAGAIN) => return changed,
                Err(_) => return None,
            };
            for event in events {
                // The remaining events are read only to empty the queue.
                let Some(folders) = &mut changed else {
                    break;
                };
                let effect = match &event.name {
                    Some(name) => effect_of(name, event.mask.contains(AddWatchFlags::IN_ISDIR)),
                    None if event.mask.contains(AddWatchFlags::IN_IGNORED) => Effect::None,
                    // A folder itself has changed, or the queue has overflowed.
                    None => Effect::Walk,
                };
                match effect {
                    Effect::None => {}
                    Effect::Listing => folders.extend(self.folders.get(&event.wd).cloned()),
                    Effect::Walk => changed = None,
                }
            }
        }
        None
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        WATCHES.fetch_sub(self.folders.len() + self.earlier.len(), Ordering::Relaxed);
    }
}
