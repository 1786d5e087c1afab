//! Reads a `marketplace.json`: where each plugin's files are, and what its entry adds to the
//! plugin's own manifest. All of these functions block.

use std::fs;
use std::path::{Path, PathBuf};

use agentd_config::plugin::MANIFESTS;
use agentd_config::{parse, read_text};
use agentd_core::ApiError;
use agentd_protocol::plugin::{OfferedPlugin, Origin};
use anyhow::Context;
use serde_json::{Map, Value, json};

use super::fetch;

/// Where the file may be. The first that exists is used.
const FILES: [&str; 2] = [".claude-plugin/marketplace.json", "marketplace.json"];
/// The keys of a manifest that name a plugin's parts.
const PART_KEYS: [&str; 5] = ["skills", "commands", "agents", "hooks", "mcpServers"];
/// How many names of plugins are given in a hint.
const MAX_SUGGESTIONS: usize = 50;
/// How alike two names must be, from 0 to 1, for one to be suggested in place of the other.
const MIN_SIMILARITY: f64 = 0.7;

type Fields = Map<String, Value>;

/// The content of a `marketplace.json`.
pub(super) struct Listing {
    pub(super) name: String,
    entries: Vec<Entry>,
    /// The folder in which a source that is a bare name lies.
    plugin_root: PathBuf,
}

/// One plugin of a marketplace.
#[derive(Clone)]
pub(super) struct Entry {
    name: String,
    fields: Fields,
}

/// Where a plugin's files are.
pub(super) enum Location {
    /// A folder of the marketplace itself.
    Inside(PathBuf),
    Elsewhere(Origin),
}

impl Listing {
    /// Reads the marketplace in a folder. `label` names the folder in errors.
    pub(super) fn read(folder: &Path, label: &str) -> Result<Self, ApiError> {
        let Some(name) = FILES.iter().find(|name| folder.join(name).is_file()) else {
            return Err(ApiError::not_found(format!("{label} has no {}", FILES[0])));
        };
        let shown = Path::new(label).join(name);
        let text = read_text(folder.join(name))
            .with_context(|| format!("cannot read {}", shown.display()))?;
        let file = Value::from(parse(&shown, &text).map_err(ApiError::invalid)?);
        let (Some(name), Some(plugins)) = (file["name"].as_str(), file["plugins"].as_array())
        else {
            let message = format!("{} needs a `name` and a list of `plugins`", shown.display());
            return Err(ApiError::invalid(message));
        };

        let entry = |plugin: &Value| {
            Some(Entry {
                name: plugin["name"].as_str()?.to_owned(),
                fields: plugin.as_object()?.clone(),
            })
        };
        Ok(Self {
            name: name.to_owned(),
            entries: plugins.iter().filter_map(entry).collect(),
            plugin_root: file["metadata"]["pluginRoot"].as_str().unwrap_or("").into(),
        })
    }

    pub(super) fn offered(&self) -> Vec<OfferedPlugin> {
        let offer = |entry: &Entry| {
            let description = entry.fields.get("description").and_then(Value::as_str);
            OfferedPlugin::new(&entry.name, description.unwrap_or_default())
        };
        self.entries.iter().map(offer).collect()
    }

    /// Lists the first few names, for a message.
    pub(super) fn some_names(&self) -> String {
        let mut names: Vec<&str> = self.entries.iter().map(|entry| &*entry.name).collect();
        if names.len() > MAX_SUGGESTIONS {
            names.truncate(MAX_SUGGESTIONS);
            names.push("…");
        }
        names.join(", ")
    }

    pub(super) fn find(&self, name: &str) -> Result<(Entry, Location), ApiError> {
        if let Some(entry) = self.entries.iter().find(|entry| entry.name == name) {
            return Ok((entry.clone(), self.location(entry)?));
        }
        let names: Vec<&str> = self.entries.iter().map(|entry| &*entry.name).collect();
        let hint = match agentd_text::closest(name, &names, MIN_SIMILARITY) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("it has {}", self.some_names()),
        };
        let message = format!("{} has no plugin named {name:?}; {hint}", self.name);
        Err(ApiError::not_found(message))
    }

    fn location(&self, entry: &Entry) -> Result<Location, ApiError> {
        let source = entry.fields.get("source").unwrap_or(&Value::Null);
        if let Some(path) = source.as_str() {
            let is_bare = !path.contains('/') && path != ".";
            let base = if is_bare {
                &self.plugin_root
            } else {
                Path::new("")
            };
            return Ok(Location::Inside(base.join(path)));
        }

        let text = |key: &str| source[key].as_str().map(str::to_owned);
        let kind = text("source").unwrap_or_default();
        let url = match (kind.as_str(), text("url").or(text("repo"))) {
            ("github" | "url" | "git" | "git-subdir", Some(url)) if fetch::is_url(&url) => {
                Some(url)
            }
            ("github" | "git-subdir", Some(short)) => fetch::on_github(&short),
            _ => None,
        };
        let Some(url) = url else {
            return Err(ApiError::invalid(format!(
                "the source of {}, of the kind {kind:?}, is unsupported: agentd installs a folder \
                 of the marketplace, or a git repository",
                entry.name
            )));
        };
        let origin = Origin::new(url).revision(text("sha").or(text("ref")));
        Ok(Location::Elsewhere(
            origin.path(text("path").map(PathBuf::from)),
        ))
    }
}

impl Entry {
    /// Writes into the copy of a plugin what its entry adds, so that the copy is a plugin by itself.
    /// Plugins that share the marketplace's root have only the parts that their entries pick.
    pub(super) fn add_to(&self, copy: &Path, is_at_root: bool) -> Result<(), ApiError> {
        let own = MANIFESTS.iter().find(|name| copy.join(name).is_file());
        let before = match own.map(|name| (name, read_text(copy.join(name)))) {
            Some((name, Ok(text))) => parse(Path::new(name), &text).map_err(ApiError::invalid)?,
            Some((_, Err(error))) => return Err(ApiError::failed(error)),
            None => Fields::new(),
        };

        let mut manifest = before.clone();
        manifest.insert("name".into(), self.name.as_str().into());
        for (key, value) in &self.fields {
            if PART_KEYS.contains(&key.as_str()) {
                let mut paths = Vec::new();
                for part in before.get(key).into_iter().chain([value]).flat_map(items) {
                    paths.push(as_path(copy, key, part, paths.len())?);
                }
                manifest.insert(key.clone(), paths.into());
                if is_at_root {
                    manifest.insert("strict".into(), false.into());
                }
            } else if !matches!(key.as_str(), "source" | "category" | "tags" | "relevance") {
                manifest.entry(key).or_insert(value.clone());
            }
        }
        if manifest != before {
            write_json(copy, MANIFESTS[0], &manifest.into())?;
        }
        Ok(())
    }
}

/// A single value counts as a list of one item.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        item => std::slice::from_ref(item),
    }
}

/// Moves hooks or servers that are written in place to a file, so that they can join a list of paths.
fn as_path(copy: &Path, key: &str, part: &Value, index: usize) -> Result<Value, ApiError> {
    if !part.is_object() || !matches!(key, "hooks" | "mcpServers") {
        return Ok(part.clone());
    }
    let name = format!(".claude-plugin/{key}-{index}.json");
    write_json(copy, &name, &json!({ key: part.get(key).unwrap_or(part) }))?;
    Ok(name.into())
}

fn write_json(copy: &Path, name: &str, value: &Value) -> anyhow::Result<()> {
    let file = copy.join(name);
    fs::create_dir_all(file.parent().unwrap_or(copy))?;
    // The file may be a link to another of the plugin's files.
    _ = fs::remove_file(&file);
    fs::write(file, serde_json::to_vec_pretty(value)?)
        .with_context(|| format!("cannot write {name}"))
}
