//! Works out what a reply costs.

use agentd_protocol::message::Usage;

use super::model::Model;

/// What a write to the cache for an hour costs at Anthropic, as a multiple of plain input.
const HOUR_WRITE_FACTOR: f64 = 2.0;
/// What Anthropic and OpenAI charge for a thousand searches, in US dollars.
const USUAL_SEARCH_PRICE: f64 = 10.0;

/// What is billed for a reply and does not show in its [`Usage`].
#[derive(Clone, Copy, Default)]
pub(super) struct Extras {
    /// At most this many of the tokens that were written to the cache last for an hour.
    pub(super) hour_writes: u64,
    pub(super) searches: u64,
}

impl Model {
    /// Returns the cost in US dollars, if the price is known.
    pub(super) fn cost(&self, usage: &Usage, extras: Extras) -> Option<f64> {
        let price = match self.long_price {
            Some((tokens, price)) if usage.input_tokens > tokens => price,
            _ => self.price?,
        };
        let read_price = price.cache_read.unwrap_or(price.input);
        let write_price = price.cache_write.unwrap_or(price.input);
        let hour_price = price
            .cache_write_1h
            .unwrap_or(HOUR_WRITE_FACTOR * price.input);
        let writes = usage.cache_write_tokens;
        let hour_writes = extras.hour_writes.min(writes);
        let cached = usage.cache_read_tokens.saturating_add(writes);
        let parts = [
            (usage.input_tokens.saturating_sub(cached), price.input),
            (usage.cache_read_tokens, read_price),
            (writes - hour_writes, write_price),
            (hour_writes, hour_price),
            (usage.output_tokens, price.output),
        ];
        let per_million: f64 = parts
            .iter()
            .map(|(tokens, price)| *tokens as f64 * price)
            .sum();
        let per_thousand = extras.searches as f64 * price.searches.unwrap_or(USUAL_SEARCH_PRICE);
        Some(per_million / 1e6 + per_thousand / 1e3)
    }
}
