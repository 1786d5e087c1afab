//! A Markdown text of headed parts within a budget. What is cut from a part stays within reach.

use std::borrow::Cow;

use crate::tools::excerpt::{Excerpts, Keep, NOTE_BYTES};

/// A part with less room than this would hold little but its heading.
const MIN_PART_BYTES: usize = 120;

pub(super) struct Bundle {
    text: String,
    /// How many more bytes fit.
    room: usize,
    excerpts: Excerpts,
}

impl Bundle {
    pub(super) fn new(bytes: usize, excerpts: Excerpts) -> Self {
        Self {
            text: String::new(),
            room: bytes,
            excerpts,
        }
    }

    pub(super) fn room(&self) -> usize {
        self.room
    }

    /// Whether another part is worth gathering.
    pub(super) fn has_room(&self) -> bool {
        self.room >= MIN_PART_BYTES
    }

    /// Adds a part of at most `max_bytes`. Of a longer text it keeps the two ends. Even without
    /// any room, the agent is told that the text exists and how to read it.
    pub(super) fn add(&mut self, heading: &str, text: &str, max_bytes: usize) {
        let frame = heading.len() + "# \n\n\n\n".len();
        let bytes = max_bytes.min(self.room).saturating_sub(frame + NOTE_BYTES);
        let text = self.excerpts.cut(text, Keep::Ends, bytes);
        if !text.is_empty() {
            self.text += &format!("# {heading}\n\n{text}\n\n");
            self.room = self.room.saturating_sub(frame + text.len());
        }
    }

    /// Adds a part with those of the items that fit whole.
    pub(super) fn add_whole_items<'a>(
        &mut self,
        heading: &str,
        items: impl Iterator<Item = Cow<'a, str>>,
    ) {
        let mut text = String::new();
        for item in items {
            if text.len() + item.len() + MIN_PART_BYTES <= self.room {
                text += &item;
                text.push('\n');
            }
        }
        self.add(heading, text.trim_end(), self.room);
    }

    pub(super) fn finish(self) -> (String, Excerpts) {
        (self.text.trim_end().to_owned(), self.excerpts)
    }
}
