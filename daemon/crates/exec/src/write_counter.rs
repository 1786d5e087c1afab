//! Counts the bytes that a command has written to anything but its output.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::unistd::Pid;
use parking_lot::Mutex;

use super::Shell;
use super::members::Members;
use super::procfs::LiveProcess;

/// The counts in `/proc/PID/io` of what was passed to `write`, and of the pages that were made dirty.
/// Only the second shows a write through a memory map.
const FIELDS: [&str; 2] = ["wchar: ", "write_bytes: "];

/// While the count stands still, none of the command's processes has written to a file.
pub struct WriteCounter(Arc<Sources>);

struct Sources {
    members: Members,
    /// The last count of each process whose parent is not the command's. Such a count is passed on to
    /// no member when the process ends.
    orphans: Mutex<HashMap<Pid, u64>>,
    /// How many bytes have come through each of its output pipes.
    printed: Vec<Arc<AtomicU64>>,
}

impl WriteCounter {
    pub fn of(shell: &Shell) -> Self {
        let pipes = shell.stdout.iter().chain([&shell.output]);
        Self(Arc::new(Sources {
            members: Members::of(&shell.process),
            orphans: Mutex::default(),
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
        let mut orphans = self.orphans.lock();
        let members = self.members.list();
        let mut counts = HashMap::new();
        for pid in &members {
            let text = match std::fs::read_to_string(format!("/proc/{pid}/io")) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                text => text.ok()?,
            };
            // The count of a process includes those of its threads, and of children that have ended.
            let count = count_in(&text)?;
            counts.insert(*pid, count);
            let is_orphan = |process: LiveProcess| !members.contains(&process.parent);
            if orphans.contains_key(pid) || LiveProcess::read(*pid).is_some_and(is_orphan) {
                orphans.insert(*pid, count);
            }
        }

        // An orphan that has ended may have written since the last reading, so it adds one byte.
        let ended = orphans.iter().filter(|(pid, _)| !counts.contains_key(pid));
        let of_ended: u64 = ended.map(|(_, count)| count + 1).sum();
        let written = counts.into_values().reduce(u64::wrapping_add)?;
        let printed = self.printed.iter().map(|it| it.load(Ordering::Relaxed));
        Some(written.wrapping_add(of_ended).wrapping_sub(printed.sum()))
    }
}

fn count_in(text: &str) -> Option<u64> {
    let value_of = |field: &str| {
        let value = text.lines().find_map(|line| line.strip_prefix(field))?;
        value.parse::<u64>().ok()
    };
    FIELDS.into_iter().map(value_of).sum()
}
