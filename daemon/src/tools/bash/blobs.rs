//! Makes a git command that prints a file by its hash count as a read of that file.

use std::collections::BTreeSet;

use agentd_policy::Access;
use agentd_workspace::Repository;

use crate::tools::{Scope, ToolError};

/// The subcommands that print a blob.
const READERS: [&str; 4] = ["cat-file", "diff", "show", "unpack-file"];
/// Git shortens no hash further than this by itself.
const USUAL_HASH_DIGITS: usize = 7;

/// The read of a denied file that a command would make in git's store, which no sandbox hides.
pub(super) async fn denied_read(command: &str, scope: &Scope) -> Result<Option<Access>, ToolError> {
    let policy = &scope.policy;
    let project = &scope.config.project;
    if !project.is_git || !policy.denies_some_reads() {
        return Ok(None);
    }
    let words: BTreeSet<&str> = words_of(command).collect();
    let has = |word: &str| words.contains(word);
    if !has("git") || !READERS.into_iter().any(has) {
        return Ok(None);
    }

    let repository = Repository(project.root.clone());
    let unknown = |error| ToolError(format!("Cannot tell which file this reads: {error:#}"));
    let mut denied = None;
    // These take their hashes from a pipe.
    if has("cat-file") && (has("--batch") || has("--batch-command")) {
        denied = repository.any_denied_file(policy).await.map_err(unknown)?;
    }
    for hash in hashes_in(command) {
        if denied.is_none() {
            let found = repository.denied_file_of(hash, policy).await;
            denied = found.map_err(unknown)?;
        }
    }
    let seen = |file| policy.view().seen(&project.root.join(file)).into_owned();
    Ok(denied.map(seen).map(Access::Read))
}

/// A short word counts only among git's own arguments. The 1000 of `head -n 1000` begins some
/// file's hash in any large repository, whose whole history would then be searched.
fn hashes_in(command: &str) -> BTreeSet<&str> {
    let mut hashes = BTreeSet::new();
    for part in command.split(['|', ';', '&', '\n']) {
        let is_reader = words_of(part).any(|word| READERS.contains(&word));
        let counts = |word: &&str| is_reader || word.len() >= USUAL_HASH_DIGITS;
        hashes.extend(
            words_of(part)
                .filter(|word| may_be_hash(word))
                .filter(counts),
        );
    }
    hashes
}

fn words_of(command: &str) -> impl Iterator<Item = &str> {
    command.split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
}

fn may_be_hash(word: &str) -> bool {
    (4..=64).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}
