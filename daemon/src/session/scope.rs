//! Builds the [`Scope`] that a step works under: the settings as they are now, the client's
//! environment, and the permission policy. Each step gets a new scope, so that a change to any of
//! these applies from the next step on.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::{Config, ProjectConfig};
use agentd_core::{State, pressure};
use agentd_exec::{Confinement, Exec, FileView, TEMPORARY_FOLDERS, WorktreeView};
use agentd_policy::{Policy, Stance, resolve};
use agentd_protocol::Paths;
use agentd_protocol::id::TurnId;
use agentd_protocol::session::PermissionMode;

use super::session_envs::SessionEnvs;
use super::{Session, Sessions, hosts, outage, tree};
use crate::extensions::hooks::declared::HookFiles;
use crate::tools::Scope;

/// Builds scopes. Cheap to clone.
#[derive(Clone)]
pub(super) struct Scopes {
    pub(super) sessions: Sessions,
    pub(super) envs: SessionEnvs,
    pub(super) config: Config,
    pub(super) exec: Exec,
    pub(super) paths: Arc<Paths>,
}

impl Scopes {
    /// Builds the scope of a turn, which need not be the running turn.
    pub(super) async fn build(&self, session: &Session, turn: &TurnId) -> Scope {
        let journal = &session.journal;
        let cwd = journal.read(|state| state.cwd.clone());
        let (parent, mode) = journal.read(|state| (state.parent.clone(), state.mode_now()));
        let mut limits = tree::inherited_limits(&self.sessions, parent, mode).await;
        let config = self.config.project(&cwd).await;
        limits.mode = config.settings.permissions.effective(limits.mode);

        let mut allow = journal.read(|state| allow_rules(state, turn));
        allow.extend(limits.allow);
        allow.extend(hosts::rules(&self.sessions, session).await);
        let deny = journal.read(State::deny_rules);
        let mut readable = vec![self.exec.output_folder(&session.id)];
        journal.read(|state| readable.extend(state.conversation.skill_folders.iter().cloned()));
        let stance = Stance {
            mode: limits.mode,
            cwd: &cwd,
            allow: &allow,
            deny: &deny,
            readable: &readable,
            sandbox: self.exec.confinement(),
        };
        let mut added_folders = limits.folders;
        journal.read(|state| added_folders.extend_from_slice(&state.added_folders));
        let view = self
            .view(session, &config, limits.mode, &added_folders)
            .await;
        let env = self.envs.for_commands(session, &view, &config).await;
        let policy = Policy::new(&config, &self.paths, stance)
            .with_env(env.clone())
            .with_added_folders(added_folders)
            .with_view(view);

        let local_only =
            limits.local_only || config.is_local_only() || journal.read(|state| state.local_only);
        let budget = journal.read(|state| {
            let selected = state.conversation.selected.as_ref();
            let selected = selected.filter(|_| !state.is_external());
            let window = selected.map(|selected| selected.context_window);
            let calls = state.turn.as_ref().map_or(0, |turn| turn.calls.len());
            pressure::result_budget(window, calls, config.settings.context.result_bytes)
        });
        let scope = Scope {
            journal: journal.clone(),
            session_id: session.id.clone(),
            turn_id: turn.clone(),
            owners: tree::owners(&self.sessions, session, turn).await,
            watched: None,
            own_hooks: journal.read(HookFiles::of).load(&config).await,
            env,
            exec: self.exec.clone(),
            servers: self.envs.servers.of(&session.id).await,
            policy: Arc::new(policy),
            surroundings: outage::surroundings(&self.sessions, &self.paths, session).await,
            local_only,
            budget,
            cwd,
            config,
        };
        scope.learn_secret_settings();
        // The record of a result has just looked at the files, and nothing has run since.
        let seq = journal.read(|state| state.seq);
        if session.secrets_learned_at.lock().take() != Some(seq) {
            scope.learn_secrets_of_project().await;
        }
        scope
    }

    /// How the file tree looks to the session's commands.
    async fn view(
        &self,
        session: &Session,
        config: &ProjectConfig,
        mode: PermissionMode,
        added_folders: &[PathBuf],
    ) -> FileView {
        let has_namespaces = self.exec.confinement() == Confinement::Namespaces;
        let has_own_tmp = has_namespaces
            && mode != PermissionMode::BypassPermissions
            && !shares_host_tmp(config, added_folders);
        let temporary = has_own_tmp.then(|| resolve(&self.exec.temporary_folder(&session.id)));

        let Some(worktree) = session.journal.read(|state| state.worktree.clone()) else {
            return FileView {
                worktree: None,
                temporary,
            };
        };
        let path = worktree.path.clone();
        let saved = tokio::task::spawn_blocking(move || WorktreeView::load(&path)).await;
        let saved = saved.ok().flatten().filter(|_| has_namespaces);
        FileView {
            worktree: Some(saved.unwrap_or_else(|| WorktreeView::apart(&worktree))),
            temporary,
        }
    }
}

/// Whether the workspace or a setting gives commands the host's `/tmp` itself.
fn shares_host_tmp(config: &ProjectConfig, added_folders: &[PathBuf]) -> bool {
    let settings = &config.settings;
    let mut shared = std::iter::once(&config.project.root)
        .chain(&settings.sandbox.writable)
        .chain(&settings.sandbox.readable)
        .chain(&settings.permissions.additional_directories)
        .chain(added_folders);
    shared.any(|folder| {
        TEMPORARY_FOLDERS
            .iter()
            .any(|temporary| folder == Path::new(temporary))
    })
}

/// The allow rules of the session's profile, those that approvals have given the session, and
/// those that came with this turn's prompt.
fn allow_rules(state: &State, turn: &TurnId) -> Vec<String> {
    let mut rules = [state.profile.allow.as_slice(), &state.allow].concat();
    if let Some(running) = &state.turn
        && running.id == *turn
    {
        rules.extend(running.allow.iter().cloned());
    }
    rules
}
