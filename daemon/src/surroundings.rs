//! Probes what work needs of the machine: the project's folder, room on the disks, and processes.
//!
//! A program words its errors as it likes. So after a failure the daemon does not read the error,
//! but looks whether the surroundings are to blame.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use agentd_protocol::Paths;
use agentd_protocol::outage::{Outage, OutageCause};
use nix::errno::Errno;
use nix::sys::statvfs::statvfs;
use nix::unistd::geteuid;

/// A disk with less room than this counts as full, since a program that runs out of room often
/// removes what it had written. On a small disk the limit is a share of its size.
const MIN_FREE_BYTES: u64 = 16 << 20;
const MIN_FREE_SHARE: u64 = 16;
const MIN_FREE_INODES: u64 = 16;
/// What a sandboxed command needs at the least.
const SPARE_DESCRIPTORS: usize = 32;
const SPARE_PROCESSES: usize = 2;
/// How often the folder and the disks are looked at while work is watched.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);
/// How often, and how soon, an operation is repeated on [`Suspicion`].
const MAX_RETRIES: u32 = 2;
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// The surroundings of one piece of work. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Surroundings {
    project: Option<Project>,
    /// The folders in which the daemon writes for any work.
    own_folders: Arc<[PathBuf]>,
}

#[derive(Clone)]
enum Project {
    /// The top of the git checkout that a worktree comes from.
    Checkout(PathBuf),
    /// The folder in which work is done in place.
    Folder(PathBuf),
}

/// A fault can come and go between a failure and the probe after it. So one of the daemon's own
/// operations is repeated a few times, although no probe finds anything.
#[derive(Default)]
pub(crate) struct Suspicion {
    retries: u32,
}

impl Surroundings {
    /// The surroundings of the daemon itself.
    pub(crate) fn of_daemon(paths: &Paths) -> Self {
        let folders = [
            paths.data.clone(),
            paths.worktrees(),
            paths.cache.clone(),
            std::env::temp_dir(),
        ];
        Self {
            project: None,
            own_folders: folders.into(),
        }
    }

    /// The surroundings of work in a worktree of this checkout.
    pub(crate) fn of_checkout(paths: &Paths, checkout: &Path) -> Self {
        Self {
            project: Some(Project::Checkout(checkout.to_owned())),
            ..Self::of_daemon(paths)
        }
    }

    /// The surroundings of work that changes this folder itself.
    pub(crate) fn of_folder(paths: &Paths, folder: &Path) -> Self {
        Self {
            project: Some(Project::Folder(folder.to_owned())),
            ..Self::of_daemon(paths)
        }
    }

    /// Looks only whether the project's folder is there.
    pub(crate) async fn probe_folder(&self) -> Option<Outage> {
        let this = self.clone();
        on_new_thread(move || this.missing_folder()).await
    }

    /// Does the same without starting a thread, for a step that has just read its settings on one of
    /// the pool's.
    pub(crate) async fn probe_folder_in_pool(&self) -> Option<Outage> {
        let this = self.clone();
        let probing = tokio::task::spawn_blocking(move || this.missing_folder());
        probing.await.ok().flatten()
    }

    /// Looks at the folder and the disks. This writes nothing and starts no process.
    pub(crate) async fn glance(&self) -> Option<Outage> {
        let this = self.clone();
        on_new_thread(move || this.missing_folder().or_else(|| this.disk_that(is_full))).await
    }

    /// Tries everything, which takes a few milliseconds.
    pub(crate) async fn probe(&self) -> Option<Outage> {
        let this = self.clone();
        let probe = move || {
            this.missing_folder()
                .or_else(|| this.disk_that(is_full))
                .or_else(|| this.disk_that(refuses_writes))
                .or_else(process_shortage)
        };
        on_new_thread(probe).await
    }

    /// Waits until a probe finds no fault, and returns whether there was one.
    pub(crate) async fn wait_out_fault(&self) -> bool {
        let mut had_fault = false;
        while self.probe().await.is_some() {
            had_fault = true;
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
        had_fault
    }

    /// Does an operation that is safe to repeat, again after each fault that has made it fail.
    pub(crate) async fn despite_faults<T, E, F>(&self, operation: impl Fn() -> F) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        let mut suspicion = Suspicion::default();
        loop {
            let result = operation().await;
            if result.is_ok() || !(self.wait_out_fault().await || suspicion.allows_retry().await) {
                return result;
            }
        }
    }

    /// Does some work, and also returns whether the folder or a disk failed meanwhile.
    pub(crate) async fn watch<T>(&self, work: impl Future<Output = T>) -> (T, bool) {
        let mut has_failed = false;
        let watching = async {
            while !has_failed {
                tokio::time::sleep(WATCH_INTERVAL).await;
                has_failed = self.glance().await.is_some();
            }
            std::future::pending().await
        };
        let result = tokio::select! {
            result = work => result,
            never = watching => never,
        };
        (result, has_failed)
    }

    fn missing_folder(&self) -> Option<Outage> {
        let project = self.project.as_ref()?;
        let is_there = match project {
            // A disk that is not mounted leaves an empty folder behind.
            Project::Checkout(top) => top.join(".git").exists(),
            // Work in a repository may well remove the very folder that it began in.
            Project::Folder(folder) => {
                folder.is_dir() || folder.ancestors().any(|above| above.join(".git").exists())
            }
        };
        let message = format!("The project's folder {} is away.", project.path().display());
        (!is_there).then(|| Outage::new(OutageCause::Folder, message))
    }

    fn disk_that(&self, has_no_room: fn(&Path) -> bool) -> Option<Outage> {
        let own = self.own_folders.iter().map(PathBuf::as_path);
        let mut folders = self.project.iter().map(Project::path).chain(own);
        let folder = folders.find(|folder| has_no_room(folder))?;
        let message = format!(
            "The disk is full under {}. Free some space there.",
            folder.display()
        );
        Some(Outage::new(OutageCause::Disk, message))
    }
}

impl Project {
    fn path(&self) -> &Path {
        let (Self::Checkout(path) | Self::Folder(path)) = self;
        path
    }
}

impl Suspicion {
    /// Waits a moment and returns true, unless the operation has been repeated often enough.
    pub(crate) async fn allows_retry(&mut self) -> bool {
        if self.retries == MAX_RETRIES {
            return false;
        }
        self.retries += 1;
        tokio::time::sleep(RETRY_DELAY).await;
        true
    }
}

/// Waits until the daemon can start processes.
pub(crate) async fn until_processes_start() {
    while on_new_thread(process_shortage).await.is_some() {
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

/// The runtime's own pool of threads panics when it cannot grow, which is one of the faults that
/// a probe must report.
async fn on_new_thread(probe: impl FnOnce() -> Option<Outage> + Send + 'static) -> Option<Outage> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    match std::thread::Builder::new().spawn(move || sender.send(probe())) {
        Ok(_) => receiver.await.ok().flatten(),
        Err(error) => shortage(&error),
    }
}

fn is_full(folder: &Path) -> bool {
    let Ok(disk) = statvfs(folder) else {
        return false;
    };
    // Root may use the room that a file system keeps in reserve.
    let (blocks, inodes) = if geteuid().is_root() {
        (disk.blocks_free(), disk.files_free())
    } else {
        (disk.blocks_available(), disk.files_available())
    };
    let bytes = |blocks: u64| blocks.saturating_mul(disk.fragment_size());
    let needed = MIN_FREE_BYTES.min(bytes(disk.blocks()) / MIN_FREE_SHARE);
    // Some file systems count no inodes.
    bytes(blocks) < needed || (disk.files() > 0 && inodes < MIN_FREE_INODES)
}

/// Only a write shows that a user's quota is used up. The file has no name, so nobody sees it.
fn refuses_writes(folder: &Path) -> bool {
    let written = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&[1; 8192]));
    written.is_err_and(|error| {
        matches!(
            error.kind(),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded
        )
    })
}

fn process_shortage() -> Option<Outage> {
    let tried = open_descriptors().and_then(|_held| start_processes());
    shortage(&tried.err()?)
}

fn open_descriptors() -> io::Result<Vec<File>> {
    (0..SPARE_DESCRIPTORS)
        .map(|_| File::open("/dev/null"))
        .collect()
}

/// A process holds its slot until it is waited for, so all are started first.
fn start_processes() -> io::Result<()> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", ":"]).env_clear().stdin(Stdio::null());
    let started: Vec<_> = (0..SPARE_PROCESSES).map(|_| shell.spawn()).collect();

    let mut result = Ok(());
    for child in started {
        match child {
            Ok(mut child) => drop(child.wait()),
            Err(error) => result = Err(error),
        }
    }
    result
}

fn shortage(error: &io::Error) -> Option<Outage> {
    let lacking = match Errno::from_raw(error.raw_os_error()?) {
        Errno::EAGAIN => "the limit on processes is reached",
        Errno::ENOMEM => "the memory is used up",
        Errno::EMFILE | Errno::ENFILE => "too many files are open",
        _ => return None,
    };
    let message = format!("No process can start, because {lacking}.");
    Some(Outage::new(OutageCause::Processes, message))
}
