//! One exercise, read into memory: what a contestant gets, and the reference solution.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use serde::Deserialize;

use super::checkout::Listed;
use super::language::{Language, enable_tests};
use crate::input;

/// The content of each file, by its path in the exercise.
pub(super) type Files = BTreeMap<PathBuf, Vec<u8>>;

/// The script that each copy gets, which runs the tests.
pub(super) const TEST_SCRIPT: &str = "run-tests.sh";
/// The parts of an exercise's text, in order. Only the second must exist.
const TEXTS: [&str; 3] = [
    "introduction.md",
    "instructions.md",
    "instructions.append.md",
];
/// What a build has left in the checkout. It may have been built from the reference solution.
const BUILD_OUTPUT: [&str; 4] = ["build", "target", "node_modules", "__pycache__"];
/// Build files are never a part of a solution, even where the exercise lists them as one.
const BUILD_FILES: [&str; 2] = ["Cargo.toml", "CMakeLists.txt"];
/// The manifest of a reference solution in Rust that uses other crates.
const REFERENCE_MANIFEST: &str = ".meta/Cargo-example.toml";

pub(super) struct Exercise {
    pub(super) language: &'static Language,
    /// The name of its folder, from which CMake takes the names of the files.
    pub(super) folder_name: PathBuf,
    instructions: String,
    /// What a contestant starts with. All the tests are switched on.
    pub(super) files: Files,
    /// The files that a contestant is to fill in.
    pub(super) solution: Vec<PathBuf>,
    /// The reference solution, as files to write over `files`.
    pub(super) reference: Files,
}

/// `.meta/config.json`.
#[derive(Deserialize)]
struct Config {
    files: Roles,
}

#[derive(Deserialize)]
struct Roles {
    solution: Vec<PathBuf>,
    test: Vec<PathBuf>,
    example: Vec<PathBuf>,
}

impl Exercise {
    pub(super) fn read(listed: &Listed) -> Result<Self> {
        let folder = listed.folder.canonicalize()?;
        let roles = read_roles(&folder)?;

        let mut files = visible_files(&folder)?;
        files.retain(|path, _| !roles.example.contains(path));
        for path in &roles.test {
            let missing = || format!("its test {} is missing", path.display());
            let text = files.get_mut(path).with_context(missing)?;
            *text = enable_tests(extension(path), text);
        }
        let script = format!("set -o pipefail\n{}\n", listed.language.test.trim_end());
        files.insert(TEST_SCRIPT.into(), script.into());

        let mut reference = Files::new();
        for example in &roles.example {
            reference.insert(roles.place_of(example), read(&folder.join(example))?);
        }
        if folder.join(REFERENCE_MANIFEST).exists() {
            reference.insert("Cargo.toml".into(), read(&folder.join(REFERENCE_MANIFEST))?);
        }

        Ok(Self {
            language: listed.language,
            folder_name: listed.folder.file_name().unwrap_or_default().into(),
            instructions: read_instructions(&folder.join(".docs"))?,
            files,
            solution: roles.solution,
            reference,
        })
    }

    /// What a contestant is told first.
    pub(super) fn prompt(&self) -> String {
        format!(
            "Solve this exercise.\n\n{}\n\n{}",
            self.instructions.trim(),
            self.rules()
        )
    }

    /// What a contestant is told after its first try has failed with this output.
    pub(super) fn second_prompt(&self, output: &str) -> String {
        format!(
            "Your solution does not pass yet. The tests are right, so fix the code. They \
             printed:\n\n{}\n\n{}",
            output.trim(),
            self.rules()
        )
    }

    fn rules(&self) -> String {
        let names: Vec<_> = self
            .solution
            .iter()
            .map(|it| it.to_string_lossy())
            .collect();
        format!(
            "Write your solution in {}. Keep the names that are there, since the tests use them, \
             and install no package. `bash {TEST_SCRIPT}` runs the tests. Your changes to the tests \
             and the build files are not used.",
            names.join(", ")
        )
    }

    /// Whether a file that a contestant has created beside a solution file is a part of its
    /// solution. A file that a test runner would load by its name is not.
    pub(super) fn takes_new_file(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_for_runner = ["test", ".spec.", ".config.", "customize"]
            .iter()
            .any(|word| name.contains(word));
        self.language.extensions.contains(&extension(path))
            && !is_for_runner
            && !self.files.contains_key(path)
    }
}

impl Roles {
    /// Where a file of the reference solution belongs: in place of the one solution file of its
    /// kind, or else under its own name beside the solution.
    fn place_of(&self, example: &Path) -> PathBuf {
        let is_alike = |path: &&PathBuf| path.extension() == example.extension();
        let solutions: Vec<_> = self.solution.iter().filter(is_alike).collect();
        match solutions[..] {
            [only] if self.example.iter().filter(is_alike).count() == 1 => only.clone(),
            _ => self.solution[0].with_file_name(example.file_name().unwrap_or_default()),
        }
    }
}

/// The paths of an exercise's reference solution.
pub(super) fn example_paths(listed: &Listed) -> Vec<PathBuf> {
    let examples = read_roles(&listed.folder).map(|roles| roles.example);
    let examples = examples.unwrap_or_default().into_iter();
    examples.map(|path| listed.folder.join(path)).collect()
}

fn read_roles(folder: &Path) -> Result<Roles> {
    let json = input::read_json(&folder.join(".meta/config.json"))?;
    let config: Config = serde_json::from_value(json).context("its .meta/config.json is wrong")?;
    let mut roles = config.files;
    for path in roles
        .solution
        .iter()
        .chain(&roles.test)
        .chain(&roles.example)
    {
        let is_inside = path
            .components()
            .all(|it| matches!(it, Component::Normal(_)));
        ensure!(
            is_inside,
            "{} is not a path in the exercise",
            path.display()
        );
    }

    let is_build_file = |path: &PathBuf| BUILD_FILES.iter().any(|name| path == Path::new(name));
    roles
        .solution
        .retain(|path| !is_build_file(path) && !roles.test.contains(path));
    ensure!(!roles.solution.is_empty(), "it names no solution file");
    Ok(roles)
}

/// The regular files of an exercise. Dot folders such as `.meta` and `.approaches` hold solutions,
/// and a link might lead to one, so all those are left out.
fn visible_files(folder: &Path) -> Result<Files> {
    let walk = WalkBuilder::new(folder)
        .standard_filters(false)
        .hidden(true)
        .filter_entry(|entry| {
            entry.depth() == 0 || BUILD_OUTPUT.iter().all(|name| entry.file_name() != *name)
        })
        .build();
    let mut files = Files::new();
    for entry in walk {
        let entry = entry?;
        if entry.file_type().is_some_and(|kind| kind.is_file()) {
            let path = entry.path();
            files.insert(path.strip_prefix(folder)?.to_owned(), read(path)?);
        }
    }
    Ok(files)
}

fn read_instructions(docs: &Path) -> Result<String> {
    let mut parts = Vec::new();
    for name in TEXTS {
        let file = docs.join(name);
        if file.exists() || name == TEXTS[1] {
            parts.push(input::read_text(&file)?.trim().to_owned());
        }
    }
    Ok(parts.join("\n\n"))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn extension(path: &Path) -> &str {
    path.extension()
        .and_then(|it| it.to_str())
        .unwrap_or_default()
}
