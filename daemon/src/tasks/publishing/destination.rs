//! The step `find_destination`: checks before any work that it can be published, and says where.

use std::fmt;

use agentd_workspace::Repository;
use agentd_workspace::push::{Remote, without_login};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use url::form_urlencoded::byte_serialize;

use super::gh::{Gh, GhError};
use super::pull_requests;
use crate::tasks::executor::CurrentAttempt;

const FORK_ADVICE: &str = "Make a fork with `gh repo fork --remote --remote-name fork`, and give \
                           --remote fork";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::tasks) struct Arguments {
    remote: String,
    repository: String,
    base: String,
    /// A branch on the remote that is the base, unless the remote is a fork.
    builds_on: String,
    /// The name of the branch on the remote, if it is not the run's own.
    branch: String,
}

/// The step's output. A text is empty where nothing is known.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Destination {
    remote: String,
    address: String,
    /// Whether `gh` can open the pull request.
    pub(super) gh: bool,
    /// The repository that gets the pull request.
    pub(super) repository: String,
    is_fork: bool,
    head: String,
    base: String,
    /// The pull request that is open for the branch already.
    pull_request: String,
    /// Without `gh`, what the user is told in the end.
    by_hand: String,
}

/// A repository's place on a server.
#[derive(Clone, Debug, PartialEq)]
struct Place {
    host: String,
    owner: String,
    name: String,
}

/// What `gh repo view` says.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct View {
    url: String,
    viewer_permission: Option<String>,
    is_archived: bool,
    has_issues_enabled: bool,
    default_branch_ref: Value,
    parent: Value,
}

pub(in crate::tasks) async fn find(
    attempt: &CurrentAttempt,
    given: Arguments,
) -> Result<Value, String> {
    let spec = &attempt.run.spec;
    let (Some(own_branch), Some(commit)) = (&spec.branch, &attempt.state.base) else {
        return Err("only work in a git repository can be published".to_owned());
    };
    let branch = first_filled(&given.branch, own_branch);
    let repository = Repository(spec.cwd.clone());
    let remote = Remote::named(&repository, &given.remote).await;
    if !remote.is_configured {
        return Err(format!(
            "there is no remote {}: add it, name another with --remote, or keep the work local \
             with --no-pr",
            without_login(&given.remote)
        ));
    }
    let place = Place::of_remote(&repository, &remote).await;
    let mut destination = Destination {
        remote: remote.name.clone(),
        address: without_login(&remote.push_addresses[0]),
        head: branch.to_owned(),
        base: first_filled(&given.builds_on, &given.base).to_owned(),
        ..Destination::default()
    };

    let gh = Gh::new(&spec.cwd);
    let is_elsewhere = place.as_ref().is_some_and(|place| !place.is_github());
    let without_gh = match target(&gh, &given.repository).await {
        Ok(Some(target)) => {
            destination
                .aim_at(&target, place.as_ref(), &given, &gh)
                .await?;
            None
        }
        Ok(None) => None,
        Err(GhError::NotGitHub) if place.is_some() && !is_elsewhere => {
            return Err(GhError::NoLogin.into());
        }
        Err(error @ (GhError::Missing | GhError::NotGitHub)) => Some(error),
        Err(GhError::NoLogin) if is_elsewhere => Some(GhError::NotGitHub),
        Err(error) => return Err(error.into()),
    };
    destination.check_push(&remote, commit, branch).await?;
    let gh = Gh::for_repository(&spec.cwd, &destination.repository);
    destination.check_base(&remote, &gh).await?;

    destination.gh = without_gh.is_none();
    if let Some(cause) = without_gh {
        destination.by_hand = destination.advice(&cause, place.as_ref());
    } else if !given.branch.is_empty() {
        let open = pull_requests::of_branch(&gh, &destination.head).await?;
        destination.pull_request = open.unwrap_or_default();
    }
    serde_json::to_value(destination).map_err(|error| error.to_string())
}

/// The repository that is to get the pull request, if `gh` names one.
async fn target(gh: &Gh, given: &str) -> Result<Option<View>, GhError> {
    let env = agentd_exec::git_env();
    let chosen = first_filled(given, env.get("GH_REPO").map_or("", String::as_str));
    let Some(found) = view(gh, chosen).await? else {
        gh.run(["auth", "status"]).await?;
        return Ok(None);
    };
    // A fork without issues of its own is only a way to send changes to its parent.
    let parent = (&found.parent["owner"]["login"], &found.parent["name"]);
    if let (Value::String(owner), Value::String(name)) = parent
        && let Some(place) = Place::parse(&found.url)
        && chosen.is_empty()
        && !found.has_issues_enabled
    {
        return view(gh, &format!("{}/{owner}/{name}", place.host)).await;
    }
    Ok(Some(found))
}

/// Describes a repository, or without a name the one that `gh` takes by default.
async fn view(gh: &Gh, name: &str) -> Result<Option<View>, GhError> {
    let fields = "url,viewerPermission,isArchived,hasIssuesEnabled,defaultBranchRef,parent";
    let mut arguments = vec!["repo", "view", "--json", fields];
    if !name.is_empty() {
        arguments.extend(["--", name]);
    }
    Ok(serde_json::from_str(&gh.run(arguments).await?).ok())
}

impl Destination {
    /// How a pull request names another branch of the same remote.
    pub(super) fn head_for(&self, branch: &str) -> String {
        match self.head.split_once(':') {
            Some((owner, _)) => format!("{owner}:{branch}"),
            None => branch.to_owned(),
        }
    }

    /// Notes which repository gets the pull request, and whether the remote is a fork of that.
    async fn aim_at(
        &mut self,
        target: &View,
        remote: Option<&Place>,
        given: &Arguments,
        gh: &Gh,
    ) -> Result<(), String> {
        let Some(place) = Place::parse(&target.url) else {
            return Ok(());
        };
        self.repository = place.to_string();
        if target.is_archived {
            return Err(format!("{place} is archived, and takes no pull request"));
        }

        // The remote's host may be an alias of ssh, and its name one from before a move.
        let remote = remote.map(|remote| Place {
            host: place.host.clone(),
            ..remote.clone()
        });
        let other = match remote.filter(|remote| *remote != place) {
            Some(remote) => view(gh, &remote.to_string()).await?,
            None => None,
        };
        let pushed_to = other.as_ref().unwrap_or(target);
        let permission = pushed_to.viewer_permission.as_deref();
        if matches!(permission, Some("READ" | "TRIAGE")) {
            let url = &pushed_to.url;
            return Err(format!("you have no right to push to {url}. {FORK_ADVICE}"));
        }
        if let Some(fork) = Place::parse(&pushed_to.url).filter(|fork| *fork != place) {
            self.is_fork = true;
            self.head = format!("{}:{}", fork.owner, self.head);
            // No pull request can go into a branch that only the fork has.
            self.base.clone_from(&given.base);
        }
        if self.base.is_empty() {
            let default = target.default_branch_ref["name"].as_str();
            default.unwrap_or_default().clone_into(&mut self.base);
        }
        Ok(())
    }

    async fn check_push(&self, remote: &Remote, commit: &str, branch: &str) -> Result<(), String> {
        let name = &self.remote;
        let accepted = remote.accepts(format!("{commit}:refs/heads/{branch}"));
        match accepted.await {
            Ok(true) => Ok(()),
            Ok(false) => Err(format!(
                "the branch {branch} on {name} has commits that this work lacks, and agentd does \
                 not overwrite them: delete that branch, or name another with --branch"
            )),
            Err(error) => Err(format!(
                "you cannot push to {name} ({}): {error:#}",
                self.address
            )),
        }
    }

    async fn check_base(&self, remote: &Remote, gh: &Gh) -> Result<(), String> {
        let base = &self.base;
        if base.is_empty() {
            return Ok(());
        }
        let (owner, exists) = if self.is_fork {
            let name = in_url(base);
            let path = format!("repos/{{owner}}/{{repo}}/branches/{name}");
            match gh.run(["api", &path]).await {
                Ok(_) => (&self.repository, true),
                Err(GhError::NotFound(_)) => (&self.repository, false),
                Err(error) => return Err(error.into()),
            }
        } else {
            let exists = remote.has_branch(base).await;
            (&self.remote, exists.map_err(|error| format!("{error:#}"))?)
        };
        if exists {
            return Ok(());
        }
        Err(format!(
            "{owner} has no branch {base}: push it, or name another with --base"
        ))
    }

    fn advice(&self, cause: &GhError, place: Option<&Place>) -> String {
        let Self {
            remote, head, base, ..
        } = self;
        let how = match place {
            Some(place) if place.is_github() => {
                let mut range = in_url(head);
                if !base.is_empty() {
                    range = format!("{}...{range}", in_url(base));
                }
                format!("at https://{place}/compare/{range}?expand=1")
            }
            _ => format!(
                "from that branch into {} on the site of {}",
                first_filled(base, "the default branch"),
                self.address
            ),
        };
        format!("The branch {head} is on {remote}, but {cause}. Open the pull request {how}")
    }
}

impl Place {
    /// The address as the user wrote it counts too, since `insteadOf` may lead to a mirror.
    async fn of_remote(repository: &Repository, remote: &Remote) -> Option<Self> {
        if let Some(place) = Self::parse(&remote.push_addresses[0]) {
            return Some(place);
        }
        let key = format!("remote.{}.url", remote.name);
        Self::parse(&repository.git(["config", "--get", &key]).await.ok()?)
    }

    /// Reads a URL, or an address such as `git@example.com:owner/name.git`.
    fn parse(address: &str) -> Option<Self> {
        let url = match address.split_once(':') {
            Some((_, rest)) if rest.starts_with("//") => Url::parse(address),
            Some((host, path)) if !host.contains('/') => {
                Url::parse(&format!("ssh://{host}/{path}"))
            }
            _ => return None,
        };
        let url = url.ok()?;
        let mut path = url.path().trim_end_matches('/').rsplit('/');
        let name = path.next()?;
        Some(Self {
            host: url.host_str()?.to_lowercase(),
            owner: path.next().filter(|owner| !owner.is_empty())?.to_owned(),
            name: name.strip_suffix(".git").unwrap_or(name).to_owned(),
        })
    }

    fn is_github(&self) -> bool {
        self.host.contains("github")
            || self.host.ends_with(".ghe.com")
            || agentd_exec::git_env().get("GH_HOST") == Some(&self.host)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.host, self.owner, self.name)
    }
}

fn first_filled<'a>(first: &'a str, second: &'a str) -> &'a str {
    if first.is_empty() { second } else { first }
}

/// A branch's name as part of a URL's path. No such name has a space.
fn in_url(branch: &str) -> String {
    let escaped: String = byte_serialize(branch.as_bytes()).collect();
    escaped.replace("%2F", "/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_an_address_names_its_repository() {
        for (address, expected) in [
            (
                "https://me:word@Hub.example/a/b.git",
                Some("hub.example/a/b"),
            ),
            ("https://hub.example/a/b.js/", Some("hub.example/a/b.js")),
            ("git@work:a/b.git", Some("work/a/b")),
            ("ssh://git@hub.example:22/a/b", Some("hub.example/a/b")),
            ("host:b.git", None),
            ("file:///srv/a/b.git", None),
            ("../a:1/b.git", None),
        ] {
            let place = Place::parse(address).map(|place| place.to_string());
            assert_eq!(place.as_deref(), expected, "{address}");
        }
    }
}
