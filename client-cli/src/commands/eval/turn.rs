//! Runs one unattended turn for `agentctl eval`, in a session that is deleted afterwards. The turn
//! is either an agent's work on a task, or the command that checks that work.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use agentd_protocol::EventKind;
use agentd_protocol::approval::{ApprovalAnswer, Decision};
use agentd_protocol::history::SessionDelete;
use agentd_protocol::id::{ApprovalId, SessionId, TurnId};
use agentd_protocol::session::{PermissionMode, SessionCreate, SessionGet};
use agentd_protocol::tool::{SessionCall, ToolFinished};
use agentd_protocol::turn::{PauseReason, SessionCancel, SessionPrompt, TurnFinished, TurnOptions};
use anyhow::Result;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::attempt::Evaluator;
use crate::ctl::{env, key};
use crate::exit::Exit;
use crate::follow::feed::{Feed, Item};
use crate::follow::question;
use crate::launch::RECONNECT_TIMEOUT;

/// How long a task's check may run.
const CHECK_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the tests of a polyglot exercise may run, as in Aider's benchmark.
const TESTS_TIMEOUT: Duration = Duration::from_secs(180);

/// What a turn does.
#[derive(Clone, Copy)]
pub(super) enum Work<'a> {
    Prompt {
        text: &'a str,
        model: Option<&'a str>,
    },
    Check {
        command: &'a str,
    },
    /// The tests of a polyglot exercise, which may have to be compiled first.
    Tests {
        command: &'a str,
    },
}

/// How a turn ended, and what was seen on the way.
pub(super) struct TurnOutcome {
    pub(super) finished: TurnFinished,
    pub(super) duration: Duration,
    pub(super) last_call: Option<ToolFinished>,
    /// Whether the model sent at least a part of a reply.
    pub(super) model_replied: bool,
    /// Set only when this client cancelled the turn.
    pub(super) stopped: Option<StopReason>,
}

/// Why this client cancelled a turn.
pub(super) enum StopReason {
    Timeout,
    Interrupted,
    /// The turn paused with this message, and could not be waited for.
    Paused(String),
}

impl fmt::Display for StopReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Timeout => "out of time",
            Self::Interrupted => "interrupted",
            Self::Paused(message) => message,
        })
    }
}

impl Evaluator<'_> {
    /// Creates a session in `folder`, runs one turn to its end, and deletes the session.
    pub(super) async fn run_turn(&mut self, folder: &Path, work: Work<'_>) -> Result<TurnOutcome> {
        let model = match work {
            Work::Prompt { model, .. } => model,
            _ => None,
        };
        let session = self.create_session(folder, model).await?;
        let outcome = self.start_and_follow(&session, work).await;
        self.delete_session(&session).await;
        outcome
    }

    pub(super) async fn create_session(
        &self,
        folder: &Path,
        model: Option<&str>,
    ) -> Result<SessionId> {
        let params = SessionCreate::new(folder)
            .permission_mode(PermissionMode::Auto)
            .model(model.map(str::to_owned))
            .env(env())
            .idempotency_key(key());
        Ok(self.ctl.call_with_retry(&params).await?.session_id)
    }

    pub(super) async fn delete_session(&self, session: &SessionId) {
        let params = SessionDelete::new(session).force(true);
        if let Err(error) = self.ctl.call(&params).await {
            warn!("could not delete the session {session}: {error:#}");
        }
    }

    /// Starts the turn and reads its events until it finishes. A timeout, a pause or Ctrl-C cancels
    /// the turn, and then its end is still awaited. A second Ctrl-C gives up waiting.
    pub(super) async fn start_and_follow(
        &mut self,
        session: &SessionId,
        work: Work<'_>,
    ) -> Result<TurnOutcome> {
        let ctl = self.ctl;
        // A second try must not take the events of the first for its own.
        let after = ctl
            .call_with_retry(&SessionGet::new(session))
            .await?
            .last_seq;
        let mut feed = Feed::open(ctl, session, after, RECONNECT_TIMEOUT).await?;
        let began = Instant::now();
        let deadline = match work {
            Work::Prompt { .. } => began + self.timeout,
            Work::Check { .. } => began + CHECK_TIMEOUT,
            Work::Tests { .. } => began + TESTS_TIMEOUT,
        };
        let turn = self.start(session, work).await?;
        let cancel = SessionCancel::new(session).turn_id(turn);

        let mut last_call = None;
        let mut model_replied = false;
        let mut stopped = None;
        let mut was_interrupted = false;
        let finished = loop {
            let item = tokio::select! {
                item = feed.next() => item?,
                () = sleep_until(deadline), if stopped.is_none() => {
                    stopped = Some(StopReason::Timeout);
                    ctl.call_with_retry(&cancel).await?;
                    continue;
                }
                _ = self.interrupts.recv() => {
                    if was_interrupted {
                        return Err(Exit::Interrupted.into());
                    }
                    was_interrupted = true;
                    stopped = Some(StopReason::Interrupted);
                    ctl.call_with_retry(&cancel).await?;
                    continue;
                }
            };

            match item {
                Item::Event(event, _) => match event.kind {
                    EventKind::TurnFinished(finished) if event.turn_id == cancel.turn_id => {
                        break finished;
                    }
                    // Waiting for a provider that has not replied yet would score its outage.
                    EventKind::TurnPaused(paused)
                        if paused.until.is_none()
                            || (paused.reason == PauseReason::Outage && !model_replied) =>
                    {
                        stopped = Some(StopReason::Paused(paused.message));
                        ctl.call_with_retry(&cancel).await?;
                    }
                    EventKind::AssistantMessage(_) | EventKind::MessageDelta(_) => {
                        model_replied = true;
                    }
                    EventKind::ToolFinished(call) => last_call = Some(call),
                    _ => {}
                },
                Item::Pending(approvals) => {
                    for approval in approvals {
                        question::send(ctl, work.answer(&approval.request.approval_id)).await?;
                    }
                }
                _ => {}
            }
        };

        if was_interrupted {
            return Err(Exit::Interrupted.into());
        }
        Ok(TurnOutcome {
            finished,
            duration: began.elapsed(),
            last_call,
            model_replied,
            stopped,
        })
    }

    async fn start(&self, session: &SessionId, work: Work<'_>) -> Result<TurnId> {
        let accepted = match work {
            Work::Prompt { text, .. } => {
                let params = SessionPrompt::new(session, text)
                    .options(
                        TurnOptions::new()
                            .attended(true)
                            .max_steps(Some(self.max_steps)),
                    )
                    .env(env())
                    .idempotency_key(key());
                self.ctl.call_with_retry(&params).await?
            }
            Work::Check { command } | Work::Tests { command } => {
                let mut arguments = json!({ "command": command });
                if matches!(work, Work::Tests { .. }) {
                    // The deadline of this client comes first, whatever `commands.timeout` is.
                    arguments["timeout"] = (2 * TESTS_TIMEOUT.as_secs()).into();
                }
                let params = SessionCall::new(session, "bash", arguments)
                    .env(env())
                    .idempotency_key(key());
                self.ctl.call_with_retry(&params).await?
            }
        };
        Ok(accepted.turn_id)
    }
}

impl Work<'_> {
    /// Answers an approval in the user's place: the suite's check is allowed, and an agent's call
    /// is denied. A check asks only without a sandbox, or if the rules ask about every command.
    fn answer(self, approval: &ApprovalId) -> ApprovalAnswer {
        const DENIAL: &str =
            "Nobody is there to answer. Go on without it, with your best judgement.";
        match self {
            Self::Check { .. } | Self::Tests { .. } => {
                ApprovalAnswer::new(approval, Decision::Allow)
            }
            Self::Prompt { .. } => {
                ApprovalAnswer::new(approval, Decision::Deny).message(DENIAL.to_owned())
            }
        }
    }
}
