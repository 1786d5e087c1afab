//! Copies the user's settings, instructions and extensions into a backup without their secrets, and
//! back out of it. These functions block.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use agentd_config::atomic::replace_file;
use agentd_config::keys::keys_file;
use agentd_config::read_text;
use agentd_config::secret::{self, HIDDEN};
use agentd_core::tasks::briefing::file_list;
use agentd_policy::PLACEHOLDER;
use agentd_protocol::Paths;
use agentd_workspace::saved_work::{Screen, Screened};
use anyhow::{Context, Result};
use ignore::{Walk, WalkBuilder};
use serde_json::Value;

use super::{CONFIG_ENTRIES, DATA_ENTRIES};
use crate::extensions::plugins::{MARKETPLACES_FILE, back_up_marketplaces};

const SETTINGS_FILE: &str = "config/config.toml";
/// Each project's own settings file in the data folder, which may define MCP servers.
const PROJECT_SETTINGS_NAME: &str = "rules.toml";
/// Lists the names of the stored keys, so that a restore can say which of them are missing.
const KEY_NAMES_FILE: &str = "data/key-names.json";

/// Copies the files into `backup`, and returns warnings of what it lacks.
pub(super) fn save(paths: &Paths, screen: &Screen, backup: &Path) -> Result<Vec<String>> {
    let settings = backup.join(SETTINGS_FILE);
    let mut warnings = Vec::from_iter(save_settings(&paths.config_file(), &settings, screen)?);
    fs::write(
        backup.join(KEY_NAMES_FILE),
        serde_json::to_vec(&key_names(paths))?,
    )?;
    warnings.extend(back_up_marketplaces(paths, &backup.join("data"))?);
    let mut with_secrets = Vec::new();
    for (original, copy) in entries(paths, backup) {
        for entry in walk(&original).into_iter().flatten() {
            let file = match entry {
                Ok(entry) => entry.into_path(),
                Err(error) => {
                    warnings.push(format!("a file is left out: {error}"));
                    continue;
                }
            };
            let name = file.strip_prefix(&original)?;
            if is_project_settings(paths, &file) {
                warnings.extend(save_settings(&file, &below(&copy, name), screen)?);
            } else if file.is_file() {
                let copied = screen.copy(&file, name, &below(&copy, name));
                let copied = copied.with_context(|| format!("cannot copy {}", file.display()))?;
                if copied != Screened::Whole {
                    with_secrets.push(file);
                }
            }
        }
    }
    if !with_secrets.is_empty() {
        warnings.push(format!(
            "these files are left out or have placeholders, because they hold secrets: {}",
            file_list(&with_secrets)
        ));
    }
    Ok(warnings)
}

/// Copies in the files that the user lacks, and returns what has to be entered again in them.
pub(super) fn restore(paths: &Paths, backup: &Path) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let settings = paths.config_file();
    let saved_settings = backup.join(SETTINGS_FILE);
    if saved_settings.exists() {
        copy_if_lacking(&saved_settings, &settings)?;
    }
    warnings.extend(what_is_hidden(&settings));
    warnings.extend(missing_keys(paths, backup));
    let marketplaces = backup.join("data").join(MARKETPLACES_FILE);
    if marketplaces.exists() {
        copy_if_lacking(&marketplaces, &paths.data.join(MARKETPLACES_FILE))?;
    }

    for (original, copy) in entries(paths, backup) {
        for entry in walk(&copy).into_iter().flatten() {
            let file = entry?.into_path();
            let target = below(&original, file.strip_prefix(&copy)?);
            if !file.is_file() || !copy_if_lacking(&file, &target)? {
                continue;
            }
            if is_project_settings(paths, &target) {
                warnings.extend(what_is_hidden(&target));
            } else if read_text(&target).is_ok_and(|text| text.contains(PLACEHOLDER)) {
                let target = target.display();
                warnings.push(format!("replace {PLACEHOLDER} in {target} by its secret"));
            }
        }
    }
    Ok(warnings)
}

fn what_is_hidden(settings_file: &Path) -> Option<String> {
    let keys = hidden_keys("", &read_settings(settings_file)?);
    (!keys.is_empty()).then(|| {
        format!(
            "a backup holds no secrets, so replace {HIDDEN} in {} at: {}",
            settings_file.display(),
            keys.join(", ")
        )
    })
}

fn missing_keys(paths: &Paths, backup: &Path) -> Option<String> {
    let json = fs::read(backup.join(KEY_NAMES_FILE)).ok()?;
    let mut missing: Vec<String> = serde_json::from_slice(&json).ok()?;
    let present = key_names(paths);
    missing.retain(|name| !present.contains(name));
    (!missing.is_empty()).then(|| {
        format!(
            "a backup holds no keys, so give these again, a provider's with `agentctl setup` and a \
             server's with `agentctl mcp remove` and `add`: {}",
            missing.join(", ")
        )
    })
}

fn key_names(paths: &Paths) -> Vec<String> {
    match read_settings(&keys_file(paths)) {
        Some(Value::Object(keys)) => keys.into_iter().map(|(name, _)| name).collect(),
        _ => Vec::new(),
    }
}

fn is_project_settings(paths: &Paths, file: &Path) -> bool {
    let is_in_projects = file.starts_with(paths.data.join("projects"));
    is_in_projects && file.ends_with(PROJECT_SETTINGS_NAME)
}

/// Each entry that is backed up, with its place in `backup`.
fn entries(paths: &Paths, backup: &Path) -> Vec<(PathBuf, PathBuf)> {
    let folders = [
        (&paths.config, "config", CONFIG_ENTRIES),
        (&paths.data, "data", DATA_ENTRIES),
    ];
    let mut entries = Vec::new();
    for (folder, subfolder, names) in folders {
        for name in names {
            entries.push((folder.join(name), backup.join(subfolder).join(name)));
        }
    }
    entries
}

/// Walks an entry if it exists, following links. Git's own data may hold secrets in any form.
fn walk(entry: &Path) -> Option<Walk> {
    entry.exists().then(|| {
        WalkBuilder::new(entry)
            .standard_filters(false)
            .follow_links(true)
            .filter_entry(|entry| entry.file_name() != ".git")
            .build()
    })
}

/// Unlike `join`, this adds no trailing slash when the entry is itself the file.
fn below(entry: &Path, name: &Path) -> PathBuf {
    entry.iter().chain(name).collect()
}

/// Returns whether it copied the file.
fn copy_if_lacking(from: &Path, to: &Path) -> Result<bool> {
    if to.symlink_metadata().is_ok() {
        return Ok(false);
    }
    let copy = || {
        fs::create_dir_all(to.with_file_name(""))?;
        let mode = from.metadata()?.permissions().mode() & 0o700 | 0o600;
        replace_file(to, mode, |file| {
            io::copy(&mut File::open(from)?, file).map(drop)
        })
    };
    copy().with_context(|| format!("cannot write {}", to.display()))?;
    Ok(true)
}

/// Copies the settings file without its secrets. The comments are dropped, as they may hold some.
fn save_settings(from: &Path, to: &Path, screen: &Screen) -> Result<Option<String>> {
    if !from.exists() {
        return Ok(None);
    }
    let Some(settings) = read_settings(from) else {
        return Ok(Some(format!(
            "{} is left out, because it is broken; `agentctl doctor` says how",
            from.display()
        )));
    };

    let mut redacted = settings.clone();
    secret::hide(&mut redacted);
    hide_in_texts(&mut redacted, screen);
    fs::create_dir_all(to.with_file_name(""))?;
    fs::write(to, toml::to_string(&redacted)?)?;
    Ok((redacted != settings).then(|| {
        format!(
            "{HIDDEN} stands for each secret, header and variable that is written in {}",
            from.display()
        )
    }))
}

fn read_settings(file: &Path) -> Option<Value> {
    agentd_config::parse_toml(&read_text(file).ok()?).ok()
}

/// Hides each known secret, and the secret in every string that reads like a header, such as the
/// command-line argument `X-Api-Key: abc`.
fn hide_in_texts(value: &mut Value, screen: &Screen) {
    match value {
        Value::Object(table) => {
            for value in table.values_mut() {
                hide_in_texts(value, screen);
            }
        }
        Value::Array(items) => {
            for item in items {
                hide_in_texts(item, screen);
            }
        }
        Value::String(text) => {
            *text = screen.secrets.redact(text).replace(PLACEHOLDER, HIDDEN);
            // A value such as `${API_KEY}` only names a secret, and is kept.
            if let Some((name, header_value)) = text.split_once(':')
                && !name.contains([' ', '('])
                && secret::is_secret_name(name)
                && !header_value.contains("${")
            {
                *text = format!("{name}: {HIDDEN}");
            }
        }
        _ => {}
    }
}

/// The dotted keys at and below `key` whose values have a secret hidden.
fn hidden_keys(key: &str, value: &Value) -> Vec<String> {
    let mut keys: Vec<String> = match value {
        Value::Object(table) => {
            let dot = if key.is_empty() { "" } else { "." };
            let within = |(name, value)| hidden_keys(&format!("{key}{dot}{name}"), value);
            table.iter().flat_map(within).collect()
        }
        Value::Array(items) => items.iter().flat_map(|it| hidden_keys(key, it)).collect(),
        Value::String(text) if text.contains(HIDDEN) => vec![key.to_owned()],
        _ => Vec::new(),
    };
    keys.dedup();
    keys
}
