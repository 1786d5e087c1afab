//! The `workflow/*` methods.

use agentd_core::ApiError;
use agentd_protocol::workflow::{
    Report, WorkflowList, WorkflowPreview, WorkflowReport, WorkflowRun, WorkflowStatus,
    WorkflowValidate, Workflows,
};

use super::{Router, page};
use crate::tasks::{RunQuery, WorkflowLibrary, WorkflowStarter, WorkflowViews};

pub(crate) fn register(router: &mut Router, starter: &WorkflowStarter, views: &WorkflowViews) {
    router.method(&starter.library, list);
    router.method(
        &starter.library,
        |library, params: WorkflowValidate| async move { library.validate(params).await },
    );
    router.method(starter, |starter, params: WorkflowPreview| async move {
        starter.preview(params).await
    });
    router.method(starter, |starter, params: WorkflowRun| async move {
        starter.start(params).await
    });
    router.method(
        views,
        |views, WorkflowStatus { run_id, cwd, .. }| async move {
            views.state(RunQuery { run_id, cwd }).await
        },
    );
    router.method(
        views,
        |views,
         WorkflowReport {
             run_id, cwd, env, ..
         }| async move {
            views
                .report(RunQuery { run_id, cwd }, env)
                .await
                .map(Report::new)
        },
    );
}

async fn list(library: WorkflowLibrary, params: WorkflowList) -> Result<Workflows, ApiError> {
    let mut listing = Workflows::new(library.list(&params.cwd).await?);
    listing.next_cursor = page::slice(&mut listing.workflows, params.cursor, params.limit)?;
    Ok(listing)
}
