//! Writes and restores backups. A backup is a folder with the subfolders `data` and `config`, which
//! hold copies of what belongs in the daemon's folders of those names.
//!
//! - `write` fills the folder, and `manifest` lists its files, by which damage is found.
//! - `user_files` copies the settings and the entries listed here. The files that hold keys and
//!   saved environments are therefore never part of a backup.
//! - `records` takes known secrets out of the copy of the database.
//! - `work` copies the unapplied work of worktrees and runs.
//! - `restore` brings a backup back, and `open_work` keeps what was open from being done twice.

mod manifest;
mod open_work;
mod records;
mod restore;
mod user_files;
mod work;
mod write;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::{Config, own_env};
use agentd_core::ApiError;
use agentd_protocol::backup::{Backup, BackupCreate};
use agentd_protocol::{Method, Paths};
use agentd_store::{Receipt, Store, StreamId, backups_beside};
use tokio::sync::Mutex;

pub(crate) use self::restore::{check, finish, restore};
use self::write::Writer;

/// The entries of the config folder that the user writes, besides the settings file.
const CONFIG_ENTRIES: &[&str] = &[
    "AGENTS.md",
    "CLAUDE.md",
    "agents",
    "commands",
    "skills",
    "workflows",
];
/// The entries of the data folder besides the databases: each project's trust and saved rules.
const DATA_ENTRIES: &[&str] = &["projects"];
/// The mode of a backup's folders. A backup holds conversations, so only its owner may read it.
const OWNER_ONLY: u32 = 0o700;

/// Makes backups, one at a time. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Backups {
    config: Config,
    store: Store,
    /// Held for a whole backup. The request's receipt is not held that long, because its lock would
    /// block requests of other kinds during the copy.
    write_lock: Arc<Mutex<()>>,
}

impl Backups {
    pub(crate) fn new(config: &Config, store: &Store) -> Self {
        Self {
            config: config.clone(),
            store: store.clone(),
            write_lock: Arc::default(),
        }
    }

    /// Writes a backup to the requested folder, or else to a new folder beside the database.
    pub(crate) async fn create(&self, params: BackupCreate) -> Result<Backup, ApiError> {
        let _writing = self.write_lock.lock().await;
        let key = params.idempotency_key.as_deref();
        Receipt::check_key(key)?;
        // A receipt's lock is shared with other requests, so it is not held while the copy is made.
        if let Some(key) = key
            && let Some(backup) = self.store.earlier_result(BackupCreate::NAME, key).await?
        {
            return Ok(backup);
        }

        let paths = self.config.paths().clone();
        let folder = params.path.unwrap_or_else(|| dated_folder(&paths, ""));
        let destination = folder.clone();
        agentd_exec::blocking(move || check_destination(&paths, &destination)).await??;
        let writer = Writer {
            config: self.config.clone(),
            store: self.store.clone(),
            env: Arc::new(params.env.unwrap_or_else(own_env)),
        };
        // A client that hangs up must not leave half a backup behind.
        let writing = tokio::spawn(async move {
            writer.write(&folder).await.map_err(|error| {
                let context = format!("cannot write a backup to {}", folder.display());
                ApiError::failed(error.context(context))
            })
        });
        let backup = writing.await.map_err(ApiError::failed)??;

        let save = |receipt| self.save_receipt(backup, receipt);
        self.store.once(BackupCreate::NAME, key, save).await
    }

    /// Records the result, so that a repeated request returns it and writes no second backup.
    async fn save_receipt(&self, backup: Backup, receipt: Receipt) -> Result<Backup, ApiError> {
        let stream = StreamId::of_kind("backup", "all");
        if let Some(statement) = receipt.statement(&stream, &backup)? {
            // A backup is most wanted when the database's own disk is full, so it succeeds even if
            // its receipt cannot be written.
            _ = self.store.write(vec![statement]).await;
        }
        Ok(backup)
    }
}

/// A new folder beside the database, which is named after the time.
fn dated_folder(paths: &Paths, prefix: &str) -> PathBuf {
    let time = jiff::Timestamp::now().strftime("%Y-%m-%dT%H%M%S%.3fZ");
    backups_beside(&paths.database()).join(format!("{prefix}{time}"))
}

/// Checks that `folder` is an absolute path to a new or empty folder, outside what is backed up.
fn check_destination(paths: &Paths, folder: &Path) -> Result<(), ApiError> {
    let refuse = |reason: &str| Err(ApiError::invalid(format!("{} {reason}", folder.display())));
    if !folder.is_absolute() {
        return refuse("is not a folder's full path");
    }
    let is_empty_folder = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    if folder.exists() && !is_empty_folder {
        return refuse("exists already; name a new folder");
    }

    // The folder may not exist yet, so links are resolved in the part of its path that does.
    let existing_part = folder
        .ancestors()
        .find_map(|ancestor| ancestor.canonicalize().ok())
        .unwrap_or_default();
    let config_sources = CONFIG_ENTRIES.iter().map(|name| paths.config.join(name));
    let data_sources = DATA_ENTRIES.iter().map(|name| paths.data.join(name));
    for source in config_sources.chain(data_sources) {
        if let Ok(source) = source.canonicalize()
            && existing_part.starts_with(source)
        {
            return refuse("is inside a folder that is backed up; name another");
        }
    }
    Ok(())
}

/// Creates a folder that only this user can enter, with the folders above it.
async fn create_private_folder(folder: &Path) -> std::io::Result<()> {
    let mut builder = tokio::fs::DirBuilder::new();
    builder
        .recursive(true)
        .mode(OWNER_ONLY)
        .create(folder)
        .await
}
