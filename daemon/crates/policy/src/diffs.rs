//! Takes out of git's diffs the files that a rule denies reading.
//!
//! A diff comes from git's own store, which hiding a file in the sandbox does not cover.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Policy;

const HEADERS: [&str; 3] = ["diff --git ", "diff --cc ", "diff --combined "];
/// How the lines of one file's part of a diff begin.
const BODY_STARTS: [&str; 15] = [
    " ",
    "+",
    "-",
    "\\",
    "@@",
    "index ",
    "old mode ",
    "new ",
    "deleted file ",
    "mode ",
    "similarity ",
    "dissimilarity ",
    "rename ",
    "copy ",
    "Binary files ",
];
/// Of a longer line, only this much is looked at.
const MAX_LINE_BYTES: usize = 16 << 10;

/// Filters a stream of text, which may hold diffs among other output.
pub struct DiffFilter {
    policy: Arc<Policy>,
    /// The start of the current line, until it is known what becomes of the line.
    line: String,
    rest_of_line: Option<Fate>,
    /// Set while the part of a denied file goes by.
    denied: Option<DeniedPart>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Shown,
    Dropped,
}

struct DeniedPart {
    /// The width of the lines that `git log --graph` draws before the diff.
    margin: usize,
    /// How many more lines the hunk has at least. In a diff by words they begin with anything.
    lines_left: usize,
    is_binary: bool,
}

impl DiffFilter {
    /// Returns `None` if no rule denies reading anything.
    pub fn new(policy: &Arc<Policy>) -> Option<Self> {
        policy.denies_some_reads().then(|| Self {
            policy: policy.clone(),
            line: String::new(),
            rest_of_line: None,
            denied: None,
        })
    }

    /// Filters a whole text.
    pub fn apply<'a>(policy: &Arc<Policy>, text: &'a str) -> Cow<'a, str> {
        match Self::new(policy) {
            Some(mut filter) if text.contains("diff --") => {
                (filter.push(text) + &filter.finish()).into()
            }
            _ => text.into(),
        }
    }

    /// Takes the next piece of the stream, and returns what can be shown so far.
    pub fn push(&mut self, text: &str) -> String {
        let mut shown = String::new();
        for piece in text.split_inclusive('\n') {
            match self.rest_of_line {
                Some(Fate::Shown) => shown += piece,
                Some(Fate::Dropped) => {}
                None => {
                    self.line += piece;
                    let is_complete = piece.ends_with('\n') || self.line.len() > MAX_LINE_BYTES;
                    if is_complete || (self.denied.is_none() && !may_be_header(&self.line)) {
                        self.rest_of_line = Some(self.settle_line(&mut shown));
                    }
                }
            }
            if piece.ends_with('\n') {
                self.rest_of_line = None;
            }
        }
        shown
    }

    /// Returns what is left to show at the end of the stream.
    pub fn finish(&mut self) -> String {
        let mut shown = String::new();
        self.settle_line(&mut shown);
        shown
    }

    fn settle_line(&mut self, shown: &mut String) -> Fate {
        let line = std::mem::take(&mut self.line);
        let plain = without_colours(&line);
        let content = plain.trim_start_matches(is_graph);
        let margin = plain.len() - content.len();
        // A diff of a patch has headers among its own lines.
        let is_inner = self
            .denied
            .as_ref()
            .is_some_and(|part| margin > part.margin);

        let names = HEADERS
            .iter()
            .find_map(|header| content.strip_prefix(header));
        if let Some(names) = names.filter(|_| !is_inner) {
            self.denied = None;
            let mut paths = paths_in(names.trim_end_matches(['\r', '\n'])).into_iter();
            if let Some(path) = paths.find(|path| self.policy.denies_reading(path)) {
                let path = path.display();
                *shown += &format!("[The diff of {path} is left out: a rule denies reading it.]\n");
                self.denied = Some(DeniedPart {
                    margin,
                    lines_left: 0,
                    is_binary: false,
                });
                return Fate::Dropped;
            }
        } else if self.denied.as_mut().is_some_and(|part| part.takes(&plain)) {
            return Fate::Dropped;
        }
        self.denied = None;
        *shown += &line;
        Fate::Shown
    }
}

impl DeniedPart {
    /// Whether the next line still belongs to this part.
    fn takes(&mut self, line: &str) -> bool {
        let line = line.get(self.margin..).unwrap_or_default();
        if line.starts_with("@@") {
            self.lines_left = hunk_length(line);
            return true;
        }
        if self.lines_left > 0 {
            self.lines_left -= 1;
            return true;
        }
        self.is_binary |= line.starts_with("GIT binary patch");
        let is_data = self.is_binary
            && (!line.contains(' ')
                || ["GIT ", "literal ", "delta "]
                    .iter()
                    .any(|it| line.starts_with(it)));
        let has_changed_words = line.contains("[-") || line.contains("{+");
        is_data || has_changed_words || BODY_STARTS.iter().any(|start| line.starts_with(start))
    }
}

/// The larger of the line counts in a hunk's header, such as `@@ -1,3 +1,4 @@`.
fn hunk_length(header: &str) -> usize {
    let ranges = header.split(' ').skip(1);
    let ranges = ranges.take_while(|word| word.starts_with(['-', '+']));
    let count = |range: &str| {
        range
            .split_once(',')
            .map_or(Some(1), |(_, it)| it.parse().ok())
    };
    ranges.filter_map(count).max().unwrap_or(0)
}

fn may_be_header(start_of_line: &str) -> bool {
    let plain = without_colours(start_of_line);
    let content = plain.trim_start_matches(is_graph);
    let agrees = |header: &&str| header.starts_with(content) || content.starts_with(header);
    HEADERS.iter().any(agrees)
}

fn is_graph(character: char) -> bool {
    matches!(character, ' ' | '|' | '/' | '\\')
}

fn without_colours(line: &str) -> Cow<'_, str> {
    let Some((start, rest)) = line.split_once('\x1b') else {
        return line.into();
    };
    let pieces = rest.split('\x1b');
    let pieces = pieces.map(|piece| piece.split_once('m').map_or("", |(_colour, text)| text));
    (start.to_owned() + &pieces.collect::<String>()).into()
}

/// The paths that a header's names may stand for. Git does not quote a space, so the header of a
/// renamed file can be read in several ways.
fn paths_in(names: &str) -> Vec<PathBuf> {
    let splits = names.match_indices(' ');
    let mut pairs: Vec<_> = splits
        .map(|(index, _)| [&names[..index], &names[index + 1..]])
        .collect();
    let is_one_file = |[old, new]: &[&str; 2]| without_side(old) == without_side(new);
    if pairs.iter().any(is_one_file) {
        pairs.retain(is_one_file);
    } else {
        // The header of a merge has one name.
        pairs.push([names, names]);
    }

    let mut paths = Vec::new();
    for [old, new] in pairs {
        if old == new {
            paths.push(unquoted(old.trim_matches('"')));
        } else {
            paths.extend([old, new].map(|name| unquoted(without_side(name))));
        }
    }
    paths
}

/// A name without its quotes, and without the `a/` or `b/` before it.
fn without_side(name: &str) -> &str {
    let name = name.trim_matches('"');
    match name.as_bytes() {
        [side, b'/', ..] if side.is_ascii_alphanumeric() => &name[2..],
        _ => name,
    }
}

/// Undoes the escapes with which git writes unusual bytes of a name.
fn unquoted(name: &str) -> PathBuf {
    let mut bytes = Vec::new();
    let mut rest = name.as_bytes();
    loop {
        let (byte, length) = match *rest {
            [] => return OsString::from_vec(bytes).into(),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), 4)
            }
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', escaped, ..] => (escaped, 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
