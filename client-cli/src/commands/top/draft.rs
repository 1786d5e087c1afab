//! What the user has typed in `top`. No letter is a command there, so a sentence that was meant for
//! a session does no harm, and waits for that session's editor.

use crossterm::event::{Event, KeyCode};

use crate::output::Line;
use crate::output::style::CYAN;
use crate::terminal::Key;

/// The text that goes to the editor of the next session that is attached to.
#[derive(Default)]
pub(super) struct Draft(String);

impl Draft {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn take(&mut self) -> String {
        std::mem::take(&mut self.0)
    }

    /// Returns whether the event has changed the text.
    pub(super) fn edit(&mut self, event: &Event) -> bool {
        match event {
            Event::Paste(text) => {
                self.0 += &text.replace("\r\n", "\n").replace('\r', "\n");
                true
            }
            Event::Key(key) => self.press(Key::from(key)),
            _ => false,
        }
    }

    fn press(&mut self, key: Key) -> bool {
        match key {
            // Until there is text, `q` quits.
            Key::Char('q' | ' ') if self.is_empty() => return false,
            Key::Char(letter) => self.0.push(letter),
            _ if self.is_empty() => return false,
            Key::Newline => self.0.push('\n'),
            Key::Plain(KeyCode::Backspace) => _ = self.0.pop(),
            Key::Plain(KeyCode::Esc) | Key::Ctrl('c' | 'u') => self.0.clear(),
            _ => return false,
        }
        true
    }

    /// The last row of the text, or `None` if there is no text.
    pub(super) fn row(&self, width: usize) -> Option<Line> {
        if self.is_empty() {
            return None;
        }
        let marker = Line::styled(CYAN.bold(), "› ");
        let text = Line::from(self.0.trim_end());
        text.hang(&marker, &marker, width).pop()
    }
}
