//! Translates a `.claude/settings.json` into the shape of agentd's settings. Its hooks, its
//! permissions and its other restrictions are used.

use agentd_protocol::config::Severity;
use agentd_protocol::session::PermissionMode;
use serde_json::{Map, Value};

use crate::locate::Finding;
use crate::restrictions::Restrictions;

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

    if !file.is_empty() {
        let unused: Vec<&str> = file.keys().map(String::as_str).collect();
        let message = format!("agentd does not use: {}", unused.join(", "));
        findings.push(Finding::without_key(Severity::Note, message));
    }
    settings
}

fn rename_permission_keys(permissions: &mut Map<String, Value>, findings: &mut Vec<Finding>) {
    if let Some(folders) = permissions.shift_remove("additionalDirectories") {
        permissions.insert("additional_directories".into(), folders);
    }
    if let Some(mode) = permissions.shift_remove("defaultMode") {
        // Claude Code may have modes that agentd lacks, so an unknown mode is only a warning.
        if let Err(error) = mode.as_str().unwrap_or_default().parse::<PermissionMode>() {
            let path = ["permissions", "defaultMode"];
            findings.push(Finding::new(Severity::Warning, path, error));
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
