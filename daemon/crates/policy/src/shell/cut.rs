//! Cuts a command line at its outermost `&&`, `||`, `;` and line breaks, where running the pieces
//! in one shell after another does the same as running the line.

use std::ops::Range;

use tree_sitter::Node;

use super::{Script, syntax};
use crate::programs::list_contains;

/// The most pieces that a line is cut into. Each piece costs a shell and a sandbox.
const MAX_PIECES: usize = 32;

/// Commands that leave something in their shell for the commands after them, or that end it. `cd`
/// is not among them, because the next piece starts in the folder in which the last one ended.
const STATEFUL_COMMANDS: &str = "\
    . alias builtin command coproc declare dirs enable eval exec exit export getopts hash jobs \
    let local logout mapfile popd pushd read readarray readonly return set shift shopt source \
    trap typeset ulimit umask unalias unset wait";

/// Syntax that sets a variable, starts a background job, or reads a value such as `$?`.
const STATEFUL_NODES: &str = "& declaration_command for_statement special_variable_name \
                              unset_command";

/// Variables and words whose values the shell takes from the commands before them.
const STATEFUL_WORDS: [&str; 6] = ["BASH_", "OLDPWD", "PIPESTATUS", "SECONDS", "$_", "~-"];

/// When a piece of a line runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    /// The piece follows `&&`.
    AfterSuccess,
    /// The piece follows `||`.
    AfterFailure,
}

/// A pipeline or a compound command at the outermost level of a line.
pub(crate) struct Piece {
    /// Its bytes in the line.
    pub(crate) range: Range<usize>,
    pub(crate) condition: Condition,
}

/// Returns the pieces of `text`, from which `script` was parsed. Returns `None` if the line must
/// run in one shell.
pub(crate) fn cut(text: &str, script: &Script) -> Option<Vec<Piece>> {
    if script.doubt.is_some() || script.parts.iter().any(changes_shell) {
        return None;
    }
    if STATEFUL_WORDS.iter().any(|word| text.contains(word)) {
        return None;
    }

    let tree = syntax::parse(text, syntax::deadline())?;
    let root = tree.root_node();
    if has_state(root) {
        return None;
    }

    let mut pieces = Vec::new();
    for statement in root.named_children(&mut root.walk()) {
        if statement.kind() == "comment" {
            continue;
        }
        let mut start = statement.start_byte();
        let mut condition = Condition::Always;
        for operator in operators(statement)? {
            let range = start..operator.start_byte();
            pieces.push(Piece { range, condition });
            start = operator.end_byte();
            condition = match operator.kind() {
                "&&" => Condition::AfterSuccess,
                _ => Condition::AfterFailure,
            };
        }
        let range = start..statement.end_byte();
        pieces.push(Piece { range, condition });
    }
    (2..=MAX_PIECES).contains(&pieces.len()).then_some(pieces)
}

fn changes_shell(part: &super::Part) -> bool {
    let mut arguments = part.arguments().iter();
    match part.program() {
        "cd" => arguments.any(|word| word.text() == "-"),
        "printf" => arguments.any(|word| word.text().starts_with("-v")),
        program => list_contains(STATEFUL_COMMANDS, program),
    }
}

/// Whether any syntax under `node` ties the commands of a line to one shell. A script without a
/// doubt is shallow enough for this recursion.
fn has_state(node: Node) -> bool {
    let mut cursor = node.walk();
    let mut children = node.children(&mut cursor);
    children.any(|child| {
        // An assignment in front of a command is for that command alone.
        let assigns = child.kind() == "variable_assignment" && node.kind() != "command";
        assigns || list_contains(STATEFUL_NODES, child.kind()) || has_state(child)
    })
}

/// The `&&` and `||` of a statement that are not inside a compound command, in order. The grammar
/// nests lists in pipelines and redirections, but in the shell these two operators bind least.
///
/// Returns `None` if one stands between a here-document's start and its text.
fn operators(node: Node) -> Option<Vec<Node>> {
    let mut found = Vec::new();
    match node.kind() {
        "&&" | "||" => found.push(node),
        "list" | "pipeline" | "redirected_statement" | "negated_command" | "heredoc_redirect" => {
            for child in node.children(&mut node.walk()) {
                found.extend(operators(child)?);
            }
        }
        _ => {}
    }
    (node.kind() != "heredoc_redirect" || found.is_empty()).then_some(found)
}
