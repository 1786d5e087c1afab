//! Warns when a workflow is run again for the same thing. The inputs that a template lists in
//! `one_of` say what a run is about.

use agentd_core::tasks::{Graph, RunState, short_id};
use agentd_protocol::task::TaskStatus;
use agentd_protocol::workflow::Inputs;
use agentd_text::headline;

use crate::workflows::{Action, Builtin, Step, Template, as_text};

/// The warning for a run that is about to start, if an earlier run was about the same thing.
pub(in crate::tasks) fn of_run(
    graph: &Graph,
    workflow: &str,
    template: &Template,
    inputs: &Inputs,
) -> Option<String> {
    let skips_repeats = |step: &Step| match &step.action {
        Action::Builtin(it) => matches!(it.name, Builtin::ClaimTicket | Builtin::ListTickets),
        _ => false,
    };
    if template.steps.iter().any(skips_repeats) {
        return None;
    }
    let earlier = runs_about_the_same(graph, workflow, template, inputs);
    let latest = &earlier
        .into_iter()
        .max_by_key(|state| state.run.first_seq)?
        .run;
    let id = short_id(&latest.run_id);
    Some(format!(
        "run {id} ({}) had the same {}, and a new run does all of it again; see `agentctl \
         workflow status {id}`",
        latest.status,
        template.one_of.join(" or ")
    ))
}

/// The warning for the gate of a step, if a run about the same thing has completed that step.
pub(in crate::tasks) fn of_step(
    graph: &Graph,
    index: usize,
    template: &Template,
) -> Option<String> {
    let step = graph.step(index)?;
    let state = &graph.runs[graph.task(index).run_id.as_ref()?];
    let workflow = state.run.spec.workflow.as_ref()?;
    let inputs = &state.source.as_ref()?.inputs;

    let is_same_step = |other: usize| {
        graph
            .step(other)
            .is_some_and(|other| other.id == step.id && other.item == step.item)
    };
    let latest = runs_about_the_same(graph, workflow, template, inputs)
        .into_iter()
        .flat_map(|state| state.steps.iter().copied())
        .filter(|other| graph.task(*other).status == TaskStatus::Completed && is_same_step(*other))
        .max()?;

    let done = graph.task(latest);
    let output = done.output.as_ref().map(as_text).unwrap_or_default();
    let warning = format!(
        "Run {} has done this already for the same {}. {}",
        short_id(done.run_id.as_ref()?),
        template.one_of.join(" or "),
        headline(&output, 200)
    );
    Some(warning.trim_end().to_owned())
}

fn runs_about_the_same<'a>(
    graph: &'a Graph,
    workflow: &str,
    template: &Template,
    inputs: &Inputs,
) -> Vec<&'a RunState> {
    if template.one_of.is_empty() {
        return Vec::new();
    }
    let is_same = |other: &Inputs| {
        template
            .one_of
            .iter()
            .all(|input| other.get(input) == inputs.get(input))
    };
    graph
        .runs
        .values()
        .filter(|state| state.run.spec.workflow.as_deref() == Some(workflow))
        .filter(|state| {
            state
                .source
                .as_ref()
                .is_some_and(|source| is_same(&source.inputs))
        })
        .collect()
}
