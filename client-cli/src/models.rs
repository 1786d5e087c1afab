//! The models that a picker offers, each as `provider/model`.

use std::time::Duration;

use agentd_protocol::model::ModelList;
use serde_json::Value;
use tokio::time::timeout;

use crate::ctl::{Ctl, env};

/// The models that the settings name, and the one in use, sorted.
pub(crate) fn configured(settings: &Value, in_use: Option<&str>) -> Vec<String> {
    let described = settings["models"].as_object().into_iter().flatten();
    let mut models: Vec<String> = described
        .map(|(name, _)| name.as_str())
        .chain(settings["model"].as_str())
        .chain(in_use)
        .map(str::to_owned)
        .collect();
    models.sort_unstable();
    models.dedup();
    models
}

/// The models that the providers list, or none if the providers do not answer in time.
pub(crate) async fn of_providers(ctl: &Ctl, patience: Duration) -> Vec<String> {
    let list = ModelList::new(&ctl.cwd).env(env());
    let Ok(Some(listed)) = timeout(patience, ctl.call_if_running(&list)).await else {
        return Vec::new();
    };
    let mut models = Vec::new();
    for offer in listed.providers {
        for name in offer.models {
            models.push(format!("{}/{name}", offer.provider));
        }
    }
    models
}

/// Appends those of `more` that are not listed yet.
pub(crate) fn add_new(models: &mut Vec<String>, mut more: Vec<String>) {
    more.retain(|name| !models.contains(name));
    models.append(&mut more);
}
