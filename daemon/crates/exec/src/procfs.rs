//! Lists and describes the machine's processes through `/proc`. A system without it shows none.

use std::collections::HashMap;
use std::iter::successors;

use nix::unistd::Pid;

/// Up to this many new process ids, trying each is cheaper than listing `/proc`.
const MAX_RECENT_PIDS: i32 = 128;

// The positions of fields in `/proc/PID/stat`, counted from the first one after the name.
const STATE_FIELD: usize = 0;
const PARENT_FIELD: usize = 1;
const SESSION_FIELD: usize = 3;
const EXIT_SIGNAL_FIELD: usize = 35;

/// A process that was running when it was looked at.
#[derive(Clone, Debug)]
pub struct LiveProcess {
    pub pid: Pid,
    pub name: String,
    pub(super) parent: Pid,
    /// The id of its Unix session, which is the id of the session's leader.
    pub(super) session: Pid,
}

impl LiveProcess {
    /// Returns `None` for a thread, a zombie or a process that is gone.
    pub(super) fn read(pid: Pid) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        Self::parse(pid, &String::from_utf8_lossy(&stat))
    }

    fn parse(pid: Pid, stat: &str) -> Option<Self> {
        // The name stands in parentheses, and may itself hold parentheses and spaces.
        let (_pid, rest) = stat.split_once('(')?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();

        let parent = fields.get(PARENT_FIELD)?.parse().ok()?;
        let session = fields.get(SESSION_FIELD)?.parse().ok()?;
        let is_dead = matches!(*fields.get(STATE_FIELD)?, "Z" | "X");
        let is_thread = *fields.get(EXIT_SIGNAL_FIELD)? == "-1";
        if is_dead || is_thread {
            return None;
        }
        Some(Self {
            pid,
            name: name.to_owned(),
            parent: Pid::from_raw(parent),
            session: Pid::from_raw(session),
        })
    }
}

/// Puts processes in the order in which to signal them.
///
/// A shell that outlives its command by a moment goes on to the next one.
pub(super) fn sort_parents_first(processes: &mut [LiveProcess]) {
    let parents: HashMap<Pid, Pid> = processes.iter().map(|it| (it.pid, it.parent)).collect();
    processes.sort_by_cached_key(|process| {
        let ancestors = successors(Some(&process.parent), |pid| parents.get(pid));
        // An id that was given out again while the list was made could close a loop.
        ancestors.take(parents.len()).count()
    });
}

/// The ids of every process but the daemon.
pub(super) fn all_pids() -> Vec<Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .map(Pid::from_raw)
        .filter(|&pid| pid != Pid::this())
        .collect()
}

/// The inodes of the sockets that a process has open.
pub(super) fn sockets(pid: Pid) -> impl Iterator<Item = u64> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd"));
    descriptors.into_iter().flatten().filter_map(|entry| {
        let target = entry.ok()?.path().read_link().ok()?;
        let inode = target.to_str()?.strip_prefix("socket:[")?;
        inode.strip_suffix(']')?.parse().ok()
    })
}

/// The id that was given out last.
pub(super) fn newest_pid() -> Option<Pid> {
    let last = std::fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?;
    last.trim().parse().ok().map(Pid::from_raw)
}

/// The ids that were given out after `first`, or `None` if there are many. The answer is right only
/// while ids cannot have wrapped around past `first`.
pub(super) fn pids_after(first: Pid) -> Option<Vec<Pid>> {
    let last = newest_pid()?.as_raw();
    let first = first.as_raw();
    let are_few = (first..first + MAX_RECENT_PIDS).contains(&last);
    are_few.then(|| (first + 1..=last).map(Pid::from_raw).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zombies_and_threads_are_not_live_processes() {
        let parse = |name: &str, state: &str, exit_signal: &str| {
            let unused_fields = "0 ".repeat(31);
            let stat = format!("7 ({name}) {state} 1 7 5 {unused_fields}{exit_signal} 0 0");
            let process = LiveProcess::parse(Pid::from_raw(7), &stat)?;
            Some((process.name, process.session.as_raw()))
        };
        assert_eq!(
            parse("odd) name (", "S", "17"),
            Some(("odd) name (".into(), 5))
        );
        assert_eq!(parse("zombie", "Z", "17"), None);
        assert_eq!(parse("thread", "S", "-1"), None);
    }
}
