//! Tells which models were trained to edit files with patches.

use crate::Model;

impl Model {
    /// Whether the model is one of OpenAI's from GPT-5 on, or of their Codex family.
    pub fn writes_patches(&self) -> bool {
        is_trained_on_patches(&self.id)
    }
}

/// A gateway or a deployment may put words of its own before the model's name.
fn is_trained_on_patches(id: &str) -> bool {
    let id = id.to_ascii_lowercase();
    let generation = id.split_once("gpt-").and_then(|(_, rest)| {
        let digits = rest.split(|it: char| !it.is_ascii_digit()).next()?;
        digits.parse::<u32>().ok()
    });
    // Azure spells GPT-3.5 as `gpt-35`.
    id.contains("codex") || generation.is_some_and(|number| (5..35).contains(&number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_known_by_its_family() {
        for id in ["gpt-5", "openai/gpt-5.2-mini", "codex-mini-latest", "GPT-6"] {
            assert!(is_trained_on_patches(id), "{id}");
        }
        for id in ["gpt-4o", "gpt-35-turbo", "gpt-oss:20b", "claude-opus-5"] {
            assert!(!is_trained_on_patches(id), "{id}");
        }
    }
}
