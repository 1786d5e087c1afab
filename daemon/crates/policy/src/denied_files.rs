//! Finds the files of a project that deny rules cover at any depth, for a program whose single reads
//! and writes cannot be judged.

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
    /// Searches the project, but not inside the folders that git ignores. This blocks.
    pub fn denied_files(&self) -> DeniedFiles {
        let mut found = DeniedFiles::default();
        let places = self.places();
        if !places.has_restrictions() {
            return found;
        }
        let folders = WalkBuilder::new(&self.root)
            .hidden(false)
            .filter_entry(|it| {
                it.file_type().is_some_and(|it| it.is_dir()) && it.file_name() != ".git"
            })
            .build();
        // A folder is listed here, because the walk would leave out ignored files such as `.env`.
        let listings = folders.flatten().filter_map(|it| it.path().read_dir().ok());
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
