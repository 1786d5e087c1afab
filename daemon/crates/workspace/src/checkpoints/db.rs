//! The SQLite file that holds the checkpoints, apart from the event log. Every call blocks, so it
//! is used only from blocking threads. The queries for checkpoints and listings are in `record`.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use sqlx::query::Query;
use sqlx::sqlite::{
    SqliteArguments, SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqliteRow,
};
use sqlx::{ConnectOptions, Connection, FromRow, Sqlite, SqliteConnection};
use tokio::runtime::Handle;

/// The steps that build the schema. Each sets `user_version` to its own number.
const SCHEMA_STEPS: [&str; 2] = [include_str!("schema.sql"), include_str!("schema-2.sql")];
const SCHEMA_VERSION: i64 = SCHEMA_STEPS.len() as i64;
/// A batch writes out its contents whenever this many bytes are waiting. That bounds its memory,
/// and how long others wait for the connection.
const FLUSH_BYTES: usize = 4 << 20;

/// A statement with its arguments.
pub(super) type Sql = Query<'static, Sqlite, SqliteArguments>;

/// The open database.
pub(super) struct Db {
    connection: Mutex<SqliteConnection>,
    runtime: Handle,
}

/// Statements that commit together, after the file contents that they refer to.
pub(super) struct Batch<'a> {
    db: &'a Db,
    /// The statements that insert contents. These may be committed early.
    contents: Vec<Sql>,
    content_bytes: usize,
    statements: Vec<Sql>,
}

impl Db {
    /// Opens the database, and creates it if it is missing.
    pub(super) fn open(path: &Path) -> Result<Self> {
        // The file is created here so that it is private, because it holds copies of user files.
        OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)?;
        let options = SqliteConnectOptions::new()
            .filename(path)
            .auto_vacuum(SqliteAutoVacuum::Full)
            .journal_mode(SqliteJournalMode::Wal)
            .pragma("synchronous", "FULL")
            .pragma("cache_size", "-512")
            .pragma("journal_size_limit", FLUSH_BYTES.to_string())
            .disable_statement_logging();
        let runtime = Handle::current();
        let db = Self {
            connection: Mutex::new(runtime.block_on(options.connect())?),
            runtime,
        };

        let version = db.number("PRAGMA user_version")?;
        ensure!(
            version <= SCHEMA_VERSION,
            "a later release of agentd wrote it; upgrade"
        );
        for step in SCHEMA_STEPS.into_iter().skip(version.max(0) as usize) {
            db.commit(vec![sqlx::query(step)])?;
        }
        Ok(db)
    }

    /// Runs a query, and returns all its rows.
    pub(super) fn rows<T: for<'r> FromRow<'r, SqliteRow>>(&self, query: Sql) -> Result<Vec<T>> {
        let rows = self
            .runtime
            .block_on(query.fetch_all(&mut *self.connection.lock()))?;
        Ok(rows.iter().map(T::from_row).collect::<Result<_, _>>()?)
    }

    /// Loads a saved content, and checks it against its hash.
    pub(super) fn content(&self, hash: &str) -> Result<Vec<u8>> {
        let query = sqlx::query("SELECT content FROM objects WHERE hash = ?").bind(hash);
        let mut rows: Vec<(Vec<u8>,)> = self.rows(query)?;
        rows.pop()
            .map(|(content,)| content)
            .filter(|content| crate::hash(content) == hash)
            .context("its saved copy is missing or damaged")
    }

    /// Returns the size of the database in bytes.
    pub(super) fn size(&self) -> Result<u64> {
        let pages = self.number("PRAGMA page_count")?;
        let page_bytes = self.number("PRAGMA page_size")?;
        Ok((pages * page_bytes) as u64)
    }

    /// Returns the space of deleted rows to the file system now.
    pub(super) fn shrink(&self) -> Result<()> {
        self.number("PRAGMA wal_checkpoint(TRUNCATE)")?;
        Ok(())
    }

    pub(super) fn batch(&self) -> Batch<'_> {
        Batch {
            db: self,
            contents: Vec::new(),
            content_bytes: 0,
            statements: Vec::new(),
        }
    }

    /// Runs the statements in one transaction.
    pub(super) fn commit(&self, statements: Vec<Sql>) -> Result<()> {
        let mut connection = self.connection.lock();
        self.runtime.block_on(async {
            let mut transaction = connection.begin().await?;
            for statement in statements {
                statement.execute(&mut *transaction).await?;
            }
            Ok(transaction.commit().await?)
        })
    }

    /// Runs a query that returns one number.
    fn number(&self, query: &'static str) -> Result<i64> {
        let rows: Vec<(i64,)> = self.rows(sqlx::query(query))?;
        Ok(rows.first().map_or(0, |(number,)| *number))
    }
}

impl Batch<'_> {
    /// Saves a file's content, and returns its hash.
    pub(super) fn save(&mut self, content: Vec<u8>) -> Result<String> {
        let hash = crate::hash(&content);
        self.content_bytes += content.len();
        let insert = sqlx::query("INSERT OR IGNORE INTO objects VALUES (?, ?)");
        self.contents.push(insert.bind(&hash).bind(content));

        if self.content_bytes >= FLUSH_BYTES {
            self.content_bytes = 0;
            self.db.commit(std::mem::take(&mut self.contents))?;
        }
        Ok(hash)
    }

    pub(super) fn push(&mut self, statement: Sql) {
        self.statements.push(statement);
    }

    /// Commits, unless there is no statement that could refer to the contents.
    pub(super) fn commit(mut self) -> Result<()> {
        if self.statements.is_empty() {
            return Ok(());
        }
        self.contents.append(&mut self.statements);
        self.db.commit(self.contents)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn every_commit_is_synced() {
        let folder = tempfile::tempdir().expect("a folder");
        let level =
            || Db::open(&folder.path().join("checkpoints.db"))?.number("PRAGMA synchronous");
        assert_eq!(
            tokio::task::block_in_place(level).expect("a level"),
            2,
            "FULL"
        );
    }
}
