//! Looks through a project for the files that bear on a request. Everything here blocks.
//!
//! The code index is no help here: it may be off or still loading, and it knows few languages.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use agentd_index::definitions::{self, Role};
use agentd_policy::Policy;
use agentd_workspace::text::Text;
use agentd_workspace::{hash, read};
use regex::Regex;

use super::wording::{Wording, identifiers, is_code_path, is_in, is_test_path, path_like};
use super::{Findings, Reason, Source};

/// How many of a project's files are looked at by name, how many are listed, and how many are
/// searched for definitions.
const MAX_FILES: usize = 20_000;
const MAX_LISTED: usize = 60;
const MAX_SEARCHED: usize = 1000;
const MAX_FILE_BYTES: u64 = 256 << 10;
/// How many files each reason contributes.
const MAX_SOURCES: usize = 4;
/// How many calls away from a test or a request a definition may be.
const MAX_HOPS: usize = 2;
/// A name that more files define says nothing about any of them.
const MAX_DEFINERS: usize = 3;
/// Folders that hold what was installed or built, even where git is not told so.
const FOREIGN_FOLDERS: &str = "node_modules __pycache__ target vendor";
const KEYWORDS: &str = "if for while switch catch return function main new";

struct Search<'a> {
    policy: &'a Policy,
    folder: &'a Path,
    /// The paths from `folder`, sorted.
    files: Vec<String>,
    findings: Findings,
}

pub(super) fn run(policy: &Policy, folder: &Path, request: &Wording, failure: &str) -> Findings {
    let mut search = Search {
        policy,
        folder,
        files: list(folder),
        findings: Findings::default(),
    };
    let readable = search.files.iter().filter(|path| search.may_read(path));
    search.findings.listing = readable.take(MAX_LISTED).cloned().collect();
    search.findings.names = request.symbols();

    search.add_named(request);
    search.add_failing(failure);
    if !search.findings.sources.is_empty() || !search.findings.names.is_empty() {
        let code = search.read_code();
        search.add_definers(&code);
        if request.has_any("rename") {
            search.add_users(&code, request);
        }
    }
    search.findings
}

fn list(folder: &Path) -> Vec<String> {
    let is_foreign = |entry: &ignore::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_folder = entry.depth() > 0 && entry.file_type().is_some_and(|it| it.is_dir());
        is_folder && (is_in(FOREIGN_FOLDERS, &name) || entry.path().join("pyvenv.cfg").exists())
    };
    ignore::WalkBuilder::new(folder)
        .require_git(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| !is_foreign(entry))
        .build()
        .flatten()
        .take(MAX_FILES)
        .filter(|entry| entry.file_type().is_some_and(|it| it.is_file()))
        .filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.to_str()?.to_owned()))
        .collect()
}

impl Search<'_> {
    fn add_named(&mut self, request: &Wording) {
        let new_names: HashSet<_> = request.file_names().collect();
        for token in request.paths() {
            let exists = self.folder.join(token).symlink_metadata().is_ok();
            let path = if exists {
                Some(token)
            } else {
                self.listed(token)
            };
            match path.map(str::to_owned) {
                Some(path) => self.add(self.read(&path), Reason::Named),
                None if request.may_create() && new_names.contains(token) => {
                    let new_files = &mut self.findings.new_files;
                    if new_files.len() < MAX_SOURCES && !new_files.iter().any(|it| it == token) {
                        new_files.push(token.to_owned());
                    }
                }
                None => {}
            }
        }
    }

    /// Adds the project's files that a failure names, with the first line that it gives for each.
    fn add_failing(&mut self, failure: &str) {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^(?:[:(]|", line )([0-9]+)"#).expect("the pattern is valid")
        });
        let mut rest = failure;
        let mut places = Vec::new();
        for (token, _) in path_like(failure).filter(|(token, _)| is_code_path(token)) {
            rest = rest.split_once(token).map_or("", |(_, after)| after);
            let number = LINE
                .captures(rest)
                .and_then(|it| it[1].parse::<usize>().ok());
            if let Some(path) = self.listed(token) {
                places.push((path.to_owned(), number.map(|it| it.saturating_sub(1))));
            }
        }
        // A test runner also lists the files that passed, and gives no line for those.
        if places.iter().any(|(_, line)| line.is_some()) {
            places.retain(|(_, line)| line.is_some());
        }
        for (path, line) in places {
            if !self.has(&path) {
                self.add(self.read(&path), Reason::InFailure);
            }
            let mut sources = self.findings.sources.iter_mut();
            if let Some(source) = sources.find(|source| source.path == path) {
                source.line = source.line.or(line);
            }
        }
    }

    /// Adds the files that define the names so far, and then those that define what these call.
    fn add_definers(&mut self, code: &[Source]) {
        let own_code = code.iter().filter(|source| !is_test_path(&source.path));
        let defined: Vec<_> = own_code.map(|it| (it, defined_in(&it.text))).collect();
        let mut followed = 0;
        for _ in 0..MAX_HOPS {
            let Findings { sources, names, .. } = &mut self.findings;
            for source in &sources[followed..] {
                let calls = calls_in(&relevant_text(source, names));
                names.extend(calls);
            }
            followed = sources.len();

            for name in names.clone() {
                let definers = defined
                    .iter()
                    .filter(|(_, all)| all.contains(name.as_str()));
                let mut definers: Vec<_> = definers.map(|(source, _)| *source).collect();
                if definers.iter().any(|source| self.has(&source.path)) {
                    continue;
                }
                if definers.iter().any(|source| self.is_mentioned(source)) {
                    definers.retain(|source| self.is_mentioned(source));
                }
                if definers.len() <= MAX_DEFINERS {
                    for source in definers {
                        self.add(Some(source.clone()), Reason::Defines);
                    }
                }
            }
        }
    }

    fn add_users(&mut self, code: &[Source], request: &Wording) {
        let sources = self.findings.sources.iter();
        let defined: HashSet<_> = sources.flat_map(|it| defined_in(&it.text)).collect();
        let mut symbols = request.symbols().into_iter();
        let Some(old_name) = symbols.find(|name| defined.contains(name.as_str())) else {
            return;
        };
        for source in code {
            // A rename that leaves out a file breaks the project, so these have no limit.
            if identifiers(&source.text).any(|word| word == old_name) && !self.has(&source.path) {
                self.findings.sources.push(Source {
                    reason: Reason::Uses,
                    ..source.clone()
                });
            }
        }
    }

    fn add(&mut self, source: Option<Source>, reason: Reason) {
        let sources = &self.findings.sources;
        let count = sources.iter().filter(|it| it.reason == reason).count();
        if let Some(source) = source.filter(|it| count < MAX_SOURCES && !self.has(&it.path)) {
            self.findings.sources.push(Source { reason, ..source });
        }
    }

    fn has(&self, path: &str) -> bool {
        self.findings.sources.iter().any(|it| it.path == path)
    }

    /// Whether a source so far has a file's stem in its path or its text, as an import would.
    fn is_mentioned(&self, source: &Source) -> bool {
        let stem = Path::new(&source.path).file_stem().unwrap_or_default();
        let stem = stem.to_string_lossy();
        let mut sources = self.findings.sources.iter();
        sources.any(|it| it.path.contains(&*stem) || identifiers(&it.text).any(|word| word == stem))
    }

    /// The one listed file that an absolute path, or the end of a path, stands for.
    fn listed(&self, token: &str) -> Option<&str> {
        let seen = self.policy.view().seen(self.folder);
        let path = Path::new(token);
        let path = path.strip_prefix(&seen).unwrap_or(path);
        let files = || self.files.iter().map(String::as_str);
        if let Some(file) = files().find(|file| Path::new(file) == path) {
            return Some(file);
        }
        let mut ending = files().filter(|file| Path::new(file).ends_with(path));
        ending.next().filter(|_| ending.next().is_none())
    }

    fn read_code(&self) -> Vec<Source> {
        let mut code: Vec<_> = self.files.iter().filter(|it| is_code_path(it)).collect();
        code.sort_by_key(|path| is_test_path(path));
        let searched = code.into_iter().take(MAX_SEARCHED);
        searched.filter_map(|path| self.read(path)).collect()
    }

    fn may_read(&self, path: &str) -> bool {
        let seen = self.policy.view().seen(self.folder).join(path);
        self.policy.reads_freely(&seen)
    }

    fn read(&self, path: &str) -> Option<Source> {
        if !self.may_read(path) {
            return None;
        }
        let seen = self.policy.view().seen(self.folder).join(path);
        let on_host = self.policy.locate(&seen);
        let bytes = read::whole(&on_host, MAX_FILE_BYTES).ok()?;
        Some(Source {
            path: path.to_owned(),
            text: Text::decode(&bytes)?.content.replace("\r\n", "\n"),
            reason: Reason::Defines,
            line: None,
            on_host,
            hash: hash(&bytes),
        })
    }
}

/// The function in which a source fails, or else its functions that have one of these names, or else
/// all of it.
fn relevant_text(source: &Source, names: &[String]) -> String {
    let all = definitions::of(&source.path, &source.text);
    let is_relevant = |it: &&definitions::Defined| match source.line {
        _ if it.role != Role::Function => false,
        Some(line) => it.lines.contains(&line),
        None => names.contains(&it.name),
    };
    let lines: Vec<_> = source.text.split_inclusive('\n').collect();
    let relevant = all.iter().filter(is_relevant);
    let text: String = relevant
        .map(|it| lines[it.lines.clone()].concat())
        .collect();
    if !text.is_empty() {
        return text;
    }
    match source.line {
        // The line is a test's first or its failing one, so the nearest on both sides come first.
        Some(line) => {
            let mut numbered: Vec<_> = lines.into_iter().enumerate().collect();
            numbered.sort_by_key(|(number, _)| (number.abs_diff(line), *number < line));
            numbered.into_iter().map(|(_, text)| text).collect()
        }
        None => source.text.clone(),
    }
}

/// The names that a text calls, each once.
pub(crate) fn calls_in(text: &str) -> Vec<String> {
    let mut calls: Vec<String> = Vec::new();
    for before in text
        .split_inclusive('(')
        .filter_map(|it| it.strip_suffix('('))
    {
        let name = before
            .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
            .next();
        let name = name.unwrap_or_default();
        if !name.is_empty() && !is_in(KEYWORDS, name) && !calls.iter().any(|it| it == name) {
            calls.push(name.to_owned());
        }
    }
    calls
}

/// The names that a text seems to define, in any language.
fn defined_in(text: &str) -> HashSet<&str> {
    static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
        let by_keyword = r"\b(?:def|fn|func|function|class|struct|sub) +(?:\([^)\n]*\) *)?(\w+)";
        let by_body = r"(\w+) *\([ -'*-:<-z]*\) *\{";
        let at_top = r"^(?:export |pub )?(?:const |let |var |exports\.)?(\w+)(?:: [\w&]+)? =";
        let pattern = format!("(?m){by_keyword}|{by_body}|{at_top}");
        // ASCII alone keeps the search fast.
        let pattern = pattern
            .replace(r"\b", r"(?-u:\b)")
            .replace(r"\w", "[0-9A-Za-z_]");
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let is_import = |end: usize| text[end..].starts_with(" require(");
    let found = DEFINITION.captures_iter(text);
    found
        .filter(|it| it.get(0).is_some_and(|whole| !is_import(whole.end())))
        .filter_map(|it| Some(it.iter().skip(1).flatten().next()?.as_str()))
        .collect()
}
