//! Lists a running command's processes time after time.

use std::collections::HashMap;

use nix::unistd::Pid;
use parking_lot::Mutex;

use super::{Process, procfs};

/// The processes of one command. Its methods block.
pub(crate) struct Members {
    is_member: Box<dyn Fn(Pid) -> bool + Send + Sync>,
    /// Whether each process of the last listing is the command's, which takes time to find out.
    known: Mutex<HashMap<Pid, bool>>,
}

impl Members {
    pub(crate) fn of(process: &Process) -> Self {
        Self {
            is_member: Box::new(process.membership()),
            known: Mutex::default(),
        }
    }

    pub(crate) fn list(&self) -> Vec<Pid> {
        let mut known = self.known.lock();
        let classify = |pid: Pid| {
            let is_member = known.get(&pid).copied();
            (pid, is_member.unwrap_or_else(|| (self.is_member)(pid)))
        };
        *known = procfs::all_pids().into_iter().map(classify).collect();
        let members = known.iter().filter(|(_, is_member)| **is_member);
        members.map(|(pid, _)| *pid).collect()
    }
}
