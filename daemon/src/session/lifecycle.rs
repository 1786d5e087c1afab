//! The life of a session as a client sees it: `session/create`, `session/update` and `session/end`,
//! and resuming when the daemon starts.

use std::sync::Arc;

use agentd_config::Config;
use agentd_core::{ApiError, Entry, Presence, Profile};
use agentd_protocol::Method;
use agentd_protocol::agent::{Applied, SessionApply};
use agentd_protocol::id::{MessageId, SessionId, TurnId};
use agentd_protocol::session::{
    NewSession, PermissionMode, Session as Summary, SessionCreate, SessionCreated, SessionEnded,
    SessionUpdate, SessionUpdated,
};
use agentd_protocol::turn::{Delivery, PromptQueued};
use agentd_store::{Batch, Receipt, SessionFilter, StoreError};
use agentd_text::headline;

use super::added_folders::{self, FolderChange};
use super::create::{ForkOrigin, MAX_TITLE_BYTES};
use super::scope::Scopes;
use super::session_envs::SessionEnvs;
use super::{Creator, OnFault, SessionSetup, Sessions, Worktrees, folder};
use crate::context::EXTRACT_MEMORIES;
use crate::extensions::hooks::{HookInput, Hooks};
use crate::routing::Router;
use crate::tools::Scope;

/// How many model calls the pass that saves a session's memories may make.
const MAX_MEMORY_STEPS: u32 = 6;

/// Creates, updates and ends sessions for clients. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Lifecycle {
    pub(super) sessions: Sessions,
    pub(super) creator: Creator,
    pub(super) worktrees: Worktrees,
    pub(super) envs: SessionEnvs,
    pub(super) scopes: Scopes,
    pub(super) config: Config,
    pub(super) hooks: Hooks,
}

impl Lifecycle {
    /// Creates an empty session in a client's folder.
    pub(crate) async fn create(&self, params: SessionCreate) -> Result<NewSession, ApiError> {
        let key = params.idempotency_key.clone();
        let carry_out = |receipt| self.create_once(params, receipt);
        self.sessions
            .store()
            .once(SessionCreate::NAME, key.as_deref(), carry_out)
            .await
    }

    async fn create_once(
        &self,
        params: SessionCreate,
        receipt: Receipt,
    ) -> Result<NewSession, ApiError> {
        let cwd = folder(&params.cwd).await?;
        let config = self.config.project(&cwd).await;
        config.usable()?;
        Router::check(params.model.as_deref(), &config.settings)?;
        Router::check_local(
            params.model.as_deref(),
            params.local_only || config.is_local_only(),
        )?;

        let id = SessionId::generate();
        if let Some(env) = params.env {
            self.envs.variables.give(&id, env)?;
        }
        let permissions = &config.settings.permissions;
        permissions.permit(params.permission_mode)?;
        let default_mode = permissions.effective(permissions.mode);
        let created = SessionCreated::new(cwd, params.permission_mode.unwrap_or(default_mode))
            .model(params.model)
            .effort(params.effort)
            .local_only(params.local_only)
            .title(params.title);
        let result = NewSession::new(&id);
        let setup = SessionSetup {
            in_worktree: params.worktree,
            statements: Vec::from_iter(receipt.statement(&(&id).into(), &result)?),
            ..SessionSetup::new(id.clone())
        };
        let checkout = created.cwd.clone();
        let creating = self.creator.create(created, setup);
        self.envs.with_git(&id, None, &checkout, creating).await?;
        Ok(result)
    }

    /// Merges the changes in a session's worktree into its checkout.
    pub(crate) async fn apply(&self, params: SessionApply) -> Result<Applied, ApiError> {
        let id = &params.session_id;
        let checkout = self.sessions.summary(id).await?.cwd;
        let applying = self.worktrees.apply(id, OnFault::Fail);
        self.envs
            .with_git(id, params.env, &checkout, applying)
            .await
    }

    /// Changes the settings that the request names, and returns the new summary.
    pub(crate) async fn update(&self, params: SessionUpdate) -> Result<Summary, ApiError> {
        let session = self.sessions.open(&params.session_id).await?;
        let cwd = session.journal.read(|state| state.cwd.clone());
        let old_mode = session.journal.read(|state| state.mode);
        let config = self.config.project(&cwd).await;
        Router::check(params.model.as_deref(), &config.settings)?;
        let was_local_only = session.journal.read(|state| state.local_only);
        let local_only = params.local_only || was_local_only || config.is_local_only();
        Router::check_local(params.model.as_deref(), local_only)?;
        config.settings.permissions.permit(params.permission_mode)?;
        let title = params.title.map(|title| headline(&title, MAX_TITLE_BYTES));
        if title.as_ref().is_some_and(String::is_empty) {
            return Err(ApiError::invalid("the title is empty"));
        }
        let paths = self.scopes.paths.clone();
        let folders = agentd_exec::blocking(move || {
            let add = &params.add_directories;
            FolderChange::resolve(add, &params.remove_directories, &config.project, &paths)
        })
        .await??;

        if let Some(servers) = params.mcp_servers {
            let servers = agentd_mcp::brought::check(servers)?;
            self.envs.servers.set(&session.id, Arc::new(servers));
            self.envs.save_if_busy(&session).await?;
        }
        let mut updated = SessionUpdated::new()
            .default_effort(params.default_effort)
            .model(params.model)
            .permission_mode(params.permission_mode.filter(|mode| *mode != old_mode))
            .effort(params.effort)
            .title(title)
            .local_only(params.local_only)
            .ask_again(params.ask_again);
        let (commit, ()) = session.journal.transact(|state| {
            // A rule is revoked by dropping all of them, and giving the others anew.
            if !updated.ask_again && state.allow.iter().any(|rule| params.revoke.contains(rule)) {
                updated.ask_again = true;
                updated.allow = state.allow.clone();
                updated.allow.retain(|rule| !params.revoke.contains(rule));
            }
            updated.additional_directories = folders.applied_to(&state.added_folders)?;
            let new_folders = updated.additional_directories.as_deref();
            let notice = new_folders.and_then(added_folders::notice);

            let mut batch = Batch::default();
            if updated != SessionUpdated::new() {
                batch.entries.push(Entry::new(updated));
            }
            batch.entries.extend(notice);
            Ok::<_, ApiError>((batch, ()))
        })?;
        commit.wait().await?;
        Ok(session.journal.read(|state| state.summary(&session.id)))
    }

    /// Ends a session, and saves its memories in the background if the settings ask for that. A
    /// later prompt starts the session again.
    pub(crate) async fn end(&self, id: &SessionId) -> Result<(), ApiError> {
        let Some(scope) = self.record_end(id).await? else {
            return Ok(());
        };
        let is_root = scope.journal.read(|state| state.parent.is_none());
        // An external agent has none of the memory tools.
        let has_model = scope.journal.read(|state| !state.is_external());
        if scope.config.settings.memory.extract && is_root && has_model {
            self.extract_memories(&scope).await?;
        }
        Ok(())
    }

    /// Resumes every session that had work when the last daemon stopped.
    pub(crate) async fn resume_all(&self) -> Result<(), StoreError> {
        let filter = SessionFilter {
            with_work: true,
            ..SessionFilter::default()
        };
        let busy = self
            .sessions
            .store()
            .sessions()
            .list(filter, u32::MAX)
            .await?;
        self.worktrees.recover(&busy).await;
        for summary in &busy {
            // Loading a session starts its runner.
            if let Err(error) = self.sessions.open(&summary.session_id).await {
                tracing::error!(session = %summary.session_id, %error, "cannot resume a session");
            }
        }
        self.envs.sweep(|id| self.sessions.is_loaded(id)).await;
        Ok(())
    }

    /// Records a session's end, runs its SessionEnd hooks, and returns their scope. Does nothing if
    /// a turn is running, or if the session has had no prompt since its last end.
    pub(super) async fn record_end(&self, id: &SessionId) -> Result<Option<Scope>, ApiError> {
        let session = self.sessions.open(id).await?;
        let ended = session.journal.transact(|state| {
            let can_end = state.presence == Presence::Started && state.turn.is_none();
            match &state.last_turn {
                Some((last_turn, _)) if can_end => {
                    Ok((Entry::new(SessionEnded::new()).into(), last_turn.clone()))
                }
                _ => Err(()),
            }
        });
        let Ok((_, last_turn)) = ended else {
            return Ok(None);
        };

        let scope = self.scopes.build(&session, &last_turn).await;
        let input = HookInput::SessionEnd { reason: "other" };
        scope.hook(&self.hooks, input).await;
        session.journal.sync().await?;
        Ok(Some(scope))
    }

    /// Starts the background pass that saves a finished session's memories. The pass is a fork of
    /// the session that has only the memory tools.
    async fn extract_memories(&self, scope: &Scope) -> Result<(), ApiError> {
        let (created, last_seq) = scope.journal.read(|state| {
            let created = SessionCreated::new(&state.cwd, PermissionMode::Plan)
                .model(state.model.clone())
                .parent_id(scope.session_id.clone())
                .name("memory".to_owned())
                .title("Save memories".to_owned());
            (created, state.seq)
        });
        let turn = TurnId::generate();
        let profile = Profile {
            tools: Some(vec!["save_memory".to_owned(), "list_memory".to_owned()]),
            unattended: true,
            max_steps: Some(MAX_MEMORY_STEPS),
            // An awaited turn sends its parent no report, which would wake the ended session.
            awaited_turn: Some(turn.clone()),
            ..Profile::default()
        };
        let prompt = PromptQueued::new(MessageId::generate(), EXTRACT_MEMORIES, Delivery::Queue);

        // A fork copies only committed events.
        scope.journal.sync().await?;
        let setup = SessionSetup {
            profile: Some(profile),
            env: Some(scope.env.clone()),
            fork_of: Some(ForkOrigin::session(&scope.session_id, last_seq)),
            first_entries: vec![Entry::in_turn(&turn, prompt)],
            ..SessionSetup::new(SessionId::generate())
        };
        self.creator.create(created, setup).await?;
        Ok(())
    }
}
