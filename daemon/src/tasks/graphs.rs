//! Loads task graphs on first use, and finds the graph that a request is about.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::{Config, ProjectConfig};
use agentd_core::tasks::unknown_task;
use agentd_core::{ApiError, only_match};
use agentd_protocol::id::{RunId, TaskId};
use agentd_protocol::run::Run;
use agentd_store::{Journal, Store, StoreError, StreamId};
use agentd_text::head;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::loaded::LoadedGraph;
use super::scheduler::Scheduler;
use crate::session;
use crate::surroundings::Surroundings;

/// The task graphs of all projects. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Graphs {
    pub(crate) store: Store,
    pub(super) config: Config,
    /// Each graph gets a copy of this scheduler.
    scheduler: Arc<Scheduler>,
    /// By the project's key.
    loaded: Arc<Mutex<HashMap<String, Arc<LoadedGraph>>>>,
    stopping: CancellationToken,
}

/// How a request names a run: by the start of its id, or else as the latest of a folder's project.
pub(crate) struct RunQuery {
    pub(crate) run_id: Option<RunId>,
    pub(crate) cwd: Option<PathBuf>,
}

impl Graphs {
    pub(crate) fn new(store: Store, config: Config, scheduler: Scheduler) -> Self {
        Self {
            store,
            config,
            scheduler: Arc::new(scheduler),
            loaded: Arc::default(),
            stopping: CancellationToken::new(),
        }
    }

    /// Resumes every run that had not ended when the last daemon stopped, and returns their ids.
    pub(crate) async fn resume_open_runs(&self) -> Result<Vec<RunId>, StoreError> {
        let mut ids = Vec::new();
        for (run, project) in self.store.tasks().open_runs().await? {
            if let Err(error) = self.load(&project).await {
                tracing::error!(%run, %error, "cannot resume a run");
            }
            ids.push(run.into());
        }
        Ok(ids)
    }

    /// Stops every scheduler and attempt where it is, as a crash would.
    pub(crate) fn stop(&self) {
        self.stopping.cancel();
    }

    /// The settings of the project that a client's folder belongs to.
    pub(super) async fn project(&self, cwd: &Path) -> Result<Arc<ProjectConfig>, ApiError> {
        Ok(self.config.project(&session::folder(cwd).await?).await)
    }

    /// All known secrets, with those that a project and a client have now.
    pub(super) async fn secrets(
        &self,
        cwd: &Path,
        env: Option<&agentd_protocol::Env>,
    ) -> agentd_policy::Secrets {
        crate::secrets::learn(&*self.config.project(cwd).await, env).await
    }

    /// A project with an open run is found even while its folder is away.
    pub(crate) async fn project_key(&self, cwd: &Path) -> Result<String, ApiError> {
        let error = match self.project(cwd).await {
            Ok(config) => return Ok(config.project.key.clone()),
            Err(error) => error,
        };
        let tasks = self.store.tasks();
        for (id, _) in tasks.open_runs().await? {
            if let Some((project, run)) = tasks.runs_by_prefix(&id).await?.pop()
                && run.spec.cwd == cwd
            {
                return Ok(project);
            }
        }
        Err(error)
    }

    /// Says of each open run that it waits if the daemon's own disk is full, which no log can say.
    pub(crate) async fn add_unstored_outage(&self, runs: &mut [Run]) {
        let mut open: Vec<&mut Run> = runs
            .iter_mut()
            .filter(|run| !run.status.has_ended() && run.outage.is_none())
            .collect();
        if open.is_empty() {
            return;
        }
        let outage = Surroundings::of_daemon(self.config.paths()).glance().await;
        for run in &mut open {
            run.outage = outage.clone();
        }
    }

    /// The graph of the project that a client's folder belongs to.
    pub(super) async fn load_at(&self, cwd: &Path) -> Result<Arc<LoadedGraph>, ApiError> {
        Ok(self.load(&self.project_key(cwd).await?).await?)
    }

    /// The graph of the project with this key.
    pub(super) async fn load(&self, project: &str) -> Result<Arc<LoadedGraph>, StoreError> {
        let mut loaded = self.loaded.lock().await;
        if let Some(graph) = loaded.get(project) {
            return Ok(graph.clone());
        }
        let journal = Journal::open(&self.store, &StreamId::of_tasks(project)).await?;
        let graph = Arc::new(LoadedGraph::new(project, journal));
        loaded.insert(project.to_owned(), graph.clone());
        let scheduling = self.clone().schedule(graph.clone());
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(scheduling));
        Ok(graph)
    }

    /// Finds a task by its id or, with a folder, also by its name or the start of its id. The task
    /// is on disk, so its index stays valid whatever becomes of later writes.
    pub(super) async fn find_task(
        &self,
        id: &TaskId,
        cwd: Option<&Path>,
    ) -> Result<(Arc<LoadedGraph>, usize), ApiError> {
        let graph = match cwd {
            Some(cwd) => self.load_at(cwd).await?,
            None => {
                let project = self.store.tasks().project_of_task(id).await?;
                self.load(&project.ok_or_else(|| unknown_task(id.as_str()))?)
                    .await?
            }
        };
        let index = graph
            .read_committed(|graph| graph.find(id.as_str()))
            .await?;
        Ok((graph, index))
    }

    /// Finds a run without loading its graph. Also returns the key of its project.
    pub(crate) async fn find_run(&self, query: &RunQuery) -> Result<(String, Run), ApiError> {
        if let Some(prefix) = query.id_prefix() {
            let matches = self.store.tasks().runs_by_prefix(prefix).await?;
            return only_match("run", prefix, matches)?.ok_or_else(|| {
                ApiError::not_found(format!(
                    "there is no run {:?}; `agentctl task runs` shows them",
                    head(prefix, 64)
                ))
            });
        }
        let cwd = query
            .cwd
            .as_ref()
            .ok_or_else(|| ApiError::invalid("give runId or cwd"))?;
        let project = self.project_key(cwd).await?;
        let latest = self
            .store
            .tasks()
            .latest_run(&project)
            .await?
            .ok_or_else(|| {
                ApiError::not_found("this project has had no run; `agentctl task run` starts one")
            })?;
        Ok((project, latest))
    }

    /// Finds a run, and loads its graph.
    pub(super) async fn load_run(
        &self,
        query: &RunQuery,
    ) -> Result<(Arc<LoadedGraph>, RunId), ApiError> {
        let (project, run) = self.find_run(query).await?;
        Ok((self.load(&project).await?, run.run_id))
    }

    /// Runs a graph's scheduler for as long as the graph is in use.
    async fn schedule(self, graph: Arc<LoadedGraph>) {
        self.scheduler.recover(&graph).await;
        loop {
            self.scheduler.run_until_idle(&graph).await;
            if self.unload(&graph).await {
                return;
            }
        }
    }

    /// Forgets a graph unless someone still uses it. A stream must never have two journals.
    async fn unload(&self, graph: &Arc<LoadedGraph>) -> bool {
        let mut loaded = self.loaded.lock().await;
        // One reference is the map's, and the other is the caller's.
        let is_unused = Arc::strong_count(graph) == 2;
        if !is_unused || !graph.read(Scheduler::is_idle) || graph.journal.sync().await.is_err() {
            return false;
        }
        loaded.remove(&graph.project);
        true
    }
}

impl RunQuery {
    pub(super) fn id_prefix(&self) -> Option<&str> {
        self.run_id
            .as_ref()
            .map(RunId::as_str)
            .filter(|id| !id.is_empty())
    }
}
