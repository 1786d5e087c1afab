//! Shows a patch to the hooks as one edit or write for each file. A script that guards or formats a
//! `file_path` then works whichever tool the model has.

use agentd_workspace::edit::patch::{self, Action, FilePatch};
use serde_json::{Value, json};

use super::Arguments;
use crate::extensions::hooks::{HookEvent, HookInput, HookOutcome, HookPermission, Hooks};
use crate::tools::{Scope, parse};

const DOES_NOT_FIT: &str = "A hook changed the call in a way that does not fit this patch. Send \
                            its hunks one at a time, and move files with a command.";

/// Runs the hooks for an event about a call of `apply_patch` with these arguments.
pub(crate) async fn hook_each_file(
    arguments: &Value,
    input: HookInput<'_>,
    scope: &Scope,
    hooks: &Hooks,
) -> HookOutcome {
    // A patch that does not parse is refused, and touches nothing.
    let Ok(mut files) = parse(arguments).and_then(|it: Arguments| it.files()) else {
        return HookOutcome::default();
    };
    let is_done = input.event() == HookEvent::PostToolUse;
    let mut calls = Vec::new();
    for (index, file) in files.iter().enumerate() {
        calls.extend(as_calls(file).into_iter().map(|call| (index, call)));
    }
    // A formatter would fail on a file that is gone.
    calls.retain(|(_, call)| !(is_done && call.removes_file));

    let mut whole = HookOutcome::default();
    let mut permissions = Vec::new();
    for (index, mut call) in calls {
        call.arguments["patch"] = arguments["input"].clone();
        let earlier_output = whole.updated_output.as_deref();
        let input = input.for_part(call.tool, &call.arguments, earlier_output);
        let outcome = scope.hook_with_env_file(hooks, input, None).await;

        let mut refusal = None;
        if let Some(changed) = outcome.updated_input.filter(|it| *it != call.arguments) {
            match take_over(&mut files[index], &call, &changed) {
                Some(()) => whole.updated_input = Some(json!({ "input": patch::render(&files) })),
                None => refusal = Some(DOES_NOT_FIT.to_owned()),
            }
        }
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

/// Changes a file's patch as a hook has changed a call that stands for it. Returns `None` if no
/// patch can say that.
fn take_over(file: &mut FilePatch, call: &Equivalent, changed: &Value) -> Option<()> {
    let path = changed["path"].as_str()?.to_owned();
    match &mut file.action {
        Action::Add(text) => changed["content"].as_str()?.clone_into(text),
        Action::Delete => {}
        // This call stands for the file's new place, and shows only a part of its content.
        Action::Update { move_to, .. } if call.tool == "write_file" => {
            *move_to = Some(path);
            return (changed["content"] == call.arguments["content"]).then_some(());
        }
        Action::Update { sections, .. } => {
            let given = call.arguments["edits"].as_array()?;
            let edits = changed["edits"].as_array()?;
            if edits.len() != given.len() || edits.iter().any(|edit| edit["all"] == true) {
                return None;
            }
            let hunks = sections.iter_mut().flatten();
            for (hunk, (given, edit)) in hunks.zip(given.iter().zip(edits)) {
                if edit != given {
                    hunk.replace(edit["old"].as_str()?, edit["new"].as_str()?);
                }
            }
        }
    }
    file.path = path;
    Some(())
}
