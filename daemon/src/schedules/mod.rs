//! Schedules, which start a prompt or a workflow at set times.
//!
//! This file handles the requests of clients. Each time that a schedule comes due is a *firing*,
//! and the session or run that a firing starts is its *work*. `firing` waits for those times,
//! `launch` starts the work, and `progress` reports on it.

mod alarm;
mod firing;
mod history;
mod launch;
mod notice;
mod progress;
mod restored;
mod timetable;
mod validate;

use std::sync::Arc;

use agentd_config::Config;
use agentd_core::{ApiError, only_match};
use agentd_protocol::id::ScheduleId;
use agentd_protocol::schedule::{
    Schedule, ScheduleAdd, ScheduleResume, ScheduleRun, ScheduleStatus,
};
use agentd_protocol::{Env, Method, Paths, Time};
use agentd_store::{Receipt, Statement, Store};
use agentd_text::head;
use tokio::sync::{Mutex, Notify};
use tokio_util::sync::CancellationToken;

use self::launch::Launcher;
use self::notice::Notifier;
pub(crate) use self::restored::pause_overdue;
use self::timetable::Timetable;
use self::validate::Validator;
use crate::extensions::hooks::Hooks;
use crate::notices::Notices;
use crate::session::{DefaultEnv, Envs, SessionParts};
use crate::tasks::{RunControl, WorkflowStarter};

/// The maximum number of schedules in one daemon.
const MAX_SCHEDULES: usize = 256;

/// A handle to all schedules. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Schedules(Arc<Shared>);

struct Shared {
    store: Store,
    validator: Validator,
    launcher: Launcher,
    notifier: Notifier,
    /// The environment variables that each schedule's work gets.
    envs: Arc<Envs<ScheduleId>>,
    /// Held from reading a schedule until its change is committed. Take this lock before a
    /// receipt, which holds a lock too.
    edit_lock: Mutex<()>,
    /// Wakes the firing loop after a schedule has changed.
    changed: Notify,
    stopping: CancellationToken,
}

impl Schedules {
    pub(crate) fn new(
        paths: &Paths,
        session: &SessionParts,
        (workflows, runs): (WorkflowStarter, RunControl),
        config: Config,
        hooks: Hooks,
        notices: Notices,
    ) -> Self {
        let store = session.sessions.store().clone();
        let folder = paths.data.join("schedule-env");
        let envs = Arc::new(Envs::new(folder, DefaultEnv::of_daemon()));
        Self(Arc::new(Shared {
            validator: Validator {
                workflows: workflows.clone(),
                config: config.clone(),
            },
            launcher: Launcher {
                store: store.clone(),
                creator: session.creator.clone(),
                inbox: session.inbox.clone(),
                control: session.control.clone(),
                workflows,
                runs,
                config: config.clone(),
                envs: envs.clone(),
            },
            notifier: Notifier {
                store: store.clone(),
                config,
                hooks,
                notices,
                home: paths.home.clone(),
                envs: envs.clone(),
            },
            store,
            envs,
            edit_lock: Mutex::default(),
            changed: Notify::new(),
            stopping: CancellationToken::new(),
        }))
    }

    pub(crate) async fn add(&self, params: ScheduleAdd) -> Result<Schedule, ApiError> {
        let _editing = self.0.edit_lock.lock().await;
        let key = params.idempotency_key.clone();
        let carry_out = |receipt| self.add_once(params, receipt);
        let id = self
            .0
            .store
            .once(ScheduleAdd::NAME, key.as_deref(), carry_out)
            .await?;
        self.get(&id).await
    }

    async fn add_once(
        &self,
        mut params: ScheduleAdd,
        receipt: Receipt,
    ) -> Result<ScheduleId, ApiError> {
        let env = params.env.take();
        let mut schedule = validate::new_schedule(params).await?;
        let id = schedule.schedule_id.clone();
        if let Some(env) = env {
            self.0.envs.give(&id, env)?;
        }
        self.0.validator.check_work(&schedule).await?;
        self.0.validator.redact_work(&mut schedule).await?;
        self.check_room_for(&schedule).await?;
        self.fill_in_budgets(&mut schedule).await?;
        schedule.next_at = Some(validate::first_time(&schedule)?);

        self.0.envs.save(&id).await?;
        let receipt = receipt.statement(&(&id).into(), &id)?;
        self.save(&schedule, receipt).await?;
        Ok(id)
    }

    pub(crate) async fn list(&self) -> Result<Vec<Schedule>, ApiError> {
        let mut schedules = Vec::new();
        for schedule in self.0.store.schedules().await? {
            schedules.push(progress::with_progress(&self.0.store, schedule).await?);
        }
        Ok(schedules)
    }

    pub(crate) async fn get(&self, id: &ScheduleId) -> Result<Schedule, ApiError> {
        progress::with_progress(&self.0.store, self.find(id).await?).await
    }

    pub(crate) async fn pause(&self, id: &ScheduleId) -> Result<Schedule, ApiError> {
        let _editing = self.0.edit_lock.lock().await;
        let mut schedule = self.find(id).await?;
        check_unfinished(&schedule)?;
        schedule.status = ScheduleStatus::Paused;
        schedule.next_at = None;
        self.save(&schedule, None).await?;
        progress::with_progress(&self.0.store, schedule).await
    }

    /// Makes a schedule active again. The request may also raise the schedule's budget.
    pub(crate) async fn resume(&self, params: ScheduleResume) -> Result<Schedule, ApiError> {
        let _editing = self.0.edit_lock.lock().await;
        validate::check_cost("maxCost", params.max_cost)?;
        validate::check_cost("totalCost", params.total_cost)?;
        let mut schedule = self.find(&params.schedule_id).await?;
        // The work of a schedule's last time may still need a new budget.
        let busy_reason = progress::busy_reason(&self.0.store, &schedule).await?;
        if busy_reason.is_none() {
            check_unfinished(&schedule)?;
        }
        schedule.max_cost = params.max_cost.or(schedule.max_cost);
        schedule.total_cost = params.total_cost.or(schedule.total_cost);
        self.fill_in_budgets(&mut schedule).await?;
        self.check_budget(&schedule).await?;

        if schedule.status == ScheduleStatus::Paused {
            let next = Timetable::of(&schedule)?.next_after(Time::now());
            // A schedule with a single time still fires if that time passed during the pause.
            schedule.next_at = schedule.at.or(next);
            schedule.status = ScheduleStatus::Active;
            schedule.reason = None;
        }
        self.save_env(&schedule.schedule_id, params.env).await?;
        self.0.launcher.extend_budget(&mut schedule).await?;
        self.save(&schedule, None).await?;
        progress::with_progress(&self.0.store, schedule).await
    }

    pub(crate) async fn remove(&self, id: &ScheduleId) -> Result<(), ApiError> {
        let _editing = self.0.edit_lock.lock().await;
        let id = self.find(id).await?.schedule_id;
        self.0.store.write(Statement::remove_schedule(&id)).await?;
        self.0.envs.release(&id).await;
        self.0.changed.notify_one();
        Ok(())
    }

    /// Fires a schedule now, and leaves its regular times as they are.
    pub(crate) async fn run(&self, params: ScheduleRun) -> Result<Schedule, ApiError> {
        let _editing = self.0.edit_lock.lock().await;
        let store = &self.0.store;
        let mut schedule = self.find(&params.schedule_id).await?;
        // An earlier firing may have been recorded just before a crash, and not started.
        self.start_pending_firing(&mut schedule).await?;

        let id = schedule.schedule_id.clone();
        let scope = format!("{} {id}", ScheduleRun::NAME);
        let key = params.idempotency_key.as_deref();
        let carry_out = |receipt| self.fire_now(&mut schedule, params.env, receipt);
        store.once(&scope, key, carry_out).await?;
        self.start_pending_firing(&mut schedule).await?;
        progress::with_progress(store, schedule).await
    }

    /// Records a firing that the user asked for. The caller starts its work.
    async fn fire_now(
        &self,
        schedule: &mut Schedule,
        env: Option<Env>,
        receipt: Receipt,
    ) -> Result<(), ApiError> {
        if let Some(reason) = progress::busy_reason(&self.0.store, schedule).await? {
            return Err(ApiError::conflict(reason));
        }
        self.check_budget(schedule).await?;
        let id = schedule.schedule_id.clone();
        self.save_env(&id, env).await?;
        history::add_firing(schedule, None);
        self.save(schedule, receipt.statement(&(&id).into(), &())?)
            .await
    }

    /// Checks that a new schedule's name is free, and that the limit allows another schedule.
    async fn check_room_for(&self, schedule: &Schedule) -> Result<(), ApiError> {
        let others = self.0.store.schedules().await?;
        if others.len() >= MAX_SCHEDULES {
            return Err(ApiError::conflict(format!(
                "there are {MAX_SCHEDULES} schedules, which is the limit; remove one"
            )));
        }
        if let Some(name) = &schedule.name
            && others.iter().any(|other| other.name == schedule.name)
        {
            return Err(ApiError::conflict(format!(
                "a schedule is named {name} already; remove it, or give another name"
            )));
        }
        Ok(())
    }

    async fn fill_in_budgets(&self, schedule: &mut Schedule) -> Result<(), ApiError> {
        let config = self.0.validator.config.project(&schedule.cwd).await;
        progress::fill_in_budgets(&self.0.store, schedule, &config.settings.budget).await
    }

    /// Fails if the schedule has spent its whole budget.
    async fn check_budget(&self, schedule: &Schedule) -> Result<(), ApiError> {
        let allowance = progress::allowance(&self.0.store, schedule).await?;
        allowance.into_limit()?;
        Ok(())
    }

    /// Stores a schedule, in one transaction with the receipt of the request that changed it.
    async fn save(&self, schedule: &Schedule, receipt: Option<Statement>) -> Result<(), ApiError> {
        let mut statements = vec![Statement::save_schedule(schedule)?];
        statements.extend(receipt);
        self.0.store.write(statements).await?;
        self.0.changed.notify_one();
        Ok(())
    }

    /// Writes a schedule's environment to disk. `new_env`, if given, replaces the current one.
    async fn save_env(&self, id: &ScheduleId, new_env: Option<Env>) -> Result<(), ApiError> {
        if let Some(env) = new_env {
            self.0.envs.give(id, env)?;
        }
        self.0.envs.save(id).await
    }

    /// Finds a schedule by its name, or else by a prefix of its id.
    async fn find(&self, name_or_id: &ScheduleId) -> Result<Schedule, ApiError> {
        let given = name_or_id.as_str();
        let mut schedules = self.0.store.schedules().await?;
        let named = schedules
            .iter()
            .position(|schedule| schedule.name.as_deref() == Some(given));
        if let Some(index) = named {
            return Ok(schedules.swap_remove(index));
        }

        schedules.retain(|schedule| {
            !given.is_empty() && schedule.schedule_id.as_str().starts_with(given)
        });
        only_match("schedule", given, schedules)?.ok_or_else(|| {
            ApiError::not_found(format!(
                "there is no schedule {:?}; `agentctl schedule list` shows them",
                head(given, 64)
            ))
        })
    }
}

fn check_unfinished(schedule: &Schedule) -> Result<(), ApiError> {
    if schedule.status == ScheduleStatus::Done {
        return Err(ApiError::conflict(
            "this schedule has no time left to fire at; `agentctl schedule run` fires it",
        ));
    }
    Ok(())
}

/// Returns the name, or else the short id, by which messages and commands refer to a schedule.
fn label(schedule: &Schedule) -> &str {
    match &schedule.name {
        Some(name) => name,
        None => head(schedule.schedule_id.as_str(), 8),
    }
}
