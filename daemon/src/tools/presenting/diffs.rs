//! Finds each file's diff in a text that may have prose around them.
//!
//! No byte is lost or moved: what is not recognised as part of a diff stays text. The counts in a
//! hunk's header are not used, because redaction may have changed its lines.

use std::path::PathBuf;

use agentd_protocol::approval::{PreviewKind, PreviewPart};
use agentd_protocol::tool::ChangeKind;

/// How the lines start that git puts between `diff --git` and the file's names.
const GIT_HEADERS: [&str; 13] = [
    "index ",
    "old mode ",
    "new mode ",
    "new file mode ",
    "deleted file mode ",
    "similarity index ",
    "dissimilarity index ",
    "rename from ",
    "rename to ",
    "copy from ",
    "copy to ",
    "Binary files ",
    "This file is binary",
];
const NO_FILE: &str = "/dev/null";

/// Returns a part for each file's diff, and one for each stretch of other text.
pub(super) fn split(text: &str) -> Vec<PreviewPart> {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let mut parts: Vec<PreviewPart> = Vec::new();
    let mut rest = lines.as_slice();
    while let Some(line) = rest.first() {
        if let Some((diff, length)) = leading_diff(rest) {
            parts.push(diff);
            rest = &rest[length..];
            continue;
        }
        match parts.last_mut() {
            Some(last) if last.kind == PreviewKind::Text => last.text += line,
            _ => parts.push(PreviewPart::new(PreviewKind::Text, *line)),
        }
        rest = &rest[1..];
    }
    parts
}

/// Returns the diff with which `lines` start, if any, and how many lines it has.
fn leading_diff(lines: &[&str]) -> Option<(PreviewPart, usize)> {
    let mut header_length = 0;
    if lines[0].starts_with("diff --git ") {
        let is_header = |line: &&&str| GIT_HEADERS.iter().any(|start| line.starts_with(start));
        header_length = 1 + lines[1..].iter().take_while(is_header).count();
    }
    let mut hunks_length = 0;
    if starts_with_names(&lines[header_length..]) {
        header_length += 2;
        hunks_length = count_hunk_lines(&lines[header_length..]);
    }
    if header_length == 0 {
        return None;
    }

    let length = header_length + hunks_length;
    let hunks = &lines[header_length..length];
    let count = |mark| hunks.iter().filter(|line| line.starts_with(mark)).count() as u32;
    let diff = PreviewPart::new(PreviewKind::Diff, lines[..length].concat())
        .added(count('+'))
        .removed(count('-'));
    Some((with_file(diff, &lines[..header_length]), length))
}

/// Whether the first two lines name a file. A removed `-- comment` also starts with `--- `, but a
/// hunk that another hunk follows ends in unchanged lines.
fn starts_with_names(lines: &[&str]) -> bool {
    matches!(lines, [old, new, hunk, ..]
        if old.starts_with("--- ") && new.starts_with("+++ ") && hunk.starts_with("@@ "))
}

fn count_hunk_lines(lines: &[&str]) -> usize {
    let is_in_hunk = |&index: &usize| {
        let line = lines[index];
        let has_mark = line.starts_with([' ', '+', '-', '\\']) || line.starts_with("@@ ");
        has_mark && !starts_with_names(&lines[index..])
    };
    (0..lines.len()).take_while(is_in_hunk).count()
}

/// Adds what a diff's header says about its file.
fn with_file(diff: PreviewPart, header: &[&str]) -> PreviewPart {
    let value = |start: &str| {
        let value = header.iter().find_map(|line| line.strip_prefix(start))?;
        // Git ends a name that has a space with a tab.
        Some(value.trim_end_matches(['\n', '\t']))
    };
    let old = value("--- ");
    let new = value("+++ ");
    let change = if old == Some(NO_FILE) || value("new file mode ").is_some() {
        ChangeKind::Created
    } else if new == Some(NO_FILE) || value("deleted file mode ").is_some() {
        ChangeKind::Deleted
    } else {
        ChangeKind::Modified
    };

    let with_side = [new, old]
        .into_iter()
        .flatten()
        .find(|name| *name != NO_FILE)
        .or_else(|| value("diff --git ").and_then(second_half));
    let path = match value("rename to ").or_else(|| value("copy to ")) {
        Some(name) => Some(unquote(name)),
        None => with_side.map(|name| without_side(unquote(name))),
    };
    diff.path(path.map(PathBuf::from))
        .old_path(value("rename from ").map(|name| PathBuf::from(unquote(name))))
        .change(change)
}

/// The two names of a file that is not renamed have the same length, whatever spaces they hold.
fn second_half(names: &str) -> Option<&str> {
    names.get(names.len() / 2 + 1..)
}

fn without_side(name: String) -> String {
    let inner = name.strip_prefix("a/").or_else(|| name.strip_prefix("b/"));
    inner.unwrap_or(&name).to_owned()
}

/// Reads a name that may be in quotes, with the escapes of C.
fn unquote(name: &str) -> String {
    let Some(inner) = name.strip_prefix('"').and_then(|it| it.strip_suffix('"')) else {
        return name.to_owned();
    };
    let mut bytes = Vec::new();
    let mut rest = inner.as_bytes();
    loop {
        let (byte, length) = match *rest {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [
                b'\\',
                high @ b'0'..=b'3',
                middle @ b'0'..=b'7',
                low @ b'0'..=b'7',
                ..,
            ] => ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), 4),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', escaped @ (b'\\' | b'"'), ..] => (escaped, 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(part: &PreviewPart) -> String {
        let Some(change) = part.change else {
            return "text".to_owned();
        };
        let paths = part.old_path.iter().chain(&part.path);
        let paths: Vec<_> = paths.map(|path| path.display().to_string()).collect();
        let paths = paths.join(" > ");
        format!("{change} {paths} +{} -{}", part.added, part.removed)
    }

    #[test]
    fn a_text_falls_into_its_files_and_loses_nothing() {
        for (text, expected) in [
            ("", &[][..]),
            ("Runs:\n  diff --git a/x b/x\n- a list", &["text"]),
            (
                "--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- old\n+++ new\n\
                 --- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+a\r\n\\ No newline at end of file\n\
                 Delete empty\n",
                &["modified q.sql +1 -1", "created n +1 -0", "text"],
            ),
            (
                "The changes:\ndiff --git a/a b b/a b\ndeleted file mode 100644\nindex 1..0\n\
                 --- a/a b\t\n+++ /dev/null\n@@ -1,9 +0,0 @@\n-diff --git a/fake b/fake\n",
                &["text", "deleted a b +0 -1"],
            ),
            (
                "diff --git a/x b/y z\nsimilarity index 100%\nrename from x\nrename to y z\n\
                 diff --git \"a/\\303\\251\\n\" \"b/\\303\\251\\n\"\nold mode 100644\n\
                 new mode 100755\n\
                 diff --git a/p q b/p q\nnew file mode 100644\nindex 0..1\n\
                 This file is binary, so its content is not shown.\n",
                &[
                    "modified x > y z +0 -0",
                    "modified é\n +0 -0",
                    "created p q +0 -0",
                ],
            ),
        ] {
            let parts = split(text);
            assert_eq!(parts.iter().map(outline).collect::<Vec<_>>(), expected);
            let whole: String = parts.into_iter().map(|part| part.text).collect();
            assert_eq!(whole, text);
        }
    }
}
