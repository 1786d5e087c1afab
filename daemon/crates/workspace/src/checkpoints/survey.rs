//! Lists the top of a build folder that scans do not enter. That saves the data and the notes there,
//! and lets undo name what else a command has destroyed.

use std::collections::VecDeque;
use std::fs::{DirEntry, Metadata};
use std::path::{Path, PathBuf};

use super::rules::{is_data, is_marker};
use super::scan::Stamp;
use super::version::Version;
use super::walk::Found;
use crate::ignored::{has_output_folder_name, is_listed};

/// How many entries of one build folder are listed.
const MAX_ENTRIES: usize = 500;
/// Further down in a tool's own folder, each build deletes something.
const MAX_DEPTH_IN_TOOLS_FOLDER: usize = 2;
const NOTE_EXTENSIONS: &str = "md txt";

/// Why a scan does not enter a folder.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Skipped {
    /// A tool has marked it as its own, and overwrites what is there whenever a script runs the tool.
    ToolsOwn,
    TooLarge,
}

/// Lists the folder `name` under `root`, and what is nearest to its top if it is a build folder.
pub(super) fn of(root: &Path, name: &Path, why: Skipped) -> Vec<Found> {
    if !has_output_folder_name(name) && !root.join(name).join("CMakeCache.txt").exists() {
        return vec![unsaved(name, Stamp::default())];
    }
    let stamp_of = |metadata: &Metadata| match why {
        Skipped::ToolsOwn => Stamp::default(),
        Skipped::TooLarge => Stamp::of(metadata),
    };

    let mut found = Vec::new();
    let mut room = MAX_ENTRIES;
    let mut folders: VecDeque<(PathBuf, usize)> = VecDeque::from([(name.to_owned(), 0)]);
    while let Some((folder, depth)) = folders.pop_front() {
        let path = root.join(&folder);
        let may_enter = why == Skipped::TooLarge || depth < MAX_DEPTH_IN_TOOLS_FOLDER;
        let Some(children) = may_enter.then(|| children(&path, room)).flatten() else {
            // The folder's own time shows whether an entry came or went.
            let stamp = path.symlink_metadata().map(|it| stamp_of(&it));
            found.push(unsaved(&folder, stamp.unwrap_or_default()));
            // Reading a large folder in vain takes time too.
            if may_enter {
                room /= 2;
            }
            continue;
        };
        room -= children.len();
        found.push(unsaved(&folder, Stamp::default()));

        for child in children {
            let Ok(metadata) = child.metadata() else {
                continue;
            };
            let file_name = child.file_name();
            let name = folder.join(&file_name);
            let is_note = depth == 0
                && is_listed(NOTE_EXTENSIONS, name.extension())
                && !is_marker(&file_name);
            if metadata.is_dir() {
                folders.push_back((name, depth + 1));
            } else if metadata.is_file() && (is_data(&name) || is_note) {
                found.push(Found {
                    name: name.into(),
                    stamp: Stamp::of(&metadata),
                    version: None,
                });
            } else {
                found.push(unsaved(&name, stamp_of(&metadata)));
            }
        }
    }
    found
}

/// Returns a folder's entries, unless it has more than `max`.
fn children(folder: &Path, max: usize) -> Option<Vec<DirEntry>> {
    let entries = folder.read_dir().ok()?.flatten();
    let children: Vec<DirEntry> = entries.take(max + 1).collect();
    (children.len() <= max).then_some(children)
}

/// An entry whose deletion is noticed, as is any other change unless the stamp is the default.
pub(super) fn unsaved(name: &Path, stamp: Stamp) -> Found {
    Found {
        name: name.into(),
        stamp,
        version: Some(Version::Rebuildable),
    }
}
