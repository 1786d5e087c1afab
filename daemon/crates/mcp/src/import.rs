//! Copies the servers that a user has set up in Claude Code, Codex or opencode.
//!
//! Only the user's own files are read. A project's would reach the user's settings without having
//! been trusted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentd_config::keys::ServerName;
use agentd_config::mcp::ServerSettings;
use agentd_core::ApiError;
use agentd_protocol::Env;
use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::mcp::{McpImported, McpImports, McpScope, OtherAgent};
use serde_json::{Map, Value, json};

use super::{Mcp, Place, edit, json, keys};

/// A server that another agent defines.
struct FoundServer {
    name: String,
    scope: McpScope,
    /// The entry in the form of `.mcp.json`, or why it cannot be imported.
    entry: Result<Value, String>,
}

impl Mcp {
    /// Imports the servers of the agent `only`, or of all agents. A server whose name is taken is
    /// skipped.
    pub async fn import(
        &self,
        place: &Place,
        only: Option<OtherAgent>,
        dry_run: bool,
    ) -> Result<McpImports, ApiError> {
        let user_file = self.scope_file(place, McpScope::User);
        let local_file = self.scope_file(place, McpScope::Local);
        let mut taken = place.config.settings.mcp.servers.clone();
        let files = agent_files(&self.paths.home, &place.env);
        let root = place.config.project.main_root.clone();
        let project = place.config.project.clone();
        let paths = self.paths.clone();

        let import = move || {
            let mut servers = Vec::new();
            let mut problems = Vec::new();
            for (agent, file) in files {
                if only.is_some_and(|only| only != agent) {
                    continue;
                }
                let found = read(agent, &file, &root).unwrap_or_else(|error| {
                    problems.push(Problem::new(Severity::Warning, &file, format!("{error:#}")));
                    Vec::new()
                });
                for FoundServer { name, scope, entry } in found {
                    let settings = accept(&name, entry, &mut taken);
                    if !dry_run && let Ok((settings, keys)) = &settings {
                        let target = match scope {
                            McpScope::Local => &local_file,
                            _ => &user_file,
                        };
                        edit::add_toml(target, &name, settings)?;
                        let server = ServerName {
                            scope,
                            project: &project,
                            name: &name,
                        };
                        server.store(&paths, keys)?;
                    }
                    servers.push(McpImported::new(name, agent, scope).skipped(settings.err()));
                }
            }
            Ok(McpImports::new(servers, problems))
        };
        agentd_exec::blocking(import).await?
    }
}

/// Returns the files in which the other agents keep the user's servers.
fn agent_files(home: &Path, env: &Env) -> [(OtherAgent, PathBuf); 4] {
    let folder = |name: &str, usual: &str| {
        env.get(name)
            .filter(|value| !value.is_empty())
            .map_or(home.join(usual), PathBuf::from)
    };
    let opencode = folder("XDG_CONFIG_HOME", ".config").join("opencode");
    [
        (
            OtherAgent::Claude,
            folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
        ),
        (
            OtherAgent::Codex,
            folder("CODEX_HOME", ".codex").join("config.toml"),
        ),
        (OtherAgent::Opencode, opencode.join("opencode.jsonc")),
        (OtherAgent::Opencode, opencode.join("opencode.json")),
    ]
}

/// Reads an agent's servers. Claude Code's file also has servers for the project at `root`.
fn read(agent: OtherAgent, file: &Path, root: &Path) -> anyhow::Result<Vec<FoundServer>> {
    let text = edit::text_of(file)?;
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let servers_in = |servers: &Value, scope, translate: fn(&Value) -> Result<Value, String>| {
        let found = |(name, entry): (&String, _)| FoundServer {
            name: name.clone(),
            scope,
            entry: translate(entry),
        };
        servers
            .as_object()
            .into_iter()
            .flatten()
            .map(found)
            .collect::<Vec<_>>()
    };
    Ok(match agent {
        OtherAgent::Codex => servers_in(
            &agentd_config::parse_toml::<Value>(&text)?["mcp_servers"],
            McpScope::User,
            from_codex,
        ),
        OtherAgent::Opencode => servers_in(
            &json5::from_str::<Value>(&text)?["mcp"],
            McpScope::User,
            from_opencode,
        ),
        _ => {
            let all: Value = serde_json::from_str(&text)?;
            let local = &all["projects"][root.to_string_lossy().as_ref()]["mcpServers"];
            let mut found = servers_in(local, McpScope::Local, |entry| Ok(entry.clone()));
            found.extend(servers_in(&all["mcpServers"], McpScope::User, |entry| {
                Ok(entry.clone())
            }));
            found
        }
    })
}

/// Validates a server, and adds it to `taken`. Returns it without its keys, and those keys. The
/// error says why the server is skipped.
fn accept(
    name: &str,
    entry: Result<Value, String>,
    taken: &mut BTreeMap<String, ServerSettings>,
) -> Result<(ServerSettings, Env), String> {
    let mut entry = entry?;
    let (as_given, _) = json::server(entry.clone())?;
    edit::check(name, &as_given)?;
    let keys = keys::extract(name, &mut entry);
    let (settings, _) = json::server(entry)?;
    match taken.get(name) {
        Some(existing) if *existing == settings || *existing == as_given => {
            Err("it is there already".into())
        }
        Some(_) => Err("another server has this name".into()),
        None => Ok((taken.entry(name.into()).or_insert(settings).clone(), keys)),
    }
}

/// Translates an entry of Codex's `mcp_servers` into the form of `.mcp.json`.
fn from_codex(entry: &Value) -> Result<Value, String> {
    let has_items = |key: &str| entry[key].as_array().is_some_and(|items| !items.is_empty());
    // Importing the server without its limits would widen what the model may call.
    if has_items("enabled_tools") || has_items("disabled_tools") {
        return Err(
            "it limits the server's tools: add it by hand, with deny rules for those".into(),
        );
    }

    let table = |key: &str| entry[key].as_object().cloned().unwrap_or_default();
    let mut headers = table("http_headers");
    let mut env = table("env");
    for (name, variable) in table("env_http_headers") {
        headers.insert(
            name,
            format!("${{{}}}", variable.as_str().unwrap_or_default()).into(),
        );
    }
    if let Some(variable) = entry["bearer_token_env_var"].as_str() {
        headers.insert(
            "Authorization".into(),
            format!("Bearer ${{{variable}}}").into(),
        );
    }
    for variable in entry["env_vars"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
    {
        env.entry(variable)
            .or_insert(format!("${{{variable}:-}}").into());
    }

    let seconds = |key: &str| entry[key].as_f64().map(|seconds| seconds.ceil() as u32);
    Ok(json!({
        "command": entry["command"],
        "args": entry["args"],
        "env": env,
        "cwd": entry["cwd"],
        "url": entry["url"],
        "headers": headers,
        "oauth": {"scopes": entry["scopes"]},
        "enabled": entry["enabled"],
        "start_timeout": seconds("startup_timeout_sec"),
        "call_timeout": seconds("tool_timeout_sec"),
    }))
}

/// Translates an entry of opencode's `mcp` into the form of `.mcp.json`.
fn from_opencode(entry: &Value) -> Result<Value, String> {
    let text = entry.to_string();
    if text.contains("{file:") {
        return Err("it reads a value from a file: add it by hand, with a variable".into());
    }
    // opencode writes `{env:NAME}` where we write `${NAME}`.
    let entry: Value =
        serde_json::from_str(&text.replace("{env:", "${")).map_err(|error| error.to_string())?;
    let words = entry["command"]
        .as_array()
        .and_then(|words| words.split_first());
    let mut ours = Map::from_iter(
        ["url", "headers", "oauth", "enabled"].map(|key| (key.into(), entry[key].clone())),
    );
    ours.insert("env".into(), entry["environment"].clone());
    if let Some((command, args)) = words {
        ours.insert("command".into(), command.clone());
        ours.insert("args".into(), args.into());
    }
    Ok(ours.into())
}
