//! Creates empty placeholders for the settings folders that a workspace lacks. Only what exists can
//! be made read-only, so without them a command could create `.agentd` and grant itself rights.
//!
//! In the user's checkout they stay from one command of a turn to the next. Creating and removing them
//! is slow, and makes all that watches the project look at it again.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use agentd_protocol::id::SessionId;
use parking_lot::Mutex;

use super::layout::{Layout, SETTINGS_FOLDERS, View};
use crate::Sandbox;

/// The mode bit that tells a placeholder from an empty folder of the user's, also after a crash.
const STICKY_BIT: u32 = 0o1000;

/// Where husky writes its hooks on each `npm install`.
pub(super) const HUSKY_OUTPUT: &str = ".husky/_";

/// The placeholders that exist.
static ALL: Mutex<BTreeMap<PathBuf, Users>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Users {
    /// How many commands rely on the placeholder. Removing it would lift the guard for all of them.
    commands: usize,
    /// The sessions whose next command would create it again.
    sessions: Vec<SessionId>,
}

/// The placeholders that one command relies on.
pub(super) struct Placeholders(Vec<PathBuf>);

impl Placeholders {
    pub(super) fn create(sandbox: &Sandbox) -> Self {
        let mut all = ALL.lock();
        let mut held = wanted(sandbox, &all);
        remove_unused(&mut all, |path, _| {
            path.starts_with(&sandbox.workspace) && !held.iter().any(|it| it == path)
        });

        held.retain(|path| match path.symlink_metadata() {
            Ok(metadata) => is_placeholder(&metadata),
            Err(_) => DirBuilder::new()
                .mode(STICKY_BIT | 0o755)
                .create(path)
                .is_ok(),
        });
        for path in &held {
            let users = all.entry(path.clone()).or_default();
            users.commands += 1;
            if sandbox.worktree.is_none() && !users.sessions.contains(&sandbox.session) {
                users.sessions.push(sandbox.session.clone());
            }
        }
        Self(held)
    }

    /// Shows a `.gitignore` in each empty placeholder, so that `git clean` passes over a folder that
    /// it could not remove. `stand_in` is a folder of the daemon's in which to keep that file.
    pub(super) fn hide_from_git(&self, layout: &mut Layout, stand_in: &Path) -> io::Result<()> {
        let file = stand_in.join(".gitignore");
        if !self.0.is_empty() && !file.exists() {
            agentd_config::atomic::write_atomic(&file, b"*\n")?;
        }
        for path in &self.0 {
            let is_empty = path.read_dir().is_ok_and(|mut all| all.next().is_none());
            if is_empty && layout.view_of(path) == &View::ReadOnly {
                layout.set(path.clone(), View::ReadOnlyFrom(stand_in.to_owned()));
            }
        }
        Ok(())
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        let mut all = ALL.lock();
        for path in &self.0 {
            if let Some(users) = all.get_mut(path) {
                users.commands -= 1;
            }
        }
        remove_unused(&mut all, |_, users| users.sessions.is_empty());
    }
}

/// Whether [`release`] may have anything to do for this session. This never waits.
pub(crate) fn may_be_kept_for(session: &SessionId) -> bool {
    let all = ALL.try_lock();
    all.is_none_or(|all| all.values().any(|users| users.sessions.contains(session)))
}

/// Stops keeping placeholders for a session's next command. This blocks.
pub(crate) fn release(session: &SessionId) {
    let mut all = ALL.lock();
    for users in all.values_mut() {
        users.sessions.retain(|other| other != session);
    }
    remove_unused(&mut all, |_, users| users.sessions.is_empty());
}

/// Removes the placeholders that no running command needs, for a command that is to run in `folder`
/// without a sandbox. This blocks.
pub(crate) fn clear_around(folder: &Path) {
    remove_unused(&mut ALL.lock(), |path, _| {
        let levels = if path.ends_with(HUSKY_OUTPUT) { 2 } else { 1 };
        let workspace = path.ancestors().nth(levels);
        workspace.is_some_and(|workspace| folder.starts_with(workspace))
    });
}

/// Removes the placeholders that a killed daemon has left in the workspace around `folder`. This
/// blocks.
pub(crate) fn clear_abandoned(folder: &Path) {
    let all = ALL.lock();
    for name in SETTINGS_FOLDERS.into_iter().chain([HUSKY_OUTPUT]) {
        for path in folder.ancestors().map(|above| above.join(name)) {
            let is_marked = path.symlink_metadata().is_ok_and(|it| is_placeholder(&it));
            if is_marked && !all.contains_key(&path) {
                _ = std::fs::remove_dir(path);
            }
        }
    }
}

/// Removes all the placeholders that no running command needs. This blocks.
pub(crate) fn clear_all() {
    remove_unused(&mut ALL.lock(), |_, _| true);
}

fn is_placeholder(entry: &Metadata) -> bool {
    entry.is_dir() && entry.permissions().mode() & STICKY_BIT != 0
}

fn remove_unused(all: &mut BTreeMap<PathBuf, Users>, is_due: impl Fn(&Path, &Users) -> bool) {
    all.retain(|path, users| {
        let stays = users.commands > 0 || !is_due(path, users);
        if !stays {
            // This fails if the folder is no longer empty, which keeps the user's files.
            _ = std::fs::remove_dir(path);
        }
        stays
    });
}

/// The paths that need a placeholder for this command if they are missing.
fn wanted(sandbox: &Sandbox, existing: &BTreeMap<PathBuf, Users>) -> Vec<PathBuf> {
    let workspace = &sandbox.workspace;
    let is_new_project = || {
        let mut entries = workspace.read_dir().into_iter().flatten().flatten();
        entries.all(|entry| entry.file_name() == ".git" || existing.contains_key(&entry.path()))
    };
    // `git stash -u` and `git clean -x` fail on a folder that they cannot remove, and project
    // generators insist on an empty folder.
    if sandbox.grant.git || (sandbox.may_download && is_new_project()) {
        return Vec::new();
    }

    // Husky's folder is a mount point for `Caches::replace_folders`.
    let husky = workspace.join(".husky").symlink_metadata();
    let has_husky = husky.is_ok_and(|it| it.is_dir());
    let names = SETTINGS_FOLDERS.into_iter();
    let names = names.chain(has_husky.then_some(HUSKY_OUTPUT));
    let mut paths: Vec<PathBuf> = names.map(|name| workspace.join(name)).collect();
    paths.retain(|path| !sandbox.grant.writable.iter().any(|it| it.starts_with(path)));
    paths
}
