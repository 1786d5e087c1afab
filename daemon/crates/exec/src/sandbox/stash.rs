//! Gives a worktree a stash of its own.
//!
//! Git keeps one stash for all the worktrees of a repository. An agent's `git stash pop` would take
//! the user's entry, or that of the task beside it. The stash is the files `refs/stash` and
//! `logs/refs/stash`, which git replaces by renaming. So the two folders that hold them are
//! replaced, and their subfolders, which hold the branches and tags, are shown inside.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use agentd_protocol::Env;

use super::layout::{Layout, View};
use crate::WorktreeView;
use crate::repository::git_folders;

/// These must exist beforehand, or what a command puts in them would stay in its worktree.
const USUAL_SUBFOLDERS: [&str; 4] = ["heads", "notes", "remotes", "tags"];

pub(super) fn make_private(
    view: &WorktreeView,
    layout: &mut Layout,
    env: &mut Env,
) -> io::Result<()> {
    let [_, repository] = &git_folders(&view.path)[..] else {
        return Ok(());
    };
    let is_writable = layout.view_of(repository) == &View::Writable;

    // With this format all shared refs are in one table. The worktree's HEAD has its own.
    let table = repository.join("reftable");
    if table.is_dir() {
        layout.set(table, View::ReadOnly);
        return Ok(());
    }

    let private = WorktreeView::stash_folder_of(&view.path);
    for name in ["refs", "logs/refs"] {
        let shared = repository.join(name);
        if is_writable {
            for subfolder in USUAL_SUBFOLDERS {
                fs::create_dir_all(shared.join(subfolder))?;
            }
        }
        replace_folder(&shared, &private.join(name), layout)?;
    }

    if is_writable {
        limit_gc(env);
        unpack_users_stash(repository)?;
        keep_users_entries(repository, &private, layout);
    }
    Ok(())
}

/// `git gc` would move the worktree's stash into `packed-refs`, where it would become the user's.
/// It would also fail to shorten the read-only list of the user's entries.
fn limit_gc(env: &mut Env) {
    let settings = [
        ("gc.packRefs", "false"),
        ("gc.reflogExpire", "never"),
        ("gc.reflogExpireUnreachable", "never"),
    ];
    let earlier = env
        .get("GIT_CONFIG_COUNT")
        .and_then(|count| count.parse().ok());
    let earlier: usize = earlier.unwrap_or(0);
    env.insert(
        "GIT_CONFIG_COUNT".into(),
        (earlier + settings.len()).to_string(),
    );
    for (number, (key, value)) in (earlier..).zip(settings) {
        env.insert(format!("GIT_CONFIG_KEY_{number}"), key.into());
        env.insert(format!("GIT_CONFIG_VALUE_{number}"), value.into());
    }
}

/// Shows `private` in the place of `shared`, with the subfolders of `shared` in it.
fn replace_folder(shared: &Path, private: &Path, layout: &mut Layout) -> io::Result<()> {
    let Ok(entries) = shared.read_dir() else {
        return Ok(());
    };
    let view = layout.view_of(shared).clone();
    let replacement = match view {
        View::Writable => View::WritableFrom(private.to_owned()),
        View::ReadOnly => View::ReadOnlyFrom(private.to_owned()),
        _ => return Ok(()),
    };

    fs::create_dir_all(private)?;
    layout.set(shared.to_owned(), replacement);
    for entry in entries.flatten() {
        if entry.file_type()?.is_dir() {
            // The mount point exists already after the first command.
            _ = fs::create_dir(private.join(entry.file_name()));
            layout.set(entry.path(), view.clone());
        }
    }
    Ok(())
}

/// Dropping the last entry of a stash also deletes its line in `packed-refs`, which is shared. If
/// that line is all that names the user's stash, this gives the stash a file of its own again.
fn unpack_users_stash(repository: &Path) -> io::Result<()> {
    let file = repository.join("refs/stash");
    if file.exists() || !repository.join("logs/refs/stash").exists() {
        return Ok(());
    }
    let packed = fs::read(repository.join("packed-refs")).unwrap_or_default();
    let mut lines = packed.split(|byte| *byte == b'\n');
    match lines.find_map(|line| line.strip_suffix(b" refs/stash")) {
        Some(commit) => File::create_new(file)?.write_all(&[commit, b"\n"].concat()),
        None => Ok(()),
    }
}

/// Shows the list of the user's entries under another name. `git gc` would otherwise find nothing
/// that refers to them, and delete them.
fn keep_users_entries(repository: &Path, private: &Path, layout: &mut Layout) {
    const SHOWN_AS: &str = "logs/refs/stash-of-the-checkout";
    let entries = repository.join("logs/refs/stash");
    if entries.exists() {
        _ = File::create_new(private.join(SHOWN_AS));
        layout.set(repository.join(SHOWN_AS), View::ReadOnlyFrom(entries));
    }
}
