//! Earlier prompts. All of the user's terminals share them, in a file with one JSON string a line.
//!
//! The history is only a convenience, so errors in reading or writing the file are ignored.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

/// How many prompts are kept when the file is trimmed, which happens at twice as many.
const KEPT_PROMPTS: usize = 1000;
/// A longer prompt is remembered only until the client exits.
const MAX_SAVED_BYTES: usize = 16 << 10;

/// Matches a prompt that seems to hold a key or a password. A wrong guess only keeps it from the file.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        # The keys of well-known services
          \b(gh[opsru]|github_pat|glpat|gsk|hf|npm|pypi|[rs]k|whsec|xai|xapp|xox[abp]|GOCSPX)
          [-_][\w-]*[A-Za-z0-9]{16}
        | \b(AIza[\w-]{35}|A[KS]IA[0-9A-Z]{16}|eyJ[\w-]{10,}\.[\w-]{10})
        | PRIVATE\ KEY-----
        # A password in a URL
        | ://[^\s/:@]*:[^\s/@]+@
        # A labelled value with a digit
        | (?i:(key|passw(or)?d|secret|sig|signature|token)['\x22]?\s*[:=]|bearer\ )\s*['\x22]?
          [\w+/!@.-]*(\d[\w+/!@.-]{7}|[\w+/!@.-]{7}\d)
    ";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The earlier prompts, and how far back among them the user has gone.
pub(super) struct History {
    file: PathBuf,
    /// The oldest first.
    prompts: Vec<String>,
    /// How many prompts back the user has gone. At 0 the editor holds the user's own draft.
    depth: usize,
    /// What the editor held before the user went back.
    draft: String,
}

impl History {
    pub(super) fn load(file: PathBuf) -> Self {
        let bytes = std::fs::read(&file).unwrap_or_default();
        let prompts = bytes
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect();
        let mut history = Self {
            file,
            prompts,
            depth: 0,
            draft: String::new(),
        };
        if history.prompts.len() > 2 * KEPT_PROMPTS {
            let _ = history.trim();
        }
        history
    }

    pub(super) fn newest_first(&self) -> impl Iterator<Item = &String> {
        self.prompts.iter().rev()
    }

    /// Remembers a prompt. One with a secret is not saved in the file, and neither, as in a shell, is
    /// one that starts with a space.
    pub(super) fn add(&mut self, text: &str) {
        self.depth = 0;
        let is_repeat = self.prompts.last().is_some_and(|last| last == text);
        if text.trim().is_empty() || is_repeat {
            return;
        }
        self.prompts.push(text.to_owned());
        let is_private = || text.starts_with(' ') || SECRET.is_match(text.as_bytes());
        if text.len() <= MAX_SAVED_BYTES && !is_private() {
            let _ = self.append_to_file(&[text.to_owned()]);
        }
    }

    /// Goes one prompt back, if there is one. `current` is the editor's text.
    pub(super) fn earlier(&mut self, current: String) -> Option<String> {
        let prompt = self.newest_first().nth(self.depth)?.clone();
        if self.depth == 0 {
            self.draft = current;
        }
        self.depth += 1;
        Some(prompt)
    }

    /// Goes one prompt forward, and from the newest to the user's draft.
    pub(super) fn later(&mut self) -> Option<String> {
        self.depth = self.depth.checked_sub(1)?;
        let prompt = self.prompts.get(self.prompts.len() - self.depth);
        Some(prompt.unwrap_or(&self.draft).clone())
    }

    /// Drops the oldest prompts, and writes the file anew.
    fn trim(&mut self) -> io::Result<()> {
        self.prompts.drain(..self.prompts.len() - KEPT_PROMPTS);
        std::fs::remove_file(&self.file)?;
        self.append_to_file(&self.prompts)
    }

    /// Prompts may hold secrets, so only the user can read the file.
    fn append_to_file(&self, prompts: &[String]) -> io::Result<()> {
        if let Some(folder) = self.file.parent() {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
        }
        let lines: String = prompts
            .iter()
            .map(|prompt| Value::from(prompt.as_str()).to_string() + "\n")
            .collect();
        let mut file = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(&self.file)?;
        file.write_all(lines.as_bytes())
    }
}
