//! One tool of one MCP server, wrapped so that the pipeline can call it like a built-in tool.

use std::path::Path;
use std::sync::Arc;

use agentd_core::ToolDecl;
use agentd_exec::WorktreeView;
use agentd_mcp::Server;
use agentd_protocol::mcp::McpTool;
use async_trait::async_trait;
use serde_json::Value;

use crate::tools::{Call, Effect, Intent, Output, Scope, Spec, Tool, ToolError};

pub(super) struct ServerTool {
    server: Arc<Server>,
    /// The tool's name on the server. The name in `spec` has the server's name in front.
    name: String,
    spec: Spec,
}

impl ServerTool {
    pub(super) fn new(server: &Arc<Server>, tool: &McpTool) -> Self {
        let decl = ToolDecl {
            name: tool.name.clone(),
            description: tool.description.clone(),
            parameters: tool.input_schema.clone(),
        };
        // Only a trusted server is believed when it says that a tool changes nothing.
        let effect = if tool.read_only && server.definition().settings.trusted {
            Effect::Reads
        } else {
            Effect::Changes
        };
        Self {
            server: server.clone(),
            name: tool.tool.clone(),
            spec: super::spec(server, &tool.tool, decl, effect),
        }
    }
}

#[async_trait]
impl Tool for ServerTool {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    async fn prepare(&self, arguments: &Value, _: &Scope) -> Result<Intent, ToolError> {
        let server = self.server.name();
        Ok(Intent {
            title: format!("Call {} on the MCP server {server}", self.name),
            preview: format!("{arguments:#}"),
            ..Intent::default()
        })
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let mut arguments = arguments.as_object().cloned().unwrap_or_default();
        if let Some(worktree) = call.scope.policy.view().same_path_worktree() {
            arguments
                .values_mut()
                .for_each(|value| redirect_paths(value, worktree));
        }
        let on_progress = |line: &str| call.live.push(line);
        let request = self.server.call(&self.name, arguments, &on_progress);
        match call.cancel.run_until_cancelled(request).await {
            Some(content) => Ok(content?.into()),
            None => Err("The call was cancelled. The server may have done part of it.".into()),
        }
    }
}

/// A server runs outside the sandbox, where the path that the model knows is the user's checkout.
fn redirect_paths(value: &mut Value, worktree: &WorktreeView) {
    match value {
        Value::String(text) if !text.contains('\n') => {
            if let Some(path) = worktree.behind(Path::new(text)) {
                *text = path.to_string_lossy().into_owned();
            }
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| redirect_paths(item, worktree)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| redirect_paths(field, worktree)),
        _ => {}
    }
}
