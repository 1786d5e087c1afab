//! Finds the protected files and folders in all that a command can write.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::tree;
use crate::protected;
use crate::repository::git_folders;
use crate::sandbox::layout::{Layout, View, real_path};
use crate::sandbox::listings::{Listing, is_among};

/// Folders that hold only installed packages or their caches. Nobody works in them.
pub(super) const INSTALLED: &str = "__pycache__ node_modules site-packages";
/// The folder of a build's output, which is passed over if it is tagged as a cache.
const BUILD: &str = "target";
/// The files of a repository that say which programs git runs.
const GIT_SETTINGS: [&str; 2] = ["config", "config.worktree"];
const GIT_OTHERS: [&str; 2] = ["commondir", "hooks"];
/// The folders of a repository that hold further repositories.
const GIT_INNER: &str = "modules worktrees";

/// Where to search for one command.
#[derive(Serialize, Deserialize)]
pub(super) struct Search {
    pub(super) workspace: PathBuf,
    /// The writable folders.
    roots: Vec<PathBuf>,
    /// What is protected although its name is not listed.
    unlisted: Vec<PathBuf>,
}

#[derive(Default)]
pub(super) struct Found {
    /// Protected files, folders and links. They need not exist.
    pub(super) paths: BTreeSet<PathBuf>,
    repositories: BTreeSet<PathBuf>,
    /// False if there were too many folders.
    pub(super) is_whole: bool,
}

impl Search {
    pub(super) fn new(layout: &Layout, workspace: &Path, mut unlisted: Vec<PathBuf>) -> Self {
        unlisted.retain(|path| layout.view_of(path) == &View::Writable);
        Self {
            workspace: workspace.to_owned(),
            roots: layout.paths(&View::Writable).map(Path::to_owned).collect(),
            unlisted,
        }
    }

    /// This blocks.
    pub(super) fn run(&self, layout: &Layout) -> Found {
        let mut found = tree::search(&self.workspace, &self.roots, layout);
        found.paths.extend(self.unlisted.iter().cloned());
        found
    }

    /// Protects the files to which protected links lead. Call it only before the command runs, or a
    /// new link could have any folder of the project set aside.
    pub(super) fn add_link_targets(&mut self, found: &mut Found) {
        let mut targets = Vec::new();
        for link in found.paths.iter().filter(|path| path.is_symlink()) {
            let (Some(folder), Some(name)) = (link.parent(), link.file_name()) else {
                continue;
            };
            let listed = protected::listed().filter(|path| path.starts_with(name));
            targets.extend(listed.filter_map(|path| real_path(folder.join(path))));
        }
        targets.retain(|target| !self.roots.iter().any(|root| root.starts_with(target)));
        found.paths.extend(targets.iter().cloned());
        self.unlisted.extend(targets);
    }

    /// Whether a protected path belongs to a writable folder itself, and not to one of its subfolders.
    pub(super) fn is_at_top(&self, path: &Path) -> bool {
        let is_top_of = |root: &PathBuf| {
            let holder = path.strip_prefix(root).ok().and_then(protected::holder);
            path.parent() == Some(root) || holder.is_some_and(|it| it.as_os_str().is_empty())
        };
        self.roots.iter().any(is_top_of) || self.unlisted.iter().any(|it| path.starts_with(it))
    }
}

impl Found {
    /// Notes what is protected in one folder, and returns the folders to search next.
    pub(super) fn add(
        &mut self,
        folder: &Path,
        listing: &Listing,
        layout: &Layout,
    ) -> Vec<PathBuf> {
        let mut next = Vec::new();
        // A folder that cannot be listed may still be entered.
        if listing.size.is_none() && folder.is_dir() {
            self.paths.extend(
                protected::listed()
                    .filter(|it| it != Path::new(".git"))
                    .map(|it| folder.join(it)),
            );
            next.extend(self.add_repositories(folder, layout));
        }
        for name in listing.marked.iter().filter(|name| *name != "HEAD") {
            let path = folder.join(name);
            if name == ".git" {
                next.extend(self.add_repositories(folder, layout));
            } else if protected::is_listed(Path::new(name)) || path.is_symlink() {
                self.paths.insert(path);
            } else {
                let inside = protected::listed().filter(|it| it.starts_with(name));
                self.paths.extend(inside.map(|it| folder.join(it)));
            }
        }

        let has_head = listing.marked.iter().any(|name| name == "HEAD");
        if has_head && (folder.join("objects").exists() || folder.join("commondir").exists()) {
            self.add_repository(folder);
        }
        let is_gits = has_head && folder.iter().any(|name| name == ".git");
        for name in &listing.folders {
            let is_searched = if is_gits {
                is_among(name, GIT_INNER)
            } else {
                let is_build = name == BUILD && folder.join(name).join("CACHEDIR.TAG").exists();
                !is_build && !is_among(name, INSTALLED) && !protected::is_listed(Path::new(name))
            };
            if is_searched {
                next.push(folder.join(name));
            }
        }
        next
    }

    /// Adds the writable folders in which git keeps the history of a checkout, and returns them.
    fn add_repositories(&mut self, checkout: &Path, layout: &Layout) -> Vec<PathBuf> {
        let mut folders = git_folders(checkout);
        folders.retain(|folder| layout.view_of(folder) == &View::Writable);
        for folder in &folders {
            self.add_repository(folder);
        }
        folders
    }

    fn add_repository(&mut self, folder: &Path) {
        let names = GIT_SETTINGS.iter().chain(&GIT_OTHERS);
        self.paths.extend(names.map(|name| folder.join(name)));
        self.repositories.insert(folder.to_owned());
    }

    pub(super) fn is_git_settings(&self, file: &Path) -> bool {
        GIT_SETTINGS.iter().any(|name| file.ends_with(name))
            && file
                .parent()
                .is_some_and(|it| self.repositories.contains(it))
    }

    /// Whether a path is one of a repository's own, and not a file of a checkout.
    pub(super) fn is_in_repository(&self, path: &Path) -> bool {
        let is_part = |path: &Path| {
            GIT_SETTINGS
                .iter()
                .chain(&GIT_OTHERS)
                .any(|name| path.ends_with(name))
                && path
                    .parent()
                    .is_some_and(|it| self.repositories.contains(it))
        };
        path.ancestors().any(is_part)
    }
}

/// Whether [`Found::add`] does more for this folder than to return its subfolders.
pub(super) fn is_notable(listing: &Listing) -> bool {
    listing.size.is_none()
        || !listing.marked.is_empty()
        || listing.folders.iter().any(|name| name == BUILD)
}

pub(super) fn is_marked(name: &OsStr) -> bool {
    name == "HEAD" || protected::begins_listed(name)
}
