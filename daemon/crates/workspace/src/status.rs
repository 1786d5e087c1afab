//! Where a checkout stands: its branch, an operation that is under way, and its uncommitted work.
//!
//! This is asked before the user has trusted the project, so no program that the repository names
//! may run.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::repository::{Repository, failure};

/// What lies in git's folder while an operation waits to be finished, and that operation's name.
const OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisection"),
];

/// What is checked out.
pub struct Position {
    /// `None` if HEAD is detached.
    pub branch: Option<String>,
    /// An operation that has begun and is not finished, such as `merge`.
    pub operation: Option<&'static str>,
}

/// How many paths differ from HEAD. An untracked folder counts once.
#[derive(Default)]
pub struct Uncommitted {
    pub changed: usize,
    pub untracked: usize,
    pub conflicted: usize,
}

impl Repository {
    /// Returns what is checked out. Each prompt asks this, so it starts git only where it must.
    pub async fn position(&self) -> Result<Position> {
        let folder = self.git_folder().await?;
        let (head, operation) = tokio::task::spawn_blocking(move || {
            let is_under_way = |(name, _): &(&str, &str)| folder.join(name).exists();
            let operation = OPERATIONS.into_iter().find(is_under_way);
            (read_regular(&folder.join("HEAD")), operation)
        })
        .await?;

        let branch = match head.trim_end().strip_prefix("ref: refs/heads/") {
            // A repository that keeps its refs in tables has this in place of the name.
            Some(".invalid") => self.git(["branch", "--show-current"]).await?,
            name => name.unwrap_or_default().to_owned(),
        };
        Ok(Position {
            branch: Some(branch).filter(|name| !name.is_empty()),
            operation: operation.map(|(_, name)| name),
        })
    }

    /// Counts the uncommitted work, without that in submodules.
    pub async fn uncommitted(&self) -> Result<Uncommitted> {
        let mut arguments = Vec::new();
        for filter in self.own_filters().await? {
            for setting in ["clean=", "process=", "required=false"] {
                arguments.extend(["-c".to_owned(), format!("filter.{filter}.{setting}")]);
            }
        }
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--ignore-submodules=all",
            "--untracked-files=normal",
        ];
        arguments.extend(status.map(str::to_owned));
        let offline = [("GIT_NO_LAZY_FETCH", Path::new("1"))];
        let listing = self.git_with_env(arguments, &offline).await?;

        let mut counts = Uncommitted::default();
        for line in listing.split_terminator('\0') {
            match line.get(..2) {
                Some("??") => counts.untracked += 1,
                Some("DD" | "AU" | "UD" | "UA" | "DU" | "AA" | "UU") => counts.conflicted += 1,
                _ => counts.changed += 1,
            }
        }
        Ok(counts)
    }

    /// The names of the filters that the repository's own settings define. `git status` would run
    /// them.
    async fn own_filters(&self) -> Result<Vec<String>> {
        let files = [
            self.common_folder().await?.join("config"),
            self.git_folder().await?.join("config.worktree"),
        ];
        let read = move || files.map(|file| read_regular(&file)).concat();
        let settings = tokio::task::spawn_blocking(read).await?.to_lowercase();
        if !settings.contains("filter") && !settings.contains("include") {
            return Ok(Vec::new());
        }

        let arguments = ["config", "--list", "--name-only", "--show-scope", "-z"];
        let output = self.run(arguments, &[]).await?;
        if !output.status.success() {
            return Err(failure(&output));
        }
        let listing = String::from_utf8(output.stdout)?;
        let fields: Vec<&str> = listing.split_terminator('\0').collect();
        let mut filters = Vec::new();
        for pair in fields.chunks_exact(2) {
            if matches!(pair[0], "local" | "worktree")
                && let Some(key) = pair[1].strip_prefix("filter.")
                && let Some((name, _)) = key.rsplit_once('.')
            {
                // `-c` would take the name to end at that sign.
                ensure!(!name.contains('='), "a filter's name holds an equals sign");
                filters.push(name.to_owned());
            }
        }
        filters.dedup();
        Ok(filters)
    }
}

/// Returns a file's text, or nothing if it is no regular file: reading a named pipe would block.
fn read_regular(file: &Path) -> String {
    let bytes = file.is_file().then(|| std::fs::read(file).ok()).flatten();
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}
