//! Translates a `.claude/settings.json` into the shape of agentd's settings. Its hooks, its
//! variables, its permissions and its other restrictions are used.

use agentd_protocol::config::Severity;
use agentd_protocol::session::PermissionMode;
use serde_json::{Map, Value, json};

use crate::locate::Finding;
use crate::restrictions::{Restrictions, SANDBOX_KEYS};

/// Returns the settings that agentd can use from the file, and notes the others in `findings`.
pub(crate) fn translate(
    mut file: Map<String, Value>,
    findings: &mut Vec<Finding>,
) -> Map<String, Value> {
    remove_nulls(&mut file);
    file.shift_remove("$schema");

    let mut settings = Map::new();
    let hooks_are_disabled = file.shift_remove("disableAllHooks") == Some(Value::Bool(true));
    if let Some(hooks) = file.shift_remove("hooks")
        && !hooks_are_disabled
    {
        settings.insert("hooks".into(), hooks);
    }
    let restrictions = Restrictions::take_from(&mut file, findings);
    if let Some(mut permissions) = file.shift_remove("permissions") {
        if let Some(permissions) = permissions.as_object_mut() {
            rename_permission_keys(permissions, findings);
        }
        settings.insert("permissions".into(), permissions);
    }

    restrictions.add_to(&mut settings);

    if let Some(env) = file.get_mut("env").filter(|env| env.is_object()) {
        settings.insert("env".into(), env.take());
        file.shift_remove("env");
    }
    if let Some(globs) = file.shift_remove("claudeMdExcludes") {
        settings.insert("prompt".into(), json!({ "exclude": globs }));
    }

    if file.shift_remove("enabledPlugins").is_some() {
        let message = "a settings file installs no plugin: run `agentctl plugin marketplace add` \
                       and `agentctl plugin install`";
        findings.push(Finding::new(Severity::Note, ["enabledPlugins"], message).unsupported(true));
    }
    let mut unused = Vec::new();
    list_unused("", &file, &mut unused);
    if !unused.is_empty() {
        let message = format!("agentd does not use: {}", unused.join(", "));
        findings.push(Finding::without_key(Severity::Note, message).unsupported(true));
    }
    settings
}

/// Lists a table's dotted keys, without those of `sandbox` that [`Restrictions`] deals with.
fn list_unused(prefix: &str, table: &Map<String, Value>, unused: &mut Vec<String>) {
    for (key, value) in table {
        let name = format!("{prefix}{key}");
        let as_prefix = format!("{name}.");
        let holds_used = SANDBOX_KEYS.iter().any(|used| used.starts_with(&as_prefix));
        match value {
            Value::Object(inner) if holds_used => list_unused(&as_prefix, inner, unused),
            _ if SANDBOX_KEYS.contains(&name.as_str()) => {}
            _ => unused.push(name),
        }
    }
}

fn rename_permission_keys(permissions: &mut Map<String, Value>, findings: &mut Vec<Finding>) {
    if let Some(folders) = permissions.shift_remove("additionalDirectories") {
        permissions.insert("additional_directories".into(), folders);
    }
    if let Some(mode) = permissions.shift_remove("defaultMode") {
        // Claude Code may have modes that agentd lacks, so an unknown mode is only a warning.
        if let Err(error) = mode.as_str().unwrap_or_default().parse::<PermissionMode>() {
            let path = ["permissions", "defaultMode"];
            findings.push(Finding::new(Severity::Warning, path, error).unsupported(true));
        } else {
            permissions.insert("mode".into(), mode);
        }
    }
}

/// Removes the keys that are null, at any depth, because null means "not set".
fn remove_nulls(table: &mut Map<String, Value>) {
    table.retain(|_, value| !value.is_null());
    for value in table.values_mut() {
        match value {
            Value::Object(inner) => remove_nulls(inner),
            Value::Array(list) => {
                for inner in list.iter_mut().filter_map(Value::as_object_mut) {
                    remove_nulls(inner);
                }
            }
            _ => {}
        }
    }
}
