//! Takes the changes of checkpoints back. Unless it is forced, a restore writes nothing while any
//! of its files holds work that the checkpoints have not seen.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use agentd_core::ApiError;
use agentd_policy::Footprint;
use agentd_protocol::Time;
use agentd_protocol::checkpoint::{Diff, FilesRestored, MAX_EVENT_PATHS, Restored};
use agentd_protocol::id::{SessionId, TurnId};
use anyhow::Result;

use super::blame::{Author, Writer};
use super::db::Db;
use super::record::{Certainty, Delta, Deltas, Kind, Record};
use super::rules::Rules;
use super::unlogged::Unlogged;
use super::version::Version;
use super::{Shared, head, patch, report, rewrite};
use crate::{hash, shown};

/// A request to take back some turns (an undo) or one restore (a redo).
pub struct Restore {
    pub session: SessionId,
    /// Paths in the result are relative to this folder.
    pub cwd: PathBuf,
    /// The checkpoints to take back, oldest first. None may be open or expired.
    pub records: Vec<Record>,
    /// Files and folders to leave as they are.
    pub keep: Vec<PathBuf>,
    /// Whether to overwrite later changes too, and on any branch. A redo brings those changes back.
    pub force: bool,
    /// Whether to only report what would be restored.
    pub preview: bool,
    /// The `seq` of the session's last event.
    pub seq: u64,
}

/// What a restore will do.
#[derive(Default)]
struct Plan {
    /// The writes to make. Each goes from what is at the path now to what is to be there.
    steps: Deltas,
    /// The paths among `steps` that have changed since the checkpoints saw them.
    conflicts: Vec<PathBuf>,
    /// The paths that cannot be restored.
    uncovered: Vec<PathBuf>,
    /// The paths that are left alone, because their change may be someone else's.
    doubtful: Vec<PathBuf>,
}

impl Restore {
    pub(super) fn run(self, db: &Db, shared: &Shared) -> Result<(Restored, Option<Unlogged>)> {
        for record in &self.records {
            self.check_location(record)?;
        }
        let deltas = self.records.iter().map(|record| db.deltas(record.id));
        let combined = report::combine(deltas.collect::<Result<_>>()?);

        // This cannot deadlock: all restores lock in the order of the paths, and a file tool locks
        // only one path.
        let locks = &shared.locks;
        let _guards: Vec<_> = combined.keys().map(|path| locks.lock(path)).collect();
        let plan = self.plan(&combined)?;
        // Building the diff also proves, before the first write, that every saved copy is intact.
        let diff = self.diff(db, &plan)?;
        rewrite::check_large_files(db, &plan.steps)?;
        let turns = self.turns(db)?;

        let should_write = !self.preview && (self.force || plan.conflicts.is_empty());
        let mut unlogged = None;
        if should_write && let Some(last) = self.records.last() {
            unlogged = Some(self.note(db, last, &plan.steps, &turns)?);
            write_apart(db, shared, &last.root, &plan.steps)?;
        }
        let is_complete =
            plan.uncovered.is_empty() && plan.doubtful.is_empty() && diff.gaps.is_empty();
        let conflicts: Vec<PathBuf> = plan
            .conflicts
            .iter()
            .map(|path| shown(path, &self.cwd))
            .collect();
        let restored = Restored::new(turns, should_write, diff)
            .conflicts(conflicts)
            .incomplete(!is_complete);
        Ok((restored, unlogged))
    }

    /// Fails if a checkpoint's folder is gone, or if another branch is checked out there now.
    fn check_location(&self, record: &Record) -> Result<(), ApiError> {
        if !record.root.is_dir() {
            return Err(ApiError::conflict(format!(
                "nothing was restored, because the turn worked in {}, which is gone. Work that was \
                 applied from a worktree is taken back with git",
                record.root.display()
            )));
        }

        // Another branch has other versions of the files. They would be overwritten, or be mistaken
        // for restored ones.
        if let Some(branch) = &record.branch
            && !self.force
            && branch != head::REFTABLE_STUB
            && head::branch(&record.root) != record.branch
        {
            let (subject, alternative) = match record.kind {
                Kind::Restore => ("undo", ""),
                Kind::Open | Kind::Turn => ("turn", ", or restore the files here with --force"),
            };
            return Err(ApiError::conflict(format!(
                "nothing was restored, because the {subject} was on the branch {branch}, which is \
                 no longer checked out. Switch back to it{alternative}"
            )));
        }
        Ok(())
    }

    /// Compares the files as they are now with the changes to take back.
    fn plan(&self, combined: &Deltas) -> Result<Plan> {
        let mut plan = Plan::default();
        let last = self.records.last();
        let mut rules = Rules::new(last.map_or(&self.cwd, |record| &record.root));
        for (path, delta) in combined {
            if self.keep.iter().any(|kept| path.starts_with(kept)) {
                continue;
            }
            if !delta.is_covered() {
                let is_gone_again =
                    delta.before == Version::Absent && path.symlink_metadata().is_err();
                if !is_gone_again {
                    plan.uncovered.push(path.clone());
                }
                continue;
            }

            let current = Version::observe(path, &mut |content| Ok(hash(&content)))?;
            if current == delta.before {
                continue;
            }
            if delta.certainty == Certainty::Doubtful && !self.force {
                if !delta.is_folder() {
                    plan.doubtful.push(path.clone());
                }
                continue;
            }
            let is_output = !delta.by_tools && rules.is_output(path);
            let is_as_recorded = current == delta.after
                && current.is_restorable()
                && (delta.certainty != Certainty::Mixed || is_output);
            if !is_as_recorded {
                // Neither a folder nor output that has been built again is worth a conflict.
                if delta.is_folder() || (is_output && !self.force) {
                    continue;
                }
                plan.conflicts.push(path.clone());
            }
            let step = Delta {
                before: current,
                after: delta.before.clone(),
                by_tools: delta.by_tools,
                certainty: Certainty::Own,
            };
            plan.steps.insert(path.clone(), step);
        }
        plan.drop_impossible_steps();
        Ok(plan)
    }

    /// Describes what the plan would change.
    fn diff(&self, db: &Db, plan: &Plan) -> Result<Diff> {
        // A content that no checkpoint has saved is read from the file that holds it now.
        let current_files: HashMap<&str, &PathBuf> = plan
            .steps
            .iter()
            .filter_map(|(path, step)| Some((step.before.hash()?, path)))
            .collect();
        let load = |hash: &str| match (db.content(hash), current_files.get(hash)) {
            (Err(_), Some(path)) => read_file_or_link(path),
            (saved, _) => saved,
        };

        let mut diff = report::diff(
            &plan.steps,
            &self.records,
            &self.cwd,
            &load,
            patch::DiffForm::Readable,
        )?;
        if self.preview {
            diff.patch = Some(patch::of(&plan.steps, &self.records, &load)?);
        }
        for path in &plan.uncovered {
            diff.uncovered.push(shown(path, &self.cwd));
        }
        for path in &plan.doubtful {
            diff.doubtful.push(shown(path, &self.cwd));
        }
        Ok(diff)
    }

    /// Lists the turns that an undo takes back, or that a redo brings back.
    fn turns(&self, db: &Db) -> Result<Vec<TurnId>> {
        let mut turns = match &self.records[..] {
            [restore] if restore.kind == Kind::Restore => {
                db.turns_undone_by(&self.session, restore)?
            }
            records => records
                .iter()
                .map(|record| record.turn_id.clone())
                .collect(),
        };
        turns.dedup();
        Ok(turns)
    }

    /// Notes the restore before its first write. Each write can be repeated, so after a crash or a
    /// failure the same request finishes the job, and it then goes on with the same note.
    fn note(&self, db: &Db, last: &Record, steps: &Deltas, turns: &[TurnId]) -> Result<Unlogged> {
        let is_redo = last.kind == Kind::Restore;
        let undone = self.records.iter().filter(|_| !is_redo);
        let undone: Vec<i64> = undone.map(|record| record.id).collect();
        let is_first_try = |restore: &Record| {
            Unlogged::of(restore).is_some_and(|it| it.turns == undone && !it.event.redo)
        };
        let restore = if is_redo {
            last.clone()
        } else if let Some(restore) = db.records(&self.session)?.pop().filter(is_first_try) {
            restore
        } else {
            let record = Record::new(Kind::Restore, &last.turn_id, &last.root);
            db.add_record(&self.session, &record)?
        };

        let mut batch = db.batch();
        let mut written = db.deltas(restore.id)?;
        if is_redo {
            written.retain(|path, _| !self.keep.iter().any(|kept| path.starts_with(kept)));
        } else {
            // What is about to be overwritten is saved for a redo.
            for (path, step) in steps {
                if !written.contains_key(path) {
                    let mut step = step.clone();
                    step.before = Version::observe(path, &mut |content| batch.save(content))?;
                    batch.set_delta(restore.id, path, &step)?;
                    written.insert(path.clone(), step);
                }
            }
        }

        written.retain(|_, step| !step.is_folder());
        let paths = written.keys().take(MAX_EVENT_PATHS);
        let paths: Vec<PathBuf> = paths.map(|path| shown(path, Path::new(""))).collect();
        let unlogged = Unlogged {
            event: FilesRestored::new(paths)
                .count(written.len() as u32)
                .turn_ids(turns.to_vec())
                .redo(is_redo),
            after_seq: self.seq,
            restore: restore.id,
            turns: undone,
            keeps_files: !self.keep.is_empty(),
        };
        batch.push(unlogged.note()?);
        batch.commit()?;
        Ok(unlogged)
    }
}

/// Writes the steps as a writer of its own, so that no call that runs meanwhile is blamed for them.
fn write_apart(db: &Db, shared: &Shared, root: &Path, steps: &Deltas) -> Result<()> {
    let writer = Writer {
        owners: Vec::new(),
        footprint: Footprint::of_files(steps.keys().cloned()),
        author: Author::Other,
        scanner: shared.default_scanner(root),
        began: Time::now().unix_millis(),
        is_job: false,
        last_seen: None,
    };
    let (active, _) = shared.tracker.begin(db, writer)?;
    let written = rewrite::write_steps(db, steps);
    let ended = shared.tracker.end(db, &active);
    written.and(ended)
}

impl Plan {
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

/// Reads a file's content, or a link's target, as a checkpoint would save it.
fn read_file_or_link(path: &Path) -> Result<Vec<u8>> {
    match fs::read_link(path) {
        Ok(target) => Ok(target.into_os_string().into_vec()),
        Err(_) => Ok(fs::read(path)?),
    }
}
