//! Fills in a [`Plugin`] from its manifest, `plugin.json`, and from the usual places in its folder.
//! The manifest is optional, and adds to what is in the usual places.

use std::path::{Path, PathBuf};

use agentd_protocol::config::{Problem, Severity};
use serde_json::{Map, Value};

use super::{MANIFESTS, Plugin};
use crate::locate::Finding;
use crate::{Stamps, hook_check, parse, read_text};

const MANIFEST_KEYS: [&str; 21] = [
    "$schema",
    "name",
    "version",
    "description",
    "author",
    "homepage",
    "repository",
    "license",
    "keywords",
    "displayName",
    "category",
    "tags",
    "metadata",
    "strict",
    "skills",
    "commands",
    "agents",
    "hooks",
    "mcpServers",
    "tools",
    "resources",
];
/// The usual places of the parts that agentd does not load, and what they hold.
const UNSUPPORTED_PARTS: [(&str, &str); 7] = [
    (".lsp.json", "language servers"),
    ("bin", "programs for the PATH"),
    ("monitors", "monitors"),
    ("output-styles", "output styles"),
    ("settings.json", "settings"),
    ("themes", "themes"),
    ("workflows", "workflows"),
];
/// The length of the longest name of a plugin.
const MAX_NAME_BYTES: usize = 64;

type Fields = Map<String, Value>;

/// Reads all that the plugin in `plugin.root` declares.
pub(super) fn read_into(plugin: &mut Plugin, stamps: &mut Stamps) {
    let manifest = read_manifest(plugin, stamps);
    check_name(plugin);

    plugin.skills = find_paths(plugin, &manifest, "skills", "skills");
    plugin.commands = find_paths(plugin, &manifest, "commands", "commands");
    plugin.agents = find_paths(plugin, &manifest, "agents", "agents");
    for file in find_paths(plugin, &manifest, "hooks", "hooks/hooks.json") {
        stamps.note(&file);
        if let Some((text, fields)) = read_json(plugin, &file) {
            add_hooks(plugin, &file, &text, &fields.into(), &[]);
        }
    }
    for file in find_paths(plugin, &manifest, "mcpServers", ".mcp.json") {
        stamps.note(&file);
        if let Some((text, _)) = read_json(plugin, &file) {
            plugin.server_files.push((file, text));
        }
    }

    // Hooks and servers may also be written in the manifest itself.
    let file = plugin.manifest_file.clone();
    let text = plugin.manifest_text.clone();
    if let Some(hooks @ Value::Object(_)) = manifest.get("hooks") {
        add_hooks(plugin, &file, &text, hooks, &["hooks"]);
    }
    if manifest.get("mcpServers").is_some_and(Value::is_object) {
        plugin.server_files.push((file, text));
    }

    // A plugin may be a single skill.
    if plugin.skills.is_empty() {
        plugin.skills.extend(plugin.resolve("SKILL.md"));
    }
    for (name, what) in UNSUPPORTED_PARTS {
        if let Ok(path) = plugin.resolve(name) {
            let message = format!("agentd does not load a plugin's {what}");
            let problem = Problem::new(Severity::Note, path, message);
            plugin.problems.push(problem.unsupported(true));
        }
    }

    add_needed_tools(plugin, &manifest);
    add_needed_resources(plugin, &manifest);
}

/// Sets the plugin's name, version and description, and returns the fields of its manifest.
fn read_manifest(plugin: &mut Plugin, stamps: &mut Stamps) -> Fields {
    let candidates = MANIFESTS.map(|name| plugin.root.join(name));
    let Some(file) = candidates.into_iter().find(|file| stamps.note(file)) else {
        return Fields::new();
    };
    let Some((text, mut fields)) = read_json(plugin, &file) else {
        return Fields::new();
    };
    plugin.manifest_file = file;
    plugin.manifest_text = text;
    fields.retain(|_, value| !value.is_null());

    plugin.version = text_field(&fields, "version");
    plugin.description = text_field(&fields, "description").unwrap_or_default();
    match fields.get("name").and_then(Value::as_str) {
        Some(name) => plugin.name = name.split_whitespace().collect::<Vec<_>>().join("-"),
        None => plugin.report(Severity::Error, "name", "a plugin needs a `name`, as text"),
    }
    for key in fields.keys() {
        if !MANIFEST_KEYS.contains(&key.as_str()) {
            let problem = plugin.problem(Severity::Warning, key, "unknown key, ignored".into());
            plugin.problems.push(problem.unsupported(true));
        }
    }
    fields
}

/// A plugin's name becomes a folder's name, and a part of the names of commands and tools.
fn check_name(plugin: &mut Plugin) {
    let name = &plugin.name;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_valid = name.chars().all(is_allowed)
        && name.starts_with(char::is_alphanumeric)
        && name.len() <= MAX_NAME_BYTES;
    if !is_valid {
        let message = format!(
            "{name:?} cannot be a name: give up to {MAX_NAME_BYTES} letters, digits, `-`, `_` and \
             `.`"
        );
        plugin.report(Severity::Error, "name", message);
    }
}

/// Returns the `usual` path if it exists, and the paths that the manifest has under `key`. With
/// `"strict": false`, a marketplace has picked some of a folder's parts, and only those count.
fn find_paths(plugin: &mut Plugin, manifest: &Fields, key: &str, usual: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let is_picked =
        manifest.get("strict") == Some(&Value::Bool(false)) && manifest.contains_key(key);
    if !is_picked && let Ok(path) = plugin.resolve(usual) {
        paths.push(path);
    }
    let is_inline =
        matches!(key, "hooks" | "mcpServers") && manifest.get(key).is_some_and(Value::is_object);
    if is_inline {
        return paths;
    }

    for item in list_field(manifest, key) {
        let resolved = match item.as_str() {
            Some(path) => plugin.resolve(path),
            None => Err("give a path, or a list of paths".to_owned()),
        };
        match resolved {
            Ok(path) if paths.contains(&path) => {}
            Ok(path) => paths.push(path),
            Err(message) => plugin.report(Severity::Error, key, message),
        }
    }
    paths
}

/// Adds the hooks in `value`, which is at `value_path` in the file. The events are either at the
/// top of `value` or under its key `hooks`.
fn add_hooks(plugin: &mut Plugin, file: &Path, text: &str, value: &Value, value_path: &[&str]) {
    let mut events = value;
    let mut events_path: Vec<String> = value_path.iter().map(|step| (*step).to_owned()).collect();
    if let Some(inner) = value.get("hooks") {
        events = inner;
        events_path.push("hooks".to_owned());
    }

    let mut findings = Vec::new();
    let hooks = hook_check::compile_table(events, file, None, &mut findings);
    plugin.hooks.extend(hooks);
    Finding::keep_first(&mut findings);
    for mut finding in findings {
        // Each path starts with `hooks`, which is where the events are in a settings file.
        finding.path = [&events_path, &finding.path[1..]].concat();
        plugin.problems.push(finding.into_problem(file, text));
    }
}

fn add_needed_tools(plugin: &mut Plugin, manifest: &Fields) {
    for tool in list_field(manifest, "tools") {
        match tool.as_str() {
            Some(name) => plugin.tools.push(name.to_owned()),
            None => plugin.report(
                Severity::Error,
                "tools",
                "give a list of the names of tools",
            ),
        }
    }
}

/// A resource is a path in the plugin, which must exist, or a resource of an MCP server.
fn add_needed_resources(plugin: &mut Plugin, manifest: &Fields) {
    for resource in list_field(manifest, "resources") {
        if let Some(path) = resource.as_str() {
            if let Err(message) = plugin.resolve(path) {
                plugin.report(Severity::Error, "resources", message);
            }
        } else if let Some(server) = resource["server"].as_str()
            && resource["uri"].is_string()
        {
            plugin.resource_servers.push(server.to_owned());
        } else {
            let message = "give a path in the plugin, or an object with a `server` and a `uri`";
            plugin.report(Severity::Error, "resources", message);
        }
    }
}

/// Returns the text and the fields of a JSON file, or reports why it cannot be used.
fn read_json(plugin: &mut Plugin, file: &Path) -> Option<(String, Fields)> {
    let problem = match read_text(file) {
        Ok(text) => match parse(file, &text) {
            Ok(fields) => return Some((text, fields)),
            Err(problem) => *problem,
        },
        Err(error) => Problem::new(Severity::Error, file, format!("cannot be read: {error}")),
    };
    plugin.problems.push(problem);
    None
}

/// Returns a field as text, also if it was written as a number.
fn text_field(fields: &Fields, key: &str) -> Option<String> {
    Some(match fields.get(key)? {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    })
}

/// Returns the items of a field. A single value counts as a list of one item.
fn list_field<'a>(fields: &'a Fields, key: &str) -> &'a [Value] {
    match fields.get(key) {
        Some(Value::Array(items)) => items,
        Some(item) => std::slice::from_ref(item),
        None => &[],
    }
}
