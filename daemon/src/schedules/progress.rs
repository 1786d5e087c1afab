//! Reads the status and the cost of the work that a schedule has started.
//!
//! A stored schedule's `spent` covers all its work except the latest, whose cost may still grow.
//! The functions here add that cost from the store.

use agentd_config::turns::BudgetSettings;
use agentd_core::ApiError;
use agentd_protocol::Time;
use agentd_protocol::id::{RunId, SessionId};
use agentd_protocol::run::{Run, RunStatus};
use agentd_protocol::schedule::{Schedule, WorkStatus};
use agentd_protocol::session::SessionStatus;
use agentd_store::{Charge, Payer, Store};
use agentd_text::head;

use super::label;

/// The session or the run that a firing started.
#[derive(Clone, Copy)]
pub(super) enum Work<'a> {
    Session(&'a SessionId),
    Run(&'a RunId),
}

/// How much the next firing of a schedule may spend.
pub(super) enum Allowance {
    Unlimited,
    Dollars(f64),
    /// The schedule has spent its whole budget.
    Exhausted {
        reason: String,
    },
}

impl<'a> Work<'a> {
    /// Returns the work that `schedule` started last.
    pub(super) fn latest(schedule: &'a Schedule) -> Option<Self> {
        let firing = schedule.latest.as_ref()?;
        match &firing.session_id {
            Some(id) => Some(Self::Session(id)),
            None => firing.run_id.as_ref().map(Self::Run),
        }
    }

    /// Returns what the work has used so far, including its subagents.
    pub(super) async fn spent(self, store: &Store) -> Result<Charge, ApiError> {
        let payer = match self {
            Self::Session(id) => Payer::Tree(id),
            Self::Run(id) => Payer::Run(id.as_str()),
        };
        Ok(store.spending().charge(payer, Time::default()).await?)
    }

    /// Returns `None` if the work does not exist, or is a session that has had no prompt yet.
    pub(super) async fn status(self, store: &Store) -> Result<Option<WorkStatus>, ApiError> {
        // `WorkStatus` shares its names with the statuses of sessions, turns and runs.
        let name = match self {
            Self::Session(id) => {
                let session = store.sessions().by_prefix(id.as_str()).await?.pop();
                session.and_then(|session| match session.status {
                    SessionStatus::Idle => session.last_turn.map(|status| status.as_str()),
                    status => Some(status.as_str()),
                })
            }
            Self::Run(id) => load_run(store, id).await?.map(|run| match run.status {
                RunStatus::Running if run.waiting > 0 => WorkStatus::Waiting.as_str(),
                RunStatus::Cancelling => WorkStatus::Running.as_str(),
                status => status.as_str(),
            }),
        };
        Ok(name.and_then(|name| name.parse().ok()))
    }

    /// Whether the work has not ended. Work that is paused or waiting has not ended.
    pub(super) async fn is_in_progress(self, store: &Store) -> Result<bool, ApiError> {
        match self {
            Self::Session(id) => Ok(store.sessions().tree_has_work(id).await?),
            Self::Run(id) => {
                let run = load_run(store, id).await?;
                Ok(run.is_some_and(|run| !run.status.has_ended()))
            }
        }
    }
}

impl Allowance {
    /// Returns the limit in dollars, if there is a limit. An exhausted budget is an error.
    pub(super) fn into_limit(self) -> Result<Option<f64>, ApiError> {
        match self {
            Self::Unlimited => Ok(None),
            Self::Dollars(dollars) => Ok(Some(dollars)),
            Self::Exhausted { reason } => Err(ApiError::conflict(reason)),
        }
    }
}

/// Returns a stored schedule as clients see it, with its total cost and its latest work's status.
pub(super) async fn with_progress(store: &Store, schedule: Schedule) -> Result<Schedule, ApiError> {
    let status = match Work::latest(&schedule) {
        Some(work) => work.status(store).await?,
        None => None,
    };
    let spent = total_spent(store, &schedule).await?;
    Ok(schedule
        .spent(spent.dollars)
        .unpriced_tokens(spent.unpriced_tokens)
        .latest_status(status))
}

/// Returns what all the work of a stored schedule has used.
pub(super) async fn total_spent(store: &Store, schedule: &Schedule) -> Result<Charge, ApiError> {
    let mut spent = match Work::latest(schedule) {
        Some(work) => work.spent(store).await?,
        None => Charge::default(),
    };
    spent.dollars += schedule.spent;
    spent.unpriced_tokens += schedule.unpriced_tokens;
    Ok(spent)
}

/// Gives a schedule the budgets that it lacks: a new schedule, or one that agentd 0.1 stored. What
/// the latter has spent so far does not count against its new total.
pub(super) async fn fill_in_budgets(
    store: &Store,
    schedule: &mut Schedule,
    settings: &BudgetSettings,
) -> Result<(), ApiError> {
    let of_turn = settings.turn.filter(|_| schedule.prompt.is_some());
    schedule.max_cost = schedule.max_cost.or(of_turn).or(settings.run);
    if schedule.total_cost.is_none()
        && let Some(total) = settings.schedule
    {
        let spent = total_spent(store, schedule).await?.of_budget();
        // The total must leave room for one whole firing.
        schedule.total_cost = Some(spent + total.max(schedule.max_cost.unwrap_or(0.0)));
    }
    Ok(())
}

/// Returns the smaller of the limit for one firing and what is left of the schedule's budget.
pub(super) async fn allowance(store: &Store, schedule: &Schedule) -> Result<Allowance, ApiError> {
    let Some(budget) = schedule.total_cost else {
        return Ok(schedule
            .max_cost
            .map_or(Allowance::Unlimited, Allowance::Dollars));
    };
    let spent = total_spent(store, schedule).await?.of_budget();
    if spent >= budget {
        let reason = format!(
            "it has spent ${spent:.2} of its budget of ${budget:.2}; `agentctl schedule resume {} \
             --total-cost DOLLARS` raises that",
            label(schedule)
        );
        return Ok(Allowance::Exhausted { reason });
    }
    let per_firing = schedule.max_cost.unwrap_or(budget);
    Ok(Allowance::Dollars(per_firing.min(budget - spent)))
}

/// Returns a message for the user if the schedule's latest work has not ended yet.
pub(super) async fn busy_reason(
    store: &Store,
    schedule: &Schedule,
) -> Result<Option<String>, ApiError> {
    let Some(work) = Work::latest(schedule) else {
        return Ok(None);
    };
    if !work.is_in_progress(store).await? {
        return Ok(None);
    }
    let (command, id) = match work {
        Work::Session(id) => ("attach", id.as_str()),
        Work::Run(id) => ("workflow status", id.as_str()),
    };
    Ok(Some(format!(
        "its last work is still under way; see `agentctl {command} {}`",
        head(id, 8)
    )))
}

async fn load_run(store: &Store, id: &RunId) -> Result<Option<Run>, ApiError> {
    let mut runs = store.tasks().runs_by_prefix(id.as_str()).await?;
    Ok(runs.pop().map(|(_, run)| run))
}
