//! The `Expand` action: evaluates the template of a workflow's step.
//!
//! A step that needs no worker gets its result here. Any other is only prepared, so that
//! `next_action` knows whether a probe or a gate comes before its work.

use agentd_config::Config;
use agentd_core::Entry;
use agentd_core::tasks::Ending;
use agentd_protocol::attempt::AttemptPrepared;
use serde_json::Value;

use super::current::{CurrentStep, failure_with};
use super::{builtins, expansion, landed, merge, nested, variables};
use crate::tasks::executor::{CurrentAttempt, Stop};
use crate::tasks::publishing::pushes;
use crate::tasks::{RunNotifier, branch};
use crate::workflows::{Action, ForEach, Invocation};

pub(in crate::tasks) async fn expand(
    attempt: &CurrentAttempt,
    config: &Config,
    notifier: &RunNotifier,
) -> Result<(), Stop> {
    let step = CurrentStep::load(attempt)?;
    if landed::adopt_step(&step).await? {
        return Ok(());
    }
    let definition = step.definition();
    // `when` and `for_each` belong to the step as a whole, and not to the items of its list.
    let is_item = attempt
        .task
        .spec
        .step
        .as_ref()
        .is_some_and(|step| step.index.is_some());
    if !is_item {
        if let Some(condition) = &definition.when
            && !step.variables.holds(condition)?
        {
            let reason = format!("its condition does not hold: {condition}");
            return Err(Stop::End(Ending::Skipped { reason }));
        }
        if let Some(for_each) = &definition.for_each {
            return expand_list(&step, for_each).await;
        }
    }

    let prepared = AttemptPrepared::new(&attempt.task.task_id, attempt.id());
    let result = match &definition.action {
        Action::Agent(agent) => {
            let validate = agent.keep_changes && (agent.validate || step.has_last_word());
            return attempt.record(prepared.validate(validate)).await;
        }
        Action::Call(call) => {
            let filled = call.fill(&step.variables)?;
            if matches!(&filled.invocation, Invocation::Command(text) if text.is_empty()) {
                let reason = "it was given no command".to_owned();
                return Err(Stop::End(Ending::Skipped { reason }));
            }
            let pushes = pushes::vetted(&step, &filled, config).await?;
            let needs_approval =
                filled.needs_approval || pushes::exceed_their_gate(attempt, &pushes).await?;
            let prepared = prepared
                .needs_approval(needs_approval)
                .pushes(pushes)
                .call_digest(filled.digest())
                .has_probe(call.done_if.is_some())
                .check(step.check(call, filled));
            return attempt.record(prepared).await;
        }
        Action::Gate(_) => match gate_result(attempt)? {
            Some(message) => message,
            None => return attempt.record(prepared.needs_approval(true)).await,
        },
        Action::Workflow(workflow) => nested::run(&step, workflow, config).await?,
        Action::Commit { message } => commit_message(&step, message).await?.into(),
        Action::Merge { commit } => return merge::prepare(&step, commit, config).await,
        Action::Builtin(builtin) => {
            return builtins::perform(&step, builtin, config, notifier).await;
        }
        Action::Value(value) => step.variables.value(value)?,
    };
    step.record_result(result).await
}

/// A step with a list has two attempts. The first adds a task for each item, and the second, which
/// starts when those are done, collects their outputs. With `until`, each attempt adds one item.
async fn expand_list(step: &CurrentStep<'_>, for_each: &ForEach) -> Result<(), Stop> {
    let attempt = step.attempt;
    let index = attempt.state.task;
    let outputs = attempt
        .graph
        .read(|graph| variables::item_outputs(graph, index));
    let has_more = match (outputs.last(), &for_each.until) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(last), Some(until)) => {
            let variables = step.variables.clone().with("output", last.clone());
            !variables.holds(until)?
        }
    };
    let items = if has_more {
        landed::items(step, for_each).await?
    } else {
        Vec::new()
    };
    let due = match for_each.until {
        Some(_) => outputs.len()..items.len().min(outputs.len() + 1),
        None => 0..items.len(),
    };
    if due.is_empty() {
        return step.record(outputs.into(), None, 0).await;
    }

    let adding = attempt.graph.commit(|graph| {
        let ending = Ending::FannedOut { items: due.len() };
        let mut entries = vec![Entry::new(ending.event(graph, attempt.id()))];
        entries.extend(expansion::fan_out(
            graph,
            index,
            step.definition(),
            &items,
            due,
        ));
        Ok(entries)
    });
    Ok(adding.await?)
}

/// The result of a gate step that has been answered, which is what the person wrote.
fn gate_result(attempt: &CurrentAttempt) -> Result<Option<Value>, Stop> {
    let index = attempt.state.task;
    let answer = attempt
        .graph
        .read(|graph| graph.nodes[index].attempt(attempt.id())?.gate.clone());
    let Some(answer) = answer else {
        return Ok(None);
    };
    let message = Value::from(answer.message.clone().unwrap_or_default());
    if !answer.allowed {
        return Err(failure_with(message, Ending::refusal_reason(&answer)));
    }
    Ok(Some(message))
}

/// The commit itself is made when the step lands.
async fn commit_message(step: &CurrentStep<'_>, message: &str) -> Result<String, Stop> {
    let attempt = step.attempt;
    let repository = branch::of(&attempt.run)?.repository;
    let (Some(run_base), Some(tip)) = (&attempt.run.spec.base, &attempt.state.base) else {
        return Err(Stop::failed("the run has no commits"));
    };
    if repository.changed(run_base, tip).await?.is_empty() {
        return Err(Stop::failed(
            "the run has changed nothing, so there is nothing to commit",
        ));
    }
    let message = step.variables.text(message)?.replace('\0', "");
    match message.trim() {
        "" => Ok(attempt.task.spec.title.clone()),
        message => Ok(message.to_owned()),
    }
}
