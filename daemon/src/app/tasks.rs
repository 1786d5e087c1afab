//! Builds the worker, the task graphs with their scheduler, and the parts that serve requests
//! about tasks, runs and workflows.

use std::sync::Arc;

use agentd_index::Index;
use anyhow::Context;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::Core;
use crate::propose::Proposer;
use crate::rpc;
use crate::session::TurnReview;
use crate::tasks::{
    Executor, Graphs, PlanDrafter, RevisionGuard, Rework, RunControl, RunEnd, RunEnvs, RunNotifier,
    RunPublisher, RunResults, RunReview, RunStarter, Scheduler, TaskEditor, TaskTool,
    WorkflowLibrary, WorkflowStarter, WorkflowViews,
};
use crate::trial::{PlannerGuide, Trials, TryCheck};
use crate::worker::{ContextBuilder, SessionHandles, Worker, Worktrees};

/// Returns the two parts with which schedules start and resume workflows.
pub(super) fn wire(core: &mut Core, index: Index) -> (WorkflowStarter, RunControl) {
    let worker = worker(core, index);
    rpc::work::register(&mut core.router, &worker);
    let trials = trials(core, &worker);

    let envs = RunEnvs::new(core.paths.data.join("run-env"), &core.default_env);
    let graphs = graphs(core, worker, &envs);
    let editor = TaskEditor {
        graphs: graphs.clone(),
    };
    let results = RunResults {
        graphs: graphs.clone(),
        envs: envs.clone(),
    };
    let views = WorkflowViews {
        graphs: graphs.clone(),
    };
    let control = RunControl {
        graphs: graphs.clone(),
        envs: envs.clone(),
        sessions: core.session.control.clone(),
    };
    let rework = Rework {
        control: control.clone(),
        sessions: core.session.sessions.clone(),
        inbox: core.session.inbox.clone(),
    };
    let reviews = rpc::review::Reviews {
        runs: RunReview {
            graphs: graphs.clone(),
        },
        turns: TurnReview {
            undo: core.session.undo.clone(),
            config: core.config.clone(),
        },
        rework: rework.clone(),
        guard: RevisionGuard {
            graphs: graphs.clone(),
            sessions: core.session.sessions.clone(),
            exec: core.exec.clone(),
        },
    };
    let drafter = PlanDrafter {
        lifecycle: core.session.lifecycle.clone(),
        inbox: core.session.inbox.clone(),
    };
    let runs = RunStarter {
        graphs,
        envs,
        routing: core.routing.clone(),
        exec: core.exec.clone(),
        trials,
    };
    let library = WorkflowLibrary {
        config: core.config.clone(),
        tools: core.tools.clone(),
        users_folder: core.paths.config.join("workflows"),
    };
    let workflows = WorkflowStarter { runs, library };

    rpc::task::register(&mut core.router, &editor);
    rpc::run::register_start(&mut core.router, &workflows.runs);
    rpc::run::register_control(&mut core.router, &control);
    rpc::run::register_results(&mut core.router, &results, &views);
    rpc::run::register_rework(&mut core.router, &rework);
    rpc::review::register(&mut core.router, &reviews);
    rpc::task::register_drafting(&mut core.router, &drafter);
    let publisher = RunPublisher {
        workflows: workflows.clone(),
    };
    rpc::run::register_publish(&mut core.router, &publisher);
    rpc::workflow::register(&mut core.router, &workflows, &views);
    for tool in TaskTool::all(&editor) {
        core.tools.add(tool);
    }
    (workflows, control)
}

fn worker(core: &Core, index: Index) -> Worker {
    let sessions = SessionHandles {
        exec: core.exec.clone(),
        sessions: core.session.sessions.clone(),
        creator: core.session.creator.clone(),
        inbox: core.session.inbox.clone(),
        control: core.session.control.clone(),
        jobs: core.jobs.clone(),
        store: core.store.clone(),
    };
    let context = ContextBuilder::new(
        index,
        core.routing.clone(),
        core.paths.cache.join("bundles"),
    );
    Worker::new(
        sessions,
        Worktrees(core.paths.worktrees()),
        context,
        core.config.clone(),
    )
}

/// Builds what tries a project's commands, and has it clear what a crash left.
fn trials(core: &mut Core, worker: &Worker) -> Trials {
    let trials = Trials {
        worker: worker.clone(),
        deleter: core.session.deleter.clone(),
        config: core.config.clone(),
        leftovers_cleared: CancellationToken::new(),
    };
    core.tools.add(TryCheck(trials.clone()));
    core.assembler.add(Arc::new(PlannerGuide));
    let proposer = Proposer {
        config: core.config.clone(),
        trials: trials.clone(),
        exec: core.exec.clone(),
        paths: core.paths.clone().into(),
    };
    rpc::config::register_trials(&mut core.router, &proposer);

    let clearing = trials.clone();
    let clear = async move {
        clearing.clear_leftovers().await;
        Ok(())
    };
    core.starts.push(clear.boxed());
    trials
}

/// Builds the graphs, and has them resume their open runs when the daemon starts.
fn graphs(core: &mut Core, worker: Worker, envs: &RunEnvs) -> Graphs {
    let run_end = RunEnd {
        worktrees: worker.worktrees.clone(),
        notifier: RunNotifier {
            notices: core.notices.clone(),
            store: core.store.clone(),
            config: core.config.clone(),
            hooks: core.hooks.clone(),
            envs: envs.clone(),
        },
        envs: envs.clone(),
    };
    let executor = Executor {
        worker,
        config: core.config.clone(),
        envs: envs.clone(),
        deleter: core.session.deleter.clone(),
        notifier: run_end.notifier.clone(),
    };
    let scheduler = Scheduler { executor, run_end };
    let graphs = Graphs::new(core.store.clone(), core.config.clone(), scheduler);

    core.starts
        .push(resume(graphs.clone(), envs.clone()).boxed());
    let stopping = graphs.clone();
    core.on_stop(async move { stopping.stop() });
    graphs
}

async fn resume(graphs: Graphs, envs: RunEnvs) -> anyhow::Result<()> {
    let open_runs = graphs
        .resume_open_runs()
        .await
        .context("cannot read the open runs")?;
    envs.keep_only(&open_runs).await;
    Ok(())
}
