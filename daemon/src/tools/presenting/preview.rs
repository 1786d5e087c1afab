//! Divides an approval's preview into typed parts. The parts' texts add up to the preview.

use agentd_policy::Secrets;
use agentd_protocol::approval::{ApprovalKind, ApprovalRequested, PreviewKind, PreviewPart};
use agentd_protocol::tool::ToolKind;
use serde::de::IgnoredAny;

use super::diffs;

pub(super) fn parts(request: &ApprovalRequested, secrets: &Secrets) -> Vec<PreviewPart> {
    let preview = request.preview.as_str();
    let whole = |kind| vec![PreviewPart::new(kind, preview)];
    match (request.kind, request.tool_kind) {
        (ApprovalKind::Question, _) => Vec::new(),
        (ApprovalKind::Plan, _) => whole(PreviewKind::Markdown),
        (ApprovalKind::Changes | ApprovalKind::Gate, _) => diffs::split(preview),
        _ if preview.is_empty() => {
            let mut arguments = request.arguments.clone();
            secrets.redact_json(&mut arguments);
            vec![PreviewPart::new(
                PreviewKind::Json,
                format!("{arguments:#}"),
            )]
        }
        // A command that contains a diff is still a command, and must not look like an edit.
        (_, Some(ToolKind::Execute)) => whole(PreviewKind::Command),
        (_, Some(ToolKind::Edit | ToolKind::Delete | ToolKind::Move)) => diffs::split(preview),
        _ if is_json_object(preview) => whole(PreviewKind::Json),
        _ => whole(PreviewKind::Text),
    }
}

fn is_json_object(text: &str) -> bool {
    text.starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}
