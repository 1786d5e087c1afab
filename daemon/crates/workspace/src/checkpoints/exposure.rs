//! Finds what a call could destroy that no checkpoint holds.

use std::path::{Path, PathBuf};

use super::rules::{Rules, is_log};
use super::scan::{Scanner, Tree};
use super::version::Version;

/// With more unsaved files than this in a project, their ignored folders are named instead.
pub const MAX_UNSAVED_PATHS: usize = 100;

/// What undo could not bring back if a call changed it. The paths are absolute.
#[derive(Clone, Debug, Default)]
pub struct Exposure {
    /// Files and folders that the call names, and that are too large to save.
    pub targets: Vec<PathBuf>,
    /// Such files and folders in the project, for a call that can change anything.
    pub others: Vec<PathBuf>,
    /// Those of `others` that are too large even to list, so that a change in them is not noticed.
    pub unlisted: Vec<PathBuf>,
    /// Why the project is not scanned at all, as the start of a sentence.
    pub unscanned: Option<String>,
}

impl Exposure {
    pub(super) fn add_targets(&mut self, tree: &Tree) {
        self.targets.extend(unsaved(Path::new(""), tree));
    }

    pub(super) fn add_project(
        &mut self,
        scanner: &Scanner,
        tree: Option<&Tree>,
        rules: &mut Rules,
    ) {
        let Some(tree) = tree else {
            self.unscanned = Some(scanner.gap());
            return;
        };
        self.others = unsaved(&scanner.root, tree).collect();
        // A program that cannot write its log may not start.
        self.others.retain(|path| !is_log(path));
        let is_unlisted = |path: &&PathBuf| path.read_dir().is_ok();
        self.unlisted = self.others.iter().filter(is_unlisted).cloned().collect();

        if self.others.len() > MAX_UNSAVED_PATHS {
            for path in &mut self.others {
                while path.parent().is_some_and(|it| rules.ignores(it, true)) {
                    path.pop();
                }
            }
            self.others.sort();
            self.others.dedup();
        }
    }
}

fn unsaved(root: &Path, tree: &Tree) -> impl Iterator<Item = PathBuf> {
    let unsaved = tree.iter().filter(|(_, it)| it.version == Version::Unsaved);
    unsaved.map(move |(name, _)| root.join(name))
}
