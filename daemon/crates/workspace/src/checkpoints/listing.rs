//! The latest listing of a project, or of the paths that one call names, in memory and on disk.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::db::{Batch, Db};
use super::record::{delete_unused_trees, path_bytes};
use super::scan::{Entry, Tree};
use super::version::Version;

/// Once more entries than this differ from the stored listing, it is stored whole again.
const MAX_AMENDMENTS: usize = 500;

/// A row of `baselines`.
pub(super) struct Listing {
    key: PathBuf,
    pub(super) tree: Tree,
    /// The hash of the listing that was last stored whole.
    base: Option<String>,
    /// The names whose entries differ from those in `base`.
    amended: BTreeSet<OsString>,
}

impl Listing {
    pub(super) fn empty(key: &Path) -> Self {
        Self {
            key: key.to_owned(),
            tree: Tree::new(),
            base: None,
            amended: BTreeSet::new(),
        }
    }

    /// Loads a listing. One that is missing or damaged is returned as empty.
    pub(super) fn load(db: &Db, key: &Path) -> Result<Self> {
        let query = sqlx::query("SELECT tree, amendments FROM baselines WHERE root = ?");
        let mut rows: Vec<(String, Option<String>)> = db.rows(query.bind(path_bytes(key)))?;
        let mut listing = Self::empty(key);
        let Some((base, amendments)) = rows.pop() else {
            return Ok(listing);
        };
        let amendments = amendments.map_or(Ok(Tree::new()), |hash| db.tree(&hash));
        let (Ok(tree), Ok(amendments)) = (db.tree(&base), amendments) else {
            return Ok(listing);
        };

        listing.tree = tree;
        listing.base = Some(base);
        for (name, entry) in amendments {
            listing.amended.insert(name.clone());
            if entry.version == Version::Absent {
                listing.tree.remove(&name);
            } else {
                listing.tree.insert(name, entry);
            }
        }
        Ok(listing)
    }

    /// Commits `batch` together with the new listing. `watch` is for the column of that name.
    pub(super) fn replace(
        &mut self,
        mut batch: Batch,
        tree: Tree,
        watch: Option<String>,
    ) -> Result<()> {
        if self.base.is_some() && tree == self.tree && watch.is_none() {
            return batch.commit();
        }

        let differs = |name: &&OsString| self.tree.get(*name) != tree.get(*name);
        let changed = self.tree.keys().chain(tree.keys()).filter(differs);
        let mut amended = self.amended.clone();
        amended.extend(changed.take(2 * MAX_AMENDMENTS + 1).cloned());
        let (base, amendments) = match &self.base {
            Some(base) if amended.len() <= MAX_AMENDMENTS => {
                let entry = |name: &OsString| {
                    let entry = tree.get(name).cloned();
                    (name.clone(), entry.unwrap_or(Entry::bare(Version::Absent)))
                };
                let amendments = amended.iter().map(entry).collect();
                (base.clone(), Some(batch.add_tree(&amendments)?))
            }
            _ => {
                amended.clear();
                (batch.add_tree(&tree)?, None)
            }
        };

        let store = sqlx::query("INSERT OR REPLACE INTO baselines VALUES (?, ?, ?, ?, ?)")
            .bind(path_bytes(&self.key))
            .bind(&base)
            .bind(agentd_protocol::Time::now().unix_millis())
            .bind(amendments)
            .bind(watch);
        batch.push(store);
        batch.push(delete_unused_trees());
        batch.commit()?;

        self.tree = tree;
        self.base = Some(base);
        self.amended = amended;
        Ok(())
    }

    /// Commits `batch`, and deletes the listing with it.
    pub(super) fn delete(&mut self, mut batch: Batch) -> Result<()> {
        let delete = sqlx::query("DELETE FROM baselines WHERE root = ?");
        batch.push(delete.bind(path_bytes(&self.key)));
        batch.push(delete_unused_trees());
        batch.commit()?;
        *self = Self::empty(&self.key);
        Ok(())
    }
}
