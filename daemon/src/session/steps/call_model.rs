//! The step that calls the model. It streams the reply to the session's followers and records it.
//! After a failure it retries, switches to a fallback model, pauses the turn, or fails the turn.

use std::time::{Duration, Instant};

use agentd_core::{Detail, End, Entry, Move, Reply, Setback, State, pressure};
use agentd_llm::{ErrorKind, Llm, LlmError, Model, Retry};
use agentd_protocol::Time;
use agentd_protocol::id::MessageId;
use agentd_protocol::message::{
    AssistantMessage, Channel, MessageDiscarded, ModelRetrying, RequestedCall,
};
use agentd_protocol::phase::{Decider, RouteDecided};
use agentd_protocol::session::Warning;
use agentd_protocol::turn::FailureCode;
use agentd_store::{LiveSource, LiveText};

use super::blocks::{self, Instead, Job};
use super::provider_outage::FailedCall;
use super::spending::stream_counted;
use super::{Budgets, Models, Notifier, PreparedRequest, StepResult};
use crate::routing::Router;
use crate::tools::Scope;

/// The longest wait before a retry. A longer wait pauses the turn, so that the wait shows and
/// survives a restart.
pub(super) const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// How often a model fails in a row before a fallback takes over.
const FAILURES_BEFORE_FALLBACK: u32 = 2;
/// How often in a row a request fails right after a test request has succeeded, before the request
/// is taken to be the cause.
const FAILURES_BEFORE_BLAME: u32 = 3;

/// Performs [`agentd_core::Step::CallModel`].
pub(in crate::session) struct ModelCaller {
    pub(in crate::session) llm: Llm,
    pub(in crate::session) routing: Router,
    pub(in crate::session) models: Models,
    pub(in crate::session) budgets: Budgets,
    pub(in crate::session) notifier: Notifier,
}

impl ModelCaller {
    /// Calls the model, unless something else must be recorded first.
    pub(super) async fn call(&self, scope: &Scope) -> StepResult {
        let model = match self.models.choose(scope).await {
            Ok(model) => model,
            Err(error) => return self.notifier.stop_without_model(scope, error).await,
        };
        // With another model or another window, `next_step` must look again before the call.
        if let Some(route) = scope.journal.read(|state| escalation(state, scope, &model)) {
            tracing::debug!(from = %model.name, to = %route.model, "escalating");
            scope.append(route);
            return Ok(None);
        }
        if let Some(selection) = self.models.selection_entry(scope, &model).await {
            scope.journal.append(selection);
            return Ok(None);
        }
        if self.budgets.pause_if_spent(scope, &model).await? {
            return Ok(None);
        }

        let conversation = scope.journal.read(|state| state.conversation.clone());
        let prepared = self.models.prepare(scope, &conversation).await?;
        drop(conversation);
        match blocks::instead(scope, &model).await {
            None => self.call_with_retries(scope, &model, &prepared, None).await,
            Some(Instead::Edit(job)) => self.edit(scope, &model, &prepared, &job).await,
            Some(Instead::Report(reply)) => {
                if let Some(id) = scope.journal.read(next_reply_id) {
                    scope
                        .journal
                        .append(reply_entries(scope, id, *reply, &model));
                }
                Ok(None)
            }
            Some(Instead::Fail(end)) => Ok(Some(end)),
        }
    }

    /// Has a small model write edits in code blocks. If it writes none, the turn fails, unless a
    /// failed check will send it back for another try.
    async fn edit(
        &self,
        scope: &Scope,
        model: &Model,
        prepared: &PreparedRequest,
        job: &Job,
    ) -> StepResult {
        let end = self
            .call_with_retries(scope, model, prepared, Some(job))
            .await?;
        let gave_up = scope.journal.read(|state| {
            let turn = state.turn.as_ref()?;
            let will_retry = turn.must_pass_checks() || turn.tally.repairs > 0;
            Some(turn.next != Move::Model && !will_retry)
        });
        if end.is_none() && gave_up == Some(true) {
            let why = "The model wrote no usable edit, so nothing was changed.";
            return Ok(Some(End::Failed(FailureCode::Output, why.to_owned())));
        }
        Ok(end)
    }

    async fn call_with_retries(
        &self,
        scope: &Scope,
        model: &Model,
        prepared: &PreparedRequest,
        job: Option<&Job>,
    ) -> StepResult {
        let mut failures = 0;
        let mut tests_passed = 0;
        while let Some(id) = scope.journal.read(next_reply_id) {
            let Err(error) = self
                .call_once(scope, model, prepared, job, id, failures)
                .await
            else {
                return Ok(None);
            };
            failures += 1;
            if let ErrorKind::Overflow { limit } = error.kind {
                self.record_overflow(scope, model, limit, &error).await;
                return Ok(None);
            }

            let failed = FailedCall {
                llm: &self.llm,
                scope,
                model,
                error: &error,
            };
            let retry = failed.retry(failures);
            let downtime = downtime(scope, &error, &retry, failures);
            if let Some(downtime) = downtime {
                self.routing.mark_down(&model.name, from_now(downtime));
                if let Some(fallback) = self.models.chooser(scope).stand_in(&model.name).await {
                    // The next step chooses the model again, and so gets the fallback.
                    tracing::debug!(from = %model.name, to = %fallback, "falling back");
                    scope.append(ModelRetrying::new(failures, 0_u64, error.to_string()));
                    return Ok(None);
                }
            }

            let fail = |why| Ok(Some(End::Failed(FailureCode::Provider, why)));
            match retry {
                Retry::After(delay) if delay <= MAX_BACKOFF => {
                    back_off(scope, failures, delay, &error).await;
                }
                Retry::Never if downtime.is_none() && !failed.is_outage() => {
                    return fail(error.to_string());
                }
                _ if tests_passed == FAILURES_BEFORE_BLAME => {
                    return fail(format!(
                        "{error} The provider answers other requests, so it fails on this one."
                    ));
                }
                _ if failed.others_succeed().await => {
                    tests_passed += 1;
                    back_off(scope, failures, Duration::ZERO, &error).await;
                }
                _ => {
                    self.notifier.pause(scope, failed.pause()).await?;
                    break;
                }
            }
        }
        Ok(None)
    }

    /// Streams one reply, and records it as the message `id` or discards what came of it.
    async fn call_once(
        &self,
        scope: &Scope,
        model: &Model,
        prepared: &PreparedRequest,
        job: Option<&Job>,
        id: MessageId,
        retries: u32,
    ) -> Result<(), LlmError> {
        let reasoning = live_text(scope, &id, Channel::Reasoning);
        let text = live_text(scope, &id, Channel::Text);
        let mut on_delta = |channel, delta: &str| match channel {
            Channel::Text => text.push(delta),
            _ => reasoning.push(delta),
        };

        let request = prepared.request();
        let started = Instant::now();
        let result = match job {
            Some(job) => job.run(&self.llm, scope, model).await,
            None => stream_counted(&self.llm, scope, model, request, &mut on_delta).await,
        };
        log_call(model, started, retries, &result);
        match result {
            Ok(reply) => {
                if let Some(warning) = self.llm.effort_warning(model, request.effort) {
                    scope.warn_once(warning);
                }
                let mut entries = reply_entries(scope, id, reply, model);
                entries[0].detail.seen = job.map(Job::seen).unwrap_or_default();
                scope.journal.append(entries);
                Ok(())
            }
            Err(error) => {
                scope.append(MessageDiscarded::new(id));
                Err(error)
            }
        }
    }

    /// Records that the request did not fit the window, so that `next_step` makes room. `limit` is
    /// the true size of the window, if the provider named it.
    async fn record_overflow(
        &self,
        scope: &Scope,
        model: &Model,
        limit: Option<u32>,
        error: &LlmError,
    ) {
        if let Some(limit) = limit {
            self.routing.learn_window(model, limit);
            if let Ok(smaller) = self.models.choose(scope).await
                && let Some(selection) = self.models.selection_entry(scope, &smaller).await
            {
                scope.journal.append(selection);
            }
        }
        let retrying = ModelRetrying::new(1_u32, 0_u64, error.to_string());
        let entry = Entry::in_turn(&scope.turn_id, retrying).with(Detail {
            setback: Some(Setback::Overflow),
            ..Detail::default()
        });
        scope.journal.append(entry);
    }
}

fn next_reply_id(state: &State) -> Option<MessageId> {
    state.turn.as_ref().map(|turn| turn.next_reply_id())
}

/// Starts the text that followers watch grow while the reply `id` streams.
pub(in crate::session) fn live_text(scope: &Scope, id: &MessageId, channel: Channel) -> LiveText {
    let source = LiveSource::Message(id.clone(), channel);
    scope.journal.live(&scope.turn_id, source)
}

/// The entries that record a model's reply and the warnings that came with it.
pub(in crate::session) fn reply_entries(
    scope: &Scope,
    id: MessageId,
    reply: Reply,
    model: &Model,
) -> Vec<Entry> {
    let faults = reply
        .calls
        .iter()
        .filter_map(|call| Some((call.id.clone(), call.fault.clone()?)))
        .collect();
    let calls: Vec<_> = reply
        .calls
        .into_iter()
        .map(|call| RequestedCall::new(call.id, call.name, call.arguments))
        .collect();
    let message = AssistantMessage::new(id, reply.text, reply.model, reply.stop, reply.usage)
        .reasoning(reply.reasoning)
        .tool_calls(calls);
    let mut entries = vec![Entry::in_turn(&scope.turn_id, message).with(Detail {
        replay: reply.replay,
        request_was_cut: reply.request_was_cut,
        faults,
        local: model.local,
        ..Detail::default()
    })];

    // A server that cuts one prompt cuts them all, so one reply's warnings are enough for a turn.
    let may_warn = |state: &State| state.turn.as_ref().is_some_and(|turn| !turn.tally.warned);
    if scope.journal.read(may_warn) {
        for warning in reply.warnings {
            let entry = Entry::in_turn(&scope.turn_id, Warning::new(warning));
            entries.push(entry.with(Detail {
                setback: Some(Setback::Warned),
                ..Detail::default()
            }));
        }
    }
    entries
}

/// Writes a model call to the daemon's log. Only the kind of an error is logged, because a
/// provider's message may quote the request or a key.
pub(in crate::session) fn log_call(
    model: &Model,
    started: Instant,
    retries: u32,
    result: &Result<Reply, LlmError>,
) {
    let millis = started.elapsed().as_millis() as u64;
    match result {
        Ok(reply) => tracing::debug!(
            model = %model.name,
            input_tokens = reply.usage.input_tokens,
            cached_tokens = reply.usage.cache_read_tokens,
            output_tokens = reply.usage.output_tokens,
            cost = reply.usage.cost,
            tool_calls = reply.calls.len(),
            stop = %reply.stop,
            millis,
            retries,
            "model replied"
        ),
        Err(error) => tracing::debug!(
            model = %model.name,
            error = ?error.kind,
            millis,
            retries,
            "model call failed"
        ),
    }
}

/// Tells the session's followers of a retry, and waits until the retry is due.
pub(super) async fn back_off(scope: &Scope, failures: u32, delay: Duration, error: &LlmError) {
    let millis = delay.as_millis() as u64;
    tracing::debug!(millis, "waiting to retry");
    scope.append(ModelRetrying::new(failures, millis, error.to_string()));
    tokio::time::sleep(delay).await;
}

/// The decision to hand the turn to the cloud model, if the router gave the turn to the local model
/// and that model struggles.
fn escalation(state: &State, scope: &Scope, model: &Model) -> Option<RouteDecided> {
    let routing = &scope.config.settings.routing;
    let cloud = routing.cloud.as_ref()?;
    let turn = state.turn.as_ref()?;
    let route = turn.route.as_ref()?;
    let router_chose_local = matches!(route.decided_by, Decider::Heuristic | Decider::Classifier)
        && Some(&route.model) == routing.local.as_ref();
    if !router_chose_local || scope.local_only {
        return None;
    }

    let is_too_long = state.conversation.tokens() > pressure::limit(model.context_window);
    let why = match turn.struggle() {
        Some(why) => why,
        None if is_too_long => "the conversation outgrew its window",
        None => return None,
    };
    let reason = format!("the local model struggles: {why}");
    Some(RouteDecided::new(cloud, Decider::Escalation, reason))
}

/// How long to leave a model alone after this failure. `None` unless the failure is an outage and
/// the settings name fallbacks.
fn downtime(scope: &Scope, error: &LlmError, retry: &Retry, failures: u32) -> Option<Duration> {
    use ErrorKind::{Billing, Cut, Overloaded, RateLimit, Server, Stalled, Unreachable};

    let routing = &scope.config.settings.routing;
    if routing.fallback.is_empty() {
        return None;
    }
    match (retry, error.kind) {
        (Retry::After(delay), _) if *delay > MAX_BACKOFF => Some(*delay),
        (Retry::After(_), _) if failures < FAILURES_BEFORE_FALLBACK => None,
        (_, Billing | Cut | Overloaded | RateLimit | Server | Stalled | Unreachable) => {
            Some(Duration::from_secs(routing.retry_after.max(1).into()))
        }
        _ => None,
    }
}

fn from_now(delay: Duration) -> Time {
    let now = Time::now().unix_millis();
    Time::from_unix_millis(now.saturating_add(delay.as_millis() as i64))
}
