//! Separates a turn's edit of a text file from an edit that someone else made on top of it.

use std::ops::Range;

use agentd_text::edits;
use similar::DiffTag;

/// `before` became `ours`, and someone made `theirs` of that. Returns `before` with their edit
/// alone, or `None` if the files are not text or the two edits touch.
pub(super) fn without_ours(before: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let before = lines(before)?;
    let ours = lines(ours)?;
    let theirs = lines(theirs)?;

    let mut replacements: Vec<(Range<usize>, &[&str])> = Vec::new();
    for side in [&before, &theirs] {
        let changes = edits(&ours, side).into_iter();
        let changes = changes.filter(|change| change.tag() != DiffTag::Equal);
        replacements.extend(changes.map(|change| (change.old_range(), &side[change.new_range()])));
    }
    replacements.sort_by_key(|(range, _)| range.start);
    let touches = |pair: &[(Range<usize>, &[&str])]| pair[0].0.end >= pair[1].0.start;
    if replacements.windows(2).any(touches) {
        return None;
    }

    let mut merged = Vec::new();
    let mut next = 0;
    for (range, new_lines) in replacements {
        merged.extend_from_slice(&ours[next..range.start]);
        merged.extend_from_slice(new_lines);
        next = range.end;
    }
    merged.extend_from_slice(&ours[next..]);
    Some(merged.concat().into_bytes())
}

fn lines(content: &[u8]) -> Option<Vec<&str>> {
    let text = str::from_utf8(content)
        .ok()
        .filter(|it| !it.contains('\0'))?;
    Some(text.split_inclusive('\n').collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_edits_that_lie_apart_are_separated() {
        let rows = [
            ("a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", Some("a\nb\nC\n")),
            (
                "a\r\nb",
                "a\r\nb\r\nc",
                "0\r\na\r\nb\r\nc",
                Some("0\r\na\r\nb"),
            ),
            ("a\nb\nc\n", "b\nc\n", "b\nc\nd\n", Some("a\nb\nc\nd\n")),
            ("a\nb\n", "A\nb\n", "A2\nb\n", None),
            ("a\nb\n", "A\nb\n", "A\nB\n", None),
            ("a\n\0\nc\n", "A\n\0\nc\n", "A\n\0\nC\n", None),
        ];
        for (before, ours, theirs, expected) in rows {
            let merged = without_ours(before.as_bytes(), ours.as_bytes(), theirs.as_bytes());
            assert_eq!(merged.as_deref(), expected.map(str::as_bytes), "{theirs:?}");
        }
    }
}
