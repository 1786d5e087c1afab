//! What one round of following has to do. The template `follow-round` words it for the agent.

use agentd_text::{ends, headline, tail};
use serde::{Deserialize, Serialize};

use super::api::{Api, Failure};
use super::ci::Job;
use super::comments::{Comment, Discussion, Place};
use super::pull::Pull;

/// A round takes this many failed jobs and requests. The others are left for the next round.
const MAX_JOBS: usize = 5;
const MAX_REQUESTS: usize = 20;
const MAX_REQUEST_BYTES: usize = 8000;
/// A request comes with this many of the comments before it.
const MAX_EARLIER_COMMENTS: usize = 4;
const MAX_CONTEXT_BYTES: usize = 1000;
const MAX_DESCRIPTION_BYTES: usize = 4000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Work {
    /// The subject of the round's commit.
    pub(super) title: String,
    /// The commit that the round starts from.
    pub(super) start: String,
    /// The base's commit, if the round resolves a conflict with it. Such a round does nothing else.
    pub(super) merges: Option<String>,
    /// The pull request's title and description.
    description: String,
    pub(super) jobs: Vec<FailedJob>,
    pub(super) requests: Vec<Request>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct FailedJob {
    pub(super) name: String,
    log: String,
}

/// A comment by someone with write access.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) id: String,
    pub(super) place: Place,
    pub(super) link: String,
    author: String,
    text: String,
    /// The file and the line that it is about.
    location: Option<String>,
    /// The lines that it is about, and what anyone has written before it.
    context: String,
}

impl Work {
    /// The round starts from the base, so that only the pull request's own changes are judged.
    pub(super) fn merge(pull: &Pull, base_tip: String) -> Self {
        Self {
            title: format!("Merge {} into {}", pull.base.branch, pull.head.branch),
            start: base_tip.clone(),
            merges: Some(base_tip),
            ..Self::default()
        }
    }

    pub(super) async fn revise(
        api: &Api,
        pull: &Pull,
        failed: &[&Job],
        discussion: &Discussion<'_>,
        requests: &[&Comment],
    ) -> Result<Self, Failure> {
        let mut jobs = Vec::new();
        for job in failed.iter().take(MAX_JOBS) {
            jobs.push(FailedJob {
                name: job.name.clone(),
                log: job.account(api).await?,
            });
        }
        let title = match (jobs.is_empty(), requests.is_empty()) {
            (true, _) => "Address review comments",
            (_, true) => "Fix what fails in CI",
            _ => "Fix what fails in CI, and address review comments",
        };
        let description = format!("{}\n\n{}", pull.title, pull.body.as_deref().unwrap_or(""));
        let requests = requests.iter().take(MAX_REQUESTS);
        Ok(Self {
            title: title.to_owned(),
            start: pull.head.sha.clone(),
            merges: None,
            description: ends(description.trim(), MAX_DESCRIPTION_BYTES).into_owned(),
            jobs,
            requests: requests.map(|it| Request::new(it, discussion)).collect(),
        })
    }
}

impl Request {
    fn new(comment: &Comment, discussion: &Discussion) -> Self {
        let written = &comment.written;
        let hunk = written.diff_hunk.iter();
        let mut context: Vec<String> = hunk.map(|it| tail(it, MAX_CONTEXT_BYTES).into()).collect();
        let before = discussion.before(comment);
        for earlier in &before[before.len().saturating_sub(MAX_EARLIER_COMMENTS)..] {
            let text = ends(earlier.body(), MAX_CONTEXT_BYTES);
            context.push(format!("{} wrote:\n{text}", earlier.author()));
        }
        let location = written.path.as_ref().map(|path| match written.line {
            Some(line) => format!("{path}:{line}"),
            None => path.clone(),
        });
        Self {
            id: comment.id.clone(),
            place: comment.place,
            link: written.html_url.clone(),
            author: comment.author().to_owned(),
            text: ends(comment.body(), MAX_REQUEST_BYTES).into_owned(),
            location: location.map(|it| headline(&it, 500)),
            context: context.join("\n\n"),
        }
    }
}
