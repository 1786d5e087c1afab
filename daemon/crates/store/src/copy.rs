//! Checks and copies a database that is in use, for backups and before migrations.

use std::path::{Path, PathBuf};

use anyhow::Context;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

use super::StoreError;

/// The folder for copies of a database, unless the user names another.
pub fn backups_beside(database: &Path) -> PathBuf {
    database.with_file_name("backups")
}

/// Looks for damage in a database that may be in use, and returns the number of its format. This
/// reads every page, so its time grows with the database.
pub async fn check_database(file: &Path) -> Result<u32, StoreError> {
    // A connection that has searched remembers the full-text index as it was then, and takes a
    // change for damage. So each check has a new one.
    let options = SqliteConnectOptions::new()
        .filename(file)
        .disable_statement_logging();
    let mut connection = options.connect().await?;
    let verdict: String = sqlx::query_scalar("PRAGMA quick_check(1)")
        .fetch_one(&mut connection)
        .await?;
    if verdict != "ok" {
        return Err(StoreError::Damaged(verdict));
    }
    let format = sqlx::query_scalar("PRAGMA user_version")
        .fetch_one(&mut connection)
        .await?;
    connection.close().await?;
    Ok(format)
}

/// Writes what is committed in `from` to a new file, and syncs that. Writers are not held up.
pub async fn copy_database(from: &Path, to: &Path) -> anyhow::Result<()> {
    let name = to.to_str().context("the path is not UTF-8")?;
    // SQLite would create a file that others can read, but it also fills an empty one.
    let file = tokio::fs::OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(to)
        .await?;

    let options = SqliteConnectOptions::new()
        .filename(from)
        .disable_statement_logging();
    let mut source = options.connect().await?;
    let copied = sqlx::query("VACUUM INTO ?")
        .bind(name)
        .execute(&mut source)
        .await;
    source.close().await?;
    copied?;
    Ok(file.sync_all().await?)
}
