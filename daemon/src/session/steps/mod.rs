//! Performs the steps that `next_step` asks for. This file only hands each step to the part that
//! does it. The steps between the phases of a turn are in `phases`.

mod blocks;
mod budget;
mod call_model;
mod compact;
mod conclude;
mod deliver;
mod external;
mod finish;
mod models;
mod notify;
mod provider_outage;
mod spending;

use agentd_core::{End, OpenCall, Step, holds_call_as_text};
use agentd_protocol::id::{MessageId, TurnId};
use agentd_protocol::message::{Notice, NoticeKind};
use agentd_protocol::session::Warning;
use agentd_protocol::turn::{FailureCode, PauseReason, TurnPaused};
use agentd_store::StoreError;
use agentd_workspace::Checkpoints;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

pub(super) use self::budget::Budgets;
pub(super) use self::call_model::{ModelCaller, live_text, log_call, reply_entries};
pub(super) use self::compact::Compactor;
pub(super) use self::deliver::Deliverer;
pub(super) use self::finish::{Finisher, abort};
pub(super) use self::models::{Models, PreparedRequest};
pub(super) use self::notify::Notifier;
pub(super) use self::spending::record_spending;
use super::phases::{self, Analyzer};
use super::scope::Scopes;
use super::subagent::Reports;
use super::{Session, Worktrees, kept_work, outage};
use crate::extensions::hooks::Hooks;
use crate::tools::{Pipeline, Scope};

/// What most steps return: how the turn ends, or `None` to have `next_step` look again.
pub(super) type StepResult = Result<Option<End>, StoreError>;

/// The parts that perform steps.
pub(super) struct Steps {
    pub(super) scopes: Scopes,
    pub(super) worktrees: Worktrees,
    pub(super) deliverer: Deliverer,
    pub(super) analyzer: Analyzer,
    pub(super) model_caller: ModelCaller,
    pub(super) compactor: Compactor,
    pub(super) pipeline: Pipeline,
    pub(super) finisher: Finisher,
    pub(super) reports: Reports,
    pub(super) notifier: Notifier,
    pub(super) hooks: Hooks,
    pub(super) checkpoints: Checkpoints,
}

impl Steps {
    /// Performs one step of a turn, and finishes the turn if the step ends it.
    pub(super) async fn perform(
        &self,
        session: &Session,
        turn: &TurnId,
        step: Step,
        cancel: &CancellationToken,
    ) -> Result<(), StoreError> {
        let step = if kept_work::is_lost_before(session, &step).await {
            Step::PrepareWorktree
        } else {
            step
        };
        tracing::debug!(step = %name_of(&step), "step");
        let mut scope = self.scopes.build(session, turn).await;
        if let Some(outage) = outage::before_step(&scope, &step).await {
            return self.notifier.pause(&scope, scope.pause_for(outage)).await;
        }
        // The folder may have come back only after its settings were looked for.
        if outage::note_if_over(session, &step) {
            scope = self.scopes.build(session, turn).await;
        }
        let scope = &scope;
        let mut external_agent = None;
        if step == Step::CallModel {
            let choosing = self.model_caller.models.external_agent(scope).boxed();
            external_agent = cancel.run_until_cancelled(choosing).await.flatten();
        }
        let work = match step {
            // These steps run to their end, or watch for a cancel themselves.
            Step::RunTools(calls) => {
                self.run_tools(scope, calls, cancel).await?;
                *session.secrets_learned_at.lock() = scope.journal.read(seq_if_calls_are_done);
                return Ok(());
            }
            Step::Finish(end) => return self.finisher.finish(session, scope, end).await,
            Step::Report => return self.reports.report_to_parent(scope).await,
            Step::Pause => return self.pause_after_restarts(scope).await,
            Step::Nudge(kind, text) => {
                nudge(scope, kind, text);
                return Ok(());
            }
            Step::CallModel if let Some(agent) = external_agent => {
                let working = self.run_external_agent(session, scope, &agent, cancel);
                let end = working.boxed().await?;
                async { Ok(end) }.boxed()
            }
            Step::CloseExternalPrompt => {
                external::close_prompt(scope);
                return Ok(());
            }
            // The runner takes these two itself.
            Step::Wait(_) | Step::Begin(_) => return Ok(()),

            // A cancel drops these steps wherever they are.
            Step::PrepareWorktree => self.worktrees.prepare_for_turn(scope).boxed(),
            Step::Deliver => self.deliverer.deliver(scope).boxed(),
            Step::Analyze => self.analyzer.analyze(scope).boxed(),
            Step::CallModel => self.model_caller.call(scope).boxed(),
            Step::MakeRoom(reduction) => self.compactor.make_room(scope, reduction).boxed(),
            Step::SettlePlan => async { Ok(phases::settle_plan(scope)) }.boxed(),
            Step::Conclude => conclude::conclude(&self.hooks, &self.checkpoints, scope).boxed(),
            Step::Judge => phases::judge(&self.checkpoints, scope).boxed(),
            Step::WrapUp => {
                phases::wrap_up(&self.checkpoints, &self.analyzer.models, scope).boxed()
            }
        };
        let Some(result) = cancel.run_until_cancelled(work).await else {
            return Ok(());
        };
        let Some(end) = result? else {
            return Ok(());
        };
        // Git may have had no room, or the settings may have been out of reach.
        if let End::Failed(FailureCode::Internal | FailureCode::Settings, _) = end
            && scope.journal.read(agentd_core::outage::is_patient)
            && let Some(outage) = scope.surroundings.probe().await
        {
            return self.notifier.pause(scope, scope.pause_for(outage)).await;
        }
        self.finisher.finish(session, scope, end).await
    }

    /// Takes tool calls through the pipeline, and tells the user of those that wait for approval,
    /// and of an outage that they met.
    async fn run_tools(
        &self,
        scope: &Scope,
        calls: Vec<OpenCall>,
        cancel: &CancellationToken,
    ) -> Result<(), StoreError> {
        if scope.config.inert_hooks().next().is_some() {
            let message = "This project's hooks do not run, because it is not trusted as it is \
                           now: see `agentctl trust`.";
            scope.warn_once(message.to_owned());
        }
        let call_ids: Vec<_> = calls.iter().map(|open| open.call.id.clone()).collect();
        self.pipeline.advance(calls, scope, cancel).await?;
        self.notifier.announce_approvals(scope, &call_ids).await;
        self.notifier.announce_pause(scope).await;
        Ok(())
    }

    async fn pause_after_restarts(&self, scope: &Scope) -> Result<(), StoreError> {
        let why = "The daemon was restarted ten times while this turn made no progress. \
                   `agentctl session resume` goes on.";
        let paused = TurnPaused::new(PauseReason::Restarts, why);
        self.notifier.pause(scope, paused).await
    }
}

fn seq_if_calls_are_done(state: &agentd_core::State) -> Option<u64> {
    let turn = state.turn.as_ref()?;
    (turn.calls.is_empty() && turn.paused.is_none()).then_some(state.seq)
}

/// Sends the model a notice that puts it back on course.
fn nudge(scope: &Scope, kind: NoticeKind, text: String) {
    let wrote_call_as_text = kind == NoticeKind::Reply
        && scope.journal.read(|state| {
            let turn = state.turn.as_ref();
            turn.is_some_and(|turn| holds_call_as_text(&turn.answer))
        });
    if wrote_call_as_text {
        scope.append(Warning::new(
            "The model wrote a tool call as text. If that goes on, set tool_mode = \"json\" for \
             it.",
        ));
    }
    scope.append(Notice::new(MessageId::generate(), kind, text));
}

/// A step's name for the daemon's log. Its `Debug` form would show prompts and tool arguments.
fn name_of(step: &Step) -> &'static str {
    match step {
        Step::Wait(_) => "wait",
        Step::Begin(_) => "begin",
        Step::Report => "report",
        Step::PrepareWorktree => "prepare_worktree",
        Step::Deliver => "deliver",
        Step::Analyze => "analyze",
        Step::Nudge(..) => "nudge",
        Step::MakeRoom(_) => "make_room",
        Step::CallModel => "call_model",
        Step::CloseExternalPrompt => "close_external_prompt",
        Step::RunTools(_) => "run_tools",
        Step::SettlePlan => "settle_plan",
        Step::Conclude => "conclude",
        Step::Judge => "judge",
        Step::WrapUp => "wrap_up",
        Step::Pause => "pause",
        Step::Finish(_) => "finish",
    }
}
