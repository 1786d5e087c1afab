//! The last step of a turn. It closes the turn's checkpoint, takes the changes back if the turn's
//! end calls for that, and records `turn.finished`.

use agentd_config::turns::OnFailure;
use agentd_core::{ApiError, End, Entry, Purpose, Queued, State, Turn};
use agentd_protocol::checkpoint::MAX_EVENT_PATHS;
use agentd_protocol::id::TurnId;
use agentd_protocol::message::{MessageDiscarded, Usage};
use agentd_protocol::phase::Validation;
use agentd_protocol::session::Warning;
use agentd_protocol::turn::{FailureCode, FileCount, TurnFinished, TurnStatus};
use agentd_store::{Batch, StoreError};
use agentd_text::json_in;
use agentd_workspace::Checkpoints;

use super::Notifier;
use crate::session::phases::{remove_copy, turn_changes};
use crate::session::subagent::Reports;
use crate::session::undo::{RestoreOptions, Selection};
use crate::session::{Control, Session, Sessions, Undo, kept_work, tree};
use crate::tools::Scope;

/// Performs [`agentd_core::Step::Finish`].
pub(in crate::session) struct Finisher {
    pub(in crate::session) sessions: Sessions,
    pub(in crate::session) control: Control,
    pub(in crate::session) reports: Reports,
    pub(in crate::session) undo: Undo,
    pub(in crate::session) checkpoints: Checkpoints,
    pub(in crate::session) notifier: Notifier,
}

impl Finisher {
    /// Ends the turn. A turn that was about to complete goes on if a steer has just arrived.
    pub(super) async fn finish(
        &self,
        session: &Session,
        scope: &Scope,
        end: End,
    ) -> Result<(), StoreError> {
        if end == End::Cancelled
            && let Err(error) = self.stop_subagents(scope).await
        {
            let message = format!("Not all subagents were stopped: {error}");
            scope.append(Warning::new(message));
        }

        let journal = &session.journal;
        // The turn may end in the middle of the test of a claim, which follows a failed check.
        let repairs = journal.read(|state| Some(state.turn.as_ref()?.tally.repairs));
        if repairs.is_some_and(|repairs| repairs > 0) {
            remove_copy(scope).await;
        }

        let turn = &scope.turn_id;
        let queue = session.queue_lock.lock().await;
        if end == End::Completed && journal.read(|state| has_more_work(state, turn)) {
            return Ok(());
        }
        scope.exec.tidy_up_after(&session.id).await;
        let files = self.close_checkpoint(scope, &end).await;
        kept_work::keep(scope).await;
        let began = journal.read(|state| state.turn_began);
        let purpose = journal.read(|state| Some(state.turn.as_ref()?.purpose.clone()));
        let tree_usage = tree::usage(self.sessions.store(), session, began).await?;
        let failure = match &end {
            End::Failed(code, _) => Some(tracing::field::display(*code)),
            _ => None,
        };
        let close = |state: &State| closing_batch(state, turn, end, files, tree_usage).ok_or(());
        let Ok((commit, status)) = journal.transact(close) else {
            return Ok(());
        };
        drop(queue);

        commit.wait().await?;
        tracing::debug!(%status, failure, "turn finished");
        if let Some(purpose) = purpose {
            self.notifier.announce_end(scope, &purpose, status).await;
        }
        Ok(())
    }

    async fn stop_subagents(&self, scope: &Scope) -> Result<(), ApiError> {
        self.control.stop_children(&scope.session_id).await?;
        self.reports.remove_abandoned_worktrees(scope).await
    }

    /// Closes the turn's checkpoint, and returns the files that the turn changed. The changes are
    /// taken back if `end` calls for that.
    async fn close_checkpoint(&self, scope: &Scope, end: &End) -> Vec<FileCount> {
        let closed = self
            .checkpoints
            .finish(&scope.session_id, &scope.turn_id)
            .await;
        let checkpoint = match closed {
            Ok(Some(checkpoint)) => checkpoint,
            Ok(None) => return Vec::new(),
            Err(error) => {
                scope.append(Warning::new(format!(
                    "This turn cannot be undone, because its checkpoint failed: {error:#}"
                )));
                return Vec::new();
            }
        };
        scope.append(checkpoint);

        let diff = turn_changes(&self.checkpoints, scope).await;
        if should_roll_back(scope, end) {
            self.roll_back(scope).await;
        }
        let changes = diff.map(|diff| diff.changes).unwrap_or_default();
        changes
            .into_iter()
            .take(MAX_EVENT_PATHS)
            .map(|change| FileCount::new(change.path, change.added, change.removed))
            .collect()
    }

    async fn roll_back(&self, scope: &Scope) {
        let turn = Selection::Turn(scope.turn_id.clone());
        let options = RestoreOptions {
            in_turn: true,
            ..RestoreOptions::default()
        };
        let message = match self.undo.restore(&scope.session_id, turn, options).await {
            Ok(restored) if !restored.incomplete => return,
            Ok(_) => format!(
                "Not all changes were taken back: see `agentctl undo --dry-run {}`.",
                scope.turn_id
            ),
            Err(error) => format!("The changes were not taken back: {error}"),
        };
        scope.append(Warning::new(message));
    }
}

/// Ends a turn with the fewest possible steps, when something is so wrong that
/// [`Finisher::finish`] might fail too.
pub(in crate::session) async fn abort(session: &Session, turn: &TurnId, end: End) {
    let journal = &session.journal;
    let _queue = session.queue_lock.lock().await;
    _ = journal.transact(|state| closing_batch(state, turn, end, Vec::new(), None).ok_or(()));
    _ = journal.sync().await;
    journal.drop_live();
}

/// Whether the inbox holds something that the model must still see in this turn.
fn has_more_work(state: &State, turn: &TurnId) -> bool {
    let running = state.turn.as_ref();
    let is_conversation = running.is_some_and(|turn| turn.purpose == Purpose::Converse);
    is_conversation && state.inbox.due(turn).any(Queued::wakes)
}

fn should_roll_back(scope: &Scope, end: &End) -> bool {
    match end {
        End::Failed(FailureCode::Rejected, _) => true,
        End::Failed(FailureCode::Check, _) => {
            // A task keeps its work in its worktree, whatever becomes of the task.
            let is_task = scope.journal.read(|state| state.profile.run.is_some());
            !is_task && scope.config.settings.validate.on_failure == OnFailure::Rollback
        }
        _ => false,
    }
}

/// The entries that end a turn, and the status that they give it. `None` if the turn is no longer
/// running. A cancel that came meanwhile wins over `end`.
fn closing_batch(
    state: &State,
    id: &TurnId,
    end: End,
    files: Vec<FileCount>,
    tree_usage: Option<Usage>,
) -> Option<(Batch, TurnStatus)> {
    let turn = state.turn.as_ref().filter(|turn| turn.id == *id)?;
    let end = if turn.cancelling { End::Cancelled } else { end };
    let status = match end {
        End::Completed => TurnStatus::Completed,
        End::Cancelled => TurnStatus::Cancelled,
        End::Failed(..) => TurnStatus::Failed,
    };
    let validation = match turn.validation {
        // A run checks its sessions' work itself, after their turns.
        None if !files.is_empty() && state.profile.run.is_none() => Some(Validation::NotValidated),
        validation => validation,
    };
    let mut finished = TurnFinished::new(status, answer(turn), turn.usage, turn.checks.clone())
        .files(files)
        .validation(validation)
        .tree_usage(tree_usage);
    if let End::Failed(code, why) = end {
        finished = finished.error(why).error_code(code);
    }

    let mut entries = agentd_core::abandon(turn, None);
    if status == TurnStatus::Cancelled && turn.may_be_replying() {
        let discarded = MessageDiscarded::new(turn.next_reply_id());
        entries.push(Entry::in_turn(id, discarded));
    }
    entries.push(Entry::in_turn(id, finished));
    Some((entries.into(), status))
}

/// The turn's answer. With an output schema, that is the JSON alone, without any words around it.
fn answer(turn: &Turn) -> String {
    if turn.options.output_schema.is_some()
        && let Some(json) = json_in(&turn.answer)
    {
        return json.to_string();
    }
    turn.answer.clone()
}
