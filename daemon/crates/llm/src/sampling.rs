//! Sets how a local model samples, for a caller that asks it the same thing several times.

use agentd_config::models::Api;
use serde_json::{Value, json};

use super::model::Model;

/// How one reply is sampled.
#[derive(Clone, Copy)]
pub struct Sampling<'a> {
    pub temperature: f64,
    /// With the same seed, the same request gets the same reply.
    pub seed: u32,
    /// The reply ends before this text.
    pub stop: Option<&'a str>,
}

impl Model {
    /// Returns this model with `sampling`, as far as its API can say that. What the settings' `body`
    /// says still holds.
    #[must_use]
    pub fn sampled(&self, sampling: Sampling<'_>) -> Self {
        let mut fields = vec![
            ("temperature", json!(sampling.temperature)),
            ("seed", json!(sampling.seed)),
        ];
        fields.extend(sampling.stop.map(|stop| ("stop", json!([stop]))));

        let mut model = self.clone();
        let place = match self.provider.api {
            Api::Ollama => {
                // Ollama punishes repetition by default, and most of an edit repeats the old code.
                fields.push(("repeat_penalty", json!(1)));
                let options = model.body.entry("options").or_insert(json!({}));
                Value::as_object_mut(options)
            }
            Api::OpenaiChat => Some(&mut model.body),
            Api::Anthropic | Api::OpenaiResponses => None,
        };
        if let Some(place) = place {
            for (name, value) in fields {
                place.entry(name).or_insert(value);
            }
        }
        model
    }
}
