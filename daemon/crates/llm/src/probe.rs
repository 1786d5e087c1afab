//! Asks servers which models they have, and what those can do. No question here runs a model.

use agentd_config::models::{Api, Price};
use serde_json::{Value, json};

use super::effort::Level;
use super::error::LlmError;
use super::hosted;
use super::http::Http;
use super::model::{Facts, Thinking};
use super::provider::Provider;

/// The window, in tokens, that Ollama is asked for by default. Ollama reserves memory for the whole
/// window, so a model does not get all that it was trained for.
const OLLAMA_WINDOW: u32 = 32_768;

/// How many pages of a list of models are read.
const MAX_PAGES: usize = 50;

/// Asks the server about the model `id`, on the routes that its kind of server has.
pub(super) async fn facts(http: &Http, provider: &Provider, id: &str) -> Result<Facts, LlmError> {
    let get = |url| http.query(provider, url, None);
    let try_route = |route| http.try_route(provider, provider.root_route(route));
    if provider.api == Api::Ollama {
        let shown = show_ollama_model(http, provider, id).await?;
        let running = get(provider.root_route("api/ps")).await?;
        return Ok(from_ollama(&shown, loaded_window(&running, id)));
    }
    if provider.is_self_hosted() {
        // Only llama-server has this route.
        let props = try_route("props").await?;
        if let Some(window) = tokens(&props["default_generation_settings"]["n_ctx"]) {
            let listed = from_list(&list(http, provider).await?, id);
            return Ok(Facts {
                window: Some(window),
                tools: props["chat_template_caps"]["supports_tools"].as_bool(),
                images: props["modalities"]["vision"].as_bool(),
                parameters: listed.parameters,
                ..Facts::default()
            });
        }
    }
    Ok(match provider.api {
        Api::Anthropic => from_anthropic(&get(provider.route(&format!("models/{id}"))).await?),
        Api::OpenaiChat => {
            let mut facts = from_list(&list(http, provider).await?, id);
            // LM Studio, and Ollama behind its `/v1`, tell the loaded window on routes of their
            // own.
            if facts.window.is_none() && provider.is_self_hosted() {
                let running = try_route("api/ps").await?;
                facts.window = loaded_window(&running, id);
                if facts.window.is_none() {
                    let listed = try_route("api/v0/models").await?;
                    facts.window = from_list(&listed, id).window;
                }
            }
            facts
        }
        Api::OpenaiResponses | Api::Ollama => Facts::default(),
    })
}

/// Reads all pages of the server's `/models`, and returns them in the form of one page.
pub(super) async fn list(http: &Http, provider: &Provider) -> Result<Value, LlmError> {
    let cursor_name = match provider.api {
        Api::Anthropic => "after_id",
        _ => "after",
    };
    let mut models = Vec::new();
    let mut cursor: Option<String> = None;
    for _ in 0..MAX_PAGES {
        let mut url = provider.route("models");
        if let Some(cursor) = &cursor {
            url.query_pairs_mut().append_pair(cursor_name, cursor);
        }
        let mut page = http.query(provider, url, None).await?;
        let last_id = page["last_id"].as_str().map(str::to_owned);
        // A server that ignores the cursor sends the same page again.
        if cursor.is_some() && last_id == cursor {
            break;
        }
        if let Some(Value::Array(more)) = page.get_mut("data") {
            models.append(more);
        }
        cursor = last_id.filter(|_| page["has_more"] == true);
        if cursor.is_none() {
            break;
        }
    }
    Ok(Value::Object(
        [("data".to_owned(), models.into())].into_iter().collect(),
    ))
}

/// Picks a chat model from those that the server has. Among Ollama's models it prefers one with
/// tools, and then one that is loaded.
pub(super) async fn offered(http: &Http, provider: &Provider) -> Result<Option<String>, LlmError> {
    let get = |url| http.query(provider, url, None);
    if provider.api != Api::Ollama {
        let listed = list(http, provider).await?;
        let mut ids = entries(&listed["data"]).filter_map(|model| model["id"].as_str());
        return Ok(ids.find(|id| !id.contains("embed")).map(str::to_owned));
    }

    let installed = get(provider.root_route("api/tags")).await?;
    let loaded = get(provider.root_route("api/ps")).await?;
    let mut best = None;
    for name in entries(&installed["models"]).filter_map(|model| model["name"].as_str()) {
        let shown = show_ollama_model(http, provider, name).await?;
        let facts = from_ollama(&shown, None);
        let is_remote =
            facts.remote || (provider.settings.local.is_none() && hosted::is_hosted(name));
        if !is_remote && has_capability(&shown, "completion") != Some(false) {
            // Among equals the first wins, which is the newest.
            let rank = (facts.tools, loaded_window(&loaded, name).is_some());
            if best.is_none_or(|(best_rank, _)| rank > best_rank) {
                best = Some((rank, name));
            }
        }
    }
    Ok(best.map(|(_, name)| name.to_owned()))
}

async fn show_ollama_model(http: &Http, provider: &Provider, id: &str) -> Result<Value, LlmError> {
    let url = provider.root_route("api/show");
    http.query(provider, url, Some(json!({"model": id}))).await
}

/// Reads Ollama's `api/show`. `loaded` is the window with which the model is running, if it is.
fn from_ollama(shown: &Value, loaded: Option<u32>) -> Facts {
    let mut info = shown["model_info"].as_object().into_iter().flatten();
    let trained = info
        .find(|(key, _)| key.ends_with(".context_length"))
        .and_then(|(_, window)| tokens(window));
    let mut parameters = shown["parameters"].as_str().unwrap_or_default().lines();
    let configured = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    let remote = shown["remote_host"]
        .as_str()
        .is_some_and(|host| !host.is_empty());
    let wanted = if remote {
        trained
    } else {
        Some(
            configured
                .unwrap_or(OLLAMA_WINDOW)
                .min(trained.unwrap_or(u32::MAX)),
        )
    };
    Facts {
        // A larger window that is loaded already is known to fit, and asking for less would load
        // the model again.
        window: wanted.max(loaded),
        tools: has_capability(shown, "tools"),
        images: has_capability(shown, "vision"),
        thinking: has_capability(shown, "thinking").map(|thinks| {
            if thinks {
                Thinking::Effort
            } else {
                Thinking::Never
            }
        }),
        parameters: shown["model_info"]["general.parameter_count"].as_u64(),
        remote,
        ..Facts::default()
    }
}

/// Whether Ollama lists a capability, or `None` if it reports no capabilities at all.
fn has_capability(shown: &Value, capability: &str) -> Option<bool> {
    includes(&shown["capabilities"], capability)
}

/// Whether `list` holds `item`, or `None` if it is not a list.
fn includes(list: &Value, item: &str) -> Option<bool> {
    Some(list.as_array()?.iter().any(|listed| listed == item))
}

/// Finds in Ollama's `api/ps` the window with which a model is running.
fn loaded_window(running: &Value, id: &str) -> Option<u32> {
    let latest = format!("{id}:latest");
    let mut models = entries(&running["models"]);
    let model = models.find(|model| model["name"] == id || model["name"] == latest)?;
    tokens(&model["context_length"])
}

/// Reads Anthropic's `models/ID`.
fn from_anthropic(model: &Value) -> Facts {
    let capabilities = &model["capabilities"];
    let thinks = |kind: &str| capabilities["thinking"]["types"][kind]["supported"].as_bool();
    let effort = &capabilities["effort"];
    let takes = |level: &Level| effort[level.as_str()]["supported"] == true;
    Facts {
        levels: effort
            .is_object()
            .then(|| Level::ALL.into_iter().filter(takes).collect()),
        window: tokens(&model["max_input_tokens"]),
        max_output: tokens(&model["max_tokens"]),
        images: capabilities["image_input"]["supported"].as_bool(),
        thinking: match (thinks("adaptive"), thinks("enabled")) {
            (Some(true), _) => Some(Thinking::Effort),
            (_, Some(true)) => Some(Thinking::Budget),
            (adaptive, _) => adaptive.map(|_| Thinking::Never),
        },
        ..Facts::default()
    }
}

/// Reads a `/models` list, with the fields that OpenRouter, vLLM, LM Studio and llama-server add to
/// it.
fn from_list(list: &Value, id: &str) -> Facts {
    // A server with one model answers to any name.
    let only = list["data"]
        .get(0)
        .filter(|_| list["data"].get(1).is_none());
    let Some(model) = entries(&list["data"])
        .find(|model| model["id"] == id)
        .or(only)
    else {
        return Facts::default();
    };
    let per_million = |name: &str| {
        let per_token: f64 = model["pricing"][name].as_str()?.parse().ok()?;
        (per_token >= 0.0).then_some(per_token * 1e6)
    };
    Facts {
        window: ["loaded_context_length", "max_model_len", "context_length"]
            .iter()
            .find_map(|key| tokens(&model[key])),
        max_output: tokens(&model["top_provider"]["max_completion_tokens"]),
        tools: includes(&model["supported_parameters"], "tools"),
        thinking: includes(&model["supported_parameters"], "reasoning")
            .and_then(|thinks| thinks.then_some(Thinking::Effort)),
        images: includes(&model["architecture"]["input_modalities"], "image"),
        parameters: model["meta"]["n_params"].as_u64(),
        price: per_million("prompt")
            .zip(per_million("completion"))
            .map(|(input, output)| Price {
                input,
                output,
                cache_read: per_million("input_cache_read"),
                cache_write: per_million("input_cache_write"),
                cache_write_1h: per_million("input_cache_write_1h"),
                searches: None,
            }),
        ..Facts::default()
    }
}

/// Iterates over a JSON array. Any other value has no entries.
pub(super) fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Reads a number of tokens. Zero counts as unknown.
pub(super) fn tokens(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok().filter(|tokens| *tokens > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ollama_is_asked_for_a_window_that_is_useful_and_fits() {
        for (trained, parameters, loaded, expected) in [
            (262_144, "", None, 32_768),
            (262_144, "", Some(4096), 32_768),
            (262_144, "", Some(65_536), 65_536),
            (262_144, "stop \"x\"\nnum_ctx      16384", None, 16_384),
            (8192, "", None, 8192),
        ] {
            let shown =
                json!({"model_info": {"llama.context_length": trained}, "parameters": parameters});
            assert_eq!(
                from_ollama(&shown, loaded).window,
                Some(expected),
                "{shown}"
            );
        }
    }

    #[test]
    fn a_gateways_list_gives_the_window_the_price_and_the_tools() {
        let pricing = json!({"prompt": "0.5", "completion": "2"});
        let model = json!({
            "id": "a/b",
            "context_length": 9000,
            "pricing": pricing,
            "supported_parameters": ["seed"],
        });
        let facts = from_list(
            &json!({"data": [{"id": "other", "context_length": 1}, model]}),
            "a/b",
        );
        assert_eq!((facts.window, facts.tools), (Some(9000), Some(false)));
        assert_eq!(
            facts.price,
            Some(Price {
                input: 5e5,
                output: 2e6,
                ..Price::default()
            })
        );
    }
}
