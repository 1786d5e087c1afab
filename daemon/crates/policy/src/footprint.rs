//! Tells from a command's text which files it can change, so that undo knows what to save before
//! the command runs, and which changes are not the command's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agentd_exec::TEMPORARY_FOLDERS;
use serde::{Deserialize, Serialize};

use super::programs::{self, Written};
use super::shell::{Folders, Part, Role, Script, Word, expand_globs};
use super::{Command, Policy};

/// Folders that hold no files of the user's.
const KERNEL_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];
/// How the names of the variables start that can make any program do anything.
const STEERING_VARIABLES: [&str; 8] = [
    "BASH", "CDPATH=", "GIT_", "GLOB", "HOME=", "IFS=", "LD_", "PATH",
];

/// What a call can change. Its paths are on the host.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Footprint {
    /// The files and folders that the call names as what it changes.
    pub targets: BTreeSet<PathBuf>,
    /// The targets to which its output is redirected.
    pub outputs: BTreeSet<PathBuf>,
    pub extent: Extent,
}

/// What a call can change besides its targets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Extent {
    #[default]
    Nothing,
    /// Anything, but it only runs tests or checks, which seldom edit the sources.
    Testing,
    /// Anything, but it only builds, tests or installs.
    Routine,
    Anything,
}

impl Footprint {
    pub fn anything() -> Self {
        Self {
            extent: Extent::Anything,
            ..Self::default()
        }
    }

    pub fn of_files(targets: impl IntoIterator<Item = PathBuf>) -> Self {
        Self {
            targets: targets.into_iter().collect(),
            ..Self::default()
        }
    }

    /// Whether the call changes nothing but its targets.
    pub fn is_exact(&self) -> bool {
        self.extent == Extent::Nothing
    }

    /// Whether `path` is a target, or lies in one.
    pub fn names(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.targets.contains(above))
    }
}

impl Policy {
    /// Works out what a command line can change. It reads the file system as judging does.
    pub fn footprint(&self, command: &Command) -> Footprint {
        let script = Script::parse(&command.text, &command.cwd, self.home());
        let mut tracer = Tracer {
            policy: self,
            footprint: Footprint::default(),
        };
        if script.doubt.is_some() {
            tracer.widen(Extent::Anything);
        }
        for redirect in script.redirects.iter().filter(|redirect| redirect.writes) {
            let target = std::slice::from_ref(&redirect.target);
            for word in expand_globs(target, &redirect.folders, &self.view) {
                for path in tracer.paths(&word, &redirect.folders) {
                    let file = self.locate(&path);
                    tracer.footprint.outputs.insert(file.clone());
                    tracer.add(file);
                }
            }
        }
        for part in &script.parts {
            tracer.add_part(part);
        }
        let mut footprint = tracer.footprint;
        footprint
            .outputs
            .retain(|file| footprint.targets.contains(file));
        footprint
    }
}

/// Gathers the footprint of one line.
struct Tracer<'a> {
    policy: &'a Policy,
    footprint: Footprint,
}

impl Tracer<'_> {
    fn add_part(&mut self, part: &Part) {
        let words = expand_globs(&part.words, &part.folders, &self.policy.view);
        let writes = programs::writes(&words);
        // The glob in `mv a b.py; mv *.py src` will match more than it does now.
        let is_copy = |written: &Written| matches!(written, Written::Copy { .. });
        if writes.files.iter().any(is_copy)
            && part.words.iter().any(|word| word.is_glob)
            && !self.footprint.targets.is_empty()
        {
            self.widen(Extent::Anything);
        }
        for written in &writes.files {
            self.add_written(written, &part.folders);
        }

        let is_known =
            words.is_empty() || writes.is_complete || programs::usage(&words).is_read_only;
        if part.role == Role::Observed || (is_known && !is_steered(part)) {
            return;
        }
        // `UPDATE_EXPECT=1 cargo test` rewrites the tests.
        if programs::only_tests(&words) && !part.variables.contains("UPDATE") {
            self.widen(Extent::Testing);
        } else if programs::is_routine(&words) {
            self.widen(Extent::Routine);
        } else {
            self.widen(Extent::Anything);
        }
    }

    fn add_written(&mut self, written: &Written, folders: &Folders) {
        let word = match written {
            Written::Name(word) | Written::Content(word) | Written::Folder(word) => word,
            Written::Copy { destination, .. } => destination,
        };
        for path in self.paths(word, folders) {
            let followed = self.policy.locate(&path);
            let is_folder = self.policy.view.source(&followed).is_dir();
            match written {
                Written::Name(_) if !word.text().ends_with(['/', '.']) => self.add_name(&path),
                Written::Name(_) => {
                    self.add_name(&path);
                    self.add(followed);
                }
                Written::Content(_) | Written::Folder(_) if is_folder => {}
                Written::Copy { source, .. } if is_folder => {
                    let name = source.value.as_deref().filter(|it| !it.ends_with('.'));
                    match name.and_then(|name| Path::new(name).file_name()) {
                        Some(name) => self.add_both(&path.join(name)),
                        None => self.widen(Extent::Anything),
                    }
                }
                _ => self.add_both(&path),
            }
        }
    }

    /// Returns the paths that a word may mean, as the session sees them.
    fn paths(&mut self, word: &Word, folders: &Folders) -> Vec<PathBuf> {
        let paths = word.paths(folders);
        if paths.contains(&None) {
            self.widen(Extent::Anything);
        }
        // `/dev/stdout` would lead to the daemon's own output.
        let paths = paths.into_iter().flatten();
        paths.filter(|path| !is_kernels(path)).collect()
    }

    /// Adds a link and what it leads to, since some programs replace a link and others follow it.
    fn add_both(&mut self, path: &Path) {
        self.add_name(path);
        self.add(self.policy.locate(path));
    }

    fn add_name(&mut self, path: &Path) {
        self.add(match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) => self.policy.locate(folder).join(name),
            _ => self.policy.locate(path),
        });
    }

    fn add(&mut self, on_host: PathBuf) {
        let policy = self.policy;
        let is_scratch = policy.view.is_temporary(&on_host)
            || (TEMPORARY_FOLDERS.iter().any(|it| on_host.starts_with(it))
                && !on_host.starts_with(&policy.root)
                && !on_host.starts_with(policy.home()));
        if on_host.to_str().is_none() {
            // A footprint is stored as text.
            self.widen(Extent::Anything);
        } else if !is_scratch && !is_kernels(&on_host) {
            self.footprint.targets.insert(on_host);
        }
    }

    fn widen(&mut self, extent: Extent) {
        self.footprint.extent = self.footprint.extent.max(extent);
    }
}

fn is_steered(part: &Part) -> bool {
    let mut assignments = part.variables.split_whitespace();
    assignments.any(|it| STEERING_VARIABLES.iter().any(|start| it.starts_with(start)))
}

fn is_kernels(path: &Path) -> bool {
    let is_shared_memory = path.starts_with("/dev/shm");
    !is_shared_memory && KERNEL_FOLDERS.iter().any(|it| path.starts_with(it))
}
