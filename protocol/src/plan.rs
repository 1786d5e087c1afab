//! Plans: a saved text, with the criteria that verify it and the tasks that carry it out.
//! `task/import` saves one.

use std::path::PathBuf;

use crate::id::{PlanId, SessionId, TurnId};
use crate::task::Task;
use crate::{Env, Time};

method! {
    /// Starts a session in plan mode whose agent studies the code, and saves a plan with tasks for
    /// a goal. Once the turn has ended, `plan/list` has the plan, with the session as `createdBy`.
    "plan/draft" => pub struct PlanDrafting {
        cwd: PathBuf,
        goal: String,
    } optional {
        model: Option<String>,
        /// Send nothing to a model that is not on this machine.
        local_only: bool,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> Planner;

    /// Lists a project's plans, the latest first.
    "plan/list" => pub struct PlanList {
        cwd: PathBuf,
    } optional {
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Plans;

    /// Returns a plan with its tasks as they stand.
    "plan/get" => pub struct PlanGet {
        cwd: PathBuf,
    } optional {
        /// The plan's id, or the start of it. The default is the latest plan.
        plan_id: Option<PlanId>,
    } -> PlanDetail;
}

wire! {
    /// The session and the turn in which a plan is being drafted.
    pub struct Planner { session_id: SessionId, turn_id: TurnId }

    /// A plan to save with `task/import`.
    #[serde(deny_unknown_fields)]
    pub struct PlanDraft {
        title: String,
    } optional {
        text: String,
        /// How to tell that the whole plan is done.
        criteria: Vec<String>,
    }

    /// A saved plan. The event that saves a plan has the same fields.
    pub struct Plan {
        plan_id: PlanId,
        title: String,
        text: String,
        criteria: Vec<String>,
        created_at: Time,
    } optional {
        /// The session whose model wrote the plan.
        created_by: Option<SessionId>,
    }

    /// One page of plans.
    pub struct Plans {
        plans: Vec<Plan>,
    } optional {
        next_cursor: Option<String>,
    }

    /// A plan with its tasks.
    pub struct PlanDetail {
        #[serde(flatten)]
        plan: Plan,
        /// The plan's tasks, without their prompts and outputs.
        tasks: Vec<Task>,
    }
}
