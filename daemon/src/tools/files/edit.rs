//! `edit_file`: replaces pieces of a file's text. Either all edits of a call apply, or none does.

use agentd_policy::PLACEHOLDER;
use agentd_protocol::tool::ToolKind;
use agentd_workspace::MAX_FILE_BYTES;
use agentd_workspace::edit::{self, Edit};
use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{Existing, PLACEHOLDER_IN_TEXT, Rewrite, Rewriter, Rewritten};
use super::notebook;
use super::target::Target;
use crate::tools::{Effect, Exposure, Spec, Subject, ToolError};

pub(crate) type EditFile = Rewriter<Arguments>;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    path: String,
    #[schemars(length(min = 1))]
    edits: Vec<EditArguments>,
}

/// One replacement. It is declared here and not taken from the matcher's crate, so that the doc
/// comments of that crate cannot reach a model.
#[derive(Deserialize, JsonSchema)]
struct EditArguments {
    old: String,
    new: String,
    #[serde(default)]
    all: bool,
}

impl Rewrite for Arguments {
    const VERB: &str = "Edit";

    fn spec() -> Spec {
        Spec::new::<Self>(
            "edit_file",
            "Replace exact text in a file you have read. Each `old` must match once, unless \
             `all`. Edits apply in order, all or none.",
            Exposure::Essential,
            Effect::Changes,
        )
        .labelled(ToolKind::Edit, Subject::File("path"))
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn rewrite(&self, target: &Target, existing: Existing) -> Result<Rewritten, ToolError> {
        let text = existing.text(target)?;

        // The model saw the placeholder in place of a secret, so such an edit can never match.
        let quotes_placeholder = self.edits.iter().any(|edit| edit.old.contains(PLACEHOLDER));
        if quotes_placeholder && !text.contains(PLACEHOLDER) {
            return Err(PLACEHOLDER_IN_TEXT.into());
        }

        let edits: Vec<Edit> = self.edits.iter().map(EditArguments::to_edit).collect();
        let edited = edit::apply(text, &edits, MAX_FILE_BYTES as usize)
            .map_err(|error| notebook::with_advice(target, error))?;

        let mut note = String::new();
        if edited.replacements > edits.len() {
            note += &format!(" Replaced {} matches.", edited.replacements);
        }
        for line in edited.inexact_at {
            note += &format!(
                " The match at line {line} was inexact in its whitespace; the file's indentation \
                 is kept."
            );
        }
        Ok(Rewritten {
            text: edited.text,
            note,
        })
    }
}

impl EditArguments {
    fn to_edit(&self) -> Edit {
        Edit {
            old: self.old.clone(),
            new: self.new.clone(),
            all: self.all,
        }
    }
}
