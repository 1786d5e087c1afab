//! Changes single entries of a tree or of a scratch index, without touching a working tree.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::repository::{PathChange, Repository};

/// What a path is to hold. A mode of zeros removes the path.
pub(crate) struct Edit {
    pub(crate) path: PathBuf,
    pub(crate) mode: String,
    pub(crate) id: String,
}

impl Edit {
    /// Removes `path`. Git wants an id even so, and `any_id` gives its length.
    pub(crate) fn removal(path: &Path, any_id: &str) -> Self {
        Self {
            path: path.to_owned(),
            mode: "000000".to_owned(),
            id: "0".repeat(any_id.len()),
        }
    }
}

impl From<&PathChange> for Edit {
    fn from(change: &PathChange) -> Self {
        Self {
            path: change.path.clone(),
            mode: change.new_mode.clone(),
            id: change.new_id.clone(),
        }
    }
}

/// Returns the tree that `edits` make of a tree or a commit.
pub(crate) async fn edit_tree(
    repository: &Repository,
    tree: &str,
    edits: &[Edit],
) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let index = folder.path().join("index");
    let env = [("GIT_INDEX_FILE", index.as_path())];
    let read_tree = [
        "-c",
        "core.sparseCheckout=false",
        "-c",
        "core.splitIndex=false",
        "read-tree",
        tree,
    ];
    repository.git_with_env(read_tree, &env).await?;
    edit_index(repository, &index, edits).await?;
    repository.git_with_env(["write-tree"], &env).await
}

/// Makes `edits` in the index file `index`. A file replaces a folder that is in its way, and the
/// reverse.
pub(crate) async fn edit_index(
    repository: &Repository,
    index: &Path,
    edits: &[Edit],
) -> Result<()> {
    let mut input = Vec::new();
    for Edit { path, mode, id } in edits {
        input.extend(format!("{mode} {id}\t").as_bytes());
        input.extend(path.as_os_str().as_bytes());
        input.push(0);
    }
    let arguments = [
        "-c",
        "core.splitIndex=false",
        "update-index",
        "-z",
        "--index-info",
    ];
    repository
        .git_with_input(&arguments, &[("GIT_INDEX_FILE", index)], &input)
        .await?;
    Ok(())
}

impl Repository {
    /// Like [`Repository::git_with_env`], with `input` on git's standard input.
    pub(crate) async fn git_with_input(
        &self,
        arguments: &[&str],
        env: &[(&str, &Path)],
        input: &[u8],
    ) -> Result<String> {
        let output = self.bytes_with_input(arguments, env, input).await?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }

    /// Like [`Repository::git_with_input`], for output that need not be text.
    pub(crate) async fn bytes_with_input(
        &self,
        arguments: &[&str],
        env: &[(&str, &Path)],
        input: &[u8],
    ) -> Result<Vec<u8>> {
        // Unlike a pipe, a file cannot fill up, and a crash cannot cut it short for git.
        let file = tempfile::NamedTempFile::new()?;
        tokio::fs::write(file.path(), input).await?;

        let mut git = agentd_exec::git(&self.0);
        git.args(["-c", "core.fsync=committed"]).args(arguments);
        git.envs(env.iter().copied()).stdin(file.reopen()?);
        let output = git.output().await?;
        if !output.status.success() {
            return Err(crate::repository::failure(&output));
        }
        Ok(output.stdout)
    }
}
