//! Walks the syntax tree of a command line, and collects its parts, redirections and doubts.
//!
//! Throughout, `source` is the text from which a node was parsed. For a script inside the line,
//! such as that of `sh -c '…'`, `source` is the text of that script.

use std::collections::HashSet;
use std::path::Path;
use std::time::Instant;

use agentd_core::MAX_COMMAND_BYTES;
use tree_sitter::Node;

use super::constructs::{
    field_text, has_odd_blank, has_substitution, is_plain_heredoc, is_plain_node,
};
use super::wrappers::{self, Inner, Wrapped};
use super::{Doubt, Folders, Part, Redirect, Role, Script, Word, is_harmless_variable, syntax};
use crate::path::tidy;

/// The deepest nesting of nodes and wrappers that is followed. It keeps the recursion well inside
/// a thread's stack.
const MAX_DEPTH: usize = 150;
/// The most text that one walk reads. Nested commands are read once for each level around them.
const MAX_READ_BYTES: usize = 8 * MAX_COMMAND_BYTES;
/// Each glob is compiled and looked up. Those past this many count as unknown words.
const MAX_GLOBS: usize = 256;
/// Past this many possible working folders, the working folder counts as unknown.
const MAX_FOLDERS: usize = 16;

/// The state of one walk.
pub(super) struct Walker<'a> {
    home: &'a Path,
    /// What has been found so far.
    script: Script,
    /// The folders in which the next command may run.
    current_folders: Folders,
    /// The folders in which any command so far may have run.
    visited_folders: Folders,
    /// The role of the parts that are found now, which changes inside a wrapper.
    role: Role,
    depth: usize,
    read_bytes: usize,
    globs: usize,
    /// When the parser gives up on this line.
    deadline: Instant,
    /// Where in the line the node starts that was visited last.
    offset: usize,
    /// How many scripts inside the line, such as that of `sh -c`, the walk is in.
    inner_scripts: usize,
    /// Whether a shell runs a script that comes from its input or from a variable.
    has_unseen_script: bool,
}

impl<'a> Walker<'a> {
    pub(super) fn new(cwd: &Path, home: &'a Path) -> Self {
        let folders = vec![Some(cwd.to_owned())];
        Self {
            home,
            script: Script::default(),
            current_folders: folders.clone(),
            visited_folders: folders,
            role: Role::Judged,
            depth: 0,
            read_bytes: 0,
            globs: 0,
            deadline: syntax::deadline(),
            offset: 0,
            inner_scripts: 0,
            has_unseen_script: false,
        }
    }

    /// Walks a whole command line.
    pub(super) fn walk(mut self, text: &str) -> Script {
        self.visit_script(text);
        let is_incomplete = self.read_bytes > MAX_READ_BYTES;
        self.read_bytes = 0;
        if is_incomplete {
            self.add_doubt(Doubt::Syntax, text);
        }
        if self.has_unseen_script || is_incomplete {
            // The script may be any quoted string of the line, as in `echo 'rm x' | sh`.
            self.add_doubt(Doubt::Hidden, &text.replace(['"', '\''], "\n"));
        }
        self.script
    }

    /// Counts text as read, and tells whether the walk may go on with it.
    fn may_read(&mut self, text: &str) -> bool {
        self.read_bytes += text.len();
        self.read_bytes <= MAX_READ_BYTES
    }

    fn visit_script(&mut self, text: &str) {
        if !self.may_read(text) {
            return;
        }
        let tree = syntax::parse(text, self.deadline);
        let has_error = tree
            .as_ref()
            .is_none_or(|tree| tree.root_node().has_error());
        if has_odd_blank(text) || has_error {
            self.add_doubt(Doubt::Syntax, text);
        }
        if let Some(tree) = tree {
            self.visit(tree.root_node(), text, &[]);
        }
    }

    /// Visits any node. `redirects` are those that follow the node in the text. They are handed
    /// down because the grammar attaches them to a whole list, and the shell to its last command.
    fn visit(&mut self, node: Node, source: &str, redirects: &[Node]) {
        if self.read_bytes > MAX_READ_BYTES {
            return;
        }
        if self.depth == MAX_DEPTH {
            self.add_doubt(Doubt::Syntax, &source[node.byte_range()]);
            return;
        }

        if self.inner_scripts == 0 {
            self.offset = node.start_byte();
        }
        self.depth += 1;
        match node.kind() {
            "command" => self.visit_command(node, source, redirects),
            "list" | "pipeline" | "negated_command" => self.visit_children(node, source, redirects),
            "redirected_statement" => {
                let body = node.child_by_field_name("body");
                let mut all_redirects = named_children(node);
                all_redirects.retain(|child| Some(*child) != body);
                all_redirects.extend(redirects);
                match body {
                    Some(body) => self.visit(body, source, &all_redirects),
                    None => self.visit_lone_redirects(&all_redirects, source),
                }
            }
            "file_redirect" | "heredoc_redirect" | "herestring_redirect" => {
                self.visit_lone_redirects(&[node], source);
            }
            _ => {
                self.visit_lone_redirects(redirects, source);
                self.inspect(node, source);
                self.visit_children(node, source, &[]);
            }
        }
        self.depth -= 1;
    }

    /// Visits the children of a node, and hands `redirects` to the last one.
    fn visit_children(&mut self, node: Node, source: &str, redirects: &[Node]) {
        // Only after `&&` is it certain that a `cd` took place.
        let is_and_list = node.kind() == "list"
            && node
                .children(&mut node.walk())
                .any(|child| child.kind() == "&&");
        let children = named_children(node);
        let last = children.iter().rposition(|child| child.kind() != "comment");

        for (index, child) in children.into_iter().enumerate() {
            let folders_before = self.current_folders.clone();
            let child_redirects = if Some(index) == last { redirects } else { &[] };
            self.visit(child, source, child_redirects);
            if !is_and_list {
                self.widen_folders_if_changed(&folders_before);
            }
        }
    }

    /// Looks at a node that is not a command, for ways in which it could run or change a command.
    fn inspect(&mut self, node: Node, source: &str) {
        let text = &source[node.byte_range()];
        match node.kind() {
            "variable_assignment" => self.add_assignment(field_text(node, "name", source), text),
            "for_statement" => {
                let name = field_text(node, "variable", source);
                self.add_assignment(name, &format!("{name}="));
            }
            "declaration_command" | "unset_command" => {
                // For `export A=1` it is enough to judge the assignment, which is visited next.
                let only_assigns = named_children(node)
                    .iter()
                    .all(|child| child.kind() == "variable_assignment");
                if !only_assigns || !text.contains('=') {
                    let words = text.split_whitespace().map(Word::literal).collect();
                    self.script.parts.push(self.new_part(text, words));
                }
            }
            // The commands inside these are all visited next, so there is no text to scan.
            "function_definition" | "c_style_for_statement" => self.add_doubt(Doubt::Construct, ""),
            _ => {
                if !is_plain_node(node, source) {
                    self.add_doubt(Doubt::Construct, text);
                }
            }
        }
    }

    /// Records an assignment as a part if it could change what later commands do, as `PATH=…` can.
    fn add_assignment(&mut self, name: &str, written: &str) {
        if !is_harmless_variable(name) {
            self.script.parts.push(Part {
                variables: format!("{written} "),
                ..self.new_part(written, Vec::new())
            });
        }
    }

    /// Visits a simple command. `trailing` are the redirections that follow it.
    fn visit_command(&mut self, node: Node, source: &str, trailing: &[Node]) {
        let text = &source[node.byte_range()];
        let mut part = self.new_part(text, Vec::new());

        let children: Vec<_> = node.children(&mut node.walk()).collect();
        let mut previous = None;
        for child in children {
            if previous.is_some_and(|previous| is_odd_gap(previous, child, source)) {
                self.add_doubt(Doubt::Syntax, text);
            }
            previous = Some(child);

            if is_redirect(child) {
                part.words.extend(self.visit_redirect(child, source));
            } else if child.kind() == "variable_assignment" {
                let assignment = &source[child.byte_range()];
                if !is_harmless_assignment(assignment) {
                    part.variables += &format!("{assignment} ");
                }
                self.visit_children(child, source, &[]);
            } else {
                part.words.push(self.visit_word(child, source));
            }
        }
        for redirect in trailing {
            for word in self.visit_redirect(*redirect, source) {
                part.written += &format!(" {}", word.raw);
                part.words.push(word);
            }
        }

        let input_folders = self.xargs_input_folders(node, source, trailing);
        self.add_command(part, input_folders.as_deref());
    }

    /// For an `xargs` whose input is a list of files, as in `find src | xargs grep a`, returns the
    /// folders under which those files lie.
    fn xargs_input_folders(
        &self,
        node: Node,
        source: &str,
        redirects: &[Node],
    ) -> Option<Vec<Word>> {
        let text = |node: &Node| &source[node.byte_range()];
        let has_other_input =
            || text(&node).contains('<') || redirects.iter().any(|node| text(node).contains('<'));
        if !text(&node).starts_with("xargs")
            || node.prev_sibling()?.kind() != "|"
            || has_other_input()
        {
            return None;
        }

        let producer = text(&node.prev_named_sibling()?);
        let last_part = self.script.parts.last()?;
        // The part has lost its `-exec` actions, whose commands can print anything.
        if !producer.starts_with(&last_part.written) || producer.contains("-exec") {
            return None;
        }
        wrappers::listed_folders(&last_part.words)
    }

    /// Reads a word, and visits the commands that are substituted into it.
    fn visit_word(&mut self, node: Node, source: &str) -> Word {
        let mut word = Word::read(node, source, self.home);
        self.globs += usize::from(word.is_glob);
        if word.is_glob && self.globs > MAX_GLOBS {
            word = Word::unknown(&word.raw);
        }
        // `{name}>file` assigns to a variable.
        let names_descriptor =
            word.raw.starts_with('{') && source[node.end_byte()..].starts_with(['<', '>']);
        let may_hold_commands =
            (word.value.is_none() && node.is_named()) || node.kind() == "process_substitution";

        if word.raw.starts_with('\n') || names_descriptor {
            self.add_doubt(Doubt::Syntax, &word.raw);
        } else if may_hold_commands {
            self.visit(node, source, &[]);
        }
        word
    }

    /// Records a command, and each command that it runs in turn. `input_folders` is what
    /// [`Self::xargs_input_folders`] returned for it.
    fn add_command(&mut self, mut part: Part, input_folders: Option<&[Word]>) {
        if !self.may_read(&part.text()) {
            return;
        }
        if self.depth == MAX_DEPTH {
            self.add_doubt(Doubt::Syntax, &part.written);
            return;
        }
        if part.words.first().is_some_and(Word::is_dynamic) {
            self.add_doubt(Doubt::Hidden, "");
        }

        self.depth += 1;
        let outer_role = self.role;
        if let Some(wrapped) = wrappers::look_inside(&part.words, input_folders) {
            self.add_wrapper(part, wrapped);
        } else {
            if part.program() == "find" {
                part.words = self.add_find_commands(&part);
            }
            self.follow_cd(&part);
            self.script.parts.push(part);
        }
        self.role = outer_role;
        self.depth -= 1;
    }

    /// Records a wrapper and what it runs. One of the two is judged, and the other only observed.
    fn add_wrapper(&mut self, part: Part, wrapped: Wrapped) {
        // An inner command inherits the wrapper's variables, but the parts of a script would not.
        let keeps_variables =
            part.variables.is_empty() || matches!(wrapped.inner, Inner::Command(_));
        let (wrapper_role, inner_role) = if wrapped.is_transparent && keeps_variables {
            (Role::Observed, part.role)
        } else {
            (part.role, Role::Observed)
        };
        self.script.parts.push(Part {
            role: wrapper_role,
            ..part.clone()
        });

        self.role = inner_role;
        let folders_before = self.current_folders.clone();
        match wrapped.inner {
            Inner::Command(words) => {
                let inner = Part {
                    role: inner_role,
                    words,
                    ..part
                };
                self.add_command(inner, None);
            }
            Inner::Script(text) => {
                self.inner_scripts += 1;
                self.visit_script(&text);
                self.inner_scripts -= 1;
            }
            Inner::Unseen => self.has_unseen_script = true,
        }
        self.widen_folders_if_changed(&folders_before);
    }

    /// Records the commands that a `find` runs, and returns the words of the `find` without them.
    fn add_find_commands(&mut self, part: &Part) -> Vec<Word> {
        self.script.parts.push(Part {
            role: Role::Observed,
            ..part.clone()
        });
        let (find, commands) = wrappers::split_find(&part.words);
        for words in commands {
            let command = Part {
                words,
                written: String::new(),
                ..part.clone()
            };
            self.add_command(command, None);
        }
        find
    }

    /// Updates the working folder if the part changes it.
    fn follow_cd(&mut self, part: &Part) {
        let targets = match (part.program(), part.arguments()) {
            ("cd" | "pushd", [to]) if !to.is_glob && !to.text().starts_with(['-', '+']) => {
                to.paths(&self.current_folders)
            }
            ("cd" | "pushd" | "popd", _) => vec![None],
            _ => return,
        };
        self.current_folders = targets
            .into_iter()
            .map(|target| target.as_deref().map(tidy))
            .collect();
        if self.visited_folders.len() > MAX_FOLDERS {
            self.current_folders = vec![None];
        }

        let mut new_folders = self.current_folders.clone();
        new_folders.retain(|folder| !self.visited_folders.contains(folder));
        self.visited_folders.extend(new_folders);
    }

    /// Call this after a `cd` that may have failed, been skipped or run in a subshell. The next
    /// command may then run in any folder that was seen so far.
    fn widen_folders_if_changed(&mut self, folders_before: &Folders) {
        if self.current_folders != *folders_before {
            self.current_folders = self.visited_folders.clone();
        }
    }

    /// Visits redirections that belong to no simple command, so that no word may follow them.
    fn visit_lone_redirects(&mut self, nodes: &[Node], source: &str) {
        for node in nodes {
            let stray_words = self.visit_redirect(*node, source);
            if !stray_words.is_empty() {
                self.add_doubt(Doubt::Syntax, &source[node.byte_range()]);
            }
        }
    }

    /// Records a redirection. Returns the command's arguments that follow it, which the grammar
    /// puts inside the redirection: the `b` of `echo a > file b`.
    fn visit_redirect(&mut self, node: Node, source: &str) -> Vec<Word> {
        match node.kind() {
            "file_redirect" => self.visit_file_redirect(node, source),
            "heredoc_redirect" => self.visit_heredoc(node, source),
            _ => {
                self.visit_children(node, source, &[]);
                Vec::new()
            }
        }
    }

    fn visit_file_redirect(&mut self, node: Node, source: &str) -> Vec<Word> {
        let operator = node
            .children(&mut node.walk())
            .find(|child| !child.is_named())
            .map_or(">", |operator| operator.kind());
        let mut words = Vec::new();
        for destination in field_children(node, "destination") {
            words.push(self.visit_word(destination, source));
        }

        // `>&-` closes a descriptor and has no target.
        if !words.is_empty() && !operator.ends_with('-') {
            let target = words.remove(0);
            let is_descriptor = operator.ends_with('&') && target.text().parse::<u32>().is_ok();
            if !is_descriptor {
                self.script.redirects.push(Redirect {
                    writes: operator.contains('>'),
                    target,
                    folders: self.current_folders.clone(),
                    offset: self.offset,
                });
            }
        }
        words
    }

    fn visit_heredoc(&mut self, node: Node, source: &str) -> Vec<Word> {
        if !is_plain_heredoc(node, source) {
            self.add_doubt(Doubt::Syntax, &source[node.start_byte()..]);
        }

        let arguments = field_children(node, "argument");
        let mut words = Vec::new();
        // The shell substitutes nothing in the body if the delimiter is quoted.
        let mut is_quoted = false;
        for child in named_children(node) {
            let text = &source[child.byte_range()];
            match child.kind() {
                "heredoc_start" => is_quoted = text.contains(['\'', '"', '\\']),
                // The parser misses some of the substitutions in a here-document.
                "heredoc_body" if !is_quoted && has_substitution(text) => {
                    self.add_doubt(Doubt::Construct, &possible_substitutions(text));
                }
                "heredoc_body" if !is_quoted => self.visit(child, source, &[]),
                "heredoc_body" | "heredoc_end" => {}
                "file_redirect" => words.extend(self.visit_redirect(child, source)),
                _ if arguments.contains(&child) => words.push(self.visit_word(child, source)),
                // This is the rest of the line, such as the `cd a` of `cat <<END && cd a`. It is
                // visited before the command that it follows, so its `cd` is not certain yet.
                _ => {
                    let folders_before = self.current_folders.clone();
                    self.visit(child, source, &[]);
                    self.widen_folders_if_changed(&folders_before);
                }
            }
        }
        words
    }

    /// Records a doubt. Whatever looks like a command in `text`, which caused the doubt, becomes an
    /// observed part, so that deny and ask rules still see it.
    fn add_doubt(&mut self, doubt: Doubt, text: &str) {
        self.script.doubt = self.script.doubt.max(Some(doubt));
        if !self.may_read(text) {
            return;
        }

        let text = text.replace("\\\n", "").replace(['"', '\'', '\\'], "");
        let pieces = text.split([';', '&', '|', '\n', '(', ')', '`', '{', '}']);
        // Each part is held to all the rules, so a repeated piece counts once.
        let mut seen = HashSet::new();
        for piece in pieces.filter(|piece| seen.insert(*piece)) {
            let words: Vec<_> = piece
                .split_whitespace()
                .skip_while(|word| may_precede_program(word))
                .map(Word::literal)
                .collect();
            if !words.is_empty() {
                self.script.parts.push(Part {
                    role: Role::Observed,
                    ..self.new_part(piece.trim(), words)
                });
            }
        }
    }

    /// A part with the current role and working folders.
    fn new_part(&self, written: &str, words: Vec<Word>) -> Part {
        Part {
            role: self.role,
            written: written.to_owned(),
            variables: String::new(),
            words,
            folders: self.current_folders.clone(),
            offset: self.offset,
        }
    }
}

/// Whether the text between two children of a command is not the blanks that the shell needs there.
/// The parser may split a word at a line continuation, or join two lines, where the shell does not.
fn is_odd_gap(previous: Node, next: Node, source: &str) -> bool {
    let Some(gap) = source.get(previous.end_byte()..next.start_byte()) else {
        return false;
    };
    let gap = gap.replace("\\\n", "");
    (gap.is_empty() && !is_redirect(next)) || gap.contains(|c| c != ' ' && c != '\t')
}

fn is_redirect(node: Node) -> bool {
    node.kind().ends_with("_redirect")
}

/// Whether an assignment before a command leaves alone what the command runs. An empty `IFS` is
/// the idiom of `IFS= read -r line`.
fn is_harmless_assignment(assignment: &str) -> bool {
    let name = assignment.split('=').next();
    assignment == "IFS=" || name.is_some_and(is_harmless_variable)
}

/// Whether a word is an assignment or a keyword, which can stand before a program's name.
fn may_precede_program(word: &str) -> bool {
    word.contains('=') || matches!(word, "if" | "then" | "else" | "do" | "!")
}

/// Each line of a here-document from its first backtick or parenthesis on. The text before those
/// is prose, which rules should not match.
fn possible_substitutions(body: &str) -> String {
    let line_ends: Vec<_> = body
        .lines()
        .filter_map(|line| line.find(['`', '(']).map(|start| &line[start..]))
        .collect();
    line_ends.join("\n")
}

fn named_children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn field_children<'tree>(node: Node<'tree>, field: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(field, &mut node.walk())
        .collect()
}
