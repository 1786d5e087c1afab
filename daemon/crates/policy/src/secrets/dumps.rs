//! Reads the dumps of `xxd`, `od` and `hexdump`. A row is hidden whole, because it may show its
//! bytes again as text.

use super::readings::{Reading, lines, number};

/// A longer line is no row of a dump.
const MAX_ROW_BYTES: usize = 1024;
/// The width of a character in `od -c`.
const CELL_BYTES: usize = 4;

/// Visits the reading of each dump in a text.
pub(super) fn of_dumps(text: &str, visit: &mut dyn FnMut(&Reading)) {
    // `od -c -t x1` prints each row in both forms.
    let mut of_numbers = Reading::default();
    let mut of_characters = Reading::default();
    // The empty line at the end closes the last dump.
    for (start, line) in lines(text).chain([(text.len(), "")]) {
        let source = start..start + line.len();
        let (label, cells) = split_label(line);
        if let Some(bytes) = numbers(label, cells) {
            of_numbers.push_whole(&bytes, source);
        } else if let Some(bytes) = characters(cells) {
            of_characters.push_whole(&bytes, source);
        } else {
            for reading in [&mut of_numbers, &mut of_characters] {
                if !reading.bytes.is_empty() {
                    visit(reading);
                    reading.clear();
                }
            }
        }
    }
}

/// A row begins with its offset, unless it begins with a space or a byte.
fn split_label(line: &str) -> (&str, &str) {
    match line.find(' ') {
        _ if line.len() > MAX_ROW_BYTES => ("", ""),
        Some(2) => ("", line),
        Some(end) => line.split_at(end),
        None => (line, ""),
    }
}

/// Reads cells such as `53 54`, `0x53, 0x54`, xxd's `5354`, and od's `5453` or `052123`.
fn numbers(label: &str, cells: &str) -> Option<Vec<u8>> {
    let words = cells.split([' ', ',']).filter(|word| !word.is_empty());
    let words = words.map(|word| word.trim_start_matches("0x").trim_end_matches('>'));
    let mut words = words.peekable();
    let width = words.peek()?.len();
    let is_in_order = label.ends_with(':');
    let is_octal = width == 6 && !is_in_order;

    let mut bytes = Vec::new();
    for word in words.take_while(|word| word.len() <= width && word.len().is_multiple_of(2)) {
        let Some(value) = number(word.as_bytes(), if is_octal { 8 } else { 16 }) else {
            break;
        };
        let count = if is_octal { 2 } else { word.len() / 2 };
        let lowest_first = value.to_le_bytes().into_iter().take(count);
        if is_in_order {
            bytes.extend(lowest_first.rev());
        } else {
            bytes.extend(lowest_first);
        }
    }
    (!bytes.is_empty()).then_some(bytes)
}

/// Reads the cells of `od -c`, `od -a` and `od -b`.
fn characters(cells: &str) -> Option<Vec<u8>> {
    let character = |cell: &[u8]| match cell {
        [b' ', b' ', b' ', character] => Some(*character),
        b"  sp" => Some(b' '),
        [b' ', b' ', b'\\', b'\\'] => Some(b'\\'),
        // No secret holds a control character, so any will do.
        [b' ', b' ', b'\\', _] | [b' ', b' ' | b'a'..=b'z', b'a'..=b'z', b'a'..=b'z'] => {
            Some(b'\n')
        }
        [b' ', octal @ ..] => u8::try_from(number(octal, 8)?).ok(),
        _ => None,
    };
    let cells = cells.as_bytes().chunks_exact(CELL_BYTES);
    let bytes: Vec<u8> = cells.map(character).collect::<Option<_>>()?;
    (!bytes.is_empty()).then_some(bytes)
}
