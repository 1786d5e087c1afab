//! Opens the database, and brings its schema up to date.

use std::path::Path;

use anyhow::{Context, bail};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use super::writer::Writer;
use super::{Store, StoreError, backups_beside, copy_database};

/// `user_version` counts how many of these a database has had. A released one is never edited.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_sessions.sql"),
    include_str!("../migrations/0002_memories.sql"),
    include_str!("../migrations/0003_spending.sql"),
    include_str!("../migrations/0004_tasks.sql"),
    include_str!("../migrations/0005_schedules.sql"),
    include_str!("../migrations/0006_attempt_causes.sql"),
    include_str!("../migrations/0007_approved_hosts.sql"),
];

/// The format that this release writes.
pub const FORMAT: u32 = MIGRATIONS.len() as u32;

const READERS: u32 = 2;

impl Store {
    /// The caller holds the daemon's lock. A database that cannot be used is refused, and left as
    /// it is.
    pub async fn open(path: &Path) -> anyhow::Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .disable_statement_logging();
        let connection = connect_writer(path, options.clone())
            .await
            .with_context(|| format!("cannot open {}", path.display()))?;
        // With no lifetimes the pool runs no timer, so an idle daemon does not wake.
        let readers = SqlitePoolOptions::new()
            .max_connections(READERS)
            .idle_timeout(None)
            .max_lifetime(None)
            .test_before_acquire(false)
            .connect_lazy_with(options.pragma("query_only", "on"));
        Ok(Self {
            readers,
            writer: Writer::start(connection),
            feeds: Default::default(),
            receipt_locks: Default::default(),
            observer: Default::default(),
            redactor: Default::default(),
            presenter: Default::default(),
        })
    }
}

async fn connect_writer(
    path: &Path,
    options: SqliteConnectOptions,
) -> anyhow::Result<SqliteConnection> {
    // SQLite gives its side files the mode of this one.
    tokio::fs::OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
        .await?;
    let options = options
        .synchronous(SqliteSynchronous::Full)
        .pragma("journal_size_limit", "8388608");
    let mut connection = options
        .pragma("secure_delete", "fast")
        .connect()
        .await
        .map_err(StoreError::from)?;
    let version: u32 = sqlx::query_scalar("PRAGMA user_version")
        .fetch_one(&mut connection)
        .await
        .map_err(StoreError::from)?;
    let Some(pending) = MIGRATIONS.get(version as usize..) else {
        bail!(
            "a newer agentd wrote it (format {version}; this one knows up to {}): upgrade agentd, \
             or set AGENTD_HOME to another folder",
            MIGRATIONS.len()
        );
    };
    // This can write to the file, so it waits until the format is known to be ours.
    sqlx::raw_sql("PRAGMA journal_mode = WAL")
        .execute(&mut connection)
        .await
        .map_err(StoreError::from)?;
    if !pending.is_empty() {
        if version > 0 {
            let copy = backups_beside(path).join(format!("agentd-format-{version}.db"));
            let failed = || {
                format!(
                    "it needs an upgrade, but cannot be backed up to {} first",
                    copy.display()
                )
            };
            back_up(path, &copy).await.with_context(failed)?;
        }
        migrate(&mut connection, pending)
            .await
            .map_err(StoreError::from)?;
    }
    Ok(connection)
}

/// Copies the database to `copy`. An earlier copy is replaced only once the new copy is complete.
async fn back_up(database: &Path, copy: &Path) -> anyhow::Result<()> {
    let folder = backups_beside(database);
    let draft = copy.with_extension("part");
    tokio::fs::create_dir_all(&folder).await?;
    _ = tokio::fs::remove_file(&draft).await;
    if let Err(error) = copy_database(database, &draft).await {
        _ = tokio::fs::remove_file(&draft).await;
        return Err(error);
    }
    tokio::fs::rename(draft, copy).await?;
    Ok(tokio::fs::File::open(folder).await?.sync_all().await?)
}

async fn migrate(connection: &mut SqliteConnection, pending: &[&'static str]) -> sqlx::Result<()> {
    let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
    for migration in pending {
        sqlx::raw_sql(*migration).execute(&mut *transaction).await?;
    }
    let version = format!("PRAGMA user_version = {}", MIGRATIONS.len());
    sqlx::raw_sql(sqlx::AssertSqlSafe(version))
        .execute(&mut *transaction)
        .await?;
    transaction.commit().await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No kill can show this: only a loss of power loses what was not synced.
    #[tokio::test]
    async fn every_commit_is_synced() {
        let folder = tempfile::tempdir().expect("a folder");
        let path = folder.path().join("agentd.db");
        let mut writer = connect_writer(&path, SqliteConnectOptions::new().filename(&path))
            .await
            .expect("it opens");
        let level: u32 = sqlx::query_scalar("PRAGMA synchronous")
            .fetch_one(&mut writer)
            .await
            .expect("a level");
        assert_eq!(level, 2, "FULL");
    }
}
