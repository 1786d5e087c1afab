//! MCP servers as a source of tools.
//!
//! No MCP tool is declared to the model. The system prompt names the servers, and the model finds
//! their tools with `find_tools` when it needs them.

mod resources;
mod server_tool;

use std::sync::Arc;
use std::time::Duration;

use agentd_core::ToolDecl;
use agentd_mcp::{Catalogue, Content, Mcp, Server, resource_reader};
use agentd_policy::Origin;
use agentd_protocol::tool::ToolKind;
use agentd_text::headline;
use async_trait::async_trait;
use futures_util::future::join_all;

use self::resources::ResourceReader;
use self::server_tool::ServerTool;
use super::excerpt::Keep;
use super::{
    Effect, Exposure, Matches, Output, Scope, Source, Spec, Subject, Tool, ToolError, search,
};

/// The size limit of the list of servers in the system prompt, in bytes.
const MAX_SUMMARY_BYTES: usize = 1200;
/// How many bytes of a server's own instructions the model is sent.
const MAX_INSTRUCTIONS_BYTES: usize = 2000;
/// The most warnings about one server's tools that the model is sent.
const MAX_WARNINGS: usize = 10;

pub(crate) struct McpSource(pub Mcp);

#[async_trait]
impl Source for McpSource {
    /// Lists the servers from their definitions alone, so the text is the same whatever they do.
    async fn summary(&self, scope: &Scope) -> Option<String> {
        let mut entries = Vec::new();
        for server in scope.place().usable() {
            let mut entry = headline(&server.name, 60);
            if let Some(description) = &server.settings.description {
                entry += &format!(" ({})", headline(description, 100));
            }
            entries.push(entry);
        }
        if entries.is_empty() {
            return None;
        }

        let servers = join_within(entries, MAX_SUMMARY_BYTES);
        Some(format!(
            "MCP servers, whose tools and resources find_tools finds: {servers}."
        ))
    }

    async fn search(&self, scope: &Scope, query: &str) -> Matches {
        let timeout = Duration::from_secs(scope.config.settings.mcp.search_wait.into());
        let servers = self.0.servers(&scope.place());
        let requests = servers.into_iter().map(|server| async move {
            let server = server.map_err(|error| error.message)?;
            let catalogue = catalogue_within(&server, timeout).await?;
            Ok((server, catalogue))
        });

        let mut catalogues = Vec::new();
        let mut notes = Vec::new();
        for response in join_all(requests).await {
            match response {
                Ok(pair) => catalogues.push(pair),
                Err(note) => notes.push(note),
            }
        }

        let all_tools = catalogues
            .iter()
            .flat_map(|(server, catalogue)| tools_of(server, catalogue))
            .collect();
        let tools = search::rank(all_tools, query);

        // Only the server with the best match gets its instructions shown.
        let best_server = match tools.first().map(|tool| &tool.spec().origin) {
            Some(Origin::Mcp { server, .. }) => Some(server.as_str()),
            _ => None,
        };
        for (server, catalogue) in &catalogues {
            notes.extend(warnings(catalogue));
            if best_server == Some(server.name())
                && let Some(instructions) = &catalogue.instructions
            {
                notes.push(format!(
                    "MCP server {} says of itself: {}",
                    server.name(),
                    scope.excerpt(instructions, Keep::Start, MAX_INSTRUCTIONS_BYTES)
                ));
            }
        }
        Matches { tools, notes }
    }

    /// Tries each server whose prefix fits the name, and returns the first error if none has it.
    async fn lookup(&self, scope: &Scope, name: &str) -> Option<Result<Arc<dyn Tool>, ToolError>> {
        let mut first_error = None;
        for server in self.0.owners(&scope.place(), name) {
            let found = match server {
                Ok(server) => find_tool(server, name).await,
                Err(error) => Err(error.into()),
            };
            match found {
                Ok(tool) => return Some(Ok(tool)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map(Err)
    }
}

/// Joins as many entries as fit in `max_bytes`, and counts the rest.
fn join_within(entries: Vec<String>, max_bytes: usize) -> String {
    const SEPARATOR: &str = ", ";

    let total = entries.len();
    let mut shown = Vec::new();
    let mut bytes = 0;
    for entry in entries {
        bytes += entry.len() + SEPARATOR.len();
        if bytes > max_bytes {
            shown.push(format!("and {} more", total - shown.len()));
            break;
        }
        shown.push(entry);
    }
    shown.join(SEPARATOR)
}

/// Returns what a server offers, or a note for the model if the server fails or is too slow.
async fn catalogue_within(server: &Arc<Server>, wait: Duration) -> Result<Arc<Catalogue>, String> {
    match tokio::time::timeout(wait, server.known_catalogue()).await {
        Ok(catalogue) => catalogue.map_err(|error| error.message),
        Err(_) => Err(format!(
            "MCP server {} is still starting: search again later for its tools.",
            server.name()
        )),
    }
}

async fn find_tool(server: Arc<Server>, name: &str) -> Result<Arc<dyn Tool>, ToolError> {
    if name == resource_reader(server.name()) {
        return Ok(Arc::new(ResourceReader::new(server)));
    }
    let catalogue = server.catalogue().await?;
    if let Some(tool) = catalogue.find(server.name(), name) {
        return Ok(Arc::new(ServerTool::new(&server, tool)));
    }

    let mut lines = vec![format!(
        "MCP server {} has no tool {:?}. Search with find_tools.",
        server.name(),
        headline(name, 80)
    )];
    // A warning may say why the tool was left out.
    lines.extend(warnings(&catalogue));
    Err(ToolError(lines.join("\n")))
}

/// Returns a server's tools, and the reader of its resources if it has any.
fn tools_of(server: &Arc<Server>, catalogue: &Catalogue) -> Vec<Arc<dyn Tool>> {
    let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
    for tool in &catalogue.tools {
        tools.push(Arc::new(ServerTool::new(server, tool)));
    }
    if catalogue.has_resources {
        tools.push(Arc::new(ResourceReader::new(server.clone())));
    }
    tools
}

fn warnings(catalogue: &Catalogue) -> impl Iterator<Item = String> {
    catalogue.warnings.iter().take(MAX_WARNINGS).cloned()
}

/// Returns the spec of a tool of `server`. Permission rules know the tool as `name_in_rules`.
fn spec(server: &Server, name_in_rules: &str, decl: ToolDecl, effect: Effect) -> Spec {
    let definition = server.definition();
    let origin = Origin::Mcp {
        server: definition.name.clone(),
        tool: name_in_rules.to_owned(),
        plugin: definition.provenance.plugin.clone(),
        trusted: definition.settings.trusted,
    };
    Spec {
        decl,
        origin,
        exposure: Exposure::OnDemand,
        effect,
        kind: ToolKind::Other,
        subject: Subject::Arguments,
    }
}

impl From<Content> for Output {
    fn from(content: Content) -> Self {
        Self {
            text: content.text,
            failed: content.is_error,
            images: content.images,
            ..Self::default()
        }
    }
}
