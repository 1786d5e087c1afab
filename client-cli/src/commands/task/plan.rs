//! `agentctl task plan`: has the daemon draft a plan, follows that turn, and prints the plan.

use agentd_protocol::id::{PlanId, SessionId};
use agentd_protocol::plan::{PlanDrafting, PlanList};
use anyhow::{Result, bail};

use crate::commands::{plan, trust};
use crate::ctl::{Ctl, env, key};
use crate::exit::usage;
use crate::follow::printer::Form;
use crate::follow::{Follower, verdict};
use crate::input;
use crate::output::human;

/// Have an agent study the code and draft the tasks for a goal; nothing runs until `task run`
#[derive(clap::Args)]
pub(super) struct Args {
    /// The goal to plan for. Piped text is added to it
    goal: Vec<String>,
    /// Use this model, given as PROVIDER/MODEL
    #[arg(long, short)]
    model: Option<String>,
    /// Use only models on this machine
    #[arg(long)]
    local_only: bool,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let goal = input::prompt(&args.goal).await?;
    if goal.is_empty() {
        return Err(usage(
            "the goal is empty: give it as an argument, or pipe it in",
        ));
    }
    trust::offer(ctl, &ctl.cwd).await?;

    let params = PlanDrafting::new(&ctl.cwd, goal)
        .model(args.model)
        .local_only(args.local_only)
        .env(env())
        .idempotency_key(key());
    let planner = ctl.call_with_retry(&params).await?;
    let session = planner.session_id;

    let mut follower = Follower::open(ctl, &session, 0, Form::Answer).await?;
    verdict(&follower.turn(&planner.turn_id).await?)?;

    let plan_id = plan_saved_by(ctl, &session).await?;
    if !ctl.json {
        say!();
    }
    plan::show(ctl, Some(plan_id.clone())).await?;
    note!(
        "Change tasks with `agentctl task update`, then start them with `agentctl task run --plan \
         {}`.",
        human::id(plan_id.as_str())
    );
    Ok(())
}

async fn plan_saved_by(ctl: &Ctl, session: &SessionId) -> Result<PlanId> {
    for plan in ctl.list(&PlanList::new(&ctl.cwd)).await?.plans {
        if plan.created_by.as_ref() == Some(session) {
            return Ok(plan.plan_id);
        }
    }
    let id = human::id(session.as_str());
    bail!("the agent saved no plan; answer it with `agentctl run --session {id} TEXT`")
}
