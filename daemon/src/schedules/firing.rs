//! The background loop that fires each schedule when its time comes.
//!
//! A firing is committed together with the schedule's next time, before its work starts. Starting
//! the work is safe to repeat, so a crash at any point leaves the work started exactly once.

use std::time::Duration;

use agentd_core::ApiError;
use agentd_protocol::schedule::{FiringOutcome, Schedule, ScheduleStatus};
use agentd_protocol::{Time, code};

use super::progress::{self, Allowance};
use super::timetable::Timetable;
use super::{Schedules, alarm, history};

/// The wait after a failure of the database, such as a full disk.
const RETRY_DELAY: Duration = Duration::from_secs(5);

impl Schedules {
    /// Starts the firing loop, which runs until [`Self::stop`].
    pub(crate) fn start(&self) {
        let stopping = self.0.stopping.clone();
        tokio::spawn(stopping.run_until_cancelled_owned(self.clone().firing_loop()));
    }

    pub(crate) fn stop(&self) {
        self.0.stopping.cancel();
    }

    async fn firing_loop(self) {
        loop {
            if let Err(error) = self.fire_and_wait().await {
                tracing::error!(%error, "cannot fire the schedules");
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
    }

    /// Fires the schedules that are due, then waits for the next time or for a change.
    async fn fire_and_wait(&self) -> Result<(), ApiError> {
        let Some(next) = self.fire_all_due().await? else {
            self.0.changed.notified().await;
            return Ok(());
        };
        tokio::select! {
            waited = alarm::wait_until(next) => waited.map_err(ApiError::failed),
            () = self.0.changed.notified() => Ok(()),
        }
    }

    /// Fires the schedules that are due, and returns the next time at which any is due.
    async fn fire_all_due(&self) -> Result<Option<Time>, ApiError> {
        let _editing = self.0.edit_lock.lock().await;
        let mut schedules = self.0.store.schedules().await?;

        // A schedule that fails must not hold up the others.
        let mut last_error = None;
        for schedule in &mut schedules {
            if let Err(error) = self.fire_if_due(schedule).await {
                last_error = Some(error);
            }
        }
        if let Some(error) = last_error {
            return Err(error);
        }

        // An environment may hold keys, so it stays on disk only while its schedule can fire.
        schedules.retain(|schedule| schedule.status != ScheduleStatus::Done);
        self.0
            .envs
            .sweep(|id| schedules.iter().any(|schedule| schedule.schedule_id == *id))
            .await;

        let times = schedules.iter().filter_map(|schedule| schedule.next_at);
        Ok(times.min())
    }

    async fn fire_if_due(&self, schedule: &mut Schedule) -> Result<(), ApiError> {
        self.start_pending_firing(schedule).await?;
        let Some(due) = schedule.next_at else {
            return Ok(());
        };
        let now = Time::now();
        if due > now {
            return self.correct_next_time(schedule, due, now).await;
        }

        let fired_through = history::fired_through(schedule);
        match Timetable::of(schedule) {
            // The schedule's time zone is no longer on this machine.
            Err(error) => {
                history::add_firing(schedule, Some(due));
                history::abandon_firing(schedule, FiringOutcome::Failed, error.message.clone());
                history::pause(schedule, error.message);
            }
            // A due time before the latest firing was computed while the clock was far behind. The
            // clock is right again, and that time has been covered already.
            Ok(timetable) if schedule.cron.is_some() && (due..=now).contains(&fired_through) => {
                schedule.next_at = timetable.next_after(fired_through);
                return self.save(schedule, None).await;
            }
            Ok(timetable) => {
                // Counting from now makes one firing stand for all the times that were missed.
                schedule.next_at = timetable.next_after(now);
                if schedule.next_at.is_none() {
                    schedule.status = ScheduleStatus::Done;
                }
                self.add_due_firing(schedule, due).await?;
            }
        }
        self.save(schedule, None).await?;

        if history::pending_firing(schedule).is_none() {
            self.0.notifier.announce(schedule).await;
        }
        self.start_pending_firing(schedule).await
    }

    /// Brings the future time `due` forward if it was computed while the clock was far ahead.
    async fn correct_next_time(
        &self,
        schedule: &mut Schedule,
        due: Time,
        now: Time,
    ) -> Result<(), ApiError> {
        // A time zone that is missing now may be back by the time that the schedule is due.
        if let Ok(timetable) = Timetable::of(schedule)
            && let Some(next) = timetable.corrected(due, now)
        {
            schedule.next_at = Some(next);
            self.save(schedule, None).await?;
        }
        Ok(())
    }

    /// Adds the firing for the time `due`. The firing is skipped if the budget is spent, or if the
    /// previous firing's work is still running.
    async fn add_due_firing(&self, schedule: &mut Schedule, due: Time) -> Result<(), ApiError> {
        let busy_reason = progress::busy_reason(&self.0.store, schedule).await?;
        let allowance = progress::allowance(&self.0.store, schedule).await?;

        history::add_firing(schedule, Some(due));
        if let Allowance::Exhausted { reason } = allowance {
            history::abandon_firing(schedule, FiringOutcome::Skipped, reason.clone());
            history::pause(schedule, reason);
        } else if let Some(reason) = busy_reason {
            history::abandon_firing(schedule, FiringOutcome::Skipped, reason);
        }
        Ok(())
    }

    /// Starts the work of the newest firing, if that has not happened yet, and saves the outcome.
    pub(super) async fn start_pending_firing(
        &self,
        schedule: &mut Schedule,
    ) -> Result<(), ApiError> {
        let Some(mut firing) = history::pending_firing(schedule).cloned() else {
            return Ok(());
        };
        self.fill_in_budgets(schedule).await?;
        match self.0.launcher.start(schedule, &mut firing).await {
            Ok(()) => {
                // The previous work's cost joins the stored total before this work replaces it.
                let spent = progress::total_spent(&self.0.store, schedule).await?;
                schedule.spent = spent.dollars;
                schedule.unpriced_tokens = spent.unpriced_tokens;
                firing.outcome = FiringOutcome::Started;
                schedule.firings[0] = firing.clone();
                schedule.latest = Some(firing);
            }
            // The firing stays pending, so the loop tries it again.
            Err(error) if error.code == code::STORAGE => return Err(error),
            Err(error) => history::abandon_firing(schedule, FiringOutcome::Failed, error.message),
        }
        self.save(schedule, None).await?;

        self.0.notifier.announce(schedule).await;
        if schedule.status == ScheduleStatus::Done {
            self.0.envs.release(&schedule.schedule_id).await;
        }
        Ok(())
    }
}
