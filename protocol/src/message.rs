//! What the user, the daemon and the model say.

use std::ops::AddAssign;

use serde_json::Value;

use crate::id::{CallId, MessageId};

wire! {
    /// A prompt reached the model.
    pub struct UserMessage {
        message_id: MessageId,
        text: String,
    } optional {
        /// The names of its attachments.
        attachments: Vec<String>,
    }

    /// A notice is in the inbox. A `message.notice` with the same id follows when the model gets
    /// it.
    pub struct NoticeQueued {
        message_id: MessageId,
        kind: NoticeKind,
        text: String,
    } optional {
        /// Whether the notice starts a turn if none is running.
        wakes: bool,
    }

    /// The daemon told the model something.
    pub struct Notice {
        message_id: MessageId,
        kind: NoticeKind,
        text: String,
    }

    /// One whole reply of the model. It replaces the deltas with its id.
    pub struct AssistantMessage {
        message_id: MessageId,
        text: String,
        model: String,
        stop_reason: StopReason,
        usage: Usage,
    } optional {
        reasoning: String,
        tool_calls: Vec<RequestedCall>,
    }

    /// A tool call that the model asked for.
    pub struct RequestedCall {
        call_id: CallId,
        name: String,
        arguments: Value,
    } optional {
        #[serde(flatten)]
        label: crate::tool::CallLabel,
    }

    /// The reply broke off: drop the deltas with this id.
    pub struct MessageDiscarded { message_id: MessageId }

    /// A piece of a reply. It is not stored, and may be merged with its neighbours.
    pub struct MessageDelta {
        message_id: MessageId,
        channel: Channel,
        /// Where `text` starts in this channel, in UTF-8 bytes.
        offset: u64,
        text: String,
    }

    /// The session uses this model from now on.
    pub struct ModelSelected {
        model: String,
        reason: String,
        /// It is 0 for another vendor's agent, which manages its window itself.
        context_window: u32,
    }

    /// A request failed, and is sent again after a delay.
    pub struct ModelRetrying {
        attempt: u32,
        delay_ms: u64,
        error: String,
    }

    /// Tokens, and what they cost.
    #[derive(Copy, Default)]
    pub struct Usage {
        /// All of the input, cached or not.
        input_tokens: u64,
        output_tokens: u64,
    } optional {
        cache_read_tokens: u64,
        cache_write_tokens: u64,
        /// The part of `outputTokens` that was spent on reasoning.
        reasoning_tokens: u64,
        /// The cost in US dollars. Absent when a model's price is unknown.
        cost: Option<f64>,
        /// Another vendor's agent did some of the work and reported no tokens for it, so the counts
        /// are too low by an unknown amount.
        unreported: bool,
    }
}

wire_enum! {
    /// The part of a reply that a delta belongs to.
    pub enum Channel {
        Text = "text",
        Reasoning = "reasoning",
    }

    /// Why the model ended a reply.
    pub enum StopReason {
        End = "end",
        ToolCalls = "toolCalls",
        /// The output limit or the window cut the reply.
        Length = "length",
        Refusal = "refusal",
        /// The provider asks for the request to be sent again, with this reply in it.
        Pause = "pause",
    }

    /// What a notice to the model is about.
    pub enum NoticeKind {
        /// A background command ended.
        Job = "job",
        /// A subagent or a parent wrote, or a subagent ended.
        Agent = "agent",
        /// Output of a hook.
        Hook = "hook",
        /// Instructions, memories or code that are relevant to the work.
        Context = "context",
        /// The date, git, the mode, the sandbox, the project's check, and who is watching.
        Situation = "situation",
        /// The mode or the files changed without the model's doing.
        Change = "change",
        /// Where the work stands, after an interruption.
        Brief = "brief",
        /// The todo list is stale.
        Todos = "todos",
        /// The model repeats itself.
        Loop = "loop",
        /// The model's reply was cut, empty, or held a tool call as text.
        Reply = "reply",
        /// The turn enters another phase.
        Phase = "phase",
        /// The answer does not fit its schema.
        Output = "output",
        /// A check failed.
        Check = "check",
    }
}

impl AddAssign for Usage {
    /// Adds up two usages. The sum has a cost only if the cost of every part is known.
    fn add_assign(&mut self, other: Self) {
        let cost = |usage: &Self| {
            let is_nothing = usage.input_tokens + usage.output_tokens == 0 && !usage.unreported;
            usage.cost.or(is_nothing.then_some(0.0))
        };
        if self.cost.is_some() || other.cost.is_some() {
            self.cost = cost(self)
                .zip(cost(&other))
                .map(|(ours, theirs)| ours + theirs);
        }
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
        self.cache_read_tokens += other.cache_read_tokens;
        self.cache_write_tokens += other.cache_write_tokens;
        self.reasoning_tokens += other.reasoning_tokens;
        self.unreported |= other.unreported;
    }
}
