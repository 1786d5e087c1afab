//! Deletes sessions, one by one or by age. A session goes with its subagents and with all that the
//! daemon keeps for it. Nothing is ever deleted unless a client asks.

use std::path::Path;

use agentd_core::{ApiError, State};
use agentd_mcp::Mcp;
use agentd_protocol::agent::Worktree;
use agentd_protocol::id::SessionId;
use agentd_protocol::session::{Session as Summary, SessionStatus};
use agentd_protocol::{Env, Time, code};
use agentd_store::{SessionFilter, Statement};
use agentd_workspace::{Checkpoints, worktree};

use crate::session::session_envs::SessionEnvs;
use crate::session::{Lifecycle, Sessions, Worktrees, tree};
use crate::tools::jobs::Jobs;

/// Deletes sessions. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Deleter {
    pub(in crate::session) sessions: Sessions,
    pub(in crate::session) lifecycle: Lifecycle,
    pub(in crate::session) worktrees: Worktrees,
    pub(in crate::session) envs: SessionEnvs,
    pub(in crate::session) jobs: Jobs,
    pub(in crate::session) mcp: Mcp,
    pub(in crate::session) checkpoints: Checkpoints,
    /// The environment that came with the request, in which git looks at worktrees.
    pub(crate) client_env: Option<Env>,
}

/// What a deletion does about a worktree whose changes were never applied.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unapplied {
    Refuse,
    Drop,
}

impl Deleter {
    /// Deletes a session and its subagents, and returns their summaries.
    pub(crate) async fn delete(
        &self,
        id: &SessionId,
        unapplied: Unapplied,
    ) -> Result<Vec<Summary>, ApiError> {
        let tree = self.deletable_tree(id, unapplied).await?;
        // Children go first, so that a crash leaves no child without its parent.
        for session in tree.iter().rev() {
            self.delete_one(session).await?;
        }
        Ok(tree)
    }

    /// Lists the root sessions whose whole tree has been idle since before a time, and has no work
    /// to lose.
    pub(crate) async fn prunable(
        &self,
        before: Time,
        cwd: Option<&Path>,
    ) -> Result<Vec<Summary>, ApiError> {
        let filter = SessionFilter {
            cwd,
            older_than: Some((before.unix_millis(), "")),
            ..SessionFilter::default()
        };
        let mut prunable = Vec::new();
        for old in self
            .sessions
            .store()
            .sessions()
            .list(filter, u32::MAX)
            .await?
        {
            if old.parent_id.is_none() && self.is_prunable(&old.session_id, before).await {
                prunable.push(old);
            }
        }
        Ok(prunable)
    }

    /// Deletes the `prunable` sessions that nobody has used meanwhile, and returns those.
    pub(crate) async fn prune(
        &self,
        prunable: Vec<Summary>,
        before: Time,
    ) -> Result<Vec<Summary>, ApiError> {
        let mut pruned = Vec::new();
        for old in prunable {
            if self.is_prunable(&old.session_id, before).await {
                self.delete(&old.session_id, Unapplied::Refuse).await?;
                pruned.push(old);
            }
        }
        Ok(pruned)
    }

    async fn is_prunable(&self, id: &SessionId, before: Time) -> bool {
        let tree = self.deletable_tree(id, Unapplied::Refuse).await;
        tree.is_ok_and(|tree| tree.iter().all(|session| session.updated_at < before))
    }

    /// Returns a session and all below it, parents first. Fails if any of them would lose work.
    async fn deletable_tree(
        &self,
        root: &SessionId,
        unapplied: Unapplied,
    ) -> Result<Vec<Summary>, ApiError> {
        let mut tree = vec![self.sessions.summary(root).await?];
        tree.extend(tree::descendants(self.sessions.store(), root).await?);
        for session in &tree {
            let id = &session.session_id;
            let looks_busy = session.status != SessionStatus::Idle || session.running_jobs > 0;
            if looks_busy && !self.is_unreadable(id).await {
                return Err(busy_error(id));
            }
            let (Some(worktree), Unapplied::Refuse) = (&session.worktree, unapplied) else {
                continue;
            };
            let env = self.client_env.clone();
            let looking = self.has_unapplied_work(session, worktree);
            if self
                .envs
                .with_git(id, env, &worktree.origin, looking)
                .await?
            {
                return Err(ApiError::conflict(format!(
                    "session {id} has changes on branch {} that were never applied: `agentctl \
                     session apply` keeps them, and --force drops them",
                    worktree.branch
                )));
            }
        }
        Ok(tree)
    }

    async fn has_unapplied_work(
        &self,
        session: &Summary,
        worktree: &Worktree,
    ) -> Result<bool, ApiError> {
        // With no folder, all that is left is a branch, which stays in the repository that is away.
        let is_away = tokio::fs::metadata(&worktree.origin).await.is_err();
        if is_away && worktree::is_lost(worktree).await {
            return Ok(false);
        }
        let cannot_tell = |why: String| {
            ApiError::conflict(format!(
                "it cannot be told whether session {} has changes that were never applied, so it \
                 stays unless you give --force: {why}",
                session.session_id
            ))
        };
        if is_away {
            let origin = worktree.origin.display();
            return Err(cannot_tell(format!(
                "its project's folder {origin} is away"
            )));
        }
        let changed = worktree::unapplied(worktree, &session.title).await;
        let changed = changed.map_err(|error| cannot_tell(format!("{error:#}")))?;
        if !changed.is_empty() {
            return Ok(true);
        }
        let ignored = self.worktrees.ignored_work(session, worktree).await?;
        Ok(!ignored.is_empty())
    }

    /// Deletes a session's log, and then all else that is kept for the session.
    async fn delete_one(&self, summary: &Summary) -> Result<(), ApiError> {
        let id = &summary.session_id;
        if self.is_unreadable(id).await {
            let deletion = Statement::delete_stream(&id.into());
            self.sessions.store().write(deletion).await?;
        } else {
            self.end_and_delete_log(id).await?;
        }

        self.envs.forget(id).await;
        self.jobs.forget(id).await;
        self.mcp.stop_for_session(id).await;
        self.checkpoints.forget(vec![id.clone()]).await?;
        if let Some(worktree) = &summary.worktree
            && let Err(error) = worktree::remove(worktree).await
        {
            tracing::warn!(session = %id, "its worktree was not removed: {error:#}");
        }
        Ok(())
    }

    async fn end_and_delete_log(&self, id: &SessionId) -> Result<(), ApiError> {
        self.lifecycle.record_end(id).await?;
        let session = self.sessions.open(id).await?;
        let _no_new_prompt = session.queue_lock.lock().await;
        if session.journal.read(State::has_work) {
            return Err(busy_error(id));
        }

        session.stop_runner.cancel();
        let deletion = Statement::delete_stream(&id.into());
        let deleted = session.journal.close_with(deletion).wait().await;
        // The journal is closed even if the deletion failed, so the session is unloaded either way.
        self.sessions.remove(id);
        Ok(deleted?)
    }

    /// Whether the session's log is damaged. Such a session has no runner, whatever its summary
    /// says, and deleting it is all that can be done.
    async fn is_unreadable(&self, id: &SessionId) -> bool {
        let opened = self.sessions.open(id).await;
        opened.is_err_and(|error| error.code == code::STORAGE)
    }
}

fn busy_error(id: &SessionId) -> ApiError {
    ApiError::conflict(format!(
        "session {id} has a turn or a job under way: end it with `agentctl session cancel` or \
         `job stop`"
    ))
}
