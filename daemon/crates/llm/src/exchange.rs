//! One request and its reply: prepare, send, and check what came back against what was sent.

use agentd_config::models::Api;
use agentd_core::{BYTES_PER_TOKEN, IMAGE_TOKENS, Reply};
use agentd_protocol::message::StopReason;
use agentd_protocol::model::ToolMode;
use parking_lot::Mutex;
use serde_json::Value;

use super::Request;
use super::adaptations::Adaptations;
use super::api::{self, Outgoing};
use super::decoder::Decoder;
use super::draft::OnDelta;
use super::error::LlmError;
use super::history::{self, Turn};
use super::http::Http;
use super::json_mode::{self, TextRequest};
use super::model::{DEFAULT_MAX_OUTPUT, Model, Thinking};
use super::replay::{self, Refused};
use super::schema::{self, Tool};
use super::search::Findings;
use super::unfinished::UnfinishedReply;

/// With less room than this a reply is useless, and it is better that the server refuses the
/// request.
const MIN_OUTPUT_TOKENS: u32 = 1024;
/// What a model that thinks gets on top of the tokens that a request allows its answer.
const THINKING_TOKENS: u32 = 16_384;
/// No server's window is smaller, so a lower token count is no sign of a truncated prompt.
const MIN_WINDOW_TOKENS: u64 = 500;

/// A request to a model, with the fallbacks that its server has forced so far.
pub(super) struct Exchange<'a> {
    pub(super) http: &'a Http,
    pub(super) model: &'a Model,
    pub(super) request: &'a Request<'a>,
    pub(super) tool_mode: ToolMode,
    pub(super) refused: Refused,
    pub(super) adaptations: Adaptations,
    /// What the provider's own search found for the last reply.
    pub(super) findings: Mutex<Findings>,
}

impl Exchange<'_> {
    /// Prepares the tools and the history, sends the request, and returns the reply.
    pub(super) async fn run(&self, on_delta: OnDelta<'_>) -> Result<Reply, LlmError> {
        let (tools, warnings) = schema::declare(self.request.tools, self.model.provider.api);
        let turns = history::repair(self.request.messages, self.model, self.refused);
        let outgoing = self.outgoing(&tools, &turns);
        let mut reply = match self.tool_mode {
            ToolMode::Json => json_mode::run(self, outgoing, on_delta).await?,
            _ => self.send(outgoing, on_delta).await?,
        };

        replay::mark(&mut reply, self.refused);
        if self.refused.images {
            reply.warnings.push(format!(
                "{} refused the images so far, so they are left out.",
                self.model.name
            ));
        }
        reply.warnings.extend(warnings);
        Ok(reply)
    }

    /// Returns the body that `run` would send first.
    pub(super) fn body(&self) -> Result<Vec<u8>, LlmError> {
        let (tools, _) = schema::declare(self.request.tools, self.model.provider.api);
        let turns = history::repair(self.request.messages, self.model, self.refused);
        let outgoing = self.outgoing(&tools, &turns);
        match self.tool_mode {
            ToolMode::Json => encode_fitted(TextRequest::new(outgoing).outgoing()),
            _ => encode_fitted(outgoing),
        }
    }

    /// Sends one HTTP request, and adds the cost and any warning to its reply.
    pub(super) async fn send(
        &self,
        outgoing: Outgoing<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, LlmError> {
        let model = self.model;
        let (outgoing, estimate) = fit_to_window(outgoing);
        let url = api::url(&model.provider);
        let body = api::encode(&outgoing)?;
        let mut decoder = Decoder::new(model.provider.api, on_delta);
        if model.provider.api == Api::Anthropic && outgoing.caches_for_an_hour() {
            // This holds unless the server says how long each write lasts.
            decoder.draft.extras.hour_writes = u64::MAX;
        }
        let reply = UnfinishedReply {
            decoder: &mut decoder,
            model,
            estimated_input: estimate,
            on_dropped: self.request.on_dropped,
        };
        let streaming = self.http.stream(&model.provider, url, body, reply.decoder);
        let streamed = streaming.await;
        let spent = reply.end();
        if let Err(mut error) = streamed {
            error.spent = spent.map(Box::new);
            return Err(error);
        }

        let mut draft = decoder.draft;
        let input = draft.usage.input_tokens;
        let output = draft.usage.output_tokens;
        let at_limit = output == u64::from(outgoing.max_output)
            || input + output == u64::from(model.context_window);
        // On this API, llama-server reports a reply as complete even when it cut the reply off.
        if model.provider.api == Api::OpenaiResponses && at_limit {
            draft.stop.get_or_insert(StopReason::Length);
        }

        let extras = draft.extras;
        *self.findings.lock() = Findings {
            searches: extras.searches,
            ..std::mem::take(&mut draft.findings)
        };
        let mut reply = draft.finish(&model.name);
        reply.usage.cost = reply
            .usage
            .cost
            .or_else(|| model.cost(&reply.usage, extras));
        let truncation = truncation_warning(model, estimate, input);
        reply.request_was_cut = truncation.is_some();
        reply.warnings.extend(truncation);
        Ok(reply)
    }

    fn outgoing<'a>(&'a self, tools: &'a [Tool], turns: &'a [Turn]) -> Outgoing<'a> {
        let model = self.model;
        let request = self.request;
        let wanted_output = match (request.max_output, model.thinking) {
            (Some(answer), Some(Thinking::Effort)) => answer.saturating_add(THINKING_TOKENS),
            (answer, _) => answer.unwrap_or(u32::MAX),
        };
        let allowed_output = self.adaptations.max_output.unwrap_or(u32::MAX);
        Outgoing {
            model,
            system: request.system,
            tools,
            turns,
            effort: request.effort,
            cache_key: request.cache_key,
            cache_lifetime: request.cache_lifetime,
            adaptations: &self.adaptations,
            max_output: wanted_output.min(model.max_output).min(allowed_output),
            output_schema: request.output_schema,
        }
    }
}

fn encode_fitted(outgoing: Outgoing) -> Result<Vec<u8>, LlmError> {
    let (fitted, _) = fit_to_window(outgoing);
    api::encode(&fitted)
}

/// Limits the reply to what is left of the window. Also returns the request's estimated tokens.
fn fit_to_window(mut outgoing: Outgoing) -> (Outgoing, u32) {
    let estimate = estimate_tokens(&outgoing);
    let room = outgoing.model.context_window.saturating_sub(estimate);
    // Only so much of the window is kept free, so more is asked for only if it surely fits.
    let sure_room = room.saturating_sub(estimate / 2);
    let room = sure_room.max(room.min(DEFAULT_MAX_OUTPUT));
    outgoing.max_output = outgoing.max_output.min(room.max(MIN_OUTPUT_TOKENS));
    (outgoing, estimate)
}

/// Estimates the request's size in tokens. The estimate errs on the low side for code.
fn estimate_tokens(outgoing: &Outgoing) -> u32 {
    let tool_bytes = |tool: &Tool| tool.description.len() + approximate_bytes(&tool.schema);
    let tools: usize = outgoing.tools.iter().map(tool_bytes).sum();
    let turns: usize = outgoing.turns.iter().map(turn_bytes).sum();
    let total = outgoing.system.len() + tools + turns;
    (total / BYTES_PER_TOKEN).try_into().unwrap_or(u32::MAX)
}

fn turn_bytes(turn: &Turn) -> usize {
    match turn {
        Turn::User(content) | Turn::Result { content, .. } => {
            let texts: usize = content.texts.iter().map(|text| text.len()).sum();
            texts + content.images.len() * IMAGE_TOKENS as usize * BYTES_PER_TOKEN
        }
        Turn::Assistant(assistant) => {
            let calls = assistant.calls.iter();
            let arguments: usize = calls.map(|call| approximate_bytes(call.arguments)).sum();
            assistant.text.len() + arguments
        }
    }
}

/// Estimates the length of a value as JSON text, without serialising it.
fn approximate_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(approximate_bytes).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| name.len() + 4 + approximate_bytes(value))
            .sum(),
        _ => 4,
    }
}

/// Warns if the server `counted` less than half of the estimated tokens. Local servers answer as if
/// all were well after dropping most of a prompt, and only the count shows it.
fn truncation_warning(model: &Model, estimate: u32, counted: u64) -> Option<String> {
    let suspicious_counts = MIN_WINDOW_TOKENS..u64::from(estimate) / 2;
    if !model.provider.is_self_hosted() || !suspicious_counts.contains(&counted) {
        return None;
    }
    let name = &model.name;
    let provider = &model.provider.name;
    let way_out = match model.provider.api {
        Api::Ollama => String::new(),
        _ => {
            format!(
                " With Ollama, set api = \"ollama\" under [providers.{provider}], so that agentd \
                 sets num_ctx."
            )
        }
    };
    Some(format!(
        "{name} read only {counted} of about {estimate} tokens: its server has truncated the \
         prompt. Give the server a larger window, or set context_window under [models.{name:?}] \
         to the one that it has.{way_out}"
    ))
}
