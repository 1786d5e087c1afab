//! Starts a run of tasks, or says what such a run would do. Workflows share the checks made here.

use std::collections::BTreeSet;

use agentd_config::{Project, ProjectConfig};
use agentd_core::tasks::selection::{Selection, select, unapplied_runs};
use agentd_core::tasks::{Graph, steering};
use agentd_core::{ApiError, Entry};
use agentd_exec::{Confinement, Exec, with_git_env};
use agentd_protocol::external::{agent_in, as_model};
use agentd_protocol::id::{RunId, TaskId};
use agentd_protocol::proof::ProjectCheck;
use agentd_protocol::run::{
    NewRun, Prospect, Run, RunOptions, RunPreview, RunSpec, RunStarted, TaskRun,
};
use agentd_protocol::session::PermissionMode;
use agentd_protocol::trial::TrialPlan;
use agentd_protocol::usage::TOKENS_PER_DOLLAR;
use agentd_protocol::{Env, Method, code};
use agentd_store::Receipt;
use agentd_workspace::UntrackedFiles;

use crate::external_agents::{ExternalAgent, Unusable};
use crate::routing::Router;
use crate::tasks::branch::{self, StartingPoint};
use crate::tasks::envs::RunEnvs;
use crate::tasks::executor::orders::model_of;
use crate::tasks::graphs::Graphs;
use crate::trial::{self, Stage, Trials};

const MAX_PARALLEL: u32 = 64;
const MAX_ATTEMPTS: u32 = 8;

#[derive(Clone)]
pub(crate) struct RunStarter {
    pub(crate) graphs: Graphs,
    pub(crate) envs: RunEnvs,
    pub(crate) routing: Router,
    pub(crate) exec: Exec,
    pub(crate) trials: Trials,
}

impl RunStarter {
    pub(crate) async fn preview(&self, params: RunPreview) -> Result<Prospect, ApiError> {
        let config = self.graphs.project(&params.cwd).await?;
        let project = &config.project;
        let mut warnings = self.risks(project, params.permission_mode);
        let has_check = !project_checks(&config).is_ok_and(|checks| checks.is_empty());
        let prospect = |graph: &Graph| {
            let selection = select(graph, &params.task_ids)?;
            warnings.extend(selection_warnings(graph, &selection, has_check));
            let tasks: Vec<_> = selection
                .tasks
                .iter()
                .map(|index| graph.summary(*index))
                .collect();
            Ok(Prospect::new(tasks, warnings).trial(trial::plan_for(&config)))
        };
        self.graphs
            .load(&project.key)
            .await?
            .read_committed(prospect)
            .await
    }

    pub(crate) async fn start(&self, params: TaskRun) -> Result<NewRun, ApiError> {
        let key = params.idempotency_key.clone();
        let carry_out = |receipt| self.start_once(params, receipt);
        self.graphs
            .store
            .once(TaskRun::NAME, key.as_deref(), carry_out)
            .await
    }

    async fn start_once(&self, params: TaskRun, receipt: Receipt) -> Result<NewRun, ApiError> {
        let config = self.graphs.project(&params.cwd).await?;
        let project = &config.project;
        let mut spec = task_run_spec(&params, &config)?;

        let graph = self.graphs.load(&project.key).await?;
        let choosing = |graph: &Graph| Ok(select(graph, &params.task_ids)?.tasks);
        let chosen = graph.read_committed(choosing).await?;
        let id = RunId::generate();
        self.envs.set(&id, params.env)?;
        let choices = graph.read(|graph| own_choices(graph, chosen.iter().copied(), &spec));
        let agent_warnings = self.check_models(&id, &spec, choices, &config).await?;

        let mut first_commit = None;
        let mut notes = Vec::new();
        let mut untracked = None;
        if project.is_git {
            let earlier = graph.read(|graph| unapplied_runs(graph, &chosen));
            let env = self.envs.0.of(&id).await;
            let finding = starting_point(
                &self.graphs.config,
                project,
                params.from.as_deref(),
                &earlier,
            );
            let (point, files) = with_git_env(env, &project.root, finding).await?;
            spec = spec
                .branch(branch::new_name(&project.root, "run", &id).await)
                .base(point.base.to_string());
            first_commit = Some(point.commit.to_string());
            notes = [files.warnings(), point.notes].concat();
            untracked = files.summary();
        }

        let plan = trial::plan_for(&config).filter(|_| !params.skip_trial && !params.no_validate);
        notes.extend(
            self.try_first(&id, &spec, first_commit.as_ref(), plan)
                .await?,
        );

        let mut warnings = self.risks(project, params.permission_mode);
        warnings.extend(agent_warnings);
        let starting = |graph: &Graph| {
            // Other requests were served while git made the snapshot.
            let selection = select(graph, &params.task_ids)?;
            if !chosen.is_subset(&selection.tasks) {
                return Err(ApiError::conflict(
                    "the tasks changed while the run was being started; try again",
                ));
            }
            steering::check_folder_is_free(graph, &spec)?;
            warnings.extend(selection_warnings(
                graph,
                &selection,
                !spec.checks.is_empty(),
            ));
            warnings.extend(notes);

            let result = new_run(&id, &spec, &config)
                .warnings(warnings)
                .untracked(untracked);
            let tasks: Vec<TaskId> = chosen
                .iter()
                .map(|index| graph.task(*index).task_id.clone())
                .collect();
            let started = RunStarted::new(&id, tasks, spec).commit(first_commit);
            Ok((vec![Entry::new(started)], result))
        };
        let result = self
            .envs
            .commit_new_run(&graph, &id, &receipt, starting)
            .await?;
        // The answer names the branch, so the branch is made before the answer is sent.
        branch::tip(&graph, &id).await?;
        Ok(result)
    }

    /// Refuses a run whose set-up or checks cannot start on its first commit. Returns the warnings.
    pub(super) async fn try_first(
        &self,
        id: &RunId,
        spec: &RunSpec,
        commit: Option<&String>,
        plan: Option<TrialPlan>,
    ) -> Result<Vec<String>, ApiError> {
        let (Some(commit), Some(plan)) = (commit, plan) else {
            return Ok(Vec::new());
        };
        let stage = Stage {
            folder: spec.cwd.clone(),
            commit: Some(commit.as_str().into()),
            mode: spec.permission_mode,
            allow: spec.allow.clone(),
            env: self.envs.0.of(id).await,
        };
        let trial = self.trials.try_plan(stage, &plan).await?;
        match trial.obstacle {
            Some(obstacle) => Err(ApiError::new(code::CANNOT_START, obstacle)),
            None => Ok(trial.warnings),
        }
    }

    /// Refuses a run whose models or agents are not usable. Otherwise every task would fail, one
    /// after another. `choices` has what its tasks or steps name, and `None` for those that leave it
    /// to the run. Returns the warnings about the agents.
    pub(super) async fn check_models(
        &self,
        id: &RunId,
        spec: &RunSpec,
        choices: BTreeSet<Option<String>>,
        config: &ProjectConfig,
    ) -> Result<Vec<String>, ApiError> {
        let mut of_run: Vec<_> = spec.models.iter().cloned().map(Some).collect();
        if of_run.is_empty() {
            of_run.push(spec.model.clone());
        }
        let mut names = BTreeSet::new();
        for own in choices {
            names.extend(of_run.iter().map(|it| model_of(own.clone(), it.clone())));
        }

        let settings = &config.settings;
        let local_only = spec.local_only || config.is_local_only();
        // In these cases each turn chooses its own model, and asking a server may be forbidden.
        let is_chosen_later = local_only || settings.routing.names_a_model();
        let env = self.envs.0.of(id).await;
        let mut warnings = Vec::new();
        for name in &names {
            let name = name.as_deref();
            Router::check(name, settings)?;
            Router::check_local(name, local_only)?;
            let default = settings.model.as_deref().filter(|_| !is_chosen_later);
            if let Some(agent) = name.or(default).and_then(agent_in) {
                let unusable = |error: Unusable| ApiError::new(code::SETTINGS, error);
                let agent = ExternalAgent::find(agent, settings).map_err(unusable)?;
                let mut env = Env::clone(&env);
                settings.add_env_to(&mut env);
                let project = [config.project.root.as_path()];
                agent
                    .locate(&self.exec, &env, &project)
                    .await
                    .map_err(unusable)?;
                if let Some(why) = agent.cannot_write_in(spec.permission_mode) {
                    return Err(ApiError::invalid(why));
                }
                if spec.max_cost.or(settings.budget.run).is_some() {
                    warnings.push(agent.budget_warning());
                }
            } else if !is_chosen_later {
                self.routing.resolve(name, settings, &env).await?;
            }
        }
        Ok(warnings)
    }

    /// The warnings that hold for any run in this project and mode.
    pub(super) fn risks(&self, project: &Project, mode: Option<PermissionMode>) -> Vec<String> {
        let mut warnings = Vec::new();
        if mode == Some(PermissionMode::BypassPermissions) {
            warnings.push(
                "bypassPermissions has no sandbox: commands run with all your rights".to_owned(),
            );
        } else if self.exec.confinement() == Confinement::None {
            warnings.push(
                "this machine has no sandbox, so commands need an approval or a rule, and run \
                 with all your rights; `agentctl doctor` says why"
                    .to_owned(),
            );
        }
        if !project.is_git {
            warnings.push(format!(
                "{} is not in a git repository, so tasks run one at a time and change it in place",
                project.root.display()
            ));
        }
        warnings
    }
}

/// The agents that these tasks name, with `None` if the run's own choice is needed too.
fn own_choices(
    graph: &Graph,
    tasks: impl Iterator<Item = usize>,
    run: &RunSpec,
) -> BTreeSet<Option<String>> {
    let mut choices = BTreeSet::new();
    for spec in tasks.map(|index| &graph.task(index).spec) {
        choices.insert(spec.agent.as_deref().map(as_model));
        // The verifier is always the run's.
        if run.review || spec.plan_id.is_some() {
            choices.insert(None);
        }
    }
    choices
}

/// A run's settings without its branch, with the project's limits on retries, steps and time.
pub(super) fn run_spec(
    options: RunOptions,
    parallel: Option<u32>,
    config: &ProjectConfig,
) -> Result<RunSpec, ApiError> {
    config.usable()?;
    agentd_policy::check_rules(&options.allow)?;
    let permissions = &config.settings.permissions;
    permissions.permit(options.permission_mode)?;
    // Plan mode changes no file, and would refuse the checks.
    let no_validate = options.no_validate || options.permission_mode == Some(PermissionMode::Plan);
    let checks = if no_validate {
        Vec::new()
    } else {
        project_checks(config)?
    };
    let settings = &config.settings.tasks;
    let parallel = parallel.unwrap_or(settings.parallel.get());
    if !(1..=MAX_PARALLEL).contains(&parallel) {
        return Err(ApiError::invalid(format!(
            "parallel must be from 1 to {MAX_PARALLEL}"
        )));
    }
    let spec = RunSpec::new(
        &config.project.root,
        options
            .permission_mode
            .unwrap_or(permissions.effective(PermissionMode::Auto)),
        options.on_ask,
        if config.project.is_git { parallel } else { 1 },
        settings.retries,
        settings.max_steps.get(),
        settings.timeout.get(),
    );
    Ok(spec
        .model(options.model)
        .effort(options.effort)
        .local_only(options.local_only)
        .allow(options.allow)
        .no_validate(no_validate)
        .checks(checks))
}

/// The checks in the project's settings. It fails if they wait for the user's trust.
pub(super) fn project_checks(config: &ProjectConfig) -> Result<Vec<ProjectCheck>, ApiError> {
    config.require_trusted_check()?;
    let settings = &config.settings.validate;
    let check = |command: &String| ProjectCheck::new(command.trim(), settings.timeout.get());
    let mut checks: Vec<_> = settings.command.iter().map(check).collect();
    for scoped in settings.checks.iter().filter(|it| !it.paths.is_empty()) {
        checks.push(check(&scoped.command).paths(scoped.paths.clone()));
    }
    checks.retain(|check| !check.command.is_empty());
    Ok(checks)
}

/// The answer to a request that has started a run, with the run's branch and its budget.
pub(super) fn new_run(id: &RunId, spec: &RunSpec, config: &ProjectConfig) -> NewRun {
    let dollars = spec.max_cost.or(config.settings.budget.run);
    NewRun::new(id)
        .branch(spec.branch.clone())
        .max_cost(dollars)
        .max_tokens(dollars.map(|dollars| (dollars * TOKENS_PER_DOLLAR).round() as u64))
}

pub(super) fn check_budget(dollars: Option<f64>) -> Result<(), ApiError> {
    if dollars.is_some_and(|dollars| dollars < 0.0) {
        return Err(ApiError::invalid("maxCost must be 0 or more dollars"));
    }
    Ok(())
}

/// As [`run_spec`], with the limits that the request overrides.
fn task_run_spec(params: &TaskRun, config: &ProjectConfig) -> Result<RunSpec, ApiError> {
    let mut spec = run_spec(params.options(), params.parallel, config)?;
    if params.max_steps == Some(0) || params.timeout == Some(0) {
        return Err(ApiError::invalid(
            "the limits on steps and time must be 1 or more",
        ));
    }
    if params.from.is_some() && !config.project.is_git {
        return Err(ApiError::invalid(format!(
            "a run cannot start from a commit: {} is in no git repository",
            config.project.root.display()
        )));
    }
    let attempts = params.attempts.unwrap_or(params.models.len().max(1) as u32);
    if !(1..=MAX_ATTEMPTS).contains(&attempts) || params.models.len() > attempts as usize {
        return Err(ApiError::invalid(format!(
            "attempts must be from 1 to {MAX_ATTEMPTS}, and no fewer than the models"
        )));
    }
    if (attempts > 1 || params.review) && !config.project.is_git {
        return Err(ApiError::invalid(format!(
            "several attempts and a review each need a git repository, and {} is in none",
            config.project.root.display()
        )));
    }
    spec.attempts = Some(attempts).filter(|attempts| *attempts > 1);
    spec.models = params.models.clone();
    spec.review = params.review;
    check_budget(params.max_cost)?;
    spec.max_cost = params.max_cost;
    spec.retries = params.retries.unwrap_or(spec.retries);
    spec.max_steps = params.max_steps.unwrap_or(spec.max_steps);
    spec.timeout = params.timeout.unwrap_or(spec.timeout);
    Ok(spec)
}

async fn starting_point(
    config: &agentd_config::Config,
    project: &Project,
    from: Option<&str>,
    earlier: &[Run],
) -> Result<(StartingPoint, UntrackedFiles), ApiError> {
    let base = branch::base(config, &project.root, from).await?;
    // A user who names a commit gets exactly that commit.
    let earlier = if from.is_some() { &[] } else { earlier };
    let point = branch::starting_point(&project.root, base.commit.into(), earlier).await?;
    Ok((point, base.untracked))
}

/// `has_check` says whether the project has a check, which also verifies a task without its own.
fn selection_warnings(graph: &Graph, selection: &Selection, has_check: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    let tasks = &selection.tasks;
    let unchecked = tasks
        .iter()
        .filter(|index| graph.task(**index).spec.verify.is_none())
        .count();
    if unchecked > 0 && !has_check {
        warnings.push(format!(
            "no check is set for {unchecked} of the {} tasks, so nothing will verify that work",
            tasks.len()
        ));
    }
    if selection.owned > 0 {
        warnings.push(format!(
            "{} left out, because they have an owner; name a task to run it anyway",
            selection.owned
        ));
    }
    if selection.left_out > 0 {
        warnings.push(format!(
            "{} left out, because they depend on tasks that are done elsewhere",
            selection.left_out
        ));
    }
    warnings
}
