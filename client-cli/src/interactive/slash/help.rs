//! `/help`: the lists of commands and keys.

use crate::interactive::menu::Entry;
use crate::interactive::transcript::Transcript;
use crate::output::Line;
use crate::output::style::{BOLD, CYAN, DIM};

/// Each key or prefix, and what it does.
const KEYS: &[(&str, &str)] = &[
    ("enter", "send; during a turn, steer it"),
    ("tab", "complete; during a turn, queue for after it"),
    (
        "ctrl-j",
        "new line (also alt-enter, shift-enter, or \\ then enter)",
    ),
    ("esc", "interrupt the turn"),
    ("shift-tab", "next permission mode"),
    ("↑ ↓ ctrl-r", "earlier prompts"),
    ("ctrl-g", "write in $EDITOR"),
    ("ctrl-o", "all output, diffs and reasoning in full"),
    ("ctrl-d", "leave; work under way goes on"),
    (
        "@PATH",
        "attach a file or an image; @PATH:10-20 for some lines",
    ),
    ("!COMMAND", "run a shell command in the session"),
];

/// Adds both lists to the transcript.
pub(super) fn show(commands: &[Entry], transcript: &mut Transcript) {
    let commands: Vec<_> = commands
        .iter()
        .map(|entry| (entry.label.as_str(), entry.detail.as_str()))
        .collect();
    transcript.block(section("Commands", &commands, transcript.width));
    transcript.block(section("Keys", KEYS, transcript.width));
}

fn section(heading: &str, items: &[(&str, &str)], width: usize) -> Vec<Line> {
    let mut rows = vec![Line::styled(BOLD, heading)];
    for (name, summary) in items {
        let name = Line::styled(CYAN, format!("  {name:12} "));
        rows.extend(Line::styled(DIM, summary).after(name, width));
    }
    rows
}
