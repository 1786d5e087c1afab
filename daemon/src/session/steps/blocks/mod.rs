//! Edits in code blocks, for a small model without tool calls.
//!
//! Such a model cannot steer a turn, or quote the code that it wants to replace. It can rewrite a
//! function that it is shown. So the daemon chooses what to rewrite (`plan`), asks for that alone
//! (`prompt`), fits the reply into the file (`merge`), and asks again if the result has a `flaw`.
//! What comes of it is recorded as the model's calls, which pass the pipeline as any others do.
//! If the request quotes a call with its value, a `trial` follows, and a failed one starts it anew.

mod asker;
mod calls;
mod flaw;
mod imports;
mod job;
mod merge;
mod plan;
mod prompt;
mod reviewer;
mod trial;

use agentd_core::{End, Message, Reply, State, Turn};
use agentd_llm::Model;
use agentd_protocol::message::{StopReason, Usage};
use agentd_protocol::phase::{Phase, RequestKind};
use agentd_protocol::tool::ToolStatus;
use agentd_protocol::turn::FailureCode;

pub(super) use self::job::Job;
use crate::context::analysis::Wording;
use crate::session::phases::is_user_session;
use crate::tools::Scope;

/// A longer request is no small edit.
const MAX_REQUEST_BYTES: usize = 3000;

/// What a step does in place of an ordinary call to the model.
pub(super) enum Instead {
    Edit(Box<Job>),
    /// The edits are made, and this reply says so.
    Report(Box<Reply>),
    Fail(End),
}

/// Returns `None` if the model is to answer in actions, as it does for all but edits.
pub(super) async fn instead(scope: &Scope, model: &Model) -> Option<Instead> {
    if !model.edits_in_blocks {
        return None;
    }
    let (turn, request, history) = scope.journal.read(edit_request)?;
    // The router takes for an edit whatever it cannot place, such as "count the lines of a.py".
    if request.is_command() || !request.asks_for_edit() {
        return None;
    }
    if let Some(objection) = objection(&turn, &request) {
        return Some(Instead::Fail(End::Failed(FailureCode::Check, objection)));
    }

    let last_reply = history
        .iter()
        .rposition(|it| matches!(it, Message::Assistant(_)));
    if let Some([Message::Assistant(reply), results @ ..]) = last_reply.map(|it| &history[it..])
        && !reply.calls.is_empty()
    {
        // Any other calls are actions, and the model goes on with those.
        if !calls::are_edits(reply) {
            return None;
        }
        if let Some(end) = conclude(model, &history, results) {
            return Some(end);
        }
    }
    match Job::plan(scope, &turn, request, &history).await {
        Ok(job) => job.map(|job| Instead::Edit(job.into())),
        // Earlier turns may say what "it" is, and only a model that answers in actions sees them.
        Err(_) if !turn.must_pass_checks() && scope.journal.read(is_follow_up) => None,
        Err(why) => Some(Instead::Fail(End::Failed(FailureCode::Output, why))),
    }
}

/// The turn, its request and the messages since, if the request is one plain prompt for an edit.
fn edit_request(state: &State) -> Option<(Turn, Wording, Vec<Message>)> {
    let turn = state.turn.as_ref()?;
    let conversation = &state.conversation;
    let [(seq, text)] = conversation.request.as_slice() else {
        return None;
    };
    let is_plain_edit = is_user_session(state)
        && conversation.request_turn.as_ref() == Some(&turn.id)
        && turn.kind == Some(RequestKind::Edit)
        && matches!(turn.phase, Some(Phase::Execute | Phase::Validate))
        && turn.options.output_schema.is_none()
        && turn.planned == 0
        && turn.tally.stop_blocks == 0
        && text.len() <= MAX_REQUEST_BYTES
        && !text.starts_with('/');
    if !is_plain_edit {
        return None;
    }

    let items = conversation.items.iter().filter(|item| item.seq >= *seq);
    let history: Vec<_> = items.map(|item| Message::clone(&item.message)).collect();
    // A file that is mentioned as `@path` is found again by its name. Other attachments are not.
    let has_attachments = matches!(history.first(), Some(Message::User { text: sent, images })
        if !images.is_empty() || sent.starts_with(text) && sent != text && !text.contains('@'));
    (!has_attachments).then(|| (turn.clone(), Wording::new(text), history))
}

/// Whether the model has replied to an earlier request.
fn is_follow_up(state: &State) -> bool {
    let conversation = &state.conversation;
    conversation.request.first().is_some_and(|(seq, _)| {
        let mut earlier = conversation.items.iter().filter(|item| item.seq < *seq);
        earlier.any(|item| matches!(*item.message, Message::Assistant(_)))
    })
}

/// Why a request to fix tests cannot be worked on, if it cannot. A guess would only do damage.
fn objection(turn: &Turn, request: &Wording) -> Option<String> {
    if !request.is_about_failing_tests() || turn.options.no_validate || turn.tally.steps > 0 {
        return None;
    }
    let initial = &turn.checking.initial;
    let has = |status| initial.iter().any(|run| run.status == status);
    let why = match initial.first() {
        _ if has(ToolStatus::Error) => return None,
        None => "No check is set or was found, so the failure cannot be seen. Set one with \
                 `agentctl config set validate.command`."
            .to_owned(),
        Some(run) if has(ToolStatus::Ok) => {
            format!("`{}` passes, so there is no failure to fix.", run.name)
        }
        Some(run) => format!(
            "`{}` did not run, so the failure cannot be seen. Allow it, or save it as the \
             project's check with `agentctl init`.",
            run.name
        ),
    };
    Some(why)
}

/// Ends the model's work after its edits, unless they failed their trial and it may try again.
/// Whether they are right is for the checks to say. `results` are those of the last edits.
fn conclude(model: &Model, history: &[Message], results: &[Message]) -> Option<Instead> {
    for message in results {
        if let Message::Result(result) = message
            && result.failed
            && result.name != "bash"
        {
            let why = format!("The edit was not made. {}", result.text);
            return Some(Instead::Fail(End::Failed(FailureCode::Tool, why)));
        }
    }
    if let Some(miss) = trial::misses(results).next() {
        let why = format!(
            "The model found no edit that does what you asked for. With its last one, {miss}. \
             `agentctl undo` takes that edit back."
        );
        let is_last = trial::misses(history).count() >= trial::MAX_MISSES as usize;
        return is_last.then_some(Instead::Fail(End::Failed(FailureCode::Output, why)));
    }

    let last_reply = &history[history.len() - results.len() - 1..];
    let paths: Vec<_> = calls::changed_paths(last_reply).collect();
    let mut text = format!("I edited {}.", paths.join(", "));
    if let Some(hit) = trial::hit(results) {
        text += &format!(" Now {hit}.");
    }
    Some(Instead::Report(reply(model, text).into()))
}

/// A reply that has no calls and has cost nothing.
fn reply(model: &Model, text: String) -> Reply {
    Reply {
        model: model.name.clone(),
        text,
        reasoning: String::new(),
        calls: Vec::new(),
        stop: StopReason::End,
        usage: Usage::default(),
        replay: None,
        warnings: Vec::new(),
        request_was_cut: false,
    }
}
