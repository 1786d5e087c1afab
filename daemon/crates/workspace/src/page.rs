//! Cuts one page of numbered lines out of a stream for `read_file`, and holds no more of the stream
//! in memory than that page.

use std::io::{self, BufRead, Read};

use crate::text::without_line_ending;

/// The usual [`Window::max_line_bytes`].
pub const MAX_LINE_BYTES: usize = 2000;

/// The part of a file to show. Lines and columns count from 1, and columns count bytes.
#[derive(Clone, Copy)]
pub struct Window {
    /// The first line to show.
    pub line: u64,
    /// The most lines to show.
    pub lines: u64,
    /// If set, only the first line is shown, from this column on.
    pub column: Option<u64>,
    /// The page ends before it would pass this length, but has at least one line.
    pub max_bytes: usize,
    /// A longer line is cut, unless the page is asked for by column.
    pub max_line_bytes: usize,
}

/// Returns the page, with notes that tell the model how to ask for what the page leaves out.
pub fn page(mut input: impl BufRead, window: Window) -> io::Result<String> {
    let mut number = 1;
    while number < window.line && input.skip_until(b'\n')? > 0 {
        number += 1;
    }
    if input.fill_buf()?.is_empty() {
        return Ok(match number - 1 {
            0 => "[The file is empty.]".to_owned(),
            last => format!("[The file ends at line {last}. Use a smaller offset.]"),
        });
    }
    if let Some(column) = window.column {
        return numbered_line(&mut input, number, column, window.max_bytes);
    }

    let mut text = String::new();
    let end = number.saturating_add(window.lines);
    let max_line_bytes = window.max_line_bytes.min(window.max_bytes);
    while !input.fill_buf()?.is_empty() {
        let line = numbered_line(&mut input, number, 1, max_line_bytes)?;
        let is_full = !text.is_empty() && text.len() + line.len() > window.max_bytes;
        if number == end || is_full {
            return Ok(format!(
                "{text}[The file goes on: read with offset {number}.]"
            ));
        }
        text.push_str(&line);
        number += 1;
    }
    Ok(text)
}

/// Consumes one line, and formats about `max_bytes` of it from `column` on as `number|text`.
///
/// The separator is not a tab, because a model would take a tab for indentation.
fn numbered_line(
    input: &mut impl BufRead,
    number: u64,
    column: u64,
    max_bytes: usize,
) -> io::Result<String> {
    let mut before_column = input.by_ref().take(column.saturating_sub(1));
    let skipped = before_column.skip_until(b'\n')? as u64;
    if skipped + 1 < column {
        return Ok(format!("[Line {number} ends before column {column}.]"));
    }

    // Two more bytes are read, for the ending of a line that just fits.
    let mut bytes = Vec::new();
    input
        .by_ref()
        .take(max_bytes as u64 + 2)
        .read_until(b'\n', &mut bytes)?;
    let unread = if bytes.ends_with(b"\n") {
        0
    } else {
        input.skip_until(b'\n')?
    };
    if unread == 0 {
        let line = String::from_utf8_lossy(without_line_ending(&bytes));
        return Ok(format!("{number}|{line}\n"));
    }

    let cut = char_boundary(&bytes, max_bytes);
    let shown = String::from_utf8_lossy(&bytes[..cut]);
    let next_column = skipped + cut as u64 + 1;
    let left = bytes.len() - cut + unread;
    Ok(format!(
        "{number}|{shown}… [{left} more bytes: read with offset {number}, column {next_column}]\n"
    ))
}

/// Returns the start of the UTF-8 character at `offset`, or `offset` if the bytes are not UTF-8.
fn char_boundary(bytes: &[u8], offset: usize) -> usize {
    let is_continuation = |byte: u8| byte & 0xc0 == 0x80;
    (offset.saturating_sub(3)..=offset)
        .rev()
        .find(|&index| !is_continuation(bytes[index]))
        .unwrap_or(offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_says_how_to_get_the_rest() {
        let all = Window {
            line: 1,
            lines: 100,
            column: None,
            max_bytes: 12,
            max_line_bytes: MAX_LINE_BYTES,
        };
        let rows = [
            ("a\r\n\tb", all, "1|a\n2|\tb\n"),
            ("", all, "[The file is empty.]"),
            (
                "a\nb\nc\n",
                Window {
                    line: 2,
                    lines: 1,
                    ..all
                },
                "2|b\n[The file goes on: read with offset 3.]",
            ),
            ("a\nb\n", Window { lines: 2, ..all }, "1|a\n2|b\n"),
            (
                "aaaa\nbbbb\n",
                all,
                "1|aaaa\n[The file goes on: read with offset 2.]",
            ),
            (
                "a\nb\n",
                Window { line: 9, ..all },
                "[The file ends at line 2. Use a smaller offset.]",
            ),
            (
                "aaaaaaaaaaaéééé",
                all,
                "1|aaaaaaaaaaa… [8 more bytes: read with offset 1, column 12]\n",
            ),
            (
                "aaaaaaaaaaaéééé",
                Window {
                    column: Some(12),
                    ..all
                },
                "1|éééé\n",
            ),
            (
                "a\nb\n",
                Window {
                    column: Some(9),
                    ..all
                },
                "[Line 1 ends before column 9.]",
            ),
        ];
        for (text, window, expected) in rows {
            assert_eq!(page(text.as_bytes(), window).unwrap(), expected);
        }
    }
}
