//! Finds a session's surroundings, and the fault in them that keeps it from its next step.

use agentd_core::{State, Step, outage};
use agentd_protocol::Paths;
use agentd_protocol::outage::Outage;

use super::{Session, Sessions, tree};
use crate::surroundings::Surroundings;
use crate::tools::Scope;

/// A subagent may work in the worktree of an ancestor, and every worktree of a tree of sessions
/// depends on the checkout that the outermost one came from.
pub(super) async fn surroundings(
    sessions: &Sessions,
    paths: &Paths,
    session: &Session,
) -> Surroundings {
    let journal = &session.journal;
    let parent = journal.read(|state| state.parent.clone());
    let ancestors = tree::chain_to_root(sessions, parent).await;
    let mut outermost_first = ancestors.unwrap_or_default().into_iter().rev();
    let worktree = outermost_first
        .find_map(|ancestor| ancestor.worktree)
        .or_else(|| journal.read(|state| state.worktree.clone()));
    match worktree {
        Some(worktree) => Surroundings::of_checkout(paths, &worktree.origin),
        None => journal.read(|state| Surroundings::of_folder(paths, &state.cwd)),
    }
}

/// The outage for which the turn must pause rather than take this step.
pub(super) async fn before_step(scope: &Scope, step: &Step) -> Option<Outage> {
    if !needs_folder(step) || !scope.journal.read(outage::is_patient) {
        return None;
    }
    // A command is never run twice, so a run makes sure beforehand that it can work.
    let is_call_in_run = matches!(step, Step::RunTools(_))
        && scope.journal.read(|state| state.profile.run.is_some());
    if is_call_in_run || scope.journal.read(has_met_local_outage) {
        scope.surroundings.probe().await
    } else {
        scope.surroundings.probe_folder_in_pool().await
    }
}

/// Call this when [`before_step`] has found nothing. Returns whether that ends a local outage.
pub(super) fn note_if_over(session: &Session, step: &Step) -> bool {
    let wait = session
        .journal
        .read(|state| outage::current(state).cloned());
    let is_over = needs_folder(step) && wait.as_ref().is_some_and(|it| it.outage.cause.is_local());
    if is_over {
        *session.outlasted.lock() = wait;
    }
    is_over
}

/// Without its folder a session would go on under other settings, rules and hooks.
pub(super) fn needs_folder(step: &Step) -> bool {
    matches!(
        step,
        Step::PrepareWorktree
            | Step::Deliver
            | Step::CallModel
            | Step::RunTools(_)
            | Step::Conclude
    )
}

fn has_met_local_outage(state: &State) -> bool {
    outage::current(state).is_some_and(|wait| wait.outage.cause.is_local())
}
