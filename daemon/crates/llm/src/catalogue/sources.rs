//! Makes the catalogue's table from the prices of genai-prices and the limits that LiteLLM lists.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::table::{MAKERS, Maker, Rates, Row, Table};
use crate::effort::Level;
use crate::hosted;
use crate::probe::{entries, tokens};

/// The prices that the table has, in the order of [`Rates`].
const PRICE_KEYS: [&str; 4] = [
    "input_mtok",
    "output_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
];

/// A provider in genai-prices.
#[derive(Deserialize)]
struct Seller {
    id: String,
    models: Vec<Value>,
}

/// A model in LiteLLM's table, whose first entry explains each field in words.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Limits {
    mode: Option<String>,
    max_input_tokens: Value,
    max_output_tokens: Value,
    supports_reasoning: Value,
    reasoning_effort_levels: Value,
    /// Among these is a flag for some of the levels, such as `supports_max_reasoning_effort`.
    #[serde(flatten)]
    others: Map<String, Value>,
}

/// The names of one model that have the same window and output limit.
struct Variant {
    names: Vec<String>,
    window: Option<u32>,
    output: Option<u32>,
    thinks: bool,
    levels: Option<Vec<Level>>,
}

impl Limits {
    /// Returns the model's levels of effort, if any are stated. The common ones go without saying.
    fn levels(&self) -> Option<Vec<Level>> {
        if let Ok(listed) = Vec::deserialize(&self.reasoning_effort_levels) {
            return Some(listed);
        }
        let flag = |level: &Level| {
            let key = format!("supports_{}_reasoning_effort", level.as_str());
            self.others.get(&key).and_then(Value::as_bool)
        };
        Level::ALL.iter().find_map(flag)?;
        let is_taken = |level: &Level| flag(level).unwrap_or(Level::COMMON.contains(level));
        Some(Level::ALL.into_iter().filter(is_taken).collect())
    }
}

pub(super) fn table(prices: &[u8], limits: &[u8], today: Date) -> Result<Table> {
    let sellers: Vec<Seller> =
        serde_json::from_slice(prices).context("the prices are not in the form of genai-prices")?;
    let limits: HashMap<String, Limits> =
        serde_json::from_slice(limits).context("the limits are not in the form of LiteLLM")?;

    let mut models = Vec::new();
    let mut taken = HashSet::new();
    for maker in &MAKERS {
        let own = sellers.iter().filter(|seller| seller.id == maker.id);
        for model in own.flat_map(|seller| &seller.models) {
            for variant in variants(maker, model, &limits, &mut taken) {
                models.extend(rows(maker, &variant, &model["prices"], today));
            }
        }
    }
    ensure!(!models.is_empty(), "the prices name no well-known model");
    Ok(Table {
        date: today,
        models,
    })
}

/// Groups the names of a model by their limits. Names in `taken` belong to an earlier model.
fn variants(
    maker: &Maker,
    model: &Value,
    limits: &HashMap<String, Limits>,
    taken: &mut HashSet<String>,
) -> Vec<Variant> {
    let mut names = Vec::from_iter(model["id"].as_str());
    add_names(&model["match"], &mut names);
    let limits_of = |name: &str| limits.get(&format!("{}{name}", maker.prefix));
    let usual = names.iter().find_map(|name| limits_of(name));
    let mode = usual.and_then(|limits| limits.mode.as_deref());
    if !matches!(mode, None | Some("chat" | "responses" | "embedding")) {
        return Vec::new();
    }

    let mut variants: Vec<Variant> = Vec::new();
    for name in names {
        let plain = hosted::plain_name(name);
        let is_whole_name =
            !plain.ends_with('-') && plain.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let can_be_found = maker.service.is_some() || hosted::is_closed(&plain);
        if !is_whole_name || !can_be_found || !taken.insert(plain.clone()) {
            continue;
        }
        let limits = limits_of(name).or(usual);
        let window = limits.and_then(|limits| tokens(&limits.max_input_tokens));
        let window = window.or(tokens(&model["context_window"]));
        let output = limits.and_then(|limits| tokens(&limits.max_output_tokens));
        let is_alike = |it: &&mut Variant| it.window == window && it.output == output;
        match variants.iter_mut().find(is_alike) {
            Some(variant) => variant.names.push(plain),
            None => variants.push(Variant {
                names: vec![plain],
                window,
                output,
                thinks: limits.is_some_and(|limits| limits.supports_reasoning == true),
                levels: limits.and_then(Limits::levels),
            }),
        }
    }
    variants
}

/// Adds the names that a clause of `match` spells out.
fn add_names<'a>(clause: &'a Value, names: &mut Vec<&'a str>) {
    names.extend(clause["equals"].as_str());
    names.extend(clause["starts_with"].as_str());
    for inner in entries(&clause["or"]) {
        add_names(inner, names);
    }
}

/// Makes a row for each announced price and for the present one. Of a list of prices, a later one
/// overrides an earlier one. A price for the busy hours is taken to hold all day.
fn rows(maker: &Maker, variant: &Variant, prices: &Value, today: Date) -> Vec<Row> {
    let dated: Vec<(Option<Date>, &Value)> = match prices.as_array() {
        Some(list) => {
            let start = |it: &Value| it["constraint"]["start_date"].as_str()?.parse().ok();
            list.iter().map(|it| (start(it), &it["prices"])).collect()
        }
        None => vec![(None, prices)],
    };

    let mut rows = Vec::new();
    for (start, prices) in dated.into_iter().rev() {
        let from = start.filter(|start| *start > today);
        let tiers = PRICE_KEYS
            .iter()
            .flat_map(|key| entries(&prices[*key]["tiers"]));
        let long_above = tiers.filter_map(|tier| tier["start"].as_u64()).min();
        rows.extend(rates(prices, base_rate).map(|price| Row {
            maker: maker.id.to_owned(),
            names: variant.names.clone(),
            from,
            window: variant.window,
            output: variant.output,
            price,
            long: long_above.zip(rates(prices, long_rate)),
            searches: base_rate(&prices["web_searches_kcount"]).filter(|it| *it >= 0.0),
            thinks: variant.thinks,
            levels: variant.levels.clone(),
        }));
        if from.is_none() {
            break;
        }
    }
    rows
}

/// `None` unless the input has a price. An embedding model has none for output.
fn rates(prices: &Value, rate: fn(&Value) -> Option<f64>) -> Option<Rates> {
    let [input, output, cache_read, cache_write] =
        PRICE_KEYS.map(|key| rate(&prices[key]).filter(|dollars| *dollars >= 0.0));
    Some(Rates(
        input?,
        output.unwrap_or(0.0),
        cache_read,
        cache_write,
    ))
}

fn base_rate(price: &Value) -> Option<f64> {
    price.as_f64().or(price["base"].as_f64())
}

/// The rate for the longest requests.
fn long_rate(price: &Value) -> Option<f64> {
    let last = entries(&price["tiers"]).max_by_key(|tier| tier["start"].as_u64());
    last.map_or(base_rate(price), |tier| tier["price"].as_f64())
}
