//! Reads the escapes of URLs, JSON, shells and HTML. Each program escapes other characters, so a
//! list of a secret's spellings would never be complete.

use super::readings::{Reading, lines, number};

/// What an escape stands for, and how long it is.
type Escape = (Vec<u8>, usize);
/// Reads the escape with which a text begins.
type Reader = fn(&[u8]) -> Option<Escape>;

const KINDS: [(char, Reader); 3] = [('%', percent), ('\\', backslash), ('&', entity)];
const ENTITIES: [(&str, u8); 10] = [
    ("&amp;", b'&'),
    ("&lt;", b'<'),
    ("&gt;", b'>'),
    ("&quot;", b'"'),
    ("&#34;", b'"'),
    ("&apos;", b'\''),
    ("&#39;", b'\''),
    ("&#x27;", b'\''),
    ("&#x2F;", b'/'),
    ("&#43;", b'+'),
];

/// Visits a reading of each line that has escapes, for each kind of them.
pub(super) fn of_escapes(text: &str, visit: &mut dyn FnMut(&Reading)) {
    let mut reading = Reading::default();
    for (mark, read) in KINDS.into_iter().filter(|(mark, _)| text.contains(*mark)) {
        for (start, line) in lines(text) {
            let bytes = line.as_bytes();
            let mut done = 0;
            for (index, _) in line.match_indices(mark) {
                if index >= done
                    && let Some((meaning, length)) = read(&bytes[index..])
                {
                    reading.push_verbatim(&bytes[done..index], start + done);
                    done = index + length;
                    reading.push_whole(&meaning, start + index..start + done);
                }
            }
            if done > 0 {
                reading.push_verbatim(&bytes[done..], start + done);
                visit(&reading);
                reading.clear();
            }
        }
    }
}

fn percent(text: &[u8]) -> Option<Escape> {
    Some((vec![byte(text.get(1..3)?)?], 3))
}

fn backslash(text: &[u8]) -> Option<Escape> {
    match *text.get(1)? {
        b'x' => Some((vec![byte(text.get(2..4)?)?], 4)),
        b'u' => {
            let code = u32::try_from(number(text.get(2..6)?, 16)?).ok()?;
            Some((char::from_u32(code)?.to_string().into_bytes(), 6))
        }
        plain if plain.is_ascii_punctuation() || plain == b' ' => Some((vec![plain], 2)),
        _ => None,
    }
}

fn entity(text: &[u8]) -> Option<Escape> {
    let mut entities = ENTITIES.iter();
    let (name, meaning) = entities.find(|(name, _)| text.starts_with(name.as_bytes()))?;
    Some((vec![*meaning], name.len()))
}

fn byte(digits: &[u8]) -> Option<u8> {
    u8::try_from(number(digits, 16)?).ok()
}
