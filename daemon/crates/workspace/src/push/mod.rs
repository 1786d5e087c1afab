//! Finds out what a push would send, before it is made.
//!
//! Git's own dry run says which refs change, and the remote itself says what it has. [`Outgoing`]
//! lists the difference, and finds what of it must not leave the machine.

mod objects;
mod outgoing;
mod remote;
mod screen;

use std::collections::{BTreeSet, HashSet};

use agentd_protocol::id::CommitId;
use agentd_protocol::publish::{PlannedPush, PushedRef};
use anyhow::{Context, Result};

pub use self::outgoing::{Commit, File, FileFate, Outgoing};
pub use self::remote::{Remote, without_login};
pub use self::screen::Objection;
use crate::Repository;

/// What a `git push` is asked to send.
#[derive(Default)]
pub struct Request {
    /// The flags and refspecs for git's dry run. Without them, `refs` are all that is sent.
    pub arguments: Option<Arguments>,
    /// Refs that the dry run cannot find, since they do not exist yet.
    pub refs: Vec<PushedRef>,
    /// The commit that `HEAD` will be, if it is not the checkout's.
    pub head: Option<String>,
}

#[derive(Default)]
pub struct Arguments {
    pub flags: Vec<&'static str>,
    pub refspecs: Vec<String>,
}

/// What the request sends to each of the remote's addresses.
pub async fn plan(remote: &Remote, request: &Request) -> Result<Vec<PlannedPush>> {
    let repository = &remote.repository;
    let mut refs = request.refs.clone();
    if let Some(arguments) = &request.arguments {
        for change in remote.dry_run(arguments).await? {
            let source = match (change.source.as_str(), &request.head) {
                ("HEAD", Some(head)) => head,
                _ => &change.source,
            };
            let object = match source.as_str() {
                "" => None,
                name => Some(resolve(repository, name).await?),
            };
            let pushed = PushedRef::new(change.destination).overwrites(change.overwrites);
            refs.push(pushed.object(object));
        }
    }

    let mut pushes = Vec::new();
    for address in &remote.push_addresses {
        let tips = remote.tips(address, &refs).await?;
        let push = PlannedPush::new(&repository.0, without_login(address)).refs(refs.clone());
        pushes.push(with_history(push, &tips).await?);
    }
    Ok(pushes)
}

/// What a push of `commit` would send to a remote that has all that was last fetched from any.
pub async fn by_tracking_refs(repository: &Repository, commit: &str) -> Result<PlannedPush> {
    let listing = ["for-each-ref", "--format=%(objectname)", "refs/remotes"];
    let tips = repository.git(listing).await?;
    let tips: Vec<String> = tips.lines().map(str::to_owned).collect();
    let refs = vec![PushedRef::new("").object(commit.to_owned())];
    with_history(PlannedPush::new(&repository.0, "").refs(refs), &tips).await
}

/// The commit or the tag that a name stands for.
pub async fn resolve(repository: &Repository, name: &str) -> Result<String> {
    let arguments = ["rev-parse", "--quiet", "--verify", "--end-of-options", name];
    let object = repository.git(arguments).await.ok();
    object.with_context(|| format!("{name} names no commit to push"))
}

/// Notes in `push` where the history that it sends meets that of the remote's `tips`.
async fn with_history(push: PlannedPush, tips: &[String]) -> Result<PlannedPush> {
    let repository = Repository(push.repository.clone());
    let sent = push.refs.iter().filter_map(|it| it.object.as_deref());
    let sent = objects::commits(&repository, sent).await?;
    let tips = objects::commits(&repository, tips.iter().map(String::as_str)).await?;

    let excluded = tips.iter().map(|tip| format!("^{tip}"));
    let range = sent.iter().cloned().chain(excluded);
    let listing = objects::git(&repository, &["rev-list", "--boundary", "--stdin"], range).await?;
    let listing = String::from_utf8_lossy(&listing);
    let gained: HashSet<&str> = listing.lines().collect();

    let boundary = listing.lines().filter_map(|line| line.strip_prefix('-'));
    let known = sent.iter().map(String::as_str);
    let had: BTreeSet<&str> = known
        .filter(|commit| !gained.contains(commit))
        .chain(boundary)
        .collect();
    Ok(push.had(had.into_iter().map(CommitId::from).collect::<Vec<_>>()))
}
