//! Tells which of a project's entries git ignores, and which of them can be rebuilt.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::IncrementalIgnore;

use crate::ignored::{has_output_name, has_tool_name};
use crate::walk::walker;

/// Folders that are a tool's own even where git does not ignore them.
const TOOL_FOLDERS: [&str; 2] = ["__pycache__", "node_modules"];
/// Build tools and Python's virtual environments mark their folders with these files.
const TOOL_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"];
/// Further ignored entries that tools and editors keep for themselves.
const TOOL_STATE: [&str; 11] = [
    ".astro",
    ".direnv",
    ".docusaurus",
    ".expo",
    ".idea",
    ".stack-work",
    ".terraform",
    ".vs",
    "DerivedData",
    "Pods",
    "dist-newstyle",
];
const TOOL_STATE_EXTENSIONS: [&str; 3] = ["pid", "swo", "swp"];
const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

/// The ignore rules of one project. Each of its files is read once, on first use.
pub(super) struct Rules {
    root: PathBuf,
    matcher: Option<IncrementalIgnore>,
}

impl Rules {
    pub(super) fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            matcher: None,
        }
    }

    /// Whether git ignores an absolute path. Nothing outside the project is ignored.
    pub(super) fn ignores(&mut self, path: &Path, is_folder: bool) -> bool {
        let name = path.strip_prefix(&self.root).unwrap_or(Path::new(""));
        if name.as_os_str().is_empty() {
            return false;
        }
        if self.matcher.is_none() {
            // An `.ignore` file only hides files from searches.
            let mut builder = walker(&self.root, None);
            self.matcher = builder.ignore(false).build_matchers().pop();
        }
        let matcher = self.matcher.as_mut();
        matcher.is_some_and(|matcher| matcher.matched(name, is_folder).is_ignore())
    }

    /// Whether an entry's name and place show that it can be rebuilt.
    pub(super) fn is_rebuildable(&mut self, path: &Path, is_folder: bool) -> bool {
        let name = Path::new(path.file_name().unwrap_or_default());
        if is_one_of(&TOOL_FOLDERS, Some(name.as_os_str())) {
            return true;
        }
        if is_folder && has_tool_name(name) {
            return self.ignores(path, is_folder);
        }
        let looks_rebuildable = has_output_name(name)
            || (is_folder && is_one_of(&TOOL_STATE, name.file_name()))
            || is_one_of(&TOOL_STATE_EXTENSIONS, name.extension());
        // An ignored `build` holds output, but `build` in an ignored `data` holds data.
        looks_rebuildable
            && self.ignores(path, is_folder)
            && !path.parent().is_some_and(|above| self.ignores(above, true))
    }

    /// Whether an entry, or a folder above it, can be rebuilt.
    pub(super) fn lies_in_rebuildable(&mut self, path: &Path, is_folder: bool) -> bool {
        let root = self.root.clone();
        let mut entries = path.ancestors().take_while(|it| !root.starts_with(it));
        entries.any(|entry| {
            let is_marked = TOOL_MARKERS.iter().any(|it| entry.join(it).exists());
            is_marked || self.is_rebuildable(entry, is_folder || entry != path)
        })
    }
}

/// Whether a file of this name marks its folder as a tool's own.
pub(super) fn is_marker(name: &OsStr) -> bool {
    is_one_of(&TOOL_MARKERS, Some(name))
}

pub(super) fn is_version_control(name: &OsStr) -> bool {
    is_one_of(&VERSION_CONTROL, Some(name))
}

pub(super) fn is_log(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "log")
}

fn is_one_of(list: &[&str], name: Option<&OsStr>) -> bool {
    name.is_some_and(|name| list.iter().any(|listed| name == *listed))
}
