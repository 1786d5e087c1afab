//! Turns what an external agent reports into the events of an ordinary session.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use agent_client_protocol_schema::v1::{ToolCallId, ToolCallStatus, ToolCallUpdate};
use agentd_core::external::{ExternalReply, cut_short};
use agentd_core::{Detail, End, Entry, State, Turn};
use agentd_protocol::context::{Todo, TodosUpdated};
use agentd_protocol::id::{CallId, MessageId};
use agentd_protocol::message::{
    AssistantMessage, Channel, MessageDiscarded, RequestedCall, StopReason, Usage,
};
use agentd_protocol::session::Warning;
use agentd_protocol::tool::ToolStarted;
use agentd_protocol::turn::FailureCode;
use agentd_store::LiveText;
use agentd_workspace::conflicts;
use serde_json::Value;
use tokio::time::Instant;

use super::briefing::{GIVE_UP, RESOLVED, marked};
use super::prompt::Stop;
use crate::external_agents::{CallReport, ExternalAgent, Failure, redact};
use crate::session::steps::budget::may_take_step;
use crate::session::steps::{StepResult, live_text};
use crate::tools::external::{AgentProcess, ExternalCall, Unasked};
use crate::tools::{Scope, is_attempt};

/// Agents say that a call runs just before they ask whether it may, so that is believed only after
/// this time.
const SETTLING_TIME: Duration = Duration::from_millis(300);
/// The limits of one prompt.
const MAX_WORD_BYTES: usize = 8 << 20;
const MAX_OPEN_CALLS: usize = 64;
const MAX_PLANS: u32 = 1000;

pub(super) struct Recorder<'a> {
    scope: &'a Scope,
    agent: &'a ExternalAgent,
    /// The agent's session, once the prompt has been sent.
    session: Option<String>,
    cost_before: f64,
    cost_so_far: Option<f64>,
    /// The reply that is not recorded yet, and the agent's id for its last piece.
    text: Words,
    reasoning: Words,
    message: Option<String>,
    word_bytes: usize,
    plans: u32,
    calls: HashMap<ToolCallId, Tracked>,
    /// The calls whose results are recorded. An agent may go on reporting on them.
    ended: HashSet<ToolCallId>,
}

/// One channel of a reply.
#[derive(Default)]
struct Words {
    text: String,
    /// How much of the text the session's followers have been sent.
    sent: usize,
    live: Option<LiveText>,
}

/// A call without a result.
struct Tracked {
    id: CallId,
    report: CallReport,
    recorded: Recorded,
    has_asked: bool,
    /// When its latest state is to be recorded.
    due: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Recorded {
    Nothing,
    Requested,
    Started,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(scope: &'a Scope, agent: &'a ExternalAgent) -> Self {
        Self {
            scope,
            agent,
            session: None,
            cost_before: 0.0,
            cost_so_far: None,
            text: Words::default(),
            reasoning: Words::default(),
            message: None,
            word_bytes: 0,
            plans: 0,
            calls: HashMap::new(),
            ended: HashSet::new(),
        }
    }

    pub(super) fn begin(&mut self, session: String, cost_before: f64) {
        self.session = Some(session);
        self.cost_before = cost_before;
    }

    pub(super) fn add_words(
        &mut self,
        channel: Channel,
        text: &str,
        message: Option<String>,
    ) -> Result<(), Stop> {
        self.word_bytes += text.len();
        if self.word_bytes > MAX_WORD_BYTES {
            return Err(too_much(&format!("{} MiB of text", MAX_WORD_BYTES >> 20)));
        }
        let id = self.reply_id();
        let words = if channel == Channel::Text {
            let is_another = message.is_some() && message != self.message;
            if is_another && self.text.text.ends_with(|c| c != '\n') {
                self.text.text += "\n\n";
            }
            self.message = message;
            &mut self.text
        } else {
            &mut self.reasoning
        };
        words.text += text;
        // The last word may be the start of a token, so it waits for its end.
        if let Some(space) = text.rfind([' ', '\n']) {
            let end = words.text.len() - text.len() + space + 1;
            // A token may be known only by the name of the field before it.
            if words.text[..end].ends_with(": ") {
                return Ok(());
            }
            let live = words
                .live
                .get_or_insert_with(|| live_text(self.scope, &id, channel));
            live.push(&redact(&words.text[words.sent..end]));
            words.sent = end;
        }
        Ok(())
    }

    pub(super) fn last_paragraph(&self) -> &str {
        self.text
            .text
            .trim()
            .rsplit("\n\n")
            .next()
            .unwrap_or_default()
    }

    pub(super) fn set_cost(&mut self, dollars: f64) {
        self.cost_so_far = Some(dollars);
    }

    pub(super) fn set_plan(&mut self, todos: Vec<Todo>) -> Result<(), Stop> {
        if self.scope.journal.read(|it| it.conversation.todos == todos) {
            return Ok(());
        }
        self.plans += 1;
        if self.plans > MAX_PLANS {
            return Err(too_much(&format!("{MAX_PLANS} plans")));
        }
        self.scope.append(TodosUpdated::new(todos));
        Ok(())
    }

    pub(super) fn has_open_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.calls.values().filter_map(|call| call.due).min()
    }

    /// Notes news of a call, and returns the agent's id for that call.
    pub(super) fn update_call(&mut self, update: ToolCallUpdate) -> Result<ToolCallId, Stop> {
        let key = update.tool_call_id.clone();
        if self.ended.contains(&key) {
            return Ok(key);
        }
        if self.calls.len() == MAX_OPEN_CALLS && !self.calls.contains_key(&key) {
            return Err(too_much(&format!("{MAX_OPEN_CALLS} calls at once")));
        }
        let tracked = self.calls.entry(key.clone()).or_insert_with(|| Tracked {
            id: CallId::generate(),
            report: CallReport::new(key.clone()),
            recorded: Recorded::Nothing,
            has_asked: false,
            due: None,
        });
        tracked.report.update(update);
        if tracked.recorded != Recorded::Started {
            tracked.due.get_or_insert(Instant::now() + SETTLING_TIME);
        }
        Ok(key)
    }

    /// Stops an agent that never asks as soon as it has begun a command that a rule denies.
    pub(super) fn stop_if_forbidden(&mut self, key: &ToolCallId) -> Result<(), Stop> {
        let is_new = |it: &&Tracked| it.recorded != Recorded::Started && !it.report.has_ended();
        let tracked = self.calls.get(key).filter(is_new);
        let Some(tracked) = tracked.filter(|_| self.agent.never_asks()) else {
            return Ok(());
        };
        let call = ExternalCall::new(&tracked.id, &tracked.report, self.agent, self.scope);
        if call.is_command()
            && let Unasked::Forbidden(reason) = call.judge_unasked(self.scope)
        {
            self.record_through(key, Recorded::Started)?;
            return Err(Stop::Forbidden(redact(&reason)));
        }
        Ok(())
    }

    /// Records the calls for which the agent has had its time to ask.
    pub(super) fn show_due_calls(&mut self) -> Result<(), Stop> {
        let now = Instant::now();
        let mut due = Vec::new();
        for (key, tracked) in &mut self.calls {
            let Some(time) = tracked.due.take_if(|time| *time <= now) else {
                continue;
            };
            if tracked.report.is_running() {
                due.push((time, key.clone(), Recorded::Started));
            } else if tracked.report.is_described() {
                due.push((time, key.clone(), Recorded::Requested));
            }
        }
        due.sort_by_key(|(time, ..)| *time);
        for (_, key, stage) in due {
            self.record_through(&key, stage)?;
        }
        Ok(())
    }

    /// Records the call that the agent asks permission for.
    pub(super) fn asks_for(
        &mut self,
        mut update: ToolCallUpdate,
    ) -> Result<(ToolCallId, ExternalCall), Stop> {
        // Whatever the agent has said under this id, the call that it asks for is yet to run.
        self.ended.remove(&update.tool_call_id);
        update.fields.status = Some(ToolCallStatus::Pending);
        let key = self.update_call(update)?;
        let call = self.record_through(&key, Recorded::Requested)?;
        Ok((key, call))
    }

    /// Records the start of a call that is allowed. A denied call has its result already.
    pub(super) async fn decided(&mut self, key: &ToolCallId, is_allowed: bool) -> Result<(), Stop> {
        if !is_allowed {
            self.calls.remove(key);
            self.ended.insert(key.clone());
            return Ok(());
        }
        if let Some(tracked) = self.calls.get_mut(key) {
            tracked.has_asked = true;
        }
        self.record_through(key, Recorded::Started)?;
        // A crash must not hide that the call ran.
        Ok(self.scope.journal.sync().await?)
    }

    pub(super) async fn finish_if_ended(
        &mut self,
        key: &ToolCallId,
        process: &AgentProcess,
    ) -> Result<(), Stop> {
        if !self.calls.get(key).is_some_and(|it| it.report.has_ended()) {
            return Ok(());
        }
        let call = self.record_through(key, Recorded::Started)?;
        let Some(Tracked {
            report, has_asked, ..
        }) = self.calls.remove(key)
        else {
            return Ok(());
        };
        self.ended.insert(key.clone());
        let unasked = (!has_asked && report.has_run()).then(|| call.judge_unasked(self.scope));
        call.finish(
            &report,
            process.new_connections(),
            &process.logins,
            self.scope,
        )
        .await?;
        // The agent may report faster than the disk takes it.
        self.scope.journal.sync().await?;
        match unasked {
            Some(Unasked::Forbidden(reason)) => return Err(Stop::Forbidden(redact(&reason))),
            Some(Unasked::NeedsApproval) => self.scope.warn_once(format!(
                "The agent {} has not asked before a call that needs approval. Only the sandbox \
                 holds such calls.",
                self.agent.name
            )),
            Some(Unasked::Fine) | None => {}
        }
        Ok(())
    }

    /// Appends the events that bring an open call to `stage`, and returns the call as it is now.
    fn record_through(&mut self, key: &ToolCallId, stage: Recorded) -> Result<ExternalCall, Stop> {
        let tracked = self.calls.get_mut(key).expect("the call is open");
        let call = ExternalCall::new(&tracked.id, &tracked.report, self.agent, self.scope);
        let before = tracked.recorded;
        if stage > before {
            tracked.recorded = stage;
        }
        if before == Recorded::Nothing {
            if !may_take_step(self.scope) {
                return Err(Stop::ForNextStep);
            }
            let requested = RequestedCall::new(&call.id, &call.name, call.arguments.clone());
            let message = self.take_message(StopReason::ToolCalls, Usage::default());
            let message = message.tool_calls([requested.label(call.label.clone())]);
            self.scope
                .journal
                .append(reply_entry(self.scope, message, self.reply()));
        }
        if stage == Recorded::Started && before != Recorded::Started {
            let started = ToolStarted::new(&call.id, &call.name, call.arguments.clone());
            self.scope.append(started.label(call.label.clone()));
        }
        Ok(call)
    }

    /// Records the end of a prompt that has its result.
    pub(super) async fn record_answer(mut self, result: &Value) -> StepResult {
        let reason = result["stopReason"].as_str().unwrap_or_default();
        let stop = match reason {
            "max_tokens" => StopReason::Length,
            "refusal" => StopReason::Refusal,
            _ => StopReason::End,
        };
        let mut gave_up = None;
        if self.scope.journal.read(is_attempt) {
            let answer = redact(&self.text.text);
            gave_up = marked(&answer, GIVE_UP).last().map(str::to_owned);
            self.mark_resolved(&answer).await;
        }
        self.record_end(stop, self.agent.usage(result), gave_up);

        let why = format!(
            "The agent {} has reached its own limit on steps.",
            self.agent.name
        );
        Ok((reason == "max_turn_requests").then_some(End::Failed(FailureCode::Steps, why)))
    }

    /// Records the end of a prompt that has no result. If an outage came before any call, the
    /// agent's words are only about that outage, and the prompt is to be sent again.
    pub(super) fn record_cut(mut self, is_outage: bool) {
        let has_called = |state: &State| {
            state
                .turn
                .as_ref()
                .is_some_and(|it| it.is_with_external_agent)
        };
        if self.session.is_none() {
            return;
        }
        if is_outage && !self.scope.journal.read(has_called) {
            self.scope.append(MessageDiscarded::new(self.reply_id()));
        } else {
            self.record_end(StopReason::Pause, Usage::default().unreported(true), None);
        }
    }

    fn record_end(&mut self, stop: StopReason, usage: Usage, gave_up: Option<String>) {
        // An agent that has loaded its session may count from zero again.
        let before = self.cost_before;
        let cost = self
            .cost_so_far
            .map(|now| if now >= before { now - before } else { now });
        let message = self.take_message(stop, usage.cost(cost));
        let reply = ExternalReply {
            ends_prompt: true,
            cost_so_far: self.cost_so_far,
            gave_up,
            ..self.reply()
        };
        let open_calls = self
            .scope
            .journal
            .read(|it| it.turn.as_ref().map(cut_short));
        let mut entries = open_calls.unwrap_or_default();
        entries.push(reply_entry(self.scope, message, reply));
        self.scope.journal.append(entries);
    }

    async fn mark_resolved(&self, answer: &str) {
        let Some(worktree) = self.scope.journal.read(|it| it.worktree.clone()) else {
            return;
        };
        let paths: Vec<&str> = marked(answer, RESOLVED).collect();
        for path in paths {
            if let Err(error) = conflicts::mark(&worktree, Path::new(path)).await {
                let message = format!("A file could not be marked as resolved: {error:#}");
                self.scope.append(Warning::new(message));
            }
        }
    }

    /// The words since the last call, as a reply.
    fn take_message(&mut self, stop: StopReason, usage: Usage) -> AssistantMessage {
        let text = redact(&std::mem::take(&mut self.text).text);
        let reasoning = redact(&std::mem::take(&mut self.reasoning).text);
        AssistantMessage::new(self.reply_id(), text, self.agent.model(), stop, usage)
            .reasoning(reasoning)
    }

    fn reply(&self) -> ExternalReply {
        ExternalReply {
            session: self.session.clone().unwrap_or_default(),
            ..ExternalReply::default()
        }
    }

    fn reply_id(&self) -> MessageId {
        let id = self
            .scope
            .journal
            .read(|it| it.turn.as_ref().map(Turn::next_reply_id));
        id.unwrap_or_else(MessageId::generate)
    }
}

pub(super) fn reply_entry(scope: &Scope, message: AssistantMessage, reply: ExternalReply) -> Entry {
    Entry::in_turn(&scope.turn_id, message).with(Detail {
        external: Some(reply),
        ..Detail::default()
    })
}

fn too_much(what: &str) -> Stop {
    Stop::Failed(Failure::Refused(format!("it sent over {what}")))
}
