//! The events that hooks run for, and the JSON that a hook gets on its standard input.

use agentd_config::hooks::Hook;
use agentd_protocol::hook::HookEvent;
use agentd_protocol::id::CallId;
use serde_json::{Value, json};

use super::{HookScope, tool_names};
use crate::extensions::agents::script_name;

/// An event with its data. Tools and their arguments have agentd's names here.
#[derive(Clone, Copy, Debug)]
pub(crate) enum HookInput<'a> {
    SessionStart {
        source: &'a str,
    },
    UserPromptSubmit {
        prompt: &'a str,
    },
    /// The prompt starts with the `/name` of a skill, a command or an MCP server's prompt.
    UserPromptExpansion {
        prompt: &'a str,
    },
    PermissionRequest {
        call_id: &'a CallId,
        tool: &'a str,
        arguments: &'a Value,
    },
    PostToolUseFailure {
        call_id: &'a CallId,
        tool: &'a str,
        arguments: &'a Value,
        error: &'a str,
    },
    PreToolUse {
        call_id: &'a CallId,
        tool: &'a str,
        arguments: &'a Value,
    },
    PostToolUse {
        call_id: &'a CallId,
        tool: &'a str,
        arguments: &'a Value,
        output: &'a str,
    },
    PermissionDenied {
        call_id: &'a CallId,
        tool: &'a str,
        arguments: &'a Value,
        reason: &'a str,
    },
    /// `active` says that a hook has already sent the model back to work in this turn.
    Stop {
        active: bool,
        answer: &'a str,
    },
    SubagentStart,
    SubagentStop {
        active: bool,
        answer: &'a str,
    },
    /// `trigger` is `manual` or `auto`.
    PreCompact {
        trigger: &'a str,
        instructions: &'a str,
    },
    PostCompact {
        trigger: &'a str,
        summary: &'a str,
    },
    SessionEnd {
        reason: &'a str,
    },
    Notification {
        kind: &'a str,
        message: &'a str,
    },
}

/// The tool call that an event is about.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) id: &'a CallId,
    pub(super) tool: &'a str,
    pub(super) arguments: &'a Value,
}

impl<'a> Call<'a> {
    /// Every name by which a matcher may know the call. An edit or a write that stands for a file of
    /// a patch has that patch among its arguments.
    fn names(self) -> impl Iterator<Item = &'a str> {
        let is_of_patch = matches!(self.tool, "edit_file" | "write_file")
            && self.arguments.get("patch").is_some();
        tool_names::all(self.tool).chain(is_of_patch.then_some("apply_patch"))
    }
}

impl<'a> HookInput<'a> {
    pub(crate) fn event(&self) -> HookEvent {
        match self {
            Self::SessionStart { .. } => HookEvent::SessionStart,
            Self::UserPromptSubmit { .. } => HookEvent::UserPromptSubmit,
            Self::PreToolUse { .. } => HookEvent::PreToolUse,
            Self::PostToolUse { .. } => HookEvent::PostToolUse,
            Self::PermissionDenied { .. } => HookEvent::PermissionDenied,
            Self::UserPromptExpansion { .. } => HookEvent::UserPromptExpansion,
            Self::PermissionRequest { .. } => HookEvent::PermissionRequest,
            Self::PostToolUseFailure { .. } => HookEvent::PostToolUseFailure,
            Self::Stop { .. } => HookEvent::Stop,
            Self::SubagentStart => HookEvent::SubagentStart,
            Self::SubagentStop { .. } => HookEvent::SubagentStop,
            Self::PreCompact { .. } => HookEvent::PreCompact,
            Self::PostCompact { .. } => HookEvent::PostCompact,
            Self::SessionEnd { .. } => HookEvent::SessionEnd,
            Self::Notification { .. } => HookEvent::Notification,
        }
    }

    /// The call's arguments, if the event is about a call of this tool.
    pub(crate) fn arguments_of(&self, tool: &str) -> Option<&'a Value> {
        let call = self.call().filter(|call| call.tool == tool)?;
        Some(call.arguments)
    }

    /// The same event about one part of its call. `new_output` is what a hook has made of the output.
    pub(crate) fn for_part(
        mut self,
        part_tool: &'a str,
        part_arguments: &'a Value,
        new_output: Option<&'a str>,
    ) -> Self {
        if let Self::PreToolUse {
            tool, arguments, ..
        }
        | Self::PermissionRequest {
            tool, arguments, ..
        }
        | Self::PostToolUse {
            tool, arguments, ..
        }
        | Self::PostToolUseFailure {
            tool, arguments, ..
        }
        | Self::PermissionDenied {
            tool, arguments, ..
        } = &mut self
        {
            *tool = part_tool;
            *arguments = part_arguments;
        }
        if let Self::PostToolUse { output, .. } | Self::PostToolUseFailure { error: output, .. } =
            &mut self
        {
            *output = new_output.unwrap_or(output);
        }
        self
    }

    pub(super) fn call(&self) -> Option<Call<'a>> {
        match *self {
            Self::PreToolUse {
                call_id,
                tool,
                arguments,
            }
            | Self::PermissionRequest {
                call_id,
                tool,
                arguments,
            }
            | Self::PostToolUseFailure {
                call_id,
                tool,
                arguments,
                ..
            }
            | Self::PostToolUse {
                call_id,
                tool,
                arguments,
                ..
            }
            | Self::PermissionDenied {
                call_id,
                tool,
                arguments,
                ..
            } => Some(Call {
                id: call_id,
                tool,
                arguments,
            }),
            _ => None,
        }
    }

    /// Whether a hook's matcher fits the event's tool, command, agent, source or kind. An event
    /// that has none of those fits every matcher.
    pub(super) fn is_matched_by(&self, hook: &Hook, scope: &HookScope) -> bool {
        match *self {
            Self::SessionStart { source: name }
            | Self::PreCompact { trigger: name, .. }
            | Self::PostCompact { trigger: name, .. }
            | Self::SessionEnd { reason: name }
            | Self::Notification { kind: name, .. } => hook.matches(name),
            Self::UserPromptExpansion { prompt } => {
                let (name, _arguments) = split_command(prompt);
                hook.matches(name) || name.rsplit(':').take(1).any(|short| hook.matches(short))
            }
            Self::SubagentStart | Self::SubagentStop { .. } => {
                let agent = scope.session.agent.as_deref().unwrap_or_default();
                hook.matches(agent) || hook.matches(script_name(agent))
            }
            _ => self
                .call()
                .is_none_or(|call| call.names().any(|name| hook.matches(name))),
        }
    }

    /// Returns the event as scripts expect it.
    pub(super) fn to_json(self, scope: &HookScope) -> Value {
        // Scripts count on the key, also where there is no conversation.
        let transcript = scope.session.transcript.clone().unwrap_or_default();
        let transcript = transcript.to_string_lossy();
        let mut json = json!({
            "session_id": scope.session_id,
            "transcript_path": transcript,
            "cwd": scope.current_folder().to_string_lossy(),
            "permission_mode": scope.mode,
            "hook_event_name": self.event(),
        });
        if let Some(agent) = &scope.session.agent {
            json["agent_id"] = scope.session_id.as_str().into();
            json["agent_type"] = script_name(agent).into();
            json["agent_transcript_path"] = transcript.into();
        }
        if let Some(call) = self.call() {
            json["tool_name"] = tool_names::all(call.tool).next().into();
            json["tool_input"] = tool_names::script_input(call.tool, call.arguments, scope);
            json["tool_use_id"] = call.id.as_str().into();
        }

        match self {
            Self::SessionStart { source } => json["source"] = source.into(),
            Self::UserPromptSubmit { prompt } => json["prompt"] = prompt.into(),
            Self::UserPromptExpansion { prompt } => {
                let (name, arguments) = split_command(prompt);
                json["prompt"] = prompt.into();
                json["command_name"] = name.into();
                json["command_args"] = arguments.into();
            }
            Self::PreToolUse { .. } | Self::PermissionRequest { .. } | Self::SubagentStart => {}
            Self::PostToolUseFailure { error, .. } => {
                json["error"] = error.into();
                json["is_interrupt"] = false.into();
            }
            Self::PostToolUse { tool, output, .. } => {
                // A guard judges `/tmp` by that name, but a formatter must find the session's file.
                if let Some(Value::String(path)) = json["tool_input"].get_mut("file_path") {
                    let on_host = scope
                        .session
                        .view
                        .on_host(std::path::Path::new(path.as_str()))
                        .into_owned();
                    *path = on_host.to_string_lossy().into();
                }
                json["tool_response"] = tool_response(tool, output, &json["tool_input"]);
            }
            Self::PermissionDenied { reason, .. } | Self::SessionEnd { reason } => {
                json["reason"] = reason.into();
            }
            Self::Stop { active, answer } | Self::SubagentStop { active, answer } => {
                json["last_assistant_message"] = answer.into();
                json["stop_hook_active"] = active.into();
            }
            Self::PreCompact {
                trigger,
                instructions,
            } => {
                json["trigger"] = trigger.into();
                json["custom_instructions"] = instructions.into();
            }
            Self::PostCompact { trigger, summary } => {
                json["trigger"] = trigger.into();
                json["compact_summary"] = summary.into();
            }
            Self::Notification { kind, message } => {
                json["notification_type"] = kind.into();
                json["message"] = message.into();
            }
        }
        json
    }
}

/// Splits `/name arguments` into its two parts.
fn split_command(prompt: &str) -> (&str, &str) {
    let text = prompt.trim().trim_start_matches('/');
    let (name, arguments) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (name, arguments.trim())
}

/// Puts `output` in each field of an event that holds the tool's output.
pub(super) fn replace_output(event: &mut Value, output: &str) {
    for pointer in ["/tool_response/output", "/tool_response/stdout", "/error"] {
        if let Some(field) = event.pointer_mut(pointer) {
            *field = output.into();
        }
    }
}

/// Returns a tool's output, with the fields that scripts read for commands and for files.
fn tool_response(tool: &str, output: &str, tool_input: &Value) -> Value {
    if matches!(tool, "bash" | "job_input") {
        json!({"output": output, "stdout": output, "stderr": ""})
    } else if let Some(path) = tool_input.get("file_path") {
        json!({"output": output, "filePath": path})
    } else {
        json!({"output": output})
    }
}
