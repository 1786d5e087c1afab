//! The part of a step's context that comes from git: the latest commits, and the run's diff.

use std::path::{Path, PathBuf};

use agentd_index::Asker;
use agentd_protocol::id::CommitId;
use agentd_text::head;
use agentd_workspace::Repository;

/// How many paths one git command is given.
const PATHS_AT_A_TIME: usize = 200;

/// How much is said of each changed file.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Counts,
    Patch,
}

/// Describes the commits before `run_base`, and the changes from there to `commit`.
pub(super) async fn history(
    checkout: &Path,
    run_base: &CommitId,
    commit: &CommitId,
    asker: &Asker,
    extent: Extent,
) -> anyhow::Result<String> {
    let log = [
        "log",
        "--no-show-signature",
        "--format=%h %s",
        "--max-count=5",
        run_base,
        "--",
    ];
    let mut text = format!(
        "The latest commits before this run:\n{}",
        Repository(checkout.to_owned()).git(log).await?
    );

    let counts = changes(checkout, run_base, commit, asker, Extent::Counts).await?;
    if !counts.is_empty() {
        let base = head(run_base, 12);
        text +=
            &format!("\n\nThe run's changes so far, as `git diff {base}` shows them:\n{counts}");
        if matches!(extent, Extent::Patch) {
            text += &changes(checkout, run_base, commit, asker, extent).await?;
        }
    }
    Ok(text)
}

/// The changes between two commits. Files that the asker's rules forbid it to read are only
/// counted.
pub(super) async fn changes(
    checkout: &Path,
    from: &CommitId,
    to: &CommitId,
    asker: &Asker,
    extent: Extent,
) -> anyhow::Result<String> {
    let repository = Repository(checkout.to_owned());
    let changed = repository.changed(from, to).await?;
    let total = changed.len();
    let paths = readable(changed, asker.clone()).await?;
    let form = match extent {
        Extent::Counts => "--numstat",
        Extent::Patch => "--patch",
    };

    let mut text = String::new();
    for paths in paths.chunks(PATHS_AT_A_TIME) {
        let options = [
            "--literal-pathspecs",
            "diff-tree",
            "-r",
            "--find-renames",
            form,
            from,
            to,
            "--",
        ];
        let options = options.map(PathBuf::from).into_iter();
        text += &repository.git(options.chain(paths.to_vec())).await?;
        text.push('\n');
    }
    let denied = total - paths.len();
    if denied > 0 {
        text += &format!("[Changed files that a rule forbids you to read: {denied}]\n");
    }
    Ok(text)
}

async fn readable(mut paths: Vec<PathBuf>, asker: Asker) -> anyhow::Result<Vec<PathBuf>> {
    // Judging a path follows its links on disk.
    let filter = move || {
        paths.retain(|path| asker.policy.may_read(&asker.cwd.join(path)));
        paths
    };
    Ok(tokio::task::spawn_blocking(filter).await?)
}
