//! Decodes what looks encoded in a text, and remembers which characters gave each byte.
//!
//! A reading is only a guess, and most are nonsense. That does no harm, because nothing is hidden
//! unless a reading holds a known secret.

use std::ops::Range;

/// The bytes that a stretch of text may stand for.
#[derive(Default)]
pub(super) struct Reading {
    pub(super) bytes: Vec<u8>,
    /// In order. None spans lines.
    pieces: Vec<Piece>,
}

struct Piece {
    /// Where it begins among the bits of the reading.
    first_bit: usize,
    /// Where it stands in the text.
    source: Range<usize>,
    /// `None` for a piece that is hidden whole or not at all.
    bits_per_char: Option<usize>,
}

/// A way to write bytes as a row of digits.
struct Alphabet {
    digit: fn(u8) -> Option<u8>,
    bits: usize,
    /// After this many digits a byte begins again.
    period: usize,
    /// A shorter row holds no secret.
    min_digits: usize,
    /// Whether text always comes out with both capitals and small letters.
    mixes_case: bool,
}

const BASE64: Alphabet = Alphabet {
    digit: base64_digit,
    bits: 6,
    period: 4,
    min_digits: 10,
    mixes_case: true,
};
const HEX: Alphabet = Alphabet {
    digit: hex_digit,
    bits: 4,
    period: 2,
    min_digits: 16,
    mixes_case: false,
};
/// No program wraps its digits into shorter lines.
const MIN_WRAPPED_DIGITS: usize = 16;

impl Reading {
    /// The parts of the text that give these bytes.
    pub(super) fn sources(&self, bytes: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let from = bytes.start * 8;
        let to = bytes.end * 8;
        let first = self.pieces.partition_point(|it| it.first_bit <= from) - 1;
        let pieces = self.pieces[first..].iter();
        let touched = pieces.take_while(move |piece| piece.first_bit < to);
        touched.map(move |piece| {
            let Some(bits) = piece.bits_per_char else {
                return piece.source.clone();
            };
            let start = piece.source.start + from.saturating_sub(piece.first_bit) / bits;
            let end = piece.source.start + (to - piece.first_bit).div_ceil(bits);
            start..end.min(piece.source.end)
        })
    }

    /// Where in the text the reading ends.
    pub(super) fn end(&self) -> usize {
        self.pieces.last().map_or(0, |piece| piece.source.end)
    }

    /// Adds bytes that all of `source` stands for.
    pub(super) fn push_whole(&mut self, bytes: &[u8], source: Range<usize>) {
        self.push(bytes, source, None);
    }

    /// Adds bytes that stand for themselves, from `start` on.
    pub(super) fn push_verbatim(&mut self, bytes: &[u8], start: usize) {
        self.push(bytes, start..start + bytes.len(), Some(8));
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.pieces.clear();
    }

    fn push(&mut self, bytes: &[u8], source: Range<usize>, bits_per_char: Option<usize>) {
        if !bytes.is_empty() {
            self.pieces.push(Piece {
                first_bit: self.bytes.len() * 8,
                source,
                bits_per_char,
            });
            self.bytes.extend(bytes);
        }
    }

    /// Reads `lines` of digits as one row, without its first `skipped` digits.
    fn decode(&mut self, text: &[u8], lines: &[Range<usize>], skipped: usize, alphabet: &Alphabet) {
        self.clear();
        let mut pending = 0_u32;
        let mut pending_bits = 0;
        for line in lines {
            let source = line.start.max(lines[0].start + skipped)..line.end;
            self.pieces.push(Piece {
                first_bit: self.bytes.len() * 8 + pending_bits,
                source: source.clone(),
                bits_per_char: Some(alphabet.bits),
            });
            for &byte in &text[source] {
                let digit = (alphabet.digit)(byte).unwrap_or(0);
                pending = (pending << alphabet.bits) | u32::from(digit);
                pending_bits += alphabet.bits;
                if pending_bits >= 8 {
                    pending_bits -= 8;
                    self.bytes.push((pending >> pending_bits) as u8);
                }
            }
        }
    }
}

/// Visits each reading of the base64 and the hexadecimal digits in a text, wrapped or not.
pub(super) fn of_digits(text: &[u8], visit: &mut dyn FnMut(&Reading)) {
    let mut reading = Reading::default();
    let mut lines = Vec::new();
    for alphabet in [&BASE64, &HEX] {
        let mut from = 0;
        while let Some(mut line) = alphabet.next_row(text, from) {
            if alphabet.may_be_text(&text[line.clone()]) {
                lines.clear();
                lines.push(line.clone());
                while let Some(next) = alphabet.next_line(text, line.clone()) {
                    lines.push(next.clone());
                    line = next;
                }
                // The row may have been cut, or may begin with a name or a path.
                for skipped in 0..alphabet.period {
                    reading.decode(text, &lines, skipped, alphabet);
                    visit(&reading);
                }
            }
            from = line.end + 1;
        }
    }
}

impl Alphabet {
    /// The next row that is long enough. Each try begins at the far end, and so passes over most
    /// bytes of ordinary text.
    fn next_row(&self, text: &[u8], mut start: usize) -> Option<Range<usize>> {
        let mut index = start + self.min_digits;
        while index > start {
            if (self.digit)(*text.get(index - 1)?).is_some() {
                index -= 1;
            } else {
                start = index;
                index = start + self.min_digits;
            }
        }
        Some(start..self.end_of_row(text, start + self.min_digits))
    }

    fn end_of_row(&self, text: &[u8], start: usize) -> usize {
        let mut end = start;
        while end < text.len() && (self.digit)(text[end]).is_some() {
            end += 1;
        }
        end
    }

    fn may_be_text(&self, row: &[u8]) -> bool {
        let start = &row[..row.len().min(256)];
        !self.mixes_case
            || (start.iter().any(u8::is_ascii_uppercase)
                && start.iter().any(u8::is_ascii_lowercase))
    }

    /// The digits with which the next line goes on. The line break may be escaped, as in JSON, and
    /// the line may be indented or be one of a diff.
    fn next_line(&self, text: &[u8], line: Range<usize>) -> Option<Range<usize>> {
        if line.len() < MIN_WRAPPED_DIGITS {
            return None;
        }
        let breaks: [&[u8]; 4] = [b"\n", b"\r\n", b"\\n", b"\\r\\n"];
        let rest = &text[line.end..];
        let rest = breaks.iter().find_map(|it| rest.strip_prefix(*it))?;
        let margin = rest.iter().take_while(|byte| b" \t+-".contains(byte));
        let start = text.len() - rest.len() + margin.count();
        let end = self.end_of_row(text, start);
        (end > start).then_some(start..end)
    }
}

/// Takes the digits of both the standard alphabet and the one for URLs.
fn base64_digit(byte: u8) -> Option<u8> {
    match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
    }
}

fn hex_digit(byte: u8) -> Option<u8> {
    match byte {
        b'0'..=b'9' => Some(byte - b'0'),
        b'A'..=b'F' => Some(byte - b'A' + 10),
        b'a'..=b'f' => Some(byte - b'a' + 10),
        _ => None,
    }
}

/// The number that all of `digits` spell.
pub(super) fn number(digits: &[u8], radix: u32) -> Option<u64> {
    if !digits.first()?.is_ascii_hexdigit() {
        return None;
    }
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

/// Each line of a text without its line break, and where it starts.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split('\n').scan(0, |next, line| {
        let start = *next;
        *next += line.len() + 1;
        Some((start, line.strip_suffix('\r').unwrap_or(line)))
    })
}
