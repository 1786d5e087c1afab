//! Backups: a folder whose `data` and `config` hold what belongs in the daemon's folders of those names.
//!
//! Only what is listed here is copied, so no file of keys or environments ever is.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use agentd_protocol::Paths;
use agentd_protocol::backup::Backup;
use anyhow::{Context, Result};
use ignore::WalkBuilder;
use serde_json::Value;

use crate::config::read_text;
use crate::config::secret::{self, HIDDEN};
use crate::log::Fault;
use crate::store::{backups_beside, copy_database};
use crate::workspace::CHECKPOINTS_FILE;

/// What the user writes, besides the settings file.
const CONFIG: &[&str] = &["AGENTS.md", "CLAUDE.md", "agents", "commands", "skills", "workflows"];
/// The trust and the saved rules of each project.
const DATA: &[&str] = &["projects"];

/// The folder appears whole or not at all.
pub(crate) async fn create(paths: Paths, path: Option<PathBuf>) -> Result<Backup, Fault> {
    let stamp = jiff::Timestamp::now().strftime("%Y-%m-%dT%H%M%S%.3fZ").to_string();
    let path = path.unwrap_or_else(|| backups_beside(&paths.database()).join(stamp));
    let failed = format!("cannot write a backup to {}", path.display());
    let runtime = tokio::runtime::Handle::current();
    let write = move || {
        let parent = check_place(&paths, &path)?;
        let mut draft = tempfile::Builder::new();
        let draft = draft.prefix(".agentd-backup-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
        let (data, config) = (draft.path().join("data"), draft.path().join("config"));
        [&data, &config].into_iter().try_for_each(fs::create_dir)?;
        // A checkpoint is on disk before the event that names it, so in this order none is missing.
        for database in [paths.database(), paths.data.join(CHECKPOINTS_FILE)].iter().filter(|file| file.exists()) {
            let copied = runtime.block_on(copy_database(database, &data.join(database.strip_prefix(&paths.data)?)));
            copied.with_context(|| format!("cannot copy {}", database.display()))?;
        }
        let mut warnings = copy_settings(&paths.config_file(), &config.join("config.toml"))?;
        for (from, names, to) in [(&paths.config, CONFIG, &config), (&paths.data, DATA, &data)] {
            names.iter().try_for_each(|name| copy_tree(from, name, to, &mut warnings))?;
        }
        let bytes = sync_tree(draft.path())?;
        fs::rename(draft.path(), &path)?;
        File::open(parent)?.sync_all()?;
        anyhow::Ok(Backup::new(&path, bytes).warnings(warnings))
    };
    let written = tokio::task::spawn_blocking(write).await?;
    written.map_err(|error| error.downcast().unwrap_or_else(|error| Fault::failed(error.context(failed))))
}

/// Gives the folder that the backup goes in.
fn check_place<'a>(paths: &Paths, path: &'a Path) -> Result<&'a Path> {
    let refused = |why: &str| Fault::invalid(format!("{} {why}", path.display()));
    let parent = path.parent().filter(|_| path.is_absolute()).ok_or_else(|| refused("is not a folder's full path"))?;
    if path.exists() && !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(refused("exists already; name a new folder").into());
    }
    fs::create_dir_all(parent)?;
    let sources =
        CONFIG.iter().map(|name| paths.config.join(name)).chain(DATA.iter().map(|name| paths.data.join(name)));
    let real = parent.canonicalize()?;
    if sources.filter_map(|source| source.canonicalize().ok()).any(|source| real.starts_with(source)) {
        return Err(refused("is inside a folder that is backed up; name another").into());
    }
    Ok(parent)
}

/// Copies the settings without what may be secret, which includes the comments, and gives warnings.
fn copy_settings(from: &Path, to: &Path) -> Result<Vec<String>> {
    if !from.exists() {
        return Ok(Vec::new());
    }
    let Some(settings) = read_text(from).ok().and_then(|text| toml::from_str::<Value>(&text).ok()) else {
        return Ok(vec![format!("{} is left out, because it is broken; `agentctl doctor` says how", from.display())]);
    };
    let mut shown = settings.clone();
    secret::hide(&mut shown);
    hide_headers(&mut shown);
    fs::write(to, toml::to_string(&shown)?)?;
    let warning = format!("{HIDDEN} stands for each secret, header and variable that is written in {}", from.display());
    Ok(Vec::from_iter((shown != settings).then_some(warning)))
}

/// Hides the secret of an argument such as `X-Api-Key: abc`.
fn hide_headers(value: &mut Value) {
    match value {
        Value::Object(table) => table.values_mut().for_each(hide_headers),
        Value::Array(list) => list.iter_mut().for_each(hide_headers),
        Value::String(text) => {
            let is_secret = |(name, rest): &(&str, &str)| {
                !name.contains(' ') && secret::is_secret_name(name) && !rest.contains("${")
            };
            if let Some((name, _)) = text.split_once(':').filter(is_secret) {
                *text = format!("{name}: {HIDDEN}");
            }
        }
        _ => {}
    }
}

/// Copies the file or folder `name`, through links. What cannot be read gets a warning.
fn copy_tree(from: &Path, name: &str, to: &Path, warnings: &mut Vec<String>) -> Result<()> {
    if !from.join(name).exists() {
        return Ok(());
    }
    let mut walk = WalkBuilder::new(from.join(name));
    walk.standard_filters(false).follow_links(true).filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        name != ".git" && name != ".env" && !name.starts_with(".env.")
    });
    for entry in walk.build() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                warnings.push(format!("a file is left out: {error}"));
                continue;
            }
        };
        let (source, copy) = (entry.path(), to.join(entry.path().strip_prefix(from)?));
        if source.is_dir() {
            fs::create_dir(copy)?;
        } else if source.is_file() {
            fs::copy(source, copy).with_context(|| format!("cannot copy {}", source.display()))?;
        }
    }
    Ok(())
}

/// Puts a folder on disk, and gives the size of its files.
fn sync_tree(folder: &Path) -> Result<u64> {
    let mut bytes = 0;
    for entry in WalkBuilder::new(folder).standard_filters(false).build() {
        let file = File::open(entry?.path())?;
        file.sync_all()?;
        bytes += Some(file.metadata()?).filter(fs::Metadata::is_file).map_or(0, |file| file.len());
    }
    Ok(bytes)
}
