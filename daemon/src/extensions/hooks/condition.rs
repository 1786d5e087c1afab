//! Matches a tool call against the permission rule in a hook's `if` key.
//!
//! Hooks run before a tool has looked at its call, so this reads the call's arguments itself.

use std::path::Path;
use std::sync::Arc;

use agentd_config::rule::{Rule, Target, Wildcard};
use agentd_policy::{Coverage, absolute};
use serde_json::Value;

use super::{HookScope, tool_names};
use crate::extensions::agents::GENERAL;

/// How much of a call to `tool` the rule matches.
pub(super) fn coverage(
    rule: &Arc<Rule>,
    tool: &str,
    arguments: &Value,
    scope: &HookScope,
    home: &Path,
) -> Coverage {
    let argument = |name: &str| arguments[name].as_str().unwrap_or_default();
    match (&rule.target, tool) {
        (Target::Command(pattern), "bash" | "job_input") => {
            Coverage::of_command(pattern, argument("command"), scope.current_folder(), home)
        }
        (Target::Read(_), "read_file" | "grep" | "glob")
        | (Target::Edit(_), "write_file" | "edit_file" | "edit_notebook") => {
            let path = scope.on_host(absolute(argument("path"), scope.current_folder(), home));
            Coverage::of_path(rule, &path, &scope.config.project.root, home)
        }
        (Target::Host(pattern), "web_fetch") => of_address(pattern, argument("url")),
        (Target::Named { kind, name }, "run_subagent") if *kind == "Agent" => {
            of_name(name, arguments["agent"].as_str().unwrap_or(GENERAL))
        }
        (Target::Named { kind, name }, "load_skill") if *kind == "Skill" => {
            of_name(name, argument("name"))
        }
        (Target::Tool(pattern), _) => of_tool(pattern, tool),
        _ => Coverage::Nothing,
    }
}

fn of_address(pattern: &Wildcard, address: &str) -> Coverage {
    let url = url::Url::parse(address).ok();
    match url.as_ref().and_then(url::Url::host_str) {
        Some(host) if pattern.matches(host.trim_end_matches('.')) => Coverage::Whole,
        Some(_) => Coverage::Nothing,
        // The tool may still make a URL of the text.
        None => Coverage::Partial,
    }
}

/// An agent or a skill answers to several spellings, and a guard must hold for all of them.
fn of_name(pattern: &Wildcard, name: &str) -> Coverage {
    let shortest = |name: &str| {
        let without_plugin = name.rsplit([':', '/']).next().unwrap_or(name);
        without_plugin
            .to_lowercase()
            .replace("general-purpose", GENERAL)
    };
    let short_name = shortest(name);
    if pattern.matches(name) {
        Coverage::Whole
    } else if pattern.matches(&short_name) || shortest(pattern.start()) == short_name {
        Coverage::Partial
    } else {
        Coverage::Nothing
    }
}

/// The rule `mcp__server` names all of that server's tools.
fn of_tool(pattern: &Wildcard, tool: &str) -> Coverage {
    let server = tool
        .strip_prefix("mcp__")
        .and_then(|rest| rest.split_once("__"))
        .map(|(server, _)| format!("mcp__{server}"));
    let mut names = tool_names::all(tool).chain(server.as_deref());
    if names.any(|name| pattern.matches(name)) {
        Coverage::Whole
    } else {
        Coverage::Nothing
    }
}
