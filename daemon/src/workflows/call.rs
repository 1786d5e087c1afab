//! A step that runs a command or calls a tool, with no model involved. This module fills in the
//! step's values, and decides whether the call needs approval and whether it leaves the sandbox.

use std::collections::BTreeMap;

use agentd_policy::Reach;
use agentd_protocol::Env;
use agentd_text::headline;
use serde_json::{Map, Value};

use super::command::{Command, fill_variable};
use super::language::Variables;
use super::wait::Wait;

/// A `run` or `tool` step as the template has it.
#[derive(Debug)]
pub(crate) struct CallStep {
    pub(crate) target: CallTarget,
    /// The JSON schema that the call's output must match.
    pub(crate) schema: Option<Value>,
    /// The time limit in seconds. `None` means the run's limit.
    pub(crate) timeout: Option<u64>,
    /// Whether the files that the call changed are committed to the run's branch.
    pub(crate) keep_changes: bool,
    /// Tells the human who is asked for approval what the call leads to.
    pub(crate) consequence: Option<String>,
    /// A shell command that exits with 0 if an earlier try took effect, and with 1 if none did.
    pub(crate) done_if: Option<String>,
    pub(crate) wait: Option<Wait>,
    pub(super) has_worktree: bool,
    /// Environment variables for the command and for `done_if`. Their values are templates.
    pub(super) env: BTreeMap<String, String>,
    /// Overrides the decision whether the call needs approval.
    pub(super) approve: Option<bool>,
    /// An expression. If it is true, the user has given the approval in advance.
    pub(crate) approved_if: Option<String>,
}

#[derive(Debug)]
pub(crate) enum CallTarget {
    Command(Command),
    Tool(ToolCall),
}

/// A tool's name and arguments, both of which may contain template tags.
#[derive(Debug)]
pub(crate) struct ToolCall {
    pub(super) name: String,
    pub(super) arguments: Map<String, Value>,
}

/// A call with its values filled in, ready to be approved and run.
pub(crate) struct FilledCall {
    pub(crate) invocation: Invocation,
    /// Environment variables for the command and for `done_if`.
    pub(crate) variables: Env,
    pub(crate) needs_approval: bool,
    /// Whether the call runs outside the sandbox, which would hide the user's credentials.
    pub(crate) unconfined: bool,
    /// Whether the command tests the run's work.
    pub(crate) is_check: bool,
    /// The call as it is shown for approval. Stored approvals hold a digest of this text, so a
    /// change to its wording makes open runs ask again.
    pub(crate) description: String,
}

/// What a [`FilledCall`] runs.
pub(crate) enum Invocation {
    /// Shell text, which reads its values from the call's variables.
    Command(String),
    Tool {
        name: String,
        arguments: Value,
    },
}

/// The conditions under which a call runs. The fields mean the same as in [`FilledCall`].
#[derive(Debug, PartialEq)]
pub(super) struct Rights {
    pub(super) needs_approval: bool,
    pub(super) unconfined: bool,
}

impl CallStep {
    /// Fills in the step's values. The error is the reason for which the step fails.
    pub(crate) fn fill(&self, variables: &Variables) -> Result<FilledCall, String> {
        let mut filled = match &self.target {
            CallTarget::Command(command) => self.fill_command(command, variables)?,
            CallTarget::Tool(tool) => self.fill_tool(tool, variables)?,
        };
        if self.wait.is_some() {
            filled.description += "\nThis is repeated until what the step waits for has happened.";
        }
        Ok(filled)
    }

    fn fill_command(&self, command: &Command, variables: &Variables) -> Result<FilledCall, String> {
        let filled = command.fill(self.fill_env(variables)?, variables)?;
        let rights = self.rights(&filled.text_for_policy);
        let heading = if rights.unconfined {
            "Runs outside the sandbox, with your credentials"
        } else {
            "Runs this"
        };
        Ok(FilledCall {
            invocation: Invocation::Command(filled.script),
            variables: filled.env,
            needs_approval: rights.needs_approval,
            unconfined: rights.unconfined,
            is_check: command.is_check,
            description: format!("{heading}:\n{}", indented(&filled.description)),
        })
    }

    fn fill_tool(&self, tool: &ToolCall, variables: &Variables) -> Result<FilledCall, String> {
        let name = variables.text(&tool.name)?;
        // A value that could name `bash` would turn the arguments into a command.
        if name != tool.name && !name.starts_with("mcp__") {
            return Err(format!(
                "a value can name only an MCP tool, and not {:?}",
                headline(&name, 80)
            ));
        }
        let arguments = Value::from(variables.table(&tool.arguments)?);
        let pretty_arguments = format!("{arguments:#}");
        let description = format!("Calls {name} with:\n{}", indented(&pretty_arguments));

        let rights = self.written_rights();
        Ok(FilledCall {
            invocation: Invocation::Tool { name, arguments },
            variables: self.fill_env(variables)?,
            needs_approval: rights.needs_approval,
            unconfined: rights.unconfined,
            is_check: false,
            description,
        })
    }

    fn fill_env(&self, variables: &Variables) -> Result<Env, String> {
        let mut env = Env::new();
        for (name, source) in &self.env {
            env.insert(name.clone(), fill_variable(name, source, variables)?);
        }
        Ok(env)
    }

    /// Returns the call's rights as far as the template shows them, without any values.
    pub(super) fn written_rights(&self) -> Rights {
        match &self.target {
            CallTarget::Command(command) => self.rights(&command.line.shell_text()),
            CallTarget::Tool(_) => self.rights(""),
        }
    }

    /// Decides the rights of a call that runs `shell_text`. Unless the template says otherwise,
    /// anything that may send data off the machine needs approval.
    fn rights(&self, shell_text: &str) -> Rights {
        let done_if = self.done_if.as_deref().unwrap_or_default();
        let reach = agentd_policy::reach(shell_text).max(agentd_policy::reach(done_if));
        let uses_account = reach == Reach::Account;
        // A check that installs its packages uses the network, but publishes nothing.
        let may_publish = reach == Reach::Network && !self.target.is_check();

        let (sandbox, is_remote_tool) = match &self.target {
            CallTarget::Command(command) => (command.sandbox, false),
            CallTarget::Tool(tool) => (None, tool.may_be_remote()),
        };
        let may_leave_machine =
            uses_account || may_publish || is_remote_tool || sandbox == Some(false);
        let needs_approval = self.approve.unwrap_or(may_leave_machine);

        let needs_credentials = needs_approval && (uses_account || self.approve.is_some());
        Rights {
            needs_approval,
            unconfined: sandbox.map_or(needs_credentials, |sandbox| !sandbox),
        }
    }
}

impl CallTarget {
    pub(super) fn is_check(&self) -> bool {
        matches!(self, Self::Command(command) if command.is_check)
    }
}

impl ToolCall {
    /// Whether the tool may reach another machine. A name that a value fills in is an MCP tool's.
    fn may_be_remote(&self) -> bool {
        self.name.starts_with("mcp__") || self.name.starts_with("web_") || self.name.contains('{')
    }
}

impl FilledCall {
    /// Tells this call from any other, if it needs approval.
    pub(crate) fn digest(&self) -> Option<String> {
        self.needs_approval
            .then(|| agentd_core::blob_name(self.description.as_bytes()))
    }

    /// Whether `text` occurs in the command or its values, or in the tool's arguments.
    pub(crate) fn mentions(&self, text: &str) -> bool {
        match &self.invocation {
            Invocation::Command(script) => {
                script.contains(text) || self.variables.values().any(|value| value.contains(text))
            }
            Invocation::Tool { arguments, .. } => json_mentions(arguments, text),
        }
    }
}

fn json_mentions(json: &Value, text: &str) -> bool {
    match json {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| json_mentions(item, text)),
        Value::Object(table) => table
            .iter()
            .any(|(key, value)| key.contains(text) || json_mentions(value, text)),
        scalar => scalar.to_string().contains(text),
    }
}

/// Indents each line of `text`, so that no line of a value can pose as part of a gate's own text.
pub(crate) fn indented(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("    {line}")).collect();
    lines.join("\n")
}
