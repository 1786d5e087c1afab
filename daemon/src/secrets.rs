//! Keeps known secrets out of the log, and out of what leaves the daemon as an export or a report.
//!
//! What a model is sent is a fold of the log, so redacting each new entry covers every way in.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use agentd_config::{Project, ProjectConfig, secret};
use agentd_core::{ApiError, Clearance, Entry};
use agentd_mcp::brought::{self, Brought};
use agentd_policy::Secrets;
use agentd_protocol::workflow::{InputKind, Inputs, WorkflowInput};
use agentd_protocol::{Env, EventKind};
use agentd_workspace::secret_values::{Freshness, SecretSources};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The fields of events that hold text for a person or a model, at any depth.
const TEXT_FIELDS: [&str; 13] = [
    "criteria",
    "description",
    "diff",
    "error",
    "instructions",
    "message",
    "prompt",
    "query",
    "reason",
    "request",
    "summary",
    "text",
    "title",
];
/// The fields whose content a program is to get exactly, even after a restart.
const EXACT_FIELDS: [&str; 8] = [
    "arguments",
    "inputs",
    "item",
    "output",
    "outputSchema",
    "schema",
    "templates",
    "variables",
];

/// How many sets of settings and variables are remembered as learned.
const MAX_LEARNED: usize = 16;

static LEARNED: Mutex<VecDeque<Learned>> = Mutex::new(VecDeque::new());

/// Settings and variables whose secrets are known.
struct Learned {
    /// A change to any settings file makes a new one.
    config: Weak<ProjectConfig>,
    env: Arc<Env>,
    servers: Arc<Brought>,
    /// See [`Secrets::forgotten`].
    forgotten: u64,
}

/// Redacts an entry on its way into the log.
pub(crate) fn redact_entry(entry: &mut Entry) {
    let secrets = Secrets::known();
    // The model's own words are never changed, and a result was redacted before it was cut.
    let is_exempt = matches!(
        entry.kind,
        EventKind::AssistantMessage(_) | EventKind::ToolFinished(_)
    );
    if is_exempt || secrets.is_empty() {
        return;
    }

    let detail = &mut entry.detail;
    let sections = detail.prefix.iter_mut().flat_map(|it| &mut it.sections);
    let role = detail.profile.iter_mut().map(|profile| &mut profile.prompt);
    for text in sections
        .map(|(_, text)| text)
        .chain(role)
        .chain(&mut detail.sent)
    {
        secrets.redact_in(text);
    }

    if let Some(Clearance::Gate(gate)) = &mut detail.clearance {
        secrets.redact_in(&mut gate.title);
        secrets.redact_in(&mut gate.preview);
    }

    if let EventKind::TurnFinished(finished) = &mut entry.kind {
        if let Some(error) = &mut finished.error {
            secrets.redact_in(error);
        }
    } else if let Ok(mut json) = serde_json::to_value(&entry.kind)
        && redact_texts(&mut json, &secrets)
        && let Ok(kind) = serde_json::from_value(json)
    {
        entry.kind = kind;
    }
}

/// Returns whether any text held a secret.
fn redact_texts(value: &mut Value, secrets: &Secrets) -> bool {
    let mut found = false;
    match value {
        Value::Array(items) => {
            for item in items {
                found |= redact_texts(item, secrets);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                if TEXT_FIELDS.contains(&name.as_str()) && !field.is_object() {
                    found |= secrets.redact_json(field);
                } else if !EXACT_FIELDS.contains(&name.as_str()) {
                    found |= redact_texts(field, secrets);
                }
            }
        }
        _ => {}
    }
    found
}

/// Redacts every string of something that is about to leave the daemon.
pub(crate) fn redacted<T>(value: T, secrets: &Secrets) -> Result<T, ApiError>
where
    T: Serialize + DeserializeOwned,
{
    let mut json = serde_json::to_value(&value).map_err(ApiError::failed)?;
    if !secrets.redact_json(&mut json) {
        return Ok(value);
    }
    serde_json::from_value(json).map_err(ApiError::failed)
}

/// Redacts a workflow's inputs that are text for an agent, and returns a warning for each that held
/// a secret. A command or a single word stays exact, because a step's program is to get it.
pub(crate) async fn redact_inputs(
    inputs: &mut Inputs,
    declared: &[WorkflowInput],
    project: &Project,
) -> Vec<String> {
    let mut warnings = Vec::new();
    for input in declared {
        let Some(Value::String(text)) = inputs.get_mut(&input.name) else {
            continue;
        };
        let secrets = overhear(text, project).await;
        let is_prose =
            input.kind != InputKind::Command && text.trim().contains(char::is_whitespace);
        if is_prose && secrets.redact_in(text) {
            let name = &input.name;
            warnings.push(format!(
                "a placeholder has replaced a secret in the input {name}"
            ));
        }
    }
    warnings
}

/// Learns the secrets in the URLs and private keys of a text that a user gave outside any session.
/// Returns all that the daemon knows.
pub(crate) async fn overhear(text: &str, project: &Project) -> Secrets {
    SecretSources::new(project).overhear(text, |_| false).await
}

/// Learns the secrets of a project and of a client, for a request outside any session. Returns all
/// that the daemon knows.
pub(crate) async fn learn(config: &ProjectConfig, env: Option<&Env>) -> Secrets {
    learn_settings(config, env.unwrap_or(&Env::new()), Vec::new());
    SecretSources::new(&config.project)
        .learn(Freshness::Now)
        .await
}

/// Does what [`learn_settings`] does for a session, unless nothing has changed since it was done.
pub(crate) fn learn_changed_settings(
    config: &Arc<ProjectConfig>,
    env: &Arc<Env>,
    servers: &Arc<Brought>,
) {
    let forgotten = Secrets::forgotten();
    let is_same = |learned: &Learned| {
        learned.config.as_ptr() == Arc::as_ptr(config)
            && learned.forgotten == forgotten
            && learned.env == *env
            && learned.servers == *servers
    };
    if LEARNED.lock().iter().any(is_same) {
        Secrets::remember_own_keys();
        return;
    }

    learn_settings(config, env, brought::secrets(servers));
    let mut learned = LEARNED.lock();
    learned.truncate(MAX_LEARNED - 1);
    learned.push_front(Learned {
        config: Arc::downgrade(config),
        env: env.clone(),
        servers: servers.clone(),
        forgotten,
    });
}

/// Learns the secrets in the settings, the project's `.mcp.json` files, `env` and `values`.
pub(crate) fn learn_settings(config: &ProjectConfig, env: &Env, mut values: Vec<String>) {
    for (_, text) in &config.server_files {
        if let Ok(mut servers) = serde_json::from_str(text) {
            values.extend(secret::hide(&mut servers));
        }
    }
    Secrets::collect_with(&config.settings, env, values);
}
