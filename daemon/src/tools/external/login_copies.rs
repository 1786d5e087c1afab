//! Removes the copies of an agent's login that its commands have made in the project, from where they
//! would reach a check's output, a checkpoint or a commit.
//!
//! agentd never reads the login, so a copy is known by its size and by the tokens in it.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ignore::WalkBuilder;

use crate::external_agents::redact;

/// Removes the copies that were written under `root` after `since`, and returns their paths. What git
/// ignores is not searched. This blocks.
pub(super) fn remove(logins: &[PathBuf], root: &Path, since: SystemTime) -> Vec<PathBuf> {
    let logins: Vec<Metadata> = logins.iter().filter_map(|it| it.metadata().ok()).collect();
    if logins.is_empty() {
        return Vec::new();
    }
    let may_be_copy = |file: Metadata| {
        // The user may keep the login itself in the project.
        let is_same = |login: &Metadata| (login.dev(), login.ino()) == (file.dev(), file.ino());
        file.is_file()
            && changed_at(&file) > since
            && logins.iter().any(|login| login.len() == file.len())
            && !logins.iter().any(is_same)
    };

    let walk = WalkBuilder::new(root)
        .hidden(false)
        .filter_entry(|it| it.file_name() != ".git")
        .build();
    let mut removed = Vec::new();
    for entry in walk.flatten() {
        let is_copy = entry.metadata().is_ok_and(may_be_copy) && is_json_with_token(entry.path());
        if is_copy && fs::remove_file(entry.path()).is_ok() {
            removed.push(entry.into_path());
        }
    }
    removed
}

fn is_json_with_token(file: &Path) -> bool {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.starts_with('{') && redact(&text) != text
}

/// Unlike the time of modification, this is not taken over by `cp -p`.
fn changed_at(file: &Metadata) -> SystemTime {
    let seconds = Duration::from_secs(file.ctime().try_into().unwrap_or(0));
    UNIX_EPOCH + seconds + Duration::from_nanos(file.ctime_nsec().try_into().unwrap_or(0))
}
