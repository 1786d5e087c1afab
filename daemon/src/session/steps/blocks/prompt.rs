//! Words the request for one rewrite, and finds the code in the reply.

use std::sync::LazyLock;

use agentd_text::{headline, tail};
use regex::Regex;

use super::flaw::{Flaw, ends_in_stub, is_stub};
use super::merge::dedent;
use super::plan::Target;
use crate::context::analysis::code_block;
use crate::context::analysis::wording::{extension, is_in};

pub(super) const SYSTEM: &str = "You are an expert programmer.";
/// The end of a code block that more text follows. That text would only cost time.
const BLOCK_END: &str = "\n```\n\n";
/// How much of a failure's output is shown.
const MAX_FAILURE_LINES: usize = 8;
const MAX_FAILURE_LINE_BYTES: usize = 200;

/// All that a model is told for one rewrite.
pub(super) struct Prompt<'a> {
    pub(super) target: &'a Target,
    pub(super) request: &'a str,
    pub(super) references: &'a str,
    /// The output of a failed check.
    pub(super) failure: &'a str,
    /// What was wrong with the last reply.
    pub(super) flaw: Option<&'a Flaw>,
    pub(super) approach: Approach,
}

/// How a change to existing code is asked for. A small model that is shown its mistake repeats it,
/// but another question gets another reply.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Approach {
    /// A sentence on the change makes the model attend to the request before it starts to copy.
    Describe,
    /// A sentence on the fault's cause comes first.
    Diagnose,
    /// The code alone.
    Direct,
    /// Code that differs from what is there.
    Vary,
}

impl Prompt<'_> {
    pub(super) fn text(&self) -> String {
        let Target { path, text, .. } = self.target;
        let mut prompt = self.references.to_owned();
        let shown = dedent(&self.target.shown());
        // A model that is shown a placeholder copies it.
        let lines = shown.split_inclusive('\n');
        let without_stubs: String = lines.filter(|line| !is_stub(line)).collect();
        let stub = self.target.function.as_ref();
        let stub = stub.filter(|name| ends_in_stub(path, text, name));
        if !text.trim().is_empty() {
            prompt += &code_block(
                path,
                if stub.is_some() {
                    &without_stubs
                } else {
                    &shown
                },
            );
            prompt.push('\n');
        }
        if !self.failure.is_empty() {
            prompt += &format!("The test fails with:\n{}\n\n", essence(self.failure));
        }
        prompt += self.request;
        // The questions of these two say themselves that the code is wrong.
        let is_implied = self.flaw == Some(&Flaw::Unchanged)
            && matches!(self.approach, Approach::Diagnose | Approach::Vary);
        if let Some(flaw) = self.flaw.filter(|_| !is_implied) {
            prompt += &format!("\n{}", flaw.advice());
        }

        let order = if text.trim().is_empty() && self.is_prose() {
            format!(
                "What exactly must {path} contain? Reply with its content only, and nothing else."
            )
        } else if text.trim().is_empty() {
            format!("Write the content of {path} in one code block.")
        } else if let Some(name) = stub {
            format!("Write the whole function {name} in one code block.")
        } else {
            let what = match (&self.target.part, &self.target.function) {
                (None, _) => path.clone(),
                (Some(_), Some(name)) => format!("function {name}"),
                (Some(_), None) => format!("part of {path}"),
            };
            self.approach.order(&what)
        };
        format!("{prompt}\n\n{order}")
    }

    /// The text at which the reply may be stopped. A block of Markdown may hold other blocks.
    pub(super) fn stop(&self) -> Option<&'static str> {
        (!self.may_nest()).then_some(BLOCK_END)
    }

    /// The file's text in a reply that was not cut.
    pub(super) fn code_in(&self, reply: &str) -> Option<String> {
        let lines: Vec<_> = reply.lines().collect();
        let is_fence = |line: &&str| line.trim_start().starts_with("```");
        let is_new_prose = self.is_prose() && self.target.text.trim().is_empty();
        let code = match lines.iter().position(is_fence) {
            Some(start) if start == 0 || !(is_new_prose && self.may_nest()) => {
                let rest = &lines[start + 1..];
                let end = if self.may_nest() {
                    rest.iter().rposition(is_fence)
                } else {
                    rest.iter().position(is_fence)
                };
                rest[..end.unwrap_or(rest.len())].join("\n")
            }
            _ if is_new_prose || self.is_bare_file(reply) => reply.trim().to_owned(),
            _ => return None,
        };
        let code = code.trim_start_matches('\n').trim_end();
        (!code.is_empty()).then(|| format!("{code}\n"))
    }

    /// Whether a reply without a code block is plainly the file's text itself.
    fn is_bare_file(&self, reply: &str) -> bool {
        extension(&self.target.path) == "json"
            && serde_json::from_str::<serde_json::Value>(reply).is_ok()
    }

    fn is_prose(&self) -> bool {
        is_in("txt md rst csv", extension(&self.target.path))
    }

    fn may_nest(&self) -> bool {
        extension(&self.target.path) == "md" || self.target.text.contains("```")
    }
}

impl Approach {
    fn order(self, what: &str) -> String {
        match self {
            Self::Describe => format!(
                "Say in one sentence what the code must do differently. Then write the complete \
                 updated {what} in one code block."
            ),
            Self::Diagnose => format!(
                "What causes this? Answer in one sentence, and then write the corrected {what} in \
                 one code block."
            ),
            Self::Direct => format!("Write the complete updated {what} in one code block."),
            Self::Vary => format!(
                "Write a different, correct version of {what} in one code block, with no \
                 explanation."
            ),
        }
    }
}

/// The lines of a failure that say what went wrong. A small model gets lost in the rest.
fn essence(output: &str) -> String {
    static TELLING: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"(?i)error|exception|assert|expect|actual|received|\bgot\b|\bwant|left:|right:|!=|^E ";
        Regex::new(pattern).expect("the pattern is valid")
    });
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^(at |npm |File |FAILED|code:|name:|error: (\||test failed)|\[)|node:";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let mut lines = Vec::new();
    for line in output.lines().map(str::trim) {
        let line = headline(line, MAX_FAILURE_LINE_BYTES);
        if TELLING.is_match(&line) && !NOISE.is_match(&line) && !lines.contains(&line) {
            lines.push(line);
        }
    }
    if lines.is_empty() {
        return tail(output.trim(), 2 * MAX_FAILURE_LINE_BYTES).to_owned();
    }
    lines.truncate(MAX_FAILURE_LINES);
    lines.join("\n")
}
