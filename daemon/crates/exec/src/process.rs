//! A started program and all the processes that it starts: waiting for them, and ending them.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getpgid, getsid};

use super::exit::{Exit, exit_or_pause, peek_exit};
use super::mark::Mark;
use super::procfs::{self, LiveProcess};
use super::sandbox::Lease;

/// How long processes get between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// Process ids do not wrap around in less time than this.
const MIN_PID_WRAP_TIME: Duration = Duration::from_millis(500);
/// How often a search that finds no descendant goes on among the processes that began meanwhile.
const MAX_SEARCH_ROUNDS: usize = 8;

/// A running program, which leads a Unix session and a process group of its own. Dropping this
/// handle ends the program and all that it started, in the background.
pub struct Process {
    tree: Arc<ProcessTree>,
    /// False once the processes have been stopped, or released to carry on.
    ends_on_drop: bool,
}

/// A program and its descendants: the processes in its session, and those that carry its mark.
///
/// The leader is not reaped until this value is dropped, so its id never comes to mean another
/// process.
struct ProcessTree {
    leader: Pid,
    mark: Option<Mark>,
    started: Instant,
    /// Keeps the program's sandbox in place.
    lease: Option<Lease>,
}

impl Process {
    pub(super) fn new(leader: Pid, mark: Option<Mark>, mut lease: Option<Lease>) -> Self {
        if let Some(lease) = &mut lease {
            lease.hold_mounts_of(leader);
        }
        Self {
            tree: Arc::new(ProcessTree {
                leader,
                mark,
                started: Instant::now(),
                lease,
            }),
            ends_on_drop: true,
        }
    }

    /// The program's process id.
    pub fn id(&self) -> u32 {
        self.tree.leader.as_raw().unsigned_abs()
    }

    /// Waits for the program itself, and not for what it started. The wait may be cancelled and
    /// started again.
    pub async fn wait(&self) -> io::Result<Exit> {
        self.tree.wait_for_leader().await
    }

    /// Sends SIGTERM to the program and all that it started, then SIGKILL, and returns when they
    /// are gone.
    pub async fn stop(&mut self) {
        self.tree.stop().await;
        self.ends_on_drop = false;
    }

    /// Lets what the program started carry on until the daemon stops.
    pub fn release(&mut self) {
        self.ends_on_drop = false;
    }

    /// The processes that the program started and that still run.
    pub async fn descendants(&self) -> Vec<LiveProcess> {
        self.tree.descendants().await
    }

    /// Returns a test for whether a process is the program or one that it started. The test blocks.
    pub(super) fn membership(&self) -> impl Fn(Pid) -> bool + Send + Sync + use<> {
        let tree = self.tree.clone();
        move |pid| pid == tree.leader || tree.is_descendant(pid)
    }

    /// The inodes of the sockets that the program and its descendants have open.
    pub async fn sockets(&self) -> Vec<u64> {
        let descendants = self.descendants().await;
        let mut pids = vec![self.tree.leader];
        pids.extend(descendants.iter().map(|process| process.pid));
        let read = move || pids.into_iter().flat_map(procfs::sockets).collect();
        tokio::task::spawn_blocking(read).await.unwrap_or_default()
    }

    /// Waits until none of the processes that the program started is left.
    pub async fn wait_for_descendants(&self) {
        self.tree.wait_for_descendants().await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.ends_on_drop {
            return;
        }
        let tree = self.tree.clone();
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => {
                runtime.spawn(async move { tree.stop().await });
            }
            // Without a runtime nothing can wait out the grace period.
            Err(_) => {
                let _ = killpg(tree.leader, Signal::SIGKILL);
            }
        }
    }
}

impl ProcessTree {
    async fn wait_for_leader(&self) -> io::Result<Exit> {
        loop {
            if let Some(exit) = peek_exit(self.leader)? {
                return Ok(exit);
            }
            exit_or_pause(self.leader).await;
        }
    }

    async fn descendants(self: &Arc<Self>) -> Vec<LiveProcess> {
        let newest = procfs::newest_pid();
        // The descendants of a young program are among the few ids given out since its own, which
        // saves most short commands a scan of `/proc`.
        let recent_pids = if self.started.elapsed() < MIN_PID_WRAP_TIME {
            procfs::pids_after(self.leader)
        } else {
            None
        };
        if recent_pids.as_ref().is_some_and(Vec::is_empty) {
            return Vec::new();
        }

        let tree = self.clone();
        let search = move || tree.search(recent_pids, newest);
        tokio::task::spawn_blocking(search)
            .await
            .unwrap_or_default()
    }

    /// Looks for descendants among `candidates`, or among all processes. `newest` is the last id
    /// that was given out before the candidates were listed. This blocks.
    fn search(
        &self,
        mut candidates: Option<Vec<Pid>>,
        mut newest: Option<Pid>,
    ) -> Vec<LiveProcess> {
        for _ in 0..MAX_SEARCH_ROUNDS {
            let found: Vec<LiveProcess> = candidates
                .unwrap_or_else(procfs::all_pids)
                .into_iter()
                .filter(|&pid| self.is_descendant(pid))
                .filter_map(LiveProcess::read)
                .collect();

            // A descendant may have forked and ended since the list was made, as a daemon does.
            let searched_through = std::mem::replace(&mut newest, procfs::newest_pid());
            if !found.is_empty() || searched_through == newest {
                return found;
            }
            candidates = searched_through.and_then(procfs::pids_after);
        }
        Vec::new()
    }

    /// The mark finds a descendant that left the session, and the session finds a descendant that
    /// cleared its environment. This blocks.
    fn is_descendant(&self, pid: Pid) -> bool {
        let is_marked = || self.mark.as_ref().is_some_and(|mark| mark.is_on(pid));
        pid != self.leader && (getsid(Some(pid)) == Ok(self.leader) || is_marked())
    }

    async fn wait_for_descendants(self: &Arc<Self>) {
        while let Some(descendant) = self.descendants().await.first() {
            exit_or_pause(descendant.pid).await;
        }
    }

    async fn stop(self: &Arc<Self>) {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let mut descendants = self.descendants().await;
            procfs::sort_parents_first(&mut descendants);
            let _ = killpg(self.leader, signal);
            // The group's members are skipped, because a second SIGTERM means "skip the clean-up"
            // to many programs.
            for descendant in &descendants {
                if getpgid(Some(descendant.pid)) != Ok(self.leader) {
                    let _ = kill(descendant.pid, signal);
                }
            }

            let gone = async {
                let _ = self.wait_for_leader().await;
                self.wait_for_descendants().await;
            };
            if tokio::time::timeout(GRACE, gone).await.is_ok() {
                // Where processes cannot be listed, this ends those that ignored SIGTERM.
                let _ = killpg(self.leader, Signal::SIGKILL);
                return;
            }
        }
        tracing::warn!(
            "process {} or one that it started outlived SIGKILL",
            self.leader
        );
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let _ = waitpid(self.leader, Some(WaitPidFlag::WNOHANG));
        // Clearing a sandbox away can wait for the disk, which the command's result need not.
        if let Some(lease) = self.lease.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(lease));
        }
    }
}
