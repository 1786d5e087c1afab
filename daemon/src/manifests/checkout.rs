//! The files and programs that a proposal is made from. Everything here blocks.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use agentd_config::{parse, read_text};
use agentd_protocol::Env;
use anyhow::Context;
use serde_json::Value;

/// How many levels of folders are searched for tests.
const MAX_DEPTH: usize = 10;

/// A project's checkout, and the environment of the user's shell.
pub(crate) struct Checkout {
    pub(super) root: PathBuf,
    pub(super) home: PathBuf,
    pub(super) env: Env,
}

impl Checkout {
    pub(crate) fn new(root: &Path, home: &Path, env: Env) -> Self {
        Self {
            root: root.to_owned(),
            home: env.get("HOME").map_or(home, Path::new).to_owned(),
            env,
        }
    }

    pub(super) fn has(&self, path: impl AsRef<Path>) -> bool {
        self.root.join(path).exists()
    }

    /// A file's text, which is empty if the file cannot be read.
    pub(super) fn text(&self, path: impl AsRef<Path>) -> String {
        read_text(self.root.join(path)).unwrap_or_default()
    }

    /// The content of a JSON or TOML file, if the file exists.
    pub(super) fn manifest(&self, path: impl AsRef<Path>) -> anyhow::Result<Option<Value>> {
        let file = self.root.join(path);
        if !file.is_file() {
            return Ok(None);
        }
        let text = read_text(&file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Some(Value::Object(parse(&file, &text)?)))
    }

    /// Whether the user's shell finds this program.
    pub(super) fn has_program(&self, name: &str) -> bool {
        let path = self.env.get("PATH").map_or("", String::as_str);
        std::env::split_paths(path).any(|folder| self.is_program(folder.join(name)))
    }

    pub(super) fn is_program(&self, path: impl AsRef<Path>) -> bool {
        let metadata = self.root.join(path).metadata();
        metadata.is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    }

    /// The project's own files whose names pass a test, as paths from the root.
    pub(super) fn files(&self, is_wanted: fn(&str) -> bool) -> impl Iterator<Item = PathBuf> {
        let is_installed = |entry: &ignore::DirEntry| {
            entry.file_name() == "node_modules" || entry.path().join("pyvenv.cfg").exists()
        };
        ignore::WalkBuilder::new(&self.root)
            .max_depth(Some(MAX_DEPTH))
            .require_git(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(move |entry| !is_installed(entry))
            .build()
            .flatten()
            .filter(move |entry| entry.file_name().to_str().is_some_and(is_wanted))
            .filter_map(|entry| Some(entry.path().strip_prefix(&self.root).ok()?.to_owned()))
    }
}
