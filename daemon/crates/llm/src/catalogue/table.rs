//! The catalogue's table as it is stored, and how a model is found in it.

use std::collections::HashSet;

use agentd_config::models::Price;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::effort::Level;
use crate::hosted;
use crate::provider::{Provider, Service};

/// A company whose own prices the table has.
pub(super) struct Maker {
    /// Its id in genai-prices.
    pub(super) id: &'static str,
    /// What LiteLLM puts before the names of its models.
    pub(super) prefix: &'static str,
    /// Set if others serve its models too, at their own prices. Its prices then hold only here.
    pub(super) service: Option<Service>,
}

/// Google also resells the models of others, so it comes after them.
pub(super) const MAKERS: [Maker; 6] = [
    Maker::new("anthropic", "", None),
    Maker::new("openai", "", None),
    Maker::new("x-ai", "xai/", None),
    Maker::new("google", "gemini/", None),
    Maker::new("deepseek", "deepseek/", Some(Service::DeepSeek)),
    Maker::new("mistral", "mistral/", Some(Service::Mistral)),
];

#[derive(Deserialize)]
pub(super) struct Table {
    /// When the table was made.
    pub(super) date: Date,
    /// A model's announced prices come before its present one.
    pub(super) models: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) maker: String,
    /// The model's names, as [`hosted::plain_name`] gives them.
    pub(super) names: Vec<String>,
    /// The day on which an announced price begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) from: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) window: Option<u32>,
    /// The most tokens in a reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) output: Option<u32>,
    pub(super) price: Rates,
    /// The price of a request with more than this many tokens of input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) long: Option<(u64, Rates)>,
    /// US dollars for a thousand web searches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) searches: Option<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) thinks: bool,
    /// The levels of effort that the model takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) levels: Option<Vec<Level>>,
}

/// US dollars for a million tokens of input, of output, read from the cache and written to it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Rates(
    pub(super) f64,
    pub(super) f64,
    pub(super) Option<f64>,
    pub(super) Option<f64>,
);

impl Table {
    /// Finds the row that holds today for a provider's model. A name with a date that has no row of
    /// its own gets the row of the name without it.
    pub(super) fn find(&self, provider: &Provider, id: &str, today: Date) -> Option<&Row> {
        let name = hosted::plain_name(id);
        let is_at_maker = |row: &Row| {
            let maker = MAKERS.iter().find(|maker| maker.id == row.maker);
            maker.is_some_and(|maker| maker.service == Some(provider.service))
        };
        let named = |name: &str| {
            self.models.iter().find(|row| {
                row.names.iter().any(|listed| listed == name)
                    && row.from.is_none_or(|from| from <= today)
                    && (hosted::is_closed(name) || is_at_maker(row))
            })
        };
        named(&name).or_else(|| named(without_date(&name)?))
    }

    pub(super) fn count_names(&self) -> usize {
        let names = self.models.iter().flat_map(|row| &row.names);
        names.collect::<HashSet<_>>().len()
    }

    /// Writes a row on each line, so that two tables can be compared.
    pub(super) fn to_json(&self) -> serde_json::Result<String> {
        let rows = self.models.iter().map(serde_json::to_string);
        let rows = rows.collect::<Result<Vec<_>, _>>()?.join(",\n");
        let date = self.date;
        Ok(format!("{{\"date\":\"{date}\",\"models\":[\n{rows}\n]}}\n"))
    }
}

impl Maker {
    const fn new(id: &'static str, prefix: &'static str, service: Option<Service>) -> Self {
        Self {
            id,
            prefix,
            service,
        }
    }
}

impl Row {
    pub(super) fn price_at(&self, Rates(input, output, cache_read, cache_write): Rates) -> Price {
        Price {
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h: None,
            searches: self.searches,
        }
    }
}

/// Takes `-20261221`, `-2026-12-21` or `-latest` off a name, if it ends in one of them.
fn without_date(name: &str) -> Option<&str> {
    let dated = ["-20261221", "-2026-12-21"].into_iter().find_map(|sample| {
        let (rest, end) = name.split_at_checked(name.len().checked_sub(sample.len())?)?;
        let is_like = |(a, b): (u8, u8)| a == b || (a.is_ascii_digit() && b.is_ascii_digit());
        end.bytes().zip(sample.bytes()).all(is_like).then_some(rest)
    });
    dated.or(name.strip_suffix("-latest"))
}
