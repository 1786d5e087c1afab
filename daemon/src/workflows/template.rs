//! A parsed workflow template, and the order in which its steps run.

use std::collections::{BTreeMap, BTreeSet};

use agentd_protocol::workflow::{StepOutline, Workflow};
use serde_json::{Map, Value};

use super::error::TemplateError;
use super::inputs::Input;
use super::raw;
use super::step::Step;

/// A workflow's definition. Its methods refer to a step by its index in `steps`.
#[derive(Debug)]
pub(crate) struct Template {
    pub(super) description: String,
    pub(crate) title: Option<String>,
    /// What the whole run is for. Each agent is told this, and code is retrieved for it.
    pub(crate) request: Option<String>,
    /// The commit to start from. `None` means the checkout as it is.
    pub(crate) from: Option<String>,
    pub(crate) output: Option<Value>,
    /// Further results, for the workflow that has started this one.
    pub(crate) details: Map<String, Value>,
    /// The inputs that identify what a run is about. At least one of them must be given.
    pub(crate) one_of: Vec<String>,
    pub(super) inputs: BTreeMap<String, Input>,
    pub(crate) steps: Vec<Step>,
    /// The text that it was parsed from.
    pub(super) source: String,
}

/// A step that becomes a task when a run starts.
#[derive(Debug, PartialEq)]
pub(crate) struct Planned {
    /// The index of the step in the template.
    pub(crate) step: usize,
    /// The indexes of the steps that must finish first.
    pub(crate) needs: Vec<usize>,
    /// The steps of one lane run one after another, so they can share a worktree.
    pub(crate) lane: Option<usize>,
}

impl Template {
    /// Parses a template without the checks that a new run needs. `Catalogue::load` makes those.
    pub(crate) fn parse(text: &str) -> Result<Self, TemplateError> {
        raw::parse(text)
    }

    /// Whether the template's own text has this word, so that no value need have supplied it.
    pub(crate) fn spells_out(&self, word: &str) -> bool {
        self.source.contains(word)
    }

    pub(crate) fn has_input(&self, name: &str) -> bool {
        self.inputs.contains_key(name)
    }

    pub(crate) fn step(&self, id: &str) -> Option<&Step> {
        self.steps.iter().find(|step| step.id == id)
    }

    pub(super) fn index_of(&self, id: &str) -> Option<usize> {
        self.steps.iter().position(|step| step.id == id)
    }

    /// Returns the steps in order, except the recovery steps, which start only after a failure.
    pub(crate) fn plan(&self) -> Vec<Planned> {
        let mut lane_ends = Vec::new();
        let mut plan = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            if self.is_recovery(index) {
                continue;
            }
            // Each item of a `for_each` gets its own worktree later.
            let needs_lane = step.has_worktree() && step.for_each.is_none();
            plan.push(Planned {
                step: index,
                needs: self.needs(index),
                lane: needs_lane.then(|| self.join_lane(index, &mut lane_ends)),
            });
        }
        plan
    }

    /// Appends a step to the first lane whose last step finishes before it, or else to a new lane,
    /// and returns that lane. `lane_ends` holds the last step of each lane.
    fn join_lane(&self, index: usize, lane_ends: &mut Vec<usize>) -> usize {
        let ancestors = self.ancestors(index);
        if let Some(lane) = lane_ends.iter().position(|end| ancestors.contains(end)) {
            lane_ends[lane] = index;
            return lane;
        }
        lane_ends.push(index);
        lane_ends.len() - 1
    }

    /// Returns the steps that name the step at `index` in their `recover`.
    pub(super) fn recovered_by(&self, index: usize) -> Vec<usize> {
        let id = &self.steps[index].id;
        (0..self.steps.len())
            .filter(|other| self.steps[*other].on_failure.recover.as_ref() == Some(id))
            .collect()
    }

    /// Whether the step at `index` runs only to recover from another step's failure.
    pub(crate) fn is_recovery(&self, index: usize) -> bool {
        !self.recovered_by(index).is_empty()
    }

    /// Returns all the steps that have finished when the step at `index` starts.
    pub(crate) fn ancestors(&self, index: usize) -> BTreeSet<usize> {
        let mut ancestors = BTreeSet::new();
        let mut to_visit = self.needs(index);
        while let Some(need) = to_visit.pop() {
            if ancestors.insert(need) {
                to_visit.extend(self.needs(need));
            }
        }
        ancestors
    }

    /// Returns the steps that the step at `index` waits for directly.
    fn needs(&self, index: usize) -> Vec<usize> {
        let Some(ids) = &self.steps[index].needs else {
            let previous = (0..index).rfind(|earlier| !self.is_recovery(*earlier));
            return previous.into_iter().collect();
        };
        (0..index)
            .filter(|earlier| ids.contains(&self.steps[*earlier].id))
            .collect()
    }

    /// Adds the template's description, inputs and steps to a workflow's entry in a listing.
    pub(super) fn describe(&self, workflow: Workflow) -> Workflow {
        let inputs: Vec<_> = self
            .inputs
            .iter()
            .map(|(name, input)| input.describe(name))
            .collect();
        let steps: Vec<_> = (0..self.steps.len())
            .map(|index| self.describe_step(index))
            .collect();
        workflow
            .description(self.description.trim())
            .inputs(inputs)
            .steps(steps)
    }

    fn describe_step(&self, index: usize) -> StepOutline {
        let step = &self.steps[index];
        let needs = if self.is_recovery(index) {
            Vec::new()
        } else {
            self.needs(index)
        };
        StepOutline::new(&step.id, step.kind())
            .needs(self.ids(&needs))
            .when(step.when.clone())
            .for_each(step.for_each.as_ref().map(|each| each.list.clone()))
            .gated(step.is_gated())
            .recovers(self.ids(&self.recovered_by(index)))
    }

    fn ids(&self, indexes: &[usize]) -> Vec<String> {
        indexes
            .iter()
            .map(|index| self.steps[*index].id.clone())
            .collect()
    }
}
