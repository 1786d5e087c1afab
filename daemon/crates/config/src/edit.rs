//! Changes a settings file for `agentctl config set`, `unset` and `update`. The result is checked
//! before it is written.

use std::io;
use std::path::{Path, PathBuf};

use agentd_core::ApiError;
use agentd_protocol::code;
use agentd_protocol::config::{ConfigChange, ConfigEdited, Problem, Severity};
use anyhow::{Context, bail, ensure};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Key};

use crate::document::{put, remove, rename};
use crate::layer::{Layer, USER_ONLY, not_in_project};
use crate::locate::dotted;
use crate::unknown_keys::UnknownKey;
use crate::{Config, Project, edit_toml, parse, read_text, version};

pub(crate) const PROJECT_FILE: &str = ".agentd/config.toml";

impl Config {
    /// Sets a dotted key in the file of the project at `cwd`, or without `cwd` in the user's file.
    /// `value` is TOML or bare text. Without a value, the key is removed.
    pub async fn set(
        &self,
        cwd: Option<PathBuf>,
        key: String,
        value: Option<String>,
    ) -> Result<ConfigEdited, ApiError> {
        let adds_to_project = cwd.is_some() && value.is_some();
        self.edit(cwd, move |file| {
            let path = parse_key(&key)?;
            if adds_to_project && USER_ONLY.contains(&path[0].as_str()) {
                bail!(not_in_project(&path[0]));
            }
            edit_toml(file, |document| {
                let edit = KeyEdit::new(file, document, &path);
                *document = match &value {
                    Some(value) => edit.set(value)?,
                    None => edit.unset()?,
                };
                Ok(())
            })
        })
        .await
    }

    /// Makes those of the offered changes whose keys are in `apply`, and offers the rest.
    pub async fn update(
        &self,
        cwd: Option<PathBuf>,
        apply: Vec<String>,
    ) -> Result<ConfigEdited, ApiError> {
        self.edit(cwd, move |file| {
            if apply.is_empty() {
                return Ok(());
            }
            edit_toml(file, |document| apply_updates(file, document, &apply))
        })
        .await
    }

    /// Runs `change` on the project's or the user's file, and then describes that file.
    async fn edit(
        &self,
        cwd: Option<PathBuf>,
        change: impl FnOnce(&Path) -> anyhow::Result<()> + Send + 'static,
    ) -> Result<ConfigEdited, ApiError> {
        self.run_blocking(move |config| {
            let file = match cwd {
                Some(cwd) => project_file(&config.project_blocking(&cwd).project)?,
                None => config.0.paths.config_file(),
            };
            change(&file)?;
            describe(file)
        })
        .await
        .map_err(|error| ApiError::new(code::SETTINGS, format!("{error:#}")))
    }
}

/// Returns what the project's own settings file says, trusted or not. This blocks.
pub fn written_settings(project: &Project) -> anyhow::Result<Value> {
    let file = project_file(project)?;
    if !file.exists() {
        return Ok(Value::Null);
    }
    let text = read_text(&file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(Value::Object(parse(&file, &text)?))
}

/// Returns the settings file that applies in the project's root, or that would if it existed.
pub fn project_file(project: &Project) -> anyhow::Result<PathBuf> {
    let root = [&project.root, &project.main_root]
        .into_iter()
        .find(|root| root.join(PROJECT_FILE).exists())
        .unwrap_or(&project.root);
    let file = root.join(PROJECT_FILE);

    // A link in a cloned project must not turn an edit of its settings into one of another file.
    let real = file.ancestors().find_map(|path| path.canonicalize().ok());
    ensure!(
        real.is_some_and(|real| real.starts_with(root)),
        "{} leads out of the project",
        file.display()
    );
    Ok(file)
}

fn parse_key(key: &str) -> anyhow::Result<Vec<String>> {
    let Ok(steps) = Key::parse(key) else {
        bail!(
            "{key:?} is no key such as validate.retries, or 'models.\"box/coder\".effort' with \
             quotes around a part that holds / or ."
        );
    };
    Ok(steps.iter().map(|step| step.get().to_owned()).collect())
}

/// A change to one key. It is made on a copy of the document, which is returned if it is valid.
struct KeyEdit<'a> {
    file: &'a Path,
    original: &'a DocumentMut,
    path: &'a [String],
    /// The problems of the original. They are not known if the original has an error.
    old_problems: Option<Vec<Problem>>,
}

impl<'a> KeyEdit<'a> {
    fn new(file: &'a Path, original: &'a DocumentMut, path: &'a [String]) -> Self {
        let layer = Layer::from_text(file, None, &original.to_string()).ok();
        Self {
            file,
            original,
            path,
            old_problems: layer.map(|layer| layer.problems),
        }
    }

    fn set(&self, text: &str) -> anyhow::Result<DocumentMut> {
        // A text that is no TOML value, as this one, is taken as a string.
        if crate::toml_depth::check(text).is_err() {
            return self.set_value(text.into());
        }
        match text.trim().parse::<toml_edit::Value>() {
            Ok(value) if value.is_str() => self.set_value(value),
            // `true` or `5` is meant as text if the setting takes text. If the setting takes
            // neither, the first error says more.
            Ok(value) => self
                .set_value(value)
                .or_else(|error| self.set_value(text.into()).map_err(|_| error)),
            Err(_) => self.set_value(text.into()),
        }
    }

    fn set_value(&self, value: toml_edit::Value) -> anyhow::Result<DocumentMut> {
        let mut document = self.original.clone();
        put(&mut document, self.path, Item::Value(value))?;
        self.check(&document)?;
        Ok(document)
    }

    fn unset(&self) -> anyhow::Result<DocumentMut> {
        let mut document = self.original.clone();
        remove(&mut document, self.path)?;
        self.check(&document)?;
        Ok(document)
    }

    /// Refuses a document that has an error, or a warning which the edit is to blame for.
    fn check(&self, document: &DocumentMut) -> anyhow::Result<()> {
        let edited_key = dotted(self.path);
        let key_of = |problem: &Problem| problem.key.clone().unwrap_or_else(|| edited_key.clone());
        let layer = match Layer::from_text(self.file, None, &document.to_string()) {
            Ok(layer) => layer,
            Err(error) => bail!("{}: {}", key_of(&error), error.message),
        };

        let is_refused = |problem: &&Problem| {
            problem.severity != Severity::Note && self.is_caused_by_edit(problem)
        };
        let Some(warning) = layer.problems.iter().find(is_refused) else {
            return Ok(());
        };
        let key = key_of(warning);
        let is_about_key = |unknown: &&UnknownKey| dotted(&unknown.path) == key;
        match layer.unknown_keys.iter().find(is_about_key) {
            // The warning says that the key is ignored, but here the key is refused.
            Some(unknown) => bail!("{key}: unknown key{}", unknown.hint()),
            None => bail!("{key}: {}", warning.message),
        }
    }

    fn is_caused_by_edit(&self, problem: &Problem) -> bool {
        let edited_key = dotted(self.path);
        if problem.key.as_ref() == Some(&edited_key) {
            return true;
        }
        match (&self.old_problems, &problem.key) {
            (Some(old_problems), _) => !old_problems
                .iter()
                .any(|old| old.key == problem.key && old.message == problem.message),
            // With nothing to compare, the edit is blamed for what is above or below its key.
            (None, Some(key)) => is_within(key, &edited_key) || is_within(&edited_key, key),
            (None, None) => true,
        }
    }
}

/// Whether the dotted key `inner` is `outer` or lies below it.
fn is_within(inner: &str, outer: &str) -> bool {
    inner
        .strip_prefix(outer)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// Makes the changes that [`offered_changes`] lists under these keys.
fn apply_updates(file: &Path, document: &mut DocumentMut, keys: &[String]) -> anyhow::Result<()> {
    let values = Value::Object(parse(file, &document.to_string())?);
    for unknown in UnknownKey::find_all(&values) {
        if keys.contains(&dotted(&unknown.path))
            && let Some(new_name) = unknown.rename_to(&values)
        {
            rename(document, &unknown.path, new_name)?;
        }
    }
    if keys.iter().any(|key| key == version::KEY) && !document.contains_key(version::KEY) {
        put(
            document,
            &[version::KEY.to_owned()],
            version::current_item(),
        )?;
    }

    Layer::from_text(file, None, &document.to_string())?;
    Ok(())
}

/// Returns a file's problems, and the changes that `update` offers for it.
fn describe(file: PathBuf) -> anyhow::Result<ConfigEdited> {
    let text = match read_text(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok(ConfigEdited::new(file, [], []));
        }
        result => result.with_context(|| format!("cannot read {}", file.display()))?,
    };
    let problems = Layer::from_text(&file, None, &text)?.problems;
    let changes = offered_changes(&Value::Object(parse(&file, &text)?));
    Ok(ConfigEdited::new(file, changes, problems))
}

fn offered_changes(values: &Value) -> Vec<ConfigChange> {
    let mut changes = Vec::new();
    if values.get(version::KEY).is_none() {
        let summary = format!("add {} = {}", version::KEY, version::CURRENT);
        changes.push(ConfigChange::new(version::KEY, summary));
    }
    for unknown in UnknownKey::find_all(values) {
        if let Some(new_name) = unknown.rename_to(values) {
            let key = dotted(&unknown.path);
            let summary = format!("rename the unknown key {key} to {new_name}");
            changes.push(ConfigChange::new(key, summary));
        }
    }
    changes
}
