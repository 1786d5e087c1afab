//! Copies the checkpoints for a backup, without the contents that hold secrets.
//!
//! The copy is built row by row, so no page of it has ever held a secret. An undo that needs a
//! content which was left out says so, as it does for one that is damaged.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, SqliteConnection};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::scan::Tree;
use super::version::Version;
use crate::saved_work::{Screen, Screened};

/// The paths at which each content was seen, by its hash.
type Places = HashMap<String, Vec<PathBuf>>;

/// Writes what is committed in the database `from` to the new file `to`. Writers are not held up.
pub async fn export(from: &Path, to: &Path, screen: &Screen) -> Result<()> {
    let mut private = tokio::fs::OpenOptions::new();
    private.write(true).create_new(true).mode(0o600);
    private.open(to).await?;
    let options = SqliteConnectOptions::new()
        .filename(to)
        .auto_vacuum(SqliteAutoVacuum::Full)
        .foreign_keys(false)
        .disable_statement_logging();
    let from = from.to_str().context("the path is not UTF-8")?.to_owned();
    let screen = screen.clone();

    let copy = async move {
        let mut connection = options.connect().await?;
        let attach = sqlx::query("ATTACH ? AS original").bind(from);
        attach.execute(&mut connection).await?;
        let mut transaction = connection.begin().await?;
        if copy_records(&mut transaction).await? {
            let places = places(&mut transaction).await?;
            copy_contents(&mut transaction, places, &screen).await?;
        }
        transaction.commit().await?;
        Ok(connection.close().await?)
    };
    // Searching the contents takes too long for one of the runtime's own threads.
    spawn_blocking(move || Handle::current().block_on(copy)).await?
}

/// Copies the schema, and all rows but the contents. Returns whether there is a schema.
async fn copy_records(connection: &mut SqliteConnection) -> Result<bool> {
    let list = "SELECT type, name, sql FROM original.sqlite_schema
                WHERE name NOT LIKE 'sqlite%' ORDER BY rowid";
    let schema: Vec<(String, String, String)> =
        sqlx::query_as(list).fetch_all(&mut *connection).await?;
    if schema.is_empty() {
        return Ok(false);
    }
    let version: i64 = sqlx::query_scalar("PRAGMA original.user_version")
        .fetch_one(&mut *connection)
        .await?;

    let mut script = format!("PRAGMA main.user_version = {version};");
    for (kind, name, definition) in schema {
        script += &format!("{definition};\n");
        // A scan takes the contents that a baseline names for saved.
        if kind == "table" && !["objects", "baselines"].contains(&name.as_str()) {
            script += &format!("INSERT INTO main.{name} SELECT * FROM original.{name};");
        }
    }
    script += "DELETE FROM main.trees WHERE hash NOT IN
               (SELECT tree FROM main.checkpoints WHERE tree IS NOT NULL)";
    let script = sqlx::raw_sql(AssertSqlSafe(script));
    script.execute(connection).await?;
    Ok(true)
}

async fn places(connection: &mut SqliteConnection) -> Result<Places> {
    let mut versions: Vec<(Version, PathBuf)> = Vec::new();
    let changes: Vec<(Vec<u8>, String, String)> =
        sqlx::query_as("SELECT path, before, after FROM main.changes")
            .fetch_all(&mut *connection)
            .await?;
    for (path, before, after) in changes {
        let path = PathBuf::from(OsString::from_vec(path));
        versions.push((serde_json::from_str(&before)?, path.clone()));
        versions.push((serde_json::from_str(&after)?, path));
    }

    let listings: Vec<(Vec<u8>, Vec<u8>)> =
        sqlx::query_as("SELECT root, listing FROM main.checkpoints JOIN main.trees ON hash = tree")
            .fetch_all(&mut *connection)
            .await?;
    for (root, listing) in listings {
        let root = PathBuf::from(OsString::from_vec(root));
        for (path, entry) in postcard::from_bytes::<Tree>(&listing)? {
            versions.push((entry.version, root.join(path)));
        }
    }

    let mut places = Places::new();
    for (version, path) in versions {
        let mut hashes = Vec::from_iter(version.hash().map(str::to_owned));
        if let Version::Large { hash, .. } = &version {
            let pieces = content(connection, hash).await?.unwrap_or_default();
            hashes.extend(String::from_utf8(pieces)?.lines().map(str::to_owned));
        }
        for hash in hashes {
            places.entry(hash).or_default().push(path.clone());
        }
    }
    Ok(places)
}

async fn content(connection: &mut SqliteConnection, hash: &str) -> Result<Option<Vec<u8>>> {
    let select = sqlx::query_scalar("SELECT content FROM original.objects WHERE hash = ?");
    Ok(select.bind(hash).fetch_optional(connection).await?)
}

async fn copy_contents(
    connection: &mut SqliteConnection,
    places: Places,
    screen: &Screen,
) -> Result<()> {
    for (hash, paths) in places {
        if paths.iter().any(|path| screen.hides(path)) {
            continue;
        }
        if let Some(content) = content(connection, &hash).await?
            && screen.judge(&paths[0], &content) == Screened::Whole
        {
            let insert = sqlx::query("INSERT INTO main.objects VALUES (?, ?)");
            let insert = insert.bind(&hash).bind(content);
            insert.execute(&mut *connection).await?;
        }
    }
    Ok(())
}
