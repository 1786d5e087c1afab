//! Checkpoints record what each turn did to the files, so that it can be shown and taken back. They
//! are kept in a database outside the project.
//!
//! What a call can change is listed before and after the call, and the difference is added to its
//! turn's checkpoint. So what others change between calls is never the turn's.

mod alibi;
mod blame;
mod compare;
mod copy;
mod db;
mod export;
mod exposure;
mod head;
mod listing;
mod merge;
mod patch;
mod plan;
mod prune;
mod record;
mod report;
mod restore;
mod review;
mod rewrite;
mod rules;
mod scan;
mod side_effects;
mod survey;
mod tracker;
mod turn;
mod unlogged;
mod version;
mod walk;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::{Config, ProjectConfig, Settings};
use agentd_protocol::Paths;
use agentd_protocol::checkpoint::{CheckpointCreated, Diff, Restored};
use agentd_protocol::id::{SessionId, TurnId};
use anyhow::{Context, Result};
use parking_lot::{Mutex, RwLock};
use tokio::task::spawn_blocking;

pub use self::blame::{Author, Owner};
use self::db::Db;
pub use self::export::export;
pub use self::exposure::{Exposure, MAX_UNSAVED_PATHS};
pub use self::patch::DiffForm;
pub use self::record::{Kind, Record};
pub use self::restore::Restore;
use self::scan::{Scanner, changed_at};
use self::tracker::Tracker;
pub use self::unlogged::Unlogged;
pub use self::watch::Watch;
use crate::PathLocks;

/// The name of the database in the daemon's data folder.
pub const FILE_NAME: &str = "checkpoints.db";
/// The file beside it whose time says when a call was last known to run.
const HEARTBEAT_FILE: &str = "checkpoints.alive";
/// How often that time is set.
const HEARTBEAT_MILLIS: i64 = 250;

/// The checkpoints of all sessions. It is cheap to clone.
#[derive(Clone)]
pub struct Checkpoints(Arc<Shared>);

struct Shared {
    paths: Paths,
    config: Config,
    locks: PathLocks,
    /// The database, which is opened on first use.
    db: Mutex<Option<Arc<Db>>>,
    /// Held for writing while contents are deleted, and for reading by every scan and restore, so
    /// that no content which they rely on is deleted.
    prune_lock: RwLock<()>,
    tracker: Tracker,
}

impl Checkpoints {
    pub fn new(paths: &Paths, config: &Config) -> Self {
        Self(Arc::new(Shared {
            paths: paths.clone(),
            config: config.clone(),
            locks: PathLocks::default(),
            db: Mutex::default(),
            prune_lock: RwLock::default(),
            tracker: Tracker::default(),
        }))
    }

    /// Returns the locks under which both the file tools and a restore write.
    pub fn locks(&self) -> &PathLocks {
        &self.0.locks
    }

    /// Closes the turn's checkpoint and returns its summary, or `None` if there is nothing to
    /// report. A second call, as after a crash, returns the same summary.
    pub async fn finish(
        &self,
        session: &SessionId,
        turn: &TurnId,
    ) -> Result<Option<CheckpointCreated>> {
        let session = session.clone();
        let turn = turn.clone();
        self.with_existing_db(move |shared, db| {
            let no_pruning = shared.prune_lock.read();
            let jobs = if shared.tracker.catch_up(db, &session)? {
                turn::Jobs::Running
            } else {
                turn::Jobs::None
            };
            let Some(record) = db.record(&session, &turn)? else {
                return Ok(None);
            };
            shared.tracker.unload(&record.root);
            let recording = shared.tracker.recording.lock();
            let summary = turn::close(db, &record, jobs)?;
            drop(recording);
            drop(no_pruning);
            shared.keep_to_quota(db)?;
            Ok(summary)
        })
        .await
    }

    /// Closes any checkpoint that is still open, in a session in which no turn runs.
    pub async fn close_abandoned(&self, session: &SessionId) -> Result<()> {
        let session = session.clone();
        self.with_existing_db(move |_, db| turn::close_abandoned(db, &session))
            .await
    }

    /// Returns the session's checkpoints and restores, oldest first. They include what its running
    /// calls and jobs have changed so far.
    pub async fn records(&self, session: &SessionId) -> Result<Vec<Record>> {
        let session = session.clone();
        self.with_existing_db(move |shared, db| {
            let _no_pruning = shared.prune_lock.read();
            shared.tracker.catch_up(db, &session)?;
            db.records(&session)
        })
        .await
    }

    /// Returns the session's turns that changed nothing but the output of builds, and that are not
    /// undone. [`Self::records`] leaves them out.
    pub async fn builds(&self, session: &SessionId) -> Result<Vec<Record>> {
        let session = session.clone();
        self.with_existing_db(move |_, db| db.builds(&session))
            .await
    }

    /// Returns the last of these restores that wrote something at or under each of `paths`.
    pub async fn last_with(
        &self,
        restores: Vec<Record>,
        paths: Vec<PathBuf>,
    ) -> Result<Option<Record>> {
        self.with_existing_db(move |_, db| {
            for restore in restores.into_iter().rev() {
                let written = db.deltas_with_builds(restore.id)?;
                let has = |path: &PathBuf| written.keys().any(|it| it.starts_with(path));
                if paths.iter().all(has) {
                    return Ok(Some(restore));
                }
            }
            Ok(None)
        })
        .await
    }

    /// Lists the files that each of these checkpoints changed.
    pub async fn summaries(&self, records: Vec<Record>) -> Result<Vec<CheckpointCreated>> {
        self.with_existing_db(move |_, db| {
            let mut summaries = Vec::new();
            for record in &records {
                summaries.push(report::summary(record, &db.deltas(record.id)?));
            }
            Ok(summaries)
        })
        .await
    }

    /// Returns what these checkpoints, given oldest first, changed together.
    pub async fn diff(&self, cwd: &Path, records: Vec<Record>, form: DiffForm) -> Result<Diff> {
        let cwd = cwd.to_owned();
        self.with_db(move |shared, db| {
            let _no_pruning = shared.prune_lock.read();
            let mut combined = Vec::new();
            for record in &records {
                combined.push(db.deltas(record.id)?);
            }
            let combined = report::combine(combined);
            let load = |hash: &str| db.content(hash);
            let mut diff = report::diff(&combined, &records, &cwd, &load, form)?;
            if form == DiffForm::WithPatch {
                diff.patch = Some(patch::of(&combined, &records, &load)?);
            }
            Ok(diff)
        })
        .await
    }

    /// Takes back turns, or an earlier restore. Unless it is forced, a restore that has conflicts
    /// writes nothing. One that was applied must be logged, and then given to [`Self::conclude`].
    pub async fn restore(&self, restore: Restore) -> Result<(Restored, Option<Unlogged>)> {
        self.with_db(move |shared, db| {
            let _no_pruning = shared.prune_lock.read();
            restore.run(db, shared)
        })
        .await
    }

    /// Deletes the checkpoints of sessions that are being deleted, and the contents that only those
    /// checkpoints needed.
    pub async fn forget(&self, sessions: Vec<SessionId>) -> Result<()> {
        self.with_existing_db(move |shared, db| {
            let _pruning = shared.prune_lock.write();
            prune::forget(db, &sessions)?;
            prune::prune(db, shared.quota(), &shared.tracker.loaded_roots())
        })
        .await
    }

    fn scanner(&self, config: &ProjectConfig) -> Scanner {
        self.0.scanner(&config.project.root, &config.settings)
    }

    /// Runs `work` on a blocking thread. The database is created if it is missing.
    async fn with_db<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared, &Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = Arc::clone(&self.0);
        spawn_blocking(move || work(&shared, &*shared.db()?)).await?
    }

    /// Like [`Self::with_db`], but returns the default rather than create an empty database.
    async fn with_existing_db<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&Shared, &Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = Arc::clone(&self.0);
        spawn_blocking(move || {
            if !shared.db_path().exists() {
                return Ok(T::default());
            }
            work(&shared, &*shared.db()?)
        })
        .await?
    }
}

impl Shared {
    fn scanner(&self, root: &Path, settings: &Settings) -> Scanner {
        let limits = &settings.checkpoints;
        Scanner {
            root: root.to_owned(),
            home: self.paths.home.clone(),
            excluded: self.paths.data.clone(),
            max_entries: limits.max_files as usize,
            max_file_bytes: mib_to_bytes(limits.max_file_mib),
            max_total_bytes: mib_to_bytes(limits.max_project_mib).min(self.quota() / 2),
        }
    }

    /// Returns a scanner with the user's own limits.
    fn default_scanner(&self, root: &Path) -> Scanner {
        self.scanner(root, &self.config.user())
    }

    fn keep_to_quota(&self, db: &Db) -> Result<()> {
        if db.size()? > self.quota() {
            let _pruning = self.prune_lock.write();
            prune::prune(db, self.quota(), &self.tracker.loaded_roots())?;
        }
        Ok(())
    }

    fn heartbeat_path(&self) -> PathBuf {
        self.paths.data.join(HEARTBEAT_FILE)
    }

    fn db(&self) -> Result<Arc<Db>> {
        let mut opened = self.db.lock();
        if let Some(db) = &*opened {
            return Ok(Arc::clone(db));
        }

        let path = self.db_path();
        let db = Db::open(&path).with_context(|| {
            let path = path.display();
            format!("cannot open {path} (move it away to go on without earlier checkpoints)")
        })?;
        turn::upgrade_open(&db, |root| self.default_scanner(root))?;
        let heartbeat = self.heartbeat_path().metadata();
        let last_beat = heartbeat.map_or(0, |file| changed_at(&file));
        self.tracker.recover(&db, last_beat + HEARTBEAT_MILLIS)?;
        Ok(Arc::clone(opened.insert(Arc::new(db))))
    }

    fn db_path(&self) -> PathBuf {
        self.paths.data.join(FILE_NAME)
    }

    /// Returns the most bytes that all checkpoints may take. Only the user's settings count, so
    /// that one project cannot expire the checkpoints of others.
    fn quota(&self) -> u64 {
        mib_to_bytes(self.config.user().checkpoints.quota_mib)
    }
}

fn mib_to_bytes(mib: u32) -> u64 {
    u64::from(mib) << 20
}
