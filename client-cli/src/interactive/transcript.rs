//! What has been said and done in a session: in short for the scrollback, in full for the pager.

use std::collections::VecDeque;

use agentd_protocol::tool::ToolFinished;

use super::tool_result;
use crate::output::Line;
use crate::output::marks::USER_MARK;
use crate::output::style::{BOLD, CYAN, DIM};

/// How many of the latest rows the pager can show.
const MAX_FULL_ROWS: usize = 20_000;

/// The rows that are final. They are only ever added to.
#[derive(Default)]
pub(super) struct Transcript {
    /// The columns to which new rows are wrapped.
    pub(super) width: usize,
    /// While this is set, nothing is recorded.
    pub(super) is_muted: bool,
    /// The short form's rows that are not in the scrollback yet.
    undrawn: Vec<Line>,
    full: VecDeque<Line>,
    /// Whether the short form ends with a call of one row, which the next call follows directly.
    ends_with_short_call: bool,
}

impl Transcript {
    pub(super) fn new(width: usize) -> Self {
        Self {
            width,
            ..Self::default()
        }
    }

    /// Returns the rows that have been added for the scrollback since this was last called.
    pub(super) fn take_undrawn(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.undrawn)
    }

    /// The rows for the pager.
    pub(super) fn full_rows(&self) -> Vec<Line> {
        self.full.iter().cloned().collect()
    }

    /// Adds rows that are not the user's.
    pub(super) fn extend(&mut self, rows: Vec<Line>) {
        let rows: Vec<Line> = rows.iter().map(Line::not_as_user).collect();
        self.record(rows.clone(), rows);
    }

    /// Adds rows after a blank one.
    pub(super) fn block(&mut self, rows: impl IntoIterator<Item = Line>) {
        let mut block = vec![Line::default()];
        block.extend(rows);
        self.extend(block);
    }

    /// Adds one line, wrapped, after a blank row.
    pub(super) fn remark(&mut self, line: impl Into<Line>) {
        self.block(line.into().after("", self.width));
    }

    /// Adds the user's prompt, and the names of what is attached to it.
    pub(super) fn prompt(&mut self, text: &str, attachments: &[String]) {
        let marker = Line::styled(CYAN.bold(), format!("{USER_MARK} "));
        let mut rows = Line::styled(BOLD, text).after(marker, self.width);
        for name in attachments {
            rows.push(Line::styled(DIM, format!("  with {name}")));
        }
        rows.insert(0, Line::default());
        self.record(rows.clone(), rows);
    }

    /// Adds text that only the pager shows, such as the model's reasoning.
    pub(super) fn pager_only(&mut self, text: &str) {
        let text = Line::styled(DIM.italic(), text.trim()).not_as_user();
        let full = vec![Line::default(), text];
        self.record(Vec::new(), full);
    }

    /// Adds a finished call with its result.
    pub(super) fn call(&mut self, title: Line, finished: &ToolFinished) {
        let mut rows = tool_result::render(title, finished, self.width);
        let is_short_call = rows.short.len() == 1;
        if !self.ends_with_short_call {
            rows.short.insert(0, Line::default());
        }
        rows.full.insert(0, Line::default());
        self.record(rows.short, rows.full);
        self.ends_with_short_call = is_short_call;
    }

    fn record(&mut self, short: Vec<Line>, full: Vec<Line>) {
        if self.is_muted {
            return;
        }
        if !short.is_empty() {
            self.ends_with_short_call = false;
        }
        self.undrawn.extend(short);
        self.full.extend(full);
        self.full
            .drain(..self.full.len().saturating_sub(MAX_FULL_ROWS));
    }
}
