//! The methods that start runs, steer them, and show their results: `run/*`, and those of `task/*`
//! that involve a run. `session/prompt` is here too, since it can revise a task.

use agentd_core::ApiError;
use agentd_protocol::publish::RunPublish;
use agentd_protocol::review::{RunRebase, RunReport, RunVerify, TaskDrop};
use agentd_protocol::run::{
    RunApply, RunCancel, RunDiff, RunGet, RunList, RunPause, RunPreview, RunResume, RunRetry, Runs,
    TaskDiff, TaskRun,
};
use agentd_protocol::task::TaskRetry;
use agentd_protocol::turn::SessionPrompt;
use agentd_store::RunFilter;

use super::{Router, page};
use crate::session::Mentions;
use crate::tasks::{
    Graphs, Rework, RunControl, RunPublisher, RunQuery, RunResults, RunStarter, WorkflowViews,
};

pub(crate) fn register_start(router: &mut Router, starter: &RunStarter) {
    router.method(starter, |starter, params: TaskRun| async move {
        starter.start(params).await
    });
    router.method(starter, |starter, params: RunPreview| async move {
        starter.preview(params).await
    });
}

pub(crate) fn register_control(router: &mut Router, control: &RunControl) {
    router.method(
        control,
        |control, RunPause { run_id, cwd, .. }| async move {
            control.pause(RunQuery { run_id, cwd }).await
        },
    );
    router.method(control, |control, params: RunResume| async move {
        control.resume(params).await
    });
    router.method(
        control,
        |control, RunCancel { run_id, cwd, .. }| async move {
            control.cancel(RunQuery { run_id, cwd }).await
        },
    );
    router.method(control, |control, params: RunRetry| async move {
        control.retry_failed(params).await
    });
    router.method(control, |control, params: TaskRetry| async move {
        control.retry(params).await
    });
}

pub(crate) fn register_results(router: &mut Router, results: &RunResults, views: &WorkflowViews) {
    router.method(&results.graphs, list);
    router.method(views, |views, RunGet { run_id, cwd, .. }| async move {
        let mut run = views.run(RunQuery { run_id, cwd }).await?;
        let runs = std::slice::from_mut(&mut run);
        views.graphs.add_unstored_outage(runs).await;
        Ok(run)
    });
    router.method(results, |results, params: RunApply| async move {
        results.apply(params).await
    });
    router.method(results, |results, params: RunReport| async move {
        results.report(params).await
    });
    router.method(results, |results, params: RunDiff| async move {
        results.run_diff(params).await
    });
    router.method(results, |results, params: TaskDiff| async move {
        results.task_diff(params).await
    });
}

pub(crate) fn register_publish(router: &mut Router, publisher: &RunPublisher) {
    router.method(publisher, |publisher, params: RunPublish| async move {
        publisher.publish(params).await
    });
}

pub(crate) fn register_rework(router: &mut Router, rework: &Rework) {
    router.method(rework, |rework, params: SessionPrompt| async move {
        rework.prompt(params, Mentions::Attach).await
    });
    router.method(rework, |rework, params: TaskDrop| async move {
        rework.drop_task(params).await
    });
    router.method(rework, |rework, params: RunRebase| async move {
        rework.rebase(params).await
    });
    router.method(rework, |rework, params: RunVerify| async move {
        rework.verify(params).await
    });
}

async fn list(graphs: Graphs, params: RunList) -> Result<Runs, ApiError> {
    let limit = page::limit(params.limit)?;
    let older_than = params.cursor.as_deref().map(parse_cursor).transpose()?;
    let project = match &params.cwd {
        Some(cwd) => Some(graphs.project_key(cwd).await?),
        None => None,
    };
    let filter = RunFilter {
        project: project.as_deref(),
        open: params.open,
        older_than,
    };
    let mut found = graphs.store.tasks().runs(filter, limit + 1).await?;
    let next = page::cut(&mut found, limit, |last| {
        format!("{} {}", last.updated_at.unix_millis(), last.run_id)
    });
    graphs.add_unstored_outage(&mut found).await;
    Ok(Runs::new(found).next_cursor(next))
}

/// A cursor is the time at which a run was last active, and the run's id.
fn parse_cursor(cursor: &str) -> Result<(i64, &str), ApiError> {
    let (time, id) = cursor.split_once(' ').ok_or_else(page::wrong_cursor)?;
    Ok((time.parse().map_err(|_| page::wrong_cursor())?, id))
}
