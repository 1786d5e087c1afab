//! Sessions: creating, listing and following them.

use std::path::PathBuf;

use crate::agent::{Untracked, Worktree};
use crate::id::{RunId, SessionId, TurnId};
use crate::message::Usage;
use crate::{Done, Env, Event, Subscription, Time};

method! {
    /// Creates a session in a folder.
    "session/create" => pub struct SessionCreate {
        cwd: PathBuf,
    } optional {
        /// The model, as `provider/model`. By default the settings decide, or else the keys and
        /// local servers that are present. `agent:NAME` hands the work to another vendor's agent.
        model: Option<String>,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        permission_mode: Option<PermissionMode>,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        effort: Option<Effort>,
        title: Option<String>,
        /// Work in a git worktree of its own, made from the checkout as it is now. `session/apply`
        /// merges it back.
        worktree: bool,
        /// Never send anything from the session or its subagents to a model that is not on this
        /// machine.
        local_only: bool,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> NewSession;

    /// Changes a session's model, mode, effort, title, folders or MCP servers, from its next step
    /// on.
    "session/update" => pub struct SessionUpdate {
        session_id: SessionId,
    } optional {
        model: Option<String>,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        permission_mode: Option<PermissionMode>,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        effort: Option<Effort>,
        title: Option<String>,
        /// Never send anything to a model that is not on this machine. This cannot be turned off
        /// again.
        local_only: bool,
        /// Take back all that approvals have allowed for this session.
        ask_again: bool,
        /// Take back these of the session's `allow` rules.
        revoke: Vec<String>,
        /// Go back to the effort that the settings or the provider choose. `effort` wins over this.
        default_effort: bool,
        /// Folders that become part of the workspace of the session and its subagents, for the file
        /// tools and the sandbox. The paths are absolute. The model is told.
        add_directories: Vec<PathBuf>,
        /// Folders that were added, and are to be part of the workspace no longer.
        remove_directories: Vec<PathBuf>,
        /// MCP servers for this session and its subagents alone, by name, as the entries of
        /// `.mcp.json`. They replace those given before. Like `env`, they are not in the log, and
        /// an idle session loses them in a restart.
        mcp_servers: Option<serde_json::Map<String, serde_json::Value>>,
    } -> Session;

    /// Says that the user is done with a session for now, which runs the SessionEnd hooks. Work
    /// under way goes on, and a later prompt resumes the session.
    "session/end" => pub struct SessionEnd { session_id: SessionId } -> Done;

    /// Describes one session. The start of an id is enough when no other session shares it.
    "session/get" => pub struct SessionGet { session_id: SessionId } -> Session;

    /// Lists sessions, the most recently active first.
    "session/list" => pub struct SessionList {} optional {
        /// List only the sessions of this folder.
        cwd: Option<PathBuf>,
        /// List only the sessions that have a turn, a queue or a background command.
        open: bool,
        /// List only this session's subagents.
        parent_id: Option<SessionId>,
        /// Leave out subagents, and the sessions of runs.
        top_level: bool,
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Sessions;

    /// Reads a session's stored events, in order.
    "session/events" => pub struct SessionEvents {
        session_id: SessionId,
    } optional {
        /// The `seq` of the last event that the client has.
        after: u64,
        limit: Option<u32>,
        /// Hide known secrets in the model's own words and in calls' arguments too, as an export
        /// does.
        redacted: bool,
    } -> Events;
}

wire! {
    /// Follows a session: first the stored events after the cursor, then live ones, with no gap or
    /// repeat.
    #[serde(deny_unknown_fields)]
    pub struct SessionSubscribe {
        session_id: SessionId,
    } optional {
        after: u64,
    }

    /// A session that has just been created.
    pub struct NewSession { session_id: SessionId }

    /// One page of sessions.
    pub struct Sessions {
        sessions: Vec<Session>,
    } optional {
        next_cursor: Option<String>,
    }

    /// A session's stored events, in order.
    pub struct Events { events: Vec<Event> }

    /// Where a session stands.
    pub struct Session {
        session_id: SessionId,
        cwd: PathBuf,
        title: String,
        status: SessionStatus,
        permission_mode: PermissionMode,
        created_at: Time,
        updated_at: Time,
    } optional {
        model: Option<String>,
        effort: Option<Effort>,
        /// The `seq` of its last event.
        last_seq: u64,
        /// The turn under way.
        turn_id: Option<TurnId>,
        /// The turns that wait behind the current turn, in order.
        queued_turn_ids: Vec<TurnId>,
        /// How its last turn ended.
        last_turn: Option<crate::turn::TurnStatus>,
        running_jobs: u32,
        local_only: bool,
        /// The allow rules that approvals have given this session and its subagents.
        allow: Vec<String>,
        /// The folders that were added to the workspace of this session and its subagents.
        additional_directories: Vec<PathBuf>,
        /// The phase of the turn under way.
        phase: Option<crate::phase::Phase>,
        usage: Usage,
        /// The session that started this subagent. `parentId`, `name` and `agent` are set only for
        /// a subagent.
        parent_id: Option<SessionId>,
        name: Option<String>,
        agent: Option<String>,
        worktree: Option<Worktree>,
        /// The run that the session works for, as an attempt, a check or a subagent of one.
        run_id: Option<RunId>,
    }

    /// The first event of every session.
    pub struct SessionCreated {
        cwd: PathBuf,
        permission_mode: PermissionMode,
    } optional {
        model: Option<String>,
        effort: Option<Effort>,
        title: Option<String>,
        parent_id: Option<SessionId>,
        name: Option<String>,
        agent: Option<String>,
        worktree: Option<Worktree>,
        /// Set if the worktree was made from a checkout that has untracked files.
        untracked: Option<Untracked>,
        local_only: bool,
    }

    /// The session was forked. The events before this event are copies from the other session,
    /// whose conversation this session continues.
    pub struct SessionForked {
        from_session_id: SessionId,
        #[serde(flatten)]
        created: SessionCreated,
    }

    /// The session's options changed. The event holds only the fields that changed.
    pub struct SessionUpdated {} optional {
        model: Option<String>,
        permission_mode: Option<PermissionMode>,
        effort: Option<Effort>,
        title: Option<String>,
        local_only: bool,
        /// The turn's new budget.
        max_cost: Option<f64>,
        /// A person has resumed the work, so the count for `budget.calls` starts again.
        more_calls: bool,
        /// Allow rules that the session has gained from an approval.
        allow: Vec<String>,
        /// The session has lost the rules that it had gained so far.
        ask_again: bool,
        /// The session no longer has an effort of its own.
        default_effort: bool,
        /// The whole new list of the folders that were added to its workspace.
        additional_directories: Option<Vec<PathBuf>>,
    }

    /// The user is done with the session for now.
    pub struct SessionEnded {}

    /// A session's status changed. Sent by `daemon/subscribe`, and not stored.
    pub struct StatusChanged {
        status: SessionStatus,
        title: String,
        cwd: PathBuf,
    } optional {
        parent_id: Option<SessionId>,
    }

    /// Something that the user should know, and that did not end the turn. It has no `seq` when it
    /// says that the database cannot be written.
    pub struct Warning { message: String }

    /// The conversation went back to where it stood after the event `toSeq`. The log keeps the
    /// events in between.
    pub struct SessionRewound { to_seq: u64 }
}

wire_enum! {
    pub enum SessionStatus {
        Idle = "idle",
        Running = "running",
        /// An approval or a question waits for a human.
        Waiting = "waiting",
        Paused = "paused",
    }

    /// What runs without asking.
    #[derive(Default)]
    pub enum PermissionMode {
        /// Reads in the workspace and read-only commands.
        #[default]
        Default = "default",
        /// File edits in the workspace too.
        AcceptEdits = "acceptEdits",
        /// Only reads; changes are denied.
        Plan = "plan",
        /// As `default`, but what would ask is denied.
        DontAsk = "dontAsk",
        /// Edits in the workspace, and any command inside the sandbox.
        Auto = "auto",
        /// Everything that no rule denies, with no sandbox.
        BypassPermissions = "bypassPermissions",
    }

    /// How hard a reasoning model thinks.
    pub enum Effort {
        None = "none",
        Low = "low",
        Medium = "medium",
        High = "high",
        Max = "max",
    }
}

impl Subscription for SessionSubscribe {
    const NAME: &'static str = "session/subscribe";
    const NOTIFICATION: &'static str = "session/event";
    const UNSUBSCRIBE: &'static str = "session/unsubscribe";
    type Item = Event;
}
