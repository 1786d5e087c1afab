//! Describes a model. Its settings override what its server says, which overrides the catalogue.

use std::num::NonZeroU32;

use agentd_config::models::{ModelSettings, Price};
use agentd_protocol::model::ToolMode;
use agentd_protocol::session::Effort;
use serde_json::{Map, Value};

use super::effort::Level;
use super::provider::Provider;

/// The tokens assumed for a hosted model's window when nothing states it.
const UNKNOWN_HOSTED_WINDOW: u32 = 128_000;
/// The tokens assumed for a self-hosted model's window when nothing states it.
const UNKNOWN_LOCAL_WINDOW: u32 = 32_768;
/// The tokens assumed for the longest reply when nothing states it.
const UNKNOWN_MAX_OUTPUT: u32 = 16_384;
/// Room for the reply is kept free in the window, so the default stays far below what large models
/// allow.
pub(super) const DEFAULT_MAX_OUTPUT: u32 = 32_000;
/// Thinking counts against the limit of a reply, so a hosted model that thinks may write more.
const THINKING_MAX_OUTPUT: u32 = 128_000;
/// A model with fewer parameters than this counts as small.
const SMALL_PARAMETERS: u64 = 5_000_000_000;

/// A model of one provider, with its limits and abilities resolved.
#[derive(Clone)]
pub struct Model {
    /// `provider/model`.
    pub name: String,
    pub context_window: u32,
    /// Set while the window lacks the word of a server that failed to answer.
    pub window_is_provisional: bool,
    pub max_output: u32,
    pub tool_mode: ToolMode,
    /// Whether the model does better with a short prompt and few tools.
    pub small: bool,
    /// Whether the model is known to be small and has no tool calls. Such a model writes code far
    /// better in a code block than in an action.
    pub edits_in_blocks: bool,
    /// Whether all that is sent to the model stays on this machine.
    pub local: bool,
    pub price: Option<Price>,
    pub chosen_because: String,
    /// The price of a request with more than this many tokens of input.
    pub(super) long_price: Option<(u64, Price)>,
    /// The provider's own name for the model.
    pub(super) id: String,
    pub(super) provider: Provider,
    pub(super) images: bool,
    pub(super) thinking: Option<Thinking>,
    /// The levels of effort that the model takes, if they are known.
    pub(super) levels: Option<Vec<Level>>,
    pub(super) effort: Option<Effort>,
    /// Fields from the settings that are laid over every request's body.
    pub(super) body: Map<String, Value>,
}

/// What a server or the catalogue says of a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub(super) window: Option<u32>,
    pub(super) max_output: Option<u32>,
    pub(super) tools: Option<bool>,
    pub(super) images: Option<bool>,
    pub(super) thinking: Option<Thinking>,
    pub(super) levels: Option<Vec<Level>>,
    pub(super) parameters: Option<u64>,
    pub price: Option<Price>,
    /// The price of a request with more than this many tokens of input.
    pub(super) long_price: Option<(u64, Price)>,
    /// Whether a local server only forwards this model's requests to another machine.
    pub(super) remote: bool,
}

/// How a model is told to think.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Thinking {
    Never,
    /// By a level of effort.
    Effort,
    /// By a number of tokens.
    Budget,
}

impl Model {
    /// Resolves the model `id`. `listed` is what the catalogue says. `limit` is the window that the server named when it last refused a
    /// request as too long.
    pub fn new(
        provider: Provider,
        id: &str,
        settings: &ModelSettings,
        probed: &Facts,
        listed: &Facts,
        limit: Option<u32>,
        chosen_because: String,
    ) -> Self {
        // A server that lists a price for a model sells it.
        let is_sold = provider.settings.local.is_none() && probed.price.is_some_and(costs_money);
        let local = provider.runs_locally(id) && !probed.remote && !is_sold;
        let stated_price = settings.price.or(probed.price);
        let assumed = if provider.is_self_hosted() {
            UNKNOWN_LOCAL_WINDOW
        } else {
            UNKNOWN_HOSTED_WINDOW
        };
        let stated = settings
            .context_window
            .map(NonZeroU32::get)
            .or(probed.window)
            .or(listed.window);
        let context_window = stated.unwrap_or(assumed).min(limit.unwrap_or(u32::MAX));

        let thinking = probed.thinking.or(listed.thinking);
        let thinks = thinking.is_some_and(|thinking| thinking != Thinking::Never);
        let max_output = match (settings.max_output, probed.max_output.or(listed.max_output)) {
            (Some(max), _) => max.get().min(context_window),
            (None, Some(max)) if thinks && !local => {
                max.min(THINKING_MAX_OUTPUT).min(context_window.div_ceil(2))
            }
            (None, max) => {
                let max = max.unwrap_or(UNKNOWN_MAX_OUTPUT);
                max.min(DEFAULT_MAX_OUTPUT).min(context_window.div_ceil(4))
            }
        };
        let levels = probed.levels.clone().or(listed.levels.clone());
        let is_gpt_oss = id.contains("gpt-oss");

        let served_mode = if probed.tools == Some(false) {
            ToolMode::Json
        } else {
            ToolMode::Native
        };
        let tool_mode = settings.tool_mode.unwrap_or(served_mode);
        let small = probed
            .parameters
            .map_or(tool_mode == ToolMode::Json, |count| {
                count < SMALL_PARAMETERS
            });
        Self {
            name: format!("{}/{id}", provider.name),
            id: id.to_owned(),
            small: settings.small.unwrap_or(small),
            edits_in_blocks: settings.small.unwrap_or(small)
                && tool_mode == ToolMode::Json
                && probed.parameters.is_some(),
            price: stated_price.or(listed.price).or(local.then(Price::default)),
            long_price: listed.long_price.filter(|_| stated_price.is_none()),
            images: settings.images.or(probed.images).unwrap_or(true),
            levels: levels.or(is_gpt_oss.then(|| Level::COMMON.to_vec())),
            window_is_provisional: false,
            thinking,
            effort: settings.effort,
            body: settings.body.clone(),
            context_window,
            max_output,
            tool_mode,
            local,
            chosen_because,
            provider,
        }
    }

    /// Whether the model is known to cost nothing.
    pub fn is_free(&self) -> bool {
        self.price.is_some_and(|price| !costs_money(price))
    }
}

fn costs_money(price: Price) -> bool {
    price.input > 0.0 || price.output > 0.0
}

#[cfg(test)]
impl Model {
    /// The model `test/m` of a local server that says nothing about it.
    pub(super) fn sample(api: agentd_config::models::Api) -> Self {
        use agentd_config::models::ProviderSettings;
        let mut settings = agentd_config::Settings::default();
        let base_url = Some("http://127.0.0.1:1/v1".to_owned());
        settings.providers.insert(
            "test".into(),
            ProviderSettings {
                api: Some(api),
                base_url,
                ..Default::default()
            },
        );
        let provider = Provider::new("test", &settings, &Default::default()).unwrap();
        Self::new(
            provider,
            "m",
            &ModelSettings::default(),
            &Facts::default(),
            &Facts::default(),
            None,
            String::new(),
        )
    }
}
