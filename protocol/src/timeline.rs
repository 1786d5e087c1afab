//! A run's course in time: its attempts, its checks and its merge queue.

use std::path::PathBuf;

use crate::Time;
use crate::attempt::Attempt;
use crate::id::{AttemptId, RunId, TaskId};
use crate::turn::Verdict;

method! {
    /// Says when each attempt and check of a run began and ended, and what waits to land.
    "run/timeline" => pub struct RunTimeline {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
    } -> Timeline;
}

wire! {
    /// What a run has done so far. Attempts and checks are in the order in which they began.
    pub struct Timeline {
        attempts: Vec<TimedAttempt>,
        checks: Vec<TimedCheck>,
        /// The merge queue, from its front.
        queue: Vec<QueuedAttempt>,
    }

    pub struct TimedAttempt {
        task_id: TaskId,
        #[serde(flatten)]
        attempt: Attempt,
    } optional {
        /// Absent once the attempt has ended.
        stage: Option<AttemptStage>,
    }

    /// One run of a check, or one reading by the verifier.
    pub struct TimedCheck {
        purpose: CheckPurpose,
        started_at: Time,
    } optional {
        /// Absent for the verifier.
        command: Option<String>,
        /// The task that the check was run for, if it was for one.
        task_id: Option<TaskId>,
        finished_at: Option<Time>,
        /// Absent if the check still runs, was no longer needed or could not be run.
        verdict: Option<Verdict>,
    }

    pub struct QueuedAttempt {
        attempt_id: AttemptId,
        task_id: TaskId,
    } optional {
        /// The attempt is in the batch that is being checked or merged.
        in_batch: bool,
    }
}

wire_enum! {
    pub enum AttemptStage {
        Starting = "starting",
        Working = "working",
        Checking = "checking",
        Queued = "queued",
        Merging = "merging",
    }

    /// Which state of the files a check was run on.
    pub enum CheckPurpose {
        /// The commit that an attempt started from, on which a task's own check should fail.
        Before = "before",
        /// An attempt's work.
        Work = "work",
        /// An attempt's work, with the tests and check files as they were.
        Originals = "originals",
        /// A batch of the merge queue.
        Batch = "batch",
        /// The run's branch.
        Branch = "branch",
    }
}
