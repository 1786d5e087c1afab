//! Takes the changes of checkpoints back. Unless it is forced, a restore writes nothing while any
//! of its files holds work that the checkpoints have not seen.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use agentd_core::ApiError;
use agentd_policy::Footprint;
use agentd_protocol::Time;
use agentd_protocol::checkpoint::{Diff, FilesRestored, MAX_EVENT_PATHS, Restored};
use agentd_protocol::id::{SessionId, TurnId};
use anyhow::Result;

use super::alibi::Alibi;
use super::blame::{Author, Writer};
use super::db::Db;
use super::plan::Plan;
use super::record::{Deltas, Kind, Origin, Record};
use super::unlogged::Unlogged;
use super::version::Version;
use super::{Shared, head, patch, report, rewrite};
use crate::shown;

/// A request to take back some turns (an undo) or one restore (a redo).
pub struct Restore {
    pub session: SessionId,
    /// Paths in the result are relative to this folder.
    pub cwd: PathBuf,
    /// The checkpoints to take back, oldest first. None may be open or expired.
    pub records: Vec<Record>,
    /// Files and folders to leave as they are.
    pub keep: Vec<PathBuf>,
    /// If it is not empty, all else is left as it is.
    pub only: Vec<PathBuf>,
    /// Whether to overwrite later changes too, and on any branch. A redo brings those changes back.
    pub force: bool,
    /// Whether to only report what would be restored.
    pub preview: bool,
    /// The `seq` of the session's last event.
    pub seq: u64,
}

impl Restore {
    pub(super) fn run(self, db: &Db, shared: &Shared) -> Result<(Restored, Option<Unlogged>)> {
        for record in &self.records {
            self.check_location(record)?;
        }
        let records = self.records.iter();
        let deltas = records.map(|record| db.deltas_with_builds(record.id));
        let combined = report::combine(deltas.collect::<Result<_>>()?);

        // This cannot deadlock: all restores lock in the order of the paths, and a file tool locks
        // only one path.
        let locks = &shared.locks;
        let _guards: Vec<_> = combined.keys().map(|path| locks.lock(path)).collect();
        let plan = Plan::new(db, &self, &combined)?;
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
        let build_output: Vec<PathBuf> = plan
            .steps
            .iter()
            .filter(|(_, step)| step.origin == Origin::Build && !step.is_folder())
            .map(|(path, _)| shown(path, &self.cwd))
            .collect();
        let restored = Restored::new(turns, should_write, diff)
            .build_output(build_output)
            .conflicts(conflicts)
            .incomplete(!is_complete);
        Ok((restored, unlogged))
    }

    /// Whether the request is about this path.
    pub(super) fn covers(&self, path: &Path) -> bool {
        let lies_in = |paths: &[PathBuf]| paths.iter().any(|it| path.starts_with(it));
        !lies_in(&self.keep) && (self.only.is_empty() || lies_in(&self.only))
    }

    pub(super) fn is_redo(&self) -> bool {
        matches!(&self.records[..], [only] if only.kind == Kind::Restore)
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
            && !record.is_build_only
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

    /// Describes what the plan would change.
    fn diff(&self, db: &Db, plan: &Plan) -> Result<Diff> {
        let mut steps = plan.steps.clone();
        steps.retain(|_, step| step.origin != Origin::Build);
        // A content that no checkpoint has saved is read from the file that holds it now.
        let current_files: HashMap<&str, &PathBuf> = steps
            .iter()
            .filter_map(|(path, step)| Some((step.before.hash()?, path)))
            .collect();
        let load = |hash: &str| match (db.content(hash), current_files.get(hash)) {
            (Err(_), Some(path)) => read_file_or_link(path),
            (saved, _) => saved,
        };

        let mut diff = report::diff(
            &steps,
            &self.records,
            &self.cwd,
            &load,
            patch::DiffForm::Readable,
        )?;
        if self.preview {
            diff.patch = Some(patch::of(&steps, &self.records, &load)?);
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
        let is_redo = self.is_redo();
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
        let mut written = db.deltas_with_builds(restore.id)?;
        if is_redo {
            written.retain(|path, _| self.covers(path));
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

        written.retain(|_, step| !step.is_folder() && step.origin != Origin::Build);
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
            keeps_files: !self.keep.is_empty() || !self.only.is_empty(),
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
        alibi: Alibi::default(),
    };
    let (active, _) = shared.tracker.begin(db, writer)?;
    let written = rewrite::write_steps(db, steps);
    let ended = shared.tracker.end(db, &active);
    written.and(ended)
}

/// Reads a file's content, or a link's target, as a checkpoint would save it.
fn read_file_or_link(path: &Path) -> Result<Vec<u8>> {
    match fs::read_link(path) {
        Ok(target) => Ok(target.into_os_string().into_vec()),
        Err(_) => Ok(fs::read(path)?),
    }
}
