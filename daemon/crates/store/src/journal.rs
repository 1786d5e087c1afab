//! A stream with its folded state. Appending changes the state at once, and the disk soon after.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use agentd_core::Entry;
use agentd_protocol::id::TurnId;
use agentd_protocol::{Event, EventKind};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use super::feed::{Feed, Item};
use super::live::Live;
use super::snapshots::Folded;
use super::writer::{Chain, Write};
use super::{Commit, LiveSource, LiveText, Statement, Store, StoreError, StreamId, events};

/// The state of a kind of stream.
pub trait Fold: Default + Serialize + DeserializeOwned + Send + 'static {
    /// The source of the fold. A snapshot that other code wrote is not used.
    const SOURCE: &[&str];

    fn apply(&mut self, entry: &Entry);

    /// Applies new entries, and says what they change in the query tables.
    fn record(&mut self, stream: &StreamId, entries: &[Entry]) -> Result<Projection, StoreError>;

    /// How many items a state holds that grows without bound. Its snapshots are that many events
    /// apart, so that their cost for each event stays the same.
    fn size(&self) -> usize {
        0
    }

    /// A copy of this state, to which a later event goes back.
    fn kept_for_rewind(&self) -> Self {
        Self::default()
    }

    /// Takes over from `earlier` what a `session.rewound` event brings back. That event is applied
    /// next.
    fn rewind(&mut self, _earlier: &Self) {}
}

/// What new entries change outside their own stream.
#[derive(Default)]
pub struct Projection {
    pub statements: Vec<Statement>,
    /// For `daemon/subscribe`.
    pub bulletins: Vec<Event>,
}

/// Entries and statements that commit together.
#[derive(Default)]
pub struct Batch {
    pub entries: Vec<Entry>,
    pub statements: Vec<Statement>,
}

/// The only way to append to a stream. A stream has at most one journal at a time, which the
/// journal's owner must see to.
pub struct Journal<S> {
    store: Store,
    feed: Arc<Feed>,
    head: Mutex<Head<S>>,
    changed: Arc<Notify>,
    reloaded: Notify,
}

/// The end of the stream: its latest state, and the chain of writes that leads there.
struct Head<S> {
    folded: Folded<S>,
    chain: Arc<Chain>,
}

impl<S: Fold> Journal<S> {
    /// A journal for a stream that has no events yet.
    pub fn create(store: &Store, stream: &StreamId) -> Arc<Self> {
        Self::new(store, stream, Folded::default())
    }

    pub async fn open(store: &Store, stream: &StreamId) -> Result<Arc<Self>, StoreError> {
        Ok(Self::new(
            store,
            stream,
            Folded::load(store, stream, u64::MAX).await?,
        ))
    }

    /// A journal for a new stream that starts with another's events, and the statements that copy
    /// those. They must be in its first append.
    pub async fn fork(
        store: &Store,
        from: &StreamId,
        through: u64,
        stream: &StreamId,
    ) -> Result<(Arc<Self>, Vec<Statement>), StoreError> {
        let folded = Folded {
            snapshot_seq: 0,
            ..Folded::load(store, from, through).await?
        };
        let copies = Statement::copy_stream(from, folded.seq, stream);
        Ok((Self::new(store, stream, folded), copies))
    }

    fn new(store: &Store, stream: &StreamId, folded: Folded<S>) -> Arc<Self> {
        let feed = store.feeds.of(stream);
        let changed = Arc::default();
        let head = Mutex::new(Head::new(folded, &feed, &changed));
        Arc::new(Self {
            store: store.clone(),
            head,
            feed,
            changed,
            reloaded: Notify::new(),
        })
    }

    pub fn stream(&self) -> &StreamId {
        &self.feed.stream
    }

    /// The state, with the events that are not committed yet.
    pub fn read<T>(&self, view: impl FnOnce(&S) -> T) -> T {
        view(&self.head.lock().folded.state)
    }

    pub fn append(&self, batch: impl Into<Batch>) -> Commit {
        self.append_to(&mut self.head.lock(), batch.into())
    }

    /// Decides on the state and appends, with no other append in between.
    pub fn transact<T, E>(
        &self,
        decide: impl FnOnce(&S) -> Result<(Batch, T), E>,
    ) -> Result<(Commit, T), E> {
        let mut head = self.head.lock();
        let (batch, value) = decide(&head.folded.state)?;
        Ok((self.append_to(&mut head, batch), value))
    }

    /// Appends a `session.rewound` event to `to_seq`, if `check` accepts the state.
    pub async fn rewind<E: From<StoreError>>(
        &self,
        to_seq: u64,
        check: impl FnOnce(&S) -> Result<(), E>,
    ) -> Result<(), E> {
        self.sync().await?;
        let earlier = Folded::<S>::load(&self.store, self.stream(), to_seq)
            .await?
            .state;
        let commit = {
            let mut head = self.head.lock();
            check(&head.folded.state)?;
            head.folded.state.rewind(&earlier);
            self.append_to(
                &mut head,
                Entry::new(agentd_protocol::session::SessionRewound::new(to_seq)).into(),
            )
        };
        Ok(commit.wait().await?)
    }

    /// Commits these statements as the journal's last write. Every later append fails.
    pub fn close_with(&self, statements: Vec<Statement>) -> Commit {
        let mut head = self.head.lock();
        let commit = self.append_to(
            &mut head,
            Batch {
                entries: Vec::new(),
                statements,
            },
        );
        let failure = StoreError::Other(format!("{} was deleted", self.stream())).into();
        head.chain = Arc::new(Chain {
            feed: self.feed.clone(),
            failure,
            owner: self.changed.clone(),
        });
        commit
    }

    /// Waits until all that was appended is on disk.
    pub async fn sync(&self) -> Result<(), StoreError> {
        self.sync_through(u64::MAX).await
    }

    pub async fn sync_through(&self, seq: u64) -> Result<(), StoreError> {
        let seq = seq.min(self.head.lock().folded.seq);
        if self.feed.committed.load(Ordering::Acquire) >= seq {
            Ok(())
        } else {
            self.append(Batch::default()).wait().await
        }
    }

    /// Resolves after an append or a failure. It has one waiter: the stream's owner.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Why appends fail. The state is then ahead of the disk, until the owner calls `reload`.
    pub fn failure(&self) -> Option<StoreError> {
        self.head.lock().chain.failure.get().cloned()
    }

    /// Goes back to what is on disk, after a failure.
    pub async fn reload(&self) -> Result<(), StoreError> {
        let folded = Folded::load(&self.store, self.stream(), u64::MAX).await?;
        self.feed.drop_live();
        *self.head.lock() = Head::new(folded, &self.feed, &self.changed);
        self.reloaded.notify_waiters();
        Ok(())
    }

    /// After a failure, waits until the owner has reloaded.
    pub async fn recovered(&self) {
        let reloaded = self.reloaded.notified();
        if self.failure().is_some() {
            reloaded.await;
        }
    }

    /// Starts a text that followers watch grow, until the event that replaces it is appended.
    pub fn live(&self, turn: &TurnId, source: LiveSource) -> LiveText {
        let after = self.head.lock().folded.seq;
        let live = Arc::new(Live::new(source, turn.clone(), after));
        self.feed.live.lock().push(live.clone());
        LiveText {
            live,
            feed: self.feed.clone(),
            writer: self.store.writer.clone(),
        }
    }

    /// Forgets the live texts of work that ended without an event to replace them.
    pub fn drop_live(&self) {
        self.feed.drop_live();
    }

    fn append_to(&self, head: &mut Head<S>, batch: Batch) -> Commit {
        if !batch.entries.is_empty() {
            self.changed.notify_one();
        }
        let write = self
            .fold_in(&mut head.folded, batch)
            .unwrap_or_else(|error| {
                head.chain.fail(error);
                Write::default()
            });
        self.store.writer.submit(Write {
            chain: Some(head.chain.clone()),
            ..write
        })
    }

    /// Numbers a batch's entries, applies them to the state, and returns all that is to be written.
    fn fold_in(
        &self,
        folded: &mut Folded<S>,
        Batch {
            mut entries,
            statements,
        }: Batch,
    ) -> Result<Write, StoreError> {
        let stream = self.stream();
        let mut write = Write {
            statements,
            ..Write::default()
        };
        if entries.is_empty() {
            return Ok(write);
        }
        for entry in &mut entries {
            if let Some(redact) = self.store.redactor.get() {
                redact(entry);
            }
            folded.seq += 1;
            entry.seq = folded.seq;
            let (statement, json) = events::insert_and_serve(&self.store, stream, entry)?;
            write.statements.push(statement);
            write.items.push(Item {
                seq: Some(entry.seq),
                json,
                replaces: self.feed.end_live_texts(entry.seq, &entry.kind),
            });
            let new_images = entry
                .detail
                .images
                .iter()
                .filter(|image| !image.base64().is_empty());
            write.statements.extend(
                new_images.flat_map(|image| Statement::save_blob(stream, image.base64().into())),
            );
        }
        let projection = folded.state.record(stream, &entries)?;
        if let Some(observe) = self.store.observer.get() {
            // What comes before a fork's mark is a copy.
            let new = entries
                .iter()
                .rev()
                .take_while(|entry| !matches!(entry.kind, EventKind::SessionForked(_)));
            for entry in new {
                observe(&entry.kind);
            }
        }
        write.statements.extend(projection.statements);
        write
            .bulletins
            .extend(projection.bulletins.into_iter().map(Arc::new));
        write.statements.extend(folded.snapshot_if_due(stream)?);
        Ok(write)
    }
}

impl<S> Head<S> {
    fn new(folded: Folded<S>, feed: &Arc<Feed>, owner: &Arc<Notify>) -> Self {
        feed.committed.fetch_max(folded.seq, Ordering::Release);
        Self {
            folded,
            chain: Arc::new(Chain {
                feed: feed.clone(),
                failure: OnceLock::new(),
                owner: owner.clone(),
            }),
        }
    }
}

impl From<Entry> for Batch {
    fn from(entry: Entry) -> Self {
        vec![entry].into()
    }
}

impl From<Vec<Entry>> for Batch {
    fn from(entries: Vec<Entry>) -> Self {
        Self {
            entries,
            statements: Vec::new(),
        }
    }
}
