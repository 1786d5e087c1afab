//! Writes saved versions back to the disk.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use agentd_config::atomic::replace_file;
use anyhow::{Context, Result, ensure};

use super::db::Db;
use super::record::{Delta, Deltas, Origin};
use super::version::{Version, has_no_link_above};
use crate::write::{self, copy_metadata};

/// The time of restored build output, since 1970: the start of 2000, which a zip file can still hold.
const OUTDATED: Duration = Duration::from_secs(946_684_800);

/// Makes the changes on disk. A folder sorts before its content, so the removals go backwards and
/// the writes go forwards.
pub(super) fn write_steps(db: &Db, steps: &Deltas) -> Result<()> {
    let stopped_at = |path: &Path| {
        format!(
            "stopped at {}; fix that and ask again to finish",
            path.display()
        )
    };
    for (path, step) in steps.iter().rev() {
        clear(path, step).with_context(|| stopped_at(path))?;
    }
    for (path, step) in steps {
        put(db, path, &step.after).with_context(|| stopped_at(path))?;
        // Old output must not look newer than its sources, or the next build would keep it.
        if step.origin == Origin::Build && is_file(&step.after) {
            let outdated = File::open(path).and_then(|it| it.set_modified(UNIX_EPOCH + OUTDATED));
            outdated.with_context(|| stopped_at(path))?;
        }
    }
    Ok(())
}

/// Removes what is at `path`, unless it is a file that only gets new content.
fn clear(path: &Path, step: &Delta) -> io::Result<()> {
    match (&step.before, &step.after) {
        (Version::Absent, _) => Ok(()),
        (before, after) if is_file(before) && is_file(after) => Ok(()),
        (Version::Folder, _) => fs::remove_dir(path),
        _ => fs::remove_file(path),
    }
}

/// Creates or overwrites `path` so that it holds `version`.
fn put(db: &Db, path: &Path, version: &Version) -> Result<()> {
    if *version == Version::Absent {
        return Ok(());
    }
    ensure!(
        has_no_link_above(path),
        "a folder above it has become a link"
    );

    match version {
        Version::File { hash, mode } => {
            write::write(path, &db.content(hash)?)?;
            if fs::metadata(path)?.permissions().mode() & 0o777 != *mode {
                fs::set_permissions(path, Permissions::from_mode(*mode))?;
            }
        }
        Version::Large { hash, mode } => put_large(db, path, hash, *mode)?,
        Version::Link { hash } => {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            symlink(OsString::from_vec(db.content(hash)?), path)?;
        }
        _ => fs::create_dir_all(path)?,
    }
    Ok(())
}

fn put_large(db: &Db, path: &Path, hash: &str, mode: u32) -> Result<()> {
    let pieces = db.pieces(hash)?;
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    replace_file(path, 0o600, |file| {
        for piece in &pieces {
            file.write_all(&db.content(piece).map_err(io::Error::other)?)?;
        }
        if let Ok(old) = path.symlink_metadata() {
            copy_metadata(path, &old, file)?;
        }
        file.set_permissions(Permissions::from_mode(mode))
    })?;
    Ok(())
}

/// Fails unless all pieces of the large files that `steps` write are intact.
pub(super) fn check_large_files(db: &Db, steps: &Deltas) -> Result<()> {
    for (path, step) in steps {
        if let Version::Large { hash, .. } = &step.after {
            let check =
                |pieces: Vec<String>| pieces.iter().try_for_each(|it| db.content(it).map(drop));
            let checked = db.pieces(hash).and_then(check);
            checked.with_context(|| format!("cannot use {}", path.display()))?;
        }
    }
    Ok(())
}

fn is_file(version: &Version) -> bool {
    matches!(version, Version::File { .. } | Version::Large { .. })
}
