//! Takes the escape sequences and control characters out of what was written for a terminal.

use anstyle_parse::{Parser, Perform};

/// The most bytes that one sequence may swallow. A sequence that is never closed must not hide, or
/// make the parser keep, all that follows.
const MAX_SEQUENCE_BYTES: usize = 4096;

/// Returns the plain text of a whole output.
pub fn without_escapes(text: &str) -> String {
    EscapeFilter::default().push(text)
}

/// Filters an output piece by piece, wherever the pieces happen to split a sequence.
#[derive(Default)]
pub(crate) struct EscapeFilter {
    parser: Parser,
    plain: PlainText,
    /// How many bytes have come since the last one that was text.
    swallowed: usize,
}

#[derive(Default)]
struct PlainText {
    text: String,
    is_within_line: bool,
    /// Whether the cursor has gone back to the start of a line that has text.
    has_returned: bool,
}

impl EscapeFilter {
    pub(crate) fn push(&mut self, text: &str) -> String {
        for byte in text.bytes() {
            let length = self.plain.text.len();
            self.parser.advance(&mut self.plain, byte);
            self.swallowed += 1;
            if self.plain.text.len() > length {
                self.swallowed = 0;
            } else if self.swallowed > MAX_SEQUENCE_BYTES {
                self.parser = Parser::default();
                self.swallowed = 0;
            }
        }
        std::mem::take(&mut self.plain.text)
    }
}

impl Perform for PlainText {
    fn print(&mut self, character: char) {
        if character.is_control() && character != '\t' {
            return;
        }
        // What would be drawn over the line, as by a progress bar, gets a line of its own.
        if std::mem::take(&mut self.has_returned) {
            self.text.push('\n');
        }
        self.text.push(character);
        self.is_within_line = true;
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\t' => self.print('\t'),
            b'\r' => self.has_returned = self.is_within_line,
            b'\n' => {
                self.text.push('\n');
                self.is_within_line = false;
                self.has_returned = false;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_is_left_wherever_the_pieces_are_split() {
        for (written, plain) in [
            ("\x1b[1;31mré\x1b[0md\r\n\tb\r\r\n", "réd\n\tb\n"),
            ("\x1b]0;title\x07a\x1b]52;c;eA==\x1b\\b", "ab"),
            ("\x1b[?2004h\r1%\r2%\x08\x07\x7f\u{9b}\r\n", "1%\n2%\n"),
        ] {
            for (at, _) in written.char_indices() {
                let mut filter = EscapeFilter::default();
                let text = filter.push(&written[..at]) + &filter.push(&written[at..]);
                assert_eq!(text, plain, "split at {at}");
            }
        }
        let unclosed = format!("\x1b]{}end", "a".repeat(2 * MAX_SEQUENCE_BYTES));
        assert!(without_escapes(&unclosed).ends_with("end"));
    }
}
