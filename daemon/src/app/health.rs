//! Wires the doctor's checks of the databases and of the model.

use std::path::PathBuf;

use agentd_llm::{Llm, Model};
use agentd_protocol::Paths;
use agentd_protocol::daemon::{Finding, Health};
use agentd_protocol::external::agent_in;
use agentd_store::{StoreError, check_database};
use agentd_workspace::CHECKPOINTS_FILE;

use super::Core;
use crate::session::ProjectContext;
use crate::{earlier_use, external_agents, routing};

pub(super) fn wire(core: &mut Core) {
    let paths = core.paths.clone();
    core.health.add(move |_| check_events(paths.clone()));
    let checkpoints = core.paths.data.join(CHECKPOINTS_FILE);
    core.health
        .add(move |_| check_checkpoints(checkpoints.clone()));

    let routing = core.routing.clone();
    let llm = core.llm.clone();
    core.health
        .add(move |project| check_model(routing.clone(), llm.clone(), project));

    let exec = core.exec.clone();
    core.health
        .add(move |project| external_agents::findings(exec.clone(), project.config, project.env));
}

async fn check_events(paths: Paths) -> Vec<Finding> {
    let file = paths.database();
    let name = file.display();
    let warning = earlier_use::warning(&paths).await;
    let (health, message) = match (check_database(&file).await, warning) {
        (Err(error), _) => (Health::Error, format!("{name}: {error}")),
        (Ok(_), Some(warning)) => (Health::Warning, warning),
        (Ok(_), None) => (Health::Ok, format!("{name} is sound")),
    };
    vec![Finding::new("database", health, message)]
}

async fn check_checkpoints(file: PathBuf) -> Vec<Finding> {
    // The first turn that changes a file makes it.
    if matches!(tokio::fs::try_exists(&file).await, Ok(false)) {
        return Vec::new();
    }
    let name = file.display();
    let (health, message) = match check_database(&file).await {
        Ok(_) => (Health::Ok, format!("{name} is sound")),
        Err(StoreError::Damaged(why)) => {
            let message = format!(
                "{name} is damaged ({why}); stop the daemon and move {CHECKPOINTS_FILE}* aside, \
                 which loses only the undo of earlier turns"
            );
            (Health::Error, message)
        }
        Err(error) => (Health::Error, format!("{name}: {error}")),
    };
    vec![Finding::new("checkpoints", health, message)]
}

/// Checks that the project has a default model, and that its provider can be reached.
async fn check_model(routing: routing::Router, llm: Llm, project: ProjectContext) -> Vec<Finding> {
    let settings = &project.config.settings;
    // The agent has a finding of its own.
    if let Some(name) = settings
        .model
        .as_deref()
        .filter(|it| agent_in(it).is_some())
    {
        let (health, message) = match routing::Router::check(Some(name), settings) {
            Ok(()) => (Health::Ok, format!("{name}, because the settings name it")),
            Err(error) => (Health::Error, error.to_string()),
        };
        return vec![Finding::new("model", health, message)];
    }
    let reach_model = async {
        let model = routing.resolve(None, settings, &project.env).await?;
        llm.reach(&model).await?;
        anyhow::Ok(model)
    };
    let finding = match reach_model.await {
        Ok(model) => Finding::new("model", Health::Ok, describe(&model)),
        Err(error) => Finding::new("model", Health::Error, error.to_string()),
    };
    vec![finding]
}

fn describe(model: &Model) -> String {
    format!(
        "{}, with a window of {} tokens, because {}; `agentctl model test` tries it",
        model.name, model.context_window, model.chosen_because
    )
}
