//! Records protected files before a command runs, and puts them back afterwards.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::SET_ASIDE_ENDING;
use super::search::Found;
use crate::sandbox::layout::{Layout, View, real_path};
use crate::sandbox::listings::changed_at;

/// The most files that are recorded, and the size of the largest whose content is.
const MAX_FILES: usize = 2_000;
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    items: BTreeMap<PathBuf, Item>,
    /// False if there were too many folders or files, so that one which is missing may have existed.
    pub(super) is_whole: bool,
}

/// One file or link.
#[derive(Serialize, Deserialize)]
pub(super) struct Item {
    pub(super) content: Content,
    mode: u32,
    /// How many names the file has.
    pub(super) links: u64,
    pub(super) changed: SystemTime,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) enum Content {
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    Bytes(Vec<u8>),
    Link(PathBuf),
    /// The file is too large, or cannot be read. This is when it last changed.
    Unknown(SystemTime),
}

impl Snapshot {
    pub(super) fn take(found: &Found, layout: &Layout) -> Self {
        let mut items = BTreeMap::new();
        let mut record = |file: &Path, item| {
            items.insert(file.to_owned(), item);
            items.len() < MAX_FILES
        };
        let has_all = found
            .paths
            .iter()
            .all(|path| each_file(path, layout, &mut record));
        Self {
            items,
            is_whole: found.is_whole && has_all,
        }
    }

    pub(super) fn get(&self, file: &Path) -> Option<&Item> {
        self.items.get(file)
    }

    /// Whether there was a file of the same name and content in another place.
    pub(super) fn has_twin(&self, file: &Path, now: &Item) -> bool {
        let mut items = self.items.iter();
        items.any(|(path, item)| path.file_name() == file.file_name() && item.is_same(now))
    }
}

impl Item {
    pub(super) fn is_same(&self, now: &Self) -> bool {
        let gains_execution = now.mode & !self.mode & 0o111 != 0;
        self.content == now.content && now.links <= self.links && !gains_execution
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Bytes(bytes) => bytes,
            _ => &[],
        }
    }

    /// A short name that two items share only if they have the same content.
    pub(super) fn digest(&self) -> String {
        let content = serde_json::to_vec(&self.content).unwrap_or_default();
        blake3::hash(&content).to_hex()[..12].to_owned()
    }

    /// Puts the item at a path where nothing is.
    pub(super) fn restore(&self, file: &Path) -> io::Result<()> {
        fs::create_dir_all(file.parent().unwrap_or(file))?;
        match &self.content {
            Content::Bytes(bytes) => agentd_config::atomic::replace_file(file, 0o600, |new| {
                new.write_all(bytes)?;
                new.set_permissions(Permissions::from_mode(self.mode))
            }),
            Content::Link(target) => symlink(target, file),
            Content::Unknown(_) => Ok(()),
        }
    }
}

/// Visits each file and link at or under `path` that the command can write, for as long as `visit`
/// returns true. Returns whether it always did.
pub(super) fn each_file(
    path: &Path,
    layout: &Layout,
    visit: &mut dyn FnMut(&Path, Item) -> bool,
) -> bool {
    // A link on the way could lead the daemon to files that are not the command's.
    let is_reachable = layout.view_of(path) == &View::Writable
        && path.symlink_metadata().is_ok()
        && path.parent().and_then(real_path).as_deref() == path.parent();
    let mut pending = Vec::from_iter(is_reachable.then(|| path.to_owned()));
    while let Some(path) = pending.pop() {
        let Ok(metadata) = path.symlink_metadata() else {
            continue;
        };
        let changed = changed_at(&metadata);
        let content = if metadata.is_dir() {
            let entries = path.read_dir().into_iter().flatten().flatten();
            let inside = entries.map(|entry| entry.path()).filter(|it| !is_inert(it));
            pending.extend(inside.filter(|it| layout.view_of(it) == &View::Writable));
            continue;
        } else if let Ok(target) = path.read_link() {
            Content::Link(target)
        } else if !metadata.is_file() {
            continue;
        } else if metadata.len() > MAX_FILE_BYTES {
            Content::Unknown(changed)
        } else {
            fs::read(&path).map_or(Content::Unknown(changed), Content::Bytes)
        };
        let item = Item {
            content,
            mode: metadata.mode() & 0o777,
            links: metadata.nlink(),
            changed,
        };
        if !visit(&path, item) {
            return false;
        }
    }
    true
}

/// Whether nothing runs this entry of a protected folder.
fn is_inert(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_unused = name.ends_with(".sample") || name.ends_with(SET_ASIDE_ENDING);
    (is_unused && !path.is_dir()) || path.ends_with(".claude/worktrees")
}

/// Moves a file or a link to the first of the places that takes it, and returns that place.
pub(super) fn set_aside(file: &Path, places: Vec<PathBuf>) -> io::Result<PathBuf> {
    // The command may have closed the folder.
    if let Some(folder) = file.parent() {
        let mode = folder.metadata()?.mode();
        if mode & 0o700 != 0o700 {
            fs::set_permissions(folder, Permissions::from_mode(mode | 0o700))?;
        }
    }
    let mut result = Err(io::ErrorKind::NotFound.into());
    for place in places {
        result = result.or_else(|_| move_file(file, &place).map(|()| place));
    }
    result
}

/// `to` may be on another disk.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    // A rename leaves both names if they belong to one file.
    _ = fs::remove_file(to);
    if fs::rename(from, to).is_ok() {
        return Ok(());
    }
    match from.read_link() {
        Ok(target) => symlink(target, to)?,
        Err(_) => _ = fs::copy(from, to)?,
    }
    fs::remove_file(from)
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let text = String::deserialize(deserializer)?;
    BASE64_STANDARD
        .decode(text)
        .map_err(serde::de::Error::custom)
}
