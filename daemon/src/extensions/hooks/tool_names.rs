//! Translates between agentd's names for tools and their arguments, and the names that hook scripts
//! written for Claude Code expect.

use std::path::Path;

use agentd_policy::tidy;
use serde_json::{Map, Value, json};

use super::HookScope;

type Arguments = Map<String, Value>;

/// A tool that scripts know by other names.
struct Tool {
    name: &'static str,
    script_names: &'static [&'static str],
    renames: &'static [Rename],
}

/// An argument that scripts know by another name.
struct Rename {
    agentd: &'static str,
    script: &'static str,
}

const FILE_PATH: Rename = rename("path", "file_path");

const TOOLS: &[Tool] = &[
    tool(
        "bash",
        &["Bash"],
        &[rename("background", "run_in_background")],
    ),
    tool("read_file", &["Read"], &[FILE_PATH]),
    tool("write_file", &["Write"], &[FILE_PATH]),
    tool("edit_file", &["Edit", "MultiEdit"], &[FILE_PATH]),
    // These two come after the tools whose names they share, which an agent's `tools` means.
    tool("job_input", &["Bash"], &[]),
    tool(
        "edit_notebook",
        &["NotebookEdit", "Edit"],
        &[
            FILE_PATH,
            rename("source", "new_source"),
            rename("mode", "edit_mode"),
        ],
    ),
    tool("grep", &["Grep"], &[]),
    tool("glob", &["Glob"], &[]),
    tool("todo_write", &["TodoWrite"], &[]),
    tool("web_fetch", &["WebFetch"], &[]),
    tool("web_search", &["WebSearch"], &[]),
    tool("ask_user", &["AskUserQuestion"], &[]),
    tool("load_skill", &["Skill"], &[rename("name", "skill")]),
    tool(
        "run_subagent",
        &["Task", "Agent"],
        &[rename("task", "prompt"), rename("agent", "subagent_type")],
    ),
];

/// The fields of each of the `edits` of an `edit_file` call.
const EDIT_FIELDS: &[Rename] = &[
    rename("old", "old_string"),
    rename("new", "new_string"),
    rename("all", "replace_all"),
];

/// Returns every name by which a matcher may know a tool. Scripts are given the first.
pub(super) fn all(tool: &str) -> impl Iterator<Item = &str> {
    let script_names = find(tool).map(|tool| tool.script_names);
    script_names
        .unwrap_or_default()
        .iter()
        .copied()
        .chain([tool])
}

/// Returns agentd's name for a tool that is given by any of its names.
pub(in crate::extensions) fn agentd_name(name: &str) -> &str {
    TOOLS
        .iter()
        .find(|tool| tool.script_names.contains(&name))
        .map_or(name, |tool| tool.name)
}

/// Returns a call's arguments as a script expects them, with a file's path made absolute.
pub(super) fn script_input(tool: &str, arguments: &Value, scope: &HookScope) -> Value {
    let mut input = to_script(tool, arguments);
    let is_file_tool = renames(tool)
        .iter()
        .any(|rename| rename.script == FILE_PATH.script);
    if is_file_tool && let Some(Value::String(path)) = input.get_mut(FILE_PATH.script) {
        let absolute = match (path.strip_prefix("~/"), scope.env.get("HOME")) {
            (Some(rest), Some(home)) => Path::new(home).join(rest),
            _ => scope.current_folder().join(&path),
        };
        *path = scope.on_host(tidy(&absolute)).to_string_lossy().into();
    }
    if tool == "edit_notebook" {
        // A script for `NotebookEdit` reads the first of these, and one for `Edit` the second.
        for (alias, key) in [("notebook_path", "file_path"), ("new_string", "new_source")] {
            let value = input.get(key).cloned().unwrap_or_default();
            input.insert(alias.into(), value);
        }
    }
    input.into()
}

/// Returns a call's arguments after a hook's `updatedInput`, which need name only what changes. An
/// error completes the sentence "A hook changed the call, but …".
pub(super) fn apply_changes(
    tool: &str,
    arguments: &Value,
    mut changes: Arguments,
) -> Result<Value, &'static str> {
    // Scripts often return all that they were given, including fields that were made up for them.
    let given = to_script(tool, arguments);
    changes.retain(|key, value| given.get(key) != Some(value));

    let mut updated = object(arguments);
    if tool == "bash" {
        // Claude Code's tool has this argument, and agentd's does not.
        changes.shift_remove("description");
        if let Some(timeout) = changes.get_mut("timeout") {
            *timeout = timeout.as_u64().map(|millis| millis.div_ceil(1000)).into();
        }
    }
    if tool == "edit_file" {
        let edits = take_edits(&mut changes, updated.get("edits"))?;
        updated.insert("edits".into(), edits.into());
    }
    updated.extend(with_agentd_names(changes, renames(tool)));
    Ok(updated.into())
}

pub(super) fn to_script(tool: &str, arguments: &Value) -> Arguments {
    let mut input = with_script_names(object(arguments), renames(tool));
    if tool == "bash"
        && let Some(timeout) = input.get_mut("timeout")
    {
        let millis = timeout.as_f64().map(|seconds| (seconds * 1000.0) as u64);
        *timeout = millis.into();
    }
    if tool == "edit_file"
        && let Some(Value::Array(edits)) = input.get_mut("edits")
    {
        for edit in edits.iter_mut() {
            *edit = with_script_names(object(edit), EDIT_FIELDS).into();
        }
        let single_edit = as_single_edit(edits);
        input.extend(single_edit);
    }
    input
}

/// Joins several edits into one, because a script that knows only single edits must still see all
/// of the text.
fn as_single_edit(edits: &[Value]) -> Arguments {
    let mut single = Arguments::new();
    for key in ["old_string", "new_string"] {
        let texts: Vec<&str> = edits.iter().filter_map(|edit| edit[key].as_str()).collect();
        single.insert(key.into(), texts.join("\n").into());
    }
    let replaces_all = edits.iter().any(|edit| edit["replace_all"] == true);
    single.insert("replace_all".into(), replaces_all.into());
    single
}

/// Takes the changes to an `edit_file` call's edits out of `changes`, and returns the new edits.
fn take_edits(
    changes: &mut Arguments,
    old_edits: Option<&Value>,
) -> Result<Vec<Arguments>, &'static str> {
    let list = changes
        .shift_remove("edits")
        .or_else(|| old_edits.cloned())
        .unwrap_or(json!([{}]));
    let mut edits = Vec::new();
    for edit in list.as_array().into_iter().flatten() {
        edits.push(with_agentd_names(object(edit), EDIT_FIELDS));
    }

    for field in EDIT_FIELDS {
        let Some(value) = changes.shift_remove(field.script) else {
            continue;
        };
        let [edit] = edits.as_mut_slice() else {
            return Err("it can only change a call with one edit. Send the edits one at a time.");
        };
        edit.insert(field.agentd.into(), value);
    }
    Ok(edits)
}

fn with_script_names(mut arguments: Arguments, renames: &[Rename]) -> Arguments {
    for rename in renames {
        move_key(&mut arguments, rename.agentd, rename.script);
    }
    arguments
}

fn with_agentd_names(mut arguments: Arguments, renames: &[Rename]) -> Arguments {
    for rename in renames {
        move_key(&mut arguments, rename.script, rename.agentd);
    }
    arguments
}

fn move_key(arguments: &mut Arguments, from: &str, to: &str) {
    if let Some(value) = arguments.shift_remove(from) {
        arguments.insert(to.into(), value);
    }
}

/// Copies a value's fields. A value that is no object has none.
fn object(value: &Value) -> Arguments {
    value.as_object().cloned().unwrap_or_default()
}

fn find(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.name == name)
}

fn renames(tool: &str) -> &'static [Rename] {
    find(tool).map_or(&[], |tool| tool.renames)
}

const fn tool(
    name: &'static str,
    script_names: &'static [&'static str],
    renames: &'static [Rename],
) -> Tool {
    Tool {
        name,
        script_names,
        renames,
    }
}

const fn rename(agentd: &'static str, script: &'static str) -> Rename {
    Rename { agentd, script }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_in_a_scripts_terms_comes_back_in_ours() {
        let edit = json!({"path": "a", "edits": [{"old": "x", "new": "y"}]});
        let two = json!({
            "path": "a",
            "edits": [{"old": "x", "new": "y"}, {"old": "p", "new": "q", "all": true}],
        });
        for (tool, arguments, changes, expected) in [
            (
                "bash",
                &json!({"command": "a", "timeout": 5}),
                json!({"command": "b"}),
                json!({"command": "b", "timeout": 5}),
            ),
            (
                "bash",
                &json!({"command": "a"}),
                json!({"timeout": 1500}),
                json!({"command": "a", "timeout": 2}),
            ),
            (
                "read_file",
                &json!({"path": "a"}),
                json!({"file_path": "/b"}),
                json!({"path": "/b"}),
            ),
            (
                "edit_file",
                &edit,
                json!({"new_string": "z"}),
                json!({"path": "a", "edits": [{"old": "x", "new": "z"}]}),
            ),
            (
                "edit_file",
                &two,
                to_script("edit_file", &two).into(),
                two.clone(),
            ),
            (
                "edit_file",
                &two,
                json!({"edits": [{"old_string": "x", "new_string": "y"}]}),
                edit.clone(),
            ),
            ("edit_file", &two, json!({"new_string": "z"}), Value::Null),
            (
                "mcp__s__t",
                &json!({"file_path": "a"}),
                json!({"file_path": "b"}),
                json!({"file_path": "b"}),
            ),
        ] {
            let updated = apply_changes(tool, arguments, changes.as_object().unwrap().clone());
            assert_eq!(updated.unwrap_or_default(), expected, "{tool} {changes}");
        }
    }
}
