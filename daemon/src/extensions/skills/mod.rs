//! Finds the skills and Markdown commands of the user, the project and the plugins.
//!
//! A skill is a folder with a `SKILL.md`, and a command is a single Markdown file. Both are read
//! into a [`Skill`]. As with settings, nothing watches the files: each use compares their `stat`
//! with the last one.

mod load;
mod skill;
mod template;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::plugin::Plugin;
use agentd_config::{ProjectConfig, Settings, Stamps};
use agentd_core::ApiError;
use agentd_protocol::Paths;
use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::skill::{self as wire, SkillKind};

use self::skill::Owner;
pub(crate) use self::skill::Skill;
use super::cache::Cache;
use super::definition::{markdown_files, visible_entries};

/// The folders that are searched in the home folder and in a project. A later folder wins.
const FOLDERS: [(&str, SkillKind); 5] = [
    (".claude/commands", SkillKind::Command),
    (".agentd/commands", SkillKind::Command),
    (".claude/skills", SkillKind::Skill),
    (".agents/skills", SkillKind::Skill),
    (".agentd/skills", SkillKind::Skill),
];

/// The handle through which a folder's skills are found. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Skills {
    paths: Arc<Paths>,
    cache: Arc<Cache<Catalogue>>,
}

impl Skills {
    pub(crate) fn new(paths: &Paths) -> Self {
        Self {
            paths: Arc::new(paths.clone()),
            cache: Arc::new(Cache::new()),
        }
    }

    /// Returns the skills and commands that apply in `cwd`, whose settings are `config`.
    pub(crate) async fn catalogue(
        &self,
        config: &Arc<ProjectConfig>,
        cwd: &Path,
    ) -> Arc<Catalogue> {
        let Self { paths, cache } = self.clone();
        let config = config.clone();
        let cwd = cwd.to_owned();
        let find = move || {
            let load = || Catalogue::load(&paths, &config, &cwd);
            cache.get_or_load(&config, |catalogue| &catalogue.stamps, load)
        };
        tokio::task::spawn_blocking(find).await.unwrap_or_default()
    }
}

/// The skills and commands that apply in one folder.
#[derive(Default)]
pub(crate) struct Catalogue {
    /// The skills and commands, by their whole names.
    pub(crate) skills: BTreeMap<String, Skill>,
    pub(crate) problems: Vec<Problem>,
    stamps: Stamps,
    /// The canonical paths of the files that were read. Links often lead to one file from several
    /// folders.
    files_read: Vec<PathBuf>,
}

impl Catalogue {
    /// Reads one plugin's skills and commands. This blocks.
    pub(crate) fn of_plugin(plugin: &Plugin) -> Self {
        let mut catalogue = Self::default();
        catalogue.add_plugin(plugin);
        catalogue
    }

    /// Reads a skill's folder, a folder of skills or of commands, or one file. This blocks.
    pub(crate) fn at(path: &Path) -> Result<Self, ApiError> {
        let mut catalogue = Self::default();
        if path.is_dir() {
            catalogue.add_skills(path, Owner::User);
        } else if path.is_file()
            && is_skill_file(path)
            && let Some(folder) = path.parent()
        {
            catalogue.add_skills(folder, Owner::User);
        }

        if catalogue.files_read.is_empty() {
            // The path holds no skills, so notes about missing SKILL.md files would mislead.
            catalogue.problems.clear();
            catalogue.add_commands(path, Owner::User);
        }
        if catalogue.files_read.is_empty() {
            return Err(ApiError::not_found(format!(
                "there is no SKILL.md or other Markdown file at {}",
                path.display()
            )));
        }
        Ok(catalogue)
    }

    /// Describes each skill and command for a client.
    pub(crate) fn list(&self) -> Vec<wire::Skill> {
        self.skills
            .values()
            .map(|skill| skill.about.clone())
            .collect()
    }

    /// Finds a skill by its whole name, its short name or its folder. A short name that several
    /// skills have is an error. Case matters only between names that differ in nothing else.
    pub(crate) fn find(&self, name: &str) -> Result<Option<&Skill>, ApiError> {
        let by_whole_name = self.skills.get(name).or_else(|| {
            self.skills
                .values()
                .rfind(|skill| skill.about.name.eq_ignore_ascii_case(name))
        });
        if by_whole_name.is_some() {
            return Ok(by_whole_name);
        }

        let mut by_short_name: Vec<&Skill> = self
            .skills
            .values()
            .filter(|skill| skill.short_name().eq_ignore_ascii_case(name))
            .collect();
        if by_short_name.is_empty() {
            // In Claude Code the folder names a skill, and its `name` is only a label.
            let is_in_folder = |skill: &&Skill| {
                skill
                    .folder
                    .as_ref()
                    .is_some_and(|folder| folder_name(folder) == name)
            };
            by_short_name.extend(self.skills.values().filter(is_in_folder));
        }
        if by_short_name.len() > 1 {
            let names: Vec<&str> = by_short_name
                .iter()
                .map(|skill| skill.about.name.as_str())
                .collect();
            return Err(ApiError::invalid(format!(
                "{name:?} could mean {}: give the whole name",
                names.join(" or ")
            )));
        }
        Ok(by_short_name.first().copied())
    }

    /// Returns a problem for each skill that is to run in a kind of subagent that does not exist.
    pub(crate) fn missing_agents(&self, exists: impl Fn(&str) -> bool) -> Vec<Problem> {
        let mut problems = Vec::new();
        for Skill { about, .. } in self.skills.values() {
            if let Some(agent) = &about.agent
                && !exists(agent)
            {
                let message = format!("there is no kind of agent named {agent:?}");
                let problem = Problem::new(Severity::Warning, &about.file, message);
                problems.push(problem.key("agent".to_owned()));
            }
        }
        problems
    }

    /// Returns a note for each skill that names a model in vain.
    pub(crate) fn unmet_models(&self, settings: &Settings) -> Vec<Problem> {
        let mut problems = Vec::new();
        for skill in self.skills.values() {
            let Some(model) = &skill.model else { continue };
            let message = if skill.about.agent.is_none() {
                "agentd uses it only with `context: fork`".to_owned()
            } else if model.contains('/') || settings.agents.models.contains_key(model) {
                continue;
            } else {
                format!("{model:?} is no alias in `agents.models`, so it is ignored")
            };
            let problem = Problem::new(Severity::Note, &skill.about.file, message);
            problems.push(problem.key("model".to_owned()).unsupported(true));
        }
        problems
    }

    /// Reads the plugins' files, then the user's, and then the project's down to `cwd`. Of two
    /// skills with one name, the one that is read later wins.
    fn load(paths: &Paths, config: &ProjectConfig, cwd: &Path) -> Self {
        let mut catalogue = Self::default();
        for plugin in &config.plugins {
            catalogue.add_plugin(plugin);
        }

        for (name, kind) in FOLDERS {
            // The user's counterpart of a project's `.agentd` is the settings folder.
            let folder = match name.strip_prefix(".agentd/") {
                Some(rest) => paths.config.join(rest),
                None => paths.home.join(name),
            };
            catalogue.add_folder(&folder, kind, Owner::User);
        }

        // A linked worktree lacks the files that git ignores, so the main worktree's count too.
        let project = &config.project;
        let main_root = project.main_root_if_linked();
        for base in main_root.into_iter().chain(project.folders_down_to(cwd)) {
            for (name, kind) in FOLDERS {
                catalogue.add_folder(&base.join(name), kind, Owner::Project(config));
            }
        }
        catalogue
    }

    fn add_plugin(&mut self, plugin: &Plugin) {
        let owner = Owner::Plugin(plugin);
        for path in &plugin.commands {
            self.add_commands(path, owner);
        }
        for path in &plugin.skills {
            // A manifest may name a skill by its SKILL.md.
            match path.parent() {
                Some(folder) if path.is_file() => self.add_skills(folder, owner),
                _ => self.add_skills(path, owner),
            }
        }
    }

    fn add_folder(&mut self, folder: &Path, kind: SkillKind, owner: Owner) {
        if kind == SkillKind::Skill {
            self.add_skills(folder, owner);
        } else {
            self.add_commands(folder, owner);
        }
    }

    /// Adds the skill in a folder, or the skills in its subfolders.
    fn add_skills(&mut self, folder: &Path, owner: Owner) {
        let entries = visible_entries(folder, &mut self.stamps);
        if let Some(file) = find_skill_file(&entries) {
            self.add_file(file, &folder_name(folder), SkillKind::Skill, owner);
            // A skill's subfolders hold its files. But a stray SKILL.md in a folder named `skills`
            // must not hide the skills beside it.
            if !folder.ends_with("skills") {
                return;
            }
        }

        for subfolder in entries.iter().filter(|path| path.is_dir()) {
            let entries = visible_entries(subfolder, &mut self.stamps);
            if let Some(file) = find_skill_file(&entries) {
                self.add_file(file, &folder_name(subfolder), SkillKind::Skill, owner);
            } else {
                let message = "it has no SKILL.md, so it is no skill";
                self.problems
                    .push(Problem::new(Severity::Note, subfolder, message));
            }
        }
    }

    /// Adds one command's file, or a folder of them, in which `git/sync.md` is named `git:sync`.
    fn add_commands(&mut self, path: &Path, owner: Owner) {
        for file in markdown_files(path, &mut self.stamps) {
            let relative = match file.strip_prefix(path) {
                Ok(relative) if file != path => relative,
                _ => Path::new(file.file_name().unwrap_or_default()),
            };
            let name = relative
                .with_extension("")
                .to_string_lossy()
                .replace('/', ":");
            self.add_file(&file, &name, SkillKind::Command, owner);
        }
    }

    /// Adds a skill or a command, in place of an earlier one with the same name.
    fn add_file(&mut self, file: &Path, default_name: &str, kind: SkillKind, owner: Owner) {
        self.stamps.note(file);
        let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
        if self.files_read.contains(&real) {
            return;
        }
        self.files_read.push(real);

        let Some(skill) = Skill::read(file, default_name, kind, owner, &mut self.problems) else {
            return;
        };
        if let Some(hidden) = self.skills.insert(skill.about.name.clone(), skill) {
            self.report_hidden(file, &hidden.about, owner);
        }
    }

    fn report_hidden(&mut self, file: &Path, hidden: &wire::Skill, owner: Owner) {
        let severity = match owner {
            Owner::Project(config) if is_copy_in_worktree(file, &hidden.file, config) => return,
            // To replace someone else's skill is a way to adapt it.
            Owner::User | Owner::Project(_) => Severity::Note,
            // A plugin can hide only its own skill, which is a mistake.
            Owner::Plugin(_) => Severity::Warning,
        };
        let message = format!(
            "it hides {}, which is also named {:?}",
            hidden.file.display(),
            hidden.name
        );
        self.problems.push(Problem::new(severity, file, message));
    }
}

fn is_skill_file(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"))
}

fn find_skill_file(entries: &[PathBuf]) -> Option<&PathBuf> {
    entries.iter().find(|path| is_skill_file(path))
}

fn folder_name(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// Whether `file` is this worktree's copy of the main worktree's file `original`.
fn is_copy_in_worktree(file: &Path, original: &Path, config: &ProjectConfig) -> bool {
    file.strip_prefix(&config.project.root)
        .is_ok_and(|name| config.project.main_root.join(name) == original)
}
