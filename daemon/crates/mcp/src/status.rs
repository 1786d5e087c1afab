//! Reports on servers (their states, problems and logs), and restarts one.

use std::sync::Arc;

use agentd_core::ApiError;
use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::daemon::{Finding, Health};
use agentd_protocol::mcp::{McpServer, McpServers, McpStatus};

use super::definitions::{Definition, Definitions};
use super::server::Server;
use super::{Mcp, Place};

impl Mcp {
    /// Lists the defined servers with their states, without starting any.
    pub fn list(&self, place: &Place) -> McpServers {
        self.retire_barred(&place.config);
        let Definitions { servers, problems } = Definitions::gather(&place.config);
        let servers: Vec<_> = servers
            .values()
            .map(|definition| self.describe(place, definition))
            .collect();
        McpServers::new(servers, problems)
    }

    /// Reports what is wrong in the definitions and which servers have failed, without starting
    /// any.
    pub fn findings(&self, place: &Place) -> Vec<Finding> {
        let mut findings = Vec::new();
        let usable: Vec<_> = place.usable().map(|definition| definition.name).collect();
        if !usable.is_empty() {
            let summary = format!("defined: {}", usable.join(", "));
            findings.push(Finding::new("mcp", Health::Ok, summary));
        }

        let Definitions { servers, problems } = Definitions::gather(&place.config);
        for problem in problems {
            if problem.unsupported {
                findings.push(Finding::new(
                    "mcp",
                    Health::Unsupported,
                    problem.to_string(),
                ));
            } else if problem.severity != Severity::Note {
                findings.push(Finding::new("mcp", Health::Warning, problem.to_string()));
            }
        }
        for definition in servers.values() {
            if let Some(warning) = warning(self.describe(place, definition), definition.line) {
                findings.push(Finding::new("mcp", Health::Warning, warning));
            }
        }
        findings
    }

    /// Returns a server's log, which is empty if the server was never started.
    pub fn logs(&self, place: &Place, name: &str) -> Result<Vec<String>, ApiError> {
        let server = self.latest(place, &place.definition(name)?);
        Ok(server
            .map(|server| server.transcript.lines())
            .unwrap_or_default())
    }

    /// Stops all of the project's instances of a server, and starts the caller's again.
    pub async fn restart(&self, place: &Place, name: &str) -> Result<McpServer, ApiError> {
        self.pool
            .stop(|launch| launch.is_for(name, &place.config.project.root))
            .await;
        let server = self.server(place, name)?;
        server.catalogue().await?;
        Ok(self.describe(place, server.definition()))
    }

    fn describe(&self, place: &Place, definition: &Definition) -> McpServer {
        let entry = McpServer::new(&definition.name, definition.target(), McpStatus::Stopped)
            .file(definition.provenance.file.clone())
            .plugin(definition.provenance.plugin.clone());
        match (
            place.launch(definition.clone()),
            self.latest(place, definition),
        ) {
            (Err((status, why)), _) => {
                let mut entry = entry.error(why);
                entry.status = status;
                entry
            }
            (Ok(_), Some(server)) => server.describe(entry),
            (Ok(_), None) => entry,
        }
    }

    /// Returns the most recently used instance of a server. Sessions and environments can each have
    /// an instance of their own.
    fn latest(&self, place: &Place, definition: &Definition) -> Option<Arc<Server>> {
        let mut instances = self
            .pool
            .matching(|launch| launch.is_for(&definition.name, &place.config.project.root));
        instances.retain(|server| server.definition().settings == definition.settings);
        instances.into_iter().next()
    }
}

/// Words a server's error as a warning. `line` is the line of its definition.
fn warning(server: McpServer, line: Option<u32>) -> Option<String> {
    let error = server.error?;
    let name = server.name;
    match (server.status, server.file) {
        // The user chose these states.
        (McpStatus::Disabled | McpStatus::Untrusted, _) => None,
        (McpStatus::Invalid, Some(file)) => {
            let problem = Problem::new(Severity::Warning, file, error);
            Some(problem.line(line).key(name).to_string())
        }
        (McpStatus::Invalid, None) => {
            let key = toml_edit::Key::new(name);
            Some(format!("[mcp.servers.{key}] in the settings: {error}"))
        }
        _ => Some(format!("MCP server {name}: {error}")),
    }
}
