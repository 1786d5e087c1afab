//! Schedules: work that starts by the clock, again and again or once.

use std::path::PathBuf;

use crate::id::{RunId, ScheduleId, SessionId};
use crate::run::RunOptions;
use crate::workflow::Inputs;
use crate::{Done, Env, Time};

run_options! {
    /// Adds a schedule, and answers once it is on disk. Give `cron` or `at`, and `prompt` or
    /// `workflow`.
    "schedule/add" => pub struct ScheduleAdd {
        cwd: PathBuf,
    } optional {
        /// A name that can be used in place of the schedule's id.
        name: Option<String>,
        /// Minute, hour, day of the month, month and day of the week; or a word such as `@daily`.
        cron: Option<String>,
        /// The time of a schedule that fires only once.
        at: Option<Time>,
        /// An IANA name such as `Europe/Paris`. UTC by default.
        time_zone: Option<String>,
        /// The prompt that each firing sends to a new session.
        prompt: Option<String>,
        /// The workflow that each firing starts, with its template as it is at that time.
        workflow: Option<String>,
        inputs: Inputs,
        /// A prompt's session works in a git worktree of its own.
        worktree: bool,
        /// The most model calls in a prompt's turn; `tasks.max_steps` by default.
        max_steps: Option<u32>,
        /// The budget of each firing, in US dollars. By default it is `budget.run`, or for a prompt
        /// `budget.turn` if that is set.
        max_cost: Option<f64>,
        /// The budget of all the schedule's firings together, in US dollars; `budget.schedule` by
        /// default.
        total_cost: Option<f64>,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> Schedule;
}

method! {
    /// Lists the schedules of all folders, the oldest first.
    "schedule/list" => pub struct ScheduleList {} optional {
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Schedules;

    /// Describes a schedule. In the `schedule/` methods, `scheduleId` may be a name or the start of
    /// an id.
    "schedule/get" => pub struct ScheduleGet { schedule_id: ScheduleId } -> Schedule;

    /// Stops a schedule from firing. Work under way goes on.
    "schedule/pause" => pub struct SchedulePause { schedule_id: ScheduleId } -> Schedule;

    /// Lets a schedule fire again, from its next time on. Work that has used up its budget gets a
    /// new budget. This method also changes the environment or the budgets of an active
    /// schedule.
    "schedule/resume" => pub struct ScheduleResume {
        schedule_id: ScheduleId,
    } optional {
        max_cost: Option<f64>,
        total_cost: Option<f64>,
        env: Option<Env>,
    } -> Schedule;

    /// Deletes a schedule. The sessions and runs that it started stay.
    "schedule/remove" => pub struct ScheduleRemove { schedule_id: ScheduleId } -> Done;

    /// Fires a schedule now, and leaves its times as they are. While the work of its last firing is
    /// under way, the answer is a conflict.
    "schedule/run" => pub struct ScheduleRun {
        schedule_id: ScheduleId,
    } optional {
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> Schedule;
}

wire! {
    /// One page of schedules.
    pub struct Schedules {
        schedules: Vec<Schedule>,
    } optional {
        next_cursor: Option<String>,
    }

    /// A schedule: what `schedule/add` was given, and how its firings went.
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
        /// Why the schedule paused itself.
        reason: Option<String>,
        /// When the schedule fires next. Set only while it is active.
        next_at: Option<Time>,
        /// The US dollars that the schedule's work has spent, as far as prices are known.
        spent: f64,
        /// The tokens that its work has used of models whose price is unknown. Each 200,000 count
        /// as a dollar against `maxCost` and `totalCost`.
        unpriced_tokens: u64,
        /// The last 20 firings, the newest first. Of several in a row that were skipped, only the
        /// last is kept.
        firings: Vec<Firing>,
        /// The last firing that started work.
        latest: Option<Firing>,
        /// Where the work of `latest` stands, unless that work has been deleted.
        latest_status: Option<WorkStatus>,
    }

    /// A firing has its outcome. Sent by `daemon/subscribe`, and not stored.
    pub struct ScheduleFired {
        schedule_id: ScheduleId,
        /// The schedule's status after this firing.
        status: ScheduleStatus,
        firing: Firing,
    } optional {
        name: Option<String>,
    }

    /// One time that a schedule fired.
    pub struct Firing {
        /// Counts a schedule's firings, from 1.
        number: u64,
        at: Time,
        outcome: FiringOutcome,
    } optional {
        /// When the firing was due. After downtime, this is the first time that was missed. Absent
        /// for a firing by `schedule/run`.
        due_at: Option<Time>,
        session_id: Option<SessionId>,
        run_id: Option<RunId>,
        /// The budget at which the firing's work pauses, in US dollars.
        max_cost: Option<f64>,
        /// Why the firing started nothing.
        reason: Option<String>,
    }
}

wire_enum! {
    pub enum ScheduleStatus {
        Active = "active",
        Paused = "paused",
        /// The schedule has no time left to fire at.
        Done = "done",
    }

    /// Where the work that a firing started stands.
    pub enum WorkStatus {
        Running = "running",
        /// The work waits for a human or, in a workflow, also for a budget or a key.
        Waiting = "waiting",
        Paused = "paused",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
    }

    pub enum FiringOutcome {
        /// The firing is on disk, and its work is about to start.
        Starting = "starting",
        Started = "started",
        /// Earlier work was still under way, or the budget was spent.
        Skipped = "skipped",
        /// The work could not be started.
        Failed = "failed",
    }
}
