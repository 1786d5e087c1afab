//! What the editor and the bridge tell each other before the first prompt.

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema as acp;
use agentd_protocol::session::PermissionMode;
use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::exit::usage;
use crate::launch::VERSION;

/// The editor's MCP servers, in the daemon's form.
pub(super) type Servers = Map<String, Value>;

/// Each permission mode, with the name and the description that the editor shows.
pub(super) const MODES: [(PermissionMode, &str, &str); 6] = [
    (
        PermissionMode::Default,
        "Ask",
        "Reads and read-only commands run; the rest asks",
    ),
    (
        PermissionMode::AcceptEdits,
        "Accept edits",
        "Edits in the project run too",
    ),
    (
        PermissionMode::Plan,
        "Plan",
        "Only reads; changes are denied",
    ),
    (
        PermissionMode::DontAsk,
        "Never ask",
        "What would ask is denied",
    ),
    (
        PermissionMode::Auto,
        "Auto",
        "Edits in the project, and any command inside the sandbox",
    ),
    (
        PermissionMode::BypassPermissions,
        "Bypass permissions",
        "All that no rule denies, with no sandbox",
    ),
];

/// Tells the editor who the agent is and what it supports.
pub(super) fn initialize_response() -> acp::InitializeResponse {
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(
            acp::PromptCapabilities::new()
                .image(true)
                .embedded_context(true),
        )
        .mcp_capabilities(acp::McpCapabilities::new().http(true))
        .session_capabilities(
            acp::SessionCapabilities::new().list(acp::SessionListCapabilities::new()),
        );
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(acp::Implementation::new("agentd", VERSION))
}

/// Lists the modes for the editor's menu, with `current` selected.
pub(super) fn modes(current: PermissionMode) -> acp::SessionModeState {
    let all = MODES
        .map(|(mode, name, about)| acp::SessionMode::new(mode.as_str(), name).description(about));
    acp::SessionModeState::new(current.as_str(), all.into())
}

/// Converts the editor's MCP servers into entries of the form that `.mcp.json` has.
pub(super) fn servers(servers: Vec<acp::McpServer>) -> Result<Servers> {
    servers.into_iter().map(server_entry).collect()
}

/// Returns a server's name and its definition.
fn server_entry(server: acp::McpServer) -> Result<(String, Value)> {
    match server {
        acp::McpServer::Stdio(server) => {
            let env: Value = server
                .env
                .into_iter()
                .map(|variable| (variable.name, variable.value))
                .collect();
            Ok((
                server.name,
                json!({"command": server.command, "args": server.args, "env": env}),
            ))
        }
        acp::McpServer::Http(server) => {
            let headers: Value = server
                .headers
                .into_iter()
                .map(|header| (header.name, header.value))
                .collect();
            Ok((server.name, json!({"url": server.url, "headers": headers})))
        }
        _ => Err(usage(
            "one of the editor's MCP servers uses neither stdio nor streamable HTTP: change or \
             remove it",
        )),
    }
}
