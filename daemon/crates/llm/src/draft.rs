//! Collects a reply while it streams in, in no provider's form, and turns it into a `Reply`.

use agentd_core::{CallFault, Replay, Reply, ToolCall, shallow};
use agentd_protocol::id::CallId;
use agentd_protocol::message::{Channel, StopReason, Usage};
use serde_json::{Map, Value};

use super::cost::Extras;
use super::replay::ReplayItems;
use super::search::Findings;
use super::think::ThinkTags;

/// Receives each piece of text or reasoning as it arrives.
pub type OnDelta<'a> = &'a mut (dyn FnMut(Channel, &str) + Send);

/// The part of a reply that has arrived. Each API's `decode` adds to it.
pub(super) struct Draft<'a> {
    pub(super) text: String,
    pub(super) reasoning: String,
    pub(super) calls: Vec<DraftCall>,
    /// The reply's blocks in order, each after the key by which events refer to it. A call is
    /// represented by its index in `calls`.
    pub(super) blocks: Vec<(Value, Value)>,
    pub(super) replay: ReplayItems,
    pub(super) stop: Option<StopReason>,
    pub(super) usage: Usage,
    pub(super) extras: Extras,
    /// What the provider's own search has found.
    pub(super) findings: Findings,
    /// When set, none of the calls may run, for this reason.
    pub(super) calls_invalid_because: Option<&'static str>,
    /// Whether the first token has arrived.
    pub(super) begun: bool,
    /// Whether the reply is complete, though more events may follow.
    pub(super) may_end: bool,
    /// Whether the stream's last event has arrived.
    pub(super) done: bool,
    tags: ThinkTags,
    on_delta: OnDelta<'a>,
}

/// The part of a tool call that has arrived.
#[derive(Default)]
pub(super) struct DraftCall {
    /// The index or id by which events refer to this call.
    pub(super) key: Value,
    /// The provider's id for the call, which may be blank or a duplicate.
    pub(super) id: String,
    pub(super) name: String,
    pub(super) arguments: String,
    /// An opaque field that the provider wants back.
    pub(super) extra: Value,
}

impl<'a> Draft<'a> {
    pub(super) fn new(on_delta: OnDelta<'a>) -> Self {
        Self {
            text: String::new(),
            reasoning: String::new(),
            calls: Vec::new(),
            blocks: Vec::new(),
            replay: ReplayItems::default(),
            stop: None,
            usage: Usage::default(),
            extras: Extras::default(),
            findings: Findings::default(),
            calls_invalid_because: None,
            begun: false,
            may_end: false,
            done: false,
            tags: ThinkTags::default(),
            on_delta,
        }
    }

    /// Adds a piece of text or reasoning, and reports it as a delta.
    pub(super) fn push(&mut self, channel: Channel, piece: &str) {
        if piece.is_empty() {
            return;
        }
        self.begun = true;
        if channel == Channel::Text {
            self.text.push_str(piece);
        } else {
            self.reasoning.push_str(piece);
        }
        (self.on_delta)(channel, piece);
    }

    /// Adds text that may open with its reasoning in tags.
    pub(super) fn push_tagged(&mut self, piece: &str) {
        self.begun |= !piece.is_empty();
        // The parser is taken out so that its callback can borrow the draft.
        let mut tags = std::mem::take(&mut self.tags);
        tags.push(piece, |channel, piece| self.push(channel, piece));
        self.tags = tags;
    }

    /// Starts a call, and notes its place among the blocks.
    pub(super) fn start_call(&mut self, call: DraftCall) {
        self.begun = true;
        self.blocks.push((Value::Null, self.calls.len().into()));
        self.calls.push(call);
    }

    /// Finds the latest call with this key.
    pub(super) fn call(&mut self, key: &Value) -> Option<&mut DraftCall> {
        self.calls.iter_mut().rfind(|call| call.key == *key)
    }

    /// Decides why the reply ended. Servers mislabel replies with calls, so the calls that arrived
    /// count for more than the reported reason.
    fn stop_reason(&self) -> StopReason {
        match self.stop {
            Some(stop @ (StopReason::Length | StopReason::Refusal)) => stop,
            _ if !self.calls.is_empty() => StopReason::ToolCalls,
            Some(StopReason::Pause) => StopReason::Pause,
            _ => StopReason::End,
        }
    }

    /// Completes the reply. A call whose arguments cannot be used is kept, with the reason.
    pub(super) fn finish(mut self, model: &str) -> Reply {
        std::mem::take(&mut self.tags).flush(|channel, piece| self.push(channel, piece));
        let stop = self.stop_reason();
        let withdrawn = (stop == StopReason::Refusal).then_some("the provider withdrew this reply");
        let invalid_because = self.calls_invalid_because.or(withdrawn);

        let count = self.calls.len();
        let mut calls = Vec::new();
        for (index, call) in self.calls.into_iter().enumerate() {
            let is_last = index + 1 == count;
            let parsed = match invalid_because {
                Some(reason) => Err(CallFault::Malformed(reason.to_owned())),
                None => parse_arguments(&call.arguments, is_last.then_some(stop)),
            };
            let (arguments, fault) = match parsed {
                Ok(arguments) => (arguments, None),
                Err(fault) => (Map::new(), Some(fault)),
            };
            let name = if call.name.is_empty() {
                "unnamed".to_owned()
            } else {
                call.name
            };
            calls.push(ToolCall {
                id: CallId::generate(),
                name,
                arguments: arguments.into(),
                fault,
            });
            self.replay.add_call(call.id, call.extra);
        }
        self.replay
            .set_blocks(self.blocks.into_iter().map(|(_, block)| block).collect());
        let is_storable = |replay: &Replay| shallow(&replay.items.to_string()).is_ok();
        Reply {
            model: model.to_owned(),
            text: self.text,
            reasoning: self.reasoning,
            usage: self.usage,
            replay: self.replay.into_replay(model).filter(is_storable),
            warnings: Vec::new(),
            request_was_cut: false,
            calls,
            stop,
        }
    }
}

/// Parses a call's arguments. `followed_by` is the reply's stop reason if this call came last,
/// since only the last call can have been cut off.
fn parse_arguments(
    text: &str,
    followed_by: Option<StopReason>,
) -> Result<Map<String, Value>, CallFault> {
    shallow(text).map_err(|error| CallFault::Malformed(error.message))?;
    match serde_json::from_str(text) {
        Ok(Value::Object(arguments)) => Ok(arguments),
        _ if followed_by == Some(StopReason::Length) => Err(CallFault::Cut),
        _ if matches!(text.trim(), "" | "null") => Ok(Map::new()),
        Ok(_) => Err(CallFault::Malformed(
            "the arguments are not a JSON object".to_owned(),
        )),
        Err(error) => Err(CallFault::Malformed(format!(
            "the arguments are not valid JSON: {error}"
        ))),
    }
}
