//! Turns the stored changes of checkpoints into the summaries and diffs that clients are shown.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agentd_protocol::checkpoint::{CheckpointCreated, Diff, MAX_EVENT_PATHS};
use agentd_protocol::tool::Change;
use anyhow::{Context, Result};

use super::patch::DiffForm;
use super::record::{Certainty, Delta, Deltas, Origin, Record};
use super::version::Version;
use crate::{diff, shown};

/// The size of the diffs in one answer together. A file that does not fit is listed without a diff.
const MAX_DIFF_BYTES: usize = 4 << 20;

/// A function that loads a content by its hash.
pub(super) type LoadContent<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>>;

/// Merges the changes of `turns`, which go from oldest to newest, into one change for each path.
pub(super) fn combine(turns: Vec<Deltas>) -> Deltas {
    let mut combined = Deltas::new();
    for (path, next) in turns.into_iter().flatten() {
        let Some(delta) = combined.get_mut(&path) else {
            combined.insert(path, next);
            continue;
        };
        // As within a turn, a doubtful change beside a sure one is taken for the user's.
        match (delta.certainty, next.certainty) {
            (Certainty::Doubtful, Certainty::Own | Certainty::Mixed) => *delta = next,
            (Certainty::Own | Certainty::Mixed, Certainty::Doubtful) => {}
            _ => {
                let is_continuous = delta.after == next.before;
                delta.after = next.after;
                if !is_continuous {
                    delta.origin = Origin::Other;
                }
                delta.origin = delta.origin.then(next.origin);
                delta.certainty = delta.certainty.max(next.certainty);
                if !is_continuous {
                    delta.certainty = delta.certainty.max(Certainty::Mixed);
                }
            }
        }
    }

    // Changes that cancel out are dropped. Two unsaved versions may still differ, so those stay.
    combined.retain(|_, delta| delta.before != delta.after || !delta.before.is_restorable());
    combined
}

/// Lists the files that a checkpoint changed, split by whether the change can be taken back.
pub(super) fn summary(record: &Record, deltas: &Deltas) -> CheckpointCreated {
    let mut covered = Vec::new();
    let mut uncovered = Vec::new();
    for (path, delta) in deltas.iter().filter(|(_, delta)| !delta.is_folder()) {
        if delta.certainty == Certainty::Doubtful {
            continue;
        }
        if delta.is_covered() {
            covered.push(path.as_path());
        } else {
            uncovered.push(path.as_path());
        }
    }

    CheckpointCreated::new(for_event(&covered))
        .count(covered.len() as u32)
        .uncovered(for_event(&uncovered))
        .gap(record.gap.clone())
}

/// Returns as many of `paths` as an event may hold, in Unicode.
fn for_event(paths: &[&Path]) -> Vec<PathBuf> {
    paths
        .iter()
        .take(MAX_EVENT_PATHS)
        .map(|path| path.to_string_lossy().into_owned().into())
        .collect()
}

/// Builds the diff of `deltas`, with paths relative to `cwd` and with the gaps of `records`.
pub(super) fn diff(
    deltas: &Deltas,
    records: &[Record],
    cwd: &Path,
    load: LoadContent,
    form: DiffForm,
) -> Result<Diff> {
    let max_bytes = match form {
        DiffForm::Whole => diff::MAX_PATCH_BYTES,
        DiffForm::Readable | DiffForm::WithPatch => MAX_DIFF_BYTES,
    };
    let gaps: BTreeSet<String> = records
        .iter()
        .filter_map(|record| record.gap.clone())
        .collect();
    let mut diff = Diff::new(Vec::new()).gaps(Vec::from_iter(gaps));

    let mut diff_bytes = 0;
    for (path, delta) in deltas.iter().filter(|(_, delta)| !delta.is_folder()) {
        let name = shown(path, cwd);
        if delta.certainty == Certainty::Doubtful {
            diff.doubtful.push(name);
            continue;
        }
        if !delta.is_covered() {
            diff.uncovered.push(name);
            continue;
        }
        if delta.origin != Origin::FileTools {
            diff.not_by_tools.push(name.clone());
        }

        let mut change = file_change(name, delta, load)
            .with_context(|| format!("cannot use {}", path.display()))?;
        // One huge file must not crowd out the small ones after it.
        if diff_bytes + change.diff.len() > max_bytes {
            change.diff.clear();
        }
        diff_bytes += change.diff.len();
        diff.changes.push(change);
    }
    Ok(diff)
}

/// Describes the change of one file, including a change of its mode.
fn file_change(name: PathBuf, delta: &Delta, load: LoadContent) -> Result<Change> {
    let before = content_of(&delta.before, load)?;
    let after = content_of(&delta.after, load)?;
    let mut change = diff::between(name, before.as_deref(), after.as_deref());

    if let Version::File { mode: old, .. } = delta.before
        && let Version::File { mode: new, .. } = delta.after
        && old != new
    {
        let header = format!("old mode 100{old:03o}\nnew mode 100{new:03o}\n");
        change.diff.insert_str(0, &header);
    }
    Ok(change)
}

/// Returns the bytes to compare for a version, or `None` if there is no file.
fn content_of(version: &Version, load: LoadContent) -> Result<Option<Vec<u8>>> {
    match version {
        Version::File { hash, .. } | Version::Link { hash } => Ok(Some(load(hash)?)),
        Version::Absent | Version::Folder => Ok(None),
        // The file exists but has no lines to show, so a NUL byte makes it count as binary.
        Version::Unsaved | Version::Ignored | Version::Rebuildable | Version::Large { .. } => {
            Ok(Some(vec![0]))
        }
    }
}
