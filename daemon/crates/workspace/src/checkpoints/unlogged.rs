//! Keeps a restore and its event in step, although they are in two databases.
//!
//! A restore is noted here before its first write. Its turns count as undone only once its event is
//! in the session's log. So after a crash, either the same request finishes the writes, or
//! [`Checkpoints::unlogged`] finds that only the event is missing.

use agentd_protocol::checkpoint::FilesRestored;
use agentd_protocol::id::SessionId;
use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Checkpoints;
use super::db::Sql;
use super::record::Record;
use super::version::Version;
use crate::hash;

/// A restore whose event may not be in the session's log yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unlogged {
    pub event: FilesRestored,
    /// The `seq` of the session's last event before the restore.
    pub after_seq: u64,
    /// The checkpoint of what an undo overwrites, or that a redo takes back.
    pub(super) restore: i64,
    /// The checkpoints that an undo takes back.
    pub(super) turns: Vec<i64>,
    /// Whether the request left some files out.
    pub(super) keeps_files: bool,
}

impl Checkpoints {
    /// Returns the session's restore that wrote all its files and was then cut short, if any.
    pub async fn unlogged(&self, session: &SessionId) -> Result<Option<Unlogged>> {
        let sql = "SELECT * FROM checkpoints WHERE session = ? AND unlogged IS NOT NULL";
        let session = session.clone();
        self.with_existing_db(move |_, db| {
            let records: Vec<Record> = db.rows(sqlx::query(sql).bind(session.as_str()))?;
            let Some(unlogged) = records.last().and_then(Unlogged::of) else {
                return Ok(None);
            };
            for (path, delta) in db.deltas_with_builds(unlogged.restore)? {
                let goal = if unlogged.event.redo {
                    &delta.before
                } else {
                    &delta.after
                };
                let current = Version::observe(&path, &mut |content| Ok(hash(&content)))?;
                if current != *goal {
                    return Ok(None);
                }
            }
            Ok(Some(unlogged))
        })
        .await
    }

    /// Marks a restore's turns as undone or redone, now that its event is in the log.
    pub async fn conclude(&self, unlogged: Unlogged) -> Result<()> {
        self.with_db(move |_, db| db.commit(unlogged.conclusion()))
            .await
    }
}

impl Unlogged {
    pub(super) fn of(restore: &Record) -> Option<Self> {
        serde_json::from_str(restore.unlogged.as_deref()?).ok()
    }

    /// Returns the statement that notes the restore.
    pub(super) fn note(&self) -> Result<Sql> {
        let update = sqlx::query("UPDATE checkpoints SET unlogged = ? WHERE id = ?");
        Ok(update.bind(serde_json::to_string(self)?).bind(self.restore))
    }

    fn conclusion(&self) -> Vec<Sql> {
        let for_restore = |sql: &'static str| sqlx::query(sql).bind(self.restore);
        let mut statements = vec![for_restore(
            "UPDATE checkpoints SET unlogged = NULL WHERE id = ?",
        )];
        let mark = "UPDATE checkpoints SET undone_by = ? WHERE id = ? AND undone_by IS NULL";
        statements.extend(self.turns.iter().map(|turn| for_restore(mark).bind(*turn)));

        // The restore holds the only copy of the files that a redo left out, so then it stays.
        if self.event.redo && !self.keeps_files {
            statements.extend([
                for_restore("UPDATE checkpoints SET undone_by = NULL WHERE undone_by = ?"),
                for_restore("DELETE FROM checkpoints WHERE id = ?"),
            ]);
        }
        statements
    }
}
