//! The inputs that a template declares, and the conversion of a user's values to their types.

use agentd_protocol::workflow::{InputKind, Inputs, WorkflowInput};
use agentd_text::head;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::template::Template;

/// The maximum size of all the inputs of a run, in bytes of JSON.
const MAX_INPUT_BYTES: usize = 512 << 10;

/// The declaration of one input: an `[inputs.NAME]` table.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Input {
    /// The name of the input's type. The default is `string`.
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    description: String,
    pub(super) default: Option<Value>,
    /// The allowed values. An empty list allows any value.
    choices: Vec<Value>,
    /// A regular expression that the value must match, unless the value is the empty text.
    pub(super) pattern: Option<String>,
}

impl Template {
    /// Returns a value of the declared type for every input, from `given` or from its default.
    /// A command input without a default falls back on `project_check`, the project's validation
    /// command.
    pub(crate) fn fill(
        &self,
        mut given: Inputs,
        project_check: Option<&str>,
    ) -> Result<Inputs, String> {
        self.reject_unknown_inputs(&given)?;

        let mut filled = Inputs::new();
        for (name, input) in &self.inputs {
            let takes_check = input.kind() == InputKind::Command && input.default.is_none();
            let default = match project_check {
                Some(command) if takes_check => Some(Value::from(command)),
                _ => input.fallback(),
            };
            let given_value = given.remove(name).filter(|value| !value.is_null());
            let Some(value) = given_value.or(default) else {
                return Err(format!("the input {name} is required"));
            };
            let value = input
                .convert(&value)
                .map_err(|reason| format!("the input {name} {reason}"))?;
            filled.insert(name.clone(), value);
        }

        if !self.one_of.is_empty() && self.one_of.iter().all(|name| is_blank(&filled, name)) {
            return Err(format!("give one of the inputs {}", self.one_of.join(", ")));
        }
        let bytes: usize = filled.values().map(|value| value.to_string().len()).sum();
        if bytes > MAX_INPUT_BYTES {
            return Err(format!(
                "the inputs are larger than the limit of {} KiB",
                MAX_INPUT_BYTES >> 10
            ));
        }
        Ok(filled)
    }

    /// Returns the names of the command inputs that have no default, and are blank in `filled`.
    pub(crate) fn missing_commands<'a>(
        &'a self,
        filled: &'a Inputs,
    ) -> impl Iterator<Item = &'a String> {
        self.inputs
            .iter()
            .filter(|(name, input)| input.kind() == InputKind::Command && is_blank(filled, name))
            .filter(|(_, input)| input.default.is_none())
            .map(|(name, _)| name)
    }

    fn reject_unknown_inputs(&self, given: &Inputs) -> Result<(), String> {
        let Some(unknown) = given.keys().find(|name| !self.inputs.contains_key(*name)) else {
            return Ok(());
        };
        let mut declared: Vec<_> = self.inputs.keys().map(String::as_str).collect();
        if declared.is_empty() {
            declared.push("none");
        }
        Err(format!(
            "there is no input {:?}; it takes: {}",
            head(unknown, 64),
            declared.join(", ")
        ))
    }
}

impl Input {
    pub(super) fn kind(&self) -> InputKind {
        match &self.kind {
            Some(name) => name.parse().unwrap_or(InputKind::Unknown),
            None => InputKind::String,
        }
    }

    /// Returns the value to use when none is given, or `None` if the input is required.
    pub(super) fn fallback(&self) -> Option<Value> {
        if self.default.is_none() && self.kind() == InputKind::Command {
            return Some("".into());
        }
        self.default.clone()
    }

    /// Converts `given` to the input's type, and checks it against the choices and the pattern.
    /// The error is the rest of a sentence that starts with the input's name.
    pub(super) fn convert(&self, given: &Value) -> Result<Value, String> {
        let mismatch = |expected: &str| {
            let given = given.to_string();
            format!("must be {expected}, and is {}", head(&given, 80))
        };

        let kind = self.kind();
        let value = coerce(given, kind);
        let (has_type, type_name) = match kind {
            InputKind::Integer => (value.is_i64(), "an integer"),
            InputKind::Number => (value.is_number(), "a number"),
            InputKind::Boolean => (value.is_boolean(), "true or false"),
            InputKind::List => (value.is_array(), "a list, in JSON or with commas"),
            InputKind::Object => (value.is_object(), "a JSON object"),
            _ => (value.is_string(), "text"),
        };
        if !has_type {
            return Err(mismatch(type_name));
        }

        if !self.choices.is_empty() && !self.choices.contains(&value) {
            let choices = Value::from(self.choices.clone());
            return Err(mismatch(&format!("one of {choices}")));
        }
        if let Some(pattern) = &self.pattern
            && let Some(text) = value.as_str()
            && !text.is_empty()
            && !Regex::new(pattern).is_ok_and(|regex| regex.is_match(text))
        {
            return Err(mismatch(&format!("a match of {pattern}")));
        }
        Ok(value)
    }

    /// Returns the input as clients see it.
    pub(super) fn describe(&self, name: &str) -> WorkflowInput {
        WorkflowInput::new(name, self.kind())
            .description(&self.description)
            .default(self.fallback())
            .choices(self.choices.clone())
            .pattern(self.pattern.clone())
    }
}

/// Reads `given` as a value of `kind` where that is possible. Values from a command line arrive as
/// text, whatever their type. The caller checks the type of the result.
fn coerce(given: &Value, kind: InputKind) -> Value {
    match (given, kind) {
        (Value::Number(number), InputKind::String) => number.to_string().into(),
        (_, InputKind::String | InputKind::Command) => given.clone(),
        (Value::String(text), InputKind::List) if !text.trim_start().starts_with('[') => text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .collect(),
        (Value::String(text), _) => serde_json::from_str(text).unwrap_or_default(),
        _ => given.clone(),
    }
}

/// Whether the input `name` is absent, only white space, or an empty list.
fn is_blank(inputs: &Inputs, name: &str) -> bool {
    match inputs.get(name) {
        None => true,
        Some(Value::String(text)) => text.trim().is_empty(),
        Some(Value::Array(items)) => items.is_empty(),
        Some(_) => false,
    }
}
