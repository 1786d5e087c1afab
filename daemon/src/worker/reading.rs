//! An order whose agent must read a text whole, as a reviewer must read a diff.
//!
//! Each part of the text is in the prompt of a turn that starts with an empty window, so nothing
//! depends on what the model chooses to look at. No model joins the answers, so none gets lost.

use agentd_core::{Entry, blob_name};
use agentd_protocol::context::ContextTrimmed;
use agentd_protocol::message::Usage;
use agentd_protocol::turn::{FailureCode, TurnStatus, Verdict};
use agentd_protocol::work::{AgentWork, Reading, WorkRole};

use super::agent::{earlier_turn, send, unless_cancelled};
use super::context::{ContextBuilder, Part, Prompter};
use super::joining;
use super::outcome::NotDone;
use super::parts::{MIN_PART_BYTES, split};
use super::session::{AttemptSession, TurnEnd};
use crate::session::subagent::verdict;

/// Models read a longer part less closely, however large their window is.
const MAX_PART_BYTES: usize = 100_000;
const MAX_PARTS: usize = 500;

/// The turns of one order.
struct Turns<'a> {
    session: &'a AttemptSession<'a>,
    work: &'a AgentWork,
    prompter: Prompter<'a>,
    usage: Usage,
    worked_ms: u64,
}

/// Returns the end of the first turn that did not complete, or else one end that stands for all.
pub(super) async fn answer(
    session: &AttemptSession<'_>,
    context: &ContextBuilder,
    work: &AgentWork,
    reading: &Reading,
) -> Result<TurnEnd, NotDone> {
    let prompter = unless_cancelled(session, context.prompter(session, work)).await?;
    let text = unless_cancelled(session, prompter.text_of(reading)).await?;
    let mut turns = Turns {
        session,
        work,
        prompter,
        usage: Usage::default(),
        worked_ms: session.setup.limits.worked_ms,
    };
    let mut is_first_try = true;
    loop {
        let part_bytes = MAX_PART_BYTES.min(turns.prompter.room / 2);
        let end = turns.read(&split(&text, part_bytes), is_first_try).await?;
        // The window may be smaller than was known, or the text denser than most.
        if end.finished.error_code != Some(FailureCode::Context) || part_bytes <= MIN_PART_BYTES {
            return Ok(end);
        }
        turns.prompter.room = part_bytes;
        is_first_try = false;
    }
}

impl Turns<'_> {
    async fn read(&mut self, parts: &[String], is_first_try: bool) -> Result<TurnEnd, NotDone> {
        let count = parts.len();
        if count > MAX_PARTS {
            return Err(NotDone::failed(format!(
                "what it must read takes {count} parts with this model, and the limit is \
                 {MAX_PARTS}; make the change smaller, or use a model with a larger window"
            )));
        }
        let mut answers = Vec::new();
        loop {
            let text = &parts[answers.len()];
            let number = answers.len() + 1;
            let key = if count == 1 && is_first_try {
                self.session.key.to_owned()
            } else {
                // After a restart the parts may differ, and an answer counts only for its own text.
                let digest = blob_name(text.as_bytes());
                let room = self.prompter.room;
                format!("{} part {number}/{count} {room} {digest}", self.session.key)
            };
            let part = Part {
                text,
                number,
                count,
            };
            let mut end = Box::pin(self.take_turn(&key, part)).await?;
            if end.finished.status != TurnStatus::Completed {
                return Ok(end);
            }
            answers.push(std::mem::take(&mut end.finished.answer));
            if number == count {
                end.finished.answer = self.join(answers)?;
                end.finished.tree_usage = Some(self.usage);
                return Ok(end);
            }
        }
    }

    async fn take_turn(&mut self, key: &str, part: Part<'_>) -> Result<TurnEnd, NotDone> {
        let session = self.session;
        let turn = match earlier_turn(session, key).await? {
            Some(turn) => turn,
            None => {
                let prompt = unless_cancelled(session, self.prompter.compose(Some(part))).await?;
                empty_window(session).await?;
                send(session, self.work, key, prompt).await?
            }
        };
        let end = session.wait_from(&turn, self.worked_ms).await?;
        let loaded = session.handles.sessions.open(&session.id).await?;
        if loaded.journal.read(|it| it.conversation.was_cut_by_server) {
            return Err(NotDone::failed(
                "the model's server dropped part of what it must read; set the model's \
                 context_window to the one that the server has",
            ));
        }
        self.worked_ms = end.worked_ms;
        self.usage += end.finished.tree_usage.unwrap_or(end.finished.usage);
        Ok(end)
    }

    fn join(&self, mut answers: Vec<String>) -> Result<String, NotDone> {
        if answers.len() == 1 {
            return Ok(answers.remove(0));
        }
        if let Some(schema) = &self.work.output_schema {
            return joining::join(&answers, schema).map_err(NotDone::failed);
        }

        let mut paragraphs = Vec::new();
        for (number, answer) in (1..).zip(&answers) {
            let count = answers.len();
            paragraphs.push(format!("## Part {number} of {count}\n\n{}", answer.trim()));
        }
        if self.session.setup.role == WorkRole::Verifier {
            paragraphs.push(format!("VERDICT: {}", worst_verdict(&answers)));
        }
        Ok(paragraphs.join("\n\n"))
    }
}

/// Takes the earlier turns out of the model's sight. The log keeps them.
async fn empty_window(session: &AttemptSession<'_>) -> Result<(), NotDone> {
    let loaded = session.handles.sessions.open(&session.id).await?;
    let journal = &loaded.journal;
    if journal.read(|state| state.conversation.items.is_empty()) {
        return Ok(());
    }
    session.handles.halt(&session.id).await?;
    let trimmed = journal.read(|state| {
        let conversation = &state.conversation;
        let last = conversation.items.last().map_or(0, |item| item.seq);
        ContextTrimmed::new(last, conversation.tokens(), conversation.prefix.tokens())
    });
    journal.append(Entry::new(trimmed.everything(true)));
    Ok(())
}

/// A part that got no verdict counts as not checked.
fn worst_verdict(answers: &[String]) -> &'static str {
    let verdicts: Vec<_> = answers.iter().map(|answer| verdict(answer)).collect();
    if verdicts.contains(&Some(Verdict::Fail)) {
        "FAIL"
    } else if verdicts.iter().all(|it| *it == Some(Verdict::Pass)) {
        "PASS"
    } else {
        "PARTIAL"
    }
}
