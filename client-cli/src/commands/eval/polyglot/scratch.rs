//! A scratch copy of an exercise, with the settings that keep the reference solutions from it.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use tempfile::TempDir;

use super::exercise::{Exercise, Files};
use crate::commands::eval::attempt::SETTINGS_FILE;

/// How the names of the folders that hold a reference solution begin.
const REFERENCE_PREFIX: &str = "agentd-eval-reference-";
/// The solutions are on the web too, and an MCP server runs outside the sandbox.
const DENIED_TOOLS: [&str; 4] = ["WebFetch", "WebSearch", "Host(*)", "mcp__*"];
/// How much is read of a file that a contestant or its code has written.
const MAX_READ_BYTES: u64 = 8 << 20;

/// A folder that is deleted when this value is dropped.
pub(super) struct Scratch {
    _parent: TempDir,
    /// The folder's path, with no links in it.
    pub(super) folder: PathBuf,
    content: Content,
}

/// Whose code a scratch folder is to hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Reference,
    Contestant,
}

/// What the sandboxes of all scratch folders hide and show.
pub(super) struct Boundary {
    pub(super) hidden: Vec<PathBuf>,
    /// The folder with the downloaded `node_modules`.
    pub(super) packages: PathBuf,
}

impl Scratch {
    pub(super) fn new(name: &Path, content: Content) -> Result<Self> {
        let prefix = match content {
            Content::Reference => REFERENCE_PREFIX,
            Content::Contestant => "agentd-eval-",
        };
        let parent = tempfile::Builder::new().prefix(prefix).tempdir();
        let parent = parent.context("cannot make a scratch folder")?;
        let folder = parent.path().canonicalize()?.join(name);
        fs::create_dir(&folder)?;
        Ok(Self {
            _parent: parent,
            folder,
            content,
        })
    }

    /// A copy of what a contestant starts with.
    pub(super) fn of(exercise: &Exercise, content: Content) -> Result<Self> {
        let scratch = Self::new(&exercise.folder_name, content)?;
        scratch.write(&exercise.files)?;
        Ok(scratch)
    }

    pub(super) fn write(&self, files: &Files) -> Result<()> {
        for (name, content) in files {
            let path = self.folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
            fs::write(&path, content)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// Gives a project for npm the packages that were downloaded.
    pub(super) fn link_packages(&self, boundary: &Boundary) -> Result<()> {
        let packages = boundary.packages.join("node_modules");
        if self.folder.join("package.json").exists() && packages.exists() {
            std::os::unix::fs::symlink(packages, self.folder.join("node_modules"))?;
        }
        Ok(())
    }

    /// Writes the folder's settings: those of `--setup`, and what hides the solutions.
    pub(super) fn confine(&self, boundary: &Boundary, setup: &str) -> Result<()> {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let mut denied: Vec<String> = DENIED_TOOLS.map(str::to_owned).into();
        let hidden = boundary.hidden.iter();
        denied.extend(hidden.map(|path| format!("Read(/{})", as_pattern(path))));
        // Another evaluation may be trying a reference solution, or was killed while it did.
        if self.content == Content::Contestant {
            let temporary = as_pattern(&std::env::temp_dir().canonicalize()?);
            denied.push(format!("Read(/{temporary}/{REFERENCE_PREFIX}*)"));
        }

        let mut settings: toml::Table = setup.parse()?;
        extend(table(&mut settings, "permissions")?, "deny", denied)?;
        let sandbox = table(&mut settings, "sandbox")?;
        extend(sandbox, "hidden", boundary.hidden.iter().map(text))?;
        extend(sandbox, "readable", [text(&boundary.packages)])?;
        sandbox.insert("network".into(), false.into());
        self.write(&[(SETTINGS_FILE.into(), settings.to_string().into())].into())
    }

    /// The contestant's solution files, and the source files that it has created beside them. One
    /// that is gone, or is no regular file, is empty.
    pub(super) fn solution(&self, exercise: &Exercise) -> Files {
        let mut names = exercise.solution.clone();
        for file in &exercise.solution {
            let beside = self.folder.join(file).with_file_name("").read_dir();
            let beside = beside.into_iter().flatten().flatten();
            let beside = beside.map(|entry| file.with_file_name(entry.file_name()));
            names.extend(beside.filter(|path| exercise.takes_new_file(path)));
        }
        let with_content = |name: PathBuf| {
            let content = self.read(&name).unwrap_or_default();
            (name, content)
        };
        names.into_iter().map(with_content).collect()
    }

    /// Reads a regular file without following any link. This program is in no sandbox, so a link
    /// could make it fetch a reference solution for the contestant.
    pub(super) fn read(&self, name: &Path) -> Option<Vec<u8>> {
        let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let mut opened = OwnedFd::from(File::open(&self.folder).ok()?);
        for step in name {
            opened = openat(&opened, step, flags, Mode::empty()).ok()?;
        }
        let file = File::from(opened);
        if !file.metadata().ok()?.is_file() {
            return None;
        }
        let mut content = Vec::new();
        file.take(MAX_READ_BYTES).read_to_end(&mut content).ok()?;
        Some(content)
    }
}

/// A path as a rule's pattern that matches only that path.
fn as_pattern(path: &Path) -> String {
    let escape = |letter: char| match letter {
        '*' | '?' | '[' | ']' | '{' | '}' => format!("[{letter}]"),
        '\\' => r"\\".to_owned(),
        _ => letter.to_string(),
    };
    path.to_string_lossy().chars().map(escape).collect()
}

fn table<'a>(settings: &'a mut toml::Table, key: &str) -> Result<&'a mut toml::Table> {
    let value = settings.entry(key).or_insert(toml::Table::new().into());
    value
        .as_table_mut()
        .with_context(|| format!("{key} is not a table"))
}

fn extend(
    table: &mut toml::Table,
    key: &str,
    more: impl IntoIterator<Item = String>,
) -> Result<()> {
    let value = table.entry(key).or_insert(toml::Value::Array(Vec::new()));
    let list = value
        .as_array_mut()
        .with_context(|| format!("{key} is not a list"))?;
    list.extend(more.into_iter().map(toml::Value::from));
    Ok(())
}
