//! Rewrites the texts in a copy of the database, so that nothing is left of their former content.

use std::path::Path;

use futures_util::TryStreamExt;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, SqliteConnection};

use super::StoreError;

/// The form in which a column holds its text.
#[derive(Clone, Copy)]
pub enum Stored {
    Text,
    Json,
}

/// Each column that holds what users, models or programs wrote: its table, key, name and form.
const COLUMNS: [(&str, &str, &str, Stored); 12] = [
    ("approvals", "position", "pending", Stored::Json),
    ("blobs", "name", "data", Stored::Text),
    ("events", "rowid", "detail", Stored::Json),
    ("events", "rowid", "event", Stored::Json),
    ("memories", "position", "memory", Stored::Json),
    ("memories", "position", "text", Stored::Text),
    ("receipts", "key", "result", Stored::Json),
    ("runs", "id", "summary", Stored::Json),
    ("said", "position", "text", Stored::Text),
    ("schedules", "position", "schedule", Stored::Json),
    ("sessions", "id", "summary", Stored::Json),
    ("tasks", "position", "summary", Stored::Json),
];

/// Snapshots and the words of the search indexes repeat those texts, and so may free pages.
const FORGET_FORMER: &str = "
    DELETE FROM snapshots;
    INSERT INTO said_words (said_words) VALUES ('rebuild');
    INSERT INTO memory_words (memory_words) VALUES ('rebuild');
    VACUUM";

/// Replaces each text for which `rewrite` returns another. No daemon may be using the file.
pub async fn rewrite_texts(
    file: &Path,
    rewrite: impl Fn(Stored, &str) -> Option<String>,
) -> Result<(), StoreError> {
    let options = SqliteConnectOptions::new()
        .filename(file)
        // A journal would be one more copy of the former texts.
        .pragma("journal_mode", "OFF")
        .pragma("synchronous", "OFF")
        .pragma("secure_delete", "ON")
        .disable_statement_logging();
    let mut connection = options.connect().await?;
    let mut has_changed = false;
    for (table, key, column, form) in COLUMNS {
        let rewrite = |text: &str| rewrite(form, text);
        has_changed |= rewrite_column(&mut connection, [table, key, column], rewrite).await?;
    }
    if has_changed {
        sqlx::raw_sql(FORGET_FORMER)
            .execute(&mut connection)
            .await?;
    }
    Ok(connection.close().await?)
}

/// Returns whether it changed any row.
async fn rewrite_column(
    connection: &mut SqliteConnection,
    [table, key, column]: [&str; 3],
    rewrite: impl Fn(&str) -> Option<String>,
) -> sqlx::Result<bool> {
    let select = format!(
        "SELECT CAST({key} AS TEXT), CAST({column} AS BLOB) FROM {table} WHERE {column} NOT NULL"
    );
    let mut changes = Vec::new();
    let query = sqlx::query_as::<_, (String, Vec<u8>)>(AssertSqlSafe(select));
    let mut rows = query.fetch(&mut *connection);
    while let Some((row, bytes)) = rows.try_next().await? {
        changes.extend(rewrite(&String::from_utf8_lossy(&bytes)).map(|text| (row, text)));
    }
    drop(rows);

    let kind = if table == "blobs" { "BLOB" } else { "TEXT" };
    let update = format!("UPDATE {table} SET {column} = CAST(? AS {kind}) WHERE {key} = ?");
    for (row, text) in &changes {
        let query = sqlx::query(AssertSqlSafe(update.clone()));
        query.bind(text).bind(row).execute(&mut *connection).await?;
    }
    Ok(!changes.is_empty())
}
