//! Schedules: work that starts by the clock, again and again or once.

use std::path::PathBuf;

use crate::id::{RunId, ScheduleId, SessionId};
use crate::run::RunOptions;
use crate::workflow::Inputs;
use crate::{Done, Env, Time};

run_options! {
    /// Adds a schedule, and answers once it is on disk. Give `cron` or `at`, and `prompt` or `workflow`.
    "schedule/add" => pub struct ScheduleAdd { cwd: PathBuf } optional {
        /// Stands for its id from then on.
        name: Option<String>,
        /// Minute, hour, day of the month, month and day of the week; or a word such as `@daily`.
        cron: Option<String>,
        /// The one time at which it fires.
        at: Option<Time>,
        /// An IANA name such as `Europe/Paris`. UTC by default.
        time_zone: Option<String>,
        /// Each firing gives it to a new session.
        prompt: Option<String>,
        /// Each firing starts a run of the workflow of this name, as its template is then.
        workflow: Option<String>,
        inputs: Inputs,
        /// A prompt's session works in a git worktree of its own.
        worktree: bool,
        /// The most model calls in a prompt's turn; `tasks.max_steps` by default.
        max_steps: Option<u32>,
        /// The budget of each firing, in US dollars.
        max_cost: Option<f64>,
        /// The budget of all its firings together, in US dollars.
        total_cost: Option<f64>,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> Schedule;
}

method! {
    /// Lists the schedules of all folders, the oldest first.
    "schedule/list" => pub struct ScheduleList {} optional { cursor: Option<String>, limit: Option<u32> } -> Schedules;

    /// Describes a schedule. Here and below, `scheduleId` may be a name or the start of an id.
    "schedule/get" => pub struct ScheduleGet { schedule_id: ScheduleId } -> Schedule;

    /// Stops a schedule from firing. Work under way goes on.
    "schedule/pause" => pub struct SchedulePause { schedule_id: ScheduleId } -> Schedule;

    /// Lets a schedule fire again, from its next time on. Work that has used up its budget gets another. It also
    /// gives an active schedule a new environment or total.
    "schedule/resume" => pub struct ScheduleResume { schedule_id: ScheduleId } optional {
        total_cost: Option<f64>,
        env: Option<Env>,
    } -> Schedule;

    /// Deletes a schedule. What it started stays.
    "schedule/remove" => pub struct ScheduleRemove { schedule_id: ScheduleId } -> Done;

    /// Fires a schedule now, and leaves its times as they are. It is a conflict while its last work is under way.
    "schedule/run" => pub struct ScheduleRun { schedule_id: ScheduleId } optional {
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> Schedule;
}

wire! {
    pub struct Schedules { schedules: Vec<Schedule> } optional { next_cursor: Option<String> }

    /// What `schedule/add` was given, and what has come of it.
    pub struct Schedule {
        schedule_id: ScheduleId,
        cwd: PathBuf,
        status: ScheduleStatus,
        time_zone: String,
        created_at: Time,
        #[serde(flatten)]
        options: RunOptions,
    } optional {
        name: Option<String>,
        cron: Option<String>,
        at: Option<Time>,
        prompt: Option<String>,
        workflow: Option<String>,
        inputs: Inputs,
        worktree: bool,
        max_steps: Option<u32>,
        max_cost: Option<f64>,
        total_cost: Option<f64>,
        /// Why it paused itself.
        reason: Option<String>,
        /// When it fires next. Only an active schedule has it.
        next_at: Option<Time>,
        /// The US dollars that its work has spent, as far as prices are known.
        spent: f64,
        /// Its last 20 firings, the newest first. Of several in a row that were skipped, only the last is kept.
        firings: Vec<Firing>,
        /// The last firing that started work.
        latest: Option<Firing>,
        /// Where that work stands, unless it has been deleted.
        latest_status: Option<WorkStatus>,
    }

    /// A firing has its outcome. Sent by `daemon/subscribe`, and not stored.
    pub struct ScheduleFired {
        schedule_id: ScheduleId,
        /// The schedule's, after this firing.
        status: ScheduleStatus,
        firing: Firing,
    } optional {
        name: Option<String>,
    }

    pub struct Firing {
        /// Counts a schedule's firings, from 1.
        number: u64,
        at: Time,
        outcome: FiringOutcome,
    } optional {
        /// The time that it stands for, which after downtime is the first that was missed. `schedule/run` has none.
        due_at: Option<Time>,
        session_id: Option<SessionId>,
        run_id: Option<RunId>,
        /// The US dollars at which its work pauses.
        max_cost: Option<f64>,
        /// Why it started nothing.
        reason: Option<String>,
    }
}

wire_enum! {
    pub enum ScheduleStatus {
        Active = "active",
        Paused = "paused",
        /// It has no time left to fire at.
        Done = "done",
    }

    pub enum WorkStatus {
        Running = "running",
        /// For a human, or in a workflow also for a budget or a key.
        Waiting = "waiting",
        Paused = "paused",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
    }

    pub enum FiringOutcome {
        /// The firing is on disk, and its work is about to be.
        Starting = "starting",
        Started = "started",
        /// Earlier work was still under way, or the budget was spent.
        Skipped = "skipped",
        /// The work could not be started.
        Failed = "failed",
    }
}
