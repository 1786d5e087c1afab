//! Puts back the keys about tests and checks in manifests that also list dependencies.

use std::path::Path;

use serde_json::{Map, Value};

use super::Content;
use super::names::{folder_of, name_of};
use super::reach::Reach;

/// Each row has a manifest, a runner, and the keys from which that runner takes its settings.
#[rustfmt::skip]
const KEYS: &[(&str, &str, &str)] = &[
    ("package.json", "npm", "config"),
    ("package.json", "jest", "jest"),
    ("package.json", "mocha", "mocha"),
    ("package.json", "ava", "ava"),
    ("package.json", "tap", "tap"),
    ("package.json", "nyc", "nyc c8"),
    ("package.json", "eslint", "eslintConfig eslintIgnore"),
    ("package.json", "prettier", "prettier"),
    ("composer.json", "composer", "scripts"),
    ("pyproject.toml", "pytest",
        "tool.pytest tool.coverage project.entry-points.pytest11 tool.poetry.plugins.pytest11"),
    ("pyproject.toml", "coverage", "tool.coverage"),
    ("pyproject.toml", "tox", "tool.tox"),
    ("pyproject.toml", "python-tasks",
        "tool.hatch.envs.default.scripts tool.hatch.envs.test.scripts tool.pdm.scripts tool.poe"),
    ("pyproject.toml", "ruff", "tool.ruff"),
    ("pyproject.toml", "flake8", "tool.flake8"),
    ("pyproject.toml", "mypy", "tool.mypy"),
    ("pyproject.toml", "pylint", "tool.pylint"),
    ("pyproject.toml", "pyright", "tool.pyright tool.basedpyright"),
    ("pyproject.toml", "black", "tool.black tool.isort"),
    ("Cargo.toml", "cargo",
        "lints workspace.lints package.autotests package.autolib package.autobins lib.test \
         lib.doctest lib.harness profile.test profile.dev.debug-assertions \
         profile.dev.overflow-checks workspace.default-members"),
];
/// The same for `setup.cfg`, with the starts of its sections' names.
const SECTIONS: &[(&str, &str)] = &[
    ("pytest", "tool:pytest coverage:"),
    ("coverage", "coverage:"),
    ("tox", "tox: testenv"),
    ("flake8", "flake8"),
    ("mypy", "mypy"),
    ("pylint", "pylint"),
    ("black", "isort tool:isort"),
];

/// Returns what a changed manifest must hold, or `None` if it needs no change or is no manifest.
pub(super) fn restore(reach: &Reach, path: &Path) -> Option<Content> {
    let files = reach.files;
    let name = name_of(path);
    let folder = folder_of(path);
    // The manifest of a new package has no say in the old tests.
    if !files.had_folder(folder) {
        return None;
    }
    if name == "setup.cfg" {
        return restore_sections(reach, path);
    }
    let rows = KEYS
        .iter()
        .filter(|(manifest, runner, _)| *manifest == name && reach.reads(runner, folder));
    let mut keys: Vec<Vec<&str>> = rows
        .flat_map(|(_, _, keys)| keys.split_whitespace())
        .map(|key| key.split('.').collect())
        .collect();
    let scripts = reach.package_scripts.get(path).into_iter().flatten();
    keys.extend(scripts.map(|script| vec!["scripts", script.as_str()]));
    let is_new_crate = name == "Cargo.toml" && !files.existed(path);
    if keys.is_empty() || is_new_crate {
        return None;
    }

    let is_json = name.ends_with(".json");
    let parse = |text: Option<String>| match text {
        None => Some(Value::Object(Map::new())),
        Some(text) if is_json => serde_json::from_str(&text).ok(),
        Some(text) => agentd_config::parse_toml(&text).ok(),
    };
    let (Some(old), Some(new)) = (parse(files.old_text(path)), parse(files.new_text(path))) else {
        return Some(files.original(path));
    };
    let mut mixed = new.clone();
    for key in keys {
        put_back(&mut mixed, &old, &key);
    }
    if name == "Cargo.toml" {
        put_back_targets(reach, folder, &mut mixed, &old);
        put_back_members(reach, path, &mut mixed, &old, "/workspace/members");
        // Under a glob, a member can also be left out by naming it here.
        let excluded = mixed.pointer_mut("/workspace/exclude");
        if let Some(excluded) = excluded.and_then(Value::as_array_mut) {
            let known = old["workspace"]["exclude"].as_array();
            excluded.retain(|one| {
                let member = folder.join(one.as_str().unwrap_or_default());
                known.is_some_and(|known| known.contains(one)) || !files.had_folder(&member)
            });
        }
    } else if name == "package.json" {
        put_back_members(reach, path, &mut mixed, &old, "/workspaces");
    }

    if mixed == new {
        return None;
    }
    if mixed == old || !files.exists(path) {
        return Some(files.original(path));
    }
    let text = if is_json {
        Some(format!("{mixed:#}\n"))
    } else {
        toml::to_string(&mixed).ok()
    };
    Some(text.map_or_else(|| files.original(path), Content::Mixed))
}

/// Gives a key the value that it has in `old`, or removes it with the tables that it leaves empty.
fn put_back(new: &mut Value, old: &Value, key: &[&str]) {
    let (Some((first, rest)), Some(table)) = (key.split_first(), new.as_object_mut()) else {
        return;
    };
    let old = &old[*first];
    let previous = table.get(*first);
    let mut value = old.clone();
    if !rest.is_empty() {
        let empty = Value::Object(Map::new());
        value = previous.unwrap_or(&empty).clone();
        put_back(&mut value, old, rest);
        if value == empty && previous != Some(&empty) {
            value = Value::Null;
        }
    }
    if value.is_null() {
        table.shift_remove(*first);
    } else {
        table.insert((*first).to_owned(), value);
    }
}

/// Puts back how a crate's old tests and programs are tested. New ones keep their entries.
fn put_back_targets(reach: &Reach, folder: &Path, new: &mut Value, old: &Value) {
    let old_entry = |kind: &str, entry: &Value| {
        let mut entries = old[kind].as_array().into_iter().flatten();
        entries.find(|old| old["name"] == entry["name"]).cloned()
    };
    let existed = |path: &str| reach.files.existed(&folder.join(path));

    let mut tests = old["test"].as_array().cloned().unwrap_or_default();
    let entries = new["test"].as_array().cloned().unwrap_or_default();
    for entry in &entries {
        let name = entry["name"].as_str().unwrap_or_default();
        let is_old = old_entry("test", entry).is_some()
            || existed(&format!("tests/{name}.rs"))
            || existed(&format!("tests/{name}/main.rs"))
            || entry["path"].as_str().is_some_and(existed);
        if !is_old {
            tests.push(entry.clone());
        }
    }
    if tests.len() != entries.len() || tests.iter().any(|test| !entries.contains(test)) {
        let wanted = serde_json::json!({ "test": (!tests.is_empty()).then_some(tests) });
        put_back(new, &wanted, &["test"]);
    }

    let programs = new.get_mut("bin").and_then(Value::as_array_mut);
    for entry in programs.into_iter().flatten() {
        let old = old_entry("bin", entry);
        if old.is_some() || entry["path"].as_str().is_none_or(existed) {
            let old = old.unwrap_or_default();
            put_back(entry, &old, &["test"]);
            put_back(entry, &old, &["harness"]);
        }
    }
}

/// Puts back the members of a workspace that were taken off its list but still exist.
fn put_back_members(reach: &Reach, manifest: &Path, new: &mut Value, old: &Value, pointer: &str) {
    let list = |value: &Value| value.pointer(pointer).and_then(Value::as_array).cloned();
    let mut members = list(new).unwrap_or_default();
    let count = members.len();
    for member in list(old).unwrap_or_default() {
        let folder = member.as_str().unwrap_or_default();
        let own_manifest = folder_of(manifest).join(folder).join(name_of(manifest));
        let is_left = folder.contains('*') || reach.files.exists(&own_manifest);
        if is_left && !members.contains(&member) {
            members.push(member);
        }
    }
    if members.len() > count {
        let mut wanted = old.clone();
        if let Some(list) = wanted.pointer_mut(pointer) {
            *list = members.into();
        }
        put_back(new, &wanted, &Vec::from_iter(pointer.split('/').skip(1)));
    }
}

fn restore_sections(reach: &Reach, path: &Path) -> Option<Content> {
    let files = reach.files;
    let starts: Vec<&str> = SECTIONS
        .iter()
        .filter(|(runner, _)| reach.reads(runner, folder_of(path)))
        .flat_map(|(_, starts)| starts.split(' '))
        .collect();
    // Returns the runners' sections, and the rest.
    let split = |text: Option<String>| {
        let mut settings = String::new();
        let mut rest = String::new();
        let mut is_setting = false;
        for line in text.unwrap_or_default().lines() {
            if let Some(name) = line.strip_prefix('[') {
                is_setting = starts.iter().any(|start| name.starts_with(start));
            }
            if !line.trim().is_empty() {
                let part = if is_setting { &mut settings } else { &mut rest };
                *part += &format!("{line}\n");
            }
        }
        (settings, rest)
    };
    let (old_settings, old_rest) = split(files.old_text(path));
    let (new_settings, new_rest) = split(files.new_text(path));
    if old_settings == new_settings {
        None
    } else if old_rest == new_rest {
        Some(files.original(path))
    } else {
        Some(Content::Mixed(new_rest + &old_settings))
    }
}
