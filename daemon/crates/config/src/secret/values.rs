//! Tells a secret value from an ordinary one, by its looks and by the name that it is given.

use std::fmt;
use std::path::Path;

use super::names::{is_among, is_secret_name};
use super::texts::{in_text, in_webhook};

/// A shorter value turns up in ordinary text by chance.
const MIN_DISTINCT_BYTES: usize = 8;
/// Up to this length, a value of only lower-case letters is taken for a word.
const MAX_WORD_BYTES: usize = 11;
/// A shorter value is never a secret.
const MIN_BYTES: usize = 4;

const SWITCHES: &str = "0 1 disabled enabled false no none null off on true yes";
/// What samples and local servers have for a password, with or without digits after it.
const DEFAULT_PASSWORDS: &str = "admin default dev development dummy example guest local minioadmin \
                                 mysql pass passwd password postgres redis root secret test testing \
                                 todo token user x-oauth-basic";
/// A value with one of these in it asks to be replaced.
const STAND_IN_PARTS: &str = "*** ... change-me change_me changeme placeholder redacted replace-me \
                              replace_me xxxx your- your_";
/// How the keys of well-known services begin.
const KEY_PREFIXES: &str = "AIza AKIA ASIA gho_ ghp_ ghr_ ghs_ ghu_ github_pat_ glpat- hf_ npm_ pypi- \
                            rk_live_ sk- sk_live_ sk_test_ whsec_ xapp- xoxb- xoxp-";

/// A value that is to be hidden.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret {
    /// Unless this is empty, the value is hidden only right after it. That is for a value which is
    /// too common to be hidden everywhere, as in `DB_PASSWORD=hunter2`.
    pub lead: String,
    pub value: String,
    pub evidence: Evidence,
}

/// How sure it is that a value is a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Evidence {
    /// Both its place and its looks say so.
    Strong,
    /// It may as well be an ordinary value.
    Weak,
}

impl Secret {
    /// A value that is hidden wherever it stands. Returns `None` if it is too short for that.
    pub fn anywhere(value: &str, evidence: Evidence) -> Option<Self> {
        (value.len() >= MIN_DISTINCT_BYTES).then(|| Self {
            lead: String::new(),
            value: value.to_owned(),
            evidence,
        })
    }

    /// The value in a password's place, which follows the text `lead`. Returns `None` if the value
    /// is evidently no password.
    pub fn password(lead: &str, value: &str) -> Option<Self> {
        if looks_random(value) && !is_path(value) && !is_reference(value) {
            return Self::anywhere(value, Evidence::Strong);
        }
        if value.len() < MIN_BYTES || is_stand_in(value) || is_path(value) {
            return None;
        }
        let is_word =
            value.len() <= MAX_WORD_BYTES && value.bytes().all(|b| b.is_ascii_lowercase());
        if value.len() >= MIN_DISTINCT_BYTES && !is_word {
            return Self::anywhere(value, Evidence::Weak);
        }
        (!lead.is_empty()).then(|| Self::after(lead, value))
    }

    /// A value that is hidden only after `lead`.
    pub fn after(lead: &str, value: &str) -> Self {
        Self {
            lead: lead.to_owned(),
            value: value.to_owned(),
            evidence: Evidence::Weak,
        }
    }

    /// The text to look for.
    pub fn written(&self) -> String {
        format!("{}{}", self.lead, self.value)
    }
}

/// Shows no value, so that none gets into a log.
impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a secret of {} bytes", self.value.len())
    }
}

/// Returns the secrets in the value of a variable or a key. `lead` is the text before the value
/// where it is written, such as `NAME="`. No secret spans lines.
pub fn in_variable(name: &str, lead: &str, value: &str) -> Vec<Secret> {
    let value = value.trim();
    let mut secrets = in_text(value);
    // Here a URL's password is somebody's real one, however it looks.
    for secret in &mut secrets {
        if let Some(password) = Secret::password(&secret.lead, &secret.value) {
            *secret = password;
        }
    }
    if value.contains("PRIVATE KEY") {
        return secrets;
    }
    secrets.extend(in_pairs(value));

    if value.contains("://") {
        if name.to_ascii_lowercase().contains("hook") {
            secrets.extend(in_webhook(value));
        }
    } else if is_secret_name(name) {
        for line in value.lines().map(str::trim) {
            let token = without_scheme(line);
            let lead = format!("{lead}{}", &line[..line.len() - token.len()]);
            secrets.extend(Secret::password(&lead, token));
        }
    } else if has_key_prefix(value) {
        secrets.extend(Secret::anywhere(value, Evidence::Strong));
    }
    secrets
}

/// The secrets in a connection string or a list of options, such as `Server=db;Password=…`.
fn in_pairs(value: &str) -> impl Iterator<Item = Secret> {
    value.split([';', ' ', '\n']).filter_map(|pair| {
        let (name, value) = pair.split_once('=')?;
        let is_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        if !name.chars().all(is_name) || !is_secret_name(name) {
            return None;
        }
        Secret::password(&pair[..=name.len()], value.trim_matches(['"', '\'']))
    })
}

/// The token in the value of an `Authorization` header, or else the whole value.
fn without_scheme(value: &str) -> &str {
    match value.split_once(' ') {
        Some((scheme, token)) if is_among("basic bearer token", &scheme.to_lowercase()) => token,
        _ => value,
    }
}

/// Whether a value looks generated, as no word, name or version does.
pub fn looks_random(value: &str) -> bool {
    let is_uuid = value.len() == 36 && value.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
    let mut runs = value.as_bytes().split(|byte| !byte.is_ascii_alphanumeric());
    is_uuid || has_key_prefix(value) || runs.any(is_jumbled)
}

/// Whether a run of letters and digits changes between their kinds more often than a name does.
pub(super) fn is_jumbled(run: &[u8]) -> bool {
    let is_change = |pair: &&[u8]| {
        pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
            || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    let changes = run.windows(2).filter(is_change).count();
    if run.iter().any(u8::is_ascii_digit) {
        run.len() >= 10 && changes >= 4
    } else {
        run.len() >= 20 && changes * 5 >= run.len()
    }
}

/// Whether a value may be a key although its name does not say so: it is one long word with letters
/// and digits, and no path, address, version or list.
pub fn looks_like_token(value: &str) -> bool {
    let is_one_word = !value.contains(char::is_whitespace) && !value.contains("://");
    if !is_one_word || is_path(value) || is_reference(value) {
        return false;
    }
    looks_random(value)
        || (value.len() >= 12
            && value.contains(|c: char| c.is_ascii_digit())
            && value.contains(|c: char| c.is_ascii_alphabetic())
            && !value.contains(['/', '.', ':', ',', '$'])
            && !is_stand_in(value))
}

pub(super) fn has_key_prefix(value: &str) -> bool {
    let is_key_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    value.len() >= 20
        && KEY_PREFIXES
            .split(' ')
            .any(|start| value.starts_with(start))
        && value.bytes().all(is_key_byte)
        && value.contains(|c: char| c.is_ascii_digit())
}

/// Whether a value only turns something on or off.
pub fn is_switch(value: &str) -> bool {
    is_among(SWITCHES, &value.to_ascii_lowercase())
}

/// Whether a value names a file, such as the one that holds a key.
pub fn is_path(value: &str) -> bool {
    // Base64 may begin with a slash, but has no dot, dash or underscore beside its slashes.
    let is_absolute = value.starts_with('/')
        && (value.contains(['.', '-', '_'])
            || !value.contains(|c: char| c.is_ascii_uppercase())
            || Path::new(value).exists());
    let is_relative = ["./", "../", "~/"].iter().any(|it| value.starts_with(it));
    let names_key_file = [".json", ".key", ".pem"]
        .iter()
        .any(|it| value.ends_with(it));
    is_absolute || is_relative || names_key_file
}

/// Whether a value is a default, or stands for a value that is yet to be filled in.
pub(super) fn is_stand_in(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let word = lower.trim_end_matches(|c: char| c.is_ascii_digit());
    is_reference(value)
        || is_switch(value)
        || is_among(DEFAULT_PASSWORDS, word)
        || STAND_IN_PARTS.split(' ').any(|part| lower.contains(part))
}

/// Whether a value is a variable, a command or a field of a template.
fn is_reference(value: &str) -> bool {
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') && !looks_random(name)
    });
    let is_field = value.starts_with(['{', '<', '[', '`']) && value.ends_with(['}', '>', ']', '`']);
    is_variable
        || is_field
        || ["${", "$(", "{{", "#{", "%("]
            .iter()
            .any(|it| value.contains(it))
}
