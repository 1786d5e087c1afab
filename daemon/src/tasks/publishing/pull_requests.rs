//! Finds the open pull request of a branch or of a ticket.
//!
//! This reads the pull requests themselves, since GitHub's search lags behind and links a ticket
//! only to a pull request into the default branch.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::gh::{Gh, GhError};

/// How many of the newest open pull requests are read.
const MAX_PULL_REQUESTS: &str = "10000";
/// The start of the line by which a description names a ticket of another tracker.
const TRACKER_LINK: &str = "Ticket: ";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PullRequest {
    url: String,
    body: String,
    closing_issues_references: Vec<Linked>,
}

#[derive(Deserialize)]
struct Linked {
    url: String,
}

/// `head` is `BRANCH`, or `OWNER:BRANCH` in a fork.
pub(super) async fn of_branch(gh: &Gh, head: &str) -> Result<Option<String>, GhError> {
    let (branch, filter) = match head.split_once(':') {
        Some((owner, branch)) => {
            let owner = serde_json::Value::from(owner);
            (branch, format!(".headRepositoryOwner.login == {owner}"))
        }
        None => (head, ".isCrossRepository | not".to_owned()),
    };
    let filter = format!(".[] | select({filter}) | .url");
    let fields = "url,headRepositoryOwner,isCrossRepository";
    let listing = ["pr", "list", "--head", branch, "--state", "open"];
    let form = ["--json", fields, "--jq", &filter];
    let urls = gh.run(listing.into_iter().chain(form)).await?;
    Ok(urls.lines().next().map(str::to_owned))
}

/// The address of an open pull request for each ticket that has one, by the ticket's [`key`].
pub(super) async fn by_ticket(gh: &Gh) -> Result<HashMap<String, String>, GhError> {
    let listing = [
        "pr",
        "list",
        "--state",
        "open",
        "--limit",
        MAX_PULL_REQUESTS,
        "--json",
    ];
    let list = |fields: &'static str| gh.run(listing.into_iter().chain([fields]));
    let json = match list("url,body,closingIssuesReferences").await {
        // `gh` has that field since its version 2.72.
        Err(GhError::Other(_)) => list("url,body").await?,
        result => result?,
    };
    let pulls: Vec<PullRequest> = serde_json::from_str(&json).unwrap_or_default();
    let mut by_ticket = HashMap::new();
    for pull in &pulls {
        by_ticket.extend(pull.tickets().into_iter().map(|it| (it, pull.url.clone())));
    }
    Ok(by_ticket)
}

/// What two spellings of a ticket's address have in common.
pub(super) fn key(address: &str) -> String {
    address.trim().to_lowercase()
}

/// The line with which a commit and a pull request name the ticket at this address.
pub(super) fn link(address: &str) -> String {
    static ISSUE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^https?://\S+/issues/\d+$").expect("the pattern is valid"));
    match address {
        "" => String::new(),
        _ if ISSUE.is_match(address) => format!("Closes {address}"),
        _ => format!("{TRACKER_LINK}{address}"),
    }
}

impl PullRequest {
    /// The keys of the tickets that it closes.
    fn tickets(&self) -> Vec<String> {
        static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
            let verb = r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+";
            let ticket = r"(?:(https?://\S+/issues/\d+)|([\w.-]+/[\w.-]+)?#(\d+))";
            Regex::new(&format!("{verb}{ticket}")).expect("the pattern is valid")
        });
        let repository = self.url.rsplit_once("/pull/").unwrap_or_default().0;
        let site = repository.rsplitn(3, '/').last().unwrap_or_default();

        let linked = self.closing_issues_references.iter();
        let mut keys: Vec<String> = linked.map(|issue| key(&issue.url)).collect();
        for found in CLOSING.captures_iter(&self.body) {
            keys.push(key(&match (found.get(1), found.get(2)) {
                (Some(url), _) => url.as_str().to_owned(),
                (_, Some(other)) => format!("{site}/{}/issues/{}", other.as_str(), &found[3]),
                _ => format!("{repository}/issues/{}", &found[3]),
            }));
        }
        let lines = self.body.lines();
        keys.extend(lines.filter_map(|it| it.strip_prefix(TRACKER_LINK).map(key)));
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_names_the_tickets_that_it_closes() {
        for (body, expected) in [
            ("See #1, which prefixes #2", ""),
            ("Fixes: #12.", "https://hub.example/a/b/issues/12"),
            ("resolved C/d#3", "https://hub.example/c/d/issues/3"),
            (
                "Closes https://x.example/e/f/issues/4)",
                "https://x.example/e/f/issues/4",
            ),
            ("Text\r\nTicket: ENG-7\r\n", "eng-7"),
        ] {
            let pull = PullRequest {
                url: "https://hub.example/a/b/pull/9".into(),
                body: body.into(),
                ..PullRequest::default()
            };
            assert_eq!(pull.tickets().join(" "), expected, "{body}");
        }
    }
}
