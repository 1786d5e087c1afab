//! Shows a patch to the hooks as one edit or write for each file. A script that guards or formats a
//! `file_path` then works whichever tool the model has.

use agentd_workspace::edit::patch::{Action, FilePatch};
use serde_json::{Value, json};

use super::Arguments;
use crate::extensions::hooks::{HookEvent, HookInput, HookOutcome, HookPermission, Hooks};
use crate::tools::{Scope, parse};

/// Runs the hooks for an event about a call of `apply_patch` with these arguments.
pub(crate) async fn hook_each_file(
    arguments: &Value,
    input: HookInput<'_>,
    scope: &Scope,
    hooks: &Hooks,
) -> HookOutcome {
    // A patch that does not parse is refused, and touches nothing.
    let Ok(files) = parse(arguments).and_then(|it: Arguments| it.files()) else {
        return HookOutcome::default();
    };
    let is_done = input.event() == HookEvent::PostToolUse;
    let calls = files.iter().flat_map(as_calls);

    let mut whole = HookOutcome::default();
    let mut permissions = Vec::new();
    // A formatter would fail on a file that is gone.
    for mut call in calls.filter(|call| !(is_done && call.removes_file)) {
        call.arguments["patch"] = arguments["input"].clone();
        let earlier_output = whole.updated_output.as_deref();
        let input = input.for_part(call.tool, &call.arguments, earlier_output);
        let outcome = scope.hook_with_env_file(hooks, input, None).await;

        let changes_call = outcome.updated_input.is_some_and(|it| it != call.arguments);
        let refusal = changes_call.then(|| {
            "A hook changed the call, which it cannot do to a patch. Call edit_file or write_file."
                .to_owned()
        });
        let reasons = whole.blocked.take().into_iter();
        let reasons = reasons.chain(outcome.blocked).chain(refusal);
        whole.blocked = reasons.reduce(|earlier, next| format!("{earlier}\n{next}"));
        whole.updated_output = outcome.updated_output.or(whole.updated_output);
        whole.context.extend(outcome.context);
        whole.stop = whole.stop.or(outcome.stop);
        permissions.push(outcome.permission);
    }

    // A hook's leave for one file is no leave for the others.
    whole.permission = if permissions.contains(&Some(HookPermission::Ask)) {
        Some(HookPermission::Ask)
    } else {
        permissions.into_iter().min().flatten()
    };
    whole
}

/// A call of another tool that stands for a part of the patch.
struct Equivalent {
    tool: &'static str,
    arguments: Value,
    removes_file: bool,
}

fn as_calls(file: &FilePatch) -> Vec<Equivalent> {
    let write = |path: &str, content: &str| Equivalent {
        tool: "write_file",
        arguments: json!({ "path": path, "content": content }),
        removes_file: false,
    };
    let (sections, move_to) = match &file.action {
        Action::Add(text) => return vec![write(&file.path, text)],
        Action::Delete => {
            return vec![Equivalent {
                removes_file: true,
                ..write(&file.path, "")
            }];
        }
        Action::Update { sections, move_to } => (sections, move_to),
    };

    let mut edits = Vec::new();
    let mut new_lines = Vec::new();
    for hunk in sections.iter().flatten() {
        edits.push(json!({ "old": hunk.before().join("\n"), "new": hunk.after().join("\n") }));
        new_lines.extend(hunk.after());
    }
    let mut calls = vec![Equivalent {
        tool: "edit_file",
        arguments: json!({ "path": file.path, "edits": edits }),
        removes_file: move_to.is_some(),
    }];
    calls.extend(move_to.iter().map(|to| write(to, &new_lines.join("\n"))));
    calls
}
