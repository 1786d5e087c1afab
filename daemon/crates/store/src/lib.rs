//! All SQL of `agentd.db`: the event streams, and the tables that answer queries about them.
//!
//! One writer commits in groups, in the order of appending. A numbered event reaches a client only
//! after its commit.
//!
//! This crate is internal to agentd and is not a stable API. Only `agentd-protocol` is.

mod blobs;
mod copy;
mod events;
mod feed;
mod follower;
mod history;
mod hosts;
mod journal;
mod live;
mod memories;
mod open;
mod presenting;
mod receipts;
mod rewrite;
mod schedules;
mod session_rows;
mod sessions;
mod snapshots;
mod spending;
mod statement;
mod task_rows;
mod tasks;
mod turns;
mod writer;

use std::sync::{Arc, OnceLock};

use agentd_core::ApiError;
use agentd_protocol::{Event, EventKind, code};
use sqlx::SqlitePool;
use tokio::sync::broadcast;

pub use self::copy::{backups_beside, check_database, copy_database};
pub use self::events::StreamId;
pub use self::journal::{Batch, Fold, Journal, Projection};
pub use self::live::{LiveSource, LiveText};
pub use self::open::FORMAT;
pub use self::receipts::Receipt;
pub use self::rewrite::{Stored, rewrite_texts};
pub use self::sessions::{SessionFilter, SessionTables};
pub use self::spending::{Charge, Payer, SpendingTable, Spent};
pub use self::statement::Statement;
pub use self::tasks::{RunFilter, TaskFilter, TaskTables};
pub use self::turns::StartedTurn;
pub use self::writer::Commit;

/// The daemon's database: one writer, and a small pool of readers. Cheap to clone.
#[derive(Clone)]
pub struct Store {
    readers: SqlitePool,
    writer: Arc<writer::Writer>,
    feeds: Arc<feed::Feeds>,
    receipt_locks: Arc<receipts::Locks>,
    observer: Arc<OnceLock<Observer>>,
    redactor: Arc<OnceLock<Redactor>>,
    presenter: Arc<OnceLock<Presenter>>,
}

type Redactor = fn(&mut agentd_core::Entry);
type Presenter = Box<dyn Fn(&mut EventKind) + Send + Sync>;
type Observer = Box<dyn Fn(&EventKind) + Send + Sync>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "the database cannot be written, because its disk is full or failing ({0}); free some \
         space and try again"
    )]
    Disk(String),
    #[error(
        "the database is damaged ({0}); `agentctl restore FOLDER` brings a backup back, or else \
         stop the daemon and move agentd.db* aside"
    )]
    Damaged(String),
    #[error("the database failed: {0}")]
    Other(String),
    #[error("the daemon is stopping")]
    Closed,
}

impl Store {
    pub fn sessions(&self) -> SessionTables<'_> {
        SessionTables(&self.readers)
    }

    pub fn tasks(&self) -> TaskTables<'_> {
        TaskTables(&self.readers)
    }

    pub fn spending(&self) -> SpendingTable<'_> {
        SpendingTable(&self.readers)
    }

    /// Commits statements that belong to no event.
    pub async fn write(&self, statements: Vec<Statement>) -> Result<(), StoreError> {
        let write = writer::Write {
            statements,
            ..Default::default()
        };
        self.writer.submit(write).wait().await
    }

    /// Subscribes to the committed events that concern the daemon as a whole: changes of status,
    /// ends of turns, and approvals.
    pub fn bulletins(&self) -> broadcast::Receiver<Arc<Event>> {
        self.writer.bulletins.subscribe()
    }

    /// Sends a bulletin that belongs to no stream.
    pub fn send_bulletin(&self, event: Event) {
        _ = self.writer.bulletins.send(event.into());
    }

    /// Has `observer` called for each new event as it is appended, for metrics. Only the first
    /// observer counts. It runs while a journal is locked, so it must not block.
    pub fn observe(&self, observer: impl Fn(&EventKind) + Send + Sync + 'static) {
        _ = self.observer.set(Box::new(observer));
    }

    /// Has `redactor` change each new entry before it is folded, stored or sent. It runs while a
    /// journal is locked, so it must not block.
    pub fn redact_with(&self, redactor: Redactor) {
        _ = self.redactor.set(redactor);
    }

    /// Commits what has been appended, and refuses anything later.
    pub async fn close(&self) {
        self.writer.close().await;
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        const IO: i32 = 10;
        const CORRUPT: i32 = 11;
        const FULL: i32 = 13;
        const NOT_A_DATABASE: i32 = 26;
        let Some(cause) = error.as_database_error() else {
            return Self::Other(error.to_string());
        };
        let message = cause.message().to_owned();
        let extended_code = cause.code().and_then(|code| code.parse::<i32>().ok());
        // The low byte of one of SQLite's extended result codes is the primary code.
        match extended_code.map(|code| code & 0xff) {
            Some(IO | FULL) => Self::Disk(message),
            Some(CORRUPT | NOT_A_DATABASE) => Self::Damaged(message),
            _ => Self::Other(message),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("a stored record is unreadable: {error}"))
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(code::STORAGE, error)
    }
}
