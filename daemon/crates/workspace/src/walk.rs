//! Walks the files that belong to a project. It leaves out what is ignored, the folders of version
//! control, and tools' caches and dependencies.

use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};

/// The names of entries that belong to version control or to a tool.
pub(crate) const FOREIGN_NAMES: &[&str] =
    &[".git", ".hg", ".jj", ".svn", "__pycache__", "node_modules"];
/// Build tools and Python's virtual environments mark their folders with these files.
pub(crate) const FOREIGN_MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];

/// Prepares a walk of `start` that follows no link and never enters `excluded`. `start` itself is
/// always visited.
pub(crate) fn walker(start: &Path, excluded: Option<PathBuf>) -> WalkBuilder {
    // A .gitignore also counts outside a repository, but there one above `start` belongs to another
    // project.
    let in_repository = start.ancestors().any(|folder| folder.join(".git").exists());
    let mut builder = WalkBuilder::new(start);
    builder
        .hidden(false)
        .require_git(in_repository)
        .parents(in_repository)
        .current_dir(start)
        .filter_entry(move |entry| !is_foreign(entry) && excluded.as_deref() != Some(entry.path()));
    builder
}

/// Whether an entry belongs to version control or to a tool, and not to the project.
pub fn is_foreign(entry: &DirEntry) -> bool {
    if FOREIGN_NAMES.iter().any(|name| entry.file_name() == *name) {
        return true;
    }
    let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
    is_folder
        && FOREIGN_MARKERS
            .iter()
            .any(|marker| entry.path().join(marker).exists())
}
