//! Expands the globs in a command's words as the shell would, so that the files can be judged.

use std::path::{Path, PathBuf};

use agentd_core::MAX_GLOB_BYTES;
use agentd_exec::FileView;
use globset::Glob;

use super::{Folders, Word};
use crate::path::locate;

/// The most folder entries that one glob may look at. Past that, the word counts as unknown.
const MAX_ENTRIES: usize = 10_000;

/// Replaces each glob by the names that it matches now, in any of the folders.
pub(crate) fn expand_globs(words: &[Word], folders: &Folders, view: &FileView) -> Vec<Word> {
    words
        .iter()
        .flat_map(|word| expand(word, folders, view))
        .collect()
}

fn expand(word: &Word, folders: &Folders, view: &FileView) -> Vec<Word> {
    if !word.is_glob {
        return vec![word.clone()];
    }

    let mut paths = Vec::new();
    for folder in folders {
        let found = folder
            .as_ref()
            .and_then(|folder| matching_paths(word.text(), folder, view));
        match found {
            Some(found) => paths.extend(found),
            None => return vec![Word::unknown(&word.raw)],
        }
    }

    // The shell passes on a glob that matches nothing as it stands.
    if paths.is_empty() {
        return vec![Word::literal(word.text())];
    }
    paths
        .iter()
        .map(|path| path.to_str().map_or(Word::unknown("?"), Word::literal))
        .collect()
}

/// The paths that a pattern matches from `folder`. Returns `None` if the pattern is not valid, or
/// if there are too many entries to look at.
fn matching_paths(pattern: &str, folder: &Path, view: &FileView) -> Option<Vec<PathBuf>> {
    if pattern.len() > MAX_GLOB_BYTES {
        return None;
    }
    let start = if pattern.starts_with('/') { "/" } else { "" };
    let mut found = vec![PathBuf::from(start)];
    let mut entries_left = MAX_ENTRIES;

    for segment in pattern.split('/').filter(|segment| !segment.is_empty()) {
        if !segment.contains(['*', '?', '[']) {
            for path in &mut found {
                path.push(segment);
            }
            continue;
        }

        let glob = Glob::new(segment).ok()?.compile_matcher();
        let matches_hidden_files = segment.starts_with('.');
        for parent in std::mem::take(&mut found) {
            let sources = view.sources(&locate(view, &folder.join(&parent)));
            for entry in sources
                .iter()
                .flat_map(|source| source.read_dir())
                .flatten()
                .flatten()
            {
                entries_left = entries_left.checked_sub(1)?;
                let name = entry.file_name();
                let is_hidden = name.as_encoded_bytes().starts_with(b".");
                if glob.is_match(&name) && (matches_hidden_files || !is_hidden) {
                    found.push(parent.join(name));
                }
            }
        }
    }
    Some(found)
}
