//! Puts the work in the merge queue on the run's branch, as one commit each and exactly once.
//!
//! Git and the database cannot commit together, so a landing has three steps:
//!
//! 1. Make the commits off the branch. Once they have passed, record each in `attempt.merging`.
//! 2. Move the branch by compare-and-swap.
//! 3. Complete each task whose recorded commit the branch holds.
//!
//! A crash at any point leads to step 3, which finds out whether the move happened.

use std::path::PathBuf;

use agentd_config::Config;
use agentd_core::Entry;
use agentd_core::tasks::briefing::file_list;
use agentd_core::tasks::{Action, Ending, Graph, LiveAttempt, next_action, steering};
use agentd_policy::Secrets;
use agentd_protocol::attempt::{
    AttemptBased, AttemptMerging, AttemptQueued, BatchFormed, BatchMember,
};
use agentd_protocol::id::{AttemptId, CommitId};
use agentd_protocol::review::FollowUp;
use agentd_protocol::run::RunStatus;
use agentd_protocol::task::TaskKind;
use agentd_text::{ends, headline};
use agentd_workspace::step_notes::{self, StepNote};
use agentd_workspace::{Advance, Repository, in_unicode};

use super::{CurrentAttempt, Stop};
use crate::tasks::branch;
use crate::tasks::catch_up::TASK_TRAILER;
use crate::tasks::loaded::LoadedGraph;
use crate::workflows::as_text;

/// Of a longer answer from an agent, a commit's message has only the two ends.
const MAX_BODY_BYTES: usize = 4000;

/// Work in the merge queue.
struct Queued {
    attempt: LiveAttempt,
    /// The message of a workflow's commit step, which replaces all of the run's commits by one.
    squash_message: Option<String>,
}

/// The `FormBatch` action, of the attempt at the front. Work that conflicts with the branch goes
/// back to its agent, and work that conflicts only with the batch waits for the next one.
pub(super) async fn form(
    leader: &CurrentAttempt,
    queued: &[AttemptId],
    config: &Config,
) -> Result<(), Stop> {
    let repository = branch::of(&leader.run)?.repository;
    let onto = current_tip(leader).await?;
    let mut members: Vec<BatchMember> = Vec::new();
    for id in queued {
        let Some(work) = leader.graph.read(|graph| Queued::of(graph, id)) else {
            continue;
        };
        if let (Some(message), Some(run_base)) = (&work.squash_message, &leader.run.spec.base) {
            if members.is_empty() {
                let tree = repository.tree_of(&onto).await?;
                let commit = repository.commit(&tree, &[run_base], message).await?;
                members.push(BatchMember::new(id, commit));
            }
            break;
        }

        let top = members.last().map_or(&onto, |last| &last.commit);
        let (commit, conflicts) = work.replay(&repository, &leader.graph, top).await?;
        if conflicts.is_empty() {
            members.push(BatchMember::new(id, commit));
        } else if id == leader.id() {
            return send_back(leader, &onto, &commit, &conflicts, config).await;
        } else if work.attempt.is_reland() {
            // What came after it on the branch may build on it.
            break;
        }
    }
    leader
        .record(BatchFormed::new(&leader.run.run_id, onto, members))
        .await
}

/// The `Land` action, which is steps 1 and 2.
pub(super) async fn land(
    leader: &CurrentAttempt,
    moves: Vec<AttemptMerging>,
    config: &Config,
) -> Result<(), Stop> {
    let (Some(first), Some(last)) = (moves.first(), moves.last()) else {
        return Ok(());
    };
    let branch = branch::of(&leader.run)?;
    let lock = leader.graph.branch_lock(&leader.run.run_id);
    let moving = leader.unless_stopped(lock.write()).await?;
    if current_tip(leader).await?.as_str() != first.from {
        let queued: Vec<_> = moves.iter().map(|it| it.attempt_id.clone()).collect();
        return form(leader, &queued, config).await;
    }

    let mut is_recorded = false;
    let recording = leader.graph.commit(|graph| {
        // A member may have been cancelled meanwhile.
        is_recorded = matches!(next_action(graph, leader.id()), Action::Land(now) if now == moves);
        let entries = moves.iter().filter(|_| is_recorded).cloned();
        Ok(entries.map(Entry::new).collect())
    });
    recording.await?;
    if !is_recorded || first.from == last.to {
        return Ok(());
    }
    for merging in moves.iter().filter(|it| it.from != it.to) {
        let note = leader.graph.read(|graph| step_note(graph, merging));
        if let Some(note) = note {
            step_notes::write(&branch, &merging.to, &note).await?;
        }
    }
    let advance = branch.advance(&first.from, &last.to).await?;
    drop(moving);
    match advance {
        Advance::Moved | Advance::Elsewhere => Ok(()),
        Advance::CheckedOut => pause_until_resumed(leader, &branch.name).await,
    }
}

/// What a restored run would need to know of this move, if it is that of a workflow's step.
fn step_note(graph: &Graph, merging: &AttemptMerging) -> Option<StepNote> {
    let attempt = graph.live.get(&merging.attempt_id)?;
    let spec = &graph.task(attempt.task).spec;
    if spec.kind == TaskKind::Commit {
        return Some(StepNote::Replaces(merging.from.to_string()));
    }
    let mut output = attempt.output.clone().filter(|_| spec.step.is_some())?;
    Secrets::known().redact_json(&mut output);
    Some(StepNote::Output(output))
}

/// Step 3. Work that is not on the branch stays at the front of the queue, and lands again.
pub(super) async fn confirm(
    attempt: &CurrentAttempt,
    from: CommitId,
    to: CommitId,
) -> Result<(), Stop> {
    let repository = branch::of(&attempt.run)?.repository;
    let tip = current_tip(attempt).await?;
    if tip == to || repository.contains(&tip, &to).await? {
        let commit = (from != to).then_some(to);
        return Err(Stop::End(Ending::Completed { commit }));
    }
    attempt
        .record(AttemptQueued::new(&attempt.task.task_id, attempt.id()))
        .await
}

async fn current_tip(attempt: &CurrentAttempt) -> Result<CommitId, Stop> {
    let tip = branch::tip(&attempt.graph, &attempt.run.run_id).await?;
    tip.ok_or_else(|| Stop::failed("its run has no branch to land on"))
}

/// Has the attempt's agent resolve its conflicts, whose markers are in `commit`.
async fn send_back(
    attempt: &CurrentAttempt,
    tip: &CommitId,
    commit: &CommitId,
    conflicts: &[PathBuf],
    config: &Config,
) -> Result<(), Stop> {
    let conflicts = in_unicode(conflicts);
    let project = config.project(&attempt.run.spec.cwd).await;
    if !project.settings.tasks.resolve_conflicts {
        let files = file_list(&conflicts);
        let reason = format!("its changes conflict with the run's branch in {files}");
        return Err(Stop::End(Ending::blocked(reason)));
    }
    let based = AttemptBased::new(&attempt.task.task_id, attempt.id())
        .onto(tip.to_string())
        .commit(commit.to_string())
        .conflicts(conflicts);
    attempt.record(based).await
}

/// The message of the commit with which an attempt lands. Work that lands again keeps its message.
pub(super) async fn message(
    repository: &Repository,
    graph: &LoadedGraph,
    attempt: &LiveAttempt,
) -> anyhow::Result<String> {
    if let Some(FollowUp::Reland { changes }) = &attempt.follow_up
        && let Some(first) = changes.first()
    {
        let log = [
            "log",
            "--no-show-signature",
            "-1",
            "--format=%B",
            &first.to,
            "--",
        ];
        return repository.git(log).await;
    }
    let task = graph.read(|graph| graph.summary(attempt.task));
    let title = &task.spec.title;
    let subject = match &attempt.follow_up {
        Some(FollowUp::Revise { .. }) => format!("Revise: {title}"),
        Some(FollowUp::Repair { failure, .. }) => {
            format!(
                "Make `{}` pass again after: {title}",
                headline(&failure.name, 60)
            )
        }
        _ => title.clone(),
    };

    let body = attempt.answers.first().map(String::as_str);
    let body = ends(body.unwrap_or_default().trim(), MAX_BODY_BYTES).replace('\0', "");
    let trailer = format!("{TASK_TRAILER}{}", task.task_id);
    let mut paragraphs = vec![subject, body, trailer];
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    Ok(paragraphs.join("\n\n"))
}

impl Queued {
    fn of(graph: &Graph, id: &AttemptId) -> Option<Self> {
        let attempt = graph.live.get(id)?;
        let is_commit_step = graph.task(attempt.task).spec.kind == TaskKind::Commit;
        let output = attempt.output.as_ref().filter(|_| is_commit_step);
        Some(Self {
            attempt: attempt.clone(),
            squash_message: output.map(as_text),
        })
    }

    /// Returns a commit of the work on `top`, and the paths in which that commit has conflicts. The
    /// commit is `top` itself if the work changes nothing there.
    async fn replay(
        &self,
        repository: &Repository,
        graph: &LoadedGraph,
        top: &CommitId,
    ) -> anyhow::Result<(CommitId, Vec<PathBuf>)> {
        let changes = self.attempt.changes();
        let is_final = self.attempt.inspection.is_some() || self.attempt.is_reland();
        // The same commit keeps the verdicts that it has.
        if let [only] = &changes[..]
            && only.from == *top
            && is_final
        {
            return Ok((only.to.clone(), Vec::new()));
        }

        let tree_before = repository.tree_of(top).await?;
        let mut tree = tree_before.clone();
        let mut conflicts = Vec::new();
        for change in branch::joined(&changes)
            .iter()
            .filter(|it| it.from != it.to)
        {
            let merged = repository.replay(&change.from, &change.to, &tree).await?;
            tree = merged.tree;
            conflicts.extend(merged.conflicts);
        }
        conflicts.sort();
        conflicts.dedup();
        if tree == tree_before {
            return Ok((top.clone(), conflicts));
        }
        let message = message(repository, graph, &self.attempt).await?;
        let commit = repository.commit(&tree, &[top], &message).await?;
        Ok((commit.into(), conflicts))
    }
}

/// Moving a branch that the user has checked out would make their files look changed.
async fn pause_until_resumed(attempt: &CurrentAttempt, branch: &str) -> Result<(), Stop> {
    let run = &attempt.run.run_id;
    let reason = format!(
        "its branch {branch} is checked out, and agentd does not move a branch that you are on: \
         switch to another, then resume the run"
    );
    let pausing = |graph: &_| steering::set_status(graph, run, RunStatus::Paused, Some(reason));
    let paused = attempt.graph.commit(pausing).await;
    // Pausing is refused if the run has been cancelled meanwhile. That is then the reason to stop,
    // so the refusal is looked at last.
    let resumed = attempt
        .graph
        .until(|graph| graph.run(run).status == RunStatus::Running);
    attempt.unless_stopped(resumed).await?;
    Ok(paused?)
}
