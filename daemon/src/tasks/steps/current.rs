//! The workflow step that an attempt works on, with the values that its texts can use.

use std::collections::BTreeSet;

use agentd_core::tasks::Ending;
use agentd_core::tasks::status::is_met;
use agentd_core::{MAX_COMMAND_OUTPUT_BYTES, MAX_STEP_OUTPUT_BYTES};
use agentd_protocol::attempt::AttemptCommitted;
use agentd_protocol::id::CommitId;
use agentd_protocol::proof::CheckSpec;
use agentd_protocol::task::{TaskKind, TaskStatus};
use agentd_protocol::work::{EarlierOutput, WorkDone};
use agentd_text::{ends, headline, json_in};
use serde_json::Value;

use super::{templates, variables};
use crate::tasks::executor::{CurrentAttempt, Stop};
use crate::workflows::{
    Action, CallStep, FilledCall, Invocation, Step, Template, Variables, as_text,
};

/// How much is kept of a command's output that is large, and that nothing uses.
const UNUSED_OUTPUT_BYTES: usize = 256 << 10;
/// How much of an output the reason for a failure quotes.
const QUOTED_OUTPUT_BYTES: usize = 1500;
/// How many earlier steps' outputs an agent is shown, beyond those of the steps that it needs.
const MAX_EARLIER_OUTPUTS: usize = 8;

pub(in crate::tasks) struct CurrentStep<'a> {
    pub(in crate::tasks) attempt: &'a CurrentAttempt,
    pub(in crate::tasks) template: Template,
    pub(in crate::tasks) variables: Variables,
    /// The step's place in the template.
    position: usize,
}

impl<'a> CurrentStep<'a> {
    pub(in crate::tasks) fn load(attempt: &'a CurrentAttempt) -> Result<Self, Stop> {
        let state = &attempt.state;
        let template = attempt
            .graph
            .read(|graph| templates::of_run(graph, &state.run))?;
        let variables = attempt
            .graph
            .read(|graph| variables::of_task(graph, state.task, state.base.as_ref()));
        let id = attempt.task.spec.step.as_ref().map(|step| &step.id);
        let position = template.steps.iter().position(|step| Some(&step.id) == id);
        let position = position.ok_or_else(|| Stop::failed("its template has no such step"))?;
        Ok(Self {
            attempt,
            template,
            variables,
            position,
        })
    }

    /// The step as its template has it.
    pub(in crate::tasks) fn definition(&self) -> &Step {
        &self.template.steps[self.position]
    }

    /// Fills in a text that the template may leave out.
    pub(in crate::tasks) fn fill(&self, text: Option<&str>) -> Result<String, String> {
        self.variables.text(text.unwrap_or_default())
    }

    /// Fills in the step's call. Its values can change after it was prepared, as when an earlier
    /// step is retried, and an approval must not carry over to the new ones.
    pub(in crate::tasks) fn prepared_call(&self, call: &CallStep) -> Result<FilledCall, Stop> {
        let filled = call.fill(&self.variables)?;
        if filled.digest() != self.attempt.state.call_digest {
            return Err(Stop::End(Ending::ApprovalOutdated));
        }
        Ok(filled)
    }

    /// Records what the worker has done for the step, if the output is as the template expects.
    pub(in crate::tasks) async fn record_work(&self, done: WorkDone) -> Result<(), Stop> {
        let output = match self.definition().kind() {
            TaskKind::Agent => done.output.trim().to_owned(),
            // A noisy build must not fail for what it prints.
            TaskKind::Command
                if json_bytes(&done.output.as_str().into()) > MAX_STEP_OUTPUT_BYTES
                    && !self.is_output_used() =>
            {
                let excerpt = ends(&done.output, UNUSED_OUTPUT_BYTES).replace('\0', "");
                format!("{excerpt}\n[Only the ends are kept. To see all, run the command again.]")
            }
            _ => done.output,
        };
        let output = self.accept(output.into())?;
        self.record(output, done.commit, done.worked_ms).await
    }

    fn is_output_used(&self) -> bool {
        let step = self.definition();
        step.schema().is_some() || step.expect.is_some() || self.template.uses_output_of(step)
    }

    /// Records a result that changes no file, if it is as the template expects.
    pub(in crate::tasks) async fn record_result(&self, output: Value) -> Result<(), Stop> {
        self.record(self.accept(output)?, None, self.attempt.state.worked_ms)
            .await
    }

    /// Records an output as it is. Without a commit, the step has changed no file.
    pub(super) async fn record(
        &self,
        output: Value,
        commit: Option<CommitId>,
        worked_ms: u64,
    ) -> Result<(), Stop> {
        let attempt = self.attempt;
        let commit = commit.as_ref().or(attempt.state.base.as_ref());
        let committed = AttemptCommitted::new(&attempt.task.task_id, attempt.id(), "", worked_ms);
        attempt
            .record(
                committed
                    .commit(commit.map(CommitId::to_string))
                    .output(output),
            )
            .await
    }

    /// The latest outputs of earlier agents and of the steps that this one needs directly. An
    /// output that is in one of the `known` texts is left out.
    pub(in crate::tasks) fn earlier_outputs(&self, known: &[&str]) -> Vec<EarlierOutput> {
        let index = self.attempt.state.task;
        let mut outputs = Vec::new();
        self.attempt.graph.read(|graph| {
            for earlier in graph.ancestors(index).into_iter().rev() {
                let task = graph.task(earlier);
                let is_needed = graph.nodes[index].needs.contains(&earlier);
                let is_relevant = match task.spec.kind {
                    TaskKind::Agent => is_needed || outputs.len() < MAX_EARLIER_OUTPUTS,
                    TaskKind::Value | TaskKind::Builtin => false,
                    _ => is_needed,
                };
                // The step of a list has the outputs of all its items.
                let is_item = graph.step(earlier).is_none_or(|step| step.index.is_some());
                if !is_relevant || is_item || task.status != TaskStatus::Completed {
                    continue;
                }
                if let Some(text) = task.output.as_ref().map(as_text)
                    && !known.iter().any(|known| known.contains(&text))
                {
                    outputs.push(EarlierOutput::new(&task.spec.title, text));
                }
            }
        });
        outputs.reverse();
        outputs
    }

    /// The ids of the steps that may still change files, and that do not wait for this one.
    pub(in crate::tasks) fn concurrent_writers(&self) -> Vec<&str> {
        let state = &self.attempt.state;
        let ids: BTreeSet<&str> = self.attempt.graph.read(|graph| {
            let later = graph.descendants(state.task);
            graph.runs[&state.run]
                .steps
                .iter()
                .filter(|index| **index != state.task && !later.contains(index))
                .filter(|index| !is_met(graph.task(**index).status))
                .filter_map(|index| self.template.step(&graph.step(*index)?.id))
                .filter(|step| step.has_worktree() && step.keeps_changes())
                .map(|step| step.id.as_str())
                .collect()
        });
        ids.into_iter().collect()
    }

    /// Whether the project's checks judge this step before it lands. They do not if a later step may
    /// still change the files, or runs one of those checks and has its own way to recover.
    pub(super) fn has_last_word(&self) -> bool {
        let steps = &self.template.steps;
        let is_later = |other: &usize| self.template.ancestors(*other).contains(&self.position);
        let mut later = (0..steps.len()).filter(is_later).map(|other| &steps[other]);
        // What follows a recovery is another try of the step that failed.
        if self.template.is_recovery(self.position) {
            return !steps.iter().any(|step| self.runs_projects_check(step));
        }
        let changes_files = |step: &Step| step.has_worktree() && step.keeps_changes();
        !later.any(|step| changes_files(step) || self.runs_projects_check(step))
    }

    fn runs_projects_check(&self, step: &Step) -> bool {
        let (Action::Call(call), true) = (&step.action, step.is_check()) else {
            return false;
        };
        let Ok(Invocation::Command(command)) = call.fill(&self.variables).map(|it| it.invocation)
        else {
            return false;
        };
        let mut checks = self.attempt.run.spec.checks.iter();
        checks.any(|check| check.command == command.trim())
    }

    /// The check that the step is, if it can be repeated on a later commit with nobody to ask.
    pub(super) fn check(&self, call: &CallStep, filled: FilledCall) -> Option<CheckSpec> {
        let is_repeatable = !filled.needs_approval && !filled.unconfined && call.done_if.is_none();
        let is_of_commit = self.definition().has_worktree() && !call.keep_changes;
        let (Invocation::Command(command), true) = (filled.invocation, filled.is_check) else {
            return None;
        };

        // An earlier command may have built or installed what the check needs.
        let steps = &self.template.steps;
        let prepares =
            |step: &Step| step.kind() != TaskKind::Agent && step.has_worktree() && !step.is_check();
        let ancestors = self.template.ancestors(self.position);
        let is_prepared = ancestors
            .into_iter()
            .any(|earlier| prepares(&steps[earlier]));
        let step = self.attempt.task.spec.step.as_ref()?;
        let has_lane = is_prepared && step.index.is_none() && self.attempt.state.base.is_some();
        let lane = step.lane.clone().filter(|_| has_lane);
        let spec = CheckSpec::new(command.trim()).variables(filled.variables);
        (is_repeatable && is_of_commit).then(|| spec.lane(lane))
    }

    /// Holds an output to its limit and to the step's `schema`. With a schema, text becomes JSON.
    pub(super) fn parse(&self, output: Value) -> Result<Value, Stop> {
        let step = self.definition();
        // The size comes first, since an output that is too large may have lost its middle.
        let max_bytes = max_output_bytes(step);
        if json_bytes(&output) > max_bytes {
            let limit = max_bytes >> 20;
            return Err(Stop::failed(format!(
                "its output is larger than the limit of {limit} MiB"
            )));
        }
        match step.schema() {
            Some(schema) => parse_json(schema, output),
            None => Ok(output),
        }
    }

    /// Parses an output, and holds it to the step's `expect`.
    fn accept(&self, output: Value) -> Result<Value, Stop> {
        let step = self.definition();
        let output = self.parse(output)?;
        if let Some(expectation) = &step.expect {
            let variables = self.variables.clone().with("output", output.clone());
            if !variables.holds(expectation)? {
                let json = output.to_string();
                let quoted = ends(&json, QUOTED_OUTPUT_BYTES);
                let reason = match &step.otherwise {
                    Some(text) => variables.text(text)?,
                    None => format!("`{expectation}` does not hold for its output: {quoted}"),
                };
                return Err(failure_with(output, reason));
            }
        }
        Ok(output)
    }
}

/// The items of a list have the lower limit, because the graph holds all of their outputs.
fn max_output_bytes(step: &Step) -> usize {
    if step.kind() == TaskKind::Command && step.for_each.is_none() {
        MAX_COMMAND_OUTPUT_BYTES
    } else {
        MAX_STEP_OUTPUT_BYTES
    }
}

fn json_bytes(output: &Value) -> usize {
    output.to_string().len()
}

fn parse_json(schema: &Value, output: Value) -> Result<Value, Stop> {
    let text = as_text(&output);
    let Some(json) = json_in(&text) else {
        let reason = format!("its output is not JSON: {}", headline(&text, 200));
        return Err(failure_with(output, reason));
    };
    let check = || jsonschema::validate(schema, &json).map_err(|error| error.to_string());
    let checked = crate::json_schema::with_stack_for(schema, &json, check);
    if let Err(error) = checked.unwrap_or_else(|error| Err(error.to_string())) {
        let reason = format!("its output does not fit its schema: {error}");
        return Err(failure_with(json.clone(), reason));
    }
    Ok(json)
}

/// A failure whose output a recovery step can read.
pub(super) fn failure_with(output: Value, reason: String) -> Stop {
    Stop::End(Ending::Failed {
        reason,
        output: Some(output),
    })
}
