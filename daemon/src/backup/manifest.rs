//! The list of a backup's files with their hashes, by which a damaged or partial copy is found.
//! These functions block.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ignore::WalkBuilder;
use serde::{Deserialize, Serialize};

/// The name of the event database in a backup's `data`.
pub(super) const DATABASE: &str = "agentd.db";
const FILE: &str = "data/backup.json";
/// Raised when an earlier release could no longer restore a backup in full.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// The BLAKE3 hash of each file, by its path in the backup.
    files: BTreeMap<String, String>,
}

/// Lists the files of a backup and flushes them to disk. Returns their total size in bytes.
pub(super) fn write(backup: &Path) -> Result<u64> {
    let mut files = BTreeMap::new();
    let mut bytes = 0;
    for (name, path) in entries(backup)? {
        let file = File::open(&path)?;
        file.sync_all()?;
        if path.is_file() {
            bytes += file.metadata()?.len();
            files.insert(name, hash(&path)?);
        }
    }
    save(backup, files)?;
    Ok(bytes)
}

/// Marks a folder as a backup whose files may still change, as a database with its log does.
pub(super) fn write_empty(backup: &Path) -> Result<()> {
    save(backup, BTreeMap::new())
}

/// Fails if a listed file is missing or has changed. Returns whether there is a list, which the
/// backups of 0.1.0 lack.
pub(super) fn verify(backup: &Path) -> Result<bool> {
    let json = match fs::read(backup.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        json => json.with_context(|| format!("{FILE} cannot be read"))?,
    };
    let manifest: Manifest =
        serde_json::from_slice(&json).with_context(|| format!("{FILE} is damaged"))?;
    if manifest.format > FORMAT {
        bail!("a newer agentd wrote it; upgrade agentd");
    }

    let present = entries(backup)?;
    for (name, expected) in &manifest.files {
        let Some(path) = present.get(name) else {
            bail!("it is incomplete: {name} is missing");
        };
        if hash(path).with_context(|| format!("{name} cannot be read"))? != *expected {
            bail!("it is damaged: {name} is not as it was written");
        }
    }
    Ok(true)
}

fn save(backup: &Path, files: BTreeMap<String, String>) -> Result<()> {
    let manifest = Manifest {
        format: FORMAT,
        files,
    };
    let json = serde_json::to_vec_pretty(&manifest)?;
    Ok(agentd_config::write_atomic(&backup.join(FILE), &json)?)
}

/// The files and folders in the backup's two subfolders, by their names in the list.
fn entries(backup: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let mut walk = WalkBuilder::new(backup.join("data"));
    // Some programs do not copy a folder that is empty.
    if backup.join("config").exists() {
        walk.add(backup.join("config"));
    }
    let mut entries = BTreeMap::new();
    for entry in walk.standard_filters(false).build() {
        let path = entry?.into_path();
        let name = path.strip_prefix(backup)?.to_string_lossy().into_owned();
        entries.insert(name, path);
    }
    Ok(entries)
}

fn hash(file: &Path) -> std::io::Result<String> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(agentd_workspace::read::open(file)?)?;
    Ok(hasher.finalize().to_string())
}
