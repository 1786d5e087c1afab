//! An order for the attempt's agent: one prompt, and then a commit of the files that it left.

use agentd_core::{Entry, State};
use agentd_protocol::id::TurnId;
use agentd_protocol::session::Warning;
use agentd_protocol::turn::{SessionPrompt, TurnOptions, TurnStatus};
use agentd_protocol::work::{AgentWork, WorkDone};

use super::conflicts::Conflicts;
use super::context::{ContextBuilder, Prompt};
use super::outcome::NotDone;
use super::reading;
use super::session::{AttemptSession, OrderStage, TurnEnd};
use super::worktrees::{self, Changes};
use crate::session::Mentions;
use crate::tools::TASK_AGENT;
use crate::tools::excerpt::cut_detail;

pub(super) async fn run(
    session: &AttemptSession<'_>,
    context: &ContextBuilder,
    work: &AgentWork,
) -> Result<WorkDone, NotDone> {
    let conflicts = Conflicts::of(session, work);
    // Once the order has begun, the worktree holds the agent's decisions.
    if let Some(conflicts) = &conflicts
        && session.stage != OrderStage::Begun
    {
        conflicts.show().await?;
    }
    // Both futures are large, and would add to the stack of every order.
    let end = match &work.reading {
        Some(reading) => Box::pin(reading::answer(session, context, work, reading)).await?,
        None => Box::pin(answer(session, context, work)).await?,
    };
    if end.finished.status != TurnStatus::Completed {
        return Err(NotDone::from_turn(end.finished));
    }
    if let Some(conflicts) = &conflicts {
        conflicts.keep_marks().await?;
    }
    let commit = worktrees::conclude(session, Changes::discarded_if(work.discard_changes)).await?;
    if let (Some(conflicts), Some(commit)) = (&conflicts, &commit) {
        conflicts.check_decided(commit).await?;
    }
    Ok(end.done(&end.finished.answer).commit(commit))
}

async fn answer(
    session: &AttemptSession<'_>,
    context: &ContextBuilder,
    work: &AgentWork,
) -> Result<TurnEnd, NotDone> {
    let turn = match earlier_turn(session, session.key).await? {
        Some(turn) => turn,
        None => {
            let prompt = unless_cancelled(session, context.prompt(session, work)).await?;
            send(session, work, session.key, prompt).await?
        }
    };
    last_turn(session, session.wait_for(&turn).await?).await
}

/// The turn that the order began under this key before a restart.
pub(super) async fn earlier_turn(
    session: &AttemptSession<'_>,
    key: &str,
) -> Result<Option<TurnId>, NotDone> {
    let inbox = &session.handles.inbox;
    let Some(accepted) = inbox.prompt_with_key(&session.id, key).await? else {
        return Ok(None);
    };
    // Repeating the request hands the session its environment again, and starts nothing.
    let again = SessionPrompt::new(&session.id, "Go on.")
        .env(session.link.env.clone())
        .idempotency_key(key.to_owned());
    inbox.prompt(again).await?;
    Ok(Some(accepted.turn_id))
}

/// Starts a turn of the agent.
pub(super) async fn send(
    session: &AttemptSession<'_>,
    work: &AgentWork,
    key: &str,
    prompt: Prompt,
) -> Result<TurnId, NotDone> {
    let loaded = session.handles.sessions.open(&session.id).await?;
    prompt.excerpts.save(&loaded.journal);
    if let Some(summary) = prompt.summary {
        for warning in &summary.warnings {
            let warning = Entry::new(Warning::new(warning));
            loaded.journal.append(warning.with(cut_detail()));
        }
        session.link.report_context(summary);
    }
    let options = TurnOptions::new()
        .no_validate(!work.validate)
        .output_schema(work.output_schema.clone());
    let prompt = SessionPrompt::new(&session.id, prompt.text)
        .options(options)
        .env(session.link.env.clone())
        .idempotency_key(key.to_owned());
    let mentions = loaded.journal.read(mentions_in_next_prompt);
    let inbox = &session.handles.inbox;
    Ok(inbox.prompt_with(prompt, mentions).await?.turn_id)
}

/// A task's first prompt is its author's. The later ones pass on comments, findings and output.
fn mentions_in_next_prompt(state: &State) -> Mentions {
    let is_task = state.agent.as_deref() == Some(TASK_AGENT);
    if is_task && !state.conversation.request.is_empty() {
        Mentions::Ignore
    } else {
        Mentions::Attach
    }
}

/// Does work that only reads, and so can be dropped when the order is cancelled.
pub(super) async fn unless_cancelled<T>(
    session: &AttemptSession<'_>,
    work: impl Future<Output = anyhow::Result<T>>,
) -> Result<T, NotDone> {
    let result = session.link.cancel.run_until_cancelled(work).await;
    Ok(result.ok_or(NotDone::Cancelled)??)
}

/// A background subagent's report starts another turn, and then that turn has the final answer.
async fn last_turn(session: &AttemptSession<'_>, mut end: TurnEnd) -> Result<TurnEnd, NotDone> {
    if end.finished.status == TurnStatus::Completed {
        let loaded = session.handles.sessions.open(&session.id).await?;
        if let Some((_, last)) = loaded.journal.read(|state| state.last_turn.clone()) {
            end.finished = last;
        }
    }
    Ok(end)
}
