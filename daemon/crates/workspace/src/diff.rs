//! Describes the change of one file as a unified diff for people to read. [`patch`] has the exact
//! form, which `git apply` takes.

pub(crate) mod patch;
mod readable;
pub mod review;

use std::path::{Path, PathBuf};

use agentd_protocol::tool::{Change, ChangeKind};
use agentd_text::edits;
use similar::{ChangeTag, DiffOp, group_diff_ops};

pub use self::patch::MAX_PATCH_BYTES;
pub use self::readable::{for_approval, without_binary_data};
use crate::text::{Text, clip};

/// How many unchanged lines are shown before and after a change.
const CONTEXT_LINES: usize = 3;
/// An excerpt is cut at the first line that ends past this length.
const MAX_EXCERPT_BYTES: usize = 256 << 10;
/// A longer line of an excerpt is cut.
const MAX_EXCERPT_LINE_BYTES: usize = 4 << 10;

/// Describes the whole change from `before` to `after`, where `None` means that the file does not
/// exist. The text is decoded, and for a binary file the diff is empty.
pub fn between(path: PathBuf, before: Option<&[u8]>, after: Option<&[u8]>) -> Change {
    let kind = match (before, after) {
        (None, _) => ChangeKind::Created,
        (_, None) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    };
    let old = Text::decode(before.unwrap_or_default());
    let new = Text::decode(after.unwrap_or_default());
    let (Some(old), Some(new)) = (old, new) else {
        return Change::new(path, kind, "");
    };

    let hunks = Hunks::between(&old.content, &new.content);
    let mut diff = hunks.text;
    if !diff.is_empty() {
        let old_label = label("a", &path, before);
        let new_label = label("b", &path, after);
        diff.insert_str(0, &format!("--- {old_label}\n+++ {new_label}\n"));
    }
    Change::new(path, kind, diff)
        .added(hunks.added)
        .removed(hunks.removed)
}

/// A unified diff without the names of its files.
#[derive(Default)]
struct Hunks {
    text: String,
    added: u32,
    removed: u32,
}

impl Hunks {
    fn between(old: &str, new: &str) -> Self {
        let old_lines = lines(old);
        let new_lines = lines(new);
        let steps = edits(&old_lines, &new_lines);
        Self::of(steps, &old_lines, &new_lines, CONTEXT_LINES)
    }

    /// Writes `steps` out with these lines, and with `context` unchanged lines around each change.
    fn of(steps: Vec<DiffOp>, old_lines: &[&str], new_lines: &[&str], context: usize) -> Self {
        let mut hunks = Self::default();
        for ops in group_diff_ops(steps, context) {
            let Some(first) = ops.first() else { continue };
            let old_count: usize = ops.iter().map(|op| op.old_range().len()).sum();
            let new_count: usize = ops.iter().map(|op| op.new_range().len()).sum();
            let old_start = first.old_range().start;
            // The new side is ahead by what the earlier hunks have added.
            let new_start = old_start + hunks.added as usize - hunks.removed as usize;
            let old_range = hunk_range(old_start, old_count);
            let new_range = hunk_range(new_start, new_count);
            hunks.text += &format!("@@ -{old_range} +{new_range} @@\n");

            for op in &ops {
                for change in op.iter_changes(old_lines, new_lines) {
                    hunks.add_line(change.tag(), change.value());
                }
            }
        }
        hunks
    }

    fn add_line(&mut self, tag: ChangeTag, line: &str) {
        self.added += u32::from(tag == ChangeTag::Insert);
        self.removed += u32::from(tag == ChangeTag::Delete);
        self.text += &format!("{tag}{line}");
        if !line.ends_with('\n') {
            self.text += "\n\\ No newline at end of file\n";
        }
    }
}

/// Only a line feed ends a line, as for git and patch. A lone carriage return does not.
fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// Formats one side of a hunk's header, for `count` lines that follow `preceding` lines.
fn hunk_range(preceding: usize, count: usize) -> String {
    match count {
        0 => format!("{preceding},0"),
        1 => format!("{}", preceding + 1),
        _ => format!("{},{count}", preceding + 1),
    }
}

/// Returns the name of one side in the diff's header, quoted if it has control characters.
fn label(side: &str, path: &Path, content: Option<&[u8]>) -> String {
    if content.is_none() {
        return "/dev/null".to_owned();
    }
    // An absolute path keeps its slash, so that `/etc/x` cannot pass for the project's `etc/x`.
    let name = format!("{side}/{}", path.display());
    if name.contains(char::is_control) {
        format!("{name:?}")
    } else {
        name
    }
}

/// Cuts a diff to the size that the record of a call holds, and says how many lines are left out.
pub fn excerpt(diff: &str) -> String {
    let mut kept = String::new();
    let mut lines = diff.split_terminator('\n');
    while kept.len() < MAX_EXCERPT_BYTES
        && let Some(line) = lines.next()
    {
        kept.push_str(&clip(line, MAX_EXCERPT_LINE_BYTES));
        kept.push('\n');
    }
    match lines.count() {
        0 => kept,
        more => format!("{kept}\\ {more} more lines of this diff are not shown\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_has_headers_hunks_and_counts() {
        let change = between("x.txt".into(), Some(b"a\nb\n"), Some(b"a\nc\nd"));
        assert_eq!(
            change.diff,
            "--- a/x.txt\n+++ b/x.txt\n@@ -1,2 +1,3 @@\n a\n-b\n+c\n+d\n\\ No newline at end of \
             file\n"
        );
        assert_eq!(
            (change.kind, change.added, change.removed),
            (ChangeKind::Modified, 2, 1)
        );
        assert!(
            between("x".into(), None, Some(b"a\r"))
                .diff
                .ends_with("+a\r\n\\ No newline at end of file\n")
        );
        assert_eq!(between("x".into(), Some(b"a\n"), Some(b"a\n")).diff, "");
        assert!(
            between("x".into(), None, Some(b"a\n"))
                .diff
                .starts_with("--- /dev/null\n+++ b/x\n")
        );
        assert_eq!(
            between("x".into(), Some(b"\0"), None),
            Change::new("x", ChangeKind::Deleted, "")
        );
    }

    #[test]
    fn a_huge_diff_is_whole_and_only_its_excerpt_is_cut() {
        let change = between(
            "x".into(),
            None,
            Some("0123456789\n".repeat(50_000).as_bytes()),
        );
        assert_eq!(change.diff.matches("+0123456789\n").count(), 50_000);
        let excerpt = excerpt(&change.diff);
        assert!(excerpt.len() < MAX_EXCERPT_BYTES + 100 && excerpt.ends_with("are not shown\n"));
        assert_eq!(change.added, 50_000);
    }
}
