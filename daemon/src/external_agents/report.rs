//! Reads what an agent reports during a prompt: its words, plans, tool calls and usage.

use std::path::PathBuf;

use agent_client_protocol_schema::v1::{
    self as acp, ContentBlock, PlanEntryStatus, SessionUpdate, ToolCallContent, ToolCallStatus,
};
use agentd_exec::Capture;
use agentd_protocol::context::{Todo, TodoStatus};
use agentd_protocol::message::{Channel, Usage};
use agentd_text::{headline, shell_word};
use serde_json::Value;

use super::{ExternalAgent, redact};

/// How much of a command's output is kept, if it comes in pieces.
const MAX_TERMINAL_BYTES: usize = 1 << 20;
const MAX_TODOS: usize = 100;
const MAX_TODO_BYTES: usize = 500;
/// No prompt uses more tokens, and the sums of larger counts could overflow.
const MAX_TOKENS: u64 = 1 << 40;
const MAX_DOLLARS: f64 = 1e6;

/// One `session/update`, as far as it matters to agentd.
pub(crate) enum Update {
    Words {
        channel: Channel,
        text: String,
        message: Option<String>,
    },
    Call(Box<acp::ToolCallUpdate>),
    Plan(Vec<Todo>),
    /// What the agent's session has cost so far, in US dollars.
    Cost(f64),
    /// The prompt has failed, although its result will not say so.
    Failed,
    /// It shows only that the agent is alive.
    Other,
}

/// All that an agent has reported of one tool call.
pub(crate) struct CallReport {
    pub(crate) call: acp::ToolCall,
    terminal: Capture,
    terminal_exit: Option<i64>,
}

impl Update {
    pub(crate) fn read(update: Value) -> Self {
        if update["_meta"]["codex"]["threadStatus"]["type"] == "systemError" {
            return Self::Failed;
        }
        let words = |channel, chunk: acp::ContentChunk| match chunk.content {
            ContentBlock::Text(content) => Self::Words {
                channel,
                text: content.text,
                message: chunk.message_id.map(|id| id.to_string()),
            },
            _ => Self::Other,
        };
        match serde_json::from_value(update) {
            Ok(SessionUpdate::AgentMessageChunk(chunk)) => words(Channel::Text, chunk),
            Ok(SessionUpdate::AgentThoughtChunk(chunk)) => words(Channel::Reasoning, chunk),
            Ok(SessionUpdate::ToolCall(call)) => Self::Call(Box::new(call.into())),
            Ok(SessionUpdate::ToolCallUpdate(update)) => Self::Call(Box::new(update)),
            Ok(SessionUpdate::Plan(plan)) => {
                Self::Plan(plan.entries.iter().take(MAX_TODOS).map(todo).collect())
            }
            Ok(SessionUpdate::UsageUpdate(usage)) => {
                let is_dollars = |cost: &acp::Cost| {
                    cost.currency == "USD" && (0.0..MAX_DOLLARS).contains(&cost.amount)
                };
                let cost = usage.cost.filter(is_dollars);
                cost.map_or(Self::Other, |cost| Self::Cost(cost.amount))
            }
            _ => Self::Other,
        }
    }
}

fn todo(entry: &acp::PlanEntry) -> Todo {
    let status = match entry.status {
        PlanEntryStatus::Completed => TodoStatus::Completed,
        PlanEntryStatus::InProgress => TodoStatus::InProgress,
        _ => TodoStatus::Pending,
    };
    let content = headline(&redact(&entry.content), MAX_TODO_BYTES);
    Todo::new(&content, status, &content)
}

impl CallReport {
    pub(crate) fn new(id: acp::ToolCallId) -> Self {
        Self {
            call: acp::ToolCall::new(id, ""),
            terminal: Capture::new(MAX_TERMINAL_BYTES),
            terminal_exit: None,
        }
    }

    pub(crate) fn update(&mut self, update: acp::ToolCallUpdate) {
        // Some agents send a command's output and its end in these extensions.
        let meta = Value::Object(update.meta.unwrap_or_default());
        for name in ["terminal_output", "terminal_output_delta"] {
            self.terminal
                .push(meta[name]["data"].as_str().unwrap_or_default());
        }
        self.terminal_exit = meta["terminal_exit"]["exit_code"]
            .as_i64()
            .or(self.terminal_exit);
        // A result replaces the call's content, and seldom repeats what the call has changed.
        let diffs: Vec<acp::Diff> = self.diffs().cloned().collect();
        self.call.update(update.fields);
        if self.diffs().next().is_none() {
            self.call.content.extend(diffs.into_iter().map(Into::into));
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.call.status == ToolCallStatus::InProgress
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(
            self.call.status,
            ToolCallStatus::Completed | ToolCallStatus::Failed
        )
    }

    /// Whether the call surely ran. An agent also calls it a failure when it refuses a call itself.
    pub(crate) fn has_run(&self) -> bool {
        self.call.status == ToolCallStatus::Completed || self.exit_code().is_some()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.call.status == ToolCallStatus::Failed || self.exit_code().is_some_and(|it| it != 0)
    }

    /// Whether the call's subject is known. It is announced while a model still writes that.
    pub(crate) fn is_described(&self) -> bool {
        match self.call.kind {
            acp::ToolKind::Execute => !self.input()["command"].is_null(),
            _ => !self.paths().is_empty(),
        }
    }

    pub(crate) fn input(&self) -> &Value {
        self.call.raw_input.as_ref().unwrap_or(&Value::Null)
    }

    /// The command line of a call that runs one. Some agents have it only as the title.
    pub(crate) fn command(&self) -> String {
        match &self.input()["command"] {
            Value::String(line) => line.clone(),
            Value::Array(words) => {
                let words = words.iter().filter_map(Value::as_str).map(shell_word);
                words.collect::<Vec<_>>().join(" ")
            }
            _ => self.call.title.clone(),
        }
    }

    pub(crate) fn diffs(&self) -> impl Iterator<Item = &acp::Diff> {
        self.call.content.iter().filter_map(|part| match part {
            ToolCallContent::Diff(diff) => Some(diff),
            _ => None,
        })
    }

    /// Each file that the call names in any way, once.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let changed = self.diffs().map(|diff| diff.path.clone());
        let located = self.call.locations.iter().map(|it| it.path.clone());
        let keys = ["file_path", "filePath", "notebook_path", "path"].into_iter();
        let given = keys.filter_map(|key| self.input()[key].as_str().map(PathBuf::from));
        let mut paths: Vec<PathBuf> = changed.chain(located).chain(given).collect();
        paths.sort();
        paths.dedup();
        paths
    }

    pub(crate) fn exit_code(&self) -> Option<i32> {
        let output = self.call.raw_output.as_ref().unwrap_or(&Value::Null);
        let reported = output["exit_code"]
            .as_i64()
            .or(output["metadata"]["exit"].as_i64());
        self.terminal_exit.or(reported)?.try_into().ok()
    }

    pub(crate) fn output(&self) -> String {
        if self.terminal.total() > 0 {
            return self.terminal.excerpt();
        }
        if let Some(Value::String(text)) = &self.call.raw_output {
            return text.clone();
        }
        let texts = self.call.content.iter().filter_map(|part| match part {
            ToolCallContent::Content(acp::Content {
                content: ContentBlock::Text(it),
                ..
            }) => Some(it.text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

impl ExternalAgent {
    /// The tokens of a prompt, from its result.
    pub(crate) fn usage(&self, result: &Value) -> Usage {
        let count = |name: &str| result["usage"][name].as_u64().unwrap_or(0).min(MAX_TOKENS);
        let (input, output) = (count("inputTokens"), count("outputTokens"));
        // opencode's counts are those of its last model call alone.
        let is_partial = self.known.is_some_and(|known| known.name == "opencode");
        if is_partial || input + output == 0 {
            return Usage::default().unreported(true);
        }
        // Agents disagree on whether the input includes what was cached, and the total tells.
        let (read, written) = (count("cachedReadTokens"), count("cachedWriteTokens"));
        let whole_input = count("totalTokens").saturating_sub(output);
        Usage::new(whole_input.clamp(input, input + read + written), output)
            .cache_read_tokens(read)
            .cache_write_tokens(written)
            .reasoning_tokens(count("thoughtTokens").min(output))
    }
}
