//! The part of [`Sandboxes`] that deals with worktrees: their layers, and their place in the tree.

use std::io;
use std::path::Path;
use std::sync::Arc;

use agentd_protocol::Env;

use super::layout::{Layout, View, real_path};
use super::mounts::MountPlan;
use super::same_path::{self, Alias};
use super::{Enforcement, Lease, MountedLayers, PreparedSandbox, Sandboxes, stash};
use crate::WorktreeView;

impl Sandboxes {
    pub(crate) fn can_cover(&self, checkout: &Path) -> bool {
        self.machine().user_namespace.is_some() && !self.holds_own_files(checkout)
    }

    pub(crate) fn mount_layers(
        &self,
        view: &WorktreeView,
    ) -> io::Result<Option<Arc<MountedLayers>>> {
        match &self.machine().user_namespace {
            Some(user_namespace) => self.layers.get(view, user_namespace),
            None => Ok(None),
        }
    }

    /// Gives one of the user's own programs, such as a hook, the worktree's layers and nothing else.
    pub(crate) fn prepare_layers(
        &self,
        view: &WorktreeView,
    ) -> io::Result<Option<PreparedSandbox<'_>>> {
        if view.layers.is_empty() {
            return Ok(None);
        }
        self.mounts_only(view, &Layout::unconfined(), &[])
    }

    /// Confines nothing, but still shows the worktree at the checkout's path. Otherwise a virtual
    /// environment would run the user's code, and install into the user's folder.
    pub(crate) fn prepare_unconfined(
        &self,
        view: &WorktreeView,
        env: &mut Env,
    ) -> io::Result<Option<PreparedSandbox<'_>>> {
        if !view.is_at_checkout {
            return Ok(None);
        }
        let mut layout = Layout::unconfined();
        stash::make_private(view, &mut layout, env)?;
        let aliases = same_path::aliases(view, &mut layout)?;
        self.mounts_only(view, &layout, &aliases)
    }

    /// Completes a sandbox's layout for a worktree, and returns the aliases that go with it.
    pub(super) fn place_worktree(
        &self,
        view: &WorktreeView,
        layout: &mut Layout,
        env: &mut Env,
    ) -> io::Result<Vec<Alias>> {
        let has_namespaces = self.machine().user_namespace.is_some();
        let is_at_checkout = view.is_at_checkout && has_namespaces;
        if !is_at_checkout && !self.holds_home(&view.checkout) {
            same_path::hide_checkout(view, layout);
        }
        if has_namespaces {
            stash::make_private(view, layout, env)?;
        }
        if is_at_checkout {
            same_path::aliases(view, layout)
        } else {
            Ok(Vec::new())
        }
    }

    fn mounts_only(
        &self,
        view: &WorktreeView,
        layout: &Layout,
        aliases: &[Alias],
    ) -> io::Result<Option<PreparedSandbox<'_>>> {
        let Some(user_namespace) = &self.machine().user_namespace else {
            return Ok(None);
        };
        let layers = Vec::from_iter(self.mount_layers(view)?);
        let plan = MountPlan::new(layout, &layers, aliases)?;
        Ok(Some(PreparedSandbox {
            enforcement: Enforcement {
                namespaces: Some((user_namespace, plan)),
                landlock: None,
                seccomp: None,
            },
            has_host_network: true,
            lease: Lease {
                mounts: None,
                session: None,
                caches: None,
                layers,
                guard: None,
                _placeholders: None,
            },
        }))
    }

    /// Covering such a checkout would cover the worktree itself, or the tools in the home folder.
    fn holds_own_files(&self, checkout: &Path) -> bool {
        let mut folders = [&self.paths.data, &self.paths.cache]
            .into_iter()
            .filter_map(real_path);
        self.holds_home(checkout) || folders.any(|folder| folder.starts_with(checkout))
    }

    fn holds_home(&self, checkout: &Path) -> bool {
        real_path(&self.paths.home).is_some_and(|home| home.starts_with(checkout))
    }
}

impl Layout {
    fn unconfined() -> Self {
        let mut layout = Self::default();
        layout.set("/".into(), View::Writable);
        layout
    }
}
