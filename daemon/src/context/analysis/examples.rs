//! Finds the calls that a request quotes together with the values that they must return.
//!
//! A request often quotes the wrong value too. So a value counts only if the words leave no doubt.

use std::sync::LazyLock;

use regex::Regex;

use super::Wording;

/// A string, a number, a constant, or something in brackets.
const LITERAL: &str = r#"'[^'\n]*'|"[^"\n]*"|-?\d+(?:\.\d+)?|True|False|None|\[.*\]|\{.*\}|\(.*\)"#;
/// What follows a value that the request does not go on to qualify.
const END: &str =
    r"`?(?:$|\n|[.;!](?:\s|$)|,\s*`?$|,\s+[A-Za-z]| (?:and|but|instead|not|rather)\b)";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Example {
    /// The function's name, with whatever module the request puts before it.
    pub(crate) function: String,
    /// With their parentheses.
    pub(crate) arguments: String,
    pub(crate) value: String,
}

/// `is_unwritten` tells whether the function of a name is still to be written. What a request says
/// that such a function returns cannot be its present fault.
pub(crate) fn examples(request: &Wording, is_unwritten: impl Fn(&str) -> bool) -> Vec<Example> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z_][A-Za-z0-9_.]*\("));
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^ (?:from|in) `?[A-Za-z0-9_./-]+\.py`?"));
    let text = request.text.as_str();
    let mut calls = Vec::new();
    let mut done = 0;
    while let Some(found) = CALL.find_at(text, done) {
        let open = found.end() - 1;
        let Some(length) = bracketed(&text[open..]) else {
            break;
        };
        done = open + length;
        calls.push((found.start(), open, done));
    }

    let wants_new_code = request.starts_with_any("add create implement write");
    let mut examples = Vec::new();
    for (index, &(start, open, end)) in calls.iter().enumerate() {
        let next = calls.get(index + 1).map_or(text.len(), |call| call.0);
        let before = text[..start].trim_end_matches([' ', '`']);
        let after = text[end..next].trim_start_matches('`');
        let after = &after[PLACE.find(after).map_or(0, |place| place.end())..];
        let function = &text[start..open];
        let name = function.rsplit('.').next().unwrap_or(function);
        let is_new = wants_new_code && is_unwritten(name);
        // People write `f()` for the function itself, and `a().f(1)` calls a method.
        if &text[open..end] != "()"
            && !text[..start].ends_with(").")
            && let Some(value) = wanted(request, before, after, is_new)
        {
            examples.push(Example {
                function: function.to_owned(),
                arguments: text[open..end].to_owned(),
                value: value.to_owned(),
            });
        }
    }
    examples
}

/// The value that a call must return, by the words before and after the call.
fn wanted<'a>(request: &Wording, before: &str, after: &'a str, is_new: bool) -> Option<&'a str> {
    static DEMANDED: LazyLock<Regex> = LazyLock::new(|| {
        let subject = r"(?:^|(?:[.,;]|\bbut|\band)(?: [Ii]t)?)";
        let demand = r"(?:(?:should|must) (?:be|give|return)|[Ee]xpected:?)";
        pattern(&format!("{subject} {demand} `?({LITERAL}){END}"))
    });
    static STATED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(
            "^ ?(?:==|=>|->|is|gives?|returns?) `?({LITERAL}){END}"
        ))
    });
    static CONTRASTED: LazyLock<Regex> = LazyLock::new(|| {
        let actual = format!("^ (?:gives|returns) `?(?:{LITERAL})`?");
        pattern(&format!(
            "{actual},? (?:instead of|rather than|not) `?({LITERAL}){END}"
        ))
    });
    // These words state a goal only in an order. "It truncates, so f(1.5) returns 1" is a fault.
    static GOAL: LazyLock<Regex> = LazyLock::new(|| {
        let start = r"(?:^|[.,:;!?]\s|\n)(?:please |can you )?";
        let order = "(?:add|change|correct|create|edit|fix|implement|rewrite|update|write) ";
        let object = r"(?:[^.,:;!?\n]|\.\S)*";
        pattern(&format!(
            "(?i){start}(?:make|{order}{object}(?: so|,? so that| and make))$"
        ))
    });

    let value = |form: &Regex| Some(form.captures(after)?.get(1)?.as_str());
    // "Change f: f(1) returns 3 instead of 2" wants the first value.
    let reports_fault =
        before.is_empty() || before.ends_with(['.', ':', '\n']) && request.has_any("bug fix wrong");
    if let Some(value) = value(&DEMANDED) {
        Some(value)
    } else if is_new || GOAL.is_match(before) {
        value(&STATED)
    } else if reports_fault {
        value(&CONTRASTED)
    } else {
        None
    }
}

/// The length of the parentheses with which a text starts, with all that they hold.
fn bracketed(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    let mut quote = None;
    for (at, character) in text.char_indices() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(character),
            (None, '(') => depth += 1,
            (None, ')') if depth == 1 => return Some(at + 1),
            (None, ')') => depth -= 1,
            (None, _) => {}
        }
    }
    None
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_counts_only_if_the_request_plainly_wants_it() {
        for (request, expected) in [
            (
                "f(1) in m.py returns 2 but should return 3. Fix it.",
                "f(1)=3",
            ),
            ("`m.f('a)')` gives `'b'` instead of `'c'`.", "m.f('a)')='c'"),
            ("f(1) should return 3 instead of 2", "f(1)=3"),
            ("Make f(1) return 3 instead of 2", "f(1)=3"),
            ("Fix f so that f(1) returns 0.5, not 2.", "f(1)=0.5"),
            (
                "f([1]) crashes. It should return {1: [2]}.",
                "f([1])={1: [2]}",
            ),
            (
                "f(1) gives 2, expected 3, and g(2) must be None",
                "f(1)=3 g(2)=None",
            ),
            (
                "Write f(x) in m.py. For example, f(2) == [1, 2].",
                "f(2)=[1, 2]",
            ),
            ("Fix f. For example, f(1) returns 2.", ""),
            ("I want that f(1) returns 3 instead of 2", ""),
            ("f(1) should not return 2", ""),
            ("f(1) is slow, and g should return 2", ""),
            ("f(1) fails. It should return 0 for negative numbers.", ""),
            ("f() should return 2", ""),
            ("`f(1)` in m.py should return 3", "f(1)=3"),
            ("Make f(1) in `lib/m.py` return 3.", "f(1)=3"),
            ("Fix m.py so f(1) returns 3", "f(1)=3"),
            ("Fix m.py. f(1) gives 2, not 3.", "f(1)=3"),
            ("f(1) must be 2, f(2) must be 3", "f(1)=2 f(2)=3"),
            ("f(1) should return 1, 2", ""),
            ("Add a check to old. Right now old(-1) returns 5.", ""),
            ("Fix f. It truncates, so f(1.5) returns 1.", ""),
            ("Fix f. Negative numbers make f(-1) return 5.", ""),
            ("Change f: f(1) returns 3 instead of 2.", ""),
            ("Cart().f(1) should return 2", ""),
        ] {
            let found = examples(&Wording::new(request), |name| name != "old").into_iter();
            let found = found.map(|it| format!("{}{}={}", it.function, it.arguments, it.value));
            assert_eq!(found.collect::<Vec<_>>().join(" "), expected, "{request}");
        }
    }
}
