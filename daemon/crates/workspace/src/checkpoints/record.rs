//! The types for checkpoints and their changes, and the queries that load and store them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use agentd_protocol::Time;
use agentd_protocol::id::{SessionId, TurnId};
use anyhow::{Context, Result};
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, FromRow, Row};

use super::db::{Batch, Db, Sql};
use super::head;
use super::scan::Tree;
use super::version::Version;

/// One checkpoint, which stands for the changes of one turn or of one restore.
#[derive(Clone, Debug)]
pub struct Record {
    pub(super) id: i64,
    /// The project's root when the checkpoint was opened.
    pub(super) root: PathBuf,
    /// The hash of the listing from before the turn, in a checkpoint that 0.1.0 left open.
    pub(super) tree: Option<String>,
    /// The git branch that was checked out when the turn ended or the restore was made.
    pub(super) branch: Option<String>,
    /// For a restore that is under way or was cut short, its [`Unlogged`](super::Unlogged) as JSON.
    pub(super) unlogged: Option<String>,
    pub kind: Kind,
    /// For a restore, this is the last of the turns that it took back.
    pub turn_id: TurnId,
    pub at: Time,
    /// Says in words what the scans could not cover.
    pub gap: Option<String>,
    /// Whether a restore has taken this turn back.
    pub undone: bool,
    /// Whether the changes are lost, usually because they were deleted to stay under the quota.
    pub expired: bool,
    /// Whether the turn changed nothing but the output of builds.
    pub(super) is_build_only: bool,
}

/// What a [`Record`] stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A turn that is still running.
    Open,
    /// A turn that has ended.
    Turn,
    /// What an undo changed, which is kept so that a redo can take it back.
    Restore,
}

/// The change at one path.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Delta {
    pub(super) before: Version,
    pub(super) after: Version,
    pub(super) origin: Origin,
    pub(super) certainty: Certainty,
}

/// What made a change. The numbers are stored, in the column `by_tools`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    Other = 0,
    /// The file tools alone.
    FileTools = 1,
    /// A build, among its output. The change is in no diff, and never stops an undo.
    Build = 2,
}

impl Origin {
    /// Returns the origin of this change and a later one together.
    pub(super) fn then(self, later: Self) -> Self {
        if later == Self::FileTools && self != Self::FileTools {
            Self::Other
        } else {
            later
        }
    }
}

/// How sure it is that a change is all the session's own. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    Own = 0,
    /// Someone else changed the file between two of the session's changes.
    Mixed = 1,
    /// Someone else may have made the change.
    Doubtful = 2,
}

/// The condition that a row of `checkpoints` has something to show or to take back.
pub(super) const HAS_CONTENT: &str = r#"
    (kind = 'restore' OR expired OR gap IS NOT NULL OR EXISTS (
        SELECT 1 FROM changes WHERE checkpoint = id AND by_tools != 2
        AND '"rebuildable"' NOT IN (before, after)
        AND (before NOT IN ('"absent"', '"folder"') OR after NOT IN ('"absent"', '"folder"'))))"#;

/// The condition that a row of `checkpoints` holds a file that a build has overwritten or deleted.
pub(super) const HAS_BUILD_OUTPUT: &str = r#"
    EXISTS (SELECT 1 FROM changes WHERE checkpoint = id AND by_tools = 2 AND before LIKE '%"hash"%')"#;

/// Changes by absolute path.
pub(super) type Deltas = BTreeMap<PathBuf, Delta>;

impl Record {
    /// Creates a record that is not stored yet, and so has no real `id`.
    pub(super) fn new(kind: Kind, turn: &TurnId, root: &Path) -> Self {
        Self {
            id: 0,
            root: root.to_owned(),
            tree: None,
            branch: None,
            unlogged: None,
            kind,
            turn_id: turn.clone(),
            at: Time::now(),
            gap: None,
            undone: false,
            expired: false,
            is_build_only: false,
        }
    }

    /// A later checkpoint has a higher position.
    pub fn position(&self) -> i64 {
        self.id
    }
}

impl FromRow<'_, SqliteRow> for Record {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            root: path_from_bytes(row.try_get("root")?),
            tree: row.try_get("tree")?,
            branch: row.try_get("branch")?,
            unlogged: row.try_get("unlogged")?,
            kind: Kind::from_name(row.try_get("kind")?),
            turn_id: row.try_get::<String, _>("turn")?.into(),
            at: Time::from_unix_millis(row.try_get("at")?),
            gap: row.try_get("gap")?,
            undone: row.try_get::<Option<i64>, _>("undone_by")?.is_some(),
            expired: row.try_get("expired")?,
            is_build_only: false,
        })
    }
}

impl Kind {
    /// Returns the name that is stored in the database.
    fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Turn => "turn",
            Self::Restore => "restore",
        }
    }

    fn from_name(name: &str) -> Self {
        match name {
            "open" => Self::Open,
            "restore" => Self::Restore,
            _ => Self::Turn,
        }
    }
}

impl Delta {
    /// Creates a change that a scan saw.
    pub(super) fn scanned(before: Version, after: Version) -> Self {
        Self {
            before,
            after,
            origin: Origin::Other,
            certainty: Certainty::Own,
        }
    }

    /// Whether dependencies or build output came or went, which is neither listed nor restored.
    pub(super) fn is_rebuildable(&self) -> bool {
        self.before == Version::Rebuildable || self.after == Version::Rebuildable
    }

    /// Whether only a folder came or went. Such a change is restored, but not worth listing.
    pub(super) fn is_folder(&self) -> bool {
        let is_no_file = |version: &Version| matches!(version, Version::Absent | Version::Folder);
        is_no_file(&self.before) && is_no_file(&self.after)
    }

    /// Whether the change can be taken back: the old state is saved, and no unsaved new file would
    /// be deleted.
    pub(super) fn is_covered(&self) -> bool {
        self.before.is_restorable() && (self.after.is_restorable() || self.before.hash().is_some())
    }
}

impl Db {
    /// Loads the session's checkpoints that are open or have content, oldest first.
    pub(super) fn records(&self, session: &SessionId) -> Result<Vec<Record>> {
        let sql = format!(
            "SELECT * FROM checkpoints WHERE session = ? AND (kind = 'open' OR {HAS_CONTENT})
             ORDER BY id"
        );
        self.rows(sqlx::query(AssertSqlSafe(sql)).bind(session.as_str()))
    }

    /// Loads the session's turns that only built, and that are not undone, oldest first.
    pub(super) fn builds(&self, session: &SessionId) -> Result<Vec<Record>> {
        let sql = format!(
            "SELECT * FROM checkpoints WHERE session = ? AND kind = 'turn' AND undone_by IS NULL
             AND NOT {HAS_CONTENT} AND {HAS_BUILD_OUTPUT} ORDER BY id"
        );
        let query = sqlx::query(AssertSqlSafe(sql)).bind(session.as_str());
        let mut records: Vec<Record> = self.rows(query)?;
        for record in &mut records {
            record.is_build_only = true;
        }
        Ok(records)
    }

    /// Loads the turn's latest checkpoint.
    pub(super) fn record(&self, session: &SessionId, turn: &TurnId) -> Result<Option<Record>> {
        let sql = "
            SELECT * FROM checkpoints WHERE session = ? AND turn = ? AND kind != 'restore'
            ORDER BY id DESC LIMIT 1";
        let query = sqlx::query(sql).bind(session.as_str()).bind(turn.as_str());
        Ok(self.rows(query)?.pop())
    }

    /// Adds a checkpoint, and returns it with the `id` that the database chose.
    pub(super) fn add_record(&self, session: &SessionId, record: &Record) -> Result<Record> {
        let sql = "
            INSERT INTO checkpoints (session, turn, kind, at, root, branch)
            VALUES (?, ?, ?, ?, ?, ?) RETURNING *";
        let insert = sqlx::query(sql)
            .bind(session.as_str())
            .bind(record.turn_id.as_str())
            .bind(record.kind.name())
            .bind(record.at.unix_millis())
            .bind(path_bytes(&record.root))
            .bind(head::branch(&record.root));
        self.rows(insert)?.pop().context("no checkpoint was added")
    }

    /// Lists the turns that a restore took back, oldest first. The last turn may be listed twice.
    pub(super) fn turns_undone_by(
        &self,
        session: &SessionId,
        restore: &Record,
    ) -> Result<Vec<TurnId>> {
        let sql =
            "SELECT turn FROM checkpoints WHERE session = ? AND ? IN (undone_by, id) ORDER BY id";
        let query = sqlx::query(sql).bind(session.as_str()).bind(restore.id);
        let rows: Vec<(String,)> = self.rows(query)?;
        Ok(rows.into_iter().map(|(turn,)| turn.into()).collect())
    }

    /// Loads the changes of a checkpoint that a diff shows.
    pub(super) fn deltas(&self, checkpoint: i64) -> Result<Deltas> {
        let mut deltas = self.deltas_with_builds(checkpoint)?;
        deltas.retain(|_, delta| delta.origin != Origin::Build);
        Ok(deltas)
    }

    /// Loads the changes of a checkpoint, without those to dependencies and caches.
    pub(super) fn deltas_with_builds(&self, checkpoint: i64) -> Result<Deltas> {
        let mut deltas = self.all_deltas(checkpoint)?;
        deltas.retain(|_, delta| !delta.is_rebuildable());
        Ok(deltas)
    }

    pub(super) fn all_deltas(&self, checkpoint: i64) -> Result<Deltas> {
        self.load_deltas(sqlx::query("SELECT * FROM changes WHERE checkpoint = ?").bind(checkpoint))
    }

    /// Loads the changes that a checkpoint has at the paths of `others`, and perhaps some more.
    pub(super) fn deltas_near(&self, checkpoint: i64, others: &Deltas) -> Result<Deltas> {
        let paths = || others.keys().map(|path| path_bytes(path));
        let sql = "SELECT * FROM changes WHERE checkpoint = ? AND path BETWEEN ? AND ?";
        let query = sqlx::query(sql).bind(checkpoint);
        self.load_deltas(query.bind(paths().min()).bind(paths().max()))
    }

    fn load_deltas(&self, query: Sql) -> Result<Deltas> {
        let rows: Vec<(i64, Vec<u8>, String, String, u8, u8)> = self.rows(query)?;
        let mut deltas = Deltas::new();
        for (_, path, before, after, origin, certainty) in rows {
            let delta = Delta {
                before: serde_json::from_str(&before)?,
                after: serde_json::from_str(&after)?,
                origin: match origin {
                    1 => Origin::FileTools,
                    2 => Origin::Build,
                    _ => Origin::Other,
                },
                certainty: match certainty {
                    0 => Certainty::Own,
                    1 => Certainty::Mixed,
                    _ => Certainty::Doubtful,
                },
            };
            deltas.insert(path_from_bytes(path), delta);
        }
        Ok(deltas)
    }

    /// Returns the hashes of the pieces of a [`Version::Large`], in order.
    pub(super) fn pieces(&self, hash: &str) -> Result<Vec<String>> {
        let list = String::from_utf8(self.content(hash)?)?;
        Ok(list.lines().map(str::to_owned).collect())
    }

    /// Loads a listing by its hash.
    pub(super) fn tree(&self, hash: &str) -> Result<Tree> {
        let sql = "SELECT listing FROM trees WHERE hash = ?";
        let rows: Vec<(Vec<u8>,)> = self.rows(sqlx::query(sql).bind(hash))?;
        let (listing,) = rows.first().context("a listing is missing")?;
        Ok(postcard::from_bytes(listing)?)
    }
}

impl Batch<'_> {
    /// Stores a listing, and returns its hash.
    pub(super) fn add_tree(&mut self, tree: &Tree) -> Result<String> {
        let listing = postcard::to_extend(tree, Vec::new())?;
        let hash = crate::hash(&listing);
        let insert = sqlx::query("INSERT OR IGNORE INTO trees VALUES (?, ?)");
        self.push(insert.bind(&hash).bind(listing));
        Ok(hash)
    }

    /// Sets a checkpoint's change at one path.
    pub(super) fn set_delta(&mut self, checkpoint: i64, path: &Path, delta: &Delta) -> Result<()> {
        let insert = sqlx::query("INSERT OR REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?)")
            .bind(checkpoint)
            .bind(path_bytes(path))
            .bind(serde_json::to_string(&delta.before)?)
            .bind(serde_json::to_string(&delta.after)?)
            .bind(delta.origin as u8)
            .bind(delta.certainty as u8);
        self.push(insert);
        Ok(())
    }

    pub(super) fn remove_delta(&mut self, checkpoint: i64, path: &Path) {
        let delete = sqlx::query("DELETE FROM changes WHERE checkpoint = ? AND path = ?");
        self.push(delete.bind(checkpoint).bind(path_bytes(path)));
    }
}

/// Returns the statement that deletes the listings which no baseline or checkpoint refers to.
pub(super) fn delete_unused_trees() -> Sql {
    sqlx::query(
        "DELETE FROM trees WHERE hash NOT IN (
             SELECT tree FROM baselines
             UNION SELECT amendments FROM baselines WHERE amendments IS NOT NULL
             UNION SELECT tree FROM checkpoints WHERE tree IS NOT NULL)",
    )
}

pub(super) fn path_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub(super) fn path_from_bytes(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}
