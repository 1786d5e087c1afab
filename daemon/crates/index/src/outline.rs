//! Outlines a file, with its symbols and its neighbours in the dependency graph, or maps a folder.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use agentd_core::ApiError;
use agentd_protocol::index::{FileOutline, Outline};

use crate::file::File;
use crate::graph::{self, Links};
use crate::view::View;
use crate::{Asker, Index, symbols};

/// The most files that an outline lists under "uses", and under "used by".
const MAX_NEIGHBOURS: usize = 12;
/// The most names that a map shows for one file.
const MAX_NAMES_PER_FILE: usize = 6;
/// In a larger folder, only this many of the longest files compete for a line of the map.
const MAX_CANDIDATES: usize = 2000;

impl Index {
    /// Outlines the file or the folder at `path`. A folder's map takes at most `max_bytes`.
    pub async fn outline(
        &self,
        asker: &Asker,
        path: PathBuf,
        max_bytes: usize,
    ) -> Result<Outline, ApiError> {
        let metadata = tokio::fs::metadata(asker.locate(&path)).await;
        let is_folder = metadata.is_ok_and(|metadata| metadata.is_dir());

        self.answer(asker, move |view| {
            let outline = match view.files_at(&path)? {
                [file] if !is_folder => {
                    outline_file(view, file).map(|file| Outline::new().file(file))
                }
                files => {
                    let map = map_folder(view, files, max_bytes);
                    (!map.is_empty()).then(|| Outline::new().map(map))
                }
            };
            outline.ok_or_else(|| {
                ApiError::not_found(format!(
                    "{} is not in the index: it is empty, ignored, denied, binary, generated, too \
                     large or in a hidden folder",
                    path.display()
                ))
            })
        })
        .await
    }
}

/// Outlines one file. Returns `None` if the asker may not read the file, or if it has changed.
fn outline_file(view: &View, file: &File) -> Option<FileOutline> {
    view.permitted_text(file)?;
    let symbols = symbols::with_signatures(view, file, file.content.definitions.iter());

    let links = Links::new(&[(file, 1.0)], &view.files);
    let uses = strongest_links(view, |other| {
        if other.is_source() {
            links.used_by_centres(other).total
        } else {
            0.0
        }
    });
    let used_by = strongest_links(view, |other| links.uses_centres(other).total);

    let path = view.display_path(&file.path);
    let hash = format!("{:032x}", u128::from_be_bytes(file.digest));
    let language = file.language.map(|language| language.name().to_owned());
    Some(FileOutline::new(path, file.size, hash, symbols, uses, used_by).language(language))
}

/// Returns the paths of the readable files with the highest positive `strength`.
fn strongest_links(view: &View, strength: impl Fn(&File) -> f32) -> Vec<PathBuf> {
    let mut linked: Vec<_> = view
        .files
        .iter()
        .map(|file| (strength(file), file))
        .filter(|(strength, _)| *strength > 0.0)
        .collect();
    linked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    linked
        .into_iter()
        .filter(|(_, file)| view.may_read(file))
        .take(MAX_NEIGHBOURS)
        .map(|(_, file)| view.display_path(&file.path))
        .collect()
}

/// Maps a folder's `files` in at most `max_bytes`. A third of the space is for the largest
/// subfolders, and the rest is for the most central files with the names that they define.
pub(crate) fn map_folder(view: &View, files: &[Arc<File>], max_bytes: usize) -> String {
    let folder_lines = largest_folders(files)
        .into_iter()
        .filter(|(_, files)| files.iter().any(|file| view.may_read(file)))
        .map(|(folder, files)| folder_line(view, folder, files.len()));
    let mut lines = take_fitting(folder_lines, max_bytes / 3);

    let used_bytes: usize = lines.iter().map(|line| line.len() + 1).sum();
    let file_lines = central_files(files, &view.files)
        .into_iter()
        .filter(|file| view.permitted_text(file).is_some())
        .map(|file| file_line(view, file));
    lines.extend(take_fitting(file_lines, max_bytes - used_bytes));

    lines.sort();
    lines.join("\n")
}

/// Groups files by folder, down to two levels below the folder that they share. The groups with the
/// most source files come first.
fn largest_folders(files: &[Arc<File>]) -> Vec<(&str, Vec<&File>)> {
    let depth = common_depth(files) + 2;
    let mut groups: BTreeMap<&str, Vec<&File>> = BTreeMap::new();
    for file in files {
        let folder = file.folder();
        let group = match folder.match_indices('/').nth(depth - 1) {
            Some((end, _)) => &folder[..end],
            None => folder,
        };
        groups.entry(group).or_default().push(file);
    }

    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_cached_key(|(_, files)| {
        let sources = files.iter().filter(|file| file.is_source()).count();
        Reverse(sources * 10 + files.len())
    });
    groups
}

/// Counts the leading folders that all `files` share. The files are sorted by path, so comparing
/// the first with the last is enough.
fn common_depth(files: &[Arc<File>]) -> usize {
    let (Some(first), Some(last)) = (files.first(), files.last()) else {
        return 0;
    };
    std::iter::zip(first.folder().split('/'), last.folder().split('/'))
        .take_while(|(a, b)| a == b && !a.is_empty())
        .count()
}

/// Orders `files` by importance: source files first, and then by how many of the `project`'s files
/// depend on them and by how much logic they hold.
fn central_files<'a>(files: &'a [Arc<File>], project: &[Arc<File>]) -> Vec<&'a File> {
    let mut candidates: Vec<&File> = files.iter().map(Arc::as_ref).collect();
    candidates.sort_by_key(|file| (!file.is_source(), Reverse(file.content.code_words)));
    candidates.truncate(MAX_CANDIDATES);

    let users = graph::count_users(&candidates, project);
    let mut weighted = Vec::new();
    for (file, users) in candidates.into_iter().zip(users) {
        let weight = (1.0 + users).sqrt() * (2.0 + file.content.branches as f32).ln();
        weighted.push((file, weight));
    }
    weighted.sort_by(|(a, a_weight), (b, b_weight)| {
        let sources_first = b.is_source().cmp(&a.is_source());
        sources_first.then(b_weight.total_cmp(a_weight))
    });
    weighted.into_iter().map(|(file, _)| file).collect()
}

/// Takes lines for as long as they fit in `max_bytes`, with a line break after each.
fn take_fitting(lines: impl Iterator<Item = String>, max_bytes: usize) -> Vec<String> {
    let mut taken = Vec::new();
    let mut bytes = 0;
    for line in lines {
        bytes += line.len() + 1;
        if bytes > max_bytes {
            break;
        }
        taken.push(line);
    }
    taken
}

/// Formats a folder's line in a map, such as `src/net/ (12 files)`.
fn folder_line(view: &View, folder: &str, file_count: usize) -> String {
    let path = view.display_path(folder).display().to_string();
    let path = if path.is_empty() { "." } else { &path };
    let plural = if file_count == 1 { "" } else { "s" };
    format!("{path}/ ({file_count} file{plural})")
}

/// Formats a file's line in a map: its path and its longest definitions, top-level ones first.
fn file_line(view: &View, file: &File) -> String {
    let mut definitions: Vec<_> = file.content.main_definitions().collect();
    definitions.sort_by_key(|definition| {
        let length = definition.end_line - definition.line;
        (definition.container.is_some(), Reverse(length))
    });
    let names: Vec<_> = definitions
        .iter()
        .take(MAX_NAMES_PER_FILE)
        .map(|definition| &*definition.name)
        .collect();

    let path = view.display_path(&file.path);
    let separator = if names.is_empty() { "" } else { ": " };
    format!("{}{separator}{}", path.display(), names.join(", "))
}

/// Formats a file's outline for a model to read.
pub fn describe_file(file: &FileOutline) -> String {
    let language = file.language.as_deref().unwrap_or("not parsed");
    let mut text = format!(
        "{} ({language}, {} bytes)\n",
        file.path.display(),
        file.size
    );

    for (label, paths) in [("Uses", &file.uses), ("Used by", &file.used_by)] {
        if !paths.is_empty() {
            let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
            writeln!(text, "{label}: {}", paths.join(", ")).ok();
        }
    }
    for symbol in &file.symbols {
        let indent = if symbol.container.is_some() { "  " } else { "" };
        let lines = format!("{}-{}", symbol.line, symbol.end_line);
        writeln!(text, "{indent}{lines}: {}", symbol.signature).ok();
    }
    text
}
