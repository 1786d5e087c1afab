//! Tells what an ignored file is for, from its name and from the marks that tools leave.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

// The names in each list are separated by spaces.

/// Caches and intermediate files that a new worktree's tools would make again anyway.
const UNSHARED_FOLDERS: &str = ".idea .pytest_cache .ruff_cache __pycache__";
const UNSHARED_EXTENSIONS: &str = "class gcda gcno log o pid pyc pyo swp";

/// Folders that only a tool would make, wherever they lie.
const TOOL_FOLDERS: &str = "\
    .angular .dart_tool .eggs .gradle .hypothesis .mypy_cache .next .nox .nuxt .nyc_output \
    .parcel-cache .pnpm-store .pytest_cache .ruff_cache .svelte-kit .tox .turbo .venv .vite .yarn \
    .zig-cache CMakeFiles __pycache__ bower_components htmlcov node_modules playwright-report";
/// Folders of build output whose names could also be those of data.
const OUTPUT_FOLDERS: &str =
    ".build .cache .output _build build coverage dist obj target test-results vendor zig-out";
const OUTPUT_FILES: &str = "\
    .DS_Store .coverage .eslintcache .pnp.cjs .pnp.loader.mjs Cargo.lock Gemfile.lock \
    composer.lock coverage.xml junit.xml lcov.info npm-debug.log package-lock.json pnpm-lock.yaml \
    poetry.lock test.log uv.lock yarn-error.log yarn.lock";
const OUTPUT_EXTENSIONS: &str =
    "a class dist-info dll dylib egg-info gcda gcno o profraw pyc pyd pyo so tsbuildinfo whl";

/// A language's way to declare dependencies, and the folder into which they are installed.
pub(crate) struct Ecosystem {
    /// Files at the top of a project that show that it uses this ecosystem.
    manifests: &'static [&'static str],
    /// A path that exists in the project once the dependencies are installed.
    installed: &'static [&'static str],
}

impl Ecosystem {
    pub(crate) const ALL: [Self; 4] = [
        Self {
            manifests: &["package.json"],
            installed: &["node_modules"],
        },
        Self {
            manifests: &["pyproject.toml", "setup.py", "requirements.txt", "Pipfile"],
            installed: &[".venv/lib", "venv/lib", ".env/lib", "env/lib"],
        },
        Self {
            manifests: &["Cargo.toml"],
            installed: &["target"],
        },
        Self {
            manifests: &["composer.json", "Gemfile"],
            installed: &["vendor"],
        },
    ];

    pub(crate) fn is_used_in(&self, project: &Path) -> bool {
        let mut manifests = self.manifests.iter();
        manifests.any(|name| project.join(name).exists())
    }

    /// `exists` says whether the project has a path.
    pub(crate) fn is_installed(&self, exists: impl Fn(&Path) -> bool) -> bool {
        self.installed.iter().map(Path::new).any(exists)
    }
}

/// Whether a new worktree has any use for an ignored entry of the checkout at `root`.
pub(super) fn is_worth_sharing(root: &Path, entry: &Path) -> bool {
    let is_intermediate =
        is_listed(UNSHARED_EXTENSIONS, entry.extension()) && !root.join(entry).is_dir();
    !is_intermediate && !has_listed_part(UNSHARED_FOLDERS, entry)
}

/// Whether a path in the project at `root` is build output or an installed dependency. The path
/// lies at or under `entry`, which an ignore pattern matches.
pub(super) fn is_build_output(root: &Path, entry: &Path, relative: &Path) -> bool {
    // An ignored `vendor` holds dependencies, but `vendor` in an ignored `data` holds data.
    is_listed(OUTPUT_FOLDERS, entry.file_name())
        || has_listed_part(TOOL_FOLDERS, relative)
        || is_listed(OUTPUT_FILES, relative.file_name())
        || is_listed(OUTPUT_EXTENSIONS, relative.extension())
        || lies_in_tool_folder(root, relative)
        || is_compiled_program(&root.join(relative))
}

/// Whether a path lies in a folder that a package manager or a compiler has marked as its own.
pub(super) fn lies_in_tool_folder(root: &Path, relative: &Path) -> bool {
    let mut folders = relative.ancestors().filter(|path| *path != Path::new(""));
    folders.any(|folder| {
        let has = |mark| root.join(folder).join(mark).exists();
        folder.ends_with("node_modules") || has("pyvenv.cfg") || has("CACHEDIR.TAG")
    })
}

/// Whether an entry that an ignore pattern matches is named like build output.
pub(crate) fn has_output_name(entry: &Path) -> bool {
    // A checkpoint's scan asks this about every file.
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let folders = OUTPUT_FOLDERS.split_whitespace();
        folders.chain(OUTPUT_FILES.split_whitespace()).collect()
    });
    static EXTENSIONS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| OUTPUT_EXTENSIONS.split_whitespace().collect());
    let has = |set: &HashSet<&str>, name: Option<&OsStr>| {
        name.and_then(OsStr::to_str)
            .is_some_and(|name| set.contains(name))
    };
    has(&NAMES, entry.file_name()) || has(&EXTENSIONS, entry.extension())
}

/// Whether a folder is named like one of build output, which may hold data too.
pub(crate) fn has_output_folder_name(folder: &Path) -> bool {
    is_listed(OUTPUT_FOLDERS, folder.file_name())
}

/// Whether a folder has a name that only a tool would give it.
pub(crate) fn has_tool_name(folder: &Path) -> bool {
    is_listed(TOOL_FOLDERS, folder.file_name())
}

pub(crate) fn is_compiled_program(path: &Path) -> bool {
    let mut start = [0; 4];
    // Opening a named pipe would block.
    path.is_file()
        && File::open(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
        && start == *b"\x7fELF"
}

fn has_listed_part(list: &str, path: &Path) -> bool {
    path.iter().any(|name| is_listed(list, Some(name)))
}

pub(crate) fn is_listed(list: &str, name: Option<&OsStr>) -> bool {
    name.is_some_and(|name| list.split_whitespace().any(|listed| name == listed))
}
