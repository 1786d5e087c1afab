//! Reads from checkpoints what a review needs: the files that a turn changed, their contents, and
//! where a line has gone since.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use agentd_protocol::review::Comment;
use anyhow::Result;

use super::db::Db;
use super::record::{Certainty, Record};
use super::version::Version;
use super::{Checkpoints, report};
use crate::diff::review::{
    Content, Counting, FileChange, LineMap, MAX_REVIEWED_BYTES, Side, count,
};
use crate::read;

const FILE_MODE: u32 = 0o100_000;
const USUAL_PERMISSIONS: u32 = 0o644;
const LINK_MODE: u32 = 0o120_000;
/// The version of a content that is stored in pieces, or not at all.
const LARGE: &str = "large";
const UNSAVED: &str = "unsaved";

impl Checkpoints {
    /// Lists what these checkpoints, given oldest first, changed together.
    pub async fn changed_files(
        &self,
        records: Vec<Record>,
        counting: Counting,
    ) -> Result<Vec<FileChange>> {
        self.with_existing_db(move |shared, db| {
            let _no_pruning = shared.prune_lock.read();
            let deltas = records.iter().map(|record| db.deltas(record.id));
            let mut files = Vec::new();
            for (path, delta) in report::combine(deltas.collect::<Result<_>>()?) {
                if !delta.is_folder() {
                    files.push(FileChange {
                        before: side(&path, &delta.before),
                        after: side(&path, &delta.after),
                        counts: None,
                        is_doubtful: delta.certainty == Certainty::Doubtful,
                    });
                }
            }
            let mut files = with_renames(files);
            if counting == Counting::Lines {
                for file in &mut files {
                    file.counts = count(&contents(db, file));
                }
            }
            Ok(files)
        })
        .await
    }

    /// The contents before and after a change.
    pub async fn contents(&self, file: FileChange) -> Result<[Content; 2]> {
        self.with_db(move |_, db| Ok(contents(db, &file))).await
    }

    /// Moves each comment on a version in these checkpoints to where its line is on the disk now.
    pub async fn follow_comments(
        &self,
        cwd: &Path,
        records: Vec<Record>,
        mut comments: Vec<Comment>,
    ) -> Result<Vec<Comment>> {
        let cwd = cwd.to_owned();
        self.with_db(move |_, db| {
            // A comment may name any path, and only the files that the session changed are read.
            let mut changed = HashSet::new();
            for record in &records {
                changed.extend(db.deltas(record.id)?.into_keys());
            }
            let mut maps = HashMap::new();
            for comment in &mut comments {
                let (Some(version), Some(path)) = (comment.version.take(), &comment.path) else {
                    continue;
                };
                let map = maps.entry((version.clone(), path.clone()));
                let map = map.or_insert_with(|| {
                    let file = changed.get(&cwd.join(path))?;
                    let now = read::whole(file, MAX_REVIEWED_BYTES).ok()?;
                    LineMap::between(&[content(db, &version), Content::Bytes(now)])
                });
                // No line is better than a wrong one.
                comment.line = comment.line.and_then(|line| map.as_ref()?.follow(line));
            }
            Ok(comments)
        })
        .await
    }
}

fn side(path: &Path, version: &Version) -> Option<Side> {
    let (mode, name) = match version {
        Version::Absent | Version::Folder => return None,
        Version::File { hash, mode } => (FILE_MODE | mode, hash.as_str()),
        Version::Link { hash } => (LINK_MODE, hash.as_str()),
        Version::Large { mode, .. } => (FILE_MODE | mode, LARGE),
        Version::Unsaved | Version::Ignored | Version::Rebuildable => {
            (FILE_MODE | USUAL_PERMISSIONS, UNSAVED)
        }
    };
    Some(Side {
        path: path.to_owned(),
        mode,
        content: version.hash().unwrap_or(UNSAVED).to_owned(),
        version: name.to_owned(),
    })
}

/// Makes one change of a deleted file and a new one that has the same content.
fn with_renames(mut files: Vec<FileChange>) -> Vec<FileChange> {
    let empty = crate::hash(&[]);
    let mut deleted = HashMap::new();
    for (position, file) in files.iter().enumerate() {
        if let (Some(side), None, false) = (&file.before, &file.after, file.is_doubtful)
            && side.content != UNSAVED
            && side.content != empty
        {
            deleted.insert(side.content.clone(), position);
        }
    }
    for position in 0..files.len() {
        if let (None, Some(side)) = (&files[position].before, &files[position].after)
            && let Some(source) = deleted.remove(&side.content)
        {
            files[position].before = files[source].before.take();
        }
    }
    files.retain(|file| file.before.is_some() || file.after.is_some());
    files
}

fn contents(db: &Db, file: &FileChange) -> [Content; 2] {
    [&file.before, &file.after].map(|side| match side {
        Some(side) => content(db, &side.version),
        None => Content::Bytes(Vec::new()),
    })
}

fn content(db: &Db, version: &str) -> Content {
    if version == LARGE {
        return Content::TooLarge;
    }
    match db.content(version) {
        Ok(bytes) if bytes.len() as u64 > MAX_REVIEWED_BYTES => Content::TooLarge,
        Ok(bytes) => Content::Bytes(bytes),
        Err(_) => Content::NotSaved,
    }
}
