//! Gets embeddings from a provider. Each call is counted in the user's spending, and none is made
//! once the day's budget is spent.

use std::path::PathBuf;

use agentd_llm::{Llm, Provider};
use agentd_protocol::Env;
use agentd_protocol::message::Usage;
use agentd_store::{Payer, Spent, Statement, Store};
use anyhow::{Result, ensure};
use parking_lot::Mutex;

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
    /// `budget.day`, as the latest search found it.
    pub(super) day_budget: Mutex<Option<f64>>,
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
            day_budget: Mutex::default(),
        })
    }

    pub(super) fn is_local(&self) -> bool {
        self.provider.runs_locally(&self.id)
    }

    /// Asks the provider for a vector for each text, and records what that cost.
    pub(super) async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let listed = self.llm.catalogue().look_up(&self.provider, &self.id).await;
        let listed = listed.price.map(|price| price.input);
        let price = self.dollars_per_million_tokens.or(listed);
        self.check_budget(price).await?;

        let (vectors, tokens) = self.llm.embed(&self.provider, &self.id, texts).await?;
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

    async fn check_budget(&self, price: Option<f64>) -> Result<()> {
        let budget = *self.day_budget.lock();
        let Some(budget) = budget.filter(|_| price != Some(0.0)) else {
            return Ok(());
        };
        let model = format!("{}/{}", self.provider.name, self.id);
        ensure!(
            price.is_some(),
            "the day has a budget, but the price of {model} is unknown; set models.\"{model}\".price"
        );
        let spending = self.store.spending();
        let since = spending.start_of_day().await?;
        let spent = spending.charge(Payer::Everyone, since).await?.dollars;
        ensure!(
            spent < budget,
            "the day's budget of ${budget:.2} is spent; raise budget.day, or wait until tomorrow"
        );
        Ok(())
    }
}
