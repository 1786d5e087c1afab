//! The throw-away session and worktree of one trial.
//!
//! A marker file names each trial from before its worktree exists until all of it is removed, so
//! that the next daemon can clear what a crash left.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_core::ApiError;
use agentd_exec::with_git_env;
use agentd_protocol::Env;
use agentd_protocol::agent::Worktree;
use agentd_protocol::id::{AttemptId, CommitId};
use agentd_protocol::session::PermissionMode;
use agentd_protocol::trial::TriedCommand;
use agentd_protocol::work::{WorkLimits, WorkRights, WorkRole, WorkSetup, WorktreeStart};
use agentd_workspace::worktree;
use tokio_util::sync::CancellationToken;

use super::diagnosis::diagnose;
use super::{SETUP_SECONDS, Trials};
use crate::session::Unapplied;
use crate::tasks::run_base;
use crate::worker::{Link, NotDone, TrialCall, TrialRole, session_id};

const MARKER_EXTENSION: &str = "trial";

/// Where a trial takes place, and with which rights.
#[derive(Clone)]
pub(crate) struct Stage {
    pub(crate) folder: PathBuf,
    /// The commit of the trial's worktree. Without one, the commands run in `folder` itself.
    pub(crate) commit: Option<CommitId>,
    pub(crate) mode: PermissionMode,
    pub(crate) allow: Vec<String>,
    pub(crate) env: Arc<Env>,
}

/// A trial under way.
pub(crate) struct OpenTrial<'a> {
    trials: &'a Trials,
    id: AttemptId,
    marker: PathBuf,
    setup: WorkSetup,
    link: Link,
    env: Arc<Env>,
    /// Whether the worktree began with the checkout's dependencies, and so needs no set-up.
    pub(crate) has_dependencies: bool,
}

impl Stage {
    /// An empty folder, in `auto` mode.
    pub(crate) fn in_folder(folder: PathBuf, env: Arc<Env>) -> Self {
        Self {
            folder,
            commit: None,
            mode: PermissionMode::Auto,
            allow: Vec::new(),
            env,
        }
    }

    /// A worktree of the commit that a run would start from, in `auto` mode.
    pub(crate) async fn in_worktree(
        config: &agentd_config::Config,
        checkout: &Path,
        from: Option<&str>,
        env: Arc<Env>,
    ) -> Result<Self, ApiError> {
        let base = with_git_env(env.clone(), checkout, run_base(config, checkout, from)).await?;
        Ok(Self {
            commit: Some(base.commit.into()),
            ..Self::in_folder(checkout.to_owned(), env)
        })
    }
}

impl Trials {
    /// Begins a trial. [`OpenTrial::close`] must follow.
    pub(crate) async fn open(&self, stage: Stage) -> Result<OpenTrial<'_>, ApiError> {
        let rights = WorkRights::new(stage.mode).allow(stage.allow.clone());
        self.open_with(stage, rights, Path::new(""), CancellationToken::new())
            .await
    }

    /// As [`Self::open`], with `rights` in place of the stage's. The commands run in `subfolder`.
    pub(super) async fn open_with(
        &self,
        stage: Stage,
        rights: WorkRights,
        subfolder: &Path,
        cancel: CancellationToken,
    ) -> Result<OpenTrial<'_>, ApiError> {
        // A turn that resumes at start-up may open a trial, which must not pass for a leftover.
        self.leftovers_cleared.cancelled().await;
        let id = AttemptId::generate();
        let worktrees = &self.worker.worktrees;
        let worktree = worktrees.named(id.as_str(), &stage.folder).await?;
        let worktree = stage.commit.is_some().then_some(worktree);
        let marker = worktrees.0.join(format!("{id}.{MARKER_EXTENSION}"));
        let content = serde_json::to_vec(&worktree).map_err(ApiError::failed)?;
        let written = tokio::fs::write(&marker, content).await;
        written.map_err(ApiError::failed)?;

        let rights = rights.unattended(true);
        // Each command has a shorter limit of its own.
        let limits = WorkLimits::new(1u32, 2 * SETUP_SECONDS);
        let start = (stage.commit).map(|at| WorktreeStart::new(id.as_str(), at.clone(), at));
        let title = "Try the project's set-up and check";
        let setup = WorkSetup::new(title, WorkRole::Task, stage.folder, limits, rights);
        let (link, _progress) = Link::new(Some(Env::clone(&stage.env)), cancel);
        let mut trial = OpenTrial {
            trials: self,
            id,
            marker,
            setup: setup.worktree(start).folder(subfolder),
            link,
            env: stage.env,
            has_dependencies: false,
        };

        let beginning = self
            .worker
            .begin_trial(&trial.id, &trial.setup, &trial.link);
        match with_git_env(trial.env.clone(), &trial.setup.checkout, beginning).await {
            Ok(has_dependencies) => trial.has_dependencies = has_dependencies,
            Err(not_done) => {
                trial.close().await;
                return Err(not_tried(not_done));
            }
        }
        Ok(trial)
    }

    /// Removes the trials that the last daemon left. Nobody waits for their results any more.
    pub(crate) async fn clear_leftovers(&self) {
        let _signal_at_the_end = self.leftovers_cleared.clone().drop_guard();
        let Ok(mut entries) = tokio::fs::read_dir(&self.worker.worktrees.0).await else {
            return;
        };
        while let Ok(Some(entry)) = entries.next_entry().await {
            let path = entry.path();
            if path.extension() == Some(MARKER_EXTENSION.as_ref()) {
                self.clear(&path).await;
            }
        }
    }

    async fn clear(&self, marker: &Path) {
        if let Err(error) = self.remove(marker).await {
            let marker = marker.display();
            tracing::warn!("the trial {marker} stays until the next start: {error:#}");
        }
    }

    async fn remove(&self, marker: &Path) -> anyhow::Result<()> {
        let name = marker.file_stem().unwrap_or_default().to_string_lossy();
        let session = session_id(&name.as_ref().into());
        if self.worker.sessions.exists(&session).await? {
            self.worker.sessions.halt(&session).await?;
            self.deleter.delete(&session, Unapplied::Drop).await?;
        }
        // The worktree is made before the session, so it may be there without one.
        let content = tokio::fs::read(marker).await?;
        if let Ok(worktree) = serde_json::from_slice::<Worktree>(&content)
            && tokio::fs::try_exists(&worktree.origin).await?
        {
            worktree::recover(&worktree).await?;
            worktree::remove(&worktree).await?;
        }
        Ok(tokio::fs::remove_file(marker).await?)
    }
}

impl OpenTrial<'_> {
    /// Runs one command for at most so many seconds.
    pub(crate) async fn run(
        &self,
        command: &str,
        role: TrialRole,
        seconds: u64,
    ) -> Result<TriedCommand, ApiError> {
        let call = TrialCall {
            command,
            role,
            seconds,
        };
        let worker = &self.trials.worker;
        let tried = worker.try_command(&self.id, &self.setup, call, &self.link);
        let tried = with_git_env(self.env.clone(), &self.setup.checkout, tried);
        let (result, changed) = tried.await.map_err(not_tried)?;
        Ok(diagnose(command, &result).changed(changed))
    }

    /// Runs a check with a model's rights. The role says whether the result is that of the check,
    /// or that of a set-up which failed before it.
    pub(super) async fn run_models_check(
        &self,
        command: &str,
        seconds: Option<f64>,
    ) -> Result<(TrialRole, TriedCommand), ApiError> {
        let worker = &self.trials.worker;
        let tried = worker.try_models_check(&self.id, &self.setup, command, seconds, &self.link);
        let tried = with_git_env(self.env.clone(), &self.setup.checkout, tried);
        let (role, result) = tried.await.map_err(not_tried)?;
        Ok((role, diagnose(command, &result)))
    }

    /// Removes the trial's session and worktree.
    pub(crate) async fn close(self) {
        self.trials.clear(&self.marker).await;
    }
}

fn not_tried(not_done: NotDone) -> ApiError {
    let why = match not_done {
        NotDone::Failed(failure) => failure.reason,
        NotDone::Error(reason) | NotDone::GaveUp(reason) | NotDone::Unavailable(reason) => reason,
        NotDone::Interrupted | NotDone::Cancelled => "the trial was stopped".to_owned(),
    };
    ApiError::failed(format!("the project's commands could not be tried: {why}"))
}
