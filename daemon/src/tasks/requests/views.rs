//! Says where a workflow's run stands, step by step, and what a run has cost.

use std::collections::HashMap;

use agentd_core::ApiError;
use agentd_core::tasks::{Graph, label, short_id};
use agentd_protocol::Time;
use agentd_protocol::id::RunId;
use agentd_protocol::message::Usage;
use agentd_protocol::run::Run;
use agentd_protocol::task::TaskKind;
use agentd_protocol::workflow::{StepState, WorkflowState};
use agentd_store::Payer;

use super::workflow_report;
use crate::tasks::graphs::{Graphs, RunQuery};
use crate::tasks::steps::{nested_run_id, templates};

#[derive(Clone)]
pub(crate) struct WorkflowViews {
    pub(crate) graphs: Graphs,
}

impl WorkflowViews {
    /// Describes any run, with what its model calls have used.
    pub(crate) async fn run(&self, query: RunQuery) -> Result<Run, ApiError> {
        let (_, run) = self.graphs.find_run(&query).await?;
        // A nested run's calls are billed to the outermost run, so its steps have to be added up.
        if run.spec.parent.is_some() {
            return Ok(self
                .state(RunQuery {
                    run_id: Some(run.run_id),
                    cwd: None,
                })
                .await?
                .run);
        }
        let payer = Payer::Run(run.run_id.as_str());
        let (usage, _) = self
            .graphs
            .store
            .spending()
            .total(payer, run.created_at)
            .await?;
        Ok(run.usage(usage))
    }

    /// Describes a workflow's run with its steps, and those of the runs nested in it.
    pub(crate) async fn state(&self, query: RunQuery) -> Result<WorkflowState, ApiError> {
        let (project, run) = self.find_workflow(&query).await?;
        let graph = self.graphs.load(&project).await?;
        let mut state = graph
            .read_committed(|graph| state_of(graph, &run.run_id))
            .await?;

        let mut total = Usage::default();
        for position in 0..state.steps.len() {
            let usage = self.usage(&state.steps[position]).await?;
            total += usage;
            // A step that is a nested run comes before that run's steps, and counts their usage.
            let path = state.steps[position].path.clone();
            for step in &mut state.steps[..=position] {
                if is_at_or_below(&path, &step.path) {
                    step.usage += usage;
                }
            }
        }
        state.run.usage = Some(total);
        Ok(state)
    }

    /// The run's report, in Markdown.
    pub(crate) async fn report(
        &self,
        query: RunQuery,
        env: Option<agentd_protocol::Env>,
    ) -> Result<String, ApiError> {
        let state = self.state(query).await?;
        let secrets = self.graphs.secrets(&state.run.spec.cwd, env.as_ref()).await;
        let secrets = secrets.with_evident();
        // Markdown's escapes would make a secret unrecognisable.
        let state = crate::secrets::redacted(state, &secrets)?;
        let report = workflow_report::write(&self.graphs, &state).await?;
        Ok(secrets.redact(&report).into_owned())
    }

    /// As [`Graphs::find_run`], but a folder alone means its project's latest workflow.
    async fn find_workflow(&self, query: &RunQuery) -> Result<(String, Run), ApiError> {
        let (None, Some(cwd)) = (query.id_prefix(), &query.cwd) else {
            return self.graphs.find_run(query).await;
        };
        let project = self.graphs.project_key(cwd).await?;
        let latest = self
            .graphs
            .store
            .tasks()
            .latest_workflow(&project)
            .await?
            .ok_or_else(|| {
                ApiError::not_found(
                    "this project has run no workflow; `agentctl workflow list` shows them",
                )
            })?;
        Ok((project, latest))
    }

    async fn usage(&self, step: &StepState) -> Result<Usage, ApiError> {
        let mut usage = Usage::default();
        // Any other step calls a model only to resolve a conflict, and then it has a commit.
        if step.task.spec.kind == TaskKind::Agent || step.task.commit.is_some() {
            for attempt in &step.attempts {
                let payer = Payer::Tree(&attempt.session_id);
                let (spent, _) = self
                    .graphs
                    .store
                    .spending()
                    .total(payer, Time::default())
                    .await?;
                usage += spent;
            }
        }
        Ok(usage)
    }
}

fn state_of(graph: &Graph, id: &RunId) -> Result<WorkflowState, ApiError> {
    let state = &graph.runs[id];
    let source = state.source.as_ref().ok_or_else(|| {
        let id = short_id(id);
        ApiError::invalid(format!(
            "run {id} is no workflow; `agentctl task watch` follows it"
        ))
    })?;
    // A result that cannot be filled in must not hide the rest of the state.
    let output = templates::run_output(graph, id).ok().flatten();
    let steps = step_states(graph, id, "");
    Ok(WorkflowState::new(state.run.clone(), source.inputs.clone(), steps).output(output))
}

/// A run's steps, each followed by those of its nested run. Their paths start with `prefix`.
fn step_states(graph: &Graph, run: &RunId, prefix: &str) -> Vec<StepState> {
    let mut states = Vec::new();
    for index in in_reading_order(graph, run) {
        let task = graph.summary(index);
        let name = label(&task).rsplit('/').next().unwrap_or_default();
        let path = format!("{prefix}{name}");
        let nested = Some(nested_run_id(&task)).filter(|id| graph.runs.contains_key(id));

        let attempts = graph.nodes[index].attempts.clone();
        let state = StepState::new(task, &path, attempts, Usage::default());
        states.push(state.nested_run_id(nested.clone()));
        if let Some(nested) = nested {
            states.extend(step_states(graph, &nested, &format!("{path}/")));
        }
    }
    states
}

/// The template's order, with a step's items and recoveries right after that step.
fn in_reading_order(graph: &Graph, run: &RunId) -> Vec<usize> {
    let mut tasks = graph.runs[run].steps.clone();
    let mut first_task_of_step = HashMap::new();
    let mut sort_keys = HashMap::new();
    for &index in &tasks {
        let Some(step) = graph.step(index) else {
            continue;
        };
        let first = *first_task_of_step.entry(&step.id).or_insert(index);
        let recovered = step.recovers.as_ref().and_then(|id| graph.index_of(id));
        let key = recovered.and_then(|failed| sort_keys.get(&failed).copied());
        sort_keys.insert(index, key.unwrap_or((first, step.index)));
    }
    // The sort is stable, so recoveries stay behind the task whose key they share.
    tasks.sort_by_key(|index| sort_keys.get(index).copied());
    tasks
}

fn is_at_or_below(path: &str, above: &str) -> bool {
    path.strip_prefix(above)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
