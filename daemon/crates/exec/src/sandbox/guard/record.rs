//! Keeps a running command's guard on disk, so that the next daemon can finish its work.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Guard;

/// The records of the commands that are running.
static OPEN: Mutex<Vec<Weak<Record>>> = Mutex::new(Vec::new());

/// The emptied file of an ended command. Using it again is far quicker than creating another.
static SPARE: Mutex<Option<(PathBuf, File)>> = Mutex::new(None);

/// One command's file, which is emptied or removed when this value is dropped.
#[derive(Default)]
pub(super) struct Record {
    path: PathBuf,
    /// `None` if the file is not to be written, or could not be created.
    file: Option<File>,
    /// The files that were changed with the user's leave meanwhile, each with its content's hash.
    approved: Mutex<BTreeMap<PathBuf, String>>,
    /// The files whose last change the command cannot have made, each with that change's time. This
    /// is no leave for the content, which another command may have written.
    excused: Mutex<BTreeMap<PathBuf, SystemTime>>,
    /// The paths that were read-only for the command, and are no longer.
    lifted: Mutex<Vec<PathBuf>>,
    /// The paths that the checks of running jobs leave to this command's own check.
    pub(super) claims: Mutex<Vec<PathBuf>>,
}

/// One line of a record's file.
#[derive(Serialize, Deserialize)]
enum Line<G> {
    Guard(G),
    Approved(PathBuf, String),
    Excused(PathBuf, SystemTime),
    Lifted(PathBuf),
}

impl Record {
    /// Starts a record in `folder`. A command still runs if the disk has no room for it.
    pub(super) fn create(folder: &Path) -> Arc<Self> {
        let spare = SPARE.lock().take();
        if let Some((path, file)) = spare
            && path.parent() == Some(folder)
            && file.metadata().is_ok_and(|it| it.nlink() > 0)
        {
            return Self::open(path, Some(file), BTreeMap::new());
        }

        let path = folder.join(uuid::Uuid::new_v4().to_string());
        let create = || {
            let mut options = File::options();
            options.append(true).create_new(true).mode(0o600);
            options.open(&path)
        };
        let file = create().or_else(|_| fs::create_dir_all(folder).and_then(|()| create()));
        let file = file.inspect_err(warn).ok();
        Self::open(path, file, BTreeMap::new())
    }

    fn open(path: PathBuf, file: Option<File>, approved: BTreeMap<PathBuf, String>) -> Arc<Self> {
        let record = Arc::new(Self {
            path,
            file,
            approved: Mutex::new(approved),
            excused: Mutex::default(),
            lifted: Mutex::default(),
            claims: Mutex::default(),
        });
        let mut open = OPEN.lock();
        open.retain(|other| other.strong_count() > 0);
        open.push(Arc::downgrade(&record));
        record
    }

    pub(super) fn save(&self, guard: &Guard) {
        self.append(&Line::Guard(guard));
    }

    pub(super) fn is_approved(&self, file: &Path, content: &[u8]) -> bool {
        self.approved.lock().get(file) == Some(&hash(content))
    }

    pub(super) fn excuse(&self, file: &Path, changed: SystemTime) {
        self.excused.lock().insert(file.to_owned(), changed);
        self.append(&Line::Excused(file.to_owned(), changed));
    }

    pub(super) fn is_excused(&self, file: &Path, changed: SystemTime) -> bool {
        self.excused.lock().get(file) == Some(&changed)
    }

    pub(super) fn lift(&self, path: &Path) {
        self.lifted.lock().push(path.to_owned());
        self.append(&Line::Lifted(path.to_owned()));
    }

    pub(super) fn lifted(&self) -> Vec<PathBuf> {
        self.lifted.lock().clone()
    }

    fn append(&self, line: &Line<&Guard>) {
        if let Some(file) = &self.file
            && let Err(error) = write_line(file, line)
        {
            warn(&error);
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let mut spare = SPARE.lock();
        match self.file.take() {
            Some(file) if spare.is_none() && file.set_len(0).is_ok() => {
                *spare = Some((std::mem::take(&mut self.path), file));
            }
            _ => _ = fs::remove_file(&self.path),
        }
    }
}

/// The guards whose records lie in `folder`.
pub(super) fn load_all(folder: &Path) -> Vec<Guard> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| load(entry.path())).collect()
}

fn load(path: PathBuf) -> Option<Guard> {
    let text = fs::read(&path).ok()?;
    let mut guard = None;
    let mut approved = BTreeMap::new();
    let mut excused = BTreeMap::new();
    let mut lifted = Vec::new();
    let lines = serde_json::Deserializer::from_slice(&text).into_iter::<Line<Guard>>();
    // The daemon may have been killed in the middle of the last line.
    for line in lines.map_while(Result::ok) {
        match line {
            Line::Guard(saved) => guard = Some(saved),
            Line::Approved(file, hash) => _ = approved.insert(file, hash),
            Line::Excused(file, changed) => _ = excused.insert(file, changed),
            Line::Lifted(path) => lifted.push(path),
        }
    }
    let record = Record::open(path, None, approved);
    *record.excused.lock() = excused;
    *record.lifted.lock() = lifted;
    Some(Guard { record, ..guard? })
}

/// Notes that a file has this content with the user's leave, so that a command which is running
/// meanwhile is not taken to have changed it. This blocks.
pub fn approve(file: &Path, content: &[u8]) {
    let records = open_records();
    if records.is_empty() {
        return;
    }
    let hash = hash(content);
    for record in records {
        let earlier = record.approved.lock().insert(file.to_owned(), hash.clone());
        if earlier.as_ref() != Some(&hash) {
            record.append(&Line::Approved(file.to_owned(), hash.clone()));
        }
    }
}

/// Whether a command that is still to be checked may be the one that changed this file.
pub(super) fn is_claimed(file: &Path) -> bool {
    let claims = |record: &Arc<Record>| record.claims.lock().iter().any(|it| file.starts_with(it));
    open_records().iter().any(claims)
}

fn open_records() -> Vec<Arc<Record>> {
    OPEN.lock().iter().filter_map(Weak::upgrade).collect()
}

/// Appends a value as JSON in one write, so that the lines of two threads do not mix.
pub(super) fn write_line(mut file: &File, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    file.write_all(&line)
}

fn hash(content: &[u8]) -> String {
    blake3::hash(content).to_string()
}

fn warn(error: &io::Error) {
    tracing::warn!("cannot record a command's protected files: {error}");
}
