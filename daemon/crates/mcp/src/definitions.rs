//! Gathers the servers that are defined for a project, from plugins, the settings, `.mcp.json`
//! files and the session's client.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentd_config::keys::ServerName;
use agentd_config::mcp::ServerSettings;
use agentd_config::{ProjectConfig, secret};
use agentd_protocol::Env;
use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::mcp::{McpScope, McpStatus};
use serde_json::Value;

use super::brought::{self, Brought};
use super::json;
use super::plugin::server_name;

/// A project's servers by name, and the problems found in their files.
#[derive(Default)]
pub(super) struct Definitions {
    pub(super) servers: BTreeMap<String, Definition>,
    pub(super) problems: Vec<Problem>,
}

/// A server as it is written, before variables are filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    pub name: String,
    pub settings: ServerSettings,
    pub provenance: Provenance,
    /// The keys that were stored for it, by the variables that stand for them.
    pub(super) keys: Env,
    /// The line of the definition in its file, if that is known.
    pub(super) line: Option<u32>,
    /// Why the server may not be started, as a status and a reason.
    pub(super) blocker: Option<(McpStatus, String)>,
}

/// Where a definition comes from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provenance {
    /// The file that holds the definition, or `None` for the settings and for a client's server.
    pub file: Option<PathBuf>,
    pub plugin: Option<String>,
    /// The folder in which the server's program starts.
    pub folder: PathBuf,
    /// Variables that `${…}` finds before the client's. The server's program gets them too.
    pub variables: Env,
    pub is_trusted: bool,
    /// Whether a client brought the definition to a session.
    pub is_brought: bool,
}

impl Definitions {
    /// Gathers the definitions that apply outside any session.
    pub(super) fn gather(config: &ProjectConfig) -> Self {
        Self::with_brought(config, &Brought::new())
    }

    /// Gathers the definitions of every source. A later source overrides an earlier one.
    pub(super) fn with_brought(config: &ProjectConfig, brought: &Brought) -> Self {
        let root = &config.project.root;
        let variables = Env::from([(
            "CLAUDE_PROJECT_DIR".into(),
            root.to_string_lossy().into_owned(),
        )]);
        let user_provenance = Provenance {
            folder: root.clone(),
            variables,
            is_trusted: true,
            ..Provenance::default()
        };
        let in_settings = &config.settings.mcp.servers;

        let mut all = Self::default();
        for plugin in config.plugins.iter() {
            all.add_plugin(plugin, &user_provenance);
        }
        for (name, settings) in in_settings.iter().filter(|(_, settings)| settings.enabled) {
            all.add(name, Ok(settings.clone()), &user_provenance, None);
        }
        for (file, text) in &config.server_files {
            // A linked worktree may take its file from the first one, and still runs the servers in
            // itself.
            let folder = file
                .parent()
                .filter(|folder| folder.starts_with(root))
                .unwrap_or(root)
                .to_owned();
            let provenance = Provenance {
                folder,
                is_trusted: config.is_trusted(),
                ..user_provenance.clone()
            };
            all.add_file(file, text, provenance);
        }
        for (name, entry) in brought {
            let provenance = Provenance {
                is_brought: true,
                ..user_provenance.clone()
            };
            all.add(name, brought::read(entry), &provenance, None);
        }
        // These come last, so that the settings can disable a server from any source.
        for (name, settings) in in_settings.iter().filter(|(_, settings)| !settings.enabled) {
            all.servers.remove(name);
            all.add(name, Ok(settings.clone()), &user_provenance, None);
        }
        for definition in all.servers.values_mut() {
            definition.find_keys(config);
        }
        all
    }

    /// Adds the servers of a text in the form of `.mcp.json`.
    pub(super) fn add_file(&mut self, file: &Path, text: &str, provenance: Provenance) {
        let provenance = Provenance {
            file: Some(file.to_owned()),
            ..provenance
        };
        let entries = match json::entries(file, text) {
            Ok(entries) => entries,
            Err(problem) => {
                self.problems.push(*problem);
                return;
            }
        };
        for (name, entry) in entries {
            let line = json::line_of(text, &name);
            let name = provenance
                .plugin
                .as_ref()
                .map(|plugin| server_name(plugin, &name))
                .unwrap_or(name);
            let note = |message| {
                Problem::new(Severity::Note, file, message)
                    .line(line)
                    .key(name.clone())
                    .unsupported(true)
            };
            let read = json::server(entry).map(|(settings, unknown)| {
                for key in unknown {
                    self.problems
                        .push(note(format!("unknown key {key}, ignored")));
                }
                settings
            });
            if let Some(earlier) = self.servers.get(&name) {
                // An untrusted project cannot displace a server that works.
                if !provenance.is_trusted {
                    continue;
                }
                let place = earlier
                    .provenance
                    .file
                    .as_deref()
                    .unwrap_or(Path::new("the settings"))
                    .display();
                self.problems.push(note(format!(
                    "it replaces the server of this name in {place}"
                )));
            }
            self.add(&name, read, &provenance, line);
        }
    }

    /// Adds a server. One that is invalid, disabled or untrusted is kept with the reason, so that
    /// it can be listed.
    fn add(
        &mut self,
        name: &str,
        read: Result<ServerSettings, String>,
        provenance: &Provenance,
        line: Option<u32>,
    ) {
        let blocker = match &read {
            Err(mistake) => Some((McpStatus::Invalid, mistake.clone())),
            Ok(settings) if !settings.enabled => {
                Some((McpStatus::Disabled, "it is disabled".into()))
            }
            Ok(_) if !provenance.is_trusted => Some((
                McpStatus::Untrusted,
                "the project is not trusted: run `agentctl trust`".into(),
            )),
            Ok(_) => None,
        };
        let definition = Definition {
            name: name.into(),
            settings: read.unwrap_or_default(),
            provenance: provenance.clone(),
            keys: Env::new(),
            line,
            blocker,
        };
        self.servers.insert(name.into(), definition);
    }
}

impl Definition {
    fn find_keys(&mut self, config: &ProjectConfig) {
        let scopes: &[McpScope] = match &self.provenance {
            Provenance {
                plugin: Some(_), ..
            }
            | Provenance {
                is_brought: true, ..
            } => &[],
            Provenance { file: Some(_), .. } => &[McpScope::Project],
            _ => &[McpScope::User, McpScope::Local],
        };
        for &scope in scopes {
            let server = ServerName {
                scope,
                project: &config.project,
                name: &self.name,
            };
            self.keys
                .extend(config.settings.stored_keys.of_server(&server));
        }
    }

    /// Iterates over the command and its arguments, or the URL, as written.
    pub(super) fn target_words(&self) -> impl Iterator<Item = &str> {
        let ServerSettings {
            command, args, url, ..
        } = &self.settings;
        command.iter().chain(args).chain(url).map(String::as_str)
    }

    /// Returns the command line or URL as written, with secrets hidden.
    pub(super) fn target(&self) -> String {
        let mut words: Value = self.target_words().collect();
        secret::hide(&mut words);
        let target = words
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join(" ");
        self.keys.keys().fold(target, |target, variable| {
            target.replace(&format!("${{{variable}}}"), secret::HIDDEN)
        })
    }
}
