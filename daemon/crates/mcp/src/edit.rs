//! Adds servers' definitions to the settings or to `.mcp.json`, and removes them.

use std::io;
use std::path::{Path, PathBuf};

use agentd_config::keys::ServerName;
use agentd_config::mcp::ServerSettings;
use agentd_config::{document, edit_text, edit_toml, parse, read_text};
use agentd_core::ApiError;
use agentd_protocol::code;
use agentd_protocol::mcp::{McpEdit, McpScope};
use anyhow::{Context, Result};
use serde_json::{Map, Value};
use toml_edit::{Item, TableLike};

use super::launch::{Kind, parse_url};
use super::{Mcp, Place, json, keys};

impl Mcp {
    /// Saves a new server in the file of `scope`, and its keys in the keys file. `entry` is in the
    /// form of `.mcp.json`.
    pub async fn add(
        &self,
        place: &Place,
        scope: McpScope,
        name: &str,
        mut entry: Value,
    ) -> Result<McpEdit, ApiError> {
        let (settings, unknown) = json::server(entry.clone()).map_err(ApiError::invalid)?;
        if let Some(key) = unknown.first() {
            return Err(ApiError::invalid(format!(
                "a server has no key {key}: see docs/mcp.md"
            )));
        }
        check(name, &settings).map_err(ApiError::invalid)?;

        let keys = keys::extract(name, &mut entry);
        let (settings, _) = json::server(entry.clone()).map_err(ApiError::invalid)?;

        let file = self.scope_file(place, scope);
        let owned_name = name.to_owned();
        let edit = McpEdit::new(scope, &file);
        let paths = self.paths.clone();
        let config = place.config.clone();
        let save = move || {
            // This fails if the name is taken, and so spares that server's keys.
            match scope {
                McpScope::Project => add_json(&file, &owned_name, entry)?,
                _ => add_toml(&file, &owned_name, &settings)?,
            }
            let server = ServerName {
                scope,
                project: &config.project,
                name: &owned_name,
            };
            server.store(&paths, &keys)
        };
        agentd_exec::blocking(save).await?.map_err(settings_error)?;
        self.keep_trust(place, name).await?;
        Ok(edit)
    }

    /// Deletes a server's definition and stops the server. Without a `scope`, exactly one scope
    /// must define it.
    pub async fn remove(
        &self,
        place: &Place,
        scope: Option<McpScope>,
        name: &str,
    ) -> Result<McpEdit, ApiError> {
        let scopes = match scope {
            Some(scope) => vec![scope],
            None => vec![McpScope::Local, McpScope::Project, McpScope::User],
        };
        let files: Vec<_> = scopes
            .into_iter()
            .map(|scope| McpEdit::new(scope, self.scope_file(place, scope)))
            .collect();
        let owned_name = name.to_owned();
        let paths = self.paths.clone();
        let config = place.config.clone();
        let remove = move || {
            let edit = remove_from_one(files, &owned_name)?;
            let server = ServerName {
                scope: edit.scope,
                project: &config.project,
                name: &owned_name,
            };
            server.store(&paths, &Default::default())?;
            anyhow::Ok(edit)
        };
        let edit = agentd_exec::blocking(remove)
            .await?
            .map_err(settings_error)?;

        let root = &place.config.project.root;
        self.pool
            .stop(|launch| {
                launch.definition.name == name
                    && (edit.scope == McpScope::User || launch.root == *root)
            })
            .await;
        Ok(edit)
    }

    /// Returns the file in which a scope's servers are defined.
    pub(super) fn scope_file(&self, place: &Place, scope: McpScope) -> PathBuf {
        let project = &place.config.project;
        match scope {
            McpScope::Project => project.root.join(".mcp.json"),
            McpScope::Local => self.config.saved_rules(project),
            _ => self.paths.config_file(),
        }
    }

    /// Trusts the project again if it was trusted and only the server `name` is new. A user need
    /// not be asked to trust a server that they have just typed.
    async fn keep_trust(&self, place: &Place, name: &str) -> Result<(), ApiError> {
        let root = &place.config.project.root;
        let edited = self.config.project(root).await;
        let is_added_server = |key: &str| key.strip_prefix("mcpServers.") == Some(name);
        let mut new = edited.trust.items.iter().filter(|item| item.new);
        if place.config.is_trusted()
            && !edited.is_trusted()
            && new.all(|item| is_added_server(&item.key))
        {
            self.config
                .trust(root.clone(), Some(edited.trust.digest.clone()))
                .await
                .map_err(ApiError::failed)?;
        }
        Ok(())
    }
}

/// Validates a definition as far as that is possible without an environment.
pub(super) fn check(name: &str, settings: &ServerSettings) -> Result<(), String> {
    if name.trim().is_empty() || name.contains(char::is_control) {
        return Err(format!("{name:?} is no name for a server"));
    }
    match Kind::of(settings)? {
        Kind::Http { url } if !url.contains("${") => parse_url(url).map(drop),
        _ => Ok(()),
    }
}

/// Adds a server to a settings file, without the keys that have their default values.
pub(super) fn add_toml(file: &Path, name: &str, settings: &ServerSettings) -> Result<()> {
    let mut entry = toml_edit::ser::to_document(settings)?;
    let defaults = toml_edit::ser::to_document(&ServerSettings::default())?;
    drop_defaults(entry.as_table_mut(), defaults.as_table());
    edit_toml(file, |all| {
        anyhow::ensure!(!document::has(all, &toml_key(name)), name_taken(name));
        document::put(all, &toml_key(name), Item::Table(entry.into_table()))
    })
}

fn toml_key(name: &str) -> [String; 3] {
    ["mcp", "servers", name].map(str::to_owned)
}

fn drop_defaults(table: &mut dyn TableLike, defaults: &dyn TableLike) {
    for (key, default) in defaults.iter() {
        if table
            .get(key)
            .is_some_and(|value| value.to_string() == default.to_string())
        {
            table.remove(key);
        } else if let Some((inner, default)) = table
            .get_mut(key)
            .and_then(Item::as_table_like_mut)
            .zip(default.as_table_like())
        {
            drop_defaults(inner, default);
        }
    }
}

fn add_json(file: &Path, name: &str, entry: Value) -> Result<()> {
    edit_json(file, |servers| {
        anyhow::ensure!(!servers.contains_key(name), name_taken(name));
        servers.insert(name.into(), entry);
        Ok(())
    })
}

/// Removes the server from the one file among `files` that defines it, and returns that file.
fn remove_from_one(files: Vec<McpEdit>, name: &str) -> Result<McpEdit> {
    let mut holders = Vec::new();
    // A file that cannot be parsed matters only if no other file defines the server.
    let mut broken = None;
    for edit in files {
        let text = text_of(&edit.file)?;
        let holds = match edit.scope {
            McpScope::Project => {
                json::entries(&edit.file, &text).map(|servers| servers.contains_key(name))
            }
            _ => parse(&edit.file, &text)
                .map(|all| !Value::Object(all)["mcp"]["servers"][name].is_null()),
        };
        match holds {
            Ok(true) => holders.push(edit),
            Ok(false) => {}
            Err(problem) => broken = Some(problem),
        }
    }

    let scopes: Vec<_> = holders.iter().map(|edit| edit.scope.as_str()).collect();
    if scopes.len() > 1 {
        let message = format!(
            "{name} is defined in the scopes {}: name one with --scope",
            scopes.join(" and ")
        );
        return Err(ApiError::invalid(message).into());
    }
    let edit = holders.pop().ok_or_else(|| match broken {
        Some(problem) => ApiError::new(code::SETTINGS, problem),
        None => ApiError::not_found(format!(
            "no file that agentctl edits defines {name:?}: see `agentctl mcp list`"
        )),
    })?;
    match edit.scope {
        McpScope::Project => edit_json(&edit.file, |servers| {
            servers.shift_remove(name);
            Ok(())
        })?,
        _ => edit_toml(&edit.file, |all| document::remove(all, &toml_key(name)))?,
    }
    Ok(edit)
}

/// Changes the servers of a `.mcp.json`, and keeps its other keys.
fn edit_json(file: &Path, edit: impl FnOnce(&mut Map<String, Value>) -> Result<()>) -> Result<()> {
    edit_text(file, |text| {
        let has_servers = !json::entries(file, text)?.is_empty();
        let mut top = parse(file, text)?;
        match json::wrapper(&top) {
            // The file has its servers at the top level, and stays that way.
            None if has_servers => edit(&mut top)?,
            key => {
                let servers = top
                    .entry(key.unwrap_or("mcpServers"))
                    .or_insert(Map::new().into());
                edit(
                    servers
                        .as_object_mut()
                        .context("the servers are not an object")?,
                )?;
            }
        }
        let text = serde_json::to_string_pretty(&top)? + "\n";
        agentd_exec::protected::approve(file, text.as_bytes());
        Ok(text)
    })
}

/// Empty for a file that does not exist.
pub(super) fn text_of(file: &Path) -> Result<String> {
    match read_text(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        read => read.with_context(|| format!("cannot read {}", file.display())),
    }
}

/// Keeps an `ApiError` as it is, and reports any other error as a problem with the settings.
fn settings_error(error: anyhow::Error) -> ApiError {
    error
        .downcast()
        .unwrap_or_else(|error| ApiError::new(code::SETTINGS, format!("{error:#}")))
}

fn name_taken(name: &str) -> ApiError {
    ApiError::conflict(format!(
        "a server named {name} is there already: `agentctl mcp remove` it first"
    ))
}
