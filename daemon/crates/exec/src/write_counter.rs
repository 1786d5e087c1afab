//! Counts the bytes that a command has written to anything but its output.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::unistd::Pid;
use parking_lot::Mutex;

use super::{Shell, procfs};

/// While the count stands still, none of the command's processes has written to a file.
pub struct WriteCounter(Arc<Sources>);

struct Sources {
    is_member: Box<dyn Fn(Pid) -> bool + Send + Sync>,
    /// Whether each process of the last reading is the command's, which takes time to find out.
    known: Mutex<HashMap<Pid, bool>>,
    /// How many bytes have come through each of its output pipes.
    printed: Vec<Arc<AtomicU64>>,
}

impl WriteCounter {
    pub fn of(shell: &Shell) -> Self {
        let pipes = shell.stdout.iter().chain([&shell.output]);
        Self(Arc::new(Sources {
            is_member: Box::new(shell.process.membership()),
            known: Mutex::default(),
            printed: pipes.map(|pipe| pipe.received.clone()).collect(),
        }))
    }

    /// Returns `None` if the system does not tell. The count is too high while output is on its way.
    pub async fn read(&self) -> Option<u64> {
        let sources = self.0.clone();
        let reading = tokio::task::spawn_blocking(move || sources.read());
        reading.await.ok()?
    }
}

impl Sources {
    fn read(&self) -> Option<u64> {
        let mut known = self.known.lock();
        let classify = |pid: Pid| {
            let is_member = known.get(&pid).copied();
            (pid, is_member.unwrap_or_else(|| (self.is_member)(pid)))
        };
        *known = procfs::all_pids().into_iter().map(classify).collect();

        let mut counts = Vec::new();
        for (pid, _) in known.iter().filter(|(_, is_member)| **is_member) {
            // The count of a process includes those of its threads, and of children that have ended.
            let text = match std::fs::read_to_string(format!("/proc/{pid}/io")) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                text => text.ok()?,
            };
            let count = text.lines().find_map(|line| line.strip_prefix("wchar: "))?;
            counts.push(count.parse::<u64>().ok()?);
        }
        let written = counts.into_iter().reduce(u64::wrapping_add)?;
        let printed = self.printed.iter().map(|it| it.load(Ordering::Relaxed));
        Some(written.wrapping_sub(printed.sum()))
    }
}
