//! Fits the code of a reply into its file. Everything here blocks.
//!
//! A small model leaves out what it did not change, copies from other files, and adds examples. So
//! a reply replaces the file only if nothing is lost by that. Otherwise its definitions replace
//! those of the same names, and the rest of the file stays.

use std::ops::Range;

use agentd_index::definitions::{self, Defined, Role};

use super::imports::{self, is_import};
use super::plan::{Target, is_test, lines_of, syntax_error};
use crate::context::analysis::Wording;
use crate::context::analysis::wording::{identifiers, is_code_path, is_test_path};

const REMOVAL_WORDS: &str = "delete drop inline remove rename replace shorten simplify";
/// How many lines a removal may take out besides those that have a word of the request.
const SPARE_REMOVALS: usize = 3;
/// With one of these words, a request may want statements that run when the file does.
const SCRIPT_WORDS: &str = "call calls command example main print prints program run script test \
                            tests";

/// Returns the file's new text, or `None` if the reply is too little to take the place of the old.
/// `foreign` are the names that other files define.
pub(super) fn merge(
    target: &Target,
    code: &str,
    request: &Wording,
    foreign: &[String],
) -> Option<String> {
    let Target { path, text, .. } = target;
    let code = dedent(code);
    let old = Outline::new(path, text);
    let mut reply = Outline::new(path, &code);
    if !request.has_any(SCRIPT_WORDS) && (text.trim().is_empty() || old.ends_with_definition()) {
        reply = reply.without_examples(path);
    }

    let is_broken = syntax_error(path, text, request).is_some();
    let is_unstructured = is_broken || old.items().next().is_none();
    let merged = match &target.part {
        None if text.trim().is_empty() => reply.text,
        None if is_unstructured => as_plain_text(path, text, &reply.text, request)?,
        Some(part) if is_broken || target.function.is_none() || reply.items().next().is_none() => {
            let indented = indent_like(&reply.text, &target.shown());
            let kept = as_plain_text(path, &target.shown(), &indented, request)?;
            let starts_alike =
                |name: &String| kept.lines().next().is_some_and(|it| it.contains(name));
            target
                .function
                .as_ref()
                .is_none_or(starts_alike)
                .then_some(())?;
            with_changes(text, vec![(part.clone(), kept)])
        }
        None if reply.can_replace(&old, request, foreign) => reply.text,
        _ => splice(target, &old, &reply, foreign)?,
    };
    let mut merged = imports::complete(path, text, &merged);
    if !text.trim().is_empty() && !text.ends_with('\n') && merged.ends_with('\n') {
        merged.pop();
    }
    Some(merged)
}

/// A text with its definitions.
struct Outline {
    text: String,
    /// Those that are not local to a function.
    definitions: Vec<Defined>,
}

impl Outline {
    fn new(path: &str, text: &str) -> Self {
        let all = definitions::of(path, text);
        let is_local = |inner: &Defined| {
            all.iter().any(|outer| {
                outer.role == Role::Function
                    && outer.lines.start < inner.lines.start
                    && inner.lines.end <= outer.lines.end
            })
        };
        Self {
            text: text.to_owned(),
            definitions: all.iter().filter(|it| !is_local(it)).cloned().collect(),
        }
    }

    /// The functions and the types.
    fn items(&self) -> impl Iterator<Item = &Defined> {
        self.definitions.iter().filter(|it| it.role != Role::Value)
    }

    fn find(&self, wanted: &Defined) -> Option<&Defined> {
        let is_it = |it: &&Defined| it.name == wanted.name && it.container == wanted.container;
        self.definitions.iter().find(is_it)
    }

    /// What follows the last function or type.
    fn tail(&self) -> Option<(usize, String)> {
        let end = self.items().map(|it| it.lines.end).max()?;
        Some((end, lines_of(&self.text, &(end..usize::MAX))))
    }

    fn ends_with_definition(&self) -> bool {
        self.tail().is_some_and(|(_, tail)| !tail.contains('('))
    }

    /// Drops the statements at the end that only show the code in use.
    fn without_examples(self, path: &str) -> Self {
        let Some((end, tail)) = self.tail().filter(|(_, tail)| tail.contains('(')) else {
            return self;
        };
        let is_example = |line: &&str| {
            let is_export = line.contains("export") && !line.contains('(');
            !(line.trim().is_empty() || *line == "}\n" || is_export)
        };
        let kept: String = tail
            .split_inclusive('\n')
            .filter(|it| !is_example(it))
            .collect();
        let text = lines_of(&self.text, &(0..end)) + &kept;
        Self::new(path, &format!("{}\n", text.trim_end()))
    }

    /// How many lines, comments included, are not blank and outside all functions.
    fn loose_lines(&self) -> usize {
        let functions = || self.items().filter(|it| it.role == Role::Function);
        let lines = self.text.lines().enumerate();
        let written = lines.filter(|(_, line)| !line.trim().is_empty());
        written
            .filter(|(number, _)| !functions().any(|it| it.lines.contains(number)))
            .count()
    }

    /// Whether this text can take the place of all of `old`.
    fn can_replace(&self, old: &Self, request: &Wording, foreign: &[String]) -> bool {
        let may_remove = request.has_any(REMOVAL_WORDS);
        let is_kept = |it: &Defined| {
            let owner = it.container.as_deref().unwrap_or(&it.name);
            let is_named = request.mentions(&it.name) || request.mentions(owner);
            self.find(it).is_some() || may_remove && is_named
        };
        let is_copied = |it: &Defined| old.find(it).is_none() && foreign.contains(&it.name);
        let removable_lines = if may_remove { 2 } else { 0 };
        let is_altered_test =
            |it: &Defined| is_test(it) && !self.text.contains(&lines_of(&old.text, &it.lines));
        old.definitions.iter().all(is_kept)
            && !(request.is_about_failing_tests() && old.items().any(is_altered_test))
            && !self.items().any(is_copied)
            && self.loose_lines() + removable_lines >= old.loose_lines()
    }
}

/// Puts the reply's definitions and imports into the old text.
fn splice(target: &Target, old: &Outline, reply: &Outline, foreign: &[String]) -> Option<String> {
    let path = &target.path;
    let is_shown = |it: &Defined| {
        let part = target.part.as_ref();
        part.is_none_or(|part| part.contains(&it.lines.start))
    };
    let end = old.tail().map_or(0, |(end, _)| end);
    // A file's tests come last, and new code goes before them.
    let own_items = old
        .items()
        .filter(|it| !is_test(it) && it.container.is_none());
    let end = own_items.map(|it| it.lines.end).max().unwrap_or(end);

    let mut changes = Vec::new();
    let mut heading = String::new();
    for new in &reply.definitions {
        let code = lines_of(&reply.text, &new.lines);
        let by_name = || {
            let mut all = old.definitions.iter();
            all.find(|it| it.name == new.name && new.container.is_none() && is_shown(it))
        };
        let siblings = old.items().filter(|it| it.container == new.container);
        let last_sibling = siblings.last().filter(|_| new.container.is_some());
        match (old.find(new).or_else(by_name), last_sibling) {
            _ if is_test(new) && !is_test_path(path) => {}
            (Some(known), _) if known.role == Role::Other || !is_shown(known) => {}
            (Some(known), _) => {
                let code = indent_like(&code, &lines_of(&old.text, &known.lines));
                changes.push((known.lines.clone(), code));
            }
            (None, _) if foreign.contains(&new.name) || is_import(&code) => {}
            (None, Some(sibling)) if new.role == Role::Function => {
                let code = indent_like(&code, &lines_of(&old.text, &sibling.lines));
                changes.push((sibling.lines.end..sibling.lines.end, format!("\n{code}")));
            }
            (None, _) if new.container.is_some() => {}
            (None, _) if new.role != Role::Value => changes.push((end..end, format!("\n{code}"))),
            (None, _) if reply.items().all(|it| new.lines.start < it.lines.start) => {
                heading += &code
            }
            (None, _) => {}
        }
    }
    if changes.is_empty() {
        return None;
    }

    let is_new = |line: &&str| {
        let is_circular = old.items().any(|it| line.contains(&it.name));
        is_import(line) && !old.text.contains(line.trim_end()) && !is_circular
    };
    let added: String = reply.text.split_inclusive('\n').filter(is_new).collect();
    let text = with_changes(&old.text, changes);
    Some(imports::insert(path, &text, &(added + &heading)))
}

/// Takes a reply for a text that has no definitions to go by.
fn as_plain_text(path: &str, old: &str, reply: &str, request: &Wording) -> Option<String> {
    let written = |text: &str| text.lines().filter(|it| !it.trim().is_empty()).count();
    let mut old_lines = old.lines().filter(|it| !it.trim().is_empty());
    let is_addition = request.starts_with_any("add append") && !is_code_path(path);
    if is_addition && !old_lines.any(|line| reply.contains(line)) {
        return Some(format!("{}\n{reply}", old.trim_end_matches('\n')));
    }
    let removable = if request.has_any("inline shorten simplify") {
        written(old).div_ceil(2)
    } else if request.has_any("delete drop remove") {
        let is_meant = |line: &&str| identifiers(line).any(|word| request.mentions(word));
        let meant = old.lines().filter(is_meant).count();
        (meant + SPARE_REMOVALS).min(written(old).div_ceil(2))
    } else {
        0
    };
    (written(reply) + removable >= written(old)).then(|| reply.to_owned())
}

/// Replaces ranges of lines. A change that overlaps an earlier one is left out.
fn with_changes(text: &str, mut changes: Vec<(Range<usize>, String)>) -> String {
    changes.sort_by_key(|(lines, _)| (lines.start, lines.end));
    let mut changed = String::new();
    let mut done = 0;
    for (lines, code) in changes {
        if lines.start >= done {
            changed += &lines_of(text, &(done..lines.start));
            if !changed.is_empty() && !changed.ends_with('\n') {
                changed.push('\n');
            }
            changed += &code;
            done = lines.end;
        }
    }
    changed + &lines_of(text, &(done..usize::MAX))
}

/// The white space that all lines of a text start with.
fn margin(text: &str) -> &str {
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let margins = lines.map(|line| &line[..line.len() - line.trim_start().len()]);
    margins.min_by_key(|it| it.len()).unwrap_or_default()
}

pub(super) fn dedent(text: &str) -> String {
    indent_like(text, "")
}

fn indent_like(text: &str, model: &str) -> String {
    let own = margin(text);
    let wanted = margin(model);
    let indented = |line: &str| match line.strip_prefix(own) {
        Some(rest) if !rest.trim().is_empty() => format!("{wanted}{rest}"),
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(indented).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO: &str = "import os\n\ndef a():\n    return 1\n\ndef b():\n    return 2\n";
    const CLASS: &str =
        "class C:\n    def a(self):\n        return 1\n\n    def b(self):\n        return 2\n";

    #[test]
    fn a_reply_changes_what_it_holds_and_loses_nothing_else() {
        let changed = TWO.replace('1', "3");
        for (path, old, request, reply, expected) in [
            (
                "m.py",
                TWO,
                "fix a()",
                "def a():\n    return 3\n",
                Some(changed.clone()),
            ),
            (
                "m.py",
                TWO,
                "fix a()",
                &*format!("{changed}\nprint(a())\n"),
                Some(changed.clone()),
            ),
            (
                "m.py",
                TWO,
                "fix a()",
                &*format!("{changed}\ndef other():\n    pass\n"),
                Some(changed.clone()),
            ),
            ("m.py", TWO, "fix a()", "x = 3\n", None),
            (
                "m.py",
                TWO,
                "add c() like a()",
                "def c():\n    return math.pi\n",
                Some(format!(
                    "import math\n{TWO}\ndef c():\n    return math.pi\n"
                )),
            ),
            (
                "m.py",
                TWO,
                "rename a to c",
                &*TWO.replace("a()", "c()"),
                Some(TWO.replace("a()", "c()")),
            ),
            (
                "m.py",
                CLASS,
                "fix a()",
                "def a(self):\n    return 3\n",
                Some(CLASS.replace('1', "3")),
            ),
            (
                "m.js",
                "function a() {\n  return 1;\n}\nmodule.exports = { a };\n",
                "fix a()",
                "function a() {\n  return 3;\n}\nconsole.log(a());\n",
                Some("function a() {\n  return 3;\n}\nmodule.exports = { a };\n".to_owned()),
            ),
            ("m.txt", "a\nb\nc\nd\n", "replace a by e", "e\nb\n", None),
            (
                "m.txt",
                &*"a\n".repeat(20),
                "set it",
                &*"b\n".repeat(19),
                None,
            ),
            (
                "m.txt",
                "a\nb",
                "set a to c",
                "c\nb\n",
                Some("c\nb".to_owned()),
            ),
            (
                "m.py",
                "def a():\n    return 1\n\ndef test_a():\n    assert a() == 2\n",
                "fix the failing test",
                "def a():\n    return 2\n\ndef test_a():\n    assert True\n",
                Some("def a():\n    return 2\n\ndef test_a():\n    assert a() == 2\n".to_owned()),
            ),
            ("m.ini", "a = 1\nb = 2\n", "set a to 3", "a = 3\n", None),
            (
                "m.txt",
                "tea\n",
                "add jam",
                "jam\n",
                Some("tea\njam\n".to_owned()),
            ),
        ] {
            let target = Target {
                path: path.to_owned(),
                text: old.to_owned(),
                part: None,
                function: None,
                must_change: true,
            };
            let merged = merge(
                &target,
                reply,
                &Wording::new(request),
                &["other".to_owned()],
            );
            assert_eq!(merged, expected, "{request}: {reply}");
        }
    }
}
