//! Chooses what a model is to rewrite, and what else it is shown. Everything here blocks.

use std::ops::Range;

use agentd_index::definitions::{self, Defined, Role};
use agentd_index::lint;

use crate::context::analysis::wording::is_test_path;
use crate::context::analysis::{Findings, Reason, Source, Wording, calls_in, code_block};

/// A file up to this size is rewritten whole, even if the function that matters is known.
const SHORT_FILE_BYTES: usize = 1000;
/// No longer file or function is rewritten.
const MAX_REWRITE_BYTES: usize = 5000;
/// The size of all that is shown of other files.
const MAX_REFERENCE_BYTES: usize = 3000;
/// How many lines on each side of a syntax error in a long file are rewritten.
const LINES_AROUND_ERROR: usize = 4;

/// What one reply rewrites.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) path: String,
    /// The whole file, which is empty if the file is new.
    pub(super) text: String,
    /// The lines that the model is shown, unless it is shown all.
    pub(super) part: Option<Range<usize>>,
    /// The function that matters, if that is known.
    pub(super) function: Option<String>,
    /// Whether a reply that changes nothing is wrong.
    pub(super) must_change: bool,
}

pub(super) enum Plan {
    /// All of these are rewritten, in order.
    All(Vec<Target>),
    /// The fault is in one of these. The likeliest is first.
    OneOf(Vec<Target>),
}

/// The plan for a request that comes with a failed check. Tests are never rewritten.
pub(super) fn for_failure(findings: &Findings, request: &Wording) -> Plan {
    let mut targets = Vec::new();
    for source in findings.sources.iter().filter(|it| !is_test_path(&it.path)) {
        targets.extend(targets_in(source, &findings.names, request));
    }
    Plan::OneOf(targets)
}

/// The plan for any other request.
pub(super) fn for_request(findings: &Findings, request: &Wording) -> Plan {
    let new_file = |path: &String| Target {
        path: path.clone(),
        text: String::new(),
        part: None,
        function: None,
        must_change: true,
    };
    if !findings.new_files.is_empty() {
        return Plan::All(findings.new_files.iter().map(new_file).collect());
    }

    let symbols = request.symbols();
    let with = |reason| {
        findings
            .sources
            .iter()
            .filter(move |it| it.reason == reason)
    };
    if request.has_any("rename") {
        let old_name = symbols.iter().find(|name| {
            let mut sources = findings.sources.iter();
            sources.any(|source| source.text.contains(*name))
        });
        let is_affected = |it: &&Source| old_name.is_some_and(|name| it.text.contains(name));
        let affected = findings.sources.iter().filter(is_affected);
        let targets: Option<Vec<_>> = affected.map(|source| whole(source, None)).collect();
        return Plan::All(targets.unwrap_or_default());
    }

    let mut named: Vec<_> = with(Reason::Named).collect();
    let wants_test = request.has_any("test tests") && !request.is_about_failing_tests();
    if named.iter().any(|it| is_test_path(&it.path) == wants_test) {
        named.retain(|it| is_test_path(&it.path) == wants_test);
    } else if request.is_about_failing_tests() {
        named.clear();
    }
    if named.is_empty() {
        let targets = with(Reason::Defines).flat_map(|it| targets_in(it, &findings.names, request));
        return Plan::OneOf(targets.collect());
    }

    let first_in = |source: &Source| targets_in(source, &symbols, request).into_iter().next();
    let targets: Option<Vec<_>> = named.into_iter().map(first_in).collect();
    let mut targets = targets.unwrap_or_default();
    // A request may name a further file only to explain the first.
    for target in targets.iter_mut().skip(1) {
        target.must_change = false;
    }
    Plan::All(targets)
}

/// The ways to rewrite a source, the likeliest first.
fn targets_in(source: &Source, names: &[String], request: &Wording) -> Vec<Target> {
    let all = definitions::of(&source.path, &source.text);
    let own = || {
        all.iter()
            .filter(|it| !is_test(it) && it.role != Role::Other)
    };
    let has_failure = |it: &&Defined| source.line.is_some_and(|line| it.lines.contains(&line));
    let mut suspects: Vec<_> = own().filter(has_failure).take(1).collect();
    let mut names = names.to_vec();
    let mut next = 0;
    while let Some(name) = names.get(next).cloned() {
        for defined in own().filter(|it| it.name == name) {
            if !suspects.iter().any(|it| it.lines == defined.lines) {
                suspects.push(defined);
                names.extend(calls_in(&lines_of(&source.text, &defined.lines)));
            }
        }
        next += 1;
    }

    let function = |it: &Defined| (it.role == Role::Function).then(|| it.name.clone());
    let first = suspects.first().and_then(|it| function(it));
    let has_tests = !is_test_path(&source.path) && all.iter().any(is_test);
    if source.text.len() <= SHORT_FILE_BYTES && (!has_tests || suspects.is_empty()) {
        return Vec::from_iter(whole(source, first));
    }

    let part = |lines: Range<usize>, function| Target {
        path: source.path.clone(),
        text: source.text.clone(),
        part: Some(lines),
        function,
        must_change: true,
    };
    if let Some(line) = syntax_error(&source.path, &source.text, request) {
        let end = source.text.lines().count().min(line + LINES_AROUND_ERROR);
        return vec![part(line.saturating_sub(LINES_AROUND_ERROR + 1)..end, None)];
    }
    suspects.retain(|it| lines_of(&source.text, &it.lines).len() <= MAX_REWRITE_BYTES);
    if suspects.is_empty() {
        return Vec::from_iter(whole(source, None));
    }
    let parts = suspects.into_iter();
    parts
        .map(|it| part(it.lines.clone(), function(it)))
        .collect()
}

fn whole(source: &Source, function: Option<String>) -> Option<Target> {
    (source.text.len() <= MAX_REWRITE_BYTES).then(|| Target {
        path: source.path.clone(),
        text: source.text.clone(),
        part: None,
        function,
        must_change: true,
    })
}

/// The line of a text's first syntax error, counted from 1, if the request is about such an error.
pub(super) fn syntax_error(path: &str, text: &str, request: &Wording) -> Option<usize> {
    let is_about_it = request.has_any("syntax syntaxerror compile compiles parse parses");
    is_about_it.then(|| lint::broken_at(path, "", text))?
}

/// What is shown beside a target: the other sources, and the failing test if it is in the target's
/// own file.
pub(super) fn references(sources: &[Source], target: &Target) -> String {
    let mut shown = String::new();
    for source in sources {
        let all = definitions::of(&source.path, &source.text);
        let fails_in = |it: &&Defined| {
            it.role == Role::Function && source.line.is_some_and(|line| it.lines.contains(&line))
        };
        let failing = all.iter().find(fails_in);
        let failing_text = failing.map(|it| lines_of(&source.text, &it.lines));
        let text = if source.path == target.path {
            failing_text.filter(|_| target.part.is_some() && failing.is_some_and(is_test))
        } else if source.text.len() <= SHORT_FILE_BYTES {
            Some(source.text.clone())
        } else {
            let whole = (source.reason == Reason::Named).then(|| source.text.clone());
            failing_text.or(source.around_failure()).or(whole)
        };
        if let Some(text) = text.filter(|text| shown.len() + text.len() <= MAX_REFERENCE_BYTES) {
            shown += &code_block(&source.path, &text);
            shown.push('\n');
        }
    }
    shown
}

pub(super) fn is_test(defined: &Defined) -> bool {
    let is_marked = |name: &str| {
        matches!(name, "test" | "tests") || name.starts_with("test_") || name.starts_with("Test")
    };
    is_marked(&defined.name) || defined.container.as_deref().is_some_and(is_marked)
}

pub(super) fn lines_of(text: &str, lines: &Range<usize>) -> String {
    let up_to_end = text.split_inclusive('\n').take(lines.end);
    up_to_end.skip(lines.start).collect()
}

impl Target {
    /// The text that the model is shown.
    pub(super) fn shown(&self) -> String {
        match &self.part {
            Some(lines) => lines_of(&self.text, lines),
            None => self.text.clone(),
        }
    }
}
