//! Finds what is wrong with a rewrite, as far as that shows without running it. This blocks.

use agentd_index::{definitions, lint};

use super::imports;
use super::plan::{Target, lines_of, syntax_error};
use crate::context::analysis::Wording;
use crate::context::analysis::wording::identifiers;

/// What stands in the body of a function that is still to be written.
const STUBS: [&str; 4] = [
    "raise notimplementederror",
    "todo!(",
    "unimplemented!(",
    "not implemented",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Flaw {
    /// The reply has no code, or less than it would replace.
    Incomplete,
    Unchanged,
    Syntax,
    /// The function that was to be written is still a placeholder.
    Stub,
    /// The fix of a syntax error has dropped some of the code.
    Overdone,
    /// It reads this name, which nothing defines.
    Undefined(String),
    /// It imports this module, which may not be installed.
    Dependency(String),
}

impl Flaw {
    /// What the model is told when it is asked again.
    pub(super) fn advice(&self) -> String {
        match self {
            Self::Incomplete => "Leave nothing out.".to_owned(),
            Self::Unchanged => "The code above is wrong as it is, so do not repeat it.".to_owned(),
            Self::Syntax => "The code must have no syntax error.".to_owned(),
            Self::Stub => "Write real code, and no placeholder.".to_owned(),
            Self::Overdone => "Only correct the punctuation, and keep every word.".to_owned(),
            Self::Undefined(name) => format!("Define `{name}` before you use it."),
            Self::Dependency(name) => format!("Do not use {name}. Write it in plain Python."),
        }
    }

    /// Whether the rewrite may be right all the same, so that it is better than none.
    pub(super) fn is_doubt(&self) -> bool {
        matches!(self, Self::Overdone | Self::Dependency(_))
    }
}

/// `known` is all the other text that the model was shown.
pub(super) fn find(target: &Target, new: &str, request: &Wording, known: &str) -> Option<Flaw> {
    let Target { path, text, .. } = target;
    // Comments are a change only where the request asks for them.
    let counts_comments = request.has_any("comment comments docstring docstrings document typo");
    let essence = |text: &str| {
        let text = if counts_comments {
            text.to_owned()
        } else {
            definitions::without_comments(path, text)
        };
        let lines = text.lines().map(str::trim_end).filter(|it| !it.is_empty());
        lines.collect::<Vec<_>>().join("\n")
    };
    if essence(text) == essence(new) {
        return Some(Flaw::Unchanged);
    }

    let was_broken = syntax_error(path, text, request).is_some();
    let before = if was_broken { "" } else { text };
    if lint::broken_at(path, before, new).is_some() {
        return Some(Flaw::Syntax);
    }
    let is_stub_in = |text| {
        let function = target.function.as_ref();
        function.is_some_and(|name| ends_in_stub(path, text, name))
    };
    if is_stub_in(text.as_str()) && is_stub_in(new) {
        return Some(Flaw::Stub);
    }
    let mut new_words = identifiers(new);
    if was_broken && !identifiers(text).all(|word| new_words.any(|it| it == word)) {
        return Some(Flaw::Overdone);
    }
    if let Some(name) = newly_undefined(target, new, request) {
        return Some(Flaw::Undefined(name));
    }
    let known = format!("{text} {} {known}", request.text);
    imports::unknown(path, new, &known).map(Flaw::Dependency)
}

/// A name that the rewrite has made up, or whose definition it has dropped. The request may name
/// one that is still to be written.
fn newly_undefined(target: &Target, new: &str, request: &Wording) -> Option<String> {
    // Such a file may define names that its text does not show.
    if target.text.contains("globals()") {
        return None;
    }
    let mut excused = lint::undefined_names(&target.path, &target.text);
    excused.extend(request.symbols());
    let mut undefined = lint::undefined_names(&target.path, new).into_iter();
    undefined.find(|name| !excused.contains(name))
}

/// Whether the last statement of a function is a placeholder.
pub(super) fn ends_in_stub(path: &str, text: &str, function: &str) -> bool {
    let all = definitions::of(path, text);
    all.iter().filter(|it| it.name == function).any(|it| {
        let body = lines_of(text, &it.lines);
        body.lines()
            .rfind(|line| line.trim() != "}")
            .is_some_and(is_stub)
    })
}

pub(super) fn is_stub(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    line == "pass" || STUBS.iter().any(|stub| line.contains(stub))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_no_flaw_if_it_may_come_from_elsewhere() {
        for (old, request, new, expected) in [
            ("a = 1\n", "fix it", "print(b)\n", Some("b")),
            ("print(_('a'))\n", "fix it", "print(_('b'))\n", None),
            ("a = 1\n", "add a call of b()", "b()\n", None),
            ("globals().update(b=1)\n", "fix it", "print(b)\n", None),
            (
                "",
                "fix it",
                "def f[T, *U](a: T):\n    g(T, U)\n",
                Some("g"),
            ),
            ("", "fix it", "type A[T] = list[T]\nprint(A)\n", None),
            ("", "fix it", "def f():\n    global a\n    a += 1\n", None),
            ("", "fix it", "print({a: b for a, b in [] if b})\n", None),
        ] {
            let target = Target {
                path: "m.py".to_owned(),
                text: old.to_owned(),
                part: None,
                function: None,
                must_change: true,
            };
            let name = newly_undefined(&target, &format!("{old}{new}"), &Wording::new(request));
            assert_eq!(name.as_deref(), expected, "{new}");
        }
    }
}
