//! Tells a provider's outage, which a turn waits out, from a fault of the request, which waiting
//! cannot fix.

use std::sync::Arc;

use agentd_core::{Message, State, outage};
use agentd_llm::{Llm, LlmError, Model, Request, Retry};
use agentd_protocol::Time;
use agentd_protocol::outage::{Outage, OutageCause};
use agentd_protocol::turn::TurnPaused;

use super::call_model::MAX_BACKOFF;
use super::spending::record_spending;
use crate::tools::Scope;

/// The most tokens in the reply to a test request.
const MAX_TEST_TOKENS: u32 = 16;

/// A model call that has failed.
pub(super) struct FailedCall<'a> {
    pub(super) llm: &'a Llm,
    pub(super) scope: &'a Scope,
    pub(super) model: &'a Model,
    pub(super) error: &'a LlmError,
}

impl FailedCall<'_> {
    /// Whether the failure is an outage that this turn waits out.
    pub(super) fn is_outage(&self) -> bool {
        let server = self.llm.server(self.model);
        self.error.outage().is_some_and(|cause| {
            let waits = |state: &State| outage::waits_for_provider(state, cause, server);
            self.scope.journal.read(waits)
        })
    }

    /// The provider's rule for a retry, cut short where the turn is to pause instead.
    pub(super) fn retry(&self, failures: u32) -> Retry {
        match self.llm.retry_after(self.model, self.error, failures) {
            Retry::After(delay) if delay <= MAX_BACKOFF && self.is_outage() => {
                let retries = |state: &State| outage::retries_without_pause(state, failures, delay);
                if self.scope.journal.read(retries) {
                    Retry::After(delay)
                } else {
                    Retry::Never
                }
            }
            retry => retry,
        }
    }

    /// Whether the provider answers another request. That is tried only after a long outage, and
    /// only for an error that one request alone can provoke.
    pub(super) async fn others_succeed(&self) -> bool {
        let is_in_doubt = |state: &State| outage::is_in_doubt(state, Time::now());
        if !self.error.may_be_provoked() || !self.scope.journal.read(is_in_doubt) {
            return false;
        }
        let messages = [Arc::new(Message::user("Say OK.".to_owned()))];
        let request = Request {
            system: "This is a test of the connection.",
            messages: &messages,
            max_output: Some(MAX_TEST_TOKENS),
            ..Request::default()
        };
        match self.llm.stream(self.model, &request, &mut |_, _| {}).await {
            Ok(reply) => {
                record_spending(self.scope, self.model, reply.usage);
                true
            }
            Err(error) => error.outage().is_none(),
        }
    }

    /// The pause with which the turn waits for the provider.
    pub(super) fn pause(&self) -> TurnPaused {
        let cause = self.error.outage().unwrap_or(OutageCause::Provider);
        let found = Outage::new(cause, self.error.to_string());
        let requested = self.error.requested_wait();
        let pause = |state: &State| outage::pause(state, found, requested, Time::now());
        self.scope.journal.read(pause)
    }
}
