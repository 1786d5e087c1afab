//! The built-in steps with which the workflows `follow` and `follow-round` follow a pull request.
//!
//! None of them keeps any state, and each is safe to repeat. What one step has learned reaches the
//! next as a [`Followed`] in its output, and GitHub itself shows which comments have their reply.

mod api;
mod ci;
mod comments;
mod job_log;
mod news;
mod pull;
mod replies;
mod work;

use std::collections::BTreeSet;

use agentd_core::tasks::Graph;
use agentd_protocol::task::TaskKind;
use agentd_workspace::{Repository, in_unicode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::api::Api;
use self::pull::{Pull, RemoteBranch, someone_has_pushed};
use self::replies::Reply;
use self::work::Work;
use super::executor::CurrentAttempt;

/// The files and folders that say what the usual CI services run.
const CI_FILES: [&str; 12] = [
    ".buildkite",
    ".ci",
    ".circleci",
    ".cirrus.yml",
    ".drone.yml",
    ".github",
    ".gitlab-ci.yml",
    ".travis.yml",
    ".woodpecker",
    "Jenkinsfile",
    "appveyor.yml",
    "azure-pipelines.yml",
];

/// A pull request, and how far the following has come.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Followed {
    url: String,
    /// The remote that has the pull request's branch.
    remote: String,
    branch: String,
    /// The commit that the branch must be at. Any other is someone else's.
    head: String,
    /// How long a pull request on which nothing happens waits for a review that was asked for.
    review_hours: u64,
    /// The ids of the comments that an agent has had. Some of them need no reply.
    handled: Vec<String>,
    /// The names of the jobs that an agent has had.
    failed_jobs: Vec<String>,
    /// Those of them for which it has changed nothing, since the last push.
    unfixed_jobs: Vec<String>,
}

/// The arguments of the steps. Each has `pr`, and those of the others that it needs.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Arguments {
    pr: Followed,
    work: Work,
    commit: Option<String>,
    replies: Vec<Reply>,
}

/// Why a step has no result. Each text is for the user.
enum Halt {
    /// The step is to be repeated later.
    Wait(String),
    /// The same, but nothing will change until a person acts, so the user is told.
    WaitForUser(String),
    /// There is nothing left to follow.
    End(String),
    /// The user has to take over.
    Stop(String),
}

/// Fills in the pull request's branch, and its head unless the caller has just pushed that.
pub(super) async fn find(attempt: &CurrentAttempt, given: Arguments) -> Result<Value, String> {
    let mut pr = given.pr;
    let found = pr.find(attempt).await;
    pr.output(found.map(|()| json!({})))
}

pub(super) async fn watch(repository: &Repository, given: Arguments) -> Result<Value, String> {
    let work = news::look(repository, &given.pr).await;
    given.pr.output(work.map(|work| json!({ "work": work })))
}

/// Makes the commit that a round pushes, if it has changed anything. It has the very files that were
/// proved, none of the agents' tries on the way, and the branch's head as its first parent.
pub(super) async fn commit(repository: &Repository, given: Arguments) -> anyhow::Result<Value> {
    let Arguments {
        pr, work, commit, ..
    } = given;
    let tree = repository
        .tree_of(commit.as_ref().unwrap_or(&pr.head))
        .await?;
    if work.merges.is_none() && tree == repository.tree_of(&pr.head).await? {
        return Ok(json!({}));
    }
    let mut parents = vec![pr.head.as_str()];
    parents.extend(work.merges.as_deref());
    let commit = repository.commit(&tree, &parents, &work.title).await?;

    let mut ci_files = repository.changed(&work.start, &commit).await?;
    ci_files.retain(|path| CI_FILES.iter().any(|it| path.starts_with(it)));
    Ok(json!({ "commit": commit, "ci_files": in_unicode(&ci_files) }))
}

/// Is ready once the commit can be pushed, or has been.
pub(super) async fn reach(repository: &Repository, given: Arguments) -> Result<Value, String> {
    let Arguments { pr, commit, .. } = given;
    let looking = async {
        Pull::open(&Api::new(&repository.0, &pr.url)?).await?;
        match RemoteBranch::head(repository, &pr).await?.tip().await? {
            Some(tip) if tip == pr.head || Some(&tip) == commit.as_ref() => Ok(json!({})),
            _ => Err(someone_has_pushed(&pr)),
        }
    };
    pr.output(looking.await)
}

/// Posts a round's replies, and notes what the round has dealt with. The commit has been pushed.
pub(super) async fn answer(repository: &Repository, given: Arguments) -> Result<Value, String> {
    let Arguments {
        mut pr,
        work,
        commit,
        replies,
    } = given;
    let jobs = work.jobs.iter().map(|job| job.name.clone());
    pr.failed_jobs.extend(jobs.clone());
    pr.handled
        .extend(work.requests.iter().map(|it| it.id.clone()));
    if let Some(commit) = &commit {
        pr.head.clone_from(commit);
        pr.unfixed_jobs.clear();
    } else {
        pr.unfixed_jobs.extend(jobs);
    }
    let posting = async {
        let api = Api::new(&repository.0, &pr.url)?;
        let refused = replies::post(&api, &work.requests, &replies, commit.as_deref()).await?;
        Ok(json!({ "refused": refused }))
    };
    pr.output(posting.await)
}

/// The comments that the project's earlier runs have dealt with. GitHub shows no sign of those that
/// needed no reply.
fn handled_earlier(graph: &Graph, api: &Api) -> BTreeSet<String> {
    let tasks = graph.nodes.iter().map(|node| &node.task);
    let builtins = tasks.filter(|task| task.spec.kind == TaskKind::Builtin);
    let outputs = builtins.filter_map(|task| task.output.as_ref());
    outputs
        .filter(|output| output["state"] == "ready")
        .filter_map(|output| Followed::deserialize(&output["pr"]).ok())
        .filter(|pr| api.is_for(&pr.url))
        .flat_map(|pr| pr.handled)
        .collect()
}

impl Followed {
    async fn find(&mut self, attempt: &CurrentAttempt) -> Result<(), Halt> {
        let repository = &Repository(attempt.run.spec.cwd.clone());
        let api = Api::new(&repository.0, &self.url)?;
        let pull = Pull::open(&api).await?;
        let handled = attempt.graph.read(|graph| handled_earlier(graph, &api));
        self.handled.extend(handled);
        self.branch = pull.head.branch;
        let branch = RemoteBranch::head(repository, self).await?;
        let tip = branch.tip().await?;
        if self.head.is_empty() {
            if tip.as_ref() != Some(&pull.head.sha) {
                return Err(Halt::Stop(format!(
                    "the remote {} does not have the pull request's branch {} as GitHub shows it; \
                     name the right one with remote=NAME",
                    self.remote, self.branch
                )));
            }
            self.head = pull.head.sha;
        } else if tip.as_ref() != Some(&self.head) {
            return Err(someone_has_pushed(self));
        }
        branch.fetch(&self.head).await
    }

    /// A step's output, whose `state` is `ready`, `waiting` or `over`. The error is the reason for
    /// which the following stops.
    fn output(&self, result: Result<Value, Halt>) -> Result<Value, String> {
        let (state, mut output) = match result {
            Ok(output) => ("ready", output),
            Err(Halt::Wait(message)) => ("waiting", json!({ "message": message })),
            Err(Halt::WaitForUser(message)) => {
                ("waiting", json!({ "message": message, "needs_user": true }))
            }
            Err(Halt::End(message)) => ("over", json!({ "message": message })),
            Err(Halt::Stop(reason)) => return Err(reason),
        };
        output["state"] = state.into();
        output["pr"] = json!(self);
        Ok(output)
    }

    fn how_to_follow_again(&self) -> String {
        let mut command = format!("agentctl workflow run follow pr={}", self.url);
        if self.remote != "origin" {
            command += &format!(" remote={}", self.remote);
        }
        format!("`{command}` follows it from there")
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Stop(format!("{error:#}"))
    }
}
