//! What a turn knows about the checks that the daemon has run in it.

use std::collections::BTreeMap;
use std::ops::Range;

use agentd_protocol::message::NoticeKind;
use agentd_protocol::tool::{ToolFinished, ToolStatus};
use agentd_protocol::{EventKind, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CheckCopy, Clearance, Entry, OpenCall};

/// The fold of a turn's checks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checking {
    /// The checks that ran in the analyze phase, because the request is about their failure.
    pub initial: Vec<CheckRun>,
    /// The checks that have run on the project's own files since the model last replied.
    pub round: Vec<CheckRun>,
    /// The same checks as they have run on copies of the project.
    on_copies: Vec<(CheckCopy, CheckRun)>,
    /// A copy that was in use at a restart. Its files may not have reached the disk, or a check may
    /// have left them half changed, so the results that are still to come from it do not count.
    spoiled: Option<CheckCopy>,
    /// The output that the model was last sent of each check that fails, by the check's name.
    pub sent_failures: BTreeMap<String, String>,
    /// Whether the model has called a tool since a failure last went back to it.
    pub has_called_since_failure: bool,
    /// The periods in which only the checks, or a worktree's first set-up, wrote to the project.
    /// Each is in milliseconds since 1970.
    pub periods: Vec<Range<i64>>,
    /// When the turn's own work last ended.
    work_ended: Time,
}

/// One run of a check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckRun {
    pub name: String,
    /// The arguments of its call to `bash`.
    pub arguments: Value,
    pub status: ToolStatus,
    pub exit_code: Option<i32>,
    pub output: String,
}

impl Checking {
    /// The checks that have run on a copy since the model last replied, in the round's order.
    pub fn on_copy(&self, copy: CheckCopy) -> Vec<&CheckRun> {
        let runs = self.on_copies.iter().filter(|(on, _)| *on == copy);
        runs.map(|(_, run)| run).collect()
    }

    /// `calls` are the turn's calls as they were before this entry.
    pub(super) fn apply(&mut self, entry: &Entry, calls: &[OpenCall]) {
        match &entry.kind {
            EventKind::AssistantMessage(message) => {
                self.round.clear();
                self.on_copies.clear();
                self.has_called_since_failure |= !message.tool_calls.is_empty();
                self.work_ended = entry.at;
            }
            EventKind::Notice(notice) if notice.kind == NoticeKind::Check => {
                self.has_called_since_failure = false;
            }
            EventKind::ContextCompacted(_) => self.sent_failures.clear(),
            EventKind::CallQueued(_) => self.spoiled = None,
            EventKind::TurnRecovered(_) => {
                self.spoiled = calls.first().and_then(OpenCall::copy);
                self.on_copies.retain(|(on, _)| Some(*on) != self.spoiled);
            }
            EventKind::ToolFinished(finished) => {
                let open = calls.iter().find(|open| open.call.id == finished.call_id);
                if let Some(open) = open.filter(|open| open.is_repeatable()) {
                    self.add_period(open, entry.at);
                    self.add_run(open, finished, entry);
                }
            }
            _ => {}
        }
    }

    fn add_period(&mut self, open: &OpenCall, end: Time) {
        // A set-up that counts as a check installs what the turn has declared.
        if open.clearance() == Some(&Clearance::Setup) && open.check_name().is_some() {
            self.work_ended = end;
        } else {
            let start = self.work_ended.unix_millis() + 1;
            self.periods.push(start..end.unix_millis() + 1);
        }
    }

    fn add_run(&mut self, open: &OpenCall, finished: &ToolFinished, entry: &Entry) {
        let Some(name) = open.check_name() else {
            return;
        };
        let run = CheckRun {
            name: name.to_owned(),
            arguments: open.call.arguments.clone(),
            status: finished.status,
            exit_code: finished.exit_code,
            output: finished.output.clone(),
        };
        if let Some(copy) = open.copy() {
            if self.spoiled != Some(copy) {
                self.on_copies.push((copy, run));
            }
            return;
        }

        if run.status != ToolStatus::Error {
            self.sent_failures.remove(name);
        } else if entry.detail.sent.is_none() {
            self.sent_failures
                .insert(run.name.clone(), run.output.clone());
        }
        self.round.push(run);
    }
}
