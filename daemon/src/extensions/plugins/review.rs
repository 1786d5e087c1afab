//! Reports what a plugin holds and would run, and checks its declarations against what exists.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use agentd_config::hooks::Hook;
use agentd_config::plugin::{Plugin, Version};
use agentd_config::{line_at, read_text};
use agentd_mcp::plugin::{declared, server_name};
use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::plugin::{self as wire, Program, ProgramKind};
use regex::Regex;

use super::fetch::without_password;
use crate::extensions::agents::Agents;
use crate::extensions::hooks::tool_names;
use crate::extensions::skills::Catalogue;

/// Matches a path below a plugin's root in a command, and the character after the path.
static PLUGIN_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let root = r#"\$\{?(?:CLAUDE|AGENTD)_PLUGIN_ROOT\}?"?/"#;
    let path = r#"(?<path>[^\s"';:|&()<>$*?]+)(?<next>.?)"#;
    Regex::new(&format!("{root}{path}")).expect("the pattern is valid")
});

/// What exists in the folder where a plugin is reviewed. The plugin may need it or clash with it.
#[derive(Clone)]
pub(crate) struct Surroundings {
    /// The names of the built-in tools.
    pub(crate) tools: Vec<String>,
    /// The names of the MCP servers.
    pub(crate) servers: Vec<String>,
    pub(crate) skills: Arc<Catalogue>,
    pub(crate) agents: Arc<Agents>,
}

impl Surroundings {
    /// Returns the problems in the skills' files, and the subagents that they name in vain.
    pub(crate) fn skill_problems(&self) -> Vec<Problem> {
        let agent_exists = |name: &str| self.agents.get(name).is_some();
        let mut problems = self.skills.problems.clone();
        problems.extend(self.skills.missing_agents(agent_exists));
        problems
    }
}

/// Describes a version of a plugin for a client, with all of its problems. This blocks.
pub(super) fn review(
    plugin: &Plugin,
    version: &Version,
    surroundings: &Surroundings,
) -> wire::Plugin {
    let catalogue = Catalogue::of_plugin(plugin);
    let agents = Agents::of_plugin(plugin);
    let mcp = declared(plugin);
    let mut problems = [
        plugin.problems.as_slice(),
        &catalogue.problems,
        &agents.problems,
        &mcp.problems,
    ]
    .concat();

    let mut servers = surroundings.servers.clone();
    servers.extend(mcp.servers.iter().map(|(name, ..)| name.clone()));
    problems.extend(unmet_needs(plugin, &surroundings.tools, &servers));

    let other_skills = skill_names(&surroundings.skills);
    let other_agents = agent_names(&surroundings.agents);
    problems.extend(clashes(
        plugin,
        "command",
        &skill_names(&catalogue),
        &other_skills,
    ));
    problems.extend(clashes(
        plugin,
        "agent",
        &agent_names(&agents),
        &other_agents,
    ));
    let agent_exists = |name: &str| agents.get(name).or(surroundings.agents.get(name)).is_some();
    problems.extend(catalogue.missing_agents(agent_exists));

    let mut programs = Vec::new();
    let of_agents = agents.agents.iter().flat_map(|agent| &agent.hooks);
    let of_skills = catalogue.skills.values().flat_map(|skill| &skill.hooks);
    for hook in plugin.hooks.iter().chain(of_agents).chain(of_skills) {
        let command = hook.command_line();
        problems.extend(check_paths(plugin, &command, &hook.file));
        programs.push(Program::new(ProgramKind::Hook, hook_label(hook), command));
    }
    for (name, command, file) in &mcp.servers {
        problems.extend(check_paths(plugin, command, file));
        programs.push(Program::new(ProgramKind::Server, name, command));
    }
    let skills = catalogue.list();
    for skill in &skills {
        for command in &skill.commands {
            problems.extend(check_paths(plugin, command, &skill.file));
        }
    }

    let mut origin = version.origin.clone();
    origin.source = without_password(&origin.source);
    wire::Plugin::new(
        &plugin.name,
        origin,
        &version.digest,
        skills,
        agent_names(&agents),
        programs,
        problems,
    )
    .version(plugin.version.clone())
    .description(&plugin.description)
    .commit(version.commit.clone())
}

/// Returns a problem for each tool and MCP server that a plugin needs and that does not exist.
///
/// No server is started, so for a server's tools and resources only the server's name is checked. A
/// missing server is only a warning, because other projects may define it.
pub(crate) fn unmet_needs(plugin: &Plugin, tools: &[String], servers: &[String]) -> Vec<Problem> {
    let has_server = |name: &str| {
        let in_plugin = server_name(&plugin.name, name);
        servers
            .iter()
            .any(|server| server == name || *server == in_plugin)
    };
    let missing_server = |key: &str, needed: &str| {
        let message = format!(
            "it needs {needed}, but no such MCP server is defined here: see `agentctl mcp add`"
        );
        plugin.problem(Severity::Warning, key, message)
    };

    let mut problems = Vec::new();
    for tool in &plugin.tools {
        if let Some(name) = tool.strip_prefix("mcp__") {
            if !possible_servers(name).any(has_server) {
                problems.push(missing_server("tools", tool));
            }
        } else if !tools
            .iter()
            .any(|name| name == tool_names::agentd_name(tool))
        {
            let message = format!(
                "it needs the tool {tool:?}, and agentd has only: {}",
                tools.join(", ")
            );
            problems.push(plugin.problem(Severity::Error, "tools", message));
        }
    }
    for server in &plugin.resource_servers {
        if !has_server(server) {
            let needed = format!("a resource of {server:?}");
            problems.push(missing_server("resources", &needed));
        }
    }
    problems
}

/// Returns the servers that `server` or `server__tool` could mean. A server's name may hold `__`.
fn possible_servers(name: &str) -> impl Iterator<Item = &str> {
    let prefixes = name.match_indices("__").map(|(index, _)| &name[..index]);
    prefixes.chain([name])
}

/// Warns of each of a plugin's `names` whose short form is also that of one of `others`. The whole
/// names start with the plugin's name, so they still work.
fn clashes(plugin: &Plugin, kind: &str, names: &[String], others: &[String]) -> Vec<Problem> {
    // An installed version of the same plugin is among the others.
    let prefix = format!("{}:", plugin.name);
    let mut problems = Vec::new();
    for name in names {
        for other in others {
            let has_same_short_name = other.rsplit(':').next() == name.rsplit(':').next();
            if has_same_short_name && !other.starts_with(&prefix) {
                let message = format!(
                    "the {kind} {name} clashes with {other}, so it goes only by its whole name"
                );
                problems.push(plugin.problem(Severity::Warning, "", message));
            }
        }
    }
    problems
}

fn skill_names(catalogue: &Catalogue) -> Vec<String> {
    catalogue.skills.keys().cloned().collect()
}

fn agent_names(agents: &Agents) -> Vec<String> {
    let agents = agents.agents.iter();
    agents.map(|agent| agent.name.clone()).collect()
}

/// Says when a hook runs, as in `PreToolUse Bash if Bash(git *)`.
fn hook_label(hook: &Hook) -> String {
    let mut label = format!("{} {}", hook.event, hook.matcher)
        .trim_end()
        .to_owned();
    if let Some(rule) = &hook.condition {
        label += &format!(" if {}", rule.text);
    }
    label
}

/// Checks the paths below the plugin's root that a command names. `file` declares the command.
fn check_paths(plugin: &Plugin, command: &str, file: &Path) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, found) in PLUGIN_PATH.captures_iter(command).enumerate() {
        let Some(path) = found.name("path") else {
            continue;
        };
        let Err(message) = plugin.resolve(path.as_str()) else {
            continue;
        };

        // The match is only the start of the path if a variable or a wildcard follows, or if the
        // path is quoted and has a blank.
        let up_to_quote = command[path.start()..].split(['"', '\'']).next();
        let is_partial = matches!(&found["next"], "$" | "*" | "?")
            || up_to_quote.is_some_and(|longer| plugin.resolve(longer).is_ok());
        let climbs = path.as_str().contains("..");
        if is_partial && !climbs {
            continue;
        }

        // The first path is what the command runs. A later one may be a file that it creates.
        let severity = if index == 0 || climbs {
            Severity::Error
        } else {
            Severity::Warning
        };
        problems.push(Problem::new(severity, file, message).line(find_line(file, path.as_str())));
    }
    problems
}

/// Returns the number of the first line of a file that holds `needle`.
fn find_line(file: &Path, needle: &str) -> Option<u32> {
    let text = read_text(file).ok()?;
    Some(line_at(&text, text.find(needle)?))
}
