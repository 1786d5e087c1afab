//! Gets the user's attention when a turn pauses, needs an approval or ends. The Notification hooks
//! run, a notice is posted, and a subagent's news also reaches the clients that follow its
//! ancestors.

use agentd_core::{End, Purpose, State, outage};
use agentd_protocol::id::CallId;
use agentd_protocol::outage::{Outage, OutageCause};
use agentd_protocol::session::Warning;
use agentd_protocol::turn::{FailureCode, PauseReason, TurnPaused, TurnStatus};
use agentd_store::StoreError;
use agentd_text::headline;

use super::StepResult;
use crate::extensions::hooks::{HookEvent, HookInput, Hooks};
use crate::notices::{About, Audience, Lapse, News, Notice, Notices};
use crate::routing::ChoiceError;
use crate::session::{Sessions, kept_work, tree};
use crate::tools::Scope;

/// How much of a session's title a notification shows.
const MAX_TITLE_BYTES: usize = 100;

/// Pauses turns and notifies the user. Cheap to clone.
#[derive(Clone)]
pub(in crate::session) struct Notifier {
    pub(in crate::session) sessions: Sessions,
    pub(in crate::session) hooks: Hooks,
    pub(in crate::session) notices: Notices,
}

impl Notifier {
    /// Pauses the turn, and tells the user once the pause is on disk.
    pub(super) async fn pause(&self, scope: &Scope, paused: TurnPaused) -> Result<(), StoreError> {
        let until = paused.until.map(tracing::field::display);
        tracing::debug!(reason = %paused.reason, until, "pausing");
        // Git would meet the same fault as the turn, if that is on this machine.
        let outage = paused.outage.as_ref();
        if outage.is_none_or(|outage| !outage.cause.is_local()) {
            kept_work::keep(scope).await;
        }
        scope.append(paused).wait().await?;
        self.announce_pause(scope).await;
        Ok(())
    }

    /// Tells the user that the turn is paused, if it is and that is news.
    pub(super) async fn announce_pause(&self, scope: &Scope) {
        let seq = scope.journal.read(|state| state.seq);
        let Some(paused) = scope.journal.read(pause_to_announce) else {
            return;
        };
        let message = format!("agentd paused: {}", paused.message);
        let parent = scope.journal.read(|state| state.parent.clone());
        let name = scope.journal.read(|state| state.name.clone());
        let warning = Warning::new(format!("Subagent {}: {message}", name.unwrap_or_default()));
        tree::announce_to_ancestors(&self.sessions, parent, warning.into()).await;
        // A run tells of an outage once, for all its sessions.
        let is_in_run = scope.journal.read(|state| state.profile.run.is_some());
        if paused.outage.is_none() || !is_in_run {
            self.run_hooks(scope, "paused", message);
            let id = scope.session_id.clone();
            let (news, lapse) = match &paused.outage {
                Some(outage) => (News::Outage(outage.cause), Lapse::Recovered(id, seq)),
                None => (News::Paused(paused.reason), Lapse::Resumed(id, seq)),
            };
            self.post(scope, &news, lapse).await;
        }
    }

    /// Stops a turn that has no model to call. A missing key only pauses the turn, because a client
    /// can resume it with the key. A run had a model when it began, so if none is found now, a local
    /// server is down. Any other cause fails the turn.
    pub(super) async fn stop_without_model(&self, scope: &Scope, error: ChoiceError) -> StepResult {
        let is_in_run = scope.journal.read(|state| state.profile.run.is_some());
        let paused = match error {
            ChoiceError::MissingKey(why) => TurnPaused::new(PauseReason::MissingKey, why),
            ChoiceError::NoModel(why) if is_in_run => {
                scope.pause_for(Outage::new(OutageCause::Unreachable, why))
            }
            _ => return Ok(Some(End::Failed(FailureCode::Settings, error.to_string()))),
        };
        self.pause(scope, paused).await?;
        Ok(None)
    }

    /// Tells the user of the approvals that these calls wait for.
    pub(super) async fn announce_approvals(&self, scope: &Scope, calls: &[CallId]) {
        let parent = scope.journal.read(|state| state.parent.clone());
        let requests: Vec<_> = scope.journal.read(|state| {
            let pending = state.turn.iter().flat_map(|turn| turn.pending_approvals());
            let of_calls = pending.filter(|request| calls.contains(&request.call_id));
            of_calls.cloned().collect()
        });
        for request in requests {
            tracing::debug!(approval = %request.approval_id, "waiting for an approval");
            let message = format!("agentd needs you: {}", request.title);
            self.run_hooks(scope, "permission_prompt", message);
            let answered = Lapse::Answered(request.approval_id.clone());
            self.post(scope, &News::Asks(&request), answered).await;
            let event = request.agent_id(scope.session_id.clone()).into();
            tree::announce_to_ancestors(&self.sessions, parent.clone(), event).await;
        }
    }

    /// Tells the user that a turn has ended, unless the user cancelled it or a subagent ran it.
    pub(super) async fn announce_end(&self, scope: &Scope, purpose: &Purpose, status: TurnStatus) {
        let is_subagent = scope.journal.read(|state| state.agent.is_some());
        if status == TurnStatus::Cancelled || is_subagent {
            return;
        }
        let title = scope
            .journal
            .read(|state| headline(&state.title, MAX_TITLE_BYTES));
        self.run_hooks(scope, "idle_prompt", format!("agentd {status}: {title}"));

        // A run tells of its own end, and a single call or a compaction is no work to wait for.
        let is_in_run = scope.journal.read(|state| state.profile.run.is_some());
        if *purpose == Purpose::Converse && !is_in_run {
            let seq = scope.journal.read(|state| state.seq);
            let next_turn = Lapse::NextTurn(scope.session_id.clone(), seq);
            self.post(scope, &News::TurnEnded(status), next_turn).await;
        }
    }

    /// Posts a notice in the name of the work that the user started: a run, or the session at the
    /// top of this one's tree.
    async fn post(&self, scope: &Scope, news: &News<'_>, lapse: Lapse) {
        if !self.notices.are_on() {
            return;
        }
        let mut root = None;
        if scope.journal.read(|state| state.parent.is_some()) {
            root = tree::open_root(&self.sessions, &scope.session_id)
                .await
                .ok();
        }
        let journal = root.as_ref().map_or(&scope.journal, |root| &root.journal);
        let id = root.as_ref().map_or(&scope.session_id, |root| &root.id);
        let (about, audience) = journal.read(|state| match &state.profile.run {
            Some(run) => (About::Run(run.as_str().into()), Audience::Away),
            None if state.turn_attended => (
                About::Session(id.clone()),
                Audience::Attending(state.turn_began),
            ),
            None => (About::Session(id.clone()), Audience::Away),
        });

        let mut notice = Notice::new(&about, &scope.config.project.main_root, news);
        // With nobody there, the next turn is no sign that anyone has seen this one's end.
        if !matches!((news, audience), (News::TurnEnded(_), Audience::Away)) {
            notice = notice.unless(lapse);
        }
        self.notices.post(notice, audience);
    }

    /// Runs the Notification hooks in the background, so that they do not hold up the session.
    fn run_hooks(&self, scope: &Scope, kind: &'static str, message: String) {
        if !self.hooks.any(&scope.config, HookEvent::Notification) && scope.own_hooks.is_empty() {
            return;
        }
        let hooks = self.hooks.clone();
        let scope = scope.clone();
        tokio::spawn(async move {
            let message = &message;
            let input = HookInput::Notification { kind, message };
            scope.hook(&hooks, input).await
        });
    }
}

/// The turn's pause, unless it only prolongs the wait for an outage.
fn pause_to_announce(state: &State) -> Option<TurnPaused> {
    let is_repeat = outage::current(state).is_some_and(|wait| wait.pauses > 1);
    let paused = state.turn.as_ref()?.paused.as_ref()?;
    (!is_repeat).then(|| paused.clone())
}
