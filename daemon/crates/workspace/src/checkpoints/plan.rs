//! Works out what a restore will write, from the files as they are now. Every call blocks.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::db::Db;
use super::record::{Certainty, Delta, Deltas, Origin};
use super::restore::Restore;
use super::rules::Rules;
use super::version::Version;
use crate::hash;

/// What a restore will do.
#[derive(Default)]
pub(super) struct Plan {
    /// The writes to make. Each goes from what is at the path now to what is to be there.
    pub(super) steps: Deltas,
    /// The paths among `steps` that have changed since the checkpoints saw them.
    pub(super) conflicts: Vec<PathBuf>,
    /// The paths that cannot be restored.
    pub(super) uncovered: Vec<PathBuf>,
    /// The paths that are left alone, because their change may be someone else's.
    pub(super) doubtful: Vec<PathBuf>,
}

impl Plan {
    /// Compares the files as they are now with the changes to take back.
    pub(super) fn new(db: &Db, restore: &Restore, changes: &Deltas) -> Result<Self> {
        let mut plan = Self::default();
        let last = restore.records.last();
        let mut rules = Rules::new(last.map_or(&restore.cwd, |record| &record.root));
        for (path, delta) in changes.iter().filter(|(path, _)| restore.covers(path)) {
            if delta.origin == Origin::Build {
                plan.add_output(db, restore, path, delta)?;
            } else {
                plan.add_change(restore, path, delta, &mut rules)?;
            }
        }
        plan.drop_impossible_steps();
        Ok(plan)
    }

    fn add_change(
        &mut self,
        restore: &Restore,
        path: &Path,
        delta: &Delta,
        rules: &mut Rules,
    ) -> Result<()> {
        if !delta.is_covered() {
            let is_gone_again = delta.before == Version::Absent && path.symlink_metadata().is_err();
            if !is_gone_again {
                self.uncovered.push(path.to_owned());
            }
            return Ok(());
        }

        let current = Version::observe(path, &mut |content| Ok(hash(&content)))?;
        if current == delta.before {
            return Ok(());
        }
        if delta.certainty == Certainty::Doubtful && !restore.force {
            if !delta.is_folder() {
                self.doubtful.push(path.to_owned());
            }
            return Ok(());
        }
        let is_asked_for = !restore.only.is_empty();
        let is_output = delta.origin != Origin::FileTools && !is_asked_for && rules.is_output(path);
        let is_as_recorded = current == delta.after
            && current.is_restorable()
            && (delta.certainty != Certainty::Mixed || is_output);
        // To get back a file that has changed since, the user moves the new version away.
        let has_room = is_asked_for && current == Version::Absent;
        if !is_as_recorded && !has_room {
            // Neither a folder nor output that has been built again is worth a conflict.
            if delta.is_folder() || (is_output && !restore.force) {
                return Ok(());
            }
            self.conflicts.push(path.to_owned());
        }
        self.add_step(path, current, delta);
        Ok(())
    }

    /// Puts back a file that a build overwrote or deleted, unless it has been built again since.
    /// What a build added stays.
    fn add_output(&mut self, db: &Db, restore: &Restore, path: &Path, delta: &Delta) -> Result<()> {
        let is_added = delta.before == Version::Absent && !restore.is_redo();
        if is_added || !delta.is_covered() {
            return Ok(());
        }
        let current = Version::observe(path, &mut |content| Ok(hash(&content)))?;
        if current != delta.after {
            return Ok(());
        }
        let mut saved = delta.before.hash().into_iter();
        if saved.all(|hash| db.content(hash).is_ok()) {
            self.add_step(path, current, delta);
        } else {
            self.uncovered.push(path.to_owned());
        }
        Ok(())
    }

    fn add_step(&mut self, path: &Path, current: Version, delta: &Delta) {
        let step = Delta {
            before: current,
            after: delta.before.clone(),
            origin: delta.origin,
            certainty: Certainty::Own,
        };
        self.steps.insert(path.to_owned(), step);
    }

    /// Drops the steps that not even `force` takes: those that would delete a folder with other
    /// files in it, write through a link, or lose a file that cannot be saved.
    fn drop_impossible_steps(&mut self) {
        let impossible: BTreeSet<PathBuf> = self
            .steps
            .iter()
            .filter(|(path, step)| !step.before.is_restorable() || is_blocked(path, &self.steps))
            .map(|(path, _)| path.clone())
            .collect();

        for path in impossible {
            let step = self.steps.remove(&path);
            if step.is_some_and(|step| !step.is_folder()) {
                self.conflicts.retain(|conflict| *conflict != path);
                self.uncovered.push(path);
            }
        }
    }
}

/// Whether something that no step removes is in the way of the step at `path`.
fn is_blocked(path: &Path, steps: &Deltas) -> bool {
    match steps[path].before {
        // A folder can go only if everything in it goes.
        Version::Folder => {
            let Ok(mut children) = fs::read_dir(path) else {
                return true;
            };
            !children.all(|child| child.is_ok_and(|child| is_removed(&child.path(), steps)))
        }
        // Nothing can be created below a file or a link.
        Version::Absent => path
            .ancestors()
            .skip(1)
            .any(|above| stays_a_file(above, steps)),
        _ => false,
    }
}

/// Whether a step that can be taken removes what is at `path`.
fn is_removed(path: &Path, steps: &Deltas) -> bool {
    let Some(step) = steps.get(path) else {
        return false;
    };
    step.after == Version::Absent && step.before.is_restorable() && !is_blocked(path, steps)
}

/// Whether there is a file or a link at `path` that no step turns into a folder.
fn stays_a_file(path: &Path, steps: &Deltas) -> bool {
    let becomes_folder = steps
        .get(path)
        .is_some_and(|step| step.after == Version::Folder);
    !becomes_folder
        && path
            .symlink_metadata()
            .is_ok_and(|metadata| !metadata.is_dir())
}
