//! Finds the files and folders that git's settings name, without the time that starting git takes.
//!
//! Every conditional include counts, so this may find more than git would use.

use std::path::{Path, PathBuf};

use agentd_protocol::Env;

/// The most settings files that are followed through includes.
const MAX_FILES: usize = 64;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// One of git's settings files. If it does not exist, it has no entries.
pub(crate) struct File {
    pub(crate) path: PathBuf,
    /// Each key as `section.name` in lower case, without its subsection, and the key's value.
    entries: Vec<(String, String)>,
}

impl File {
    pub(crate) fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        let entries = self.entries.iter();
        entries.filter_map(move |(name, value)| (name == key).then_some(value.as_str()))
    }

    /// The files that this one includes, each as it is written and as a whole path.
    pub(crate) fn includes(&self, home: &Path) -> Vec<(&str, PathBuf)> {
        let folder = self.path.parent().unwrap_or(home);
        let values = self.values("include.path");
        let values = values.chain(self.values("includeif.path"));
        values
            .map(|value| (value, path_in(value, folder, home)))
            .collect()
    }
}

/// The user's own settings files, in the order in which git reads them.
pub(crate) fn global_files(home: &Path, env: &Env) -> Vec<PathBuf> {
    if let Some(file) = env.get("GIT_CONFIG_GLOBAL") {
        return vec![file.into()];
    }
    let folder = env.get("XDG_CONFIG_HOME").filter(|it| !it.is_empty());
    let folder = folder.map_or_else(|| home.join(".config"), PathBuf::from);
    vec![folder.join("git/config"), home.join(".gitconfig")]
}

/// Reads these files and all that they include. This blocks.
pub(crate) fn read(mut pending: Vec<PathBuf>, home: &Path) -> Vec<File> {
    let mut files: Vec<File> = Vec::new();
    while let Some(path) = pending.pop()
        && files.len() < MAX_FILES
    {
        if files.iter().any(|file| file.path == path) {
            continue;
        }
        let text = agentd_config::read_text_within(&path, MAX_FILE_BYTES).unwrap_or_default();
        let file = File {
            path,
            entries: entries(&text),
        };
        pending.extend(file.includes(home).into_iter().map(|(_, path)| path));
        files.push(file);
    }
    files
}

/// The path that a setting's value means, if a relative one starts in `folder`.
pub(crate) fn path_in(value: &str, folder: &Path, home: &Path) -> PathBuf {
    match value.strip_prefix("~/") {
        Some(rest) => home.join(rest),
        None => folder.join(value),
    }
}

fn entries(text: &str) -> Vec<(String, String)> {
    let mut entries = Vec::new();
    let mut section = String::new();
    for mut line in text.lines().map(str::trim) {
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            let name = header.split([' ', '\t', '.']).next().unwrap_or_default();
            section = name.to_lowercase();
            line = rest;
        }
        if let Some((name, value)) = line.split_once('=') {
            let key = format!("{section}.{}", name.trim().to_lowercase());
            entries.push((key, unquoted(value)));
        }
    }
    entries
}

/// A value without its quotes, and without the comment after it.
fn unquoted(written: &str) -> String {
    let mut value = String::new();
    let mut is_quoted = false;
    let mut characters = written.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' => value.extend(characters.next()),
            '#' | ';' if !is_quoted => break,
            _ => value.push(character),
        }
    }
    value.trim().to_owned()
}
