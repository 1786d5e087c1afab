//! Trust: which of a project's settings need it, and whether the user has given it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use agentd_core::ApiError;
use agentd_protocol::config::{Problem, Severity, TrustItem};
use anyhow::Context;
use serde_json::{Map, Value};

use crate::edit::PROJECT_FILE;
use crate::layer::Layer;
use crate::locate::dotted;
use crate::merged::{Layers, joins_lists};
use crate::{edit_toml, read_text};

/// The keys that a project may set without trust. All other keys wait for trust, so a setting that
/// is added later is safe by default.
const HARMLESS_KEYS: &[&str] = &[
    "config_version",
    "permissions.ask",
    "permissions.deny",
    "permissions.disabled_modes",
    "permissions.disable_skill_commands",
    "sandbox.hidden",
    "commands.timeout",
    "commands.max_timeout",
    "context.result_bytes",
    "index.attach",
    "routing.local_only",
];

/// The keys that the user may trust by themselves. Each does what it says whatever else the project
/// holds, and none is a guard whose absence would do harm.
const SEPARATE_KEYS: [&str; 3] = ["validate.command", "worktrees.setup", "sandbox.hosts"];
/// The trust file's list for those keys. Every other list is named by an absolute path.
const SEPARATE_LIST: &str = "separate";

/// What in a project needs trust, and whether the user has given it.
///
/// The trust file lists the items' hashes for each folder in which the user gave trust. A folder is
/// trusted when any one list holds all of its items. So worktrees share trust, and removing an item
/// needs no new trust.
#[derive(Debug)]
pub struct Trust {
    /// Whether the user has trusted every one of `items`.
    pub(crate) is_given: bool,
    /// Whether the user has trusted the project in some state, and has not revoked that.
    pub(crate) was_given: bool,
    /// A hash of all items, with which a client says what it showed to the user.
    pub digest: String,
    pub items: Vec<TrustItem>,
    /// The keys that the user has trusted by themselves, as they are now.
    pub keys: Vec<String>,
    /// The hash of each of `items`.
    hashes: Vec<String>,
    /// The project's trust file.
    file: PathBuf,
    /// The folder under which `grant` lists the hashes.
    folder: PathBuf,
}

/// One thing in a project that grants rights or runs a command.
#[derive(Debug)]
pub(crate) struct Item {
    pub(crate) shown: TrustItem,
    pub(crate) hash: String,
}

/// The content of a trust file: the trusted hashes, by folder.
type Grants = BTreeMap<String, BTreeSet<String>>;

impl Trust {
    /// Compares the items that were found in `folder` with those in the trust file.
    pub(crate) fn load(
        file: PathBuf,
        folder: &Path,
        found: Vec<Item>,
        layers: &mut Layers,
    ) -> Self {
        let mut grants = read_grants(&file, layers);
        let separate = grants.remove(SEPARATE_LIST).unwrap_or_default();
        let is_trusted_apart = |key: &&str| {
            let mut of_key = found
                .iter()
                .filter(|item| item.shown.key == *key)
                .peekable();
            of_key.peek().is_some() && of_key.all(|item| separate.contains(&item.hash))
        };
        let keys = SEPARATE_KEYS.into_iter().filter(is_trusted_apart);
        let keys = keys.map(str::to_owned).collect();
        let hashes: BTreeSet<String> = found.iter().map(|item| item.hash.clone()).collect();

        // Items count as new against the list that has most of them.
        let best_list = grants
            .values()
            .max_by_key(|list| list.intersection(&hashes).count());
        let mut items = Vec::new();
        let mut item_hashes = Vec::new();
        for Item { mut shown, hash } in found {
            let is_listed = best_list.is_some_and(|list| list.contains(&hash));
            shown.new = !is_listed && !separate.contains(&hash);
            items.push(shown);
            item_hashes.push(hash);
        }

        let joined_hashes: String = hashes.iter().map(String::as_str).collect();
        Self {
            is_given: items.iter().all(|item| !item.new),
            was_given: !grants.is_empty(),
            digest: blake3::hash(joined_hashes.as_bytes()).to_string(),
            items,
            keys,
            hashes: item_hashes,
            file,
            folder: folder.to_owned(),
        }
    }

    /// Returns the keys that are left out for lack of trust, such as `validate.command`.
    pub fn inert_keys(&self) -> BTreeSet<&str> {
        if self.is_given {
            return BTreeSet::new();
        }
        let inert = self
            .items
            .iter()
            .filter(|item| !self.keys.contains(&item.key));
        inert.map(|item| item.key.as_str()).collect()
    }

    /// Whether a settings file needs trust that it does not have.
    pub(crate) fn withholds(&self, layer: &Layer) -> bool {
        layer.needs_trust() && !self.is_given
    }

    /// Records the items as trusted.
    pub(crate) fn grant(&self) -> anyhow::Result<()> {
        let folder = self.folder.to_string_lossy();
        let hashes = toml_edit::Array::from_iter(&self.hashes);
        edit_toml(&self.file, |grants| {
            grants[folder.as_ref()] = toml_edit::value(hashes);
            Ok(())
        })
    }

    /// Records as trusted what the project's own settings file has under these keys.
    pub(crate) fn grant_keys(&self, keys: &[String]) -> Result<(), ApiError> {
        if !keys.iter().all(|key| SEPARATE_KEYS.contains(&key.as_str())) {
            let allowed = SEPARATE_KEYS.join(", ");
            return Err(ApiError::invalid(format!(
                "only these keys can be trusted by themselves: {allowed}"
            )));
        }
        let is_named =
            |item: &TrustItem| item.file == Path::new(PROJECT_FILE) && keys.contains(&item.key);
        let named = self
            .items
            .iter()
            .zip(&self.hashes)
            .filter(|(item, _)| is_named(item));
        let hashes = toml_edit::Array::from_iter(named.map(|(_, hash)| hash));
        Ok(edit_toml(&self.file, |grants| {
            grants[SEPARATE_LIST] = toml_edit::value(hashes);
            Ok(())
        })?)
    }

    /// Forgets all that was trusted in the project, in every folder.
    pub(crate) fn revoke(&self) -> anyhow::Result<()> {
        match std::fs::remove_file(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result.with_context(|| format!("cannot remove {}", self.file.display())),
        }
    }
}

/// Reads the trust file. A damaged file is reported, and grants nothing.
fn read_grants(file: &Path, layers: &mut Layers) -> Grants {
    if !layers.stamps.note(file) {
        return Grants::new();
    }
    if let Ok(text) = read_text(file)
        && let Ok(grants) = toml::from_str(&text)
    {
        return grants;
    }
    let message = "it is damaged: run `agentctl trust --revoke`, and trust the project again";
    layers
        .problems
        .push(Problem::new(Severity::Warning, file, message));
    Grants::new()
}

/// A project's settings file, split by whether a value needs trust.
pub(crate) struct Split {
    /// The part of the file that applies without trust.
    pub(crate) harmless: Map<String, Value>,
    /// The other values, each with its dotted key.
    pub(crate) guarded: Vec<(String, Value)>,
}

/// The `trusted_keys` count as harmless.
pub(crate) fn split(values: &Map<String, Value>, trusted_keys: &[String]) -> Split {
    split_table(values, &[], trusted_keys)
}

fn split_table(
    table: &Map<String, Value>,
    table_path: &[String],
    trusted_keys: &[String],
) -> Split {
    let mut harmless = Map::new();
    let mut guarded = Vec::new();
    for (key, value) in table {
        let path = [table_path, std::slice::from_ref(key)].concat();
        let dotted_key = dotted(&path);
        if HARMLESS_KEYS.contains(&dotted_key.as_str()) || trusted_keys.contains(&dotted_key) {
            harmless.insert(key.clone(), value.clone());
            continue;
        }
        match value {
            Value::Object(inner) => {
                let inner = split_table(inner, &path, trusted_keys);
                guarded.extend(inner.guarded);
                if !inner.harmless.is_empty() {
                    harmless.insert(key.clone(), inner.harmless.into());
                }
            }
            // An empty list that is joined to others changes nothing.
            Value::Array(list) if list.is_empty() && joins_lists(&path[0]) => {}
            _ => guarded.push((dotted_key, value.clone())),
        }
    }
    Split { harmless, guarded }
}
