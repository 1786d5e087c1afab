//! What a schedule starts: checking it, starting it, and how it stands.

use agentd_protocol::id::SessionId;
use agentd_protocol::run::OnAsk;
use agentd_protocol::schedule::{Firing, Schedule};
use agentd_protocol::session::{SessionCreated, SessionStatus};
use agentd_protocol::turn::{SessionPrompt, TurnOptions};
use agentd_protocol::{Time, code};

use super::Schedules;
use crate::log::text::{head, headline};
use crate::log::{Fault, Profile};
use crate::policy;
use crate::routing::Router;
use crate::session::{Seed, folder};
use crate::store::Payer;

const LONGEST_PROMPT: usize = 64 << 10;

impl Schedules {
    /// Refuses now what could only fail later, with nobody there to see it.
    pub(super) async fn check_work(&self, schedule: &Schedule) -> Result<(), Fault> {
        let config = self.0.config.project(&schedule.cwd).await;
        config.usable()?;
        Router::check(schedule.model.as_deref(), &config.settings)?;
        policy::check_rules(&schedule.allow).map_err(Fault::invalid)?;
        if schedule.worktree && !config.project.is_git {
            return Err(Fault::invalid(format!("a worktree needs git, and {} has none", schedule.cwd.display())));
        }
        match schedule.prompt.as_deref().map(str::trim) {
            None | Some("") => Err(Fault::invalid("the prompt is empty")),
            Some(prompt) if prompt.len() > LONGEST_PROMPT => Err(Fault::new(
                code::TOO_LARGE,
                "a schedule's prompt is limited to 64 KiB; save it in a file, and name that",
            )),
            Some(_) => Ok(()),
        }
    }

    /// Safe to call again for the same firing.
    pub(super) async fn start_work(&self, schedule: &Schedule, firing: &mut Firing) -> Result<(), Fault> {
        let (Some(id), Some(prompt)) = (&firing.session_id, &schedule.prompt) else {
            return Err(Fault::failed("this schedule names no work that this release knows; upgrade agentd"));
        };
        let cwd = folder(&schedule.cwd).await?;
        let config = self.0.config.project(&cwd).await;
        config.usable()?;
        let options = TurnOptions::new().max_cost(self.allowance(schedule).await?);
        let options = options.max_steps(schedule.max_steps.unwrap_or(config.settings.tasks.max_steps.get()));
        let created = SessionCreated::new(cwd, schedule.permission_mode.unwrap_or(config.settings.permissions.mode))
            .model(schedule.model.clone())
            .effort(schedule.effort)
            .local_only(schedule.local_only)
            .title(format!("Scheduled: {}", headline(schedule.name.as_ref().unwrap_or(prompt), 60)));
        let profile = (schedule.on_ask == OnAsk::Deny).then(|| Profile { unattended: true, ..Profile::default() });
        let seed = Seed { profile, worktree: schedule.worktree, ..Seed::new(id.clone()) };
        self.0.sessions.found(created, seed, Vec::new()).await?;
        let prompt = SessionPrompt::new(id, prompt).allow(schedule.allow.clone()).options(options);
        let env = self.0.envs.given(&schedule.schedule_id).await;
        self.0.sessions.prompt(prompt.env(env).idempotency_key("schedule".to_owned())).await.map(drop)
    }

    /// A conflict while the work that it started last is under way.
    pub(super) async fn check_rest(&self, schedule: &Schedule) -> Result<(), Fault> {
        match latest_session(schedule) {
            Some(id) if self.store().tree_has_work(id).await? => Err(Fault::conflict(format!(
                "its last session is still at work; `agentctl attach {}` shows on what",
                head(id.as_str(), 8)
            ))),
            _ => Ok(()),
        }
    }

    /// The dollars that the next firing may spend. A conflict when none are left.
    pub(super) async fn allowance(&self, schedule: &Schedule) -> Result<Option<f64>, Fault> {
        let Some(total) = schedule.total_cost else { return Ok(schedule.max_cost) };
        let spent = self.spent(schedule).await?;
        if spent >= total {
            return Err(Fault::conflict(format!(
                "it has spent ${spent:.2} of its budget of ${total:.2}; `agentctl schedule resume {} --total-cost \
                 DOLLARS` raises that",
                schedule.name.as_deref().unwrap_or(head(schedule.schedule_id.as_str(), 8))
            )));
        }
        Ok(Some(schedule.max_cost.unwrap_or(total).min(total - spent)))
    }

    /// What all its work has cost, from a schedule as it is stored.
    pub(super) async fn spent(&self, schedule: &Schedule) -> Result<f64, Fault> {
        let Some(id) = latest_session(schedule) else { return Ok(schedule.spent) };
        Ok(schedule.spent + self.store().spent(Payer::Tree(id), Time::default()).await?.1)
    }

    /// A stored schedule as clients see it.
    pub(super) async fn with_progress(&self, mut schedule: Schedule) -> Result<Schedule, Fault> {
        schedule.spent = self.spent(&schedule).await?;
        if let Some(id) = latest_session(&schedule) {
            let session = self.store().sessions_by_prefix(id.as_str()).await?.pop();
            schedule.latest_status = session.and_then(|session| match session.status {
                SessionStatus::Idle => session.last_turn.map(|status| status.to_string()),
                status => Some(status.to_string()),
            });
        }
        Ok(schedule)
    }
}

fn latest_session(schedule: &Schedule) -> Option<&SessionId> {
    schedule.latest.as_ref()?.session_id.as_ref()
}
