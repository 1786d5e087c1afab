//! Keeps the work of a session with a worktree in git, so that the folder is never its only copy.

use agentd_core::{Entry, Purpose, State, Step};
use agentd_protocol::agent::Worktree;
use agentd_protocol::id::MessageId;
use agentd_protocol::message::{NoticeKind, NoticeQueued};
use agentd_protocol::session::Warning;
use agentd_workspace::{stash, worktree};

use super::{Session, outage};
use crate::tools::Scope;

/// Puts the worktree's files on its branch. Call this before a turn is said to have stopped.
pub(super) async fn keep(scope: &Scope) {
    let Some((worktree, title)) = scope.journal.read(what_to_keep) else {
        return;
    };
    let saving = async {
        worktree::keep(&worktree, &title).await?;
        stash::keep(&worktree).await
    };
    let messages = match Box::pin(saving).await {
        Ok(stashed) => stashed.iter().map(|it| left_in_stash(it)).collect(),
        Err(error) => vec![format!(
            "The work in {} could not be saved in git, so that folder has its only copy: {error:#}",
            worktree.path.display()
        )],
    };
    for message in messages {
        if !scope.journal.read(|it| it.warnings.contains(&message)) {
            scope.append(Warning::new(message));
        }
    }
}

fn left_in_stash(commit: &str) -> String {
    format!(
        "The agent has left changes in its worktree's stash, which are not applied with its work. \
         `git stash apply {commit}` brings them into your checkout."
    )
}

/// Whether the worktree's folder was lost in the middle of the turn, and must be made again for this
/// step.
pub(super) async fn is_lost_before(session: &Session, step: &Step) -> bool {
    let in_use = session.journal.read(|state| {
        let is_prepared = state.turn.as_ref()?.has_worktree;
        state.worktree.as_ref().filter(|_| is_prepared).cloned()
    });
    match in_use {
        Some(worktree) if outage::needs_folder(step) && !worktree::is_for_check(&worktree) => {
            // Without its branch, the worktree would come back with none of its work.
            matches!(worktree::can_be_made_again(&worktree).await, Ok(true))
        }
        _ => false,
    }
}

/// The entries that tell the user and the model of a worktree that was made again during a turn.
pub(super) fn made_again(scope: &Scope) -> [Entry; 2] {
    let text = "The worktree's folder was lost, and has been made again from its branch. Changes \
                since this turn began or last paused may be missing.";
    [
        Entry::in_turn(&scope.turn_id, Warning::new(text)),
        Entry::new(NoticeQueued::new(
            MessageId::generate(),
            NoticeKind::Brief,
            text,
        )),
    ]
}

fn what_to_keep(state: &State) -> Option<(Worktree, String)> {
    let turn = state.turn.as_ref()?;
    // The worker itself commits or discards what a run's checks and commands have changed.
    let is_runs_call = state.profile.run.is_some() && turn.purpose != Purpose::Converse;
    if is_runs_call || !turn.has_worktree {
        return None;
    }
    Some((state.worktree.clone()?, state.title.clone()))
}
