//! The `permission/*` methods, which list and change a project's permission rules, and try a call
//! against them.

use std::sync::Arc;

use agentd_config::{Config, own_env};
use agentd_core::{ApiError, MAX_COMMAND_BYTES};
use agentd_exec::Exec;
use agentd_policy::GitSettings;
use agentd_protocol::Paths;
use agentd_protocol::permission::{
    PermissionAdd, PermissionCheck, PermissionChecked, PermissionList, PermissionRemove,
    RulesRemoved,
};

use super::config::load_project;
use super::{Router, page};
use crate::session::folder;

pub(crate) fn register(router: &mut Router, config: &Config, paths: &Paths, exec: &Exec) {
    router.method(config, |config, params: PermissionList| async move {
        let project = load_project(&config, &params.cwd).await?;
        let mut listing = agentd_policy::list(&project);
        listing.next_cursor = page::slice(&mut listing.rules, params.cursor, params.limit)?;
        Ok(listing)
    });
    router.method(config, |config, mut params: PermissionAdd| async move {
        params.cwd = folder(&params.cwd).await?;
        agentd_policy::add_rule(&config, params).await
    });
    router.method(config, |config, mut params: PermissionRemove| async move {
        params.cwd = folder(&params.cwd).await?;
        let removed = agentd_policy::remove_rule(&config, params).await?;
        Ok(RulesRemoved::new(removed))
    });
    router.method(&(config.clone(), paths.clone(), exec.clone()), check);
}

async fn check(
    (config, paths, exec): (Config, Paths, Exec),
    mut params: PermissionCheck,
) -> Result<PermissionChecked, ApiError> {
    params.cwd = folder(&params.cwd).await?;
    // A command over the limit is refused below, and is not worth parsing.
    let is_command =
        params.tool.eq_ignore_ascii_case("bash") && params.target.len() <= MAX_COMMAND_BYTES;
    let command = if is_command {
        params.target.as_str()
    } else {
        ""
    };
    let env = Arc::new(params.env.clone().unwrap_or_else(own_env));
    let reading = GitSettings::read(command, &params.cwd, &paths.home);
    let git = agentd_exec::with_git_env(env, &params.cwd, reading).await;
    agentd_exec::blocking(move || {
        let project = config.project_blocking(&params.cwd);
        agentd_policy::check(&project, &paths, exec.confinement(), &params, git)
    })
    .await?
}
