//! The TOML format of a template, and its conversion to a [`Template`].
//!
//! In the file a step is one flat table, and the presence of a key such as `agent` or `run` decides
//! its kind. The conversion moves each key into the [`Step`] that uses it, so a key that is left
//! over does not apply to that kind of step. Rules that the types can express are enforced here,
//! and all others in `check`.

use std::collections::BTreeMap;

use agentd_protocol::external::{OWN_AGENT, as_model};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::builtin::{Builtin, BuiltinStep};
use super::call::{CallStep, CallTarget, ToolCall};
use super::command::{Command, CommandLine};
use super::error::{Key, TemplateError};
use super::inputs::Input;
use super::step::{Action, AgentStep, FailurePolicy, ForEach, GateStep, NestedStep, Step};
use super::template::Template;
use super::wait::Wait;

/// The number of retries of a step that asks for retries and names no number.
const DEFAULT_RETRIES: u32 = 2;
/// The maximum length of a step's id or an input's name, in bytes.
const MAX_ID_BYTES: usize = 40;

/// Parses the text of a template. Runs store their templates as text, so this function must keep
/// accepting every template that an earlier release accepted.
pub(super) fn parse(text: &str) -> Result<Template, TemplateError> {
    let raw: RawTemplate = agentd_config::parse_toml(text)?;

    for name in raw.inputs.keys() {
        check_id(&Key::top("inputs").child(name), name, "an input's name")?;
    }
    let mut steps = Vec::new();
    for (index, step) in raw.steps.into_iter().enumerate() {
        steps.push(step.into_step(&Key::step(index))?);
    }

    Ok(Template {
        description: raw.description,
        title: raw.title,
        request: raw.request,
        from: raw.from,
        output: raw.output,
        details: raw.details,
        one_of: raw.one_of,
        inputs: raw.inputs,
        steps,
        source: text.to_owned(),
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawTemplate {
    #[serde(default)]
    description: String,
    title: Option<String>,
    request: Option<String>,
    from: Option<String>,
    output: Option<Value>,
    #[serde(default)]
    details: Map<String, Value>,
    #[serde(default)]
    one_of: Vec<String>,
    #[serde(default)]
    inputs: BTreeMap<String, Input>,
    steps: Vec<RawStep>,
}

/// A `[[steps]]` table. `#[serde(flatten)]` cannot split this struct, because it would lose the
/// line numbers of errors and the rejection of unknown keys.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default, expecting = "a table of a step's keys")]
struct RawStep {
    // Any step may have these keys.
    id: String,
    title: Option<String>,
    needs: Option<Vec<String>>,
    when: Option<String>,
    for_each: Option<String>,
    key: Option<String>,
    after: Option<String>,
    until: Option<String>,
    expect: Option<String>,
    otherwise: Option<String>,
    on_failure: Option<OnFailure>,
    retries: Option<u32>,
    recover: Option<String>,

    // A step has exactly one of these keys, which decides its kind.
    agent: Option<String>,
    run: Option<CommandLine>,
    tool: Option<String>,
    gate: Option<String>,
    workflow: Option<String>,
    commit: Option<String>,
    merge: Option<String>,
    value: Option<Value>,
    builtin: Option<Builtin>,

    // These keys apply to some kinds only.
    /// With this, `agent` is the name of the agent, and not its prompt.
    prompt: Option<String>,
    read: Option<String>,
    read_changes: Option<bool>,
    model: Option<String>,
    tools: Option<Vec<String>>,
    max_steps: Option<u32>,
    context_tokens: Option<usize>,
    validate: Option<bool>,
    schema: Option<Value>,
    timeout: Option<u64>,
    keep_changes: Option<bool>,
    worktree: Option<bool>,
    env: Option<BTreeMap<String, String>>,
    stdin: Option<String>,
    check: Option<bool>,
    sandbox: Option<bool>,
    arguments: Option<Map<String, Value>>,
    approve: Option<bool>,
    approved_if: Option<String>,
    consequence: Option<String>,
    done_if: Option<String>,
    wait: Option<Wait>,
    unless: Option<String>,
    inputs: Option<Map<String, Value>>,
    from: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnFailure {
    Stop,
    Continue,
    Retry,
    Recover,
}

impl RawStep {
    fn into_step(mut self, key: &Key) -> Result<Step, TemplateError> {
        check_id(&key.child("id"), &self.id, "each step needs an id, which")?;

        self.resolve_named_agent(key)?;

        let Ok([action]) = <[Action; 1]>::try_from(self.take_actions()) else {
            return Err(key.error(format!(
                "step {} must have exactly one of: agent, run, tool, gate, workflow, commit, merge, \
                 value, builtin",
                self.id
            )));
        };
        let leftover = self.leftover_key();
        let on_failure = self.take_failure_policy(key)?;
        let for_each = self.take_for_each(key)?;

        let step = Step {
            id: self.id,
            title: self.title,
            needs: self.needs,
            when: self.when,
            for_each,
            expect: self.expect,
            otherwise: self.otherwise,
            on_failure,
            action,
        };
        if let Some(name) = leftover {
            let message = format!("{name} has no meaning for a {} step", step.kind());
            return Err(key.child(name).error(message));
        }
        Ok(step)
    }

    /// Turns a step that names its agent into the usual form, where `model` says who does the work.
    fn resolve_named_agent(&mut self, key: &Key) -> Result<(), TemplateError> {
        let Some(prompt) = self.prompt.take() else {
            return Ok(());
        };
        let Some(name) = self.agent.replace(prompt) else {
            let message = "prompt needs agent, with the name of an external agent or agentd";
            return Err(key.child("prompt").error(message));
        };
        match &self.model {
            None => self.model = Some(as_model(&name)),
            Some(_) if name == OWN_AGENT => {}
            Some(_) => {
                let message = format!("the agent {name} chooses its model in its own settings");
                return Err(key.child("model").error(message));
            }
        }
        Ok(())
    }

    /// Takes an action for each key that decides a step's kind. A valid step has exactly one.
    fn take_actions(&mut self) -> Vec<Action> {
        let mut actions = Vec::new();
        if let Some(prompt) = self.agent.take() {
            actions.push(Action::Agent(self.take_agent(prompt)));
        }
        if let Some(line) = self.run.take() {
            let target = CallTarget::Command(Command {
                line,
                stdin: self.stdin.take(),
                is_check: self.check.take().unwrap_or(false),
                sandbox: self.sandbox.take(),
            });
            actions.push(Action::Call(self.take_call(target)));
        }
        if let Some(name) = self.tool.take() {
            let arguments = self.arguments.take().unwrap_or_default();
            let target = CallTarget::Tool(ToolCall { name, arguments });
            actions.push(Action::Call(self.take_call(target)));
        }
        if let Some(question) = self.gate.take() {
            actions.push(Action::Gate(GateStep {
                question,
                unless: self.unless.take(),
                consequence: self.consequence.take(),
            }));
        }
        if let Some(name) = self.workflow.take() {
            actions.push(Action::Workflow(NestedStep {
                name,
                inputs: self.inputs.take().unwrap_or_default(),
                from: self.from.take(),
            }));
        }
        if let Some(message) = self.commit.take() {
            actions.push(Action::Commit { message });
        }
        if let Some(commit) = self.merge.take() {
            actions.push(Action::Merge { commit });
        }
        if let Some(name) = self.builtin.take() {
            let arguments = self.arguments.take().unwrap_or_default();
            let wait = self.wait.take();
            actions.push(Action::Builtin(BuiltinStep {
                name,
                arguments,
                wait,
            }));
        }
        if let Some(value) = self.value.take() {
            actions.push(Action::Value(value));
        }
        actions
    }

    fn take_agent(&mut self, prompt: String) -> AgentStep {
        AgentStep {
            prompt,
            read: self.read.take(),
            reads_changes: self.read_changes.take().unwrap_or(false),
            model: self.model.take(),
            tools: self.tools.take(),
            max_steps: self.max_steps.take(),
            context_tokens: self.context_tokens.take(),
            validate: self.validate.take().unwrap_or(false),
            schema: self.schema.take(),
            timeout: self.timeout.take(),
            keep_changes: self.keep_changes.take().unwrap_or(true),
        }
    }

    fn take_call(&mut self, target: CallTarget) -> CallStep {
        CallStep {
            schema: self.schema.take(),
            timeout: self.timeout.take(),
            // The files that a check leaves behind, such as reports, are not part of the work.
            keep_changes: self.keep_changes.take().unwrap_or(!target.is_check()),
            consequence: self.consequence.take(),
            done_if: self.done_if.take(),
            has_worktree: self.worktree.take().unwrap_or(self.wait.is_none()),
            wait: self.wait.take(),
            env: self.env.take().unwrap_or_default(),
            approve: self.approve.take(),
            approved_if: self.approved_if.take(),
            target,
        }
    }

    /// Returns the first key that is specific to some kinds of step and that no action has taken.
    fn leftover_key(&self) -> Option<&'static str> {
        let keys = [
            ("read", self.read.is_some()),
            ("read_changes", self.read_changes.is_some()),
            ("model", self.model.is_some()),
            ("tools", self.tools.is_some()),
            ("max_steps", self.max_steps.is_some()),
            ("context_tokens", self.context_tokens.is_some()),
            ("validate", self.validate.is_some()),
            ("schema", self.schema.is_some()),
            ("timeout", self.timeout.is_some()),
            ("keep_changes", self.keep_changes.is_some()),
            ("worktree", self.worktree.is_some()),
            ("env", self.env.is_some()),
            ("stdin", self.stdin.is_some()),
            ("check", self.check.is_some()),
            ("sandbox", self.sandbox.is_some()),
            ("arguments", self.arguments.is_some()),
            ("approve", self.approve.is_some()),
            ("approved_if", self.approved_if.is_some()),
            ("consequence", self.consequence.is_some()),
            ("done_if", self.done_if.is_some()),
            ("wait", self.wait.is_some()),
            ("unless", self.unless.is_some()),
            ("inputs", self.inputs.is_some()),
            ("from", self.from.is_some()),
        ];
        keys.into_iter()
            .find_map(|(name, is_left)| is_left.then_some(name))
    }

    fn take_failure_policy(&mut self, key: &Key) -> Result<FailurePolicy, TemplateError> {
        let key = key.child("on_failure");
        let recover = self.recover.take();
        match self.on_failure {
            Some(OnFailure::Recover) if recover.is_none() => {
                return Err(key.error("on_failure is \"recover\", so name a step in `recover`"));
            }
            Some(OnFailure::Stop) if recover.is_some() || self.retries.is_some() => {
                return Err(key.error("remove on_failure = \"stop\", or else retries and recover"));
            }
            _ => {}
        }

        let implies_retries = recover.is_some() || self.on_failure == Some(OnFailure::Retry);
        let default_retries = if implies_retries { DEFAULT_RETRIES } else { 0 };
        Ok(FailurePolicy {
            retries: self.retries.unwrap_or(default_retries),
            recover,
            continues: self.on_failure == Some(OnFailure::Continue),
        })
    }

    fn take_for_each(&mut self, key: &Key) -> Result<Option<ForEach>, TemplateError> {
        if let Some(list) = self.for_each.take() {
            return Ok(Some(ForEach {
                list,
                key: self.key.take(),
                after: self.after.take(),
                until: self.until.take(),
            }));
        }
        for (name, value) in [
            ("key", &self.key),
            ("after", &self.after),
            ("until", &self.until),
        ] {
            if value.is_some() {
                let message = format!("{name} is allowed only together with for_each");
                return Err(key.child(name).error(message));
            }
        }
        Ok(None)
    }
}

/// Checks that `id` can be part of a dotted name such as `steps.build.output`. The error message
/// starts with `subject`.
fn check_id(key: &Key, id: &str, subject: &str) -> Result<(), TemplateError> {
    let is_valid = id.len() <= MAX_ID_BYTES
        && id.starts_with(|c: char| c.is_ascii_alphabetic())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_valid {
        return Ok(());
    }
    Err(key.error(format!(
        "{subject} must be a letter and then letters, digits or _, up to {MAX_ID_BYTES} in all"
    )))
}
