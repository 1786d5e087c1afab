//! Tells `doctor` which instruction files a session starts with, and which of Claude Code's files
//! agentd does not read at all.

use std::path::Path;
use std::sync::Arc;

use agentd_config::ProjectConfig;
use agentd_policy::Policy;
use agentd_protocol::Paths;
use agentd_protocol::daemon::{Finding, Health};

use super::instructions::Reader;

/// The places in a `.claude` folder that are not read, and what they hold.
const UNREAD: [(&str, &str); 4] = [
    ("agent-memory", "the memories of Claude Code's agents"),
    ("keybindings.json", "key bindings"),
    ("output-styles", "output styles"),
    ("workflows", "Claude Code's workflows"),
];
/// Where an organisation puts Claude Code's settings and instructions for a whole machine.
const MANAGED: [&str; 2] = [
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
];

/// This blocks.
pub(crate) fn findings(config: &Arc<ProjectConfig>, cwd: &Path, paths: &Paths) -> Vec<Finding> {
    let policy = Arc::new(Policy::of_project(config, paths));
    let mut findings = Vec::new();
    let mut names = Vec::new();
    for file in Reader::new(config.clone(), policy, Vec::new()).at_start(cwd) {
        match file.warning {
            Some(warning) => findings.push(Finding::new("instructions", Health::Warning, warning)),
            None => names.push(file.path.display().to_string()),
        }
    }
    if !names.is_empty() {
        findings.insert(
            0,
            Finding::new("instructions", Health::Ok, names.join(", ")),
        );
    }

    let mut unread = Vec::new();
    for base in [&paths.home, &config.project.root] {
        unread.extend(UNREAD.map(|(name, what)| (base.join(".claude").join(name), what)));
    }
    unread.extend(MANAGED.map(|folder| (folder.into(), "managed settings or instructions")));
    for (path, what) in unread.iter().filter(|(path, _)| path.exists()) {
        let message = format!("{}: agentd does not read {what}", path.display());
        findings.push(Finding::new("settings", Health::Unsupported, message));
    }
    findings
}
