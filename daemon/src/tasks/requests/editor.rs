//! Adds, changes and shows tasks and plans, for people and for models.

use std::path::Path;

use agentd_config::Settings;
use agentd_core::tasks::Graph;
use agentd_core::tasks::edit::{self, Origin};
use agentd_core::{ApiError, only_match};
use agentd_protocol::Method;
use agentd_protocol::external::OWN_AGENT;
use agentd_protocol::id::{PlanId, SessionId, TaskId};
use agentd_protocol::plan::{Plan, PlanDetail, PlanGet};
use agentd_protocol::task::{NewTasks, Task, TaskDetail, TaskImport, TaskStatus, TaskUpdate};

use crate::external_agents::ExternalAgent;
use crate::session;
use crate::tasks::graphs::Graphs;

#[derive(Clone)]
pub(crate) struct TaskEditor {
    pub(crate) graphs: Graphs,
}

impl TaskEditor {
    /// `model` is the session of the model that asks, if one does.
    pub(crate) async fn add(
        &self,
        params: TaskImport,
        model: Option<&SessionId>,
    ) -> Result<NewTasks, ApiError> {
        let cwd = session::folder(&params.cwd).await?;
        let config = self.graphs.project(&cwd).await?;
        let project = &config.project;
        for draft in &params.tasks {
            check_agent(draft.agent.as_deref(), &config.settings)?;
        }
        self.graphs.secrets(&cwd, params.env.as_ref()).await;
        // What a model writes into a task is no secret from it.
        if model.is_none() {
            let texts = serde_json::to_string(&params.tasks).map_err(ApiError::failed)?;
            crate::secrets::overhear(&texts, project).await;
        }
        let scope = format!("{} {}", TaskImport::NAME, project.key);

        let graph = self.graphs.load(&project.key).await?;
        let joined = |graph: &Graph| {
            let plan = params
                .plan_id
                .as_ref()
                .map(|id| find_plan(graph, id.as_str()));
            plan.transpose()
                .map(|plan| plan.map(|it| it.plan_id.clone()))
        };
        let origin = Origin {
            project: project.main_root.clone(),
            folder: cwd
                .strip_prefix(&project.root)
                .unwrap_or(Path::new(""))
                .to_owned(),
            session: model.cloned(),
            plan: graph.read(joined)?,
        };
        let carry_out = |receipt| async move {
            let adding = |graph: &Graph| edit::add(graph, &origin, params.tasks, params.plan);
            graph.commit_with_receipt(&receipt, adding).await
        };
        let key = params.idempotency_key.as_deref();
        self.graphs.store.once(&scope, key, carry_out).await
    }

    /// A cancellation is answered only once the task's attempts have stopped.
    pub(crate) async fn update(
        &self,
        params: TaskUpdate,
        model: Option<&SessionId>,
    ) -> Result<Task, ApiError> {
        let (graph, index) = self
            .graphs
            .find_task(&params.task_id, params.cwd.as_deref())
            .await?;
        if let Some(cwd) = &params.cwd {
            self.graphs.secrets(cwd, params.env.as_ref()).await;
            if model.is_none() {
                let config = self.graphs.config.project(cwd).await;
                let texts = [&params.title, &params.prompt, &params.reason];
                for text in texts.into_iter().flatten() {
                    crate::secrets::overhear(text, &config.project).await;
                }
            }
        }
        if params.agent.is_some() {
            let project = graph.read(|graph| graph.task(index).spec.project.clone());
            let config = self.graphs.config.project(project).await;
            check_agent(params.agent.as_deref(), &config.settings)?;
        }
        let cancels = params.status == Some(TaskStatus::Cancelled);
        graph
            .commit(|graph| edit::update(graph, index, params, model))
            .await?;
        if cancels {
            graph
                .until(|graph| graph.nodes[index].unfinished_attempts().next().is_none())
                .await;
        }
        graph
            .read_committed(|graph| Ok(graph.task(index).clone()))
            .await
    }

    pub(crate) async fn get(
        &self,
        id: &TaskId,
        cwd: Option<&Path>,
    ) -> Result<TaskDetail, ApiError> {
        let (graph, index) = self.graphs.find_task(id, cwd).await?;
        let detail = |graph: &Graph| {
            let node = &graph.nodes[index];
            Ok(TaskDetail::new(
                node.task.clone(),
                node.attempts.clone(),
                node.evidence.clone(),
            ))
        };
        graph.read_committed(detail).await
    }

    /// Up to `limit` plans that come before a position, the latest first, each with its position.
    pub(crate) async fn plans(
        &self,
        cwd: &Path,
        before: usize,
        limit: usize,
    ) -> Result<Vec<(usize, Plan)>, ApiError> {
        let page = |graph: &Graph| {
            let earlier = graph.plans.iter().enumerate().take(before);
            Ok(earlier
                .rev()
                .take(limit)
                .map(|(position, plan)| (position, plan.clone()))
                .collect())
        };
        self.graphs.load_at(cwd).await?.read_committed(page).await
    }

    /// A plan with its tasks.
    pub(crate) async fn plan(&self, params: PlanGet) -> Result<PlanDetail, ApiError> {
        let detail = |graph: &Graph| {
            let plan = find_plan(graph, params.plan_id.as_ref().map_or("", PlanId::as_str))?;
            let tasks: Vec<Task> = (0..graph.nodes.len())
                .filter(|index| graph.task(*index).spec.plan_id.as_ref() == Some(&plan.plan_id))
                .map(|index| graph.summary(index))
                .collect();
            Ok(PlanDetail::new(plan.clone(), tasks))
        };
        self.graphs
            .load_at(&params.cwd)
            .await?
            .read_committed(detail)
            .await
    }
}

/// Refuses a name that no agent has. Whether the agent is installed matters only to a run.
fn check_agent(name: Option<&str>, settings: &Settings) -> Result<(), ApiError> {
    match name.map(str::trim) {
        None | Some("" | OWN_AGENT) => Ok(()),
        Some(name) => ExternalAgent::find(name, settings)
            .map(drop)
            .map_err(ApiError::invalid),
    }
}

/// Finds a plan by the start of its id. An empty prefix means the latest plan.
fn find_plan<'a>(graph: &'a Graph, prefix: &str) -> Result<&'a Plan, ApiError> {
    let plan = if prefix.is_empty() {
        graph.plans.last()
    } else {
        let matches = graph
            .plans
            .iter()
            .filter(|plan| plan.plan_id.as_str().starts_with(prefix));
        only_match("plan", prefix, matches)?
    };
    plan.ok_or_else(|| {
        ApiError::not_found("there is no such plan; `agentctl plan list` shows them")
    })
}
