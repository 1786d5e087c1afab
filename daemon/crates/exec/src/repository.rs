//! Finds the folders in which git keeps a checkout's history.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A file that only names a folder is shorter than this, in bytes.
const POINTER_FILE_LIMIT: u64 = 8192;

/// Returns the checkout's `.git` folder. For a linked worktree or a submodule, returns the folder
/// that its `.git` file names, and for a worktree also the folder that all worktrees share.
/// `workspace` must have no link in its path.
pub(crate) fn git_folders(workspace: &Path) -> Vec<PathBuf> {
    let dot_git = workspace.join(".git");
    let kind = dot_git.symlink_metadata();
    let git_folder = if kind.is_ok_and(|kind| kind.is_dir()) {
        Some(dot_git)
    } else if dot_git.is_dir() {
        dot_git.canonicalize().ok()
    } else {
        read_pointer_file(&dot_git, b"gitdir: ")
    };

    // These folders may become writable, and a command could have made the `.git` that names them.
    // So each must look like a repository's, and the shared one must hold the worktree's.
    let Some(git_folder) = git_folder.filter(|folder| folder.join("HEAD").is_file()) else {
        return Vec::new();
    };
    if let Some(shared) = read_pointer_file(&git_folder.join("commondir"), b"")
        && git_folder.starts_with(shared.join("worktrees"))
        && shared.join("objects").is_dir()
    {
        return vec![git_folder, shared];
    }
    vec![git_folder]
}

/// Reads the path that `file` holds after `prefix`. That path may be relative to the file's folder.
fn read_pointer_file(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    // Reading a named pipe would block, and a command could have left one here.
    let metadata = file.metadata().ok()?;
    if !metadata.is_file() || metadata.len() >= POINTER_FILE_LIMIT {
        return None;
    }
    let text = std::fs::read(file).ok()?;
    let path = OsStr::from_bytes(text.strip_prefix(prefix)?.trim_ascii_end());
    file.parent()?.join(path).canonicalize().ok()
}
