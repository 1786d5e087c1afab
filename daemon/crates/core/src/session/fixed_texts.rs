//! The texts that the fold puts into a model's history and that no event stores.
//!
//! **These words are part of the stored format.** Every replay of a log makes them anew, so
//! rewording one would change what the model was told in sessions that already exist. The tests of
//! the stored releases pin them. To tell the model anything new, store the text in an event.

use serde_json::Value;

/// What replaces a tool's result when the context is trimmed. Its length also decides which results
/// are worth trimming.
pub(super) const TRIMMED_RESULT: &str =
    "[Old output, dropped to save room. Call the tool again if you need it.]";

/// Marks a text as the daemon's, and not the user's.
pub fn notice(text: &str) -> String {
    format!("<notice>\n{text}\n</notice>")
}

/// Tells the model of a call that the user or the daemon made.
pub(super) fn direct_call(name: &str, arguments: &Value, output: &str) -> String {
    notice(&format!(
        "This ran without you: {name} {arguments}\n{output}"
    ))
}

/// Whether a message is one that `direct_call` has made.
pub fn is_direct_call(text: &str) -> bool {
    text.starts_with("<notice>\nThis ran without you: ")
}
