//! The notices that wait, and when to post them. All times are milliseconds since 1970.

use std::collections::VecDeque;

use agentd_protocol::Time;
use serde::{Deserialize, Serialize};

use super::Notice;

/// How long a notice waits for others to join it.
const GATHER: i64 = 2_000;
/// The least time from an accepted post to the next post.
const GAP: i64 = 10_000;
/// The wait after a first failure. It doubles with each further failure.
const FIRST_RETRY: i64 = 2_000;
const LONGEST_RETRY: i64 = 15 * 60_000;
/// A notice that could not be posted for this long is dropped.
const LIFETIME: i64 = 24 * 3_600_000;
/// The oldest notice makes room for one more than this.
const MAX_WAITING: usize = 200;

/// This is saved, so that a restart loses no notice and no failure.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Outbox {
    waiting: VecDeque<Waiting>,
    next_number: u64,
    /// Set from a failed post until one is accepted.
    pub(super) failure: Option<Failure>,
    /// When the last post was tried.
    #[serde(skip)]
    last_try: i64,
    #[serde(skip)]
    not_before: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Waiting {
    pub(super) number: u64,
    due: i64,
    pub(super) notice: Notice,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Failure {
    pub(super) at: Time,
    pub(super) reason: String,
    /// How many posts in a row have failed.
    pub(super) tries: u32,
}

impl Outbox {
    /// Adds a notice, which is not posted for `hold`.
    pub(super) fn push(&mut self, notice: Notice, now: i64, hold: i64) {
        if self.waiting.len() == MAX_WAITING {
            self.waiting.pop_front();
        }
        self.waiting.push_back(Waiting {
            number: self.next_number,
            due: now + hold.max(GATHER),
            notice,
        });
        self.next_number += 1;
        // News does not sit out a long back-off, since the fault may be gone.
        self.not_before = self.not_before.min(self.last_try + GAP);
    }

    /// Takes over what an earlier daemon saved. The notices that are here already come after those.
    pub(super) fn restore(&mut self, saved: Self) {
        let newer = std::mem::replace(self, saved).waiting;
        for Waiting { due, notice, .. } in newer {
            self.push(notice, due - GATHER, 0);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Whether a later daemon would find anything in it.
    pub(super) fn is_worth_saving(&self) -> bool {
        !self.waiting.is_empty() || self.failure.is_some()
    }

    /// When the next post is due, or `None` if nothing waits.
    pub(super) fn next_post(&self) -> Option<i64> {
        let first = self.waiting.iter().map(|waiting| waiting.due).min()?;
        Some(first.max(self.not_before))
    }

    /// The notices of a post that is made now. They stay here until they are removed.
    pub(super) fn batch(&mut self, now: i64) -> Vec<Waiting> {
        self.waiting.retain(|waiting| now - waiting.due < LIFETIME);
        let is_due = |waiting: &&Waiting| waiting.due <= now + GATHER;
        self.waiting.iter().filter(is_due).cloned().collect()
    }

    pub(super) fn remove(&mut self, number: u64) {
        self.waiting.retain(|waiting| waiting.number != number);
    }

    pub(super) fn accepted(&mut self, now: i64) {
        self.failure = None;
        self.last_try = now;
        self.not_before = now + GAP;
    }

    /// `asked_wait` is how long the receiver asked to be left alone.
    pub(super) fn failed(&mut self, now: i64, reason: String, asked_wait: i64) {
        let earlier_tries = self.failure.as_ref().map_or(0, |failure| failure.tries);
        let back_off = FIRST_RETRY << earlier_tries.min(20);
        self.failure = Some(Failure {
            at: Time::from_unix_millis(now),
            reason,
            tries: earlier_tries.saturating_add(1),
        });
        self.last_try = now;
        self.not_before = now + back_off.max(asked_wait).min(LONGEST_RETRY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_000_000;

    #[test]
    fn a_burst_is_one_post_and_a_held_notice_is_no_part_of_it() {
        let mut outbox = Outbox::default();
        assert_eq!(outbox.next_post(), None);
        outbox.push(Notice::test(), START, 60_000);
        outbox.push(Notice::test(), START, 0);
        outbox.push(Notice::test(), START + 1_900, 0);
        assert_eq!(outbox.next_post(), Some(START + GATHER));

        let batch = outbox.batch(START + GATHER);
        assert_eq!(Vec::from_iter(batch.iter().map(|it| it.number)), [1, 2]);
        outbox.remove(1);
        outbox.remove(2);
        outbox.accepted(START + GATHER);
        assert_eq!(outbox.next_post(), Some(START + 60_000));

        outbox.push(Notice::test(), START + 3_000, 0);
        assert_eq!(outbox.next_post(), Some(START + GATHER + GAP));
    }

    #[test]
    fn retries_slow_down_until_there_is_news_and_end_after_a_day() {
        let mut outbox = Outbox::default();
        outbox.push(Notice::test(), START, 0);
        let mut now = START + GATHER;
        let mut waits = Vec::new();
        while !outbox.batch(now).is_empty() {
            outbox.failed(now, "down".into(), 0);
            let next = outbox.next_post().unwrap();
            waits.push(next - now);
            now = next;
        }
        assert_eq!(waits[..3], [2_000, 4_000, 8_000]);
        assert_eq!(waits.last(), Some(&LONGEST_RETRY));
        assert!((LIFETIME..LIFETIME + LONGEST_RETRY).contains(&waits.iter().sum()));
        assert_eq!(outbox.next_post(), None);

        outbox.failed(now, "down".into(), 0);
        outbox.push(Notice::test(), now, 0);
        assert_eq!(outbox.next_post(), Some(now + GAP));
    }
}
