//! `Scope`: the session and the turn in which a tool is called or a hook is run.

use std::path::PathBuf;
use std::sync::Arc;

use agentd_config::ProjectConfig;
use agentd_config::hooks::Hook;
use agentd_core::{Detail, Entry, Setback, State, outage};
use agentd_exec::Exec;
use agentd_mcp::Place;
use agentd_mcp::brought::{self, Brought};
use agentd_policy::Policy;
use agentd_protocol::hook::HookFinished;
use agentd_protocol::id::{SessionId, TurnId};
use agentd_protocol::outage::Outage;
use agentd_protocol::session::Warning;
use agentd_protocol::turn::TurnPaused;
use agentd_protocol::{Env, EventKind, Time};
use agentd_store::{Commit, Journal, Store};
use agentd_workspace::{Owner, ProjectCopy};

use super::excerpt::cut_detail;
use super::files::{APPLY_PATCH, hook_each_file};
use super::undoable::Watched;
use crate::extensions::hooks::{
    HookInput, HookOutcome, HookScope, Hooks, SessionFacts, transcript,
};
use crate::memory::{MemoryView, Reader};
use crate::surroundings::Surroundings;

/// The session and the turn in which a call is made. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Scope {
    /// The session's log. A tool reads the session's state through it, and appends only what
    /// happens after the call has ended, such as the end of a job.
    pub(crate) journal: Arc<Journal<State>>,
    pub(crate) session_id: SessionId,
    pub(crate) turn_id: TurnId,
    /// The turns whose checkpoints get this turn's changes: itself, and those of the sessions above
    /// it that work in the same folder.
    pub(crate) owners: Vec<Owner>,
    /// Set in the scope of a call whose changes are being recorded, and of the jobs that it starts.
    pub(crate) watched: Option<Watched>,
    /// The session's folder on the host, as a canonical path.
    pub(crate) cwd: PathBuf,
    /// The client's environment, the providers' keys included.
    pub(crate) env: Arc<Env>,
    /// The MCP servers that the client defined for this session alone.
    pub(crate) servers: Arc<Brought>,
    pub(crate) config: Arc<ProjectConfig>,
    /// The hooks in the files of the session's kind of agent and of its skills.
    pub(crate) own_hooks: Arc<[Hook]>,
    /// The rules, and what the paths in a call mean on the host.
    pub(crate) policy: Arc<Policy>,
    pub(crate) surroundings: Surroundings,
    pub(crate) exec: Exec,
    /// Nothing of this session may go to a model that is not on this machine.
    pub(crate) local_only: bool,
    /// How many bytes of a result the model is sent. The pipeline stores a longer result, and sends
    /// its start and its end.
    pub(crate) budget: usize,
}

impl Scope {
    /// Appends an event of this turn to the session's log.
    pub(crate) fn append(&self, kind: impl Into<EventKind>) -> Commit {
        self.journal.append(Entry::in_turn(&self.turn_id, kind))
    }

    /// The folder in which the next command starts, and from which a call's relative paths lead.
    pub(crate) fn current_folder(&self) -> PathBuf {
        self.journal.read(|state| state.current_folder().clone())
    }

    /// The current folder, if a `cd` has led out of the session's own.
    pub(crate) fn moved_to(&self) -> Option<PathBuf> {
        Some(self.current_folder()).filter(|folder| *folder != self.cwd)
    }

    /// Warns the user, unless the session has given this warning already. A scope that only serves
    /// to show a request has no turn under way, and gives no warning.
    pub(crate) fn warn_once(&self, message: String) {
        self.warn_once_with(message, Detail::default());
    }

    /// Does the same for a text of the user's that the model is not shown whole. Whoever watches a
    /// run gets these warnings of its attempts too.
    pub(crate) fn warn_of_cut(&self, message: String) {
        self.warn_once_with(message, cut_detail());
    }

    fn warn_once_with(&self, message: String, detail: Detail) {
        let is_due = |state: &State| state.turn.is_some() && !state.warnings.contains(&message);
        if self.journal.read(is_due) {
            let warning = Entry::in_turn(&self.turn_id, Warning::new(message));
            self.journal.append(warning.with(detail));
        }
    }

    /// Returns the event with which this turn waits for its surroundings.
    pub(crate) fn pause_for(&self, found: Outage) -> TurnPaused {
        let pause = |state: &State| outage::pause(state, found, None, Time::now());
        self.journal.read(pause)
    }

    /// Runs the hooks that match `input`, and records each run in the session's log.
    pub(crate) async fn hook(&self, hooks: &Hooks, input: HookInput<'_>) -> HookOutcome {
        if let Some(arguments) = input.arguments_of(APPLY_PATCH) {
            return Box::pin(hook_each_file(arguments, input, self, hooks)).await;
        }
        self.hook_with_env_file(hooks, input, None).await
    }

    /// Does the same as [`Self::hook`], and names a file in which the hooks may export variables.
    pub(crate) async fn hook_with_env_file(
        &self,
        hooks: &Hooks,
        input: HookInput<'_>,
        env_file: Option<PathBuf>,
    ) -> HookOutcome {
        let agent = |state: &State| state.agent.clone().filter(|_| state.parent.is_some());
        let mut hook_scope = HookScope {
            session: SessionFacts {
                hooks: self.own_hooks.clone(),
                agent: self.journal.read(agent),
                current_folder: self.moved_to(),
                view: self.policy.view().clone(),
                transcript: None,
                env_file,
                wake: None,
            },
            config: &self.config,
            session_id: &self.session_id,
            cwd: &self.cwd,
            worktree: self.policy.view().worktree.as_ref(),
            env: &self.env,
            secrets: brought::secrets(&self.servers),
            mode: self.journal.read(|state| state.mode),
        };
        if hooks.any_matches(&hook_scope, &input) {
            let messages = self.journal.read(|state| state.conversation.messages());
            let written = transcript::write(&self.exec, &self.session_id, messages).await;
            // A hook must also run on a full disk, to tell of it.
            hook_scope.session.transcript = written.ok();
            let scope = self.clone();
            hook_scope.session.wake = Some(Arc::new(move |text: &str| {
                super::rewake::tell(&scope, text)
            }));
        }
        let scope = self.clone();
        let record = move |run: HookFinished| drop(scope.append(run));
        hooks.run(&hook_scope, input, record).await
    }

    /// Ends the turn at its next step, if a hook gave a reason to stop.
    pub(super) fn halt(&self, reason: Option<&str>) {
        let Some(reason) = reason else {
            return;
        };
        let detail = Detail {
            setback: Some(Setback::Halted),
            ..Detail::default()
        };
        let warning = Entry::in_turn(&self.turn_id, Warning::new(reason));
        self.journal.append(warning.with(detail));
    }

    /// Returns the memories that this session can read and write.
    pub(crate) fn memories<'a>(&'a self, store: &'a Store) -> MemoryView<'a> {
        let agent = self.journal.read(|state| state.agent.clone());
        MemoryView {
            store,
            project: &self.config.project,
            reader: Reader::Agent(agent),
        }
    }

    /// Returns the place of this session's throw-away copy of the project. It lies beside the
    /// session's temporary folder, so that it expires as that does if nothing removes it.
    pub(crate) fn project_copy(&self) -> ProjectCopy {
        let temporary = self.exec.temporary_folder(&self.session_id);
        ProjectCopy {
            root: self.config.project.root.clone(),
            session_view: self.policy.view().clone(),
            folder: agentd_policy::resolve(&temporary.with_extension("copy")),
            exec: self.exec.clone(),
        }
    }

    /// Returns what decides which MCP servers this session has.
    pub(crate) fn place(&self) -> Place {
        Place {
            config: self.config.clone(),
            env: self.env.clone(),
            session: Some(self.session_id.clone()),
            brought: self.servers.clone(),
        }
    }
}
