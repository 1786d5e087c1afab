//! `agentctl schedule add`: saves a prompt or a workflow that the daemon starts at set times.

use agentd_protocol::Time;
use agentd_protocol::run::OnAsk;
use agentd_protocol::schedule::{Schedule, ScheduleAdd};
use agentd_protocol::workflow::Inputs;
use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};

use super::display;
use crate::commands::task::WorkFlags;
use crate::ctl::{Ctl, env, key};
use crate::exit::usage;
use crate::{input, output};

/// Add a schedule, which works in this folder with this shell's environment
///
/// A schedule fires only while the daemon runs; `agentctl service install` starts the daemon at
/// boot. After downtime, a schedule fires once for all the times that it missed. It skips a time
/// that comes while its previous work is still under way.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("when").required(true))]
#[command(after_help = "\
Examples:
  agentctl schedule add --name triage --cron '30 8 * * MON-FRI' \"sum up yesterday's commits\"
  agentctl schedule add --at 02:00 --mode auto --worktree --max-cost 5 \"update the dependencies\"
  agentctl schedule add --cron @weekly --workflow ticket --input text=\"fix one flaky test\"
  agentctl schedule add --in 2h \"see whether the build has passed\"")]
pub(super) struct Args {
    /// What the agent is to do. Piped text is added to it
    prompt: Vec<String>,
    /// Start this workflow instead of a prompt
    #[arg(long, value_name = "NAME", conflicts_with_all = ["prompt", "worktree", "max_steps"])]
    workflow: Option<String>,
    /// Set an input of the workflow
    #[arg(long, value_name = "NAME=VALUE", value_parser = input::key_value, requires = "workflow")]
    input: Vec<(String, String)>,
    /// Fire at these times: minute, hour, day, month and weekday; or @hourly, @daily, @weekly,
    /// @monthly
    #[arg(long, value_name = "EXPRESSION", group = "when")]
    cron: Option<String>,
    /// Fire once, at a time such as 18:30 or '2031-05-01 09:00'
    #[arg(long, value_name = "TIME", group = "when")]
    at: Option<String>,
    /// Fire once, after a delay such as 90m, 2h or 3d
    #[arg(long = "in", value_name = "TIME", group = "when")]
    delay: Option<String>,
    /// Use this time zone, such as Europe/Paris [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// Give the schedule a name, for use in other commands
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    flags: WorkFlags,
    /// Work in a new git worktree each time, and leave your checkout alone
    #[arg(short, long)]
    worktree: bool,
    /// Fail a turn after this many model calls [default: tasks.max_steps]
    #[arg(long, value_name = "COUNT")]
    max_steps: Option<u32>,
    /// Pause a firing's work when it has spent this many US dollars [default: budget.run]
    #[arg(long, value_name = "DOLLARS", value_parser = input::dollars)]
    max_cost: Option<f64>,
    /// Pause the schedule when all its firings together have spent this many US dollars
    /// [default: budget.schedule]
    #[arg(long, value_name = "DOLLARS", value_parser = input::dollars)]
    total_cost: Option<f64>,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let zone_name = match args.tz {
        Some(name) => name,
        None => system_zone_name()?,
    };
    let Ok(zone) = TimeZone::get(&zone_name) else {
        return Err(usage(format!(
            "the time zone {zone_name:?} is unknown: give one like Europe/Paris"
        )));
    };

    let once_at = match (&args.at, &args.delay) {
        (Some(time), _) => Some(parse_time(time, &zone, Timestamp::now())?),
        (None, Some(delay)) => Some(time_after_delay(delay, &zone)?),
        (None, None) => None,
    };
    let prompt = match args.workflow {
        Some(_) => None,
        None => Some(input::prompt(&args.prompt).await?),
    };
    let inputs: Inputs = args
        .input
        .into_iter()
        .map(|(name, value)| (name, value.into()))
        .collect();
    args.flags.check_single_model()?;
    args.flags.resolve_trust(ctl).await?;

    let params = ScheduleAdd::new(&ctl.cwd)
        .name(args.name)
        .cron(args.cron)
        .at(once_at.map(|time| Time::from_unix_millis(time.as_millisecond())))
        .time_zone(zone.iana_name().map_or(zone_name, str::to_owned))
        .prompt(prompt)
        .workflow(args.workflow)
        .inputs(inputs)
        .with_options(args.flags.options())
        .worktree(args.worktree)
        .max_steps(args.max_steps)
        .max_cost(args.max_cost)
        .total_cost(args.total_cost)
        .env(env())
        .idempotency_key(key());
    let schedule = ctl.call_with_retry(&params).await?;

    if ctl.json {
        output::json(&serde_json::to_value(&schedule)?);
    } else {
        print_added(&schedule);
    }
    Ok(())
}

fn print_added(schedule: &Schedule) {
    display::print_status(schedule);
    display::note_budgets(schedule);

    let options = &schedule.options;
    let may_wait = options.permission_mode.is_none() && options.on_ask == OnAsk::Wait;
    if schedule.prompt.is_some() && may_wait {
        note!(
            "A call that needs approval waits in `agentctl approval list`; --mode and --allow let \
             more through."
        );
    }
}

fn system_zone_name() -> Result<String> {
    let Ok(zone) = TimeZone::try_system() else {
        return Ok("UTC".to_owned());
    };
    match zone.iana_name() {
        Some(name) => Ok(name.to_owned()),
        None => Err(usage(
            "this machine's time zone has no name: give one, as in --tz Europe/Paris",
        )),
    }
}

/// Parses a time with an offset, a date and time in `zone`, or a time of day in `zone`.
fn parse_time(text: &str, zone: &TimeZone, now: Timestamp) -> Result<Timestamp> {
    let time = if let Ok(with_offset) = text.parse::<Timestamp>() {
        Some(with_offset)
    } else if let Ok(local) = text.parse::<civil::DateTime>() {
        zone.to_timestamp(local).ok()
    } else if let Ok(time_of_day) = civil::Time::strptime("%H:%M", text) {
        next_occurrence(time_of_day, zone, now)
    } else {
        None
    };

    time.ok_or_else(|| {
        usage(format!(
            "{text:?} is not a time: give one like 18:30, '2031-05-01 09:00' or 2031-05-01T09:00Z"
        ))
    })
}

/// Returns a time of day today if that is still to come, and otherwise tomorrow.
fn next_occurrence(time_of_day: civil::Time, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
    let today = zone.to_datetime(now).date();
    if let Ok(time) = zone.to_timestamp(today.to_datetime(time_of_day))
        && time > now
    {
        return Some(time);
    }
    let tomorrow = today.tomorrow().ok()?;
    zone.to_timestamp(tomorrow.to_datetime(time_of_day)).ok()
}

/// Adds a delay to the present by the calendar of `zone`, so that `3d` keeps the time of day when
/// the clocks change.
fn time_after_delay(text: &str, zone: &TimeZone) -> Result<Timestamp> {
    let now = Timestamp::now().to_zoned_datetime(zone.clone());
    match text
        .parse::<Span>()
        .and_then(|delay| now.checked_add(delay))
    {
        Ok(later) => Ok(later.timestamp()),
        Err(_) => Err(usage(format!(
            "{text:?} is not a length of time: give one like 90m, 2h or 3d"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_in_the_zone_unless_it_has_an_offset() {
        let zone = TimeZone::get("Europe/Paris").unwrap();
        let now = "2030-03-30T12:00Z".parse().unwrap();
        for (text, expected) in [
            ("18:30", Some("2030-03-30T17:30:00Z")),
            ("9:00", Some("2030-03-31T07:00:00Z")),
            ("2030-07-01 09:00", Some("2030-07-01T07:00:00Z")),
            ("2030-07-01T09:00-04:00", Some("2030-07-01T13:00:00Z")),
            ("2030-10-27 02:30", Some("2030-10-27T00:30:00Z")),
            ("25:00", None),
            ("soon", None),
        ] {
            let parsed = parse_time(text, &zone, now)
                .ok()
                .map(|time| time.to_string());
            assert_eq!(parsed.as_deref(), expected, "{text}");
        }
    }
}
