//! The environment of each run: that of the client which last started, resumed or retried it.
//!
//! An environment holds keys, so it is not in the log. It is in an owner-only file while its run is
//! open, and is deleted when the run ends.

use std::path::PathBuf;
use std::sync::Arc;

use agentd_core::tasks::Graph;
use agentd_core::{ApiError, Entry};
use agentd_protocol::Env;
use agentd_protocol::id::RunId;
use agentd_protocol::run::NewRun;
use agentd_store::Receipt;
use serde::Serialize;

use super::loaded::LoadedGraph;
use crate::session::{DefaultEnv, Envs};

#[derive(Clone)]
pub(crate) struct RunEnvs(pub(super) Arc<Envs<RunId>>);

impl RunEnvs {
    pub(crate) fn new(folder: PathBuf, default_env: &DefaultEnv) -> Self {
        Self(Arc::new(Envs::new(folder, default_env.clone())))
    }

    /// Deletes the files that a crash left behind for any run but these.
    pub(crate) async fn keep_only(&self, open_runs: &[RunId]) {
        self.0.sweep(|id| open_runs.contains(id)).await;
    }

    /// Remembers a client's environment for a run, if the client sent one.
    pub(super) fn set(&self, run: &RunId, env: Option<Env>) -> Result<(), ApiError> {
        match env {
            Some(env) => self.0.give(run, env),
            None => Ok(()),
        }
    }

    /// The environment that a client gave the run, or else the outermost run that it is nested in.
    pub(super) async fn given(&self, run: &RunId, root: &RunId) -> Option<Env> {
        match self.0.given(run).await {
            Some(env) => Some(env),
            None => self.0.given(root).await,
        }
    }

    /// The environment for the git commands of a run that is `root` or is nested in it.
    pub(super) async fn for_git(&self, run: &RunId, root: &RunId) -> Arc<Env> {
        match self.0.given(run).await {
            Some(env) => Arc::new(env),
            None => self.0.of(root).await,
        }
    }

    /// The environment for the git commands of a request about a run.
    pub(super) async fn for_request(&self, run: &RunId, given: Option<Env>) -> Arc<Env> {
        match given {
            Some(env) => Arc::new(env),
            None => self.0.of(run).await,
        }
    }

    /// Stores a new run together with its environment and its receipt, or stores none of them.
    pub(super) async fn commit_new_run(
        &self,
        graph: &LoadedGraph,
        run: &RunId,
        receipt: &Receipt,
        decide: impl FnOnce(&Graph) -> Result<(Vec<Entry>, NewRun), ApiError>,
    ) -> Result<NewRun, ApiError> {
        self.0.save(run).await?;
        let result = graph.commit_with_receipt(receipt, decide).await;
        if result.is_err() {
            self.0.release(run).await;
        }
        result
    }

    /// Commits events that may give a run work again, once the run's environment is on disk.
    pub(super) async fn commit_reopening<T: Serialize>(
        &self,
        graph: &LoadedGraph,
        run: &RunId,
        env: Option<Env>,
        receipt: &Receipt,
        decide: impl FnOnce(&Graph) -> Result<(Vec<Entry>, T), ApiError>,
    ) -> Result<T, ApiError> {
        let lock = graph.env_lock.lock().await;
        self.set(run, env)?;
        self.0.save(run).await?;
        let result = graph.commit_with_receipt(receipt, decide).await;
        drop(lock);
        // The request may have been refused, or may have left the run ended.
        self.delete_if_ended(graph, run).await;
        result
    }

    pub(super) async fn delete_if_ended(&self, graph: &LoadedGraph, run: &RunId) {
        let _lock = graph.env_lock.lock().await;
        if graph.run(run).await.is_ok_and(|run| run.status.has_ended()) {
            self.0.release(run).await;
        }
    }
}
