//! Tells that a path has no link in it with one system call, where following it takes one for each name.

use std::path::{Component, Path};

/// Whether an absolute path, which need not exist, is known to have neither a link nor a `..` in it.
pub fn is_direct(path: &Path) -> bool {
    exists_directly(path).is_some()
}

/// Whether a direct path exists. Returns `None` if the path is not known to be direct.
pub(crate) fn exists_directly(path: &Path) -> Option<bool> {
    let goes_up = path.components().any(|it| it == Component::ParentDir);
    if goes_up || !path.is_absolute() {
        return None;
    }
    open_without_links(path)
}

#[cfg(target_os = "linux")]
fn open_without_links(path: &Path) -> Option<bool> {
    use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    match openat2(AT_FDCWD, path, how) {
        Ok(_) => Some(true),
        Err(nix::errno::Errno::ENOENT) => Some(false),
        Err(_) => None,
    }
}

#[cfg(not(target_os = "linux"))]
fn open_without_links(_path: &Path) -> Option<bool> {
    None
}
