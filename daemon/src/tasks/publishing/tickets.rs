//! The step `list_tickets`: the open tickets of a milestone or a label that nobody has taken.

use std::collections::HashMap;

use agentd_policy::Secrets;
use agentd_text::ends;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::claim::{self, Claims, Holders};
use super::gh::Gh;
use super::pull_requests;
use crate::tasks::executor::CurrentAttempt;

/// GitHub's search gives no more.
const MAX_LISTED: &str = "1000";
/// The oldest tickets are taken first, and the others are left for the next run.
const MAX_TAKEN: usize = 100;
/// The two ends of a ticket are enough to order it. Its own run fetches all of it.
const MAX_BODY_BYTES: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::tasks) struct Arguments {
    /// A milestone's title, or else its number.
    milestone: String,
    label: String,
    repository: String,
    again: bool,
    once: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Ticket {
    number: u64,
    title: String,
    body: String,
    url: String,
}

pub(in crate::tasks) async fn list(
    attempt: &CurrentAttempt,
    given: Arguments,
) -> Result<Value, String> {
    let gh = Gh::for_repository(&attempt.run.spec.cwd, &given.repository);
    let mut open = fetch(&gh, &given).await?;
    open.sort_by_key(|ticket| ticket.number);
    let mut notes = Vec::new();
    let mut pulls = HashMap::new();
    if open.is_empty() {
        notes.push("There is no such open ticket.".to_owned());
    } else if !given.again {
        pulls = pull_requests::by_ticket(&gh).await?;
    }

    let claims = attempt.graph.read(Claims::of);
    let secrets = Secrets::known();
    let mut free = Vec::new();
    let mut taken = Vec::new();
    for mut ticket in open {
        secrets.redact_in(&mut ticket.title);
        ticket.body = ends(&secrets.redact(&ticket.body), MAX_BODY_BYTES).into_owned();
        let key = pull_requests::key(&ticket.url);
        let obstacle = match pulls.get(&key) {
            _ if given.again => None,
            Some(url) => Some(claim::has_pull_request(url)),
            None => claims.obstacle(&key, &attempt.run, Holders::all_if(given.once)),
        };
        match obstacle {
            Some(reason) => {
                notes.push(claim::skipped(&ticket.url, &reason));
                taken.push(json!({ "number": ticket.number, "title": ticket.title }));
            }
            None => free.push(ticket),
        }
    }
    if let Some(more @ 1..) = free.len().checked_sub(MAX_TAKEN) {
        notes.push(format!("{more} more tickets are left for the next run."));
        free.truncate(MAX_TAKEN);
    }
    Ok(json!({ "tickets": free, "taken": taken, "notes": notes }))
}

async fn fetch(gh: &Gh, given: &Arguments) -> Result<Vec<Ticket>, String> {
    let milestone = milestone_argument(gh, &given.milestone).await?;
    // `gh` reads this flag as a line of CSV.
    let label = format!("\"{}\"", given.label.replace('"', "\"\""));
    let mut arguments = vec!["issue", "list", "--state", "open", "--limit", MAX_LISTED];
    arguments.extend(["--json", "number,title,body,url"]);
    if !milestone.is_empty() {
        arguments.extend(["--milestone", &milestone]);
    }
    if !given.label.is_empty() {
        arguments.extend(["--label", &label]);
    }
    let json = gh.run(arguments).await?;
    serde_json::from_str(&json).map_err(|error| format!("gh gave no list of tickets: {error}"))
}

/// `gh` takes any number for a milestone's number, so such a title has to be looked up.
async fn milestone_argument(gh: &Gh, name: &str) -> Result<String, String> {
    if name.parse::<i64>().is_err() {
        return Ok(name.to_owned());
    }
    let path = "repos/{owner}/{repo}/milestones?state=all&per_page=100";
    let filter = format!(r#".[] | select(.title == "{name}") | .number"#);
    let numbers = gh.run(["api", "--paginate", path, "--jq", &filter]).await?;
    Ok(numbers.lines().next().unwrap_or(name).to_owned())
}
