//! The meeting point of one stream's journal and its followers.
//!
//! The writer publishes each event here once it is committed, and the journal registers its live
//! texts. A feed exists only while a journal or a follower holds it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use agentd_protocol::{Event, EventKind, Time};
use parking_lot::Mutex;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::{broadcast, watch};

use super::live::Live;
use super::{Store, StreamId};

/// How many published events wait for a follower. One that is further behind reads the database.
pub(super) const BACKLOG: usize = 64;

/// The feeds of all streams that are in use.
#[derive(Default)]
pub(super) struct Feeds(Mutex<HashMap<StreamId, Weak<Feed>>>);

pub(super) struct Feed {
    pub(super) stream: StreamId,
    /// The last `seq` that was published.
    pub(super) committed: AtomicU64,
    pub(super) items: broadcast::Sender<Arc<Item>>,
    pub(super) live: Mutex<Vec<Arc<Live>>>,
    /// Fires when any live text has grown.
    pub(super) grown: watch::Sender<()>,
    feeds: Arc<Feeds>,
}

/// An event on its way to followers.
pub(super) struct Item {
    /// An event that is not stored has none.
    pub(super) seq: Option<u64>,
    pub(super) json: Box<RawValue>,
    /// The live texts that this event replaces. A follower is sent the rest of each first.
    pub(super) replaces: Vec<Arc<Live>>,
}

impl Store {
    /// Sends a stream's present followers an event that is not stored.
    pub fn announce(&self, stream: &StreamId, kind: impl Into<EventKind>) {
        let mut event = Event::new(kind, Time::now()).session_id(stream.session());
        self.present(&mut event.kind);
        if let Ok(json) = to_raw_value(&event) {
            self.feeds.of(stream).publish(Item {
                seq: None,
                json,
                replaces: Vec::new(),
            });
        }
    }
}

impl Feeds {
    /// The feed of a stream, which is created if nobody holds it.
    pub(super) fn of(self: &Arc<Self>, stream: &StreamId) -> Arc<Feed> {
        let mut feeds = self.0.lock();
        if let Some(feed) = feeds.get(stream).and_then(Weak::upgrade) {
            return feed;
        }
        let feed = Arc::new(Feed {
            stream: stream.clone(),
            committed: AtomicU64::new(0),
            items: broadcast::Sender::new(BACKLOG),
            live: Mutex::default(),
            grown: watch::Sender::new(()),
            feeds: self.clone(),
        });
        feeds.insert(stream.clone(), Arc::downgrade(&feed));
        feed
    }
}

impl Feed {
    /// Ends the live texts that an event about to be stored at `seq` replaces, and returns them.
    pub(super) fn end_live_texts(&self, seq: u64, kind: &EventKind) -> Vec<Arc<Live>> {
        let mut replaced = Vec::new();
        for live in self
            .live
            .lock()
            .iter()
            .filter(|live| live.is_replaced_by(kind))
        {
            live.end_before(seq);
            replaced.push(live.clone());
        }
        replaced
    }

    pub(super) fn drop_live(&self) {
        self.live.lock().clear();
    }

    pub(super) fn publish(&self, item: Item) {
        if let Some(seq) = item.seq {
            self.committed.fetch_max(seq, Ordering::Release);
        }
        let is_replaced = |live| item.replaces.iter().any(|other| Arc::as_ptr(other) == live);
        self.live
            .lock()
            .retain(|live| !is_replaced(Arc::as_ptr(live)));
        // Sending fails only when nobody follows the stream.
        _ = self.items.send(Arc::new(item));
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut feeds = self.feeds.0.lock();
        // A new feed for the same stream may have taken this one's place already.
        if feeds
            .get(&self.stream)
            .is_some_and(|feed| feed.strong_count() == 0)
        {
            feeds.remove(&self.stream);
        }
    }
}
