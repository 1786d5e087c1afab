//! A step that runs another workflow, as a nested run on a branch of its own.
//!
//! The nested run has the id of the step's task. So every try of the step resumes the same run, and
//! none repeats what that run has done.

use agentd_config::Config;
use agentd_core::tasks::{Graph, Stage, Waiting, steering};
use agentd_core::{ApiError, Entry};
use agentd_protocol::attempt::AttemptNested;
use agentd_protocol::id::{CommitId, RunId};
use agentd_protocol::run::{RunStatus, RunStatusChanged};
use agentd_protocol::task::{Task, TaskKind};
use agentd_protocol::workflow::WorkflowSource;
use agentd_workspace::{Branch, Repository};
use serde_json::{Value, json};

use super::current::{CurrentStep, failure_with};
use super::{expansion, landed, templates};
use crate::tasks::branch;
use crate::tasks::executor::{CurrentAttempt, Stop};
use crate::workflows::NestedStep;

/// Starts or resumes the nested run, waits for its end, and returns the step's output.
pub(super) async fn run(
    step: &CurrentStep<'_>,
    workflow: &NestedStep,
    config: &Config,
) -> Result<Value, Stop> {
    let attempt = step.attempt;
    let id = nested_run_id(&attempt.task);
    if !attempt.state.has_nested_run {
        start_or_resume(step, workflow, &id, config).await?;
    }
    wait_for_end(attempt, &id).await?;

    let run = attempt.graph.run(&id).await?;
    let output = attempt.graph.read(|graph| step_output(graph, &id))?;
    if run.status != RunStatus::Completed {
        let reason = run
            .reason
            .unwrap_or_else(|| format!("its run is {}", run.status));
        return Err(failure_with(output, reason));
    }
    Ok(output)
}

/// The id that the task's nested run has, or would have.
pub(in crate::tasks) fn nested_run_id(task: &Task) -> RunId {
    task.task_id.as_str().into()
}

/// Cancels the attempt's nested run, if it has one that goes on, and waits for that run's end.
pub(in crate::tasks) async fn cancel_nested_run(attempt: &CurrentAttempt) -> Result<(), ApiError> {
    if attempt.task.spec.kind != TaskKind::Workflow {
        return Ok(());
    }
    let id = nested_run_id(&attempt.task);
    let is_open = |graph: &Graph| {
        graph
            .runs
            .get(&id)
            .is_some_and(|state| !state.run.status.has_ended())
    };
    let cancelling = attempt.graph.commit(|graph| {
        if !is_open(graph) {
            return Ok(Vec::new());
        }
        steering::set_status(graph, &id, RunStatus::Cancelling, None)
    });
    cancelling.await?;
    attempt.graph.until(|graph| !is_open(graph)).await;
    Ok(())
}

async fn start_or_resume(
    step: &CurrentStep<'_>,
    workflow: &NestedStep,
    id: &RunId,
    config: &Config,
) -> Result<(), Stop> {
    let attempt = step.attempt;
    let exists = attempt.graph.read(|graph| graph.runs.contains_key(id));
    let starting = if exists {
        Vec::new()
    } else {
        start(step, workflow, id, config).await?
    };

    let committing = attempt.graph.commit(|graph| {
        let mut entries = match graph.runs.get(id).map(|state| state.run.status) {
            Some(RunStatus::Failed | RunStatus::Cancelled) => steering::reopen_workflow(graph, id)?,
            _ => starting,
        };
        // The user paused the outer run after this step had been claimed.
        if !entries.is_empty() && graph.run(&attempt.run.run_id).status == RunStatus::Paused {
            entries.push(Entry::new(RunStatusChanged::new(id, RunStatus::Paused)));
        }
        entries.push(Entry::new(AttemptNested::new(
            &attempt.task.task_id,
            attempt.id(),
            id,
        )));
        Ok(entries)
    });
    Ok(committing.await?)
}

/// The events that start the nested run. It has the outer run's settings, and spends its budget.
async fn start(
    step: &CurrentStep<'_>,
    workflow: &NestedStep,
    id: &RunId,
    config: &Config,
) -> Result<Vec<Entry>, Stop> {
    let attempt = step.attempt;
    let outer = &attempt.run;
    let checkout = &outer.spec.cwd;
    let template = attempt
        .graph
        .read(|graph| templates::named(graph, &outer.run_id, &workflow.name))?;
    let given = step
        .variables
        .table(&workflow.inputs)?
        .into_iter()
        .filter(|(name, _)| template.has_input(name))
        .collect();
    let settings = &config.project(checkout).await.settings;
    let inputs = template.fill(given, settings.validate.command.as_deref())?;

    let (base, from_branch) = match step.fill(workflow.from.as_deref())?.trim() {
        "" => (attempt.state.base.clone(), from_branch_of(attempt)),
        from => (
            Some(branch::named_base(checkout, from).await?.commit.into()),
            branch::named_by(checkout, Some(from)).await,
        ),
    };
    let name = branch::new_name(checkout, &workflow.name, id).await;
    let branch = Branch {
        repository: Repository(checkout.clone()),
        name: name.clone(),
    };
    let base = match base {
        Some(base) => Some(landed::nested_base(&branch, id, base).await?),
        None => None,
    };
    let spec = outer
        .spec
        .clone()
        .workflow(workflow.name.clone())
        .parent(outer.run_id.clone())
        .max_cost(None)
        .branch(base.is_some().then_some(name))
        .base(base.as_ref().map(CommitId::to_string));
    let source = WorkflowSource::new(inputs).from_branch(from_branch);
    Ok(expansion::start_run(
        id,
        spec,
        source,
        &template,
        &attempt.task.spec.project,
    )?)
}

fn from_branch_of(attempt: &CurrentAttempt) -> Option<String> {
    attempt.graph.read(|graph| {
        graph.runs[&attempt.run.run_id]
            .source
            .as_ref()?
            .from_branch
            .clone()
    })
}

/// While all of the nested run waits, so does its step, which may free the step's slot.
async fn wait_for_end(attempt: &CurrentAttempt, id: &RunId) -> Result<(), Stop> {
    let has_ended = |graph: &Graph| graph.run(id).status.has_ended();
    let is_stale = |graph: &Graph| waiting(graph, id) != graph.live[attempt.id()].waiting;
    loop {
        let news = attempt
            .graph
            .until(|graph| has_ended(graph) || is_stale(graph));
        attempt.unless_stopped(news).await?;
        let reading = |graph: &Graph| Ok((has_ended(graph), waiting(graph, id)));
        let (is_over, now_waiting) = attempt.graph.read_committed(reading).await?;
        attempt.record_waiting(now_waiting).await?;
        if is_over {
            return Ok(());
        }
    }
}

/// What holds up a run in which no attempt is at work.
fn waiting(graph: &Graph, id: &RunId) -> Option<Waiting> {
    let waits: Vec<&Waiting> = graph
        .live_attempts(id)
        .filter(|attempt| attempt.stage != Stage::Finished)
        .map(|attempt| attempt.waiting.as_ref())
        .collect::<Option<_>>()?;
    let asks = waits.iter().all(|waiting| waiting.asks);
    Some(Waiting {
        reason: waits.first()?.reason.clone(),
        asks,
        polls: !asks && waits.iter().all(|waiting| waiting.frees_slot()),
        // The outer run learns of an outage from the nested attempts themselves.
        outage: None,
    })
}

fn step_output(graph: &Graph, id: &RunId) -> Result<Value, ApiError> {
    let state = &graph.runs[id];
    let spec = &state.run.spec;
    // A run that changed nothing has had its branch deleted.
    let has_changes = state.tip.as_deref() != spec.base.as_deref();
    let branch = spec.branch.as_ref().filter(|_| has_changes);
    let mut output =
        json!({ "run": id, "branch": branch, "output": templates::run_output(graph, id)? });
    if let Some(details) = templates::run_details(graph, id)? {
        output["details"] = details;
    }
    Ok(output)
}
