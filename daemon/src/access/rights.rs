//! Which requests a caller may make. A paired device is refused all that is not listed here.

use agentd_core::ApiError;
use agentd_protocol::approval::Decision;
use agentd_protocol::code;
use agentd_protocol::web::LoginKind;
use serde_json::{Map, Value};

use super::Grant;

/// The methods with which a device follows work. None of them changes anything, or runs a program
/// that a project or a setting names.
///
/// Other methods only read too, but are left out on purpose. Settings, memories and exports can
/// hold secrets, and so can an exact patch such as that of `run/diff`.
const READS: &[&str] = &[
    "approval/list",
    "checkpoint/list",
    "daemon/info",
    "daemon/subscribe",
    "daemon/unsubscribe",
    "job/list",
    "job/logs",
    "plan/get",
    "plan/list",
    "review/diff",
    "review/files",
    "rpc.discover",
    "run/get",
    "run/list",
    "run/report",
    "run/timeline",
    "schedule/get",
    "schedule/list",
    "session/brief",
    "session/events",
    "session/evidence",
    "session/get",
    "session/list",
    "session/search",
    "session/subscribe",
    "session/turns",
    "session/unsubscribe",
    "task/get",
    "task/list",
    "task/subscribe",
    "task/unsubscribe",
    "usage/stats",
    "workflow/status",
];

const ANSWER: &str = "approval/answer";
const REVOKE: &str = "web/revoke";

/// The methods with which a device changes something, each with the params that it may give. A
/// param that a method gains later is refused until it is listed. `rpc::review` also asks
/// [`RevisionGuard`](crate::tasks::RevisionGuard) about a device's revision.
const CHANGES: &[(&str, &[&str])] = &[
    (ANSWER, &["approvalId", "decision", "message"]),
    (
        "session/revise",
        &["sessionId", "comments", "idempotencyKey"],
    ),
    (
        "task/revise",
        &["taskId", "comments", "cwd", "idempotencyKey"],
    ),
    (REVOKE, &["loginId"]),
];

/// Who is at the other end of a connection.
#[derive(Clone)]
pub(crate) enum Caller {
    /// The user, on the socket or with the token in `http.token`.
    Owner,
    /// A browser or a device that has logged in to the page.
    Login(Grant),
}

impl Caller {
    /// Fails unless the caller may make this request. `params` is JSON text.
    pub(crate) fn check(&self, method: &str, params: Option<&str>) -> Result<(), ApiError> {
        let Self::Login(grant) = self else {
            return Ok(());
        };
        // The rest of a batch, or a request that waited for its turn, may come after a revocation.
        if grant.revoked.is_cancelled() {
            return Err(ApiError::new(code::FORBIDDEN, "this login was revoked"));
        }
        if grant.kind == LoginKind::Browser {
            return Ok(());
        }

        check_device(grant, method, params).map_err(|action| {
            let message = format!(
                "a paired device can read, answer and comment, but cannot {action}; do that on the \
                 daemon's machine"
            );
            ApiError::new(code::FORBIDDEN, message)
        })
    }

    pub(crate) fn is_device(&self) -> bool {
        matches!(self, Self::Login(grant) if grant.kind != LoginKind::Browser)
    }

    /// Waits until the caller's login is revoked.
    pub(crate) async fn revoked(&self) {
        match self {
            Self::Owner => std::future::pending().await,
            Self::Login(grant) => grant.revoked.cancelled().await,
        }
    }
}

/// Returns the methods that a kind of login may call, or nothing if it may call them all.
pub(crate) fn methods_of(kind: LoginKind) -> Option<Vec<&'static str>> {
    let changes = CHANGES.iter().map(|(method, _)| *method);
    (kind != LoginKind::Browser).then(|| READS.iter().copied().chain(changes).collect())
}

/// The error says what the device has tried to do.
fn check_device(grant: &Grant, method: &str, params: Option<&str>) -> Result<(), String> {
    let change = CHANGES.iter().find(|(name, _)| *name == method);
    if change.is_none() && !READS.contains(&method) {
        return Err(format!("call {method}"));
    }

    // Methods take params only by name, and refuse a name that is given twice.
    let params: Map<String, Value> = match params.filter(|json| json.starts_with('{')) {
        Some(json) => serde_json::from_str(json).map_err(|_| "send these params")?,
        None => Map::new(),
    };
    // Variables such as PATH decide which programs run, and where a key is sent.
    if params.contains_key("env") {
        return Err("set environment variables".to_owned());
    }
    if let Some((_, allowed)) = change
        && !params.keys().all(|name| allowed.contains(&name.as_str()))
    {
        return Err(format!("give {method} more than {}", allowed.join(", ")));
    }

    let text_of = |name: &str| params.get(name).and_then(Value::as_str);
    let decision = text_of("decision").and_then(|text| text.parse::<Decision>().ok());
    match method {
        ANSWER if !matches!(decision, Some(Decision::Allow | Decision::Deny)) => {
            Err("answer other than with `allow` or `deny`, which add no rule".to_owned())
        }
        REVOKE if text_of("loginId") != Some(grant.login_id.as_str()) => {
            Err("revoke another login".to_owned())
        }
        _ => Ok(()),
    }
}
