//! Makes a [`Survey`]: follows each path that is to be shown, and notes all that it looked at.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use agentd_protocol::{Env, Paths};

use super::secrets::Walks;
use super::{Look, Subject, Survey, dotfiles, known, secrets, settings, toolchains};
use crate::sandbox::known_caches::{self, CACHES};
use crate::sandbox::layout::{View, real_path};
use crate::sandbox::listings::{Stamp, is_among};
use crate::{TEMPORARY_FOLDERS, credentials, protected};

/// The most links that are followed in one path. The kernel gives up after as many.
const MAX_LINKS: usize = 40;

pub(super) struct Surveyor<'a> {
    pub(super) home: &'a Path,
    pub(super) project: &'a Path,
    pub(super) env: &'a Env,
    pub(super) paths: &'a Paths,
    pub(super) found: Survey,
    /// The toolchains and caches that are shown, and are yet to be searched for logins.
    pub(super) tool_folders: BTreeSet<PathBuf>,
    /// The names that the user's desktop gives to folders such as `Documents`.
    desktop_folders: Vec<PathBuf>,
    watched: HashSet<PathBuf>,
}

/// The way that the kernel takes along a path.
pub(super) struct Trace {
    /// Each entry that is looked up, with its target if it is a link.
    pub(super) steps: Vec<(PathBuf, Option<PathBuf>)>,
    /// Where the path leads, if that exists.
    end: Option<PathBuf>,
}

impl<'a> Surveyor<'a> {
    pub(super) fn new(subject: &'a Subject, paths: &'a Paths) -> Self {
        let mut homes = vec![subject.home.clone()];
        homes.extend(real_path(&paths.home));
        homes.dedup();
        // An account with no home of its own may have one of these.
        homes.retain(|home| {
            let is_shared = TEMPORARY_FOLDERS.iter().any(|folder| home == *folder);
            home.parent().is_some() && home.is_dir() && !is_shared
        });
        Self {
            home: &subject.home,
            project: &subject.project,
            env: &subject.env,
            paths,
            found: Survey {
                homes,
                ..Survey::default()
            },
            tool_folders: BTreeSet::new(),
            desktop_folders: Vec::new(),
            watched: HashSet::new(),
        }
    }

    pub(super) fn survey(mut self, walks: &mut Walks) -> Survey {
        self.watch(self.home);
        self.find_what_is_closed();
        self.find_desktop_folders();
        self.show_caches();
        toolchains::show(&mut self);
        settings::show(&mut self);
        secrets::hide(&mut self, walks);
        dotfiles::hide(&mut self);
        self.found.linked_from_home = protected::linked_from_home(self.project, self.home);
        self.found
    }

    fn find_what_is_closed(&mut self) {
        let paths = self.paths;
        for path in [&paths.config, &paths.data, &paths.cache, &paths.socket] {
            let real = real_path(path);
            if real.is_none() {
                self.watch(path);
            }
            self.found.daemon_paths.extend(real);
        }
        for place in credentials::to_hide(self.home, self.env) {
            let Some(real) = self.trace(&place).end else {
                continue;
            };
            let view = if real.is_dir() {
                View::Hidden
            } else {
                View::Blank
            };
            self.found.credentials.push((real, view));
        }
    }

    fn find_desktop_folders(&mut self) {
        let list = agentd_config::read_text(self.locate(".config/user-dirs.dirs"));
        for line in list.unwrap_or_default().lines() {
            if let Some((_, name)) = line.split_once("=\"$HOME/") {
                let folder = self.home.join(name.trim_end_matches('"'));
                self.desktop_folders.push(folder);
            }
        }
    }

    fn show_caches(&mut self) {
        let mut folders = known_caches::in_shared_folders(self.home, self.env);
        folders.extend(
            CACHES
                .iter()
                .map(|cache| (cache.name.to_owned(), cache.location(self.home, self.env))),
        );
        for (_, folder) in folders {
            if let Some(real) = self.show(&folder) {
                self.tool_folders.insert(real);
            }
        }

        for (name, folder) in known_caches::replaced(self.home, self.env) {
            let real = self.follow(&folder);
            // A tool may create its folder here, and a missing one can be shown in an empty home.
            let is_due = self.is_personal(&folder) && self.is_in_home(&folder);
            if let Some(real) = real.or(is_due.then_some(folder))
                && !self.holds_home(&real)
            {
                self.found.looks.insert(real.clone(), Look::Unlisted);
                self.found.replaced.push((name, real));
            }
        }
    }

    /// Where a path of `known.rs` is for this user.
    pub(super) fn locate(&self, name: &str) -> PathBuf {
        known_caches::in_home(name, self.home, self.env)
    }

    /// Shows a file or folder, with the links on the way to it. Returns where it really is, unless it
    /// is missing or may not be shown.
    pub(super) fn show(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.follow(path)?;
        let is_closed = self.holds_home(&real) || self.is_personal(&real) || self.is_daemons(&real);
        if is_closed {
            return None;
        }
        self.found.looks.entry(real.clone()).or_insert(Look::Shown);
        Some(real)
    }

    /// Shows the links on the way to a path, and returns where it leads. A path through the project
    /// is not followed, because a command could have made it lead anywhere.
    pub(super) fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let trace = self.trace(path);
        for (step, target) in trace.steps {
            if self.is_in_project(&step) || (target.is_some() && step.starts_with(self.project)) {
                return None;
            }
            if let Some(target) = target {
                self.found.looks.insert(step, Look::Link(target));
            }
        }
        trace.end
    }

    fn trace(&mut self, path: &Path) -> Trace {
        let trace = Trace::of(path);
        for folder in trace.steps.iter().filter_map(|(step, _)| step.parent()) {
            if self.is_in_home(folder) && !self.is_in_project(folder) && !self.is_daemons(folder) {
                self.watch(folder);
            }
        }
        trace
    }

    /// Makes the survey depend on a file, or on a folder's entries. Call it before reading them.
    pub(super) fn watch(&mut self, path: &Path) {
        if self.watched.insert(path.to_owned()) {
            self.found.stamps.push((path.to_owned(), Stamp::of(path)));
        }
    }

    pub(super) fn is_in_home(&self, path: &Path) -> bool {
        self.found.homes.iter().any(|home| path.starts_with(home))
    }

    /// Whether a path lies where a folder around it may be hidden: in the home folder, or beside the
    /// project.
    pub(super) fn may_be_hidden(&self, path: &Path) -> bool {
        let beside = self.project.parent();
        let beside = beside.filter(|folder| !is_among(folder, known::SYSTEM_FOLDERS));
        self.is_in_home(path) || beside.is_some_and(|folder| path.starts_with(folder))
    }

    pub(super) fn holds_home(&self, path: &Path) -> bool {
        self.found.holds_home(path)
    }

    pub(super) fn is_daemons(&self, path: &Path) -> bool {
        let mut folders = self.found.daemon_paths.iter();
        folders.any(|folder| path.starts_with(folder))
    }

    /// A project that holds the home folder does not count, since the toolchains lie in it.
    pub(super) fn is_in_project(&self, path: &Path) -> bool {
        path.starts_with(self.project) && !self.holds_home(self.project)
    }

    /// Whether this very folder holds the user's documents, or the data of many programs.
    pub(super) fn is_personal(&self, path: &Path) -> bool {
        let variables = ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];
        let mut moved = variables.iter().filter_map(|name| self.env.get(*name));
        let name = path.strip_prefix(self.home);
        name.is_ok_and(|name| is_among(name, known::PERSONAL))
            || moved.any(|folder| path == Path::new(folder))
            || self.desktop_folders.iter().any(|folder| folder == path)
    }
}

impl Trace {
    pub(super) fn of(path: &Path) -> Self {
        let mut trace = Self {
            steps: Vec::new(),
            end: None,
        };
        if !path.is_absolute() {
            return trace;
        }
        let mut pending: Vec<OsString> = path.iter().rev().map(Into::into).collect();
        let mut current = PathBuf::new();
        let mut links = 0;
        while let Some(name) = pending.pop() {
            if name == ".." {
                current.pop();
                continue;
            }
            if name == "." {
                continue;
            }
            // The name `/` replaces all that came before it.
            current.push(name);
            let metadata = current.symlink_metadata();
            let is_link = metadata.as_ref().is_ok_and(|it| it.is_symlink());
            let target = is_link.then(|| current.read_link().ok()).flatten();
            trace.steps.push((current.clone(), target.clone()));
            if metadata.is_err() || links > MAX_LINKS {
                return trace;
            }
            if let Some(target) = target {
                links += 1;
                current.pop();
                pending.extend(target.iter().rev().map(Into::into));
            }
        }
        trace.end = Some(current);
        trace
    }
}
