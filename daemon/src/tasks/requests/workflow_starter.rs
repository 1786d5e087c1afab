//! Starts a workflow's run, or says what such a run would do.

use std::sync::Arc;

use agentd_config::{Project, ProjectConfig, own_env};
use agentd_core::ApiError;
use agentd_core::tasks::{Graph, steering};
use agentd_exec::with_git_env;
use agentd_protocol::id::RunId;
use agentd_protocol::run::NewRun;
use agentd_protocol::session::PermissionMode;
use agentd_protocol::task::TaskKind;
use agentd_protocol::trial::TrialPlan;
use agentd_protocol::workflow::{
    InputKind, Inputs, WorkflowPreview, WorkflowProspect, WorkflowRun, WorkflowSource,
};
use agentd_protocol::{Method, code};
use agentd_store::Receipt;
use agentd_workspace::Repository;

use super::library::WorkflowLibrary;
use super::starter::{RunStarter, check_budget, new_run, run_spec};
use crate::tasks::branch;
use crate::tasks::steps::{expansion, repeats};
use crate::workflows::{Catalogue, Loaded};
use crate::{secrets, trial};

#[derive(Clone)]
pub(crate) struct WorkflowStarter {
    pub(crate) runs: RunStarter,
    pub(crate) library: WorkflowLibrary,
}

/// A workflow with its inputs, ready to start if it is trusted.
struct Prepared {
    config: Arc<ProjectConfig>,
    loaded: Loaded,
    inputs: Inputs,
    /// The commit to start from, as the request or the template names it.
    from: Option<String>,
    trial: Option<TrialPlan>,
    warnings: Vec<String>,
}

impl WorkflowStarter {
    pub(crate) async fn preview(
        &self,
        params: WorkflowPreview,
    ) -> Result<WorkflowProspect, ApiError> {
        let Prepared {
            loaded,
            inputs,
            from,
            trial,
            mut warnings,
            ..
        } = self.prepare(params).await?;
        if loaded.outline.untrusted {
            warnings.push(untrusted(&loaded.outline.name).message);
        }
        Ok(WorkflowProspect::new(loaded.outline, inputs, warnings)
            .trial(trial)
            .from(from))
    }

    pub(crate) async fn start(&self, params: WorkflowRun) -> Result<NewRun, ApiError> {
        let key = params.idempotency_key.clone();
        let carry_out = |receipt| self.start_once(params, receipt);
        self.runs
            .graphs
            .store
            .once(WorkflowRun::NAME, key.as_deref(), carry_out)
            .await
    }

    async fn start_once(&self, params: WorkflowRun, receipt: Receipt) -> Result<NewRun, ApiError> {
        let RunStarter { graphs, envs, .. } = &self.runs;
        let name = &params.workflow;
        let mut options = params.options();
        let request = WorkflowPreview::new(&params.cwd, name)
            .inputs(params.inputs)
            .from(params.from)
            .env(params.env.clone())
            .permission_mode(options.permission_mode);
        let Prepared {
            config,
            loaded,
            mut inputs,
            from,
            trial,
            mut warnings,
        } = self.prepare(request).await?;
        if loaded.outline.untrusted {
            return Err(untrusted(name));
        }

        secrets::learn(&config, params.env.as_ref()).await;
        let declared = &loaded.outline.inputs;
        warnings.extend(secrets::redact_inputs(&mut inputs, declared, &config.project).await);

        // A workflow that changes no file has no use for the project's checks, trusted or not.
        let steps = &loaded.template.steps;
        let may_change_files = steps.iter().any(|step| {
            step.kind() == TaskKind::Workflow || (step.has_worktree() && step.keeps_changes())
        });
        // Publishing starts agents only if it follows the pull request.
        let only_publishes = name == agentd_protocol::publish::WORKFLOW
            && inputs.get("follow").is_some_and(|follow| *follow == false);
        options.no_validate |= !may_change_files || only_publishes;
        let mut spec = run_spec(options, params.parallel, &config)?.workflow(name.clone());
        check_budget(params.max_cost)?;
        spec.max_cost = params.max_cost;
        let id = RunId::generate();
        envs.set(&id, params.env)?;
        let mut agents = loaded.agents.clone();
        agents.retain(|_| !only_publishes);
        warnings.extend(self.runs.check_models(&id, &spec, agents, &config).await?);

        let project = &config.project;
        let mut source = WorkflowSource::new(inputs).templates(loaded.texts);
        let mut untracked = None;
        if project.is_git {
            let finding = branch::base(&graphs.config, &project.root, from.as_deref());
            let base = with_git_env(envs.0.of(&id).await, &project.root, finding).await?;
            warnings.extend(base.untracked.warnings());
            untracked = base.untracked.summary();
            spec = spec
                .branch(branch::new_name(&project.root, name, &id).await)
                .base(base.commit);
            source.from_branch = branch::named_by(&project.root, from.as_deref()).await;
        }

        let plan = trial.filter(|_| !params.skip_trial);
        warnings.extend(
            self.runs
                .try_first(&id, &spec, spec.base.as_ref(), plan)
                .await?,
        );

        let result = new_run(&id, &spec, &config)
            .warnings(warnings)
            .untracked(untracked);
        let entries = expansion::start_run(
            &id,
            spec.clone(),
            source,
            &loaded.template,
            &project.main_root,
        )
        .map_err(ApiError::invalid)?;
        let starting = |graph: &Graph| {
            steering::check_folder_is_free(graph, &spec)?;
            Ok((entries, result))
        };
        let graph = graphs.load(&project.key).await?;
        envs.commit_new_run(&graph, &id, &receipt, starting).await
    }

    async fn prepare(&self, params: WorkflowPreview) -> Result<Prepared, ApiError> {
        let config = self.runs.graphs.project(&params.cwd).await?;
        config.usable()?;
        let project = &config.project;
        let name = &params.workflow;
        let mut warnings = self.runs.risks(project, params.permission_mode);

        let loaded = self.load(&config, name, &mut warnings).await?;
        let template = &loaded.template;
        let inputs = template
            .fill(params.inputs, config.settings.validate.command.as_deref())
            .map_err(|why| ApiError::invalid(format!("workflow {name}: {why}")))?;
        let from = params.from.or(template.from.clone());
        let commits = template
            .steps
            .iter()
            .any(|step| step.kind() == TaskKind::Commit);
        if !project.is_git && (from.is_some() || commits) {
            return Err(ApiError::invalid(format!(
                "workflow {name} needs a git repository, and {} is in none",
                project.root.display()
            )));
        }

        for input in template.missing_commands(&inputs) {
            warnings.push(format!(
                "there is no {input} command: give one, or set validate.command"
            ));
        }
        if params.permission_mode == Some(PermissionMode::Plan) {
            warnings.push("plan mode changes nothing, so each step that could is refused".into());
        }
        let graph = self.runs.graphs.load(&project.key).await?;
        warnings.extend(graph.read(|graph| repeats::of_run(graph, name, template, &inputs)));
        if let Some(from) = &from {
            let env = Arc::new(params.env.unwrap_or_else(own_env));
            warnings.extend(with_git_env(env, &project.root, check_start(project, from)).await?);
        }
        Ok(Prepared {
            trial: trial_plan(&config, &loaded, &inputs),
            config,
            loaded,
            inputs,
            from,
            warnings,
        })
    }

    /// Loads a template and those that it starts. In a project that is not trusted, the user's or a
    /// built-in template stands in for the project's own, with a warning.
    async fn load(
        &self,
        config: &Arc<ProjectConfig>,
        name: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Loaded, ApiError> {
        let name = name.to_owned();
        let loading = move |mut catalogue: Catalogue| {
            let set_aside = catalogue.set_aside_untrusted();
            Ok((set_aside, catalogue.load(&name)?))
        };
        let (set_aside, loaded) = self.library.with_catalogue(config.clone(), loading).await?;
        for name in set_aside
            .iter()
            .filter(|name| loaded.texts.contains_key(*name))
        {
            warnings.push(format!(
                "the project's own {name} is not used until `agentctl trust`"
            ));
        }
        Ok(loaded)
    }
}

/// A workflow whose agents work toward a command is tried as a run of tasks is. A command that the
/// user gave is not tried, because the work may be what creates it.
fn trial_plan(config: &ProjectConfig, loaded: &Loaded, inputs: &Inputs) -> Option<TrialPlan> {
    let declared = loaded.outline.inputs.iter();
    let commands: Vec<_> = declared
        .filter(|input| input.kind == InputKind::Command)
        .filter_map(|input| inputs.get(&input.name))
        .collect();
    if !loaded.has_agents || commands.is_empty() {
        return None;
    }
    let mut plan = trial::plan_for(config)?;
    plan.checks
        .retain(|check| commands.iter().any(|command| *command == check));
    (plan != TrialPlan::new()).then_some(plan)
}

/// Refuses a `from` that names no commit. Returns a warning if it leaves uncommitted work behind.
async fn check_start(project: &Project, from: &str) -> Result<Option<String>, ApiError> {
    branch::named_base(&project.root, from).await?;
    let status = Repository(project.root.clone())
        .git(["status", "--porcelain"])
        .await?;
    if status.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!(
        "the run starts from {from}, without your uncommitted work"
    )))
}

fn untrusted(name: &str) -> ApiError {
    let message = format!(
        "workflow {name} comes from a project that is not trusted: see `agentctl trust --show`, \
         then `agentctl trust`"
    );
    ApiError::new(code::UNTRUSTED, message)
}
