//! Decides which of a checkout's untracked files may enter git, and says what it decided.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_core::tasks::briefing::file_list;
use agentd_policy::Policy;
use agentd_protocol::agent::{LeftOut, LeftOutReason, Untracked};
use anyhow::Result;
use tokio::task::spawn_blocking;

use crate::notes::Notes;
use crate::secret_files::holds_secret;
use crate::staging::{foreign_repositories, pattern_for};
use crate::{Repository, in_unicode};

/// A larger untracked file is left out.
const MAX_FILE_BYTES: u64 = 10 << 20;
/// If the untracked files are larger than this together, the largest are left out.
const MAX_TOTAL_BYTES: u64 = 100 << 20;
/// How many paths each list of an [`Untracked`] holds.
const MAX_LISTED: usize = 1000;

/// What a commit of a checkout takes along and leaves out. The paths are relative to the checkout.
#[derive(Default)]
pub struct UntrackedFiles {
    taken: Vec<PathBuf>,
    secret: Vec<PathBuf>,
    large: Vec<PathBuf>,
    /// Files that a rule denies reading, untracked or with uncommitted changes.
    pub(crate) denied: Vec<PathBuf>,
    /// Untracked repositories. A commit holds only a pointer to each.
    repositories: Vec<PathBuf>,
    /// Submodules with uncommitted work.
    submodules: Vec<PathBuf>,
}

impl UntrackedFiles {
    pub(crate) async fn of(checkout: &Repository) -> Result<Self> {
        Self::under(checkout, None).await
    }

    /// As [`Self::of`], and also leaves out what `policy` denies reading.
    pub(crate) async fn under(checkout: &Repository, policy: Option<Arc<Policy>>) -> Result<Self> {
        let status = [
            // This setting also reaches the status that git takes of each submodule.
            "-c",
            "status.showUntrackedFiles=normal",
            "status",
            "--porcelain=v2",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=none",
        ];
        let mut status = Vec::from(status.map(OsString::from));
        for path in foreign_repositories(checkout).await? {
            let mut pathspec = OsString::from(":(exclude)");
            pathspec.push(pattern_for(Path::new(&path)));
            status.push(pathspec);
        }
        let copied = Notes::of(checkout).await.unwrap_or_default().copied;
        let mut selection = Self::default();
        let mut files = Vec::new();
        let mut changed = Vec::new();
        for line in checkout.fields(status).await? {
            let line = line.as_os_str().as_bytes();
            if let Some(path) = line.strip_prefix(b"? ") {
                match path.strip_suffix(b"/") {
                    Some(folder) => selection.repositories.push(to_path(folder)),
                    None if copied.iter().any(|copy| copy.as_bytes() == path) => {}
                    None => files.push(to_path(path)),
                }
            } else {
                selection.submodules.extend(submodule_with_work(line));
                changed.extend(changed_file(line));
            }
        }

        let root = checkout.0.clone();
        let sort = move || {
            // The checkout may be a submodule of the policy's project.
            let is_denied = |path: &PathBuf| {
                let mut policy = policy.iter();
                policy.any(|it| it.denies_reading(&root.join(path)))
            };
            selection.denied = changed.into_iter().filter(is_denied).collect();
            // A secret file keeps that reason, which says how to take the file along.
            let is_only_denied = |path: &mut PathBuf| is_denied(path) && !holds_secret(&root, path);
            selection
                .denied
                .extend(files.extract_if(.., is_only_denied));
            selection.with_files(&root, files)
        };
        Ok(spawn_blocking(sort).await?)
    }

    /// The files whose content must not be staged.
    pub(crate) fn left_out(&self) -> Vec<PathBuf> {
        [&self.secret[..], &self.large[..], &self.denied[..]].concat()
    }

    /// What the user is told, with one sentence for each kind of path.
    pub fn warnings(&self) -> Vec<String> {
        let kinds = [
            (&self.taken, "untracked files are taken along"),
            (
                &self.secret,
                "untracked files that look secret are left out (`git add` takes one along, and \
                 worktrees.copy brings one without committing it)",
            ),
            (
                &self.large,
                "large untracked files are left out (`git add` takes one along, and \
                 worktrees.copy brings one without committing it)",
            ),
            (
                &self.denied,
                "uncommitted work in files that a rule denies reading is left out",
            ),
            (
                &self.repositories,
                "untracked git repositories are left out",
            ),
            (
                &self.submodules,
                "uncommitted work in submodules is left out (commit it there to take it along)",
            ),
        ];
        kinds
            .into_iter()
            .filter(|(paths, _)| !paths.is_empty())
            .map(|(paths, what)| format!("{what}: {}", file_list(paths)))
            .collect()
    }

    /// The same for programs. Returns `None` if there is nothing to say.
    pub fn summary(&self) -> Option<Untracked> {
        let kinds = [
            (&self.secret, LeftOutReason::Secret),
            (&self.large, LeftOutReason::Large),
            (&self.denied, LeftOutReason::Denied),
            (&self.repositories, LeftOutReason::Repository),
            (&self.submodules, LeftOutReason::Submodule),
        ];
        let mut left_out = Vec::new();
        for (paths, reason) in kinds {
            let paths = in_unicode(paths).into_iter();
            left_out.extend(paths.map(|path| LeftOut::new(path, reason)));
        }
        let mut taken = in_unicode(&self.taken);
        let count = taken.len() + left_out.len();
        taken.truncate(MAX_LISTED);
        left_out.truncate(MAX_LISTED);
        let unlisted = count - taken.len() - left_out.len();
        (count > 0).then(|| Untracked::new(taken, left_out).unlisted(unlisted as u64))
    }

    /// Sorts untracked files into those that are taken and those that are not. This blocks.
    fn with_files(mut self, root: &Path, files: Vec<PathBuf>) -> Self {
        let mut by_size = Vec::new();
        for path in files {
            let file = root.join(&path);
            let metadata = file.symlink_metadata().ok();
            let size = metadata.filter(fs::Metadata::is_file).map(|it| it.len());
            if holds_secret(root, &path) {
                self.secret.push(path);
            } else {
                by_size.push((size.unwrap_or(0), path));
            }
        }

        by_size.sort();
        let mut total: u64 = 0;
        for (size, path) in by_size {
            total = total.saturating_add(size);
            if size > MAX_FILE_BYTES || total > MAX_TOTAL_BYTES {
                self.large.push(path);
            } else {
                self.taken.push(path);
            }
        }
        self.taken.sort();
        self.large.reverse();
        self
    }
}

/// Returns the path in a line of `git status` about a submodule with changed or untracked files.
/// Such a line is `1 XY SCMU` with five more fields and the path, where a `.` stands for "no".
fn submodule_with_work(line: &[u8]) -> Option<PathBuf> {
    let fields: Vec<&[u8]> = line.splitn(9, |byte| *byte == b' ').collect();
    match fields[..] {
        [b"1", _, [b'S', _, flags @ ..], _, _, _, _, _, path] if flags != b".." => {
            Some(to_path(path))
        }
        _ => None,
    }
}

/// Returns the path in a line of `git status` about a tracked file that has changed, or is in conflict.
fn changed_file(line: &[u8]) -> Option<PathBuf> {
    let fields_before = match line.first()? {
        b'1' => 8,
        b'u' => 10,
        _ => return None,
    };
    let mut fields = line.splitn(fields_before + 1, |byte| *byte == b' ');
    fields.nth(fields_before).map(to_path)
}

fn to_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
