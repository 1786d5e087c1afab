//! Tests the model's claim that a failed check failed before the turn too.
//!
//! The round's checks run on a copy of the project with the files from before the turn. If they fail
//! there, the copy itself may be the cause. So they run once more, on a copy with the turn's files,
//! where they must end as they did in the project.

use std::path::Path;

use agentd_core::{CheckCopy, CheckRun, Detail, Entry, Turn};
use agentd_protocol::id::CallId;
use agentd_protocol::tool::{CallQueued, ToolStatus};
use agentd_text::headline;
use agentd_workspace::Checkpoints;
use anyhow::ensure;

use super::first_check;
use crate::tools::{Scope, check_output};

/// How much of a check's name, or of its output, a reason quotes.
const QUOTED_BYTES: usize = 200;

/// Where the test of a claim stands.
pub(super) enum Claim {
    /// Checks have been queued on a copy. The turn is judged again when they have run.
    Testing,
    Holds,
    /// The claim is false or cannot be tested, for this reason.
    Refused(String),
}

/// Takes the test one step further.
pub(super) async fn test(checkpoints: &Checkpoints, scope: &Scope, turn: &Turn) -> Claim {
    let claim = next_claim(checkpoints, scope, turn).await;
    if !matches!(claim, Claim::Testing) {
        remove_copy(scope).await;
    }
    claim
}

/// Removes the session's copy of the project, if it has one.
pub(in crate::session) async fn remove_copy(scope: &Scope) {
    let copy = scope.project_copy();
    if let Ok(Err(error)) = tokio::task::spawn_blocking(move || copy.remove()).await {
        tracing::warn!("a copy of the project stays until it expires: {error}");
    }
}

async fn next_claim(checkpoints: &Checkpoints, scope: &Scope, turn: &Turn) -> Claim {
    let checks = checks_to_repeat(&turn.checking.round);
    for copy in [CheckCopy::Before, CheckCopy::Control] {
        let repeated = turn.checking.on_copy(copy);
        if repeated.is_empty() {
            if let Err(error) = make_copy(checkpoints, scope, turn, copy).await {
                return Claim::Refused(format!("it cannot be tested, because {error:#}"));
            }
            let calls = checks.iter().map(|check| call_on(copy, check, scope));
            scope.journal.append(calls.collect::<Vec<_>>());
            return Claim::Testing;
        }

        let mut pairs = checks.iter().zip(repeated);
        let objection = pairs.find_map(|(check, repeat)| objection(copy, check, repeat, scope));
        if let Some(why) = objection {
            return Claim::Refused(why);
        }
    }
    Claim::Holds
}

/// The failed checks, and those that passed before them, which may have built what they need.
fn checks_to_repeat(round: &[CheckRun]) -> Vec<&CheckRun> {
    let last_failure = round
        .iter()
        .rposition(|run| run.status == ToolStatus::Error);
    let up_to_it = round.iter().take(last_failure.map_or(0, |last| last + 1));
    up_to_it
        .filter(|run| matches!(run.status, ToolStatus::Ok | ToolStatus::Error))
        .collect()
}

async fn make_copy(
    checkpoints: &Checkpoints,
    scope: &Scope,
    turn: &Turn,
    copy: CheckCopy,
) -> anyhow::Result<()> {
    let has_jobs = scope
        .journal
        .read(|state| state.running_jobs().next().is_some());
    ensure!(
        !has_jobs,
        "a background job still runs, and could answer the check with the turn's code"
    );

    let session = &scope.session_id;
    let place = scope.project_copy();
    match copy {
        CheckCopy::Before => {
            let periods = turn.checking.periods.clone();
            let policy = scope.policy.clone();
            let may_read = move |path: &Path| policy.reads_freely(&policy.view().seen(path));
            let copying =
                checkpoints.copy_before(&scope.config, session, &turn.id, periods, may_read, place);
            copying.await
        }
        CheckCopy::Control => {
            let copying = checkpoints.copy_now(&scope.config, place);
            copying.await
        }
    }
}

/// The entry that queues a check again, to run on a copy.
fn call_on(copy: CheckCopy, check: &CheckRun, scope: &Scope) -> Entry {
    let place = match copy {
        CheckCopy::Before => "before the turn",
        CheckCopy::Control => "on a copy of the turn's files",
    };
    let call = CallQueued::new(CallId::generate(), "bash", check.arguments.clone())
        .check(format!("{} ({place})", check.name));
    Entry::in_turn(&scope.turn_id, call).with(Detail {
        clearance: first_check::clearance(scope),
        copy: Some(copy),
        ..Detail::default()
    })
}

/// Why a check's `repeat` on a copy speaks against the claim, if it does.
fn objection(
    copy: CheckCopy,
    check: &CheckRun,
    repeat: &CheckRun,
    scope: &Scope,
) -> Option<String> {
    let name = headline(&check.name, QUOTED_BYTES);
    let has_failed = check.status == ToolStatus::Error;
    if repeat.exit_code.is_none() {
        let last_line = repeat.output.lines().next_back().unwrap_or_default();
        return Some(format!(
            "it cannot be tested, because `{name}` did not run to its end on a copy of the \
             project ({})",
            headline(last_line, QUOTED_BYTES).trim_matches(['[', ']', '.'])
        ));
    }

    match copy {
        CheckCopy::Before => (has_failed && repeat.status == ToolStatus::Ok)
            .then(|| format!("`{name}` passes on the files from before the turn")),
        CheckCopy::Control => {
            let is_alike = repeat.exit_code == check.exit_code
                && (!has_failed
                    || check_output::are_alike(&check.output, &as_in_project(repeat, scope)));
            (!is_alike).then(|| {
                format!(
                    "it cannot be tested, because `{name}` ends otherwise on a copy of the \
                     project than in the project itself"
                )
            })
        }
    }
}

/// A run's output, with the project's path wherever it names the copy.
fn as_in_project(run: &CheckRun, scope: &Scope) -> String {
    let copy = scope.project_copy();
    let root = scope.policy.view().seen(&copy.root);
    run.output
        .replace(&*copy.path().to_string_lossy(), &root.to_string_lossy())
}
