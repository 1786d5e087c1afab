//! Resolves the folder that a client names in a request, with its settings and the environment.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::{Config, ProjectConfig, own_env};
use agentd_core::ApiError;
use agentd_protocol::Env;

/// A folder as one client sees it. Requests that belong to no session work with this.
#[derive(Clone)]
pub(crate) struct ProjectContext {
    pub(crate) config: Arc<ProjectConfig>,
    pub(crate) cwd: PathBuf,
    pub(crate) env: Arc<Env>,
}

impl ProjectContext {
    /// Loads the settings of `cwd`. A client that sends no environment gets the daemon's.
    pub(crate) async fn load(
        config: &Config,
        cwd: &Path,
        env: Option<Env>,
    ) -> Result<Self, ApiError> {
        let cwd = folder(cwd).await?;
        let config = config.project(&cwd).await;
        let mut env = env.unwrap_or_else(own_env);
        config.settings.add_env_to(&mut env);
        Ok(Self {
            config,
            cwd,
            env: Arc::new(env),
        })
    }
}

/// Returns the canonical path of a folder that a client named, or says what is wrong with it.
pub(crate) async fn folder(cwd: &Path) -> Result<PathBuf, ApiError> {
    let invalid = |why: &dyn Display| ApiError::invalid(format!("cwd {}: {why}", cwd.display()));
    if !cwd.is_absolute() {
        return Err(invalid(&"it must be an absolute path"));
    }

    let path = cwd.to_owned();
    let resolve = move || path.canonicalize().map(|real| (real.is_dir(), real));
    let resolved = agentd_exec::blocking(resolve).await?;
    let (is_folder, real) = resolved.map_err(|error| invalid(&error))?;
    if !is_folder {
        return Err(invalid(&"it is not a folder"));
    }
    if real.to_str().is_none() {
        return Err(invalid(&"its real path is not UTF-8; rename the folder"));
    }
    Ok(real)
}
