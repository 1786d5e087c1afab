//! Creates empty placeholders for the settings folders that a workspace lacks. Only what exists can
//! be made read-only, so without them a command could create `.agentd` and grant itself rights.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::layout::{Layout, SETTINGS_FOLDERS, View};
use crate::Sandbox;

/// The mode bit that tells a placeholder from an empty folder of the user's, also after a crash.
const STICKY_BIT: u32 = 0o1000;

/// Where husky writes its hooks on each `npm install`.
pub(super) const HUSKY_OUTPUT: &str = ".husky/_";

/// How many commands rely on each placeholder. Removing a placeholder would lift the guard for all
/// of them.
static USE_COUNTS: Mutex<BTreeMap<PathBuf, usize>> = Mutex::new(BTreeMap::new());

/// The placeholders that one command relies on. Each is removed when the last such command has
/// ended, unless the user has put something in it.
pub(super) struct Placeholders(Vec<PathBuf>);

impl Placeholders {
    pub(super) fn create(sandbox: &Sandbox) -> Self {
        // The lock is taken even if no placeholder is wanted, to wait until a removal has finished.
        let mut use_counts = USE_COUNTS.lock();

        // `git stash -u` and `git clean -x` fail on a folder that they cannot remove, and project
        // generators insist on an empty folder.
        if sandbox.grant.git || (sandbox.may_download && is_new_project(&sandbox.workspace)) {
            return Self(Vec::new());
        }

        let mut held = Vec::new();
        // Husky's folder is a mount point for `Caches::replace_folders`.
        let has_husky = sandbox
            .workspace
            .join(".husky")
            .symlink_metadata()
            .is_ok_and(|it| it.is_dir());
        for name in SETTINGS_FOLDERS
            .into_iter()
            .chain(has_husky.then_some(HUSKY_OUTPUT))
        {
            let path = sandbox.workspace.join(name);
            if sandbox
                .grant
                .writable
                .iter()
                .any(|it| it.starts_with(&path))
            {
                continue;
            }
            let is_placeholder = match path.symlink_metadata() {
                Ok(metadata) => {
                    metadata.is_dir() && metadata.permissions().mode() & STICKY_BIT != 0
                }
                Err(_) => DirBuilder::new()
                    .mode(STICKY_BIT | 0o755)
                    .create(&path)
                    .is_ok(),
            };
            if is_placeholder {
                *use_counts.entry(path.clone()).or_default() += 1;
                held.push(path);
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
        let mut use_counts = USE_COUNTS.lock();
        for path in self.0.drain(..) {
            match use_counts.get_mut(&path) {
                Some(count) if *count > 1 => *count -= 1,
                _ => {
                    use_counts.remove(&path);
                    // This fails if the folder is no longer empty, which keeps the user's files.
                    let _ = std::fs::remove_dir(path);
                }
            }
        }
    }
}

/// Whether the workspace holds nothing but `.git`.
fn is_new_project(workspace: &Path) -> bool {
    let mut entries = workspace.read_dir().into_iter().flatten().flatten();
    entries.all(|entry| entry.file_name() == ".git")
}
