//! Keeps text from posing as another speaker in a transcript, where only the mark at the start of
//! a line says who speaks.

use unicode_width::UnicodeWidthChar;

use super::Line;

/// Starts each line of the user's.
pub(crate) const USER_MARK: char = '›';
/// Starts a tool call in a transcript of plain lines.
pub(crate) const CALL_MARK: char = '•';
/// Goes before a mark that is only part of some text.
const QUOTE_MARGIN: &str = "│ ";

/// Quotes each line that starts with one of some marks, in a text that may arrive in pieces.
pub(crate) struct MarkQuoter {
    marks: &'static [char],
    /// Whether the current line has shown anything yet.
    is_mid_line: bool,
}

impl MarkQuoter {
    pub(crate) fn new(marks: &'static [char]) -> Self {
        Self {
            marks,
            is_mid_line: false,
        }
    }

    /// Returns the next piece of the text as it is to be shown.
    pub(crate) fn quote(&mut self, piece: &str) -> String {
        let mut quoted = String::new();
        for character in piece.chars() {
            if !self.is_mid_line && self.marks.contains(&character) {
                quoted += QUOTE_MARGIN;
            }
            quoted.push(character);

            let is_visible = !character.is_whitespace() && character.width() != Some(0);
            self.is_mid_line = character != '\n' && (self.is_mid_line || is_visible);
        }
        quoted
    }
}

impl Line {
    /// Returns the line so that no part of it passes for the user's.
    pub(crate) fn not_as_user(&self) -> Self {
        let mut quoter = MarkQuoter::new(&[USER_MARK]);
        let mut line = Self::default();
        for (style, text) in self.pieces() {
            line.push(style, &quoter.quote(text));
        }
        line
    }
}
