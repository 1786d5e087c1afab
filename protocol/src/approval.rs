//! Approvals and questions: what waits for a human.

use serde_json::Value;

use crate::id::{ApprovalId, CallId, SessionId, TurnId};
use crate::{Done, Env, Time};

method! {
    /// Lists what waits for an answer, oldest first.
    "approval/list" => pub struct ApprovalList {} optional {
        /// Only those of this session and its subagents.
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
        /// Goes to the model. For a question, it is the answer.
        message: Option<String>,
        env: Option<Env>,
    } -> Done;
}

wire! {
    pub struct Approvals { approvals: Vec<Approval> } optional { next_cursor: Option<String> }

    /// A request that has no answer yet.
    pub struct Approval {
        session_id: SessionId,
        at: Time,
        #[serde(flatten)]
        request: ApprovalRequested,
    } optional { turn_id: Option<TurnId> }

    pub struct ApprovalRequested {
        approval_id: ApprovalId,
        kind: ApprovalKind,
        call_id: CallId,
        /// The tool.
        name: String,
        arguments: Value,
        /// What is asked, in one line; for a question, the question.
        title: String,
    } optional {
        /// The command or the diff.
        preview: String,
        /// Why it must be asked.
        reason: String,
        /// The rules that `always` would save. Without any, it acts as `allow`.
        always: Vec<String>,
        /// Answers that a question suggests.
        choices: Vec<String>,
        /// The subagent that asks. Set on the unstored copy that the followers of its ancestors get.
        agent_id: Option<SessionId>,
    }

    /// Also sent, as `deny`, when the turn ends before anyone has answered.
    pub struct ApprovalAnswered { approval_id: ApprovalId, decision: Decision } optional { message: Option<String> }
}

wire_enum! {
    pub enum ApprovalKind {
        Permission = "permission",
        Question = "question",
        /// `allow` accepts the plan, and a list as its message replaces the steps. `deny` with a message asks for
        /// another plan, and without one ends the turn.
        Plan = "plan",
        /// `deny` takes the turn's changes back.
        Changes = "changes",
        /// A workflow's step waits for a yes. The preview has the action, its consequence and the diff.
        Gate = "gate",
    }

    pub enum Decision { Allow = "allow", Always = "always", Deny = "deny" }
}
