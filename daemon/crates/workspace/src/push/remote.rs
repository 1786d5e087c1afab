//! Asks a remote what it has and what it would take. Nothing here changes a ref on either side.

use std::collections::{BTreeMap, HashSet};
use std::process::Output;
use std::time::Duration;

use agentd_protocol::publish::PushedRef;
use anyhow::{Context, Result};
use tokio::process::Command;

use super::{Arguments, objects};
use crate::Repository;
use crate::repository::failure;

/// How long a remote may take to answer.
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Remote {
    pub(super) repository: Repository,
    /// The remote's name, or its address.
    pub name: String,
    /// Whether git's settings have a remote of that name.
    pub is_configured: bool,
    /// Where a push goes, after git's `insteadOf` settings. There is at least one.
    pub push_addresses: Vec<String>,
}

/// One line of a dry run.
pub(super) struct RefChange {
    /// Empty if the destination is deleted.
    pub(super) source: String,
    pub(super) destination: String,
    pub(super) overwrites: bool,
    is_rejected: bool,
}

impl Remote {
    pub async fn named(repository: &Repository, name: &str) -> Self {
        let listing = ["remote", "get-url", "--push", "--all", "--", name];
        let addresses = repository.git(listing).await.ok();
        let addresses = addresses.filter(|text| !text.is_empty());
        Self {
            repository: repository.clone(),
            name: name.to_owned(),
            is_configured: addresses.is_some(),
            push_addresses: match addresses {
                Some(text) => text.lines().map(str::to_owned).collect(),
                None => vec![name.to_owned()],
            },
        }
    }

    /// The remote of a `git push` that names none. Without `branch`, `HEAD` is detached.
    pub async fn by_default(repository: &Repository, branch: Option<&str>) -> Self {
        let of_branch = |key: &str| branch.map(|branch| format!("branch.{branch}.{key}"));
        let default = Some("remote.pushDefault".to_owned());
        let keys = [of_branch("pushRemote"), default, of_branch("remote")];
        for key in keys.into_iter().flatten() {
            if let Ok(name) = repository.git(["config", "--get", &key]).await {
                return Self::named(repository, &name).await;
            }
        }
        let all = repository.git(["remote"]).await.unwrap_or_default();
        let is_one = all.lines().count() == 1;
        Self::named(repository, if is_one { &all } else { "origin" }).await
    }

    /// Whether the remote would take this refspec without force. It is an error if it takes no push.
    pub async fn accepts(&self, refspec: String) -> Result<bool> {
        let arguments = Arguments {
            flags: vec!["--no-follow-tags"],
            refspecs: vec![refspec],
        };
        let changes = self.dry_run(&arguments).await?;
        Ok(changes.iter().all(|change| !change.is_rejected))
    }

    pub async fn has_branch(&self, name: &str) -> Result<bool> {
        let refs = self.list(&self.push_addresses[0]).await?;
        Ok(refs.contains_key(&format!("refs/heads/{name}")))
    }

    /// The refs that a push with these arguments would change, or would try to.
    pub(super) async fn dry_run(&self, arguments: &Arguments) -> Result<Vec<RefChange>> {
        let mut git = self.git("push --dry-run --porcelain --no-signed --recurse-submodules=no");
        git.args(&arguments.flags).args(["--", &self.name]);
        git.args(&arguments.refspecs);
        let output = self.answer(git).await?;

        let text = String::from_utf8_lossy(&output.stdout);
        let mut changes: Vec<RefChange> = text.lines().filter_map(RefChange::parse).collect();
        if !output.status.success() && changes.iter().all(|change| !change.is_rejected) {
            return Err(failure(&output));
        }
        // Each of several addresses lists the same refs.
        let mut seen = HashSet::new();
        changes.retain(|change| seen.insert(change.destination.clone()));
        Ok(changes)
    }

    /// The commits and tags that the remote's refs have now.
    pub(super) async fn tips(&self, address: &str, pushed: &[PushedRef]) -> Result<Vec<String>> {
        let refs = self.list(address).await?;
        let ids: Vec<String> = refs.values().cloned().collect();
        let here = objects::describe(&self.repository, "%(objectname)", ids.clone()).await?;
        let here: HashSet<String> = here.into_iter().collect();

        // Only the commits of a branch that has moved on show what lies below it. A branch that was
        // never fetched is left alone, which can only make the push seem larger than it is.
        let tracked = [
            "for-each-ref",
            "--format=%(refname:lstrip=3)",
            "refs/remotes",
        ];
        let tracked = self.repository.git(tracked).await?;
        let own = ["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"];
        let own = self.repository.git(own).await?;
        let known: HashSet<&str> = tracked.lines().chain(own.lines()).collect();
        let is_of_interest = |name: &str| {
            let branch = name.strip_prefix("refs/heads/");
            branch.is_some_and(|branch| known.contains(branch))
                || pushed.iter().any(|it| it.name == name)
        };
        let moved = refs.iter().filter(|(_, id)| !here.contains(*id));
        let moved = moved.map(|(name, _)| name).filter(|it| is_of_interest(it));
        let moved: Vec<&String> = moved.collect();
        if !moved.is_empty() {
            let mut git = self.git(
                "fetch --quiet --no-tags --no-prune --no-write-fetch-head --refmap= \
                 --recurse-submodules=no --",
            );
            git.arg(self.argument_for(address).await).args(moved);
            _ = self.answer(git).await;
        }
        Ok(ids)
    }

    /// The branches and tags at an address, by their full names.
    async fn list(&self, address: &str) -> Result<BTreeMap<String, String>> {
        let mut git = self.git("ls-remote --heads --tags --");
        git.arg(self.argument_for(address).await);
        let output = self.answer(git).await?;
        if !output.status.success() {
            return Err(failure(&output));
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let pairs = text.lines().filter_map(|line| line.split_once('\t'));
        Ok(pairs.map(|(id, name)| (name.into(), id.into())).collect())
    }

    /// The remote's name brings its settings along, but may fetch from another address.
    async fn argument_for<'a>(&'a self, address: &'a str) -> &'a str {
        let asking = ["remote", "get-url", "--", &self.name];
        match self.repository.git(asking).await {
            Ok(fetched_from) if fetched_from == address => &self.name,
            _ => address,
        }
    }

    fn git(&self, words: &str) -> Command {
        let mut git = agentd_exec::git(&self.repository.0);
        git.args(words.split(' ')).kill_on_drop(true);
        git
    }

    async fn answer(&self, mut git: Command) -> Result<Output> {
        let output = tokio::time::timeout(TIMEOUT, git.output()).await.ok();
        let output = output.with_context(|| {
            let name = without_login(&self.name);
            format!("{name} did not answer within {} s", TIMEOUT.as_secs())
        })?;
        output.context("cannot run git")
    }
}

impl RefChange {
    /// Reads `FLAG\tSOURCE:DESTINATION\tSUMMARY`. A ref that is up to date is no change.
    fn parse(line: &str) -> Option<Self> {
        let (flag, rest) = line.split_once('\t').filter(|(flag, _)| *flag != "=")?;
        let (source, destination) = rest.split('\t').next()?.rsplit_once(':')?;
        Some(Self {
            source: source.replace("(delete)", ""),
            destination: destination.to_owned(),
            overwrites: flag == "+",
            is_rejected: flag == "!",
        })
    }
}

/// The address without the name and the password that a URL may hold.
pub fn without_login(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else {
        return address.to_owned();
    };
    let authority = rest.split('/').next().unwrap_or_default();
    let login = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[login..])
}
