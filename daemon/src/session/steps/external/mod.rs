//! The step in which another vendor's agent works in place of a model.
//!
//! The agent's process lasts for one prompt. It loads its earlier session, is told what is new in
//! the conversation, and works until it has an answer. The turn then goes on as after any reply,
//! with its hooks and its checks.

mod briefing;
mod prompt;
mod recorder;

use std::time::Duration;

use agentd_core::external::{ExternalReply, cut_short};
use agentd_core::{End, Entry, State, brief, outage};
use agentd_protocol::Time;
use agentd_protocol::external::agent_in;
use agentd_protocol::id::MessageId;
use agentd_protocol::message::{
    AssistantMessage, ModelRetrying, ModelSelected, NoticeKind, NoticeQueued, StopReason, Usage,
};
use agentd_protocol::outage::{Outage, OutageCause};
use agentd_protocol::session::PermissionMode;
use agentd_protocol::turn::{FailureCode, PauseReason, TurnPaused};
use agentd_store::StoreError;
use tokio_util::sync::CancellationToken;

use self::prompt::{Prompt, Stop};
use self::recorder::{Recorder, reply_entry};
use super::{StepResult, Steps};
use crate::external_agents::{ExternalAgent, Failure};
use crate::session::Session;
use crate::tools::external::AgentProcess;
use crate::tools::{Scope, as_agents_work, may_write};

/// The first pause of an outage whose end is unknown. Each further one is twice as long, up to the
/// longest, since each try starts the agent.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

impl Steps {
    /// Has the agent `model` do the turn's next prompt. This watches for a cancel itself.
    pub(super) async fn run_external_agent(
        &self,
        session: &Session,
        scope: &Scope,
        model: &str,
        cancel: &CancellationToken,
    ) -> StepResult {
        let refuse = |why: String| Ok(Some(End::Failed(FailureCode::Settings, why)));
        let name = agent_in(model).unwrap_or(model);
        let agent = match ExternalAgent::find(name, &scope.config.settings) {
            Ok(agent) => agent,
            Err(error) => return refuse(error.to_string()),
        };
        let root = &scope.config.project.root;
        let checkout = scope.policy.view().seen(root);
        let program = match agent
            .locate(&scope.exec, &scope.env, &[&checkout, root])
            .await
        {
            Ok(program) => program,
            Err(error) => return refuse(error.to_string()),
        };
        let only_reads = match must_only_read(&agent, scope) {
            Ok(only_reads) => only_reads,
            Err(why) => return refuse(why),
        };

        let selected = scope.journal.read(|it| it.conversation.selected.clone());
        if selected.is_none_or(|selected| selected.model != model) {
            scope.append(ModelSelected::new(
                model,
                "an external agent does the work",
                0_u32,
            ));
        }
        if self
            .model_caller
            .budgets
            .pause_if_spent_by(scope, &agent)
            .await?
        {
            return Ok(None);
        }
        // No agent works on a prompt that a crash could lose.
        scope.journal.sync().await?;

        let work = |scope: Scope| async move {
            match AgentProcess::start(&agent, program, only_reads, &scope).await {
                Ok(started) => {
                    self.supervise(session, &scope, &agent, started, cancel)
                        .await
                }
                Err(error) => refuse(format!("The agent {name} cannot start: {error:#}")),
            }
        };
        match as_agents_work(&self.checkpoints, scope, work).await {
            Ok(result) => result,
            Err(error) => {
                let why = format!("Nothing ran, because no checkpoint could be saved: {error:#}");
                Ok(Some(End::Failed(FailureCode::Internal, why)))
            }
        }
    }

    /// Runs a started agent until its prompt ends in any way, and records that end.
    async fn supervise(
        &self,
        session: &Session,
        scope: &Scope,
        agent: &ExternalAgent,
        (mut process, mut connection): (AgentProcess, crate::external_agents::Connection),
        cancel: &CancellationToken,
    ) -> StepResult {
        *session.agent_output.lock() = Some(process.output.clone());
        let mut recorder = Recorder::new(scope, agent);
        let mut prompt = Prompt {
            steps: self,
            session,
            scope,
            agent,
            process: &process,
            connection: &mut connection,
            recorder: &mut recorder,
        };
        let result = tokio::select! {
            biased;
            () = cancel.cancelled() => Err(Stop::ForNextStep),
            result = Box::pin(prompt.run()) => result,
            failure = process.watch(scope) => Err(Stop::Failed(failure)),
        };
        // The daemon's own end has killed the agent, and the next daemon goes on with the turn.
        if scope.exec.is_closing() {
            std::future::pending::<()>().await;
        }
        // An agent that is not at work may still be saving its session or its login.
        let is_at_rest = |it: &Failure| !matches!(it, Failure::Junk(_) | Failure::Silent(_));
        if result.is_ok() || matches!(&result, Err(Stop::Failed(it)) if is_at_rest(it)) {
            connection.close().await;
        }
        let exit = process.stop(scope).await;
        *session.agent_output.lock() = None;

        let stop = match result {
            Ok(answer) => return recorder.record_answer(&answer).await,
            Err(stop) => stop,
        };
        recorder.record_cut(matches!(stop, Stop::Failed(Failure::Outage { .. })));
        let name = &agent.name;
        let mut why = match stop {
            Stop::ForNextStep => return Ok(None),
            Stop::Store(error) => return Err(error),
            Stop::Forbidden(reason) => {
                let why =
                    format!("The agent {name} was stopped, because it did not ask, and {reason}.");
                return Ok(Some(End::Failed(FailureCode::Tool, why)));
            }
            Stop::Failed(Failure::Outage {
                cause,
                message,
                resets_at,
            }) => {
                let mut outage = describe_outage(agent, cause, &message);
                if cause == OutageCause::Provider {
                    outage.message += &refused_hosts(agent, &process);
                }
                return self
                    .wait_out(scope, agent, outage, resets_at)
                    .await
                    .map(|()| None);
            }
            Stop::Failed(Failure::Ended) if let Some(exit) = exit => {
                format!("The agent {name} {} ({exit}).", Failure::Ended)
            }
            Stop::Failed(failure) => {
                format!(
                    "The agent {name} {}.",
                    failure.to_string().trim_end_matches('.')
                )
            }
        };
        why += &refused_hosts(agent, &process);
        why += &process.output.as_postscript();
        Ok(Some(End::Failed(FailureCode::Provider, why)))
    }

    /// Hands the work to the next fallback, or else pauses the turn.
    async fn wait_out(
        &self,
        scope: &Scope,
        agent: &ExternalAgent,
        outage: Outage,
        resets_at: Option<Time>,
    ) -> Result<(), StoreError> {
        let now = Time::now();
        let after =
            |delay: Duration| Time::from_unix_millis(now.unix_millis() + delay.as_millis() as i64);
        let pauses = scope
            .journal
            .read(|it| outage::current(it).map_or(0, |wait| wait.pauses));
        let backoff = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(pauses));
        let until = resets_at
            .unwrap_or(now)
            .max(after(backoff.min(LONGEST_PAUSE)));

        let model = agent.model();
        let retry_after = Duration::from_secs(scope.config.settings.routing.retry_after.into());
        self.model_caller
            .routing
            .mark_down(&model, until.max(after(retry_after)));
        if self
            .model_caller
            .models
            .chooser(scope)
            .stand_in(&model)
            .await
            .is_some()
        {
            let retrying = ModelRetrying::new(1_u32, 0_u64, outage.message);
            let mut entries = vec![Entry::in_turn(&scope.turn_id, retrying)];
            entries.extend(scope.journal.read(|state| hand_over(state, &model)));
            scope.journal.append(entries);
            return Ok(());
        }

        let is_attended = |state: &State| state.turn.as_ref().is_some_and(|it| it.options.attended);
        let paused = if outage.cause == OutageCause::Key && scope.journal.read(is_attended) {
            let message = format!("{} Then run `agentctl session resume`.", outage.message);
            TurnPaused::new(PauseReason::MissingKey, message)
        } else {
            let is_limit = outage.cause == OutageCause::Quota;
            let wait = u64::try_from(until.unix_millis() - now.unix_millis()).unwrap_or(0);
            let wait = Some(Duration::from_millis(wait));
            let mut paused = scope
                .journal
                .read(|it| outage::pause(it, outage, wait, now));
            if !is_limit {
                paused.reason = PauseReason::Outage;
            }
            paused
        };
        self.notifier.pause(scope, paused).await
    }
}

/// Performs [`agentd_core::Step::CloseExternalPrompt`].
pub(super) fn close_prompt(scope: &Scope) {
    _ = scope.journal.transact(|state| {
        let (Some(turn), external) = (&state.turn, state.external.clone()) else {
            return Err(());
        };
        let (model, session) = external.map(|it| (it.model, it.id)).unwrap_or_default();
        let usage = Usage::default().unreported(true);
        let message =
            AssistantMessage::new(turn.next_reply_id(), "", model, StopReason::Pause, usage);
        let reply = ExternalReply {
            session,
            ends_prompt: true,
            ..ExternalReply::default()
        };
        let mut entries = cut_short(turn);
        entries.push(reply_entry(scope, message, reply));
        Ok((entries.into(), ()))
    });
}

/// Whether the sandbox must enforce the mode or a step's list of tools, because the agent cannot be
/// relied on to ask. An attempt whose mode would let it change nothing is refused.
fn must_only_read(agent: &ExternalAgent, scope: &Scope) -> Result<bool, String> {
    if !scope.journal.read(may_write) {
        return Ok(true);
    }
    let mode = scope.policy.mode();
    let Some(why) = agent.cannot_write_in(mode) else {
        return Ok(mode == PermissionMode::Plan);
    };
    if scope.journal.read(|state| state.profile.run.is_some()) {
        return Err(why);
    }
    scope.warn_once(why);
    Ok(true)
}

fn describe_outage(agent: &ExternalAgent, cause: OutageCause, message: &str) -> Outage {
    let what = match cause {
        OutageCause::Key => format!("is not signed in: {}", agent.how_to_sign_in()),
        OutageCause::Quota => "has reached a usage limit".to_owned(),
        _ => "cannot reach its model".to_owned(),
    };
    let said = message.trim_end_matches('.');
    Outage::new(
        cause,
        format!("The agent {} {what}. It says: {said}.", agent.name),
    )
}

/// A sentence on the hosts that the sandbox has refused, or nothing.
fn refused_hosts(agent: &ExternalAgent, process: &AgentProcess) -> String {
    let hosts = process.refused_hosts().join(", ");
    if hosts.is_empty() {
        return String::new();
    }
    let name = &agent.name;
    format!(
        " The sandbox refused {hosts}; external_agents.{name}.hosts opens a host that it needs."
    )
}

/// The notice for whoever takes over from an agent that has already worked in this turn.
fn hand_over(state: &State, model: &str) -> Option<Entry> {
    state.external.as_ref().filter(|it| it.model == model)?;
    state.turn.as_ref().filter(|turn| turn.tally.steps > 0)?;
    let mut parts = vec!["Another agent began this work, and cannot go on. Finish it.".to_owned()];
    parts.extend(brief::standing(state));
    let notice = NoticeQueued::new(MessageId::generate(), NoticeKind::Brief, parts.join("\n\n"));
    Some(Entry::new(notice))
}
