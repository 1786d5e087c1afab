//! Puts back the mounts that a running command loses.
//!
//! A mount belongs to a file, and not to its name. When the user's editor or git replaces a file that
//! is read-only or hidden in a sandbox, the new file is neither, until it is mounted again.

use std::collections::HashSet;
use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::Guard;
use crate::Process;
use crate::sandbox::layout::{Layout, View};
use crate::sandbox::mount_table::MountTable;
use crate::sandbox::namespaces::{MountNamespace, UserNamespace};
use crate::sandbox::same_path::Alias;
use crate::view::moved;

/// Most commands have ended by this time, and cost nothing here.
const START_DELAY: Duration = Duration::from_millis(20);
/// A mount follows a file that is renamed, and the kernel announces nothing. This often, that is
/// looked for.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// How long a file may be missing while it is being replaced.
const REPLACEMENT_TIME: Duration = Duration::from_millis(50);
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// What a command's mounts were made from.
pub(in crate::sandbox) struct Mounts {
    pub(in crate::sandbox) user_namespace: UserNamespace,
    pub(in crate::sandbox) layout: Layout,
    pub(in crate::sandbox) aliases: Vec<Alias>,
}

/// Looks after the mounts of one running command.
struct Upkeep {
    user_namespace: UserNamespace,
    namespace: MountNamespace,
    table: Arc<MountTable>,
    covers: Vec<Cover>,
}

/// A mount that makes one of the host's paths read-only, or hides it.
struct Cover {
    on_host: PathBuf,
    /// Where it is mounted in the sandbox. A worktree's files are at two places.
    target: PathBuf,
    view: View,
}

impl Guard {
    /// Keeps the command's read-only and hidden files so, until the future is dropped.
    pub(crate) async fn keep_mounts(self: &Arc<Self>, process: &Process) -> Infallible {
        if self.mounts.is_some()
            && let Err(error) = self.follow_mounts(process).await
        {
            tracing::warn!("cannot look after a command's mounts: {error}");
        }
        std::future::pending().await
    }

    async fn follow_mounts(self: &Arc<Self>, process: &Process) -> io::Result<()> {
        tokio::time::sleep(START_DELAY).await;
        // The shell may have ended and left other processes behind.
        let mut pids = vec![process.id().to_string()];
        let mut upkeep = loop {
            let guard = self.clone();
            let open = move || pids.iter().find_map(|pid| Upkeep::open(&guard, pid));
            if let Some(upkeep) = tokio::task::spawn_blocking(open).await? {
                break upkeep;
            }
            tokio::time::sleep(START_DELAY).await;
            let descendants = process.descendants().await;
            pids = descendants.iter().map(|it| it.pid.to_string()).collect();
            if pids.is_empty() {
                return Ok(());
            }
        };

        let table = upkeep.table.clone();
        // SAFETY: a table owns its one descriptor until it is dropped.
        let changes = unsafe { AsyncFd::register_with_interest(table, Interest::PRIORITY) };
        let changes = changes.map_err(|error| error.into_parts().1)?;
        loop {
            // A look that outlasts this future must not keep the guard's record on disk.
            let guard = Arc::downgrade(self);
            let look = move || {
                for path in upkeep.restore()? {
                    if let Some(guard) = guard.upgrade() {
                        guard.record.lift(&path);
                    }
                }
                io::Result::Ok(upkeep)
            };
            upkeep = tokio::task::spawn_blocking(look).await??;
            let changed = changes.ready(Interest::PRIORITY);
            if let Ok(changed) = tokio::time::timeout(LOOK_INTERVAL, changed).await {
                changed?.clear_ready();
            }
        }
    }
}

impl Upkeep {
    /// Returns `None` if the process has ended. This blocks.
    fn open(guard: &Guard, pid: &str) -> Option<Self> {
        let mounts = guard.mounts.as_ref()?;
        let process = Path::new("/proc").join(pid);
        let lifted = guard.record.lifted();
        let mut covers = mounts.covers();
        covers.retain(|cover| !lifted.contains(&cover.on_host));
        Some(Self {
            user_namespace: mounts.user_namespace.clone(),
            namespace: MountNamespace::of(&process).ok()?,
            table: Arc::new(MountTable::open(&process).ok()?),
            covers,
        })
    }

    /// Mounts again what has lost its mount. Returns the read-only paths for which that failed, as
    /// for a file that the user has deleted. This blocks.
    fn restore(&mut self) -> io::Result<Vec<PathBuf>> {
        let mounted = self.table.read()?.into_iter();
        let points: HashSet<PathBuf> = mounted.map(|it| it.point).collect();
        let (mut locks, hidden): (Vec<&Cover>, Vec<&Cover>) = (self.covers.iter())
            .filter(|cover| !points.contains(&cover.target))
            .partition(|cover| cover.view == View::ReadOnly);
        for cover in hidden.into_iter().filter(|it| it.on_host.is_file()) {
            self.mount(cover);
        }

        let began = Instant::now();
        loop {
            locks.retain(|cover| {
                // The command could have replaced a folder that is no mount point, with all in it.
                let is_pinned = cover.target.parent().is_some_and(|it| points.contains(it));
                !(is_pinned && self.mount(cover))
            });
            if locks.is_empty() || began.elapsed() > REPLACEMENT_TIME {
                break;
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
        let lifted: Vec<PathBuf> = locks.iter().map(|it| it.on_host.clone()).collect();
        self.covers.retain(|it| !lifted.contains(&it.on_host));
        Ok(lifted)
    }

    /// Returns whether it succeeded.
    fn mount(&self, cover: &Cover) -> bool {
        let kind = cover.on_host.symlink_metadata();
        kind.is_ok_and(|kind| !kind.is_symlink())
            && (self.user_namespace)
                .mount_in(&self.namespace, &cover.target, &cover.view)
                .is_ok()
    }
}

impl Mounts {
    fn covers(&self) -> Vec<Cover> {
        let mut covers = Vec::new();
        for (path, view) in self.layout.entries() {
            let view = match (view, self.layout.view_of_parent(path)) {
                (View::ReadOnly | View::ReadOnlyFrom(_) | View::Own(_), View::Writable) => {
                    View::ReadOnly
                }
                (View::Blank, View::Writable | View::ReadOnly) => View::Blank,
                // A copy without logins is out of reach from inside the sandbox.
                (
                    View::Hidden | View::Unlisted | View::Scrubbed(_),
                    View::Writable | View::ReadOnly,
                ) => View::Hidden,
                _ => continue,
            };
            if self.aliases.iter().any(|it| path.starts_with(&it.to)) {
                continue;
            }
            let aliases = self.aliases.iter();
            let elsewhere = aliases.filter_map(|it| moved(path, &it.from, &it.to));
            covers.extend(elsewhere.chain([path.to_owned()]).map(|target| Cover {
                on_host: path.to_owned(),
                target,
                view: view.clone(),
            }));
        }
        covers
    }
}
