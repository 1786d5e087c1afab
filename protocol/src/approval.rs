//! Approvals and questions: what waits for a human.

use std::path::PathBuf;

use serde_json::Value;

use crate::id::{ApprovalId, CallId, SessionId, TurnId};
use crate::tool::{ChangeKind, ToolKind};
use crate::{Done, Env, Time};

method! {
    /// Lists what waits for an answer, oldest first.
    "approval/list" => pub struct ApprovalList {} optional {
        /// List only the requests of this session and its subagents.
        session_id: Option<SessionId>,
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Approvals;

    /// Answers an approval or a question. The first answer wins; a later one gets a conflict.
    "approval/answer" => pub struct ApprovalAnswer {
        approval_id: ApprovalId,
        #[serde(deserialize_with = "crate::declare::known")]
        decision: Decision,
    } optional {
        /// A message for the model. For a question, this is the answer.
        message: Option<String>,
        env: Option<Env>,
    } -> Done;
}

wire! {
    /// One page of the requests that wait for an answer.
    pub struct Approvals {
        approvals: Vec<Approval>,
    } optional {
        next_cursor: Option<String>,
    }

    /// A request that has no answer yet.
    pub struct Approval {
        session_id: SessionId,
        at: Time,
        #[serde(flatten)]
        request: ApprovalRequested,
    } optional {
        turn_id: Option<TurnId>,
    }

    /// A call, a plan or a question waits for a human's answer.
    pub struct ApprovalRequested {
        approval_id: ApprovalId,
        kind: ApprovalKind,
        call_id: CallId,
        /// The tool's name.
        name: String,
        arguments: Value,
        /// What is asked, in one line; for a question, the question.
        title: String,
    } optional {
        /// The whole command or diff, as one text.
        preview: String,
        /// All that a person must see in order to decide, in order and never cut. A question has
        /// no parts, because `title` and `choices` are all of it.
        preview_parts: Vec<PreviewPart>,
        /// The sort of work that the call would do.
        tool_kind: Option<ToolKind>,
        /// Why the call needs approval.
        reason: String,
        /// The rules that `always` would save. If there are none, `always` acts as `allow`.
        always: Vec<String>,
        /// What `session` would allow. If there is no offer, `session` acts as `allow`.
        for_session: Option<SessionOffer>,
        /// What the command gets beyond the sandbox, named as in `permission/check`.
        access: Vec<String>,
        /// The hosts that `allow` opens to the whole run, or to the session and its subagents.
        hosts: Vec<String>,
        /// Whether `hosts` are all that needs approval. The request is then allowed as soon as
        /// another request of its run or session has had them approved.
        hosts_only: bool,
        /// Answers that a question suggests.
        choices: Vec<String>,
        /// The subagent that asks. Set only on the copy of the event that is sent, and not stored,
        /// to the followers of the sessions above the subagent.
        agent_id: Option<SessionId>,
    }

    /// One piece of what a request shows. A client that does not know its kind shows its text.
    pub struct PreviewPart {
        kind: PreviewKind,
        text: String,
    } optional {
        /// The file of a diff.
        path: Option<PathBuf>,
        /// The former path of a file that is renamed.
        old_path: Option<PathBuf>,
        /// What a diff does to its file.
        change: Option<ChangeKind>,
        added: u32,
        removed: u32,
    }

    /// What an approval offers to allow for the rest of its session.
    pub struct SessionOffer {
        /// What would be allowed, in words, such as "all edits".
        label: String,
        /// The allow rules that the session and its subagents would get.
        rules: Vec<String>,
    }

    /// A request was answered. This event is also sent, with `deny`, when the turn ends before
    /// anyone has answered.
    pub struct ApprovalAnswered {
        approval_id: ApprovalId,
        decision: Decision,
    } optional {
        message: Option<String>,
    }
}

wire_enum! {
    /// What a request asks for.
    pub enum ApprovalKind {
        Permission = "permission",
        Question = "question",
        /// `allow` accepts the plan, and a list as its message replaces the steps. `deny` with a
        /// message asks for another plan, and without one ends the turn.
        Plan = "plan",
        /// `deny` takes the turn's changes back.
        Changes = "changes",
        /// A workflow's step waits for a yes. The preview has the action, its consequence and the
        /// diff.
        Gate = "gate",
    }

    /// What the text of a [`PreviewPart`] is.
    pub enum PreviewKind {
        /// A shell command, or what would be typed into one.
        Command = "command",
        /// One file's unified diff, with its header. It has no hunks if no lines can be shown.
        Diff = "diff",
        Json = "json",
        Markdown = "markdown",
        /// Plain text, whose lines and spaces matter.
        Text = "text",
    }

    /// The answer to a request. `always` allows the call, and saves rules that allow it from now
    /// on. `session` allows the call, and accepts the request's `forSession`.
    pub enum Decision {
        Allow = "allow",
        Always = "always",
        Deny = "deny",
        Session = "session",
    }
}
