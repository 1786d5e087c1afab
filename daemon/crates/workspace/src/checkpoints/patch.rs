//! Turns the changes of checkpoints into an exact patch, and names those that it cannot hold.

use std::path::Path;

use agentd_protocol::checkpoint::ExactPatch;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::runtime::Handle;

use super::record::{Certainty, Delta, Deltas, Record};
use super::report::LoadContent;
use super::version::Version;
use crate::diff::MAX_PATCH_BYTES;
use crate::diff::patch::{self, Blob, Mode};
use crate::repository::Repository;

/// What the diff of some checkpoints holds.
#[derive(Clone, Copy, PartialEq)]
pub enum DiffForm {
    /// Only the diffs for people to read.
    Readable,
    /// The same for an approval, where no file gives way to others until the size of a patch.
    Whole,
    /// The exact patch too.
    WithPatch,
}

/// Builds the patch of `deltas`, which are the changes of `records`. This blocks.
pub(super) fn of(deltas: &Deltas, records: &[Record], load: LoadContent) -> Result<ExactPatch> {
    let Some(record) = records.last() else {
        return Ok(ExactPatch::new(""));
    };
    // Git takes a patch's paths from the top of the repository, wherever it is run.
    let mut folders = record.root.ancestors().take_while(|folder| folder.exists());
    let repository = folders.find(|folder| folder.join(".git").exists());
    let top = repository.unwrap_or(&record.root);
    let format = Handle::current().block_on(Repository(top.to_owned()).object_format());

    let mut bytes = Vec::new();
    let mut missing = Vec::new();
    for (path, delta) in deltas {
        if !is_file(&delta.before) && !is_file(&delta.after) {
            continue;
        }
        let name = path.strip_prefix(top).unwrap_or(path);
        let mut reason = obstacle(name, delta);
        if reason.is_none() {
            let old = blob(&delta.before, load)?;
            let new = blob(&delta.after, load)?;
            let part = patch::of_file(name, old.as_ref(), new.as_ref(), format);
            if bytes.len() + part.len() <= MAX_PATCH_BYTES {
                bytes.extend(part);
            } else {
                reason = Some("the patch would be too large");
            }
        }
        if let Some(reason) = reason {
            missing.push(format!("{} ({reason})", name.display()));
            let relative = name.strip_prefix("/").unwrap_or(name);
            bytes.extend(patch::of_missing_file(relative));
        }
    }
    Ok(ExactPatch::new(BASE64_STANDARD.encode(bytes)).missing(missing))
}

/// Whether a version is something of the user's that a patch should have. Folders and what tools
/// rebuild are not.
fn is_file(version: &Version) -> bool {
    version.hash().is_some() || *version == Version::Unsaved
}

/// Says why no patch can hold a change. `name` is absolute if it is outside the repository.
fn obstacle(name: &Path, delta: &Delta) -> Option<&'static str> {
    let versions = [&delta.before, &delta.after];
    if delta.certainty == Certainty::Doubtful {
        Some("someone else may have changed it")
    } else if name.is_absolute() {
        Some("it is outside the repository")
    } else if name.iter().any(|part| part == ".git") {
        Some("it is one of git's own files")
    } else if versions
        .iter()
        .any(|it| matches!(it, Version::Large { .. }))
    {
        Some("it is too large")
    } else if versions.iter().any(|it| !it.is_restorable()) {
        Some("it was not saved")
    } else {
        None
    }
}

fn blob(version: &Version, load: LoadContent) -> Result<Option<Blob>> {
    let (hash, mode) = match version {
        // Git records only whether a file's owner may run it.
        Version::File { hash, mode } if mode & 0o100 != 0 => (hash, Mode::Executable),
        Version::File { hash, .. } => (hash, Mode::File),
        Version::Link { hash } => (hash, Mode::Link),
        _ => return Ok(None),
    };
    let content = load(hash)?;
    Ok(Some(Blob { mode, content }))
}
