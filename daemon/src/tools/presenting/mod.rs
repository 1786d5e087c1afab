//! Says how clients show a tool call and an approval, so that no client needs to know a tool.
//!
//! All of this is made from a stored event each time that the event is served. It never reaches a
//! model, the log or a gate's digest.

mod diffs;
mod label;
mod preview;

use agentd_policy::Secrets;
use agentd_protocol::EventKind;

use self::label::Labeller;
pub(crate) use self::label::Subject;
use super::Registry;

/// Labels the calls in an event, or gives an approval the parts of its preview.
pub(crate) fn present(registry: &Registry, event: &mut EventKind) {
    let secrets = Secrets::known();
    let labeller = Labeller {
        registry,
        secrets: &secrets.clone().with_evident(),
    };
    match event {
        EventKind::AssistantMessage(message) => {
            for call in &mut message.tool_calls {
                labeller.complete(&mut call.label, &call.name, &call.arguments);
            }
        }
        EventKind::CallQueued(call) => {
            labeller.complete(&mut call.label, &call.name, &call.arguments);
        }
        EventKind::ToolStarted(call) => {
            labeller.complete(&mut call.label, &call.name, &call.arguments);
        }
        EventKind::ApprovalRequested(request) => {
            let (kind, _) = labeller.declared(&request.name);
            request.tool_kind.get_or_insert(kind);
            request.preview_parts = preview::parts(request, &secrets);
        }
        _ => {}
    }
}
