//! Finds the checkout's build output that was made from other sources than a worktree has.
//!
//! A check that loaded such output without building would judge the user's last build, and not the
//! commit. A build tool's intermediate files are no such case, since only that tool uses them.

use std::path::{Path, PathBuf};

use agentd_protocol::agent::Worktree;
use anyhow::Result;
use tokio::task::spawn_blocking;

use super::kinds::{is_compiled_program, is_listed, lies_in_tool_folder};
use super::products;
use crate::Repository;

// The names in each list are separated by spaces.

/// The folders beside a `package.json` into which its sources are compiled or bundled.
const BUNDLE_FOLDERS: &str = ".output build cjs dist es esm lib out";
const BUNDLED_SOURCES: &str = "cjs coffee cts js jsx mjs mts svelte ts tsx vue";
const COMPILED_SOURCES: &str = "c cc cpp cxx f90 go h hpp java kt pxd pyx rs scala zig";

/// Build output whose sources differ in a new worktree. All paths are relative to the checkout.
#[derive(Default)]
pub(super) struct Outdated {
    /// Ignored files and folders that are output as a whole.
    pub(super) entries: Vec<PathBuf>,
    /// The finished programs in build folders whose other files are still worth sharing.
    pub(super) products: Vec<PathBuf>,
}

pub(super) async fn find(worktree: &Worktree, ignored: &[PathBuf]) -> Result<Outdated> {
    if ignored.is_empty() {
        return Ok(Outdated::default());
    }
    let commit = Repository(worktree.path.clone())
        .git(["rev-parse", "HEAD"])
        .await?;
    let differing = ["diff", "--name-only", "--no-renames", "-z", &commit, "--"];
    let changed = Repository(worktree.origin.clone())
        .fields(differing)
        .await?;

    let checkout = worktree.origin.clone();
    let ignored = ignored.to_vec();
    Ok(spawn_blocking(move || after_changes(&checkout, ignored, &changed)).await?)
}

fn after_changes(checkout: &Path, ignored: Vec<PathBuf>, changed: &[PathBuf]) -> Outdated {
    let has_changed = |folder: &Path, extensions: &str| {
        let mut changed = changed.iter();
        changed.any(|path| path.starts_with(folder) && is_listed(extensions, path.extension()))
    };
    let has_compiled_changes = has_changed(Path::new(""), COMPILED_SOURCES);

    let mut outdated = Outdated::default();
    for entry in ignored {
        let is_tools_own = lies_in_tool_folder(checkout, &entry);
        let is_outdated = match bundled_package(checkout, &entry) {
            Some(package) => has_changed(package, BUNDLED_SOURCES),
            None => has_compiled_changes && is_compiled_program(&checkout.join(&entry)),
        };
        if is_outdated && !is_tools_own {
            outdated.entries.push(entry);
        } else if has_compiled_changes {
            outdated.products.extend(products::list(checkout, &entry));
        }
    }
    outdated
}

/// The package whose sources are compiled or bundled into this entry, if there is one.
fn bundled_package<'a>(checkout: &Path, entry: &'a Path) -> Option<&'a Path> {
    let package = entry.parent()?;
    let is_bundle = is_listed(BUNDLE_FOLDERS, entry.file_name())
        && checkout.join(package).join("package.json").is_file();
    is_bundle.then_some(package)
}
