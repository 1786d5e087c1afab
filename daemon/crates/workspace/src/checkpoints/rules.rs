//! Tells which of a project's entries git ignores, and which of them can be rebuilt.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ignore::IncrementalIgnore;

use crate::ignored::{
    has_output_folder_name, has_output_name, has_tool_name, is_compiled_program, is_listed,
};
use crate::walk::walker;

/// Folders that are a tool's own even where git does not ignore them.
const TOOL_FOLDERS: [&str; 2] = ["__pycache__", "node_modules"];
/// Build tools and Python's virtual environments mark their folders with these files.
const TOOL_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"];
/// A folder with one of these, or with a Python file, holds sources in spite of a marker.
const MANIFESTS: [&str; 2] = ["CMakeLists.txt", "pyproject.toml"];
/// Files that are data even in a folder of build output.
const DATA_EXTENSIONS: &str = "ckpt csv db docx duckdb gguf h5 ipynb jsonl npy npz parquet pkl pt \
                               pth safetensors sqlite sqlite3 tsv xlsx";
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
/// Caches without the word in their name, and what a program keeps only while it runs.
const CACHE_NAMES: &str = ".DS_Store .coverage .hypothesis .nyc_output .turbo .vite";
const CACHE_EXTENSIONS: &str = "gcda gcno log pid profraw sock swo swp tsbuildinfo";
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
        if is_folder && has_output_folder_name(name) {
            return false;
        }
        let looks_rebuildable = (has_output_name(name) && (is_folder || is_cache(name)))
            || (is_folder && is_one_of(&TOOL_STATE, name.file_name()))
            || is_one_of(&TOOL_STATE_EXTENSIONS, name.extension());
        looks_rebuildable && self.is_ignored_outside_data(path, is_folder)
    }

    /// Whether a file is ignored, and named like a library, an object file, a lock file or a report.
    pub(super) fn has_compiled_name(&mut self, path: &Path) -> bool {
        let name = Path::new(path.file_name().unwrap_or_default());
        has_output_name(name) && !is_cache(name) && self.is_ignored_outside_data(path, false)
    }

    /// Whether a file is ignored, and is a compiled program now.
    pub(super) fn is_program(&mut self, path: &Path) -> bool {
        let is_executable = |file: Metadata| file.is_file() && file.mode() & 0o100 != 0;
        self.ignores(path, false)
            && path.symlink_metadata().is_ok_and(is_executable)
            && is_compiled_program(path)
    }

    /// An ignored `model.a` is a library, but `model.a` in an ignored `data` is data.
    fn is_ignored_outside_data(&mut self, path: &Path, is_folder: bool) -> bool {
        let above = path.parent().unwrap_or(path);
        self.ignores(path, is_folder) && (!self.ignores(above, true) || self.lies_in_output(above))
    }

    /// Whether an entry is probably build output. It may still be the only copy of something, so it
    /// is saved where that is cheap.
    pub(super) fn is_output(&mut self, path: &Path) -> bool {
        self.lies_in_output(path) || self.has_compiled_name(path) || self.is_program(path)
    }

    /// Whether an entry is, or lies in, an ignored folder such as `dist`, and is not data.
    pub(super) fn lies_in_output(&mut self, path: &Path) -> bool {
        if is_data(path) {
            return false;
        }
        // An ignored `build` holds output, but `build` in an ignored `data` holds data.
        let mut named = path.ancestors().filter(|it| has_output_folder_name(it));
        named.any(|folder| {
            self.ignores(folder, true) && !folder.parent().is_some_and(|it| self.ignores(it, true))
        })
    }

    /// Whether an entry, or a folder above it, can be rebuilt.
    pub(super) fn lies_in_rebuildable(&mut self, path: &Path, is_folder: bool) -> bool {
        let root = self.root.clone();
        let mut entries = path.ancestors().take_while(|it| !root.starts_with(it));
        entries.any(|entry| {
            let children = entry.read_dir().into_iter().flatten().flatten();
            let has_marker = TOOL_MARKERS.iter().any(|it| entry.join(it).exists());
            (has_marker && is_tools_own(children.map(|child| child.file_name())))
                || self.is_rebuildable(entry, is_folder || entry != path)
        })
    }
}

/// Whether the names in a folder show that a tool has marked it, and that it holds no sources.
pub(super) fn is_tools_own(names: impl Iterator<Item = impl AsRef<OsStr>>) -> bool {
    let mut is_marked = false;
    for name in names {
        let name = name.as_ref();
        if is_one_of(&MANIFESTS, Some(name)) || name.as_encoded_bytes().ends_with(b".py") {
            return false;
        }
        is_marked |= is_marker(name);
    }
    is_marked
}

/// Whether nobody would miss an entry that can be rebuilt. `name` starts at the project's root.
pub(super) fn is_cache(name: &Path) -> bool {
    let is_cache_name = |part: &OsStr| {
        let bytes = part.as_encoded_bytes();
        let is_tools = bytes.starts_with(b".") || bytes.starts_with(b"_");
        (is_tools && part.to_string_lossy().contains("cache")) || is_listed(CACHE_NAMES, Some(part))
    };
    name.iter().any(is_cache_name) || is_listed(CACHE_EXTENSIONS, name.extension())
}

pub(super) fn is_data(path: &Path) -> bool {
    is_listed(DATA_EXTENSIONS, path.extension())
}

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
