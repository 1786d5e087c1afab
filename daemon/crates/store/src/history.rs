//! Statements about a stream as a whole: copying it for a fork, staging an import, deleting it.

use agentd_core::Entry;

use super::{Statement, StoreError, StreamId, events};

impl Statement {
    /// Stores an entry without a journal. An import is staged so, and then forked into a session.
    pub fn stage(stream: &StreamId, entry: &Entry) -> Result<Self, StoreError> {
        events::insert(stream, entry, super::statement::json(&entry.event())?)
    }

    /// Removes a stream, all rows that were derived from it, and the blobs that only it used.
    pub fn delete_stream(stream: &StreamId) -> Vec<Self> {
        let deletions = [
            "DELETE FROM blobs WHERE name IN (SELECT name FROM blob_uses WHERE stream = ?1)
             AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE name = blobs.name AND stream != ?1)",
            "DELETE FROM blob_uses WHERE stream = ?",
            "DELETE FROM events WHERE stream = ?",
            "DELETE FROM snapshots WHERE stream = ?",
            "DELETE FROM receipts WHERE stream = ?",
            "DELETE FROM approvals WHERE session_id = ?",
            "DELETE FROM approved_hosts WHERE owner = ?",
            "DELETE FROM said WHERE session_id = ?",
            // What a subagent has spent still counts against the budgets of its tree.
            "UPDATE spending SET session_id = sessions.parent_id FROM sessions
             WHERE sessions.id = ?1 AND sessions.parent_id NOT NULL AND spending.session_id = ?1",
            "DELETE FROM sessions WHERE id = ?",
        ];
        deletions
            .map(|sql| Self::new(sql).bind(stream.0.as_str()))
            .into()
    }

    /// Copies a stream's events up to the `seq` given as `through`, and makes the copied messages
    /// searchable. The two streams share their blobs.
    pub(super) fn copy_stream(from: &StreamId, through: u64, to: &StreamId) -> Vec<Self> {
        let events = "INSERT INTO events SELECT ?1, seq, type, event, detail FROM events
                      WHERE stream = ?2 AND seq <= ?3";
        let messages = "INSERT INTO said (text, session_id, seq)
                        SELECT event ->> 'text', ?1, seq FROM events
                        WHERE stream = ?2 AND seq <= ?3 AND event ->> 'text' != ''
                        AND type IN ('message.user', 'message.assistant')";
        let blobs = "INSERT INTO blob_uses SELECT ?1, name FROM blob_uses WHERE stream = ?2";
        let copy = |sql| Self::new(sql).bind(to.0.as_str()).bind(from.0.as_str());
        vec![
            copy(events).bind(through),
            copy(messages).bind(through),
            copy(blobs),
        ]
    }
}
