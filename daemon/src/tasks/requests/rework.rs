//! Changes work that has landed: revises or drops a task, and rebases or verifies a run.

use std::time::Duration;

use agentd_config::Config;
use agentd_core::ApiError;
use agentd_core::tasks::rework::{self, Rebuild};
use agentd_core::tasks::{Graph, Stage, label, short_id};
use agentd_exec::with_git_env;
use agentd_protocol::id::{AttemptId, CommitId, RunId, SessionId};
use agentd_protocol::review::{Comment, Report, RunRebase, RunVerify, TaskDrop, TaskRevise};
use agentd_protocol::run::{Retried, Run};
use agentd_protocol::task::{Task, TaskStatus};
use agentd_protocol::turn::{Accepted, SessionPrompt};
use agentd_protocol::{Env, Method};
use agentd_workspace::{Branch, Repository};

use super::control::RunControl;
use super::run_report;
use crate::session::{Inbox, Mentions, Sessions};
use crate::tasks::branch;
use crate::tasks::graphs::RunQuery;
use crate::tasks::loaded::LoadedGraph;
use crate::tools::TASK_AGENT;
use crate::worker::prompt_key;

/// No event says that the worker has passed a prompt on, so a request looks this often.
const PROMPT_POLL: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(crate) struct Rework {
    pub(crate) control: RunControl,
    pub(crate) sessions: Sessions,
    pub(crate) inbox: Inbox,
}

/// What a branch that is rebuilt starts from.
#[derive(Clone, Copy)]
enum Base {
    Same,
    Head,
}

impl Rework {
    pub(crate) async fn revise(&self, params: TaskRevise) -> Result<Task, ApiError> {
        let graphs = &self.control.graphs;
        let cwd = params.cwd.as_deref();
        let (graph, index) = graphs.find_task(&params.task_id, cwd).await?;
        let key = params.idempotency_key.as_deref();
        let mut comments = params.comments;
        rework::check_comments(&comments)?;
        let branch_of = |graph: &Graph| {
            let state = rework::run_of_landed_task(graph, index).ok()?;
            Some((Repository(state.run.spec.cwd.clone()), state.tip.clone()?))
        };
        if let Some((repository, tip)) = graph.read(branch_of) {
            repository
                .follow_comments(&mut comments, tip.as_str())
                .await?;
        }
        self.start_revision(&graph, index, comments, params.env, key)
            .await?;
        graph.read_committed(|it| Ok(it.task(index).clone())).await
    }

    /// Serves `session/prompt`. A prompt to the session of a task that has landed is a revision,
    /// since work that it did in any other way would never reach the run's branch.
    pub(crate) async fn prompt(
        &self,
        params: SessionPrompt,
        mentions: Mentions,
    ) -> Result<Accepted, ApiError> {
        let id = &params.session_id;
        let session = self.sessions.open(id).await?;
        let is_tasks = |agent: &Option<String>| agent.as_deref() == Some(TASK_AGENT);
        if !session.journal.read(|state| is_tasks(&state.agent)) {
            return self.queue(params, mentions).await;
        }
        let summary = self.sessions.summary(id).await?;
        let checkout = summary.worktree.map_or(summary.cwd, |it| it.origin);
        let graph = self.control.graphs.load_at(&checkout).await?;
        let key = params.idempotency_key.as_deref();
        let landed = graph.read(|graph| task_landed_by(graph, id));
        let is_repeat = match (key, landed) {
            (Some(key), Some(index)) => self.earlier_revision(&graph, index, key).await?.is_some(),
            _ => false,
        };
        let is_at_work = !is_repeat && graph.read(|graph| is_at_work(graph, id))?;
        let Some(index) = landed.filter(|_| !is_at_work) else {
            return self.queue(params, mentions).await;
        };
        if !params.attachments.is_empty() {
            return Err(ApiError::invalid(
                "a prompt to a task that has landed is a revision, which takes no attachments",
            ));
        }
        let comments = vec![Comment::new(&params.text)];
        let revising = self.start_revision(&graph, index, comments, params.env.clone(), key);
        let (attempt, round) = revising.await?;

        // The attempt finds its starting commit in one round, and prompts its agent in the next.
        let key = prompt_key(round + 1);
        loop {
            let is_over = graph.read(|graph| !graph.live.contains_key(&attempt));
            if let Some(accepted) = self.inbox.prompt_with_key(id, &key).await? {
                return Ok(accepted);
            }
            if is_over {
                let reason = graph.read(|graph| graph.task(index).reason.clone());
                let reason = reason.unwrap_or_else(|| "it was cancelled".to_owned());
                return Err(ApiError::failed(format!(
                    "the revision did not begin: {reason}"
                )));
            }
            tokio::time::sleep(PROMPT_POLL).await;
        }
    }

    async fn queue(&self, params: SessionPrompt, mentions: Mentions) -> Result<Accepted, ApiError> {
        match mentions {
            Mentions::Attach => self.inbox.submit(params).await,
            Mentions::Ignore => self.inbox.prompt_with(params, mentions).await,
        }
    }

    pub(crate) async fn drop_task(&self, params: TaskDrop) -> Result<Retried, ApiError> {
        let graphs = &self.control.graphs;
        let cwd = params.cwd.as_deref();
        let (graph, index) = graphs.find_task(&params.task_id, cwd).await?;
        let reading = |graph: &Graph| {
            let run = rework::run_of_landed_task(graph, index)?.run.run_id.clone();
            Ok((run, rework::landed_dependents(graph, index)))
        };
        let (id, redone) = graph.read_committed(reading).await?;
        self.rebuild(&graph, &id, Base::Same, Some(index), params.env)
            .await?;

        let answer = |graph: &Graph| {
            let tasks: Vec<Task> = redone.iter().map(|it| graph.summary(*it)).collect();
            Ok(Retried::new(graph.run(&id).clone(), tasks))
        };
        graph.read_committed(answer).await
    }

    pub(crate) async fn rebase(&self, params: RunRebase) -> Result<Run, ApiError> {
        let RunRebase { run_id, cwd, .. } = params;
        let (graph, id) = self
            .control
            .graphs
            .load_run(&RunQuery { run_id, cwd })
            .await?;
        self.rebuild(&graph, &id, Base::Head, None, params.env)
            .await?;
        graph.run(&id).await
    }

    pub(crate) async fn verify(&self, params: RunVerify) -> Result<Report, ApiError> {
        let RunVerify { run_id, cwd, .. } = params;
        let graphs = &self.control.graphs;
        let (graph, id) = graphs.load_run(&RunQuery { run_id, cwd }).await?;
        let run = graph.run(&id).await?;
        if let Ok(branch) = branch::of(&run) {
            branch::existing_tip(&branch).await?;
        }
        let verifying = |graph: &Graph| rework::verify(graph, &id);
        self.control
            .reopen(&graph, &id, params.env, verifying)
            .await?;
        graph.until(|graph| graph.run(&id).status.has_ended()).await;
        run_report::of(graphs, &graph, &id).await
    }

    /// Starts a revision once for each key. Returns its attempt, and the round that it begins with.
    async fn start_revision(
        &self,
        graph: &LoadedGraph,
        index: usize,
        comments: Vec<Comment>,
        env: Option<Env>,
        key: Option<&str>,
    ) -> Result<(AttemptId, u32), ApiError> {
        let carry_out = |receipt| async move {
            // The attempt that has just landed the task may still be removing its worktree.
            let is_closing = |graph: &Graph| {
                graph.task(index).status != TaskStatus::InProgress
                    && graph.live.values().any(|attempt| attempt.task == index)
            };
            graph.until(|graph| !is_closing(graph)).await;

            let run = |graph: &Graph| Ok(rework::run_of_landed_task(graph, index)?.run.clone());
            let run = graph.read_committed(run).await?.run_id;
            let revising = |graph: &Graph| rework::revise(graph, index, comments);
            let control = &self.control;
            control
                .reopen_once(graph, &run, env, &receipt, revising)
                .await
        };
        let store = &self.control.graphs.store;
        store
            .once(&revision_scope(graph, index), key, carry_out)
            .await
    }

    async fn earlier_revision(
        &self,
        graph: &LoadedGraph,
        index: usize,
        key: &str,
    ) -> Result<Option<(AttemptId, u32)>, ApiError> {
        let store = &self.control.graphs.store;
        let scope = revision_scope(graph, index);
        Ok(store.earlier_result(&scope, key).await?)
    }

    async fn rebuild(
        &self,
        graph: &LoadedGraph,
        id: &RunId,
        base: Base,
        dropped: Option<usize>,
        env: Option<Env>,
    ) -> Result<(), ApiError> {
        let checking = |graph: &Graph| rework::check_can_rebuild(graph, &graph.runs[id]);
        graph.read_committed(checking).await?;
        let run = graph.run(id).await?;
        let git_env = self.control.envs.for_request(id, env.clone()).await;

        let rebuilding = async {
            let seen = graph.read(|graph| graph.runs[id].tip.clone());
            let commits = prepare_rebuild(&self.control.graphs.config, graph, &run, base).await?;
            let deciding = |graph: &Graph| {
                if graph.runs[id].tip != seen {
                    return Err(ApiError::conflict("the run has moved on; try again"));
                }
                rework::rebuild(graph, id, commits, dropped)
            };
            self.control.reopen(graph, id, env, deciding).await?;
            branch::tip(graph, id).await.map(drop)
        };
        with_git_env(git_env, &run.spec.cwd, rebuilding).await
    }
}

fn revision_scope(graph: &LoadedGraph, index: usize) -> String {
    graph.read(|graph| format!("{} {}", TaskRevise::NAME, graph.task(index).task_id))
}

/// Whether the session's agent works for an attempt now, so that a prompt adds to that work. This
/// fails between two such turns, when what a prompt changed would be thrown away.
fn is_at_work(graph: &Graph, session: &SessionId) -> Result<bool, ApiError> {
    let mut attempts = graph.live.values();
    let Some(attempt) = attempts.find(|it| it.session == *session && it.stage != Stage::Finished)
    else {
        return Ok(false);
    };
    if let Stage::Work(_) = attempt.stage {
        return Ok(true);
    }
    Err(ApiError::conflict(format!(
        "the work of task {} is being checked or merged, and a change now would be lost; send the \
         prompt again once the task has ended",
        label(graph.task(attempt.task))
    )))
}

fn task_landed_by(graph: &Graph, session: &SessionId) -> Option<usize> {
    let mut nodes = graph.nodes.iter();
    nodes.rposition(|node| node.completion.is_some() && node.landing_session() == Some(session))
}

/// Finds the commits for a rebuild, and keeps the branch's present ones from being lost.
async fn prepare_rebuild(
    config: &Config,
    graph: &LoadedGraph,
    run: &Run,
    base: Base,
) -> Result<Rebuild, ApiError> {
    let branch = branch::of(run)?;
    let repository = &branch.repository;
    let id = short_id(&run.run_id);
    branch::existing_tip(&branch).await?;
    if branch.is_checked_out().await? {
        return Err(branch::checked_out(&branch));
    }
    let (start, last, landed) = graph.read(|graph| {
        let state = &graph.runs[&run.run_id];
        (
            state.first_commit(),
            state.last_commit(),
            state.landed.len(),
        )
    });
    let from = branch::tip(graph, &run.run_id)
        .await?
        .unwrap_or(start.clone());
    let range = format!("{start}..{from}");
    let count = repository
        .git(["rev-list", "--count", &range, "--"])
        .await?;
    if from != last || count != landed.to_string() {
        return Err(ApiError::conflict(format!(
            "the branch {} has commits that no task of run {id} made, so it cannot be rebuilt \
             from its tasks; use git on it",
            branch.name
        )));
    }

    let former_base = CommitId::from(run.spec.base.as_deref().unwrap_or_default());
    let (base, commit) = match base {
        Base::Same => (former_base, start),
        Base::Head => {
            let base = new_base(config, &branch, &former_base).await?;
            let commit = carry_earlier_runs(&branch, &former_base, &start, &base).await?;
            (base, commit)
        }
    };
    branch.keep_former(&from).await?;
    Ok(Rebuild { from, base, commit })
}

/// `HEAD`. A run that began with uncommitted work may need it, and takes it along as it is now,
/// unless that holds the run's own applied changes.
async fn new_base(
    config: &Config,
    branch: &Branch,
    former_base: &CommitId,
) -> Result<CommitId, ApiError> {
    let repository = &branch.repository;
    let had_uncommitted_work = repository
        .below_uncommitted_work(former_base)
        .await?
        .is_some();
    let is_unapplied = branch.base().await?.as_deref() == Some(former_base);
    let from = (!had_uncommitted_work || !is_unapplied).then_some("HEAD");
    Ok(branch::base(config, &repository.0, from)
        .await?
        .commit
        .into())
}

/// The branch's new first commit: `base`, with the work of earlier runs that `start` has.
async fn carry_earlier_runs(
    branch: &Branch,
    former_base: &CommitId,
    start: &CommitId,
    base: &CommitId,
) -> Result<CommitId, ApiError> {
    let repository = &branch.repository;
    let merged = repository.replay(former_base, start, base).await?;
    if !merged.conflicts.is_empty() {
        return Err(ApiError::conflict(
            "this run builds on an earlier one whose changes conflict with HEAD; rebase and apply \
             that run first",
        ));
    }
    if merged.tree == repository.tree_of(base).await? {
        return Ok(base.clone());
    }
    let message = "Build on earlier runs";
    Ok(repository
        .commit(&merged.tree, &[base], message)
        .await?
        .into())
}
