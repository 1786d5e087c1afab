//! Tells clients the outcome of each firing, and runs the Notification hooks and posts a notice when
//! a schedule needs the user's attention.

use std::path::PathBuf;
use std::sync::Arc;

use agentd_config::Config;
use agentd_protocol::id::{ScheduleId, SessionId};
use agentd_protocol::schedule::{FiringOutcome, Schedule, ScheduleFired, ScheduleStatus};
use agentd_protocol::{Event, Time};
use agentd_store::Store;

use super::label;
use crate::extensions::hooks::{HookInput, HookScope, Hooks, SessionFacts};
use crate::notices::{About, Audience, News, Notice, Notices};
use crate::session::{Envs, folder};

/// Announces firings.
pub(super) struct Notifier {
    pub(super) store: Store,
    pub(super) config: Config,
    pub(super) hooks: Hooks,
    pub(super) notices: Notices,
    /// The user's home folder, in which hooks run if the schedule's own folder is missing.
    pub(super) home: PathBuf,
    pub(super) envs: Arc<Envs<ScheduleId>>,
}

impl Notifier {
    /// Announces the newest firing of `schedule`. Call this after its outcome has been saved.
    pub(super) async fn announce(&self, schedule: &Schedule) {
        let firing = &schedule.firings[0];
        let fired = ScheduleFired::new(
            schedule.schedule_id.clone(),
            schedule.status,
            firing.clone(),
        )
        .name(schedule.name.clone());
        self.store.send_bulletin(Event::new(fired, Time::now()));

        // A user who fires a schedule by hand sees the outcome in the response.
        if firing.due_at.is_none() {
            return;
        }
        let Some(reason) = &firing.reason else {
            return;
        };
        let (news, kind, problem) = match (schedule.status, firing.outcome) {
            (ScheduleStatus::Paused, _) => (News::NeedsUser, "schedule_paused", "is paused"),
            (_, FiringOutcome::Failed) => (
                News::CouldNotStart,
                "schedule_failed",
                "could not start its work",
            ),
            _ => return,
        };
        let about = About::Schedule(schedule.schedule_id.clone());
        let notice = Notice::new(&about, &schedule.cwd, &news);
        self.notices.post(notice, Audience::Away);

        let message = format!("agentd: schedule {} {problem}: {reason}", label(schedule));
        self.spawn_hooks(schedule, kind, message).await;
    }

    /// Runs the Notification hooks in the background, so that a slow hook delays no firing.
    async fn spawn_hooks(&self, schedule: &Schedule, kind: &'static str, message: String) {
        let env = self.envs.of(&schedule.schedule_id).await;
        // A hook's input needs a session's id, and no session was started.
        let session_id = SessionId::from(schedule.schedule_id.as_str());
        let cwd = schedule.cwd.clone();
        let home = self.home.clone();
        let config = self.config.clone();
        let hooks = self.hooks.clone();

        tokio::spawn(async move {
            // A missing folder may be the very problem that is being reported.
            let cwd = folder(&cwd).await.unwrap_or(home);
            let config = config.project(&cwd).await;
            let scope = HookScope {
                session: SessionFacts::default(),
                worktree: None,
                config: &config,
                session_id: &session_id,
                cwd: &cwd,
                env: &env,
                secrets: Vec::new(),
                mode: config.settings.permissions.mode,
            };
            let input = HookInput::Notification {
                kind,
                message: &message,
            };
            hooks.run(&scope, input, drop).await;
        });
    }
}
