//! Lists the hooks for `agentctl hook list`, and tries them outside any session for `hook test`.

use agentd_config::hooks::Hook;
use agentd_config::{ProjectConfig, secret};
use agentd_core::ApiError;
use agentd_protocol::Env;
use agentd_protocol::hook::{self as wire, HookEvent, HookTest, HookTested};
use agentd_protocol::id::{CallId, SessionId};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::{HookInput, HookPermission, HookScope, Hooks, SessionFacts, run_together, tool_names};
use crate::extensions::agents::GENERAL;

/// Describes the hooks that run, and then those that wait for trust.
pub(crate) fn list(config: &ProjectConfig) -> wire::Hooks {
    let mut hooks: Vec<wire::Hook> = config.hooks.iter().map(describe).collect();
    for hook in config.inert_hooks() {
        let mut described = describe(hook);
        described.active = false;
        hooks.push(described);
    }
    wire::Hooks::new(hooks, config.problems.clone())
}

/// Describes a hook as active, with the secrets in its command hidden.
fn describe(hook: &Hook) -> wire::Hook {
    let mut command = Value::from(hook.command_line());
    secret::hide(&mut command);
    wire::Hook::new(
        hook.event,
        &hook.matcher,
        command.as_str().unwrap_or_default(),
        hook.timeout.as_secs_f64(),
        hook.is_async,
        &hook.file,
        true,
    )
    .condition(hook.condition.as_ref().map(|rule| rule.text.clone()))
    .defect(hook.defect.clone())
}

impl Hooks {
    /// Runs the hooks of an event on a made-up input, and waits for the background ones too.
    pub(crate) async fn test(
        &self,
        config: &ProjectConfig,
        test: &HookTest,
        env: &Env,
    ) -> Result<HookTested, ApiError> {
        let call_id = CallId::from("test");
        let tool = tool_names::agentd_name(test.name.as_deref().unwrap_or("bash"));
        let arguments = test_arguments(test, tool)?;
        let input = test_input(test, &call_id, tool, &arguments)?;
        let is_of_subagent = matches!(
            test.event,
            HookEvent::SubagentStart | HookEvent::SubagentStop
        );
        let agent = test.name.clone().unwrap_or_else(|| GENERAL.to_owned());
        let scope = HookScope {
            session: SessionFacts {
                agent: is_of_subagent.then_some(agent),
                ..SessionFacts::default()
            },
            worktree: None,
            config,
            session_id: &SessionId::from("test"),
            cwd: &test.cwd,
            env,
            secrets: Vec::new(),
            mode: config.settings.permissions.mode,
        };

        let finished = Mutex::new(Vec::new());
        let outcome = match self.block_for_lapsed_guard(&scope, &input) {
            Some(blocked) => blocked,
            None => {
                let runs = self.prepare_runs(&scope, &input);
                let record = |run| finished.lock().push(run);
                run_together(runs, &input, scope.mode, &record).await
            }
        };

        let permission = outcome.permission.map(|permission| match permission {
            HookPermission::Allow => "allow".to_owned(),
            HookPermission::Ask => "ask".to_owned(),
        });
        Ok(
            HookTested::new(input.to_json(&scope), finished.into_inner())
                .blocked(outcome.blocked)
                .permission(permission)
                .updated_input(outcome.updated_input)
                .updated_output(outcome.updated_output)
                .context(outcome.context)
                .stop(outcome.stop),
        )
    }
}

/// Returns the arguments of the made-up call. The user may give them under a script's names.
fn test_arguments(test: &HookTest, tool: &str) -> Result<Value, ApiError> {
    let given = match &test.arguments {
        Some(Value::Object(given)) => given.clone(),
        Some(_) => return Err(ApiError::invalid("the arguments must be an object")),
        None if tool == "bash" => return Ok(json!({"command": "true"})),
        None => Map::new(),
    };
    tool_names::apply_changes(tool, &json!({}), given).map_err(ApiError::invalid)
}

/// Makes up an input. The test's name is what a matcher sees, and its text is the event's text.
fn test_input<'a>(
    test: &'a HookTest,
    call_id: &'a CallId,
    tool: &'a str,
    arguments: &'a Value,
) -> Result<HookInput<'a>, ApiError> {
    let name_or = |default| test.name.as_deref().unwrap_or(default);
    let text = test.text.as_str();
    Ok(match test.event {
        HookEvent::SessionStart => HookInput::SessionStart {
            source: name_or("startup"),
        },
        HookEvent::UserPromptSubmit => HookInput::UserPromptSubmit { prompt: text },
        HookEvent::PreToolUse => HookInput::PreToolUse {
            call_id,
            tool,
            arguments,
        },
        HookEvent::PostToolUse => HookInput::PostToolUse {
            call_id,
            tool,
            arguments,
            output: text,
        },
        HookEvent::PermissionDenied => HookInput::PermissionDenied {
            call_id,
            tool,
            arguments,
            reason: text,
        },
        HookEvent::UserPromptExpansion => HookInput::UserPromptExpansion { prompt: text },
        HookEvent::PermissionRequest => HookInput::PermissionRequest {
            call_id,
            tool,
            arguments,
        },
        HookEvent::PostToolUseFailure => HookInput::PostToolUseFailure {
            call_id,
            tool,
            arguments,
            error: text,
        },
        HookEvent::Stop => HookInput::Stop {
            active: false,
            answer: text,
        },
        HookEvent::SubagentStart => HookInput::SubagentStart,
        HookEvent::SubagentStop => HookInput::SubagentStop {
            active: false,
            answer: text,
        },
        HookEvent::PreCompact => HookInput::PreCompact {
            trigger: name_or("manual"),
            instructions: text,
        },
        HookEvent::PostCompact => HookInput::PostCompact {
            trigger: name_or("manual"),
            summary: text,
        },
        HookEvent::SessionEnd => HookInput::SessionEnd {
            reason: name_or("other"),
        },
        HookEvent::Notification => HookInput::Notification {
            kind: name_or("permission_prompt"),
            message: text,
        },
        _ => return Err(ApiError::invalid("unknown event")),
    })
}
