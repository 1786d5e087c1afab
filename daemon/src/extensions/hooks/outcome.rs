//! Joins the answers of all hooks of one event into one outcome.

use agentd_protocol::hook::{HookEvent, HookFinished};
use agentd_protocol::session::PermissionMode;
use futures_util::future::join_all;
use serde_json::Value;

use super::answer::Answer;
use super::run::Run;
use super::{HookInput, replacement, tool_names};

/// What the hooks of one event say together. Known secrets are redacted from its texts.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct HookOutcome {
    /// Why the call, prompt or stop is refused, in sentences for the model and the user.
    pub(crate) blocked: Option<String>,
    pub(crate) permission: Option<HookPermission>,
    /// The arguments to run the tool with, under the names that the tool uses.
    pub(crate) updated_input: Option<Value>,
    /// What the model gets in place of the tool's output.
    pub(crate) updated_output: Option<String>,
    /// Texts that are added to the conversation for the model.
    pub(crate) context: Vec<String>,
    /// Why the turn is to end.
    pub(crate) stop: Option<String>,
}

/// What a hook decides about a call that it does not block. `Ask` wins over `Allow`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum HookPermission {
    Allow,
    Ask,
}

/// Runs hooks side by side, and then records and joins their answers in the order of the settings.
pub(super) async fn run_together(
    runs: Vec<Run>,
    input: &HookInput<'_>,
    mode: PermissionMode,
    record: &(dyn Fn(HookFinished) + Send + Sync),
) -> HookOutcome {
    let mut outcome = HookOutcome::default();
    let results = join_all(runs.iter().map(Run::execute)).await;
    for (run, (mut finished, mut answer)) in runs.iter().zip(results) {
        // To take the later of two replacements would bring back what the earlier one has removed.
        // So the later hook runs again, on what the earlier one has left.
        if answer.updated_output.is_some()
            && let Some(earlier) = &outcome.updated_output
        {
            record(finished);
            (finished, answer) = run.execute_on(earlier).await;
            if answer.failure.is_some() {
                answer.updated_output = Some(replacement::WITHHELD.to_owned());
            }
        }
        outcome.add(answer, &finished.command, input);
        record(finished);
    }
    if outcome.permission == Some(HookPermission::Ask) && mode == PermissionMode::DontAsk {
        let event = input.event();
        outcome.block(format!(
            "A {event} hook wants the user asked, and dontAsk mode does not ask."
        ));
    }
    outcome
}

/// Returns the word for what the hooks of an event guard, if they guard anything.
pub(super) fn guarded_thing(event: HookEvent) -> Option<&'static str> {
    match event {
        HookEvent::PreToolUse => Some("call"),
        HookEvent::UserPromptSubmit | HookEvent::UserPromptExpansion => Some("prompt"),
        _ => None,
    }
}

impl HookOutcome {
    /// Adds the answer of the hook that ran `command`.
    fn add(&mut self, answer: Answer, command: &str, input: &HookInput) {
        let event = input.event();
        let guarded = guarded_thing(event);
        if let (Some(failure), Some(thing)) = (answer.failure, guarded) {
            self.block(format!(
                "The {event} hook `{command}` broke, so the {thing} is blocked until the user \
                 fixes it: {failure}"
            ));
        }
        if let Some(reason) = answer.blocked {
            self.block(match guarded {
                Some(thing) => format!("A {event} hook denied the {thing}: {reason}"),
                None if event == HookEvent::PermissionRequest => {
                    format!("A {event} hook denied the call: {reason}")
                }
                None => format!("A {event} hook objects: {reason}"),
            });
        }

        if let (Some(changes), Some(call)) = (answer.updated_input, input.call()) {
            // Each hook's changes go on top of those of the hooks before it.
            let arguments = self.updated_input.as_ref().unwrap_or(call.arguments);
            match tool_names::apply_changes(call.tool, arguments, changes) {
                Ok(updated) => self.updated_input = Some(updated),
                Err(reason) => self.block(format!("A {event} hook changed the call, but {reason}")),
            }
        }

        if answer.updated_output.is_some() {
            self.updated_output = answer.updated_output;
        }
        self.permission = self.permission.max(answer.permission);
        if let Some(context) = answer.context {
            self.context.push(context);
        }
        if self.stop.is_none() {
            self.stop = answer.stop;
        }
    }

    /// Adds a line to the reasons for which the input is blocked.
    fn block(&mut self, reason: String) {
        self.blocked = Some(match self.blocked.take() {
            Some(earlier) => format!("{earlier}\n{reason}"),
            None => reason,
        });
    }
}
