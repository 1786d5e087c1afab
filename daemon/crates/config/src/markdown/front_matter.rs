//! Parses the front matter of a definition, which is YAML or something close to it.
//!
//! Real front matter is often not valid YAML, for example because a description has an unquoted
//! colon. It is then read entry by entry, and a value that YAML refuses is taken as text.

use serde_json::{Map, Value};

use super::yaml;

type Fields = Map<String, Value>;

/// The words that start a line of a sample conversation.
const SPEAKERS: [&str; 4] = ["user", "assistant", "commentary", "example"];
/// The keys that end a description even when they have a capital, as a word of its prose would.
const PLAIN_KEYS: &str = "name description when_to_use model color tools disallowedTools \
    allowed-tools permissionMode maxTurns hooks isolation skills mcpServers memory background \
    effort agent arguments argument-hint paths disable-model-invocation user-invocable";

/// The lines between the two `---` fences, and the fields that they define.
#[derive(Debug, Default)]
pub(super) struct FrontMatter {
    pub(super) fields: Fields,
    lines: Vec<String>,
}

/// Why a definition cannot be read.
#[derive(Debug)]
pub struct SyntaxError {
    /// The line of the file, counted from 1.
    pub line: u32,
    pub message: &'static str,
}

impl FrontMatter {
    pub(super) fn parse(lines: &[&str]) -> Result<Self, SyntaxError> {
        Ok(Self {
            fields: parse_fields(lines)?,
            lines: lines.iter().map(|line| (*line).to_owned()).collect(),
        })
    }

    /// Returns the first field with this key, in any [spelling](is_same_key).
    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        self.fields
            .iter()
            .find(|(written, _)| is_same_key(written, key))
            .map(|(_, value)| value)
    }

    /// Returns the lines that decide the values of these keys.
    ///
    /// Those are usually the keys' entries. But YAML can also escape a key, or take a value from
    /// elsewhere. So unless the entries alone parse to the same values, all lines are returned.
    pub(super) fn source_of(&self, keys: &[&str]) -> Vec<&str> {
        let is_wanted = |key: &str| keys.iter().any(|wanted| is_same_key(wanted, key));
        let wanted_fields: Vec<_> = self
            .fields
            .iter()
            .filter(|(key, _)| is_wanted(key))
            .collect();
        if wanted_fields.is_empty() {
            return Vec::new();
        }

        let all_lines: Vec<&str> = self.lines.iter().map(String::as_str).collect();
        let mut wanted_lines = Vec::new();
        for entry in entries(&all_lines) {
            if key_of(entry[0]).is_some_and(is_wanted) {
                wanted_lines.extend_from_slice(entry);
            }
        }
        match parse_fields(&wanted_lines) {
            Ok(fields) if fields.iter().eq(wanted_fields) => wanted_lines,
            _ => all_lines,
        }
    }
}

/// Whether two spellings mean one key, as `allowed-tools`, `allowed_tools` and `allowedTools` do.
pub fn is_same_key(left: &str, right: &str) -> bool {
    let normalize = |key: &str| key.trim().replace(['-', '_'], "").to_lowercase();
    normalize(left) == normalize(right)
}

fn parse_fields(lines: &[&str]) -> Result<Fields, SyntaxError> {
    if let Some(Value::Object(fields)) = yaml::parse(&lines.join("\n")) {
        return Ok(fields);
    }

    let mut fields = Fields::new();
    // The opening fence is line 1.
    let mut first_line = 2;
    for entry in entries(lines) {
        fields.extend(parse_entry(entry, first_line)?);
        first_line += entry.len() as u32;
    }
    Ok(fields)
}

/// Groups the lines into entries. An entry is a line with a key and the lines that continue it.
fn entries<'a, 'text>(lines: &'a [&'text str]) -> impl Iterator<Item = &'a [&'text str]> {
    // Descriptions hold examples, with lines such as `user: …` that look like keys.
    let mut in_example = false;
    // An example that is never closed must not swallow the keys after it.
    let is_end = |line: &str| line.contains("</example>");
    let mut ends_left = lines.iter().filter(|line| is_end(line)).count();
    let mut starts_entry = true;
    let mut in_description = false;
    lines.chunk_by(move |line, next| {
        if starts_entry {
            in_description = is_description(line);
        }
        ends_left = ends_left.saturating_sub(usize::from(is_end(line)));
        in_example = (in_example || line.contains("<example>")) && !is_end(line) && ends_left > 0;
        let continues = in_example || key_of(next).is_none() || (in_description && is_prose(next));
        starts_entry = !continues;
        continues
    })
}

/// Whether a line starts an entry whose value is free text.
fn is_description(line: &str) -> bool {
    key_of(line)
        .is_some_and(|key| is_same_key(key, "description") || is_same_key(key, "when_to_use"))
}

/// Whether a line such as `Examples:` or `user: hi` only looks like a key.
fn is_prose(line: &str) -> bool {
    let (word, rest) = line.split_once(':').unwrap_or_default();
    if is_same_key(word, "context") {
        return !matches!(rest.trim().trim_matches(['"', '\'']), "fork" | "inline");
    }
    let mut keys = PLAIN_KEYS.split_whitespace();
    SPEAKERS.contains(&word)
        || (word.starts_with(char::is_uppercase) && !keys.any(|key| is_same_key(key, word)))
}

/// Parses an entry that starts at the line with the number `first_line`.
fn parse_entry(entry: &[&str], first_line: u32) -> Result<Fields, SyntaxError> {
    let error_at = |offset: usize| SyntaxError {
        line: first_line + offset as u32,
        message: "expected `key: value`",
    };
    let text = entry.join("\n");
    let yaml = yaml::parse(&text);
    if let Some(Value::Object(fields)) = yaml {
        return Ok(fields);
    }

    // Only a description continues without an indent. Elsewhere such a line is a mistyped key.
    let is_unindented =
        |line: &&str| !line.is_empty() && !line.starts_with([' ', '\t', '#', '-', ']']);
    if !is_description(entry[0])
        && let Some(index) = entry[1..].iter().position(is_unindented)
    {
        return Err(error_at(index + 1));
    }

    match key_of(entry[0]) {
        Some(key) => {
            let value = text[key.len() + ":".len()..].trim();
            Ok(Fields::from_iter([(key.to_owned(), value.into())]))
        }
        // Comments and blank lines before the first key.
        None if matches!(yaml, Some(Value::Null)) => Ok(Fields::new()),
        None => Err(error_at(0)),
    }
}

/// Returns the key with which a line starts, if the key is a plain word.
fn key_of(line: &str) -> Option<&str> {
    let (key, _value) = line.split_once(':')?;
    let is_word = key.starts_with(char::is_alphabetic)
        && key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    is_word.then_some(key)
}
