//! What the clients were told and shown, what was found wrong, and how often each fault really
//! struck.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::harness::*;

/// The name under which the task graph's events are filed, beside the sessions' ids.
pub(super) const GRAPH: &str = "the task graph";

#[derive(Default)]
pub(super) struct Record {
    pub(super) prompts: Mutex<Vec<Acknowledged>>,
    /// Each stored event that a client was shown, by its stream and its number.
    pub(super) events: Mutex<BTreeMap<(String, u64), Value>>,
    pub(super) findings: Mutex<Vec<Finding>>,
    counts: Mutex<Counts>,
    last_number: AtomicU64,
}

pub(super) struct Acknowledged {
    pub(super) session: String,
    pub(super) turn: String,
    pub(super) text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Finding(pub(super) Check, pub(super) String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Check {
    /// An acknowledged prompt is in the log, once.
    Prompts,
    /// An event that a client saw is in the log as it was, and the log has no gap.
    Events,
    /// A side effect happened at most once, never off the record, and surely if the log says so.
    Effects,
    /// Each turn, call and run ends once, and its client hears so.
    Endings,
    /// No task fails, other work fails only for want of room, and the daemon never panics.
    Failures,
    Processes,
    Worktrees,
    Database,
}

macro_rules! seen {
    ($($name:ident $label:literal,)*) => {
        /// What a run must meet to prove anything.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Seen { $($name,)* }

        const LABELS: &[(Seen, &str)] = &[$((Seen::$name, $label),)*];
    };
}

seen! {
    Kill "kills",
    KillAtStart "kills during start-up",
    KillOnFullDisk "kills on a full disk",
    Orphan "processes that outlived their daemon",
    Recovery "turns recovered",
    Interruption "calls interrupted",
    CutStream "cut streams retried",
    StalledStream "stalled streams retried",
    ServerCrash "MCP servers that died in a call",
    ServerKill "MCP servers killed",
    DeafClient "clients that left a full socket unread",
    FullDisk "full disks",
    FullProjectDisk "full disks of the project",
    RunWaitsForProjectDisk "runs that waited for room in the project",
    RunWaitsForProvider "runs that waited for the provider",
    KillInOutage "kills during an outage",
    NoRoom "refusals and warnings for want of room",
    Prompt "prompts acknowledged",
    Event "events seen",
    Turn "turns finished",
    Cancel "turns cancelled",
    Approval "approvals answered",
    Command "commands finished",
    Job "background commands started",
    Edit "files edited",
    McpCall "MCP calls answered",
    Subagent "subagents finished",
    Task "tasks merged",
}

#[derive(Clone, Default)]
pub(super) struct Counts(BTreeMap<Seen, u64>);

impl Record {
    /// A number that the run has not used before.
    pub(super) fn number(&self) -> u64 {
        self.last_number.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn count(&self, what: Seen, times: usize) {
        *self.counts.lock().0.entry(what).or_default() += times as u64;
    }

    pub(super) fn counts(&self) -> Counts {
        self.counts.lock().clone()
    }

    pub(super) fn find(&self, check: Check, what: String) {
        self.findings.lock().push(Finding(check, what));
    }

    pub(super) fn witness(&self, event: &Value) {
        let Some(seq) = event["seq"].as_u64() else {
            let is_about_room =
                event["type"] == "session.warning" && self.is_for_want_of_room(&event["message"]);
            return self.count(Seen::NoRoom, is_about_room.into());
        };
        let stream = event["sessionId"].as_str().unwrap_or(GRAPH).to_owned();
        match self.events.lock().insert((stream, seq), event.clone()) {
            Some(earlier) if earlier != *event => {
                self.find(Check::Events, format!("{earlier} became {event}"))
            }
            Some(_) => {}
            None => meaning(event)
                .into_iter()
                .chain([Seen::Event])
                .for_each(|what| self.count(what, 1)),
        }
    }

    /// Whether a failure blames a full disk, in a home whose disk has been filled.
    pub(super) fn is_for_want_of_room(&self, failure: &Value) -> bool {
        const WORDINGS: [&str; 2] = ["disk is full", "No space left"];
        let failure = failure.to_string();
        self.counts().of(Seen::FullDisk) + self.counts().of(Seen::FullProjectDisk) > 0
            && WORDINGS.iter().any(|words| failure.contains(words))
    }
}

fn meaning(event: &Value) -> Option<Seen> {
    let field = |name: &str| event[name].as_str().unwrap_or_default();
    let outage = |name: &str| event["outage"][name].as_str().unwrap_or_default();
    Some(match (field("type"), field("status"), field("name")) {
        ("run.outage", ..) if outage("message").contains("/project.") => {
            Seen::RunWaitsForProjectDisk
        }
        ("run.outage", ..) if matches!(outage("cause"), "provider" | "quota") => {
            Seen::RunWaitsForProvider
        }
        ("turn.recovered", ..) => Seen::Recovery,
        ("turn.finished", "cancelled", _) => Seen::Cancel,
        ("turn.finished", ..) => Seen::Turn,
        ("model.retrying", ..) if field("error").contains("stalled") => Seen::StalledStream,
        ("model.retrying", ..) if field("error").contains("broke off") => Seen::CutStream,
        ("approval.answered", ..) => Seen::Approval,
        ("tool.finished", "interrupted", _) if field("output").contains("unknown") => {
            Seen::Interruption
        }
        ("tool.finished", "ok", "bash") => Seen::Command,
        ("tool.finished", "ok", "edit_file") => Seen::Edit,
        ("tool.finished", "ok", "mcp__mock__count") => Seen::McpCall,
        ("tool.finished", "error", "mcp__mock__crash") if field("output").contains("cheese") => {
            Seen::ServerCrash
        }
        ("job.started", ..) => Seen::Job,
        ("agent.finished", ..) => Seen::Subagent,
        ("task.status", "completed", _) => Seen::Task,
        _ => return None,
    })
}

impl Counts {
    pub(super) fn of(&self, what: Seen) -> u64 {
        self.0.get(&what).copied().unwrap_or_default()
    }

    pub(super) fn and(&self, other: &Self) -> Self {
        Self(
            LABELS
                .iter()
                .map(|&(what, _)| (what, self.of(what) + other.of(what)))
                .collect(),
        )
    }

    pub(super) fn missing(&self) -> Vec<Seen> {
        LABELS
            .iter()
            .map(|&(what, _)| what)
            .filter(|&what| self.of(what) == 0)
            .collect()
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut met = LABELS.iter().filter(|&&(what, _)| self.of(what) > 0);
        met.try_for_each(|&(what, label)| writeln!(out, "{:>8} {label}", self.of(what)))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?}: {:.700}", self.0, self.1)
    }
}
