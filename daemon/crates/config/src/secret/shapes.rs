//! Finds the keys of well-known services in any text, by their shape alone.

use super::values::{Evidence, Secret, is_jumbled, is_stand_in};

/// What follows the prefix of a key.
#[derive(Clone, Copy)]
enum Body {
    /// At least this many letters and digits, and nothing else. Ordinary names have such prefixes
    /// too, but go on with several words.
    Unbroken(usize),
    /// At least this many letters, digits, dashes and underscores.
    Dashed(usize),
    /// The 16 capitals and digits of an AWS key's id.
    Capitals,
}

const SHAPES: [(&str, Body); 30] = [
    ("AIza", Body::Dashed(35)),
    ("AKIA", Body::Capitals),
    ("ASIA", Body::Capitals),
    ("GOCSPX-", Body::Dashed(20)),
    ("gho_", Body::Unbroken(20)),
    ("ghp_", Body::Unbroken(20)),
    ("ghr_", Body::Unbroken(20)),
    ("ghs_", Body::Unbroken(20)),
    ("ghu_", Body::Unbroken(20)),
    ("github_pat_", Body::Dashed(20)),
    ("glpat-", Body::Dashed(20)),
    ("gsk_", Body::Unbroken(40)),
    ("hf_", Body::Unbroken(30)),
    ("npm_", Body::Unbroken(30)),
    ("pypi-Ag", Body::Dashed(40)),
    ("rk_live_", Body::Unbroken(20)),
    ("sk-", Body::Unbroken(30)),
    ("sk-admin-", Body::Dashed(30)),
    ("sk-ant-", Body::Dashed(20)),
    ("sk-or-v1-", Body::Unbroken(20)),
    ("sk-proj-", Body::Dashed(20)),
    ("sk-svcacct-", Body::Dashed(20)),
    ("sk_live_", Body::Unbroken(20)),
    ("sk_test_", Body::Unbroken(20)),
    ("whsec_", Body::Unbroken(20)),
    ("xai-", Body::Unbroken(40)),
    ("xapp-", Body::Dashed(20)),
    ("xoxa-", Body::Dashed(20)),
    ("xoxb-", Body::Dashed(20)),
    ("xoxp-", Body::Dashed(20)),
];
const MIN_KEY_BYTES: usize = 20;
const MAX_KEY_BYTES: usize = 512;

pub(super) fn in_words(text: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    let mut start = 0;
    for word in text.as_bytes().split(|byte| !is_key_byte(*byte)) {
        let end = start + word.len();
        if (MIN_KEY_BYTES..=MAX_KEY_BYTES).contains(&word.len()) {
            let word = &text[start + escape_length(&text[..start], word)..end];
            if is_key(word) {
                secrets.extend(Secret::anywhere(word, Evidence::Strong));
            }
        }
        start = end + 1;
    }
    secrets
}

/// Whether the next piece of a stream may complete a key with which `text` ends.
pub(super) fn may_end_in_key(text: &str) -> bool {
    let is_break = |c: char| !u8::try_from(c).is_ok_and(is_key_byte);
    let word = text.rsplit(is_break).next().unwrap_or_default();
    word.len() <= MAX_KEY_BYTES && SHAPES.iter().any(|(prefix, _)| word.starts_with(prefix))
}

/// How many bytes of `word` are the end of a `\n` or of a colour code that stands `before` it.
fn escape_length(before: &str, word: &[u8]) -> usize {
    if before.ends_with('\\') {
        return 1;
    }
    let digits = word.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_colour = before.ends_with(['[', ';']) && word.get(digits) == Some(&b'm');
    if is_colour { digits + 1 } else { 0 }
}

fn is_key(word: &str) -> bool {
    let fits = |(prefix, body): &(&str, Body)| {
        let rest = word.strip_prefix(prefix);
        rest.is_some_and(|rest| body.fits(rest.as_bytes()))
    };
    SHAPES.iter().any(fits) && !is_stand_in(word) && !word.contains("EXAMPLE")
}

impl Body {
    fn fits(self, body: &[u8]) -> bool {
        let mut runs = body.split(|byte| !byte.is_ascii_alphanumeric());
        match self {
            Self::Unbroken(min) => body.len() >= min && runs.count() == 1 && is_jumbled(body),
            Self::Dashed(min) => body.len() >= min && runs.any(is_jumbled),
            Self::Capitals => {
                let is_capital = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
                body.len() == 16
                    && body.iter().all(is_capital)
                    && body.iter().any(u8::is_ascii_digit)
            }
        }
    }
}

fn is_key_byte(byte: u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'_' | b'-')
}
