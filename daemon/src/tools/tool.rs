//! The `Tool` trait and the types around it: how a tool is declared, what a call would touch, and
//! what a call returns.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use agentd_core::{Clearance, OpenCall};
use agentd_core::{Image, ToolDecl};
use agentd_exec::{Grant, Streams};
use agentd_policy::{Access, Origin, Segment};
use agentd_protocol::id::CallId;
use agentd_protocol::phase::ModelCall;
use agentd_protocol::tool::{Change, Connection, ToolKind};
use agentd_protocol::{Env, EventKind};
use agentd_store::{LiveText, Statement};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::schema::schema_for;
use super::{Scope, Subject};

/// Something that a model, a client or a workflow can call. The pipeline calls `prepare`, has the
/// policy or the user decide, and then calls `run`.
#[async_trait]
pub(crate) trait Tool: Send + Sync {
    fn spec(&self) -> &Spec;

    /// Whether this session's model is told of the tool. A call is still up to `prepare`.
    fn is_offered(&self, _scope: &Scope) -> bool {
        true
    }

    /// Says what the call would touch, and changes nothing. The arguments have passed the schema.
    /// The pipeline calls this again after an approval, so its checks hold when `run` starts.
    async fn prepare(&self, _arguments: &Value, _scope: &Scope) -> Result<Intent, ToolError> {
        Ok(Intent::default())
    }

    /// Whether `run` itself awaits [`Call::start_on_disk`] before its first effect. Such a tool gets
    /// ready while the disk is written.
    fn waits_for_its_start(&self) -> bool {
        false
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError>;
}

/// A source of tools that depend on the project and come and go, such as those of MCP servers.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// Returns a few lines for the system prompt that say what can be found here. It never waits
    /// for a server.
    async fn summary(&self, scope: &Scope) -> Option<String>;

    /// Returns the tools that match a query.
    async fn search(&self, scope: &Scope, query: &str) -> Matches;

    /// Returns the tool with this name, or `None` if the name does not belong to this source.
    async fn lookup(&self, scope: &Scope, name: &str) -> Option<Result<Arc<dyn Tool>, ToolError>>;
}

/// The result of a search for tools.
pub(crate) struct Matches {
    /// The best match comes first.
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    /// Remarks for the model, such as which server could not be asked.
    pub(crate) notes: Vec<String>,
}

/// What models and the pipeline know about a tool.
pub(crate) struct Spec {
    /// The name, description and schema that a model is sent.
    pub(crate) decl: ToolDecl,
    pub(crate) origin: Origin,
    pub(crate) exposure: Exposure,
    pub(crate) effect: Effect,
    /// How clients show a call. No model sees these two.
    pub(crate) kind: ToolKind,
    pub(crate) subject: Subject,
}

/// Which models have a tool declared in every request. A model can call any tool by its name,
/// whether or not the tool is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exposure {
    /// The tool is declared to every model, even a small one.
    Essential,
    /// The tool is declared to all but small models.
    Core,
    /// The tool is not declared. A model finds it with `find_tools`.
    OnDemand,
    /// The tool is neither declared nor found. It serves the daemon's own calls, or is declared
    /// in place of another tool.
    Internal,
}

/// What running a call does, which decides how the call is scheduled and recovered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// The call changes nothing. It runs in parallel with its neighbours, is dropped on a cancel,
    /// and is repeated after a crash.
    Reads,
    /// The call changes only what commits with its result, or what is safe to do twice. It runs
    /// alone, and is repeated after a crash.
    Records,
    /// The call starts work that `run` finds again by the call's id. It runs in parallel with its
    /// neighbours, and is repeated after a crash.
    Delegates,
    /// The call may change anything. It runs alone, after a checkpoint is saved and its start is
    /// on disk. After a crash its outcome is unknown.
    Changes,
}

/// A call that is cleared to run.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) scope: Scope,
    pub(crate) id: CallId,
    /// What the call's commands may do beyond the plain sandbox. With `unconfined` they run
    /// without a sandbox.
    pub(crate) sandbox: Grant,
    /// If there are any, a command must run as these, each with its own grant.
    pub(crate) segments: Vec<Segment>,
    /// What a workflow's step adds to its command's environment.
    pub(crate) variables: Env,
    /// Whether a command's standard output is kept apart from its standard error. It is for a
    /// workflow's step, whose result is the standard output alone.
    pub(crate) streams: Streams,
    pub(crate) role: Role,
    /// Fires on a cancel. The tool then has three seconds to return what it has.
    pub(crate) cancel: CancellationToken,
    /// Sends output to the clients that are watching. This output is not stored.
    pub(crate) live: LiveText,
    /// What the user wrote with their answer, if the call asked for one.
    pub(crate) answer: Option<String>,
    pub(super) start_is_on_disk: watch::Receiver<bool>,
}

impl Call {
    /// Waits until the log on disk says that this call has started.
    pub(super) fn start_on_disk(&self) -> impl Future<Output = io::Result<()>> + use<> {
        let mut is_on_disk = self.start_is_on_disk.clone();
        async move {
            match is_on_disk.wait_for(|is_on_disk| *is_on_disk).await {
                Ok(_) => Ok(()),
                Err(_) => Err(io::Error::other("the call's start could not be recorded")),
            }
        }
    }

    /// Whether the result goes to a workflow's next step, which cannot ask for more as a model can.
    pub(crate) fn needs_whole_result(&self) -> bool {
        matches!(self.streams, Streams::Apart)
    }
}

/// What a command is for. Checks and set-up are written to be repeated.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Setup,
    Check,
    /// A check that runs on the session's throw-away copy of the project.
    CheckOnCopy,
    Other,
}

impl Role {
    pub(super) fn of(open: &OpenCall) -> Self {
        match open.clearance() {
            Some(Clearance::Setup) => Self::Setup,
            _ if open.copy().is_some() => Self::CheckOnCopy,
            _ if open.is_repeatable() => Self::Check,
            _ => Self::Other,
        }
    }
}

/// What a call would touch, for the policy to judge and the user to read.
#[derive(Debug, Default)]
pub(crate) struct Intent {
    pub(crate) accesses: Vec<Access>,
    /// One line, such as "Edit src/main.rs".
    pub(crate) title: String,
    /// The command or the diff.
    pub(crate) preview: String,
    /// If set, the call is a question for the user, with `title` as its text and these choices.
    pub(crate) choices: Option<Vec<String>>,
}

/// The result of a call that ran.
#[derive(Default)]
pub(crate) struct Output {
    pub(crate) text: String,
    /// The call ran and went wrong, like a command that exits with 1.
    pub(crate) failed: bool,
    pub(crate) exit_code: Option<i32>,
    /// A command's standard output alone, if its streams were kept apart.
    pub(crate) stdout: Option<String>,
    pub(crate) images: Vec<Image>,
    pub(crate) changes: Vec<Change>,
    /// Where a sandboxed command connected, or tried to.
    pub(crate) connections: Vec<Connection>,
    /// The call that the tool made to a model, which counts as the turn's spending.
    pub(crate) asked: Option<ModelCall>,
    /// The files whose content the model now knows, as a map from canonical path to content hash.
    /// They are added to `State::seen`.
    pub(crate) seen: BTreeMap<PathBuf, String>,
    /// The folder in which the next command starts. It becomes `State::shell_cwd`.
    pub(crate) shell_cwd: Option<PathBuf>,
    /// Events that commit together with the result.
    pub(crate) events: Vec<EventKind>,
    /// Database changes that commit together with the result.
    pub(crate) statements: Vec<Statement>,
}

/// An error for the model: what went wrong, and what to try next. It never ends the turn.
#[derive(Debug)]
pub(crate) struct ToolError(pub(crate) String);

/// The arguments of a tool that takes none.
#[derive(JsonSchema)]
pub(crate) struct NoArguments {}

impl Spec {
    /// Declares a built-in tool, whose schema is derived from the struct `Arguments`.
    pub(crate) fn new<Arguments: JsonSchema>(
        name: &str,
        description: &str,
        exposure: Exposure,
        effect: Effect,
    ) -> Self {
        let decl = ToolDecl {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters: schema_for::<Arguments>(),
        };
        Self {
            decl,
            origin: Origin::BuiltIn,
            exposure,
            effect,
            kind: ToolKind::Other,
            subject: Subject::Arguments,
        }
    }

    /// Says what sort of work a call does, and what its title names.
    pub(crate) fn labelled(self, kind: ToolKind, subject: Subject) -> Self {
        Self {
            kind,
            subject,
            ..self
        }
    }
}

impl Output {
    /// The result of a call that succeeded.
    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// The result of a call that ran and failed.
    pub(crate) fn failure(text: impl Into<String>) -> Self {
        Self {
            failed: true,
            ..Self::text(text)
        }
    }

    /// A result that lists `lines`, or says `if_empty` if there are none.
    pub(crate) fn list(lines: &[String], if_empty: &str) -> Self {
        if lines.is_empty() {
            Self::text(if_empty)
        } else {
            Self::text(lines.join("\n"))
        }
    }
}

impl<E: Display> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(format!("{error:#}"))
    }
}

/// Parses a call's arguments into the tool's own type.
pub(crate) fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| ToolError(format!("Wrong arguments: {error}.")))
}
