//! Typed settings: the user's and each project's, read again when their files change.
//!
//! Each file becomes a layer (`layer`). The `loader` gathers the layers that apply in a folder,
//! has `rights` list what in them needs the user's trust, and merges them into a [`ProjectConfig`].
//!
//! Nothing watches the files. Each use compares their `stat` with the last one, so an idle daemon
//! does no work.
//!
//! This crate is internal to agentd and is not a stable API. Only `agentd-protocol` is.

mod agents;
pub mod atomic;
mod checkpoints;
mod claude;
mod commands;
mod comments;
mod context;
pub mod describe;
pub mod document;
mod edit;
mod env;
pub mod external_agents;
mod hook_check;
mod hook_scripts;
pub mod hooks;
pub mod http;
pub mod index;
pub mod keys;
mod layer;
mod loader;
mod locate;
pub mod markdown;
pub mod mcp;
mod merged;
pub mod models;
pub mod notify;
mod permissions;
pub mod plugin;
mod project;
mod restrictions;
mod rights;
pub mod rule;
pub mod secret;
mod settings;
mod stamps;
mod syntax;
mod tasks;
mod text;
mod toml_depth;
mod trust;
pub mod turns;
mod unknown_keys;
mod version;
mod web;

#[cfg(test)]
mod fuzzing;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_core::ApiError;
use agentd_protocol::config::Problem;
use agentd_protocol::{Env, Paths};
use lru::LruCache;
use parking_lot::Mutex;

pub use self::atomic::write_atomic;
pub use self::edit::{project_file, written_settings};
use self::loader::Loader;
pub use self::locate::{line_at, toml_offset};
use self::merged::Layers;
pub use self::merged::ProjectConfig;
pub use self::project::Project;
pub use self::settings::Settings;
pub use self::stamps::Stamps;
pub use self::syntax::{parse, plainly};
pub use self::text::{edit_text, edit_toml, read_text, read_text_within};
pub use self::toml_depth::parse_toml;

/// How many folders' settings stay in memory.
const MAX_CACHED_FOLDERS: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");

/// The handle through which all settings are read and changed. It is cheap to clone.
#[derive(Clone)]
pub struct Config(Arc<Shared>);

struct Shared {
    paths: Paths,
    /// The user's files, without any project's.
    user: Mutex<Arc<Layers>>,
    /// The settings in force in each folder, by the folder's canonical path.
    folders: Mutex<LruCache<PathBuf, Arc<ProjectConfig>>>,
}

impl Config {
    /// Reads the user's settings. It fails when the user's `config.toml` is broken.
    pub fn open(paths: &Paths) -> anyhow::Result<Self> {
        let user = Loader::new(paths, &[]).load_user();
        if let Some(problem) = user.unusable()
            && problem.file == paths.config_file()
        {
            anyhow::bail!(
                "{problem}\nFix the file in an editor, or move it away: `agentctl config set` \
                 needs the daemon."
            );
        }
        Ok(Self(Arc::new(Shared {
            paths: paths.clone(),
            user: Mutex::new(Arc::new(user)),
            folders: Mutex::new(LruCache::new(MAX_CACHED_FOLDERS)),
        })))
    }

    /// Returns the folders in which the daemon keeps its files.
    pub fn paths(&self) -> &Paths {
        &self.0.paths
    }

    /// Returns the user's settings, without any project's. Unless the files have changed, this
    /// costs a few `stat` calls.
    pub fn user(&self) -> Arc<Settings> {
        self.user_layers().settings.clone()
    }

    /// Returns the settings in force in a folder.
    pub async fn project(&self, cwd: impl AsRef<Path>) -> Arc<ProjectConfig> {
        let cwd = cwd.as_ref().to_owned();
        self.run_blocking(move |config| config.project_blocking(&cwd))
            .await
    }

    /// Does the same as [`Self::project`], for a caller that is not on the async runtime.
    pub fn project_blocking(&self, cwd: &Path) -> Arc<ProjectConfig> {
        let cwd = cwd.canonicalize().unwrap_or_else(|_| cwd.to_owned());
        let project = Project::find(&cwd, &self.0.paths.home);
        let cached = self.0.folders.lock().get(&cwd).cloned();
        if let Some(cached) = cached
            && cached.project == project
            && cached.layers.stamps.are_current()
        {
            return cached;
        }

        // If a file is broken now, the loader falls back on a version that was read before.
        let mut last_good = self.user_layers().list.clone();
        for (_, config) in self.0.folders.lock().iter() {
            last_good.extend_from_slice(&config.layers.list);
        }
        let config = Arc::new(Loader::new(&self.0.paths, &last_good).load_project(project, &cwd));
        self.0.folders.lock().put(cwd, config.clone());
        config
    }

    /// Trusts what the project holds now. With `digest`, it does so only if the project still
    /// holds what the user was shown.
    pub async fn trust(
        &self,
        cwd: PathBuf,
        digest: Option<String>,
    ) -> Result<Arc<ProjectConfig>, ApiError> {
        self.trust_keys(cwd, digest, Vec::new()).await
    }

    /// As [`Self::trust`], but only for these settings, unless `keys` is empty.
    pub async fn trust_keys(
        &self,
        cwd: PathBuf,
        digest: Option<String>,
        keys: Vec<String>,
    ) -> Result<Arc<ProjectConfig>, ApiError> {
        self.run_blocking(move |config| {
            let current = config.project_blocking(&cwd);
            current.usable()?;
            if digest.is_some_and(|digest| digest != current.trust.digest) {
                return Err(ApiError::conflict(
                    "the project has changed since it was shown: see `agentctl trust --show`",
                ));
            }
            if keys.is_empty() {
                current.trust.grant()?;
            } else {
                current.trust.grant_keys(&keys)?;
            }
            Ok(config.project_blocking(&cwd))
        })
        .await
    }

    /// Revokes the trust in a project, in all of its worktrees.
    pub async fn untrust(&self, cwd: PathBuf) -> Result<Arc<ProjectConfig>, ApiError> {
        self.run_blocking(move |config| {
            config.project_blocking(&cwd).trust.revoke()?;
            Ok(config.project_blocking(&cwd))
        })
        .await
    }

    /// Returns the file with the rules that the user saved for a project. It is outside the
    /// project.
    pub fn saved_rules(&self, project: &Project) -> PathBuf {
        project.saved_rules(&self.0.paths)
    }

    /// Returns the user's settings files, and what is wrong in them.
    pub fn user_files(&self) -> (Vec<PathBuf>, Vec<Problem>) {
        let user = self.user_layers();
        (user.files(), user.problems.clone())
    }

    /// Returns the user's files, read again if they have changed. New problems are logged.
    fn user_layers(&self) -> Arc<Layers> {
        let mut user = self.0.user.lock();
        if !user.stamps.are_current() {
            let fresh = Loader::new(&self.0.paths, &user.list).load_user();
            for problem in &fresh.problems {
                if !user.problems.contains(problem) {
                    tracing::warn!("{problem}");
                }
            }
            *user = Arc::new(fresh);
        }
        user.clone()
    }

    /// Runs `work` on a thread that may block.
    async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let config = self.clone();
        match tokio::task::spawn_blocking(move || work(&config)).await {
            Ok(value) => value,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and is about to drop the caller.
            Err(_) => std::future::pending().await,
        }
    }
}

/// Returns the daemon's environment, for work for which no client brought one. The variables with
/// which a service manager talks to the daemon are left out.
pub fn own_env() -> Env {
    std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .filter(|(name, _)| !name.starts_with("LISTEN_") && name != "NOTIFY_SOCKET")
        .collect()
}
