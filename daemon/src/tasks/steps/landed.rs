//! Finds the steps that have landed although the log is too old to have known them: the items of a
//! list, and the steps of a nested run.
//!
//! Such a task gets the same id whenever it is made, so its commit names it again after a restore.

use std::collections::HashSet;

use agentd_core::tasks::catch_up::{FoundCommit, History};
use agentd_policy::Secrets;
use agentd_protocol::id::{CommitId, RunId, TaskId};
use agentd_protocol::task::TaskStatus;
use agentd_workspace::Branch;
use agentd_workspace::step_notes::{self, StepNote};

use super::current::CurrentStep;
use super::expansion::{self, Item};
use crate::tasks::branch;
use crate::tasks::catch_up::{adopt, commits_of_tasks};
use crate::tasks::executor::{CurrentAttempt, Stop};
use crate::workflows::ForEach;

/// Completes the step if the run's branch has its commit already. Returns whether it did.
pub(super) async fn adopt_step(step: &CurrentStep<'_>) -> Result<bool, Stop> {
    let attempt = step.attempt;
    let task = &attempt.task;
    let is_item = task.spec.step.as_ref().is_some_and(|it| it.index.is_some());
    let is_made_later = is_item || attempt.run.spec.parent.is_some();
    let has_completed = attempt.graph.read(|graph| {
        let mut earlier = graph.nodes[attempt.state.task].attempts.iter();
        earlier.any(|it| it.outcome == Some(TaskStatus::Completed))
    });
    if !is_made_later || has_completed || !step.definition().has_worktree() {
        return Ok(false);
    }

    let mut commits = commits_so_far(attempt).await?.into_iter();
    let Some(found) = commits.find(|it| it.task == task.task_id) else {
        return Ok(false);
    };
    let branch = branch::of(&attempt.run)?;
    let journal = &attempt.graph.journal;
    let run = &attempt.run.run_id;
    Ok(adopt(journal, run, &branch, found, History::Continued).await?)
}

/// Returns the items of a step's list. If some have landed, the list is the one that they came from,
/// since a model that is asked for it again may word it differently.
pub(super) async fn items(step: &CurrentStep<'_>, for_each: &ForEach) -> Result<Vec<Item>, Stop> {
    let attempt = step.attempt;
    let task = &attempt.task.task_id;
    let items_of =
        |list| expansion::items(task, step.definition(), for_each, list, &step.variables);
    let branch = branch::of(&attempt.run).ok();

    if let Some(branch) = &branch
        && let Some(StepNote::Items(list)) = step_notes::read(branch, task.as_str()).await
        && let Ok(items) = items_of(list)
    {
        let commits = commits_so_far(attempt).await?;
        let landed: HashSet<TaskId> = commits.into_iter().map(|it| it.task).collect();
        if items.iter().any(|item| landed.contains(&item.id)) {
            return Ok(items);
        }
    }

    let list = expansion::list_values(&for_each.list, &step.variables)?;
    if let Some(branch) = &branch {
        let mut noted = list.clone();
        for value in &mut noted {
            Secrets::known().redact_json(value);
        }
        step_notes::write(branch, task.as_str(), &StepNote::Items(noted)).await?;
    }
    Ok(items_of(list)?)
}

/// Returns the commit from which a nested run starts. That is `base`, unless its branch exists.
pub(super) async fn nested_base(
    branch: &Branch,
    run: &RunId,
    base: CommitId,
) -> Result<CommitId, Stop> {
    if let Some(StepNote::Base(earlier)) = step_notes::read(branch, run.as_str()).await
        && let Some(tip) = branch.tip().await?
        && let Ok(true) = branch.repository.contains(&tip, &earlier).await
    {
        return Ok(earlier.into());
    }
    step_notes::write(branch, run.as_str(), &StepNote::Base(base.to_string())).await?;
    Ok(base)
}

/// The commits of tasks that the run's branch had when the attempt began.
async fn commits_so_far(attempt: &CurrentAttempt) -> Result<Vec<FoundCommit>, Stop> {
    match (&attempt.state.base, &attempt.run.spec.base) {
        (Some(tip), Some(base)) if tip.as_str() != base => {
            Ok(commits_of_tasks(&branch::of(&attempt.run)?, tip, base).await?)
        }
        _ => Ok(Vec::new()),
    }
}
