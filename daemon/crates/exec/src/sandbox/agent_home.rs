//! Gives another vendor's agent a home folder that is private to its session, and mounts the
//! user's settings and login for that agent in it.
//!
//! The agent's session files so survive a restart, and nothing that it writes reaches another
//! session or the user's own use of it. The one exception is its login.

use std::io;
use std::path::{Path, PathBuf};

use super::layout::{Layout, View, real_path};
use crate::{AgentRights, folders};

/// `homes` is the session's folder, on the host, for the homes of its agents.
pub(super) fn apply(
    layout: &mut Layout,
    agent: &AgentRights,
    home: &Path,
    homes: &Path,
) -> io::Result<()> {
    if layout.view_of(home) != &View::Unlisted {
        return Err(io::Error::other(
            "the whole home folder is open to commands here, and an agent must not have it",
        ));
    }
    let root = homes.join(&agent.name);
    let mut private = vec![(home.to_owned(), root.join("home"))];
    for (index, folder) in agent.folders.iter().enumerate() {
        private.push((mount_point(layout, folder), root.join(index.to_string())));
    }
    for (folder, on_host) in &private {
        std::fs::create_dir_all(on_host)?;
        layout.set(folder.clone(), View::Own(on_host.clone()));
    }
    drop_empty_folders(layout, &private);

    for path in &agent.settings {
        show(layout, path, View::ReadOnlyFrom, &private)?;
    }
    for path in &agent.logins {
        show(layout, path, View::WritableFrom, &private)?;
    }
    for (index, (path, content)) in agent.replaced.iter().enumerate() {
        if let Some(file) = real_path(path).filter(|file| file.is_file())
            && matches!(layout.view_of(&file), View::ReadOnly | View::Writable)
        {
            let stand_in = root.join(format!("{index}.json"));
            std::fs::write(&stand_in, content)?;
            layout.set(file, View::ReadOnlyFrom(stand_in));
        }
    }
    Ok(())
}

/// Mounts one of the user's files or folders, if it exists.
fn show(
    layout: &mut Layout,
    path: &Path,
    view: fn(PathBuf) -> View,
    private: &[(PathBuf, PathBuf)],
) -> io::Result<()> {
    let target = mount_point(layout, path);
    // Where the user has no such file, the agent could have left one for its next start.
    let holders = private.iter().filter_map(|(folder, on_host)| {
        let inner = target.strip_prefix(folder).ok()?;
        Some((inner, on_host))
    });
    if let Some((inner, on_host)) = holders.min_by_key(|(inner, _)| inner.iter().count()) {
        remove_inside(on_host, inner)?;
    }
    if let Some(source) = real_path(path) {
        layout.set(target, view(source));
    }
    Ok(())
}

/// Where a path of the host's is in the sandbox. A replaced folder holds none of the host's links.
fn mount_point(layout: &Layout, path: &Path) -> PathBuf {
    let mut point = PathBuf::new();
    for name in path {
        let is_hosts = matches!(layout.view_of(&point), View::ReadOnly | View::Writable);
        point.push(name);
        if is_hosts || matches!(layout.view_of(&point), View::Link(_)) {
            point = real_path(&point).unwrap_or(point);
        }
    }
    point
}

/// A private folder holds nothing of the user's, so nothing in it needs hiding. The empty folders
/// that would do so are read-only.
fn drop_empty_folders(layout: &mut Layout, private: &[(PathBuf, PathBuf)]) {
    let concealed: Vec<PathBuf> = layout
        .entries()
        .filter(|(_, view)| matches!(view, View::Hidden | View::Unlisted | View::Blank))
        .map(|(path, _)| path.to_owned())
        .collect();
    // Parents come first, so a path is judged when the folders above it have been dropped.
    for path in concealed {
        if let View::Own(holder) = layout.view_of_parent(&path)
            && private.iter().any(|(_, on_host)| on_host == holder)
        {
            layout.unset(&path);
        }
    }
}

/// Removes what lies at `inner` in a private folder. The agent may have put a link on the way, which
/// is removed and not followed.
fn remove_inside(folder: &Path, inner: &Path) -> io::Result<()> {
    let mut path = folder.to_owned();
    for name in inner {
        path.push(name);
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {}
            Ok(_) => return std::fs::remove_file(path),
            Err(_) => return Ok(()),
        }
    }
    if path == folder {
        return Ok(());
    }
    folders::remove_tree(&path)
}
