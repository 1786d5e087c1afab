//! Starts the work of a firing: a session for a prompt, or a run for a workflow.

use std::sync::Arc;

use agentd_config::Config;
use agentd_core::{ApiError, Profile};
use agentd_protocol::id::ScheduleId;
use agentd_protocol::run::{OnAsk, RunResume};
use agentd_protocol::schedule::{Firing, Schedule};
use agentd_protocol::session::SessionCreated;
use agentd_protocol::turn::{SessionPrompt, TurnOptions};
use agentd_protocol::workflow::WorkflowRun;
use agentd_store::Store;
use agentd_text::headline;

use super::progress::{self, Work};
use super::validate::check_trust;
use crate::session::{Control, Creator, Envs, Inbox, SessionSetup, folder};
use crate::tasks::{RunControl, WorkflowStarter};

/// Starts and resumes the work of schedules.
pub(super) struct Launcher {
    pub(super) store: Store,
    pub(super) creator: Creator,
    pub(super) inbox: Inbox,
    pub(super) control: Control,
    pub(super) workflows: WorkflowStarter,
    pub(super) runs: RunControl,
    pub(super) config: Config,
    pub(super) envs: Arc<Envs<ScheduleId>>,
}

impl Launcher {
    /// Starts the work of `firing`, and notes the work's cost limit and run in `firing`. A second
    /// call for the same firing starts nothing new.
    pub(super) async fn start(
        &self,
        schedule: &Schedule,
        firing: &mut Firing,
    ) -> Result<(), ApiError> {
        let env = self.envs.given(&schedule.schedule_id).await;
        let allowance = progress::allowance(&self.store, schedule).await?;
        let max_cost = allowance.into_limit()?;
        firing.max_cost = max_cost;

        if let (Some(session_id), Some(text)) = (&firing.session_id, &schedule.prompt) {
            // A session has a status only after it has received its prompt.
            let status = Work::Session(session_id).status(&self.store).await?;
            if status.is_some() {
                return Ok(());
            }
            let prompt = SessionPrompt::new(session_id, text).env(env);
            return self.start_session(schedule, prompt, max_cost).await;
        }

        let workflow = schedule.workflow.clone().unwrap_or_default();
        let key = format!("schedule {} {}", schedule.schedule_id, firing.number);
        let request = WorkflowRun::new(&schedule.cwd, workflow)
            .inputs(schedule.inputs.clone())
            .with_options(schedule.options.clone())
            .max_cost(max_cost)
            // Nobody is there to act on what a trial would find.
            .skip_trial(true)
            .env(env)
            .idempotency_key(key);
        firing.run_id = Some(self.workflows.start(request).await?.run_id);
        Ok(())
    }

    /// Creates the session that `prompt` names, and sends it the prompt.
    async fn start_session(
        &self,
        schedule: &Schedule,
        prompt: SessionPrompt,
        max_cost: Option<f64>,
    ) -> Result<(), ApiError> {
        // The folder, its trust and its settings may have changed since the schedule was added.
        let cwd = folder(&schedule.cwd).await?;
        let config = self.config.project(&cwd).await;
        check_trust(schedule, &config)?;
        config.usable()?;

        let settings = &config.settings;
        let options = &schedule.options;
        let mode = options.permission_mode.unwrap_or(settings.permissions.mode);
        let subject = schedule.name.as_ref().unwrap_or(&prompt.text);
        let created = SessionCreated::new(cwd, mode)
            .model(options.model.clone())
            .effort(options.effort)
            .local_only(options.local_only)
            .title(format!("Scheduled: {}", headline(subject, 60)));
        let mut setup = SessionSetup::new(prompt.session_id.clone());
        setup.in_worktree = schedule.worktree;
        if options.on_ask == OnAsk::Deny {
            setup.profile = Some(Profile {
                unattended: true,
                ..Profile::default()
            });
        }
        self.creator.create(created, setup).await?;

        // Nobody watches this turn, so it always has a limit on its steps.
        let max_steps = schedule.max_steps.unwrap_or(settings.tasks.max_steps.get());
        let prompt = prompt
            .allow(options.allow.clone())
            .options(
                TurnOptions::new()
                    .max_cost(max_cost)
                    .max_steps(max_steps)
                    .schedule_id(schedule.schedule_id.clone())
                    .no_validate(options.no_validate),
            )
            .idempotency_key("schedule".to_owned());
        self.inbox.prompt(prompt).await?;
        Ok(())
    }

    /// Resumes the schedule's latest work if it is paused, with a further allowance if it has
    /// reached its cost limit. The caller saves `schedule`, which records the new limit.
    pub(super) async fn extend_budget(&self, schedule: &mut Schedule) -> Result<(), ApiError> {
        let allowance = progress::allowance(&self.store, schedule).await?;
        let Some(extra) = allowance.into_limit()? else {
            return Ok(());
        };
        let Some(work) = Work::latest(schedule) else {
            return Ok(());
        };

        let spent = work.spent(&self.store).await?.of_budget();
        let old_limit = schedule.latest.as_ref().and_then(|firing| firing.max_cost);
        let reached_limit = old_limit.is_some_and(|limit| spent >= limit);
        if !work.is_in_progress(&self.store).await? {
            return Ok(());
        }

        let new_limit = reached_limit.then_some(spent + extra);
        let env = self.envs.given(&schedule.schedule_id).await;
        match work {
            Work::Session(id) => {
                self.control.resume(id, new_limit, env).await?;
            }
            // The user may have paused the run.
            Work::Run(_) if !reached_limit => {}
            Work::Run(id) => {
                let request = RunResume::new()
                    .run_id(id.clone())
                    .max_cost(new_limit)
                    .env(env);
                self.runs.resume(request).await?;
            }
        }
        if let Some(firing) = &mut schedule.latest {
            firing.max_cost = new_limit.or(old_limit);
        }
        Ok(())
    }
}
