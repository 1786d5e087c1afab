//! Skills, and Markdown commands, which are skills of one file that only the user invokes.

use std::path::PathBuf;

use crate::command::Source;
use crate::config::Problem;
use crate::hook::HookFile;

method! {
    /// Lists the skills and Markdown commands that apply in a folder.
    "skill/list" => pub struct SkillList {
        cwd: PathBuf,
    } optional {
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Skills;

    /// Returns one skill or command with its text.
    "skill/show" => pub struct SkillShow {
        cwd: PathBuf,
        name: String,
    } -> SkillShown;

    /// Checks the skills, commands and agent definitions that apply in a folder.
    "skill/validate" => pub struct SkillValidate {
        cwd: PathBuf,
    } optional {
        /// What to check instead: a skill's folder, a folder of skills, or one Markdown file.
        path: Option<PathBuf>,
    } -> Skills;
}

wire! {
    /// Skills and commands, and what is wrong in their files.
    pub struct Skills {
        skills: Vec<Skill>,
        problems: Vec<Problem>,
    } optional {
        next_cursor: Option<String>,
    }

    /// A skill or a Markdown command.
    pub struct Skill {
        /// The skill's name. A skill from a plugin is named `plugin:name`.
        name: String,
        description: String,
        kind: SkillKind,
        source: Source,
        file: PathBuf,
        /// Whether the model is told of the skill, and may load it.
        for_model: bool,
        /// Whether the user can invoke the skill as `/name`.
        for_user: bool,
    } optional {
        argument_hint: Option<String>,
        /// The kind of subagent in which the skill runs.
        agent: Option<String>,
        /// Permission rules for the turn that loads the skill.
        allow: Vec<String>,
        /// The shell commands that run when the skill is loaded.
        commands: Vec<String>,
        /// Whether the skill's rules and commands are left out because the project is not trusted.
        inert: bool,
    }

    /// A skill with its text.
    pub struct SkillShown {
        skill: Skill,
        body: String,
    }

    /// The model is given a skill or a Markdown command.
    pub struct SkillLoaded {
        name: String,
    } optional {
        /// The skill's folder, which the session may read from now on.
        folder: Option<PathBuf>,
        /// Permission rules for the rest of the turn.
        allow: Vec<String>,
        /// Deny rules for the rest of the turn.
        deny: Vec<String>,
        /// The skill's file, if it has hooks. They run for the rest of the session.
        hooks: Option<HookFile>,
    }
}

wire_enum! {
    pub enum SkillKind {
        Skill = "skill",
        Command = "command",
    }
}
