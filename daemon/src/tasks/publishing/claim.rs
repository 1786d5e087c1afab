//! The step `claim_ticket`: has one run at a time work on a ticket, and none once it has a pull
//! request. A claim is that step's output in the log, so it lasts as long as its run.

use std::collections::HashMap;

use agentd_core::tasks::{Graph, RunState, short_id};
use agentd_protocol::run::{Run, RunStatus};
use agentd_protocol::task::TaskKind;
use serde::Deserialize;
use serde_json::{Value, json};

use super::destination::Destination;
use super::gh::Gh;
use super::pull_requests;
use crate::tasks::executor::{CurrentAttempt, Stop};
use crate::tasks::steps::CurrentStep;

/// Of this many earlier runs for a ticket, the branch is looked up on GitHub.
const MAX_EARLIER_BRANCHES: usize = 5;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::tasks) struct Arguments {
    address: String,
    /// A ticket without an address is known by this.
    text: String,
    /// The output of `find_destination`. Without it, GitHub is not asked.
    destination: Destination,
    again: bool,
    once: bool,
    /// A reason to skip the ticket in any case.
    skip: String,
}

/// Which earlier runs keep a ticket from being done.
#[derive(Clone, Copy)]
pub(super) enum Holders {
    Open,
    /// Unattended work must not repeat what has failed, was refused or has no pull request.
    All,
}

/// The runs that have claimed each ticket, by its key, the oldest first.
pub(super) struct Claims(HashMap<String, Vec<Run>>);

pub(in crate::tasks) async fn claim(step: &CurrentStep<'_>, given: Arguments) -> Result<(), Stop> {
    let attempt = step.attempt;
    let key = match given.address.as_str() {
        "" => format!("text {}", agentd_workspace::hash(given.text.as_bytes())),
        address => pull_requests::key(address),
    };
    let mut obstacle = Some(given.skip.clone()).filter(|reason| !reason.is_empty());
    if obstacle.is_none() && !given.again && given.destination.gh {
        let finding = open_pull_request(attempt, &given, &key);
        let url = attempt.unless_stopped(finding).await??;
        obstacle = url.map(|url| has_pull_request(&url));
    }

    let _one_at_a_time = attempt.graph.claim_lock.lock().await;
    if obstacle.is_none() && !given.again {
        let claims = attempt.graph.read(Claims::of);
        obstacle = claims.obstacle(&key, &attempt.run, Holders::all_if(given.once));
    }
    let output = match obstacle {
        Some(reason) => json!({ "skipped": skipped(&given.address, &reason) }),
        None => json!({ "claimed": key, "link": pull_requests::link(&given.address) }),
    };
    step.record_result(output).await
}

async fn open_pull_request(
    attempt: &CurrentAttempt,
    given: &Arguments,
    key: &str,
) -> Result<Option<String>, String> {
    let gh = Gh::for_repository(&attempt.run.spec.cwd, &given.destination.repository);
    // The description may not name the ticket, or may have been edited.
    let mut claims = attempt.graph.read(Claims::of);
    let earlier = claims.0.remove(key).unwrap_or_default();
    for run in earlier.iter().rev().take(MAX_EARLIER_BRANCHES) {
        let branch = run.spec.branch.as_deref().unwrap_or_default();
        let head = given.destination.head_for(branch);
        if let Some(url) = pull_requests::of_branch(&gh, &head).await? {
            return Ok(Some(url));
        }
    }
    if given.address.is_empty() {
        return Ok(None);
    }
    Ok(pull_requests::by_ticket(&gh).await?.remove(key))
}

pub(super) fn has_pull_request(url: &str) -> String {
    format!("it has the open pull request {url}; --again does it once more")
}

pub(super) fn skipped(address: &str, reason: &str) -> String {
    match address {
        "" => format!("Skipped the ticket: {reason}."),
        _ => format!("Skipped {address}: {reason}."),
    }
}

/// The line that names the ticket which a run has claimed.
pub(in crate::tasks) fn link_of(graph: &Graph, state: &RunState) -> Option<String> {
    Some(claim_of(graph, state)?["link"].as_str()?.to_owned())
}

/// An attempt has the output a moment before its task does.
fn claim_of<'a>(graph: &'a Graph, state: &'a RunState) -> Option<&'a Value> {
    let is_builtin = |index: usize| graph.task(index).spec.kind == TaskKind::Builtin;
    let steps = state.steps.iter().filter(|index| is_builtin(**index));
    let done = steps.filter_map(|index| graph.task(*index).output.as_ref());
    let live = graph.live_attempts(&state.run.run_id);
    let live = live.filter_map(|it| it.output.as_ref().filter(|_| is_builtin(it.task)));
    done.chain(live)
        .find(|output| output["claimed"].is_string())
}

impl Holders {
    pub(super) fn all_if(once: bool) -> Self {
        if once { Self::All } else { Self::Open }
    }
}

impl Claims {
    pub(super) fn of(graph: &Graph) -> Self {
        let mut states: Vec<&RunState> = graph.runs.values().collect();
        states.sort_by_key(|state| state.run.first_seq);
        let mut claims: HashMap<String, Vec<Run>> = HashMap::new();
        for state in states {
            if let Some(key) = claim_of(graph, state).and_then(|it| it["claimed"].as_str()) {
                let runs = claims.entry(key.to_owned()).or_default();
                runs.push(state.run.clone());
            }
        }
        Self(claims)
    }

    /// Why the run `own` must leave the ticket alone, if it must.
    pub(super) fn obstacle(&self, key: &str, own: &Run, holders: Holders) -> Option<String> {
        let runs = self.0.get(key)?.iter().rev();
        let mut others = runs.filter(|run| run.run_id != own.run_id);
        others.find_map(|run| {
            let id = short_id(&run.run_id);
            // Its pull request may have come after `own` had looked for one.
            let has_just_completed =
                run.status == RunStatus::Completed && run.last_seq > own.first_seq;
            let state = match holders {
                _ if !run.status.has_ended() => "is working on it".to_owned(),
                _ if has_just_completed => "has done it".to_owned(),
                Holders::All => format!("has worked on it, and is {}", run.status),
                Holders::Open => return None,
            };
            Some(format!("run {id} {state}; --again does it once more"))
        })
    }
}
