//! Tells whether an edit broke a file's syntax, so that the file tools can warn the model.

mod data;
mod python;

use tree_sitter::{Node, Parser};

pub use self::python::undefined_names;
use crate::language::Language;

/// Larger files are not checked, because parsing them would slow every edit.
const MAX_FILE_BYTES: usize = 512 << 10;

/// Returns the line, counted from 1, of the first syntax error in `after`, if `before` had none.
///
/// The grammars reject some valid code, so a file that did not parse before the edit is not judged.
/// This function blocks.
pub fn broken_at(path: &str, before: &str, after: &str) -> Option<usize> {
    if let Some(format) = data::Format::of(path) {
        return format.broken_at(before, after);
    }
    let language = Language::of(path)?;
    if before.len().max(after.len()) > MAX_FILE_BYTES {
        return None;
    }
    let mut parser = Parser::new();
    parser.set_language(&language.grammar()).ok()?;

    let line = first_error_line(parser.parse(after, None)?.root_node())?;
    let was_broken = parser.parse(before, None)?.root_node().has_error();
    (!was_broken).then_some(line)
}

fn first_error_line(root: Node<'_>) -> Option<usize> {
    if !root.has_error() {
        return None;
    }
    let mut node = root;
    while let Some(child) = node.children(&mut root.walk()).find(Node::has_error) {
        node = child;
    }
    Some(node.start_position().row + 1)
}
