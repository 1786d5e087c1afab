//! Hooks: the user's commands that run at fixed points of a session.

use std::path::PathBuf;

use serde_json::Value;

use crate::Env;
use crate::command::Source;
use crate::config::Problem;
use crate::id::CallId;

method! {
    /// Lists the hooks that apply in a folder.
    "hook/list" => pub struct HookList {
        cwd: PathBuf,
    } optional {
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Hooks;

    /// Runs the hooks of an event on a made-up input, outside any session. No tool runs.
    "hook/test" => pub struct HookTest {
        cwd: PathBuf,
        #[serde(deserialize_with = "crate::declare::known")]
        event: HookEvent,
    } optional {
        /// What matchers are compared with: the tool's name, or the event's source, kind or reason.
        name: Option<String>,
        /// The tool's arguments.
        arguments: Option<Value>,
        /// The prompt, the message, or the tool's output.
        text: String,
        env: Option<Env>,
    } -> HookTested;
}

wire! {
    /// One page of hooks, and what is wrong in their files.
    pub struct Hooks {
        hooks: Vec<Hook>,
        problems: Vec<Problem>,
    } optional {
        next_cursor: Option<String>,
    }

    /// A command that runs at a fixed point of a session.
    pub struct Hook {
        event: HookEvent,
        matcher: String,
        /// The shell command, or the program with its arguments.
        command: String,
        /// How long the hook may run, in seconds.
        timeout: f64,
        /// Whether the hook runs in the background, with nothing waiting for it.
        background: bool,
        file: PathBuf,
        /// False while the project is not trusted.
        active: bool,
    } optional {
        /// The hook's `if`: the permission rule that a call must match.
        condition: Option<String>,
        /// Why the hook can never run. A guard with a defect blocks what it guards.
        defect: Option<String>,
    }

    /// The result of `hook/test`.
    pub struct HookTested {
        /// What the hooks got on their standard input.
        input: Value,
        runs: Vec<HookFinished>,
    } optional {
        /// Why the call, prompt or stop would be blocked.
        blocked: Option<String>,
        /// What the hooks decided about permission: `allow` or `ask`.
        permission: Option<String>,
        updated_input: Option<Value>,
        /// What the model would be told.
        context: Vec<String>,
        /// Why the turn would end.
        stop: Option<String>,
        /// What the model would get in place of the tool's output.
        updated_output: Option<String>,
    }

    /// The file of an agent or a skill that has hooks in its front matter.
    pub struct HookFile {
        path: PathBuf,
        source: Source,
    }

    /// One run of one hook.
    pub struct HookFinished {
        event: String,
        command: String,
        status: HookStatus,
    } optional {
        /// Why the hook blocked or broke.
        reason: String,
        /// The hook's `systemMessage`, for the user.
        message: String,
        call_id: Option<CallId>,
        duration_ms: u64,
    }
}

wire_enum! {
    pub enum HookStatus {
        Ok = "ok",
        Blocked = "blocked",
        Broke = "broke",
    }

    /// The point of a session at which a hook runs.
    pub enum HookEvent {
        SessionStart = "SessionStart",
        UserPromptSubmit = "UserPromptSubmit",
        PreToolUse = "PreToolUse",
        PostToolUse = "PostToolUse",
        PermissionDenied = "PermissionDenied",
        Stop = "Stop",
        SubagentStop = "SubagentStop",
        PreCompact = "PreCompact",
        PostCompact = "PostCompact",
        SessionEnd = "SessionEnd",
        Notification = "Notification",
        UserPromptExpansion = "UserPromptExpansion",
        PermissionRequest = "PermissionRequest",
        PostToolUseFailure = "PostToolUseFailure",
        SubagentStart = "SubagentStart",
    }
}
