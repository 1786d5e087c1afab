//! A changed file as a review shows it, whether git or a checkpoint holds its two versions.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentd_policy::{Policy, Secrets};
use agentd_protocol::changes::{ChangedFile, FileDiff, FileVersion};
use agentd_protocol::tool::ChangeKind;
use agentd_text::edits;
use similar::DiffTag;

use super::{CONTEXT_LINES, Hunks, lines};
use crate::secret_files::{has_private_key, is_named_like_secret};
use crate::shown;
use crate::text::Text;

/// The lines of a larger version of a file are not shown.
pub(crate) const MAX_REVIEWED_BYTES: u64 = 16 << 20;
/// How many digits of a hash make a file's id.
const ID_DIGITS: usize = 20;

/// The change of one file. At least one of its sides exists.
#[derive(Clone)]
pub struct FileChange {
    pub before: Option<Side>,
    pub after: Option<Side>,
    /// The added and the removed lines, if they were counted.
    pub(crate) counts: Option<(u64, u64)>,
    pub(crate) is_doubtful: bool,
}

/// A file before or after a change.
#[derive(Clone)]
pub struct Side {
    /// From the top of the repository, or absolute in a checkpoint.
    pub path: PathBuf,
    pub(crate) mode: u32,
    /// The hash under which the content is stored.
    pub(crate) content: String,
    /// Names the commit, or the saved content, in which a comment's line counts.
    pub(crate) version: String,
}

/// What a side holds.
pub enum Content {
    Bytes(Vec<u8>),
    TooLarge,
    NotSaved,
}

/// Whether a list of changes needs its lines counted, which means reading every file.
#[derive(Clone, Copy, PartialEq)]
pub enum Counting {
    Lines,
    Nothing,
}

/// What a diff must not give away.
pub struct Discretion {
    pub policy: Policy,
    pub secrets: Secrets,
}

impl FileChange {
    pub fn id(&self) -> String {
        let mut named = Vec::new();
        for side in [&self.before, &self.after] {
            if let Some(side) = side {
                named.extend(side.path.as_os_str().as_bytes());
                named.extend(format!("\0{:o} {}", side.mode, side.content).bytes());
            }
            named.push(0);
        }
        crate::hash(&named)[..ID_DIGITS].to_owned()
    }

    /// The file's latest name.
    pub(crate) fn path(&self) -> &Path {
        let side = self.after.as_ref().or(self.before.as_ref());
        side.map_or(Path::new(""), |side| &side.path)
    }

    /// Describes the change for a client, with paths relative to `cwd`.
    pub fn listed(&self, cwd: &Path) -> ChangedFile {
        let kind = match (&self.before, &self.after) {
            (None, _) => ChangeKind::Created,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let version = |side: &Side| {
            let mode = format!("{:o}", side.mode);
            FileVersion::new(shown(&side.path, cwd), mode, &side.version)
        };
        ChangedFile::new(self.id(), shown(self.path(), cwd), kind)
            .added(self.counts.map(|(added, _)| added))
            .removed(self.counts.map(|(_, removed)| removed))
            .before(self.before.as_ref().map(version))
            .after(self.after.as_ref().map(version))
            .doubtful(self.is_doubtful)
    }

    /// Returns the diff between the contents of the two sides. This blocks.
    pub fn diff(
        &self,
        contents: &[Content; 2],
        context: Option<u32>,
        discretion: &Discretion,
    ) -> FileDiff {
        let (old_bytes, new_bytes) = match self.showable(contents, &discretion.policy) {
            Ok(bytes) => bytes,
            Err(note) => return FileDiff::new("").notes([note]),
        };
        let (Some(old), Some(new)) = (Text::decode(old_bytes), Text::decode(new_bytes)) else {
            return FileDiff::new("").notes([self.binary_note(old_bytes, new_bytes)]);
        };

        let mut notes = Vec::new();
        if self.before.is_some() && self.after.is_some() && old.format != new.format {
            let from = old.format.description();
            let to = new.format.description();
            notes.push(format!("The encoding has changed from {from} to {to}."));
        }
        let old_shown = discretion.secrets.redact(&old.content);
        let new_shown = discretion.secrets.redact(&new.content);
        let old_lines = lines(&old_shown);
        let new_lines = lines(&new_shown);
        // The true lines are compared, so that a line in which only a secret has changed is marked.
        let true_old = lines(&old.content);
        let true_new = lines(&new.content);
        let steps = if (true_old.len(), true_new.len()) == (old_lines.len(), new_lines.len()) {
            edits(&true_old, &true_new)
        } else {
            edits(&old_lines, &new_lines)
        };
        if old_shown != old.content || new_shown != new.content {
            notes.push("The secrets in this file are hidden.".to_owned());
        }
        let context = context.map_or(CONTEXT_LINES, |lines| lines as usize);
        FileDiff::new(Hunks::of(steps, &old_lines, &new_lines, context).text).notes(notes)
    }

    /// Returns the bytes of both sides, or says why they are not shown.
    fn showable<'a>(
        &self,
        contents: &'a [Content; 2],
        policy: &Policy,
    ) -> Result<(&'a [u8], &'a [u8]), String> {
        const SECRET: &str = "This file looks as if it holds keys or passwords, so its lines are \
                              shown only by agentctl.";
        let mut paths = self.before.iter().chain(&self.after).map(|side| &side.path);
        if paths.clone().any(|path| policy.denies_reading(path)) {
            return Err("A rule denies reading this file, so its lines are not shown.".to_owned());
        }
        // The values that such a file once held are not among the known secrets.
        if paths.any(|path| is_named_like_secret(path)) {
            return Err(SECRET.to_owned());
        }
        match contents {
            [Content::Bytes(old), Content::Bytes(new)] => {
                if has_private_key(old) || has_private_key(new) {
                    return Err(SECRET.to_owned());
                }
                Ok((old, new))
            }
            [Content::NotSaved, _] | [_, Content::NotSaved] => {
                Err("No copy of this file was saved, so its lines cannot be shown.".to_owned())
            }
            _ => Err(format!(
                "This file is larger than {} MiB, so its lines are not shown.",
                MAX_REVIEWED_BYTES >> 20
            )),
        }
    }

    fn binary_note(&self, old: &[u8], new: &[u8]) -> String {
        let old = old.len();
        let new = new.len();
        match (&self.before, &self.after) {
            (None, _) => format!("This is a binary file of {new} bytes."),
            (_, None) => format!("This was a binary file of {old} bytes."),
            _ => format!("This binary file had {old} bytes, and now has {new}."),
        }
    }
}

/// Counts the added and the removed lines between two contents, if both are text. This blocks.
pub(crate) fn count(contents: &[Content; 2]) -> Option<(u64, u64)> {
    let [Content::Bytes(old), Content::Bytes(new)] = contents else {
        return None;
    };
    let hunks = Hunks::between(&Text::decode(old)?.content, &Text::decode(new)?.content);
    Some((hunks.added.into(), hunks.removed.into()))
}

/// Where the lines of one content are in a later one. A line that is gone is where its replacement
/// is, or else the line after it.
pub(crate) struct LineMap(Vec<u32>);

impl LineMap {
    /// There is none unless both contents are text. This blocks.
    pub(crate) fn between(contents: &[Content; 2]) -> Option<Self> {
        let [Content::Bytes(old), Content::Bytes(new)] = contents else {
            return None;
        };
        let old = Text::decode(old)?.content;
        let new = Text::decode(new)?.content;
        let old_lines: Vec<&str> = old.lines().collect();
        let new_lines: Vec<&str> = new.lines().collect();

        let mut places = Vec::new();
        // The place that a step itself gives for a deletion is not always right.
        let mut passed = 0;
        for step in edits(&old_lines, &new_lines) {
            let (tag, from, to) = step.as_tag_tuple();
            let length = if tag == DiffTag::Delete { 0 } else { to.len() };
            for offset in 0..from.len() {
                let place = passed + offset.min(length.saturating_sub(1)) + 1;
                places.push(place.min(new_lines.len().max(1)) as u32);
            }
            passed += length;
        }
        Some(Self(places))
    }

    /// Lines count from 1.
    pub(crate) fn follow(&self, line: u32) -> Option<u32> {
        self.0.get(line.checked_sub(1)? as usize).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_followed_into_a_later_version() {
        for (old, new, expected) in [
            ("a\nb\nc\n", "a\nb\nc\n", [1, 2, 3]),
            ("a\nb\nc\n", "x\ny\na\nb\nc", [3, 4, 5]),
            ("a\nb\nc\n", "a\r\nc\r\n", [1, 2, 2]),
            ("a\nb\nc\n", "x\na\nB\nc\n", [2, 3, 4]),
            ("a\nb\nc\n", "a\n", [1, 1, 1]),
        ] {
            let contents = [old, new].map(|text| Content::Bytes(text.into()));
            let map = LineMap::between(&contents).unwrap();
            assert_eq!([1, 2, 3].map(|line| map.follow(line)), expected.map(Some));
            assert_eq!([map.follow(0), map.follow(4)], [None, None]);
        }
    }
}
