//! The state of the turn under way: its open calls, and the counts that bound it.

use std::collections::VecDeque;

use agentd_protocol::EventKind;
use agentd_protocol::approval::{ApprovalAnswered, ApprovalKind, ApprovalRequested, Decision};
use agentd_protocol::id::{CallId, MessageId, TurnId};
use agentd_protocol::message::{AssistantMessage, NoticeKind, StopReason, Usage};
use agentd_protocol::phase::{Phase, RequestKind, RouteDecided, Validation};
use agentd_protocol::tool::{ToolFinished, ToolStatus};
use agentd_protocol::turn::{Check, TurnOptions, TurnPaused};
use serde::{Deserialize, Serialize};

use super::call::Direct;
use super::outage::Outages;
use super::{
    CallFault, Checking, Clearance, Entry, Message, OpenCall, Setback, Stage, ToolCall, ToolResult,
    Work, blob_name, fixed_texts,
};

/// How many steps' fingerprints are kept, in which to notice that the model repeats itself.
const STEPS_REMEMBERED: usize = 32;

/// The fold of the events of a session's running turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub id: TurnId,
    pub purpose: Purpose,
    /// Permission rules for this turn alone.
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    /// The last event that brought a prompt. No request is sent before it is on disk.
    pub prompt_seq: u64,
    pub options: TurnOptions,
    pub phase: Option<Phase>,
    /// What the analyze phase took the request for.
    pub kind: Option<RequestKind>,
    pub route: Option<RouteDecided>,
    /// How many steps its plan has.
    pub planned: usize,
    pub checking: Checking,
    pub validation: Option<Validation>,
    /// The user's answer to the question that ends this phase.
    pub confirmation: Option<Confirmation>,
    pub next: Move,
    /// The calls of the last reply, until all have a result.
    pub calls: Vec<OpenCall>,
    /// An external agent is in the middle of a prompt, and the calls are its own.
    pub is_with_external_agent: bool,
    /// Whether the session's worktree has been made ready for this turn.
    pub has_worktree: bool,
    pub cancelling: bool,
    /// Set, with the reason, when a hook has said that the turn must end.
    pub halted: Option<String>,
    pub paused: Option<TurnPaused>,
    pub outages: Outages,
    /// The model's latest text, or the result of a turn that is one call or a compaction.
    pub answer: String,
    pub usage: Usage,
    /// The latest result of each check.
    pub checks: Vec<Check>,
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// The model works on a prompt or a notice.
    Converse,
    /// One call and no model, with how it ended.
    Call(Option<ToolStatus>),
    Compact {
        instructions: String,
        done: bool,
    },
}

/// What the user said about a plan, or about a turn's changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confirmation {
    pub accepted: bool,
    pub message: Option<String>,
}

/// Whose move it is, once no call is open.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Move {
    Model,
    /// The model replied and called nothing.
    Replied(StopReason),
}

/// Counts of everything that could go on for ever. `next_step` has a limit for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// Model calls.
    pub steps: u32,
    /// Replies that broke off.
    pub discards: u32,
    /// Restarts since the last progress.
    pub restarts: u32,
    /// Replies in a row that the output limit cut.
    pub cut_replies: u32,
    /// Notices about an empty reply, or a call written as text.
    pub reply_nudges: u32,
    /// Steps in a row in which every call failed.
    pub failed_steps: u32,
    /// Times that a failed check went back to the model.
    pub repairs: u32,
    /// Answers that did not fit the schema.
    pub output_tries: u32,
    /// Times that a Stop hook sent the model back to work.
    pub stop_blocks: u32,
    /// Overflows since the last reply, and whether the last one is still to be made up for.
    pub overflows: u32,
    pub overflowed: bool,
    pub failed_compactions: u32,
    /// The user was warned about the server.
    pub warned: bool,
    /// A hash of the calls and results of each recent step.
    pub fingerprints: VecDeque<String>,
    /// The step at which the model was last told that it repeats itself.
    pub loop_nudge: Option<u32>,
}

impl Turn {
    /// `work` is the item in the inbox that the turn was started for.
    pub(super) fn begin(id: &TurnId, seq: u64, work: Option<&Work>) -> Self {
        let mut turn = Self {
            id: id.clone(),
            purpose: Purpose::Converse,
            allow: Vec::new(),
            deny: Vec::new(),
            prompt_seq: seq,
            options: TurnOptions::default(),
            phase: None,
            kind: None,
            route: None,
            planned: 0,
            checking: Checking::default(),
            validation: None,
            confirmation: None,
            next: Move::Model,
            calls: Vec::new(),
            is_with_external_agent: false,
            has_worktree: false,
            cancelling: false,
            halted: None,
            paused: None,
            outages: Outages::default(),
            answer: String::new(),
            usage: Usage::default(),
            checks: Vec::new(),
            tally: Tally::default(),
        };
        match work {
            Some(Work::Prompt { prompt, .. }) => {
                turn.allow = prompt.allow.clone();
                turn.options = prompt.options.clone();
            }
            Some(Work::Call(call)) => {
                turn.purpose = Purpose::Call(None);
                turn.calls.push(OpenCall::clone(call));
            }
            Some(Work::Compact { instructions }) => {
                turn.purpose = Purpose::Compact {
                    instructions: instructions.clone(),
                    done: false,
                };
            }
            Some(Work::Notice { .. }) | None => {}
        }
        turn
    }

    /// Returns the messages that the entry adds to the conversation. Those are the results of a
    /// reply's calls, once the last of them has finished.
    pub(super) fn apply(&mut self, entry: &Entry) -> Vec<Message> {
        self.usage += entry.spent().map(|(_, usage)| usage).unwrap_or_default();
        self.count_setback(entry);
        self.outages.apply(entry);
        self.checking.apply(entry, &self.calls);
        match &entry.kind {
            EventKind::PromptQueued(steer) => {
                self.prompt_seq = entry.seq;
                self.allow.extend(steer.allow.iter().cloned());
            }
            EventKind::UserMessage(_) => {
                self.next = Move::Model;
                self.tally.fingerprints.clear();
            }
            EventKind::Notice(notice) => self.apply_notice(notice.kind),
            EventKind::AssistantMessage(message) => self.apply_reply(message, entry),
            EventKind::SkillLoaded(skill) => {
                self.allow.extend(skill.allow.iter().cloned());
                self.deny.extend(skill.deny.iter().cloned());
            }
            EventKind::MessageDiscarded(_) => self.tally.discards += 1,
            EventKind::RequestClassified(classified) => self.kind = Some(classified.kind),
            EventKind::PhaseChanged(changed) => {
                if self.phase == Some(Phase::Analyze) {
                    self.checking.initial.clone_from(&self.checking.round);
                }
                self.phase = Some(changed.phase);
                self.validation = changed.validation;
                self.confirmation = None;
            }
            EventKind::RouteDecided(decided) => self.route = Some(decided.clone()),
            EventKind::PlanProposed(plan) => self.planned = plan.steps.len(),
            EventKind::WorktreeReady(_) => self.has_worktree = true,
            // A worktree's set-up command runs before the turn's other calls.
            EventKind::CallQueued(call) if entry.detail.clearance == Some(Clearance::Setup) => {
                self.calls.insert(0, OpenCall::direct(call, entry));
            }
            EventKind::CallQueued(call) => self.calls.push(OpenCall::direct(call, entry)),
            EventKind::ApprovalRequested(request) => {
                self.advance(&request.call_id, |_| Stage::Asked(request.clone()));
            }
            EventKind::ApprovalAnswered(answer) => self.apply_answer(answer),
            EventKind::ToolStarted(started) => self.advance(&started.call_id, |stage| {
                let answer = match stage {
                    Stage::Answered(_, answer) => answer.message.clone(),
                    _ => None,
                };
                Stage::Started {
                    arguments: started.arguments.clone(),
                    answer,
                }
            }),
            EventKind::ToolFinished(finished) => {
                self.apply_result(finished, entry);
                if self.unfinished().next().is_none() {
                    return self.end_step();
                }
            }
            EventKind::Check(check) if !self.is_on_copy() => {
                self.checks.retain(|earlier| earlier.name != check.name);
                self.checks.push(check.clone());
            }
            EventKind::ContextTrimmed(_) => self.tally.overflowed = false,
            EventKind::ContextCompacted(compacted) => {
                self.tally.overflowed = false;
                self.tally.failed_compactions = 0;
                if let Purpose::Compact { done, .. } = &mut self.purpose {
                    *done = true;
                    self.answer = compacted.summary.clone();
                }
            }
            EventKind::TurnPaused(paused) => self.paused = Some(paused.clone()),
            EventKind::TurnResumed(_) => {
                self.paused = None;
                self.tally.restarts = 0;
            }
            // A turn that waits for a subagent makes the progress that the subagent makes.
            EventKind::TurnRecovered(_) if !self.waits_for_subagent() => self.tally.restarts += 1,
            EventKind::TurnCancelling(_) => self.cancelling = true,
            _ => {}
        }
        Vec::new()
    }

    fn count_setback(&mut self, entry: &Entry) {
        match entry.detail.setback {
            Some(Setback::Overflow) => {
                self.tally.overflows += 1;
                self.tally.overflowed = true;
            }
            Some(Setback::CompactionFailed) => self.tally.failed_compactions += 1,
            Some(Setback::Warned) => self.tally.warned = true,
            Some(Setback::Halted) => {
                if let EventKind::Warning(warning) = &entry.kind {
                    self.halted = Some(warning.message.clone());
                }
            }
            None => {}
        }
    }

    /// A notice sends the model back to work. Each kind that could do so for ever is counted.
    fn apply_notice(&mut self, kind: NoticeKind) {
        match (kind, self.next) {
            (NoticeKind::Loop, _) => self.tally.loop_nudge = Some(self.tally.steps),
            // Cut replies have a count of their own.
            (NoticeKind::Reply, Move::Replied(StopReason::Length)) => {}
            (NoticeKind::Reply, _) => self.tally.reply_nudges += 1,
            (NoticeKind::Check, _) => self.tally.repairs += 1,
            (NoticeKind::Output, _) => self.tally.output_tries += 1,
            (NoticeKind::Hook, Move::Replied(_)) => self.tally.stop_blocks += 1,
            _ => {}
        }
        self.next = Move::Model;
    }

    fn apply_reply(&mut self, message: &AssistantMessage, entry: &Entry) {
        // An external agent may begin a call while others run.
        let external = entry.detail.external.as_ref();
        self.is_with_external_agent = external.is_some_and(|reply| !reply.ends_prompt);
        if !self.is_with_external_agent {
            self.calls.clear();
        }
        let calls = ToolCall::all_of(message, entry)
            .into_iter()
            .map(|call| OpenCall {
                call,
                direct: None,
                stage: Stage::Fresh,
            });
        self.calls.extend(calls);
        let goes_on = !self.calls.is_empty() || message.stop_reason == StopReason::Pause;
        self.next = if goes_on {
            Move::Model
        } else {
            Move::Replied(message.stop_reason)
        };

        let continues_cut_answer = self.tally.cut_replies > 0 && self.calls.is_empty();
        if !continues_cut_answer {
            self.answer.clear();
        }
        self.answer.push_str(&message.text);
        self.confirmation = None;

        let has_cut_call = entry
            .detail
            .faults
            .values()
            .any(|fault| *fault == CallFault::Cut);
        if has_cut_call || self.next == Move::Replied(StopReason::Length) {
            self.tally.cut_replies += 1;
        } else {
            self.tally.cut_replies = 0;
        }
        self.tally.steps += 1;
        self.tally.restarts = 0;
        self.tally.overflows = 0;
        self.tally.overflowed = false;
    }

    fn apply_answer(&mut self, answer: &ApprovalAnswered) {
        let is_answered = |request: &&ApprovalRequested| request.approval_id == answer.approval_id;
        let Some(request) = self.pending_approvals().find(is_answered).cloned() else {
            return;
        };
        if matches!(request.kind, ApprovalKind::Plan | ApprovalKind::Changes) {
            self.confirmation = Some(Confirmation {
                accepted: answer.decision != Decision::Deny,
                message: answer
                    .message
                    .clone()
                    .filter(|message| !message.trim().is_empty()),
            });
        }
        let call_id = request.call_id.clone();
        self.advance(&call_id, |_| Stage::Answered(request, answer.clone()));
    }

    fn apply_result(&mut self, finished: &ToolFinished, entry: &Entry) {
        let open = self
            .calls
            .iter()
            .find(|open| open.call.id == finished.call_id);
        // A gate that ends without an answer was refused by a rule or a hook.
        if let Some(Clearance::Gate(_)) = open.and_then(OpenCall::clearance) {
            self.confirmation.get_or_insert(Confirmation {
                accepted: false,
                message: None,
            });
        }

        let sent = entry.detail.sent.as_ref().unwrap_or(&finished.output);
        let result = ToolResult {
            call_id: finished.call_id.clone(),
            name: finished.name.clone(),
            text: sent.clone(),
            images: entry.detail.images.clone(),
            failed: finished.status != ToolStatus::Ok,
        };
        self.advance(&finished.call_id, |_| Stage::Done(result));
        if let Purpose::Call(status) = &mut self.purpose {
            *status = Some(finished.status);
            self.answer = finished.output.clone();
        }
    }

    /// Closes a step whose calls have all finished, and returns their results in the calls' order.
    fn end_step(&mut self) -> Vec<Message> {
        // The model is told what follows from the runs on a copy, and not of the runs themselves.
        // An external agent has its results already.
        if self.is_on_copy() || self.is_with_external_agent {
            self.calls.clear();
            return Vec::new();
        }

        let mut messages = Vec::new();
        let mut all_failed = true;
        let mut fingerprinted = String::new();
        for open in std::mem::take(&mut self.calls) {
            let Stage::Done(result) = open.stage else {
                continue;
            };
            let ToolCall {
                name, arguments, ..
            } = open.call;
            all_failed &= result.failed;
            fingerprinted += &format!("{name}\0{arguments}\0{}\0", result.text);
            match open.direct {
                None => messages.push(Message::Result(result)),
                Some(Direct {
                    clearance: Some(Clearance::Gate(_)),
                    ..
                }) => {}
                // Providers refuse a result for a call that their model did not make.
                Some(_) => messages.push(Message::User {
                    text: fixed_texts::direct_call(&name, &arguments, &result.text),
                    images: result.images,
                }),
            }
        }

        let tally = &mut self.tally;
        tally.failed_steps = if all_failed {
            tally.failed_steps + 1
        } else {
            0
        };
        if tally.fingerprints.len() == STEPS_REMEMBERED {
            tally.fingerprints.pop_front();
        }
        tally
            .fingerprints
            .push_back(blob_name(fingerprinted.as_bytes()));
        messages
    }

    /// Whether the calls of this step run on a copy of the project.
    pub(super) fn is_on_copy(&self) -> bool {
        self.calls.iter().any(|open| open.copy().is_some())
    }

    /// Whether the turn cannot go on until a subagent has ended.
    pub fn waits_for_subagent(&self) -> bool {
        let first = self.unfinished().next();
        first.is_some_and(|open| open.call.name == "run_subagent" && open.stage != Stage::Fresh)
    }

    /// Moves an open call to the stage that `to` makes of its present one.
    fn advance(&mut self, id: &CallId, to: impl FnOnce(&Stage) -> Stage) {
        if let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *id) {
            open.stage = to(&open.stage);
        }
    }

    /// The id of the next reply. It follows from the log, so that a reply that a crash cut can be
    /// discarded by name.
    pub fn next_reply_id(&self) -> MessageId {
        format!("{}-{}", self.id, self.tally.steps + self.tally.discards + 1).into()
    }

    /// Why a weak model should hand this turn over, if it should.
    pub fn struggle(&self) -> Option<&'static str> {
        let signs = [
            (
                self.tally.failed_steps >= 3,
                "its calls failed three steps in a row",
            ),
            (self.tally.repairs >= 2, "the check failed twice"),
            (self.tally.loop_nudge.is_some(), "it repeats itself"),
            (
                self.planned > 6 && self.phase != Some(Phase::Plan),
                "the plan is large",
            ),
        ];
        signs
            .into_iter()
            .find_map(|(shows, why)| shows.then_some(why))
    }

    /// Whether the turn's job is to make checks pass that did not pass when it began.
    pub fn must_pass_checks(&self) -> bool {
        let mut initial = self.checking.initial.iter();
        self.kind == Some(RequestKind::Edit) && initial.any(|run| run.status != ToolStatus::Ok)
    }

    /// Whether clients may hold deltas of a reply that is not stored yet.
    pub fn may_be_replying(&self) -> bool {
        self.purpose == Purpose::Converse
            && self.next == Move::Model
            && self.calls.is_empty()
            && self.paused.is_none()
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &OpenCall> {
        self.calls
            .iter()
            .filter(|open| !matches!(open.stage, Stage::Done(_)))
    }

    pub fn pending_approvals(&self) -> impl Iterator<Item = &ApprovalRequested> {
        self.calls.iter().filter_map(|open| {
            if let Stage::Asked(request) = &open.stage {
                Some(request)
            } else {
                None
            }
        })
    }
}
