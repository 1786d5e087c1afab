//! The templates of a run. The log holds their texts as they were when the run began, so an edit
//! to a template's file does not affect a run under way.

use agentd_core::ApiError;
use agentd_core::tasks::Graph;
use agentd_protocol::id::RunId;
use agentd_protocol::run::RunStatus;
use serde_json::Value;

use super::variables;
use crate::workflows::Template;

/// The template that a workflow's run follows.
pub(super) fn of_run(graph: &Graph, run: &RunId) -> Result<Template, ApiError> {
    named(
        graph,
        run,
        graph.run(run).spec.workflow.as_deref().unwrap_or_default(),
    )
}

/// One of the templates that a run may start as a nested run. The outermost run keeps them all.
pub(super) fn named(graph: &Graph, run: &RunId, name: &str) -> Result<Template, ApiError> {
    let source = graph.runs[graph.root(run)].source.as_ref();
    source
        .and_then(|source| source.templates.get(name))
        .and_then(|text| Template::parse(text).ok())
        .ok_or_else(|| ApiError::failed("this run's template needs a newer agentd"))
}

/// The result that a run's template defines, once the run is completed.
pub(in crate::tasks) fn run_output(graph: &Graph, run: &RunId) -> Result<Option<Value>, ApiError> {
    if graph.run(run).status != RunStatus::Completed {
        return Ok(None);
    }
    let Some(output) = of_run(graph, run)?.output else {
        return Ok(None);
    };
    variables::at_end(graph, run)
        .value(&output)
        .map(Some)
        .map_err(ApiError::failed)
}

/// The further results that a run's template defines, if it has any and the run is completed.
pub(super) fn run_details(graph: &Graph, run: &RunId) -> Result<Option<Value>, ApiError> {
    let details = of_run(graph, run)?.details;
    if details.is_empty() || graph.run(run).status != RunStatus::Completed {
        return Ok(None);
    }
    let filled = variables::at_end(graph, run).table(&details);
    Ok(Some(filled.map_err(ApiError::failed)?.into()))
}
