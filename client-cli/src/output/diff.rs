//! Unified diffs: in colour for a reader, and exact for a pipe.

use std::io::{self, IsTerminal};

use anstyle::Style;
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::Line;
use super::style::{BOLD, CYAN, GREEN, PLAIN, RED};

/// Whether a patch goes to a program or a file, and so must be exact. Colour would spoil it, even if
/// a variable forces colour on other output.
pub(crate) fn is_piped() -> bool {
    !io::stdout().is_terminal() && !super::is_captured()
}

/// Prints a diff. A pipe gets it unchanged.
pub(crate) fn print(diff: &str) {
    if is_piped() {
        super::write_bytes(diff.as_bytes());
        return;
    }
    for line in lines(diff) {
        line.say();
    }
}

/// Prints the bytes of a patch into a pipe.
pub(crate) fn print_exact(base64: &str) -> Result<()> {
    let bytes = BASE64_STANDARD
        .decode(base64)
        .context("the daemon's patch was not understood")?;
    super::write_bytes(&bytes);
    Ok(())
}

/// Splits a diff into lines, and styles each by what it is: a heading, an addition or a removal.
pub(crate) fn lines(diff: &str) -> Vec<Line> {
    let texts: Vec<&str> = diff.lines().collect();
    (0..texts.len())
        .map(|index| Line::styled(style_of(&texts, index), texts[index]))
        .collect()
}

fn style_of(lines: &[&str], index: usize) -> Style {
    let is_old_name = starts_with_file_names(&lines[index..]);
    let is_new_name = index > 0 && starts_with_file_names(&lines[index - 1..]);
    if is_old_name || is_new_name || lines[index].starts_with("diff ") {
        return BOLD;
    }
    match lines[index].bytes().next() {
        Some(b'@') => CYAN,
        Some(b'+') => GREEN,
        Some(b'-') => RED,
        _ => PLAIN,
    }
}

/// Whether the first two lines name a file. A removed `-- comment` also starts with `--- `, but no
/// hunk starts two lines after it.
fn starts_with_file_names(lines: &[&str]) -> bool {
    let [old, new, hunk, ..] = lines else {
        return false;
    };
    old.starts_with("--- ") && new.starts_with("+++ ") && hunk.starts_with("@@")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_comment_is_not_a_heading() {
        let diff = "--- a/q.sql\n+++ b/q.sql\n@@ -1,2 +1,2 @@\n--- old\n+++ new\n same";
        let styles = [BOLD, BOLD, CYAN, RED, GREEN, PLAIN];
        let expected: Vec<Line> = styles
            .into_iter()
            .zip(diff.lines())
            .map(|(s, text)| Line::styled(s, text))
            .collect();
        assert_eq!(lines(diff), expected);
    }
}
