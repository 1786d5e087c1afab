//! What fills the model's window: the prefix and the messages since the last compaction, and how
//! many tokens they are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use agentd_protocol::EventKind;
use agentd_protocol::context::Todo;
use agentd_protocol::id::TurnId;
use agentd_protocol::message::{AssistantMessage, ModelSelected, NoticeKind};
use serde::{Deserialize, Serialize};

use super::fixed_texts::{self, TRIMMED_RESULT};
use super::{Entry, Message, Prefix, Reply, SkillList, ToolCall, ToolResult};
use crate::estimate;

/// What an image is taken to cost, whatever its size.
pub const IMAGE_TOKENS: u64 = 1500;
/// What a message costs beyond its text.
const FRAMING_TOKENS: u64 = 8;

/// All that the next request to the model will hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    /// The model that the prefix was assembled for.
    pub selected: Option<ModelSelected>,
    pub prefix: Arc<Prefix>,
    pub items: Vec<Item>,
    /// The prompts of the latest request, each with its event. A compaction repeats those that it
    /// covers.
    pub request: Vec<(u64, String)>,
    pub request_turn: Option<TurnId>,
    pub todos: Vec<Todo>,
    /// Replies since the todos were written, or since the model was reminded of them.
    pub todos_age: u32,
    /// Whether a server has ever dropped much of a request.
    #[serde(default)]
    pub was_cut_by_server: bool,
    /// The instruction files that the model has been given.
    pub instructions: Vec<PathBuf>,
    /// What the model has been told of its situation: the latest sentence for each topic.
    pub situation: BTreeMap<String, String>,
    /// The folders of the skills that it has been given, in which it may read.
    pub skill_folders: BTreeSet<PathBuf>,
    /// The skills that the prefix lists. Release 0.1.0 recorded no lists, so each of its sessions
    /// is told of the skills once more.
    prefix_skills: Option<SkillList>,
    /// The skills that the notices among the items list, each list with its event.
    announced_skills: Vec<(u64, SkillList)>,
    /// The estimate for the prefix and the items.
    estimated: u64,
    /// How many more tokens than `estimated` the provider counted for the last request.
    surplus: i64,
}

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// The event that added the message.
    pub seq: u64,
    pub message: Arc<Message>,
    /// An estimate of the message's size.
    pub tokens: u64,
}

impl Conversation {
    /// The size of the next request: the provider's last count, and an estimate of what came since.
    pub fn tokens(&self) -> u64 {
        self.estimated.saturating_add_signed(self.surplus)
    }

    pub fn estimated(&self) -> u64 {
        self.estimated
    }

    pub fn messages(&self) -> Vec<Arc<Message>> {
        self.items.iter().map(|item| item.message.clone()).collect()
    }

    /// Whether anything in the model's window tells it of this skill.
    pub fn knows_skill(&self, name: &str) -> bool {
        let announced = self.announced_skills.iter().map(|(_, list)| list);
        announced
            .chain(&self.prefix_skills)
            .any(|list| list.covers(name))
    }

    pub fn apply(&mut self, entry: &Entry) {
        let sent = |text: &String| entry.detail.sent.as_ref().unwrap_or(text).clone();
        match &entry.kind {
            EventKind::ModelSelected(selected) => self.selected = Some(selected.clone()),
            EventKind::UserMessage(message) => {
                if self.request_turn != entry.turn {
                    self.request_turn = entry.turn.clone();
                    self.request.clear();
                }
                self.request.push((entry.seq, message.text.clone()));
                self.push(
                    entry.seq,
                    Message::User {
                        text: sent(&message.text),
                        images: entry.detail.images.clone(),
                    },
                );
            }
            EventKind::Notice(notice) => {
                if notice.kind == NoticeKind::Todos {
                    self.todos_age = 0;
                }
                if let Some(list) = &entry.detail.skills {
                    self.announced_skills.push((entry.seq, list.clone()));
                }
                self.push(entry.seq, Message::user(fixed_texts::notice(&notice.text)));
            }
            EventKind::AssistantMessage(message) => self.add_reply(message, entry),
            EventKind::SkillLoaded(skill) => self.skill_folders.extend(skill.folder.clone()),
            EventKind::TodosUpdated(updated) => {
                self.todos = updated.todos.clone();
                self.todos_age = 0;
            }
            EventKind::ContextTrimmed(trimmed) if trimmed.everything => {
                self.items.clear();
                self.announced_skills.clear();
                self.situation.clear();
                // A new prefix takes in the instruction files that came as notices.
                self.selected = None;
                self.after_rewrite();
            }
            EventKind::ContextTrimmed(trimmed) => {
                for item in self
                    .items
                    .iter_mut()
                    .filter(|item| item.seq <= trimmed.through_seq)
                {
                    if let Some(trimmed) = item.trimmed() {
                        *item = trimmed;
                    }
                }
                self.after_rewrite();
            }
            EventKind::ContextCompacted(compacted) => {
                self.items.retain(|item| item.seq > compacted.through_seq);
                self.situation.clear();
                self.announced_skills
                    .retain(|(seq, _)| *seq > compacted.through_seq);
                self.items.insert(
                    0,
                    Item::new(
                        compacted.through_seq,
                        Message::user(sent(&compacted.summary)),
                    ),
                );
                self.after_rewrite();
            }
            _ => {}
        }
        if let Some(prefix) = &entry.detail.prefix {
            self.prefix = Arc::new(prefix.clone());
            self.prefix_skills = entry.detail.skills.clone();
            self.instructions.clear();
            self.after_rewrite();
        }
        self.instructions
            .extend(entry.detail.instructions.iter().cloned());
        self.situation.extend(entry.detail.situation.clone());
    }

    pub(super) fn push(&mut self, seq: u64, message: Message) {
        let item = Item::new(seq, message);
        self.estimated += item.tokens;
        self.items.push(item);
    }

    fn add_reply(&mut self, message: &AssistantMessage, entry: &Entry) {
        if entry.detail.external.is_some() {
            return self.add_external_reply(message, entry.seq);
        }
        // A count far below the estimate comes from a server that cut the prompt, or that does not
        // count.
        if message.usage.input_tokens >= self.estimated / 3 {
            self.surplus = message.usage.input_tokens as i64 - self.estimated as i64;
        }
        self.todos_age += 1;
        self.was_cut_by_server |= entry.detail.request_was_cut;
        let reply = Reply {
            model: message.model.clone(),
            text: message.text.clone(),
            reasoning: message.reasoning.clone(),
            calls: ToolCall::all_of(message, entry),
            stop: message.stop_reason,
            usage: message.usage,
            replay: entry.detail.replay.clone(),
            warnings: Vec::new(),
            request_was_cut: false,
        };
        self.push(entry.seq, Message::Assistant(reply));
    }

    /// Whoever takes over from an external agent gets its words alone, since its tools are its own.
    fn add_external_reply(&mut self, message: &AssistantMessage, seq: u64) {
        if message.text.trim().is_empty() {
            return;
        }
        let reply = Reply {
            model: message.model.clone(),
            text: message.text.clone(),
            reasoning: String::new(),
            calls: Vec::new(),
            stop: message.stop_reason,
            usage: message.usage,
            replay: None,
            warnings: Vec::new(),
            request_was_cut: false,
        };
        self.push(seq, Message::Assistant(reply));
    }

    /// Follows a trim, a compaction or a new prefix, which all change what earlier requests held.
    fn after_rewrite(&mut self) {
        for item in &mut self.items {
            item.void_signatures();
        }
        let item_tokens: u64 = self.items.iter().map(|item| item.tokens).sum();
        let estimated = self.prefix.tokens() + item_tokens;
        // The surplus shrinks in proportion, until the provider has counted the next request.
        let kept = estimated.min(self.estimated) as i64;
        self.surplus = self.surplus * kept / self.estimated.max(1) as i64;
        self.estimated = estimated;
    }
}

impl Item {
    /// Marks a reply whose provider signed it together with messages that have now changed.
    fn void_signatures(&mut self) {
        // `make_mut` may copy the message, so it is called only if there is something to change.
        let is_signed = matches!(
            &*self.message,
            Message::Assistant(Reply { replay: Some(replay), .. }) if !replay.prefix_changed
        );
        if is_signed
            && let Message::Assistant(reply) = Arc::make_mut(&mut self.message)
            && let Some(replay) = &mut reply.replay
        {
            replay.prefix_changed = true;
        }
    }

    fn new(seq: u64, message: Message) -> Self {
        let text = match &message {
            Message::User { text, .. } | Message::Result(ToolResult { text, .. }) => estimate(text),
            Message::Assistant(reply) => {
                let calls = reply
                    .calls
                    .iter()
                    .map(|call| estimate(&call.arguments.to_string()) + 2 * FRAMING_TOKENS);
                estimate(&reply.text) + estimate(&reply.reasoning) + calls.sum::<u64>()
            }
        };
        let tokens = FRAMING_TOKENS + text + IMAGE_TOKENS * message.images().len() as u64;
        Self {
            seq,
            message: Arc::new(message),
            tokens,
        }
    }

    /// What a trim makes of this item, if it is a result worth dropping.
    pub fn trimmed(&self) -> Option<Self> {
        let Message::Result(result) = &*self.message else {
            return None;
        };
        (self.tokens > 3 * estimate(TRIMMED_RESULT)).then(|| {
            let call_id = result.call_id.clone();
            let name = result.name.clone();
            let result = ToolResult {
                call_id,
                name,
                text: TRIMMED_RESULT.to_owned(),
                images: Vec::new(),
                failed: result.failed,
            };
            Self::new(self.seq, Message::Result(result))
        })
    }
}

impl Prefix {
    pub fn tokens(&self) -> u64 {
        self.sections
            .iter()
            .map(|(_, text)| estimate(text))
            .sum::<u64>()
            + self.tool_tokens()
    }

    pub fn tool_tokens(&self) -> u64 {
        let tools = self.tools.iter();
        tools
            .map(|tool| {
                estimate(&tool.description)
                    + estimate(&tool.parameters.to_string())
                    + 2 * FRAMING_TOKENS
            })
            .sum()
    }
}
