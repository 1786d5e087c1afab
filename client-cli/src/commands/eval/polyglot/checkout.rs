//! The user's checkout of the benchmark, which is only ever read: its exercises, and the places
//! that hold its reference solutions.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::language::{LANGUAGES, Language};
use crate::exit::usage;

/// Where a language's folder has its exercises.
const PRACTICE: &str = "exercises/practice";

/// A folder with `LANGUAGE/exercises/practice/NAME` folders in it.
pub(in crate::commands::eval) struct Checkout {
    root: PathBuf,
    exercises: Vec<Listed>,
}

/// An exercise whose files have not been read.
pub(in crate::commands::eval) struct Listed {
    /// `LANGUAGE/NAME`.
    pub(in crate::commands::eval) name: String,
    pub(super) language: &'static Language,
    pub(super) folder: PathBuf,
}

impl Checkout {
    pub(in crate::commands::eval) fn open(folder: &Path) -> Result<Self> {
        let unreadable =
            |path: &Path, error| usage(format!("cannot read {}: {error}", path.display()));
        let root = folder.canonicalize().map_err(|it| unreadable(folder, it))?;

        let mut exercises = Vec::new();
        for language in &LANGUAGES {
            let practice = root.join(language.name).join(PRACTICE);
            if !practice.is_dir() {
                continue;
            }
            for entry in practice
                .read_dir()
                .map_err(|it| unreadable(&practice, it))?
            {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                if entry.path().is_dir() && !name.starts_with('.') {
                    exercises.push(Listed {
                        name: format!("{}/{name}", language.name),
                        language,
                        folder: entry.path(),
                    });
                }
            }
        }
        if exercises.is_empty() {
            return Err(usage(format!(
                "{} has no folder such as python/{PRACTICE}/NAME: name the top of a checkout of \
                 Aider's polyglot-benchmark",
                root.display()
            )));
        }
        exercises.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(Self { root, exercises })
    }

    /// Returns the exercises with these names or of these languages, or all if no name is given.
    pub(in crate::commands::eval) fn select(&self, names: &[String]) -> Result<Vec<&Listed>> {
        let matches = |it: &Listed, name: &str| it.name == name || it.language.name == name;
        for name in names {
            if !self.exercises.iter().any(|it| matches(it, name)) {
                return Err(usage(format!(
                    "{name:?} is no language or LANGUAGE/NAME of this suite: --list names them"
                )));
            }
        }
        let is_selected =
            |it: &&Listed| names.is_empty() || names.iter().any(|name| matches(it, name));
        Ok(self.exercises.iter().filter(is_selected).collect())
    }

    /// The real paths of the folders that hold reference solutions: the checkout, those that its
    /// links lead to, and all that git keeps of them.
    pub(super) fn places_with_solutions(&self) -> Vec<PathBuf> {
        let mut checkouts = BTreeSet::from([self.root.clone()]);
        for exercise in &self.exercises {
            let linked = exercise.folder.join(".meta").canonicalize().ok();
            checkouts.extend(linked.as_deref().map(checkout_of_meta));
        }

        let related = checkouts.iter().flat_map(|checkout| git_places(checkout));
        let all = related.chain(checkouts.iter().cloned());
        let real: BTreeSet<PathBuf> = all.filter_map(|path| path.canonicalize().ok()).collect();
        let is_inside_another = |path: &Path| path.ancestors().skip(1).any(|it| real.contains(it));
        real.iter()
            .filter(|path| !is_inside_another(path))
            .cloned()
            .collect()
    }
}

/// The checkout that an exercise's `.meta` folder lies in, or that folder if it lies in none.
fn checkout_of_meta(meta: &Path) -> PathBuf {
    match meta.ancestors().collect::<Vec<_>>()[..] {
        [_, _, practice, _, _, checkout, ..] if practice.ends_with(PRACTICE) => checkout.to_owned(),
        _ => meta.to_owned(),
    }
}

/// Where git has a checkout's files too: its repository, its other worktrees, and the local
/// repositories that it was cloned from or borrows objects from. Some of these paths may not exist.
fn git_places(checkout: &Path) -> Vec<PathBuf> {
    let mut places: Vec<PathBuf> = checkout.ancestors().map(|it| it.join(".git")).collect();
    let common = git(checkout, &["rev-parse", "--git-common-dir"]);
    places.extend(common.lines().map(|folder| checkout.join(folder)));

    // The checkout may be a part of a larger repository, whose other parts hold no solutions.
    let prefix = git(checkout, &["rev-parse", "--show-prefix"]);
    let prefix = Path::new(prefix.trim_end_matches('\n'));
    let worktrees = git(checkout, &["worktree", "list", "--porcelain"]);
    let worktrees = worktrees
        .lines()
        .filter_map(|it| it.strip_prefix("worktree "));
    places.extend(worktrees.map(|worktree| Path::new(worktree).join(prefix)));

    let remotes = git(checkout, &["config", "--get-regexp", r"^remote\..*\.url$"]);
    let remotes = remotes.lines().filter_map(|it| it.split_once(' '));
    let remotes = remotes.map(|(_, url)| checkout.join(url.trim_start_matches("file://")));
    let counts = git(checkout, &["count-objects", "--verbose"]);
    let borrowed = counts
        .lines()
        .filter_map(|it| it.strip_prefix("alternate: "));
    let borrowed = borrowed.filter_map(|objects| Some(Path::new(objects).parent()?.to_owned()));
    for repository in remotes.chain(borrowed) {
        if repository.ends_with(".git") {
            places.extend(repository.parent().map(|work| work.join(prefix)));
        }
        places.push(repository);
    }
    places
}

/// What a command of git that only reads prints. Outside a repository that is nothing.
fn git(folder: &Path, arguments: &[&str]) -> String {
    let output = Command::new("git")
        .args(["-c", "safe.directory=*", "-c", "core.quotePath=false"])
        .args(arguments)
        .current_dir(folder)
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .output();
    let stdout = output.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&stdout).into_owned()
}
