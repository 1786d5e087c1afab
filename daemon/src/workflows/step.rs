//! One step of a template. Each kind of step carries only the settings that apply to that kind.
//!
//! The texts in these types are still templates: `Variables` fills them in when the step runs.

use agentd_protocol::task::TaskKind;
use serde_json::{Map, Value};

use super::builtin::BuiltinStep;
use super::call::{CallStep, CallTarget};
use super::wait::Wait;

/// A step of a workflow, with the settings that all kinds of step share.
#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) id: String,
    pub(crate) title: Option<String>,
    /// The ids of the steps that must finish first. `None` means the previous step.
    pub(super) needs: Option<Vec<String>>,
    /// An expression. The step is skipped if the expression is false.
    pub(crate) when: Option<String>,
    pub(crate) for_each: Option<ForEach>,
    /// An expression over the step's output. The step fails if the expression is false.
    pub(crate) expect: Option<String>,
    /// The text that says why the step has failed, if `expect` does not hold.
    pub(crate) otherwise: Option<String>,
    pub(crate) on_failure: FailurePolicy,
    pub(crate) action: Action,
}

/// Repeats a step for each item of a list. All fields are expressions.
#[derive(Debug)]
pub(crate) struct ForEach {
    pub(crate) list: String,
    /// The name by which other items refer to an item. The default is the item itself.
    pub(crate) key: Option<String>,
    /// The key or keys of the items that an item must wait for.
    pub(crate) after: Option<String>,
    /// If set, the items run one after another, and none follows the one whose output meets it.
    pub(crate) until: Option<String>,
}

/// What happens when a step fails.
#[derive(Debug)]
pub(crate) struct FailurePolicy {
    /// How many times the step is tried again.
    pub(crate) retries: u32,
    /// The id of a step that runs before each retry, to fix the cause of the failure.
    pub(crate) recover: Option<String>,
    /// Whether the run continues after the last try has failed.
    pub(crate) continues: bool,
}

/// What a step does.
#[derive(Debug)]
pub(crate) enum Action {
    Agent(AgentStep),
    Call(CallStep),
    Gate(GateStep),
    Workflow(NestedStep),
    Builtin(BuiltinStep),
    /// Turns the run's changes into one commit with this message.
    Commit {
        message: String,
    },
    /// Brings in the changes of this commit, and has an agent resolve their conflicts.
    Merge {
        commit: String,
    },
    /// Computes a value for later steps.
    Value(Value),
}

/// A step in which an agent works on a prompt.
#[derive(Debug)]
pub(crate) struct AgentStep {
    pub(crate) prompt: String,
    /// A text that the agent must read whole, in parts if need be.
    pub(crate) read: Option<String>,
    /// Whether it must read the run's diff in the same way.
    pub(crate) reads_changes: bool,
    pub(crate) model: Option<String>,
    /// The only tools that the agent may use. `None` means the built-in tools.
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) max_steps: Option<u32>,
    /// The budget for the context that is sent with the prompt.
    pub(crate) context_tokens: Option<usize>,
    /// Whether the project's checks must pass before the step's work lands.
    pub(crate) validate: bool,
    /// The JSON schema that the agent's answer must match.
    pub(crate) schema: Option<Value>,
    /// The time limit in seconds. `None` means the run's limit.
    pub(crate) timeout: Option<u64>,
    /// Whether the files that the agent changed are committed to the run's branch.
    pub(crate) keep_changes: bool,
}

/// A step that waits for a human's approval.
#[derive(Debug)]
pub(crate) struct GateStep {
    pub(crate) question: String,
    /// An expression that can use the outcome of the checks. Nobody is asked if it is true.
    pub(crate) unless: Option<String>,
    /// Tells the human what an approval leads to.
    pub(crate) consequence: Option<String>,
}

/// A step that runs another workflow.
#[derive(Clone, Debug)]
pub(crate) struct NestedStep {
    pub(crate) name: String,
    pub(crate) inputs: Map<String, Value>,
    /// The commit that the nested run starts from. `None` means the step's own starting commit.
    pub(crate) from: Option<String>,
}

impl Step {
    pub(crate) fn kind(&self) -> TaskKind {
        match &self.action {
            Action::Agent(_) | Action::Merge { .. } => TaskKind::Agent,
            Action::Call(call) => match call.target {
                CallTarget::Command(_) => TaskKind::Command,
                CallTarget::Tool(_) => TaskKind::Tool,
            },
            Action::Gate(_) => TaskKind::Gate,
            Action::Workflow(_) => TaskKind::Workflow,
            Action::Commit { .. } => TaskKind::Commit,
            Action::Value(_) => TaskKind::Value,
            Action::Builtin(_) => TaskKind::Builtin,
        }
    }

    /// Returns the agent's settings, if an agent does this step.
    pub(crate) fn agent(&self) -> Option<&AgentStep> {
        match &self.action {
            Action::Agent(agent) => Some(agent),
            _ => None,
        }
    }

    /// Returns what the step waits for, if it repeats its call until something has happened.
    pub(crate) fn wait(&self) -> Option<&Wait> {
        match &self.action {
            Action::Call(call) => call.wait.as_ref(),
            Action::Builtin(builtin) => builtin.wait.as_ref(),
            _ => None,
        }
    }

    /// Returns the name of the tool, if this step calls a tool.
    pub(super) fn tool_name(&self) -> Option<&str> {
        match &self.action {
            Action::Call(CallStep {
                target: CallTarget::Tool(tool),
                ..
            }) => Some(&tool.name),
            _ => None,
        }
    }

    /// Whether the step works on files in a worktree.
    pub(crate) fn has_worktree(&self) -> bool {
        match &self.action {
            Action::Agent(_) | Action::Merge { .. } => true,
            Action::Call(call) => call.has_worktree,
            _ => false,
        }
    }

    /// Whether the step is a command that tests the run's work.
    pub(crate) fn is_check(&self) -> bool {
        matches!(
            &self.action,
            Action::Call(CallStep { target: CallTarget::Command(command), .. }) if command.is_check
        )
    }

    /// Whether the files that the step changes in its worktree are committed to the run's branch.
    pub(crate) fn keeps_changes(&self) -> bool {
        match &self.action {
            Action::Agent(agent) => agent.keep_changes,
            Action::Call(call) => call.keep_changes,
            _ => true,
        }
    }

    /// Returns the JSON schema that the step's output must match.
    pub(crate) fn schema(&self) -> Option<&Value> {
        match &self.action {
            Action::Agent(agent) => agent.schema.as_ref(),
            Action::Call(call) => call.schema.as_ref(),
            _ => None,
        }
    }

    /// Returns the step's own time limit, in seconds.
    pub(crate) fn timeout(&self) -> Option<u64> {
        match &self.action {
            Action::Agent(agent) => agent.timeout,
            Action::Call(call) => call.timeout,
            _ => None,
        }
    }

    /// Whether the step waits for a human, as far as that is known before values are filled in.
    pub(super) fn is_gated(&self) -> bool {
        match &self.action {
            Action::Gate(_) => true,
            Action::Call(call) => call.written_rights().needs_approval,
            _ => false,
        }
    }
}
