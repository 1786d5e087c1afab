//! Works out what changed between two listings.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;

use super::record::{Delta, Deltas};
use super::rules::{Rules, is_log};
use super::scan::{CLOCK_LAG, Entry, Stamp, Tree, system_time};
use super::version::{Save, Version};

/// Two listings of the same paths.
pub(super) struct Comparison<'a> {
    pub(super) root: &'a Path,
    pub(super) before: &'a Tree,
    /// It is `None` if the project has grown too large to be listed again.
    pub(super) after: Option<&'a Tree>,
    /// When the call began that made the changes, in milliseconds since 1970.
    pub(super) began: i64,
}

impl Comparison<'_> {
    /// Returns the changes. `save` stores any content that the listings do not cover.
    pub(super) fn deltas(&self, save: Save) -> Result<Deltas> {
        let mut deltas = Deltas::new();
        if self.after != Some(self.before) {
            self.add_changed_and_removed(&mut deltas, save)?;
            self.add_created(&mut deltas);
        }
        Ok(deltas)
    }

    /// Whether all that happened at `path` is that an ignored log began or grew. That is a side
    /// effect of running a program, and it goes on after the turn.
    pub(super) fn is_logging(&self, path: &Path, rules: &mut Rules) -> bool {
        if !is_log(path) {
            return false;
        }
        let name = path.strip_prefix(self.root).unwrap_or(path).as_os_str();
        let size = |tree: &Tree| tree.get(name).map(|entry| entry.stamp.size);
        self.after.and_then(size) > size(self.before)
            && rules.ignores(path, false)
            && self.before.get(name).is_none_or(|old| starts_as(path, old))
    }

    /// Adds the entries of the first listing that now differ.
    fn add_changed_and_removed(&self, deltas: &mut Deltas, save: Save) -> Result<()> {
        for (name, old) in self.before {
            let new = self.after.and_then(|after| after.get(name));
            if new.is_some_and(|new| is_unchanged(old, new)) {
                continue;
            }

            let path = self.root.join(name);
            if old.version == Version::Rebuildable {
                let after = self.fate_of_rebuildable(Path::new(name), old, new);
                let change = |after| (path, Delta::scanned(Version::Rebuildable, after));
                deltas.extend(after.map(change));
                continue;
            }
            let after = match new {
                Some(new) if !is_skipped(&new.version) => new.version.clone(),
                // It was not saved and is still there, so nothing shows a change.
                _ if !old.version.is_restorable() && path.symlink_metadata().is_ok() => continue,
                // It is gone, or it has become part of what scans skip.
                _ => Version::observe(&path, save)?,
            };
            // Two unsaved versions are equal even when their contents differ.
            if after != old.version || !after.is_restorable() {
                deltas.insert(path, Delta::scanned(old.version.clone(), after));
            }
        }
        Ok(())
    }

    /// Returns what has become of an entry that scans do not save, if it is known to have changed.
    fn fate_of_rebuildable(
        &self,
        name: &Path,
        old: &Entry,
        new: Option<&Entry>,
    ) -> Option<Version> {
        if let Some(new) = new {
            let has_stamps = old.stamp != Stamp::default() && new.stamp != Stamp::default();
            return has_stamps.then(|| new.version.clone());
        }
        let is_gone = |name: &Path| self.root.join(name).symlink_metadata().is_err();
        // A build folder that is gone stands for all that was in it.
        let went_with_folder = name.parent().is_some_and(|folder| {
            let entry = self.before.get(folder.as_os_str());
            entry.is_some_and(|it| it.version == Version::Rebuildable) && is_gone(folder)
        });
        (is_gone(name) && !went_with_folder).then_some(Version::Absent)
    }

    /// Adds the entries that only the second listing has.
    fn add_created(&self, deltas: &mut Deltas) {
        let Some(after) = self.after else {
            return;
        };
        let saved_inodes: HashSet<u64> = self
            .before
            .values()
            .filter(|entry| entry.version.is_restorable())
            .map(|entry| entry.stamp.inode)
            .collect();
        let earliest_birth = system_time(self.began) - CLOCK_LAG;

        for (name, new) in after {
            if self.before.contains_key(name)
                || new.version == Version::Ignored
                || !self.was_absent(Path::new(name))
            {
                continue;
            }
            // Undo must not delete a file that was moved here from a place that is not saved.
            let path = self.root.join(name);
            let was_moved_in =
                !saved_inodes.contains(&new.stamp.inode) && is_older_file(&path, earliest_birth);
            let before = if was_moved_in {
                Version::Unsaved
            } else {
                Version::Absent
            };
            deltas.insert(path, Delta::scanned(before, new.version.clone()));
        }
    }

    /// For a name that the first listing lacks, tells whether that scan saw nothing there, as
    /// opposed to not looking there.
    fn was_absent(&self, name: &Path) -> bool {
        let nearest = name
            .ancestors()
            .find_map(|name| self.before.get(name.as_os_str()));
        nearest.is_some_and(|entry| entry.version.is_restorable())
    }
}

/// Compares two entries by content if both were saved, and otherwise by their stamps.
fn is_unchanged(old: &Entry, new: &Entry) -> bool {
    if old.version.is_restorable() && new.version.is_restorable() {
        old.version == new.version
    } else {
        old.stamp == new.stamp
    }
}

/// Whether a file still starts with its old content, or is too large for that to be known.
fn starts_as(path: &Path, old: &Entry) -> bool {
    let Version::File { hash, .. } = &old.version else {
        return true;
    };
    let mut start = Vec::new();
    if let Ok(file) = crate::read::open(path) {
        _ = file.take(old.stamp.size).read_to_end(&mut start);
    }
    crate::hash(&start) == *hash
}

fn is_skipped(version: &Version) -> bool {
    matches!(version, Version::Ignored | Version::Rebuildable)
}

/// Whether `path` is a file or a link that was created before `time`.
fn is_older_file(path: &Path, time: SystemTime) -> bool {
    let Ok(metadata) = path.symlink_metadata() else {
        return false;
    };
    !metadata.is_dir() && metadata.created().is_ok_and(|created| created < time)
}
