//! Checks a work order that comes from a client, before any of it reaches a path or a git command.

use std::path::{Component, Path};

use agentd_core::ApiError;
use agentd_protocol::id::CommitId;
use agentd_protocol::work::{UnmergedWork, Work, WorkOrder};
use agentd_workspace::Repository;

const MAX_NAME_BYTES: usize = 64;

pub(crate) fn check_order(order: &WorkOrder) -> Result<(), ApiError> {
    let setup = &order.setup;
    check_name("attemptId", order.attempt_id.as_str())?;
    if let Some(worktree) = &setup.worktree {
        check_name("setup.worktree.name", &worktree.name)?;
        check_commit("setup.worktree.base", &worktree.base)?;
        check_commit("setup.worktree.commit", &worktree.commit)?;
    }
    if let Work::Agent(work) = &order.work
        && let Some(base) = work
            .context
            .as_ref()
            .and_then(|context| context.run_base.as_ref())
    {
        check_commit("work.context.runBase", base)?;
    }
    if let Work::Agent(work) = &order.work
        && let Some(reading) = &work.reading
        && let Some(base) = &reading.changes_since
    {
        check_commit("work.reading.changesSince", base)?;
    }
    if let Some(unmerged) = unmerged_work(order) {
        check_commit("work.unmerged.base", &unmerged.base)?;
        check_commit("work.unmerged.commit", &unmerged.commit)?;
    }
    if !stays_inside(&setup.folder) {
        return Err(ApiError::invalid(
            "setup.folder must be a relative path without `..`",
        ));
    }
    if setup.limits.max_steps == 0 || setup.limits.timeout == 0 {
        return Err(ApiError::invalid(
            "the limits on steps and time must be 1 or more",
        ));
    }
    agentd_policy::check_rules(&setup.rights.deny)?;
    agentd_policy::check_rules(&setup.rights.allow)
}

/// An outcome is final, so an order that only lacks a fetch is refused before it gets one.
pub(crate) async fn check_commits_exist(order: &WorkOrder) -> Result<(), ApiError> {
    let setup = &order.setup;
    let repository = Repository(setup.checkout.clone());
    let mut commits = Vec::new();
    if let Some(start) = &setup.worktree {
        commits.extend([&start.base, &start.commit]);
    }
    if let Some(unmerged) = unmerged_work(order) {
        commits.extend([&unmerged.base, &unmerged.commit]);
    }
    for commit in commits {
        if repository.commit_of(commit).await?.is_none() {
            return Err(ApiError::invalid(format!(
                "{} lacks the commit {commit}; fetch it, and send the order again",
                setup.checkout.display()
            )));
        }
    }
    Ok(())
}

fn unmerged_work(order: &WorkOrder) -> Option<&UnmergedWork> {
    match &order.work {
        Work::Agent(work) => work.unmerged.as_ref(),
        _ => None,
    }
}

/// A name becomes a folder and a branch.
fn check_name(field: &str, name: &str) -> Result<(), ApiError> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if !is_plain || name.len() > MAX_NAME_BYTES {
        return Err(ApiError::invalid(format!(
            "{field} must be a letter or digit and then letters, digits or -, up to \
             {MAX_NAME_BYTES} in all"
        )));
    }
    Ok(())
}

/// A branch's name or a short id could mean another commit when the order is sent again.
fn check_commit(field: &str, commit: &CommitId) -> Result<(), ApiError> {
    let id = commit.as_str();
    let is_sha1_or_sha256 = matches!(id.len(), 40 | 64);
    if !is_sha1_or_sha256 || !id.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')) {
        return Err(ApiError::invalid(format!(
            "{field} must be the full id of a commit"
        )));
    }
    Ok(())
}

fn stays_inside(folder: &Path) -> bool {
    folder
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
