//! The index as one asker sees it: which files the asker may read, their verified text, and their
//! paths relative to the asker's folder.

use std::cell::Cell;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use agentd_core::ApiError;
use agentd_workspace::text::Text;

use crate::file::File;
use crate::indexer::Depth;
use crate::tree::{Files, Tree};
use crate::{Asker, scan};

/// Longer lines are cut in answers.
const MAX_LINE_BYTES: usize = 240;

/// A snapshot of a tree's files, for one asker.
pub(crate) struct View {
    /// All indexed files, including those that the asker may not read.
    pub(crate) files: Files,
    root: PathBuf,
    asker: Asker,
    /// Set when a file turns out to differ from what was indexed.
    is_stale: Cell<bool>,
}

/// Runs `work` on a view of `files`, off the async runtime. If `work` meets a change that the
/// watcher missed, every file is checked and `work` runs once more.
pub(crate) async fn answer<T: Send + 'static>(
    tree: &Arc<Tree>,
    files: Files,
    asker: &Asker,
    work: impl Fn(&View) -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let view = View::new(tree, files, asker);
    // The blocking task hands `work` back for the second run.
    let (result, is_stale, work) = agentd_exec::blocking(move || {
        let result = work(&view);
        (result, view.is_stale.get(), work)
    })
    .await?;
    if !is_stale {
        return result;
    }

    let files = tree.update(Depth::Everything).await?;
    let view = View::new(tree, files, asker);
    agentd_exec::blocking(move || work(&view)).await?
}

impl View {
    pub(crate) fn new(tree: &Tree, files: Files, asker: &Asker) -> Self {
        Self {
            files,
            root: tree.context.root.clone(),
            asker: asker.clone(),
            is_stale: Cell::new(false),
        }
    }

    /// Whether the asker's rules allow reading a file.
    pub(crate) fn may_read(&self, file: &File) -> bool {
        // Links need not be resolved: none is indexed, and only the indexed text is ever shown.
        self.asker.policy.may_read_real(&self.root.join(&file.path))
    }

    /// Reads a file's text. Returns `None` if the text is not the indexed one. This function
    /// blocks.
    pub(crate) fn text(&self, file: &File) -> Option<String> {
        let read = scan::read(&self.root, &file.path, file.size);
        let Some(read) = read.filter(|read| read.digest == file.digest) else {
            self.is_stale.set(true);
            return None;
        };
        if let Some(stamp) = read.stamp {
            file.stamp.get_or_init(|| stamp);
        }
        Some(Text::decode(&read.bytes)?.content)
    }

    /// Like [`View::text`], but also returns `None` if the asker may not read the file.
    pub(crate) fn permitted_text(&self, file: &File) -> Option<String> {
        if !self.may_read(file) {
            return None;
        }
        self.text(file)
    }

    /// Reads a range of a file's text. The whole file is read only if it may have changed or needs
    /// decoding. This function blocks.
    pub(crate) fn text_range(&self, file: &File, range: &Range<u32>) -> Option<String> {
        if file.content.is_verbatim
            && let Some(&stamp) = file.stamp.get()
            && let Some(bytes) = scan::read_range(&self.root, &file.path, stamp, range)
            && let Ok(text) = String::from_utf8(bytes)
        {
            return Some(text);
        }

        let text = self.text(file)?;
        Some(
            text.get(range.start as usize..range.end as usize)?
                .to_owned(),
        )
    }

    /// Converts a path from the root into a path from the asker's folder, with `..` as needed.
    pub(crate) fn display_path(&self, path: &str) -> PathBuf {
        let path = self.root.join(path);
        if self.asker.moved_to.is_some() {
            return self.asker.policy.view().seen(&path).into_owned();
        }
        for (levels_up, ancestor) in self.asker.cwd.ancestors().enumerate() {
            if let Ok(rest) = path.strip_prefix(ancestor) {
                let up = std::iter::repeat_n(Component::ParentDir, levels_up);
                return up.chain(rest.components()).collect();
            }
        }
        path
    }

    /// Returns the indexed files at or below a path that the asker gave. This function blocks.
    pub(crate) fn files_at(&self, given: &Path) -> Result<&[Arc<File>], ApiError> {
        let path = self.asker.locate(given).canonicalize().map_err(|error| {
            ApiError::not_found(format!("cannot find {}: {error}", given.display()))
        })?;
        let Some(relative) = path.strip_prefix(&self.root).ok().and_then(Path::to_str) else {
            return Err(ApiError::invalid(format!(
                "{} is outside the project {}",
                given.display(),
                self.root.display()
            )));
        };
        Ok(at_or_below(&self.files, relative))
    }
}

/// Returns the file at `path`, or else the files in that folder. `files` must be sorted by path.
pub(crate) fn at_or_below<'a>(files: &'a [Arc<File>], path: &str) -> &'a [Arc<File>] {
    if let Ok(index) = files.binary_search_by(|file| file.path.as_str().cmp(path)) {
        return &files[index..=index];
    }

    let prefix = if path.is_empty() {
        String::new()
    } else {
        format!("{path}/")
    };
    let start = files.partition_point(|file| file.path < prefix);
    let count = files[start..].partition_point(|file| file.path.starts_with(&prefix));
    &files[start..start + count]
}

/// Prepares a line for an answer: drops its trailing space, and cuts a long line short.
pub(crate) fn clip(line: &str) -> String {
    let line = line.trim_end();
    if line.len() <= MAX_LINE_BYTES {
        line.to_owned()
    } else {
        format!("{}…", agentd_text::head(line, MAX_LINE_BYTES))
    }
}
