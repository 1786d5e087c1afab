//! Shows a worktree at the path of the user's checkout.
//!
//! All that names the checkout then leads to the worktree: a virtual environment, an editable
//! install, an absolute link, a build cache. `../sibling` is the checkout's sibling, and no command
//! can reach the user's own files.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::layout::{Layout, View};
use crate::WorktreeView;
use crate::repository::git_folders;
use crate::view::moved;

/// Shows what a command sees at `from` at `to` as well, with all that is mounted under it.
pub(super) struct Alias {
    pub(super) from: PathBuf,
    pub(super) to: PathBuf,
}

/// Returns the aliases that put the worktree in the checkout's place, in the order to make them.
pub(super) fn aliases(view: &WorktreeView, layout: &mut Layout) -> io::Result<Vec<Alias>> {
    let mut aliases = Vec::new();

    // The repository usually lies in the checkout, which is about to be covered. So it gets a second
    // path, and the worktree's `.git` file is replaced by one that names this path.
    if let [own, shared] = git_folders(&view.path).as_slice() {
        let folder = WorktreeView::folder_of(&view.path);
        let repository = folder.join("git");
        let pointer = folder.join("git-pointer");
        if !pointer.exists() {
            std::fs::create_dir_all(&repository)?;
            let own = moved(own, shared, &repository).unwrap_or_default();
            let text = [b"gitdir: ", own.as_os_str().as_bytes(), b"\n"].concat();
            agentd_config::atomic::replace_file(&pointer, 0o644, |file| {
                io::Write::write_all(file, &text)
            })?;
        }
        layout.show(&repository);
        layout.show(&pointer);
        aliases.push(Alias {
            from: shared.clone(),
            to: repository,
        });
        aliases.push(Alias {
            from: pointer,
            to: view.path.join(".git"),
        });
    }

    layout.show(&view.checkout);
    aliases.push(Alias {
        from: view.path.clone(),
        to: view.checkout.clone(),
    });
    Ok(aliases)
}

/// For a worktree that cannot take the checkout's place: hides the checkout apart from its
/// repository. A check that reaches for the user's code then fails, and does not pass on it.
pub(super) fn hide_checkout(view: &WorktreeView, layout: &mut Layout) {
    layout.set(view.checkout.clone(), View::Hidden);
    for folder in git_folders(&view.path) {
        layout.show(&folder);
    }
}
