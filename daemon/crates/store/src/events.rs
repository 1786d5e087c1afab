//! The `events` table, which holds every stream. A row has the event as clients see it, and the
//! detail that only the daemon needs.

use std::fmt;
use std::ops::RangeInclusive;

use agentd_core::{Detail, Entry};
use agentd_protocol::Event;
use agentd_protocol::id::{SessionId, TurnId};
use agentd_protocol::turn::TurnFinished;
use futures_util::TryStreamExt;
use serde_json::value::RawValue;

use super::statement::{integer, json};
use super::{Statement, Store, StoreError};

/// A page ends after the event that takes it past this size.
const PAGE_BYTES: usize = 1 << 20;
pub(super) const PAGE_ENTRIES: u32 = 256;

/// A session's id, or `kind:name` for any other stream.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StreamId(pub(super) String);

impl StreamId {
    pub fn of_kind(kind: &str, name: &str) -> Self {
        Self(format!("{kind}:{name}"))
    }

    /// The session whose stream this is, if it is a session's.
    pub(super) fn session(&self) -> Option<SessionId> {
        (!self.0.contains(':')).then(|| self.0.as_str().into())
    }

    /// The one mapping from a stored event to the wire. A fork can copy events because they do not
    /// name their stream.
    pub(super) fn on_wire(&self, seq: u64, event: &str) -> Result<Box<RawValue>, StoreError> {
        // Splicing the two fields into the text saves parsing every event that is delivered.
        let fields = event.strip_suffix('}').unwrap_or(event);
        let session = self
            .session()
            .map(|id| json(&id))
            .transpose()?
            .map(|id| format!(r#","sessionId":{id}"#));
        Ok(RawValue::from_string(format!(
            r#"{fields},"seq":{seq}{}}}"#,
            session.unwrap_or_default()
        ))?)
    }
}

impl From<&SessionId> for StreamId {
    fn from(id: &SessionId) -> Self {
        Self(id.to_string())
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Store {
    /// A page of the events after `after` as clients see them, each with its `seq`.
    pub async fn events(
        &self,
        stream: &StreamId,
        after: u64,
        limit: u32,
    ) -> Result<Vec<(u64, Box<RawValue>)>, StoreError> {
        // Release 0.1.0 marked a gate's call only in its detail, which clients do not see.
        let sql = "SELECT seq, type, CASE
                       WHEN type = 'call.queued' AND detail -> '$.clearance.gate' NOT NULL
                       THEN json_insert(event, '$.asks', detail ->> '$.clearance.gate.kind')
                       ELSE event
                   END
                   FROM events WHERE stream = ? AND seq > ? ORDER BY seq LIMIT ?";
        let mut rows = sqlx::query_as::<_, (u64, String, String)>(sql)
            .bind(&stream.0)
            .bind(integer(after))
            .bind(limit)
            .fetch(&self.readers);
        let mut page = Vec::new();
        let mut bytes = 0;
        while bytes < PAGE_BYTES
            && let Some((seq, event_type, stored)) = rows.try_next().await?
        {
            let event = self.presented_json(&event_type, &stored)?.unwrap_or(stored);
            bytes += event.len();
            page.push((seq, stream.on_wire(seq, &event)?));
        }
        Ok(page)
    }

    /// A page of the entries after `after`, with their detail. Only the last page is not full.
    pub async fn entries(&self, stream: &StreamId, after: u64) -> Result<Vec<Entry>, StoreError> {
        let sql = "SELECT seq, event, detail FROM events WHERE stream = ? AND seq > ? ORDER BY \
                   seq LIMIT ?";
        let query = sqlx::query_as::<_, (u64, String, Option<String>)>(sql)
            .bind(&stream.0)
            .bind(integer(after))
            .bind(PAGE_ENTRIES);
        let entry = |(seq, event, detail): (u64, String, Option<String>)| {
            let event: Event = serde_json::from_str(&event)?;
            let detail = detail
                .as_deref()
                .map(serde_json::from_str)
                .transpose()?
                .unwrap_or_default();
            Ok(Entry {
                seq,
                at: event.at,
                turn: event.turn_id,
                kind: event.kind,
                detail,
            })
        };
        query
            .fetch_all(&self.readers)
            .await?
            .into_iter()
            .map(entry)
            .collect()
    }

    /// All of a stream's committed entries. A stream that does not exist has none.
    pub async fn all_entries(&self, stream: &StreamId) -> Result<Vec<Entry>, StoreError> {
        let mut entries: Vec<Entry> = Vec::new();
        loop {
            let after = entries.last().map_or(0, |entry| entry.seq);
            let page = self.entries(stream, after).await?;
            if page.is_empty() {
                return Ok(entries);
            }
            entries.extend(page);
        }
    }

    /// The events of some types among those whose `seq` is in a range.
    pub async fn events_of_types(
        &self,
        stream: &StreamId,
        range: RangeInclusive<u64>,
        types: &[&str],
    ) -> Result<Vec<Event>, StoreError> {
        let sql = "SELECT event FROM events WHERE stream = ? AND seq BETWEEN ? AND ? AND type IN \
                   (SELECT value FROM json_each(?)) ORDER BY seq";
        let query = sqlx::query_scalar::<_, String>(sql)
            .bind(&stream.0)
            .bind(integer(*range.start()))
            .bind(integer(*range.end()))
            .bind(json(&types)?);
        let mut rows = query.fetch(&self.readers);
        let mut events = Vec::new();
        while let Some(event) = rows.try_next().await? {
            events.push(serde_json::from_str(&event)?);
        }
        Ok(events)
    }

    /// How a turn ended, once that is committed.
    pub async fn turn_end(
        &self,
        stream: &StreamId,
        turn: &TurnId,
    ) -> Result<Option<TurnFinished>, StoreError> {
        let sql = "SELECT event FROM events WHERE stream = ? AND type = 'turn.finished' AND event \
                   ->> 'turnId' = ? ORDER BY seq DESC LIMIT 1";
        let query = sqlx::query_scalar::<_, String>(sql)
            .bind(&stream.0)
            .bind(turn.as_str());
        Ok(query
            .fetch_optional(&self.readers)
            .await?
            .as_deref()
            .map(serde_json::from_str)
            .transpose()?)
    }

    /// Whether a stream has a committed event of one of these types after the `seq` `after`.
    pub async fn has_event_after(
        &self,
        stream: &StreamId,
        after: u64,
        types: &[&str],
    ) -> Result<bool, StoreError> {
        let sql = "SELECT EXISTS (SELECT 1 FROM events WHERE stream = ? AND seq > ?
                       AND type IN (SELECT value FROM json_each(?)))";
        let query = sqlx::query_scalar(sql)
            .bind(&stream.0)
            .bind(integer(after))
            .bind(json(&types)?);
        Ok(query.fetch_one(&self.readers).await?)
    }

    /// The `seq` of a stream's last committed event; 0 when it has none.
    pub async fn last_seq(&self, stream: &StreamId) -> Result<u64, StoreError> {
        let query = sqlx::query_scalar("SELECT coalesce(max(seq), 0) FROM events WHERE stream = ?")
            .bind(&stream.0);
        Ok(query.fetch_one(&self.readers).await?)
    }
}

/// The statement that stores an entry, and the entry as clients see it.
pub(super) fn insert_and_serve(
    store: &Store,
    stream: &StreamId,
    entry: &Entry,
) -> Result<(Statement, Box<RawValue>), StoreError> {
    let event = json(&entry.event())?;
    let presented = store.presented_json(entry.kind.name(), &event)?;
    let wire = stream.on_wire(entry.seq, presented.as_deref().unwrap_or(&event))?;
    Ok((insert(stream, entry, event)?, wire))
}

/// The statement that stores an entry, whose event is the JSON in `event`.
pub(super) fn insert(
    stream: &StreamId,
    entry: &Entry,
    event: String,
) -> Result<Statement, StoreError> {
    let detail = (entry.detail != Detail::default())
        .then(|| json(&entry.detail))
        .transpose()?;
    let statement = Statement::new(
        "INSERT INTO events (stream, seq, type, event, detail) VALUES (?, ?, ?, ?, ?)",
    );
    Ok(statement
        .bind(stream.0.as_str())
        .bind(entry.seq)
        .bind(entry.kind.name())
        .bind(event)
        .bind(detail))
}
