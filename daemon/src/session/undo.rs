//! Shows and takes back what a session's turns did to the files.
//!
//! [`Checkpoints`] stores and restores the files. This file decides which turns a request means and
//! whether they may be restored now, and records a restore in the session's log.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_core::{ApiError, Entry};
use agentd_protocol::EventKind;
use agentd_protocol::checkpoint::{
    Checkpoint, CheckpointDetails, CheckpointPage, CheckpointStatus, Diff, Restored,
};
use agentd_protocol::id::{SessionId, TurnId};
use agentd_store::StartedTurn;
use agentd_text::headline;
use agentd_workspace::{Checkpoints, DiffForm, Kind, Record, Restore, Unlogged};
use tokio::sync::Mutex;

use super::history::position_of;
use super::{Session, Sessions};

/// How much of a turn's prompt is shown as the title of its checkpoint.
pub(super) const MAX_TITLE_BYTES: usize = 100;
/// How many checkpoints one page lists.
const MAX_PAGE_LENGTH: u32 = 100;
/// How many conflicting files an error names.
const MAX_CONFLICTS_NAMED: usize = 20;
const NOTHING_TO_UNDO: &str = "no turn of this session has changes left to undo; for another from \
                               `agentctl session list`, or a subagent from `agentctl agent list`, \
                               give --session ID";
const NOT_TAKEN_BACK: &str = "no undo of this session has taken back all of these paths; give one \
                              path at a time, or another session with --session ID";

/// Shows and restores the checkpoints of sessions. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Undo {
    pub(super) sessions: Sessions,
    pub(super) checkpoints: Checkpoints,
    /// Held from choosing what to restore until the restore is logged.
    pub(super) restore_lock: Arc<Mutex<()>>,
}

/// What to take back. A turn may be named by the start of its id.
pub(crate) enum Selection {
    /// The last turn that changed files and is not undone.
    LastTurn,
    Turn(TurnId),
    /// This turn and all later turns, which need not have changed anything. A rewind uses this.
    Since(TurnId),
    /// The last undo. Taking it back is a redo.
    LastRestore,
}

/// How to restore.
#[derive(Default)]
pub(crate) struct RestoreOptions {
    /// Files to leave as they are.
    pub(crate) keep: Vec<PathBuf>,
    /// For a redo, the only files to bring back.
    pub(crate) only: Vec<PathBuf>,
    /// Whether to overwrite files that have changed since the checkpoint.
    pub(crate) force: bool,
    /// Whether only to show what would change.
    pub(crate) preview: bool,
    /// Set when the running turn takes back its own changes, as its last step.
    pub(crate) in_turn: bool,
}

/// One session's turns, with their checkpoints and the restores so far, all oldest first.
pub(super) struct Timeline {
    pub(super) cwd: PathBuf,
    pub(super) turns: Vec<StartedTurn>,
    pub(super) checkpoints: Vec<Record>,
    restores: Vec<Record>,
}

impl Undo {
    /// Takes the selected changes back. After a conflict, no file has changed.
    pub(crate) async fn restore(
        &self,
        id: &SessionId,
        selection: Selection,
        options: RestoreOptions,
    ) -> Result<Restored, ApiError> {
        let session = self.sessions.open(id).await?;
        let journal = &session.journal;
        let _one_at_a_time = self.restore_lock.lock().await;
        if !options.in_turn {
            if journal.read(|state| state.turn.is_some()) {
                return Err(ApiError::conflict(
                    "a turn is running: wait for it, or end it with `agentctl session cancel`",
                ));
            }
            self.checkpoints.close_abandoned(id).await?;
        }
        self.log_interrupted(&session).await?;
        let timeline = self.timeline(id).await?;
        let keep = resolve_all(&timeline.cwd, options.keep).await?;
        let only = resolve_all(&timeline.cwd, options.only).await?;
        let records = if only.is_empty() {
            let builds = self.checkpoints.builds(id).await?;
            require_unexpired(timeline.select(&selection, &builds)?)?
        } else {
            let finding = self.checkpoints.last_with(timeline.restores, only.clone());
            let restore = finding.await?;
            vec![restore.ok_or_else(|| ApiError::conflict(NOT_TAKEN_BACK))?]
        };

        let error_advice = advice(&selection, &only);
        let restore = Restore {
            session: id.clone(),
            cwd: timeline.cwd,
            records,
            keep,
            only,
            force: options.force,
            preview: options.preview,
            seq: journal.read(|state| state.seq),
        };
        let (restored, unlogged) = self.checkpoints.restore(restore).await?;
        if !restored.applied && !options.preview {
            return Err(conflict_error(&restored.conflicts, error_advice));
        }

        if let Some(unlogged) = unlogged {
            self.log(&session, unlogged).await?;
        }
        Ok(restored)
    }

    /// Logs the restore that a crash kept out of a session's log, if there is one.
    pub(super) async fn recover(&self, session: &Session) -> Result<(), ApiError> {
        if self.checkpoints.unlogged(&session.id).await?.is_none() {
            return Ok(());
        }
        let _one_at_a_time = self.restore_lock.lock().await;
        self.log_interrupted(session).await
    }

    async fn log_interrupted(&self, session: &Session) -> Result<(), ApiError> {
        let Some(unlogged) = self.checkpoints.unlogged(&session.id).await? else {
            return Ok(());
        };
        let stream = session.journal.stream();
        let later = self.sessions.store().entries(stream, unlogged.after_seq);
        let is_its_event = |entry: &Entry| matches!(entry.kind, EventKind::FilesRestored(_));
        if later.await?.iter().any(is_its_event) {
            return Ok(self.checkpoints.conclude(unlogged).await?);
        }
        self.log(session, unlogged).await
    }

    async fn log(&self, session: &Session, unlogged: Unlogged) -> Result<(), ApiError> {
        if unlogged.event.count > 0 {
            let entry = Entry::new(unlogged.event.clone());
            session.journal.append(entry).wait().await?;
        }
        Ok(self.checkpoints.conclude(unlogged).await?)
    }

    /// Returns one turn's changes, or else the changes of all the turns that are not undone.
    pub(crate) async fn diff(
        &self,
        id: &SessionId,
        turn: Option<&TurnId>,
        form: DiffForm,
    ) -> Result<Diff, ApiError> {
        let timeline = self.recovered_timeline(id).await?;
        if let Some(turn) = turn {
            let records = require_unexpired(timeline.of_turn(turn)?)?;
            return self.diff_of(&timeline, records, form).await;
        }

        let applied = timeline.checkpoints.iter().filter(|record| !record.undone);
        let (expired, kept): (Vec<_>, Vec<_>) = applied.cloned().partition(|record| record.expired);
        let mut diff = self.diff_of(&timeline, kept, form).await?;
        if !expired.is_empty() {
            diff.gaps.push(format!(
                "The oldest {} of the checkpoints expired, and are left out.",
                expired.len()
            ));
        }
        Ok(diff)
    }

    /// Lists a page of checkpoints, newest first. The cursor `end` counts from the oldest, so that
    /// a new turn shifts no page.
    pub(crate) async fn list(
        &self,
        id: &SessionId,
        end: Option<usize>,
        limit: u32,
    ) -> Result<CheckpointPage, ApiError> {
        let timeline = self.recovered_timeline(id).await?;
        let end = end.unwrap_or(usize::MAX).min(timeline.checkpoints.len());
        let start = end.saturating_sub(limit.min(MAX_PAGE_LENGTH) as usize);
        let page = timeline.checkpoints[start..end].iter().rev().cloned();
        let checkpoints = self.describe(&timeline, page.collect()).await?;
        let next_cursor = (start > 0).then(|| start.to_string());
        Ok(CheckpointPage::new(checkpoints).next_cursor(next_cursor))
    }

    /// Returns a turn's checkpoint with its diff. Without `turn`, the latest checkpoint is meant.
    pub(crate) async fn show(
        &self,
        id: &SessionId,
        turn: Option<&TurnId>,
        form: DiffForm,
    ) -> Result<CheckpointDetails, ApiError> {
        let timeline = self.recovered_timeline(id).await?;
        let latest = timeline.checkpoints.last().map(|record| &record.turn_id);
        let Some(turn) = turn.or(latest) else {
            return Err(ApiError::conflict(
                "no turn of this session has changed files",
            ));
        };
        let records = require_unexpired(timeline.of_turn(turn)?)?;
        let Some(checkpoint) = self.describe(&timeline, records.clone()).await?.pop() else {
            return Err(no_changes_error(turn));
        };
        let diff = self.diff_of(&timeline, records, form).await?;
        Ok(CheckpointDetails::new(checkpoint, diff))
    }

    pub(super) async fn recovered_timeline(&self, id: &SessionId) -> Result<Timeline, ApiError> {
        let session = self.sessions.open(id).await?;
        self.recover(&session).await?;
        self.timeline(id).await
    }

    async fn timeline(&self, id: &SessionId) -> Result<Timeline, ApiError> {
        let session = self.sessions.open(id).await?;
        let cwd = session.journal.read(|state| state.cwd.clone());
        let turns = self.sessions.store().turns(&id.into()).await?;
        let records = self.checkpoints.records(id).await?;
        let (restores, checkpoints) = records
            .into_iter()
            .partition(|record| record.kind == Kind::Restore);
        Ok(Timeline {
            cwd,
            turns,
            checkpoints,
            restores,
        })
    }

    async fn diff_of(
        &self,
        timeline: &Timeline,
        records: Vec<Record>,
        form: DiffForm,
    ) -> Result<Diff, ApiError> {
        let cwd = &timeline.cwd;
        Ok(self.checkpoints.diff(cwd, records, form).await?)
    }

    /// Turns stored records into the checkpoints that clients see.
    async fn describe(
        &self,
        timeline: &Timeline,
        records: Vec<Record>,
    ) -> Result<Vec<Checkpoint>, ApiError> {
        let summaries = self.checkpoints.summaries(records.clone()).await?;
        let mut checkpoints = Vec::new();
        for (record, files) in records.into_iter().zip(summaries) {
            let turn = timeline.turns.iter().find(|turn| turn.id == record.turn_id);
            let title = headline(turn.map_or("", |turn| &turn.prompt), MAX_TITLE_BYTES);
            let status = status_of(&record);
            let checkpoint = Checkpoint::new(record.turn_id, record.at, status, title, files);
            checkpoints.push(checkpoint);
        }
        Ok(checkpoints)
    }
}

impl Timeline {
    /// The records that a selection means, oldest first. The checkpoint of a running turn is never
    /// among them. `builds` are the turns that only built, which are not among `checkpoints`.
    fn select(&self, selection: &Selection, builds: &[Record]) -> Result<Vec<Record>, ApiError> {
        let undoable = self.checkpoints.iter();
        let mut undoable = undoable.filter(|record| record.kind == Kind::Turn && !record.undone);
        let mut records: Vec<Record> = match selection {
            Selection::LastTurn => {
                let last = undoable.next_back();
                let is_later =
                    |build: &&Record| last.is_none_or(|it| build.position() > it.position());
                let records = last.into_iter().chain(builds.iter().filter(is_later));
                records.cloned().collect()
            }
            Selection::Turn(turn) => {
                let id = &self.turns[position_of(&self.turns, turn)?].id;
                let is_chosen = |it: &&Record| it.turn_id == *id && it.kind == Kind::Turn;
                let all = self.checkpoints.iter().chain(builds);
                all.filter(is_chosen).cloned().collect()
            }
            Selection::Since(turn) => {
                let later = &self.turns[position_of(&self.turns, turn)?..];
                let is_later =
                    |record: &&Record| later.iter().any(|turn| turn.id == record.turn_id);
                undoable.chain(builds).filter(is_later).cloned().collect()
            }
            Selection::LastRestore => Vec::from_iter(self.restores.last().cloned()),
        };
        records.sort_by_key(Record::position);

        match selection {
            _ if !records.is_empty() => Ok(records),
            Selection::Since(_) => Ok(records),
            Selection::LastTurn => Err(ApiError::conflict(NOTHING_TO_UNDO)),
            Selection::Turn(turn) => Err(no_changes_error(turn)),
            Selection::LastRestore => Err(ApiError::conflict("this session has no undo to redo")),
        }
    }

    /// The checkpoints of the turn whose id starts with `prefix`.
    pub(super) fn of_turn(&self, prefix: &TurnId) -> Result<Vec<Record>, ApiError> {
        let turn = &self.turns[position_of(&self.turns, prefix)?];
        let is_of_turn = |record: &&Record| record.turn_id == turn.id;
        Ok(self
            .checkpoints
            .iter()
            .filter(is_of_turn)
            .cloned()
            .collect())
    }
}

pub(super) fn status_of(record: &Record) -> CheckpointStatus {
    if record.kind == Kind::Open {
        CheckpointStatus::Open
    } else if record.expired {
        CheckpointStatus::Expired
    } else if record.undone {
        CheckpointStatus::Undone
    } else {
        CheckpointStatus::Applied
    }
}

async fn resolve_all(cwd: &Path, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>, ApiError> {
    let cwd = cwd.to_owned();
    let resolving = move || paths.iter().map(|path| resolve(&cwd, path)).collect();
    agentd_exec::blocking(resolving).await
}

/// Returns a path as checkpoints store it: its folder is resolved, but a final link is not.
fn resolve(cwd: &Path, path: &Path) -> PathBuf {
    let path = cwd.join(path);
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => agentd_policy::resolve(folder).join(name),
        _ => agentd_policy::resolve(&path),
    }
}

fn require_unexpired(records: Vec<Record>) -> Result<Vec<Record>, ApiError> {
    match records.iter().rfind(|record| record.expired) {
        Some(Record { turn_id, .. }) => Err(ApiError::conflict(format!(
            "the checkpoint of turn {turn_id} has expired; raise checkpoints.quota_mib to keep \
             more in future"
        ))),
        None => Ok(records),
    }
}

fn no_changes_error(turn: &TurnId) -> ApiError {
    ApiError::conflict(format!(
        "turn {turn} changed no files: see `agentctl checkpoint list`"
    ))
}

/// Says what to do about the files at which a restore stops. A redo has no --force.
fn advice(selection: &Selection, only: &[PathBuf]) -> &'static str {
    match selection {
        _ if !only.is_empty() => "move them out of the way and ask again",
        Selection::LastRestore => "leave them out with --keep PATH",
        _ => "leave them out with --keep PATH, or overwrite them with --force",
    }
}

fn conflict_error(paths: &[PathBuf], advice: &str) -> ApiError {
    let named = paths.iter().take(MAX_CONFLICTS_NAMED);
    let mut names: Vec<String> = named.map(|path| path.display().to_string()).collect();
    if paths.len() > MAX_CONFLICTS_NAMED {
        names.push(format!("{} more", paths.len() - MAX_CONFLICTS_NAMED));
    }
    ApiError::conflict(format!(
        "nothing was restored, because these files have changed since: {}. Look with --dry-run, \
         then {advice}",
        names.join(", ")
    ))
}
