//! A gate's `unless`: a condition that is evaluated once the checks have run, and spares the question.

use agentd_core::tasks::{Ending, Graph, LiveAttempt, known_proof};
use agentd_protocol::proof::FlagCode;
use agentd_protocol::turn::Verdict;

use super::current::CurrentStep;
use crate::tasks::executor::{CurrentAttempt, Stop};
use crate::workflows::Action;

/// Ends the attempt if its step is a gate whose `unless` holds.
pub(in crate::tasks) fn skip_needless_gate(attempt: &CurrentAttempt) -> Result<(), Stop> {
    let step = CurrentStep::load(attempt)?;
    let Action::Gate(gate) = &step.definition().action else {
        return Ok(());
    };
    let Some(condition) = &gate.unless else {
        return Ok(());
    };
    let passed = attempt.graph.read(|it| has_passed(it, &attempt.state));
    if step
        .variables
        .clone()
        .with("passed", passed)
        .holds(condition)?
    {
        let reason = format!("nobody needs to be asked: {condition}");
        return Err(Stop::End(Ending::Skipped { reason }));
    }
    Ok(())
}

/// Whether the gate's commit has checks, all of them pass, and nothing in the run needs review.
fn has_passed(graph: &Graph, attempt: &LiveAttempt) -> bool {
    let state = &graph.runs[&attempt.run];
    let commit = attempt.base.as_ref();
    let Some(proof) = commit.and_then(|commit| known_proof(graph, state, commit)) else {
        return false;
    };
    state.run.needs_review == 0
        && !proof.checks.is_empty()
        && proof
            .checks
            .iter()
            .all(|it| it.after == Some(Verdict::Pass))
        && proof.flags.iter().all(|it| it.code == FlagCode::Flaky)
}
