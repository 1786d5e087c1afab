//! What was spent, over all sessions.

use crate::Time;
use crate::message::Usage;

/// How many tokens of a model whose price is unknown count as one US dollar against the budget of a
/// run or a schedule. It is no estimate of any price, and never shows as a cost.
pub const TOKENS_PER_DOLLAR: f64 = 200_000.0;

method! {
    /// Sums the usage of model calls. The calls of deleted sessions still count.
    "usage/stats" => pub struct UsageStats {} optional {
        #[serde(deserialize_with = "crate::declare::known")]
        by: Grouping,
        since: Option<Time>,
        /// Count only the calls of this session and its subagents.
        session_id: Option<crate::id::SessionId>,
    } -> Stats;
}

wire! {
    /// The usage of each group, and the total.
    pub struct Stats {
        groups: Vec<Spending>,
        total: Spending,
    }

    /// The usage of one group of model calls.
    pub struct Spending {
        /// A day in the daemon's time zone, a model, or a project's folder.
        name: String,
        calls: u64,
        usage: Usage,
        /// The input and output tokens of models on this machine.
        local_tokens: u64,
    } optional {
        /// What the calls with a known price cost, in US dollars. Set only if `usage` has no cost,
        /// because the price of another call is unknown.
        known_cost: f64,
    }
}

wire_enum! {
    /// What `usage/stats` groups the calls by.
    #[derive(Default)]
    pub enum Grouping {
        #[default]
        Day = "day",
        Model = "model",
        Project = "project",
    }
}
