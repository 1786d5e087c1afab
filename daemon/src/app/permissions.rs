//! Wires the methods for settings, trust, permissions and hooks, and the doctor's checks of the
//! settings and of trust.

use std::future::ready;

use agentd_config::ProjectConfig;
use agentd_protocol::config::Severity;
use agentd_protocol::daemon::{Finding, Health};

use super::Core;
use crate::rpc;

pub(super) fn wire(core: &mut Core) {
    rpc::config::register(&mut core.router, &core.config);
    rpc::permission::register(&mut core.router, &core.config, &core.paths, &core.exec);
    rpc::hook::register(&mut core.router, &core.config, &core.hooks);
    core.health
        .add_at_start(|project| ready(check_settings(&project.config)));
    core.health
        .add(|project| ready(vec![check_trust(&project.config)]));
}

/// Reports which settings files were read, and each problem in them.
fn check_settings(config: &ProjectConfig) -> Vec<Finding> {
    let files: Vec<String> = config
        .files()
        .iter()
        .map(|file| file.display().to_string())
        .collect();
    let summary = if files.is_empty() {
        "no files, so the defaults apply".to_owned()
    } else {
        files.join(", ")
    };

    let mut findings = vec![Finding::new("settings", Health::Ok, summary)];
    for problem in &config.problems {
        let health = match problem.severity {
            Severity::Error => Health::Error,
            _ if problem.unsupported => Health::Unsupported,
            Severity::Note => Health::Ok,
            _ => Health::Warning,
        };
        findings.push(Finding::new("settings", health, problem.to_string()));
    }
    findings
}

/// Warns if some of the project's settings are ignored because the project is not trusted.
fn check_trust(config: &ProjectConfig) -> Finding {
    if !config.is_trusted() {
        let keys: Vec<&str> = config.trust.inert_keys().into_iter().collect();
        let message = format!("inert until `agentctl trust`: {}", keys.join(", "));
        return Finding::new("trust", Health::Warning, message);
    }

    let message = if config.trust.items.is_empty() {
        "nothing in this project needs trust"
    } else {
        "this project is trusted"
    };
    Finding::new("trust", Health::Ok, message)
}
