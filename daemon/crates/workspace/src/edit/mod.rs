//! Applies search-and-replace edits to text. This module is pure, and touches no file.
//!
//! `find` locates an edit's `old` text, and `miss` explains a failure to the model. `splice` builds
//! the replacement, with the line endings of the file and the indentation that `indent` translates.
//! `elision` refuses a replacement that leaves code out. `patch` and `hunks` do the same for the
//! patches that some models write instead.

mod elision;
mod find;
pub mod hunks;
mod indent;
mod miss;
pub mod patch;
#[cfg(test)]
mod properties;
mod splice;
#[cfg(test)]
mod tests;

use self::find::{Found, Occurrences};
pub use self::miss::Miss;

/// One replacement, as the model asks for it.
#[derive(Debug, Clone)]
pub struct Edit {
    pub old: String,
    pub new: String,
    /// Whether to replace every occurrence. Otherwise `old` must occur exactly once.
    pub all: bool,
}

/// The text after all edits.
#[derive(Debug, PartialEq)]
pub struct Edited {
    pub text: String,
    pub replacements: usize,
    /// The lines at which `old` matched only when indentation and trailing spaces were ignored.
    pub inexact_at: Vec<usize>,
}

/// Why nothing was changed.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EditError {
    #[error("{0}")]
    Miss(Miss),
    #[error("Edit {number} of {count}: {miss}\nNo edit was applied; send all of them again.")]
    MissAmongMany {
        number: usize,
        count: usize,
        miss: Miss,
    },
    #[error(
        "The edit changes nothing: `new` says the same as `old`. Put the text as it is now in \
         `old` and the changed text in `new`. If the file is already right, go on to the next \
         step."
    )]
    NoChange,
}

/// Applies `edits` in order, each to the result of the one before. Either all apply or none does.
/// An edit fails if the text up to its last replacement would be longer than `max_len` bytes.
pub fn apply(text: &str, edits: &[Edit], max_len: usize) -> Result<Edited, EditError> {
    let mut edited = Edited {
        text: text.to_owned(),
        replacements: 0,
        inexact_at: Vec::new(),
    };
    for (index, edit) in edits.iter().enumerate() {
        if let Err(miss) = apply_one(&mut edited, edit, max_len) {
            return Err(match edits.len() {
                1 => EditError::Miss(miss),
                count => EditError::MissAmongMany {
                    number: index + 1,
                    count,
                    miss,
                },
            });
        }
    }

    if edited.text == text {
        return Err(EditError::NoChange);
    }
    Ok(edited)
}

/// Returns the text for a file that is rewritten whole. That is `new` with the line endings of the
/// present `text`, unless `new` has CRLF endings itself.
pub fn rewrite(text: &str, new: &str) -> Result<String, Miss> {
    elision::check(text, new)?;
    if new.contains("\r\n") || !text.contains("\r\n") {
        return Ok(new.to_owned());
    }
    let old = unix(text);
    Ok(splice::replacement(text, 0..text.len(), &old, new, None))
}

fn apply_one(edited: &mut Edited, edit: &Edit, max_len: usize) -> Result<(), Miss> {
    let text = &edited.text;
    let old = unix(&edit.old);
    let new = unix(&edit.new);
    elision::check(&old, &new)?;

    let occurrences = if edit.all {
        Occurrences::All
    } else {
        Occurrences::One
    };
    let (ranges, old, new, indents) = match find::find(text, &old, &new, occurrences)? {
        Found::Exact(ranges) => (ranges, old.as_str(), new.as_str(), None),
        Found::Inexact {
            range,
            line,
            old,
            new,
            indents,
        } => {
            edited.inexact_at.push(line);
            (vec![range], old, new, Some(indents))
        }
    };

    let mut result = String::with_capacity(text.len());
    let mut kept_from = 0;
    for range in &ranges {
        let replacement = splice::replacement(text, range.clone(), old, new, indents.as_ref());
        result.push_str(&text[kept_from..range.start]);
        result.push_str(&replacement);
        kept_from = range.end;
        if result.len() > max_len {
            return Err(Miss::TooLarge { max_len });
        }
    }
    result.push_str(&text[kept_from..]);

    edited.replacements += ranges.len();
    edited.text = result;
    Ok(())
}

/// Converts CRLF line endings to LF.
fn unix(text: &str) -> String {
    text.replace("\r\n", "\n")
}
