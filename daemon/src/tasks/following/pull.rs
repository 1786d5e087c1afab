//! A pull request as GitHub describes it, and its branches as git finds them.

use std::time::Duration;

use agentd_protocol::Time;
use agentd_workspace::Repository;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::api::Api;
use super::{Followed, Halt};

const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(120);
const FETCH_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Deserialize)]
pub(super) struct Pull {
    state: PullState,
    #[serde(default)]
    merged: bool,
    pub(super) title: String,
    pub(super) body: Option<String>,
    pub(super) user: Option<User>,
    pub(super) head: Side,
    pub(super) base: Side,
    /// Absent until GitHub has tried the merge.
    pub(super) mergeable: Option<bool>,
    #[serde(default)]
    requested_reviewers: Vec<IgnoredAny>,
    #[serde(default)]
    requested_teams: Vec<IgnoredAny>,
    /// When it was last pushed to, commented on or edited.
    #[serde(default)]
    updated_at: Time,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum PullState {
    Open,
    Closed,
}

#[derive(Deserialize)]
pub(super) struct Side {
    #[serde(rename = "ref")]
    pub(super) branch: String,
    pub(super) sha: String,
    /// Absent if the fork has been deleted.
    repo: Option<Repo>,
}

#[derive(Deserialize)]
struct Repo {
    full_name: String,
    clone_url: Option<String>,
}

#[derive(Clone, Deserialize)]
pub(super) struct User {
    pub(super) login: String,
    #[serde(rename = "type", default)]
    kind: String,
}

/// One end of a pull request, as git reaches it.
pub(super) struct RemoteBranch<'a> {
    repository: &'a Repository,
    /// It may hold a password, so no message has it.
    address: String,
    name: String,
}

impl Pull {
    /// Ends the following if the pull request is not open.
    pub(super) async fn open(api: &Api) -> Result<Self, Halt> {
        let pull: Self = api.get(&api.path(&format!("pulls/{}", api.number))).await?;
        match pull.state {
            PullState::Open => Ok(pull),
            _ if pull.merged => Err(Halt::End("The pull request was merged.".into())),
            _ => Err(Halt::End("The pull request was closed.".into())),
        }
    }

    pub(super) fn quiet_for(&self) -> Duration {
        let millis = Time::now().unix_millis() - self.updated_at.unix_millis();
        Duration::from_millis(millis.try_into().unwrap_or(0))
    }

    pub(super) fn awaits_review(&self) -> bool {
        !self.requested_reviewers.is_empty() || !self.requested_teams.is_empty()
    }
}

impl User {
    pub(super) fn is_bot(&self) -> bool {
        self.kind == "Bot"
    }
}

impl<'a> RemoteBranch<'a> {
    /// The pull request's own branch, where a push to the remote would go.
    pub(super) async fn head(repository: &'a Repository, pr: &Followed) -> Result<Self, Halt> {
        let address = repository.git(["remote", "get-url", "--push", "--", &pr.remote]);
        Ok(Self {
            repository,
            address: address.await?,
            name: pr.branch.clone(),
        })
    }

    /// The branch that the pull request goes into. The repository that a fork comes from is reached
    /// in the same way as the fork, so that the same key or login serves.
    pub(super) fn base_of(self, pull: &Pull) -> Self {
        let repos = pull.head.repo.as_ref().zip(pull.base.repo.as_ref());
        let address = match repos.filter(|(fork, base)| fork.full_name != base.full_name) {
            None => self.address,
            Some((fork, base)) => match self.address.rsplit_once(&fork.full_name) {
                Some((site, ending)) => format!("{site}{}{ending}", base.full_name),
                None => base.clone_url.clone().unwrap_or(self.address),
            },
        };
        Self {
            repository: self.repository,
            address,
            name: pull.base.branch.clone(),
        }
    }

    /// Returns `None` if there is no such branch.
    pub(super) async fn tip(&self) -> Result<Option<String>, Halt> {
        let name = self.full_name();
        let listing = self.reach(&["ls-remote"], LOOK_UP_TIMEOUT).await?;
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        let found = refs.find(|(_, found)| *found == name);
        Ok(found.map(|(commit, _)| commit.to_owned()))
    }

    /// Gets one of the branch's commits if the repository lacks it. No ref of the user's changes.
    pub(super) async fn fetch(&self, commit: &str) -> Result<(), Halt> {
        if self.repository.commit_of(commit).await?.is_some() {
            return Ok(());
        }
        let fetch = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
        ];
        self.reach(&fetch, FETCH_TIMEOUT).await?;
        match self.repository.commit_of(commit).await? {
            Some(_) => Ok(()),
            None => Err(Halt::Wait(format!("the branch {} is moving", self.name))),
        }
    }

    async fn reach(&self, command: &[&str], timeout: Duration) -> Result<String, Halt> {
        let mut git = agentd_exec::git(&self.repository.0);
        git.args(command)
            .args(["--", &self.address, &self.full_name()])
            .kill_on_drop(true);
        match tokio::time::timeout(timeout, git.output()).await {
            Ok(Ok(output)) if output.status.success() => Ok(agentd_text::decode(&output.stdout)),
            _ => Err(Halt::Wait(format!(
                "git cannot reach the branch {}; check the network and your login",
                self.name
            ))),
        }
    }

    fn full_name(&self) -> String {
        format!("refs/heads/{}", self.name)
    }
}

/// Stops the following, because the branch is not where the following left it.
pub(super) fn someone_has_pushed(pr: &Followed) -> Halt {
    Halt::Stop(format!(
        "someone else has pushed to {}; {}",
        pr.branch,
        pr.how_to_follow_again()
    ))
}
