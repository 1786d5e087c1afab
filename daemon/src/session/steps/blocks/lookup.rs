//! Copies one value of a settings file into a new text file.
//!
//! A model that is asked for such a file's text copies the lines around the value, or makes it up.
//! So it is asked for the value alone, and its answer counts only if the settings have it.

use std::sync::LazyLock;

use agentd_llm::LlmError;
use regex::Regex;
use serde_json::json;

use super::asker::Asker;
use super::plan::Target;
use crate::context::analysis::wording::{extension, is_in};
use crate::context::analysis::{Source, Wording};

const SETTINGS_EXTENSIONS: &str = "cfg conf ini json properties toml yaml yml";
/// A request with one of these words wants more than a bare value.
const PROSE_WORDS: &str = "about all describe describing description each every explain explaining \
    explanation line lines list note sentence summarise summarize summary";

/// Returns the target's text, or `None` if the request is no such look-up or the answer is made up.
pub(super) async fn value(
    target: &Target,
    request: &Wording,
    sources: &[Source],
    references: &str,
    asker: &mut Asker<'_>,
) -> Result<Option<String>, LlmError> {
    if !target.text.is_empty() || extension(&target.path) != "txt" || request.has_any(PROSE_WORDS) {
        return Ok(None);
    }
    let is_settings = |source: &&Source| is_in(SETTINGS_EXTENSIONS, extension(&source.path));
    let all = sources.iter().filter(is_settings);
    let mut named: Vec<_> = all.flat_map(|source| pairs(&source.text)).collect();
    named.retain(|(key, _)| request.mentions(key));
    if named.is_empty() || named.iter().any(|(key, _)| *key != named[0].0) {
        return Ok(None);
    }

    let prompt = format!(
        "{references}{}\n\nAnswer in JSON, with the key that is asked for and its value.",
        request.text
    );
    let schema = json!({
        "type": "object",
        "properties": {"key": {"type": "string"}, "value": {"type": "string"}},
        "required": ["key", "value"],
        "additionalProperties": false,
    });
    let answer = asker.ask_for_json(prompt, &schema).await?;
    let answer = answer["value"].as_str().unwrap_or_default();
    let values = || named.iter().map(|(_, value)| *value);
    let exact = values().find(|value| *value == answer);
    let found = exact.or_else(|| values().find(|value| value.eq_ignore_ascii_case(answer)));
    Ok(found.map(|value| format!("{value}\n")))
}

/// The plain values of a settings file, each with the last word of its key.
fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        let key = r#"([A-Za-z0-9]+)["']?[ \t]*[:=][ \t]*"#;
        let value = r#"(?:"([^"\n]+)"|'([^'\n]+)'|([^\s{\[,#"'][^\n,#}]*))"#;
        Regex::new(&format!("{key}{value}")).expect("the pattern is valid")
    });
    PAIR.captures_iter(text).filter_map(|found| {
        let mut parts = found.iter().skip(1).flatten().map(|part| part.as_str());
        Some((parts.next()?, parts.next()?.trim_end()))
    })
}
