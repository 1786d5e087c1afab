//! Gets embeddings from a provider. Each call is counted in the user's spending.

use std::path::PathBuf;

use agentd_llm::{Llm, Provider};
use agentd_protocol::Env;
use agentd_protocol::message::Usage;
use agentd_store::{Spent, Statement, Store};
use anyhow::Result;

use super::Models;
use crate::Asker;

/// An embedding model that a provider serves.
pub(super) struct ProviderModel {
    llm: Llm,
    store: Store,
    provider: Provider,
    /// The provider's name for the model.
    id: String,
    /// The root of the project that the spending is counted for.
    project: PathBuf,
    /// `None` unless the settings state the price or the model is local.
    dollars_per_million_tokens: Option<f64>,
}

impl ProviderModel {
    /// Looks up the provider and the price in the asker's settings, and the key in `env`.
    pub(super) fn new(
        models: &Models,
        provider_name: &str,
        id: &str,
        asker: &Asker,
        env: &Env,
    ) -> Result<Self> {
        let settings = &asker.config.settings;
        let provider = Provider::new(provider_name, settings, env)?;
        let model = settings.models.get(&format!("{provider_name}/{id}"));
        let dollars_per_million_tokens = match model.and_then(|model| model.price) {
            Some(price) => Some(price.input),
            None if provider.runs_locally(id) => Some(0.0),
            None => None,
        };

        Ok(Self {
            llm: models.llm.clone(),
            store: models.store.clone(),
            provider,
            id: id.to_owned(),
            project: asker.config.project.main_root.clone(),
            dollars_per_million_tokens,
        })
    }

    pub(super) fn is_local(&self) -> bool {
        self.provider.runs_locally(&self.id)
    }

    /// Asks the provider for a vector for each text, and records what that cost.
    pub(super) async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let (vectors, tokens) = self.llm.embed(&self.provider, &self.id, texts).await?;

        let listed = self.llm.catalogue().look_up(&self.provider, &self.id).await;
        let listed = listed.price.map(|price| price.input);
        let price = self.dollars_per_million_tokens.or(listed);
        let cost = price.map(|price| price * tokens as f64 / 1e6);
        let spent = Spent {
            folder: &self.project,
            model: &format!("{}/{}", self.provider.name, self.id),
            is_local: self.is_local(),
            usage: Usage::new(tokens, 0_u64).cost(cost),
        };
        self.store
            .write(vec![Statement::spend_without_session(&spent)])
            .await?;
        Ok(vectors)
    }
}
