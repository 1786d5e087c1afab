//! An approval or a question on the screen, in the interactive client and in `top`.
//!
//! Typing never approves. No character answers a request, and Enter answers only after Left or
//! Right has selected one of the options. At first none is selected.

use std::time::{Duration, Instant};

use agentd_protocol::approval::{Approval, ApprovalAnswer, ApprovalKind, Decision};
use crossterm::event::KeyCode;

use crate::follow::question;
use crate::output::style::{CYAN, DIM, PLAIN};
use crate::output::{Line, human};
use crate::terminal::Key;

/// How long a request is on the screen before it takes keys. A key that comes sooner was meant for
/// something else.
const ARMING_DELAY: Duration = Duration::from_millis(350);

/// A request that waits for the user, and what the user has selected so far.
pub(crate) struct Request {
    pub(crate) approval: Approval,
    first_drawn: Option<Instant>,
    is_armed: bool,
    /// An index into [`Self::options`].
    selected: Option<usize>,
    /// All of the request, wrapped to `wrapped_width`. It may be too long to wrap at each drawing.
    wrapped: Vec<Line>,
    wrapped_width: usize,
}

/// What a key did to a [`Request`].
pub(crate) enum KeyOutcome {
    /// The key means nothing to the request.
    Unused,
    /// The key moved or cleared the selection.
    Used,
    Answered(ApprovalAnswer),
}

impl Request {
    pub(crate) fn new(approval: Approval) -> Self {
        Self {
            approval,
            first_drawn: None,
            is_armed: false,
            selected: None,
            wrapped: Vec::new(),
            wrapped_width: 0,
        }
    }

    pub(crate) fn is_question(&self) -> bool {
        self.approval.request.kind == ApprovalKind::Question
    }

    /// Whether the request has been on the screen long enough to be answered.
    pub(crate) fn is_armed(&self) -> bool {
        self.is_armed
    }

    /// Notes that the request is being drawn in `width` columns, which arms it after
    /// [`ARMING_DELAY`].
    pub(crate) fn mark_drawn(&mut self, width: usize) {
        if width != self.wrapped_width {
            let details = question::details(&self.approval.request);
            let rows = details.iter().flat_map(|line| line.after("", width));
            self.wrapped = rows.collect();
            self.wrapped_width = width;
        }
        let first_drawn = self.first_drawn.get_or_insert_with(Instant::now);
        self.is_armed = first_drawn.elapsed() >= ARMING_DELAY;
    }

    pub(crate) fn has_selection(&self) -> bool {
        self.selected.is_some()
    }

    pub(crate) fn clear_selection(&mut self) {
        self.selected = None;
    }

    /// Moves the selection, or confirms it. Any other key clears the selection, so that the Enter
    /// at the end of a sentence confirms nothing.
    pub(crate) fn press(&mut self, key: Key) -> KeyOutcome {
        let options = self.options();
        let Some(last) = options.len().checked_sub(1) else {
            return KeyOutcome::Unused;
        };
        self.selected = match (key, self.selected.take()) {
            (Key::Plain(KeyCode::Right), None) => Some(0),
            (Key::Plain(KeyCode::Right), Some(index)) => Some((index + 1).min(last)),
            (Key::Plain(KeyCode::Left), None) => Some(last),
            (Key::Plain(KeyCode::Left), Some(index)) => Some(index.saturating_sub(1)),
            (Key::Plain(KeyCode::Esc), Some(_)) => None,
            (Key::Plain(KeyCode::Enter), Some(index)) => {
                let (decision, _) = options[index];
                let id = &self.approval.request.approval_id;
                return KeyOutcome::Answered(ApprovalAnswer::new(id, decision));
            }
            _ => return KeyOutcome::Unused,
        };
        KeyOutcome::Used
    }

    /// The decisions to choose from, with their labels. A question has none, and neither has a
    /// request that is not armed yet.
    fn options(&self) -> Vec<(Decision, &'static str)> {
        if self.is_question() || !self.is_armed {
            return Vec::new();
        }
        let (allow, deny) = match self.approval.request.kind {
            ApprovalKind::Plan => ("go ahead", "stop here"),
            ApprovalKind::Gate => ("go ahead", "refuse"),
            ApprovalKind::Changes => ("keep", "take back"),
            _ => ("allow", "deny"),
        };
        let mut options = vec![(Decision::Allow, allow)];
        if !self.approval.request.always.is_empty() {
            options.push((Decision::Always, "always"));
        }
        if self.approval.request.for_session.is_some() {
            options.push((Decision::Session, "session"));
        }
        options.push((Decision::Deny, deny));
        options
    }

    /// The options side by side, and the keys that choose among them. The selected option is marked
    /// by more than its colour.
    pub(crate) fn option_rows(&self, width: usize) -> Vec<Line> {
        let mut items = Vec::new();
        for (index, (_, label)) in self.options().into_iter().enumerate() {
            items.push(if self.selected == Some(index) {
                Line::styled(CYAN.bold(), format!(" ▸[{label}]"))
            } else {
                Line::styled(PLAIN, format!("  [{label}]"))
            });
        }
        if self.has_selection() {
            items.push(legend_item("enter", "confirm"));
        } else if !items.is_empty() {
            items.push(legend_item("←→", "choose"));
        }
        flow(items, width)
    }

    /// What is asked, in at most `height` rows. The middle of a long request gives way to a note.
    pub(crate) fn rows(&self, height: usize) -> Vec<Line> {
        let rows = &self.wrapped;
        let height = height.max(2);
        if rows.len() <= height {
            return rows.clone();
        }
        let tail = (height - 2).min(2);
        let head = height - 1 - tail;
        let count = human::count(rows.len() - head - tail, "more line");
        let note = Line::styled(CYAN, format!("  … {count}: ctrl-o shows all"));
        [&rows[..head], &[note], &rows[rows.len() - tail..]].concat()
    }
}

/// Keys and what they do, on as many rows as they need.
pub(crate) fn legend(keys: &[(&str, &str)], width: usize) -> Vec<Line> {
    let items = keys.iter().map(|(key, meaning)| legend_item(key, meaning));
    flow(items, width)
}

fn legend_item(key: &str, meaning: &str) -> Line {
    Line::from("  ")
        .with(CYAN.bold(), key)
        .with(DIM, format!(" {meaning}"))
}

/// Sets the items side by side, and starts a new row where the next one would not fit.
fn flow(items: impl IntoIterator<Item = Line>, width: usize) -> Vec<Line> {
    let mut rows: Vec<Line> = Vec::new();
    for item in items {
        match rows.last_mut() {
            Some(row) if row.width() + 1 + item.width() <= width => {
                *row = std::mem::take(row).plain(" ").join(item);
            }
            _ => rows.push(item),
        }
    }
    rows
}
