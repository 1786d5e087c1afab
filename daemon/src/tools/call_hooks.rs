//! Runs the hooks that follow a call, and applies what they say to the call's result.

use agentd_core::ToolCall;
use agentd_protocol::tool::ToolStatus;

use super::Scope;
use super::files::APPLY_PATCH;
use super::record::Ending;
use crate::extensions::hooks::{HookInput, HookOutcome, Hooks, may_replace_output};

/// Runs the PostToolUse hooks, and for a call that failed also the PostToolUseFailure hooks.
pub(super) async fn after(call: &ToolCall, ending: &mut Ending, scope: &Scope, hooks: &Hooks) {
    let input = HookInput::PostToolUse {
        call_id: &call.id,
        tool: &call.name,
        arguments: &call.arguments,
        output: &ending.output.text,
    };
    let outcome = scope.hook(hooks, input).await;
    apply(outcome, ending, scope);

    if ending.status == ToolStatus::Error {
        let input = HookInput::PostToolUseFailure {
            call_id: &call.id,
            tool: &call.name,
            arguments: &call.arguments,
            error: &ending.output.text,
        };
        let outcome = scope.hook(hooks, input).await;
        apply(outcome, ending, scope);
    }
}

/// Drops the output of a cancelled call if a hook was to see it, and might have hidden a part of it.
pub(super) fn withhold_unseen(call: &ToolCall, ending: &mut Ending, scope: &Scope) {
    let mut hooks = scope.config.hooks.iter().chain(scope.own_hooks.iter());
    let names: &[&str] = match call.name.as_str() {
        APPLY_PATCH => &[APPLY_PATCH, "edit_file", "write_file"],
        name => &[name],
    };
    if hooks.any(|hook| names.iter().any(|name| may_replace_output(hook, name))) {
        let text = "The user cancelled this call after it had started. Its output is withheld, \
                    because its hooks have not seen it.";
        replace_output(ending, text.to_owned());
    }
}

fn apply(outcome: HookOutcome, ending: &mut Ending, scope: &Scope) {
    scope.halt(outcome.stop.as_deref());
    if let Some(text) = outcome.updated_output {
        replace_output(ending, text);
    }
    ending.notes.extend(outcome.blocked);
    ending.notes.extend(outcome.context);
}

fn replace_output(ending: &mut Ending, text: String) {
    let output = &mut ending.output;
    output.images.clear();
    if let Some(stdout) = &mut output.stdout {
        stdout.clone_from(&text);
    }
    output.text = text;
}
