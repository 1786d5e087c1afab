//! Reads the value with which a hook replaces a tool's output. Scripts return the shape that they
//! were given, or the one that Claude Code has for the tool, and agentd's results are text.

use serde_json::Value;

/// What the model gets when a hook wanted to replace an output and broke. The hook may have been
/// there to hide something.
pub(super) const WITHHELD: &str =
    "[The call ran, but its output is withheld, because the hook that rewrites it broke.]";

/// The fields of an object that may hold its text, as JSON pointers.
const TEXT_FIELDS: [&str; 6] = [
    "/stdout",
    "/output",
    "/file/content",
    "/content",
    "/text",
    "/result",
];

/// Returns the text of `value`, unless that is the `original` output.
pub(super) fn changed_text(value: &Value, original: &str) -> Option<String> {
    let text = text_of(value, original);
    (text != original).then_some(text)
}

fn text_of(value: &Value, original: &str) -> String {
    match value {
        Value::String(text) => text.clone(),
        // An MCP tool's result is a list of blocks.
        Value::Array(blocks) => {
            let texts: Vec<String> = blocks
                .iter()
                .map(|block| text_of(block, original))
                .collect();
            texts.join("\n")
        }
        _ => {
            let fields = TEXT_FIELDS.iter().filter_map(|field| value.pointer(field));
            let texts: Vec<String> = fields.map(|field| text_of(field, original)).collect();
            // A script gets the output in two fields, and may change only one of them.
            let changed = texts.iter().find(|text| *text != original);
            let Some(text) = changed.or(texts.first()) else {
                return value.to_string();
            };
            match value["stderr"].as_str() {
                None | Some("") => text.clone(),
                Some(stderr) => format!("{text}\n{stderr}"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_shape_gives_the_text_that_the_hook_changed() {
        for (value, expected) in [
            (json!("new"), Some("new")),
            (
                json!({"output": "old", "stdout": "new", "stderr": ""}),
                Some("new"),
            ),
            (json!({"output": "new", "stdout": "old"}), Some("new")),
            (
                json!({"output": "old", "stdout": "old", "stderr": ""}),
                None,
            ),
            (json!({"stdout": "", "stderr": "new"}), Some("\nnew")),
            (
                json!({"type": "text", "file": {"content": "new"}}),
                Some("new"),
            ),
            (
                json!({"content": [{"text": "a"}, {"text": "b"}]}),
                Some("a\nb"),
            ),
            (json!({"rows": 0}), Some(r#"{"rows":0}"#)),
        ] {
            assert_eq!(changed_text(&value, "old").as_deref(), expected, "{value}");
        }
    }
}
