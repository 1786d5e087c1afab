//! The prices, windows and output limits of well-known hosted models.
//!
//! `models.json` is built in, and `NOTICE` credits its sources. A refresh writes a table of the same
//! form to the data folder. Neither is read until a model that is not local is looked up.

mod families;
mod sources;
mod table;

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentd_config::write_atomic;
use agentd_net::Transport;
use agentd_protocol::Env;
use agentd_protocol::model::Refreshed;
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use url::Url;

use self::table::Table;
use crate::http;
use crate::model::{Facts, Thinking};
use crate::provider::Provider;

const BUILT_IN: &str = include_str!("models.json");
const PRICES_URL: &str =
    "https://raw.githubusercontent.com/pydantic/genai-prices/main/prices/new_data/v2/data.json";
const LIMITS_URL: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_DOWNLOAD_BYTES: usize = 64 << 20;

pub struct Catalogue {
    /// Where a refresh keeps its table.
    file: PathBuf,
    /// The newest table first. `None` until the tables are needed.
    tables: Mutex<Option<Arc<[Table]>>>,
}

impl Catalogue {
    pub(crate) fn new(file: PathBuf) -> Self {
        Self {
            file,
            tables: Mutex::default(),
        }
    }

    /// Returns what is known of a provider's model without asking its server.
    pub async fn look_up(&self, provider: &Provider, id: &str) -> Facts {
        let family = families::look_up(id);
        if provider.runs_locally(id) {
            return family;
        }
        let tables = self.tables().await;
        let today = today();
        let mut rows = tables.iter().map(|table| table.find(provider, id, today));
        let Some(row) = rows.find_map(|row| row) else {
            return family;
        };
        Facts {
            window: row.window.or(family.window),
            max_output: row.output.or(family.max_output),
            price: Some(row.price_at(row.price)),
            long_price: row
                .long
                .map(|(tokens, rates)| (tokens, row.price_at(rates))),
            thinking: family.thinking.or(row.thinks.then_some(Thinking::Effort)),
            levels: row.levels.clone(),
            ..family
        }
    }

    /// Downloads the sources, from their own addresses unless others are given, and stores their
    /// table. After a failure the earlier table stays in use.
    pub async fn refresh(
        &self,
        prices_url: Option<&str>,
        limits_url: Option<&str>,
        env: &Env,
    ) -> Result<Refreshed> {
        let prices = download(prices_url.unwrap_or(PRICES_URL), env)
            .await
            .context("cannot download the prices")?;
        let limits = download(limits_url.unwrap_or(LIMITS_URL), env)
            .await
            .context("cannot download the windows and output limits")?;

        let table = spawn_blocking(move || sources::table(&prices, &limits, today())).await??;
        let refreshed = Refreshed::new(table.count_names() as u32, &self.file);
        let text = table.to_json()?;
        let file = self.file.clone();
        let mut tables = self.tables.lock().await;
        spawn_blocking(move || write_atomic(&file, text.as_bytes()))
            .await?
            .with_context(|| format!("cannot write {}", self.file.display()))?;
        *tables = None;
        Ok(refreshed)
    }

    async fn tables(&self) -> Arc<[Table]> {
        let mut loaded = self.tables.lock().await;
        if let Some(tables) = &*loaded {
            return tables.clone();
        }
        // A stored table that is missing or damaged leaves the built-in one.
        let stored = tokio::fs::read(&self.file).await.unwrap_or_default();
        let mut tables: Vec<Table> = [stored.as_slice(), BUILT_IN.as_bytes()]
            .into_iter()
            .filter_map(|text| serde_json::from_slice(text).ok())
            .collect();
        // An upgrade may bring a newer table than the last refresh did.
        tables.sort_by_key(|table| Reverse(table.date));
        loaded.insert(tables.into()).clone()
    }
}

async fn download(address: &str, env: &Env) -> Result<Vec<u8>> {
    let url = Url::parse(address).context("the address is wrong")?;
    let transport = Transport::to(&url, env);
    let client = transport
        .client(|builder| builder.timeout(DOWNLOAD_TIMEOUT))
        .await?;
    let sent = client.get(url).send().await;
    let mut response = sent.map_err(http::transport_error)?;
    let status = response.status();
    ensure!(status.is_success(), "the server answers {status}");

    let body = http::read_body(&mut response, MAX_DOWNLOAD_BYTES).await;
    ensure!(
        body.len() < MAX_DOWNLOAD_BYTES,
        "the file has {} MiB or more",
        MAX_DOWNLOAD_BYTES >> 20
    );
    Ok(body)
}

/// The sources date their prices in UTC.
fn today() -> Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}
