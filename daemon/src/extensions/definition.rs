//! Finds and reads the Markdown files that define agents, skills and commands, and reports what is
//! wrong in them. The parser itself is [`agentd_config::markdown`].

use std::ops::Deref;
use std::path::{Path, PathBuf};

use agentd_config::hooks::Hook;
use agentd_config::markdown::{self, Document, Visits, is_markdown, is_same_key};
use agentd_config::{Project, Stamps, read_text};
use agentd_protocol::config::{Problem, Severity};

/// How alike an unknown key and a valid one must be, from 0 to 1, for it to count as a typo.
const MIN_SIMILARITY: f64 = 0.8;
/// How many unknown keys of one file are reported. Each is looked up in the whole file.
const MAX_UNKNOWN_KEYS: usize = 50;

/// A parsed file, which collects problems while an agent or a skill is built from it.
pub(super) struct Definition<'a> {
    document: Document,
    file: &'a Path,
    source: &'a str,
    problems: Vec<Problem>,
}

impl Definition<'_> {
    /// Reads a file and returns what `build` makes of it, unless the file has an error. All
    /// problems go to `problems`, among them the keys that are not in `valid_keys`.
    pub(super) fn read<T>(
        file: &Path,
        valid_keys: &[&str],
        problems: &mut Vec<Problem>,
        build: impl FnOnce(&mut Definition) -> T,
    ) -> Option<T> {
        match read_source(file) {
            Ok(source) => Self::parse(file, &source, valid_keys, problems, build),
            Err(message) => {
                problems.push(Problem::new(Severity::Error, file, message));
                None
            }
        }
    }

    /// Does the same as [`Self::read`], for a text that is already in memory.
    pub(super) fn parse<T>(
        file: &Path,
        source: &str,
        valid_keys: &[&str],
        problems: &mut Vec<Problem>,
        build: impl FnOnce(&mut Definition) -> T,
    ) -> Option<T> {
        let document = match Document::parse(source) {
            Ok(document) => document,
            Err(error) => {
                problems.push(Problem::new(Severity::Error, file, error.message).line(error.line));
                return None;
            }
        };
        let mut definition = Definition {
            document,
            file,
            source,
            problems: Vec::new(),
        };
        definition.check_encoding();
        definition.check_keys(valid_keys);
        let built = build(&mut definition);

        let is_error = |problem: &Problem| problem.severity == Severity::Error;
        let has_error = definition.problems.iter().any(is_error);
        problems.append(&mut definition.problems);
        (!has_error).then_some(built)
    }

    /// Reports a problem at the line of a key.
    pub(super) fn report(&mut self, severity: Severity, key: &str, message: &str) {
        self.report_at(key, Problem::new(severity, self.file, message));
    }

    /// Reports that a key asks for something that agentd does not do.
    pub(super) fn report_unsupported(&mut self, severity: Severity, key: &str, message: &str) {
        let problem = Problem::new(severity, self.file, message);
        self.report_at(key, problem.unsupported(true));
    }

    fn report_at(&mut self, key: &str, problem: Problem) {
        let line = self.find_line(|line| {
            let written_key = line.split(':').next().unwrap_or_default();
            !key.is_empty() && is_same_key(written_key, key)
        });
        self.problems.push(match line {
            Some(line) => problem.line(line).key(key.to_owned()),
            None => problem.line(1),
        });
    }

    /// Reports a problem with the whole file.
    pub(super) fn report_file(&mut self, severity: Severity, message: &str) {
        self.problems
            .push(Problem::new(severity, self.file, message).line(1));
    }

    /// Returns a field that is true or false. Any other value is an error, because a guess could
    /// lift a restriction.
    pub(super) fn flag(&mut self, key: &str) -> Option<bool> {
        match self.text(key)?.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => {
                self.report(Severity::Error, key, "give true or false");
                None
            }
        }
    }

    /// Returns a field as `parse` reads it. A value that `parse` refuses is an error.
    pub(super) fn parsed<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        match parse(&self.text(key)?) {
            Ok(value) => Some(value),
            Err(message) => {
                self.report(Severity::Error, key, &message);
                None
            }
        }
    }

    /// Returns the hooks in the front matter, and reports what is wrong with them.
    pub(super) fn checked_hooks(&mut self) -> Vec<Hook> {
        let (hooks, faults) = self.document.hooks(self.file, None);
        for fault in faults {
            self.report_at("hooks", fault);
        }
        hooks
    }

    fn check_encoding(&mut self) {
        if let Some(line) = self.find_line(|line| line.contains(char::REPLACEMENT_CHARACTER)) {
            let message = "some characters are lost, because it is not UTF-8: save it as UTF-8";
            self.problems
                .push(Problem::new(Severity::Warning, self.file, message).line(line));
        }
    }

    /// Other programs add keys with each release, so only a likely typo is worth a warning.
    fn check_keys(&mut self, valid_keys: &[&str]) {
        let unknown_keys: Vec<String> = self
            .keys()
            .filter(|key| !valid_keys.iter().any(|valid| is_same_key(valid, key)))
            .take(MAX_UNKNOWN_KEYS)
            .cloned()
            .collect();
        for key in unknown_keys {
            if let Some(meant) = agentd_text::closest(&key, valid_keys, MIN_SIMILARITY) {
                let message = format!("unknown key, ignored; did you mean `{meant}`?");
                self.report(Severity::Warning, &key, &message);
            } else {
                self.report_unsupported(Severity::Note, &key, "agentd does not use it");
            }
        }
    }

    /// Returns the number, counted from 1, of the first line that matches.
    fn find_line(&self, matches: impl FnMut(&str) -> bool) -> Option<u32> {
        let index = self.source.lines().position(matches)?;
        Some(index as u32 + 1)
    }
}

impl Deref for Definition<'_> {
    type Target = Document;

    fn deref(&self) -> &Document {
        &self.document
    }
}

/// Returns a folder's entries in order, without the hidden files that editors and archivers leave.
pub(super) fn visible_entries(folder: &Path, stamps: &mut Stamps) -> Vec<PathBuf> {
    let is_hidden = |path: &Path| {
        let name = path.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(b".")
    };
    let mut paths = stamps.list(folder);
    paths.retain(|path| !is_hidden(path));
    paths
}

/// Returns `path` if it is a file. For a folder, it returns the Markdown files in it and in its
/// subfolders, level by level and without the READMEs.
pub(super) fn markdown_files(path: &Path, stamps: &mut Stamps) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    let mut files = Vec::new();
    let mut level = vec![path.to_owned()];
    let mut visits = Visits::default();
    for _ in 0..markdown::MAX_DEPTH {
        level.retain(|folder| visits.enter(folder));
        let mut next_level = Vec::new();
        for entry in level
            .iter()
            .flat_map(|folder| visible_entries(folder, stamps))
        {
            if entry.is_dir() {
                next_level.push(entry);
            } else if is_markdown(&entry) && !entry.ends_with("README.md") {
                files.push(entry);
            }
        }
        level = next_level;
    }
    files
}

/// Whether a project's agent or command may be the file with the canonical path `real`. Outside the
/// project, the file must lie under a folder with this name, so that a link cannot send the user's
/// other files to the model.
pub(super) fn may_link_to(real: &Path, project: &Project, folder_name: &str) -> bool {
    let mut folders = real.ancestors();
    is_markdown(real)
        && (project.contains(real)
            || folders.any(|it| it.ends_with(folder_name) && !project.root.starts_with(it)))
}

fn read_source(file: &Path) -> Result<String, String> {
    if markdown::is_too_large(file) {
        return Err(format!("it is larger than {} KiB", markdown::MAX_FILE_KIB));
    }
    let source = read_text(file).map_err(|error| format!("cannot be read: {error}"))?;
    // UTF-16 without a byte order mark is decoded with a NUL beside each letter.
    if source.contains('\0') {
        return Err("it is not UTF-8: save it as UTF-8".to_owned());
    }
    Ok(source)
}
