//! Proposes a project's check, set-up and hosts, for `agentctl init`.
//!
//! `manifests` lists the candidate commands, `survey` tries them, and `hosts` learns where the
//! package managers connect.

mod hosts;
mod survey;

use std::path::PathBuf;
use std::sync::Arc;

use agentd_config::{Config, ProjectConfig};
use agentd_core::ApiError;
use agentd_exec::{Confinement, Exec};
use agentd_protocol::config::{ConfigPropose, Proposal};
use agentd_protocol::{Paths, code};

use crate::manifests::{self, Checkout, Part, joined};
use crate::session::folder;
use crate::trial::Trials;

/// Serves `config/propose`. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Proposer {
    pub(crate) config: Config,
    pub(crate) trials: Trials,
    pub(crate) exec: Exec,
    pub(crate) paths: Arc<Paths>,
}

impl Proposer {
    pub(crate) async fn propose(&self, params: ConfigPropose) -> Result<Proposal, ApiError> {
        let config = self.config.project(folder(&params.cwd).await?).await;
        let env = params.env.clone().unwrap_or_else(agentd_config::own_env);
        let checkout = Checkout::new(&config.project.root, &self.paths.home, env.clone());
        let reading = {
            let config = config.clone();
            tokio::task::spawn_blocking(move || read_project(&config, &checkout))
        };
        let (parts, mut proposal) = reading
            .await
            .map_err(ApiError::failed)?
            .map_err(|error| ApiError::new(code::SETTINGS, format!("{error:#}")))?;
        proposal.unconfined = self.exec.confinement() == Confinement::None;

        if params.trial && config.project.is_git {
            config.usable()?;
            return survey::run(self, &config, &parts, params, env.into(), proposal).await;
        }
        if params.trial {
            let warning = "nothing was tried, because only a git repository has worktrees";
            proposal.warnings.push(warning.to_owned());
        }
        proposal.command = manifests::check(&parts);
        // Outside git there is no worktree to set up.
        if config.project.is_git {
            proposal.setup = joined(parts.iter().filter_map(|part| part.setups.first()));
        }
        let given = hosts::parse(&params.hosts)?;
        proposal.hosts = given.iter().map(ToString::to_string).collect();
        Ok(proposal)
    }

    /// An empty folder that belongs to no project, so that only the user's own settings and caches
    /// apply there.
    fn probe_folder(&self) -> PathBuf {
        self.paths.cache.join("probe")
    }
}

/// Returns the project's parts, and a proposal that has only what the project's settings say now.
fn read_project(
    config: &ProjectConfig,
    checkout: &Checkout,
) -> anyhow::Result<(Vec<Part>, Proposal)> {
    let parts = manifests::read(checkout)?;
    let written = agentd_config::written_settings(&config.project)?;
    let text = |value: &serde_json::Value| value.as_str().map(str::to_owned);
    let hosts = written["sandbox"]["hosts"].as_array().into_iter().flatten();
    let manifests = parts.iter().map(|part| part.manifest.to_owned());
    let warnings = parts.iter().flat_map(|part| part.warnings.clone());
    let proposal = Proposal::new(manifests.collect::<Vec<_>>())
        .current(text(&written["validate"]["command"]))
        .current_setup(text(&written["worktrees"]["setup"]))
        .current_hosts(hosts.filter_map(text).collect::<Vec<_>>())
        .warnings(warnings.collect::<Vec<_>>());
    Ok((parts, proposal))
}
