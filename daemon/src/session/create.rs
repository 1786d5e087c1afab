//! Makes a session's first commit. Every new session comes through here: a user's, a fork, an
//! import, a subagent's, a task's and a schedule's.

use std::sync::Arc;

use agentd_core::{ApiError, Detail, Entry, Profile, State};
use agentd_protocol::Env;
use agentd_protocol::agent::Worktree;
use agentd_protocol::id::SessionId;
use agentd_protocol::message::Usage;
use agentd_protocol::session::{SessionCreated, SessionForked, Warning};
use agentd_protocol::turn::{TurnFinished, TurnStatus};
use agentd_store::{Batch, Journal, Statement, StreamId};
use agentd_text::headline;

use super::session_envs::SessionEnvs;
use super::{Session, Sessions, Worktrees};

/// A longer title of a session is cut.
pub(super) const MAX_TITLE_BYTES: usize = 200;

/// Creates sessions. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Creator {
    pub(super) sessions: Sessions,
    pub(super) envs: SessionEnvs,
    pub(super) worktrees: Worktrees,
}

/// What a session starts with, beyond what its `session.created` event says.
pub(crate) struct SessionSetup {
    pub(crate) id: SessionId,
    /// The role and rights of a session that works for a parent, a task or a schedule.
    pub(crate) profile: Option<Profile>,
    pub(crate) env: Option<Arc<Env>>,
    pub(crate) fork_of: Option<ForkOrigin>,
    /// Whether the session gets a worktree of its own to work in.
    pub(crate) in_worktree: bool,
    /// Work that commits together with the creation, such as a first prompt.
    pub(crate) first_entries: Vec<Entry>,
    /// Other writes that commit together with the creation, such as an idempotency receipt.
    pub(crate) statements: Vec<Statement>,
}

/// The committed events that a fork starts with.
pub(crate) struct ForkOrigin {
    pub(super) session: SessionId,
    /// The stream that holds the events: the session's, or the staging stream of an import.
    pub(super) stream: StreamId,
    /// The `seq` of the last event to copy.
    pub(super) through: u64,
    /// The worktree whose work so far the fork's worktree starts with.
    pub(super) worktree: Option<Worktree>,
    /// Whether the skills that those events have loaded stay in force, with their hooks.
    pub(super) keeps_skills: bool,
}

impl Creator {
    /// Stores a new session in one commit, and starts its runner. If a session with this id exists,
    /// it is only opened, so a caller may repeat the call after a crash.
    pub(crate) async fn create(
        &self,
        created: SessionCreated,
        setup: SessionSetup,
    ) -> Result<Arc<Session>, ApiError> {
        let id = setup.id.clone();
        let in_worktree = setup.in_worktree;
        let first_commit = Box::pin(self.commit_first(created, setup));
        let session = self.sessions.open_or_create(&id, first_commit).await;
        if in_worktree {
            self.worktrees.finish_creation(&id).await;
        }
        session
    }

    async fn commit_first(
        &self,
        mut created: SessionCreated,
        setup: SessionSetup,
    ) -> Result<Arc<Journal<State>>, ApiError> {
        let id = &setup.id;
        created.title = created.title.map(|title| headline(&title, MAX_TITLE_BYTES));
        let mut warnings = Vec::new();
        if setup.in_worktree {
            let origin = setup.fork_of.as_ref();
            let start_from = origin.and_then(|origin| origin.worktree.as_ref());
            let new = self.worktrees.create(id, &created.cwd, start_from).await?;
            created.worktree = Some(new.worktree);
            created.cwd = new.cwd;
            created.untracked = new.untracked.summary();
            warnings = new.untracked.warnings();
        }
        self.set_up_envs(&created, &setup).await?;

        let store = self.sessions.store();
        let stream = id.into();
        let mut batch = Batch::default();
        let (journal, creation) = match &setup.fork_of {
            None => (Journal::create(store, &stream), Entry::new(created)),
            Some(origin) => {
                let (journal, copies) =
                    Journal::<State>::fork(store, &origin.stream, origin.through, &stream).await?;
                batch.statements = copies;
                batch.entries = journal.read(close_copied_turns);
                let forked = SessionForked::new(&origin.session, created);
                (journal, Entry::new(forked))
            }
        };
        batch.entries.push(creation.with(Detail {
            profile: setup.profile,
            keeps_skills: setup.fork_of.is_some_and(|origin| origin.keeps_skills),
            ..Detail::default()
        }));
        let warnings = warnings.into_iter().map(Warning::new);
        batch.entries.extend(warnings.map(Entry::new));
        batch.entries.extend(setup.first_entries);
        batch.statements.extend(setup.statements);
        journal.append(batch).wait().await?;
        Ok(journal)
    }

    /// Gives the new session its environment and its parent's MCP servers.
    async fn set_up_envs(
        &self,
        created: &SessionCreated,
        setup: &SessionSetup,
    ) -> Result<(), ApiError> {
        if let Some(env) = &setup.env {
            self.envs.variables.inherit(&setup.id, env).await;
        }
        if let Some(parent) = &created.parent_id {
            let servers = self.envs.servers.of(parent).await;
            self.envs.servers.inherit(&setup.id, &servers).await;
        }
        // A session that starts with work must be able to resume it after a reboot.
        if !setup.first_entries.is_empty() {
            self.envs.save(&setup.id).await?;
        }
        Ok(())
    }
}

impl SessionSetup {
    /// The setup of an empty session with the default rights.
    pub(crate) fn new(id: SessionId) -> Self {
        Self {
            id,
            profile: None,
            env: None,
            fork_of: None,
            in_worktree: false,
            first_entries: Vec::new(),
            statements: Vec::new(),
        }
    }
}

impl ForkOrigin {
    /// A stored session's events, up to and including the `seq` `through`.
    pub(super) fn session(id: &SessionId, through: u64) -> Self {
        Self {
            session: id.clone(),
            stream: id.into(),
            through,
            worktree: None,
            keeps_skills: false,
        }
    }
}

/// The entries that cancel a fork's copies of the running and queued turns. Those turns continue
/// only in the original session.
fn close_copied_turns(state: &State) -> Vec<Entry> {
    let mut entries = Vec::new();
    if let Some(turn) = &state.turn {
        let why = "This call belongs to the session that this one was forked from.";
        entries = agentd_core::abandon(turn, Some(why));
    }

    let running = state.turn.as_ref().map(|turn| &turn.id);
    let queued = state.inbox.turns().filter(|turn| Some(*turn) != running);
    for turn in running.into_iter().chain(queued) {
        let cancelled = TurnFinished::new(TurnStatus::Cancelled, "", Usage::default(), []);
        entries.push(Entry::in_turn(turn, cancelled));
    }
    entries
}
