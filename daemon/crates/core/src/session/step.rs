//! `next_step`: what a session does next, from its state alone. After a crash it is asked the same
//! question.

use std::collections::VecDeque;

use agentd_protocol::Time;
use agentd_protocol::context::TodoStatus;
use agentd_protocol::id::TurnId;
use agentd_protocol::message::{NoticeKind, StopReason};
use agentd_protocol::phase::Phase;
use agentd_protocol::tool::ToolStatus;
use agentd_protocol::turn::FailureCode;

use crate::brief;
use crate::pressure::{self, ContextReduction};
use crate::{Move, OpenCall, Purpose, Queued, Stage, State, Turn};

/// A turn that meets this many restarts with no progress may be their cause, and is paused.
const MAX_RESTARTS: u32 = 10;
/// Replies in a row that the output limit cuts, after which the turn fails.
const MAX_CUT_REPLIES: u32 = 3;
/// How much of a refusal's explanation the turn's error repeats.
const MAX_EXPLANATION_BYTES: usize = 600;
const MAX_FAILED_COMPACTIONS: u32 = 3;
/// How often in a row the provider may call a request too large although room was made.
const MAX_OVERFLOWS: u32 = 2;
/// How often the model may repeat the same calls with the same results before it is told so, and
/// before the turn fails.
const REPEATS_BEFORE_NUDGE: usize = 4;
const REPEATS_BEFORE_STOP: usize = 8;
/// After this many replies without a change to its open todos, the model is reminded of them.
const STALE_TODOS_REPLIES: u32 = 12;

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Until an event arrives, or this time.
    Wait(Option<Time>),
    /// Start the queued turn with this id, or a new one for a notice.
    Begin(Option<TurnId>),
    /// Tell the parent how the last turn ended.
    Report,
    PrepareWorktree,
    /// Hand the inbox to the model.
    Deliver,
    /// Classify the request, and choose its model.
    Analyze,
    /// Give the model this notice, which sends it back to work.
    Nudge(NoticeKind, String),
    MakeRoom(ContextReduction),
    /// Call the model, or have an external agent do a whole prompt in its place.
    CallModel,
    /// Close the prompt of an external agent that a restart has ended.
    CloseExternalPrompt,
    RunTools(Vec<OpenCall>),
    /// The model has a plan: put it to the user, or act on their answer.
    SettlePlan,
    /// The model is done: ask the Stop hooks, then run the checks.
    Conclude,
    /// Act on the checks' results.
    Judge,
    /// End the present phase.
    WrapUp,
    /// The turn keeps meeting restarts.
    Pause,
    Finish(End),
}

#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Completed,
    Cancelled,
    Failed(FailureCode, String),
}

/// The rules are in order of priority: the first that applies decides.
pub fn next_step(state: &State) -> Step {
    let Some(turn) = &state.turn else {
        return match &state.unreported {
            Some(_) => Step::Report,
            None if state.inbox.wakes() => Step::Begin(state.inbox.turns().next().cloned()),
            None => Step::Wait(None),
        };
    };
    if turn.cancelling {
        return Step::Finish(End::Cancelled);
    }
    if let Some(paused) = &turn.paused {
        return Step::Wait(paused.until);
    }
    if turn.tally.restarts >= MAX_RESTARTS {
        return Step::Pause;
    }
    if let Some(why) = &turn.halted {
        return fail(FailureCode::Hook, why);
    }
    if turn.is_with_external_agent {
        return Step::CloseExternalPrompt;
    }
    if state.worktree.is_some() && !turn.has_worktree {
        return Step::PrepareWorktree;
    }
    let is_asking = |open: &&OpenCall| matches!(open.stage, Stage::Asked(_));
    match (turn.unfinished().next(), &turn.purpose) {
        // The calls that follow `give_up` in its reply do not run.
        (Some(OpenCall { direct: None, .. }), _) if let Some(reason) = &state.gave_up => {
            fail(FailureCode::GaveUp, reason)
        }
        (Some(first), _) if is_asking(&first) => Step::Wait(None),
        (Some(_), _) => Step::RunTools(
            turn.unfinished()
                .take_while(|open| !is_asking(open))
                .cloned()
                .collect(),
        ),
        (None, Purpose::Converse) => converse(state, turn),
        (None, Purpose::Call(Some(ToolStatus::Ok)) | Purpose::Compact { done: true, .. }) => {
            Step::Finish(End::Completed)
        }
        (None, Purpose::Call(_)) => fail(FailureCode::Tool, &turn.answer),
        (None, Purpose::Compact { .. }) => compact(state)
            .unwrap_or_else(|| fail(FailureCode::Context, "There is nothing to compact yet.")),
    }
}

/// The next step of a turn in which the model works, once no call is open.
fn converse(state: &State, turn: &Turn) -> Step {
    let mut due = state.inbox.due(&turn.id).peekable();
    if (turn.next == Move::Model && due.peek().is_some()) || due.any(Queued::wakes) {
        return Step::Deliver;
    }
    if let Some(reason) = &state.gave_up {
        return fail(FailureCode::GaveUp, reason);
    }
    if matches!(turn.phase, None | Some(Phase::Analyze)) {
        return Step::Analyze;
    }
    let max_steps = turn
        .options
        .max_steps
        .into_iter()
        .chain(state.profile.max_steps)
        .min();
    if turn.tally.cut_replies >= MAX_CUT_REPLIES {
        let why = "The output limit cut three replies in a row. Raise the model's max_output, or \
                   ask for less at once.";
        return fail(FailureCode::Truncated, why);
    }
    match turn.next {
        Move::Replied(stop) => after_reply(turn, stop),
        Move::Model if let Some(max) = max_steps.filter(|max| turn.tally.steps >= *max) => fail(
            FailureCode::Steps,
            &format!("The turn used all of its {max} steps."),
        ),
        // An external agent looks after its own window and its own todos.
        Move::Model if state.is_external() => Step::CallModel,
        Move::Model => repetition(turn)
            .or_else(|| stale_todos(state))
            .or_else(|| room(state, turn))
            .unwrap_or(Step::CallModel),
    }
}

/// The next step after a reply that called no tool.
fn after_reply(turn: &Turn, stop: StopReason) -> Step {
    let nudge = |text: &str| Step::Nudge(NoticeKind::Reply, text.to_owned());
    let may_nudge = turn.tally.reply_nudges == 0;
    match stop {
        StopReason::Length => {
            nudge("The output limit cut your reply. Go on from where it stopped, and be brief.")
        }
        StopReason::Refusal => {
            // The explanation comes after whatever the model had written by then.
            let explanation = turn.answer.trim().rsplit("\n\n").next().unwrap_or_default();
            let explanation = agentd_text::headline(explanation, MAX_EXPLANATION_BYTES);
            let why = format!("The model refused this request. {explanation}");
            fail(FailureCode::Provider, why.trim_end())
        }
        _ if may_nudge && turn.answer.trim().is_empty() => {
            nudge("Your reply was empty. Go on with the work, or give your answer.")
        }
        _ if may_nudge && holds_call_as_text(&turn.answer) => nudge(
            "Your reply holds a tool call as text, so nothing ran. If you meant to call a tool, \
             make a real tool call; if not, give your answer again.",
        ),
        _ if turn.phase == Some(Phase::Plan) => Step::SettlePlan,
        _ if turn.phase == Some(Phase::Present) => Step::WrapUp,
        _ if turn.checking.round.is_empty() => Step::Conclude,
        _ => Step::Judge,
    }
}

/// Whether a reply has the markup of a tool call outside any code span, where it would be an
/// example.
pub fn holds_call_as_text(text: &str) -> bool {
    const MARKS: [&str; 6] = [
        "<function=",
        "<tool_call>",
        "<function_calls>",
        "<invoke name=",
        "[TOOL_CALLS]",
        "<|tool_call",
    ];
    // Of the pieces between backticks, every second one is prose.
    text.split('`')
        .step_by(2)
        .any(|prose| MARKS.iter().any(|mark| prose.contains(mark)))
}

/// Warns or stops a model that goes round in a circle.
fn repetition(turn: &Turn) -> Option<Step> {
    let (repeats, steps) = repeats(&turn.tally.fingerprints);
    if repeats >= REPEATS_BEFORE_STOP {
        let why = format!(
            "The model made the same calls with the same results {repeats} times, so the turn was \
             stopped."
        );
        return Some(fail(FailureCode::Loop, &why));
    }
    let nudged = turn
        .tally
        .loop_nudge
        .is_some_and(|step| (turn.tally.steps - step) < steps as u32);
    let text = "You are repeating the same calls and getting the same results. Try something \
                else, or say what blocks you.";
    (repeats >= REPEATS_BEFORE_NUDGE && !nudged)
        .then(|| Step::Nudge(NoticeKind::Loop, text.to_owned()))
}

/// How often the latest cycle of one to three steps has run, and how many steps that makes.
fn repeats(steps: &VecDeque<String>) -> (usize, usize) {
    let of_period = |period: usize| {
        let pairs = steps.iter().rev().zip(steps.iter().rev().skip(period));
        let run = pairs
            .take_while(|(later, earlier)| later == earlier)
            .count()
            + period;
        (run / period, run)
    };
    (1..=3).map(of_period).max().unwrap_or_default()
}

fn stale_todos(state: &State) -> Option<Step> {
    let conversation = &state.conversation;
    let is_open = conversation
        .todos
        .iter()
        .any(|todo| todo.status != TodoStatus::Completed);
    let list = (is_open && conversation.todos_age >= STALE_TODOS_REPLIES)
        .then(|| brief::todos(&conversation.todos))??;
    Some(Step::Nudge(
        NoticeKind::Todos,
        format!("Your todo list may be stale. If so, update it with todo_write.\n{list}"),
    ))
}

/// Makes room in the window if the next request needs that, or fails the turn if nothing can.
fn room(state: &State, turn: &Turn) -> Option<Step> {
    let window = state.conversation.selected.as_ref()?.context_window;
    let reduction = pressure::reduction(&state.conversation, window);
    let still_fits =
        !turn.tally.overflowed && state.conversation.tokens() < u64::from(window) * 9 / 10;
    let too_large = || {
        let why = "The conversation does not fit the model's window, and compaction cannot make \
                   it fit. Shorten the prompt or the instructions (see `agentctl session \
                   context`), or use a model with a larger window.";
        fail(FailureCode::Context, why)
    };
    let step = match reduction {
        _ if turn.tally.overflows > MAX_OVERFLOWS => too_large(),
        Some(ContextReduction::Compact { .. })
            if turn.tally.failed_compactions > 0 && still_fits =>
        {
            return None;
        }
        Some(reduction) => Step::MakeRoom(reduction),
        None if turn.tally.overflowed => compact(state).unwrap_or_else(too_large),
        None => return None,
    };
    if turn.tally.failed_compactions >= MAX_FAILED_COMPACTIONS {
        let why = "The window is full, and three tries to summarise the session failed (see the \
                   warnings). The session is as it was: set context.summary_model, or use a model \
                   with a larger window.";
        return Some(fail(FailureCode::Context, why));
    }
    Some(step)
}

/// A compaction of the older messages, whether or not the window is full. There may be none.
fn compact(state: &State) -> Option<Step> {
    let older = pressure::older_part(
        &state.conversation,
        state.conversation.selected.as_ref()?.context_window,
    );
    Some(Step::MakeRoom(ContextReduction::Compact {
        through_seq: older.last()?.seq,
    }))
}

fn fail(code: FailureCode, why: &str) -> Step {
    Step::Finish(End::Failed(code, why.to_owned()))
}

#[cfg(test)]
#[path = "step_properties.rs"]
mod properties;
#[cfg(test)]
#[path = "step_tests.rs"]
mod tests;
