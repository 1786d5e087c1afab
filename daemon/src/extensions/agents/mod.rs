//! Kinds of subagent: the built-in ones, and those that users define in Markdown files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use agentd_config::hooks::Hook;
use agentd_config::plugin::Plugin;
use agentd_config::{Project, ProjectConfig, Settings, Stamps};
use agentd_protocol::Paths;
use agentd_protocol::command::Source;
use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::hook::HookFile;
use agentd_protocol::session::PermissionMode;

use super::cache::Cache;
use super::definition::{Definition, markdown_files, may_link_to};
use super::hooks::tool_names;

/// The built-in kind that is used when none is named.
pub(crate) const GENERAL: &str = "general";
/// The built-in kind that checks another agent's work.
pub(crate) const VERIFIER: &str = "verifier";

const BUILT_IN: [(&str, &str); 4] = [
    (GENERAL, include_str!("general.md")),
    ("explore", include_str!("explore.md")),
    ("plan", include_str!("plan.md")),
    (VERIFIER, include_str!("verifier.md")),
];
/// The keys of the front matter that need no note, whether agentd uses them or not.
const VALID_KEYS: [&str; 11] = [
    "name",
    "description",
    "tools",
    "disallowedTools",
    "model",
    "permissionMode",
    "maxTurns",
    "hooks",
    "isolation",
    "skills",
    "color",
];

/// The kinds of subagent that exist in a project.
#[derive(Default)]
pub(crate) struct Agents {
    pub(crate) agents: Vec<Agent>,
    pub(crate) problems: Vec<Problem>,
    stamps: Stamps,
}

/// One kind of subagent. It can only narrow its parent's rights, so it is loaded without trust. Its
/// hooks are checked for trust when they are to run.
#[derive(Clone, Debug)]
pub(crate) struct Agent {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) prompt: String,
    /// The only tools that the agent may use. Without a list, it has its parent's.
    pub(crate) tools: Option<Vec<String>>,
    /// The entries of `disallowedTools` that are plain names.
    pub(crate) without_tools: Vec<String>,
    /// The entries of `disallowedTools` that have a pattern or a `*`, which are deny rules.
    pub(crate) deny: Vec<String>,
    /// The skills whose texts follow the prompt.
    pub(crate) skills: Vec<String>,
    pub(crate) model: Option<String>,
    pub(crate) mode: Option<PermissionMode>,
    /// The most model calls in one turn.
    pub(crate) max_steps: Option<u32>,
    /// Whether the agent always works in a worktree.
    pub(crate) is_isolated: bool,
    pub(crate) hooks: Vec<Hook>,
    /// The file that defines the agent. A built-in agent has none.
    file: Option<PathBuf>,
    source: Source,
}

impl Agents {
    /// Returns the kinds that exist in the project whose settings are `config`.
    pub(crate) async fn load(paths: &Paths, config: &Arc<ProjectConfig>) -> Arc<Self> {
        static CACHE: LazyLock<Cache<Agents>> = LazyLock::new(Cache::new);

        let paths = paths.clone();
        let config = config.clone();
        let find = move || {
            let load = || Self::read_all(&paths, &config);
            CACHE.get_or_load(&config, |agents| &agents.stamps, load)
        };
        tokio::task::spawn_blocking(find).await.unwrap_or_default()
    }

    /// Reads one plugin's agents. This blocks.
    pub(crate) fn of_plugin(plugin: &Plugin) -> Self {
        let mut agents = Self::default();
        agents.add_plugin(plugin);
        agents
    }

    /// Finds an agent by its whole name. A plugin's agent is also found without the plugin's name,
    /// if no other plugin has an agent of that name.
    pub(crate) fn get(&self, name: &str) -> Option<&Agent> {
        if let Some(agent) = self.by_whole_name(name) {
            return Some(agent);
        }
        // This is Claude Code's name for the general agent.
        if name == "general-purpose" {
            return self.by_whole_name(GENERAL);
        }

        let mut candidates = self.agents.iter().filter(|agent| {
            let parts = agent.name.split_once(':');
            parts.is_some_and(|(_plugin, short_name)| short_name == name)
        });
        let first = candidates.next()?;
        candidates.next().is_none().then_some(first)
    }

    /// Returns a note for each model and each of the `tools` that an agent's file names in vain.
    /// `known_tools` are the built-in tools.
    pub(crate) fn unmet_wishes(&self, settings: &Settings, known_tools: &[String]) -> Vec<Problem> {
        let aliases = &settings.agents.models;
        let mut problems = Vec::new();
        for agent in &self.agents {
            let Some(file) = &agent.file else { continue };
            let mut note = |key: &str, message: String| {
                let problem = Problem::new(Severity::Note, file, message).key(key.to_owned());
                problems.push(problem.unsupported(true));
            };
            if let Some(model) = &agent.model
                && !model.contains('/')
                && !aliases.contains_key(model)
                && !aliases.contains_key(&agent.name)
            {
                let message = format!(
                    "{model:?} is no alias in `agents.models`, so the agent uses its parent's model"
                );
                note("model", message);
            }
            for tool in agent.tools.iter().flatten() {
                if !tool.starts_with("mcp__") && !known_tools.contains(tool) {
                    note("tools", format!("agentd has no tool {tool:?}"));
                }
            }
        }
        problems
    }

    fn by_whole_name(&self, name: &str) -> Option<&Agent> {
        self.agents
            .iter()
            .find(|agent| agent.name.eq_ignore_ascii_case(name))
    }

    /// Reads the built-in agents, the plugins', the user's and the project's. Of two agents with
    /// one name, the one that is read later wins.
    fn read_all(paths: &Paths, config: &ProjectConfig) -> Self {
        let mut all = Self::default();
        for (name, text) in BUILT_IN {
            let build = |definition: &mut Definition| Agent::new(name, definition);
            let file = Path::new(name);
            if let Some(agent) =
                Definition::parse(file, text, &VALID_KEYS, &mut all.problems, build)
            {
                all.agents.push(agent);
            }
        }
        for plugin in &config.plugins {
            all.add_plugin(plugin);
        }

        let project = &config.project;
        let folders = [
            paths.home.join(".claude/agents"),
            paths.config.join("agents"),
            project.main_root.join(".claude/agents"),
            project.main_root.join(".agentd/agents"),
            project.root.join(".claude/agents"),
            project.root.join(".agentd/agents"),
        ];
        let user_folders = &folders[..2];
        for (index, folder) in folders.iter().enumerate() {
            // The root is usually the main worktree, and may be the home folder.
            if folders[..index].contains(folder) {
                continue;
            }
            if user_folders.contains(folder) {
                all.add_path(folder, Source::User, None);
            } else {
                all.add_project_folder(folder, project);
            }
        }
        all
    }

    fn add_plugin(&mut self, plugin: &Plugin) {
        for path in &plugin.agents {
            self.add_path(path, Source::Plugin, Some(plugin));
        }
    }

    fn add_project_folder(&mut self, folder: &Path, project: &Project) {
        for file in markdown_files(folder, &mut self.stamps) {
            self.stamps.note(&file);
            match file.canonicalize() {
                Ok(real) if !may_link_to(&real, project, "agents") => {
                    let message = format!("it is a link to {}, which is no agent", real.display());
                    self.problems
                        .push(Problem::new(Severity::Error, &file, message));
                }
                _ => self.add_file(&file, Source::Project, None),
            }
        }
    }

    /// Adds the agent in a file, or the agents in a folder.
    fn add_path(&mut self, path: &Path, source: Source, plugin: Option<&Plugin>) {
        for file in markdown_files(path, &mut self.stamps) {
            self.stamps.note(&file);
            self.add_file(&file, source, plugin);
        }
    }

    fn add_file(&mut self, file: &Path, source: Source, plugin: Option<&Plugin>) {
        if let Some(agent) = Agent::read(file, plugin, &mut self.problems) {
            self.insert(Agent { source, ..agent }, file);
        }
    }

    /// Adds the agent from `file`, in place of an earlier one with the same name.
    fn insert(&mut self, agent: Agent, file: &Path) {
        let has_same_name = |other: &mut Agent| other.name.eq_ignore_ascii_case(&agent.name);
        for hidden in self.agents.extract_if(.., has_same_name) {
            if let Some(hidden_file) = hidden.file
                && hidden_file != file
            {
                let message = format!(
                    "it hides {}, which is also named {:?}",
                    hidden_file.display(),
                    agent.name
                );
                self.problems
                    .push(Problem::new(Severity::Note, file, message));
            }
        }
        self.agents.push(agent);
    }
}

impl Agent {
    /// Returns the agent's file, if it has hooks.
    pub(crate) fn hook_file(&self) -> Option<HookFile> {
        let file = self.file.as_ref().filter(|_| !self.hooks.is_empty())?;
        Some(HookFile::new(file, self.source))
    }

    /// Reads an agent's file, unless it has an error.
    fn read(file: &Path, plugin: Option<&Plugin>, problems: &mut Vec<Problem>) -> Option<Self> {
        let default_name = file.file_stem().unwrap_or_default().to_string_lossy();
        let mut agent = Definition::read(file, &VALID_KEYS, problems, |definition| {
            Self::new(&default_name, definition)
        })?;

        agent.file = Some(file.to_owned());
        if let Some(plugin) = plugin {
            agent.name = format!("{}:{}", plugin.name, agent.name);
            for (variable, value) in plugin.variables() {
                agent.prompt = agent.prompt.replace(&format!("${{{variable}}}"), &value);
            }
        }
        Some(agent)
    }

    fn new(default_name: &str, definition: &mut Definition) -> Self {
        let means_all = |tools: &Vec<String>| {
            let written = tools.join(" ").to_lowercase();
            matches!(written.as_str(), "*" | "all" | "all tools" | "inherit")
        };
        let tools = definition.list("tools").filter(|tools| !means_all(tools));
        let disallowed = definition.list("disallowedTools").unwrap_or_default();
        let (deny, without_tools): (Vec<_>, Vec<_>) = disallowed
            .into_iter()
            .partition(|entry| entry.contains(['(', '*']));
        let parse_count = |text: &str| {
            text.parse()
                .map_err(|_| format!("{text:?} is not a whole number"))
        };

        Self {
            name: definition
                .text("name")
                .unwrap_or_else(|| default_name.to_owned()),
            description: definition.text("description").unwrap_or_default(),
            prompt: definition.body.clone(),
            tools: tools.as_deref().map(to_tool_names),
            without_tools: to_tool_names(&without_tools),
            deny,
            skills: definition.list("skills").unwrap_or_default(),
            model: definition.text("model").filter(|model| model != "inherit"),
            mode: definition.parsed("permissionMode", parse_mode),
            max_steps: definition.parsed("maxTurns", parse_count),
            is_isolated: definition.parsed("isolation", parse_isolation).is_some(),
            hooks: definition.checked_hooks(),
            file: None,
            source: Source::User,
        }
    }
}

/// Turns entries such as `Read` and `Bash(git *)` into agentd's names for those tools.
fn to_tool_names(entries: &[String]) -> Vec<String> {
    entries
        .iter()
        .map(|entry| entry.split('(').next().unwrap_or(entry))
        // `mcp__server` already stands for all of that server's tools.
        .map(|name| name.trim_end_matches("__*"))
        .map(|name| tool_names::agentd_name(name).to_owned())
        .collect()
}

/// Returns the name by which scripts written for Claude Code know a kind of agent.
pub(super) fn script_name(agent: &str) -> &str {
    match agent {
        GENERAL => "general-purpose",
        "explore" => "Explore",
        "plan" => "Plan",
        other => other,
    }
}

fn parse_mode(text: &str) -> Result<PermissionMode, String> {
    match text {
        // This is Claude Code's other name for the mode.
        "manual" => Ok(PermissionMode::Default),
        _ => text.parse(),
    }
}

fn parse_isolation(text: &str) -> Result<(), String> {
    match text {
        "worktree" => Ok(()),
        _ => Err(format!(
            "{text:?} is not supported: the one value is `worktree`"
        )),
    }
}
