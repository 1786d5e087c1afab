//! Gathers the pages of a PDF or the cells of a notebook into one result.

use crate::tools::Output;

/// The parts that a call asks for, and those that fit its result so far.
pub(crate) struct Parts {
    /// The number of the next part, counted from 1.
    pub(super) next: usize,
    /// The number of the first part that is not wanted.
    end: usize,
    max_bytes: usize,
    text: String,
}

impl Parts {
    pub(crate) fn new(offset: Option<u64>, limit: Option<u64>, max_bytes: usize) -> Self {
        let size = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
        let next = offset.map_or(1, size).max(1);
        Self {
            next,
            end: next.saturating_add(limit.map_or(usize::MAX, size)),
            max_bytes,
            text: String::new(),
        }
    }

    /// Whether the call asks for nothing after the next part, and has nothing before it.
    pub(super) fn wants_only_next(&self) -> bool {
        self.text.is_empty() && self.next + 1 == self.end
    }

    /// Adds the next part if it fits, and returns whether there may be room for another. The first
    /// part is always added: if it is too long, the pipeline tells the model how to read all of it.
    pub(super) fn add(&mut self, part: &str) -> bool {
        if !self.text.is_empty() && self.text.len() + part.len() > self.max_bytes {
            return false;
        }
        self.text += part;
        self.next += 1;
        self.next < self.end
    }

    /// Returns the result, with a note on the rest. `unit` is "page" or "cell", and the file has
    /// `count` of them.
    pub(super) fn finish(self, unit: &str, count: usize) -> Output {
        let Self { next, text, .. } = self;
        Output::text(if count == 0 {
            format!("[The file has no {unit}s.]")
        } else if text.is_empty() {
            format!("[The file ends at {unit} {count}, and offset counts {unit}s.]")
        } else if next <= count {
            format!("{text}[The file has {count} {unit}s: read on with offset {next}.]")
        } else {
            text
        })
    }
}
