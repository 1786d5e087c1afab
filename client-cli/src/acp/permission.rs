//! Presents approvals, plans and questions as an editor's permission requests.

use std::path::{Path, PathBuf};

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    self as acp, PermissionOptionKind as Kind, RequestPermissionOutcome,
};
use agentd_protocol::approval::{
    ApprovalAnswer, ApprovalKind, ApprovalRequested, Decision, PreviewKind, PreviewPart,
};
use agentd_protocol::id::CallId;

use super::editor::Panel;
use super::markdown::{fenced, prose};
use super::{buffers, calls};
use crate::output::reveal;

/// What the user did with a request.
pub(super) enum Choice {
    /// The user chose an option that is a whole answer.
    Answer(ApprovalAnswer),
    /// The user's next prompt is the answer.
    InText,
    /// The editor closed the request without a choice.
    Cancelled,
}

/// An option that the editor shows, and what choosing it means.
struct Offer {
    id: String,
    label: String,
    kind: Kind,
    choice: Choice,
}

impl Offer {
    fn new(id: impl Into<String>, label: &str, kind: Kind, choice: Choice) -> Self {
        Self {
            id: id.into(),
            label: reveal(label),
            kind,
            choice,
        }
    }
}

/// Puts a request to the user, attached to the call that the editor knows as `call`. `cwd` is the
/// folder of the session that asks.
pub(super) async fn put(
    panel: &Panel,
    call: &CallId,
    request: &ApprovalRequested,
    cwd: &Path,
) -> Result<Choice, Error> {
    if request.kind == ApprovalKind::Question && request.choices.is_empty() {
        return Ok(Choice::InText);
    }

    let offers = offers(request);
    let fields = acp::ToolCallUpdateFields::new()
        .title(reveal(&request.title))
        .kind(calls::kind(request.tool_kind))
        .raw_input(request.arguments.clone())
        .content(details(panel, request, cwd).await);
    let options = offers
        .iter()
        .map(|offer| acp::PermissionOption::new(offer.id.clone(), &offer.label, offer.kind));
    let response = panel
        .ask(
            acp::ToolCallUpdate::new(call.to_string(), fields),
            options.collect(),
        )
        .await?;

    let RequestPermissionOutcome::Selected(selected) = response.outcome else {
        return Ok(Choice::Cancelled);
    };
    let chosen = offers
        .into_iter()
        .find(|offer| *offer.id == *selected.option_id.0);
    chosen
        .map(|offer| offer.choice)
        .ok_or_else(|| Error::invalid_params().data("that option was not offered"))
}

/// Turns the prompt that follows [`Choice::InText`] into an answer. The text answers a question,
/// and is the reason for denying any other request.
pub(super) fn answer_in_text(request: &ApprovalRequested, text: String) -> ApprovalAnswer {
    let decision = if request.kind == ApprovalKind::Question {
        Decision::Allow
    } else {
        Decision::Deny
    };
    ApprovalAnswer::new(&request.approval_id, decision).message(text)
}

/// Returns what the editor shows with a request: the plan, the diff or the command, then the reason
/// and any warning about unsaved text.
async fn details(
    panel: &Panel,
    request: &ApprovalRequested,
    cwd: &Path,
) -> Vec<acp::ToolCallContent> {
    let mut content = Vec::new();
    for part in &request.preview_parts {
        content.extend(part_content(part, cwd));
    }
    if !request.reason.is_empty() {
        content.push(prose(&reveal(&request.reason)).into());
    }

    // Any other request shows changes that have been made already.
    if request.kind == ApprovalKind::Permission {
        let paths = request.preview_parts.iter().flat_map(|part| &part.path);
        let files: Vec<PathBuf> = paths.map(|path| inside(path, cwd)).collect();
        if let Some(warning) = buffers::conflicts(panel, cwd, files.into_iter()).await {
            content.push(warning.into());
        }
    }
    content
}

/// Shows one part of a preview in the richest form that hides none of it.
fn part_content(part: &PreviewPart, cwd: &Path) -> Vec<acp::ToolCallContent> {
    let text = reveal(&part.text);
    // Rendered Markdown leaves out HTML, the text of images, and the definitions of links.
    let renders_whole = !text.contains('<') && !text.contains("![") && !text.contains("]:");
    match (part.kind, &part.path) {
        (PreviewKind::Markdown, _) if renders_whole => vec![text.into()],
        // The editor's own view has no place for git's header, with its modes and renames.
        (PreviewKind::Diff, Some(path)) if part.text.starts_with("--- ") => {
            let mut diff = calls::diff(&cwd.join(inside(path, cwd)), &part.text);
            // That view may not show every character either.
            if text != part.text {
                diff.push(fenced(&text).into());
            }
            diff
        }
        _ => vec![fenced(&text).into()],
    }
}

/// Makes the path of a file in `cwd` relative. After a `cd`, a diff names such a file by its
/// absolute path, which may lack its first slash.
fn inside(path: &Path, cwd: &Path) -> PathBuf {
    let absolute = Path::new("/").join(path);
    absolute.strip_prefix(cwd).unwrap_or(path).to_owned()
}

/// Lists the options for a request. The plain yes and the plain no each come first of their kind,
/// because some editors answer automatically with the first option of a kind.
fn offers(request: &ApprovalRequested) -> Vec<Offer> {
    let answer = |decision| ApprovalAnswer::new(&request.approval_id, decision);
    let decide = |decision: Decision, label: &str, kind| {
        let choice = Choice::Answer(answer(decision));
        Offer::new(decision.to_string(), label, kind, choice)
    };
    let yes = |label| decide(Decision::Allow, label, Kind::AllowOnce);
    let no = |label| decide(Decision::Deny, label, Kind::RejectOnce);
    let in_text = |label| Offer::new("words", label, Kind::RejectOnce, Choice::InText);

    match request.kind {
        ApprovalKind::Plan => vec![
            yes("Go ahead"),
            no("Stop here"),
            in_text("Say what to change"),
        ],
        ApprovalKind::Changes => vec![yes("Keep the changes"), no("Take them back")],
        ApprovalKind::Question => {
            let mut offers = Vec::new();
            for (number, text) in (1..).zip(&request.choices) {
                let id = format!("choice-{number}");
                let choice = Choice::Answer(answer(Decision::Allow).message(text.clone()));
                offers.push(Offer::new(id, text, Kind::AllowOnce, choice));
            }
            offers.push(no("Do not answer"));
            offers.push(in_text("Type an answer"));
            offers
        }
        _ => {
            let mut offers = vec![yes("Allow")];
            if !request.always.is_empty() {
                let label = format!("Always allow {}", request.always.join(", "));
                offers.push(decide(Decision::Always, &label, Kind::AllowAlways));
            }
            if let Some(offer) = &request.for_session {
                let label = format!("Allow {} in this session", offer.label);
                offers.push(decide(Decision::Session, &label, Kind::AllowAlways));
            }
            offers.push(no("Deny"));
            offers.push(in_text("Say what to do instead"));
            offers
        }
    }
}
