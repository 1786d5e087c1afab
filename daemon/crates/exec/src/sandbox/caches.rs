//! Gives each project tool caches of its own, so that no command can poison those the user's shell
//! trusts.
//!
//! Where it can, the project's cache is a copy-on-write layer over the user's, at the same path:
//! what the user has downloaded is there, and builds in and out of the sandbox do not invalidate
//! each other. Otherwise a variable points the tool at a separate folder.

use std::io;
use std::path::{Path, PathBuf};

use agentd_protocol::Env;

use super::home::Survey;
use super::known_caches::{self, CACHES, Cache};
use super::layout::{Layout, View, has_program, real_path};
use super::namespaces::{MountNamespace, UserNamespace};
use super::overlay::{Overlay, OverlayFolders};
use super::placeholders::HUSKY_OUTPUT;
use super::pnpm;
use crate::repository::git_folders;
use crate::{Sandbox, folders};

/// The caches of one project.
pub(super) struct Caches {
    pub(super) folder: PathBuf,
    /// The namespace that holds the layers. They are mounted once for all of the project's
    /// commands, because two overlay mounts may not share the folder for their changes.
    pub(super) mounts: Option<MountNamespace>,
    /// Each folder of the user's that has a layer, with where that layer is mounted.
    layers: Vec<(PathBuf, PathBuf)>,
}

impl Caches {
    /// Creates the project's cache folder and, with namespaces, mounts a layer over each cache that
    /// the user has.
    pub(super) fn open(
        folder: PathBuf,
        user_namespace: Option<&UserNamespace>,
        sandbox: &Sandbox,
        home: &Path,
        env: &Env,
    ) -> io::Result<Self> {
        folders::create_or_touch(&folder)?;
        std::fs::create_dir_all(folder.join("separate"))?;
        let mut caches = Self {
            folder,
            mounts: None,
            layers: Vec::new(),
        };
        let Some(user_namespace) = user_namespace else {
            return Ok(caches);
        };

        let wanted = folders_to_layer(sandbox, home, env);
        let mut overlays = Vec::new();
        for (name, lower) in &wanted {
            overlays.push(prepare_layer(
                lower,
                &caches.folder.join("layers").join(name),
            )?);
        }
        if !overlays.is_empty() {
            caches.mounts = Some(user_namespace.mount_overlays(&mut overlays)?);
        }
        for ((_, lower), overlay) in wanted.into_iter().zip(overlays) {
            if overlay.is_mounted {
                caches.layers.push((lower, overlay.target));
            }
        }
        Ok(caches)
    }

    /// Gives the command writable folders of the project's in place of those that it may not see.
    pub(super) fn replace_folders(
        &self,
        layout: &mut Layout,
        survey: &Survey,
        sandbox: &Sandbox,
    ) -> io::Result<()> {
        let hidden = survey
            .replaced
            .iter()
            .filter(|(_, path)| layout.view_of(path) == &View::Unlisted);
        let mut folders: Vec<_> = hidden.cloned().collect();

        // Husky fails an install unless it can write its hooks, and the user's must stay as they are.
        let husky = sandbox.workspace.join(HUSKY_OUTPUT);
        let is_locked = layout.view_of_parent(&husky) == &View::ReadOnly;
        if is_locked && !sandbox.grant.git && real_path(&husky).as_ref() == Some(&husky) {
            folders.push(("husky", husky));
        }

        for (name, path) in folders {
            let own = self.folder.join("own").join(name);
            if !own.exists() {
                std::fs::create_dir_all(&own)?;
            }
            layout.set(path, View::Own(own));
        }
        Ok(())
    }

    /// Puts the caches in a command's layout and environment.
    pub(super) fn apply(&self, layout: &mut Layout, env: &mut Env, home: &Path, sandbox: &Sandbox) {
        for (lower, mounted) in &self.layers {
            // A cache that is writable already needs nothing, and none may uncover what is hidden.
            if matches!(
                layout.view_of(lower),
                View::ReadOnly | View::Unlisted | View::Own(_)
            ) {
                layout.set(lower.clone(), View::WritableFrom(mounted.clone()));
            }
        }
        pnpm::pin_store(layout, env, home, sandbox);

        let separate_root = self.folder.join("separate");
        for cache in &CACHES {
            let location = cache.location(home, env);
            let existing = real_path(&location);
            let view = layout.view_of(existing.as_ref().unwrap_or(&location));
            if !matches!(view, View::ReadOnly | View::Unlisted) {
                continue;
            }

            // Until the project downloads something, the user's read-only cache serves it better
            // than an empty one.
            let separate = separate_root.join(cache.name);
            let user_cache_suffices = existing.is_some()
                && *view == View::ReadOnly
                && !sandbox.may_download
                && cache
                    .downloads
                    .is_some_and(|downloads| !separate.join(downloads).exists());
            if !user_cache_suffices && let Some(variable) = cache.replacing_variable() {
                link_settings(cache, &location, &separate);
                env.insert(variable.to_owned(), separate.to_string_lossy().into_owned());
            }
        }
        layout.set(separate_root, View::Writable);
    }
}

/// The existing folders that get a layer, each with a name for that layer.
fn folders_to_layer(sandbox: &Sandbox, home: &Path, env: &Env) -> Vec<(String, PathBuf)> {
    let replaced = known_caches::replaced(home, env);
    let mut wanted = known_caches::in_shared_folders(home, env);
    for cache in &CACHES {
        let location = cache.location(home, env);
        let can_be_created = replaced.iter().any(|(_, own)| location.starts_with(own));
        // The tool would create its folder on first use, which the read-only home forbids.
        if !can_be_created && cache.programs.iter().any(|name| has_program(env, name)) {
            _ = std::fs::create_dir_all(&location);
        }
        wanted.push((cache.name.to_owned(), location));
    }

    let mut folders: Vec<(String, PathBuf)> = Vec::new();
    for (name, location) in wanted {
        let is_covered = |path: &Path| folders.iter().any(|(_, outer)| path.starts_with(outer));
        // Some users have `GOPATH=$HOME`.
        let is_cache = |path: &PathBuf| path.is_dir() && !home.starts_with(path);
        if let Some(lower) = real_path(location).filter(|path| is_cache(path) && !is_covered(path))
        {
            folders.push((name, lower));
        }
    }

    let is_covered = |path: &PathBuf| folders.iter().any(|(_, outer)| path.starts_with(outer));
    let store = pnpm::store_in_use(sandbox).filter(|store| !is_covered(store));
    folders.extend(store.map(|store| ("pnpm-store".to_owned(), store)));

    // Git LFS writes to its folder even for `git status`.
    let repository = git_folders(&sandbox.workspace).pop();
    let lfs = repository.map(|repository| repository.join("lfs"));
    // A command could have left a link there, to any folder of the user's.
    let lfs = lfs
        .and_then(real_path)
        .filter(|lfs| lfs.ends_with("lfs") || lfs.join("objects").is_dir());
    folders.extend(lfs.map(|lfs| ("git-lfs".to_owned(), lfs)));
    folders
}

/// Links a tool's settings from the user's cache into the project's separate folder.
fn link_settings(cache: &Cache, user_cache: &Path, separate: &Path) {
    for name in cache.settings {
        let settings = user_cache.join(name);
        if !settings.exists() {
            continue;
        }
        // The folder and the link exist already after the first command, so errors are ignored.
        let _ = std::fs::create_dir(separate);
        // A command could have replaced the folder with a link to anywhere.
        if separate
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_dir())
        {
            let _ = std::os::unix::fs::symlink(settings, separate.join(name));
        }
    }
}

/// Creates, under `folder`, the folders of an overlay over the user's cache `lower`.
fn prepare_layer(lower: &Path, folder: &Path) -> io::Result<Overlay> {
    let changes = folder.join("changes");
    let target = folder.join("mount");
    for path in [&changes, &target] {
        std::fs::create_dir_all(path)?;
    }
    Overlay::new(OverlayFolders {
        lower: &[lower.to_owned()],
        changes: &changes,
        work: &folder.join("work"),
        target: &target,
    })
}
