//! A copy of a plugin that has been reviewed and is not installed yet.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use agentd_config::Stamps;
use agentd_config::plugin::{Plugin, Version};
use agentd_core::ApiError;
use agentd_protocol::config::{Problem, Severity};
use agentd_protocol::plugin::{self as wire, Origin};
use tempfile::TempDir;

use super::listing::{Entry, Listing};
use super::{Surroundings, files, review};

/// The copy and its review. The copy is deleted when this is dropped, unless it was installed.
pub(crate) struct Staged {
    report: wire::Plugin,
    pub(super) version: Version,
    /// The folder with the copy, inside `_scratch`.
    copy: PathBuf,
    _scratch: TempDir,
}

/// Where the files of a plugin are.
pub(super) struct Source {
    /// The folder or the URL, as the user may be shown it.
    pub(super) label: String,
    /// The folder, or the repository's checkout.
    pub(super) root: PathBuf,
    /// The plugin's folder within `root`.
    pub(super) subfolder: PathBuf,
    pub(super) commit: Option<String>,
    /// What a marketplace says of the plugin.
    pub(super) entry: Option<Entry>,
}

impl Staged {
    /// Copies the plugin into `scratch` and reviews the copy. This blocks.
    pub(super) fn new(
        origin: Origin,
        source: Source,
        scratch: TempDir,
        surroundings: &Surroundings,
    ) -> Result<Self, ApiError> {
        let Source {
            label: source,
            root: source_root,
            subfolder,
            commit,
            entry,
        } = source;
        // This names the plugin's place in messages, and its last step is the default name.
        let repository = source.trim_end_matches('/').trim_end_matches(".git");
        let label = join_tidily(Path::new(repository), &subfolder);

        let folder = match source_root.join(&subfolder).canonicalize() {
            Ok(folder) if folder.starts_with(&source_root) && folder.is_dir() => folder,
            _ => {
                let message = format!("{} is no folder of {source}", label.display());
                return Err(ApiError::not_found(message));
            }
        };
        let copy = scratch.path().join("files");
        let link_problems = files::copy(&folder, &copy)?;
        if let Some(entry) = entry {
            entry.add_to(&copy, folder == source_root)?;
        }

        let default_name = label.file_name().unwrap_or_default().to_string_lossy();
        let plugin = Plugin::read(&copy, &default_name, &mut Stamps::default());
        let version = Version {
            origin,
            commit,
            digest: files::digest(&copy)?,
        };
        let mut report = review(&plugin, &version, surroundings);
        if !plugin.has_manifest() && is_empty(&report) {
            return Err(no_plugin_error(&label, &copy));
        }
        report.problems.extend(link_problems);

        // A checkout is temporary too, so its files are named from the top of the repository.
        let base = if version.commit.is_some() {
            &subfolder
        } else {
            &folder
        };
        name_files_by_source(&mut report, &copy, base, &label);
        Ok(Self {
            report,
            version,
            copy,
            _scratch: scratch,
        })
    }

    /// Deletes the copy, and returns its review.
    pub(crate) async fn discard(self) -> wire::Plugin {
        let report = self.report.clone();
        _ = tokio::task::spawn_blocking(move || drop(self)).await;
        report
    }

    pub(super) fn name(&self) -> &str {
        &self.report.name
    }

    /// Refuses a plugin that has errors, or lacks the name or the digest that is expected of it.
    pub(super) fn check(&self, name: Option<&str>, digest: Option<&str>) -> Result<(), ApiError> {
        let errors: Vec<String> = self
            .report
            .problems
            .iter()
            .filter(|problem| problem.severity == Severity::Error)
            .map(Problem::to_string)
            .collect();
        if !errors.is_empty() {
            let message = format!("nothing was installed:\n{}", errors.join("\n"));
            return Err(ApiError::invalid(message));
        }

        if digest.is_some_and(|digest| digest != self.version.digest) {
            return Err(ApiError::conflict(
                "the plugin has changed since it was shown: look at it again",
            ));
        }
        if let Some(name) = name
            && name != self.name()
        {
            return Err(ApiError::conflict(format!(
                "it is now named {:?}: remove {name}, and install it anew",
                self.name()
            )));
        }
        Ok(())
    }

    /// Moves the copy to its installed place. A copy that is there already stays, unless its files
    /// were changed.
    pub(super) fn move_to(&self, folder: &Path) -> anyhow::Result<()> {
        if files::digest(folder).is_ok_and(|digest| digest == self.version.digest) {
            return Ok(());
        }
        files::sync(&self.copy)?;

        let parent = folder.parent().unwrap_or(folder);
        fs::create_dir_all(parent)?;
        if folder.exists() {
            // The changed copy goes into the scratch folder, and is deleted with it.
            fs::rename(folder, self.copy.with_file_name("replaced"))?;
        }
        fs::rename(&self.copy, folder)?;

        // The version's folder, the plugin's and the folder of all plugins may each have changed.
        for changed in parent.ancestors().take(3) {
            File::open(changed)?.sync_all()?;
        }
        Ok(())
    }
}

/// Whether a review found nothing at all, not even a broken part.
fn is_empty(report: &wire::Plugin) -> bool {
    let is_note = |problem: &Problem| problem.severity == Severity::Note;
    report.skills.is_empty()
        && report.agents.is_empty()
        && report.programs.is_empty()
        && report.problems.iter().all(is_note)
}

fn no_plugin_error(label: &Path, copy: &Path) -> ApiError {
    let mut message = format!(
        "{} has no plugin.json, skills, commands or agents",
        label.display()
    );
    if let Ok(listing) = Listing::read(copy, "") {
        message += &format!(
            "; install one of its plugins as NAME@SOURCE: {}",
            listing.some_names()
        );
    }
    let subfolders = files::plugins_below(copy).join(", ");
    if !subfolders.is_empty() {
        message += &format!("; choose one with --path: {subfolders}");
    }
    ApiError::not_found(message)
}

/// Rewrites the report's paths from under `copy` to under `base`, because the user knows the files
/// by where they came from. `label` stands in for a path that would be empty.
fn name_files_by_source(report: &mut wire::Plugin, copy: &Path, base: &Path, label: &Path) {
    let problem_files = report.problems.iter_mut().map(|problem| &mut problem.file);
    let skill_files = report.skills.iter_mut().map(|skill| &mut skill.file);
    for file in problem_files.chain(skill_files) {
        *file = join_tidily(base, file.strip_prefix(copy).unwrap_or(file));
        if file.as_os_str().is_empty() {
            *file = label.to_owned();
        }
    }
}

/// Joins two paths, without the final slash that joining an empty path would leave.
fn join_tidily(base: &Path, rest: &Path) -> PathBuf {
    base.join(rest).components().collect()
}
