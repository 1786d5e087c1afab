//! Tool calls.

use std::path::PathBuf;

use serde_json::Value;

use crate::Env;
use crate::approval::ApprovalKind;
use crate::id::{CallId, SessionId};

method! {
    /// Runs one tool call as a turn of its own, with no model. It passes the same rules and hooks
    /// as the model's calls.
    "session/call" => pub struct SessionCall {
        session_id: SessionId,
        name: String,
        arguments: Value,
    } optional {
        /// What becomes of the call if it needs a human.
        #[serde(deserialize_with = "crate::declare::known")]
        on_ask: crate::run::OnAsk,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> crate::turn::Accepted;
}

wire! {
    /// A client or the daemon asked for a tool call.
    pub struct CallQueued {
        call_id: CallId,
        name: String,
        arguments: Value,
    } optional {
        /// Set when the call's result is a check of the work. It is the name under which the check
        /// is recorded.
        check: Option<String>,
        /// Set when the call runs no tool, and only asks the user for an approval of this kind.
        /// Show its `approval.requested`, and not the call.
        asks: Option<ApprovalKind>,
        /// What becomes of the call if it needs a human.
        on_ask: crate::run::OnAsk,
    }

    /// The call is allowed, and about to run.
    pub struct ToolStarted {
        call_id: CallId,
        name: String,
        arguments: Value,
    }

    /// A piece of a running call's output. It is not stored; a reader that falls far behind sees
    /// `offset` jump.
    pub struct ToolOutput {
        call_id: CallId,
        offset: u64,
        text: String,
    }

    /// The call's result. A call that never ran has no `tool.started`.
    pub struct ToolFinished {
        call_id: CallId,
        name: String,
        status: ToolStatus,
        /// What the model was given.
        output: String,
    } optional {
        changes: Vec<Change>,
        /// A command's exit status.
        exit_code: Option<i32>,
        /// Why the permission rules or the mode denied the call, in one line.
        reason: Option<String>,
        /// Where a sandboxed command connected, or tried to. Each place is listed once.
        connections: Vec<Connection>,
        /// The call that the tool itself made to a model, as `web_search` does.
        asked: Option<crate::phase::ModelCall>,
    }

    /// A place outside the sandbox that a command connected to, or was refused.
    pub struct Connection {
        /// A name or an address. An IPv6 address is in brackets.
        host: String,
        port: u16,
        allowed: bool,
    }

    /// What happened to one file.
    pub struct Change {
        /// The file's path, relative to the session's folder when it lies inside.
        path: PathBuf,
        kind: ChangeKind,
        /// A unified diff; empty for a binary file.
        diff: String,
    } optional {
        added: u32,
        removed: u32,
    }
}

wire_enum! {
    pub enum ToolStatus {
        Ok = "ok",
        Error = "error",
        Denied = "denied",
        /// A cancel or a restart cut the call short.
        Interrupted = "interrupted",
    }

    pub enum ChangeKind {
        Created = "created",
        Modified = "modified",
        Deleted = "deleted",
    }
}
