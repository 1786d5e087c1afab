//! The present phase, which is a turn's last. If the settings ask for it, a model sums up the
//! changes and the user accepts or rejects them.

use agentd_core::{End, Entry};
use agentd_protocol::approval::ApprovalKind;
use agentd_protocol::message::NoticeKind;
use agentd_protocol::phase::{Phase, PhaseChanged, Validation};
use agentd_protocol::turn::FailureCode;
use agentd_workspace::{Checkpoints, DiffForm};

use super::{ask_at_gate, is_user_session, proof, tell_model, turn_changes, turn_changes_as};
use crate::session::steps::{Models, StepResult};
use crate::tools::Scope;

/// Enters the present phase with the result of the checks, if any ran. If `routing.present` names a
/// model, that model is asked to sum up the changes for the user.
pub(super) async fn present(
    checkpoints: &Checkpoints,
    scope: &Scope,
    validation: Option<Validation>,
) {
    let phase = PhaseChanged::new(Phase::Present).validation(validation);
    let mut entries = vec![Entry::in_turn(&scope.turn_id, phase)];
    let answers_user_in_prose = scope.journal.read(|state| {
        let turn = state.turn.as_ref();
        is_user_session(state) && turn.is_some_and(|turn| turn.options.output_schema.is_none())
    });
    if scope.config.settings.routing.present.is_some()
        && answers_user_in_prose
        && turn_changes(checkpoints, scope).await.is_some()
    {
        let outcome = validation.unwrap_or(Validation::NotValidated);
        let text = format!(
            "The work is over, and its checks stand as: {outcome}. Tell the user briefly what \
             changed and how it was checked."
        );
        entries.push(tell_model(scope, NoticeKind::Phase, text));
    }
    scope.journal.append(entries);
}

/// Performs [`agentd_core::Step::WrapUp`]: returns how the turn ends, or first asks the user to
/// accept the changes if `phases.accept` is set.
pub(in crate::session) async fn wrap_up(
    checkpoints: &Checkpoints,
    models: &Models,
    scope: &Scope,
) -> StepResult {
    let Some(turn) = scope.journal.read(|state| state.turn.clone()) else {
        return Ok(None);
    };
    if turn.validation == Some(Validation::Failed) {
        let rounds = turn.tally.repairs;
        let why = format!("The project's check still fails after {rounds} rounds of fixes.");
        return Ok(Some(End::Failed(FailureCode::Check, why)));
    }

    if turn.must_pass_checks() && turn.validation != Some(Validation::Passed) {
        let why = "The project's check did not run, so nothing shows that the tests pass now.";
        return Ok(Some(End::Failed(FailureCode::Check, why.to_owned())));
    }

    if let Some(why) = proof::doubt(checkpoints, models, scope, &turn).await {
        return Ok(Some(End::Failed(FailureCode::Check, why)));
    }

    if let Some(answer) = turn.confirmation {
        if answer.accepted {
            return Ok(Some(End::Completed));
        }
        let why = match answer.message {
            Some(message) => format!("The changes were not accepted. {message}"),
            None => "The changes were not accepted.".to_owned(),
        };
        return Ok(Some(End::Failed(FailureCode::Rejected, why)));
    }

    if scope.config.settings.phases.accept
        && scope.journal.read(is_user_session)
        && let Some(diff) = turn_changes_as(DiffForm::Whole, checkpoints, scope).await
    {
        let preview = agentd_workspace::diff::for_approval(&diff);
        let title = "Keep these changes?";
        let gate = ask_at_gate(scope, ApprovalKind::Changes, title, preview);
        scope.journal.append(gate);
        return Ok(None);
    }
    Ok(Some(End::Completed))
}
