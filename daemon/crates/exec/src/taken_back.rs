//! Takes back a command's changes to protected files, and describes them.

use std::convert::Infallible;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Process;
use crate::members::Members;
use crate::sandbox::Guard;

/// The first checks come sooner, so that a job is known to be asleep soon after it falls asleep.
const FIRST_CHECK_DELAY: Duration = Duration::from_millis(20);
/// The usual and the longest pause between two checks of a running job.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// Up to the longest, a pause is at least this many times as long as the check before it.
const PAUSE_FACTOR: u32 = 10;

/// The protected files that a sandboxed command could change. Cheap to clone.
#[derive(Clone)]
pub struct ProtectedFiles(pub(crate) Option<Arc<Guard>>);

/// A change to a protected file that was made while a command ran.
#[derive(Serialize, Deserialize)]
pub struct TakenBack {
    /// The path from the workspace, or the whole path if the file lies outside it.
    pub(crate) file: PathBuf,
    /// The keys that were set back, if the file holds git's settings and its other changes stay.
    pub(crate) settings: Vec<String>,
    /// Where the changed version is now.
    pub(crate) kept: Option<PathBuf>,
    /// Why the change could not be taken back.
    pub(crate) error: Option<String>,
}

impl ProtectedFiles {
    /// Keeps a running command's read-only and hidden files so, also if the user replaces them.
    pub async fn keep_mounts(&self, process: &Process) -> Infallible {
        match &self.0 {
            Some(guard) => guard.keep_mounts(process).await,
            None => std::future::pending().await,
        }
    }

    /// Waits until a running job has changed protected files, and takes the changes back. If the wait
    /// is cancelled, [`Self::take_back_changes`] reports what this has not.
    pub async fn take_back_next(&self, job: &Process) -> Vec<TakenBack> {
        let Some(guard) = &self.0 else {
            return std::future::pending().await;
        };
        let members = Arc::new(Members::of(job));
        let mut pause = FIRST_CHECK_DELAY;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            let checking = guard.clone();
            let job = members.clone();
            _ = tokio::task::spawn_blocking(move || checking.check_running(&job)).await;
            let changes = guard.take_unreported();
            if !changes.is_empty() {
                return changes;
            }
            let shortest = CHECK_INTERVAL.min(pause * 2);
            pause = (began.elapsed() * PAUSE_FACTOR).clamp(shortest, MAX_CHECK_INTERVAL);
        }
    }

    /// Takes back the command's changes to protected files. Call it when the command has ended.
    pub async fn take_back_changes(self) -> Vec<TakenBack> {
        let Some(guard) = self.0 else {
            return Vec::new();
        };
        let checked = tokio::task::spawn_blocking(move || guard.check()).await;
        checked.unwrap_or_default()
    }

    /// As [`Self::take_back_changes`], but leaves the changes for [`crate::Exec::still_set_aside`]
    /// to report.
    pub async fn take_back_unattended(self) {
        if let Some(guard) = self.0 {
            _ = tokio::task::spawn_blocking(move || guard.check_unattended()).await;
        }
    }
}

impl fmt::Display for TakenBack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if !self.settings.is_empty() {
            parts.push(format!("only {}", self.settings.join(", ")));
        }
        if let Some(kept) = &self.kept {
            parts.push(format!("the new version is at {}", kept.display()));
        }
        if let Some(error) = &self.error {
            parts.push(format!("it is still changed: {error}"));
        }
        write!(f, "{} ({})", self.file.display(), parts.join("; "))
    }
}
