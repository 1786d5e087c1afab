//! Formats schedules and their firings for people.

use agentd_protocol::Time;
use agentd_protocol::schedule::{
    Firing, FiringOutcome, Schedule, ScheduleStatus, Schedules, WorkStatus,
};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::output::{Table, human};

pub(super) fn print_table(list: &Schedules) {
    let mut table = Table::new(["schedule", "when", "next", "last", "folder", "work"]);
    for schedule in &list.schedules {
        let next = match schedule.next_at {
            Some(time) => local_time(schedule, time),
            None => schedule.status.to_string(),
        };
        let last = match schedule.firings.first() {
            Some(firing) if firing.outcome != FiringOutcome::Started => firing.outcome.as_str(),
            _ => schedule.latest_status.map_or("-", WorkStatus::as_str),
        };
        table.row([
            label(schedule).into(),
            schedule.cron.as_deref().unwrap_or("once").into(),
            next.into(),
            last.into(),
            human::path(&schedule.cwd).into(),
            work(schedule).into(),
        ]);
    }
    table.print_or("No schedules. `agentctl schedule add` makes one.");
}

/// Prints one sentence that says when the schedule fires next, or why it will not.
pub(super) fn print_status(schedule: &Schedule) {
    let label = label(schedule);
    if let Some(next) = schedule.next_at {
        say!(
            "Schedule {label} fires next at {}.",
            local_time(schedule, next)
        );
    } else if let Some(reason) = &schedule.reason {
        say!("Schedule {label} is {}: {reason}.", schedule.status);
    } else if schedule.status == ScheduleStatus::Done {
        say!("Schedule {label} will not fire again.");
    } else {
        say!("Schedule {label} is {}.", schedule.status);
    }
}

/// States the budgets of a schedule that has just been added.
pub(super) fn note_budgets(schedule: &Schedule) {
    if let Some(dollars) = schedule.max_cost {
        let budget = human::budget(dollars);
        note!("A firing pauses once it has spent {budget}; --max-cost sets that.");
    }
    if let Some(dollars) = schedule.total_cost {
        let budget = human::budget(dollars);
        note!("The schedule pauses once all have spent {budget}; --total-cost sets that.");
    }
}

pub(super) fn print_details(schedule: &Schedule) {
    let when = schedule.cron.as_deref().unwrap_or("once");
    let mode = schedule
        .options
        .permission_mode
        .map_or("not set", |mode| mode.as_str());

    print_status(schedule);
    say!("When:   {when} in {}", schedule.time_zone);
    say!("Folder: {}", human::path(&schedule.cwd));
    say!("Mode:   {mode}");
    say!("Spent:  {}", spending(schedule));
    say!("Work:   {}\n", work(schedule));
    print_firings(schedule);
}

fn print_firings(schedule: &Schedule) {
    let latest_number = schedule.latest.as_ref().map(|latest| latest.number);
    let mut table = Table::new(["fired", "outcome", "result"]);
    for firing in &schedule.firings {
        // The daemon reports how the work stands only for the latest firing that started any.
        let outcome = match schedule.latest_status {
            Some(status) if latest_number == Some(firing.number) => status.as_str(),
            _ => firing.outcome.as_str(),
        };
        table.row([
            local_time(schedule, firing.at).into(),
            outcome.into(),
            firing_result(firing).into(),
        ]);
    }
    table.print_or("It has not fired yet.");
}

/// Returns the session or the run that a firing started, or else why it started nothing.
pub(super) fn firing_result(firing: &Firing) -> String {
    if let Some(session) = &firing.session_id {
        format!("session {}", human::id(session.as_str()))
    } else if let Some(run) = &firing.run_id {
        format!("run {}", human::id(run.as_str()))
    } else {
        firing.reason.clone().unwrap_or_default()
    }
}

/// Returns what the schedule has spent, with its budgets.
fn spending(schedule: &Schedule) -> String {
    let mut text = human::dollars(schedule.spent);
    if schedule.unpriced_tokens > 0 {
        let tokens = human::amount(schedule.unpriced_tokens);
        text += &format!(" and {tokens} tokens");
    }
    if let Some(budget) = schedule.total_cost {
        let budget = match schedule.unpriced_tokens {
            0 => human::dollars(budget),
            _ => human::budget(budget),
        };
        text += &format!(" of {budget}");
    }
    if let Some(budget) = schedule.max_cost {
        text += &format!("; each firing may spend {}", human::dollars(budget));
    }
    text
}

/// Returns the schedule's prompt, or its workflow with the inputs.
fn work(schedule: &Schedule) -> String {
    let Some(workflow) = &schedule.workflow else {
        return schedule.prompt.clone().unwrap_or_default();
    };
    let mut text = format!("workflow {workflow}");
    for (name, value) in &schedule.inputs {
        text += &format!(" {name}={value}");
    }
    text
}

/// Returns what names the schedule on the command line: its name, or else the start of its id.
fn label(schedule: &Schedule) -> &str {
    schedule
        .name
        .as_deref()
        .unwrap_or(human::id(schedule.schedule_id.as_str()))
}

/// Formats a time in the schedule's time zone.
fn local_time(schedule: &Schedule, time: Time) -> String {
    let Ok(timestamp) = Timestamp::from_millisecond(time.unix_millis()) else {
        return time.to_string();
    };
    let zone = TimeZone::get(&schedule.time_zone).unwrap_or(TimeZone::UTC);
    timestamp
        .to_zoned_datetime(zone)
        .strftime("%a %Y-%m-%d %H:%M %Z")
        .to_string()
}
