//! Asks the model the questions of one step, and sums up what they have used.

use std::sync::Arc;

use agentd_core::{Message, Reply};
use agentd_llm::{Llm, LlmError, Model, Request, Sampling};
use agentd_protocol::message::StopReason;
use agentd_text::json_in;
use serde_json::Value;

use super::super::spending::stream_counted;
use crate::tools::Scope;

/// The tokens that an answer in JSON may have.
const ANSWER_TOKENS: u32 = 400;

pub(super) struct Asker<'a> {
    pub(super) llm: &'a Llm,
    pub(super) scope: &'a Scope,
    pub(super) model: &'a Model,
    pub(super) system: &'a str,
    /// The step's reply, which has the usage and the warnings so far.
    pub(super) reply: Reply,
}

impl Asker<'_> {
    /// Returns the reply's text, or `None` if it ran into the limit of `tokens`.
    pub(super) async fn ask(
        &mut self,
        prompt: String,
        sampling: Sampling<'_>,
        tokens: u32,
        output_schema: Option<&Value>,
    ) -> Result<Option<String>, LlmError> {
        let prompt = self.scope.secrets().redact(&prompt).into_owned();
        let messages = [Arc::new(Message::user(prompt))];
        let request = Request {
            system: self.system,
            messages: &messages,
            max_output: Some(tokens),
            output_schema,
            ..Request::default()
        };
        let model = self.model.sampled(sampling);
        let reply = stream_counted(self.llm, self.scope, &model, request, &mut |_, _| {}).await?;
        self.reply.usage += reply.usage;
        self.reply.warnings.extend(reply.warnings);
        Ok((reply.stop != StopReason::Length).then_some(reply.text))
    }

    /// Returns the model's likeliest answer, or null if that is no JSON.
    pub(super) async fn ask_for_json(
        &mut self,
        prompt: String,
        schema: &Value,
    ) -> Result<Value, LlmError> {
        let sampling = Sampling {
            temperature: 0.0,
            seed: 0,
            stop: None,
        };
        let asking = self.ask(prompt, sampling, ANSWER_TOKENS, Some(schema));
        let answer = asking.await?.and_then(|text| json_in(&text));
        Ok(answer.unwrap_or_default())
    }
}
