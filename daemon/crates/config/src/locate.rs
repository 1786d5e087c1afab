//! Finds the line of a key in a TOML or JSON text, so that a problem can point at it.

use std::collections::HashMap;
use std::path::Path;

use agentd_protocol::config::{Problem, Severity};
use serde_json::value::RawValue;
use toml::de::{DeTable, DeValue};

/// Something wrong at a key, before its file and line are added to make a [`Problem`].
#[derive(Debug)]
pub(crate) struct Finding {
    pub(crate) severity: Severity,
    /// The keys and list indexes that lead to the value. It is empty for the whole file.
    pub(crate) path: Vec<String>,
    pub(crate) message: String,
    /// See [`Problem::unsupported`].
    pub(crate) unsupported: bool,
}

impl Finding {
    pub(crate) fn new<S: Into<String>>(
        severity: Severity,
        path: impl IntoIterator<Item = S>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            severity,
            path: path.into_iter().map(Into::into).collect(),
            message: message.into(),
            unsupported: false,
        }
    }

    /// Says whether the finding is about something that agentd does not do.
    pub(crate) fn unsupported(self, unsupported: bool) -> Self {
        Self {
            unsupported,
            ..self
        }
    }

    /// Makes a finding about the whole file.
    pub(crate) fn without_key(severity: Severity, message: impl Into<String>) -> Self {
        Self::new(severity, Vec::<String>::new(), message)
    }

    /// Drops all but the first few findings and the first error, because each is looked up in the
    /// whole text of its file.
    pub(crate) fn keep_first(findings: &mut Vec<Self>) {
        const MAX_FINDINGS: usize = 50;

        let mut later = findings
            .split_off(findings.len().min(MAX_FINDINGS))
            .into_iter();
        findings.extend(later.find(|finding| finding.severity == Severity::Error));
    }

    /// Looks the key up in `text`, which is the content of `file`.
    pub(crate) fn into_problem(self, file: &Path, text: &str) -> Problem {
        let offset = if is_json(file) {
            json_offset(text, &self.path)
        } else {
            toml_offset(text, &self.path)
        };
        let line = offset.map(|offset| line_at(text, offset));
        let key = (!self.path.is_empty()).then(|| dotted(&self.path));
        Problem::new(self.severity, file, self.message)
            .line(line)
            .key(key)
            .unsupported(self.unsupported)
    }
}

/// Whether a file is read as JSON. All but `.toml` files are, since a plugin's may have any name.
pub(crate) fn is_json(file: &Path) -> bool {
    file.extension().is_none_or(|extension| extension != "toml")
}

/// Returns the number, counted from 1, of the line that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> u32 {
    let line_ends = text.bytes().take(offset).filter(|byte| *byte == b'\n');
    line_ends.count() as u32 + 1
}

/// Writes a path as a user would: `models."a/b".x`, `permissions.deny[2]`.
pub(crate) fn dotted(path: &[String]) -> String {
    let mut text = String::new();
    for step in path {
        text += &match step.parse::<usize>() {
            Ok(index) => format!("[{index}]"),
            Err(_) => format!(".{}", toml_edit::Key::new(step).display_repr()),
        };
    }
    text.trim_start_matches('.').to_owned()
}

/// Returns the offset in a TOML text of the deepest value on `path` that exists.
pub fn toml_offset(text: &str, path: &[String]) -> Option<usize> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let mut value = &root;
    let mut offset = None;
    for step in path {
        let child = value
            .get(step.as_str())
            .or_else(|| value.get(step.parse::<usize>().ok()?));
        let Some(child) = child else { break };
        value = child.get_ref();
        offset = Some(child.span().start);
    }
    offset
}

/// Returns the offset in a JSON text of the deepest value on `path` that exists.
fn json_offset(text: &str, path: &[String]) -> Option<usize> {
    let mut value = text;
    let mut offset = None;
    for step in path {
        let Some(child) = json_child(value, step) else {
            break;
        };
        value = child;
        // A raw value is a slice of the text that it was parsed from.
        offset = Some(child.as_ptr().addr() - text.as_ptr().addr());
    }
    offset
}

/// Returns the text of an object's member or of a list's item.
fn json_child<'a>(json: &'a str, step: &str) -> Option<&'a str> {
    if let Ok(mut members) = serde_json::from_str::<HashMap<String, &RawValue>>(json) {
        return members.remove(step).map(RawValue::get);
    }
    let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    let index: usize = step.parse().ok()?;
    items.get(index).copied().map(RawValue::get)
}
