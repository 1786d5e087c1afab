//! Chooses the model for a session's next call, and prepares the request. The steps that call a
//! model share this with `session/context`, which shows the request without sending it.

use std::sync::Arc;

use agentd_config::Settings;
use agentd_core::{Conversation, Detail, Entry, Message, Prefix, State};
use agentd_llm::{CacheLifetime, Model, Request};
use agentd_protocol::message::ModelSelected;
use agentd_protocol::phase::Phase;
use agentd_protocol::session::Effort;
use agentd_store::{Store, StoreError};

use crate::context::Assembler;
use crate::routing::{ChoiceError, Chooser, Router, with_reason};
use crate::tools::Scope;

/// Chooses models and prepares their requests. Cheap to clone.
#[derive(Clone)]
pub(in crate::session) struct Models {
    pub(in crate::session) store: Store,
    pub(in crate::session) routing: Router,
    pub(in crate::session) assembler: Assembler,
}

/// The owned content of a [`Request`], which a retry sends again.
pub(in crate::session) struct PreparedRequest {
    system: String,
    prefix: Arc<Prefix>,
    messages: Vec<Arc<Message>>,
    effort: Option<Effort>,
    cache_key: String,
    cache_lifetime: CacheLifetime,
}

/// The name of a model that a session should use, and the reason that the user is shown.
struct Preference {
    name: String,
    reason: &'static str,
}

impl Models {
    /// Returns the session's preferred model, else the default, or a fallback if that is down.
    pub(in crate::session) async fn choose(
        &self,
        scope: &Scope,
    ) -> Result<Arc<Model>, ChoiceError> {
        let settings = &scope.config.settings;
        let preferred = scope.journal.read(|state| preference(state, settings));
        let name = preferred.as_ref().map(|preferred| preferred.name.as_str());
        let mut model = self.chooser(scope).available(name).await?;
        // A server that fails to describe its model must not make the session compact.
        if model.window_is_provisional
            && let Some(selected) = scope
                .journal
                .read(|state| state.conversation.selected.clone())
            && selected.model == model.name
        {
            Arc::make_mut(&mut model).context_window = selected.context_window;
        }
        match preferred {
            Some(preferred) if preferred.name == model.name => {
                Ok(with_reason(&model, preferred.reason.to_owned()))
            }
            _ => Ok(model),
        }
    }

    /// The external agent that is to work in place of a model, as `agent:NAME`, if there is one.
    pub(in crate::session) async fn external_agent(&self, scope: &Scope) -> Option<String> {
        let settings = &scope.config.settings;
        let preferred = scope.journal.read(|state| preference(state, settings));
        let name = preferred.as_ref().map(|preferred| preferred.name.as_str());
        self.chooser(scope).external_agent(name).await
    }

    /// The router, with this session's settings and keys.
    pub(in crate::session) fn chooser<'a>(&'a self, scope: &'a Scope) -> Chooser<'a> {
        Chooser {
            router: &self.routing,
            settings: &scope.config.settings,
            env: &scope.env,
            local_only: scope.local_only,
        }
    }

    /// Returns the `model.selected` entry to append if the model or its window is new to the
    /// session. The entry for a new model carries a fresh prefix.
    pub(in crate::session) async fn selection_entry(
        &self,
        scope: &Scope,
        model: &Model,
    ) -> Option<Entry> {
        let selected = scope
            .journal
            .read(|state| state.conversation.selected.clone());
        let (reason, mut detail) = match selected.filter(|selected| selected.model == model.name) {
            Some(selected) if selected.context_window == model.context_window => return None,
            Some(_) => ("its window changed", Detail::default()),
            None => {
                let detail = self.assembler.prefix(scope, model).await;
                (model.chosen_because.as_str(), detail)
            }
        };

        // A session keeps a model that nobody named, even if a later search would find another.
        let settings = &scope.config.settings;
        let is_named = settings.model.is_some()
            || settings.routing.names_a_model()
            || scope.journal.read(|state| state.model.is_some());
        detail.found = !is_named;
        let selected = ModelSelected::new(&model.name, reason, model.context_window);
        Some(Entry::in_turn(&scope.turn_id, selected).with(detail))
    }

    /// Prepares the request for a conversation. It loads the images, and waits until the turn's
    /// prompts are on disk, so that no model works on a prompt that a crash could lose.
    pub(in crate::session) async fn prepare(
        &self,
        scope: &Scope,
        conversation: &Conversation,
    ) -> Result<PreparedRequest, StoreError> {
        let journal = &scope.journal;
        let effort = journal.read(|state| state.effort);
        let prompt_seq = journal.read(|state| state.turn.as_ref().map(|turn| turn.prompt_seq));
        // A fork shares the key of the session that it came from, and so the provider's cache.
        let lineage = journal.read(|state| state.lineage.clone());
        let cache_key = lineage.as_ref().unwrap_or(&scope.session_id).to_string();

        let cache_lifetime = if journal.read(State::expects_waits) {
            CacheLifetime::Hour
        } else {
            CacheLifetime::Usual
        };

        let mut messages = conversation.messages();
        // A call that the user made is in the log as it ran, and the model is told of it.
        let secrets = scope.secrets().with_evident();
        for message in &mut messages {
            if let Message::User { text, images } = &**message
                && agentd_core::fixed_texts::is_direct_call(text)
                && let std::borrow::Cow::Owned(text) = secrets.redact(text)
            {
                let images = images.clone();
                *message = Arc::new(Message::User { text, images });
            }
        }
        for message in &messages {
            for image in message.images() {
                self.store.load_image(journal.stream(), image).await?;
            }
        }
        journal.sync_through(prompt_seq.unwrap_or(0)).await?;
        Ok(PreparedRequest {
            system: conversation.prefix.system(),
            prefix: conversation.prefix.clone(),
            messages,
            effort,
            cache_key,
            cache_lifetime,
        })
    }
}

impl PreparedRequest {
    pub(in crate::session) fn request(&self) -> Request<'_> {
        Request {
            system: &self.system,
            tools: &self.prefix.tools,
            messages: &self.messages,
            effort: self.effort,
            cache_key: &self.cache_key,
            cache_lifetime: self.cache_lifetime,
            ..Request::default()
        }
    }
}

/// The model that the user named, else the phase's, else the router's, else the model that the
/// session began with.
fn preference(state: &State, settings: &Settings) -> Option<Preference> {
    let prefer = |name: &String, reason| {
        let name = name.clone();
        Some(Preference { name, reason })
    };
    if let Some(name) = &state.model {
        return prefer(name, "it was asked for");
    }

    let routing = &settings.routing;
    let turn = state.turn.as_ref();
    let phase_model = match turn.and_then(|turn| turn.phase) {
        Some(Phase::Plan) => routing.plan.as_ref(),
        Some(Phase::Validate) => routing.validate.as_ref(),
        Some(Phase::Present) => routing.present.as_ref(),
        _ => None,
    };
    if let Some(name) = phase_model.or(routing.execute.as_ref()) {
        return prefer(name, "it is this phase's model");
    }
    if let Some(route) = turn.and_then(|turn| turn.route.as_ref()) {
        return prefer(&route.model, "the router chose it");
    }
    match &state.found_model {
        Some(name) if settings.model.is_none() => prefer(name, "the session began with it"),
        _ => None,
    }
}
