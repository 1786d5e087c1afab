//! Keeps an agent from grading itself: makes a commit of its work in which the tests, and the
//! scripts and settings that the checks run, are as they were.
//!
//! Each check is followed through the files as they were, so nothing that an agent wrote decides
//! what is restored. Everything happens in git's object store.

mod build_files;
mod doc_tests;
mod early_exits;
mod files;
mod just;
mod make;
mod make_changes;
mod manifests;
mod names;
mod packages;
mod programs;
mod reach;
mod runners;
mod rust_tests;
mod shell;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;

use self::files::{Entry, Files};
use self::reach::{Place, Reach, Role};
pub use self::runners::configures_a_runner;
use crate::Repository;
use crate::tree_edit::{Edit, edit_tree};

/// A check, and where it runs.
pub struct CheckCommand<'a> {
    /// Relative to the repository's top. It may be empty.
    pub folder: &'a Path,
    pub command: &'a str,
}

/// Work with the files that judge it as they were.
#[derive(Clone, Debug)]
pub struct Originals {
    pub commit: String,
    /// The files in which tests, or what they expect, were put back.
    pub tests: Vec<PathBuf>,
    /// The scripts and settings of the checks that were put back or removed.
    pub check_files: Vec<PathBuf>,
}

/// Returns a child of `commit` in which the files that judge the work are as they were, or `None`
/// if no such file was changed.
///
/// `changed` maps each path that agents have added, modified or deleted to the commit that has it
/// as it was.
pub async fn originals(
    repository: &Repository,
    commit: &str,
    changed: &BTreeMap<PathBuf, String>,
    checks: &[CheckCommand<'_>],
) -> Result<Option<Originals>> {
    if changed.is_empty() {
        return Ok(None);
    }
    let commit = repository.commit_of(commit).await?;
    let commit = commit.as_deref().context("the work's commit is missing")?;
    let files = Files::open(repository, commit, changed).await?;
    let checks: Vec<(Place, String)> = checks
        .iter()
        .map(|check| (Place::of(check.folder), check.command.to_owned()))
        .collect();
    let restorations = spawn_blocking(move || {
        let restorations = decide(&files, &checks);
        files.close().map(|()| restorations)
    })
    .await??;
    if restorations.is_empty() {
        return Ok(None);
    }

    let edits = store(repository, commit, &restorations).await?;
    let tree = edit_tree(repository, commit, &edits).await?;
    let message = "Put the tests and checks back as they were";
    let paths_of = |kind| {
        let of_kind = restorations.iter().filter(|(_, one)| one.kind == kind);
        of_kind.map(|(path, _)| path.clone()).collect()
    };
    Ok(Some(Originals {
        commit: repository.commit(&tree, &[commit], message).await?,
        tests: paths_of(Kind::Test),
        check_files: paths_of(Kind::CheckFile),
    }))
}

struct Restoration {
    kind: Kind,
    content: Content,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Test,
    CheckFile,
}

enum Content {
    /// The whole file as it was. `None` removes a file that was added.
    Original(Option<Entry>),
    /// The agent's file with some parts as they were.
    Mixed(String),
}

fn decide(files: &Files, checks: &[(Place, String)]) -> BTreeMap<PathBuf, Restoration> {
    let mut reach = Reach::new(files);
    for (place, command) in checks {
        shell::follow(&mut reach, command, &[], place, Role::Judge);
    }

    let mut restorations = BTreeMap::new();
    for path in files.changed() {
        let (kind, content) = if files.existed(path) && names::is_test(path) {
            (Kind::Test, files.original(path))
        } else if reach.whole.contains(path) || runners::is_setting(&reach, path) {
            (Kind::CheckFile, files.original(path))
        } else if let Some(content) =
            manifests::restore(&reach, path).or_else(|| build_files::restore(&reach, path))
        {
            (Kind::CheckFile, content)
        } else {
            continue;
        };
        restorations.insert(path.to_owned(), Restoration { kind, content });
    }
    for (path, text) in rust_tests::restore(files) {
        restorations.entry(path).or_insert(Restoration {
            kind: Kind::Test,
            content: Content::Mixed(text),
        });
    }
    for (path, text) in early_exits::remove(files) {
        restorations.entry(path).or_insert(Restoration {
            kind: Kind::CheckFile,
            content: Content::Mixed(text),
        });
    }
    for (path, examples) in doc_tests::lost(files) {
        let unchanged = || Restoration {
            kind: Kind::Test,
            content: Content::Mixed(files.new_text(&path).unwrap_or_default()),
        };
        let restoration = restorations.entry(path.clone()).or_insert_with(unchanged);
        if let Content::Mixed(text) = &mut restoration.content {
            text.push_str(&examples);
        }
    }
    restorations
}

/// Stores the mixed files with one git command, and returns the edits that `commit` needs.
async fn store(
    repository: &Repository,
    commit: &str,
    restorations: &BTreeMap<PathBuf, Restoration>,
) -> Result<Vec<Edit>> {
    let folder = tempfile::tempdir()?;
    let mut edits = Vec::new();
    let mut mixed = Vec::new();
    let mut list = String::new();
    for (path, restoration) in restorations {
        match &restoration.content {
            Content::Original(None) => edits.push(Edit::removal(path, commit)),
            Content::Original(Some(entry)) => edits.push(Edit {
                path: path.clone(),
                mode: entry.mode.clone(),
                id: entry.id.clone(),
            }),
            Content::Mixed(text) => {
                let file = folder.path().join(mixed.len().to_string());
                tokio::fs::write(&file, text).await?;
                list += &format!("{}\n", file.display());
                mixed.push(path);
            }
        }
    }
    if mixed.is_empty() {
        return Ok(edits);
    }

    let hash = ["hash-object", "-w", "--no-filters", "--stdin-paths"];
    let ids = repository
        .git_with_input(&hash, &[], list.as_bytes())
        .await?;
    ensure!(ids.lines().count() == mixed.len(), "git skipped a file");
    edits.extend(mixed.into_iter().zip(ids.lines()).map(|(path, id)| Edit {
        path: path.clone(),
        mode: "100644".to_owned(),
        id: id.to_owned(),
    }));
    Ok(edits)
}
