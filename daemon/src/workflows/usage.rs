//! Finds out whether anything in a template uses the output of a step.

use serde_json::Value;

use super::language::{Form, used_names};
use super::step::Step;
use super::template::Template;

/// The keys whose values are expressions. Any other string is a text.
const EXPRESSION_KEYS: [&str; 8] = [
    "approved_if",
    "when",
    "for_each",
    "key",
    "after",
    "until",
    "unless",
    "expect",
];

impl Template {
    /// In doubt the answer is yes, as for `steps[name]`.
    pub(crate) fn uses_output_of(&self, step: &Step) -> bool {
        if step.for_each.as_ref().is_some_and(|it| it.until.is_some()) {
            return true;
        }
        let Ok(document) = agentd_config::parse_toml(&self.source) else {
            return true;
        };
        let mut names = Vec::new();
        collect_names("", &document, &mut names);
        names.iter().any(|name| {
            let parts: Vec<&str> = name.split('.').collect();
            match parts.as_slice() {
                ["steps"] => true,
                ["steps", id] | ["steps", id, "output", ..] => *id == step.id,
                ["earlier", ..] => step.for_each.is_some(),
                _ => false,
            }
        })
    }
}

fn collect_names(key: &str, value: &Value, names: &mut Vec<String>) {
    names.extend(used_names(key, Form::Text).unwrap_or_default());
    match value {
        Value::String(source) => {
            names.extend(used_names(source, Form::Text).unwrap_or_default());
            if EXPRESSION_KEYS.contains(&key) {
                names.extend(used_names(source, Form::Expression).unwrap_or_default());
            }
        }
        Value::Array(items) => {
            for item in items {
                collect_names("", item, names);
            }
        }
        Value::Object(table) => {
            for (key, value) in table {
                collect_names(key, value, names);
            }
        }
        _ => {}
    }
}
