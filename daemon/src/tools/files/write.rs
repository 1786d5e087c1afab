//! `write_file`: creates a file, or replaces all of its text.

use agentd_protocol::tool::ToolKind;
use agentd_workspace::edit;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{Existing, Rewrite, Rewriter, Rewritten};
use super::target::Target;
use crate::tools::{Effect, Exposure, Spec, Subject, ToolError};

/// The size in bytes of the largest file that the model may replace without having read it. The
/// result then shows the model all that it replaced.
const MAX_UNREAD_BYTES: usize = 1024;

pub(crate) type WriteFile = Rewriter<Arguments>;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    path: String,
    content: String,
}

impl Rewrite for Arguments {
    const VERB: &str = "Write";

    fn spec() -> Spec {
        Spec::new::<Self>(
            "write_file",
            "Create a file with its folders, or replace all of a file you have read.",
            Exposure::Essential,
            Effect::Changes,
        )
        .labelled(ToolKind::Edit, Subject::File("path"))
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn rewrite(&self, target: &Target, existing: Existing) -> Result<Rewritten, ToolError> {
        replace_all(target, existing, &self.content)
    }
}

/// Returns `content` as a file's new text, if the model knows what that replaces.
pub(super) fn replace_all(
    target: &Target,
    existing: Existing,
    content: &str,
) -> Result<Rewritten, ToolError> {
    let mut note = String::new();
    let old = match existing {
        Existing::Nothing | Existing::Binary { was_read: true } => "",
        Existing::Text { text, was_read } if was_read || text.is_empty() => text,
        Existing::Text { text, .. } if text.len() <= MAX_UNREAD_BYTES => {
            note = format!(" You had not read it. This is what you replaced:\n{text}");
            text
        }
        Existing::Text { .. } | Existing::Binary { .. } => {
            return Err(ToolError(format!(
                "{} exists and you have not read it. Call read_file, then change it.",
                target.name
            )));
        }
    };
    let text = edit::rewrite(old, content)?;
    Ok(Rewritten { text, note })
}
