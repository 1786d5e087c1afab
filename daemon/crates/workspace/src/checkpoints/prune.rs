//! Keeps the checkpoints under their quota, and deletes contents that nothing refers to.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use agentd_protocol::id::SessionId;
use anyhow::Result;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, FromRow, Row};

use super::db::{Db, Sql};
use super::record::{HAS_CONTENT, delete_unused_trees, path_bytes, path_from_bytes};
use super::version::Version;

/// About how many bytes a row and its index entry take besides the content.
const ROW_OVERHEAD_BYTES: u64 = 200;

/// Brings the contents down to three quarters of `quota`, so that the next turns need not prune
/// again. The oldest checkpoints expire first. The listings of `roots_in_use` stay.
pub(super) fn prune(db: &Db, quota: u64, roots_in_use: &[PathBuf]) -> Result<()> {
    let target_bytes = quota / 4 * 3;
    let sizes: Vec<(String, i64)> =
        db.rows(sqlx::query("SELECT hash, length(content) FROM objects"))?;
    // Each holder that stays takes its contents out of this map, and the rest is deleted.
    let mut unclaimed: HashMap<String, i64> = sizes.into_iter().collect();

    let holders = holders_by_worth(db, roots_in_use)?;
    // Running turns always stay, and so does the latest turn with changes, so that it can be undone.
    let newest_closed = holders
        .iter()
        .position(|holder| holder.is_closed_checkpoint() && !holder.is_unlisted)
        .or_else(|| holders.iter().position(Holder::is_closed_checkpoint));
    let mut used_bytes = 0;
    let mut kept = 0;
    for (index, holder) in holders.iter().enumerate() {
        let hashes = holder.contents(db)?;
        for size in hashes.iter().filter_map(|hash| unclaimed.get(hash)) {
            used_bytes += *size as u64 + ROW_OVERHEAD_BYTES;
        }
        let may_expire = newest_closed.is_some_and(|newest| index > newest);
        if may_expire && used_bytes > target_bytes {
            break;
        }
        for hash in &hashes {
            unclaimed.remove(hash);
        }
        kept += 1;
    }

    let mut statements: Vec<Sql> = holders[kept..].iter().flat_map(Holder::expire).collect();
    statements.push(delete_unused_trees());
    for hash in unclaimed.into_keys() {
        statements.push(sqlx::query("DELETE FROM objects WHERE hash = ?").bind(hash));
    }
    db.commit(statements)?;
    db.shrink()
}

/// Returns the holders that are in use, then the others from the newest, and last the earlier turns
/// that only built.
fn holders_by_worth(db: &Db, roots_in_use: &[PathBuf]) -> Result<Vec<Holder>> {
    let select = format!(
        "SELECT id, root, tree, NULL AS amendments, kind = 'open' AS open, at,
             kind != 'open' AND NOT {HAS_CONTENT} AS unlisted
         FROM checkpoints WHERE NOT expired
         UNION ALL SELECT NULL, root, tree, amendments, watch IS NOT NULL, at, 0 FROM baselines
         ORDER BY at DESC"
    );
    let mut holders: Vec<Holder> = db.rows(sqlx::query(AssertSqlSafe(select)))?;
    for holder in &mut holders {
        holder.is_open |= holder.checkpoint.is_none() && roots_in_use.contains(&holder.root);
    }
    let latest_build = holders.iter().find(|holder| holder.is_unlisted);
    let latest_build = latest_build.and_then(|holder| holder.checkpoint);
    holders.sort_by_key(|holder| {
        let is_earlier_build = holder.is_unlisted && holder.checkpoint != latest_build;
        (!holder.is_open, is_earlier_build)
    });
    Ok(holders)
}

/// Deletes all checkpoints of `sessions`.
pub(super) fn forget(db: &Db, sessions: &[SessionId]) -> Result<()> {
    let delete = |session: &SessionId| {
        sqlx::query("DELETE FROM checkpoints WHERE session = ?").bind(session.as_str())
    };
    db.commit(sessions.iter().map(delete).collect())
}

/// Something that refers to contents: a checkpoint, or the latest listing of a project.
struct Holder {
    /// The checkpoint's id, or `None` for a project's latest listing.
    checkpoint: Option<i64>,
    root: PathBuf,
    /// The hash of the holder's listing, if it has one.
    tree: Option<String>,
    amendments: Option<String>,
    is_open: bool,
    /// Whether it is a checkpoint with nothing to show, such as that of a turn which only built.
    is_unlisted: bool,
}

impl Holder {
    fn is_closed_checkpoint(&self) -> bool {
        self.checkpoint.is_some() && !self.is_open
    }

    /// Returns the hashes of the contents that this holder refers to.
    fn contents(&self, db: &Db) -> Result<HashSet<String>> {
        let mut versions = Vec::new();
        for hash in self.tree.iter().chain(&self.amendments) {
            versions.extend(db.tree(hash)?.into_values().map(|entry| entry.version));
        }
        if let Some(id) = self.checkpoint {
            for delta in db.all_deltas(id)?.into_values() {
                versions.extend([delta.before, delta.after]);
            }
        }
        let mut hashes = HashSet::new();
        for version in &versions {
            hashes.extend(version.hash().map(str::to_owned));
            if let Version::Large { hash, .. } = version {
                hashes.extend(db.pieces(hash).unwrap_or_default());
            }
        }
        Ok(hashes)
    }

    /// Returns the statements that make this holder let go of its contents.
    fn expire(&self) -> Vec<Sql> {
        match self.checkpoint {
            Some(id) if self.is_unlisted => {
                vec![sqlx::query("DELETE FROM checkpoints WHERE id = ?").bind(id)]
            }
            Some(id) => vec![
                sqlx::query("UPDATE checkpoints SET expired = 1 WHERE id = ?").bind(id),
                sqlx::query("DELETE FROM changes WHERE checkpoint = ?").bind(id),
            ],
            None => vec![
                sqlx::query("DELETE FROM baselines WHERE root = ?").bind(path_bytes(&self.root)),
            ],
        }
    }
}

impl FromRow<'_, SqliteRow> for Holder {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            checkpoint: row.try_get("id")?,
            root: path_from_bytes(row.try_get("root")?),
            tree: row.try_get("tree")?,
            amendments: row.try_get("amendments")?,
            is_open: row.try_get("open")?,
            is_unlisted: row.try_get("unlisted")?,
        })
    }
}
