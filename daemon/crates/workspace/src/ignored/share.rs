//! Gives a new worktree what git ignores in its checkout, so that the project works there at once.
//!
//! An ignored folder becomes a copy-on-write layer, which takes no time and no disk. A single file
//! cannot be layered, so it is copied. Secret files are left out.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use agentd_config::ProjectConfig;
use agentd_exec::{Exec, Layer, WorktreeView};
use agentd_protocol::agent::Worktree;
use anyhow::{Context, Result};
use tokio::fs::try_exists;
use tokio::task::spawn_blocking;

use super::copy::{copy, make_room};
use super::kinds::{is_build_output, is_worth_sharing, lies_in_tool_folder};
use super::named::{INCLUDE_FILE, copy_named};
use super::only_copies::Generating;
use super::outdated::{self, Outdated};
use crate::secret_files::holds_secret;
use crate::worktree::is_for_check;
use crate::{Repository, UntrackedFiles, check_out, setup};

const MAX_LAYERS: usize = 1000;
const MAX_COPIED_FILES: usize = 2000;
const MAX_COPIED_FILE_BYTES: u64 = 64 << 20;
const MAX_COPIED_BYTES: u64 = 256 << 20;
/// How many entries of the layers are searched for secret files, the shallowest first.
const MAX_SEARCHED_ENTRIES: usize = 2000;

/// A worktree that lacks these uses the checkout's, so that a change to them applies at once.
const SETTINGS: [&str; 3] = [".agentd", ".claude", ".mcp.json"];

/// What decides which ignored files a new worktree gets.
#[derive(Clone, Copy)]
pub struct Sharing<'a> {
    pub config: &'a ProjectConfig,
    pub exec: &'a Exec,
}

/// Fills a worktree that has only its commit's files, and saves its view.
pub(crate) async fn share(worktree: &Worktree, sharing: Sharing<'_>) -> Result<()> {
    let ignored = super::list_with_submodules(&worktree.origin, &worktree.path).await?;
    let settings = &sharing.config.settings.worktrees;
    // No commit brings a secret or large untracked file, so the user may name it too.
    let mut left_out = Vec::new();
    if !settings.copy.is_empty() || try_exists(worktree.origin.join(INCLUDE_FILE)).await? {
        left_out = UntrackedFiles::of(&Repository(worktree.origin.clone()))
            .await?
            .left_out();
    }

    let mut outdated = Outdated::default();
    if is_for_check(worktree) {
        outdated = outdated::find(worktree, &ignored).await?;
    }

    let owned = worktree.clone();
    let exec = sharing.exec.clone();
    let globs = settings.copy.clone();
    let fill = move || -> Result<(WorktreeView, Vec<PathBuf>)> {
        let generating = Generating::begin(&owned.path)?;
        let mut private = copy_named(&owned, &ignored, &globs)?;
        private.retain(|file| is_withheld(&owned.origin, file));
        private.extend(copy_named(&owned, &left_out, &globs)?);
        let mut shared = ignored.clone();
        shared.retain(|entry| !outdated.entries.contains(entry));
        let mut view = plan_view(&owned, &shared, &outdated.products, &exec)?;
        view.outdated = outdated.entries;
        // The agent may rewrite `.gitignore`, and the user's own files must not land even then.
        let is_users_file = |entry: &&PathBuf| {
            owned.path.join(entry).is_file() && !is_build_output(&owned.path, entry, entry)
        };
        private.extend(ignored.iter().filter(is_users_file).cloned());
        private.sort();
        private.dedup();
        view.save()?;
        generating.end()?;
        Ok((view, private))
    };
    let (view, private) = spawn_blocking(fill)
        .await?
        .context("cannot bring the checkout's ignored files into the worktree")?;
    check_out::note_copies(&Repository(worktree.path.clone()), private).await?;

    if settings.setup.is_some() {
        setup::inherit(worktree, &view).await?;
    }
    Ok(())
}

/// Marks a worktree's files as just changed if the checkout has, or has had, other versions.
///
/// A build tool trusts a result that is newer than its sources. But the user may have built in the
/// checkout a minute ago, from other sources, and that result shows through the layer.
pub async fn outdate_builds(view: &WorktreeView) -> Result<()> {
    let worktree = Repository(view.path.clone());
    let Some(head) = worktree.commit_of("HEAD").await? else {
        return Ok(());
    };
    let differing = [
        "diff",
        "--name-only",
        "--no-renames",
        "--ignore-submodules=dirty",
        "-z",
        &head,
        "--",
    ];
    let mut names = worktree.git(differing).await?;
    names += &Repository(view.checkout.clone()).git(differing).await?;

    let tracked = worktree.git(["ls-files", "-z"]).await?;

    let top = view.path.clone();
    let checkout = view.checkout.clone();
    let touch = move || {
        let modified = |path: PathBuf| path.metadata().and_then(|file| file.modified()).ok();
        let is_newer_in_checkout =
            |name: &&str| modified(checkout.join(name)) > modified(top.join(name));
        let rewritten = tracked.split_terminator('\0').filter(is_newer_in_checkout);
        for file in names
            .split_terminator('\0')
            .chain(rewritten)
            .map(|name| top.join(name))
        {
            if agentd_policy::resolve(&file) == file && file.is_file() {
                _ = File::open(file).and_then(|file| file.set_modified(SystemTime::now()));
            }
        }
    };
    Ok(spawn_blocking(touch).await?)
}

/// Copies the single files, prepares the layers, and returns the view that shows them, apart from
/// the `concealed` paths in the layers.
fn plan_view(
    worktree: &Worktree,
    ignored: &[PathBuf],
    concealed: &[PathBuf],
    exec: &Exec,
) -> io::Result<WorktreeView> {
    let mut view = WorktreeView::apart(worktree);
    // A subagent's worktree is made from its parent's, and looks as the parent's does.
    let parent = WorktreeView::load(&worktree.origin);
    if let Some(parent) = &parent {
        view.checkout.clone_from(&parent.checkout);
    }
    // At any other path the dependencies would lead back to the user's code.
    view.is_at_checkout = exec.can_cover(&view.checkout);
    if !view.is_at_checkout {
        return Ok(view);
    }

    let (folders, files): (Vec<_>, Vec<_>) = ignored
        .iter()
        .filter(|entry| {
            is_worth_sharing(&worktree.origin, entry) && !is_withheld(&worktree.origin, entry)
        })
        .partition(|entry| {
            let metadata = worktree.origin.join(entry).symlink_metadata();
            metadata.is_ok_and(|metadata| metadata.is_dir())
        });
    copy_files(worktree, files, &mut view.left_out)?;
    for folder in folders {
        add_layer(worktree, folder, parent.as_ref(), &mut view)?;
    }
    for path in concealed {
        let top = view.path.join(path);
        if view.layer_of(&top).is_some() && top.symlink_metadata().is_err() {
            view.conceal(path)?;
        }
    }
    conceal_secrets(&view)?;
    drop_unmountable(&mut view, exec)?;
    Ok(view)
}

/// A virtual environment is sometimes named `.env`, and dependencies bring test keys along.
fn is_withheld(checkout: &Path, relative: &Path) -> bool {
    let is_secret = holds_secret(checkout, relative) || relative.ends_with("secrets");
    is_secret && !lies_in_tool_folder(checkout, relative)
}

/// Copies the smallest files first, so that one large file does not crowd out many.
fn copy_files(
    worktree: &Worktree,
    files: Vec<&PathBuf>,
    left_out: &mut Vec<PathBuf>,
) -> io::Result<()> {
    let mut sized: Vec<(u64, &PathBuf)> = files
        .into_iter()
        .filter(|file| {
            !file
                .iter()
                .any(|name| SETTINGS.iter().any(|own| name == *own))
        })
        .filter_map(|file| {
            Some((
                worktree.origin.join(file).symlink_metadata().ok()?.len(),
                file,
            ))
        })
        .collect();
    sized.sort();

    let mut total_bytes = 0;
    for (number, (bytes, file)) in sized.into_iter().enumerate() {
        total_bytes += bytes;
        let fits = number < MAX_COPIED_FILES
            && bytes <= MAX_COPIED_FILE_BYTES
            && total_bytes <= MAX_COPIED_BYTES;
        if fits {
            copy(worktree, file)?;
        } else if !worktree.path.join(file).exists() {
            left_out.push(file.clone());
        }
    }
    Ok(())
}

fn add_layer(
    worktree: &Worktree,
    folder: &Path,
    parent: Option<&WorktreeView>,
    view: &mut WorktreeView,
) -> io::Result<()> {
    let top = worktree.path.join(folder);
    if !make_room(worktree, folder)? || top.is_symlink() || top.is_file() {
        return Ok(());
    }
    fs::create_dir_all(&top)?;

    let mut lower = vec![worktree.origin.join(folder)];
    if let Some(layer) = parent.and_then(|parent| parent.layer_of(&lower[0])) {
        lower.extend(layer.lower.iter().cloned());
    }
    let has_content = |path: &PathBuf| path.read_dir().is_ok_and(|mut all| all.next().is_some());
    if !lower.iter().any(has_content) {
        return Ok(());
    }
    if view.layers.len() == MAX_LAYERS {
        view.left_out.push(folder.to_owned());
        return Ok(());
    }
    view.layers.push(Layer {
        folder: folder.to_owned(),
        lower,
    });
    Ok(())
}

/// Makes the secret files inside the layers look deleted, apart from those that were copied by name.
fn conceal_secrets(view: &WorktreeView) -> io::Result<()> {
    let checkout = &view.checkout;
    let mut folders: VecDeque<PathBuf> = view
        .layers
        .iter()
        .map(|layer| layer.folder.clone())
        .collect();
    let mut entries_left = MAX_SEARCHED_ENTRIES;
    while entries_left > 0
        && let Some(folder) = folders.pop_front()
    {
        if lies_in_tool_folder(checkout, &folder) {
            continue;
        }
        let entries = checkout.join(&folder).read_dir().into_iter().flatten();
        for entry in entries.flatten().take(entries_left) {
            entries_left -= 1;
            let path = folder.join(entry.file_name());
            if is_withheld(checkout, &path) && view.path.join(&path).symlink_metadata().is_err() {
                view.conceal(&path)?;
            } else if entry.file_type()?.is_dir() {
                folders.push_back(path);
            }
        }
    }
    Ok(())
}

/// Some file systems cannot take part in an overlay. The set-up command then has to do the work.
fn drop_unmountable(view: &mut WorktreeView, exec: &Exec) -> io::Result<()> {
    let Some(mounted) = exec.mount_layers(view)? else {
        return Ok(());
    };
    let is_missing = |layer: &mut Layer| !mounted.is_mounted(&view.path.join(&layer.folder));
    let missing = view.layers.extract_if(.., is_missing);
    view.left_out.extend(missing.map(|layer| layer.folder));
    Ok(())
}
