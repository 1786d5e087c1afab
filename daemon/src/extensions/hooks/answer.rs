//! Reads what one hook says, from its exit status and its output.
//!
//! Status 0 passes, and the output may then be a JSON answer. Status 2 blocks. Anything else means
//! that the hook is broken.

use std::io;

use agentd_config::hooks::Hook;
use agentd_exec::Finished;
use agentd_policy::Secrets;
use agentd_protocol::hook::HookEvent;
use agentd_text::ends;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{HookPermission, replacement};

/// How much is kept of each text for the user.
pub(super) const MAX_TEXT_BYTES: usize = 10_000;

/// The fields of an answer that agentd does not use, and that restrict nothing.
const HARMLESS_FIELDS: [&str; 14] = [
    "rewakeSummary",
    "metrics",
    "hookEventName",
    "suppressOutput",
    "suppressOriginalPrompt",
    "terminalSequence",
    "sessionTitle",
    "statusMessage",
    "classifierContext",
    "reloadSkills",
    "watchPaths",
    "retry",
    "message",
    "metadata",
];

/// What one hook says.
#[derive(Debug, Default)]
pub(super) struct Answer {
    /// Why the hook gave no answer, if it is broken.
    pub(super) failure: Option<String>,
    /// Why the hook blocks.
    pub(super) blocked: Option<String>,
    pub(super) permission: Option<HookPermission>,
    /// Changes to the call's arguments, under the names that scripts use.
    pub(super) updated_input: Option<Map<String, Value>>,
    /// What the model gets in place of the tool's output.
    pub(super) updated_output: Option<String>,
    /// Text for the model.
    pub(super) context: Option<String>,
    /// Why the turn is to end.
    pub(super) stop: Option<String>,
    /// The text with which a hook in the background wakes the model.
    pub(super) wake: Option<String>,
    /// Text for the user, which may be empty.
    pub(super) message: String,
}

/// The JSON that a hook may print.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonAnswer {
    r#continue: Option<bool>,
    stop_reason: Option<String>,
    decision: Option<Decision>,
    reason: Option<String>,
    system_message: Option<String>,
    /// Many scripts put this here, and not in `hookSpecificOutput`.
    additional_context: Option<String>,
    hook_specific_output: Option<HookSpecificOutput>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HookSpecificOutput {
    permission_decision: Option<Decision>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Map<String, Value>>,
    additional_context: Option<String>,
    decision: Option<RequestDecision>,
    updated_tool_output: Option<Value>,
    #[serde(rename = "updatedMCPToolOutput")]
    updated_mcp_tool_output: Option<Value>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// How a PermissionRequest hook answers in the user's place.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RequestDecision {
    behavior: Decision,
    message: Option<String>,
    updated_input: Option<Map<String, Value>>,
    interrupt: Option<bool>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// The variants go from the most lenient to the strictest. The aliases are the words that scripts
/// use in the top-level `decision`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    #[serde(alias = "approve")]
    Allow,
    /// `defer` holds the call until someone decides, which is what an approval does.
    #[serde(alias = "defer")]
    Ask,
    #[serde(alias = "block")]
    Deny,
}

impl Answer {
    /// Reads the result of the process of a hook that was given `input`. The answer's texts are
    /// redacted and cut to size.
    pub(super) fn read(
        hook: &Hook,
        input: &Value,
        result: io::Result<Finished>,
        secrets: &Secrets,
    ) -> Self {
        let mut answer = Self::from_process(hook, input, result).unwrap_or_else(Self::broken);
        let texts = [
            answer.failure.as_mut(),
            answer.stop.as_mut(),
            Some(&mut answer.message),
        ];
        for text in texts.into_iter().flatten() {
            *text = ends(secrets.redact(text).trim(), MAX_TEXT_BYTES).to_string();
        }
        // These go to the model, and are cut where the session can keep the rest for it.
        for text in answer.blocked.iter_mut().chain(&mut answer.context) {
            *text = secrets.redact(text).trim().to_owned();
        }
        answer
    }

    pub(super) fn broken(failure: String) -> Self {
        Self {
            failure: Some(failure),
            ..Self::default()
        }
    }

    /// An error says how the hook is broken.
    fn from_process(
        hook: &Hook,
        input: &Value,
        result: io::Result<Finished>,
    ) -> Result<Self, String> {
        let finished = result.map_err(|error| format!("it could not start: {error}"))?;
        let Some(exit) = finished.exit else {
            let seconds = hook.timeout.as_secs_f64();
            return Err(format!("it did not end within {seconds} s"));
        };

        let stdout = finished.stdout.trim_start_matches('\u{feff}').trim();
        let stderr = finished.stderr.as_str();
        match exit.code() {
            0 => Self::from_stdout(hook, input, stdout),
            2 => Ok(Self {
                blocked: Some(first_reason([Some(stderr), Some(stdout)])),
                ..Self::default()
            }),
            code => Err(format!(
                "it exited with {code}, where 0 passes and 2 blocks. {stderr}"
            )),
        }
    }

    fn from_stdout(hook: &Hook, input: &Value, stdout: &str) -> Result<Self, String> {
        let is_context = matches!(
            hook.event,
            HookEvent::SessionStart | HookEvent::UserPromptSubmit | HookEvent::UserPromptExpansion
        );
        // An answer with other text before it could be a denial or a redaction.
        let holds_answer = ["\"decision\"", "\"permissionDecision\"", "\"continue\""]
            .iter()
            .any(|field| hook.is_guard() && stdout.contains(field));
        let replaces_output = input.get("tool_use_id").is_some() && stdout.contains("ToolOutput\"");
        if !stdout.starts_with('{') && !holds_answer && !replaces_output {
            return Ok(Self {
                context: (is_context && !stdout.is_empty()).then(|| stdout.to_owned()),
                ..Self::default()
            });
        }

        let json = match parse_json(stdout) {
            Ok(json) => json,
            Err(error) if replaces_output => {
                return Ok(Self {
                    updated_output: Some(replacement::WITHHELD.to_owned()),
                    ..Self::broken(format!("its output is no JSON answer ({error})"))
                });
            }
            Err(error) => {
                return Err(format!(
                    "its output is no JSON answer ({error}); send messages to stderr. It printed: \
                     {stdout}"
                ));
            }
        };
        let unknown = json
            .unknown_field(input)
            .map(|field| format!("agentd does not support the field `{field}` of its answer"));
        let mut answer = Self::from_json(hook.event, input, json);
        match unknown {
            // What the field was to do is unknown, so it may have been a denial.
            Some(unknown) if hook.is_guard() && answer.blocked.is_none() => return Err(unknown),
            Some(unknown) => answer.message += &format!("\n{unknown}"),
            None => {}
        }
        Ok(answer)
    }

    fn from_json(event: HookEvent, input: &Value, json: JsonAnswer) -> Self {
        let specific = json.hook_specific_output.unwrap_or_default();
        let context = specific.additional_context.or(json.additional_context);
        let mut answer = Self {
            context: context.filter(|context| !context.trim().is_empty()),
            message: json.system_message.unwrap_or_default(),
            ..Self::default()
        };

        let general_reason = json.reason.as_deref();
        let mut strictest = json.decision.max(specific.permission_decision);
        let mut reason = specific.permission_decision_reason;
        let mut updated_input = specific.updated_input;
        if let Some(decision) = specific.decision {
            strictest = strictest.max(Some(decision.behavior));
            reason = decision.message.or(reason);
            updated_input = decision.updated_input.or(updated_input);
            if decision.behavior == Decision::Deny && decision.interrupt == Some(true) {
                answer.stop = Some(first_reason([reason.as_deref(), general_reason]));
            }
        }
        if strictest == Some(Decision::Deny) {
            answer.blocked = Some(first_reason([reason.as_deref(), general_reason]));
        }
        if json.r#continue == Some(false) {
            answer.stop = Some(first_reason([json.stop_reason.as_deref(), general_reason]));
        }

        if matches!(event, HookEvent::PreToolUse | HookEvent::PermissionRequest) {
            answer.updated_input = updated_input;
            answer.permission = match strictest {
                Some(Decision::Allow) => Some(HookPermission::Allow),
                Some(Decision::Ask) => Some(HookPermission::Ask),
                Some(Decision::Deny) | None => None,
            };
        }

        let is_mcp = input["tool_name"]
            .as_str()
            .is_some_and(|name| name.starts_with("mcp__"));
        let for_mcp = specific.updated_mcp_tool_output.filter(|_| is_mcp);
        let original = input["tool_response"]["output"]
            .as_str()
            .or(input["error"].as_str());
        if let (Some(value), Some(original)) = (specific.updated_tool_output.or(for_mcp), original)
        {
            answer.updated_output = replacement::changed_text(&value, original);
        }
        answer
    }
}

impl JsonAnswer {
    /// Returns a field that could mean something which agentd does not do. Many scripts print their
    /// `input` again, so its fields mean nothing.
    fn unknown_field(&self, input: &Value) -> Option<&str> {
        let specific = self.hook_specific_output.as_ref();
        let decision = specific.and_then(|specific| specific.decision.as_ref());
        let tables = [
            Some(&self.unknown),
            specific.map(|specific| &specific.unknown),
            decision.map(|decision| &decision.unknown),
        ];
        let mut fields = tables.into_iter().flatten().flatten();
        let (name, _) = fields.find(|(name, value)| {
            let is_harmless = HARMLESS_FIELDS.contains(&name.as_str()) || name.starts_with('_');
            !is_harmless && !value.is_null() && input.get(name) != Some(value)
        })?;
        Some(name)
    }
}

fn parse_json(text: &str) -> serde_json::Result<JsonAnswer> {
    // serde would also fill a struct from a list, so the text is first read as an object.
    let object: Map<String, Value> = serde_json::from_str(text)?;
    JsonAnswer::deserialize(object)
}

/// Returns the first text that is not blank.
fn first_reason(candidates: [Option<&str>; 2]) -> String {
    candidates
        .into_iter()
        .flatten()
        .find(|text| !text.trim().is_empty())
        .unwrap_or("the hook gave no reason")
        .to_owned()
}
