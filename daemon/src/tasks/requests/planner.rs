//! Has an agent draft a plan: one turn in plan mode, whose prompt (`planner.md`) asks the agent to
//! save the plan with its tasks.

use agentd_core::ApiError;
use agentd_protocol::plan::{PlanDrafting, Planner};
use agentd_protocol::session::{PermissionMode, SessionCreate};
use agentd_protocol::turn::{SessionPrompt, TurnOptions};

use crate::session::{Inbox, Lifecycle};

const INSTRUCTIONS: &str = include_str!("planner.md");

#[derive(Clone)]
pub(crate) struct PlanDrafter {
    pub(crate) lifecycle: Lifecycle,
    pub(crate) inbox: Inbox,
}

impl PlanDrafter {
    /// Both steps take the request's key, so a repeat after a crash between them does the second.
    pub(crate) async fn draft(&self, params: PlanDrafting) -> Result<Planner, ApiError> {
        let goal = params.goal;
        if goal.trim().is_empty() {
            return Err(ApiError::invalid("the goal is empty"));
        }
        let create = SessionCreate::new(params.cwd)
            .title(format!("Plan: {goal}"))
            .permission_mode(PermissionMode::Plan)
            .model(params.model)
            .local_only(params.local_only)
            .env(params.env.clone())
            .idempotency_key(params.idempotency_key.clone());
        let session = self.lifecycle.create(create).await?.session_id;

        let prompt = SessionPrompt::new(&session, format!("{INSTRUCTIONS}{goal}"))
            .options(TurnOptions::new().attended(true))
            .env(params.env)
            .idempotency_key(params.idempotency_key);
        let turn = self.inbox.submit(prompt).await?.turn_id;
        Ok(Planner::new(session, turn))
    }
}
