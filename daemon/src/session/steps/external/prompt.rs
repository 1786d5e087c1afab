//! One prompt of an external agent: sends it, and acts on each message until its result comes.

use std::time::Duration;

use agent_client_protocol_schema::v1::{PermissionOptionKind, RequestPermissionRequest};
use agentd_core::{Entry, Stage, State};
use agentd_protocol::approval::ApprovalRequested;
use agentd_protocol::id::MessageId;
use agentd_protocol::message::{NoticeKind, NoticeQueued};
use agentd_store::StoreError;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::briefing;
use super::recorder::Recorder;
use crate::external_agents::{Connection, ExternalAgent, Failure, Incoming, OpenSession, Update};
use crate::session::Session;
use crate::session::steps::Steps;
use crate::tools::Scope;
use crate::tools::external::{AgentProcess, ExternalCall, Permission};

/// Why a prompt ended without its result.
pub(super) enum Stop {
    /// The turn is cancelled or has reached a limit, which `next_step` will see.
    ForNextStep,
    /// The agent has made a call that a rule denies.
    Forbidden(String),
    Failed(Failure),
    Store(StoreError),
}

pub(super) struct Prompt<'a, 'r> {
    pub(super) steps: &'a Steps,
    pub(super) session: &'a Session,
    pub(super) scope: &'a Scope,
    pub(super) agent: &'a ExternalAgent,
    pub(super) process: &'a AgentProcess,
    pub(super) connection: &'a mut Connection,
    pub(super) recorder: &'a mut Recorder<'r>,
}

impl Prompt<'_, '_> {
    /// Returns the result of `session/prompt`.
    pub(super) async fn run(&mut self) -> Result<Value, Stop> {
        self.send().await?;
        let mut heard = Instant::now();
        let mut has_failed = false;
        loop {
            let patience = self.patience();
            let due = self.recorder.next_due();
            let deadline = due.map_or(heard + patience, |due| due.min(heard + patience));
            match self.connection.next(deadline).await? {
                None if due == Some(deadline) => {
                    self.recorder.show_due_calls()?;
                    continue;
                }
                None => return Err(Failure::Silent(patience).into()),
                Some(Incoming::Result(_)) if has_failed => {
                    let error = json!({"message": self.recorder.last_paragraph()});
                    return Err(Failure::from_error(&error).into());
                }
                Some(Incoming::Result(result)) if result["stopReason"].is_string() => {
                    return Ok(result);
                }
                Some(Incoming::Result(_)) => {
                    return Err(Failure::Junk("its answer has no stop reason".into()).into());
                }
                Some(Incoming::Permission { id, params }) => self.answer(&id, params).await?,
                Some(Incoming::Update(update)) => match Update::read(update) {
                    Update::Words {
                        channel,
                        text,
                        message,
                    } => {
                        self.process.output.push(&text);
                        self.recorder.add_words(channel, &text, message)?;
                    }
                    Update::Call(update) => {
                        let id = self.recorder.update_call(*update)?;
                        self.recorder.stop_if_forbidden(&id)?;
                        self.recorder.finish_if_ended(&id, self.process).await?;
                    }
                    Update::Plan(todos) => self.recorder.set_plan(todos)?,
                    Update::Cost(dollars) => self.recorder.set_cost(dollars),
                    Update::Failed => has_failed = true,
                    Update::Other => {}
                },
            }
            heard = Instant::now();
        }
    }

    async fn send(&mut self) -> Result<(), Stop> {
        let journal = &self.scope.journal;
        let earlier = journal.read(|state| state.external.clone());
        let earlier = earlier.filter(|it| it.model == self.agent.model());
        let earlier_id = earlier.as_ref().map(|it| it.id.as_str());
        let opening = self
            .connection
            .open_session(self.agent, &self.process.cwd, earlier_id);
        let OpenSession {
            id,
            is_loaded,
            takes_images,
        } = opening.await?;

        let earlier = earlier.filter(|_| is_loaded);
        let told_through = earlier.as_ref().map(|it| it.told_through);
        let (text, images) = journal.read(|state| briefing::write(state, told_through));
        let mut blocks = vec![json!({"type": "text", "text": text})];
        for image in &images {
            if !takes_images {
                let name = &self.agent.name;
                self.scope
                    .warn_once(format!("The agent {name} takes no images."));
                break;
            }
            let store = self.steps.scopes.sessions.store();
            store.load_image(journal.stream(), image).await?;
            blocks.push(
                json!({"type": "image", "mimeType": image.media_type, "data": image.base64()}),
            );
        }

        let params = json!({"sessionId": id, "prompt": blocks});
        self.recorder
            .begin(id, earlier.map_or(0.0, |it| it.cost_so_far));
        Ok(self.connection.request("session/prompt", params)?)
    }

    /// How long the agent may be silent now. A command may well print nothing until its end.
    fn patience(&self) -> Duration {
        let mut patience = self.agent.timeout();
        if self.recorder.has_open_calls() {
            let commands = &self.scope.config.settings.commands;
            patience += Duration::from_secs(commands.max_timeout.get().min(u32::MAX.into()));
        }
        patience
    }

    /// Answers a request for permission. The agent's other messages wait meanwhile.
    async fn answer(&mut self, id: &Value, params: Value) -> Result<(), Stop> {
        let Ok(request) = serde_json::from_value::<RequestPermissionRequest>(params) else {
            return Err(Failure::Junk("its request for permission is malformed".into()).into());
        };
        let (key, call) = self.recorder.asks_for(request.tool_call)?;
        let denial = self.decide(&call).await?;
        self.recorder.decided(&key, denial.is_none()).await?;

        // "Always" would make the agent stop asking, so it is chosen only if nothing else is offered.
        let kinds = if let Some(why) = &denial {
            self.tell_later(format!(
                "Your call `{}` did not run. {why}",
                call.label.title
            ));
            [
                PermissionOptionKind::RejectOnce,
                PermissionOptionKind::RejectAlways,
            ]
        } else {
            [
                PermissionOptionKind::AllowOnce,
                PermissionOptionKind::AllowAlways,
            ]
        };
        let of_kind = |kind| request.options.iter().find(|option| option.kind == kind);
        let option = kinds.into_iter().find_map(of_kind);
        self.connection
            .respond(id, option.map(|it| &*it.option_id.0))?;

        let is_halted = |state: &State| state.turn.as_ref().is_some_and(|it| it.halted.is_some());
        if self.scope.journal.read(is_halted) {
            return Err(Stop::ForNextStep);
        }
        Ok(())
    }

    /// Returns why the call must not run, if it must not.
    async fn decide(&self, call: &ExternalCall) -> Result<Option<String>, StoreError> {
        let mut stage = Stage::Fresh;
        loop {
            // Earlier answers may have added rules, and the user may have changed the mode.
            let scope = self
                .steps
                .scopes
                .build(self.session, &self.scope.turn_id)
                .await;
            let judging = self.steps.pipeline.judge_external(call, stage, &scope);
            match Box::pin(judging).await? {
                Permission::Denied(why) => return Ok(Some(why)),
                Permission::Asks(request) => stage = self.ask(*request).await?,
                Permission::Allowed(notes) => {
                    notes.into_iter().for_each(|note| self.tell_later(note));
                    return Ok(None);
                }
            }
        }
    }

    /// Puts a request to the user, and returns the stage of its call once that has the answer.
    async fn ask(&self, request: ApprovalRequested) -> Result<Stage, StoreError> {
        let scope = self.scope;
        let id = request.call_id.clone();
        // The runner is the one waiter that the journal wakes, so the answer is seen as a bulletin.
        let mut bulletins = self.steps.scopes.sessions.store().bulletins();
        scope.append(request).wait().await?;
        self.steps
            .notifier
            .announce_approvals(scope, std::slice::from_ref(&id))
            .await;
        loop {
            let stage = scope.journal.read(|state| {
                let mut calls = state.turn.as_ref()?.calls.iter();
                Some(calls.find(|open| open.call.id == id)?.stage.clone())
            });
            if let Some(answered @ Stage::Answered(..)) = stage {
                return Ok(answered);
            }
            _ = bulletins.recv().await;
        }
    }

    /// ACP has no place for the reason of an answer, so that comes with the agent's next prompt.
    fn tell_later(&self, text: String) {
        let notice = NoticeQueued::new(MessageId::generate(), NoticeKind::Change, text);
        self.scope.journal.append(Entry::new(notice));
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}
