//! A run's branch: the commit that it starts from, and the commit that it is at.

use std::path::Path;

use agentd_config::Config;
use agentd_core::ApiError;
use agentd_core::tasks::{Graph, short_id};
use agentd_policy::Policy;
use agentd_protocol::id::{CommitId, RunId};
use agentd_protocol::review::{CommitRange, RunRewound};
use agentd_protocol::run::Run;
use agentd_text::head;
use agentd_workspace::{Advance, Branch, Repository, Snapshot, UntrackedFiles};

use super::loaded::LoadedGraph;

/// What a run starts from.
pub(super) struct StartingPoint {
    /// The commit from which the run's own changes count.
    pub(super) base: CommitId,
    /// The branch's first commit: `base`, with the work of earlier runs that its tasks build on.
    pub(super) commit: CommitId,
    /// What the user should be told about that work.
    pub(super) notes: Vec<String>,
}

/// The branch of a run. A run outside git has none.
pub(super) fn of(run: &Run) -> Result<Branch, ApiError> {
    let name = run.spec.branch.clone().ok_or_else(|| {
        ApiError::conflict("this run was outside git, so its changes are in the folder already")
    })?;
    Ok(Branch {
        repository: Repository(run.spec.cwd.clone()),
        name,
    })
}

/// The commit that a run's branch is at. A branch that is missing, or that the log says is being
/// rebuilt, is first put where the log has it.
pub(super) async fn tip(graph: &LoadedGraph, id: &RunId) -> Result<Option<CommitId>, ApiError> {
    let (run, last_seen, is_rewinding) = graph.read(|graph| {
        let state = &graph.runs[id];
        (
            state.run.clone(),
            state.tip.clone(),
            state.rewinding_from.is_some(),
        )
    });
    let (Some(base), Some(last_seen)) = (&run.spec.base, last_seen) else {
        return Ok(None);
    };
    if is_rewinding {
        rewind(graph, &run).await?;
    }
    Ok(Some(of(&run)?.ensure(base, &last_seen).await?.into()))
}

/// Moves the branch of a run that is being rebuilt back to its first commit. The log says so before
/// git does, so whoever next needs the branch does this, also after a crash.
async fn rewind(graph: &LoadedGraph, run: &Run) -> Result<(), ApiError> {
    let _one_at_a_time = graph.rewind_lock.lock().await;
    let read = |graph: &Graph| {
        let state = &graph.runs[&run.run_id];
        Ok(state.rewinding_from.clone().zip(state.start.clone()))
    };
    let Some((former_base, start)) = graph.read_committed(read).await? else {
        return Ok(());
    };

    let branch = of(run)?;
    let base = run.spec.base.as_deref().unwrap_or_default();
    if let Some(tip) = branch.tip().await?.filter(|tip| *tip != start.as_str()) {
        branch.keep_former(&tip).await?;
        if !matches!(branch.advance(&tip, &start).await?, Advance::Moved) {
            return Err(checked_out(&branch));
        }
    }
    if former_base.as_str() != base {
        branch.rebase_applied(&former_base, base).await?;
    }
    graph.record(RunRewound::new(&run.run_id)).await
}

/// Joins the changes that follow one another directly.
pub(super) fn joined(changes: &[CommitRange]) -> Vec<CommitRange> {
    let mut joined: Vec<CommitRange> = Vec::new();
    for change in changes {
        match joined.last_mut().filter(|last| last.to == change.from) {
            Some(last) => last.to = change.to.clone(),
            None => joined.push(change.clone()),
        }
    }
    joined
}

pub(super) async fn existing_tip(branch: &Branch) -> Result<CommitId, ApiError> {
    let tip = branch.tip().await?.ok_or_else(|| {
        ApiError::conflict(format!("the run's branch {} has been deleted", branch.name))
    })?;
    Ok(tip.into())
}

pub(super) fn checked_out(branch: &Branch) -> ApiError {
    ApiError::conflict(format!(
        "the branch {} is checked out, and agentd does not move a branch that you are on",
        branch.name
    ))
}

/// The commit that `from` names, or else a snapshot of the checkout with its uncommitted work.
pub(crate) async fn base(
    config: &Config,
    checkout: &Path,
    from: Option<&str>,
) -> Result<Snapshot, ApiError> {
    if let Some(name) = from {
        return named_base(checkout, name).await;
    }
    let policy = Policy::of_project(&*config.project(checkout).await, config.paths());
    let repository = Repository(checkout.to_owned());
    Ok(repository.snapshot_checkout(Some(policy.into())).await?)
}

pub(super) async fn named_base(checkout: &Path, name: &str) -> Result<Snapshot, ApiError> {
    let repository = Repository(checkout.to_owned());
    match repository.commit_of(name).await {
        Ok(Some(commit)) => Ok(Snapshot {
            commit,
            untracked: UntrackedFiles::default(),
        }),
        _ => Err(ApiError::invalid(format!(
            "{:?} names no commit in {}",
            head(name, 200),
            checkout.display()
        ))),
    }
}

/// Adds to `base` whatever it lacks of the unapplied work of the `earlier` runs.
pub(super) async fn starting_point(
    checkout: &Path,
    base: CommitId,
    earlier: &[Run],
) -> Result<StartingPoint, ApiError> {
    let repository = Repository(checkout.to_owned());
    let mut point = StartingPoint {
        commit: base.clone(),
        base,
        notes: Vec::new(),
    };
    for run in earlier {
        let branch = of(run)?;
        let id = short_id(&run.run_id);
        let (Some(applied), Some(tip)) = (branch.base().await?, branch.tip().await?) else {
            continue;
        };
        if repository.contains(&point.commit, &tip).await? {
            continue;
        }
        let merged = repository.replay(&applied, &tip, &point.commit).await?;
        if !merged.conflicts.is_empty() {
            return Err(ApiError::conflict(format!(
                "these tasks build on run {id}, whose changes conflict with your checkout; merge \
                 branch {} yourself, or give a commit to start from",
                branch.name
            )));
        }
        if merged.tree != repository.tree_of(&point.commit).await? {
            let message = format!("Build on run {id}");
            let parents = [point.commit.as_str(), tip.as_str()];
            point.commit = repository
                .commit(&merged.tree, &parents, &message)
                .await?
                .into();
            point.notes.push(format!(
                "these tasks build on run {id}, which is not applied, so this run's branch has \
                 its changes too"
            ));
        }
    }
    Ok(point)
}

/// The user's branch that `from` names, or that is checked out. For a remote's branch such as
/// `origin/main`, this is `main`.
pub(super) async fn named_by(checkout: &Path, from: Option<&str>) -> Option<String> {
    let options = [
        "rev-parse",
        "--verify",
        "--quiet",
        "--symbolic-full-name",
        "--end-of-options",
    ];
    let arguments = options.into_iter().chain([from.unwrap_or("HEAD")]);
    let full_name = Repository(checkout.to_owned()).git(arguments).await.ok()?;
    if let Some(local) = full_name.strip_prefix("refs/heads/") {
        return Some(local.to_owned());
    }
    let (_remote, name) = full_name.strip_prefix("refs/remotes/")?.split_once('/')?;
    Some(name.to_owned())
}

/// The name of a new run's branch. `purpose` is `run`, or the name of a workflow.
pub(super) async fn new_name(checkout: &Path, purpose: &str, id: &RunId) -> String {
    let word = head(purpose, 40).replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let suffix = format!("{word}-{}", short_id(id));
    Branch::new_name(&Repository(checkout.to_owned()), &suffix).await
}
