//! Finds the denied files that a hash or a diff would bring out of git's store.

use std::path::PathBuf;

use agentd_policy::Policy;
use anyhow::Result;

use crate::Repository;

impl Repository {
    /// The denied file that has this content in the index, or has had it in any commit or stash.
    /// `hash` may be shortened, and need not be a blob's.
    pub async fn denied_file_of(&self, hash: &str, policy: &Policy) -> Result<Option<PathBuf>> {
        let blob = format!("{hash}^{{blob}}");
        let Ok(blob) = self.git(["rev-parse", "--verify", "--quiet", &blob]).await else {
            return Ok(None);
        };

        let staged = self.fields(["ls-files", "-z", "--format=%(objectname)/%(path)"]);
        let staged = staged.await?;
        let paths = staged.iter().filter_map(|it| it.strip_prefix(&blob).ok());
        let mut paths: Vec<PathBuf> = paths.map(PathBuf::from).collect();
        // The search of the history is slow in a large repository.
        if paths.is_empty() {
            let log = "log --all --reflog -m --root -z --no-renames --no-show-signature --format= \
                       --name-only --find-object";
            paths = self.fields(log.split(' ').chain([blob.as_str()])).await?;
        }
        Ok(paths.into_iter().find(|path| policy.denies_reading(path)))
    }

    /// One of the denied files in what `git diff` or `git show` prints for these revisions and
    /// paths. `operands` must hold no option.
    pub async fn denied_file_in_diff(
        &self,
        subcommand: &str,
        operands: &[&str],
        policy: &Policy,
    ) -> Result<Option<PathBuf>> {
        let options =
            "-z --name-only --format= --no-renames --no-show-signature --ignore-submodules";
        let arguments = [subcommand].into_iter().chain(options.split(' '));
        let arguments: Vec<&str> = arguments.chain(operands.iter().copied()).collect();
        let changed = self.fields(arguments).await?;
        Ok(changed.into_iter().find(|path| policy.denies_reading(path)))
    }

    /// One of the tracked files that may not be read.
    pub async fn any_denied_file(&self, policy: &Policy) -> Result<Option<PathBuf>> {
        let tracked = self.fields(["ls-files", "-z"]).await?;
        Ok(tracked.into_iter().find(|path| policy.denies_reading(path)))
    }
}
