//! Reads one skill or Markdown command from its file.

use std::path::{Path, PathBuf};

use agentd_config::ProjectConfig;
use agentd_config::hooks::Hook;
use agentd_config::markdown::is_markdown;
use agentd_config::plugin::Plugin;
use agentd_config::rule::Rule;
use agentd_protocol::Env;
use agentd_protocol::command::Source;
use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::permission::Ruling;
use agentd_protocol::skill::{self as wire, SkillKind};
use agentd_text::headline;

use super::is_skill_file;
use crate::extensions::agents::GENERAL;
use crate::extensions::definition::{Definition, may_link_to};

/// The keys of the front matter that need no note, whether agentd uses them or not.
const VALID_KEYS: [&str; 19] = [
    "name",
    "description",
    "when_to_use",
    "argument-hint",
    "arguments",
    "allowed-tools",
    "disallowed-tools",
    "hooks",
    "context",
    "agent",
    "model",
    "paths",
    "disable-model-invocation",
    "user-invocable",
    "license",
    "compatibility",
    "metadata",
    "version",
    "author",
];
/// How many shell commands one file may hold.
const MAX_COMMANDS: usize = 32;
/// The length of the longest name.
const MAX_NAME_BYTES: usize = 128;
/// How much of the body's first line stands in for a missing description.
const MAX_HEADLINE_BYTES: usize = 200;

/// A skill or a Markdown command.
#[derive(Debug)]
pub(crate) struct Skill {
    /// What clients are told about the skill.
    pub(crate) about: wire::Skill,
    pub(crate) body: String,
    /// The names of the `arguments`, in order.
    pub(super) argument_names: Vec<String>,
    /// The globs of the files that the skill is for. Without any, it is for all work.
    pub(crate) paths: Vec<String>,
    /// The model for the skill's subagent: an alias or a whole name.
    pub(crate) model: Option<String>,
    /// The rules of `disallowed-tools`.
    pub(super) deny: Vec<String>,
    pub(crate) hooks: Vec<Hook>,
    /// The canonical folder of a skill's files. A command has none.
    pub(super) folder: Option<PathBuf>,
    /// The folder of the plugin that the skill is a part of.
    pub(super) plugin_root: Option<PathBuf>,
    pub(super) plugin_variables: Env,
}

/// Who provides a folder of skills or commands.
#[derive(Clone, Copy)]
pub(super) enum Owner<'a> {
    User,
    Project(&'a ProjectConfig),
    Plugin(&'a Plugin),
}

impl Skill {
    /// Reads a file, unless it has an error. `default_name` is the name that its path implies.
    pub(super) fn read(
        file: &Path,
        default_name: &str,
        kind: SkillKind,
        owner: Owner,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
        if !is_safe_target(&real, kind, owner) {
            let message = format!("it is a link to {}, which is no {kind}", real.display());
            problems.push(Problem::new(Severity::Error, file, message));
            return None;
        }
        let folder = real.parent().filter(|_| kind == SkillKind::Skill);
        let plugin = match owner {
            Owner::Plugin(plugin) => Some(plugin),
            Owner::User | Owner::Project(_) => None,
        };

        Definition::read(file, &VALID_KEYS, problems, |definition| {
            let mut about = describe(definition, file, default_name, kind, owner);
            about.allow = allow_rules(definition);
            about.commands = shell_commands(definition);
            for variable in ["${CLAUDE_EFFORT}", "${user_config."] {
                if definition.body.contains(variable) {
                    let message = format!("agentd does not fill in `{variable}`");
                    definition.report_unsupported(Severity::Note, "", &message);
                }
            }
            if let Owner::Project(config) = owner {
                let has_rights = !about.allow.is_empty() || !about.commands.is_empty();
                about.inert = has_rights && !definition.is_trusted(file, config);
            }
            Self {
                about,
                deny: deny_rules(definition),
                hooks: definition.checked_hooks(),
                body: definition.body.clone(),
                argument_names: definition.list("arguments").unwrap_or_default(),
                paths: definition.globs("paths"),
                model: definition.text("model").filter(|model| model != "inherit"),
                folder: folder.map(Path::to_owned),
                plugin_root: plugin.map(|plugin| plugin.root.clone()),
                plugin_variables: plugin.map(Plugin::variables).unwrap_or_default(),
            }
        })
    }

    /// Returns the name without its plugin's or its subfolder's.
    pub(crate) fn short_name(&self) -> &str {
        self.about.name.rsplit(':').next().unwrap_or_default()
    }
}

/// Reads all of the front matter that grants no rights.
fn describe(
    definition: &mut Definition,
    file: &Path,
    default_name: &str,
    kind: SkillKind,
    owner: Owner,
) -> wire::Skill {
    let name = name(definition, default_name, kind);
    let (name, source) = match owner {
        Owner::User => (name, Source::User),
        Owner::Project(_) => (name, Source::Project),
        Owner::Plugin(plugin) => (format!("{}:{name}", plugin.name), Source::Plugin),
    };
    let description = description(definition, kind);
    let agent = subagent(definition);

    let is_hidden_from_model = definition.flag("disable-model-invocation") == Some(true);
    let for_model = kind == SkillKind::Skill && !is_hidden_from_model;
    let for_user = definition.flag("user-invocable") != Some(false);
    wire::Skill::new(name, description, kind, source, file, for_model, for_user)
        .argument_hint(definition.text("argument-hint"))
        .agent(agent)
}

/// Returns a name that can be typed after a `/`. A command is always named after its file.
fn name(definition: &mut Definition, default_name: &str, kind: SkillKind) -> String {
    let written = definition.text("name").filter(|_| kind == SkillKind::Skill);
    let words: Vec<&str> = written
        .as_deref()
        .unwrap_or(default_name)
        .split(|c: char| c.is_whitespace() || c.is_control() || c == '/')
        .filter(|word| !word.is_empty())
        .collect();

    let name = words.join("-");
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        let message = format!("give a name of 1 to {MAX_NAME_BYTES} bytes");
        definition.report(Severity::Error, "name", &message);
    }
    name
}

/// Returns the description on one line. Without one, the body's first line stands in.
fn description(definition: &mut Definition, kind: SkillKind) -> String {
    let texts = ["description", "when_to_use"].map(|key| definition.text(key).unwrap_or_default());
    let words: Vec<&str> = texts
        .iter()
        .flat_map(|text| text.split_whitespace())
        .collect();
    if !words.is_empty() {
        return words.join(" ");
    }

    let body = definition.body.trim_start_matches(['#', ' ']);
    let first_line = headline(body, MAX_HEADLINE_BYTES);
    if first_line.is_empty() {
        definition.report_file(Severity::Error, "it is empty");
    } else if kind == SkillKind::Skill {
        let message = "it has no `description`, so the model is shown its first line";
        definition.report_file(Severity::Warning, message);
    }
    first_line
}

/// Returns the kind of subagent that the skill runs in, if it has `context: fork`.
fn subagent(definition: &mut Definition) -> Option<String> {
    match definition.text("context")?.to_lowercase().as_str() {
        "fork" => Some(definition.text("agent").unwrap_or_else(|| GENERAL.into())),
        "inline" => None,
        _ => {
            let message = "it is ignored: the one value that counts is `fork`";
            definition.report(Severity::Warning, "context", message);
            None
        }
    }
}

/// Returns the valid rules of `allowed-tools`.
fn allow_rules(definition: &mut Definition) -> Vec<String> {
    let mut rules = Vec::new();
    for rule in definition.list("allowed-tools").unwrap_or_default() {
        match Rule::parse(Ruling::Allow, &rule) {
            Ok(_) => rules.push(rule),
            Err(error) if error.is_unsupported() => {
                definition.report_unsupported(
                    Severity::Warning,
                    "allowed-tools",
                    &error.to_string(),
                );
            }
            Err(error) => definition.report(Severity::Warning, "allowed-tools", &error.to_string()),
        }
    }
    rules
}

/// Returns the rules of `disallowed-tools`. A skill must not work without one of them, so an invalid
/// rule is an error.
fn deny_rules(definition: &mut Definition) -> Vec<String> {
    let rules = definition.list("disallowed-tools").unwrap_or_default();
    let mut errors = rules
        .iter()
        .filter_map(|rule| Rule::parse(Ruling::Deny, rule).err());
    if let Some(error) = errors.next() {
        definition.report(Severity::Error, "disallowed-tools", &error.to_string());
    }
    rules
}

fn shell_commands(definition: &mut Definition) -> Vec<String> {
    let commands: Vec<String> = definition.commands().map(str::to_owned).collect();
    if commands.len() > MAX_COMMANDS {
        let message = format!("it has more than {MAX_COMMANDS} shell commands");
        definition.report_file(Severity::Error, &message);
    }
    commands
}

/// Whether the file with the canonical path `real` may be loaded. A link in a project or a plugin
/// must not turn some other file of the user's into a prompt, or let the agent read its folder.
fn is_safe_target(real: &Path, kind: SkillKind, owner: Owner) -> bool {
    match owner {
        Owner::User => true,
        Owner::Plugin(plugin) => real.starts_with(&plugin.root),
        Owner::Project(config) if kind == SkillKind::Skill => {
            is_markdown(real) && (config.project.contains(real) || is_skill_file(real))
        }
        Owner::Project(config) => {
            is_skill_file(real) || may_link_to(real, &config.project, "commands")
        }
    }
}
