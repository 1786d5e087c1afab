//! Lists what extends the sessions of a folder (skills, agents, plugins and MCP servers), for
//! requests that come from outside a session: the slash commands, and what is broken.

use std::sync::Arc;

use agentd_mcp::{Mcp, Place};
use agentd_protocol::Paths;
use agentd_protocol::command::{Command, Commands, Source};
use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::daemon::{Finding, Health};
use agentd_protocol::mcp::{McpPromptArgument, McpStatus};
use futures_util::future::join_all;

use crate::extensions::agents::Agents;
use crate::extensions::plugins::{Plugins, Surroundings, unmet_needs};
use crate::extensions::skills::Skills;
use crate::session::ProjectContext;
use crate::tools::Registry;

/// Lists a folder's extensions. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Inventory {
    pub(crate) paths: Arc<Paths>,
    pub(crate) skills: Skills,
    pub(crate) plugins: Plugins,
    pub(crate) mcp: Mcp,
    pub(crate) tools: Registry,
}

impl Inventory {
    /// The tools, servers, skills and agents of a folder, which a plugin is checked against.
    pub(crate) async fn surroundings(&self, project: &ProjectContext) -> Surroundings {
        let (skills, agents) = tokio::join!(
            self.skills.catalogue(&project.config, &project.cwd),
            Agents::load(&self.paths, &project.config)
        );
        let servers = self.mcp.list(&mcp_place(project)).servers;
        Surroundings {
            tools: self.tools.names(),
            servers: servers.into_iter().map(|server| server.name).collect(),
            skills,
            agents,
        }
    }

    /// The slash commands: the skills that a user may invoke, and the prompts of MCP servers. Only
    /// running servers are asked, unless `start_servers` is set.
    pub(crate) async fn commands(&self, project: &ProjectContext, start_servers: bool) -> Commands {
        let mut all = Commands::new(Vec::new(), Vec::new());
        let catalogue = self.skills.catalogue(&project.config, &project.cwd).await;
        for skill in catalogue.skills.values() {
            let about = &skill.about;
            if about.for_user {
                let command = Command::new(&about.name, &about.description, about.source)
                    .argument_hint(about.argument_hint.clone());
                all.commands.push(command);
            }
        }

        let place = mcp_place(project);
        let mut servers = self.mcp.list(&place).servers;
        servers.retain(|server| match server.status {
            McpStatus::Running => true,
            McpStatus::Disabled | McpStatus::Untrusted => false,
            _ => start_servers,
        });
        let requests = servers
            .iter()
            .map(|server| self.mcp.commands(&place, Some(&server.name)));
        for answer in join_all(requests).await {
            match answer {
                Ok(listed) => {
                    for prompt in listed.prompts {
                        let hint = argument_hint(&prompt.arguments);
                        let command = Command::new(prompt.command, prompt.description, Source::Mcp);
                        all.commands.push(command.argument_hint(hint));
                    }
                }
                Err(error) => all.warnings.push(error.message),
            }
        }
        all
    }

    /// The health check of the skills, agents and plugins.
    pub(crate) async fn findings(&self, project: &ProjectContext) -> Vec<Finding> {
        let (surroundings, damage) =
            tokio::join!(self.surroundings(project), self.plugins.damage());

        let mut findings = Vec::new();
        if let Some(error) = damage {
            findings.push(Finding::new("plugins", Health::Warning, error.message));
        }
        let agents = &surroundings.agents;
        let wishes = agents.unmet_wishes(&project.config.settings, &surroundings.tools);
        let of_agents = [agents.problems.as_slice(), &wishes].concat();
        let mut of_skills = surroundings.skill_problems();
        of_skills.extend(surroundings.skills.unmet_models(&project.config.settings));
        findings.extend(to_findings("skills", &of_skills, project));
        findings.extend(to_findings("agents", &of_agents, project));
        for plugin in &project.config.plugins {
            findings.extend(to_findings("plugins", &plugin.problems, project));
            for need in unmet_needs(plugin, &surroundings.tools, &surroundings.servers) {
                findings.push(Finding::new("plugins", Health::Warning, need.to_string()));
            }
        }
        findings
    }
}

/// Makes a finding of each problem. What many files ask for in vain is named once, with a count.
fn to_findings(topic: &str, problems: &[Problem], project: &ProjectContext) -> Vec<Finding> {
    let mut groups = Vec::<(&Problem, usize)>::new();
    for problem in problems {
        let is_same = |first: &Problem| {
            first.unsupported && first.key == problem.key && first.message == problem.message
        };
        match groups.iter_mut().find(|(first, _)| is_same(first)) {
            Some((_, others)) => *others += 1,
            None => groups.push((problem, 0)),
        }
    }
    let to_finding = |(problem, others): (&Problem, usize)| {
        let message = match others {
            0 => problem.to_string(),
            _ => format!("{problem} (and in {others} more)"),
        };
        Finding::new(topic, health_of(problem, project), message)
    };
    groups.into_iter().map(to_finding).collect()
}

/// How serious a problem is. A plugin's warnings were shown when the plugin was installed, and are
/// not the user's to fix.
fn health_of(problem: &Problem, project: &ProjectContext) -> Health {
    let mut plugins = project.config.plugins.iter();
    let is_in_plugin = plugins.any(|plugin| problem.file.starts_with(&plugin.root));
    match problem.severity {
        Severity::Error => Health::Warning,
        _ if problem.unsupported => Health::Unsupported,
        Severity::Note => Health::Ok,
        Severity::Warning if is_in_plugin => Health::Ok,
        _ => Health::Warning,
    }
}

fn mcp_place(project: &ProjectContext) -> Place {
    Place::new(project.config.clone(), project.env.clone())
}

/// The usage of an MCP prompt's arguments, as in `<required> [optional]`.
fn argument_hint(arguments: &[McpPromptArgument]) -> Option<String> {
    if arguments.is_empty() {
        return None;
    }
    let usage = |argument: &McpPromptArgument| {
        if argument.required {
            format!("<{}>", argument.name)
        } else {
            format!("[{}]", argument.name)
        }
    };
    let words: Vec<_> = arguments.iter().map(usage).collect();
    Some(words.join(" "))
}
