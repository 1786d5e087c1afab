//! Converts tool calls, their results and their diffs into the forms that an editor shows.

use std::path::Path;

use agent_client_protocol::v1::schema::{self as acp, ToolCallContent, ToolCallStatus};
use agentd_protocol::id::CallId;
use agentd_protocol::tool::{CallLabel, ToolFinished, ToolKind, ToolStarted, ToolStatus};
use serde_json::Value;

use super::markdown::fenced;
use crate::describe;

/// Describes a call that has not run yet. Its file is not known before it starts, because a `cd`
/// or a hook may come first.
pub(super) fn announce(id: &CallId, label: &CallLabel, arguments: &Value) -> acp::ToolCall {
    acp::ToolCall::new(id.to_string(), describe::call(label).text())
        .kind(kind(label.kind))
        .raw_input(arguments.clone())
}

/// Describes a call as it really runs, with the file that it reads or edits.
pub(super) fn start(started: &ToolStarted, cwd: &Path) -> acp::ToolCallUpdateFields {
    let label = &started.label;
    let path = label.path.as_ref();
    let locations = path.map(|path| vec![acp::ToolCallLocation::new(cwd.join(path))]);
    acp::ToolCallUpdateFields::new()
        .status(ToolCallStatus::InProgress)
        .title(describe::call(label).text())
        .kind(kind(label.kind))
        .locations(locations)
        .raw_input(started.arguments.clone())
}

/// Returns the editor's category for a kind of call.
pub(super) fn kind(kind: Option<ToolKind>) -> acp::ToolKind {
    match kind {
        Some(ToolKind::Read) => acp::ToolKind::Read,
        Some(ToolKind::Edit) => acp::ToolKind::Edit,
        Some(ToolKind::Delete) => acp::ToolKind::Delete,
        Some(ToolKind::Move) => acp::ToolKind::Move,
        Some(ToolKind::Search) => acp::ToolKind::Search,
        Some(ToolKind::Execute) => acp::ToolKind::Execute,
        Some(ToolKind::Fetch) => acp::ToolKind::Fetch,
        Some(ToolKind::Think | ToolKind::Delegate) => acp::ToolKind::Think,
        _ => acp::ToolKind::Other,
    }
}

/// Describes how a call ended: by its diffs if it has any, and otherwise by its output.
pub(super) fn result(finished: &ToolFinished, cwd: &Path) -> acp::ToolCallUpdateFields {
    let succeeded =
        finished.status == ToolStatus::Ok && finished.exit_code.is_none_or(|code| code == 0);
    let status = if succeeded {
        ToolCallStatus::Completed
    } else {
        ToolCallStatus::Failed
    };

    let mut content = Vec::new();
    let mut locations = Vec::new();
    for change in &finished.changes {
        let path = cwd.join(&change.path);
        content.extend(diff(&path, &change.diff));
        let first_line = hunks(&change.diff).and_then(|hunks| Some(hunks.first()?.line));
        locations.push(acp::ToolCallLocation::new(path).line(first_line));
    }
    if content.is_empty() && !finished.output.trim().is_empty() {
        content.push(fenced(&finished.output).into());
    }

    // An empty list would erase the location that the call started with.
    let locations = Some(locations).filter(|locations| !locations.is_empty());
    acp::ToolCallUpdateFields::new()
        .status(status)
        .content(content)
        .locations(locations)
}

/// Converts one file's unified diff into an old and a new text for each hunk. A diff that was cut
/// short is shown as a block of code instead.
pub(super) fn diff(path: &Path, unified: &str) -> Vec<ToolCallContent> {
    let Some(hunks) = hunks(unified) else {
        return vec![fenced(unified).into()];
    };
    let existed = !unified.starts_with("--- /dev/null\n");
    hunks
        .into_iter()
        .map(|hunk| {
            acp::Diff::new(path, hunk.new)
                .old_text(existed.then_some(hunk.old))
                .into()
        })
        .collect()
}

/// One changed part of a file, before and after the change.
#[derive(Debug, Default, PartialEq)]
struct Hunk {
    /// The line of the new file at which `new` starts.
    line: u32,
    old: String,
    new: String,
}

/// Parses one file's unified diff. Returns `None` if it holds a line that belongs to no hunk.
fn hunks(unified: &str) -> Option<Vec<Hunk>> {
    let mut hunks: Vec<Hunk> = Vec::new();
    // The first two lines name the file.
    let mut lines = unified.split_inclusive('\n').skip(2).peekable();
    while let Some(line) = lines.next() {
        if let Some(ranges) = line.strip_prefix("@@ ") {
            hunks.push(Hunk {
                line: new_start_line(ranges)?,
                ..Hunk::default()
            });
            continue;
        }

        let hunk = hunks.last_mut()?;
        let (mark, mut text) = line.split_at_checked(1)?;
        let no_newline_note = lines.next_if(|next| next.starts_with("\\ No newline"));
        if no_newline_note.is_some() {
            text = text.trim_end_matches('\n');
        }
        match mark {
            "-" => hunk.old += text,
            "+" => hunk.new += text,
            " " => {
                hunk.old += text;
                hunk.new += text;
            }
            _ => return None,
        }
    }
    Some(hunks)
}

/// Reads the 12 from a hunk's ranges, such as `-10,3 +12,4 @@`.
fn new_start_line(ranges: &str) -> Option<u32> {
    let (_, new_range) = ranges.split_once('+')?;
    new_range.split([',', ' ']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_falls_into_its_hunks() {
        let hunk = |line, old: &str, new: &str| Hunk {
            line,
            old: old.into(),
            new: new.into(),
        };
        for (body, expected) in [
            (
                "@@ -1,2 +1,2 @@\n a\n--- b\n+c\n@@ -9 +9 @@\n-d\n+é\n",
                Some(vec![hunk(1, "a\n-- b\n", "a\nc\n"), hunk(9, "d\n", "é\n")]),
            ),
            (
                "@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+a\n",
                Some(vec![hunk(1, "a", "a\n")]),
            ),
            (
                "@@ -0,0 +1,9 @@\n+a\n\\ 8 more lines of this diff are not shown\n",
                None,
            ),
        ] {
            assert_eq!(
                hunks(&format!("--- a/x\n+++ b/x\n{body}")),
                expected,
                "{body}"
            );
        }
    }
}
