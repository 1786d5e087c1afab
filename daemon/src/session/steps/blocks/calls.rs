//! Turns a file's new text into a tool call, and takes a turn's earlier calls back out of a text.

use agentd_core::{Message, Reply, ToolCall};
use agentd_protocol::id::CallId;
use serde_json::json;

use super::trial;

/// The call that makes `new` of `old`. An edit covers only the lines that differ, so that the rest
/// of the file may hold secrets, which both texts hide.
pub(super) fn changing(path: &str, old: &str, new: &str) -> ToolCall {
    let (name, arguments) = if old.trim().is_empty() {
        ("write_file", json!({"path": path, "content": new}))
    } else {
        let (old, new) = differing_lines(old, new);
        let edits = json!([{"old": old, "new": new}]);
        ("edit_file", json!({"path": path, "edits": edits}))
    };
    ToolCall {
        id: CallId::generate(),
        name: name.to_owned(),
        arguments,
        fault: None,
    }
}

/// Whether a reply only writes files and tries them.
pub(super) fn are_edits(reply: &Reply) -> bool {
    let is_edit = |call: &ToolCall| matches!(call.name.as_str(), "edit_file" | "write_file");
    let mut calls = reply.calls.iter();
    calls.all(|call| is_edit(call) || trial::is_trial(call))
}

/// Whether a call in these messages has written a file that was missing or blank.
pub(super) fn has_created(path: &str, history: &[Message]) -> bool {
    all(history).any(|call| call.name == "write_file" && call.arguments["path"] == path)
}

/// The paths that the calls in these messages have changed.
pub(super) fn changed_paths(history: &[Message]) -> impl Iterator<Item = &str> {
    all(history).filter_map(|call| call.arguments["path"].as_str())
}

/// A file's text without the edits in these messages.
pub(super) fn before(path: &str, text: &str, history: &[Message]) -> String {
    let mut text = text.to_owned();
    for call in all(history).rev().filter(|it| it.arguments["path"] == path) {
        let edit = &call.arguments["edits"][0];
        if let (Some(old), Some(new)) = (edit["old"].as_str(), edit["new"].as_str())
            && is_unique(&text, new)
        {
            text = text.replacen(new, old, 1);
        }
    }
    text
}

fn all(history: &[Message]) -> impl DoubleEndedIterator<Item = &ToolCall> {
    history.iter().flat_map(|message| match message {
        Message::Assistant(reply) => reply.calls.as_slice(),
        _ => &[],
    })
}

/// The lines in which two texts differ, with enough lines around them to be found in each text.
fn differing_lines(old: &str, new: &str) -> (String, String) {
    let old_lines: Vec<_> = old.split_inclusive('\n').collect();
    let new_lines: Vec<_> = new.split_inclusive('\n').collect();
    let pairs = old_lines.iter().zip(&new_lines);
    let mut head = pairs.take_while(|(one, other)| one == other).count();
    let pairs = old_lines[head..]
        .iter()
        .rev()
        .zip(new_lines[head..].iter().rev());
    let mut tail = pairs.take_while(|(one, other)| one == other).count();
    loop {
        let old_part = old_lines[head..old_lines.len() - tail].concat();
        let new_part = new_lines[head..new_lines.len() - tail].concat();
        if head + tail == 0 || is_unique(old, &old_part) && is_unique(new, &new_part) {
            return (old_part, new_part);
        }
        head = head.saturating_sub(1);
        tail = tail.saturating_sub(1);
    }
}

fn is_unique(text: &str, part: &str) -> bool {
    !part.trim().is_empty() && text.contains(part) && text.find(part) == text.rfind(part)
}
