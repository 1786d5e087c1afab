//! Parses a TOML or JSON file into plain values, and words its errors for people.

use std::path::Path;

use agentd_protocol::config::{Problem, Severity};
use serde_json::{Map, Value};

use crate::locate::{is_json, line_at};

/// Returns the top level of a TOML or JSON file. An empty file is an empty table.
pub fn parse(file: &Path, text: &str) -> Result<Map<String, Value>, Box<Problem>> {
    if text.trim().is_empty() {
        Ok(Map::new())
    } else if is_json(file) {
        serde_json::from_str(text).map_err(|error| json_problem(file, text, &error).into())
    } else {
        crate::parse_toml(text).map_err(|error| toml_problem(file, text, &error).into())
    }
}

/// Rewords one of serde's messages without the names of Rust's types.
pub fn plainly(message: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return message.to_owned();
    };
    let expected = match expected {
        "u16" => "a whole number from 0 to 65535",
        "u32" | "u64" | "usize" => "a whole number of 0 or more",
        "a nonzero u32" | "a nonzero u64" => "a whole number above 0",
        "f64" => "a number",
        "a sequence" => "a list",
        _ if expected == "a map" || expected.starts_with("struct ") => "a table of keys",
        _ => expected,
    };
    format!("{found}, expected {expected}")
}

fn json_problem(file: &Path, text: &str, error: &serde_json::Error) -> Problem {
    // The problem has a field for the line, so the message need not repeat it.
    let message = error.to_string();
    let cause = match message.rsplit_once(" at line ") {
        Some((cause, _position)) => cause,
        None => &message,
    };
    let line = u32::try_from(error.line()).ok();
    syntax_problem(file, text, &format!("not valid JSON: {cause}"), line)
}

fn toml_problem(file: &Path, text: &str, error: &toml::de::Error) -> Problem {
    let line = error.span().map(|span| line_at(text, span.start));
    let message = format!("not valid TOML: {}", error.message());
    let key = text_of_line(text, line).and_then(key_on_line);
    syntax_problem(file, text, &message, line).key(key)
}

/// Makes the problem for a syntax error, and names the causes that an editor does not show.
fn syntax_problem(file: &Path, text: &str, message: &str, line: Option<u32>) -> Problem {
    // UTF-16 without a byte order mark is decoded with a NUL beside each letter.
    let message = if text.contains('\0') {
        "it is not UTF-8: save it as UTF-8".to_owned()
    } else if text_of_line(text, line).is_some_and(|line| line.contains('\u{a0}')) {
        format!("{message}; the line has a no-break space")
    } else {
        plainly(message)
    };
    Problem::new(Severity::Error, file, message).line(line)
}

/// Returns the line with this number, counted from 1.
fn text_of_line(text: &str, number: Option<u32>) -> Option<&str> {
    let index = number?.checked_sub(1)?;
    text.lines().nth(index as usize)
}

/// Returns the key that a line of TOML sets, if the key is a simple one.
fn key_on_line(line: &str) -> Option<String> {
    let (key, _value) = line.split_once('=')?;
    let key = key.trim();
    key.parse::<toml_edit::Key>().ok()?;
    Some(key.to_owned())
}
