//! Opens the database, and brings its schema up to date.

use std::path::Path;

use anyhow::{Context, bail};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use super::writer::Writer;
use super::{Store, StoreError};

/// `user_version` counts how many of these a database has had. A released one is never edited.
const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_sessions.sql"),
    include_str!("../../migrations/0002_memories.sql"),
    include_str!("../../migrations/0003_spending.sql"),
    include_str!("../../migrations/0004_tasks.sql"),
];

const READERS: u32 = 2;

impl Store {
    /// The caller holds the daemon's lock. A database that cannot be used is refused, and left as it is.
    pub(crate) async fn open(path: &Path) -> anyhow::Result<Self> {
        let options = SqliteConnectOptions::new().filename(path).disable_statement_logging();
        let connection =
            connect_writer(path, options.clone()).await.with_context(|| format!("cannot open {}", path.display()))?;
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
        })
    }
}

async fn connect_writer(path: &Path, options: SqliteConnectOptions) -> anyhow::Result<SqliteConnection> {
    // SQLite gives its side files the mode of this one.
    tokio::fs::OpenOptions::new().append(true).create(true).mode(0o600).open(path).await?;
    let options = options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
    let mut connection = options
        .pragma("journal_size_limit", "8388608")
        .pragma("secure_delete", "fast")
        .connect()
        .await
        .map_err(StoreError::from)?;
    let version: u32 =
        sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut connection).await.map_err(StoreError::from)?;
    let Some(pending) = MIGRATIONS.get(version as usize..) else {
        bail!(
            "a newer agentd wrote it (format {version}; this one knows up to {}): upgrade agentd, or set AGENTD_HOME to \
             another folder",
            MIGRATIONS.len()
        );
    };
    if !pending.is_empty() {
        migrate(&mut connection, pending).await.map_err(StoreError::from)?;
    }
    Ok(connection)
}

async fn migrate(connection: &mut SqliteConnection, pending: &[&'static str]) -> sqlx::Result<()> {
    let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
    for migration in pending {
        sqlx::raw_sql(*migration).execute(&mut *transaction).await?;
    }
    let version = format!("PRAGMA user_version = {}", MIGRATIONS.len());
    sqlx::raw_sql(sqlx::AssertSqlSafe(version)).execute(&mut *transaction).await?;
    transaction.commit().await
}
