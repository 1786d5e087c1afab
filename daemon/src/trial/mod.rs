//! Trials: a project's set-up and checks run once in a throw-away worktree, while the user is still
//! there to fix what keeps them from starting. A planner tries its own checks in the same way.

pub(crate) mod advice;
mod diagnosis;
mod planner;
mod stage;
mod tool;

use std::sync::Arc;
use std::time::Instant;

use agentd_config::{Config, ProjectConfig, own_env};
use agentd_core::ApiError;
use agentd_protocol::session::PermissionMode;
use agentd_protocol::trial::{Trial, TrialOutcome, TrialPlan, WorkspaceTry};
use tokio_util::sync::CancellationToken;

pub(crate) use self::planner::PlannerGuide;
pub(crate) use self::stage::{OpenTrial, Stage};
pub(crate) use self::tool::TryCheck;
use crate::session::{Deleter, folder};
use crate::worker::{TrialRole, Worker};

/// How long a set-up may take, as in any worktree.
pub(crate) const SETUP_SECONDS: u64 = 1800;
/// How long all the checks may hold up a run. A check that still runs by then has started.
const CHECK_SECONDS: u64 = 10;

/// Runs trials. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Trials {
    pub(crate) worker: Worker,
    pub(crate) deleter: Deleter,
    pub(crate) config: Config,
    /// Fires once the trials of the last daemon are gone.
    pub(crate) leftovers_cleared: CancellationToken,
}

impl Trials {
    /// Serves `workspace/try`.
    pub(crate) async fn try_project(&self, params: WorkspaceTry) -> Result<Trial, ApiError> {
        let config = self.config.project(folder(&params.cwd).await?).await;
        config.usable()?;
        agentd_policy::check_rules(&params.allow)?;
        let plan = params.plan.or_else(|| plan_for(&config));
        let Some(plan) = plan.filter(|_| config.project.is_git) else {
            return Ok(Trial::new([]));
        };
        let env = Arc::new(params.env.unwrap_or_else(own_env));
        let mut stage = Stage::in_worktree(
            &self.config,
            &config.project.root,
            params.from.as_deref(),
            env,
        )
        .await?;
        stage.mode = params.permission_mode.unwrap_or(stage.mode);
        stage.allow = params.allow;
        self.try_plan(stage, &plan).await
    }

    pub(crate) async fn try_plan(
        &self,
        mut stage: Stage,
        plan: &TrialPlan,
    ) -> Result<Trial, ApiError> {
        // Plan mode would refuse the commands, and a run in it has no use for them.
        if stage.mode == PermissionMode::Plan {
            return Ok(Trial::new([]));
        }
        // `dontAsk` would deny the user's own commands. The trial asks nobody in any mode.
        if stage.mode == PermissionMode::DontAsk {
            stage.mode = PermissionMode::Default;
        }
        let open = self.open(stage).await?;
        let trial = run_plan(&open, plan).await;
        open.close().await;
        trial
    }
}

/// What a run of tasks tries first. That is nothing outside git, where no worktree can be made.
pub(crate) fn plan_for(config: &ProjectConfig) -> Option<TrialPlan> {
    let settings = &config.settings;
    let scoped = settings.validate.checks.iter().map(|check| &check.command);
    let checks = settings.validate.command.iter().chain(scoped);
    let checks: Vec<_> = checks
        .filter(|command| !command.trim().is_empty())
        .cloned()
        .collect();
    let plan = TrialPlan::new()
        .setup(settings.worktrees.setup.clone())
        .checks(checks);
    (config.project.is_git && plan != TrialPlan::new()).then_some(plan)
}

/// Runs the plan's commands until one of them is an obstacle.
async fn run_plan(open: &OpenTrial<'_>, plan: &TrialPlan) -> Result<Trial, ApiError> {
    let setup = plan.setup.iter().map(|setup| (setup, TrialRole::Setup));
    let checks = plan.checks.iter().map(|check| (check, TrialRole::Check));
    let mut commands: Vec<_> = setup.chain(checks).collect();
    // An attempt that has the checkout's dependencies runs its check with no set-up.
    if open.has_dependencies {
        commands.sort_by_key(|(_, role)| *role == TrialRole::Setup);
    }

    let mut trial = Trial::new([]);
    let mut check_seconds = CHECK_SECONDS;
    for (command, role) in commands {
        let began = Instant::now();
        let seconds = match role {
            TrialRole::Setup => SETUP_SECONDS,
            TrialRole::Check => check_seconds.max(1),
        };
        let tried = open.run(command, role, seconds).await?;
        if role == TrialRole::Check {
            check_seconds = check_seconds.saturating_sub(began.elapsed().as_secs());
        }

        trial.obstacle = advice::obstacle(&tried, role);
        if let (Some(obstacle), Some(setup)) = (&mut trial.obstacle, &plan.setup)
            && open.has_dependencies
            && role == TrialRole::Check
            && tried.outcome == TrialOutcome::MissingProgram
        {
            *obstacle += &format!(
                " Worktrees use your checkout's dependencies, which `{setup}` brings up to date."
            );
        }
        if trial.obstacle.is_none() {
            trial.warnings.extend(advice::warnings(&tried, role));
        }
        trial.commands.push(tried);
        if trial.obstacle.is_some() {
            break;
        }
    }
    Ok(trial)
}
