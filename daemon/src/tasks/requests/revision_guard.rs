//! Keeps a paired device's comments from running anything unasked outside a sandbox.
//!
//! A comment is free text to an agent that has its session's rights. A lower mode for that one turn
//! would not do, because checks, parent sessions and later turns would run what the agent wrote.

use agentd_core::ApiError;
use agentd_core::tasks::{Graph, rework};
use agentd_exec::{Confinement, Exec};
use agentd_protocol::code;
use agentd_protocol::id::{RunId, SessionId};
use agentd_protocol::review::TaskRevise;
use agentd_protocol::session::PermissionMode;

use crate::session::Sessions;
use crate::tasks::graphs::{Graphs, RunQuery};

#[derive(Clone)]
pub(crate) struct RevisionGuard {
    pub(crate) graphs: Graphs,
    pub(crate) sessions: Sessions,
    pub(crate) exec: Exec,
}

impl RevisionGuard {
    /// Checks the session, and all that act on its answer: its ancestors, and its run.
    pub(crate) async fn check_session(&self, id: &SessionId) -> Result<(), ApiError> {
        let mut next = Some(id.clone());
        while let Some(id) = next {
            let session = self.sessions.open(&id).await?;
            self.check_mode(session.journal.read(|state| state.mode))?;
            if let Some(run) = session.journal.read(|state| state.profile.run.clone()) {
                let query = RunQuery {
                    run_id: Some(RunId::from(run)),
                    cwd: None,
                };
                let (_, run) = self.graphs.find_run(&query).await?;
                self.check_mode(run.spec.permission_mode)?;
            }
            next = session.journal.read(|state| state.parent.clone());
        }
        Ok(())
    }

    /// Checks the task's run, and the session that would go on with the task.
    pub(crate) async fn check_task(&self, params: &TaskRevise) -> Result<(), ApiError> {
        let cwd = params.cwd.as_deref();
        let (graph, index) = self.graphs.find_task(&params.task_id, cwd).await?;
        let mode_of_run = |graph: &Graph| {
            let state = rework::run_of_landed_task(graph, index)?;
            Ok(state.run.spec.permission_mode)
        };
        self.check_mode(graph.read_committed(mode_of_run).await?)?;

        let Some(id) = graph.read(|graph| graph.nodes[index].landing_session().cloned()) else {
            return Ok(());
        };
        match self.check_session(&id).await {
            // The session was deleted, and the revision gets a new one in the run's mode.
            Err(error) if error.code == code::NOT_FOUND => Ok(()),
            result => result,
        }
    }

    fn check_mode(&self, mode: PermissionMode) -> Result<(), ApiError> {
        let has_sandbox = self.exec.confinement() != Confinement::None;
        match mode {
            PermissionMode::Default | PermissionMode::DontAsk | PermissionMode::Plan => Ok(()),
            PermissionMode::AcceptEdits | PermissionMode::Auto if has_sandbox => Ok(()),
            _ => Err(ApiError::new(
                code::FORBIDDEN,
                format!(
                    "this work is in {mode} mode and has no sandbox, so a paired device cannot \
                     revise it; send the comments from the daemon's machine"
                ),
            )),
        }
    }
}
