//! Methods of the daemon as a whole.

use std::path::PathBuf;

use serde_json::Value;

use crate::{Done, Env, Event, Subscription, Time};

method! {
    /// Says which daemon this is.
    "daemon/info" => pub struct DaemonInfo {} -> Info;

    /// Stops the daemon. Open turns resume at its next start.
    "daemon/stop" => pub struct DaemonStop {} optional {
        /// Refuse with a conflict while a turn or a background command runs.
        if_idle: bool,
    } -> Done;

    /// Checks the settings, the model, the sandbox and the rest, as seen from one folder.
    "daemon/doctor" => pub struct DaemonDoctor {
        cwd: PathBuf,
    } optional {
        env: Option<Env>,
    } -> Diagnosis;

    /// Returns the OpenRPC document.
    "rpc.discover" => pub struct RpcDiscover {} -> Value;
}

wire! {
    /// Follows all sessions, runs and schedules from now on: `session.status`, `turn.finished`,
    /// `approval.requested`, `approval.answered`, `run.started`, `run.status` and `schedule.fired`.
    #[serde(deny_unknown_fields)]
    pub struct DaemonSubscribe {}

    /// The identity and the state of a running daemon.
    pub struct Info {
        version: String,
        protocol: u32,
        pid: u32,
    } optional {
        started_at: Option<Time>,
        socket: Option<PathBuf>,
        /// How many sessions have work under way.
        active_sessions: u32,
        /// Absent while HTTP is off.
        http: Option<HttpInfo>,
        /// What the daemon found amiss when it started, such as a database that was gone.
        warnings: Vec<String>,
    }

    /// Where HTTP is served, or else why it is not.
    pub struct HttpInfo {} optional {
        url: Option<String>,
        token_file: Option<PathBuf>,
        /// The file of a token that grants access only to `/metrics`.
        metrics_token_file: Option<PathBuf>,
        error: Option<String>,
    }

    /// The result of `daemon/doctor`.
    pub struct Diagnosis { findings: Vec<Finding> }

    /// The outcome of one of `daemon/doctor`'s checks.
    pub struct Finding {
        /// What was checked, such as `model` or `sandbox`.
        topic: String,
        health: Health,
        /// What was found and, if it is wrong, the way out.
        message: String,
    }
}

wire_enum! {
    pub enum Health {
        Ok = "ok",
        Warning = "warning",
        Error = "error",
        /// A file asks for something that agentd does not do.
        Unsupported = "unsupported",
    }
}

impl Subscription for DaemonSubscribe {
    const NAME: &'static str = "daemon/subscribe";
    const NOTIFICATION: &'static str = "daemon/event";
    const UNSUBSCRIBE: &'static str = "daemon/unsubscribe";
    type Item = Event;
}
