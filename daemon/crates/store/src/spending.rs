//! The `spending` table, which has a row for each model call. Budgets and statistics are its sums.

use std::cmp::Reverse;
use std::path::Path;

use agentd_core::{Entry, State};
use agentd_protocol::Time;
use agentd_protocol::id::SessionId;
use agentd_protocol::message::Usage;
use agentd_protocol::usage::{Grouping, Spending, TOKENS_PER_DOLLAR};
use sqlx::sqlite::SqliteRow;
use sqlx::{QueryBuilder, Row, Sqlite, SqlitePool};

use super::{Statement, StoreError};

/// Costs are stored as whole billionths of a dollar, so that sums are exact.
const NANO_USD_PER_USD: f64 = 1e9;
/// What a call counts as if its server reports no tokens, so that such a server is bounded too.
const TOKENS_OF_UNREPORTED_CALL: i64 = 20_000;

/// The part of the store that [`Store::spending`](super::Store::spending) returns.
///
/// A sum's `usage` has no cost if any of its calls had no price. So each sum comes with a second
/// figure: the dollars of those calls that did have one.
pub struct SpendingTable<'a>(pub(super) &'a SqlitePool);

/// Whose calls to sum.
#[derive(Clone, Copy)]
pub enum Payer<'a> {
    Everyone,
    /// A session and its descendants.
    Tree(&'a SessionId),
    Run(&'a str),
}

/// One model call.
pub struct Spent<'a> {
    pub folder: &'a Path,
    pub model: &'a str,
    pub is_local: bool,
    pub usage: Usage,
}

/// What some calls count against limits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge {
    pub calls: u64,
    /// The cost of the calls that had a price.
    pub dollars: f64,
    /// The tokens of the other calls. Ten tokens that were read from a cache count as one.
    pub unpriced_tokens: u64,
}

impl Charge {
    /// The dollars of a run's or a schedule's budget that these calls have used up.
    pub fn of_budget(&self) -> f64 {
        self.dollars + self.unpriced_tokens as f64 / TOKENS_PER_DOLLAR
    }
}

impl SpendingTable<'_> {
    /// What a payer's calls since a time count against its limits.
    pub async fn charge(&self, payer: Payer<'_>, since: Time) -> Result<Charge, StoreError> {
        let mut query = QueryBuilder::<Sqlite>::new(
            "SELECT count(*), coalesce(sum(nano_usd), 0), coalesce(sum(CASE
             WHEN is_local OR nano_usd > 0 THEN 0
             WHEN input + output = 0 THEN ",
        );
        query.push_bind(TOKENS_OF_UNREPORTED_CALL).push(
            " WHEN nano_usd IS NULL THEN max(input - cache_read, 0) + cache_read / 10 + output
             ELSE 0 END), 0) FROM spending",
        );
        push_filter(&mut query, payer, since);
        let (calls, nano_usd, unpriced_tokens): (u64, u64, u64) =
            query.build_query_as().fetch_one(self.0).await?;
        Ok(Charge {
            calls,
            dollars: nano_usd as f64 / NANO_USD_PER_USD,
            unpriced_tokens,
        })
    }

    /// What a payer has used since a time.
    pub async fn total(&self, payer: Payer<'_>, since: Time) -> Result<(Usage, f64), StoreError> {
        // Grouping by a constant gives one group, or none if there were no calls.
        let group = self.sums("''", payer, since).await?.pop();
        Ok(group
            .map(|(sum, dollars)| (sum.usage, dollars))
            .unwrap_or_default())
    }

    /// The latest days first, and in any other grouping the most tokens first.
    pub async fn grouped(
        &self,
        by: Grouping,
        payer: Payer<'_>,
        since: Time,
    ) -> Result<Vec<Spending>, StoreError> {
        let group = match by {
            Grouping::Model => "model",
            Grouping::Project => "folder",
            _ => "date(at / 1000, 'unixepoch', 'localtime')",
        };
        let sums = self.sums(group, payer, since).await?;
        let mut groups: Vec<_> = sums.into_iter().map(|(sum, _)| sum).collect();
        if by != Grouping::Day {
            groups.sort_by_key(|sum| Reverse(sum.usage.input_tokens + sum.usage.output_tokens));
        }
        Ok(groups)
    }

    /// What each model has ever used.
    pub async fn by_model(&self) -> Result<Vec<(Spending, f64)>, StoreError> {
        self.sums("model", Payer::Everyone, Time::from_unix_millis(0))
            .await
    }

    /// The last midnight in the daemon's time zone, as the grouping by day has it.
    pub async fn start_of_day(&self) -> Result<Time, StoreError> {
        let sql = "SELECT unixepoch('now', 'localtime', 'start of day', 'utc')";
        let seconds: i64 = sqlx::query_scalar(sql).fetch_one(self.0).await?;
        Ok(Time::from_unix_millis(1000 * seconds))
    }

    /// One sum for each value of the SQL expression `group`.
    async fn sums(
        &self,
        group: &'static str,
        payer: Payer<'_>,
        since: Time,
    ) -> Result<Vec<(Spending, f64)>, StoreError> {
        let mut query = QueryBuilder::<Sqlite>::new("SELECT ");
        query.push(group).push(
            " AS name, count(*) AS calls, sum(input) AS input, sum(output) AS output,
             sum(cache_read) AS cache_read, sum(cache_write) AS cache_write,
             sum(is_local * (input + output)) AS local_tokens,
             coalesce(sum(nano_usd), 0) AS nano_usd, count(*) = count(nano_usd) AS all_priced,
               max(model LIKE 'agent:%' AND input + output = 0) AS unreported
             FROM spending",
        );
        push_filter(&mut query, payer, since);
        query.push(" GROUP BY name ORDER BY name DESC");
        let rows = query.build().fetch_all(self.0).await?;
        Ok(rows.iter().map(read_sum).collect::<Result<_, _>>()?)
    }
}

impl Statement {
    /// Records a session's call whose reply was of no use, so that no event holds it.
    pub fn spend(id: &SessionId, state: &State, spent: &Spent<'_>) -> Self {
        insert(
            Time::now(),
            id.as_str(),
            state.profile.run.as_deref(),
            spent,
        )
    }

    /// Records a call that belongs to no session, such as one for embeddings.
    pub fn spend_without_session(spent: &Spent<'_>) -> Self {
        insert(Time::now(), "", None, spent)
    }
}

/// Keeps the rows of a payer's calls since a time.
fn push_filter(query: &mut QueryBuilder<Sqlite>, payer: Payer<'_>, since: Time) {
    query.push(" WHERE at >= ").push_bind(since.unix_millis());
    match payer {
        Payer::Everyone => {}
        Payer::Run(run) => {
            query.push(" AND run_id = ").push_bind(run);
        }
        Payer::Tree(root) => {
            query.push(" AND session_id IN (WITH RECURSIVE tree (id) AS (SELECT ");
            query.push_bind(root.as_str());
            query.push(
                " UNION SELECT s.id FROM sessions s JOIN tree ON s.parent_id = tree.id)
                     SELECT id FROM tree)",
            );
        }
    }
}

/// The row for the model call that an entry records, if it records one.
pub(super) fn row(id: &SessionId, state: &State, entry: &Entry) -> Option<Statement> {
    let (model, usage) = entry.spent()?;
    let folder = state.listed_under();
    let spent = Spent {
        folder: &folder,
        model,
        is_local: entry.detail.local,
        usage,
    };
    Some(insert(
        entry.at,
        id.as_str(),
        state.profile.run.as_deref(),
        &spent,
    ))
}

fn insert(at: Time, session: &str, run: Option<&str>, spent: &Spent) -> Statement {
    let usage = spent.usage;
    let nano_usd = usage
        .cost
        .map(|dollars| (dollars * NANO_USD_PER_USD).round() as i64);
    Statement::new("INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
        .bind(at.unix_millis())
        .bind(session)
        .bind(run)
        .bind(&*spent.folder.to_string_lossy())
        .bind(spent.model)
        .bind(spent.is_local)
        .bind(usage.input_tokens)
        .bind(usage.output_tokens)
        .bind(usage.cache_read_tokens)
        .bind(usage.cache_write_tokens)
        .bind(nano_usd)
}

fn read_sum(row: &SqliteRow) -> sqlx::Result<(Spending, f64)> {
    let number = |column: &str| row.try_get::<u64, _>(column);
    let dollars = number("nano_usd")? as f64 / NANO_USD_PER_USD;
    let all_priced: bool = row.try_get("all_priced")?;
    let usage = Usage::new(number("input")?, number("output")?)
        .cache_read_tokens(number("cache_read")?)
        .cache_write_tokens(number("cache_write")?)
        .unreported(row.try_get::<bool, _>("unreported")?)
        .cost(all_priced.then_some(dollars));
    let name: String = row.try_get("name")?;
    Ok((
        Spending::new(name, number("calls")?, usage, number("local_tokens")?)
            .known_cost(if all_priced { 0.0 } else { dollars }),
        dollars,
    ))
}
