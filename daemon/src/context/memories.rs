//! Gives the model its long-term memories. Those about the user and how to work are in the system
//! text, and any other is sent when a prompt bears on it.

use agentd_core::Message;
use agentd_protocol::memory::{Memory, MemoryKind};
use agentd_store::Store;
use async_trait::async_trait;

use super::{ContextProvider, Passage};
use crate::memory;
use crate::tools::Scope;
use crate::tools::excerpt::Keep;

/// The prompt of the background pass that saves a finished session's memories.
pub(crate) const EXTRACT_MEMORIES: &str = include_str!("prompts/extract.md");

/// Bounds the memories in the system text.
const MAX_STANDING_BYTES: usize = 2000;
/// Bounds the memories that are sent with one prompt.
const MAX_RECALLED_BYTES: usize = 2000;
/// How many memories are sent with one prompt.
const MAX_RECALLED: usize = 5;
/// How many of the best matches are searched for memories that the model has not seen yet.
const MAX_CANDIDATES: usize = 4 * MAX_RECALLED;

/// Provides memories from the store.
pub(crate) struct MemoryProvider(pub(crate) Store);

#[async_trait]
impl ContextProvider for MemoryProvider {
    async fn section(&self, scope: &Scope, _bytes: usize) -> Option<(String, Passage)> {
        let (shown, rest) = self.standing(scope).await;
        let list = render(&shown)?;
        let mut text = format!("What you remember from earlier sessions:\n{list}");
        if let Some(list) = render(&rest) {
            let excerpt = scope.excerpt(&list, Keep::Start, 0);
            text += &format!("\nAnd these older memories:\n{}", excerpt.trim_start());
            if excerpt != list {
                scope.warn_of_cut(format!(
                    "The model is shown your newest preferences and corrections, and is told how \
                     to read the other {}. `agentctl memory forget` makes room.",
                    rest.len()
                ));
            }
        }
        Some(("memory".to_owned(), text.into()))
    }

    async fn recall(&self, scope: &Scope, prompt: &str, bytes: usize) -> Option<Passage> {
        let mut matches = scope.memories(&self.0).relevant(prompt).await.ok()?;
        if matches.is_empty() {
            return None;
        }
        matches.truncate(MAX_CANDIDATES);
        self.drop_already_sent(scope, &mut matches).await;
        matches.truncate(MAX_RECALLED);

        let list = render(&matches)?;
        let list = scope.excerpt(&list, Keep::Start, bytes.min(MAX_RECALLED_BYTES));
        Some(format!("Memories that may bear on this. They may be out of date:\n{list}").into())
    }
}

impl MemoryProvider {
    /// The memories that belong in the system text, and those of their kinds that do not fit.
    async fn standing(&self, scope: &Scope) -> (Vec<Memory>, Vec<Memory>) {
        let mut all = scope.memories(&self.0).all().await.unwrap_or_default();
        all.retain(|memory| matches!(memory.kind, MemoryKind::User | MemoryKind::Feedback));
        fit_within(all, MAX_STANDING_BYTES)
    }

    /// Drops the memories that are in the system text or in an earlier notice.
    async fn drop_already_sent(&self, scope: &Scope, memories: &mut Vec<Memory>) {
        let journal = &scope.journal;
        let prefix = journal.read(|state| state.conversation.prefix.clone());
        let messages = journal.read(|state| state.conversation.messages());
        // Before the first request there is no prefix yet, and the standing memories are about to
        // go into it.
        let system = if prefix.sections.is_empty() {
            render(&self.standing(scope).await.0).unwrap_or_default()
        } else {
            prefix.system()
        };

        let mut sent = vec![&system];
        for message in &messages {
            if let Message::User { text, .. } = &**message {
                sent.push(text);
            }
        }
        memories.retain(|memory| {
            let line = memory::line(memory);
            !sent.iter().any(|text| text.contains(&line))
        });
    }
}

/// Takes memories in order, and sets aside each that no longer fits in `bytes`.
fn fit_within(memories: Vec<Memory>, mut bytes: usize) -> (Vec<Memory>, Vec<Memory>) {
    memories.into_iter().partition(|memory| {
        let left = bytes.checked_sub(memory::line(memory).len());
        bytes = left.unwrap_or(bytes);
        left.is_some()
    })
}

/// One line for each memory, or `None` if there are no memories.
fn render(memories: &[Memory]) -> Option<String> {
    if memories.is_empty() {
        return None;
    }
    let lines: Vec<_> = memories.iter().map(memory::line).collect();
    Some(lines.join("\n"))
}
