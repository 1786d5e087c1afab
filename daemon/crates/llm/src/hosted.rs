//! Tells by its name that a model runs at a hosted service, whatever server offers it.

/// How the names of models with closed weights begin. `gpt-oss` and `gpt-j` are open.
const CLOSED_PREFIXES: &str = "claude- gpt-3 gpt-4 gpt-5 gpt-6 gpt-7 gpt-8 gpt-9 gpt-chat chatgpt- \
                               codex- gemini- grok- deepseek-chat deepseek-reasoner \
                               text-embedding-3 text-embedding-ada voyage-";
/// The first words of other such names, and of the short names that gateways give them.
const CLOSED_WORDS: [&str; 6] = ["o1", "o3", "o4", "opus", "sonnet", "haiku"];
/// What gateways put before a model to name the service that they pass it to. Makers of open
/// models are not here, because local servers put those before a name too.
const SERVICES: &str = "anthropic azure azure_ai bedrock cerebras deepinfra fireworks_ai gemini \
                        groq openrouter together_ai vertex_ai xai";

/// Whether a server can only be passing the requests for the model `id` on to a hosted service.
pub(super) fn is_hosted(id: &str) -> bool {
    let id = id.to_ascii_lowercase();
    let name = plain_name(&id);
    // A file of weights is on the server's own disk, whichever model it is named after.
    if name.contains("gguf") {
        return false;
    }
    let names_service = id
        .split_once('/')
        .is_some_and(|(first, _)| SERVICES.split(' ').any(|service| service == first));
    let is_ollamas_cloud = id.ends_with(":cloud") || id.ends_with("-cloud");
    // Amazon's names are like `us.anthropic.claude-…`.
    names_service || is_ollamas_cloud || is_closed(&name) || name.contains("anthropic-claude-")
}

/// Whether a name that [`plain_name`] gave is that of a model whose weights are not published.
pub(super) fn is_closed(name: &str) -> bool {
    let first_word = name.split('-').next().unwrap_or_default();
    CLOSED_WORDS.contains(&first_word)
        || CLOSED_PREFIXES
            .split(' ')
            .any(|start| name.starts_with(start))
}

/// Spells a model's id in one way: gateways put the maker in front, and write `5.6` for `5-6`.
pub(super) fn plain_name(id: &str) -> String {
    let name = id.rsplit('/').next().unwrap_or(id);
    name.to_ascii_lowercase().replace('.', "-")
}

#[cfg(test)]
mod tests {
    #[test]
    fn hosted_models_are_told_from_those_that_people_run() {
        let hosted = "claude-opus-5-6 anthropic/claude-sonnet-5.6 GPT-6.2-sol openai/gpt-4o o3-mini \
                      us.anthropic.claude-sonnet-4-6-v1:0 gemini-2.5-pro grok-4.5 sonnet \
                      gpt-oss:120b-cloud glm-4.6:cloud groq/llama-3.3-70b text-embedding-3-small";
        let open = "coder gpt-oss:20b openai/gpt-oss-120b gpt-j-6b google/gemma-3-27b olmo2 \
                    deepseek-r1:8b Qwen3.5-27B-Claude-4.6-Opus-Distilled claude-distill.gguf \
                    text-embedding-nomic-embed-text-v1.5 cloud-coder:7b";
        for (ids, expected) in [(hosted, true), (open, false)] {
            for id in ids.split(' ') {
                assert_eq!(super::is_hosted(id), expected, "{id}");
            }
        }
    }
}
