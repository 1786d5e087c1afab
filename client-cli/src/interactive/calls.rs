//! The tool calls that have been announced or started, and have not finished.

use agentd_protocol::id::CallId;
use agentd_protocol::tool::{CallLabel, ToolKind};

use super::tail::Tail;
use crate::describe;
use crate::follow::draft::Draft;
use crate::output::Line;

/// The open calls, in the order in which they were announced.
#[derive(Default)]
pub(super) struct OpenCalls(Vec<Call>);

pub(super) struct Call {
    id: CallId,
    pub(super) kind: Option<ToolKind>,
    /// False while the call waits for its turn or for an approval.
    is_running: bool,
    /// Whether the call runs no tool, and only waits for an approval.
    pub(super) only_asks: bool,
    pub(super) title: Line,
    /// The end of what the call has printed so far.
    pub(super) output: Tail,
    /// Drops the output that is sent again after a lost connection.
    draft: Draft,
}

impl OpenCalls {
    pub(super) fn running(&self) -> impl Iterator<Item = &Call> {
        self.0.iter().filter(|call| call.is_running)
    }

    pub(super) fn is_command_running(&self) -> bool {
        self.running()
            .any(|call| call.kind == Some(ToolKind::Execute))
    }

    /// Adds a call, unless it is open already, and returns it.
    pub(super) fn add(&mut self, id: &CallId, label: &CallLabel) -> &mut Call {
        let index = self.position(id).unwrap_or(self.0.len());
        if index == self.0.len() {
            self.0.push(Call::new(id, label));
        }
        &mut self.0[index]
    }

    /// Marks a call as running. It takes its new label, because a hook may have changed the call.
    pub(super) fn start(&mut self, id: &CallId, label: &CallLabel) {
        let call = self.add(id, label);
        call.is_running = true;
        call.kind = label.kind;
        call.title = describe::whole_call(label);
    }

    /// Adds a piece of a call's output, which starts `offset` bytes into the whole.
    pub(super) fn add_output(&mut self, id: &CallId, offset: u64, text: &str) {
        if let Some(index) = self.position(id) {
            let call = &mut self.0[index];
            call.output.push(call.draft.add("", offset, text));
        }
    }

    /// Removes a call, and returns it. Of a call that was never announced, only the name is known.
    pub(super) fn remove(&mut self, id: &CallId, name: &str) -> Call {
        match self.position(id) {
            Some(index) => self.0.remove(index),
            None => Call::new(id, &CallLabel::new().title(name)),
        }
    }

    fn position(&self, id: &CallId) -> Option<usize> {
        self.0.iter().position(|call| call.id == *id)
    }
}

impl Call {
    fn new(id: &CallId, label: &CallLabel) -> Self {
        Self {
            id: id.clone(),
            kind: label.kind,
            is_running: false,
            only_asks: false,
            title: describe::whole_call(label),
            output: Tail::default(),
            draft: Draft::default(),
        }
    }
}
