//! Repeats an exchange without what its server refuses, and remembers what worked.

use agentd_core::Reply;
use agentd_protocol::model::ToolMode;
use agentd_protocol::session::Effort;
use serde_json::Value;

use super::adaptations::Adaptations;
use super::draft::OnDelta;
use super::error::{ErrorKind, LlmError};
use super::exchange::Exchange;
use super::replay::Refused;
use super::{Llm, Model, model_key};

/// How often one request is changed for a server that names a field as the cause of its refusal.
const MAX_ADAPTATIONS: u32 = 8;

impl Llm {
    /// Says so if the model does not get the effort that a session or the settings ask for.
    pub fn effort_warning(&self, model: &Model, effort: Option<Effort>) -> Option<String> {
        let effort = model.asked_effort(effort)?;
        let name = &model.name;
        match self.adaptations(model).level(model, effort) {
            Some(level) if level.stands_for(effort) => None,
            Some(level) => Some(format!(
                "{name} does not take the effort {effort}, so it gets {}.",
                level.as_str()
            )),
            None if effort == Effort::None => None,
            None => Some(format!("{name} takes no effort, so {effort} is ignored.")),
        }
    }

    pub(super) fn adaptations(&self, model: &Model) -> Adaptations {
        let known = self.0.adaptations.lock();
        known.get(&model_key(model)).cloned().unwrap_or_default()
    }

    /// Keeps the adaptations with which an exchange has succeeded, and tells of the new omissions.
    pub(super) fn remember(&self, exchange: &Exchange, before: &Adaptations, reply: &mut Reply) {
        let now = &exchange.adaptations;
        if now == before {
            return;
        }
        let model = exchange.model;
        let name = &model.name;
        let lasting = now.lasting(before);
        for path in now.omitted.iter().filter(|path| !before.omits(path)) {
            reply.warnings.push(if lasting.omits(path) {
                format!("{name} refused the field {path}, so requests leave it out.")
            } else {
                format!("{name} refused a request, which was sent again without the field {path}.")
            });
        }
        self.0.adaptations.lock().insert(model_key(model), lasting);
    }

    /// Runs the exchange, and repeats it without each feature that the server refuses.
    pub(super) async fn run_with_fallbacks(
        &self,
        exchange: &mut Exchange<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, LlmError> {
        let mut adaptations = 0;
        loop {
            let mut error = match exchange.run(on_delta).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // A field that the server names outright is a surer cause than the words of its message.
            let mut adapt = |exchange: &mut Exchange| {
                let has_adapted = adaptations < MAX_ADAPTATIONS && adapt_fields(exchange, &error);
                adaptations += u32::from(has_adapted);
                has_adapted
            };
            let mut has_changed = error.param.is_some() && adapt(exchange);
            if !has_changed {
                has_changed = self.drop_feature(exchange, error.kind);
            }
            if !has_changed && error.param.is_none() {
                has_changed = adapt(exchange);
            }
            if !has_changed {
                return Err(error);
            }
            if let Some((report, spent)) = exchange.request.on_dropped.zip(error.spent.take()) {
                report(*spent);
            }
        }
    }

    /// Leaves out the reasoning, the images or the native tools, if the error is about those.
    fn drop_feature(&self, exchange: &mut Exchange, kind: ErrorKind) -> bool {
        let messages = exchange.request.messages;
        let has_images = || messages.iter().any(|message| !message.images().is_empty());
        match kind {
            ErrorKind::StaleReasoning if !exchange.refused.reasoning => {
                exchange.refused.reasoning = true;
            }
            ErrorKind::NoImages if !exchange.refused.images && has_images() => {
                exchange.refused.images = true;
            }
            ErrorKind::NoTools
                if exchange.tool_mode == ToolMode::Native && !exchange.request.tools.is_empty() =>
            {
                let key = model_key(exchange.model);
                self.0.without_tools.lock().insert(key);
                exchange.tool_mode = ToolMode::Json;
            }
            _ => return false,
        }
        true
    }
}

fn adapt_fields(exchange: &mut Exchange, error: &LlmError) -> bool {
    use ErrorKind::{NoImages, Rejected, StaleReasoning};
    if !matches!(error.kind, Rejected | StaleReasoning | NoImages) {
        return false;
    }
    let sent = exchange.body().unwrap_or_default();
    let sent: Value = serde_json::from_slice(&sent).unwrap_or_default();
    let has_adapted = exchange.adaptations.adapt(error, &sent, exchange.model);
    if has_adapted {
        // Leaving out a part of the history did not help, so that part is sent again.
        exchange.refused = Refused::default();
    }
    has_adapted
}
