//! Deletes the versions that were taken back long ago.

use std::path::Path;
use std::time::Duration;

use super::{VERSIONS_FOLDER, unattended};
use crate::folders::{self, DAY};

/// How long a version is kept in the guards' folder.
const LIFETIME: Duration = DAY.saturating_mul(30);

/// Notes that a version was just put at `kept`, and deletes the expired ones. `folder` is the
/// guards'. This blocks.
pub(super) fn add(folder: &Path, kept: &Path) {
    let versions = folder.join(VERSIONS_FOLDER);
    // The same content may have been taken back before, and then has its folder already.
    if let Some(own) = kept.ancestors().find(|it| it.parent() == Some(&versions)) {
        _ = folders::create_or_touch(own);
        delete_expired(folder);
    }
}

/// A version that no session could tell the user of stays until the user has dealt with it. This
/// blocks.
pub(super) fn delete_expired(folder: &Path) {
    let Ok(entries) = folder.join(VERSIONS_FOLDER).read_dir() else {
        return;
    };
    let announced = unattended::kept_versions(folder);
    for entry in entries.flatten() {
        let path = entry.path();
        let modified = entry.metadata().and_then(|metadata| metadata.modified());
        let age = modified.ok().and_then(|time| time.elapsed().ok());
        let is_announced = announced.iter().any(|kept| kept.starts_with(&path));
        if age.is_some_and(|age| age > LIFETIME) && !is_announced {
            _ = folders::remove_tree(&path);
        }
    }
}
