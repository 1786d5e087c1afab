//! What the user has typed in `top`. No word is a command there, so a sentence that was meant for a
//! session does no harm, and waits for that session's editor.

use std::time::Duration;

use crossterm::event::{Event, KeyCode};
use tokio::time::Instant;

use crate::output::Line;
use crate::output::style::CYAN;
use crate::terminal::Key;

/// How long a first `q` waits for the rest of a word. If `top` quit at once, the shell would get
/// that rest, and run it.
const QUIT_DELAY: Duration = Duration::from_millis(800);

/// The text that goes to the editor of the next session that is attached to.
#[derive(Default)]
pub(super) struct Draft {
    text: String,
    /// When `top` quits. It is set while a `q` is all that has been typed.
    pub(super) quit_at: Option<Instant>,
}

impl Draft {
    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(super) fn take(&mut self) -> String {
        std::mem::take(self).text
    }

    /// Returns whether the event has changed the text.
    pub(super) fn edit(&mut self, event: &Event) -> bool {
        let was_empty = self.is_empty();
        let has_changed = match event {
            Event::Paste(text) => {
                self.text += &text.replace("\r\n", "\n").replace('\r', "\n");
                true
            }
            Event::Key(key) => self.press(Key::from(key)),
            _ => false,
        };
        if has_changed {
            let may_mean_quit = was_empty && self.text == "q";
            self.quit_at = may_mean_quit.then(|| Instant::now() + QUIT_DELAY);
        }
        has_changed
    }

    fn press(&mut self, key: Key) -> bool {
        match key {
            Key::Char(' ') if self.is_empty() => return false,
            Key::Char(letter) => self.text.push(letter),
            _ if self.is_empty() => return false,
            Key::Newline => self.text.push('\n'),
            Key::Plain(KeyCode::Backspace) => _ = self.text.pop(),
            Key::Plain(KeyCode::Esc) | Key::Ctrl('c' | 'u') => self.text.clear(),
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
        let text = Line::from(self.text.trim_end());
        text.hang(&marker, &marker, width).pop()
    }
}
