//! Searches the web with a provider's own search, in a request that is apart from any conversation.

use std::sync::Arc;
use std::time::Duration;

use agentd_config::models::Api;
use agentd_core::Message;
use agentd_protocol::message::{StopReason, Usage};
use agentd_protocol::model::ToolMode;
use agentd_protocol::session::Effort;
use reqwest::header::AUTHORIZATION;
use serde_json::{Value, json};

use super::cost::Extras;
use super::error::{ErrorKind, LlmError};
use super::probe::entries;
use super::provider::Service;
use super::{Llm, Model, Request, http};

const SYSTEM: &str = "Search the web for the query. Report briefly what the pages say about it, with \
                      exact names, versions and code, and say which page says what. Report nothing \
                      from memory.";
/// How many searches a provider may make for one query.
const MAX_SEARCHES: u32 = 3;
/// How many pages are listed.
const MAX_SOURCES: usize = 20;
const MAX_ANSWER_TOKENS: u32 = 4096;

/// The result of a search.
pub struct Searched {
    /// What the model made of the pages.
    pub answer: String,
    pub sources: Vec<Source>,
    /// Its cost includes the fee for the searches.
    pub usage: Usage,
}

/// A page that a search found.
pub struct Source {
    pub url: String,
    /// It may be empty.
    pub title: String,
}

/// What a reply says about the searches that were made for it.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) searches: u64,
    pub(super) sources: Vec<Source>,
    /// The provider's code for why a search failed.
    pub(super) failure: Option<String>,
}

/// How a provider is asked to search.
enum Engine {
    /// With these fields in a request of its usual API.
    Fields(Value),
    /// Gemini searches only on Google's own API.
    Google,
}

impl Model {
    /// Whether the model's provider has a web search.
    pub fn can_search(&self) -> bool {
        self.engine().is_some()
    }

    fn engine(&self) -> Option<Engine> {
        let fields = match (self.provider.api, self.provider.service) {
            _ if self.local => return None,
            (Api::Anthropic, _) => json!({"tools": [
                {"type": "web_search_20250305", "name": "web_search", "max_uses": MAX_SEARCHES},
            ]}),
            (Api::OpenaiResponses, _) => {
                json!({"tools": [{"type": "web_search"}], "max_tool_calls": MAX_SEARCHES})
            }
            (Api::OpenaiChat, Service::OpenRouter) => {
                // The user's own plugins stay, since one may limit the search to some domains.
                let users = self.body.get("plugins").into_iter().flat_map(entries);
                let mut plugins: Vec<Value> = users.cloned().collect();
                if plugins.iter().all(|plugin| plugin["id"] != "web") {
                    plugins.push(json!({"id": "web"}));
                }
                json!({"plugins": plugins})
            }
            (Api::OpenaiChat, Service::Gemini) => return Some(Engine::Google),
            (Api::OpenaiChat | Api::Ollama, _) => return None,
        };
        Some(Engine::Fields(fields))
    }
}

impl Llm {
    /// Makes one attempt at a search. `on_dropped` is as in a [`Request`].
    pub async fn search(
        &self,
        model: &Model,
        query: &str,
        on_dropped: &(dyn Fn(Usage) + Sync),
    ) -> Result<Searched, LlmError> {
        let (answer, usage, findings) = match model.engine() {
            Some(Engine::Fields(fields)) => self.ask_with(fields, model, query, on_dropped).await?,
            Some(Engine::Google) => self.attempt(model, self.ask_google(model, query)).await?,
            None => {
                let problem = format!("{} has no web search", model.name);
                return Err(LlmError::new(ErrorKind::Rejected, problem));
            }
        };
        // A gateway may drop the search, and the model then answers from memory.
        if findings.searches == 0 && findings.sources.is_empty() {
            let problem = match findings.failure {
                Some(code) => format!("{}: the search failed ({code})", model.name),
                None => format!("{} answered without searching the web", model.name),
            };
            return Err(LlmError {
                spent: Some(Box::new(usage)),
                ..LlmError::new(ErrorKind::Rejected, problem)
            });
        }
        Ok(Searched {
            answer,
            sources: findings.sources,
            usage,
        })
    }

    async fn ask_with(
        &self,
        fields: Value,
        model: &Model,
        query: &str,
        on_dropped: &(dyn Fn(Usage) + Sync),
    ) -> Result<(String, Usage, Findings), LlmError> {
        let mut model = model.clone();
        if let Value::Object(fields) = fields {
            model.body.extend(fields);
        }
        let messages = [Arc::new(Message::user(query))];
        let request = Request {
            system: SYSTEM,
            messages: &messages,
            effort: Some(Effort::Low),
            max_output: Some(MAX_ANSWER_TOKENS),
            on_dropped: Some(on_dropped),
            ..Request::default()
        };
        let mut exchange = self.exchange(&model, &request);
        exchange.tool_mode = ToolMode::Native;
        let mut ignore = |_, _: &str| {};
        let running = self.run_with_fallbacks(&mut exchange, &mut ignore);
        let reply = self.attempt(&model, running).await?;
        let mut answer = reply.text;
        if matches!(reply.stop, StopReason::Length | StopReason::Pause) {
            answer += "\n\n[The report was cut off here.]";
        }
        Ok((answer, reply.usage, exchange.findings.into_inner()))
    }

    async fn ask_google(
        &self,
        model: &Model,
        query: &str,
    ) -> Result<(String, Usage, Findings), LlmError> {
        let provider = &model.provider;
        let id = model.id.trim_start_matches("models/");
        // Google's own API lies beside its copy of OpenAI's, and takes the key in another header.
        let mut url = provider.url.clone();
        let base = provider
            .url
            .path()
            .trim_end_matches('/')
            .trim_end_matches("/openai");
        url.set_path(&format!("{base}/models/{id}:generateContent"));
        let mut headers = provider.headers().await?;
        if let Some(bearer) = headers.remove(AUTHORIZATION) {
            let key = bearer.as_bytes();
            let key = key.strip_prefix(b"Bearer ").unwrap_or(key);
            if let Ok(key) = key.try_into() {
                headers.insert("x-goog-api-key", key);
            }
        }

        let body = json!({
            "systemInstruction": {"parts": [{"text": SYSTEM}]},
            "contents": [{"role": "user", "parts": [{"text": query}]}],
            "tools": [{"googleSearch": {}}],
        });
        let timeout = Duration::from_secs_f64(provider.settings.first_token_timeout);
        let request = self.0.http.client(provider).await?.post(url);
        let answer = http::json(request.headers(headers).json(&body).timeout(timeout)).await?;

        let candidate = &answer["candidates"][0];
        let parts = entries(&candidate["content"]["parts"]).filter(|part| part["thought"] != true);
        let text = parts.filter_map(|part| part["text"].as_str()).collect();
        let grounding = &candidate["groundingMetadata"];
        let mut findings = Findings {
            searches: entries(&grounding["webSearchQueries"]).count() as u64,
            ..Findings::default()
        };
        for chunk in entries(&grounding["groundingChunks"]) {
            findings.add(&chunk["web"]["uri"], &chunk["web"]["title"]);
        }

        let count = |name: &str| super::api::count(&answer["usageMetadata"][name]);
        let output = count("candidatesTokenCount") + count("thoughtsTokenCount");
        let usage = Usage::new(count("promptTokenCount"), output);
        // Gemini 2 bills a request that searches, and later models bill each of its queries.
        let most_billed = if id.starts_with("gemini-2") {
            1
        } else {
            u64::MAX
        };
        let extras = Extras {
            searches: findings.searches.min(most_billed),
            ..Extras::default()
        };
        Ok((text, usage.cost(model.cost(&usage, extras)), findings))
    }
}

impl Findings {
    /// Adds a page, unless it is listed already.
    pub(super) fn add(&mut self, url: &Value, title: &Value) {
        let Some(url) = url.as_str() else {
            return;
        };
        let title = title.as_str().unwrap_or_default().to_owned();
        let has_room = self.sources.len() < MAX_SOURCES;
        match self.sources.iter_mut().find(|source| source.url == url) {
            Some(listed) if listed.title.is_empty() => listed.title = title,
            None if has_room => self.sources.push(Source {
                url: url.to_owned(),
                title,
            }),
            _ => {}
        }
    }
}
