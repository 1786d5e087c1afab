//! Recognises a patch that a model has typed into `bash`, where no such program exists.

use std::sync::LazyLock;

use agentd_core::ToolCall;
use agentd_workspace::edit::patch::BEGIN;
use regex::Regex;
use serde_json::json;

use super::APPLY_PATCH;
use crate::tools::ToolError;

/// Matches `[cd FOLDER &&] apply_patch <<WORD`, or `cat <<WORD | apply_patch`, and its line break.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    let folder = r#"(?:'(?<single>[^']+)'|"(?<double>[^"$`\\]+)"|(?<bare>[^-\s'"$`\\;&|<>*?][^\s'"$`\\;&|<>*?]*))"#;
    let start = r#"(?<program>apply_?patch|cat) *<<-? *['"\\]?(?<word>\w+)['"]?"#;
    let pattern =
        format!(r"^\s*(?:cd +{folder} *(?:&&|\n)\s*)?{start}(?<pipe> *\| *apply_?patch)? *\r?\n");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Turns such a call into one of `apply_patch`, so that rules and hooks see the files that it
/// changes. Any other call is left as it is.
pub(crate) fn unwrap_patch(call: &mut ToolCall) -> Result<(), ToolError> {
    let command = call.arguments["command"].as_str().unwrap_or_default();
    if call.name != "bash" || !command.contains(BEGIN) {
        return Ok(());
    }
    let Some(opening) = OPENING.captures(command) else {
        return Ok(());
    };
    if (&opening["program"] == "cat") != opening.name("pipe").is_some() {
        return Ok(());
    }

    let mut lines = command[opening[0].len()..].lines();
    let body = lines
        .by_ref()
        .take_while(|line| line.trim_end() != &opening["word"]);
    let patch = body.collect::<Vec<_>>().join("\n");
    if lines.any(|line| !line.trim().is_empty()) {
        return Err("Nothing ran. Send the patch in a call of its own, and then the rest.".into());
    }

    let mut arguments = json!({ "input": patch });
    let spellings = ["single", "double", "bare"];
    if let Some(folder) = spellings.iter().find_map(|name| opening.name(name)) {
        arguments["folder"] = folder.as_str().into();
    }
    call.name = APPLY_PATCH.to_owned();
    call.arguments = arguments;
    Ok(())
}
