//! Turns the paths that calls and rules name into the paths that they really lead to.

use std::path::{Component, Path, PathBuf};

use agentd_exec::FileView;

/// The most links that are followed in one path. The kernel gives up after as many.
const MAX_LINKS: u32 = 40;

/// The devices under `/dev` that are streams of bytes and not files.
const STREAM_DEVICES: [&str; 7] = [
    "null", "stdin", "stdout", "stderr", "zero", "random", "urandom",
];

/// A path as it was named, and where that name leads.
pub(super) struct ResolvedPath {
    /// The path without `.` and `..`, but with its links. A path into the checkout that a worktree
    /// stands in for is given as the worktree's.
    pub(super) named: PathBuf,
    /// The path on the host, with every link followed.
    pub(super) real: PathBuf,
}

/// What a call does with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Read,
    Write,
}

impl ResolvedPath {
    pub(super) fn new(path: &Path) -> Self {
        Self {
            named: tidy(path),
            real: resolve(path),
        }
    }

    /// For a path that means what it does in `view`.
    pub(super) fn seen_in(view: &FileView, path: &Path) -> Self {
        Self {
            named: view.in_worktree(&tidy(path)).into_owned(),
            real: locate(view, path),
        }
    }

    /// For a path that is known to have no link in it. This makes no system call.
    pub(super) fn without_links(path: &Path) -> Self {
        Self {
            named: path.to_owned(),
            real: path.to_owned(),
        }
    }
}

/// Makes a path absolute: from `home` if it starts with `~`, and otherwise from `base`.
pub fn absolute(path: impl AsRef<Path>, base: &Path, home: &Path) -> PathBuf {
    match path.as_ref().strip_prefix("~") {
        Ok(rest) => home.join(rest),
        Err(_) => base.join(&path),
    }
}

/// Follows the links in an absolute path, which need not exist. A link that leads nowhere yet is
/// followed too, because a write through that link would create its target.
pub fn resolve(path: &Path) -> PathBuf {
    if agentd_exec::is_direct(path) {
        return path.components().collect();
    }
    locate(&FileView::default(), path)
}

/// As [`resolve`], for a path that means what it does in `view`. The result is a path on the host.
pub(super) fn locate(view: &FileView, path: &Path) -> PathBuf {
    let mut links_left = MAX_LINKS;
    let seen = normalize(view, path, &mut links_left);
    view.on_host(&seen).into_owned()
}

/// Removes `.` and `..` from a path by its text alone, and follows no link.
pub fn tidy(path: &Path) -> PathBuf {
    let mut links_left = 0;
    normalize(&FileView::default(), path, &mut links_left)
}

/// Removes `.` and `..` from a path, and follows its links until `links_left` runs out.
fn normalize(view: &FileView, path: &Path, links_left: &mut u32) -> PathBuf {
    let mut real = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                real.pop();
            }
            Component::RootDir | Component::Prefix(_) => real.push(component),
            Component::Normal(name) => {
                real.push(name);
                if *links_left > 0
                    && let Ok(target) = view.source(&view.on_host(&real)).read_link()
                {
                    *links_left -= 1;
                    real.pop();
                    real = normalize(view, &real.join(target), links_left);
                }
            }
        }
    }
    real
}

/// Whether a path names a stream such as `/dev/null` or `/dev/fd/2`, which needs no permission.
pub(super) fn is_stream(path: &Path) -> bool {
    let Some(name) = path.to_str().and_then(|path| path.strip_prefix("/dev/")) else {
        return false;
    };
    let is_descriptor = name
        .strip_prefix("fd/")
        .is_some_and(|number| number.parse::<u8>().is_ok());
    STREAM_DEVICES.contains(&name) || is_descriptor
}
