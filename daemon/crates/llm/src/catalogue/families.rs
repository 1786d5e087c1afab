//! What is assumed of a whole family of hosted models, for what the table does not say.

use crate::hosted;
use crate::model::{Facts, Thinking};

/// The prefix of an id, the window and the longest reply in tokens, and how the model thinks. The
/// first match counts. The figures are the least that a family offers.
const FAMILIES: &[(&str, u32, u32, Thinking)] = &[
    ("claude-haiku-4", 200_000, 32_000, Thinking::Budget),
    ("claude-opus-4-5", 200_000, 32_000, Thinking::Budget),
    ("claude-sonnet-4-5", 200_000, 32_000, Thinking::Budget),
    ("claude-opus-5", 1_000_000, 128_000, Thinking::Effort),
    ("claude-sonnet-5", 1_000_000, 128_000, Thinking::Effort),
    ("claude-", 200_000, 32_000, Thinking::Effort),
    ("gpt-6", 272_000, 128_000, Thinking::Effort),
    ("gpt-5", 272_000, 32_000, Thinking::Effort),
    ("gemini-", 1_048_576, 65_536, Thinking::Effort),
    ("gpt-4", 128_000, 16_384, Thinking::Never),
];

/// Returns the facts of the model's family, or no facts if the family is unknown.
pub(super) fn look_up(id: &str) -> Facts {
    // Gateways put the maker in front: `anthropic/claude-…`.
    let id = hosted::plain_name(id);
    let family = FAMILIES.iter().find(|(prefix, ..)| id.starts_with(prefix));
    let Some(&(_, window, max_output, thinking)) = family else {
        return Facts::default();
    };
    Facts {
        window: Some(window),
        max_output: Some(max_output),
        thinking: Some(thinking),
        ..Facts::default()
    }
}
