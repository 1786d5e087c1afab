//! An event as it is stored: what clients see, and the detail that only the daemon needs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agentd_protocol::hook::HookFile;
use agentd_protocol::id::{CallId, TurnId};
use agentd_protocol::message::Usage;
use agentd_protocol::{Env, Event, EventKind, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::external::ExternalReply;
use super::gate::Gate;
use super::message::{CallFault, Image, Replay};

/// One event of a stream. `seq` is 0 until a journal appends it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub seq: u64,
    pub at: Time,
    pub turn: Option<TurnId>,
    pub kind: EventKind,
    pub detail: Detail,
}

/// The part of an entry that clients are not shown. It is a stored format: fields are only ever
/// added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Detail {
    /// The text as the model gets it, where that differs from the event's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub faults: BTreeMap<CallId, CallFault>,
    /// Files whose content the model now knows: canonical path to content hash.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub seen: BTreeMap<PathBuf, String>,
    /// The folder in which the next command starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell_cwd: Option<PathBuf>,
    /// The blob that holds the whole of a result that was cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole_output: Option<String>,
    /// The standard output alone of a workflow's command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<String>,
    /// Instruction files that the model has now been given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub instructions: Vec<PathBuf>,
    /// What the model is now told of its situation: a sentence for each topic.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub situation: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<Prefix>,
    /// The skills that this entry's notice, or its prefix, lists for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skills: Option<SkillList>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<Setback>,
    /// How a queued call is cleared to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clearance: Option<Clearance>,
    /// A queued check runs on this copy of the project, and not on the project's own files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<CheckCopy>,
    /// The model of this call runs on this machine.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub local: bool,
    /// The server dropped much of the request for this reply.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub request_was_cut: bool,
    /// This warning says that the model is not shown all of a text of the user's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub warns_of_cut: bool,
    /// This fork keeps the hooks and the folders of the skills that its copied events have loaded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_skills: bool,
    /// The daemon discovered the selected model, because the user had named none.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub found: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<ExternalReply>,
}

/// What every request starts with. It is fixed until a compaction or a change of model, so that
/// caches hit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    /// The system text, in named sections.
    pub sections: Vec<(String, String)>,
    pub tools: Vec<ToolDecl>,
}

/// Which skills a text for the model lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SkillList {
    /// The text lists the skills of these names.
    Named(Vec<String>),
    /// The skills did not all fit, so the text tells the model how to list any skill itself.
    Cut,
}

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolDecl {
    pub name: String,
    pub description: String,
    /// A JSON schema.
    pub parameters: Value,
}

/// What sets a subagent's or a task's session apart from a user's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Profile {
    /// Added to the system text.
    pub prompt: String,
    /// The only tools that it may call.
    pub tools: Option<Vec<String>>,
    pub without_tools: Vec<String>,
    /// Permission rules of its own.
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    /// The file of its kind of agent, if that has hooks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<HookFile>,
    /// The files whose hooks watch its parent's calls, and so its own too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inherited_hooks: Vec<HookFile>,
    /// What would ask a human is denied.
    pub unattended: bool,
    /// Its commands get the plain sandbox, whatever rules, hooks and settings would add.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub confined: bool,
    /// The most model calls in one turn.
    pub max_steps: Option<u32>,
    /// The turn for which a call of the parent waits. The others are reported through the parent's
    /// inbox.
    pub awaited_turn: Option<TurnId>,
    /// The run of tasks whose budget it spends.
    pub run: Option<String>,
    /// Nobody will want to undo its changes, so it takes no checkpoints.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_undo: bool,
}

/// A failure that the loop counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Setback {
    /// The provider said that the request exceeds the window.
    Overflow,
    CompactionFailed,
    /// The user was warned that the server changes requests, for example by cutting them.
    Warned,
    /// A hook said that the turn must not go on.
    Halted,
}

/// Who vouches for a call that no model made. Deny rules hold in every case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Clearance {
    /// The user wrote it, so it does not ask as long as it is confined as the mode demands.
    UserWritten,
    /// As `UserWritten`: a worktree's set-up command. It runs before the turn's other calls.
    Setup,
    /// The call runs no tool. It only asks the user, and does so in every mode.
    Gate(Gate),
    /// As `UserWritten`, in a workflow's template. Once `approved` at its gate, it never asks
    /// again.
    Step {
        variables: Env,
        unconfined: bool,
        approved: bool,
    },
}

/// A throw-away copy of the project, on which the claim is tested that a check failed before.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CheckCopy {
    /// The files as they were when the turn began.
    Before,
    /// The files as the turn has left them. It shows whether a copy behaves as the project does.
    Control,
}

impl Entry {
    pub fn new(kind: impl Into<EventKind>) -> Self {
        Self {
            seq: 0,
            at: Time::now(),
            turn: None,
            kind: kind.into(),
            detail: Detail::default(),
        }
    }

    pub fn in_turn(turn: &TurnId, kind: impl Into<EventKind>) -> Self {
        Self {
            turn: Some(turn.clone()),
            ..Self::new(kind)
        }
    }

    #[must_use]
    pub fn with(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }

    /// The model and the usage of the call that this entry records, if it records one.
    pub fn spent(&self) -> Option<(&str, Usage)> {
        // An external agent reports the usage of a whole prompt at its end.
        if (self.detail.external.as_ref()).is_some_and(|reply| !reply.ends_prompt) {
            return None;
        }
        let asked = match &self.kind {
            EventKind::AssistantMessage(message) => return Some((&message.model, message.usage)),
            EventKind::ContextCompacted(compacted) => {
                return Some((&compacted.model, compacted.usage));
            }
            EventKind::RequestClassified(classified) => classified.asked.as_ref()?,
            EventKind::RouteDecided(decided) => decided.asked.as_ref()?,
            EventKind::ToolFinished(finished) => finished.asked.as_ref()?,
            _ => return None,
        };
        Some((&asked.model, asked.usage))
    }

    /// The part that clients see, without the `seq` and `sessionId` that its place in a stream
    /// gives it.
    pub fn event(&self) -> Event {
        Event::new(self.kind.clone(), self.at).turn_id(self.turn.clone())
    }
}

impl Detail {
    /// The names of the blobs that it refers to.
    pub fn blobs(&self) -> impl Iterator<Item = &str> {
        self.images
            .iter()
            .map(|image| &image.blob)
            .chain(&self.whole_output)
            .map(String::as_str)
    }
}

impl SkillList {
    /// Whether a model that has read this list can find the skill.
    pub(super) fn covers(&self, skill: &str) -> bool {
        match self {
            Self::Named(names) => names.iter().any(|name| name == skill),
            Self::Cut => true,
        }
    }
}

impl Prefix {
    pub fn system(&self) -> String {
        self.sections
            .iter()
            .map(|(_, text)| text.as_str())
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}

impl Profile {
    /// The tools that only reach other tools are always permitted. `mcp__server` names all of a
    /// server's.
    ///
    /// A tool must be in `tools`, if that is set, and must not be in `without_tools`. The name of
    /// `edit_file` or `bash` also stands for the tools that do the same work in another way.
    pub fn permits(&self, tool: &str) -> bool {
        let main_tool = match tool {
            "apply_patch" | "edit_notebook" => "edit_file",
            "job_input" | "job_output" | "job_stop" => "bash",
            other => other,
        };
        let names = |name: &String| {
            name == main_tool
                || tool
                    .strip_prefix(name.as_str())
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
        };
        let listed = self
            .tools
            .as_ref()
            .is_none_or(|tools| tools.iter().any(names));
        (listed || matches!(tool, "find_tools" | "call_tool" | "read_output"))
            && !self.without_tools.iter().any(names)
    }
}
