//! The analyze phase: classifies the request, chooses its model, and enters the next phase. For a
//! small model it also runs a check that is said to fail, and finds the files that matter.
//!
//! Choosing may take a model call of its own, called the verdict. With `routing.speculate`, the
//! local model starts on its reply meanwhile, so that a verdict for the local model costs no time.

use std::sync::Arc;
use std::time::Instant;

use agentd_core::{Detail, Entry, State, pressure};
use agentd_llm::{Llm, Model};
use agentd_protocol::message::{Channel, MessageDiscarded, NoticeKind};
use agentd_protocol::phase::{Phase, RequestClassified, RequestKind, RouteDecided};
use agentd_protocol::tool::ToolStatus;
use agentd_store::{LiveText, StoreError};
use futures_util::future::{Either, select};
use parking_lot::Mutex;

use super::{enter_phase, first_check, is_user_session, tell_model};
use crate::context::analysis::{self, Wording};
use crate::routing::Routed;
use crate::session::steps::{
    Budgets, Models, PreparedRequest, StepResult, live_text, log_call, reply_entries,
};
use crate::tools::Scope;

/// What the model is told at the start of the plan phase.
const PLAN_PROMPT: &str = include_str!("plan.md");

/// Performs [`agentd_core::Step::Analyze`].
pub(in crate::session) struct Analyzer {
    pub(in crate::session) llm: Llm,
    pub(in crate::session) models: Models,
    pub(in crate::session) budgets: Budgets,
}

/// A call to the local model that can start before the verdict is in.
struct Speculation {
    model: Arc<Model>,
    /// The entry that selects the model, to be appended if the verdict is for that model.
    selection: Option<Entry>,
    prepared: PreparedRequest,
}

/// Where a speculative reply streams to. No client sees the reply until it is chosen.
enum Deltas {
    Buffered(Vec<(Channel, String)>),
    Live { reasoning: LiveText, text: LiveText },
}

impl Analyzer {
    pub(in crate::session) async fn analyze(&self, scope: &Scope) -> StepResult {
        let journal = &scope.journal;
        let routing = &scope.config.settings.routing;
        let chooser = self.models.chooser(scope);
        let prompt = journal.read(first_prompt);
        let has_checked = |state: &State| {
            let turn = state.turn.as_ref()?;
            turn.kind.filter(|_| !turn.checking.round.is_empty())
        };
        if let Some(kind) = journal.read(has_checked) {
            self.leave(scope, &prompt, kind).await;
            return Ok(None);
        }

        let has_named_model =
            journal.read(|state| state.model.is_some()) || routing.execute.is_some();
        for name in routing.analyze.iter().chain(&routing.classify) {
            if let Ok(model) = chooser.model(Some(name)).await
                && self.budgets.pause_if_spent(scope, &model).await?
            {
                return Ok(None);
            }
        }

        let (kind, asked) = chooser.classify(&prompt).await;
        tracing::debug!(%kind, "classified the request");
        let classified = RequestClassified::new(kind).asked(asked);
        let classified = Entry::in_turn(&scope.turn_id, classified);
        journal.append(self.mark_if_local(scope, classified).await);
        let schema = journal.read(|state| state.turn.as_ref()?.options.output_schema.clone());
        if let Some(schema) = schema {
            let text =
                format!("Your last message must be JSON alone that fits this schema: {schema}");
            journal.append(tell_model(scope, NoticeKind::Phase, text));
        }

        let needs_plan = journal.read(|state| needs_plan(state, scope, kind));
        let routed = if has_named_model {
            Routed::No
        } else {
            chooser.route(&prompt, kind)
        };
        let route = match routed {
            Routed::No => None,
            Routed::Decided(route) => Some(route),
            Routed::NeedsVerdict if routing.speculate && !needs_plan => {
                self.speculate(scope, &prompt).await?;
                return Ok(None);
            }
            Routed::NeedsVerdict => Some(chooser.verdict(&prompt).await),
        };

        if let Some(route) = route {
            journal.append(self.route_entry(scope, route).await);
        }
        let request = Wording::new(&prompt);
        if request.is_about_failing_tests()
            && let Some(model) = self.model_for_users_prompt(scope).await
        {
            let checks = first_check::calls(scope, &request, &model).await;
            // This step comes again when the checks have run.
            if !checks.is_empty() {
                journal.append(checks);
                return Ok(None);
            }
        }
        self.leave(scope, &prompt, kind).await;
        Ok(None)
    }

    /// Tells a small model what bears on the request, and enters the next phase.
    async fn leave(&self, scope: &Scope, prompt: &str, kind: RequestKind) {
        let mut entries = Vec::new();
        let model = self.model_for_users_prompt(scope).await;
        if kind != RequestKind::Chat && model.is_some_and(|model| model.small) {
            let failure = scope.journal.read(|state| {
                let round = state.turn.iter().flat_map(|turn| &turn.checking.round);
                let failed = round.filter(|run| run.status == ToolStatus::Error);
                failed.map(|run| run.output.as_str()).collect::<String>()
            });
            let findings = analysis::analyse(scope, &Wording::new(prompt), &failure).await;
            let notice = findings.notice(scope.budget);
            entries.extend(notice.map(|text| tell_model(scope, NoticeKind::Context, text)));
        }

        if scope.journal.read(|state| needs_plan(state, scope, kind)) {
            entries.push(enter_phase(scope, Phase::Plan));
            entries.push(tell_model(scope, NoticeKind::Phase, PLAN_PROMPT.trim()));
        } else {
            entries.push(enter_phase(scope, Phase::Execute));
        }
        scope.journal.append(entries);
    }

    /// The model that will do the turn's work, if a user's prompt began the turn.
    async fn model_for_users_prompt(&self, scope: &Scope) -> Option<Arc<Model>> {
        let is_users = scope.journal.read(|state| {
            is_user_session(state)
                && state.conversation.request_turn.as_ref() == Some(&scope.turn_id)
        });
        if !is_users {
            return None;
        }
        self.models.choose(scope).await.ok()
    }

    /// Runs the local model's first reply beside the verdict. If the verdict is for the cloud
    /// model, the reply is dropped unseen.
    async fn speculate(&self, scope: &Scope, prompt: &str) -> Result<(), StoreError> {
        let chooser = self.models.chooser(scope);
        let Some(speculation) = self.speculation(scope).await? else {
            let route = chooser.verdict(prompt).await;
            self.start_executing(scope, route).await;
            return Ok(());
        };
        let model = &speculation.model;
        let request = speculation.prepared.request();
        let deltas = Mutex::new(Deltas::Buffered(Vec::new()));
        let mut on_delta = |channel, delta: &str| deltas.lock().push(channel, delta);

        let started = Instant::now();
        let verdict = Box::pin(chooser.verdict(prompt));
        let reply = Box::pin(self.llm.stream(model, &request, &mut on_delta));
        let (route, reply) = match select(verdict, reply).await {
            Either::Left((route, unfinished)) => (route, Either::Left(unfinished)),
            Either::Right((finished, verdict)) => {
                (verdict.await, Either::Right(std::future::ready(finished)))
            }
        };
        if Some(&route.model) != scope.config.settings.routing.local.as_ref() {
            drop(reply);
            self.start_executing(scope, route).await;
            return Ok(());
        }

        self.start_executing(scope, route).await;
        let journal = &scope.journal;
        let Some(id) = journal.read(|state| Some(state.turn.as_ref()?.next_reply_id())) else {
            return Ok(());
        };
        if let Some(selection) = speculation.selection {
            journal.append(selection);
        }
        let reasoning = live_text(scope, &id, Channel::Reasoning);
        let text = live_text(scope, &id, Channel::Text);
        deltas.lock().go_live(reasoning, text);

        let result = reply.await;
        log_call(model, started, 0, &result);
        match result {
            Ok(reply) => journal.append(reply_entries(scope, id, reply, model)),
            // The ordinary step calls the model again, with its retries.
            Err(_) => scope.append(MessageDiscarded::new(id)),
        };
        Ok(())
    }

    /// Prepares a speculative call. `None` if the local model is not on this machine, or if the
    /// conversation does not fit its window.
    async fn speculation(&self, scope: &Scope) -> Result<Option<Speculation>, StoreError> {
        let name = scope.config.settings.routing.local.as_deref();
        let model = match self.models.chooser(scope).model(name).await {
            Ok(model) if model.local => model,
            _ => return Ok(None),
        };
        let selection = self.models.selection_entry(scope, &model).await;
        let mut conversation = scope.journal.read(|state| state.conversation.clone());
        if let Some(selection) = &selection {
            conversation.apply(selection);
        }
        if conversation.tokens() > pressure::limit(model.context_window) {
            return Ok(None);
        }
        let prepared = self.models.prepare(scope, &conversation).await?;
        Ok(Some(Speculation {
            model,
            selection,
            prepared,
        }))
    }

    /// Records the router's decision, and enters the execute phase.
    async fn start_executing(&self, scope: &Scope, route: RouteDecided) {
        let route = self.route_entry(scope, route).await;
        let execute = enter_phase(scope, Phase::Execute);
        scope.journal.append(vec![route, execute]);
    }

    async fn route_entry(&self, scope: &Scope, route: RouteDecided) -> Entry {
        tracing::debug!(model = %route.model, by = %route.decided_by, "routed the request");
        let entry = Entry::in_turn(&scope.turn_id, route);
        self.mark_if_local(scope, entry).await
    }

    /// If the entry records a model call, notes for the usage statistics whether that call stayed
    /// on this machine.
    async fn mark_if_local(&self, scope: &Scope, entry: Entry) -> Entry {
        let Some((name, usage)) = entry.spent() else {
            return entry;
        };
        tracing::debug!(
            model = %name,
            input_tokens = usage.input_tokens,
            output_tokens = usage.output_tokens,
            "the router asked a model"
        );
        let model = self.models.chooser(scope).model(Some(name)).await;
        entry.with(Detail {
            local: model.is_ok_and(|model| model.local),
            ..Detail::default()
        })
    }
}

/// The prompt that began the current request, without the steers that followed it.
pub(super) fn first_prompt(state: &State) -> String {
    let first = state.conversation.request.first();
    first.map(|(_, text)| text.clone()).unwrap_or_default()
}

/// Whether the turn has a plan phase: the prompt asked for one, or the settings want one for a
/// user's request that changes things.
fn needs_plan(state: &State, scope: &Scope, kind: RequestKind) -> bool {
    if state.turn.as_ref().is_some_and(|turn| turn.options.plan) {
        return true;
    }
    // A turn that a job or a subagent woke has no prompt of its own.
    let has_prompt = state.conversation.request_turn.as_ref() == Some(&scope.turn_id);
    scope.config.settings.phases.plan
        && has_prompt
        && is_user_session(state)
        && matches!(kind, RequestKind::Edit | RequestKind::Workflow)
}

impl Deltas {
    fn push(&mut self, channel: Channel, delta: &str) {
        match self {
            Self::Buffered(buffer) => buffer.push((channel, delta.to_owned())),
            Self::Live { text, .. } if channel == Channel::Text => text.push(delta),
            Self::Live { reasoning, .. } => reasoning.push(delta),
        }
    }

    /// Shows clients what was buffered, and from now on each delta as it comes.
    fn go_live(&mut self, reasoning: LiveText, text: LiveText) {
        if let Self::Buffered(buffer) = std::mem::replace(self, Self::Live { reasoning, text }) {
            for (channel, delta) in buffer {
                self.push(channel, &delta);
            }
        }
    }
}
