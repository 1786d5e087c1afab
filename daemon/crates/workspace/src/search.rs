//! Finds files by name and lines by pattern, for the search tools. Results come in the order of
//! their paths, and are bounded in number, size and time. Every search blocks.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use tokio_util::sync::CancellationToken;

use crate::text::{Text, without_line_ending};
use crate::walk::walker;
use crate::{MAX_FILE_BYTES, read};

/// The most lines of results that one search returns.
const MAX_RESULTS: usize = 200;
/// After this long a search returns what it has found so far.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Of a longer line, only this much around the match is shown.
const MAX_LINE_BYTES: usize = 300;

/// The files to search, and the bounds of the search.
pub struct Search<'a> {
    /// The file or folder to search.
    pub start: &'a Path,
    /// Gives the path under which the results show a file.
    pub name_of: &'a dyn Fn(&Path) -> PathBuf,
    /// If set, only files whose path below `start` matches are searched.
    pub names: Option<GlobMatcher>,
    /// Files that this rejects are skipped silently.
    pub may_read: &'a dyn Fn(&Path) -> bool,
    /// The most text that the results may have.
    pub max_bytes: usize,
    pub cancel: &'a CancellationToken,
}

/// How matching lines are reported.
#[derive(Clone, Copy, PartialEq)]
pub enum Report {
    /// Each matching line, with this many lines before and after it.
    Lines { context: usize },
    /// Only the path of each file that has a match.
    Files,
}

/// How far one match may reach.
#[derive(Clone, Copy, PartialEq)]
pub enum Span {
    Line,
    Lines,
}

/// What a search found.
#[derive(Default)]
pub struct Results {
    /// One line for each result.
    pub text: String,
    count: usize,
    /// Set if a limit was reached or the search was cancelled, so there may be more results.
    pub incomplete: bool,
    /// Set if a long line is shown only in part.
    pub has_cut_lines: bool,
    /// How many files could not be searched.
    pub unreadable: usize,
}

impl Search<'_> {
    /// Lists the files.
    pub fn files(&self) -> Results {
        self.each_file(|path, results| {
            let line = format!("{}\n", (self.name_of)(path).display());
            results.add(&line, self.max_bytes);
        })
    }

    /// Finds the lines that match. A file is searched only up to its first NUL byte.
    pub fn lines(&self, matcher: &RegexMatcher, report: Report) -> Results {
        let context = match report {
            Report::Lines { context } => context,
            Report::Files => 0,
        };
        let spans_lines = matcher.line_terminator().is_none();
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(2 * MAX_FILE_BYTES as usize))
            .multi_line(spans_lines)
            .before_context(context)
            .after_context(context)
            .build();

        self.each_file(|path, results| {
            let sink = FileSink {
                path: (self.name_of)(path),
                matcher,
                report,
                results,
                max_bytes: self.max_bytes,
            };
            let searched = match read::whole(path, MAX_FILE_BYTES) {
                Ok(bytes) => {
                    let mut text = Text::decode(&bytes).map(|text| text.content);
                    if spans_lines {
                        // A pattern's `\n` must match whichever way the lines end.
                        text = text.map(|text| text.replace("\r\n", "\n"));
                    }
                    let text = text.map(String::into_bytes);
                    searcher.search_slice(matcher, &text.unwrap_or(bytes), sink)
                }
                // A file that is too large to decode at once is streamed.
                Err(_) => {
                    read::open(path).and_then(|file| searcher.search_file(matcher, &file, sink))
                }
            };
            if searched.is_err() {
                results.unreadable += 1;
            }
        })
    }

    /// Visits the files to search, until the results are full or time runs out.
    fn each_file(&self, mut visit: impl FnMut(&Path, &mut Results)) -> Results {
        let mut results = Results::default();
        let deadline = Instant::now() + TIMEOUT;
        for entry in walker(self.start, None).sort_by_file_name(Ord::cmp).build() {
            results.incomplete |= self.cancel.is_cancelled() || Instant::now() > deadline;
            if results.incomplete {
                break;
            }
            match entry {
                Ok(entry) if self.includes(&entry) => visit(entry.path(), &mut results),
                Ok(_) => {}
                Err(_) => results.unreadable += 1,
            }
        }
        results
    }

    fn includes(&self, entry: &DirEntry) -> bool {
        // Links are skipped because they may lead anywhere. If one leads into the folder, its
        // target is found under its real name.
        if !entry.file_type().is_some_and(|kind| kind.is_file()) {
            return false;
        }
        // A file that was given as `start` need not match the glob.
        if let Some(names) = &self.names
            && entry.depth() > 0
        {
            let relative = entry.path().strip_prefix(self.start);
            if !relative.is_ok_and(|relative| names.is_match(relative)) {
                return false;
            }
        }
        (self.may_read)(entry.path())
    }
}

/// Compiles a glob as .gitignore reads it: without a slash, it matches a name at any depth.
pub fn glob(pattern: &str) -> anyhow::Result<GlobMatcher> {
    let limit = agentd_core::MAX_GLOB_BYTES;
    anyhow::ensure!(
        pattern.len() <= limit,
        "the glob has more than {limit} bytes"
    );
    let pattern = if pattern.contains('/') {
        pattern.to_owned()
    } else {
        format!("**/{pattern}")
    };
    let glob = GlobBuilder::new(pattern.trim_start_matches("./"))
        .literal_separator(true)
        .build()?;
    Ok(glob.compile_matcher())
}

/// Compiles a regular expression. One that names a line break matches across lines even with
/// [`Span::Line`], though its `.` does not.
pub fn matcher(regex: &str, span: Span) -> Result<RegexMatcher, grep_regex::Error> {
    let mut builder = RegexMatcherBuilder::new();
    builder
        .multi_line(true)
        .crlf(true)
        .line_terminator(None)
        .dot_matches_new_line(span == Span::Lines);
    if span == Span::Lines {
        return builder.build(regex);
    }
    let within_line = builder.clone().line_terminator(Some(b'\n')).build(regex);
    within_line.or_else(|_| builder.build(regex))
}

impl Results {
    /// Adds a line if it fits, and otherwise marks the results as incomplete.
    fn add(&mut self, line: &str, max_bytes: usize) {
        self.incomplete |= self.count == MAX_RESULTS || self.text.len() + line.len() > max_bytes;
        if !self.incomplete {
            self.text.push_str(line);
            self.count += 1;
        }
    }
}

/// Adds the matches in one file to the results, in grep's format. As a [`Sink`], it returns whether
/// the search of the file should go on.
struct FileSink<'a> {
    /// The file's path as the results show it.
    path: PathBuf,
    matcher: &'a RegexMatcher,
    report: Report,
    results: &'a mut Results,
    max_bytes: usize,
}

impl FileSink<'_> {
    fn add_line(&mut self, separator: char, number: Option<u64>, line: &[u8], focus: usize) {
        self.results.has_cut_lines |= without_line_ending(line).len() > MAX_LINE_BYTES;
        let text = excerpt(line, focus);
        let path = self.path.display();
        let number = number.unwrap_or(0);
        let line = format!("{path}{separator}{number}{separator}{text}\n");
        self.results.add(&line, self.max_bytes);
    }
}

impl Sink for FileSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        if self.report == Report::Files {
            self.results
                .add(&format!("{}\n", self.path.display()), self.max_bytes);
            return Ok(false);
        }
        let mut match_start = match self.matcher.find(line.bytes()) {
            Ok(Some(range)) => range.start(),
            _ => 0,
        };
        let first_number = line.line_number().unwrap_or(0);
        for (number, text) in (first_number..).zip(line.lines()) {
            self.add_line(':', Some(number), text, std::mem::take(&mut match_start));
            if self.results.incomplete {
                break;
            }
        }
        Ok(!self.results.incomplete)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.add_line('-', line.line_number(), line.bytes(), 0);
        Ok(!self.results.incomplete)
    }
}

/// Returns a line as text. Of a long line it returns the part around the byte at `focus`, with the
/// column that `read_file` takes to show more.
fn excerpt(line: &[u8], focus: usize) -> String {
    let line = without_line_ending(line);
    if line.len() <= MAX_LINE_BYTES {
        return String::from_utf8_lossy(line).into_owned();
    }

    // A cut through a secret would leave a part of it that is no longer recognised.
    let text = String::from_utf8_lossy(line);
    let redacted = agentd_policy::Secrets::known().redact(&text);
    let line = if redacted == text {
        line
    } else {
        redacted.as_bytes()
    };
    if line.len() <= MAX_LINE_BYTES {
        return redacted.into_owned();
    }

    let start = focus
        .saturating_sub(MAX_LINE_BYTES / 3)
        .min(line.len() - MAX_LINE_BYTES);
    let part = String::from_utf8_lossy(&line[start..start + MAX_LINE_BYTES]);
    // Either end may have cut a character in two.
    let part = part.trim_matches(char::REPLACEMENT_CHARACTER);
    format!("[from column {} of {}] {part}", start + 1, line.len())
}
