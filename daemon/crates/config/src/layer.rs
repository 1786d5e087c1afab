//! Reads and checks one settings file. The result is a layer, which is later merged with the other
//! files that apply in a folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::permission::Ruling;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::hooks::Hook;
use crate::locate::{Finding, is_json};
use crate::permissions::Permissions;
use crate::rule::{Rule, RuleError};
use crate::unknown_keys::UnknownKey;
use crate::{Settings, claude, env, hook_check, http, notify, parse, plainly, read_text, version};

/// The sections that no project can set, however much it is trusted.
pub(crate) const USER_ONLY: [&str; 2] = [http::KEY, notify::KEY];

/// The valid contents of one settings file.
#[derive(Debug)]
pub(crate) struct Layer {
    pub(crate) file: PathBuf,
    /// The folder of the project that holds the file. The user's files have none, and need no
    /// trust.
    pub(crate) base: Option<PathBuf>,
    /// What the file sets, in the shape of [`Settings`] and without unknown keys.
    pub(crate) values: Map<String, Value>,
    pub(crate) rules: Vec<Arc<Rule>>,
    pub(crate) hooks: Vec<Hook>,
    /// Warnings and notes about what was left out. A file with an error makes no layer.
    pub(crate) problems: Vec<Problem>,
    /// The keys that `problems` reports as unknown and ignored.
    pub(crate) unknown_keys: Vec<UnknownKey>,
}

impl Layer {
    /// Reads a file, and fails with its first error.
    pub(crate) fn read(file: &Path, base: Option<&Path>) -> Result<Self, Box<Problem>> {
        let text = read_text(file).map_err(|error| {
            Problem::new(Severity::Error, file, format!("cannot be read: {error}"))
        })?;
        Self::from_text(file, base, &text)
    }

    /// Checks `text` as the content of `file`, and fails with its first error.
    pub(crate) fn from_text(
        file: &Path,
        base: Option<&Path>,
        text: &str,
    ) -> Result<Self, Box<Problem>> {
        let locate = |finding: Finding| finding.into_problem(file, text);
        let mut findings = Vec::new();

        let mut table = parse(file, text)?;
        version::check(&table).map_err(locate)?;
        if is_json(file) {
            table = claude::translate(table, &mut findings);
        }
        env::check(&mut table, &mut findings);
        for section in USER_ONLY {
            if base.is_some() && table.shift_remove(section).is_some() {
                let message = format!("ignored: {}", not_in_project(section));
                findings.push(Finding::new(Severity::Warning, [section], message));
            }
        }

        let mut values = Value::Object(table);
        let settings = deserialize(&values).map_err(locate)?;
        let written_hooks = values["hooks"].clone();
        let unknown_keys = remove_unknown_keys(&mut values, file, &mut findings);
        if let Some(path) = find_undecodable(&values) {
            let message = "the value is not UTF-8: save the file as UTF-8";
            return Err(locate(Finding::new(Severity::Error, path, message)).into());
        }

        let rules = parse_rules(&settings.permissions, file, base, &mut findings);
        let hooks = hook_check::compile(&settings.hooks, &written_hooks, file, base, &mut findings);
        Finding::keep_first(&mut findings);
        let problems: Vec<Problem> = findings.into_iter().map(locate).collect();
        let is_error = |problem: &&Problem| problem.severity == Severity::Error;
        if let Some(error) = problems.iter().find(is_error) {
            return Err(Box::new(error.clone()));
        }

        let Value::Object(values) = values else {
            unreachable!("the values were made from a table");
        };
        Ok(Self {
            file: file.to_owned(),
            base: base.map(Path::to_owned),
            values,
            rules,
            hooks,
            problems,
            unknown_keys,
        })
    }

    /// Whether the file is a project's, so that most of it applies only with the user's trust.
    pub(crate) fn needs_trust(&self) -> bool {
        self.base.is_some()
    }
}

/// Says why one of [`USER_ONLY`] is refused in a project's settings.
pub(crate) fn not_in_project(section: &str) -> String {
    format!("only your own config.toml can set [{section}], never a project's")
}

/// Checks the type of each value.
fn deserialize(values: &Value) -> Result<Settings, Finding> {
    serde_path_to_error::deserialize(values).map_err(|error| {
        let path = error.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } => Some(key.clone()),
            Segment::Enum { .. } | Segment::Unknown => None,
        });
        Finding::new(Severity::Error, path, plainly(&error.inner().to_string()))
    })
}

/// Removes the unknown keys, and returns those that it warns about.
fn remove_unknown_keys(
    values: &mut Value,
    file: &Path,
    findings: &mut Vec<Finding>,
) -> Vec<UnknownKey> {
    let mut reported = Vec::new();
    for key in UnknownKey::find_all(values) {
        remove(values, &key.path);
        // An unknown key of a hook is not simply ignored: `hook_check` judges and reports it.
        if key.path.first().is_some_and(|section| section == "hooks") {
            continue;
        }
        let message = format!("unknown key, ignored{}", key.hint());
        let is_claude_codes = is_json(file) && key.suggestion.is_none();
        let finding = Finding::new(Severity::Warning, &key.path, message);
        findings.push(finding.unsupported(is_claude_codes));
        reported.push(key);
    }
    reported
}

fn remove(value: &mut Value, path: &[String]) -> Option<Value> {
    match (value, path) {
        (Value::Object(table), [key]) => table.shift_remove(key),
        (Value::Object(table), [key, rest @ ..]) => remove(table.get_mut(key)?, rest),
        (Value::Array(list), [index, rest @ ..]) => {
            let index: usize = index.parse().ok()?;
            remove(list.get_mut(index)?, rest)
        }
        _ => None,
    }
}

/// Returns the path of a text that decoding has damaged. Such a text is an error, because a deny
/// rule with it would match nothing.
fn find_undecodable(value: &Value) -> Option<Vec<String>> {
    let search_child = |step: String, child: &Value| {
        let mut path = find_undecodable(child)?;
        path.insert(0, step);
        Some(path)
    };
    match value {
        Value::String(text) if text.contains(char::REPLACEMENT_CHARACTER) => Some(Vec::new()),
        Value::Array(list) => list
            .iter()
            .enumerate()
            .find_map(|(index, child)| search_child(index.to_string(), child)),
        Value::Object(table) => table
            .iter()
            .find_map(|(key, child)| search_child(key.clone(), child)),
        _ => None,
    }
}

fn parse_rules(
    permissions: &Permissions,
    file: &Path,
    base: Option<&Path>,
    findings: &mut Vec<Finding>,
) -> Vec<Arc<Rule>> {
    let lists = [
        (Ruling::Deny, &permissions.deny),
        (Ruling::Ask, &permissions.ask),
        (Ruling::Allow, &permissions.allow),
    ];
    let mut rules = Vec::new();
    for (ruling, texts) in lists {
        for (index, text) in texts.iter().enumerate() {
            match Rule::parse(ruling, text) {
                Ok(rule) => rules.push(Arc::new(rule.declared_in(file, base))),
                Err(error) => {
                    let severity = severity_of_invalid_rule(ruling, &error, file);
                    let path = ["permissions", ruling.as_str(), &index.to_string()];
                    let finding = Finding::new(severity, path, error.to_string());
                    findings.push(finding.unsupported(error.is_unsupported()));
                }
            }
        }
    }
    rules
}

/// An invalid deny or ask rule is an error, because to go on without it would widen what may run.
/// Claude Code's files are spared for rules that are well formed but that agentd does not support.
fn severity_of_invalid_rule(ruling: Ruling, error: &RuleError, file: &Path) -> Severity {
    let is_for_claude_code = is_json(file) && error.is_unsupported();
    if ruling == Ruling::Allow || is_for_claude_code {
        Severity::Warning
    } else {
        Severity::Error
    }
}
