//! `route/explain`, which says which model a prompt would go to, and `usage/stats`, which adds up
//! what the calls of models have cost.

use agentd_core::ApiError;
use agentd_protocol::message::Usage;
use agentd_protocol::phase::RouteExplain;
use agentd_protocol::usage::{Spending, Stats, UsageStats};
use agentd_store::Payer;

use super::Router;
use crate::session::{RouteExplainer, Sessions};

pub(crate) fn register(router: &mut Router, explainer: &RouteExplainer, sessions: &Sessions) {
    router.method(explainer, |explainer, params: RouteExplain| async move {
        explainer.explain(params).await
    });
    router.method(sessions, stats);
}

async fn stats(sessions: Sessions, params: UsageStats) -> Result<Stats, ApiError> {
    let since = params.since.unwrap_or_default();
    let payer = match &params.session_id {
        Some(id) => {
            // An unknown session is an error, and not one that has spent nothing.
            sessions.summary(id).await?;
            Payer::Tree(id)
        }
        None => Payer::Everyone,
    };
    let spending = sessions.store().spending();
    let groups = spending.grouped(params.by, payer, since).await?;

    let mut total = Spending::new("total", 0_u64, Usage::default(), 0_u64);
    for group in &groups {
        total.calls += group.calls;
        total.usage += group.usage;
        total.local_tokens += group.local_tokens;
    }
    if total.usage.cost.is_none() {
        let known = |group: &Spending| group.usage.cost.unwrap_or(group.known_cost);
        total.known_cost = groups.iter().map(known).sum();
    }
    Ok(Stats::new(groups, total))
}
