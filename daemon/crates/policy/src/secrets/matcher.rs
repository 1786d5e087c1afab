//! Finds many secrets in a text in one pass: whole, escaped for JSON or a URL, or cut off.

use std::ops::Range;

use agentd_config::secret::{Secret, looks_random};
use aho_corasick::{AhoCorasick, AhoCorasickKind, Match};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::PLACEHOLDER;

/// The shortest start or end of a secret that is recognised without the rest.
const PIECE_BYTES: usize = 12;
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

    fn span(&self, text: &str, found: Match) -> Option<Range<usize>> {
        let bytes = text.as_bytes();
        let is_word_at = |index: usize| bytes.get(index).is_some_and(u8::is_ascii_alphanumeric);
        // Many keys begin alike, so a piece counts only if it is cut off and is no mere prefix.
        let piece = match &self.needles[found.pattern().as_usize()] {
            Needle::Whole { lead: 0 } => return Some(found.range()),
            Needle::Whole { lead } => {
                return (!is_word_at(found.end())).then_some(found.start() + lead..found.end());
            }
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
        looks_random(&text[piece.clone()]).then_some(piece)
    }

    /// The length of the end of `text` that may be the start of a secret, together with the secrets
    /// that reach into that end.
    pub(super) fn unfinished(&self, text: &str) -> usize {
        let last_line = text.rfind('\n').map_or(0, |index| index + 1);
        let earliest = last_line.max(text.len().saturating_sub(self.longest));
        let starts_secret = |start: &usize| {
            let Some(end) = text.get(*start..) else {
                return false;
            };
            let next = self.sorted.partition_point(|secret| secret.as_str() <= end);
            self.sorted.get(next).is_some_and(|it| it.starts_with(end))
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

/// The parts of a text to hide, in order. Secrets that overlap make one part.
pub(super) fn spans<'a>(
    matchers: impl Iterator<Item = &'a Matcher>,
    text: &str,
) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for matcher in matchers {
        let matches = matcher.automaton.find_overlapping_iter(text);
        found.extend(matches.filter_map(|it| matcher.span(text, it)));
    }
    found.sort_by_key(|span| span.start);

    let mut spans: Vec<Range<usize>> = Vec::new();
    for span in found {
        match spans.last_mut() {
            Some(last) if span.start < last.end => last.end = last.end.max(span.end),
            _ => spans.push(span),
        }
    }
    spans
}

/// A value as it is, and as programs commonly print it.
fn spellings(value: &str) -> Vec<String> {
    let quoted = Value::from(value).to_string();
    let mut spellings = vec![
        value.to_owned(),
        quoted[1..quoted.len() - 1].to_owned(),
        utf8_percent_encode(value, RESERVED).to_string(),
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
