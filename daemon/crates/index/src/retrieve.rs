//! Picks the excerpts and the project outline that are attached to a prompt about code.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::{ApiError, MIN_BYTES_PER_TOKEN};
use agentd_protocol::index::Match;

use crate::history::History;
use crate::indexer::Depth;
use crate::language::Language;
use crate::rank::{self, Query, Ranked, Sources};
use crate::tree::Tree;
use crate::view::View;
use crate::words::{self, is_listed};
use crate::{Asker, Index, outline, search};

/// How long a prompt waits for an index that is not in memory.
const LOAD_WAIT: Duration = Duration::from_secs(1);
/// Nothing is attached when the ranking's confidence is lower than this.
const MIN_CONFIDENCE: f32 = 0.5;
/// The most files that get an excerpt.
const MAX_FILES: usize = 5;
/// How far below the best score a file may be. At this gap it is a tenth as likely to be wanted.
const MAX_SCORE_GAP: f32 = 2.3;
/// The lengths in lines that are tried for an excerpt, until one fits.
const EXCERPT_LINES: [u32; 4] = [40, 20, 10, 5];
const ADVICE: &str =
    "They are a place to start, and may miss the point. Read a file before you edit it.";
const OUTLINE_HEADING: &str = "\nOutline of the project:\n";
/// Plain words that show that a prompt is about code.
const CODE_WORDS: &str = "bug crash crashes error exception panic panics fail fails failing \
                          broken regression fix implement refactor rename function method class \
                          struct module endpoint implemented defined";

impl Index {
    /// Returns excerpts and an outline for `prompt`, in at most `max_bytes`. `earlier` supplies the
    /// conversation's earlier texts, and whatever those already hold is left out.
    ///
    /// Returns `None` unless the prompt is about code and the ranking is confident. An index that is
    /// not in memory gets a moment to load. If it needs more, it goes on for the next prompt.
    pub async fn retrieve(
        &self,
        asker: &Asker,
        prompt: &str,
        max_bytes: usize,
        earlier: impl FnOnce() -> Vec<String>,
    ) -> Option<String> {
        let settings = &asker.config.settings.index;
        if !settings.attach || !is_about_code(prompt) {
            return None;
        }
        let tree = self.tree(asker).await.ok()?;
        if tree.latest().is_none() && !tree.has_failed() {
            let loading = async { tokio::join!(tree.update(Depth::Changes), tree.history()) };
            _ = tokio::time::timeout(LOAD_WAIT, loading).await;
        }
        let latest = tree.latest();
        refresh_in_background(&tree);
        let (files, history) = latest?;

        let max_bytes = max_bytes.min(settings.attach_tokens.saturating_mul(MIN_BYTES_PER_TOKEN));
        let view = View::new(&tree, files, asker);
        let prompt = prompt.to_owned();
        let earlier = earlier();
        tokio::task::spawn_blocking(move || compose(&view, &history, &prompt, max_bytes, &earlier))
            .await
            .ok()?
    }

    /// Starts to load the index, so that the first prompt finds it in memory.
    pub async fn prepare(&self, asker: &Asker) -> Result<(), ApiError> {
        if asker.config.settings.index.attach {
            refresh_in_background(&self.tree(asker).await?);
        }
        Ok(())
    }
}

/// Starts an update of a tree's files and history, unless the tree's last update failed.
fn refresh_in_background(tree: &Arc<Tree>) {
    if !tree.has_failed() {
        let tree = Arc::clone(tree);
        tokio::spawn(async move { tokio::join!(tree.update(Depth::Changes), tree.history()) });
    }
}

/// Ranks the files and writes the attachment. Four fifths of `max_bytes` are for the excerpts, and
/// the rest is for the outline. This function blocks.
fn compose(
    view: &View,
    history: &History,
    prompt: &str,
    max_bytes: usize,
    earlier: &[String],
) -> Option<String> {
    let query = Query::parse(prompt);
    let sources = Sources {
        files: &view.files,
        history,
        similarities: &Default::default(),
    };
    let ranked = rank::rank(&sources, &query, MAX_FILES, &|file| view.may_read(file));
    let confidence = Some(rank::confidence(&ranked, &query))
        .filter(|&confidence| confidence >= MIN_CONFIDENCE)?;

    let is_new = |text: &str| !earlier.iter().any(|earlier| earlier.contains(text));
    let is_near_best = |entry: &&Ranked| ranked[0].score - entry.score < MAX_SCORE_GAP;
    let preface = format!(
        "The project's index found these excerpts (confidence {confidence:.1}). {ADVICE}\n"
    );
    let mut excerpts = String::new();
    for entry in ranked.iter().take(MAX_FILES).filter(is_near_best) {
        // Each file may take two thirds of what is left, so the first gets the most.
        let bytes_left = (max_bytes * 4 / 5).saturating_sub(preface.len() + excerpts.len());
        if let Some(excerpt) = fitting_excerpt(view, entry, &query, bytes_left * 2 / 3)
            && let Some((_heading, lines)) = excerpt.split_once('\n')
            && is_new(lines)
        {
            excerpts.push('\n');
            excerpts.push_str(&excerpt);
        }
    }
    if excerpts.is_empty() {
        return None;
    }

    let mut text = preface + &excerpts;
    if is_new(OUTLINE_HEADING) {
        let map_bytes = (max_bytes / 5).saturating_sub(OUTLINE_HEADING.len());
        let map = outline::map_folder(view, &view.files, map_bytes);
        if !map.is_empty() {
            text.push_str(OUTLINE_HEADING);
            text.push_str(&map);
        }
    }
    Some(text)
}

/// Returns the longest excerpt of a file that is shorter than `max_bytes`.
fn fitting_excerpt(view: &View, entry: &Ranked, query: &Query, max_bytes: usize) -> Option<String> {
    for max_lines in EXCERPT_LINES {
        let excerpt = describe_match(&search::to_match(view, entry, query, max_lines)?);
        if excerpt.len() < max_bytes {
            return Some(excerpt);
        }
    }
    None
}

/// Formats a search result for a model to read: a heading, and the excerpt with line numbers.
pub fn describe_match(result: &Match) -> String {
    let path = result.path.display();
    let within = match &result.symbol {
        Some(symbol) => format!(" in {symbol}"),
        None => String::new(),
    };
    let reasons = result.reasons.join("; ");
    let lines: String = (result.start_line..)
        .zip(result.excerpt.lines())
        .map(|(number, line)| format!("{number}| {line}\n"))
        .collect();
    format!("{path}:{}{within} ({reasons})\n{lines}", result.line)
}

/// Guesses whether a prompt is about code. The guess costs microseconds, and spares a plain prompt
/// the loading of the index and the ranking.
fn is_about_code(prompt: &str) -> bool {
    let prompt = agentd_text::head(prompt, 4000);
    prompt.contains('`')
        || prompt.split_whitespace().any(is_source_path)
        || words::identifiers(prompt).any(is_code_word)
}

fn is_source_path(word: &str) -> bool {
    // A line number or punctuation may follow the extension.
    let path = word.trim_end_matches(|c: char| !c.is_alphabetic());
    Language::of(path).is_some()
}

fn is_code_word(word: &str) -> bool {
    let is_compound = words::parts(word).nth(1).is_some();
    is_compound || is_listed(CODE_WORDS, &word.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_is_about_code_when_it_names_some_or_speaks_of_a_fault() {
        for (prompt, expected) in [
            ("why does parse_header return nothing?", true),
            ("look at src/main.rs:12, please", true),
            ("The upload crashes on an empty file", true),
            ("hello", false),
            ("yes, go on", false),
            ("What is the capital of Peru?", false),
        ] {
            assert_eq!(is_about_code(prompt), expected, "{prompt}");
        }
    }
}
