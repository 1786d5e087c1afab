//! Replaces a file's content, atomically where possible, and keeps the file's owner, mode, extended
//! attributes and hard links.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::Path;

use agentd_config::atomic::{TEMP_PREFIX, replace_file};
use xattr::FileExt as _;

/// Writes `content` durably to the file at `path`, which must not be a symbolic link. Missing
/// folders are created. This function blocks.
pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    let old = match fs::symlink_metadata(path) {
        Ok(old) => old,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(folder)?;
            return write_by_rename(path, content, None);
        }
        Err(error) => return Err(error),
    };

    // A rename would leave the file's other hard links with the old content.
    if old.nlink() > 1 {
        return write_in_place(path, content);
    }
    match write_by_rename(path, content, Some(&old)) {
        Err(error) if prevents_only_rename(&error) => write_in_place(path, content),
        result => result,
    }
}

/// Whether a write in place may succeed after this error: the folder is not writable, the file's
/// owner cannot be set, or the file is a mount point.
fn prevents_only_rename(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::ResourceBusy
    )
}

/// Writes a temporary file and renames it to `path`. `old` describes the file that is
/// replaced, if there is one.
fn write_by_rename(path: &Path, content: &[u8], old: Option<&Metadata>) -> io::Result<()> {
    // The umask narrows a new file's mode. A replacement stays private until it gets the old mode.
    let mode = if old.is_some() { 0o600 } else { 0o666 };
    replace_file(path, mode, |file| {
        file.write_all(content)?;
        if let Some(old) = old {
            copy_metadata(path, old, file)?;
        }
        Ok(())
    })
}

/// Copies the owner, the extended attributes and the mode of the file at `path` to `replacement`.
pub(crate) fn copy_metadata(path: &Path, old: &Metadata, replacement: &File) -> io::Result<()> {
    // Only what differs is set, because setting even the same value can be forbidden.
    let new = replacement.metadata()?;
    if new.uid() != old.uid() || new.gid() != old.gid() {
        fchown(replacement, Some(old.uid()), Some(old.gid()))?;
    }
    for name in xattr::list(path).into_iter().flatten() {
        let Some(value) = xattr::get(path, &name)? else {
            continue;
        };
        let current = replacement.get_xattr(&name).ok().flatten();
        if current.as_ref() != Some(&value) {
            replacement.set_xattr(&name, &value)?;
        }
    }
    replacement.set_permissions(old.permissions())
}

/// Overwrites the file itself. The part past the old end is written first, so that a full disk
/// leaves the old content intact.
fn write_in_place(path: &Path, content: &[u8]) -> io::Result<()> {
    let file = OpenOptions::new().write(true).open(path)?;
    let old_len = file.metadata()?.len();
    let (head, tail) = content.split_at(content.len().min(old_len as usize));
    if let Err(error) = file.write_all_at(tail, old_len) {
        file.set_len(old_len)?;
        return Err(error);
    }

    file.write_all_at(head, 0)?;
    file.set_len(content.len() as u64)?;
    file.sync_all()
}

/// Whether `name` is the name of one of the daemon's temporary files.
pub(crate) fn is_temporary(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(TEMP_PREFIX.as_bytes())
}
