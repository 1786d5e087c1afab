//! Describes what is at a path at one moment. Checkpoints are made of these versions.

use std::fs::{self, Metadata};
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{MAX_FILE_BYTES, read};

/// The size of the pieces in which a large file is stored. Versions of a file share equal pieces.
const PIECE_BYTES: u64 = 1 << 20;
/// No larger file is read, whatever the settings say.
const MAX_LARGE_BYTES: u64 = 16 << 30;

/// The state of one path.
///
/// Changes store it as JSON and listings store it by position, so add variants only at the end, and
/// rename none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Version {
    Absent,
    Folder,
    /// A regular file, with the hash of its saved content and its permission bits.
    File {
        hash: String,
        mode: u32,
    },
    /// A symbolic link, whose target is saved as its content.
    Link {
        hash: String,
    },
    /// Something that is too large to save, or that cannot be read.
    Unsaved,
    /// The records of version control, which scans skip. In 0.1.0, any ignored entry.
    Ignored,
    /// Dependencies, build output, a cache or the like, which scans do not save.
    Rebuildable,
    /// A file that is too large to hold in memory. The content under `hash` lists the hashes of its
    /// pieces, one on a line.
    Large {
        hash: String,
        mode: u32,
    },
}

/// A function that takes a content, usually to store it, and returns the content's hash.
pub(super) type Save<'a> = &'a mut dyn FnMut(Vec<u8>) -> Result<String>;

impl Version {
    /// Looks at what is at `path` now. A path that leads through a link counts as absent.
    pub(super) fn observe(path: &Path, save: Save) -> Result<Self> {
        match fs::symlink_metadata(path).map_err(|error| error.kind()) {
            Ok(_) if !has_no_link_above(path) => Ok(Self::Absent),
            Ok(metadata) if metadata.is_dir() => Ok(Self::Folder),
            Ok(metadata) => Self::capture(path, &metadata, save),
            Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Self::Absent),
            Err(_) => Ok(Self::Unsaved),
        }
    }

    /// Reads the file or link at `path`, and passes its content to `save`.
    pub(super) fn capture(path: &Path, metadata: &Metadata, save: Save) -> Result<Self> {
        if metadata.is_symlink() {
            let Ok(target) = fs::read_link(path) else {
                return Ok(Self::Unsaved);
            };
            let hash = save(target.into_os_string().into_vec())?;
            return Ok(Self::Link { hash });
        }

        if metadata.len() > MAX_FILE_BYTES {
            return Self::capture_large(path, metadata, save);
        }
        let Ok(content) = read::whole(path, MAX_FILE_BYTES) else {
            return Ok(Self::Unsaved);
        };
        Ok(Self::File {
            hash: save(content)?,
            mode: metadata.mode() & 0o777,
        })
    }

    fn capture_large(path: &Path, metadata: &Metadata, save: Save) -> Result<Self> {
        let file = read::open(path).ok();
        let Some(file) = file.filter(|_| metadata.len() <= MAX_LARGE_BYTES) else {
            return Ok(Self::Unsaved);
        };
        let mut pieces = String::new();
        for _ in 0..metadata.len().div_ceil(PIECE_BYTES) {
            let mut piece = Vec::with_capacity(PIECE_BYTES as usize);
            if (&file).take(PIECE_BYTES).read_to_end(&mut piece).is_err() {
                return Ok(Self::Unsaved);
            }
            pieces += &save(piece)?;
            pieces.push('\n');
        }
        Ok(Self::Large {
            hash: save(pieces.into_bytes())?,
            mode: metadata.mode() & 0o777,
        })
    }

    /// Returns the hash of the content, if this version has one.
    pub(super) fn hash(&self) -> Option<&str> {
        match self {
            Self::File { hash, .. } | Self::Link { hash } | Self::Large { hash, .. } => Some(hash),
            _ => None,
        }
    }

    pub(super) fn is_executable(&self) -> bool {
        matches!(self, Self::File { mode, .. } | Self::Large { mode, .. } if mode & 0o100 != 0)
    }

    /// Whether a path can be put back in this state.
    pub(super) fn is_restorable(&self) -> bool {
        !matches!(self, Self::Unsaved | Self::Ignored | Self::Rebuildable)
    }
}

/// Whether the existing folders above `path` are all real folders, and none is a link.
pub(super) fn has_no_link_above(path: &Path) -> bool {
    let nearest = path
        .ancestors()
        .skip(1)
        .find(|folder| folder.symlink_metadata().is_ok());
    nearest.is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder))
}
