//! Finds the entries of a project, or of the paths that a call names, without reading any file.

use std::ffi::OsString;
use std::fs::{self, DirEntry, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::rules::{self, Rules};
use super::scan::{Scanner, Stamp};
use super::survey::{self, Skipped};
use super::version::{Version, has_no_link_above};
use crate::MAX_FILE_BYTES;
use crate::write::is_temporary;

/// A temporary file of the file tools that is older than this was left by a crash.
const MAX_TEMP_FILE_AGE: Duration = Duration::from_secs(60);
/// A scan of the project skips a folder of build output that has more entries than this.
const MAX_OUTPUT_ENTRIES: usize = 5_000;

/// One entry that a walk found.
pub(super) struct Found {
    /// The entry's name in a listing.
    pub(super) name: OsString,
    pub(super) stamp: Stamp,
    /// `None` for a file or a link, whose version depends on its content.
    pub(super) version: Option<Version>,
}

pub(super) struct Walk<'a> {
    scanner: &'a Scanner,
    rules: &'a mut Rules,
    region: Region,
    found: Vec<Found>,
    entries_left: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Region {
    /// A whole project, whose names are relative to its root.
    Project,
    /// A call's targets, whose names are absolute.
    Targets,
}

/// There were more entries than `checkpoints.max_files`.
struct TooMany;

impl<'a> Walk<'a> {
    /// Lists the project, or returns `None` if it has too many entries that git does not ignore. An
    /// ignored folder that does not fit, or that `was_skipped` is true for, is listed but not entered.
    pub(super) fn project(
        scanner: &'a Scanner,
        rules: &'a mut Rules,
        was_skipped: impl Fn(&Path) -> bool,
    ) -> Option<Vec<Found>> {
        let mut walk = Self::new(scanner, rules, Region::Project);
        let mut ignored = Vec::new();
        walk.add_folder(Path::new(""), Some(&mut ignored)).ok()?;
        let mut is_output =
            |folder: &PathBuf| walk.rules.lies_in_output(&scanner.root.join(folder));
        let mut ignored: Vec<_> = ignored.into_iter().map(|it| (is_output(&it), it)).collect();
        ignored.sort();
        for (is_output, folder) in ignored {
            if was_skipped(&folder) {
                walk.skip_folder(&folder);
            } else if is_output {
                walk.add_folder_within(&folder, MAX_OUTPUT_ENTRIES);
            } else {
                walk.add_folder_within(&folder, scanner.max_entries);
            }
        }
        Some(walk.found)
    }

    /// Lists absolute paths with all that is in them, and the folders above them.
    pub(super) fn targets(
        scanner: &'a Scanner,
        rules: &'a mut Rules,
        targets: &[&Path],
    ) -> Vec<Found> {
        let mut walk = Self::new(scanner, rules, Region::Targets);
        for target in targets {
            let is_real = |above: &&Path| above.canonicalize().is_ok_and(|real| real == *above);
            for above in target.ancestors().skip(1).skip_while(|it| !is_real(it)) {
                if above.is_dir() {
                    walk.add_bare(above, Version::Folder);
                }
            }
            if let Ok(metadata) = target.symlink_metadata()
                && (target.parent().is_none() || has_no_link_above(target))
            {
                walk.add_target(target, &metadata);
            }
        }
        if let [only] = targets {
            remove_abandoned_beside(only);
        }
        walk.found
    }

    fn new(scanner: &'a Scanner, rules: &'a mut Rules, region: Region) -> Self {
        Self {
            scanner,
            rules,
            region,
            found: Vec::new(),
            entries_left: scanner.max_entries,
        }
    }

    fn add_target(&mut self, path: &Path, metadata: &Metadata) {
        let is_folder = metadata.is_dir();
        // A file that a call names is saved even among build output, if that is cheap.
        let is_cheap = !is_folder && metadata.len() <= MAX_FILE_BYTES;
        let is_skipped = !is_cheap && self.rules.lies_in_rebuildable(path, is_folder);
        if is_skipped && is_folder {
            self.survey(path, Skipped::ToolsOwn);
        } else if is_skipped {
            self.found.push(survey::unsaved(path, Stamp::of(metadata)));
        } else if path == self.scanner.root.join(".git") {
            self.add_bare(path, Version::Ignored);
        } else if !is_folder {
            self.add_file(path.into(), metadata);
        } else if self.scanner.holds_home(path) {
            self.add_bare(path, Version::Unsaved);
        } else {
            self.add_folder_within(path, self.scanner.max_entries);
        }
    }

    /// Adds a folder, or skips it if it has more than `max_entries` or than there is room for.
    fn add_folder_within(&mut self, name: &Path, max_entries: usize) {
        let count = self.found.len();
        let entries_left = self.entries_left;
        let reserved = entries_left.saturating_sub(max_entries);
        self.entries_left -= reserved;
        if self.add_folder(name, None).is_ok() {
            self.entries_left += reserved;
        } else {
            self.found.truncate(count);
            self.entries_left = entries_left;
            self.skip_folder(name);
        }
    }

    fn skip_folder(&mut self, name: &Path) {
        let path = self.scanner.root.join(name);
        if self.rules.lies_in_rebuildable(&path, true) {
            self.survey(name, Skipped::ToolsOwn);
        } else if self.rules.lies_in_output(&path) {
            self.survey(name, Skipped::TooLarge);
        } else {
            self.add_bare(name, Version::Unsaved);
        }
    }

    fn survey(&mut self, name: &Path, why: Skipped) {
        self.found.extend(survey::of(&self.scanner.root, name, why));
    }

    /// Adds a folder with all that is in it. Given `ignored`, it puts the ignored folders there
    /// instead of entering them.
    fn add_folder(
        &mut self,
        start: &Path,
        mut ignored: Option<&mut Vec<PathBuf>>,
    ) -> Result<(), TooMany> {
        let root = &self.scanner.root;
        let mut folders = vec![start.to_owned()];
        while let Some(folder) = folders.pop() {
            self.count()?;
            let folder_path = root.join(&folder);
            let Ok(children) = fs::read_dir(&folder_path) else {
                self.skip_folder(&folder);
                continue;
            };
            let children = children.flatten().map(|child| (child.file_name(), child));
            let children: Vec<(OsString, DirEntry)> = children.collect();
            let names = children.iter().map(|(name, _)| name);
            if rules::is_tools_own(names) && folder_path != *root {
                self.survey(&folder, Skipped::ToolsOwn);
                continue;
            }

            self.add_bare(&folder, Version::Folder);
            // A call that removes a folder by name gets the repositories in it back too.
            let skips_history = self.region == Region::Project || folder_path == *root;
            for (file_name, child) in children {
                let Ok(metadata) = child.metadata() else {
                    continue;
                };
                let name = folder.join(&file_name);
                let path = child.path();
                if is_temporary(&file_name) {
                    remove_if_abandoned(&path, &metadata);
                } else if skips_history && rules::is_version_control(&file_name) {
                    self.add_bare(&name, Version::Ignored);
                } else if self.rules.is_rebuildable(&path, metadata.is_dir()) {
                    if ignored.is_none() {
                        self.count()?;
                    }
                    self.add_bare(&name, Version::Rebuildable);
                } else if !metadata.is_dir() {
                    // Object files beside their sources must not make a project too large to scan.
                    if ignored.is_none() || !self.rules.has_compiled_name(&path) {
                        self.count()?;
                    }
                    self.add_file(name.into(), &metadata);
                } else if path == self.scanner.excluded {
                    self.add_bare(&name, Version::Rebuildable);
                } else if let Some(ignored) = &mut ignored
                    && self.rules.ignores(&path, true)
                {
                    ignored.push(name);
                } else {
                    folders.push(name);
                }
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: OsString, metadata: &Metadata) {
        if metadata.is_file() || metadata.is_symlink() {
            self.found.push(Found {
                name,
                stamp: Stamp::of(metadata),
                version: None,
            });
        } else if metadata.file_type().is_char_device() && metadata.rdev() == 0 {
            // This is how a worktree's layer notes that a file of the checkout's was deleted.
            self.add_bare(Path::new(&name), Version::Unsaved);
        } else {
            self.add_bare(Path::new(&name), Version::Rebuildable);
        }
    }

    fn add_bare(&mut self, name: &Path, version: Version) {
        self.found.push(Found {
            name: name.into(),
            stamp: Stamp::default(),
            version: Some(version),
        });
    }

    fn count(&mut self) -> Result<(), TooMany> {
        self.entries_left = self.entries_left.checked_sub(1).ok_or(TooMany)?;
        Ok(())
    }
}

/// A turn that only uses the file tools scans no folder, but may follow a crash in one of them.
fn remove_abandoned_beside(path: &Path) {
    let siblings = path.parent().and_then(|folder| folder.read_dir().ok());
    for sibling in siblings.into_iter().flatten().flatten() {
        if is_temporary(&sibling.file_name())
            && let Ok(metadata) = sibling.metadata()
        {
            remove_if_abandoned(&sibling.path(), &metadata);
        }
    }
}

fn remove_if_abandoned(temp_file: &Path, metadata: &Metadata) {
    let age = metadata
        .modified()
        .ok()
        .and_then(|modified| modified.elapsed().ok());
    if age.is_some_and(|age| age > MAX_TEMP_FILE_AGE) {
        _ = fs::remove_file(temp_file);
    }
}
