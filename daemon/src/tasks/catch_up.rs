//! Brings a run's log up to its branch, which is ahead when the database is an older one.

use std::collections::HashSet;

use agentd_core::tasks::Graph;
use agentd_core::tasks::catch_up::{self, FoundCommit, History};
use agentd_core::{ApiError, Entry};
use agentd_protocol::id::{RunId, TaskId};
use agentd_protocol::review::CommitRange;
use agentd_store::{Batch, Journal};
use agentd_workspace::step_notes::{self, StepNote};
use agentd_workspace::{Branch, Repository};

use super::branch;

/// What comes before the task's id in the last line of a landed commit's message.
pub(super) const TASK_TRAILER: &str = "Agentd-Task: ";

/// Completes each task whose commit is on the run's branch although the log does not say so, and
/// returns those tasks. No attempt of the run may be acting meanwhile.
pub(crate) async fn catch_up(
    journal: &Journal<Graph>,
    id: &RunId,
) -> Result<Vec<TaskId>, ApiError> {
    let (run, last_seen) = journal.read(|graph| {
        let state = &graph.runs[id];
        // A branch that is to be moved back holds only work that is to land again.
        let tip = state.tip.clone().filter(|_| state.rewinding_from.is_none());
        (state.run.clone(), tip)
    });
    let Some(last_seen) = last_seen else {
        return Ok(Vec::new());
    };
    let branch = branch::of(&run)?;
    let Some(tip) = branch.tip().await?.filter(|tip| tip != last_seen.as_str()) else {
        return Ok(Vec::new());
    };
    let history = if branch.repository.contains(&tip, &last_seen).await? {
        History::Continued
    } else {
        History::Rewritten
    };
    let commits = commits_of_tasks(&branch, &tip, &last_seen).await?;
    let is_known = |found| journal.read(|graph| catch_up::is_being_merged(graph, id, found));
    if commits.iter().all(is_known) {
        return Ok(Vec::new());
    }

    let mut tasks = Vec::new();
    for found in commits {
        let task = found.task.clone();
        if adopt(journal, id, &branch, found, history).await? && !tasks.contains(&task) {
            tasks.push(task);
        }
    }
    Ok(tasks)
}

/// Records a commit as its task's landing. Returns false if the commit is no news.
pub(super) async fn adopt(
    journal: &Journal<Graph>,
    id: &RunId,
    branch: &Branch,
    mut found: FoundCommit,
    history: History,
) -> Result<bool, ApiError> {
    if let Some(StepNote::Output(output)) = step_notes::read(branch, &found.change.to).await {
        found.output = Some(output);
    }
    let begun = journal.transact(|graph| {
        let (entries, adopter) = catch_up::begin(graph, id, &found, history).ok_or(())?;
        Ok::<_, ()>((Batch::from(entries), adopter))
    });
    let Ok((_, adopter)) = begun else {
        return Ok(false);
    };
    let (commit, ()) = journal.transact(|graph| {
        let entries: Vec<Entry> = catch_up::finish(graph, &found, &adopter);
        Ok::<_, ApiError>((entries.into(), ()))
    })?;
    commit.wait().await?;
    Ok(true)
}

/// The commits up to `tip` that name a task and that `known` lacks, oldest first. Those that a
/// workflow's commit step has replaced are among them.
pub(super) async fn commits_of_tasks(
    branch: &Branch,
    tip: &str,
    known: &str,
) -> anyhow::Result<Vec<FoundCommit>> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut tips = vec![tip.to_owned()];
    while let Some(tip) = tips.pop() {
        let listing = log(&branch.repository, &tip, known).await?;
        for text in listing.split('\0').filter(|text| !text.is_empty()) {
            let id = text.split(' ').next().unwrap_or_default();
            if !seen.insert(id.to_owned()) {
                continue;
            }
            if let Some(commit) = parse_commit(text) {
                found.push(commit);
            } else if let Some(StepNote::Replaces(former)) = step_notes::read(branch, id).await {
                tips.push(former);
            }
        }
    }
    found.reverse();
    Ok(found)
}

/// The commits up to `tip` that `known` lacks, newest first, each ended by a NUL.
async fn log(repository: &Repository, tip: &str, known: &str) -> anyhow::Result<String> {
    let log = [
        "log",
        "--no-show-signature",
        "--first-parent",
        "--ignore-missing",
        "-z",
        "--format=%H %P%n%B",
        "--end-of-options",
        tip,
        &format!("^{known}"),
        "--",
    ];
    repository.git(log).await
}

/// Reads a line with a commit and its parents, and then a message as a landing writes it.
fn parse_commit(text: &str) -> Option<FoundCommit> {
    let (ids, message) = text.split_once('\n')?;
    let mut ids = ids.split(' ');
    let to = ids.next()?;
    let from = ids.next().filter(|parent| !parent.is_empty())?;
    let (rest, last_line) = message.trim_end().rsplit_once('\n')?;
    let answer = rest.split_once("\n\n").map_or("", |(_subject, body)| body);
    Some(FoundCommit {
        task: last_line.strip_prefix(TASK_TRAILER)?.into(),
        change: CommitRange::new(from, to),
        answer: answer.trim().to_owned(),
        output: None,
    })
}
