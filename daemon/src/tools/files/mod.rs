//! The tools that read, search and change files, and the helpers that they share.

mod change;
mod edit;
mod glob;
mod grep;
mod image;
mod notebook;
pub(super) mod parts;
mod patch;
pub(crate) mod pdf;
mod read;
mod target;
mod write;

use agentd_workspace::search::Results;

pub(crate) use self::edit::EditFile;
pub(crate) use self::glob::Glob;
pub(crate) use self::grep::Grep;
pub(crate) use self::notebook::EditNotebook;
pub(crate) use self::patch::{APPLY_PATCH, ApplyPatch, hook_each_file, unwrap_patch};
pub(crate) use self::read::ReadFile;
use self::target::Target;
pub(crate) use self::target::anchor_path;
pub(crate) use self::write::WriteFile;
use super::{Call, Output, Scope, ToolError};

/// How many bytes of its budget a result keeps free for the note that ends it.
const NOTE_BYTES: usize = 300;

/// Returns how many bytes of content fit in a result. A tool that stays within this limit never has
/// the middle of its result cut out by the pipeline.
fn max_content_bytes(scope: &Scope) -> usize {
    scope.budget.saturating_sub(NOTE_BYTES).max(NOTE_BYTES)
}

/// Returns a search's results, followed by notes on what they leave out. For a call that needs
/// them whole, results that leave anything out are a failure.
fn describe_results(results: Results, searched: &Target, call: &Call) -> Output {
    let mut text = results.text;
    if results.has_cut_lines {
        text += "[read_file with `column` gives more of a line.]\n";
    }
    if results.incomplete {
        text += "[Stopped early; there may be more. Narrow the pattern or the path.]\n";
    } else if text.is_empty() {
        text += "No matches. Try a looser pattern. Ignored files are searched only if `path` names \
                 them.\n";
        // A model that has forgotten its `cd` would conclude that the project has no match.
        if call.scope.moved_to().is_some() {
            text += &format!("[Only {} was searched.]\n", searched.name);
        }
    }

    let unreadable = results.unreadable;
    if unreadable > 0 {
        text += &format!("[{unreadable} files or folders could not be read.]\n");
    }
    Output {
        failed: call.needs_whole_result() && (results.incomplete || results.has_cut_lines),
        ..Output::text(text)
    }
}

/// Runs file system work on a thread where it may block.
async fn blocking<T: Send + 'static>(
    scope: &Scope,
    work: impl FnOnce(&Scope) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let scope = scope.clone();
    tokio::task::spawn_blocking(move || work(&scope)).await?
}
