//! `find_tools` and `call_tool`, with which a model finds and calls the tools that are not declared
//! to it.
//!
//! Rarely used tools stay out of the prompt, so the prompt is small and its prefix never changes.

use std::sync::LazyLock;

use agentd_core::ToolCall;
use agentd_protocol::tool::ToolKind;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::excerpt::Keep;
use super::{Call, Effect, Exposure, Output, Registry, Spec, Subject, Tool, ToolError, parse};

/// The most tools that one search returns.
const MAX_RESULTS: usize = 8;
/// How many bytes of a tool's description the model is shown at first.
const MAX_DESCRIPTION_BYTES: usize = 4000;

pub(crate) struct FindTools(pub Registry);

#[derive(Deserialize, JsonSchema)]
struct FindArguments {
    query: String,
}

static FIND_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description =
        "Find more tools by name or keywords. Gives their schemas; run them with call_tool.";
    Spec::new::<FindArguments>("find_tools", description, Exposure::Core, Effect::Reads)
        .labelled(ToolKind::Search, Subject::Argument("query"))
});

#[async_trait]
impl Tool for FindTools {
    fn spec(&self) -> &Spec {
        &FIND_SPEC
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let FindArguments { query } = parse(arguments)?;
        let Self(registry) = self;
        let matches = registry.search(&call.scope, &query).await;

        let mut lines = Vec::new();
        let mut bytes = 0;
        for tool in matches.tools.iter().take(MAX_RESULTS) {
            let mut decl = tool.spec().decl.clone();
            let scope = &call.scope;
            decl.description = scope.excerpt(&decl.description, Keep::Start, MAX_DESCRIPTION_BYTES);
            let line = serde_json::to_string(&decl)?;
            bytes += line.len();
            // The best match is shown whatever its size.
            if !lines.is_empty() && bytes > call.scope.budget {
                break;
            }
            lines.push(line);
        }

        let left_out = matches.tools.len() - lines.len();
        if matches.tools.is_empty() {
            let summary = registry.summary(&call.scope).await;
            lines.push(format!("No tool matches. {summary}"));
        } else if left_out > 0 {
            lines.push(format!(
                "{left_out} more match; narrow the query to see them."
            ));
        }
        lines.extend(matches.notes);
        Ok(Output::text(lines.join("\n")))
    }
}

/// This tool is only a declaration: the pipeline [`unwrap`]s a call to it before anything runs.
pub(crate) struct CallTool;

#[derive(Deserialize, JsonSchema)]
struct CallArguments {
    name: String,
    // A model may send text here in spite of the schema, so any value is parsed.
    #[serde(default)]
    #[schemars(with = "Map<String, Value>")]
    arguments: Value,
}

static CALL_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Run a tool that is not in this list.";
    Spec::new::<CallArguments>("call_tool", description, Exposure::Core, Effect::Reads)
});

#[async_trait]
impl Tool for CallTool {
    fn spec(&self) -> &Spec {
        &CALL_SPEC
    }

    async fn run(&self, _: &Value, _: &Call) -> Result<Output, ToolError> {
        Err("call_tool cannot call itself. Name the tool that you want.".into())
    }
}

/// Returns the call that a call to `call_tool` holds, or `None` if it is no such call.
pub(super) fn held_call(name: &str, arguments: &Value) -> Option<ToolCall> {
    if name != CALL_SPEC.decl.name {
        return None;
    }
    let mut call = ToolCall {
        id: "".into(),
        name: name.to_owned(),
        arguments: arguments.clone(),
        fault: None,
    };
    unwrap(&mut call).ok().map(|()| call)
}

/// Turns a call to `call_tool` into the call that it holds, so that rules and hooks see the real
/// tool. Any other call is left as it is.
pub(super) fn unwrap(call: &mut ToolCall) -> Result<(), ToolError> {
    const USAGE: &str = r#"call_tool takes {"name": "the tool", "arguments": {its arguments}}."#;

    if call.name != CALL_SPEC.decl.name {
        return Ok(());
    }
    let inner: CallArguments = parse(&call.arguments).map_err(|_| USAGE)?;
    let arguments = match inner.arguments {
        Value::Null => json!({}),
        // Some providers allow no object without a schema, and send its JSON as text.
        Value::String(text) => serde_json::from_str(&text).unwrap_or_default(),
        other => other,
    };
    if !arguments.is_object() {
        return Err(USAGE.into());
    }

    call.name = inner.name;
    call.arguments = arguments;
    Ok(())
}
