//! Says where one text defines its functions and types, without any index.

use std::ops::Range;

use crate::language::Language;
use crate::syntax;

/// One definition of a text.
#[derive(Clone, Debug)]
pub struct Defined {
    pub name: String,
    /// The type, module or function that it belongs to.
    pub container: Option<String>,
    pub role: Role,
    /// From the line of its name to its end, counted from 0.
    pub lines: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Function,
    /// A variable or a constant.
    Value,
    /// A type or a module.
    Other,
}

/// Returns the definitions in the order in which they start, or none if the file's language is not
/// known. This function blocks.
pub fn of(path: &str, text: &str) -> Vec<Defined> {
    let Some(language) = Language::of(path) else {
        return Vec::new();
    };
    let found = syntax::analyse(language, text).definitions;
    let line_count = text.lines().count();
    let defined = |definition: syntax::Definition| {
        let role = if definition.is_callable() {
            Role::Function
        } else if definition.is_value() {
            Role::Value
        } else {
            Role::Other
        };
        let end = line_count.min(definition.end_line as usize);
        Defined {
            name: definition.name.into(),
            container: definition.container.map(Into::into),
            role,
            lines: end.min(definition.line as usize - 1)..end,
        }
    };
    found.into_iter().map(defined).collect()
}

/// Returns a text without its comments and docstrings. This function blocks.
pub fn without_comments(path: &str, text: &str) -> String {
    let Some(language) = Language::of(path) else {
        return text.to_owned();
    };
    let mut code = String::new();
    let mut done = 0;
    for (range, zone) in syntax::analyse(language, text).zones {
        if zone == syntax::Zone::Comment {
            code += text.get(done..range.start).unwrap_or_default();
            done = range.end;
        }
    }
    code + text.get(done..).unwrap_or_default()
}
