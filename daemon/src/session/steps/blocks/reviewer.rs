//! Turns a reply's code into the file's new text, and judges that.

use agentd_index::definitions::{self, Role};

use super::flaw::{self, Flaw};
use super::merge::merge;
use super::plan::{self, Target};
use crate::context::analysis::{Reason, Source, Wording};

/// What it takes to judge a rewrite off the async runtime.
pub(super) struct Reviewer {
    target: Target,
    request: Wording,
    /// The target's text on the disk, on which a check or a trial has failed if it differs.
    current: String,
    pub(super) references: String,
    /// The functions and types of the other sources.
    foreign: Vec<String>,
}

impl Reviewer {
    pub(super) async fn new(
        target: &Target,
        request: &Wording,
        current: &str,
        sources: &[Source],
    ) -> Self {
        let is_renaming = sources.iter().any(|it| it.reason == Reason::Uses);
        let sources = sources.to_vec();
        let own = target.clone();
        let reading = tokio::task::spawn_blocking(move || {
            let others = sources.iter().filter(|it| it.path != own.path);
            let defined = others.flat_map(|it| definitions::of(&it.path, &it.text));
            let items = defined.filter(|it| it.role != Role::Value);
            let shown = if is_renaming { &[] } else { sources.as_slice() };
            (
                plan::references(shown, &own),
                items.map(|it| it.name).collect(),
            )
        });
        let (references, foreign) = reading.await.unwrap_or_default();
        Self {
            target: target.clone(),
            request: request.clone(),
            current: current.to_owned(),
            references,
            foreign,
        }
    }

    /// Returns the file's new text and its flaw. This blocks.
    pub(super) fn review(&self, code: &str) -> Option<(String, Option<Flaw>)> {
        let text = merge(&self.target, code, &self.request, &self.foreign)?;
        let flaw = if text == self.current {
            Some(Flaw::Unchanged)
        } else {
            flaw::find(&self.target, &text, &self.request, &self.references)
        };
        Some((text, flaw))
    }
}
