//! Loads a skill into a turn: makes the text for the model, and lists the commands to run and the
//! rules to allow.

use std::path::Path;

use agentd_config::hooks::{PROJECT_VARIABLES, SKILL_VARIABLES};
use agentd_config::markdown::{self, Part};
use agentd_protocol::Env;
use agentd_protocol::hook::HookFile;
use agentd_protocol::id::SessionId;
use agentd_protocol::skill::{SkillKind, SkillLoaded};
use agentd_text::headline;

use super::Skill;
use super::template::{Numbering, Values, split_words};

/// How much of a command is quoted in the text at the place where the command stood.
const MAX_QUOTED_BYTES: usize = 200;

/// A skill, filled in for one use.
pub(crate) struct Loaded {
    /// The text for the model.
    pub(crate) text: String,
    pub(crate) event: SkillLoaded,
    /// The shell commands to run, in order, before the model goes on.
    pub(crate) commands: Vec<String>,
}

impl Skill {
    /// Fills the skill in with the arguments that followed its name. `refusal` says why the session
    /// can run no command, if it cannot.
    pub(crate) fn load(
        &self,
        arguments: &str,
        project_root: &Path,
        session: &SessionId,
        refusal: Option<&str>,
    ) -> Loaded {
        let about = &self.about;
        let takes_arguments = about.kind == SkillKind::Command || about.argument_hint.is_some();
        let values = Values {
            arguments,
            numbering: Numbering::of(&self.body, &self.argument_names, takes_arguments),
            names: &self.argument_names,
            variables: self.variables(project_root, session),
        };
        let refusal = if about.inert {
            Some("the user has not trusted this project")
        } else {
            refusal
        };

        let (mut text, commands) = fill_in(&self.body, &values, refusal);
        if let Some(folder) = &self.folder {
            text = format!(
                "Follow the skill {}. Its own files are in {}.\n\n{text}",
                about.name,
                folder.display()
            );
        }

        let mut allow = Vec::new();
        if !about.inert {
            allow.extend(about.allow.iter().map(|rule| values.with_folders(rule)));
        }
        // A plugin's skill may use all of the plugin's files.
        let readable_folder = self.plugin_root.clone().or(self.folder.clone());
        let hooks = (!self.hooks.is_empty()).then(|| HookFile::new(&about.file, about.source));
        let event = SkillLoaded::new(&about.name)
            .deny(self.deny.clone())
            .hooks(hooks)
            .folder(readable_folder)
            .allow(allow);
        Loaded {
            text,
            event,
            commands,
        }
    }

    /// Returns the variables that name the plugin's, the project's and the skill's folders, and the
    /// session.
    fn variables(&self, project_root: &Path, session: &SessionId) -> Env {
        let mut variables = self.plugin_variables.clone();
        for name in ["CLAUDE_SESSION_ID", "AGENTD_SESSION_ID"] {
            variables.insert(name.into(), session.to_string());
        }
        for name in PROJECT_VARIABLES {
            variables.insert(name.into(), project_root.to_string_lossy().into());
        }
        if let Some(folder) = &self.folder {
            for name in SKILL_VARIABLES {
                variables.insert(name.into(), folder.to_string_lossy().into());
            }
        }
        variables
    }
}

/// Returns a body's text, with a note in place of each command, and the commands that are to run.
fn fill_in(body: &str, values: &Values, refusal: Option<&str>) -> (String, Vec<String>) {
    let mut text = String::new();
    let mut commands = Vec::new();
    let mut words_placed = 0;
    for part in markdown::parts(body) {
        match (part, refusal) {
            (Part::Prose(prose), _) => {
                words_placed = words_placed.max(values.words_placed_in(prose));
                text += &values.prose(prose);
            }
            (Part::Command(command), Some(reason)) => {
                text += &format!("[`{command}` was not run: {reason}]");
            }
            (Part::Command(command), None) => {
                let quoted = headline(&values.with_folders(command), MAX_QUOTED_BYTES);
                text += &format!("[the output of `{quoted}` follows]");
                commands.push(values.command(command));
            }
        }
    }

    // The model must see all that the user typed, even if the text has no place for it.
    if words_placed < split_words(values.arguments).len() {
        text += &format!("\n\nARGUMENTS: {}", values.arguments);
    }
    (text, commands)
}
