//! Installs, updates and removes plugins. Each version is a separate copy of the plugin's files,
//! and one list says which version is in use.
//!
//! Files are in place before the list names them, and are deleted only after the list has stopped
//! naming them, so a crash breaks nothing.

mod fetch;
mod files;
mod listing;
mod marketplaces;
mod review;
mod staged;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use agentd_config::Stamps;
use agentd_config::plugin::{Installed, Plugin, Record, Version};
use agentd_core::ApiError;
use agentd_protocol::plugin::{self as wire, Origin};
use agentd_protocol::{Env, Paths, code};
use anyhow::Context;
use tempfile::TempDir;
use tokio::sync::Mutex;

use self::listing::{Listing, Location};
pub(crate) use self::marketplaces::{MARKETPLACES_FILE, back_up_marketplaces};
use self::review::review;
pub(crate) use self::review::{Surroundings, unmet_needs};
use self::staged::{Source, Staged};

/// How many earlier versions of a plugin are kept for rollbacks.
const MAX_EARLIER_VERSIONS: usize = 4;

/// The handle through which plugins are listed and changed. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Plugins {
    paths: Arc<Paths>,
    /// Held while the list or the installed files are read or changed.
    lock: Arc<Mutex<()>>,
    /// Deletes, on first use, the copies that an earlier daemon left in the staging folder.
    clean_staging: Arc<Once>,
}

impl Plugins {
    pub(crate) fn new(paths: &Paths) -> Self {
        Self {
            paths: Arc::new(paths.clone()),
            lock: Arc::default(),
            clean_staging: Arc::new(Once::new()),
        }
    }

    pub(crate) async fn list(
        &self,
        surroundings: Surroundings,
    ) -> Result<Vec<wire::Plugin>, ApiError> {
        self.with_list(move |paths, Installed(records)| {
            let plugins = records
                .iter()
                .map(|(name, record)| describe(paths, name, record, &surroundings));
            Ok(plugins.collect())
        })
        .await
    }

    pub(crate) async fn show(
        &self,
        name: String,
        surroundings: Surroundings,
    ) -> Result<wire::Plugin, ApiError> {
        self.with_list(move |paths, mut installed| {
            let record = find_record(&mut installed, &name)?;
            Ok(describe(paths, &name, record, &surroundings))
        })
        .await
    }

    /// Returns where an installed plugin came from.
    pub(crate) async fn origin(&self, name: String) -> Result<Origin, ApiError> {
        self.with_list(move |_, mut installed| {
            let record = find_record(&mut installed, &name)?;
            Ok(record.current.origin.clone())
        })
        .await
    }

    /// Copies a plugin aside and reviews the copy, so that what is checked is what gets installed.
    /// A relative folder starts at `cwd`.
    pub(crate) async fn stage(
        &self,
        origin: Origin,
        cwd: &Path,
        env: &Env,
        surroundings: Surroundings,
    ) -> Result<Staged, ApiError> {
        let origin = self.resolve(origin, cwd).await?;
        let scratch = self.create_scratch_folder().await?;
        let source = find_source(&origin, scratch.path(), env).await?;
        let stage = move || Staged::new(origin, source, scratch, &surroundings);
        agentd_exec::blocking(stage).await?
    }

    /// Installs a staged plugin. For an update, `updated` is the name of the installed plugin.
    /// `digest` is the digest of what the user was shown.
    pub(crate) async fn install(
        &self,
        staged: Staged,
        updated: Option<String>,
        digest: Option<String>,
        surroundings: Surroundings,
    ) -> Result<wire::Plugin, ApiError> {
        self.with_list(move |paths, mut installed| {
            staged.check(updated.as_deref(), digest.as_deref())?;
            let name = staged.name();
            let version = &staged.version;

            let record = installed.0.entry(name.to_owned()).or_insert(Record {
                enabled: true,
                current: version.clone(),
                earlier: Vec::new(),
            });
            check_same_source(name, &record.current.origin, &version.origin)?;
            make_current(record, version);
            // An update leaves a disabled plugin disabled.
            if updated.is_none() {
                record.enabled = true;
            }
            let record = record.clone();

            staged
                .move_to(&version.folder(paths, name))
                .context("cannot put the plugin's files in place")?;
            fs::create_dir_all(Installed::data_folder(paths, name))
                .context("cannot make the plugin's data folder")?;
            save(paths, &installed, name)?;
            Ok(describe(paths, name, &record, &surroundings))
        })
        .await
    }

    /// Goes back to the version before the current one, and deletes the current one.
    pub(crate) async fn roll_back(
        &self,
        name: String,
        surroundings: Surroundings,
    ) -> Result<wire::Plugin, ApiError> {
        self.with_list(move |paths, mut installed| {
            let record = find_record(&mut installed, &name)?;
            record.current = match record.earlier.pop() {
                Some(version) if version.folder(paths, &name).is_dir() => version,
                _ => {
                    let message = format!("no earlier version of {name} is kept");
                    return Err(ApiError::conflict(message));
                }
            };
            let described = describe(paths, &name, record, &surroundings);
            save(paths, &installed, &name)?;
            Ok(described)
        })
        .await
    }

    pub(crate) async fn set_enabled(&self, name: String, enabled: bool) -> Result<(), ApiError> {
        self.with_list(move |paths, mut installed| {
            find_record(&mut installed, &name)?.enabled = enabled;
            save(paths, &installed, &name)
        })
        .await
    }

    /// Removes a plugin with all its versions and its data.
    pub(crate) async fn remove(&self, name: String) -> Result<(), ApiError> {
        self.with_list(move |paths, mut installed| {
            find_record(&mut installed, &name)?;
            installed.0.remove(&name);
            save(paths, &installed, &name)
        })
        .await
    }

    /// Returns why the list of plugins cannot be read, if it cannot.
    pub(crate) async fn damage(&self) -> Option<ApiError> {
        let paths = self.paths.clone();
        let result = tokio::task::spawn_blocking(move || read_list(&paths)).await;
        result.ok()?.err()
    }

    /// Runs `work` on the list of plugins, under the lock and on a thread that may block.
    async fn with_list<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Paths, Installed) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let paths = self.paths.clone();
        let guard = self.lock.clone().lock_owned().await;
        agentd_exec::blocking(move || {
            // The thread holds the lock, because it goes on even if the caller is cancelled.
            let _guard = guard;
            work(&paths, read_list(&paths)?)
        })
        .await?
    }

    /// Creates a folder beside the installed plugins, from which a rename can install a copy.
    async fn create_scratch_folder(&self) -> Result<TempDir, ApiError> {
        let clean_staging = self.clean_staging.clone();
        self.with_list(move |paths, _| {
            let staging = Installed::folder(paths).join(".staging");
            clean_staging.call_once(|| _ = fs::remove_dir_all(&staging));

            let scratch = fs::create_dir_all(&staging)
                .and_then(|()| staging.canonicalize())
                .and_then(TempDir::new_in)
                .with_context(|| format!("cannot write in {}", staging.display()))?;
            Ok(scratch)
        })
        .await
    }
}

/// Fetches the origin into `scratch`, and for a marketplace's plugin what its entry points to.
async fn find_source(origin: &Origin, scratch: &Path, env: &Env) -> Result<Source, ApiError> {
    let (root, commit) = fetch::files_of(origin, scratch.join("checkout"), env).await?;
    let mut source = Source {
        label: fetch::without_password(&origin.source),
        root,
        subfolder: origin.path.clone().unwrap_or_default(),
        commit,
        entry: None,
    };
    let Some(name) = origin.name.clone() else {
        return Ok(source);
    };

    let folder = source.root.join(&source.subfolder);
    let label = source.label.clone();
    let find = move || Listing::read(&folder, &label)?.find(&name);
    let (entry, location) = agentd_exec::blocking(find).await??;
    source.entry = Some(entry);
    match location {
        Location::Inside(path) => source.subfolder.push(path),
        Location::Elsewhere(other) => {
            (source.root, source.commit) =
                fetch::files_of(&other, scratch.join("plugin"), env).await?;
            source.label = fetch::without_password(&other.source);
            source.subfolder = other.path.unwrap_or_default();
        }
    }
    Ok(source)
}

fn read_list(paths: &Paths) -> Result<Installed, ApiError> {
    Installed::read(paths).map_err(|problem| ApiError::new(code::SETTINGS, problem))
}

fn find_record<'a>(installed: &'a mut Installed, name: &str) -> Result<&'a mut Record, ApiError> {
    installed.0.get_mut(name).ok_or_else(|| {
        ApiError::not_found(format!(
            "no plugin is named {name:?}: see `agentctl plugin list`"
        ))
    })
}

/// A plugin from another source must not replace an installed one by taking its name.
fn check_same_source(name: &str, installed: &Origin, new: &Origin) -> Result<(), ApiError> {
    if installed.source == new.source && installed.path == new.path && installed.name == new.name {
        return Ok(());
    }
    let source = fetch::without_password(&installed.source);
    Err(ApiError::conflict(format!(
        "a plugin named {name} is installed from {source}: run `agentctl plugin remove {name}` \
         first"
    )))
}

/// Makes `version` the current one, and keeps the one that it replaces for a rollback.
fn make_current(record: &mut Record, version: &Version) {
    let replaced = std::mem::replace(&mut record.current, version.clone());
    if replaced.digest != version.digest {
        record.earlier.push(replaced);
    }
    let excess = record.earlier.len().saturating_sub(MAX_EARLIER_VERSIONS);
    record.earlier.drain(..excess);
}

/// Reads and reviews an installed plugin, for a client.
fn describe(
    paths: &Paths,
    name: &str,
    record: &Record,
    surroundings: &Surroundings,
) -> wire::Plugin {
    let folder = record.current.folder(paths, name);
    let plugin = Plugin::read(&folder, name, &mut Stamps::default());
    review(&plugin, &record.current, surroundings)
        .folder(plugin.root)
        .enabled(record.enabled)
        .earlier_versions(record.earlier.len() as u32)
}

/// Writes the list, and then deletes the files of the plugin `name` that the list no longer names.
fn save(paths: &Paths, installed: &Installed, name: &str) -> Result<(), ApiError> {
    installed
        .write(paths)
        .with_context(|| format!("cannot write {}", Installed::file(paths).display()))?;

    let plugin_folder = Installed::folder(paths).join(name);
    let unused = match installed.0.get(name) {
        Some(record) => unused_versions(&plugin_folder, record),
        None => vec![plugin_folder, Installed::data_folder(paths, name)],
    };
    for folder in unused {
        if let Err(error) = fs::remove_dir_all(&folder) {
            tracing::warn!(folder = %folder.display(), %error, "cannot delete a plugin's files");
        }
    }
    Ok(())
}

/// Returns the folders of a plugin's versions that its record does not name.
fn unused_versions(plugin_folder: &Path, record: &Record) -> Vec<PathBuf> {
    let is_used = |folder: &Path| {
        let mut versions = record.earlier.iter().chain([&record.current]);
        versions.any(|version| folder.ends_with(&version.digest))
    };
    let Ok(entries) = plugin_folder.read_dir() else {
        return Vec::new();
    };
    entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|folder| !is_used(folder))
        .collect()
}
