//! Publishes a run that has ended, by starting the workflow `publish-run` on its last commit.

use std::collections::BTreeSet;

use agentd_core::ApiError;
use agentd_core::tasks::{Graph, short_id};
use agentd_protocol::id::RunId;
use agentd_protocol::publish::{RunPublish, WORKFLOW};
use agentd_protocol::review::Report;
use agentd_protocol::run::{NewRun, Run, RunStatus};
use agentd_protocol::task::Verification;
use agentd_protocol::workflow::WorkflowRun;
use agentd_text::shell_word;
use agentd_workspace::Repository;
use serde_json::Value;

use super::workflow_starter::WorkflowStarter;
use super::{pull_description, run_report};
use crate::tasks::branch;
use crate::tasks::graphs::RunQuery;
use crate::tasks::publishing::claim;

#[derive(Clone)]
pub(crate) struct RunPublisher {
    pub(crate) workflows: WorkflowStarter,
}

impl RunPublisher {
    pub(crate) async fn publish(&self, params: RunPublish) -> Result<NewRun, ApiError> {
        let graphs = &self.workflows.runs.graphs;
        let query = RunQuery {
            run_id: params.run_id.clone(),
            cwd: params.cwd.clone(),
        };
        let (graph, id) = graphs.load_run(&query).await?;
        let id = graph.read(|graph| published_by(graph, &id)).unwrap_or(id);
        let report = run_report::of(graphs, &graph, &id).await?;
        let is_draft = params.inputs.get("draft") == Some(&Value::Bool(true));
        let commit = publishable(&report, is_draft)?;
        let run = &report.run;

        let (link, from_branch, plan_title) = graph.read(|graph| {
            let state = &graph.runs[&id];
            let from_branch = state.source.as_ref().and_then(|it| it.from_branch.clone());
            (
                claim::link_of(graph, state),
                from_branch,
                plan_title(graph, &report),
            )
        });
        let base = match from_branch {
            Some(branch) => Some(branch),
            None => started_from(run).await,
        };
        let secrets = graphs.secrets(&run.spec.cwd, params.env.as_ref()).await;
        // Markdown's escapes would make a secret unrecognisable.
        let shown = crate::secrets::redacted(report.clone(), &secrets.with_evident())?;
        let title = plan_title.unwrap_or_else(|| pull_description::title(&shown));
        let mut inputs = params.inputs.clone();
        for (name, value) in [
            ("branch", run.spec.branch.clone()),
            ("title", Some(title)),
            ("body", Some(pull_description::write(&shown))),
            ("link", link),
            ("base", base),
            ("test", own_checks(&report)),
        ] {
            inputs.entry(name.to_owned()).or_insert(value.into());
        }
        inputs.insert("run".to_owned(), id.as_str().into());

        // Whatever work follows on the pull request keeps the run's settings.
        let mut options = params.options();
        options.permission_mode = options.permission_mode.or(Some(run.spec.permission_mode));
        options.model = options.model.or(run.spec.model.clone());
        options.local_only |= run.spec.local_only;
        options.no_validate |= run.spec.no_validate;
        let request = WorkflowRun::new(&run.spec.cwd, WORKFLOW)
            .inputs(inputs)
            .from(commit)
            .with_options(options)
            .max_cost(params.max_cost)
            .skip_trial(true)
            .env(params.env)
            .idempotency_key(params.idempotency_key);
        self.workflows.start(request).await
    }
}

/// The run that this one publishes, if that is what it does.
fn published_by(graph: &Graph, id: &RunId) -> Option<RunId> {
    let state = &graph.runs[id];
    let is_publishing = state.run.spec.workflow.as_deref() == Some(WORKFLOW);
    let source = state.source.as_ref().filter(|_| is_publishing)?;
    let published = RunId::from(source.inputs.get("run")?.as_str()?);
    graph.runs.contains_key(&published).then_some(published)
}

/// The commit to publish, which is the one that the run's checks have judged.
fn publishable(report: &Report, is_draft: bool) -> Result<String, ApiError> {
    let run = &report.run;
    let id = short_id(&run.run_id);
    branch::of(run)?;
    let commit = report.commit.as_deref().unwrap_or_default();
    let problem = if run.status != RunStatus::Completed {
        format!("is {}, and only a completed run is published", run.status)
    } else if report.unchecked_commit.is_some() {
        format!("has a branch that moved since it was checked; run `agentctl task verify {id}`")
    } else if run.spec.base.as_deref() == Some(commit) {
        "has changed nothing".to_owned()
    } else if run.verification != Some(Verification::Passed) && !is_draft {
        format!(
            "has not passed, and `agentctl task report {id}` says why; --draft publishes it as a \
             draft"
        )
    } else {
        return Ok(commit.to_owned());
    };
    Err(ApiError::conflict(format!("run {id} {problem}")))
}

/// One command for the checks of the run's tasks, which a fix on the pull request must pass too.
/// Those that a model wrote are left out, since a workflow takes a command for the user's.
fn own_checks(report: &Report) -> Option<String> {
    let of_project = &report.run.spec.checks;
    let specs = report
        .tasks
        .iter()
        .flat_map(|it| &it.checks)
        .map(|it| &it.spec);
    let mut commands = BTreeSet::new();
    for spec in specs.filter(|it| !it.by_model && it.variables.is_empty() && it.lane.is_none()) {
        let command = &spec.command;
        if !spec.folder.as_os_str().is_empty() {
            let folder = shell_word(&spec.folder.to_string_lossy());
            commands.insert(format!("(cd -- {folder} || exit\n{command}\n)"));
        } else if of_project.iter().all(|check| check.command != *command) {
            commands.insert(format!("( {command}\n)"));
        }
    }
    (!commands.is_empty()).then(|| Vec::from_iter(commands).join(" && "))
}

/// The title of the plan that all the run's tasks belong to.
fn plan_title(graph: &Graph, report: &Report) -> Option<String> {
    let mut plans = report.tasks.iter().map(|it| it.task.spec.plan_id.as_ref());
    let id = plans.next()??;
    let plan = graph.plans.iter().rfind(|plan| plan.plan_id == *id)?;
    plans.all(|it| it == Some(id)).then(|| plan.title.clone())
}

/// The branch that is checked out, if the run has started from one of its commits.
async fn started_from(run: &Run) -> Option<String> {
    let checkout = &run.spec.cwd;
    let name = branch::named_by(checkout, None).await;
    let repository = Repository(checkout.clone());
    let holds_base = repository.contains("HEAD", run.spec.base.as_ref()?).await;
    name.filter(|name| holds_base.unwrap_or(false) && run.spec.branch.as_ref() != Some(name))
}
