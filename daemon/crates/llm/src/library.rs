//! Lists, tests and downloads models, and suggests one that fits this machine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agentd_config::ProjectConfig;
use agentd_config::models::Api;
use agentd_core::{Message, ToolDecl};
use agentd_protocol::Env;
use agentd_protocol::message::Usage;
use agentd_protocol::model::{ModelTested, ProviderModels, PullProgress, Suggestion};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::probe::{self, entries};
use super::provider::Service;
use super::{Llm, LlmError, Model, Provider, Request, http};

/// The least memory in GiB for each model, which is a little under what such a machine is sold
/// with.
const SUGGESTIONS: [(u64, &str); 3] = [
    (30, "qwen3.6:35b-a3b"),
    (15, "qwen3.5:9b"),
    (7, "qwen3.5:4b"),
];
/// The suggestion for a machine with less memory than any of `SUGGESTIONS` needs.
const SMALLEST_MODEL: &str = "qwen3.5:2b";
/// The limit on one line of a download's progress, and on an error's body.
const MAX_LINE_BYTES: usize = 64 << 10;

/// A download that Ollama is making. Dropping this value stops the download.
pub struct Pull {
    response: reqwest::Response,
    unread: Vec<u8>,
    idle_timeout: Duration,
}

impl Llm {
    /// Lists the models of the providers that are configured, have a stored key, or would be tried
    /// on a first run.
    pub async fn list(&self, config: &ProjectConfig, env: &Env) -> Vec<ProviderModels> {
        let settings = &config.settings;
        let others = settings
            .discover
            .0
            .iter()
            .filter(|name| !settings.providers.contains_key(*name));
        let names: Vec<_> = settings.providers.keys().chain(others).collect();
        let mut listings = Vec::new();
        for name in names {
            let provider = Provider::new(name, settings, env).map_err(|error| error.to_string());
            let is_skipped = match &provider {
                Ok(provider) if provider.local => {
                    !may_search(env) && !settings.providers.contains_key(name)
                }
                Ok(_) => config.is_local_only(),
                // A provider that cannot be resolved is listed with its problem.
                Err(_) => false,
            };
            if !is_skipped {
                listings.push(self.listing(name, provider));
            }
        }
        join_all(listings).await
    }

    async fn listing(&self, name: &str, provider: Result<Provider, String>) -> ProviderModels {
        let models = match provider {
            Ok(provider) => self.models(&provider).await,
            Err(problem) => Err(problem),
        };
        match models {
            Ok(models) => ProviderModels::new(name, models),
            Err(problem) => ProviderModels::new(name, []).problem(problem),
        }
    }

    async fn models(&self, provider: &Provider) -> Result<Vec<String>, String> {
        let http = &self.0.http;
        let (answer, list, key) = match provider.api {
            Api::Ollama => {
                let url = provider.root_route("api/tags");
                (http.query(provider, url, None).await, "models", "name")
            }
            _ => (probe::list(http, provider).await, "data", "id"),
        };
        let address = provider.address();
        let answer = answer.map_err(|error| format!("{address}: {error}"))?;
        let models: Vec<_> = entries(&answer[list])
            .filter_map(|model| model[key].as_str())
            .map(|id| match provider.service {
                Service::Gemini => id.trim_start_matches("models/").to_owned(),
                _ => id.to_owned(),
            })
            .collect();
        if models.is_empty() {
            Err(format!("{address} lists no models, or refuses the key"))
        } else {
            Ok(models)
        }
    }

    /// Tests a model with one request that asks for a tool call. It does not retry.
    pub async fn test(&self, model: &Model) -> Result<(ModelTested, Usage), LlmError> {
        let parameters = json!({
            "type": "object",
            "properties": {"word": {"type": "string"}},
            "required": ["word"],
        });
        let tools = [ToolDecl {
            name: "echo".into(),
            description: "Repeats a word.".into(),
            parameters,
        }];
        let messages = [Arc::new(Message::user(
            "Call the tool echo with the word: ready",
        ))];
        let system = "This is a test of the connection.";
        let request = Request {
            system,
            tools: &tools,
            messages: &messages,
            ..Request::default()
        };

        let started = Instant::now();
        let reply = self.stream(model, &request, &mut |_, _| {}).await?;
        let called = reply.calls.iter().any(|call| call.name == "echo");
        let milliseconds = started.elapsed().as_millis() as u64;
        let tested = ModelTested::new(&model.name, milliseconds, called);
        Ok((tested, reply.usage))
    }

    /// Asks Ollama to start downloading a model.
    pub async fn pull(&self, ollama: &Provider, model: &str) -> Result<Pull, String> {
        let idle_timeout = Duration::from_secs_f64(ollama.settings.idle_timeout);
        let send = async {
            let request = self
                .0
                .http
                .client(ollama)
                .await?
                .post(ollama.root_route("api/pull"));
            request
                .headers(ollama.headers().await?)
                .json(&json!({"model": model}))
                .send()
                .await
                .map_err(http::transport_error)
        };

        let address = ollama.address();
        let sent = timeout(idle_timeout, send)
            .await
            .map_err(|_| format!("Ollama at {address} does not answer"))?;
        let mut response = sent.map_err(|error| {
            format!(
                "cannot reach Ollama at {address} ({error}): install it, and start it with \
                 `ollama serve`"
            )
        })?;
        if !response.status().is_success() {
            let body = timeout(idle_timeout, http::read_body(&mut response, MAX_LINE_BYTES))
                .await
                .unwrap_or_default();
            let message = String::from_utf8_lossy(&body);
            return Err(format!(
                "Ollama at {address} refused with {}: {:.300}",
                response.status(),
                message.trim()
            ));
        }
        Ok(Pull {
            response,
            unread: Vec::new(),
            idle_timeout,
        })
    }
}

impl Pull {
    /// Waits for the next report of progress. A failure is returned as a report with an error.
    pub async fn next(&mut self) -> PullProgress {
        let line = self
            .line()
            .await
            .unwrap_or_else(|error| json!({"error": error}));
        let status = line["status"].as_str().unwrap_or_default();
        let [completed, total] = ["completed", "total"].map(|key| line[key].as_u64().unwrap_or(0));
        let progress = PullProgress::new(status).completed(completed).total(total);
        progress
            .done(status == "success")
            .error(line["error"].as_str().map(str::to_owned))
    }

    /// Reads the next line of JSON.
    async fn line(&mut self) -> Result<Value, &'static str> {
        const CUT: &str = "the download broke off: run this again to go on with it";
        const NOT_OLLAMA: &str = "the server does not answer as Ollama does";
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                return serde_json::from_slice(&line).map_err(|_| NOT_OLLAMA);
            }
            if self.unread.len() > MAX_LINE_BYTES {
                return Err(NOT_OLLAMA);
            }
            match timeout(self.idle_timeout, self.response.chunk()).await {
                Ok(Ok(Some(bytes))) => self.unread.extend_from_slice(&bytes),
                _ => {
                    // The last line may lack its line break.
                    return serde_json::from_slice(&std::mem::take(&mut self.unread))
                        .map_err(|_| CUT);
                }
            }
        }
    }
}

/// Whether to look for running servers that the settings do not name.
pub fn may_search(env: &Env) -> bool {
    env.get("AGENTD_DISCOVER")
        .is_none_or(|value| value != "none")
}

/// Suggests an Ollama model that fits this machine's memory.
pub fn suggest() -> Suggestion {
    // SAFETY: `sysconf` takes no pointer and changes nothing.
    let [pages, size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let memory = u64::try_from(pages)
        .unwrap_or(0)
        .saturating_mul(u64::try_from(size).unwrap_or(0));
    Suggestion::new(model_for_memory(memory), memory)
}

fn model_for_memory(memory: u64) -> &'static str {
    SUGGESTIONS
        .iter()
        .find(|(min_gibibytes, _)| memory >> 30 >= *min_gibibytes)
        .map_or(SMALLEST_MODEL, |(_, model)| model)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_suggestion_grows_with_the_memory() {
        for (mebibytes, size) in [
            (0, ":2b"),
            (3900, ":2b"),
            (7700, ":4b"),
            (15_700, ":9b"),
            (31_500, ":35b-a3b"),
        ] {
            assert!(
                super::model_for_memory(mebibytes << 20).ends_with(size),
                "{mebibytes}"
            );
        }
    }
}
