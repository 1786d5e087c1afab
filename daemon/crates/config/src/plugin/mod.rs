//! What a plugin declares. Reading a plugin runs none of its code, and follows no path out of its
//! folder.

mod installed;
mod manifest;

use std::path::{Component, Path, PathBuf};

use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::{Env, Paths};

pub use self::installed::{Installed, Record, Version};
use crate::Stamps;
use crate::hooks::Hook;
use crate::locate::Finding;

/// The variables that name a plugin's folder.
const ROOT_VARIABLES: [&str; 2] = ["CLAUDE_PLUGIN_ROOT", "AGENTD_PLUGIN_ROOT"];
/// The variables that name the folder that a plugin may write in.
const DATA_VARIABLES: [&str; 2] = ["CLAUDE_PLUGIN_DATA", "AGENTD_PLUGIN_DATA"];
/// Where a plugin's manifest may be. The first that exists is used.
pub const MANIFESTS: [&str; 2] = [".claude-plugin/plugin.json", "plugin.json"];

/// One plugin, as read from its folder. A broken part is left out and listed in `problems`.
#[derive(Debug, Default)]
pub struct Plugin {
    pub name: String,
    pub version: Option<String>,
    pub description: String,
    /// The canonical path of the plugin's folder.
    pub root: PathBuf,
    /// The folder that the plugin may write in. It is set only for a plugin that is in use.
    data_folder: Option<PathBuf>,
    /// The folders and files with skills. This list and the next two hold only existing paths.
    pub skills: Vec<PathBuf>,
    pub commands: Vec<PathBuf>,
    pub agents: Vec<PathBuf>,
    pub hooks: Vec<Hook>,
    /// The files that declare `mcpServers`, each with its text.
    pub server_files: Vec<(PathBuf, String)>,
    /// The tools that the plugin needs.
    pub tools: Vec<String>,
    /// The MCP servers whose resources the plugin needs.
    pub resource_servers: Vec<String>,
    pub problems: Vec<Problem>,
    /// The file that problems point at: the manifest, or without one the plugin's folder.
    manifest_file: PathBuf,
    /// Empty when there is no manifest.
    manifest_text: String,
}

impl Plugin {
    /// Reads the plugin in the folder `root`. `name` is used unless the manifest has a name.
    pub fn read(root: &Path, name: &str, stamps: &mut Stamps) -> Self {
        let root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
        let mut plugin = Self {
            name: name.to_owned(),
            manifest_file: root.clone(),
            root,
            ..Self::default()
        };
        if stamps.note(&plugin.root) {
            manifest::read_into(&mut plugin, stamps);
        } else {
            let message = format!("its files are gone: run `agentctl plugin update {name}`");
            plugin.report(Severity::Error, "", message);
        }
        plugin
    }

    /// Returns the variables that name the plugin's folders, in its texts and to its programs.
    pub fn variables(&self) -> Env {
        let mut variables = Env::new();
        for name in ROOT_VARIABLES {
            variables.insert(name.into(), self.root.to_string_lossy().into());
        }
        if let Some(folder) = &self.data_folder {
            for name in DATA_VARIABLES {
                variables.insert(name.into(), folder.to_string_lossy().into());
            }
        }
        variables
    }

    pub fn has_manifest(&self) -> bool {
        MANIFESTS.iter().any(|name| self.root.join(name).exists())
    }

    /// Makes a problem at a key of the manifest. An empty key stands for the whole plugin.
    pub fn problem(&self, severity: Severity, key: &str, message: String) -> Problem {
        let finding = if key.is_empty() || self.manifest_text.is_empty() {
            Finding::without_key(severity, message)
        } else {
            Finding::new(severity, [key], message)
        };
        finding.into_problem(&self.manifest_file, &self.manifest_text)
    }

    /// Returns the canonical form of a path that the plugin names, or why it cannot be used.
    pub fn resolve(&self, written: &str) -> Result<PathBuf, String> {
        let relative = ROOT_VARIABLES
            .iter()
            .find_map(|name| written.strip_prefix(&format!("${{{name}}}/")))
            .unwrap_or(written);
        // A plugin may have been written on Windows.
        let relative = PathBuf::from(relative.replace('\\', "/"));

        let leaves_folder = || format!("{written:?} leaves the plugin's folder");
        if !stays_inside(&relative) {
            return Err(leaves_folder());
        }
        match self.root.join(relative).canonicalize() {
            Ok(real) if real.starts_with(&self.root) => Ok(real),
            Ok(_) => Err(leaves_folder()),
            Err(_) => Err(format!("{written:?} does not exist in the plugin")),
        }
    }

    fn report(&mut self, severity: Severity, key: &str, message: impl Into<String>) {
        let problem = self.problem(severity, key, message.into());
        self.problems.push(problem);
    }
}

/// Reads the plugins that are enabled. If the list of plugins is damaged, there are none.
pub(crate) fn load_enabled(paths: &Paths, stamps: &mut Stamps) -> Vec<Plugin> {
    stamps.note(&Installed::file(paths));
    let Installed(records) = Installed::read(paths).unwrap_or_default();

    let mut plugins = Vec::new();
    for (name, record) in records {
        if !record.enabled {
            continue;
        }
        let mut plugin = Plugin::read(&record.current.folder(paths, &name), &name, stamps);
        plugin.data_folder = Some(Installed::data_folder(paths, &name));
        let variables = plugin.variables();
        for hook in &mut plugin.hooks {
            hook.variables.clone_from(&variables);
        }
        plugins.push(plugin);
    }
    plugins
}

/// Whether a path is relative and never climbs above the folder where it starts.
fn stays_inside(path: &Path) -> bool {
    let mut depth = 0;
    for step in path.components() {
        match step {
            Component::Normal(_) => depth += 1,
            Component::CurDir => {}
            Component::ParentDir if depth > 0 => depth -= 1,
            Component::ParentDir | Component::RootDir | Component::Prefix(_) => return false,
        }
    }
    true
}
