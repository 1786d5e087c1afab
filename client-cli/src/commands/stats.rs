//! `agentctl stats`: prints a table of model usage and cost.

use agentd_protocol::Time;
use agentd_protocol::usage::{Grouping, Stats, UsageStats};
use anyhow::Result;

use crate::choices::one_of;
use crate::ctl::Ctl;
use crate::output::{Table, human};

const MILLIS_PER_DAY: i64 = 86_400_000;

/// Show the tokens and the money spent, the local share and the cache hit rate
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Group the usage into rows by this
    #[arg(long, default_value = "day", value_parser = one_of::<Grouping>(Grouping::NAMES))]
    by: Grouping,
    /// Count this many days back
    #[arg(long, default_value_t = 30)]
    days: u16,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let period = MILLIS_PER_DAY * i64::from(args.days);
    let since = Time::from_unix_millis(Time::now().unix_millis() - period);
    let params = UsageStats::new().by(args.by).since(since);
    let if_empty = "No model has been called in that time.";
    ctl.print(&params, |stats| print_stats(stats, args.by, if_empty))
        .await
}

pub(super) fn print_stats(stats: &Stats, grouping: Grouping, if_empty: &str) {
    let mut rows: Vec<_> = stats.groups.iter().collect();
    if rows.len() > 1 {
        rows.push(&stats.total);
    }

    let mut table = Table::new([
        grouping.as_str(),
        "calls",
        "in",
        "out",
        "cached",
        "local",
        "cost",
    ]);
    for row in rows {
        let usage = row.usage;
        let cost = usage.cost.map_or("unknown".to_owned(), human::dollars);
        let tokens = |count| match count {
            0 if usage.unreported => "unknown".to_owned(),
            _ if usage.unreported => format!("{}+", human::amount(count)),
            _ => human::amount(count),
        };
        table.row([
            row.name.as_str().into(),
            row.calls.to_string().into(),
            tokens(usage.input_tokens).into(),
            tokens(usage.output_tokens).into(),
            percent(usage.cache_read_tokens, usage.input_tokens).into(),
            percent(row.local_tokens, usage.input_tokens + usage.output_tokens).into(),
            cost.into(),
        ]);
    }
    table.print_or(if_empty);
}

fn percent(part: u64, whole: u64) -> String {
    format!("{}%", 100 * part / whole.max(1))
}
