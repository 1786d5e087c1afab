//! The step that makes room in the model's window. It drops old tool output (a trim), or replaces
//! the older messages by a summary (a compaction).

use std::sync::Arc;
use std::time::Instant;

use agentd_core::pressure::{self, ContextReduction};
use agentd_core::{
    Conversation, Detail, End, Entry, MAX_BYTES_PER_TOKEN, MIN_BYTES_PER_TOKEN, Message, Purpose,
    Reply, Setback, State, estimate,
};
use agentd_llm::{ErrorKind, Llm, LlmError, Model, Request, Retry};
use agentd_protocol::context::{ContextCompacted, ContextTrimmed};
use agentd_protocol::message::StopReason;
use agentd_protocol::session::Warning;
use agentd_protocol::turn::FailureCode;
use agentd_text::head;

use super::call_model::{MAX_BACKOFF, back_off};
use super::provider_outage::FailedCall;
use super::spending::{record_spending, stream_counted};
use super::{Budgets, Models, Notifier, StepResult, log_call};
use crate::context::situation::{ModelSize, Situation, Told};
use crate::context::{Assembler, summary};
use crate::extensions::hooks::{HookInput, Hooks};
use crate::routing::ChoiceError;
use crate::tools::Scope;

/// The longest summary, however large the window is.
const MAX_SUMMARY_TOKENS: u32 = 4000;
/// After this many failed calls, a transcript that still overflows the window is given up.
const MAX_OVERFLOW_FAILURES: u32 = 4;

/// Performs [`agentd_core::Step::MakeRoom`].
pub(in crate::session) struct Compactor {
    pub(in crate::session) llm: Llm,
    pub(in crate::session) assembler: Assembler,
    pub(in crate::session) hooks: Hooks,
    pub(in crate::session) models: Models,
    pub(in crate::session) budgets: Budgets,
    pub(in crate::session) notifier: Notifier,
}

/// One compaction that is under way.
struct Compaction {
    /// The conversation before the compaction.
    before: Conversation,
    /// The `seq` of the last message that the summary replaces.
    through_seq: u64,
    /// The model whose window needs the room.
    session_model: Arc<Model>,
    /// The model that writes the summary.
    summary_model: Arc<Model>,
    /// The user's instructions, which may be empty. `None` for an automatic compaction.
    user_instructions: Option<String>,
}

/// A summary that can take the older messages' place, with the entry that records it.
struct Summary {
    text: String,
    entry: Entry,
}

impl Compactor {
    pub(super) async fn make_room(&self, scope: &Scope, reduction: ContextReduction) -> StepResult {
        let before = scope.journal.read(|state| state.conversation.clone());
        match reduction {
            ContextReduction::Trim { through_seq } => {
                trim(scope, &before, through_seq);
                Ok(None)
            }
            ContextReduction::Compact { through_seq } => {
                match self.plan(scope, before, through_seq).await {
                    Ok(compaction) => self.compact(scope, &compaction).await,
                    Err(error) => self.notifier.stop_without_model(scope, error).await,
                }
            }
        }
    }

    async fn plan(
        &self,
        scope: &Scope,
        before: Conversation,
        through_seq: u64,
    ) -> Result<Compaction, ChoiceError> {
        let session_model = self.models.choose(scope).await?;
        let summary_model = match &scope.config.settings.context.summary_model {
            Some(name) => self.models.chooser(scope).available(Some(name)).await?,
            None => session_model.clone(),
        };
        Ok(Compaction {
            before,
            through_seq,
            session_model,
            summary_model,
            user_instructions: scope.journal.read(user_instructions),
        })
    }

    /// Compacts the conversation, between the PreCompact and PostCompact hooks.
    async fn compact(&self, scope: &Scope, compaction: &Compaction) -> StepResult {
        let model = &compaction.summary_model;
        if self.budgets.pause_if_spent(scope, model).await? {
            return Ok(None);
        }
        let (trigger, instructions) = match &compaction.user_instructions {
            Some(instructions) => ("manual", instructions.as_str()),
            None => ("auto", ""),
        };
        let input = HookInput::PreCompact {
            trigger,
            instructions,
        };
        let outcome = scope.hook(&self.hooks, input).await;
        if let Some(why) = outcome.blocked {
            return Ok(give_up(scope, compaction, &why));
        }

        let mut instructions = vec![instructions.to_owned()];
        let fit = |text: &String| scope.hook_excerpt(text);
        instructions.extend(outcome.context.iter().map(fit));
        let instructions = instructions.join("\n");
        let reply = match self.ask(scope, compaction, instructions.trim()).await {
            Ok(reply) => reply,
            Err(error) => return self.wait_or_give_up(scope, compaction, &error).await,
        };
        let summary = match self.summary_from(scope, compaction, &reply).await {
            Ok(summary) => summary,
            Err(why) => {
                record_spending(scope, model, reply.usage);
                return Ok(give_up(scope, compaction, &why));
            }
        };

        scope.journal.append(summary.entry);
        let input = HookInput::PostCompact {
            trigger,
            summary: &summary.text,
        };
        scope.hook(&self.hooks, input).await;
        Ok(None)
    }

    /// An outage does not count as a failed compaction. The turn waits, and then tries again.
    async fn wait_or_give_up(
        &self,
        scope: &Scope,
        compaction: &Compaction,
        error: &LlmError,
    ) -> StepResult {
        let failed = FailedCall {
            llm: &self.llm,
            scope,
            model: &compaction.summary_model,
            error,
        };
        let is_automatic = compaction.user_instructions.is_none();
        if is_automatic && failed.is_outage() && !failed.others_succeed().await {
            self.notifier.pause(scope, failed.pause()).await?;
            return Ok(None);
        }
        Ok(give_up(scope, compaction, &error.to_string()))
    }

    /// Asks the summary model to summarise the older messages. A transcript that overflows that
    /// model's window is halved and sent again.
    async fn ask(
        &self,
        scope: &Scope,
        compaction: &Compaction,
        instructions: &str,
    ) -> Result<Reply, LlmError> {
        let model = &compaction.summary_model;
        let items = compaction.before.items.iter();
        let older = items.take_while(|item| item.seq <= compaction.through_seq);
        let older: Vec<_> = older.cloned().collect();
        let fixed_tokens = estimate(summary::SYSTEM) + estimate(instructions);
        let free_tokens = pressure::limit(model.context_window).saturating_sub(fixed_tokens);

        let mut max_bytes = MIN_BYTES_PER_TOKEN * free_tokens as usize;
        let mut failures = 0;
        loop {
            let text = summary::request(&older, instructions, max_bytes);
            let sent_bytes = text.len();
            let messages = [Arc::new(Message::user(text))];
            let request = Request {
                system: summary::SYSTEM,
                messages: &messages,
                max_output: Some(2 * compaction.max_summary_tokens()),
                ..Request::default()
            };
            let started = Instant::now();
            let result = stream_counted(&self.llm, scope, model, request, &mut |_, _| {}).await;
            log_call(model, started, failures, &result);
            let error = match result {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };

            failures += 1;
            let failed = FailedCall {
                llm: &self.llm,
                scope,
                model,
                error: &error,
            };
            match (error.kind, failed.retry(failures)) {
                (ErrorKind::Overflow { .. }, _) if failures < MAX_OVERFLOW_FAILURES => {
                    max_bytes = sent_bytes / 2;
                }
                (_, Retry::After(delay)) if delay <= MAX_BACKOFF => {
                    back_off(scope, failures, delay, &error).await;
                }
                _ => return Err(error),
            }
        }
    }

    /// Makes a summary of the model's reply, or says why the reply is of no use.
    async fn summary_from(
        &self,
        scope: &Scope,
        compaction: &Compaction,
        reply: &Reply,
    ) -> Result<Summary, String> {
        let Compaction {
            before,
            through_seq,
            session_model,
            summary_model,
            user_instructions,
        } = compaction;
        let max_bytes = MAX_BYTES_PER_TOKEN * compaction.max_summary_tokens() as usize;
        let text = head(reply.text.trim(), max_bytes);
        if reply.stop == StopReason::Refusal {
            return Err(format!("{} refused to summarise it", summary_model.name));
        }
        if text.is_empty() {
            return Err(format!("{} returned an empty summary", summary_model.name));
        }

        // A compaction ends the provider's cache anyway, so it is the time for a fresh prefix.
        let mut detail = self.assembler.prefix(scope, session_model).await;
        let size = ModelSize::of(session_model);
        let situation = Situation::since(&Told::new(), scope, size).await;
        let replacement =
            |state: &State| summary::replacement(state, text, &situation, *through_seq);
        detail.sent = Some(scope.journal.read(replacement));
        detail.situation = situation.into_told();
        detail.local = summary_model.local;
        let entry = |tokens_after: u64| {
            let compacted = ContextCompacted::new(
                *through_seq,
                text,
                before.tokens(),
                tokens_after,
                &reply.model,
                reply.usage,
            );
            Entry::in_turn(&scope.turn_id, compacted).with(detail.clone())
        };

        // What must stay word for word can outweigh what went. A user who asked for the summary may
        // still want it.
        let tokens_after = tokens_with(before, &entry(0));
        if tokens_after >= before.tokens() && user_instructions.is_none() {
            return Err("the summary frees no room".to_owned());
        }
        Ok(Summary {
            text: text.to_owned(),
            entry: entry(tokens_after),
        })
    }
}

impl Compaction {
    /// A summary may take a tenth of the session's window.
    fn max_summary_tokens(&self) -> u32 {
        (self.session_model.context_window / 10).min(MAX_SUMMARY_TOKENS)
    }
}

/// Drops the tool output of the messages up to `through_seq`.
fn trim(scope: &Scope, before: &Conversation, through_seq: u64) {
    let entry = |tokens_after: u64| {
        let trimmed = ContextTrimmed::new(through_seq, before.tokens(), tokens_after);
        Entry::in_turn(&scope.turn_id, trimmed)
    };
    let tokens_after = tokens_with(before, &entry(0));
    scope.journal.append(entry(tokens_after));
}

/// The size that a conversation would have with this entry. An event reports the size that it
/// leaves behind, so it is first tried with a placeholder.
fn tokens_with(conversation: &Conversation, entry: &Entry) -> u64 {
    let mut conversation = conversation.clone();
    conversation.apply(entry);
    conversation.tokens()
}

fn user_instructions(state: &State) -> Option<String> {
    match &state.turn.as_ref()?.purpose {
        Purpose::Compact { instructions, .. } => Some(instructions.clone()),
        _ => None,
    }
}

/// Reports a compaction that failed. A compaction that the user asked for fails its turn, and an
/// automatic compaction only warns.
fn give_up(scope: &Scope, compaction: &Compaction, why: &str) -> Option<End> {
    let message = format!("The session was not compacted, and is as it was: {why}");
    if compaction.user_instructions.is_some() {
        return Some(End::Failed(FailureCode::Context, message));
    }
    let warning = Entry::in_turn(&scope.turn_id, Warning::new(message)).with(Detail {
        setback: Some(Setback::CompactionFailed),
        ..Detail::default()
    });
    scope.journal.append(warning);
    None
}
