//! Takes back a job's changes while it runs, which it may do for hours.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::sleep::Sleep;
use super::{Guard, record};
use crate::TakenBack;
use crate::members::Members;
use crate::repository::git_folders;

/// How long a change is left alone. A file that is being copied or saved is not yet what it will be.
const SETTLE_TIME: Duration = Duration::from_millis(400);
/// The same while git is at work, which vouches for a file only when it has written its index.
const SETTLE_TIME_FOR_GIT: Duration = Duration::from_secs(60);

/// What the checks of a running command have seen.
#[derive(Default)]
pub(super) struct Sightings {
    /// The changed files that are still to be judged, each with when it was first seen.
    waiting: BTreeMap<PathBuf, Instant>,
    /// When each file that was judged had last changed.
    judged: BTreeMap<PathBuf, SystemTime>,
    /// Set if the job was asleep at the last check.
    sleep: Option<Sleep>,
    /// What was taken back, and nobody has been told of.
    pub(super) unreported: Vec<TakenBack>,
}

impl Guard {
    /// Takes back the changes that have lasted since an earlier call. This blocks. The changes are
    /// left for [`Self::take_unreported`] or the last check, because the caller may stop waiting.
    pub(crate) fn check_running(&self, job: &Members) {
        let mut sightings = self.sightings.lock();
        let earlier = std::mem::take(&mut sightings.waiting);
        sightings.sleep = Sleep::of(job, sightings.sleep.take());
        let taken = self.check_files(&mut |file, now| {
            if sightings.judged.get(file) == Some(&now.changed) {
                return false;
            }
            // A file that was waiting may still hold what the job wrote before it fell asleep.
            let sleep = sightings.sleep.as_ref();
            if !earlier.contains_key(file) && sleep.is_some_and(|it| it.covers(job, now.changed)) {
                self.record.excuse(file, now.changed);
                sightings.judged.insert(file.to_owned(), now.changed);
                return false;
            }
            let since = earlier.get(file).copied().unwrap_or_else(Instant::now);
            let is_due = self.is_due(file, since.elapsed());
            if is_due {
                sightings.judged.insert(file.to_owned(), now.changed);
            } else {
                sightings.waiting.insert(file.to_owned(), since);
            }
            is_due
        });
        sightings.unreported.extend(taken);
    }

    /// Returns nothing while another thread is checking, which then reports it.
    pub(crate) fn take_unreported(&self) -> Vec<TakenBack> {
        let sightings = self.sightings.try_lock();
        let taken = sightings.map(|mut it| std::mem::take(&mut it.unreported));
        taken.unwrap_or_default()
    }

    fn is_due(&self, file: &Path, age: Duration) -> bool {
        let is_git_at_work = || {
            let mut repositories = file.ancestors().skip(1).flat_map(git_folders);
            repositories.any(|folder| folder.join("index.lock").exists())
        };
        age >= SETTLE_TIME
            && !record::is_claimed(file)
            && (age >= SETTLE_TIME_FOR_GIT || !is_git_at_work())
    }
}
