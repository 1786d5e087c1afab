//! What a session's log knows of another vendor's agent that works in it.
//!
//! Such an agent does a whole prompt in one step. Each of its tool calls is recorded as a reply
//! with that call, and a last reply without a call ends the prompt and holds its usage. The agent
//! runs its calls itself, so they never enter the pipeline or the conversation.

use agentd_protocol::EventKind;
use agentd_protocol::external::agent_in;
use agentd_protocol::id::MessageId;
use agentd_protocol::message::{NoticeKind, NoticeQueued};
use agentd_protocol::tool::ToolStatus;
use agentd_text::headline;
use serde::{Deserialize, Serialize};

use super::{Entry, Stage, State, Turn, UNKNOWN_OUTCOME, abandon};

/// How much of a call's arguments the agent is reminded of.
const MAX_ARGUMENT_BYTES: usize = 300;

/// Marks a reply as an external agent's. It is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExternalReply {
    /// The agent's own id for its session.
    pub session: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ends_prompt: bool,
    /// What the agent says that its whole session has cost, in US dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_so_far: Option<f64>,
    /// Why the agent of an attempt has given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gave_up: Option<String>,
}

/// The agent's own session, which it can be asked to load again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExternalSession {
    /// The agent, as `agent:NAME`.
    pub model: String,
    pub id: String,
    /// The agent knows the conversation up to this event.
    pub told_through: u64,
    pub cost_so_far: f64,
}

impl State {
    /// Whether an external agent, and not a model, was the last to be given the work.
    pub fn is_external(&self) -> bool {
        let selected = self.conversation.selected.as_ref();
        selected.is_some_and(|selected| agent_in(&selected.model).is_some())
    }

    pub(super) fn apply_to_external(&mut self, entry: &Entry) {
        match (&entry.kind, &entry.detail.external) {
            (EventKind::AssistantMessage(message), Some(reply)) => {
                let earlier = self.external.take().filter(|it| it.id == reply.session);
                let cost_so_far = reply.cost_so_far.or(earlier.map(|it| it.cost_so_far));
                self.external = Some(ExternalSession {
                    model: message.model.clone(),
                    id: reply.session.clone(),
                    told_through: entry.seq,
                    cost_so_far: cost_so_far.unwrap_or_default(),
                });
                self.gave_up.clone_from(&reply.gave_up);
            }
            // The agent's session holds what the user has just cleared away.
            (EventKind::ContextTrimmed(trimmed), _) if trimmed.everything => self.external = None,
            _ => {}
        }
    }
}

/// The entries that close the calls which an agent has left open, and that tell it of them.
pub fn cut_short(turn: &Turn) -> Vec<Entry> {
    let mut entries = abandon(turn, Some(UNKNOWN_OUTCOME));
    let mut text = String::new();
    for open in turn.unfinished() {
        let outcome = if let Stage::Asked(_) = open.stage {
            set_never_ran(&mut entries, open.call.id.as_str());
            "it waited for approval, and did not run"
        } else {
            "its outcome is unknown, so check what it did before you repeat it"
        };
        let arguments = headline(&open.call.arguments.to_string(), MAX_ARGUMENT_BYTES);
        text += &format!("\n- {} {arguments}: {outcome}.", open.call.name);
    }
    if !text.is_empty() {
        let text = format!("These calls were cut short, and their processes were ended:{text}");
        let notice = NoticeQueued::new(MessageId::generate(), NoticeKind::Change, text);
        entries.push(Entry::new(notice));
    }
    entries
}

fn set_never_ran(entries: &mut [Entry], call: &str) {
    for entry in entries {
        if let EventKind::ToolFinished(finished) = &mut entry.kind
            && finished.call_id.as_str() == call
            && finished.status == ToolStatus::Interrupted
        {
            "The agent was stopped before this call ran.".clone_into(&mut finished.output);
        }
    }
}
