//! The turns of an attempt that need no model: a task's check, a step's call, a gate's question.
//!
//! Each goes through the session's tool pipeline, so hooks, deny rules and the sandbox apply.

use agentd_core::tasks::briefing::file_list;
use agentd_core::{Clearance, Entry, MAX_COMMAND_OUTPUT_BYTES, MAX_STEP_OUTPUT_BYTES};
use agentd_exec::WorktreeView;
use agentd_protocol::approval::Decision;
use agentd_protocol::id::TurnId;
use agentd_protocol::tool::{SessionCall, ToolStatus};
use agentd_protocol::turn::{FailureCode, TurnStatus, Verdict};
use agentd_protocol::work::{CallWork, CheckWork, WorkDone, WorkFailure, WorkRole};
use agentd_protocol::{EventKind, Time};
use agentd_text::{ends, headline, tail};
use serde_json::{Value, json};

use super::outcome::NotDone;
use super::session::{AttemptSession, TurnEnd};
use super::worktrees::{self, Changes};

/// The idempotency key of a gate's turn. Sessions store it, so it must never change.
pub(super) const GATE_KEY: &str = "gate";
/// How much of a failed call's output goes into the reason for the failure.
const REASON_OUTPUT_BYTES: usize = 1500;
/// Of a failed check's longer output, only the two ends are kept.
const FAILED_CHECK_BYTES: usize = 12 << 10;

pub(crate) struct GateQuestion {
    pub(crate) title: String,
    pub(crate) preview: String,
}

/// What a person said at a gate.
pub(crate) struct GateReply {
    pub(crate) allowed: bool,
    pub(crate) message: Option<String>,
    pub(crate) at: Time,
}

/// The result of the call that made up a turn.
struct CallResult {
    status: ToolStatus,
    exit_code: Option<i32>,
    /// The whole result. A command's has both of its streams, and says how it ended.
    text: String,
    stdout: Option<String>,
    /// Set if the call asked a person.
    reply: Option<GateReply>,
}

pub(super) async fn run_check(
    session: &AttemptSession<'_>,
    work: &CheckWork,
) -> Result<WorkDone, NotDone> {
    // A server that the agent left running could answer in the place of the code.
    session.handles.stop_jobs(&session.id).await;
    worktrees::clean_for_check(session).await?;
    let name = headline(&work.command, 200);
    let timeout = work.timeout.unwrap_or(session.setup.limits.timeout);
    let arguments = json!({ "command": work.command, "timeout": timeout });
    let clearance = if work.by_model {
        None
    } else if work.variables.is_empty() {
        Some(Clearance::UserWritten)
    } else {
        Some(Clearance::Step {
            variables: work.variables.clone(),
            unconfined: false,
            approved: false,
        })
    };
    let turn = queue_call(session, "bash", arguments, Some(name.clone()), clearance).await?;

    let end = session.wait_for(&turn).await?;
    let checks = &end.finished.checks;
    let Some(check) = checks.iter().find(|check| check.name == name) else {
        return Err(match (end.finished.error_code, &end.finished.error) {
            (Some(FailureCode::Tool), Some(why)) => {
                NotDone::GaveUp(format!("its check could not run: {why}"))
            }
            _ => NotDone::from_turn(end.finished),
        });
    };
    // The turn's only other check is the worktree's set-up, whose failure is then the cause.
    let failed = checks.iter().find(|check| check.verdict == Verdict::Fail);
    let mut check = failed.unwrap_or(check).clone();
    // The agent that must fix a failure sees only this, and the first error is often the cause.
    if failed.is_some_and(|failed| failed.name == name)
        && let Some(result) = read_result(session, &turn).await?
    {
        check.output = for_another_agent(session, &result.text, FAILED_CHECK_BYTES);
        check.output += &outdated_note(session).await?;
    }

    if session.setup.role == WorkRole::Check {
        session.handles.stop_jobs(&session.id).await;
        return Ok(end.done("").check(check));
    }
    let commit = worktrees::conclude(session, Changes::Revert).await?;
    Ok(end.done("").check(check).commit(commit))
}

/// A command's output for the agent of another session, which cannot read this session's log files.
fn for_another_agent(session: &AttemptSession<'_>, output: &str, max_bytes: usize) -> String {
    let folder = session.handles.exec.output_folder(&session.id);
    let folder = folder.file_name().unwrap_or_default().to_string_lossy();
    let lines = output.split_inclusive('\n');
    let usable: String = lines.filter(|line| !line.contains(&*folder)).collect();
    if usable.len() == output.len() && usable.len() <= max_bytes {
        return usable;
    }
    let excerpt = ends(&usable, max_bytes);
    format!("{excerpt}\n[To see all of the output, run the command yourself.]")
}

/// Names the build output that a check's worktree lacks, since that may be why the check failed.
async fn outdated_note(session: &AttemptSession<'_>) -> Result<String, NotDone> {
    let path = session.worktree.as_ref().map(|it| it.path.clone());
    let view = agentd_exec::blocking(move || WorktreeView::load(&path?)).await;
    let outdated = view?.map(|view| view.outdated);
    Ok(match outdated.filter(|paths| !paths.is_empty()) {
        Some(paths) => format!(
            "\n[The user's build of {} is of other sources, and was left out. A check that needs \
             it must build it.]",
            file_list(&paths)
        ),
        None => String::new(),
    })
}

pub(super) async fn run_call(
    session: &AttemptSession<'_>,
    work: &CallWork,
) -> Result<WorkDone, NotDone> {
    let clearance = Clearance::Step {
        variables: work.variables.clone(),
        unconfined: work.unconfined,
        approved: work.approved,
    };
    let arguments = work.arguments.clone();
    let turn = queue_call(
        session,
        &work.tool,
        arguments,
        work.check.clone(),
        Some(clearance),
    )
    .await?;

    let (end, mut result) = wait_for_result(session, &turn).await?;
    match result.status {
        ToolStatus::Ok => {
            let changes = Changes::discarded_if(work.discard_changes);
            let commit = worktrees::conclude(session, changes).await?;
            let (output, max_bytes) = match &result.stdout {
                Some(stdout) => (stdout, MAX_COMMAND_OUTPUT_BYTES),
                None => (&result.text, MAX_STEP_OUTPUT_BYTES),
            };
            // An output that has lost its middle is known by its size, which it must keep.
            let is_whole = output.len() <= max_bytes;
            let output = if is_whole { output.trim_end() } else { output };
            Ok(end.done(output).commit(commit))
        }
        ToolStatus::Denied => Err(NotDone::GaveUp(format!("it may not run: {}", result.text))),
        _ => {
            if work.discard_changes {
                worktrees::conclude(session, Changes::LeaveUncommitted).await?;
            }
            result.text = for_another_agent(session, &result.text, usize::MAX);
            Err(NotDone::Failed(failure(result)))
        }
    }
}

pub(super) async fn ask(
    session: &AttemptSession<'_>,
    question: GateQuestion,
) -> Result<GateReply, NotDone> {
    let GateQuestion { title, preview } = question;
    if session.link.cancel.is_cancelled() {
        return Err(NotDone::Cancelled);
    }
    let key = session.key.to_owned();
    let env = session.link.env.clone();
    let inbox = &session.handles.inbox;
    let asked = inbox
        .ask_at_gate(&session.id, title, preview, key, env)
        .await?;
    let (_, result) = wait_for_result(session, &asked.turn_id).await?;
    // A rule or a hook can refuse the question itself.
    result
        .reply
        .ok_or_else(|| NotDone::GaveUp(format!("its gate could not ask: {}", result.text)))
}

/// Makes a call as a turn of its own, or finds the turn that the order made before a restart.
async fn queue_call(
    session: &AttemptSession<'_>,
    tool: &str,
    arguments: Value,
    check: Option<String>,
    clearance: Option<Clearance>,
) -> Result<TurnId, NotDone> {
    if session.link.cancel.is_cancelled() {
        return Err(NotDone::Cancelled);
    }
    let call = SessionCall::new(&session.id, tool, arguments)
        .env(session.link.env.clone())
        .idempotency_key(session.key.to_owned());
    Ok(session
        .handles
        .inbox
        .call(call, check, clearance)
        .await?
        .turn_id)
}

async fn wait_for_result(
    session: &AttemptSession<'_>,
    turn: &TurnId,
) -> Result<(TurnEnd, CallResult), NotDone> {
    let end = session.wait_for(turn).await?;
    if end.finished.status == TurnStatus::Cancelled {
        return Err(NotDone::Cancelled);
    }
    let Some(result) = read_result(session, turn).await? else {
        return Err(NotDone::from_turn(end.finished));
    };
    if result.status == ToolStatus::Interrupted {
        return Err(NotDone::Interrupted);
    }
    Ok((end, result))
}

/// Reads a call's result from the session's log, which has more of it than the turn's end does.
async fn read_result(
    session: &AttemptSession<'_>,
    turn: &TurnId,
) -> Result<Option<CallResult>, NotDone> {
    let store = &session.handles.store;
    let stream = (&session.id).into();
    let mut call_id = None;
    let mut reply = None;
    for Entry {
        kind,
        detail,
        at,
        turn: its_turn,
        ..
    } in store.all_entries(&stream).await?
    {
        match kind {
            _ if its_turn.as_ref() != Some(turn) => {}
            // The worktree's set-up command may be queued in the same turn, after the call.
            EventKind::CallQueued(queued) if call_id.is_none() => call_id = Some(queued.call_id),
            EventKind::ApprovalAnswered(answer) => {
                let allowed = matches!(
                    answer.decision,
                    Decision::Allow | Decision::Always | Decision::Session
                );
                reply = Some(GateReply {
                    allowed,
                    message: answer.message,
                    at,
                });
            }
            EventKind::ToolFinished(finished) if Some(&finished.call_id) == call_id.as_ref() => {
                let mut text = finished.output;
                if let Some(blob) = &detail.whole_output
                    && let Some(bytes) = store.blob(&stream, blob).await?
                {
                    text = String::from_utf8_lossy(&bytes).into_owned();
                }
                return Ok(Some(CallResult {
                    status: finished.status,
                    exit_code: finished.exit_code,
                    text: text.trim_end().to_owned(),
                    stdout: detail.stdout,
                    reply,
                }));
            }
            _ => {}
        }
    }
    Ok(None)
}

fn failure(result: CallResult) -> WorkFailure {
    let last_words = tail(&result.text, REASON_OUTPUT_BYTES);
    let reason = match result.exit_code {
        Some(code) => format!("it exited with {code}:\n{last_words}"),
        None => format!("it failed:\n{last_words}"),
    };
    WorkFailure::new(reason)
        .output(result.text)
        .exit_code(result.exit_code)
}
