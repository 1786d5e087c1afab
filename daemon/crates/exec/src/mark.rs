//! Marks the daemon's processes with a variable in their environment. Children inherit the mark, so
//! it still finds them after `setsid`, and after the daemon that started them has died.
//!
//! Another vendor's agent starts commands that nobody has judged, so it is also marked with a resource
//! limit. That is inherited even by a process that clears its environment.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::unistd::Pid;

use super::environ;

/// The mark of this run of the daemon, set once at start-up.
static DAEMON_MARK: OnceLock<Mark> = OnceLock::new();

/// A mark's limit is made of these parts, from its highest bits to its lowest. The leading one keeps it
/// far from any limit that a user would set.
const HOME_BITS: u32 = 24;
const RUN_BITS: u32 = 16;
const COMMAND_BITS: u32 = 22;

/// An environment variable whose name stands for the daemon's home. Its value is `RUN.` for one run
/// of the daemon, and `RUN.COMMAND.` for one program of that run. Values match by prefix.
///
/// The name differs by home so that a daemon run by another daemon's command keeps both marks.
#[derive(Clone, Debug)]
pub(super) struct Mark {
    pub(super) name: String,
    pub(super) value: String,
    /// The limits that stand for the same as `value`.
    limits: Range<u64>,
}

impl Mark {
    /// The mark with which all of this daemon's marks begin. `data` is the daemon's data folder.
    pub(super) fn of_daemon(data: &Path) -> &'static Self {
        DAEMON_MARK.get_or_init(|| {
            let home = blake3::hash(data.as_os_str().as_bytes());
            let run = uuid::Uuid::new_v4();
            let home_bytes = home.as_bytes()[..HOME_BITS as usize / 8].iter();
            let run_bytes = &run.as_bytes()[..RUN_BITS as usize / 8];
            let append = |number: u64, byte: &u8| (number << 8) | u64::from(*byte);
            let first_limit = home_bytes.chain(run_bytes).fold(1, append) << COMMAND_BITS;
            Self {
                name: format!("AGENTD_MARK_{}", &home.to_hex()[..12]),
                value: format!("{}.", &run.simple().to_string()[..12]),
                limits: first_limit..first_limit + (1 << COMMAND_BITS),
            }
        })
    }

    /// A new mark for one program. Returns `None` if [`Self::of_daemon`] has not been called.
    pub(super) fn next() -> Option<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let daemon = DAEMON_MARK.get()?;
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let limit = daemon.limits.start + number % (1 << COMMAND_BITS);
        Some(Self {
            name: daemon.name.clone(),
            value: format!("{}{number}.", daemon.value),
            limits: limit..limit + 1,
        })
    }

    /// The mark that every daemon of this home has in common.
    pub(super) fn of_any_run(&self) -> Self {
        let count: u64 = 1 << (RUN_BITS + COMMAND_BITS);
        let first_limit = self.limits.start - self.limits.start % count;
        Self {
            name: self.name.clone(),
            value: String::new(),
            limits: first_limit..first_limit + count,
        }
    }

    /// Marks the calling process with a limit, if the machine allows that. This runs in the child, and
    /// makes only a system call.
    pub(super) fn set_limit(&self) {
        limit_on_locks(Pid::from_raw(0), Some(self.limits.start));
    }

    /// Whether a process carries this mark, or a mark that begins with it. This blocks.
    pub(super) fn is_on(&self, pid: Pid) -> bool {
        if limit_on_locks(pid, None).is_some_and(|limit| self.limits.contains(&limit)) {
            return true;
        }
        let wanted = format!("{}={}", self.name, self.value);
        environ::read(pid)
            .split(|&byte| byte == 0)
            .any(|entry| entry.starts_with(wanted.as_bytes()))
    }
}

/// Returns a process's hard limit on file locks, and replaces it with `new` if that is given. Linux keeps
/// this limit, but has not enforced it since version 2.4.
#[cfg(target_os = "linux")]
fn limit_on_locks(pid: Pid, new: Option<u64>) -> Option<u64> {
    let new = new.map(|limit| [limit, limit]);
    let new = new.as_ref().map_or(std::ptr::null(), |pair| pair.as_ptr());
    let mut old = [0_u64; 2];
    // SAFETY: each pointer is null, or is to a soft and a hard limit that outlive the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_prlimit64,
            pid.as_raw(),
            libc::RLIMIT_LOCKS,
            new,
            old.as_mut_ptr(),
        )
    };
    let [_soft, hard] = old;
    (result == 0).then_some(hard)
}

#[cfg(not(target_os = "linux"))]
fn limit_on_locks(_pid: Pid, _new: Option<u64>) -> Option<u64> {
    None
}
