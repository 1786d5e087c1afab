//! Finds a folder's secret files, ignored ones too, and keeps up with them by `stat` alone.

use std::collections::{HashMap, VecDeque};
use std::fs::DirEntry;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use agentd_config::Stamps;
use agentd_config::secret::{Evidence, Secret};
use agentd_policy::Secrets;
use lru::LruCache;
use parking_lot::Mutex;

use super::committed::Candidate;
use super::parse;
use crate::read;
use crate::secret_files::is_named_like_secret;
use crate::walk::{FOREIGN_MARKERS, FOREIGN_NAMES};

/// The most folders of one project that are searched, the shallowest first.
const MAX_FOLDERS: usize = 5000;
/// The most entries of one folder that are looked at.
const MAX_ENTRIES: usize = 5000;
const MAX_FILES: usize = 2000;
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_SCANS: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");
const RECENT: Duration = Duration::from_millis(250);
const SAMPLES: [&str; 4] = [".env.example", ".env.sample", ".env.template", ".env.dist"];

static SCANS: LazyLock<Mutex<LruCache<PathBuf, Arc<Mutex<Scan>>>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(MAX_SCANS)));

/// How old the last search of the subfolders for new files may be. It takes a `stat` for each
/// folder, so it is repeated at once only after something that may have made a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Now,
    Recent,
}

#[derive(Default)]
struct Scan {
    folders: HashMap<PathBuf, Stamps>,
    /// A file that has not been read yet has `None`.
    files: HashMap<PathBuf, Option<Content>>,
    searched_at: Option<Instant>,
}

struct Content {
    stamps: Stamps,
    secrets: Vec<Secret>,
}

/// The values in the secret files under `root` and in `further` that the daemon does not know as
/// secrets. This blocks.
pub(super) fn candidates(
    root: &Path,
    further: Vec<PathBuf>,
    freshness: Freshness,
) -> Vec<Candidate> {
    let scan = SCANS
        .lock()
        .get_or_insert(root.to_owned(), Arc::default)
        .clone();
    let mut scan = scan.lock();
    scan.search(root, freshness);
    if scan.files.len() > 2 * MAX_FILES {
        scan.files
            .retain(|file, _| file.starts_with(root) && file.exists());
    }
    for file in further {
        scan.files.entry(file).or_default();
    }
    scan.read_changed_files();

    let mut candidates = Vec::new();
    for (path, content) in &scan.files {
        let secrets = content.iter().flat_map(|content| &content.secrets);
        for secret in secrets.filter(|secret| !Secrets::is_known(secret)) {
            candidates.push(Candidate {
                secret: secret.clone(),
                file: path.strip_prefix(root).ok().map(Path::to_owned),
            });
        }
    }
    candidates
}

impl Scan {
    /// Lists the folders that are new or have changed. The root is always looked at.
    fn search(&mut self, root: &Path, freshness: Freshness) {
        let is_recent = self.searched_at.is_some_and(|at| at.elapsed() < RECENT);
        let mut queue = VecDeque::new();
        if !self.folders.get(root).is_some_and(Stamps::are_current) {
            queue.push_back(root.to_owned());
        }
        if freshness == Freshness::Now || !is_recent {
            let folders = self.folders.iter().filter(|(folder, _)| *folder != root);
            let changed = folders.filter(|(_, stamps)| !stamps.are_current());
            queue.extend(changed.map(|(folder, _)| folder.clone()));
            self.searched_at = Some(Instant::now());
        }
        while let Some(folder) = queue.pop_front() {
            self.list(root, folder, &mut queue);
        }
    }

    fn list(&mut self, root: &Path, folder: PathBuf, queue: &mut VecDeque<PathBuf>) {
        let mut stamps = Stamps::default();
        stamps.note(&folder);
        let Ok(entries) = folder.read_dir() else {
            self.folders.remove(&folder);
            return;
        };
        let entries: Vec<DirEntry> = entries.flatten().take(MAX_ENTRIES).collect();
        let is_among = |names: &[&str], entry: &DirEntry| {
            let name = entry.file_name();
            names.iter().any(|listed| name == *listed)
        };
        if folder != root && entries.iter().any(|it| is_among(FOREIGN_MARKERS, it)) {
            // Empty stamps are always current, so a tool's folder is never listed again.
            self.folders.insert(folder, Stamps::default());
            return;
        }
        self.folders.insert(folder, stamps);

        for entry in entries {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let has_room = self.folders.len() + queue.len() < MAX_FOLDERS;
                if has_room && !is_among(FOREIGN_NAMES, &entry) && !self.folders.contains_key(&path)
                {
                    queue.push_back(path);
                }
            } else if self.files.len() < MAX_FILES
                && path.strip_prefix(root).is_ok_and(is_named_like_secret)
            {
                self.files.entry(path).or_default();
            }
        }
    }

    fn read_changed_files(&mut self) {
        for (path, content) in &mut self.files {
            if !content.as_ref().is_some_and(|it| it.stamps.are_current()) {
                *content = Some(Content::read(path));
            }
        }
    }
}

impl Content {
    fn read(path: &Path) -> Self {
        let mut stamps = Stamps::default();
        stamps.note(path);
        let mut secrets = parse::secrets_in(path, &text_of(path));

        // What was copied from the sample and never filled in is no secret.
        if !secrets.is_empty() {
            let samples = SAMPLES
                .map(|name| text_of(&path.with_file_name(name)))
                .concat();
            secrets
                .retain(|it| it.evidence == Evidence::Strong || !samples.contains(&it.written()));
        }
        Self { stamps, secrets }
    }
}

/// Empty for a file that is missing, unreadable or binary.
fn text_of(path: &Path) -> String {
    let bytes = read::whole(path, MAX_FILE_BYTES).unwrap_or_default();
    Some(agentd_text::decode(&bytes))
        .filter(|text| !text.contains('\0'))
        .unwrap_or_default()
}
