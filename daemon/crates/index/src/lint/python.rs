//! Finds the names that Python code reads and never binds.

use std::collections::HashSet;

use tree_sitter::{Node, Parser};

use crate::language::Language;

/// The built-in names, apart from those that `is_built_in` knows by their form.
const BUILT_IN: &str = "abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable \
    chr classmethod compile complex delattr dict dir divmod enumerate eval exec exit filter float \
    format frozenset getattr globals hasattr hash help hex id input int isinstance issubclass iter \
    len list locals map max memoryview min next object oct open ord pow print property quit range \
    repr reversed round set setattr slice sorted staticmethod str sum super tuple type vars zip \
    Ellipsis NotImplemented";
const EXCEPTION_ENDINGS: &str = "Error Exception ExceptionGroup Exit Interrupt Iteration Warning";
/// The kinds of nodes whose identifiers are all read.
const READERS: &str = "argument_list assert_statement attribute await binary_operator \
    boolean_operator call comparison_operator conditional_expression decorator elif_clause \
    expression_statement if_clause if_statement interpolation not_operator pair raise_statement \
    return_statement slice subscript unary_operator while_statement yield";

/// Returns the names that would raise a `NameError`, in the order of their uses, or none if the
/// file is not Python. A name that is bound in any scope counts as bound in all. This function
/// blocks.
pub fn undefined_names(path: &str, text: &str) -> Vec<String> {
    if Language::of(path) != Some(Language::Python) || text.len() > super::MAX_FILE_BYTES {
        return Vec::new();
    }
    let mut parser = Parser::new();
    let has_grammar = parser.set_language(&Language::Python.grammar()).is_ok();
    let Some(tree) = has_grammar.then(|| parser.parse(text, None)).flatten() else {
        return Vec::new();
    };

    let mut read = Vec::new();
    let mut bound = HashSet::new();
    let mut pending = vec![tree.root_node()];
    while let Some(parent) = pending.pop() {
        if parent.kind() == "wildcard_import" {
            return Vec::new();
        }
        for child in parent.children(&mut parent.walk()) {
            let name = text.get(child.byte_range()).unwrap_or_default();
            if child.kind() != "identifier" {
                pending.push(child);
            } else if is_label(parent, child) {
                // It names a member or a parameter of something else.
            } else if is_read(parent, child) {
                read.push((child.start_byte(), name));
            } else {
                // Whatever is not surely read may bind, so that right code is never refused.
                bound.insert(name);
            }
        }
    }
    read.sort_unstable();
    let names = read.into_iter().map(|(_, name)| name);
    let undefined = names.filter(|name| !bound.contains(name) && !is_built_in(name));
    undefined.map(str::to_owned).collect()
}

fn is_label(parent: Node<'_>, child: Node<'_>) -> bool {
    match parent.kind() {
        "attribute" => parent.child_by_field_name("attribute") == Some(child),
        "keyword_argument" => parent.child_by_field_name("name") == Some(child),
        _ => false,
    }
}

fn is_read(parent: Node<'_>, child: Node<'_>) -> bool {
    let is_field = |field| parent.child_by_field_name(field) == Some(child);
    READERS.split(' ').any(|kind| kind == parent.kind()) || is_field("right") || is_field("value")
}

fn is_built_in(name: &str) -> bool {
    name.starts_with("__")
        || BUILT_IN.split(' ').any(|known| known == name)
        || EXCEPTION_ENDINGS.split(' ').any(|end| name.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::undefined_names;

    #[test]
    fn only_a_name_that_nothing_binds_is_undefined() {
        for (code, expected) in [
            ("def f(a):\n    return a + b\n", "b"),
            (
                "x = 1\nprint(x.y, end=z)\nif y:\n    g(f'{w}')\n",
                "z y g w",
            ),
            ("import a.b, c as d\nfrom e import f\nf(a, d)\n", ""),
            ("from a import *\nf(b)\n", ""),
            (
                "def f(a, b=1, *c, d: int, **e):\n    f(a, b, c, d, e)\n",
                "",
            ),
            ("for a, (b, *c) in []:\n    print(a, b, c, __name__)\n", ""),
            (
                "print([a + 1 for a in []], lambda b: -b, (c := 1) + c)\n",
                "",
            ),
            (
                "with open('f') as a, open('g') as (b, c):\n    a(b, c)\n",
                "",
            ),
            (
                "try:\n    pass\nexcept OSError as e:\n    raise KeyError(e)\n",
                "",
            ),
            (
                "match 1:\n    case [a, *b] as c:\n        print(a, b, c)\n",
                "",
            ),
            ("class A:\n    b: int = 1\n    c = b + 1\nA()\n", ""),
        ] {
            assert_eq!(undefined_names("m.py", code).join(" "), expected, "{code}");
        }
    }
}
