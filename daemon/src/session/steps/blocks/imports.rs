//! Handles the imports of a rewrite, which a small model forgets, misplaces or makes up.

use std::collections::HashSet;

use agentd_index::definitions;

use crate::context::analysis::wording::{extension, identifiers, is_in};

/// The commonly used modules of Python's standard library.
const PYTHON_MODULES: &str = "__future__ abc argparse ast asyncio base64 bisect calendar \
    collections configparser contextlib copy csv dataclasses datetime decimal difflib enum \
    fnmatch fractions functools glob hashlib heapq http io itertools json logging math operator os \
    pathlib pickle random re secrets shlex shutil socket sqlite3 statistics string struct \
    subprocess sys tempfile textwrap threading time typing unicodedata unittest urllib uuid \
    warnings xml zipfile";

/// Whether a line is a whole import at the top level of a file.
pub(super) fn is_import(line: &str) -> bool {
    let starts = ["import ", "from ", "use ", "#include "];
    let is_import = starts.iter().any(|start| line.starts_with(start))
        || line.starts_with("const ") && line.contains("= require(");
    is_import && !line.trim_end().ends_with(['(', '{', ','])
}

/// Puts lines before a text's first import or statement. This blocks.
pub(super) fn insert(path: &str, text: &str, added: &str) -> String {
    if added.is_empty() {
        return text.to_owned();
    }
    let code = definitions::without_comments(path, text);
    let must_lead = ["package ", "from __future__", "#!", "'use ", "\"use "];
    let is_statement =
        |line: &&str| !line.trim().is_empty() && !must_lead.iter().any(|it| line.starts_with(it));
    let first = code
        .lines()
        .find(is_statement)
        .unwrap_or_default()
        .trim_end();
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    let mut place = lines
        .iter()
        .position(|it| it.starts_with(first))
        .unwrap_or(0);
    // A doc comment stays with its item.
    while place > 0 && lines[place - 1].starts_with("///") {
        place -= 1;
    }
    if !is_import(first) {
        lines.insert(place, "\n");
    }
    lines.insert(place, added);
    lines.concat()
}

/// Imports the standard modules that new Python code uses and does not import. This blocks.
pub(super) fn complete(path: &str, old: &str, new: &str) -> String {
    if extension(path) != "py" {
        return new.to_owned();
    }
    let code = definitions::without_comments(path, new);
    let mut added = String::new();
    for module in PYTHON_MODULES.split(' ') {
        let member = format!("{module}.");
        let is_start = |(at, _): &(usize, &str)| {
            !code[..*at].ends_with(|c: char| c.is_alphanumeric() || "_.'\"/".contains(c))
        };
        let uses = code.match_indices(&member).filter(is_start).count();
        // Any other mention is an import, or a variable of that name.
        let mentions = identifiers(&code).filter(|word| *word == module).count();
        let is_imported = code.contains(&format!("import {module}"));
        if uses > 0 && uses == mentions && !is_imported && !old.contains(&member) {
            added += &format!("import {module}\n");
        }
    }
    insert(path, new, &added)
}

/// A module that Python code imports, which is neither a common standard one nor a word of `known`.
pub(super) fn unknown(path: &str, code: &str, known: &str) -> Option<String> {
    if extension(path) != "py" {
        return None;
    }
    let known: HashSet<_> = identifiers(known).collect();
    let lines = code.lines().map(str::trim_start);
    let imports = lines.filter(|line| is_import(line) && !line.starts_with("from ."));
    let mut modules = imports.filter_map(|line| identifiers(line).nth(1));
    let unknown = modules.find(|name| !is_in(PYTHON_MODULES, name) && !known.contains(name));
    unknown.map(str::to_owned)
}
