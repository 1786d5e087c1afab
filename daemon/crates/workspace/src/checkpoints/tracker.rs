//! Keeps track of the calls and jobs that are changing files, in all sessions. Every call blocks.
//!
//! Each writer has a listing of its targets, and the writers that can change anything share a
//! listing of their project. Whenever a writer begins or ends, each listing that it can touch is
//! brought up to date. So all changes that one scan finds were made while the same writers ran.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use agentd_protocol::Time;
use agentd_protocol::id::SessionId;
use anyhow::Result;
use parking_lot::Mutex;

use super::blame::{Writer, share_out};
use super::compare::Comparison;
use super::db::{Batch, Db};
use super::exposure::Exposure;
use super::listing::Listing;
use super::record::{Delta, Deltas, Kind, path_from_bytes};
use super::rules::Rules;
use super::scan::{Pass, Scanner};
use super::{side_effects, turn};

#[derive(Default)]
pub(super) struct Tracker {
    active: Mutex<Vec<Arc<Active>>>,
    /// The projects in which a turn or a job is at work. Each is loaded on first use.
    projects: Mutex<HashMap<PathBuf, Arc<Mutex<Option<Project>>>>>,
    /// Held from reading a checkpoint until what follows from that is committed.
    pub(super) recording: Mutex<()>,
    next_key: AtomicU64,
}

/// A writer that has begun and not ended.
pub(super) struct Active {
    pub(super) writer: Mutex<Writer>,
    /// Until its first scans are done, no change is the writer's.
    has_begun: AtomicBool,
    /// `None` for a restore, and once the writer has ended.
    targets: Mutex<Option<Listing>>,
}

struct Project {
    listing: Listing,
    rules: Rules,
    pass: Pass,
    is_too_large: bool,
}

/// Whether a writer goes on after a scan of its targets.
#[derive(Clone, Copy, PartialEq)]
enum Then {
    GoesOn,
    Ends,
}

impl Tracker {
    /// Takes up the writers that the previous daemon left. It was alive until `last_seen`.
    pub(super) fn recover(&self, db: &Db, last_seen: i64) -> Result<()> {
        let query = sqlx::query("SELECT root, watch FROM baselines WHERE watch IS NOT NULL");
        let mut recovered = Vec::new();
        for (key, json) in db.rows::<(Vec<u8>, String)>(query)? {
            let mut targets = Listing::load(db, &path_from_bytes(key))?;
            let Ok(mut writer) = serde_json::from_str::<Writer>(&json) else {
                targets.delete(db.batch())?;
                continue;
            };
            writer.last_seen = Some(last_seen.max(writer.began + super::HEARTBEAT_MILLIS));
            let active = Active::new(writer, Some(targets));
            active.has_begun.store(true, Ordering::SeqCst);
            recovered.push(active);
        }
        *self.active.lock() = recovered;
        Ok(())
    }

    /// Saves all that a writer can change, and then counts changes as the writer's.
    pub(super) fn begin(&self, db: &Db, writer: Writer) -> Result<(Arc<Active>, Exposure)> {
        self.end_lost(db)?;
        for (position, owner) in writer.owners.iter().enumerate() {
            // Only the call's own turn is known to be running.
            let kind = if position == 0 {
                Kind::Open
            } else {
                Kind::Turn
            };
            let _recording = self.recording.lock();
            turn::open(db, owner, kind, &writer.scanner.root)?;
        }

        let active = Active::new(writer, None);
        self.active.lock().push(active.clone());
        let exposure = self.prepare(db, &active);
        if exposure.is_err() {
            self.remove(&active);
        }
        Ok((active, exposure?))
    }

    fn prepare(&self, db: &Db, active: &Arc<Active>) -> Result<Exposure> {
        self.scan_around(db, active)?;
        let writer = active.writer();
        let mut exposure = Exposure::default();
        if !writer.footprint.is_exact()
            && let Some(project) = &mut *self.project(&writer.scanner.root).lock()
        {
            let tree = (!project.is_too_large).then_some(&project.listing.tree);
            exposure.add_project(&writer.scanner, tree, &mut project.rules);
        }

        if !writer.owners.is_empty() {
            let number = self.next_key.fetch_add(1, Ordering::Relaxed);
            let key = format!("watch-{}-{number}", writer.began);
            let mut listing = Listing::empty(Path::new(&key));
            let mut batch = db.batch();
            let save = &mut |content| batch.save(content);
            let targets = &writer.footprint.targets;
            let scanner = &writer.scanner;
            let tree = scanner.scan_targets(targets, Pass::First, &listing.tree, save)?;
            exposure.add_targets(&tree);
            listing.replace(batch, tree, Some(serde_json::to_string(&writer)?))?;
            *active.targets.lock() = Some(listing);
        }
        active.has_begun.store(true, Ordering::SeqCst);
        Ok(exposure)
    }

    /// Records a writer's last changes. If that fails, it is tried again before any other work.
    pub(super) fn end(&self, db: &Db, active: &Arc<Active>) -> Result<()> {
        let now = Time::now().unix_millis();
        let scanned = self
            .scan_around(db, active)
            .and_then(|()| self.scan_targets(db, active, Then::Ends));
        match scanned {
            Ok(()) => self.remove(active),
            Err(_) => _ = active.writer.lock().last_seen.get_or_insert(now),
        }
        scanned
    }

    /// Records a call's changes so far, and counts what it left running as a job.
    pub(super) fn continue_as_job(&self, db: &Db, active: &Arc<Active>) -> Result<()> {
        let scanned = self
            .scan_around(db, active)
            .and_then(|()| self.scan_targets(db, active, Then::GoesOn));
        active.set_is_job(true);
        scanned?;
        let json = serde_json::to_string(&active.writer())?;
        match &mut *active.targets.lock() {
            Some(listing) => listing.replace(db.batch(), listing.tree.clone(), Some(json)),
            None => Ok(()),
        }
    }

    /// Records what a session's calls and jobs have changed so far. Returns whether it has any.
    pub(super) fn catch_up(&self, db: &Db, session: &SessionId) -> Result<bool> {
        self.end_lost(db)?;
        let mut own = self.all();
        own.retain(|active| active.writer.lock().works_for(session));
        for active in &own {
            self.scan_around(db, active)?;
            self.scan_targets(db, active, Then::GoesOn)?;
        }
        Ok(!own.is_empty())
    }

    /// Frees the listing of a project, unless a writer needs it.
    pub(super) fn unload(&self, root: &Path) {
        let active = self.active.lock();
        if !active
            .iter()
            .any(|it| it.writer.lock().scanner.root == root)
        {
            // A scan may still hold it.
            let mut projects = self.projects.lock();
            projects.retain(|key, project| key != root || Arc::strong_count(project) > 1);
        }
    }

    /// Returns the projects whose listings must not expire.
    pub(super) fn loaded_roots(&self) -> Vec<PathBuf> {
        let all = self.all();
        let mut roots: Vec<PathBuf> = self.projects.lock().keys().cloned().collect();
        roots.extend(all.iter().map(|it| it.writer.lock().scanner.root.clone()));
        roots
    }

    fn end_lost(&self, db: &Db) -> Result<()> {
        for active in self.all() {
            let is_lost = active.writer.lock().last_seen.is_some();
            if is_lost {
                self.end(db, &active)?;
            }
        }
        Ok(())
    }

    /// Brings the listings up to date that a writer can touch, apart from that of its own targets.
    fn scan_around(&self, db: &Db, active: &Arc<Active>) -> Result<()> {
        let writer = active.writer();
        let mut scanned_roots = Vec::new();
        for other in self.all() {
            let other_writer = other.writer();
            let root = &other_writer.scanner.root;
            if !other_writer.footprint.is_exact()
                && writer.reaches(root)
                && !scanned_roots.contains(root)
            {
                self.scan_project(db, &other_writer.scanner)?;
                scanned_roots.push(root.clone());
            }
            let mut targets = other_writer.footprint.targets.iter();
            if !Arc::ptr_eq(&other, active) && targets.any(|target| writer.reaches(target)) {
                self.scan_targets(db, &other, Then::GoesOn)?;
            }
        }
        Ok(())
    }

    fn scan_project(&self, db: &Db, scanner: &Scanner) -> Result<()> {
        let root = &scanner.root;
        // A folder that is away, as on a drive that is unplugged, has not been emptied.
        if !root.is_dir() {
            return Ok(());
        }
        let slot = self.project(root);
        let mut slot = slot.lock();
        let project = match &mut *slot {
            Some(project) => project,
            None => slot.insert(Project {
                listing: Listing::load(db, root)?,
                rules: Rules::new(root),
                pass: Pass::First,
                is_too_large: false,
            }),
        };
        if project.is_too_large {
            return Ok(());
        }

        let mut batch = db.batch();
        let save = &mut |content| batch.save(content);
        let before = &project.listing.tree;
        let after = scanner.scan(project.pass, &mut project.rules, before, save)?;

        let (_, writers) = self.begun();
        let is_here = |it: &Writer| !it.footprint.is_exact() && it.scanner.root == *root;
        let here = || writers.iter().filter(|writer| is_here(writer));
        let mut deltas = Deltas::new();
        if let Some(first) = here().min_by_key(|writer| (writer.is_job, writer.began)) {
            let comparison = Comparison {
                root,
                before,
                after: after.as_ref(),
                began: first.began,
            };
            deltas = comparison.deltas(save)?;
            deltas.retain(|path, _| !comparison.is_logging(path, &mut project.rules));
        }
        if deltas.keys().any(|path| path.ends_with(".gitignore")) {
            project.rules = Rules::new(root);
        }

        let _recording = self.recording.lock();
        let records = |index: usize, path: &Path, delta: &Delta| {
            is_here(&writers[index]) && !writers[index].names(path, delta)
        };
        record(
            db,
            &mut batch,
            &deltas,
            &writers,
            &mut project.rules,
            records,
        )?;
        project.pass = Pass::Later;
        if let Some(tree) = after {
            return project.listing.replace(batch, tree, None);
        }

        let gap = format!(
            "By now {}: files that commands created are not covered.",
            scanner.gap()
        );
        for owner in here().flat_map(|writer| &writer.owners) {
            turn::add_gap(db, owner, root, &gap)?;
        }
        project.listing.delete(batch)?;
        project.is_too_large = true;
        Ok(())
    }

    fn scan_targets(&self, db: &Db, active: &Arc<Active>, then: Then) -> Result<()> {
        let mut slot = active.targets.lock();
        let Some(listing) = &mut *slot else {
            return Ok(());
        };
        let writer = active.writer();
        let scanner = &writer.scanner;
        let mut batch = db.batch();
        let save = &mut |content| batch.save(content);
        let before = &listing.tree;
        let after = if scanner.root.is_dir() {
            scanner.scan_targets(&writer.footprint.targets, Pass::Later, before, save)?
        } else {
            before.clone()
        };
        let comparison = Comparison {
            root: &scanner.root,
            before,
            after: Some(&after),
            began: writer.began,
        };
        let deltas = comparison.deltas(save)?;

        let (all, writers) = self.begun();
        let _recording = self.recording.lock();
        let records = |index: usize, path: &Path, delta: &Delta| {
            Arc::ptr_eq(&all[index], active) && writer.names(path, delta)
        };
        let rules = &mut Rules::new(&scanner.root);
        record(db, &mut batch, &deltas, &writers, rules, records)?;
        if then == Then::Ends {
            listing.delete(batch)?;
            *slot = None;
        } else if after != listing.tree {
            listing.replace(batch, after, Some(serde_json::to_string(&writer)?))?;
        }
        Ok(())
    }

    fn project(&self, root: &Path) -> Arc<Mutex<Option<Project>>> {
        let mut projects = self.projects.lock();
        projects.entry(root.to_owned()).or_default().clone()
    }

    fn all(&self) -> Vec<Arc<Active>> {
        self.active.lock().clone()
    }

    /// Returns the writers that have begun, and in the same order what is known of them now.
    fn begun(&self) -> (Vec<Arc<Active>>, Vec<Writer>) {
        let mut all = self.all();
        all.retain(|active| active.has_begun.load(Ordering::SeqCst));
        let writers = all.iter().map(|active| active.writer()).collect();
        (all, writers)
    }

    fn remove(&self, active: &Arc<Active>) {
        self.active.lock().retain(|it| !Arc::ptr_eq(it, active));
    }
}

impl Active {
    fn new(writer: Writer, targets: Option<Listing>) -> Arc<Self> {
        Arc::new(Self {
            writer: Mutex::new(writer),
            has_begun: AtomicBool::new(false),
            targets: Mutex::new(targets),
        })
    }

    pub(super) fn writer(&self) -> Writer {
        self.writer.lock().clone()
    }

    pub(super) fn set_is_job(&self, is_job: bool) {
        self.writer.lock().is_job = is_job;
    }
}

/// Adds changes to the checkpoints of the writers that made them. See [`share_out`] for `records`.
fn record(
    db: &Db,
    batch: &mut Batch,
    deltas: &Deltas,
    writers: &[Writer],
    rules: &mut Rules,
    records: impl Fn(usize, &Path, &Delta) -> bool,
) -> Result<()> {
    for ((index, position), mut share) in share_out(deltas, writers, records) {
        let writer = &writers[index];
        for (path, delta) in &mut share {
            side_effects::sort_out(path, delta, writer, rules);
        }
        let owner = &writer.owners[position];
        turn::add(db, batch, owner, &writer.scanner.root, share)?;
    }
    Ok(())
}
