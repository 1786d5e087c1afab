//! Models.

use std::path::PathBuf;

use crate::{Env, Subscription};

method! {
    /// Says which model a session in this folder would use, and what is known of it. It does not run the model.
    "model/show" => pub struct ModelShow { cwd: PathBuf } optional {
        /// `provider/model`. Without it, the one that a new session would get.
        model: Option<String>,
        env: Option<Env>,
    } -> ModelInfo;

    /// Asks each provider that is configured or in `discover` for its models.
    "model/list" => pub struct ModelList { cwd: PathBuf } optional {
        env: Option<Env>,
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Providers;

    /// Sends a model one short request, which asks for a tool call.
    "model/test" => pub struct ModelTest { cwd: PathBuf } optional {
        /// `provider/model`. Without it, the one that a new session would get.
        model: Option<String>,
        env: Option<Env>,
    } -> ModelTested;

    /// Stores a provider's key, or a command that prints it, in place of what was stored. With neither, it forgets both.
    "model/key" => pub struct ModelKey { provider: String } optional {
        key: Option<String>,
        /// It is run once now, and must print a key.
        command: Option<String>,
        env: Option<Env>,
    } -> KeyStored;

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
    /// Has the user's `ollama` provider download a model. To unsubscribe stops it.
    #[serde(deny_unknown_fields)]
    pub struct ModelPull {
        /// Its name in Ollama's library.
        model: String,
    } optional { env: Option<Env> }

    /// The last one has `done` or `error`.
    pub struct PullProgress { status: String } optional {
        /// Bytes of the part that is being downloaded.
        completed: u64,
        total: u64,
        done: bool,
        error: Option<String>,
    }

    pub struct Providers { providers: Vec<ProviderModels> } optional { next_cursor: Option<String> }

    pub struct ProviderModels { provider: String, models: Vec<String> } optional {
        /// Why it has none.
        problem: Option<String>,
    }

    pub struct ModelTested { model: String, duration_ms: u64, called_tool: bool }

    pub struct KeyStored { file: PathBuf } optional {
        /// A variable that is set, and is used first.
        overridden_by: Option<String>,
    }

    pub struct Suggestion { model: String, memory_bytes: u64 }

    pub struct ModelInfo {
        /// `provider/model`.
        model: String,
        /// Why this one.
        reason: String,
        context_window: u32,
        max_output: u32,
        tool_mode: ToolMode,
        /// It gets the short prompt and few tools.
        small: bool,
        /// It runs on this machine.
        local: bool,
    }
}

wire_enum! {
    pub enum ToolMode {
        /// The API's own tool calls.
        Native = "native",
        /// Each reply is one action, held to a JSON schema.
        Json = "json",
    }
}
