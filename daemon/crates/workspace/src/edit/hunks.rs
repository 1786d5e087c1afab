//! Applies the hunks of a [`patch`](super::patch) to a text. Lines that a hunk leaves alone keep the
//! file's bytes, and new lines end as their neighbours do.

use std::ops::Range;

use super::indent::Indents;
use super::patch::{Hunk, Mark};
use super::{Edited, Miss, elision, miss};
use crate::text::clip;

/// The most of an `@@` line that an error quotes.
const MAX_QUOTED_BYTES: usize = 120;

/// Why a hunk does not apply. Hunks count from 1, and the message is for the model.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HunkError {
    #[error("Hunk {0} names `@@ {1}`, but the file has no such line.")]
    NoAnchor(usize, String),
    #[error(
        "The lines of hunk {0} are not in the file. The nearest text (→ is a tab, · a trailing \
         space):\n{1}Copy the lines exactly, without the numbers."
    )]
    Near(usize, String),
    #[error("The lines of hunk {0} are not in the file. Call read_file, then copy them from it.")]
    Nowhere(usize),
    #[error("The lines of hunk {0} are not in the file, but its result is (line {1}).")]
    AlreadyMade(usize, usize),
    #[error(
        "The lines of hunk {0} are at line {1}, which is before its `@@` line or the end of the \
         hunk before it. Put the hunks in the file's order, and let none overlap."
    )]
    OutOfOrder(usize, usize),
    #[error(
        "Hunk {0} fits at line {1} and at line {2}. Add neighbouring lines, or name the function \
         after `@@`."
    )]
    Ambiguous(usize, usize, usize),
    #[error("{0}")]
    Elision(Miss),
}

/// Applies hunks that are in the order of the text. Either all apply or none does.
pub fn apply(text: &str, hunks: &[Hunk]) -> Result<Edited, HunkError> {
    let lines: Vec<&str> = text.lines().collect();
    let mut places: Vec<Place> = Vec::new();
    for (number, hunk) in (1..).zip(hunks) {
        let from = places.last().map_or(0, |place| place.range.end);
        elision::check(&hunk.before().join("\n"), &hunk.after().join("\n"))
            .map_err(HunkError::Elision)?;
        places.push(locate(&lines, from, hunk, number)?);
    }
    check_unambiguous(&lines, &places)?;

    let inexact = places.iter().filter(|it| it.likeness != Likeness::Exact);
    Ok(Edited {
        inexact_at: inexact.map(|place| place.range.start + 1).collect(),
        replacements: places.len(),
        text: rebuild(text, &lines, &places),
    })
}

/// Where a hunk applies.
struct Place<'a> {
    /// The hunk's lines, but for empty ones at its end that the file lacks.
    lines: &'a [(Mark, String)],
    range: Range<usize>,
    likeness: Likeness,
    /// Whether an `@@` line or the end of the file has singled the place out.
    is_anchored: bool,
}

/// How a line of a hunk is compared with one of the file, from the strictest way on.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    Exact,
    ButForTrailingSpace,
    /// Indentation is ignored, and typographic quotes, dashes and spaces count as plain ones.
    Loose,
}

const LIKENESSES: [Likeness; 3] = [
    Likeness::Exact,
    Likeness::ButForTrailingSpace,
    Likeness::Loose,
];

impl Likeness {
    fn holds(self, one: &str, other: &str) -> bool {
        match self {
            Self::Exact => one == other,
            Self::ButForTrailingSpace => one.trim_end() == other.trim_end(),
            Self::Loose => {
                let other = other.trim().chars().map(plain);
                one.trim().chars().map(plain).eq(other)
            }
        }
    }

    /// Returns the first of the `starts` at which the file has the `wanted` lines.
    fn find(self, lines: &[&str], wanted: &[&str], mut starts: Range<usize>) -> Option<usize> {
        starts.find(|&start| {
            let Some(found) = lines.get(start..start + wanted.len()) else {
                return false;
            };
            let is_alike = |(one, other): (&&str, &&str)| self.holds(one, other);
            found.iter().zip(wanted).all(is_alike) && Indents::learn(wanted, found).is_some()
        })
    }
}

fn plain(character: char) -> char {
    match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' => ' ',
        other => other,
    }
}

fn expected(lines: &[(Mark, String)]) -> Vec<&str> {
    let old = lines.iter().filter(|(mark, _)| *mark != Mark::Added);
    old.map(|(_, text)| text.as_str()).collect()
}

/// Finds the first place for a hunk that starts at the line `from` or later.
fn locate<'a>(
    lines: &[&str],
    from: usize,
    hunk: &'a Hunk,
    number: usize,
) -> Result<Place<'a>, HunkError> {
    let anchor = find_anchor(lines, from, hunk, number)?;
    let mut own_lines = hunk.lines.as_slice();
    loop {
        let wanted = expected(own_lines);
        let place = |start: usize, likeness, is_anchored| Place {
            lines: own_lines,
            range: start..start + wanted.len(),
            likeness,
            is_anchored,
        };
        if wanted.is_empty() {
            let after_anchor = anchor.filter(|_| !hunk.is_at_end).map(|line| line + 1);
            let start = after_anchor.unwrap_or(lines.len());
            return Ok(place(start, Likeness::Exact, true));
        }

        // A hunk may repeat its `@@` line as its first line.
        let first = anchor.unwrap_or(from);
        let last = lines.len().saturating_sub(wanted.len()).max(first);
        let at_end = hunk.is_at_end.then_some((last, true));
        for (first, is_anchored) in at_end.into_iter().chain([(first, anchor.is_some())]) {
            for likeness in LIKENESSES {
                if let Some(start) = likeness.find(lines, &wanted, first..lines.len()) {
                    return Ok(place(start, likeness, is_anchored));
                }
            }
        }
        match own_lines.split_last() {
            Some(((Mark::Kept, last), rest)) if last.is_empty() => own_lines = rest,
            _ => return Err(explain(lines, hunk, number)),
        }
    }
}

/// Returns the line of the hunk's last `@@` text, unless the hunk before has already passed it.
fn find_anchor(
    lines: &[&str],
    from: usize,
    hunk: &Hunk,
    number: usize,
) -> Result<Option<usize>, HunkError> {
    let mut found: Option<usize> = None;
    for anchor in &hunk.anchors {
        let whole = |range: Range<usize>| {
            let find = |likeness: &Likeness| likeness.find(lines, &[anchor], range.clone());
            LIKENESSES.iter().find_map(find)
        };
        // Models shorten `def main(argv):` to `def main`, which is not `def main_loop`.
        let in_part = |mut range: Range<usize>| {
            let goes_on = |it: char| it.is_alphanumeric() || it == '_';
            range.find(|&index| {
                let parts = lines[index].split_once(anchor.trim());
                parts.is_some_and(|(_, rest)| !rest.starts_with(goes_on))
            })
        };
        let first = found.map_or(from, |line| line + 1);
        let ahead = first..lines.len();
        if let Some(line) = whole(ahead.clone()) {
            found = Some(line);
        } else if whole(0..first).is_some() {
            continue;
        } else if let Some(line) = in_part(ahead) {
            found = Some(line);
        } else if in_part(0..first).is_none() {
            return Err(HunkError::NoAnchor(number, clip(anchor, MAX_QUOTED_BYTES)));
        }
    }
    Ok(found)
}

fn explain(lines: &[&str], hunk: &Hunk, number: usize) -> HunkError {
    let before = hunk.before();
    if let Some(start) = Likeness::Loose.find(lines, &before, 0..lines.len()) {
        return HunkError::OutOfOrder(number, start + 1);
    }
    let after = hunk.after().join("\n");
    match miss::explain(&lines.join("\n"), &before.join("\n"), &after) {
        Miss::Near { nearest } => HunkError::Near(number, nearest),
        Miss::AlreadyMade { line } => HunkError::AlreadyMade(number, line),
        _ => HunkError::Nowhere(number),
    }
}

/// Refuses a hunk that fits a second place before the next hunk. To take the first would be a guess.
fn check_unambiguous(lines: &[&str], places: &[Place]) -> Result<(), HunkError> {
    for (index, place) in places.iter().enumerate() {
        let changes_nothing = place.lines.iter().all(|(mark, _)| *mark == Mark::Kept);
        let follows_marker = index > 0 && {
            let mut earlier = places[index - 1].lines.iter();
            earlier.all(|(mark, _)| *mark == Mark::Kept)
        };
        // A hunk without changes serves the next one as an `@@` line would.
        if place.is_anchored || changes_nothing || follows_marker {
            continue;
        }
        let end = places
            .get(index + 1)
            .map_or(lines.len(), |it| it.range.start);
        let first = place.range.start;
        let wanted = expected(place.lines);
        if let Some(second) = place.likeness.find(&lines[..end], &wanted, first + 1..end) {
            return Err(HunkError::Ambiguous(index + 1, first + 1, second + 1));
        }
    }
    Ok(())
}

fn rebuild(text: &str, lines: &[&str], places: &[Place]) -> String {
    // A last line without an ending borrows one, in case that lines are added after it.
    let mut endings: Vec<&str> = Vec::with_capacity(lines.len());
    for (whole, line) in text.split_inclusive('\n').zip(lines) {
        endings.push(match &whole[line.len()..] {
            "" => endings.last().copied().unwrap_or("\n"),
            ending => ending,
        });
    }

    let mut result: Vec<(String, &str)> = Vec::new();
    let kept = |index: usize| (lines[index].to_owned(), endings[index]);
    let mut next = 0;
    for place in places {
        result.extend((next..place.range.start).map(kept));
        next = place.range.start;
        let indents = Indents::learn(&expected(place.lines), &lines[place.range.clone()]);
        for (mark, line) in place.lines {
            match mark {
                Mark::Kept => result.push(kept(next)),
                Mark::Removed => {}
                Mark::Added => {
                    let indented = indents.as_ref().map(|indents| indents.apply(line));
                    let ending = endings.get(next.saturating_sub(1)).unwrap_or(&"\n");
                    result.push((indented.unwrap_or_else(|| line.clone()), ending));
                    continue;
                }
            }
            next += 1;
        }
    }
    result.extend((next..lines.len()).map(kept));

    if !text.is_empty()
        && !text.ends_with('\n')
        && let Some((_, ending)) = result.last_mut()
    {
        *ending = "";
    }
    let pieces = result.into_iter();
    pieces.map(|(line, ending)| line + ending).collect()
}

#[cfg(test)]
mod tests {
    use super::super::patch::{self, Action};
    use super::*;

    fn patched(text: &str, body: &str) -> Result<String, String> {
        let patch = format!("*** Begin Patch\n*** Update File: a\n{body}\n*** End Patch");
        let files = patch::parse(&patch).map_err(|error| error.to_string())?;
        let Action::Update { sections, .. } = &files[0].action else {
            unreachable!("the patch updates a file");
        };
        let edited = apply(text, &sections[0]).map_err(|error| error.to_string())?;
        Ok(edited.text)
    }

    const TWO: &str = "def f():\n    x = 1\ndef fg():\n    x = 1\n";

    #[test]
    fn hunks_change_only_their_lines() {
        for (text, body, expected) in [
            ("a\nb\nc\n", " a\n-b\n+B\n c", "a\nB\nc\n"),
            ("a\r\nb\r\nc", " a\n-b\n+B\n+C", "a\r\nB\r\nC\r\nc"),
            ("a\r\nb", " b\n+c", "a\r\nb\r\nc"),
            ("a\nb", " a\n-b", "a"),
            ("", "+a", "a\n"),
            ("a\nb\n", "+c", "a\nb\nc\n"),
            ("a\nb\n", "@@ a\n+c", "a\nc\nb\n"),
            ("a\n", "+z\n a", "z\na\n"),
            ("a\nb\na\n", "-a\n+c\n*** End of File", "a\nb\nc\n"),
            ("a\n\nb\n", " a\n\n-b\n+c\n ", "a\n\nc\n"),
            ("x\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", "1\n2\n"),
            ("a\nb\n", "@@ -7,2 +7,2 @@\n a\n-b\n+c", "a\nc\n"),
            ("a \n\tb\n", " a\n-    b\n+    c", "a \n\tc\n"),
            ("it’s\nb\n", " it's\n-b\n+c", "it’s\nc\n"),
            (
                TWO,
                "@@ def fg\n-    x = 1\n+    x = 2",
                "def f():\n    x = 1\ndef fg():\n    x = 2\n",
            ),
            (
                TWO,
                "@@ def f():\n def f():\n-    x = 1\n+    x = 2",
                "def f():\n    x = 2\ndef fg():\n    x = 1\n",
            ),
            (
                "A\n f\n  x\nB\n f\n  x\n  y\n",
                "@@ B\n@@  f\n-  x\n+  1\n@@ B\n-  y\n+  2",
                "A\n f\n  x\nB\n f\n  1\n  2\n",
            ),
        ] {
            assert_eq!(patched(text, body).as_deref(), Ok(expected), "{body}");
        }
    }

    #[test]
    fn a_hunk_that_would_be_a_guess_is_refused() {
        for (body, advice) in [
            ("-    x = 1\n+    x = 2", "fits at line 2 and at line 4"),
            ("@@ def h():\n-    x = 1", "has no such line"),
            ("-def fg():\n@@\n-def f():", "are at line 1"),
            (" def fg():\n-    x = 3", "The nearest text"),
            (" def fg():\n-x = 1\n+x = 2", "are not in the file"),
            (" def f():", "changes nothing"),
            ("def f():\n+x", "Line 3 of the patch must start"),
        ] {
            let error = patched(TWO, body).unwrap_err();
            assert!(error.contains(advice), "{body}: {error}");
        }
    }
}
