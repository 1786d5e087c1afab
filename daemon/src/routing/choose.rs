//! Chooses a session's model, within its `local_only` restriction and among its fallbacks.
//!
//! Every model that a session talks to comes from [`Chooser::model`]. That is what makes
//! `local_only` a guarantee.

use std::sync::Arc;

use agentd_config::Settings;
use agentd_llm::Model;
use agentd_protocol::Env;
use agentd_protocol::external::agent_in;

use super::{ChoiceError, Router};
use crate::external_agents::ExternalAgent;

/// The router together with one session's settings and restrictions.
#[derive(Clone, Copy)]
pub(crate) struct Chooser<'a> {
    pub(crate) router: &'a Router,
    pub(crate) settings: &'a Settings,
    pub(crate) env: &'a Env,
    /// Whether the session may use only models that run on this machine.
    pub(crate) local_only: bool,
}

impl Chooser<'_> {
    /// Returns the model `name`, or the default model. A local-only session gets a local model in
    /// place of a remote one, or an error if there is none.
    pub(crate) async fn model(&self, name: Option<&str>) -> Result<Arc<Model>, ChoiceError> {
        if self.local_only {
            return self.local_model(name).await;
        }
        let mut name = name;
        if name.is_none() && self.settings.model.is_none() {
            name = self.default_name();
        }
        self.router.resolve(name, self.settings, self.env).await
    }

    /// Returns the same as [`Self::model`], or a fallback while that model or agent is down.
    pub(crate) async fn available(&self, name: Option<&str>) -> Result<Arc<Model>, ChoiceError> {
        let preferred = self.model(name).await;
        let preferred_name = match &preferred {
            Ok(model) => Some(model.name.as_str()),
            Err(_) => name.or(self.default_name()).filter(|name| is_agent(name)),
        };
        if let Some(down) = preferred_name.filter(|name| self.router.is_down(name))
            && let Some(fallback) = self.stand_in(down).await
            && let Ok(model) = self.model(Some(&fallback)).await
        {
            let reason = format!("it is the fallback while {down} is down");
            return Ok(with_reason(&model, reason));
        }
        preferred
    }

    /// Returns the external agent that works in place of the model `name`, as `agent:NAME`. That is
    /// `name` itself, or a fallback while `name` is down.
    pub(crate) async fn external_agent(&self, name: Option<&str>) -> Option<String> {
        if self.local_only {
            return None;
        }
        let may_fall_back = self.settings.routing.fallback.iter().any(|it| is_agent(it));
        let mut chosen = match name.or(self.default_name()) {
            Some(name) if is_agent(name) => name.to_owned(),
            _ if may_fall_back => self.model(name).await.ok()?.name.clone(),
            _ => return None,
        };
        if self.router.is_down(&chosen) {
            chosen = self.stand_in(&chosen).await.unwrap_or(chosen);
        }
        is_agent(&chosen).then_some(chosen)
    }

    /// Returns the name of the first model or agent in `routing.fallback` that is usable, and is
    /// neither `failed` nor down.
    pub(crate) async fn stand_in(&self, failed: &str) -> Option<String> {
        for name in &self.settings.routing.fallback {
            let usable = match agent_in(name) {
                Some(agent) => self.can_start(agent).await.then(|| name.clone()),
                None => self.model(Some(name)).await.ok().map(|it| it.name.clone()),
            };
            if let Some(name) = usable.filter(|name| name != failed && !self.router.is_down(name)) {
                return Some(name);
            }
        }
        None
    }

    async fn can_start(&self, agent: &str) -> bool {
        match ExternalAgent::find(agent, self.settings) {
            Ok(agent) if !self.local_only => agent.find_program(self.env, &[]).await.is_ok(),
            _ => false,
        }
    }

    /// What the settings name for work that names nothing itself.
    fn default_name(&self) -> Option<&str> {
        let routing = &self.settings.routing;
        let routed = routing.cloud.as_ref().or(routing.local.as_ref());
        self.settings.model.as_ref().or(routed).map(String::as_str)
    }

    /// Returns the requested model if it is local, or else the first local model that the settings
    /// name anywhere.
    async fn local_model(&self, name: Option<&str>) -> Result<Arc<Model>, ChoiceError> {
        let settings = self.settings;
        let requested = name.or(settings.model.as_deref());
        let alternatives = settings
            .routing
            .local
            .iter()
            .chain(&settings.model)
            .chain(&settings.routing.fallback)
            .chain(&settings.discover.0)
            .map(String::as_str);
        let candidates: Vec<&str> = requested.into_iter().chain(alternatives).collect();

        for candidate in candidates {
            if let Some(model) = self
                .router
                .resolve_local(candidate, settings, self.env)
                .await
            {
                return Ok(with_reason(&model, "the session is local-only".to_owned()));
            }
        }
        let message = "this session is local-only, and no model on this machine was found: start \
                       one, or set routing.local";
        Err(ChoiceError::NoModel(message.to_owned()))
    }
}

fn is_agent(name: &str) -> bool {
    agent_in(name).is_some()
}

/// Returns a copy of `model` that tells the user `reason` as why the model was chosen.
pub(crate) fn with_reason(model: &Model, reason: String) -> Arc<Model> {
    let mut model = model.clone();
    model.chosen_because = reason;
    Arc::new(model)
}
