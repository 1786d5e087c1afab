//! Collects what the checks reach while they are followed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;

use super::files::Files;
use super::names::folder_of;

/// Stands in a word for text that is known only when the command runs.
pub(super) const UNKNOWN: char = '\u{fffd}';
/// The deepest nesting of syntax, scripts and targets that is followed. It keeps the recursion well
/// inside a thread's stack.
const MAX_DEPTH: usize = 120;
/// The most steps that are followed in all, since loops and functions multiply them.
const MAX_STEPS: usize = 500_000;

pub(super) struct Reach<'a> {
    pub(super) files: &'a Files,
    /// Paths that must be just as they were, even if that is absent.
    pub(super) whole: BTreeSet<PathBuf>,
    /// The folders in which each runner runs, by the runner's name.
    pub(super) runners: BTreeMap<&'static str, BTreeSet<PathBuf>>,
    /// The scripts that run, for each `package.json`.
    pub(super) package_scripts: BTreeMap<PathBuf, BTreeSet<String>>,
    /// The calls that are being followed, so that a cycle ends.
    calls: Vec<String>,
    depth: usize,
    steps: usize,
}

/// What a command is to a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Its exit status decides the check.
    Judge,
    /// The check looks at what it does, so it is the code under test.
    Subject,
}

/// Where a command runs. All folders are relative to the repository's top.
#[derive(Clone, Debug)]
pub(super) struct Place {
    /// Each folder that may be the working folder.
    pub(super) folders: Vec<PathBuf>,
    /// The folder of the script that holds the command.
    pub(super) home: PathBuf,
}

impl<'a> Reach<'a> {
    pub(super) fn new(files: &'a Files) -> Self {
        Self {
            files,
            whole: BTreeSet::new(),
            runners: BTreeMap::new(),
            package_scripts: BTreeMap::new(),
            calls: Vec::new(),
            depth: 0,
            steps: 0,
        }
    }

    /// Takes one step inwards, unless a limit is reached.
    pub(super) fn step(&mut self, follow: impl FnOnce(&mut Self)) {
        if self.depth < MAX_DEPTH && self.steps < MAX_STEPS {
            self.steps += 1;
            self.depth += 1;
            follow(self);
            self.depth -= 1;
        }
    }

    /// Like [`Self::step`], unless the same `call` is being followed already.
    pub(super) fn call(&mut self, call: String, follow: impl FnOnce(&mut Self)) {
        if !self.calls.contains(&call) {
            self.calls.push(call);
            self.step(follow);
            self.calls.pop();
        }
    }

    pub(super) fn add_runner(&mut self, name: &'static str, place: &Place) {
        let folders = self.runners.entry(name).or_default();
        folders.extend(place.folders.iter().cloned());
    }

    /// Whether a runner may read the settings in `folder`, because it runs above or below it.
    pub(super) fn reads(&self, runner: &str, folder: &Path) -> bool {
        let mut folders = self.runners.get(runner).into_iter().flatten();
        folders.any(|runs_in| runs_in.starts_with(folder) || folder.starts_with(runs_in))
    }

    /// Returns the files that a word named before the work. The word may be a glob.
    pub(super) fn old_files(&self, word: &str, place: &Place) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for path in place.paths(word) {
            if self.files.existed(&path) {
                found.push(path);
            } else if is_glob(&path) {
                let candidates = self.files.were_below(fixed_part(&path));
                found.extend(matching(&path, candidates));
            }
        }
        found
    }

    /// Returns the place after a `cd` to `word`.
    pub(super) fn enter(&self, word: &str, place: &Place) -> Place {
        let mut folders = BTreeSet::new();
        for path in place.paths(word) {
            if is_glob(&path) {
                let files = self.files.were_below(fixed_part(&path));
                let candidates: BTreeSet<&Path> = files.flat_map(Path::ancestors).collect();
                folders.extend(matching(&path, candidates.into_iter()));
            } else {
                folders.insert(path);
            }
        }
        // After a `cd` out of the project, a later command may well come back.
        if folders.is_empty() {
            return place.clone();
        }
        Place {
            folders: Vec::from_iter(folders),
            home: place.home.clone(),
        }
    }
}

impl Place {
    pub(super) fn of(folder: &Path) -> Self {
        let folder = tidy(folder).unwrap_or_default();
        Self {
            folders: vec![folder.clone()],
            home: folder,
        }
    }

    /// The place of the commands in `script`, when it is run from here.
    pub(super) fn inside(&self, script: &Path) -> Self {
        Self {
            folders: self.folders.clone(),
            home: folder_of(script).to_owned(),
        }
    }

    /// Returns the paths in the project that a word may stand for.
    ///
    /// A path with an unknown start, such as `$(dirname "$0")/x` or `$ROOT/x`, is taken to start at
    /// the script's folder, at one above it, or at the working folder.
    pub(super) fn paths(&self, word: &str) -> BTreeSet<PathBuf> {
        let mut starts: Vec<&Path> = self.folders.iter().map(PathBuf::as_path).collect();
        let mut rest = word;
        if word.starts_with(UNKNOWN) {
            starts.extend(self.home.ancestors());
            rest = word.trim_start_matches([UNKNOWN, '/']);
        }
        let rest = rest.replace(UNKNOWN, "*");
        let paths = starts.into_iter().map(|start| tidy(&start.join(&rest)));
        paths.flatten().collect()
    }
}

/// Removes `.` and `..` from a path. Returns `None` for a path outside the project.
pub(super) fn tidy(path: &Path) -> Option<PathBuf> {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => tidy.push(name),
            Component::CurDir => {}
            Component::ParentDir if tidy.pop() => {}
            _ => return None,
        }
    }
    Some(tidy)
}

/// Returns the candidates that match a glob.
pub(super) fn matching<'a>(
    glob: &Path,
    candidates: impl Iterator<Item = &'a Path>,
) -> Vec<PathBuf> {
    let text = glob.to_string_lossy();
    if text.len() > agentd_core::MAX_GLOB_BYTES {
        return Vec::new();
    }
    let Ok(glob) = GlobBuilder::new(&text).literal_separator(true).build() else {
        return Vec::new();
    };
    let matcher = glob.compile_matcher();
    let matches = candidates.filter(|path| matcher.is_match(path));
    matches.map(Path::to_owned).collect()
}

pub(super) fn is_glob(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?'])
}

/// The folder above a glob's first wildcard.
fn fixed_part(glob: &Path) -> &Path {
    let mut above = glob.ancestors();
    above.find(|path| !is_glob(path)).unwrap_or(Path::new(""))
}
