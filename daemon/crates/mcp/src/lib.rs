//! The MCP client: servers' definitions, and a pool of connections that all sessions share.
//!
//! A `Definition` is resolved to a `Launch`, for which the pool holds one [`Server`]. When a
//! request needs that server, a supervisor task starts it and opens a `Connection`. No server
//! starts before then, and no request that may have run is sent twice.
//!
//! This crate is internal to agentd and is not a stable API. Only `agentd-protocol` is.

pub mod brought;
mod catalogue;
mod connection;
mod content;
mod definitions;
mod edit;
mod failure;
mod import;
mod json;
mod keys;
mod launch;
mod names;
mod oauth;
pub mod plugin;
mod pool;
mod prompts;
mod resources;
mod server;
mod status;
mod stdio;
mod supervisor;
mod transcript;
mod transport;

use std::sync::Arc;

use agentd_config::{Config, ProjectConfig};
use agentd_core::ApiError;
use agentd_exec::Exec;
use agentd_protocol::id::SessionId;
use agentd_protocol::mcp::{McpResources, McpStatus, McpTools};
use agentd_protocol::{Env, Paths, code};
use futures_util::future::join_all;
use serde_json::{Map, Value};

pub use self::catalogue::Catalogue;
pub use self::content::Content;
use self::definitions::{Definition, Definitions};
use self::launch::Launch;
pub use self::names::resource_reader;
use self::oauth::{Logins, Tokens};
use self::pool::Pool;
pub use self::server::Server;

/// The entry point to all MCP servers. It is cheap to clone.
#[derive(Clone)]
pub struct Mcp {
    paths: Arc<Paths>,
    pub config: Config,
    pool: Arc<Pool>,
    tokens: Tokens,
    logins: Logins,
}

/// The project, environment and session from which a request comes. They decide which servers are
/// defined, and whose connection is used.
pub struct Place {
    pub config: Arc<ProjectConfig>,
    pub env: Arc<Env>,
    pub session: Option<SessionId>,
    /// The servers that the session's client brought.
    pub brought: Arc<brought::Brought>,
}

impl Mcp {
    pub fn new(paths: &Paths, config: Config, exec: Exec) -> Self {
        let tokens = Tokens::new(paths);
        let pool = Arc::new(Pool::new(exec, tokens.clone()));
        Self {
            paths: Arc::new(paths.clone()),
            config,
            pool,
            tokens,
            logins: Logins::default(),
        }
    }

    /// Returns the named server, without starting it.
    pub fn server(&self, place: &Place, name: &str) -> Result<Arc<Server>, ApiError> {
        self.pooled_server(place, place.definition(name)?)
    }

    /// Returns the servers that are enabled and trusted, with an error for each invalid definition.
    pub fn servers(&self, place: &Place) -> Vec<Result<Arc<Server>, ApiError>> {
        let is_wanted = |definition: &Definition| {
            !matches!(
                definition.blocker,
                Some((McpStatus::Disabled | McpStatus::Untrusted, _))
            )
        };
        place
            .definitions()
            .filter(is_wanted)
            .map(|definition| self.pooled_server(place, definition))
            .collect()
    }

    /// Returns the servers to which a qualified name may belong, longest name first: `a__b` and
    /// then `a` for `mcp__a__b__c`.
    pub fn owners(&self, place: &Place, name: &str) -> Vec<Result<Arc<Server>, ApiError>> {
        let owns = |definition: &Definition| {
            names::item_of(&definition.name, name).is_some()
                || resource_reader(&definition.name) == name
        };
        place
            .definitions()
            .rev()
            .filter(owns)
            .map(|definition| self.pooled_server(place, definition))
            .collect()
    }

    /// Lists the tools of one server, or of all. This starts the servers.
    pub async fn tools(&self, place: &Place, server: Option<&str>) -> Result<McpTools, ApiError> {
        let (catalogues, mut warnings) = self
            .query(
                place,
                server,
                |server| async move { server.catalogue().await },
            )
            .await?;
        let mut tools = Vec::new();
        for catalogue in catalogues {
            tools.extend_from_slice(&catalogue.tools);
            warnings.extend_from_slice(&catalogue.warnings);
        }
        Ok(McpTools::new(tools, warnings))
    }

    /// Lists the resources of one server, or of all. This starts the servers.
    pub async fn resources(
        &self,
        place: &Place,
        server: Option<&str>,
    ) -> Result<McpResources, ApiError> {
        let (lists, warnings) = self
            .query(
                place,
                server,
                |server| async move { server.resources().await },
            )
            .await?;
        Ok(McpResources::new(lists.concat(), warnings))
    }

    /// Calls a tool for the user, by the server's name for it or the model's.
    pub async fn call(
        &self,
        place: &Place,
        server: &str,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<Content, ApiError> {
        let server = self.server(place, server)?;
        let catalogue = server.catalogue().await?;
        let mut tools = catalogue.tools.iter();
        let Some(tool) = tools.find(|listed| listed.tool == tool || listed.name == tool) else {
            return Err(ApiError::not_found(format!(
                "{} has no tool {tool:?}: see `agentctl mcp tools`",
                server.name()
            )));
        };
        server.call(&tool.tool, arguments, &|_| {}).await
    }

    /// Stops all servers, letting each exit by itself first.
    pub async fn close(&self) {
        self.pool.stop(|_| true).await;
    }

    /// Stops the servers that a plugin declared.
    pub async fn stop_for_plugin(&self, name: &str) {
        self.pool
            .stop(|launch| launch.definition.provenance.plugin.as_deref() == Some(name))
            .await;
    }

    /// Stops the servers that a session has to itself.
    pub async fn stop_for_session(&self, id: &SessionId) {
        self.pool
            .stop(|launch| launch.session.as_ref() == Some(id))
            .await;
    }

    /// Retires a project's servers that may no longer be started: the disabled, the untrusted and
    /// the broken.
    pub fn retire_barred(&self, config: &ProjectConfig) {
        let is_in_project = |launch: &Launch| launch.root == config.project.root;
        if self.pool.matching(is_in_project).is_empty() {
            return;
        }
        let defined = Definitions::gather(config).servers;
        let is_barred = |launch: &Launch| {
            let current = defined.get(&launch.definition.name);
            current.is_some_and(|definition| definition.blocker.is_some())
        };
        self.pool
            .retire(|launch| is_in_project(launch) && is_barred(launch));
    }

    /// Runs `question` on the server `only`, or else on all servers at once. In the latter case a
    /// server's failure is returned as a warning.
    async fn query<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        place: &Place,
        only: Option<&str>,
        question: fn(Arc<Server>) -> F,
    ) -> Result<(Vec<T>, Vec<String>), ApiError> {
        if let Some(name) = only {
            let answer = question(self.server(place, name)?).await?;
            return Ok((vec![answer], Vec::new()));
        }

        let servers = self.servers(place).into_iter();
        let results = join_all(servers.map(|server| async move { question(server?).await })).await;
        let mut answers = Vec::new();
        let mut warnings = Vec::new();
        for result in results {
            match result {
                Ok(answer) => answers.push(answer),
                Err(error) => warnings.push(error.message),
            }
        }
        Ok((answers, warnings))
    }

    /// Returns the pool's server for a definition, or the reason why it may not be started.
    fn pooled_server(
        &self,
        place: &Place,
        definition: Definition,
    ) -> Result<Arc<Server>, ApiError> {
        let name = definition.name.clone();
        let launch = place.launch(definition).map_err(|(status, why)| {
            let code = match status {
                McpStatus::Untrusted => code::UNTRUSTED,
                _ => code::SETTINGS,
            };
            ApiError::new(code, format!("MCP server {name}: {why}"))
        })?;
        Ok(self.pool.get(launch))
    }
}

impl Place {
    /// Creates the place for a request that belongs to no session.
    pub fn new(config: Arc<ProjectConfig>, env: Arc<Env>) -> Self {
        Self {
            config,
            env,
            session: None,
            brought: Arc::default(),
        }
    }

    /// Returns the servers that may be started, as far as their definitions show.
    pub fn usable(&self) -> impl Iterator<Item = Definition> {
        self.definitions()
            .filter(|definition| self.launch(definition.clone()).is_ok())
    }

    fn definitions(&self) -> impl DoubleEndedIterator<Item = Definition> + use<> {
        Definitions::with_brought(&self.config, &self.brought)
            .servers
            .into_values()
    }

    fn definition(&self, name: &str) -> Result<Definition, ApiError> {
        let missing = || {
            ApiError::not_found(format!(
                "no MCP server is named {name:?}: see `agentctl mcp list`"
            ))
        };
        self.definitions()
            .find(|definition| definition.name == name)
            .ok_or_else(missing)
    }

    /// Resolves a definition. The error is the server's status and the reason for it.
    fn launch(&self, definition: Definition) -> Result<Launch, (McpStatus, String)> {
        match definition.blocker {
            Some(blocker) => Err(blocker),
            None => Launch::new(definition, self).map_err(|mistake| (McpStatus::Invalid, mistake)),
        }
    }
}
