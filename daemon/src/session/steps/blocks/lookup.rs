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
use crate::context::analysis::wording::{extension, identifiers, is_in};
use crate::context::analysis::{Source, Wording};

const SETTINGS_EXTENSIONS: &str = "cfg conf ini json properties toml yaml yml";
// A request that only copies a value has no words but these, and those of the settings.
const VERBS: &str = "copy create find get look put read save store write";
const PLAIN_WORDS: &str = "a alone and as called containing entry field file for from in into it \
    its just key named new number of only option please s section service setting string that the \
    then to under up value with";

/// Returns the target's text, or `None` if the request is no such look-up or the answer is made up.
pub(super) async fn value(
    target: &Target,
    request: &Wording,
    sources: &[Source],
    references: &str,
    asker: &mut Asker<'_>,
) -> Result<Option<String>, LlmError> {
    if !target.text.is_empty() || extension(&target.path) != "txt" {
        return Ok(None);
    }
    let is_settings = |source: &&Source| is_in(SETTINGS_EXTENSIONS, extension(&source.path));
    let files = sources.iter().filter(is_settings);
    let lines = files.flat_map(|source| source.text.split_inclusive('\n'));
    let settings: Vec<_> = lines
        .filter(|line| !line.trim_start().starts_with(['#', ';']))
        .collect();
    let mut named: Vec<_> = settings.iter().copied().flat_map(pairs).collect();
    named.retain(|(key, _)| request.mentions(key));
    let names_one_key = !named.is_empty() && named.iter().all(|(key, _)| *key == named[0].0);
    if !names_one_key || !only_copies(request, &settings) {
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

/// Whether the request wants a value as it is. Any unknown word may ask for a sum, another unit or
/// a sentence, and the bare value would then be a wrong result.
fn only_copies(request: &Wording, settings: &[&str]) -> bool {
    let is_known = |word: &String| {
        let mut names = settings.iter().copied().flat_map(identifiers);
        is_in(VERBS, word)
            || is_in(PLAIN_WORDS, word)
            || word.starts_with(char::is_alphabetic)
                && names.any(|name| name.eq_ignore_ascii_case(word))
    };
    let wants_more = |pair: &[String]| pair[0] == "and" && !is_in(VERBS, &pair[1]);
    let words = request.words();
    words.iter().all(is_known) && !words.windows(2).any(wants_more)
}

/// The plain values in a line of settings, each with the last word of its key.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_for_the_bare_value_is_a_look_up() {
        let settings = ["[mail]", "port = 25", "tries = 1", "[hosts]"];
        for (request, expected) in [
            ("Save mail's port from a.ini in b.txt", true),
            (
                "Find the port of the mail service in a.ini, and write only that number to b.txt.",
                true,
            ),
            ("Write twice the port from a.ini to b.txt", false),
            ("Write the port from a.ini + 1 to b.txt", false),
            ("Write the port from a.ini in hex to b.txt", false),
            ("Write the port and the hosts from a.ini to b.txt", false),
            ("Write a note on the port from a.ini to b.txt", false),
        ] {
            let found = only_copies(&Wording::new(request), &settings);
            assert_eq!(found, expected, "{request}");
        }
    }
}
