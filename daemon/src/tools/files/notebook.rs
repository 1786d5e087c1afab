//! Jupyter notebooks: how `read_file` shows one, and `edit_notebook`, which changes one cell.

use std::fmt::Display;

use agentd_policy::PLACEHOLDER;
use agentd_protocol::tool::ToolKind;
use agentd_text::head;
use agentd_workspace::notebook::{CellEdit, CellType, Notebook};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{Existing, Rewrite, Rewriter, Rewritten};
use super::image;
use super::parts::Parts;
use super::target::Target;
use crate::tools::{Effect, Exposure, Output, Scope, Spec, Subject, ToolError};

/// How much of a cell's output is shown, unless the cell is read alone.
const MAX_OUTPUT_BYTES: usize = 1500;
/// The most images of one cell that the model is shown.
const MAX_IMAGES: usize = 4;

const HOW_TO_EDIT: &str = "Change a cell with edit_notebook {path, cell: its number, source, \
                           mode?: replace|insert|delete, cell_type?: code|markdown|raw}.";

pub(super) fn is_notebook(target: &Target) -> bool {
    let extension = target.on_host.extension();
    extension.is_some_and(|it| it.eq_ignore_ascii_case("ipynb"))
}

/// Turns the reason why an edit of a file's text failed into an error. The model has seen a notebook
/// only as cells, so it cannot match the JSON.
pub(super) fn with_advice(target: &Target, why: impl Display) -> ToolError {
    if is_notebook(target) {
        return ToolError(format!("{why}\nThis is a notebook. {HOW_TO_EDIT}"));
    }
    why.into()
}

/// Shows the cells that `parts` asks for.
pub(super) fn show(notebook: &Notebook, mut parts: Parts, scope: &Scope) -> Output {
    let secrets = scope.secrets();
    let mut images = Vec::new();
    while let Some(cell) = notebook.cell(parts.next) {
        let number = parts.next;
        let is_alone = parts.wants_only_next();
        let mut text = format!("[cell {number}: {}]\n{}\n", cell.kind, cell.source);
        // A cut may fall inside a secret.
        let output = secrets.redact(&cell.output);
        let shown = if is_alone {
            &output
        } else {
            head(&output, MAX_OUTPUT_BYTES)
        };
        if !shown.is_empty() {
            text += &format!("[output]\n{}\n", shown.trim_end());
        }
        if is_alone {
            images = cell.images;
        } else if shown.len() < output.len() || !cell.images.is_empty() {
            text += &format!("[For all of this output, read with offset {number}, limit 1.]\n");
        }
        if !parts.add(&text) {
            break;
        }
    }

    let mut output = parts.finish("cell", notebook.cell_count());
    add_images(&mut output, &images);
    output.text = format!("{}\n[{HOW_TO_EDIT}]", output.text.trim_end());
    output
}

fn add_images(output: &mut Output, images: &[String]) {
    for encoded in images.iter().take(MAX_IMAGES) {
        let content = STANDARD.decode(encoded).unwrap_or_default();
        let media_type = image::media_type(&content);
        let viewed = media_type.map(|media_type| image::view("", media_type, &content));
        output
            .images
            .extend(viewed.into_iter().flat_map(|it| it.images));
    }
    let left_out = images.len() - output.images.len();
    if left_out > 0 {
        output.text +=
            &format!("\n[{left_out} images are not shown: too many, too large or damaged.]");
    }
}

pub(crate) type EditNotebook = Rewriter<Arguments>;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    path: String,
    /// The number that read_file shows, from 1. An inserted cell gets this number
    cell: usize,
    /// The cell's whole new text
    source: Option<String>,
    #[serde(default)]
    mode: Mode,
    cell_type: Option<Kind>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Replace,
    Insert,
    Delete,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Code,
    Markdown,
    Raw,
}

impl Rewrite for Arguments {
    const VERB: &str = "Edit";

    fn spec() -> Spec {
        Spec::new::<Self>(
            "edit_notebook",
            "Replace, insert or delete a cell of a Jupyter notebook that you have read.",
            Exposure::OnDemand,
            Effect::Changes,
        )
        .labelled(ToolKind::Edit, Subject::File("path"))
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn rewrite(&self, target: &Target, existing: Existing) -> Result<Rewritten, ToolError> {
        let name = &target.name;
        let text = existing.text(target)?;
        // Unlike a text to replace, a number would match whatever cell is there.
        if matches!(
            existing,
            Existing::Text {
                was_read: false,
                ..
            }
        ) {
            return Err(
                format!("You have not read {name}. Call read_file, then change it.").into(),
            );
        }
        let notebook = Notebook::parse(text)
            .map_err(|error| format!("{name} is no valid notebook: {error}."))?;

        let number = self.cell;
        let edit = self.edit()?;
        let edited = notebook.edit(number, &edit)?;
        if edited.matches(PLACEHOLDER).count() > text.matches(PLACEHOLDER).count() {
            return Err(
                "Your text has the placeholder that hides a secret from you, and the cell \
                        must keep the real value. Use edit_file on the text round it."
                    .into(),
            );
        }
        let had_output = notebook
            .cell(number)
            .is_some_and(|it| !it.output.is_empty());
        let note = match edit {
            CellEdit::Replace { .. } if had_output => " The cell's old output is cleared.",
            CellEdit::Replace { .. } => "",
            CellEdit::Insert { .. } => " The number of each later cell is now one higher.",
            CellEdit::Delete => " The number of each later cell is now one lower.",
        };
        Ok(Rewritten {
            text: edited,
            note: note.to_owned(),
        })
    }
}

impl Arguments {
    fn edit(&self) -> Result<CellEdit<'_>, ToolError> {
        let kind = self.cell_type.map(|kind| match kind {
            Kind::Code => CellType::Code,
            Kind::Markdown => CellType::Markdown,
            Kind::Raw => CellType::Raw,
        });
        match (self.mode, self.source.as_deref()) {
            (Mode::Delete, _) => Ok(CellEdit::Delete),
            (_, None) => Err("Give the cell's text in `source`.".into()),
            (Mode::Replace, Some(source)) => Ok(CellEdit::Replace { source, kind }),
            (Mode::Insert, Some(source)) => Ok(CellEdit::Insert {
                source,
                kind: kind.unwrap_or(CellType::Code),
            }),
        }
    }
}
