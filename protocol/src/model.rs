//! Models: showing, listing, testing and downloading them, and storing their providers' keys.

use std::path::PathBuf;

use crate::session::Effort;
use crate::{Env, Subscription};

method! {
    /// Says which model a session in this folder would use, and what is known of it. It does not
    /// run the model.
    "model/show" => pub struct ModelShow {
        cwd: PathBuf,
    } optional {
        /// The model, as `provider/model`. The default is the model that a new session would get.
        model: Option<String>,
        env: Option<Env>,
    } -> ModelInfo;

    /// Asks each provider that is configured or in `discover` for its models.
    "model/list" => pub struct ModelList {
        cwd: PathBuf,
    } optional {
        env: Option<Env>,
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Providers;

    /// Sends a model one short request, which asks for a tool call.
    "model/test" => pub struct ModelTest {
        cwd: PathBuf,
    } optional {
        /// The model, as `provider/model`. The default is the model that a new session would get.
        model: Option<String>,
        env: Option<Env>,
    } -> ModelTested;

    /// Stores a provider's key, or a command that prints it, in place of what was stored. With
    /// neither, it forgets both.
    "model/key" => pub struct ModelKey {
        provider: String,
    } optional {
        key: Option<String>,
        /// A command that prints the key. It is run once now, as a check.
        command: Option<String>,
        env: Option<Env>,
    } -> KeyStored;

    /// Downloads the current prices, windows and output limits of well-known models.
    "model/refresh" => pub struct ModelRefresh {} optional {
        /// The address of a copy of the `data.json` of genai-prices.
        prices_url: Option<String>,
        /// The address of a copy of LiteLLM's `model_prices_and_context_window.json`.
        limits_url: Option<String>,
        env: Option<Env>,
    } -> Refreshed;

    /// Suggests a model of Ollama's library for this machine's memory.
    "model/suggest" => pub struct ModelSuggest {} -> Suggestion;
}

impl Subscription for ModelPull {
    const NAME: &'static str = "model/pull";
    const NOTIFICATION: &'static str = "model/progress";
    const UNSUBSCRIBE: &'static str = "model/cancelPull";
    type Item = PullProgress;
}

wire! {
    /// Makes the user's `ollama` provider download a model. Unsubscribing stops the download.
    #[serde(deny_unknown_fields)]
    pub struct ModelPull {
        /// The model's name in Ollama's library.
        model: String,
    } optional {
        env: Option<Env>,
    }

    /// The progress of a download. The last item has `done` or `error`.
    pub struct PullProgress {
        status: String,
    } optional {
        /// How many bytes of the current part have been downloaded.
        completed: u64,
        total: u64,
        done: bool,
        error: Option<String>,
    }

    /// One page of providers, with their models.
    pub struct Providers {
        providers: Vec<ProviderModels>,
    } optional {
        next_cursor: Option<String>,
    }

    pub struct ProviderModels {
        provider: String,
        models: Vec<String>,
    } optional {
        /// Why the provider lists no models.
        problem: Option<String>,
    }

    /// The result of `model/test`.
    pub struct ModelTested {
        model: String,
        duration_ms: u64,
        called_tool: bool,
    }

    /// Where a provider's key was stored.
    pub struct KeyStored {
        file: PathBuf,
    } optional {
        /// An environment variable that is set, and is used instead of the stored key.
        overridden_by: Option<String>,
    }

    /// The result of `model/refresh`.
    pub struct Refreshed {
        /// How many names of models the new table has.
        models: u32,
        file: PathBuf,
    }

    /// A model that suits this machine's memory.
    pub struct Suggestion {
        model: String,
        memory_bytes: u64,
    }

    /// What the daemon knows of a model.
    pub struct ModelInfo {
        /// The model, as `provider/model`.
        model: String,
        /// Why this model was chosen.
        reason: String,
        context_window: u32,
        max_output: u32,
        tool_mode: ToolMode,
        /// Whether the model gets the short prompt and few tools.
        small: bool,
        /// Whether the model runs on this machine.
        local: bool,
    } optional {
        /// US dollars for a million tokens of input. Absent if the price is unknown.
        input_price: Option<f64>,
        /// US dollars for a million tokens of output. Absent if the price is unknown.
        output_price: Option<f64>,
        /// The efforts that the model takes, lowest first, or all of them if that is unknown.
        /// Absent if the model does not think.
        efforts: Vec<Effort>,
    }
}

wire_enum! {
    /// How a model calls tools.
    pub enum ToolMode {
        /// The API's own tool calls.
        Native = "native",
        /// Each reply is one action, held to a JSON schema.
        Json = "json",
    }
}
