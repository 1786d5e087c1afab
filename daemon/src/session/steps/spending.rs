//! Counts the replies that are not kept against the budgets, since no event records their usage.

use agentd_core::Reply;
use agentd_llm::{Llm, LlmError, Model, Request};
use agentd_protocol::message::{Channel, Usage};
use agentd_store::{Batch, Spent, Statement};

use crate::tools::Scope;

/// Streams a reply, and counts it if it breaks off or is cancelled.
pub(super) async fn stream_counted(
    llm: &Llm,
    scope: &Scope,
    model: &Model,
    request: Request<'_>,
    on_delta: &mut (dyn FnMut(Channel, &str) + Send),
) -> Result<Reply, LlmError> {
    let count = |usage| record_spending(scope, model, usage);
    let request = Request {
        on_dropped: Some(&count),
        ..request
    };
    let result = llm.stream(model, &request, on_delta).await;
    if let Err(error) = &result
        && let Some(usage) = &error.spent
    {
        count(**usage);
    }
    result
}

pub(in crate::session) fn record_spending(scope: &Scope, model: &Model, usage: Usage) {
    let statement = scope.journal.read(|state| {
        let spent = Spent {
            folder: &state.listed_under(),
            model: &model.name,
            is_local: model.local,
            usage,
        };
        Statement::spend(&scope.session_id, state, &spent)
    });
    scope.journal.append(Batch {
        entries: Vec::new(),
        statements: vec![statement],
    });
}
