//! Reads from git what a review needs: the files that commits change, their contents, and where a
//! line has gone since.

use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};

use agentd_protocol::review::{Comment, CommitRange};
use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;

use crate::diff::review::{
    Content, Counting, FileChange, LineMap, MAX_REVIEWED_BYTES, Side, count,
};
use crate::repository::{Repository, failure, split_at_nul};

const SUBMODULE_MODE: u32 = 0o160_000;

impl Repository {
    /// Lists what each series of commit ranges changes, with one call of git for all of them.
    pub async fn changed_files(
        &self,
        series: &[Vec<CommitRange>],
        counting: Counting,
    ) -> Result<Vec<Vec<FileChange>>> {
        let ranges: Vec<&CommitRange> = series.iter().flatten().collect();
        let mut listed = self.list_ranges(&ranges, counting).await?.into_iter();
        let mut all = Vec::new();
        for ranges in series {
            let mut files = combine(listed.by_ref().take(ranges.len()));
            for (file, is_combined) in &mut files {
                if *is_combined && counting == Counting::Lines {
                    let contents = self.contents(file).await?;
                    file.counts = spawn_blocking(move || count(&contents)).await?;
                }
            }
            all.push(files.into_iter().map(|(file, _)| file).collect());
        }
        Ok(all)
    }

    /// The contents before and after a change.
    pub async fn contents(&self, file: &FileChange) -> Result<[Content; 2]> {
        let before = self.content(file.before.as_ref());
        let after = self.content(file.after.as_ref());
        Ok(tokio::try_join!(before, after)?.into())
    }

    /// Moves each comment that has a version to where its file and its line are in `tip`.
    pub async fn follow_comments(&self, comments: &mut [Comment], tip: &str) -> Result<()> {
        let mut since: HashMap<String, Vec<FileChange>> = HashMap::new();
        let mut maps: HashMap<String, Option<LineMap>> = HashMap::new();
        for comment in comments {
            let (Some(version), Some(path)) = (comment.version.take(), &comment.path) else {
                continue;
            };
            let changes = match since.entry(version) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let Some(commit) = self.commit_of(unknown.key()).await? else {
                        // No line is better than a wrong one.
                        comment.line = None;
                        continue;
                    };
                    let range = CommitRange::new(commit, tip);
                    let mut listed = self.list_ranges(&[&range], Counting::Nothing).await?;
                    unknown.insert(listed.pop().unwrap_or_default())
                }
            };
            let name = |side: &Side| crate::shown(&side.path, Path::new(""));
            let is_its_file =
                |it: &&FileChange| it.before.as_ref().map(name).as_ref() == Some(path);
            let Some(change) = changes.iter().find(is_its_file) else {
                continue;
            };
            let Some(after) = &change.after else {
                comment.line = None;
                continue;
            };
            let map = match maps.entry(change.id()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let contents = self.contents(change).await?;
                    unknown.insert(spawn_blocking(move || LineMap::between(&contents)).await?)
                }
            };
            comment.line = comment.line.and_then(|line| map.as_ref()?.follow(line));
            comment.path = Some(name(after));
        }
        Ok(())
    }

    async fn content(&self, side: Option<&Side>) -> Result<Content> {
        let Some(Side { mode, content, .. }) = side else {
            return Ok(Content::Bytes(Vec::new()));
        };
        if *mode == SUBMODULE_MODE {
            let line = format!("Subproject commit {content}\n");
            return Ok(Content::Bytes(line.into_bytes()));
        }
        let size: u64 = self.git(["cat-file", "-s", content]).await?.parse()?;
        if size > MAX_REVIEWED_BYTES {
            return Ok(Content::TooLarge);
        }
        let output = self.run(["cat-file", "blob", content], &[]).await?;
        ensure!(output.status.success(), failure(&output));
        Ok(Content::Bytes(output.stdout))
    }

    async fn list_ranges(
        &self,
        ranges: &[&CommitRange],
        counting: Counting,
    ) -> Result<Vec<Vec<FileChange>>> {
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let command =
            "diff-tree --stdin --always -r -z --raw --find-renames --ignore-submodules=none";
        let mut arguments: Vec<&str> = command.split(' ').collect();
        if counting == Counting::Lines {
            arguments.push("--numstat");
        }
        // Git takes the second commit of a line for the parent of the first.
        let line = |range: &&CommitRange| format!("{} {}\n", range.to, range.from);
        let input: String = ranges.iter().map(line).collect();
        let output = self
            .bytes_with_input(&arguments, &[], input.as_bytes())
            .await?;
        parse(split_at_nul(&output), ranges).context("git no longer has all of these commits")
    }
}

/// Reads, for each range, its last commit, a raw entry for each file, and then any counts.
fn parse(fields: Vec<PathBuf>, ranges: &[&CommitRange]) -> Option<Vec<Vec<FileChange>>> {
    let mut fields = fields.into_iter().peekable();
    let is_raw = |field: &PathBuf| field.to_string_lossy().starts_with(':');
    let is_count = |field: &PathBuf| field.to_string_lossy().contains('\t');
    let mut listed = Vec::new();
    for range in ranges {
        fields.next_if(|field| field.as_os_str() == range.to.as_str())?;
        let mut files = Vec::new();
        while let Some(entry) = fields.next_if(is_raw) {
            files.push(parse_entry(entry.to_str()?, &mut fields, range)?);
        }
        for file in &mut files {
            let Some(counts) = fields.next_if(is_count) else {
                break;
            };
            let counts = counts.to_string_lossy();
            let mut words = counts.splitn(3, '\t');
            // Git prints a dash in place of each number for a file that is not text.
            let added = words.next()?.parse().ok();
            let removed = words.next()?.parse().ok();
            file.counts = added.zip(removed);
            // The two names of a renamed file follow as fields of their own.
            if words.next()?.is_empty() {
                fields.nth(1)?;
            }
        }
        listed.push(files);
    }
    Some(listed)
}

/// Reads `:MODE MODE ID ID STATUS`, and takes the file's one or two names from `names`.
fn parse_entry(
    entry: &str,
    names: &mut impl Iterator<Item = PathBuf>,
    range: &CommitRange,
) -> Option<FileChange> {
    let words: Vec<&str> = entry[1..].split(' ').collect();
    let [old_mode, new_mode, old_id, new_id, status] = words[..] else {
        return None;
    };
    let old_path = names.next()?;
    let new_path = if status.starts_with('R') {
        names.next()?
    } else {
        old_path.clone()
    };
    let side = |path, mode: &str, id: &str, commit: &str| {
        Some(Side {
            path,
            mode: u32::from_str_radix(mode, 8).ok().filter(|it| *it != 0)?,
            content: id.to_owned(),
            version: commit.to_owned(),
        })
    };
    Some(FileChange {
        before: side(old_path, old_mode, old_id, range.from.as_str()),
        after: side(new_path, new_mode, new_id, range.to.as_str()),
        counts: None,
        is_doubtful: false,
    })
}

/// Joins each change with the later change of the same file that goes on from it, and says of each
/// result whether it was joined. A file that other work has changed in between stays there twice.
fn combine(ranges: impl Iterator<Item = Vec<FileChange>>) -> Vec<(FileChange, bool)> {
    let state = |side: &Option<Side>| {
        let side = side.as_ref();
        side.map(|it| (it.path.clone(), it.mode, it.content.clone()))
    };
    let mut files: Vec<(FileChange, bool)> = Vec::new();
    let mut latest: HashMap<PathBuf, usize> = HashMap::new();
    for next in ranges.flatten() {
        let name = next.before.as_ref().map_or(next.path(), |it| &it.path);
        let earlier = latest.remove(name);
        let earlier = earlier.filter(|it| state(&files[*it].0.after) == state(&next.before));
        latest.insert(next.path().to_owned(), earlier.unwrap_or(files.len()));
        match earlier {
            Some(position) => {
                let (file, is_combined) = &mut files[position];
                file.after = next.after;
                *is_combined = true;
            }
            None => files.push((next, false)),
        }
    }
    files.retain(|(file, _)| state(&file.before) != state(&file.after));
    files.sort_by(|(one, _), (other, _)| one.path().cmp(other.path()));
    files
}
