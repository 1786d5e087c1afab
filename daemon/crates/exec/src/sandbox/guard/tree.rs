//! Walks the folders that a command can write, unless they are known to be as the last walk found them.
//!
//! Few folders hold anything protected. A walk notes those, and a [`Watcher`] reports changes to all.
//! So a search usually looks only at the noted folders, however large the project is.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::search::{Found, INSTALLED, is_marked, is_notable};
use super::watcher::{Effect, Watcher};
use crate::protected;
use crate::sandbox::layout::{Layout, View};
use crate::sandbox::listings::{Listing, Listings, Recent, is_among};

/// The most folders that are searched, the uppermost first.
const MAX_FOLDERS: usize = 20_000;
/// A workspace is no longer watched once it has had no command for at least this long.
const IDLE_TIME: Duration = Duration::from_secs(300);

static TREES: Recent<PathBuf, Tree> = Recent::new(16);

/// What is known of one workspace's folders.
#[derive(Default)]
struct Tree {
    listings: Listings,
    watched: Option<(Watcher, Walk)>,
    /// The roots that could not be watched, which are not tried again until the workspace is idle.
    unwatchable: Option<Vec<PathBuf>>,
    /// Whether there was a search since the idle timer last looked. `None` while no timer runs.
    was_used: Option<bool>,
}

/// What a walk came across.
#[derive(Default)]
struct Walk {
    roots: Vec<Root>,
    /// The folders that it searched, or had to leave out because there were too many.
    reached: HashSet<OsString>,
    /// The folders that it passed over, because the command could not write them.
    closed: Vec<PathBuf>,
    /// The folders of which a search needs more than the names of their subfolders.
    notable: HashMap<PathBuf, Arc<Listing>>,
    is_whole: bool,
}

/// A writable folder with its inode and mode, since no folder above it is watched.
type Root = (PathBuf, Option<(u64, u32)>);

/// Finds what is protected under the `roots`, which are a command's writable folders. This blocks.
pub(super) fn search(workspace: &Path, roots: &[PathBuf], layout: &Layout) -> Found {
    let shared = TREES.get(workspace.to_owned());
    let mut tree = shared.lock();
    if let Ok(runtime) = tokio::runtime::Handle::try_current()
        && tree.was_used.replace(true).is_none()
    {
        runtime.spawn(stop_watching_when_idle(Arc::downgrade(&shared)));
    }
    let recalled = tree.recall(roots, layout);
    recalled.unwrap_or_else(|| tree.walk(roots, layout))
}

impl Tree {
    /// Returns `None` if a walk might now find more than the last one did.
    fn recall(&mut self, roots: &[PathBuf], layout: &Layout) -> Option<Found> {
        let (watcher, walk) = self.watched.as_mut()?;
        let changed = watcher.changed_folders(effect_of)?;
        let is_open = |folder: &PathBuf| layout.view_of(folder) == &View::Writable;
        if walk.roots != identify(roots) || walk.closed.iter().any(is_open) {
            return None;
        }
        for folder in changed {
            let listing = self.listings.list(&folder, |name, _| is_marked(name));
            walk.notable.insert(folder, listing);
        }

        let mut found = Found::default();
        for (folder, listing) in walk.notable.iter().filter(|(folder, _)| is_open(folder)) {
            // A folder that was not watched may have become a repository, or ceased to be a build's.
            let next = found.add(folder, listing, layout);
            let is_new = |it: &PathBuf| !walk.reached.contains(it.as_os_str()) && is_open(it);
            if next.iter().any(is_new) {
                return None;
            }
        }
        found.is_whole = walk.is_whole;
        Some(found)
    }

    fn walk(&mut self, roots: &[PathBuf], layout: &Layout) -> Found {
        let may_watch = self.unwatchable.as_deref() != Some(roots);
        let earlier = self.watched.take().map(|(watcher, _)| watcher);
        let watcher = earlier.or_else(|| may_watch.then(Watcher::open)?);
        let mut watcher = watcher.and_then(|watcher| watcher.begin(roots));
        self.listings.begin();

        let closed = layout
            .entries()
            .filter(|(_, view)| **view != View::Writable);
        let closed: HashSet<&OsStr> = closed.map(|(path, _)| path.as_os_str()).collect();
        let mut found = Found::default();
        let mut walk = Walk {
            roots: identify(roots),
            ..Walk::default()
        };
        let mut pending: VecDeque<PathBuf> = roots.iter().cloned().collect();
        while walk.reached.len() < MAX_FOLDERS
            && let Some(folder) = pending.pop_front()
        {
            if closed.contains(folder.as_os_str()) {
                walk.closed.push(folder);
            } else if walk.reached.insert(folder.clone().into()) {
                watcher = watcher.and_then(|watcher| watcher.add(&folder));
                let listing = self.listings.list(&folder, |name, _| is_marked(name));
                pending.extend(found.add(&folder, &listing, layout));
                if is_notable(&listing) {
                    walk.notable.insert(folder, listing);
                }
            }
        }
        found.is_whole = pending.is_empty();
        walk.is_whole = found.is_whole;
        walk.reached.extend(pending.into_iter().map(OsString::from));

        match watcher {
            Some(mut watcher) => {
                watcher.end();
                self.watched = Some((watcher, walk));
            }
            None => self.unwatchable = Some(roots.to_vec()),
        }
        found
    }
}

fn identify(roots: &[PathBuf]) -> Vec<Root> {
    let identity = |root: &PathBuf| root.metadata().map(|it| (it.ino(), it.mode())).ok();
    let roots = roots.iter();
    roots.map(|root| (root.clone(), identity(root))).collect()
}

fn effect_of(name: &OsStr, is_folder: bool) -> Effect {
    // Of the protected folders, only a repository is searched.
    let is_passed_over =
        || is_among(name, INSTALLED) || (name != ".git" && protected::is_listed(Path::new(name)));
    if is_folder && !is_passed_over() {
        Effect::Walk
    } else if is_marked(name) {
        Effect::Listing
    } else {
        Effect::None
    }
}

async fn stop_watching_when_idle(tree: Weak<Mutex<Tree>>) {
    loop {
        tokio::time::sleep(IDLE_TIME).await;
        let tree = tree.clone();
        let goes_on = move || {
            let tree = tree.upgrade()?;
            let mut tree = tree.lock();
            if tree.was_used.replace(false) == Some(true) {
                return Some(());
            }
            tree.watched = None;
            tree.unwatchable = None;
            tree.was_used = None;
            None
        };
        if !matches!(tokio::task::spawn_blocking(goes_on).await, Ok(Some(()))) {
            return;
        }
    }
}
