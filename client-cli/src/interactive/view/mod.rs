//! Draws the live region of the interactive client.
//!
//! From the top, the region has the request that waits or else the work under way, a blank row,
//! the editor or a picker, and the status line.

mod activity;
mod status;

use std::io;

use agentd_protocol::approval::ApprovalKind;

use super::app::App;
use super::request::{Request, legend};
use crate::follow::question;
use crate::output::Line;
use crate::output::style::YELLOW;
use crate::terminal::{self, Frame};

const MAX_EDITOR_ROWS: usize = 10;
const MAX_MENU_ROWS: usize = 8;

/// What the editor says of itself: a placeholder while it is empty, and keys below it.
#[derive(Default)]
struct Hints {
    placeholder: &'static str,
    keys: &'static [(&'static str, &'static str)],
}

/// Adds the transcript's new rows to the scrollback, and draws the live region below them.
pub(super) fn draw(app: &mut App) -> io::Result<()> {
    let (columns, height) = terminal::size();
    // The last column stays free, since terminals disagree about it.
    let width = columns - 1;
    app.chat.transcript.width = width;
    if let Some(pager) = &mut app.pager {
        return pager.draw();
    }
    if let Some(request) = &mut app.request {
        request.mark_drawn(width);
        let takes_words = question::takes_words(&request.approval.request);
        app.editor_replies |= takes_words && request.is_armed() && app.editor.is_empty();
    }

    // The input area gets all the rows that it needs, and what is above it gets the rest.
    let mut frame = input_area(app, width, height);
    let room = height.saturating_sub(frame.rows.len() + 1);
    let mut above = match &app.request {
        Some(request) => request_rows(request, room),
        None => activity::rows(&app.chat, width),
    };
    above.drain(..above.len().saturating_sub(room));
    above.push(Line::default());
    frame.prepend(above);

    app.screen.draw(&app.chat.transcript.take_undrawn(), frame)
}

/// Whether the screen changes with time alone: a spinner turns, or a request is about to be armed.
pub(super) fn is_animated(app: &App) -> bool {
    if let Some(request) = &app.request {
        return !request.is_armed();
    }
    let turn = app.chat.conversation.turn.as_ref();
    !app.chat.is_daemon_away && turn.is_some_and(|turn| !turn.is_paused)
}

/// A blank row and the request, in about `height` rows.
fn request_rows(request: &Request, height: usize) -> Vec<Line> {
    let asked = &request.approval.request;
    let mut rows = vec![Line::default()];
    if asked.kind == ApprovalKind::Plan {
        // The plan itself is the last reply, just above.
        rows.push(Line::styled(YELLOW.bold(), format!("? {}", asked.title)));
    } else {
        rows.extend(request.rows(height.saturating_sub(1)));
    }
    rows
}

/// The picker or the editor, with the rows that go with it.
fn input_area(app: &mut App, width: usize, height: usize) -> Frame {
    let menu_height = height.saturating_sub(3).clamp(1, MAX_MENU_ROWS);
    if let Some(picker) = &app.picker {
        return picker.frame(width, menu_height);
    }

    let hints = hints(app);
    let editor_height = MAX_EDITOR_ROWS.min(height / 2);
    let mut frame = app.editor.frame(width, editor_height, hints.placeholder);
    if let Some(menu) = app.completer.menu() {
        frame.rows.extend(menu.rows(menu_height));
    } else {
        frame.rows.extend(legend(hints.keys, width));
        frame.rows.push(status::line(&app.chat.conversation, width));
    }
    // The options can be chosen only while the editor is empty.
    if let Some(request) = &app.request
        && app.editor.is_empty()
    {
        frame.prepend(request.option_rows(width));
    }
    frame
}

fn hints(app: &App) -> Hints {
    let is_working = app.chat.conversation.turn.is_some();
    match &app.request {
        Some(request) if !request.is_armed() => Hints::default(),
        Some(_) if !app.editor_replies && app.editor.is_empty() => Hints::default(),
        Some(_) if !app.editor_replies => Hints {
            placeholder: "",
            keys: &[
                ("enter", "send, and answer afterwards"),
                ("ctrl-c", "clear"),
            ],
        },
        Some(request) if request.is_question() => Hints {
            placeholder: "Your answer, or a choice's number",
            keys: &[("enter", "answer")],
        },
        Some(_) if app.editor.is_empty() => Hints {
            placeholder: "Or say what to do instead",
            keys: &[("esc", "interrupt")],
        },
        Some(_) => Hints {
            placeholder: "",
            keys: &[("enter", "deny, and say this instead"), ("ctrl-c", "clear")],
        },
        None if !is_working => Hints {
            placeholder: "Ask for anything; / for commands, @ for files",
            keys: &[],
        },
        None if app.editor.is_empty() => Hints {
            placeholder: "Type to steer the turn",
            keys: &[],
        },
        None => Hints {
            placeholder: "",
            keys: &[("enter", "steer"), ("tab", "queue for after the turn")],
        },
    }
}
