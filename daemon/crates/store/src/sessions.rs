//! Queries about sessions and their approvals, which need no session to be loaded.

use std::path::{Path, PathBuf};

use agentd_protocol::approval::Approval;
use agentd_protocol::history::Match;
use agentd_protocol::id::{ApprovalId, SessionId};
use agentd_protocol::session::Session;
use sqlx::{QueryBuilder, Sqlite, SqlitePool};

use super::StoreError;
use super::statement::{fts_phrases, parse_all};

/// Starts a query in which `tree` holds the id bound as `?1`, and the ids of all its descendants.
macro_rules! with_tree {
    ($query:literal) => {
        concat!(
            "WITH RECURSIVE tree (id) AS
                 (SELECT ?1 UNION SELECT s.id FROM sessions s JOIN tree ON s.parent_id = tree.id) ",
            $query
        )
    };
}

/// The part of the store that [`Store::sessions`](super::Store::sessions) returns.
pub struct SessionTables<'a>(pub(super) &'a SqlitePool);

#[derive(Default)]
pub struct SessionFilter<'a> {
    pub cwd: Option<&'a Path>,
    pub parent: Option<&'a SessionId>,
    /// Only sessions with a turn, a queue or a background command.
    pub with_work: bool,
    /// Only sessions that belong to no other session and to no run.
    pub top_level: bool,
    /// Only sessions that sort after this time and id, for paging.
    pub older_than: Option<(i64, &'a str)>,
}

impl SessionTables<'_> {
    /// The most recently active sessions first.
    pub async fn list(
        &self,
        filter: SessionFilter<'_>,
        limit: u32,
    ) -> Result<Vec<Session>, StoreError> {
        let mut query = QueryBuilder::<Sqlite>::new("SELECT summary FROM sessions WHERE true");
        if let Some(cwd) = filter.cwd {
            query
                .push(" AND cwd = ")
                .push_bind(cwd.to_string_lossy().into_owned());
        }
        if let Some(parent) = filter.parent {
            query.push(" AND parent_id = ").push_bind(parent.as_str());
        }
        if filter.with_work {
            query.push(" AND has_work");
        }
        if filter.top_level {
            query.push(" AND parent_id IS NULL AND summary ->> 'runId' IS NULL");
        }
        if let Some((time, id)) = filter.older_than {
            query.push(" AND (updated_at, id) < (").push_bind(time);
            query.push(", ").push_bind(id).push(")");
        }
        query
            .push(" ORDER BY updated_at DESC, id DESC LIMIT ")
            .push_bind(limit);
        parse_all(query.build_query_scalar().fetch_all(self.0).await?)
    }

    /// The sessions whose id starts with `prefix`. Two are enough to show that it is ambiguous.
    pub async fn by_prefix(&self, prefix: &str) -> Result<Vec<Session>, StoreError> {
        // Unlike LIKE, a range uses the index and has no wildcards. 1114111 is the last character.
        let sql = "SELECT summary FROM sessions WHERE id >= ?1 AND id < ?1 || char(1114111)
                   ORDER BY id LIMIT 2";
        parse_all(
            sqlx::query_scalar(sql)
                .bind(prefix)
                .fetch_all(self.0)
                .await?,
        )
    }

    /// Whether a session, or any of its descendants, has a turn, a queue or a background command.
    pub async fn tree_has_work(&self, root: &SessionId) -> Result<bool, StoreError> {
        let sql = with_tree!(
            "SELECT EXISTS (SELECT 1 FROM tree JOIN sessions USING (id) WHERE has_work)"
        );
        Ok(sqlx::query_scalar(sql)
            .bind(root.as_str())
            .fetch_one(self.0)
            .await?)
    }

    /// The files that the file tools of a session and its descendants changed, as they named them.
    pub async fn written(&self, root: &SessionId) -> Result<Vec<PathBuf>, StoreError> {
        let sql = with_tree!(
            "SELECT DISTINCT change.value ->> 'path'
             FROM events, json_each(event, '$.changes') change
             WHERE stream IN tree AND events.type = 'tool.finished' ORDER BY 1"
        );
        let paths: Vec<String> = sqlx::query_scalar(sql)
            .bind(root.as_str())
            .fetch_all(self.0)
            .await?;
        Ok(paths.into_iter().map(PathBuf::from).collect())
    }

    /// The messages that hold every word of a text, the best match first.
    pub async fn search(
        &self,
        text: &str,
        cwd: Option<&Path>,
        offset: u32,
        limit: u32,
    ) -> Result<Vec<Match>, StoreError> {
        let sql = "SELECT summary, seq, snippet(said_words, 0, '', '', '…', 24)
                   FROM said_words
                   JOIN said ON position = said_words.rowid
                   JOIN sessions ON id = session_id
                   WHERE said_words MATCH ?1 AND (?2 IS NULL OR cwd = ?2)
                   ORDER BY rank LIMIT ?3 OFFSET ?4";
        let rows: Vec<(String, u64, String)> = sqlx::query_as(sql)
            .bind(fts_phrases(text.split_whitespace()).join(" "))
            .bind(cwd.map(|cwd| cwd.to_string_lossy().into_owned()))
            .bind(limit)
            .bind(offset)
            .fetch_all(self.0)
            .await?;

        let mut matches = Vec::new();
        for (summary, seq, excerpt) in rows {
            matches.push(Match::new(
                serde_json::from_str::<Session>(&summary)?,
                seq,
                excerpt,
            ));
        }
        Ok(matches)
    }

    /// The pending approvals after a position, oldest first, each with its own position. With a
    /// `root`, only those of that session and its descendants.
    pub async fn approvals(
        &self,
        root: Option<&SessionId>,
        after: i64,
        limit: u32,
    ) -> Result<Vec<(i64, Approval)>, StoreError> {
        let sql = with_tree!(
            "SELECT position, pending FROM approvals
             WHERE pending IS NOT NULL AND position > ?2 AND (?1 IS NULL OR session_id IN tree)
             ORDER BY position LIMIT ?3"
        );
        let rows: Vec<(i64, String)> = sqlx::query_as(sql)
            .bind(root.map(SessionId::as_str))
            .bind(after)
            .bind(limit)
            .fetch_all(self.0)
            .await?;
        rows.into_iter()
            .map(|(position, json)| Ok((position, serde_json::from_str(&json)?)))
            .collect()
    }

    /// Whether an approval still waits for its answer.
    pub async fn is_pending(&self, id: &ApprovalId) -> Result<bool, StoreError> {
        let sql = "SELECT EXISTS (SELECT 1 FROM approvals WHERE id = ? AND pending IS NOT NULL)";
        let query = sqlx::query_scalar(sql).bind(id.as_str());
        Ok(query.fetch_one(self.0).await?)
    }

    /// The session that asked for an approval, also once that has been answered.
    pub async fn approval_session(&self, id: &ApprovalId) -> Result<Option<SessionId>, StoreError> {
        let sql = "SELECT session_id FROM approvals WHERE id = ?";
        let session: Option<String> = sqlx::query_scalar(sql)
            .bind(id.as_str())
            .fetch_optional(self.0)
            .await?;
        Ok(session.map(SessionId::from))
    }
}
