//! Finds the mistakes in a parsed template before any of its steps runs.
//!
//! Everything here is decided by the templates alone. The names of tools, models and other
//! workflows depend on the project, so the catalogue checks those.

use agentd_protocol::workflow::InputKind;
use serde_json::Value;

use super::call::{CallStep, CallTarget};
use super::command::CommandLine;
use super::error::{Key, TemplateError};
use super::injection;
use super::inputs::Input;
use super::language::{has_tags, sole_input};
use super::scope::Scope;
use super::step::{Action, NestedStep, Step};
use super::template::Template;

/// The maximum number of steps in a template.
const MAX_STEPS: usize = 200;
/// The most words in a command that is a list. Each is checked against all the words before it.
const MAX_WORDS: usize = 256;
/// The maximum number of retries of one step.
const MAX_RETRIES: u32 = 10;
const SPLICED_VALUE: &str = "a value cannot be put into shell text, where it could be run: give it \
                             in `env` and write \"$NAME\", or write the command as a list of \
                             arguments";

/// Returns the first mistake in `template`.
pub(super) fn check_template(template: &Template) -> Result<(), TemplateError> {
    if !(1..=MAX_STEPS).contains(&template.steps.len()) {
        return Err(Key::top("steps").error(format!("a workflow must have 1 to {MAX_STEPS} steps")));
    }
    check_inputs(template)?;

    // The scope of a step's texts follows from the links, so all links are checked first.
    for (index, step) in template.steps.iter().enumerate() {
        check_links(template, index)?;
        check_settings(step, &Key::step(index))?;
    }
    for index in 0..template.steps.len() {
        check_texts(template, index)?;
    }

    Scope::at_start(template).check_text(&Key::top("title"), template.title.as_deref())?;
    if template.from.as_deref().is_some_and(has_tags) {
        return Err(Key::top("from").error("from must name a commit, and cannot contain {{ }}"));
    }
    let at_end = Scope::at_end(template);
    at_end.check_text(&Key::top("request"), template.request.as_deref())?;
    if let Some(output) = &template.output {
        at_end.check_value(&Key::top("output"), output)?;
    }
    at_end.check_table(&Key::top("details"), &template.details)
}

fn check_inputs(template: &Template) -> Result<(), TemplateError> {
    for (name, input) in &template.inputs {
        let key = Key::top("inputs").child(name);
        if let Some(kind) = &input.kind
            && let Err(message) = kind.parse::<InputKind>()
        {
            return Err(key.child("type").error(message));
        }
        if let Some(pattern) = &input.pattern
            && let Err(error) = regex::Regex::new(pattern)
        {
            return Err(key.child("pattern").error(error.to_string()));
        }
        if let Some(default) = &input.default
            && let Err(reason) = input.convert(default)
        {
            return Err(key.child("default").error(format!("the default {reason}")));
        }
    }

    for name in &template.one_of {
        if !template.inputs.contains_key(name) {
            return Err(Key::top("one_of").error(format!("there is no input {name:?}")));
        }
    }
    Ok(())
}

/// Checks that the id of the step at `index` is unique, and the steps that it refers to.
fn check_links(template: &Template, index: usize) -> Result<(), TemplateError> {
    let step = &template.steps[index];
    let key = Key::step(index);
    if template.index_of(&step.id) != Some(index) {
        let message = format!("two steps have the id {:?}", step.id);
        return Err(key.child("id").error(message));
    }

    for id in step.needs.iter().flatten() {
        let message = match template.index_of(id) {
            None => format!("there is no step {id:?}"),
            Some(need) if need >= index => {
                format!("a step can need only earlier steps: move {id} above this step")
            }
            Some(need) if template.is_recovery(need) => {
                format!("{id} runs only when a step fails, so no step can need it")
            }
            Some(_) => continue,
        };
        return Err(key.child("needs").error(message));
    }

    if let Some(id) = &step.on_failure.recover {
        let key = key.child("recover");
        let Some(recovery) = template.step(id) else {
            return Err(key.error(format!("there is no step {id:?}")));
        };
        if recovery.on_failure.recover.is_some()
            || recovery.needs.is_some()
            || recovery.for_each.is_some()
        {
            return Err(key.error(format!(
                "{id} is a recovery step, so it cannot have recover, needs or for_each"
            )));
        }
    }
    Ok(())
}

/// Checks the settings of a step that are used as they are written.
fn check_settings(step: &Step, key: &Key) -> Result<(), TemplateError> {
    let reject = |name: &str, message: &str| Err(key.child(name).error(message));

    if step.timeout() == Some(0) {
        return reject("timeout", "the timeout must be 1 or more seconds");
    }
    match &step.action {
        Action::Commit { .. } if step.for_each.is_some() => {
            return reject("for_each", "a commit cannot be made for each item");
        }
        Action::Agent(agent) if agent.max_steps == Some(0) => {
            return reject("max_steps", "max_steps must be 1 or more");
        }
        Action::Workflow(nested) if has_tags(&nested.name) => {
            return reject("workflow", "a workflow's name cannot contain {{ }}");
        }
        _ => {}
    }
    if step.otherwise.is_some() && step.expect.is_none() {
        return reject(
            "otherwise",
            "otherwise is allowed only together with expect",
        );
    }
    if let Some(each) = &step.for_each
        && each.until.is_some()
        && each.after.is_some()
    {
        return reject(
            "after",
            "with until the items run in their order, so remove after",
        );
    }
    // These tools would avoid the checks that keep values out of shell text.
    if matches!(step.tool_name(), Some("bash" | "call_tool")) {
        return reject(
            "tool",
            "a step cannot call this tool; write a command as `run`",
        );
    }
    if step.on_failure.retries > MAX_RETRIES {
        return reject("retries", &format!("retries can be up to {MAX_RETRIES}"));
    }
    if let Some(schema) = step.schema()
        && let Err(error) = jsonschema::validator_for(schema)
    {
        return reject("schema", &format!("this is not a JSON schema: {error}"));
    }
    Ok(())
}

/// Checks the texts and expressions of the step at `index`. The scope grows in the order in which
/// a run evaluates them.
fn check_texts(template: &Template, index: usize) -> Result<(), TemplateError> {
    let step = &template.steps[index];
    let key = Key::step(index);
    let mut scope = Scope::of_step(template, index);

    scope.check_expression(&key.child("when"), step.when.as_deref())?;
    if let Some(each) = &step.for_each {
        scope.check_expression(&key.child("for_each"), Some(&each.list))?;
        scope
            .with("output")
            .check_expression(&key.child("until"), each.until.as_deref())?;
        scope.define("item");
        scope.define("index");
        scope.check_expression(&key.child("key"), each.key.as_deref())?;
        scope.check_expression(&key.child("after"), each.after.as_deref())?;
    }

    // A task gets its title when it is created. For most steps that is at the start of the run.
    let is_created_later = step.for_each.is_some() || template.is_recovery(index);
    let at_start = Scope::at_start(template);
    let title_scope = if is_created_later { &scope } else { &at_start };
    title_scope.check_text(&key.child("title"), step.title.as_deref())?;

    if step
        .for_each
        .as_ref()
        .is_some_and(|each| each.after.is_some() || each.until.is_some())
    {
        scope.define("earlier");
    }
    check_action(template, &step.action, &scope, &key)?;

    scope.define("output");
    if let Some(wait) = step.wait() {
        wait.check(step, &scope, &key)?;
    }
    scope.check_text(&key.child("otherwise"), step.otherwise.as_deref())?;
    scope.check_expression(&key.child("expect"), step.expect.as_deref())
}

fn check_action(
    template: &Template,
    action: &Action,
    scope: &Scope,
    key: &Key,
) -> Result<(), TemplateError> {
    match action {
        Action::Agent(agent) => {
            scope.check_text(&key.child("agent"), Some(&agent.prompt))?;
            scope.check_text(&key.child("read"), agent.read.as_deref())
        }
        Action::Call(call) => check_call(template, call, scope, key),
        Action::Gate(gate) => {
            scope.check_text(&key.child("gate"), Some(&gate.question))?;
            scope
                .with("passed")
                .check_expression(&key.child("unless"), gate.unless.as_deref())?;
            scope.check_text(&key.child("consequence"), gate.consequence.as_deref())
        }
        Action::Workflow(nested) => {
            scope.check_text(&key.child("from"), nested.from.as_deref())?;
            scope.check_table(&key.child("inputs"), &nested.inputs)
        }
        Action::Commit { message } => scope.check_text(&key.child("commit"), Some(message)),
        Action::Merge { commit } => scope.check_text(&key.child("merge"), Some(commit)),
        Action::Builtin(builtin) => scope.check_table(&key.child("arguments"), &builtin.arguments),
        Action::Value(value) => scope.check_value(&key.child("value"), value),
    }
}

fn check_call(
    template: &Template,
    call: &CallStep,
    scope: &Scope,
    key: &Key,
) -> Result<(), TemplateError> {
    match &call.target {
        CallTarget::Command(command) => {
            scope.check_text(&key.child("stdin"), command.stdin.as_deref())?;
            let key = key.child("run");
            check_command_line(template, &command.line, scope, &key)?;
            check_evaluation(call, &command.line.shell_text(), &key)?;
        }
        CallTarget::Tool(tool) => {
            scope.check_text(&key.child("tool"), Some(&tool.name))?;
            scope.check_table(&key.child("arguments"), &tool.arguments)?;
        }
    }
    scope.check_text(&key.child("consequence"), call.consequence.as_deref())?;
    scope.check_expression(&key.child("approved_if"), call.approved_if.as_deref())?;

    if let Some(done_if) = &call.done_if {
        let key = key.child("done_if");
        if injection::splices_a_value(done_if) {
            return Err(key.error(SPLICED_VALUE));
        }
        check_evaluation(call, done_if, &key)?;
    }

    for (name, source) in &call.env {
        let key = key.child("env").child(name);
        check_variable(name, source, &key)?;
        scope.check_text(&key, Some(source))?;
    }
    Ok(())
}

fn check_command_line(
    template: &Template,
    line: &CommandLine,
    scope: &Scope,
    key: &Key,
) -> Result<(), TemplateError> {
    match line {
        CommandLine::Shell(text) if is_command_input(template, text) => Ok(()),
        CommandLine::Shell(text) if text.trim().is_empty() => {
            Err(key.error("the command is empty"))
        }
        CommandLine::Shell(text) if injection::splices_a_value(text) => {
            Err(key.error(SPLICED_VALUE))
        }
        CommandLine::Shell(_) => Ok(()),
        CommandLine::Words(words) if words.is_empty() => Err(key.error("the command is empty")),
        CommandLine::Words(words) if words.len() > MAX_WORDS => Err(key.error(format!(
            "a list may have up to {MAX_WORDS} words: write a longer command as shell text"
        ))),
        CommandLine::Words(words) if injection::runs_a_value(words) => Err(key.error(
            "a value cannot be a program or its text: give it as a further argument, or in `env`",
        )),
        CommandLine::Words(words) => {
            for word in words.iter().filter(|word| has_tags(word)) {
                scope.check_text(key, Some(word))?;
            }
            Ok(())
        }
    }
}

/// Checks that `shell_text` does not run any of the values that `call` passes to it.
fn check_evaluation(call: &CallStep, shell_text: &str, key: &Key) -> Result<(), TemplateError> {
    if injection::evaluates_a_value(call, shell_text) {
        let message = "a value cannot be a program or its text, and this command would run one";
        return Err(key.error(message));
    }
    Ok(())
}

/// Checks that a step may set the environment variable `name` to the template `source`.
fn check_variable(name: &str, source: &str, key: &Key) -> Result<(), TemplateError> {
    let is_identifier = !name.is_empty()
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_identifier || name.starts_with("AGENTD_") {
        return Err(key.error(format!(
            "{name:?} cannot be a variable: use letters, digits and _, and do not start with \
             AGENTD_"
        )));
    }
    if injection::is_executed_variable(name, source) {
        return Err(key.error(format!("a value in {name} would be run as code")));
    }
    Ok(())
}

/// Whether `text` is one of the template's inputs of type `command`, and nothing else.
fn is_command_input(template: &Template, text: &str) -> bool {
    let input = sole_input(text).and_then(|name| template.inputs.get(name));
    input.is_some_and(|input| input.kind() == InputKind::Command)
}

/// Checks the inputs that `step`, at `key` in the template `outer`, passes to the template `inner`.
pub(super) fn check_nested_inputs(
    outer: &Template,
    step: &NestedStep,
    inner: &Template,
    key: &Key,
) -> Result<(), TemplateError> {
    let key = key.child("inputs");
    for (name, value) in &step.inputs {
        let key = key.child(name);
        let Some(input) = inner.inputs.get(name) else {
            return Err(key.error(format!("that workflow has no input {name:?}")));
        };
        if has_tags(&value.to_string()) {
            check_computed_input(outer, inner, name, input, value)
                .map_err(|message| key.error(message))?;
        } else if let Err(reason) = input.convert(value) {
            return Err(key.error(format!("the input {name} {reason}")));
        }
    }

    for (name, input) in &inner.inputs {
        if input.fallback().is_none() && !step.inputs.contains_key(name) {
            return Err(key.error(format!("that workflow requires the input {name}")));
        }
    }
    Ok(())
}

/// Checks a `value` with tags that `outer` passes to an input of `inner`. An input that decides
/// what `inner` runs may come only from the user, through an input of `outer`.
fn check_computed_input(
    outer: &Template,
    inner: &Template,
    name: &str,
    input: &Input,
    value: &Value,
) -> Result<(), String> {
    let text = value.as_str().unwrap_or_default();
    if input.kind() == InputKind::Command && !is_command_input(outer, text) {
        return Err(format!(
            "{name} is run as a command, so give it plain text or an input of type command"
        ));
    }

    let reference = format!("inputs.{name}");
    let mut tool_names = inner.steps.iter().filter_map(Step::tool_name);
    if tool_names.any(|tool| tool.contains(&reference)) && sole_input(text).is_none() {
        return Err(format!(
            "{name} names the tool to call, so give it plain text or an input"
        ));
    }
    Ok(())
}
