//! What keeps a long session on track: todos, compaction, evidence and the brief.

use serde_json::Value;

use crate::approval::Approval;
use crate::id::{SessionId, TurnId};
use crate::message::Usage;
use crate::session::Session;
use crate::turn::{TurnFinished, TurnPaused, Verdict};
use crate::{Env, Time};

method! {
    /// Summarises the older part of the conversation, as a turn of its own.
    "session/compact" => pub struct SessionCompact {
        session_id: SessionId,
    } optional {
        /// What the summary should focus on.
        instructions: String,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> crate::turn::Accepted;

    /// Shows what fills the model's window.
    "session/context" => pub struct SessionContext {
        session_id: SessionId,
    } optional {
        /// Also return the body of the next request, as it would be sent.
        request: bool,
        env: Option<Env>,
    } -> Context;

    /// Says where a session stands, for someone who comes back to it. No model is asked.
    "session/brief" => pub struct SessionBrief { session_id: SessionId } -> Brief;

    /// Lists a session's checks, denials, hook blocks and compactions, oldest first.
    "session/evidence" => pub struct SessionEvidence {
        session_id: SessionId,
    } optional {
        cursor: Option<String>,
        limit: Option<u32>,
    } -> EvidenceList;
}

wire! {
    /// What fills the model's context window.
    pub struct Context {
        model: String,
        context_window: u32,
        /// The tokens in use: the provider's last count, plus an estimate of what was added since.
        tokens: u64,
        /// Above this many tokens, the daemon makes room before it sends a request.
        limit: u64,
        sections: Vec<ContextSection>,
    } optional {
        request: Option<Value>,
    }

    /// One part of the context, with an estimate of its tokens.
    pub struct ContextSection {
        name: String,
        tokens: u64,
    }

    /// Where a session stands, for someone who comes back to it.
    pub struct Brief {
        session: Session,
        /// The latest request.
        goal: String,
        todos: Vec<Todo>,
        files_changed: Vec<String>,
        /// The latest evidence, oldest first.
        evidence: Vec<Evidence>,
        /// What waits for the user, in this session and its subagents.
        approvals: Vec<Approval>,
        /// The commands that run in the background.
        jobs: Vec<String>,
        /// What happened since the user's last prompt or answer.
        since_user: Activity,
    } optional {
        /// The subagents that are still at work.
        agents: Vec<Session>,
        paused: Option<TurnPaused>,
        /// The session's usage with that of its subagents, if it has any.
        tree_usage: Option<Usage>,
        last_turn: Option<TurnFinished>,
    }

    /// What a session has done since a given time.
    #[derive(Copy, Default)]
    pub struct Activity {
        since: Time,
        replies: u32,
        tool_calls: u32,
        turns_finished: u32,
        restarts: u32,
    }

    /// One page of a session's evidence.
    pub struct EvidenceList {
        evidence: Vec<Evidence>,
    } optional {
        next_cursor: Option<String>,
    }

    /// A check, a denial, a hook's block, a compaction, or the connections of a command.
    pub struct Evidence {
        seq: u64,
        at: Time,
        kind: EvidenceKind,
        text: String,
    } optional {
        /// A check's result.
        verdict: Option<Verdict>,
        turn_id: Option<TurnId>,
    }

    /// A client asked for the conversation to be summarised.
    pub struct CompactionQueued {} optional { instructions: String }

    /// The todo list was replaced. The event holds the whole new list.
    pub struct TodosUpdated { todos: Vec<Todo> }

    /// One item of the model's todo list.
    pub struct Todo {
        content: String,
        status: TodoStatus,
        /// The step as it reads while under way: "Running the tests".
        active_form: String,
    }

    /// The model no longer sees the output of the tool calls up to an event.
    pub struct ContextTrimmed {
        through_seq: u64,
        tokens_before: u64,
        tokens_after: u64,
    } optional {
        /// The model no longer sees any earlier message, as between the parts of a review.
        everything: bool,
    }

    /// The model sees a summary in place of the messages up to an event.
    pub struct ContextCompacted {
        through_seq: u64,
        summary: String,
        tokens_before: u64,
        tokens_after: u64,
        /// The model that wrote the summary.
        model: String,
        usage: Usage,
    }
}

wire_enum! {
    pub enum EvidenceKind {
        Check = "check",
        Denial = "denial",
        Hook = "hook",
        Compaction = "compaction",
        Connection = "connection",
    }

    pub enum TodoStatus {
        Pending = "pending",
        InProgress = "in_progress",
        Completed = "completed",
    }
}
