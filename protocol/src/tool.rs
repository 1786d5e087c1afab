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
        #[serde(flatten)]
        label: CallLabel,
    }

    /// The call is allowed, and about to run.
    pub struct ToolStarted {
        call_id: CallId,
        name: String,
        arguments: Value,
    } optional {
        #[serde(flatten)]
        label: CallLabel,
    }

    /// How to show a call, so that a client needs to know no tool. Its texts hold no known secret.
    #[derive(Default)]
    pub struct CallLabel {} optional {
        /// The call in one short line: the tool's name, and then its subject.
        title: String,
        /// The sort of work that the call does.
        kind: Option<ToolKind>,
        /// The whole command, path, pattern or query that the call works on.
        subject: String,
        /// The one file that the call reads or edits. It is relative to the session's folder, or
        /// absolute.
        path: Option<PathBuf>,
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
    /// The sort of work that a call does, by which a client picks an icon or a layout.
    pub enum ToolKind {
        Read = "read",
        Edit = "edit",
        Delete = "delete",
        Move = "move",
        Search = "search",
        /// The call runs a command, or types into one.
        Execute = "execute",
        Fetch = "fetch",
        Think = "think",
        /// The call starts or directs a subagent.
        Delegate = "delegate",
        /// The call writes the todo list, which `todos.updated` shows.
        Todo = "todo",
        Other = "other",
    }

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
