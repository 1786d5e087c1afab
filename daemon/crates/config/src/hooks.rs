//! The `[hooks]` settings, which have the shape of `hooks` in `.claude/settings.json`.
//! `hook_check` turns them into [`Hook`]s, and the daemon's `extensions` module runs those.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentd_protocol::Env;
use agentd_protocol::hook::HookEvent;
use agentd_text::shell_word;
use fancy_regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rule::Rule;

/// The variables that name the project's folder to a hook.
pub const PROJECT_VARIABLES: [&str; 2] = ["CLAUDE_PROJECT_DIR", "AGENTD_PROJECT_DIR"];
/// The variables that name a skill's folder.
pub const SKILL_VARIABLES: [&str; 2] = ["CLAUDE_SKILL_DIR", "AGENTD_SKILL_DIR"];

/// The events whose hooks can keep something from happening.
pub(crate) const GUARD_EVENTS: [HookEvent; 3] = [
    HookEvent::PreToolUse,
    HookEvent::UserPromptSubmit,
    HookEvent::UserPromptExpansion,
];
pub(crate) const CALL_EVENTS: [HookEvent; 5] = [
    HookEvent::PreToolUse,
    HookEvent::PermissionRequest,
    HookEvent::PermissionDenied,
    HookEvent::PostToolUse,
    HookEvent::PostToolUseFailure,
];

/// The hooks of each event, by its name.
pub type HookSettings = BTreeMap<String, Vec<HookGroup>>;

/// Hooks that share a matcher.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HookGroup {
    /// Names joined by `|`, or a regular expression, for the tool (or the event's source or kind).
    /// Empty matches all.
    pub(crate) matcher: String,
    /// The commands to run.
    pub(crate) hooks: Vec<HookCommand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct HookCommand {
    /// Only `command` is supported.
    pub(crate) r#type: String,
    /// A shell command or, with `args`, a program. It gets the event as JSON on its standard input.
    pub(crate) command: String,
    /// The program's arguments. With this key, even if the list is empty, no shell is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) args: Option<Vec<String>>,
    /// A permission rule, such as `Bash(git push *)`. The hook runs only for calls that match it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) r#if: Option<String>,
    /// How long the hook may take, in seconds.
    pub(crate) timeout: f64,
    /// Nothing waits for the hook, so it can neither block nor add context.
    pub(crate) r#async: bool,
    /// As `async`, but if the hook exits with 2, the model is woken and given its output.
    #[serde(rename = "asyncRewake", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) async_rewake: bool,
}

impl Default for HookCommand {
    fn default() -> Self {
        Self {
            r#type: "command".into(),
            command: String::new(),
            args: None,
            r#if: None,
            timeout: 60.0,
            r#async: false,
            async_rewake: false,
        }
    }
}

/// A hook that has been checked, with the file that declares it.
#[derive(Clone, Debug)]
pub struct Hook {
    pub event: HookEvent,
    /// The matcher as it was written.
    pub matcher: String,
    /// The compiled matcher. A matcher that matches everything has none.
    pub(crate) pattern: Option<Regex>,
    /// The rule of its `if` key, which a call must match.
    pub condition: Option<Arc<Rule>>,
    /// A shell command, or a program if there are `args`.
    pub command: String,
    pub args: Option<Vec<String>>,
    /// Why the hook cannot run as its author meant. Such a hook is never started, and if it is a
    /// guard, it blocks what it guards.
    pub defect: Option<String>,
    pub timeout: Duration,
    pub is_async: bool,
    /// Set if the hook wakes the model when it blocks: the text that goes before its output.
    pub rewake: Option<String>,
    /// Whether the hook runs only until it has passed once. Only a skill's hook can ask for that.
    pub once: bool,
    pub file: PathBuf,
    /// The project's folder that the hook runs in. The user's and plugins' hooks have none.
    pub base: Option<PathBuf>,
    /// The project's folder that holds the hook's file, and so its scripts. In a worktree that lacks
    /// that file, this is a folder of the main worktree and not `base`.
    pub project_dir: Option<PathBuf>,
    /// The variables of the plugin or the skill that declares the hook.
    pub variables: Env,
}

impl Hook {
    /// A guard that blocks every call. It stands in for the hooks of a file that cannot be read.
    pub fn broken_guard(file: &Path, defect: String) -> Self {
        Self {
            event: HookEvent::PreToolUse,
            matcher: String::new(),
            pattern: None,
            condition: None,
            command: "(unknown)".to_owned(),
            args: None,
            defect: Some(defect),
            timeout: Duration::ZERO,
            is_async: false,
            rewake: None,
            once: false,
            file: file.to_owned(),
            base: None,
            project_dir: None,
            variables: Env::new(),
        }
    }

    /// Whether the matcher fits the name of a tool, or an event's source or kind.
    pub fn matches(&self, name: &str) -> bool {
        // A matcher that backtracks too much has no answer, and a guard must then run.
        let fits = |pattern: &Regex| pattern.is_match(name).unwrap_or(self.is_guard());
        self.pattern.as_ref().is_none_or(fits)
    }

    /// Whether a call or a prompt waits for the hook's answer, and is blocked if there is none.
    pub fn is_guard(&self) -> bool {
        GUARD_EVENTS.contains(&self.event) && !self.is_async
    }

    /// Whether the hook's event is about a tool call.
    pub fn watches_calls(&self) -> bool {
        CALL_EVENTS.contains(&self.event)
    }

    /// What the hook runs, for people to read. Quotes show where an argument starts and ends.
    pub fn command_line(&self) -> String {
        let Some(args) = &self.args else {
            return self.command.clone();
        };
        let is_plain = |c: char| c.is_alphanumeric() || "-_./=:,+@%".contains(c);
        let quoted = |word: &String| {
            if !word.is_empty() && word.chars().all(is_plain) {
                word.clone()
            } else {
                shell_word(word)
            }
        };
        let words = std::iter::once(&self.command).chain(args);
        words.map(quoted).collect::<Vec<_>>().join(" ")
    }
}
