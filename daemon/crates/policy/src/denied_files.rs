//! Finds the files of a project that deny rules cover at any depth, for a program whose single reads
//! and writes cannot be judged.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::FileType;
use std::path::PathBuf;

use agentd_protocol::permission::Ruling;
use ignore::WalkBuilder;

use super::Policy;
use super::path::{Purpose, ResolvedPath};

/// Each path becomes a mount.
const MAX_PATHS: usize = 1000;

/// Existing paths on the host. A folder stands for all that it holds.
#[derive(Default)]
pub struct DeniedFiles {
    pub unreadable: Vec<PathBuf>,
    pub unwritable: Vec<PathBuf>,
    /// There are more than the lists hold.
    pub is_cut: bool,
}

impl Policy {
    /// Searches the project, and only the top of each folder that git ignores. This blocks.
    pub fn denied_files(&self) -> DeniedFiles {
        let mut found = DeniedFiles::default();
        let places = self.places();
        if !places.has_restrictions() {
            return found;
        }
        let is_folder = |kind: Option<FileType>, name: &OsStr| {
            kind.is_some_and(|kind| kind.is_dir()) && name != ".git"
        };
        let walk = WalkBuilder::new(&self.root)
            .hidden(false)
            .filter_entry(move |it| is_folder(it.file_type(), it.file_name()))
            .build();
        // Folders are listed here, because the walk would leave out what is ignored, such as `.env`.
        let mut folders = BTreeSet::from([self.root.clone()]);
        for listing in walk.flatten().filter_map(|it| it.path().read_dir().ok()) {
            let entries = listing.flatten();
            let inner = entries.filter(|it| is_folder(it.file_type().ok(), &it.file_name()));
            folders.extend(inner.map(|it| it.path()));
        }
        let listings = folders.iter().filter_map(|it| it.read_dir().ok());
        for entry in listings.flatten().flatten() {
            let path = entry.path();
            let file = ResolvedPath::without_links(&path);
            let denies = |purpose| {
                let rule = places.restriction(purpose, &file);
                rule.is_some_and(|rule| rule.ruling == Ruling::Deny)
            };
            let list = if denies(Purpose::Read) {
                &mut found.unreadable
            } else if denies(Purpose::Write) {
                &mut found.unwritable
            } else {
                continue;
            };
            if list.iter().any(|folder| path.starts_with(folder)) {
                continue;
            }
            if list.len() == MAX_PATHS {
                found.is_cut = true;
                break;
            }
            list.push(path);
        }
        found
    }
}
