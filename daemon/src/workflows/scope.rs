//! Checks that a template's texts and expressions are well formed, and that they use only names
//! which will have a value when they are filled in.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::error::{Key, TemplateError};
use super::language::{self, Form};
use super::template::Template;

/// The names that every text can use.
const ROOT_NAMES: [&str; 3] = ["inputs", "steps", "run"];
const RUN_FIELDS: [&str; 5] = ["id", "branch", "base", "commit", "from_branch"];
const STEP_FIELDS: [&str; 4] = ["status", "output", "tries", "reason"];
const FAILURE_FIELDS: [&str; 4] = ["step", "reason", "output", "item"];

/// The names that have a value at one point of a run.
#[derive(Clone)]
pub(super) struct Scope<'a> {
    template: &'a Template,
    /// The indexes of the steps whose results can be used.
    finished_steps: BTreeSet<usize>,
    /// The top-level names, such as `inputs` and `item`.
    roots: Vec<&'static str>,
}

impl<'a> Scope<'a> {
    /// Returns the scope before any step has run.
    pub(super) fn at_start(template: &'a Template) -> Self {
        Self {
            template,
            finished_steps: BTreeSet::new(),
            roots: ROOT_NAMES.to_vec(),
        }
    }

    /// Returns the scope after all steps have run.
    pub(super) fn at_end(template: &'a Template) -> Self {
        Self {
            finished_steps: (0..template.steps.len()).collect(),
            ..Self::at_start(template)
        }
    }

    /// Returns the scope in which the step at `index` starts.
    pub(super) fn of_step(template: &'a Template, index: usize) -> Self {
        let mut scope = Self::at_start(template);
        // A recovery step can rely only on the steps that precede every step that it recovers.
        let common_ancestors = template
            .recovered_by(index)
            .into_iter()
            .map(|failed| template.ancestors(failed))
            .reduce(|left, right| &left & &right);
        if let Some(ancestors) = common_ancestors {
            scope.finished_steps = ancestors;
            scope.define("failure");
        } else {
            scope.finished_steps = template.ancestors(index);
        }
        scope
    }

    /// Adds a top-level name.
    pub(super) fn define(&mut self, name: &'static str) {
        self.roots.push(name);
    }

    /// Returns a copy that has one more top-level name.
    pub(super) fn with(&self, name: &'static str) -> Self {
        let mut scope = self.clone();
        scope.define(name);
        scope
    }

    /// Checks a text with `{{ }}` tags. A key that is absent passes.
    pub(super) fn check_text(&self, key: &Key, text: Option<&str>) -> Result<(), TemplateError> {
        match text {
            Some(text) => self.check_source(key, text, Form::Text),
            None => Ok(()),
        }
    }

    /// Checks an expression. A key that is absent passes.
    pub(super) fn check_expression(
        &self,
        key: &Key,
        expression: Option<&str>,
    ) -> Result<(), TemplateError> {
        let Some(expression) = expression else {
            return Ok(());
        };
        if expression.trim_start().starts_with("{{") {
            return Err(key.error("this is an expression: write it without {{ }}"));
        }
        self.check_source(key, expression, Form::Expression)
    }

    /// Checks every text within a value.
    pub(super) fn check_value(&self, key: &Key, value: &Value) -> Result<(), TemplateError> {
        match value {
            Value::String(text) => self.check_source(key, text, Form::Text),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.check_value(&key.child(&index.to_string()), item)?;
                }
                Ok(())
            }
            Value::Object(table) => self.check_table(key, table),
            _ => Ok(()),
        }
    }

    /// Checks every text within a table, including its keys.
    pub(super) fn check_table(
        &self,
        key: &Key,
        table: &Map<String, Value>,
    ) -> Result<(), TemplateError> {
        for (name, value) in table {
            let key = key.child(name);
            self.check_source(&key, name, Form::Text)?;
            self.check_value(&key, value)?;
        }
        Ok(())
    }

    fn check_source(&self, key: &Key, source: &str, form: Form) -> Result<(), TemplateError> {
        let names = language::used_names(source, form).map_err(|error| {
            let line = source.lines().nth(error.line.saturating_sub(1));
            key.error_near(line, error.message)
        })?;
        for name in names {
            self.check_name(&name)
                .map_err(|message| key.error_near(Some(&name), message))?;
        }
        Ok(())
    }

    /// Checks a dotted name such as `steps.build.output`.
    fn check_name(&self, name: &str) -> Result<(), String> {
        let inputs = &self.template.inputs;
        let parts: Vec<&str> = name.split('.').collect();
        match parts.as_slice() {
            ["inputs", _, ..] if inputs.is_empty() => {
                Err(format!("{name} is unknown: there is no [inputs]"))
            }
            ["inputs", input, ..] => {
                let input_names: Vec<_> = inputs.keys().map(String::as_str).collect();
                check_part(name, input, &input_names)
            }
            ["run", field, ..] => check_part(name, field, &RUN_FIELDS),
            ["failure", field, ..] if self.roots.contains(&"failure") => {
                check_part(name, field, &FAILURE_FIELDS)
            }
            ["steps", id, fields @ ..] => self.check_step_result(name, id, fields),
            [root, ..] => check_part(name, root, &self.roots),
            [] => Ok(()),
        }
    }

    /// Checks a `name` that consists of `steps`, a step's `id` and the `fields` after that.
    fn check_step_result(&self, name: &str, id: &str, fields: &[&str]) -> Result<(), String> {
        let Some(index) = self.template.index_of(id) else {
            return Err(format!("{name} is unknown: there is no step {id:?}"));
        };
        if !self.finished_steps.contains(&index) {
            return Err(format!(
                "{name} has no value yet: step {id} may not have finished when this is filled in"
            ));
        }

        let step = &self.template.steps[index];
        // With `for_each` the output is a list, and the schema describes only its items.
        let schema = step.schema().filter(|_| step.for_each.is_none());
        let properties = schema.and_then(|schema| schema["properties"].as_object());
        match (fields, properties) {
            (["output", field, ..], Some(properties)) => {
                let property_names: Vec<_> = properties.keys().map(String::as_str).collect();
                check_part(name, field, &property_names)
            }
            ([field, ..], _) => check_part(name, field, &STEP_FIELDS),
            ([], _) => Ok(()),
        }
    }
}

/// Checks that `part`, which is one part of the dotted `name`, is among the `choices`.
fn check_part(name: &str, part: &str, choices: &[&str]) -> Result<(), String> {
    let choices = if choices.is_empty() {
        &["nothing"]
    } else {
        choices
    };
    if choices.contains(&part) {
        return Ok(());
    }
    Err(format!(
        "{name} is unknown: in place of {part} there is {}",
        choices.join(", ")
    ))
}
