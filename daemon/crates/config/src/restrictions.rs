//! Translates the keys of a `.claude/settings.json` that take rights away, besides its rules. One
//! that agentd cannot enforce gets a warning, so that nobody relies on it unawares.

use agentd_protocol::config::Severity;
use serde_json::{Map, Value, json};

use crate::locate::Finding;

/// The restrictions that have no counterpart in agentd, as JSON pointers.
const NOT_ENFORCED: [&str; 7] = [
    "/allowedMcpServers",
    "/availableModels",
    "/skillOverrides",
    "/processWrapper",
    "/sandbox/failIfUnavailable",
    "/sandbox/credentials/envVars",
    "/sandbox/network/strictAllowlist",
];

/// The keys under `sandbox` that are translated.
pub(crate) const SANDBOX_KEYS: [&str; 4] = [
    "sandbox.filesystem.denyRead",
    "sandbox.filesystem.denyWrite",
    "sandbox.credentials.files",
    "sandbox.network.deniedDomains",
];

/// What a file restricts, in agentd's terms.
#[derive(Default)]
pub(crate) struct Restrictions {
    disabled_modes: Vec<&'static str>,
    disable_skill_commands: bool,
    deny: Vec<String>,
    hidden: Vec<String>,
    disabled_servers: Vec<String>,
}

impl Restrictions {
    /// Reads the restrictions, and removes from `file` the keys that are wholly translated.
    pub(crate) fn take_from(file: &mut Map<String, Value>, findings: &mut Vec<Finding>) -> Self {
        let mut found = Self::default();
        if take_switch(file, "disableBypassPermissionsMode") {
            found.disabled_modes.push("bypassPermissions");
        }
        if take_switch(file, "disableAutoMode") {
            found.disabled_modes.push("auto");
        }
        found.disable_skill_commands = take_switch(file, "disableSkillShellExecution");
        found.take_servers(file, findings);

        let sandbox = file.get("sandbox").unwrap_or(&Value::Null);
        found.read_sandbox(sandbox, findings);
        for pointer in NOT_ENFORCED {
            let path: Vec<&str> = pointer.split('/').skip(1).collect();
            let top = file.get(path[0]);
            let value = top.and_then(|top| top.pointer(&pointer[1 + path[0].len()..]));
            if value.is_some_and(|value| value != false) {
                findings.push(not_enforced(&path));
            }
        }
        found
    }

    fn take_servers(&mut self, file: &mut Map<String, Value>, findings: &mut Vec<Finding>) {
        let rejected = file.shift_remove("disabledMcpjsonServers");
        self.disabled_servers = texts(&rejected.unwrap_or_default());

        let denied = file.shift_remove("deniedMcpServers").unwrap_or_default();
        for (index, entry) in items(&denied).enumerate() {
            match entry["serverName"].as_str() {
                Some(name) => self.disabled_servers.push(name.to_owned()),
                None => findings.push(not_enforced(&["deniedMcpServers", &index.to_string()])),
            }
        }
    }

    fn read_sandbox(&mut self, sandbox: &Value, findings: &mut Vec<Finding>) {
        let filesystem = &sandbox["filesystem"];
        let mut unreadable = texts(&filesystem["denyRead"]);
        // With exceptions, the list usually names a folder that holds the project itself.
        let exceptions = texts(&filesystem["allowRead"]);
        if !unreadable.is_empty() && !exceptions.is_empty() {
            unreadable.clear();
            findings.push(not_enforced(&["sandbox", "filesystem", "denyRead"]));
        }
        for entry in items(&sandbox["credentials"]["files"]) {
            unreadable.extend(entry["path"].as_str().map(str::to_owned));
        }
        for path in unreadable {
            let path = path.trim_end_matches("/**");
            if path.contains(['*', '?', '[']) {
                self.deny.push(format!("Read({})", as_pattern(path)));
            } else {
                self.hidden.push(path.to_owned());
            }
        }

        for path in texts(&filesystem["denyWrite"]) {
            self.deny.push(format!("Edit({})", as_pattern(&path)));
        }
        for host in texts(&sandbox["network"]["deniedDomains"]) {
            self.deny.push(format!("Host({host})"));
        }
        if sandbox["allowUnsandboxedCommands"] == false {
            findings.push(not_enforced(&["sandbox", "allowUnsandboxedCommands"]));
        }
    }

    /// Adds the restrictions to the file's other settings.
    pub(crate) fn add_to(self, settings: &mut Map<String, Value>) {
        append(
            settings,
            "permissions",
            "disabled_modes",
            &self.disabled_modes,
        );
        append(settings, "permissions", "deny", &self.deny);
        append(settings, "sandbox", "hidden", &self.hidden);
        if self.disable_skill_commands
            && let Some(permissions) = section(settings, "permissions")
        {
            permissions.insert("disable_skill_commands".into(), true.into());
        }
        if !self.disabled_servers.is_empty() {
            let disabled = |name| (name, json!({"enabled": false}));
            let servers: Map<_, _> = self.disabled_servers.into_iter().map(disabled).collect();
            settings.insert("mcp".into(), json!({"servers": servers}));
        }
    }
}

/// Removes a key from the top level and from `permissions`, and tells whether either had it on.
/// Any value but `false` counts as on, because a guess must not lift a restriction.
fn take_switch(file: &mut Map<String, Value>, key: &str) -> bool {
    let permissions = file.get_mut("permissions").and_then(Value::as_object_mut);
    let inner = permissions.and_then(|permissions| permissions.shift_remove(key));
    let values = [inner, file.shift_remove(key)];
    values.into_iter().flatten().any(|value| value != false)
}

/// In the sandbox's lists one slash starts an absolute path, and in a rule two do.
fn as_pattern(path: &str) -> String {
    if path.starts_with('/') {
        format!("//{}", path.trim_start_matches('/'))
    } else if path.starts_with(['~', '*']) || path.starts_with("./") {
        path.to_owned()
    } else {
        format!("./{path}")
    }
}

fn not_enforced(path: &[&str]) -> Finding {
    let message = "agentd does not enforce this restriction";
    Finding::new(Severity::Warning, path.iter().copied(), message).unsupported(true)
}

/// A section or a list of the wrong type is left as it is, and is reported as an error later.
fn append(settings: &mut Map<String, Value>, name: &str, key: &str, added: &[impl AsRef<str>]) {
    if !added.is_empty()
        && let Some(section) = section(settings, name)
        && let Value::Array(list) = section.entry(key).or_insert(json!([]))
    {
        list.extend(added.iter().map(|text| Value::from(text.as_ref())));
    }
}

fn section<'a>(
    settings: &'a mut Map<String, Value>,
    name: &str,
) -> Option<&'a mut Map<String, Value>> {
    settings.entry(name).or_insert(json!({})).as_object_mut()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn texts(list: &Value) -> Vec<String> {
    items(list)
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}
