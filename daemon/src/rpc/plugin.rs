//! The `plugin/*` methods, which list, check, install, update and remove plugins, and the
//! `marketplace/*` methods.
//!
//! A plugin is first staged, which fetches and checks a copy. The copy is then either installed or
//! discarded.

use agentd_config::Config;
use agentd_core::ApiError;
use agentd_protocol::Done;
use agentd_protocol::plugin::{
    Marketplace, MarketplaceAdd, MarketplaceList, MarketplaceRemove, Marketplaces, Origin, Plugin,
    PluginDisable, PluginEnable, PluginInstall, PluginList, PluginRemove, PluginRollback,
    PluginShow, PluginUpdate, PluginValidate, Plugins,
};

use super::{Router, page};
use crate::session::ProjectContext;
use crate::session::skills::Inventory;

type Handles = (Config, Inventory);

pub(crate) fn register(router: &mut Router, config: &Config, inventory: &Inventory) {
    let handles = (config.clone(), inventory.clone());
    router.method(&handles, list);
    router.method(&handles, show);
    router.method(&handles, validate);
    router.method(&handles, install);
    router.method(&handles, update);
    router.method(&handles, roll_back);
    router.method(inventory, enable);
    router.method(inventory, disable);
    router.method(inventory, remove);
    router.method(&handles, add_marketplace);
    router.method(inventory, list_marketplaces);
    router.method(inventory, remove_marketplace);
}

async fn list((config, inventory): Handles, params: PluginList) -> Result<Plugins, ApiError> {
    let project = ProjectContext::load(&config, &params.cwd, None).await?;
    let surroundings = inventory.surroundings(&project).await;
    let mut plugins = inventory.plugins.list(surroundings).await?;
    let next = page::slice(&mut plugins, params.cursor, params.limit)?;
    Ok(Plugins::new(plugins).next_cursor(next))
}

async fn show((config, inventory): Handles, params: PluginShow) -> Result<Plugin, ApiError> {
    let project = ProjectContext::load(&config, &params.cwd, None).await?;
    let surroundings = inventory.surroundings(&project).await;
    inventory.plugins.show(params.name, surroundings).await
}

async fn validate(
    (config, inventory): Handles,
    params: PluginValidate,
) -> Result<Plugin, ApiError> {
    let project = ProjectContext::load(&config, &params.cwd, params.env).await?;
    let surroundings = inventory.surroundings(&project).await;
    let staged = inventory
        .plugins
        .stage(params.origin, &project.cwd, &project.env, surroundings)
        .await?;
    Ok(staged.discard().await)
}

async fn install((config, inventory): Handles, params: PluginInstall) -> Result<Plugin, ApiError> {
    let project = ProjectContext::load(&config, &params.cwd, params.env).await?;
    let surroundings = inventory.surroundings(&project).await;
    let plugins = &inventory.plugins;

    let staged = plugins
        .stage(
            params.origin,
            &project.cwd,
            &project.env,
            surroundings.clone(),
        )
        .await?;
    plugins
        .install(staged, None, params.digest, surroundings)
        .await
}

async fn update((config, inventory): Handles, params: PluginUpdate) -> Result<Plugin, ApiError> {
    let project = ProjectContext::load(&config, &params.cwd, params.env).await?;
    let surroundings = inventory.surroundings(&project).await;
    let plugins = &inventory.plugins;

    let mut origin = plugins.origin(params.name.clone()).await?;
    origin.revision = params.revision.or(origin.revision);
    let staged = plugins
        .stage(origin, &project.cwd, &project.env, surroundings.clone())
        .await?;
    if params.preview {
        return Ok(staged.discard().await);
    }
    plugins
        .install(staged, Some(params.name), params.digest, surroundings)
        .await
}

async fn roll_back(
    (config, inventory): Handles,
    params: PluginRollback,
) -> Result<Plugin, ApiError> {
    let project = ProjectContext::load(&config, &params.cwd, None).await?;
    let surroundings = inventory.surroundings(&project).await;
    let plugin = inventory
        .plugins
        .roll_back(params.name, surroundings)
        .await?;
    inventory.mcp.stop_for_plugin(&plugin.name).await;
    Ok(plugin)
}

async fn enable(inventory: Inventory, params: PluginEnable) -> Result<Done, ApiError> {
    inventory.plugins.set_enabled(params.name, true).await?;
    Ok(Done::new())
}

async fn disable(inventory: Inventory, params: PluginDisable) -> Result<Done, ApiError> {
    let name = params.name;
    inventory.plugins.set_enabled(name.clone(), false).await?;
    inventory.mcp.stop_for_plugin(&name).await;
    Ok(Done::new())
}

async fn remove(inventory: Inventory, params: PluginRemove) -> Result<Done, ApiError> {
    inventory.plugins.remove(params.name.clone()).await?;
    inventory.mcp.stop_for_plugin(&params.name).await;
    Ok(Done::new())
}

async fn add_marketplace(
    (config, inventory): Handles,
    params: MarketplaceAdd,
) -> Result<Marketplace, ApiError> {
    let project = ProjectContext::load(&config, &params.cwd, params.env).await?;
    let origin = Origin::new(params.source).revision(params.revision);
    inventory
        .plugins
        .add_marketplace(origin, &project.cwd, &project.env)
        .await
}

async fn list_marketplaces(
    inventory: Inventory,
    params: MarketplaceList,
) -> Result<Marketplaces, ApiError> {
    let mut all = inventory.plugins.marketplaces().await?;
    let next = page::slice(&mut all, params.cursor, params.limit)?;
    Ok(Marketplaces::new(all).next_cursor(next))
}

async fn remove_marketplace(
    inventory: Inventory,
    params: MarketplaceRemove,
) -> Result<Done, ApiError> {
    inventory.plugins.remove_marketplace(params.name).await?;
    Ok(Done::new())
}
