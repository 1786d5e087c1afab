//! The steps between the phases of a turn. A turn goes through analyze, plan (if asked for),
//! execute, validate and present. Execute is the model's own work, and has no step here.

mod analyze;
mod claim;
mod first_check;
mod plan;
mod present;
mod proof;
mod validate;

use agentd_core::{Entry, Gate, Profile, State};
use agentd_protocol::approval::ApprovalKind;
use agentd_protocol::checkpoint::Diff;
use agentd_protocol::id::MessageId;
use agentd_protocol::message::{Notice, NoticeKind};
use agentd_protocol::phase::{Phase, PhaseChanged};
use agentd_protocol::session::Warning;
use agentd_workspace::{Checkpoints, DiffForm};

pub(super) use self::analyze::Analyzer;
pub(super) use self::claim::remove_copy;
pub(super) use self::plan::settle_plan;
pub(super) use self::present::wrap_up;
pub(crate) use self::validate::matches_any;
pub(super) use self::validate::{judge, validate};
use crate::tools::Scope;

/// Returns what the turn has changed, or `None` if it changed nothing. Where the changes cannot be
/// read, the diff has a gap.
pub(super) async fn turn_changes(checkpoints: &Checkpoints, scope: &Scope) -> Option<Diff> {
    turn_changes_as(DiffForm::Readable, checkpoints, scope).await
}

async fn turn_changes_as(form: DiffForm, checkpoints: &Checkpoints, scope: &Scope) -> Option<Diff> {
    let diff = turn_diff(form, checkpoints, scope)
        .await
        .unwrap_or_else(|error| {
            let message = format!("What this turn changed cannot be listed: {error:#}");
            scope.append(Warning::new(message));
            Diff::new([]).gaps([error.to_string()])
        });
    let is_empty = diff.changes.is_empty()
        && diff.uncovered.is_empty()
        && diff.doubtful.is_empty()
        && diff.gaps.is_empty();
    (!is_empty).then_some(diff)
}

async fn turn_diff(
    form: DiffForm,
    checkpoints: &Checkpoints,
    scope: &Scope,
) -> anyhow::Result<Diff> {
    let mut records = checkpoints.records(&scope.session_id).await?.into_iter();
    let Some(record) = records.find(|record| record.turn_id == scope.turn_id) else {
        return Ok(Diff::new([]));
    };
    checkpoints.diff(&scope.cwd, vec![record], form).await
}

/// The entry that starts a phase.
fn enter_phase(scope: &Scope, phase: Phase) -> Entry {
    Entry::in_turn(&scope.turn_id, PhaseChanged::new(phase))
}

/// The entry that sends the model a notice.
fn tell_model(scope: &Scope, kind: NoticeKind, text: impl Into<String>) -> Entry {
    let notice = Notice::new(MessageId::generate(), kind, text);
    Entry::in_turn(&scope.turn_id, notice)
}

/// The entry that makes the turn wait at a gate until the user answers.
fn ask_at_gate(scope: &Scope, kind: ApprovalKind, title: &str, preview: String) -> Entry {
    let gate = Gate {
        kind,
        title: title.to_owned(),
        preview,
    };
    Entry {
        turn: Some(scope.turn_id.clone()),
        ..gate.into_entry()
    }
}

/// Whether a user started the session. Settings that make a turn wait for the user apply only to
/// such sessions, and not to a subagent's or a task's.
pub(super) fn is_user_session(state: &State) -> bool {
    state.parent.is_none() && state.profile == Profile::default()
}
