//! The secrets that clients send for a session: its environment variables and its MCP servers. Both
//! are on disk only while the session has work.

use std::path::Path;
use std::sync::Arc;

use agentd_config::ProjectConfig;
use agentd_core::{ApiError, State};
use agentd_exec::FileView;
use agentd_exec::with_git_env;
use agentd_protocol::hook::HookEvent;
use agentd_protocol::id::SessionId;
use agentd_protocol::{Env, Paths};
use agentd_workspace::Redirection;

use super::{DefaultEnv, Envs, Session};
use crate::extensions::hooks::exports::Exports;

/// The environments and MCP servers of all sessions. Cheap to clone.
#[derive(Clone)]
pub(super) struct SessionEnvs {
    pub(super) variables: Arc<Envs<SessionId>>,
    /// The definitions of the MCP servers that clients brought, by the server's name. They may hold
    /// keys, so they are kept as environments are.
    pub(super) servers: Arc<Envs<SessionId>>,
    exports: Exports,
}

impl SessionEnvs {
    pub(super) fn new(paths: &Paths, default_env: &DefaultEnv) -> Self {
        let servers = Envs::new(paths.data.join("session-mcp"), DefaultEnv::default());
        Self {
            variables: Arc::new(Envs::new(paths.data.join("env"), default_env.clone())),
            servers: Arc::new(servers),
            exports: Exports::new(paths),
        }
    }

    /// Makes the environment that came with a request the session's, if the request had one.
    pub(super) fn update(&self, id: &SessionId, env: Option<Env>) -> Result<(), ApiError> {
        match env {
            Some(env) => self.variables.give(id, env),
            None => Ok(()),
        }
    }

    /// The environment of the programs that run for the session. Any client may replace the session's
    /// environment, so a worktree's paths are put in at each use.
    pub(super) async fn for_commands(
        &self,
        session: &Session,
        view: &FileView,
        config: &ProjectConfig,
    ) -> Arc<Env> {
        let mut env = self.variables.of(&session.id).await;
        if !config.settings.env.is_empty() {
            config.settings.add_env_to(Arc::make_mut(&mut env));
        }
        if config
            .hooks
            .iter()
            .any(|hook| hook.event == HookEvent::SessionStart)
        {
            let exported = self.exports.of(&session.id).await;
            Arc::make_mut(&mut env).extend(exported);
        }
        let Some(worktree) = view.worktree.clone() else {
            return env;
        };
        let adapt = move || {
            let into_worktree = Redirection {
                from: &worktree.checkout,
                to: &worktree.path,
            };
            agentd_workspace::environment(&env, into_worktree)
        };
        Arc::new(tokio::task::spawn_blocking(adapt).await.unwrap_or_default())
    }

    /// Does `work` so that the daemon's git has the environment that came with the request, or else
    /// the session's.
    pub(super) async fn with_git<F: Future>(
        &self,
        id: &SessionId,
        given: Option<Env>,
        checkout: &Path,
        work: F,
    ) -> F::Output {
        let env = match given {
            Some(env) => Arc::new(env),
            None => self.variables.of(id).await,
        };
        with_git_env(env, checkout, work).await
    }

    /// Writes the session's files. The caller is about to give the session work.
    pub(super) async fn save(&self, id: &SessionId) -> Result<(), ApiError> {
        self.variables.save(id).await?;
        self.servers.save(id).await
    }

    /// Writes the session's files if the session has work.
    pub(super) async fn save_if_busy(&self, session: &Session) -> Result<(), ApiError> {
        let _queue = session.queue_lock.lock().await;
        if session.journal.read(State::has_work) {
            self.save(&session.id).await?;
        }
        Ok(())
    }

    /// Removes the session's files if the session has no work, and the log on disk says so too.
    pub(super) async fn release_if_idle(&self, session: &Session) {
        let _queue = session.queue_lock.lock().await;
        for envs in [&self.variables, &self.servers] {
            if !session.journal.read(State::has_work)
                && envs.may_have_file(&session.id)
                && session.journal.sync().await.is_ok()
            {
                envs.release(&session.id).await;
            }
        }
    }

    /// Removes all that is kept for a deleted session.
    pub(super) async fn forget(&self, id: &SessionId) {
        self.variables.forget(id).await;
        self.servers.forget(id).await;
        self.exports.forget(id).await;
    }

    /// Removes the files that a crash left behind: those of the sessions that are not `in_use`.
    pub(super) async fn sweep(&self, in_use: impl Fn(&SessionId) -> bool) {
        self.variables.sweep(&in_use).await;
        self.servers.sweep(&in_use).await;
    }
}
