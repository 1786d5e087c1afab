//! Decides when the model's window is too full, and how to make room.
//!
//! Two kinds of token count appear here. Each item has an *estimate* from its length. The whole
//! conversation also has the provider's *count*, and the ratio of the two converts between them.

use crate::{Conversation, Item, Message};

/// The most tokens that are kept free for the reply.
const MAX_REPLY_TOKENS: u32 = 40_000;
/// The most tokens of recent messages that a reduction keeps word for word.
const MAX_TAIL_TOKENS: u32 = 20_000;
const MIN_RESULT_BYTES: usize = 512;

/// A way to make room in the window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ContextReduction {
    /// Drop the tool output up to this event.
    Trim { through_seq: u64 },
    /// Summarise the messages up to this event.
    Compact { through_seq: u64 },
}

/// The most tokens that a request may have. The rest of the window is for the reply.
pub fn limit(window: u32) -> u64 {
    u64::from(window - (window / 4).min(MAX_REPLY_TOKENS))
}

/// The most bytes of one tool result. At about four bytes a token, the results of one reply's
/// `calls` together take at most a quarter of the window.
pub fn result_budget(window: Option<u32>, calls: usize, setting: usize) -> usize {
    let budget = match window {
        Some(window) => setting.min(window as usize / calls.max(2)),
        None => setting,
    };
    budget.max(MIN_RESULT_BYTES)
}

/// How to make room. There is no answer while the next request fits, or when nothing would help.
pub fn reduction(conversation: &Conversation, window: u32) -> Option<ContextReduction> {
    let tokens = conversation.tokens();
    let limit = limit(window);
    if tokens <= limit {
        return None;
    }
    let older = older_part(conversation, window);
    let through_seq = older.last()?.seq;
    let as_count = |estimate: u64| estimate * tokens / conversation.estimated().max(1);

    // Each trim breaks the provider's cache, so one that would soon be due again is not worth it.
    let freed_by_trim: u64 = older
        .iter()
        .filter_map(|item| Some(item.tokens - item.trimmed()?.tokens))
        .sum();
    if tokens.saturating_sub(as_count(freed_by_trim)) <= limit * 2 / 3 {
        return Some(ContextReduction::Trim { through_seq });
    }

    // A summary of only a few messages would be about as long as they are.
    let older_tokens = as_count(older.iter().map(|item| item.tokens).sum());
    (older_tokens >= limit / 8).then_some(ContextReduction::Compact { through_seq })
}

/// The messages that may be trimmed or summarised: all but a recent tail.
pub fn older_part(conversation: &Conversation, window: u32) -> &[Item] {
    let items = &conversation.items;
    let cut = start_of_tail(conversation, window).min(items.len() - unanswered(conversation));
    &items[..cut]
}

/// The index of the first message that stays word for word.
fn start_of_tail(conversation: &Conversation, window: u32) -> usize {
    let items = &conversation.items;
    let total: u64 = items.iter().map(|item| item.tokens).sum();
    let as_estimate =
        |count: u32| u64::from(count) * conversation.estimated() / conversation.tokens().max(1);
    let usual_room = as_estimate((window / 6).min(MAX_TAIL_TOKENS)).min(total / 2);
    // The latest step gets more room, since the model has not seen its results yet.
    let room_for_latest_step = as_estimate(window / 2).min(total.saturating_sub(1));

    let mut start = items.len();
    let mut tail_tokens = 0;
    for (index, item) in items.iter().enumerate().rev() {
        tail_tokens += item.tokens;
        let room = if start == items.len() {
            room_for_latest_step
        } else {
            usual_room
        };
        if tail_tokens > room {
            break;
        }
        // A cut must not part a call from its result, or two messages of one event.
        let is_result = matches!(*item.message, Message::Result(_));
        let shares_event = index > 0 && items[index - 1].seq == item.seq;
        // Nor does it part the first prompt from the notice before it, which is not worth a summary.
        let is_user = |item: &Item| matches!(*item.message, Message::User { .. });
        let is_first_prompt = index == 1 && is_user(item) && is_user(&items[0]);
        if !is_result && !shares_event && !is_first_prompt {
            start = index;
        }
    }
    start
}

/// How many messages at the end belong to a prompt that the model has not answered. Those stay,
/// however long they are.
fn unanswered(conversation: &Conversation) -> usize {
    let Some((asked_at, _)) = conversation.request.first() else {
        return 0;
    };
    conversation
        .items
        .iter()
        .rev()
        .take_while(|item| item.seq >= *asked_at && matches!(*item.message, Message::User { .. }))
        .count()
}
