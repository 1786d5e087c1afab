//! Finds many secrets in a text at once: whole, cut off, escaped or encoded.

use std::ops::Range;

use agentd_config::secret::{Secret, looks_random};
use aho_corasick::{AhoCorasick, AhoCorasickKind, Match};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::PLACEHOLDER;
use super::dumps::of_dumps;
use super::escapes::of_escapes;
use super::readings::{Reading, of_digits};

/// The shortest start or end of a secret that is recognised without the rest.
const PIECE_BYTES: usize = 12;
/// The most encoded text that a stream holds back.
const MAX_HELD_BYTES: usize = 32 << 10;
/// The widest dump takes fewer characters than this for a byte.
const MAX_CHARS_PER_BYTE: usize = 16;
/// The start of a line of encoded text is this near, unless the text is not wrapped.
const WRAPPED_LINE_BYTES: usize = 128;
/// What a URL has to escape.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub(super) struct Matcher {
    automaton: AhoCorasick,
    /// What each of the automaton's patterns is.
    needles: Vec<Needle>,
    /// Every secret as it is written, sorted.
    sorted: Vec<String>,
    longest: usize,
}

enum Needle {
    /// A secret, after a lead of this many bytes.
    Whole { lead: usize },
    /// The first bytes of this secret.
    Start(String),
    /// The last bytes of this secret.
    End(String),
    /// A colon and a short password, which Basic authentication encodes without the password's lead.
    Login,
}

impl Matcher {
    /// Returns `None` if there is nothing to find.
    pub(super) fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Option<Self> {
        let mut patterns = Vec::new();
        let mut needles = Vec::new();
        let mut sorted = Vec::new();
        for Secret { lead, value, .. } in secrets {
            // A piece of the placeholder would be redacted again inside each placeholder.
            if PLACEHOLDER.contains(value) || value.contains('\n') {
                continue;
            }
            for spelling in spellings(value) {
                sorted.push(format!("{lead}{spelling}"));
                patterns.push(format!("{lead}{spelling}"));
                needles.push(Needle::Whole { lead: lead.len() });
            }
            if !lead.is_empty() {
                patterns.push(format!(":{value}"));
                needles.push(Needle::Login);
            }
            if value.len() > PIECE_BYTES && value.is_ascii() && looks_random(value) {
                patterns.push(value[..PIECE_BYTES].to_owned());
                needles.push(Needle::Start(value.clone()));
                patterns.push(value[value.len() - PIECE_BYTES..].to_owned());
                needles.push(Needle::End(value.clone()));
            }
        }
        sorted.sort();
        let longest = sorted.iter().map(String::len).max()?;
        // A DFA would take a megabyte for a few dozen keys.
        let automaton = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(&patterns)
            .or_else(|_| AhoCorasick::new(&patterns))
            .ok()?;
        Some(Self {
            automaton,
            needles,
            sorted,
            longest,
        })
    }

    /// Where the secrets are in a text.
    fn find(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let matches = self.automaton.find_overlapping_iter(text);
        matches.filter_map(move |found| self.span(text, found))
    }

    /// Where the secrets are in decoded bytes.
    fn find_decoded(&self, bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let matches = self.automaton.find_overlapping_iter(bytes);
        matches.filter_map(
            move |found| match self.needles[found.pattern().as_usize()] {
                Needle::Login => {
                    let is_last = bytes[found.end()..].trim_ascii_start().is_empty();
                    is_last.then_some(found.start() + 1..found.end())
                }
                _ => self.span(bytes, found),
            },
        )
    }

    fn span(&self, bytes: &[u8], found: Match) -> Option<Range<usize>> {
        let is_word_at = |index: usize| bytes.get(index).is_some_and(u8::is_ascii_alphanumeric);
        // Many keys begin alike, so a piece counts only if it is cut off and is no mere prefix.
        let piece = match &self.needles[found.pattern().as_usize()] {
            Needle::Whole { lead: 0 } => return Some(found.range()),
            Needle::Whole { lead } => {
                return (!is_word_at(found.end())).then_some(found.start() + lead..found.end());
            }
            Needle::Login => return None,
            Needle::Start(secret) => {
                let pairs = bytes[found.start()..].iter().zip(secret.as_bytes());
                let end = found.start() + pairs.take_while(|(a, b)| a == b).count();
                (!is_word_at(end)).then_some(found.start()..end)?
            }
            Needle::End(secret) => {
                let before = bytes[..found.end()].iter().rev();
                let pairs = before.zip(secret.as_bytes().iter().rev());
                let start = found.end() - pairs.take_while(|(a, b)| a == b).count();
                (start == 0 || !is_word_at(start - 1)).then_some(start..found.end())?
            }
        };
        looks_random(str::from_utf8(&bytes[piece.clone()]).ok()?).then_some(piece)
    }

    /// The length of the end of `text` that may be the start of a secret, together with the secrets
    /// that reach into that end.
    pub(super) fn unfinished(&self, text: &str) -> usize {
        let end = agentd_text::tail(text, MAX_HELD_BYTES);
        self.unfinished_plain(text)
            .max(self.unfinished_encoded(end))
    }

    fn is_start_of_secret(&self, bytes: &[u8]) -> bool {
        let next = self.sorted.partition_point(|it| it.as_bytes() <= bytes);
        let secret = self.sorted.get(next);
        secret.is_some_and(|it| it.as_bytes().starts_with(bytes))
    }

    fn unfinished_encoded(&self, text: &str) -> usize {
        // Only the last rows can hold the start of a secret.
        let reach = self.longest * MAX_CHARS_PER_BYTE + 4 * WRAPPED_LINE_BYTES;
        let end = agentd_text::tail(text, reach);
        let mut held_from = text.len();
        of_encodings(end, &mut |reading| {
            let bytes = &reading.bytes;
            let earliest = bytes.len().saturating_sub(self.longest);
            let may_go_on = || {
                let mut starts = earliest..bytes.len();
                !text.ends_with('\n') || starts.any(|it| self.is_start_of_secret(&bytes[it..]))
            };
            if is_open_text(reading, end)
                && may_go_on()
                && let Some(source) = reading.sources(earliest..bytes.len()).next()
            {
                held_from = held_from.min(text.len() - end.len() + source.start);
            }
        });
        if held_from == text.len() {
            return 0;
        }

        // A row is read only from its start, and a secret must not be cut in two.
        let line_start = |index: usize| {
            let start = text.as_bytes()[..index].iter().rposition(|it| *it == b'\n');
            let start = start.map_or(0, |it| it + 1);
            if index - start <= WRAPPED_LINE_BYTES {
                start
            } else {
                index
            }
        };
        let mut secrets = Vec::new();
        of_encodings(text, &mut |reading| {
            for found in self.find_decoded(&reading.bytes) {
                let sources = reading.sources(found);
                secrets.extend(sources.reduce(|first, last| first.start..last.end));
            }
        });
        secrets.sort_by_key(|secret| secret.end);
        held_from = line_start(held_from);
        for secret in secrets.iter().rev() {
            if secret.end > held_from {
                held_from = held_from.min(line_start(secret.start));
            }
        }
        text.len() - held_from
    }

    fn unfinished_plain(&self, text: &str) -> usize {
        let last_line = text.rfind('\n').map_or(0, |index| index + 1);
        let earliest = last_line.max(text.len().saturating_sub(self.longest));
        let starts_secret = |start: &usize| {
            let end = text.get(*start..);
            end.is_some_and(|end| self.is_start_of_secret(end.as_bytes()))
        };
        let Some(mut held_from) = (earliest..text.len()).find(starts_secret) else {
            return 0;
        };

        let nearby = text.floor_char_boundary(held_from.saturating_sub(self.longest));
        for found in self.automaton.find_overlapping_iter(&text[nearby..]) {
            let is_whole = matches!(
                self.needles[found.pattern().as_usize()],
                Needle::Whole { .. }
            );
            if is_whole && nearby + found.end() > held_from {
                held_from = held_from.min(nearby + found.start());
            }
        }
        text.len() - held_from
    }
}

/// The parts of a text to hide, in order. Secrets that overlap or touch make one part.
pub(super) fn spans<'a>(
    matchers: impl Iterator<Item = &'a Matcher>,
    text: &str,
) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for matcher in matchers {
        found.extend(matcher.find(text.as_bytes()));
        of_escapes(text, &mut |reading| {
            found.extend(
                matcher
                    .find(&reading.bytes)
                    .flat_map(|it| reading.sources(it)),
            );
        });
        of_encodings(text, &mut |reading| {
            let secrets = matcher.find_decoded(&reading.bytes);
            found.extend(secrets.flat_map(|it| reading.sources(it)));
        });
    }
    found.sort_by_key(|span| span.start);

    let mut spans: Vec<Range<usize>> = Vec::new();
    for span in found {
        match spans.last_mut() {
            Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
            _ => spans.push(span),
        }
    }
    spans
}

fn of_encodings(text: &str, visit: &mut dyn FnMut(&Reading)) {
    of_digits(text.as_bytes(), visit);
    of_dumps(text, visit);
}

/// Whether a reading is of text, as that of a hash or a name is not, and may go on after `text`.
fn is_open_text(reading: &Reading, text: &str) -> bool {
    // A new line's first characters are too few to be read.
    let is_of_row = |byte: &u8| byte.is_ascii_alphanumeric() || b" \r\n:".contains(byte);
    let rest = &text.as_bytes()[reading.end()..];
    let is_open = rest.len() <= 16 && rest.iter().all(is_of_row);

    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let last = reading.bytes.last_chunk::<8>();
    let ends_in_text = last.is_some_and(|last| last.iter().all(is_text));
    // Mere indentation reads as a dump of spaces.
    is_open && ends_in_text && reading.bytes.iter().any(u8::is_ascii_graphic)
}

/// A value as it is, and as programs commonly print it. A stream holds back the start of these.
fn spellings(value: &str) -> Vec<String> {
    let quoted = Value::from(value).to_string();
    let mut spellings = vec![
        value.to_owned(),
        quoted[1..quoted.len() - 1].to_owned(),
        utf8_percent_encode(value, RESERVED).to_string(),
        // A form has a plus for each space.
        value.replace(' ', "+"),
    ];
    if let Ok(decoded) = percent_decode_str(value).decode_utf8()
        && !decoded.contains('\n')
        && decoded.len() >= 8
    {
        spellings.push(decoded.into_owned());
    }
    spellings.sort();
    spellings.dedup();
    spellings
}
