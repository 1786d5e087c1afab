//! Cuts a text for the model so that nothing of it is lost: the whole text is stored with the
//! session, and the excerpt says how `read_output` gives the rest. That tool needs no file and no
//! approval, and every agent has it.

use std::borrow::Cow;

use agentd_core::{Detail, State, blob_name};
use agentd_store::{Batch, Journal, Statement, StreamId};
use agentd_text::{ends, head};

use super::Scope;

/// How many bytes of one text are stored.
const MAX_STORED_BYTES: usize = 16 << 20;
/// How much of a hook's reason or context the model is shown.
const MAX_HOOK_BYTES: usize = 10_000;
/// The most that the notes add to an excerpt.
pub(crate) const NOTE_BYTES: usize = 150;
/// What comes before the name of a stored text in an excerpt.
const POINTER: &str = "[For the rest, call read_output with {";

/// The whole texts behind some excerpts. They must be saved before a model gets the excerpts.
#[derive(Default)]
pub(crate) struct Excerpts(Vec<String>);

/// What the model is shown of a text that is too long.
#[derive(Clone, Copy)]
pub(crate) enum Keep {
    Start,
    Ends,
}

impl Excerpts {
    /// Returns the text if it fits in `bytes`, and otherwise that much of it with the notes.
    pub(crate) fn cut<'a>(&mut self, text: &'a str, keep: Keep, bytes: usize) -> Cow<'a, str> {
        if fits(text, bytes) {
            return text.into();
        }
        let (excerpt, first_unseen) = match keep {
            Keep::Start => {
                let start = head(text, bytes);
                let rest = text.len() - start.len();
                let excerpt = format!("{start}\n[... {rest} bytes left out ...]");
                (excerpt.into(), start.len())
            }
            Keep::Ends => (ends(text, bytes), head(text, bytes / 2).len()),
        };
        let stored = ends(text, MAX_STORED_BYTES).into_owned();
        let name = blob_name(stored.as_bytes());
        self.0.push(stored);
        let excerpt = excerpt.trim_end_matches('\n');
        format!("{excerpt}\n{POINTER}\"id\":\"{name}\",\"offset\":{first_unseen}}}.]").into()
    }

    /// The name under which the latest text that was cut is stored.
    pub(super) fn last_name(&self) -> Option<String> {
        self.0.last().map(|text| blob_name(text.as_bytes()))
    }

    pub(super) fn into_statements(self, stream: &StreamId) -> Vec<Statement> {
        let save = |text: String| Statement::save_blob(stream, text.into_bytes());
        self.0.into_iter().flat_map(save).collect()
    }

    /// Stores the whole texts. They reach the disk no later than the next event does.
    pub(crate) fn save(self, journal: &Journal<State>) {
        if !self.0.is_empty() {
            journal.append(Batch {
                entries: Vec::new(),
                statements: self.into_statements(journal.stream()),
            });
        }
    }
}

/// Whether a text stays whole. One that is barely too long does, since the notes would be longer.
pub(crate) fn fits(text: &str, bytes: usize) -> bool {
    text.len() <= bytes.saturating_add(NOTE_BYTES)
}

/// The names of the stored texts whose excerpts may be in an event, given as JSON.
pub(crate) fn stored_names(json: &str) -> impl Iterator<Item = &str> {
    // The quotes are escaped once or, within a result that is JSON itself, twice.
    let name_in = |rest| str::split(rest, '"').nth(3);
    let names = json.split(POINTER).skip(1).filter_map(name_in);
    names.map(|name| name.trim_end_matches('\\'))
}

impl Scope {
    /// Fits a text to `bytes` for this session's model.
    pub(crate) fn excerpt(&self, text: &str, keep: Keep, bytes: usize) -> String {
        if fits(text, bytes) {
            return text.to_owned();
        }
        let mut excerpts = Excerpts::default();
        // Half of a secret would no longer be recognised.
        let text = self.secrets().redact(text).into_owned();
        let excerpt = excerpts.cut(&text, keep, bytes).into_owned();
        excerpts.save(&self.journal);
        excerpt
    }

    /// Does the same for a text of the user's, and warns them if it is cut. `what` names the text.
    pub(crate) fn excerpt_of(&self, what: &str, text: &str, keep: Keep, bytes: usize) -> String {
        if !fits(text, bytes) {
            self.warn_of_cut(cut_warning(what, text, bytes));
        }
        self.excerpt(text, keep, bytes)
    }

    /// Fits what a hook has to say to the model.
    pub(crate) fn hook_excerpt(&self, text: &str) -> String {
        let bytes = self.budget.min(MAX_HOOK_BYTES);
        self.excerpt_of("A hook's output", text, Keep::Ends, bytes)
    }
}

/// Tells the user that the model is shown only `bytes` of a text of theirs.
pub(crate) fn cut_warning(what: &str, text: &str, bytes: usize) -> String {
    format!(
        "{what} has {} bytes, and the model is shown {bytes} of them. It is told how to read the \
         rest, but may not do so.",
        text.len()
    )
}

/// Marks a warning as one about a text that the model is not shown whole.
pub(crate) fn cut_detail() -> Detail {
    Detail {
        warns_of_cut: true,
        ..Detail::default()
    }
}
