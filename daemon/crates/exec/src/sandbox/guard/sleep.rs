//! Tells that a job cannot have made a change, because none of its threads has run since before it.
//!
//! A count of written bytes would not do, since a rename or a link takes no write.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::members::Members;

/// The states of a thread that waits, is stopped or has ended.
const RESTING_STATES: [char; 3] = ['S', 'T', 'Z'];

/// A time in which a job has not run.
pub(super) struct Sleep {
    since: SystemTime,
    /// Whether a check has been made during this sleep, and so has seen all that the job wrote. A
    /// file's time alone proves nothing, since another command may have touched the job's file.
    has_outlasted_check: bool,
    /// For each thread, the counters that change when it runs.
    threads: BTreeMap<PathBuf, String>,
}

impl Sleep {
    /// Returns the job's sleep at the start of a check. It may still be the `earlier` one, of the
    /// check before. This blocks.
    pub(super) fn of(job: &Members, earlier: Option<Self>) -> Option<Self> {
        let threads = resting_threads(job)?;
        let earlier = earlier.filter(|it| it.threads == threads);
        Some(Self {
            has_outlasted_check: earlier.is_some(),
            since: earlier.map_or_else(SystemTime::now, |it| it.since),
            threads,
        })
    }

    /// Whether the job has slept from before `time` until now. This blocks.
    pub(super) fn covers(&self, job: &Members, time: SystemTime) -> bool {
        self.has_outlasted_check
            && self.since < time
            && resting_threads(job).as_ref() == Some(&self.threads)
    }
}

/// Returns `None` if a thread is at work, or if the system does not tell.
fn resting_threads(job: &Members) -> Option<BTreeMap<PathBuf, String>> {
    let mut threads = BTreeMap::new();
    for pid in job.list() {
        for thread in fs::read_dir(format!("/proc/{pid}/task")).ok()? {
            let folder = thread.ok()?.path();
            let counters = counters_at_rest(&folder)?;
            threads.insert(folder, counters);
        }
    }
    (!threads.is_empty()).then_some(threads)
}

/// A thread's processor time, and how often it has left the processor.
fn counters_at_rest(thread: &Path) -> Option<String> {
    let stat = fs::read_to_string(thread.join("stat")).ok()?;
    let (_name, fields) = stat.rsplit_once(") ")?;
    if !fields.starts_with(RESTING_STATES) {
        return None;
    }
    let status = fs::read_to_string(thread.join("status")).ok()?;
    let (_, switches) = status.rsplit_once("\nvoluntary_ctxt_switches:")?;
    Some(format!("{fields}{switches}"))
}
