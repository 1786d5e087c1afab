//! Enforces the limit on model calls, and the budgets of a turn, a session, a run and a day. They
//! are checked before each model call, so the last call may take the sum past a budget.

use agentd_core::{ApiError, Purpose, State};
use agentd_llm::Model;
use agentd_protocol::Time;
use agentd_protocol::turn::{PauseReason, TurnPaused};
use agentd_store::{Payer, StoreError};
use agentd_text::head;

use super::Notifier;
use crate::external_agents::ExternalAgent;
use crate::session::{Session, Sessions, limits, tree};
use crate::tools::Scope;

/// Pauses turns that have reached a limit. Cheap to clone.
#[derive(Clone)]
pub(in crate::session) struct Budgets {
    pub(in crate::session) sessions: Sessions,
    pub(in crate::session) notifier: Notifier,
}

/// One of the budgets that a model call counts against.
struct Budget<'a> {
    /// What has the budget, as messages name it.
    name: &'static str,
    /// `None` when no such budget is set.
    dollars: Option<f64>,
    payer: Payer<'a>,
    period: Period,
    unknown_price: UnknownPrice,
    /// Tells the user how to go on once the budget is spent.
    advice: String,
}

/// The time over which spending is summed.
enum Period {
    Since(Time),
    Today,
    AllTime,
}

/// What a budget does about a model whose price is unknown.
#[derive(PartialEq)]
enum UnknownPrice {
    /// The user asked for an exact sum, which cannot be kept.
    Pause,
    /// The budget is there by default, so it must work with any model.
    CountTokens,
}

/// The run whose budget a session spends.
struct PayingRun {
    id: String,
    max_cost: Option<f64>,
    /// The command that resumes it.
    resume: String,
}

impl Budgets {
    /// Pauses the turn if a limit forbids a call to `model`, and returns whether it did.
    pub(in crate::session) async fn pause_if_spent(
        &self,
        scope: &Scope,
        model: &Model,
    ) -> Result<bool, StoreError> {
        self.pause_before(scope, Some(model)).await
    }

    /// Does the same before a prompt to an external agent, and says what cannot be enforced.
    pub(super) async fn pause_if_spent_by(
        &self,
        scope: &Scope,
        agent: &ExternalAgent,
    ) -> Result<bool, StoreError> {
        let settings = &scope.config.settings.budget;
        let of_turn = scope.journal.read(|state| state.turn_budget);
        if [of_turn, settings.turn, settings.session, settings.day]
            .iter()
            .any(Option::is_some)
        {
            scope.warn_once(agent.budget_warning());
        }
        self.pause_before(scope, None).await
    }

    /// `model` is `None` for an external agent, which has no price to look up.
    async fn pause_before(&self, scope: &Scope, model: Option<&Model>) -> Result<bool, StoreError> {
        let other = |error: ApiError| StoreError::Other(error.message);
        let root = tree::open_root(&self.sessions, &scope.session_id).await;
        let root = root.map_err(other)?;
        let pause = self.pause_for(scope, &root, model).await;
        let Some(paused) = pause.map_err(other)? else {
            return Ok(false);
        };
        self.notifier.pause(scope, paused.clone()).await?;
        limits::pause_if_waiting(&root, paused).await?;
        Ok(true)
    }

    /// The pause for the first limit that forbids a call to `model`, if any does.
    async fn pause_for(
        &self,
        scope: &Scope,
        root: &Session,
        model: Option<&Model>,
    ) -> Result<Option<TurnPaused>, ApiError> {
        if let Some(why) = self.check_calls(scope, root).await? {
            return Ok(Some(TurnPaused::new(PauseReason::Calls, why)));
        }
        if model.is_some_and(Model::is_free) {
            return Ok(None);
        }
        let run = self.paying_run(root).await?;
        for budget in budgets(scope, root, run.as_ref()) {
            if let Some(why) = self.check(budget, scope, model).await? {
                return Ok(Some(TurnPaused::new(PauseReason::Budget, why)));
            }
        }
        Ok(None)
    }

    /// Says so if the tree of sessions has made all the calls that one prompt allows.
    async fn check_calls(&self, scope: &Scope, root: &Session) -> Result<Option<String>, ApiError> {
        // A compaction that the user asked for is one call, and they are there to see it.
        let purpose = |state: &State| state.turn.as_ref().map(|turn| turn.purpose.clone());
        if scope.journal.read(purpose) != Some(Purpose::Converse) {
            return Ok(None);
        }

        let count = root.journal.read(|state| state.calls);
        let mut calls = count.own;
        if root.id != scope.session_id || root.journal.read(|state| state.has_children) {
            // The store counts only what is committed.
            scope.journal.sync().await?;
            let spending = self.sessions.store().spending();
            let charge = spending.charge(Payer::Tree(&root.id), count.since).await?;
            calls = calls.max(charge.calls);
        }
        let setting = scope.config.settings.budget.calls.get();
        let limit = setting.max(root.journal.read(steps_asked_for));
        if calls < u64::from(limit) {
            return Ok(None);
        }

        let resume = match self.paying_run(root).await? {
            Some(run) => run.resume,
            None => format!("agentctl session resume {}", head(root.id.as_str(), 8)),
        };
        Ok(Some(format!(
            "The work has made {calls} model calls with no word from you. `{resume}` allows \
             {limit} more, and budget.calls sets that number."
        )))
    }

    async fn paying_run(&self, root: &Session) -> Result<Option<PayingRun>, ApiError> {
        let Some(id) = root.journal.read(|state| state.profile.run.clone()) else {
            return Ok(None);
        };
        let runs = self.sessions.store().tasks().runs_by_prefix(&id).await?;
        let spec = runs.first().map(|(_, run)| &run.spec);
        let is_workflow = spec.is_some_and(|spec| spec.workflow.is_some());
        let noun = if is_workflow { "workflow" } else { "task" };
        Ok(Some(PayingRun {
            max_cost: spec.and_then(|spec| spec.max_cost),
            resume: format!("agentctl {noun} resume {}", head(&id, 8)),
            id,
        }))
    }

    /// Says why this budget forbids a call to `model`, if it does.
    async fn check(
        &self,
        budget: Budget<'_>,
        scope: &Scope,
        model: Option<&Model>,
    ) -> Result<Option<String>, ApiError> {
        let Budget { name, advice, .. } = budget;
        let Some(limit) = budget.dollars else {
            return Ok(None);
        };
        if let Some(model) = model
            && model.price.is_none()
            && budget.unknown_price == UnknownPrice::Pause
        {
            return Ok(Some(format!(
                "The {name} has a budget, but the price of {0} is unknown. Try `agentctl model \
                 refresh` or set models.\"{0}\".price, then resume.",
                model.name
            )));
        }

        // The store sums only what is committed.
        scope.journal.sync().await?;
        let spending = self.sessions.store().spending();
        let since = match budget.period {
            Period::Since(time) => time,
            Period::Today => spending.start_of_day().await?,
            Period::AllTime => Time::default(),
        };
        let mut charge = spending.charge(budget.payer, since).await?;
        if budget.unknown_price == UnknownPrice::Pause {
            charge.unpriced_tokens = 0;
        }
        if charge.of_budget() < limit {
            return Ok(None);
        }

        let digits = if limit > 0.0 && limit < 0.1 { 4 } else { 2 };
        let spent = charge.of_budget();
        let counting = match charge.unpriced_tokens {
            0 => String::new(),
            tokens => format!(
                ", counting {tokens} tokens of unknown price as ${:.digits$}",
                spent - charge.dollars
            ),
        };
        Ok(Some(format!(
            "The {name} has spent ${spent:.digits$} of its budget of ${limit:.digits$}{counting}. \
             {advice}."
        )))
    }
}

/// The budgets that the calls in the tree of `root` count against.
fn budgets<'a>(scope: &Scope, root: &'a Session, run: Option<&'a PayingRun>) -> Vec<Budget<'a>> {
    let settings = &scope.config.settings.budget;
    let mut turn = Budget {
        name: "turn",
        dollars: root
            .journal
            .read(|state| state.turn_budget)
            .or(settings.turn),
        payer: Payer::Tree(&root.id),
        period: Period::Since(root.journal.read(|state| state.turn_began)),
        unknown_price: UnknownPrice::Pause,
        advice: "`agentctl session resume --max-cost DOLLARS` raises it".to_owned(),
    };
    if let Some(schedule) = root.journal.read(|state| state.turn_schedule.clone()) {
        turn.name = "schedule's firing";
        turn.unknown_price = UnknownPrice::CountTokens;
        turn.advice = format!(
            "`agentctl schedule resume {}` gives it as much again, and --max-cost DOLLARS raises \
             that",
            head(schedule.as_str(), 8)
        );
    }

    let session = Budget {
        name: "session",
        dollars: settings.session,
        payer: Payer::Tree(&root.id),
        period: Period::AllTime,
        unknown_price: UnknownPrice::Pause,
        advice: "Raise budget.session, then resume".to_owned(),
    };
    let run = run.map(|run| {
        let mut advice = format!("`{} --max-cost DOLLARS` raises it", run.resume);
        if run.max_cost.is_none() {
            advice += ", and budget.run sets it for all runs";
        }
        Budget {
            name: "run",
            dollars: run.max_cost.or(settings.run),
            payer: Payer::Run(&run.id),
            period: Period::AllTime,
            unknown_price: UnknownPrice::CountTokens,
            advice,
        }
    });
    let day = Budget {
        name: "day",
        dollars: settings.day,
        payer: Payer::Everyone,
        period: Period::Today,
        unknown_price: UnknownPrice::Pause,
        advice: "Raise budget.day, or resume tomorrow".to_owned(),
    };
    [turn, session]
        .into_iter()
        .chain(run)
        .chain([day])
        .collect()
}

/// Whether an external agent may make one more tool call in the middle of its prompt. Each counts as
/// a model call, since those are out of sight.
pub(super) fn may_take_step(scope: &Scope) -> bool {
    scope.journal.read(|state| {
        let Some(turn) = &state.turn else {
            return false;
        };
        let mut limits = turn
            .options
            .max_steps
            .into_iter()
            .chain(state.profile.max_steps);
        let calls = scope
            .config
            .settings
            .budget
            .calls
            .get()
            .max(steps_asked_for(state));
        limits.all(|max| turn.tally.steps < max) && state.calls.own < u64::from(calls)
    })
}

/// Whoever allows a turn more steps than `budget.calls` does not want it to pause before them.
fn steps_asked_for(state: &State) -> u32 {
    let of_turn = state.turn.as_ref().and_then(|turn| turn.options.max_steps);
    of_turn.or(state.profile.max_steps).unwrap_or(0)
}
