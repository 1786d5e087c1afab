//! The settings in force in a folder, and how the files that apply there are merged into them.

use std::path::PathBuf;
use std::sync::Arc;

use agentd_core::ApiError;
use agentd_protocol::code;
use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::permission::Ruling;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::hooks::Hook;
use crate::keys::StoredKeys;
use crate::layer::Layer;
use crate::plugin::Plugin;
use crate::rule::Rule;
use crate::trust::{self, Trust};
use crate::{Project, Settings, Stamps};

/// The settings in force in one folder. What waits for the user's trust is called inert.
#[derive(Debug)]
pub struct ProjectConfig {
    pub project: Project,
    /// The user's and the project's settings, without the inert ones.
    pub settings: Arc<Settings>,
    pub problems: Vec<Problem>,
    /// The permission rules of `settings`, parsed.
    pub rules: Vec<Arc<Rule>>,
    /// The hooks of `settings` and of the plugins.
    pub hooks: Vec<Hook>,
    /// Each `.mcp.json`, outermost first, with the very text that `trust` covers. Use them only if
    /// the project is trusted.
    pub server_files: Vec<(PathBuf, String)>,
    /// The plugins that are enabled.
    pub plugins: Vec<Plugin>,
    pub trust: Trust,
    pub(crate) layers: Layers,
}

impl ProjectConfig {
    /// Whether the user has trusted all that the project holds now. It is also true when nothing
    /// in the project needs trust.
    pub fn is_trusted(&self) -> bool {
        self.trust.is_given
    }

    /// Fails with an error for a client if the project's check is left out for lack of trust.
    /// Unattended work would then only seem to have passed.
    pub fn require_trusted_check(&self) -> Result<(), ApiError> {
        // The prefix covers `validate.command` and `validate.checks`.
        let inert = self.trust.inert_keys();
        if inert.iter().any(|key| key.starts_with("validate.c")) {
            return Err(ApiError::new(
                code::UNTRUSTED,
                "this project's check is not trusted yet: give --trust to run it, or --no-validate \
                 to go without",
            ));
        }
        Ok(())
    }

    /// Whether any settings file, trusted or not, sets `routing.local_only`. A later file cannot
    /// turn that setting off.
    pub fn is_local_only(&self) -> bool {
        self.layers
            .list
            .iter()
            .filter_map(|layer| layer.values.get("routing"))
            .any(|routing| routing["local_only"] == true)
    }

    /// Whether any settings file, trusted or not, sets `permissions.disable_skill_commands`.
    pub fn disables_skill_commands(&self) -> bool {
        self.layers
            .list
            .iter()
            .filter_map(|layer| layer.values.get("permissions"))
            .any(|permissions| permissions["disable_skill_commands"] == true)
    }

    /// Returns the error of a broken file that has no good version to fall back on. That file's
    /// deny rules are unknown, so nothing may run.
    pub fn unusable(&self) -> Option<&Problem> {
        self.layers.unusable()
    }

    /// Fails with an error for a client while a file is [unusable](Self::unusable).
    pub fn usable(&self) -> Result<(), ApiError> {
        match self.unusable() {
            Some(problem) => Err(ApiError::new(code::SETTINGS, problem)),
            None => Ok(()),
        }
    }

    /// Returns the settings files that were read, the weakest first.
    pub fn files(&self) -> Vec<PathBuf> {
        self.layers.files()
    }

    /// Returns the project's rules that wait for trust.
    pub fn inert_rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.inert_layers()
            .flat_map(|layer| &layer.rules)
            .filter(|rule| rule.ruling == Ruling::Allow)
    }

    /// Returns the project's hooks that wait for trust.
    pub fn inert_hooks(&self) -> impl Iterator<Item = &Hook> {
        self.inert_layers().flat_map(|layer| &layer.hooks)
    }

    /// Returns the inert hooks, if the project was trusted and has changed since.
    pub fn lapsed_hooks(&self) -> impl Iterator<Item = &Hook> {
        self.inert_hooks().filter(|_| self.trust.was_given)
    }

    fn inert_layers(&self) -> impl Iterator<Item = &Arc<Layer>> {
        self.layers
            .list
            .iter()
            .filter(|layer| self.trust.withholds(layer))
    }
}

/// The settings files that were read, and the settings that they add up to.
#[derive(Debug, Default)]
pub(crate) struct Layers {
    /// A later layer overrides an earlier one.
    pub(crate) list: Vec<Arc<Layer>>,
    /// Set by [`Self::merge`].
    pub(crate) settings: Arc<Settings>,
    pub(crate) problems: Vec<Problem>,
    /// Every file that was read or looked for.
    pub(crate) stamps: Stamps,
    pub(crate) stored_keys: StoredKeys,
}

impl Layers {
    pub(crate) fn unusable(&self) -> Option<&Problem> {
        self.problems
            .iter()
            .find(|problem| problem.severity == Severity::Error)
    }

    pub(crate) fn files(&self) -> Vec<PathBuf> {
        self.list.iter().map(|layer| layer.file.clone()).collect()
    }

    /// Merges the layers into `settings`. An inert layer adds only the keys that need no trust,
    /// and the `trusted_keys`.
    pub(crate) fn merge(&mut self, is_inert: impl Fn(&Layer) -> bool, trusted_keys: &[String]) {
        let mut merged = Map::new();
        let mut settings = Settings::default();
        for layer in &self.list {
            let values = if is_inert(layer) {
                trust::split(&layer.values, trusted_keys).harmless
            } else {
                layer.values.clone()
            };
            for (section, value) in values {
                let below = merged.entry(&section).or_insert(Value::Null);
                overlay(below, value, &section);
            }

            // The sum is checked after each layer, so that an error can name the file at fault.
            match Settings::deserialize(&merged) {
                Ok(so_far) => settings = so_far,
                Err(error) => {
                    let message = format!("does not fit with the settings read before it: {error}");
                    self.problems
                        .push(Problem::new(Severity::Error, &layer.file, message));
                    break;
                }
            }
        }
        settings.stored_keys = self.stored_keys.clone();
        self.settings = Arc::new(settings);
    }
}

/// Whether the lists in a top-level section are joined across files. In the other sections a later
/// list replaces an earlier one.
pub(crate) fn joins_lists(section: &str) -> bool {
    matches!(section, "permissions" | "hooks" | "sandbox" | "prompt")
}

/// Lays a later file's value over an earlier file's.
fn overlay(below: &mut Value, above: Value, section: &str) {
    match (below, above) {
        (Value::Object(below), Value::Object(above)) => {
            for (key, value) in above {
                overlay(below.entry(key).or_insert(Value::Null), value, section);
            }
        }
        (Value::Array(below), Value::Array(mut above)) if joins_lists(section) => {
            above.retain(|value| !below.contains(value));
            below.append(&mut above);
        }
        (below, above) => *below = above,
    }
}
