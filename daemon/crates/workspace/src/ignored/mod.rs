//! The files that git ignores, which no commit carries into a worktree or out of it.
//!
//! - `share` gives a new worktree the checkout's dependencies, build caches and generated files.
//! - `named` copies those that the user has asked for by name.
//! - `outdated` finds the build output that a check must not see, and `products` the programs in it.
//! - `emptied` lets a command delete a shared folder.
//! - `only_copies` finds those that would be lost with the worktree.

mod copy;
mod emptied;
mod kinds;
mod named;
mod only_copies;
mod outdated;
mod products;
mod share;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::emptied::end_emptied_layers;
pub(crate) use self::kinds::{
    Ecosystem, has_output_folder_name, has_output_name, has_tool_name, is_compiled_program,
    is_listed,
};
pub use self::only_copies::{Generating, note_agents_files, only_copies};
pub(crate) use self::only_copies::{add_agents_files, all_only_copies};
pub(crate) use self::share::share;
pub use self::share::{Sharing, outdate_builds};
use crate::{Repository, submodules};

/// Like [`list`], with what is ignored in those submodules of `top` that `worktree` has checked out.
async fn list_with_submodules(top: &Path, worktree: &Path) -> Result<Vec<PathBuf>> {
    let top = Repository(top.to_owned());
    let mut ignored = list(&top).await?;
    for folder in submodules::cloned(worktree).await {
        let submodule = top.at(&folder);
        if submodule.has_dot_git().await {
            ignored.extend(list(&submodule).await?.iter().map(|path| folder.join(path)));
        }
    }
    Ok(ignored)
}

/// Lists what matches an ignore pattern in a working tree. A folder stands for all that is in it,
/// and git does not look inside, so the time does not grow with a project's dependencies.
async fn list(repository: &Repository) -> Result<Vec<PathBuf>> {
    let status = [
        "status",
        "--porcelain",
        "-z",
        "--ignored=matching",
        "--untracked-files=normal",
        "--ignore-submodules=all",
        "--no-renames",
    ];
    let listing = repository.git(status).await?;
    let entries = listing.split('\0');
    let ignored = entries.filter_map(|entry| entry.strip_prefix("!! "));
    Ok(ignored
        .map(|path| path.trim_end_matches('/').into())
        .collect())
}
