//! Runs the git commands that the daemon needs, to make, merge and compare commits.
//!
//! No method here touches the user's index, HEAD or branches, apart from [`Repository::git`], which
//! runs whatever it is given.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Arc;

use agentd_policy::Policy;
use anyhow::{Context, Result, bail};

use crate::conflicts::without_side;
use crate::staging::stage;
use crate::untracked::UntrackedFiles;

/// The subject of a commit that holds a checkout's uncommitted work. Stored runs start from such
/// commits, so it must never change.
pub(crate) const UNCOMMITTED_WORK: &str = "Uncommitted work";

/// This many paths fit on one command line, however long they are.
pub(crate) const MAX_PATHS_PER_COMMAND: usize = 256;
/// The mode that git gives to a submodule or a nested repository.
pub(crate) const GITLINK_MODE: &str = "160000";

/// One checkout or worktree, identified by its top folder.
#[derive(Clone, Debug)]
pub struct Repository(pub PathBuf);

/// The result of merging two trees. It exists only in git's object store.
pub struct Merge {
    /// The merged tree, with markers wherever there are conflicts.
    pub tree: String,
    pub conflicts: Vec<PathBuf>,
}

/// A commit of a checkout with its uncommitted work.
pub struct Snapshot {
    pub commit: String,
    pub untracked: UntrackedFiles,
}

/// One path that differs between two trees. A side that lacks the path has zeros.
pub(crate) struct PathChange {
    /// `A`, `D`, `M`, or `T` for a change of type.
    pub(crate) status: char,
    pub(crate) path: PathBuf,
    pub(crate) old_mode: String,
    pub(crate) new_mode: String,
    pub(crate) old_id: String,
    pub(crate) new_id: String,
}

impl Repository {
    /// Runs git, and returns its output without the final line break.
    pub async fn git<S: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = S>,
    ) -> Result<String> {
        self.git_with_env(arguments, &[]).await
    }

    /// Like [`Repository::git`], with more environment variables.
    pub(crate) async fn git_with_env<S: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = S>,
        env: &[(&str, &Path)],
    ) -> Result<String> {
        text(&self.run(arguments, env).await?)
    }

    /// Returns the commit that a name stands for, or `None` if there is none.
    pub async fn commit_of(&self, name: &str) -> Result<Option<String>> {
        let revision = format!("{name}^{{commit}}");
        let arguments = [
            "rev-parse",
            "--quiet",
            "--verify",
            "--end-of-options",
            &revision,
        ];
        let output = self.run(arguments, &[]).await?;
        if output.status.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(text(&output)?))
    }

    /// Whether this is a repository that has all these commits.
    pub(crate) async fn has_commits(&self, commits: &[&str]) -> bool {
        // Without its own `.git`, git would answer for whichever repository lies above the folder.
        if !self.has_dot_git().await {
            return false;
        }
        let arguments = [&["rev-list", "--no-walk", "--quiet"], commits, &["--"]].concat();
        let offline = [("GIT_NO_LAZY_FETCH", Path::new("1"))];
        self.git_with_env(arguments, &offline).await.is_ok()
    }

    /// Returns a commit of a worktree as it is, with all its untracked files. The user's checkout
    /// takes [`Self::snapshot_checkout`] instead.
    pub(crate) async fn snapshot(&self, message: &str) -> Result<String> {
        self.snapshot_without(&UntrackedFiles::default(), message)
            .await
    }

    /// The commit of [`Self::snapshot_checkout`], for a caller that tells the user nothing.
    pub async fn snapshot_uncommitted_work(&self) -> Result<String> {
        Ok(self.snapshot_checkout(None).await?.commit)
    }

    /// Returns a commit of a checkout that [`Self::below_uncommitted_work`] recognises. It lacks
    /// the untracked files that are secret or large, and the uncommitted work in files that `policy`
    /// denies reading.
    pub async fn snapshot_checkout(&self, policy: Option<Arc<Policy>>) -> Result<Snapshot> {
        let untracked = UntrackedFiles::under(self, policy).await?;
        let commit = self.snapshot_without(&untracked, UNCOMMITTED_WORK).await?;
        Ok(Snapshot { commit, untracked })
    }

    /// Returns HEAD if nothing differs from it, and otherwise a new child of HEAD.
    async fn snapshot_without(&self, files: &UntrackedFiles, message: &str) -> Result<String> {
        let (index, mut tree) = stage(self, &files.left_out()).await?;
        // The user may have staged a change to a denied file.
        for paths in files.denied.chunks(MAX_PATHS_PER_COMMAND) {
            let index_file = index.file();
            let env = [("GIT_INDEX_FILE", index_file.as_path())];
            let reset = ["--literal-pathspecs", "reset", "--quiet", "--"].map(PathBuf::from);
            self.git_with_env([&reset, paths].concat(), &env).await?;
            tree = self.git_with_env(["write-tree"], &env).await?;
        }
        // This prints nothing in a repository that has no commit yet.
        let head_and_tree = [
            "rev-list",
            "--max-count=1",
            "--no-commit-header",
            "--format=%H %T",
            "--ignore-missing",
            "HEAD",
            "--",
        ];
        match self.git(head_and_tree).await?.split_once(' ') {
            Some((head, heads_tree)) if heads_tree == tree => Ok(head.to_owned()),
            Some((head, _)) => self.commit(&tree, &[head], message).await,
            None => self.commit(&tree, &[], message).await,
        }
    }

    /// If `commit` holds a checkout's uncommitted work, returns the commit that it was made on.
    /// The mark is in the commit, so it holds whichever refs point there and whichever run uses it.
    pub async fn below_uncommitted_work(&self, commit: &str) -> Result<Option<String>> {
        let log = [
            "log",
            "--no-show-signature",
            "-1",
            "--format=%s",
            commit,
            "--",
        ];
        if self.git(log).await? != UNCOMMITTED_WORK {
            return Ok(None);
        }
        self.commit_of(&format!("{commit}^")).await
    }

    /// Creates a commit that no branch points to yet. Its author is the user, or agentd if git does
    /// not know the user.
    pub async fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        const AS_USER: &[&str] = &["-c", "user.useConfigOnly=true"];
        const AS_AGENTD: &[&str] = &[
            "-c",
            "user.name=agentd",
            "-c",
            "user.email=agentd@localhost",
        ];

        let mut command = vec!["commit-tree", "--no-gpg-sign", "-m", message];
        for parent in parents {
            command.extend(["-p", parent]);
        }
        command.push(tree);

        let output = self.run([AS_USER, &command].concat(), &[]).await?;
        if output.status.success() {
            return text(&output);
        }
        self.git([AS_AGENTD, &command].concat()).await
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        self.git(["rev-parse", &format!("{commit}^{{tree}}")]).await
    }

    /// Whether `commit` is `tip` or in its history. A commit that git no longer has is neither.
    pub async fn contains(&self, tip: &str, commit: &str) -> Result<bool> {
        let output = self
            .run(["merge-base", "--is-ancestor", commit, tip], &[])
            .await?;
        if output.status.success() {
            return Ok(true);
        }
        if output.status.code() == Some(1) || self.commit_of(commit).await?.is_none() {
            return Ok(false);
        }
        Err(failure(&output))
    }

    /// Makes the changes from `base` to `tip` on the content of `onto`, whatever their histories
    /// are. In a conflict, `onto` is the first side.
    pub async fn replay(&self, base: &str, tip: &str, onto: &str) -> Result<Merge> {
        // Each side becomes a child of `base`, so that git takes `base` as the merge base.
        let ours = self
            .commit(&format!("{onto}^{{tree}}"), &[base], "One side")
            .await?;
        let theirs = self
            .commit(&format!("{tip}^{{tree}}"), &[base], "The other side")
            .await?;
        let arguments = [
            "merge-tree",
            "--write-tree",
            "--name-only",
            "--no-messages",
            "-z",
            &ours,
            &theirs,
        ];
        let output = self.run(arguments, &[]).await?;

        // Git prints the tree and then the paths in conflict, and exits with 1 on a conflict.
        let mut fields = split_at_nul(&output.stdout).into_iter();
        let (Some(status @ (0 | 1)), Some(tree)) = (output.status.code(), fields.next()) else {
            let errors = String::from_utf8_lossy(&output.stderr);
            bail!(
                "git cannot merge (it takes version 2.38 or later): {}",
                errors.trim()
            );
        };
        let mut conflicts: Vec<_> = fields.map(|path| without_side(&path)).collect();
        conflicts.sort();
        conflicts.dedup();
        // Some conflicts, such as a folder that was split in two, belong to no file.
        if status == 1 && conflicts.is_empty() {
            conflicts.push(".".into());
        }
        Ok(Merge {
            tree: tree.to_string_lossy().into_owned(),
            conflicts,
        })
    }

    /// Lists the paths that differ between two commits or trees.
    pub async fn changed(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        self.diff_tree(&["--name-only"], from, to).await
    }

    /// Returns a patch to read. What is not UTF-8 in it is replaced.
    pub async fn patch(&self, from: &str, to: &str) -> Result<String> {
        let exact = self.exact_patch(from, to).await?;
        Ok(String::from_utf8_lossy(&exact).into_owned())
    }

    /// Lists the folders that `to` adds as separate repositories. Git holds only a pointer to each,
    /// and none of its files.
    pub(crate) async fn nested(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        let changes = self.changes(from, to).await?.into_iter();
        let added = changes
            .filter(|change| change.new_mode == GITLINK_MODE && change.old_mode != GITLINK_MODE);
        Ok(added.map(|change| change.path).collect())
    }

    /// Returns the repository whose top is this folder of the working tree, such as a submodule.
    pub(crate) fn at(&self, folder: impl AsRef<Path>) -> Self {
        // Unlike `join`, this adds no trailing slash for an empty path.
        let mut top = self.0.clone();
        top.extend(folder.as_ref());
        Self(top)
    }

    pub(crate) async fn has_dot_git(&self) -> bool {
        tokio::fs::metadata(self.0.join(".git")).await.is_ok()
    }

    /// Returns the folder that holds this working tree's index and HEAD.
    pub(crate) async fn git_folder(&self) -> Result<PathBuf> {
        let dot_git = self.0.join(".git");
        let find = async {
            if tokio::fs::metadata(&dot_git).await?.is_dir() {
                return tokio::fs::canonicalize(&dot_git).await;
            }
            follow_pointer(&dot_git, b"gitdir: ").await
        };
        find.await
            .with_context(|| format!("cannot find the git repository {}", dot_git.display()))
    }

    /// Returns the folder that all worktrees share, which is the `.git` of the main checkout.
    pub(crate) async fn common_folder(&self) -> Result<PathBuf> {
        let own = self.git_folder().await?;
        let shared = follow_pointer(&own.join("commondir"), b"").await;
        Ok(shared.unwrap_or(own))
    }

    /// Lists the differences between two commits or trees.
    pub(crate) async fn changes(&self, from: &str, to: &str) -> Result<Vec<PathChange>> {
        let fields = self.diff_tree(&["--raw"], from, to).await?;
        let parse = |pair: &[PathBuf]| {
            let mut words = pair[0].to_str()?.strip_prefix(':')?.split(' ');
            Some(PathChange {
                old_mode: words.next()?.to_owned(),
                new_mode: words.next()?.to_owned(),
                old_id: words.next()?.to_owned(),
                new_id: words.next()?.to_owned(),
                status: words.next()?.chars().next()?,
                path: pair[1].clone(),
            })
        };
        let changes: Option<_> = fields.chunks_exact(2).map(parse).collect();
        changes.context("git listed changes in an unknown format")
    }

    /// Runs `git diff-tree`, and returns the fields of its output.
    pub(crate) async fn diff_tree(
        &self,
        options: &[&str],
        from: &str,
        to: &str,
    ) -> Result<Vec<PathBuf>> {
        let command = [
            "diff-tree",
            "-r",
            "--no-renames",
            "--ignore-submodules=none",
            "-z",
        ];
        self.fields([&command, options, &[from, to]].concat()).await
    }

    /// Runs a command that was given `-z`, and returns the fields of its output.
    pub(crate) async fn fields<S: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = S>,
    ) -> Result<Vec<PathBuf>> {
        let output = self.run(arguments, &[]).await?;
        Ok(split_at_nul(stdout(&output)?))
    }

    /// Runs git, whatever its exit status turns out to be.
    pub(crate) async fn run<S: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = S>,
        env: &[(&str, &Path)],
    ) -> Result<Output> {
        let mut git = agentd_exec::git(&self.0);
        // The event log names commits and refs, so they must be on disk before the log is.
        git.args(["-c", "core.fsync=committed"]);
        git.args(arguments);
        git.envs(env.iter().copied());
        git.output()
            .await
            .context("cannot run git; is it installed?")
    }
}

/// Returns the folder that one of git's files names after `prefix`, relative to that file.
async fn follow_pointer(file: &Path, prefix: &[u8]) -> io::Result<PathBuf> {
    // Reading a named pipe would block, and a command could have left one here.
    if !tokio::fs::metadata(file).await?.is_file() {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let text = tokio::fs::read(file).await?;
    let path = text
        .strip_prefix(prefix)
        .ok_or(io::ErrorKind::InvalidData)?;
    let folder = file.with_file_name(OsStr::from_bytes(path.trim_ascii_end()));
    tokio::fs::canonicalize(folder).await
}

/// Returns what git printed as text without the final line break, or the error if git failed.
fn text(output: &Output) -> Result<String> {
    let text = String::from_utf8_lossy(stdout(output)?);
    Ok(text.trim_end_matches('\n').to_owned())
}

/// Returns what git printed, or the error if git failed.
fn stdout(output: &Output) -> Result<&[u8]> {
    if output.status.success() {
        Ok(&output.stdout)
    } else {
        Err(failure(output))
    }
}

/// Builds the error for a git command that failed.
pub(crate) fn failure(output: &Output) -> anyhow::Error {
    const DISK_IS_FULL: [&str; 3] = ["No space left", "Out of diskspace", "Disk quota exceeded"];
    // Git leaves out the cause when it cannot write a file of a checkout, an index or a ref.
    const CANNOT_WRITE: [&str; 6] = [
        "unable to write",
        "Unable to write",
        "couldn't write",
        "could not write",
        "Could not write",
        "failed to write",
    ];
    let says_any = |words: &[&str]| words.iter().any(|words| failed_with(output, words));
    let hint = if says_any(&DISK_IS_FULL) {
        ", because the disk is full"
    } else if says_any(&CANNOT_WRITE) {
        ", perhaps because the disk is full"
    } else {
        ""
    };
    let errors = String::from_utf8_lossy(&output.stderr);
    anyhow::anyhow!("git failed{hint}: {}", errors.trim())
}

/// Whether git failed and printed `message`. Git has no exit codes that tell its errors apart.
pub(crate) fn failed_with(output: &Output, message: &str) -> bool {
    !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(message)
}

/// Splits the output of a command that was given `-z`.
pub(crate) fn split_at_nul(output: &[u8]) -> Vec<PathBuf> {
    output
        .split(|byte| *byte == 0)
        .filter(|field| !field.is_empty())
        .map(|field| PathBuf::from(OsStr::from_bytes(field)))
        .collect()
}
