//! Brings back the examples in documentation that run as tests, if the work changed or dropped them.
//!
//! An example does not depend on its place in its file. So a lost one is added at the file's end,
//! and the agent's documentation stays as it is.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::files::Files;
use super::names::{ending_of, has};

static RUST_DOC_COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)(?:^[ \t]*//[/!].*\n)+").expect("a valid pattern"));
static PYTHON_DOCSTRING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)[rR]?(?:""".*?"""|\x27{3}.*?\x27{3})"#).expect("a valid pattern")
});

#[derive(Clone, Copy)]
enum Format {
    Rust,
    Python,
    /// Prose with Python's examples, as `python -m doctest README.md` runs them.
    Prose,
}

struct Example {
    /// Its code and expected output, without indentation or comment marks.
    content: Vec<String>,
    /// The text from which it can be written again.
    source: String,
}

/// Returns the text to add to each file that has lost an example.
pub(super) fn lost(files: &Files) -> Vec<(PathBuf, String)> {
    let documents: Vec<(&Path, Format)> = files
        .changed()
        .filter_map(|path| Some((path, Format::of(path)?)))
        .collect();
    // An example may move to another file together with its function.
    let present: Vec<Example> = documents
        .iter()
        .flat_map(|(path, format)| format.examples(&files.new_text(path).unwrap_or_default()))
        .collect();
    let is_present = |old: &Example| {
        let mut present = present.iter();
        present.any(|new| old.content.iter().all(|part| new.content.contains(part)))
    };

    let mut additions = Vec::new();
    for (path, format) in documents.into_iter().filter(|(path, _)| files.exists(path)) {
        let examples = format.examples(&files.old_text(path).unwrap_or_default());
        let lost = examples.iter().filter(|old| !is_present(old)).enumerate();
        let addition: String = lost.map(|(index, old)| format.write(index, old)).collect();
        if !addition.is_empty() {
            additions.push((path.to_owned(), addition));
        }
    }
    additions
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        match ending_of(path).as_str() {
            "rs" => Some(Self::Rust),
            "py" => Some(Self::Python),
            ending => has(ending, "md rst txt").then_some(Self::Prose),
        }
    }

    fn examples(self, text: &str) -> Vec<Example> {
        let mut examples: Vec<Example> = match self {
            Self::Rust => {
                let comments = RUST_DOC_COMMENT.find_iter(text);
                comments.flat_map(|it| fenced_blocks(it.as_str())).collect()
            }
            Self::Python => {
                let docstrings = PYTHON_DOCSTRING.find_iter(text);
                docstrings.map(|it| session(it.as_str())).collect()
            }
            Self::Prose => vec![session(text)],
        };
        examples.retain(|example| !example.content.is_empty());
        examples
    }

    fn write(self, index: usize, example: &Example) -> String {
        let source = &example.source;
        match self {
            Self::Rust => format!("\n{source}#[cfg(doctest)]\nstruct OriginalExample{index};\n"),
            Self::Python => {
                format!("\nglobals().setdefault('__test__', {{}})['original_{index}'] = {source}\n")
            }
            Self::Prose => format!("\n\n{source}"),
        }
    }
}

/// The code blocks of one of Rust's doc comments.
fn fenced_blocks(comment: &str) -> Vec<Example> {
    let mut examples = Vec::new();
    let mut block: Vec<&str> = Vec::new();
    for line in comment
        .lines()
        .map(|line| line.trim()["///".len()..].trim())
    {
        let is_fence = line.starts_with("```");
        let ends_block = is_fence && !block.is_empty();
        if is_fence || !block.is_empty() {
            block.push(line);
        }
        if ends_block {
            let source = block.iter().flat_map(|line| ["/// ", line, "\n"]).collect();
            let content = vec![block.join("\n")];
            examples.push(Example { content, source });
            block.clear();
        }
    }
    examples
}

/// The `>>>` examples of a text, which share their variables and so count as one.
fn session(text: &str) -> Example {
    let mut content: Vec<String> = Vec::new();
    let mut is_inside = false;
    for line in text.trim_end_matches(['"', '\'']).lines().map(str::trim) {
        if line.starts_with(">>> ") {
            content.push(line.to_owned());
            is_inside = true;
        } else if line.is_empty() {
            is_inside = false;
        } else if is_inside && let Some(last) = content.last_mut() {
            last.extend(["\n", line]);
        }
    }
    Example {
        content,
        source: text.to_owned(),
    }
}
