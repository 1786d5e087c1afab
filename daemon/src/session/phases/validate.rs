//! The validate phase. Once the model is done, its answer is held against the output schema, and
//! the project's checks run on what changed. A failure goes back to the model a few times.

use std::path::PathBuf;

use agentd_core::{Detail, End, Entry, Turn};
use agentd_protocol::checkpoint::Diff;
use agentd_protocol::id::CallId;
use agentd_protocol::message::NoticeKind;
use agentd_protocol::phase::{Phase, Validation};
use agentd_protocol::session::Warning;
use agentd_protocol::tool::{CallQueued, ToolStatus};
use agentd_protocol::turn::FailureCode;
use agentd_text::{json_in, shell_word};
use agentd_workspace::Checkpoints;
use globset::Glob;
use serde_json::json;

use super::claim::{self, Claim};
use super::present::present;
use super::{enter_phase, first_check, is_user_session, tell_model, turn_changes};
use crate::session::setup::{self, Before};
use crate::session::steps::StepResult;
use crate::tools::Scope;

/// With this at the start of a line, the model says that a failure is not its doing.
const PREEXISTING: &str = "PREEXISTING:";
/// How many answers may miss the output schema before the turn fails.
const MAX_OUTPUT_TRIES: u32 = 3;

/// Checks the answer against the output schema, and then queues the checks that cover the turn's
/// changes. With no such checks, the turn goes on to the present phase.
pub(in crate::session) async fn validate(checkpoints: &Checkpoints, scope: &Scope) -> StepResult {
    let Some(turn) = scope.journal.read(|state| state.turn.clone()) else {
        return Ok(None);
    };
    if let Some(why) = schema_violation(&turn) {
        if turn.tally.output_tries + 1 >= MAX_OUTPUT_TRIES {
            let message = format!("The answer does not fit the schema: {why}");
            return Ok(Some(End::Failed(FailureCode::Output, message)));
        }
        let text = format!("Your answer does not fit the schema: {why}. Give the JSON alone.");
        let notice = tell_model(scope, NoticeKind::Output, text);
        scope.journal.append(notice);
        return Ok(None);
    }

    let commands = due_commands(checkpoints, scope, &turn).await;
    if commands.is_empty() {
        present(checkpoints, scope, None).await;
        return Ok(None);
    }

    let mut entries = Vec::new();
    if turn.phase != Some(Phase::Validate) {
        entries.push(enter_phase(scope, Phase::Validate));
    }
    // The turn may have changed a manifest, and the checks must have what it now declares.
    let setup_command = scope.config.settings.worktrees.setup.as_deref();
    match setup::call_if_due(scope, setup_command, Before::Check).await {
        Ok(call) => entries.extend(call),
        Err(error) => {
            let message = format!("The worktree's manifests cannot be read: {error:#}");
            return Ok(Some(End::Failed(FailureCode::Internal, message)));
        }
    }
    for command in commands {
        entries.push(check_call(scope, command));
    }
    scope.journal.append(entries);
    Ok(None)
}

/// Performs [`agentd_core::Step::Judge`] after a round of checks. It sends a failure back to the
/// model, or else goes on to the present phase with the checks' result.
pub(in crate::session) async fn judge(checkpoints: &Checkpoints, scope: &Scope) -> StepResult {
    let Some(turn) = scope.journal.read(|state| state.turn.clone()) else {
        return Ok(None);
    };
    let round = &turn.checking.round;
    let validation = if round.iter().all(|run| run.status == ToolStatus::Ok) {
        Validation::Passed
    } else if round.iter().all(|run| run.status != ToolStatus::Error) {
        // No check failed, but at least one did not run to its end, as when it was denied.
        Validation::NotValidated
    } else {
        match judge_failure(checkpoints, scope, &turn).await {
            Some(validation) => validation,
            None => return Ok(None),
        }
    };
    tracing::debug!(%validation, repairs = turn.tally.repairs, "judged the checks");
    present(checkpoints, scope, Some(validation)).await;
    Ok(None)
}

/// Returns what a failed check makes of the turn, or `None` if the turn goes on: with a test of the
/// model's claim, or with another try at a fix.
async fn judge_failure(
    checkpoints: &Checkpoints,
    scope: &Scope,
    turn: &Turn,
) -> Option<Validation> {
    let mut entries = Vec::new();
    let text = if turn.must_pass_checks() {
        "The check still fails. Fix the cause, and the check is run again.".to_owned()
    } else if claims_preexisting(turn) {
        let why = match claim::test(checkpoints, scope, turn).await {
            Claim::Testing => return None,
            Claim::Holds => return Some(Validation::Preexisting),
            Claim::Refused(why) => why,
        };
        let refusal = format!("The claim that the check failed before is refused: {why}.");
        entries.push(Entry::in_turn(&scope.turn_id, Warning::new(&refusal)));
        format!("{refusal} Fix the cause, and the check is run again.")
    } else {
        format!(
            "The project's check failed. Fix the cause, and the check is run again. If it failed \
             before your changes and is not your task, do not fix it: answer with a line that \
             starts with {PREEXISTING} and the check is run on the earlier files."
        )
    };

    let has_tries_left = turn.tally.repairs < scope.config.settings.validate.retries;
    if has_tries_left {
        entries.push(tell_model(scope, NoticeKind::Check, text));
    }
    if !entries.is_empty() {
        scope.journal.append(entries);
    }
    (!has_tries_left).then_some(Validation::Failed)
}

/// The checks that cover the turn's changes, and those that ran before the model's first call. If
/// those failed, they run again even though nothing has changed.
async fn due_commands(checkpoints: &Checkpoints, scope: &Scope, turn: &Turn) -> Vec<String> {
    // The changes of a subagent that its parent waits for are checked with the parent's changes.
    let is_awaited = scope
        .journal
        .read(|state| state.profile.awaited_turn.as_ref() == Some(&scope.turn_id));
    if turn.options.no_validate || is_awaited {
        return Vec::new();
    }

    let settings = &scope.config.settings.validate;
    let is_configured = settings.command.is_some() || !settings.checks.is_empty();
    let initial = &turn.checking.initial;
    if !is_configured && initial.is_empty() {
        if turn.tally.steps > 1
            && scope.journal.read(is_user_session)
            && turn_changes(checkpoints, scope).await.is_some()
        {
            first_check::offer(scope).await;
        }
        return Vec::new();
    }

    // What the first check wrote, such as a cache, is no reason to run it again.
    let has_worked = initial.is_empty() || turn.tally.steps > 1;
    let diff = turn_changes(checkpoints, scope)
        .await
        .filter(|_| has_worked);
    let covering = diff.as_ref().map(|diff| covering_commands(scope, diff));
    let mut commands = covering.unwrap_or_default();
    if diff.is_some() || turn.must_pass_checks() {
        for run in initial {
            if !commands.contains(&run.name) {
                commands.push(run.name.clone());
            }
        }
    }
    commands
}

/// The project's main check, and each further check whose paths were changed. If the diff has a
/// gap, any path may have changed, so all the checks run.
fn covering_commands(scope: &Scope, diff: &Diff) -> Vec<String> {
    let settings = &scope.config.settings.validate;
    let mut changed = Vec::new();
    let listed = diff.changes.iter().map(|change| &change.path);
    for path in listed.chain(&diff.uncovered).chain(&diff.doubtful) {
        if let Ok(from_root) = scope
            .cwd
            .join(path)
            .strip_prefix(&scope.config.project.root)
        {
            changed.push(from_root.to_owned());
        }
    }

    let mut commands: Vec<String> = settings.command.iter().cloned().collect();
    for check in &settings.checks {
        let is_touched = |pattern: &String| matches_any(pattern, &changed);
        if !diff.gaps.is_empty() || check.paths.iter().any(is_touched) {
            commands.push(check.command.clone());
        }
    }
    commands.retain(|command| !command.trim().is_empty());
    commands
}

/// Whether a glob matches any of these paths, or a folder above one.
pub(crate) fn matches_any(pattern: &str, paths: &[PathBuf]) -> bool {
    if pattern.len() > agentd_core::MAX_GLOB_BYTES {
        return false;
    }
    let Ok(glob) = Glob::new(pattern.trim_start_matches("./").trim_end_matches('/')) else {
        return false;
    };
    let glob = glob.compile_matcher();
    let mut candidates = paths.iter().flat_map(|path| path.ancestors());
    candidates.any(|candidate| glob.is_match(candidate))
}

/// The entry that queues a check's command, to run in the project's root.
pub(super) fn check_call(scope: &Scope, command: String) -> Entry {
    let root = &scope.config.project.root;
    let script = if scope.cwd == *root {
        command.clone()
    } else {
        let root = shell_word(&scope.policy.view().seen(root).to_string_lossy());
        format!("(cd {root} && {{ {command}\n}})")
    };
    let timeout = scope.config.settings.validate.timeout;
    let arguments = json!({ "command": script, "timeout": timeout });
    let call = CallQueued::new(CallId::generate(), "bash", arguments).check(command);
    Entry::in_turn(&scope.turn_id, call).with(Detail {
        clearance: first_check::clearance(scope),
        ..Detail::default()
    })
}

/// Whether the model, having been shown a failure, answered that the failure was there before.
fn claims_preexisting(turn: &Turn) -> bool {
    let is_claim = |line: &str| line.trim_start_matches(['*', ' ']).starts_with(PREEXISTING);
    turn.tally.repairs > 0 && turn.answer.lines().any(is_claim)
}

/// Says why the answer does not fit the turn's output schema, if it does not.
fn schema_violation(turn: &Turn) -> Option<String> {
    let schema = turn.options.output_schema.as_ref()?;
    let Some(answer) = json_in(&turn.answer) else {
        return Some("it is not JSON".to_owned());
    };
    let check = || {
        let validator = jsonschema::validator_for(schema).ok()?;
        let error = validator.validate(&answer).err()?;
        Some(error.to_string())
    };
    crate::json_schema::with_stack_for(schema, &answer, check)
        .unwrap_or_else(|error| Some(format!("it could not be checked: {error}")))
}
