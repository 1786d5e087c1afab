//! The `model/*` methods, which show, list, test and download models, and store API keys.

use agentd_config::{Config, own_env};
use agentd_core::ApiError;
use agentd_llm::{Llm, Provider};
use agentd_protocol::external::agent_in;
use agentd_protocol::model::{
    ModelInfo, ModelKey, ModelList, ModelPull, ModelRefresh, ModelShow, ModelSuggest, ModelTest,
    ModelTested, Providers, Refreshed, ToolMode,
};
use agentd_store::{Spent, Statement, Store};

use super::router::{Pump, pump};
use super::{Router, page};
use crate::routing::{self, ChoiceError, Chooser};
use crate::session::ProjectContext;

#[derive(Clone)]
struct Handles {
    config: Config,
    store: Store,
    routing: routing::Router,
    llm: Llm,
}

pub(crate) fn register(
    router: &mut Router,
    store: &Store,
    routing: &routing::Router,
    llm: &Llm,
    config: &Config,
) {
    let handles = Handles {
        config: config.clone(),
        store: store.clone(),
        routing: routing.clone(),
        llm: llm.clone(),
    };
    router.method(&handles, show);
    router.method(&handles, list);
    router.method(&handles, test);
    router.method(llm, refresh);
    router.method(config, |config, params: ModelKey| async move {
        config.store_key(params).await
    });
    router.method(&(), |(), _: ModelSuggest| async {
        Ok(agentd_llm::suggest())
    });
    router.subscription(&(config.clone(), llm.clone()), pull);
}

async fn show(handles: Handles, params: ModelShow) -> Result<ModelInfo, ApiError> {
    let Handles {
        config, routing, ..
    } = handles;
    let project = ProjectContext::load(&config, &params.cwd, params.env).await?;
    project.config.usable()?;

    let settings = &project.config.settings;
    let named = params.model.as_deref().or(settings.model.as_deref());
    if let Some(name) = named.filter(|name| agent_in(name).is_some()) {
        crate::routing::Router::check(named, settings)?;
        let reason = "an external agent does the work, with a model of its own choice";
        return Ok(ModelInfo::new(
            name,
            reason,
            0_u32,
            0_u32,
            ToolMode::Native,
            false,
            false,
        ));
    }
    let model = routing
        .resolve(params.model.as_deref(), settings, &project.env)
        .await?;
    Ok(ModelInfo::new(
        &model.name,
        &model.chosen_because,
        model.context_window,
        model.max_output,
        model.tool_mode,
        model.small,
        model.local,
    )
    .efforts(model.efforts())
    .input_price(model.price.map(|price| price.input))
    .output_price(model.price.map(|price| price.output)))
}

async fn refresh(llm: Llm, params: ModelRefresh) -> Result<Refreshed, ApiError> {
    let env = params.env.unwrap_or_else(own_env);
    let prices = params.prices_url.as_deref();
    let limits = params.limits_url.as_deref();
    let refreshed = llm.catalogue().refresh(prices, limits, &env).await;
    refreshed.map_err(|error| ApiError::failed(format!("{error:#}")))
}

async fn list(handles: Handles, params: ModelList) -> Result<Providers, ApiError> {
    let Handles { config, llm, .. } = handles;
    let project = ProjectContext::load(&config, &params.cwd, params.env).await?;
    project.config.usable()?;

    let mut providers = llm.list(&project.config, &project.env).await;
    let next = page::slice(&mut providers, params.cursor, params.limit)?;
    Ok(Providers::new(providers).next_cursor(next))
}

/// Sends a model a trial request, and records what that cost.
async fn test(handles: Handles, params: ModelTest) -> Result<ModelTested, ApiError> {
    let config = handles.config.clone();
    let project = ProjectContext::load(&config, &params.cwd, params.env).await?;
    project.config.usable()?;

    let chooser = Chooser {
        router: &handles.routing,
        settings: &project.config.settings,
        env: &project.env,
        local_only: project.config.is_local_only(),
    };
    let model = chooser.model(params.model.as_deref()).await?;
    let (tested, usage) = handles.llm.test(&model).await.map_err(ApiError::failed)?;

    let spent = Spent {
        folder: &project.cwd,
        model: &model.name,
        is_local: model.local,
        usage,
    };
    handles
        .store
        .write(vec![Statement::spend_without_session(&spent)])
        .await?;
    Ok(tested)
}

/// Has Ollama download a model, and sends the progress until the download ends.
async fn pull((config, llm): (Config, Llm), params: ModelPull) -> Result<Pump, ApiError> {
    let env = params.env.unwrap_or_else(own_env);
    let provider = Provider::new("ollama", &config.user(), &env).map_err(ChoiceError::from)?;
    let mut download = llm
        .pull(&provider, &params.model)
        .await
        .map_err(ApiError::failed)?;

    Ok(pump(|sink| async move {
        loop {
            let progress = download.next().await;
            sink.send(&progress).await?;
            if progress.done || progress.error.is_some() {
                return Ok(());
            }
        }
    }))
}
