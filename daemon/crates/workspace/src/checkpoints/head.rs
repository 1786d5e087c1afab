//! Finds the branch that a checkout is on. It reads git's files, because running git would slow the
//! end of each turn.

use std::path::Path;

use agentd_config::read_text;
use tokio::runtime::Handle;

use crate::Repository;

/// The branch that `HEAD` names in a repository of the reftable format, whatever is checked out.
pub(super) const REFTABLE_STUB: &str = ".invalid";

/// Returns the branch that is checked out at `root`, or `None` outside git or on a detached HEAD.
pub(super) fn branch(root: &Path) -> Option<String> {
    let dot_git = root.join(".git");
    let git_folder = if dot_git.is_dir() {
        dot_git
    } else {
        // In a worktree or a submodule, `.git` is a file that points to the folder.
        let pointer = read_text(dot_git).ok()?;
        root.join(pointer.strip_prefix("gitdir:")?.trim())
    };

    let head = read_text(git_folder.join("HEAD")).ok()?;
    let branch = head.strip_prefix("ref: refs/heads/")?.trim();
    if branch != REFTABLE_STUB {
        return Some(branch.to_owned());
    }

    let repository = Repository(root.to_owned());
    let asking = repository.git(["symbolic-ref", "--quiet", "HEAD"]);
    let head = Handle::current().block_on(asking).ok()?;
    Some(head.strip_prefix("refs/heads/")?.trim().to_owned())
}
