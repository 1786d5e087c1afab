//! A session's own git worktree: creating it, preparing it for a turn, and merging its work back.
//!
//! Git and the database cannot commit together. So a marker file names each new worktree until its
//! session is stored, and a worktree whose session was never stored is removed again.

use std::path::{Path, PathBuf};

use agentd_config::{Config, ProjectConfig};
use agentd_core::tasks::briefing::file_list;
use agentd_core::{ApiError, End, Entry, State};
use agentd_exec::{Exec, WorktreeView};
use agentd_protocol::agent::{Applied, Worktree, WorktreeReady};
use agentd_protocol::id::SessionId;
use agentd_protocol::session::{Session as Summary, SessionStatus, Warning};
use agentd_protocol::turn::FailureCode;
use agentd_store::Store;
use agentd_workspace::ignored::{Sharing, only_copies};
use agentd_workspace::{UntrackedFiles, submodules, worktree};

use super::setup::{self, Before};
use super::steps::StepResult;
use super::{Session, Sessions, abandoned, kept_work, outage};
use crate::surroundings::Surroundings;
use crate::tools::Scope;

/// A marker file is named after its session, with this suffix.
const MARKER_SUFFIX: &str = ".new";

/// Manages the worktrees of sessions. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Worktrees {
    pub(super) sessions: Sessions,
    pub(super) config: Config,
    pub(super) exec: Exec,
    /// The folder that holds the worktrees and their marker files.
    pub(super) folder: PathBuf,
}

/// What a merge does about a fault of the surroundings, such as a full disk.
#[derive(Clone, Copy)]
pub(crate) enum OnFault {
    /// For a user, who can clear the fault and apply again.
    Fail,
    /// For an agent, which would go on without the work.
    Wait,
}

/// A worktree that was just made for a session.
pub(super) struct NewWorktree {
    pub(super) worktree: Worktree,
    /// The folder in it that matches the one that the session was created in.
    pub(super) cwd: PathBuf,
    pub(super) untracked: UntrackedFiles,
}

impl Worktrees {
    /// Merges a session's changes into the checkout that its worktree came from. The worktree is
    /// then removed, if that loses nothing.
    pub(crate) async fn apply(
        &self,
        id: &SessionId,
        on_fault: OnFault,
    ) -> Result<Applied, ApiError> {
        let session = self.sessions.open(id).await?;
        let _no_new_turn = session.queue_lock.lock().await;
        let (summary, is_in_turn) = session
            .journal
            .read(|state| (state.summary(id), state.turn.is_some()));
        let Some(worktree) = &summary.worktree else {
            return Err(ApiError::invalid(
                "this session has no worktree: its changes are in your checkout already",
            ));
        };
        if is_in_turn {
            return Err(ApiError::conflict(
                "the session is at work; wait for it, or cancel it",
            ));
        }

        let merge = || async {
            let config = self.config.project(&worktree.origin).await;
            // Only a folder shows the work that was kept for its submodules.
            if worktree::can_be_made_again(worktree).await? {
                worktree::ensure(worktree, None, self.sharing(&config)).await?;
            }
            let policy = agentd_policy::Policy::of_project(&config, self.config.paths());
            worktree::apply(worktree, &summary.title, policy).await
        };
        let applied = match on_fault {
            OnFault::Fail => merge().await?,
            OnFault::Wait => {
                self.surroundings(&session)
                    .await
                    .despite_faults(merge)
                    .await?
            }
        };

        if summary.status == SessionStatus::Idle && summary.running_jobs == 0 {
            let removed = match on_fault {
                OnFault::Fail => self.remove_if_applied(&summary, worktree).await,
                OnFault::Wait => self.remove_despite_faults(&summary, worktree).await,
            };
            // The work is merged, and an error would say that it is not.
            if let Err(error) = removed {
                tracing::warn!(session = %id, "its applied worktree stays: {error}");
            }
        }
        Ok(applied.ignored(self.ignored_work(&summary, worktree).await?))
    }

    /// Creates a new session's worktree from a snapshot of the checkout that holds `cwd`, or from
    /// the work in `start_from`. [`Self::finish_creation`] must follow, whether or not this
    /// succeeds.
    pub(super) async fn create(
        &self,
        id: &SessionId,
        cwd: &Path,
        start_from: Option<&Worktree>,
    ) -> Result<NewWorktree, ApiError> {
        let config = self.config.project(cwd).await;
        let root = &config.project.root;
        if !config.project.is_git {
            return Err(ApiError::invalid(format!(
                "a worktree needs a git repository, and {} is in none; run `git init`",
                cwd.display()
            )));
        }

        let worktree = worktree::for_session(&self.folder, id, root).await?;
        let marker = serde_json::to_vec(&worktree).map_err(ApiError::failed)?;
        if let Err(error) = tokio::fs::write(self.marker_file(id), marker).await {
            return Err(ApiError::failed(format!(
                "cannot make the worktree {}: {error}",
                worktree.path.display()
            )));
        }
        if let Some(earlier) = start_from {
            worktree::take_over(&worktree, earlier).await?;
        }
        let policy = agentd_policy::Policy::of_project(&config, self.config.paths());
        let untracked = worktree::start_branch(&worktree, policy).await?;
        worktree::ensure(&worktree, None, self.sharing(&config)).await?;
        if let Some(earlier) = start_from {
            submodules::take_over(&worktree, earlier).await?;
        }

        // Unlike `join`, this adds no trailing slash when `cwd` is the root itself.
        let mut inner_cwd = worktree.path.clone();
        inner_cwd.extend(cwd.strip_prefix(root).unwrap_or(Path::new("")));
        let created = tokio::fs::create_dir_all(&inner_cwd).await;
        created.map_err(ApiError::failed)?;
        Ok(NewWorktree {
            worktree,
            cwd: inner_cwd,
            untracked,
        })
    }

    /// Removes a new worktree's marker file, and the worktree too if its session was never stored.
    pub(super) async fn finish_creation(&self, id: &SessionId) {
        if let Err(error) = self.resolve_marker(id).await {
            tracing::warn!(
                session = %id,
                "a worktree without a session stays until the next start: {error:#}"
            );
        }
    }

    /// Clears what the last daemon left half done: in the worktrees of new sessions, of the `busy`
    /// sessions, and of their idle subagents, whose work may have been in the middle of a merge.
    pub(super) async fn recover(&self, busy: &[Summary]) {
        let is_busy = |id: &SessionId| busy.iter().any(|session| session.session_id == *id);
        let mut interrupted: Vec<_> = busy
            .iter()
            .filter_map(|session| session.worktree.clone())
            .collect();
        let mut to_remove = Vec::new();

        if let Ok(mut entries) = tokio::fs::read_dir(&self.folder).await {
            while let Ok(Some(entry)) = entries.next_entry().await {
                let name = entry.file_name().to_string_lossy().into_owned();
                if let Some(id) = name.strip_suffix(MARKER_SUFFIX) {
                    self.finish_creation(&id.into()).await;
                } else if let Some(id) = name.strip_suffix(abandoned::MARKER_SUFFIX) {
                    to_remove.push(SessionId::from(id));
                } else if let Ok(child) = self.sessions.summary(&name.into()).await
                    && !is_busy(&child.session_id)
                    && child.parent_id.as_ref().is_some_and(is_busy)
                {
                    interrupted.extend(child.worktree);
                }
            }
        }

        for worktree in interrupted {
            if let Err(error) = worktree::recover(&worktree).await {
                let path = worktree.path.display();
                tracing::warn!("cannot clear what was left in {path}: {error:#}");
            }
        }
        for id in to_remove {
            self.remove_in_background(id);
        }
    }

    /// The first step of a turn in a worktree. It brings back a worktree that was removed after its
    /// work was applied, and queues the project's set-up command if the worktree needs it.
    pub(super) async fn prepare_for_turn(&self, scope: &Scope) -> StepResult {
        let Err(error) = self.ensure_ready(scope).await else {
            return Ok(None);
        };
        let why = format!("The session's worktree cannot be made: {error}");
        Ok(Some(End::Failed(FailureCode::Internal, why)))
    }

    /// Removes a session's worktree unless that would lose work, and returns whether it did.
    pub(super) async fn remove_if_applied(
        &self,
        session: &Summary,
        worktree: &Worktree,
    ) -> Result<bool, ApiError> {
        if !self.ignored_work(session, worktree).await?.is_empty() {
            return Ok(false);
        }
        Ok(worktree::remove_if_applied(worktree, &session.title).await?)
    }

    /// As [`Self::remove_if_applied`], but it waits out a fault of the surroundings.
    pub(super) async fn remove_despite_faults(
        &self,
        session: &Summary,
        worktree: &Worktree,
    ) -> Result<bool, ApiError> {
        let loaded = self.sessions.open(&session.session_id).await?;
        let surroundings = self.surroundings(&loaded).await;
        surroundings
            .despite_faults(|| self.remove_if_applied(session, worktree))
            .await
    }

    pub(super) async fn surroundings(&self, session: &Session) -> Surroundings {
        outage::surroundings(&self.sessions, self.config.paths(), session).await
    }

    /// The ignored files that would be lost with the session's worktree.
    pub(super) async fn ignored_work(
        &self,
        session: &Summary,
        worktree: &Worktree,
    ) -> Result<Vec<PathBuf>, ApiError> {
        ignored_work(self.sessions.store(), session, worktree).await
    }

    async fn ensure_ready(&self, scope: &Scope) -> Result<(), ApiError> {
        let Some(worktree) = scope.journal.read(|state| state.worktree.clone()) else {
            return Ok(());
        };
        let config = self.config.project(&worktree.origin).await;
        let policy = agentd_policy::Policy::of_project(&config, self.config.paths());
        let untracked = worktree::start_branch(&worktree, policy).await?;
        let is_new = worktree::ensure(&worktree, None, self.sharing(&config)).await?;
        let created = tokio::fs::create_dir_all(&scope.cwd).await;
        created.map_err(ApiError::failed)?;

        let mut entries = vec![Entry::in_turn(&scope.turn_id, WorktreeReady::new())];
        let was_in_use = |state: &State| state.turn.as_ref().is_some_and(|it| it.has_worktree);
        if is_new && scope.journal.read(was_in_use) {
            entries.extend(kept_work::made_again(scope));
        }
        let warnings = untracked.warnings().into_iter().map(Warning::new);
        entries.extend(warnings.map(|warning| Entry::in_turn(&scope.turn_id, warning)));
        if is_new || scope.journal.read(|state| state.last_turn.is_none()) {
            let warning = left_out_warning(&worktree).await?;
            entries.extend(warning.map(|warning| Entry::in_turn(&scope.turn_id, warning)));
        }
        let command = config.settings.worktrees.setup.as_deref();
        let before = scope.journal.read(what_follows_setup);
        entries.extend(setup::call_if_due(scope, command, before).await?);
        scope.journal.append(entries);
        Ok(())
    }

    fn sharing<'a>(&'a self, config: &'a ProjectConfig) -> Sharing<'a> {
        Sharing {
            config,
            exec: &self.exec,
        }
    }

    async fn resolve_marker(&self, id: &SessionId) -> anyhow::Result<()> {
        let file = self.marker_file(id);
        let Ok(marker) = tokio::fs::read(&file).await else {
            return Ok(());
        };
        // A marker that is cut short has no worktree yet: git runs only after the marker is whole.
        if let Ok(worktree) = serde_json::from_slice::<Worktree>(&marker)
            && self.sessions.store().last_seq(&id.into()).await? == 0
        {
            if tokio::fs::metadata(&worktree.origin).await.is_ok() {
                worktree::recover(&worktree).await?;
                worktree::remove(&worktree).await?;
            } else {
                // The repository is gone, so git has no record of the worktree to remove.
                _ = tokio::fs::remove_dir_all(&worktree.path).await;
            }
        }
        Ok(tokio::fs::remove_file(file).await?)
    }

    fn marker_file(&self, id: &SessionId) -> PathBuf {
        self.folder.join(format!("{id}{MARKER_SUFFIX}"))
    }
}

/// The ignored files that would be lost with a session's worktree: what the session's file tools
/// wrote, and what any command made there that is not build output.
pub(crate) async fn ignored_work(
    store: &Store,
    session: &Summary,
    worktree: &Worktree,
) -> Result<Vec<PathBuf>, ApiError> {
    let written = written_files(store, session, worktree).await?;
    Ok(only_copies(worktree, written).await?)
}

/// The files in its worktree that the file tools of a session and its subagents wrote.
pub(crate) async fn written_files(
    store: &Store,
    session: &Summary,
    worktree: &Worktree,
) -> Result<Vec<PathBuf>, ApiError> {
    // A summary lists the session under its folder in the original checkout.
    let subfolder = session.cwd.strip_prefix(&worktree.origin);
    let cwd = worktree.path.join(subfolder.unwrap_or(Path::new("")));
    let mut written = Vec::new();
    for path in store.sessions().written(&session.session_id).await? {
        if let Ok(relative) = cwd.join(path).strip_prefix(&worktree.path) {
            written.push(relative.to_owned());
        }
    }
    Ok(written)
}

fn what_follows_setup(state: &State) -> Before {
    let mut calls = state.turn.iter().flat_map(|turn| &turn.calls);
    if calls.any(|call| call.is_repeatable()) {
        Before::Check
    } else {
        Before::Work
    }
}

async fn left_out_warning(worktree: &Worktree) -> Result<Option<Warning>, ApiError> {
    let path = worktree.path.clone();
    let view = agentd_exec::blocking(move || WorktreeView::load(&path)).await?;
    Ok(view.filter(|view| !view.left_out.is_empty()).map(|view| {
        Warning::new(format!(
            "The worktree lacks some of the files that git ignores, because they are too large or \
             too many to share: {}. Name those that it needs in .worktreeinclude.",
            file_list(&view.left_out)
        ))
    }))
}
