//! Does for a small model what a large one does with its first calls: it finds the files that a
//! request names, those that a failure points to, and those that define what they call.
//!
//! It reads only what the session may read without a question, and redacts it.

mod examples;
mod search;
pub(crate) mod wording;

use std::fmt::Write;
use std::path::PathBuf;

use agentd_policy::{Access, DiffFilter};
use agentd_text::headline;

pub(crate) use self::examples::{Example, examples};
pub(crate) use self::search::calls_in;
pub(crate) use self::wording::Wording;
use self::wording::extension;
use crate::tools::Scope;

/// The size of the notice that a model is sent, and of the list of files in it.
const MAX_NOTICE_BYTES: usize = 4000;
const MAX_LISTING_BYTES: usize = 600;
/// How many lines are shown on each side of the place to which a failure points in a long file.
const LINES_AROUND: usize = 12;

/// What bears on a request.
#[derive(Default)]
pub(crate) struct Findings {
    /// The start of the list of the project's files.
    listing: Vec<String>,
    /// The likeliest first.
    pub(crate) sources: Vec<Source>,
    /// The paths of the files that the request wants created.
    pub(crate) new_files: Vec<String>,
    /// The names in the code that the request or the failing test uses, the likeliest first.
    pub(crate) names: Vec<String>,
}

/// One file that bears on a request.
#[derive(Clone)]
pub(crate) struct Source {
    /// As a call would name it.
    pub(crate) path: String,
    /// With LF at the ends of its lines.
    pub(crate) text: String,
    pub(crate) reason: Reason,
    /// The line to which the failure points, counted from 0.
    pub(crate) line: Option<usize>,
    pub(crate) on_host: PathBuf,
    pub(crate) hash: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    /// The request has its name.
    Named,
    /// The failure's output has its name.
    InFailure,
    /// It defines something that the request names, or that another source calls.
    Defines,
    /// It uses something that the request wants renamed.
    Uses,
}

/// Finds what bears on a request. `failure` is the output of a failed check.
pub(crate) async fn analyse(scope: &Scope, request: &Wording, failure: &str) -> Findings {
    let searching = {
        let policy = scope.policy.clone();
        let folder = scope.current_folder();
        let request = request.clone();
        let failure = failure.to_owned();
        tokio::task::spawn_blocking(move || search::run(&policy, &folder, &request, &failure))
    };
    let mut findings = searching.await.unwrap_or_default();

    let read = |source: &Source| Access::Read(source.path.as_str().into());
    let reads: Vec<_> = findings.sources.iter().map(read).collect();
    scope.learn_secrets_after(&reads).await;
    for source in &findings.sources {
        scope.overhear(&source.text).await;
    }
    let secrets = scope.secrets();
    for source in &mut findings.sources {
        let text = DiffFilter::apply(&scope.policy, &source.text);
        source.text = secrets.redact(&text).into_owned();
    }
    findings
}

impl Findings {
    /// The text that tells a model of the findings, or `None` in an empty folder.
    pub(crate) fn notice(&self, budget: usize) -> Option<String> {
        if self.listing.is_empty() {
            return None;
        }
        let listing = headline(&self.listing.join(", "), MAX_LISTING_BYTES);
        let mut notice = format!("The project's files: {listing}\n");
        for source in &self.sources {
            let whole = code_block(&source.path, &source.text);
            let part = source.around_failure();
            let part = part.map(|text| format!("A part of {}", code_block(&source.path, &text)));
            let room = budget.min(MAX_NOTICE_BYTES).saturating_sub(notice.len());
            let mut forms = [Some(whole), part].into_iter().flatten();
            match forms.find(|form| form.len() < room) {
                Some(form) => _ = write!(notice, "\n{form}"),
                None => _ = writeln!(notice, "\nRead {} too.", source.path),
            }
        }
        Some(notice.trim_end().to_owned())
    }
}

impl Source {
    /// The lines around the one to which the failure points.
    pub(crate) fn around_failure(&self) -> Option<String> {
        let line = self.line?;
        let lines = self.text.split_inclusive('\n').take(line + LINES_AROUND);
        Some(lines.skip(line.saturating_sub(LINES_AROUND)).collect())
    }
}

/// A file's text under its name, in the form in which models have seen most code.
pub(crate) fn code_block(path: &str, text: &str) -> String {
    let language = match extension(path) {
        "py" => "python",
        "js" | "cjs" | "mjs" => "javascript",
        "ts" => "typescript",
        "rs" => "rust",
        "rb" => "ruby",
        "txt" => "text",
        other => other,
    };
    let fence = if text.contains("```") { "````" } else { "```" };
    format!("{path}:\n{fence}{language}\n{}\n{fence}\n", text.trim_end())
}
