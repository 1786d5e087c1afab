//! Works out what a reply has used that broke off or was cancelled. That is billed too.

use agentd_core::BYTES_PER_TOKEN;
use agentd_protocol::message::Usage;

use super::decoder::Decoder;
use super::model::Model;

/// A reply while it streams in. It reports its usage if it is dropped before [`Self::end`].
pub(super) struct UnfinishedReply<'a, 'b> {
    pub(super) decoder: &'a mut Decoder<'b>,
    pub(super) model: &'a Model,
    pub(super) estimated_input: u32,
    pub(super) on_dropped: Option<&'a (dyn Fn(Usage) + Sync)>,
}

impl UnfinishedReply<'_, '_> {
    /// Says that the stream is over, and returns what it has used if the model costs money.
    pub(super) fn end(mut self) -> Option<Usage> {
        self.on_dropped = None;
        self.usage()
    }

    /// Most servers report the tokens only at the end, so those that are missing are estimated.
    fn usage(&self) -> Option<Usage> {
        let draft = &self.decoder.draft;
        let mut usage = draft.usage;
        if self.model.is_free() || (!draft.begun && usage.input_tokens == 0) {
            return None;
        }
        if usage.input_tokens == 0 {
            usage.input_tokens = self.estimated_input.into();
        }
        let arguments: usize = draft.calls.iter().map(|call| call.arguments.len()).sum();
        let bytes = draft.text.len() + draft.reasoning.len() + arguments;
        usage.output_tokens = usage.output_tokens.max((bytes / BYTES_PER_TOKEN) as u64);
        Some(usage.cost(usage.cost.or(self.model.cost(&usage, draft.extras))))
    }
}

impl Drop for UnfinishedReply<'_, '_> {
    fn drop(&mut self) {
        if let Some(report) = self.on_dropped
            && let Some(usage) = self.usage()
        {
            report(usage);
        }
    }
}
