//! Brings a backup back, while no daemon runs.
//!
//! A restore first does what only adds, and prepares the databases in a folder of their own. One
//! rename then decides it: before that the present databases count, and afterwards [`finish`] swaps
//! them, here or at the next start. What is replaced becomes a backup itself.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use agentd_config::Config;
use agentd_config::atomic::sync_folder;
use agentd_protocol::Paths;
use agentd_protocol::backup::BackupRestored;
use agentd_store::{FORMAT, Store, StoreError, backups_beside, check_database, copy_database};
use agentd_workspace::CHECKPOINTS_FILE;
use anyhow::{Context, Result, bail};

use super::manifest::{self, DATABASE};
use super::{create_private_folder, dated_folder, open_work, user_files, work};
use crate::earlier_use;

/// The folder in which the databases are prepared. What a crash leaves there is of no use.
const DRAFT_FOLDER: &str = "restoring.part";
/// The folder that holds the databases of a restore that has been decided.
const READY_FOLDER: &str = "restoring";
/// The file there that names the folder for the databases that are replaced.
const REPLACED_NAME_FILE: &str = "replaced";
/// The last format of the database whose backups had no list of their files.
const LAST_FORMAT_WITHOUT_MANIFEST: u32 = 5;

/// Fails unless `backup` is a whole and sound backup that this release can read.
pub(crate) async fn check(backup: &Path) -> Result<()> {
    find_fault(backup).await.with_context(|| {
        format!(
            "cannot restore {}, so nothing was changed",
            backup.display()
        )
    })
}

/// The caller holds the daemon's lock.
pub(crate) async fn restore(paths: &Paths, backup: &Path) -> Result<BackupRestored> {
    check(backup).await?;
    let draft = paths.data.join(DRAFT_FOLDER);
    _ = tokio::fs::remove_dir_all(&draft).await;
    let prepared = prepare(paths, backup, &draft).await;
    _ = tokio::fs::remove_dir_all(&draft).await;
    let report = prepared.with_context(|| {
        let backup = backup.display();
        format!("cannot restore {backup}, so your databases are as they were")
    })?;

    let paths = paths.clone();
    let replaced = agentd_exec::blocking(move || finish(&paths)).await??;
    Ok(report.replaced(replaced))
}

/// Swaps in the databases of a restore that has been decided, if there is one, and returns the
/// folder that has the former ones. The caller holds the daemon's lock. This blocks.
pub(crate) fn finish(paths: &Paths) -> Result<Option<PathBuf>> {
    let ready = paths.data.join(READY_FOLDER);
    let name = match fs::read_to_string(ready.join(REPLACED_NAME_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        name => name?,
    };
    let replaced = backups_beside(&paths.database()).join(name);
    for database in [DATABASE, CHECKPOINTS_FILE] {
        let staged = ready.join(database);
        if staged.exists() {
            move_aside(paths, database, &replaced)
                .with_context(|| format!("cannot move {database} to {}", replaced.display()))?;
            fs::rename(staged, paths.data.join(database))?;
            sync_folder(&paths.data);
        }
    }
    _ = fs::remove_file(earlier_use::note_file(paths));
    fs::remove_dir_all(ready)?;
    Ok(replaced.exists().then_some(replaced))
}

/// A log that stayed behind would damage the database that takes this one's place.
fn move_aside(paths: &Paths, database: &str, replaced: &Path) -> Result<()> {
    for suffix in ["", "-wal", "-shm", "-journal"] {
        let name = format!("{database}{suffix}");
        let file = paths.data.join(&name);
        if file.symlink_metadata().is_ok() {
            manifest::write_empty(replaced)?;
            fs::rename(file, replaced.join("data").join(name))?;
            sync_folder(&replaced.join("data"));
        }
    }
    Ok(())
}

async fn find_fault(backup: &Path) -> Result<()> {
    let data = backup.join("data");
    if !tokio::fs::try_exists(data.join(DATABASE)).await? {
        bail!("it is no backup, or an incomplete one: it has no data/{DATABASE}");
    }
    let folder = backup.to_owned();
    let has_manifest = agentd_exec::blocking(move || manifest::verify(&folder)).await??;

    match format_of(&data, DATABASE).await? {
        0 => bail!("it is damaged: data/{DATABASE} is empty"),
        format if format > FORMAT => bail!("a newer agentd wrote it; upgrade agentd"),
        format if format > LAST_FORMAT_WITHOUT_MANIFEST && !has_manifest => {
            bail!("it is incomplete: data/backup.json is missing")
        }
        _ => {}
    }
    if tokio::fs::try_exists(data.join(CHECKPOINTS_FILE)).await? {
        format_of(&data, CHECKPOINTS_FILE).await?;
    }
    Ok(())
}

async fn format_of(data: &Path, database: &str) -> Result<u32> {
    match check_database(&data.join(database)).await {
        Err(StoreError::Damaged(why)) => bail!("data/{database} is damaged ({why})"),
        result => result.with_context(|| format!("data/{database} cannot be read")),
    }
}

/// Does all of a restore up to the rename that decides it.
async fn prepare(paths: &Paths, backup: &Path, draft: &Path) -> Result<BackupRestored> {
    let data = backup.join("data");
    let ready = draft.join(READY_FOLDER);
    create_private_folder(&ready).await?;
    let opened = draft.join(DATABASE);
    copy_database(&data.join(DATABASE), &opened).await?;
    let checkpoints = data.join(CHECKPOINTS_FILE);
    if tokio::fs::try_exists(&checkpoints).await? {
        copy_database(&checkpoints, &ready.join(CHECKPOINTS_FILE)).await?;
    } else {
        // The present checkpoints are of turns that the restored sessions do not have.
        let mut empty = tokio::fs::OpenOptions::new();
        let empty = empty.write(true).create_new(true).mode(0o600);
        empty.open(ready.join(CHECKPOINTS_FILE)).await?;
    }

    let own_paths = paths.clone();
    let folder = backup.to_owned();
    let copy_files = move || {
        let warnings = user_files::restore(&own_paths, &folder)?;
        anyhow::Ok((warnings, Config::open(&own_paths)?))
    };
    let (warnings, config) = agentd_exec::blocking(copy_files).await??;
    let mut report = BackupRestored::new().warnings(warnings);

    let store = Store::open(&opened).await?;
    let with_branch = open_work::runs_with_branch(&store).await?;
    work::restore_all(&config, backup, &mut report).await?;
    open_work::settle(&store, &with_branch, &mut report).await?;
    store.close().await;
    // The copy is one file, without a log that would have to move with it.
    copy_database(&opened, &ready.join(DATABASE)).await?;

    let replaced = dated_folder(paths, "replaced-");
    let name = replaced.file_name().unwrap_or_default().to_owned();
    let data = paths.data.clone();
    let decide = move || {
        agentd_config::write_atomic(&ready.join(REPLACED_NAME_FILE), name.as_encoded_bytes())?;
        fs::rename(ready, data.join(READY_FOLDER))?;
        sync_folder(&data);
        std::io::Result::Ok(())
    };
    agentd_exec::blocking(decide).await??;
    Ok(report)
}
