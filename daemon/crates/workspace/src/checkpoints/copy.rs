//! Fills a [`ProjectCopy`] with the files as they were when a running turn began, or as they are now.
//!
//! The copy gets today's ignored folders, dependencies and unsaved files. That is right only if the
//! turn has left them alone. If it has not, no copy is made.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentd_config::ProjectConfig;
use agentd_protocol::id::{SessionId, TurnId};
use anyhow::{Context, Result, bail, ensure};

use super::Checkpoints;
use super::db::Db;
use super::listing::Listing;
use super::record::Origin;
use super::rules::Rules;
use super::scan::{Pass, Scanner, changed_at, system_time};
use super::version::{Version, has_no_link_above};
use crate::ProjectCopy;
use crate::project_copy::Filling;

const NOT_COVERED: &str = "the turn's checkpoint does not cover the whole project";

// The names in each list are separated by spaces.

/// What a turn may change without changing the outcome of a check: the records of version control,
/// reports, and caches that their tools compare with the sources.
const HARMLESS_NAMES: &str = "\
    .DS_Store .cache .coverage .eslintcache .git .gradle .hg .hypothesis .idea .jj .mypy_cache \
    .nyc_output .parcel-cache .pytest_cache .ruff_cache .svn .turbo .vite .vite-temp __pycache__ \
    coverage.xml htmlcov junit.xml lcov.info";
const HARMLESS_EXTENSIONS: &str = "class gcda gcno log o pyc swp tsbuildinfo";

/// Where each entry of a copy comes from, by its path from the root.
type Sources = BTreeMap<PathBuf, Source>;

enum Source {
    Folder,
    /// The project's file as it is now, which the checkpoint shows to be unchanged.
    Unchanged,
    /// The project's file or whole folder as it is now, in which only times show a change.
    Shared,
    Saved(Version),
}

impl Checkpoints {
    /// Makes `copy` hold the files from before a running turn. An ignored file that was last written
    /// in one of `check_periods` is a check's output, and not the turn's work. Only the files that
    /// the session `may_read` are taken from the checkpoint, since a check could print them.
    pub async fn copy_before(
        &self,
        config: &ProjectConfig,
        session: &SessionId,
        turn: &TurnId,
        check_periods: Vec<Range<i64>>,
        may_read: impl Fn(&Path) -> bool + Send + 'static,
        copy: ProjectCopy,
    ) -> Result<()> {
        let scanner = self.scanner(config);
        let session = session.clone();
        let turn = turn.clone();
        self.with_db(move |shared, db| {
            let _no_pruning = shared.prune_lock.read();
            let record = db.record(&session, &turn)?;
            let record = record.context("the turn has no checkpoint")?;
            let root = &record.root;
            ensure!(*root == copy.root, "the project's root has moved");
            ensure!(record.gap.is_none(), NOT_COVERED);

            let mut sources = sources_now(db, &scanner)?;
            for (path, delta) in db.all_deltas(record.id)? {
                match path.strip_prefix(root) {
                    // Written anew, old output would look newer than its sources.
                    Ok(name) if delta.origin == Origin::Build && delta.before.hash().is_some() => {
                        take_back(&mut sources, name, Version::Rebuildable);
                    }
                    Ok(name) => take_back(&mut sources, name, delta.before),
                    Err(_) if delta.origin == Origin::FileTools => {
                        bail!("the turn changed {}, outside the project", path.display())
                    }
                    Err(_) => {}
                }
            }

            for (name, source) in &sources {
                let is_saved = matches!(source, Source::Saved(_));
                ensure!(
                    !is_saved || may_read(&root.join(name)),
                    "the turn changed {}, which the session may not read",
                    name.display()
                );
            }

            let times = TurnTimes {
                began: record.at.unix_millis(),
                check_periods,
            };
            ensure_shared_are_unchanged(root, &sources, &times)?;
            copy.make(|filling| fill(filling, &sources, db))
        })
        .await
    }

    /// Makes `copy` hold the files as a running turn has left them.
    pub async fn copy_now(&self, config: &ProjectConfig, copy: ProjectCopy) -> Result<()> {
        let scanner = self.scanner(config);
        self.with_db(move |_, db| {
            let sources = sources_now(db, &scanner)?;
            copy.make(|filling| fill(filling, &sources, db))
        })
        .await
    }
}

fn sources_now(db: &Db, scanner: &Scanner) -> Result<Sources> {
    let root = &scanner.root;
    let rules = &mut Rules::new(root);
    let previous = Listing::load(db, root)?.tree;
    let only_hash = &mut |content: Vec<u8>| Ok(crate::hash(&content));
    let tree = scanner.scan(Pass::Later, rules, &previous, only_hash)?;

    // A folder sorts before its content.
    let mut sources = Sources::new();
    for (name, entry) in tree.context(NOT_COVERED)? {
        let name = PathBuf::from(name);
        let source = match entry.version {
            _ if lies_in_shared(&sources, &name) => continue,
            Version::Folder if rules.ignores(&root.join(&name), true) => Source::Shared,
            Version::Folder => Source::Folder,
            version if version.is_restorable() => Source::Unchanged,
            _ => Source::Shared,
        };
        sources.insert(name, source);
    }
    Ok(sources)
}

/// Makes an entry of the copy what it was `before` the turn changed it.
fn take_back(sources: &mut Sources, name: &Path, before: Version) {
    if lies_in_shared(sources, name) {
        return;
    }
    let source = match before {
        Version::Absent => {
            sources.remove(name);
            return;
        }
        Version::Folder => Source::Folder,
        Version::File { .. } | Version::Link { .. } => Source::Saved(before),
        _ => Source::Shared,
    };
    sources.insert(name.to_owned(), source);
}

fn lies_in_shared(sources: &Sources, name: &Path) -> bool {
    let mut above = name.ancestors().skip(1);
    above.any(|folder| matches!(sources.get(folder), Some(Source::Shared)))
}

fn fill(filling: &mut Filling, sources: &Sources, db: &Db) -> Result<()> {
    for (name, source) in sources {
        // What lies in a folder that the turn made was not there either.
        let has_place = name
            .parent()
            .is_none_or(|folder| matches!(sources.get(folder), Some(Source::Folder)));
        match source {
            _ if !has_place => {}
            Source::Folder => {
                filling.ensure_unlayered(name)?;
                filling.create_folder(name)?;
            }
            Source::Saved(Version::File { hash, mode }) => {
                filling.write_file(name, &db.content(hash)?, *mode)?;
            }
            Source::Saved(Version::Link { hash }) => {
                let destination = db.content(hash)?;
                filling.write_link(name, Path::new(OsStr::from_bytes(&destination)))?;
            }
            // Python takes a source of the same size and the same second for the same source.
            _ if name.ends_with("__pycache__") => {}
            _ => filling.share(name)?,
        }
    }
    Ok(())
}

/// Tells a turn's writes from others by their time, in milliseconds since 1970.
struct TurnTimes {
    began: i64,
    check_periods: Vec<Range<i64>>,
}

impl TurnTimes {
    fn is_since_start(&self, file: &Metadata) -> bool {
        changed_at(file) > self.began
    }

    fn is_by_check(&self, file: &Metadata) -> bool {
        let mut periods = self.check_periods.iter();
        periods.any(|period| period.contains(&changed_at(file)))
    }
}

fn ensure_shared_are_unchanged(root: &Path, sources: &Sources, times: &TurnTimes) -> Result<()> {
    let shared = sources
        .iter()
        .filter(|(_, it)| matches!(it, Source::Shared));
    for (name, _) in shared {
        if let Some(changed) = change_of(&root.join(name), times) {
            bail!(
                "the turn changed {}, which a copy cannot take back",
                crate::shown(&changed, root).display()
            );
        }
    }
    Ok(())
}

/// A path that the turn has changed, at or under a shared entry.
fn change_of(path: &Path, times: &TurnTimes) -> Option<PathBuf> {
    match path.symlink_metadata() {
        Ok(now) if has_no_link_above(path) => change_under(path, &now, times),
        _ => (!is_harmless(path)).then(|| path.to_owned()),
    }
}

fn change_under(path: &Path, metadata: &Metadata, times: &TurnTimes) -> Option<PathBuf> {
    if is_harmless(path) || (metadata.is_dir() && is_cache(path)) {
        return None;
    }
    // A new entry changes its folder's time too, and is judged by itself. So a folder's time counts
    // only if no entry explains it, as when one was deleted.
    let mut is_explained = false;
    if metadata.is_dir() {
        for child in path.read_dir().into_iter().flatten().flatten() {
            let Ok(child_metadata) = child.metadata() else {
                continue;
            };
            if let Some(changed) = change_under(&child.path(), &child_metadata, times) {
                return Some(changed);
            }
            let created = child_metadata.created().ok();
            is_explained |= created.is_some_and(|created| created > system_time(times.began));
        }
    }
    let is_by_turn = times.is_since_start(metadata) && !times.is_by_check(metadata);
    (is_by_turn && !is_explained).then(|| path.to_owned())
}

fn is_harmless(path: &Path) -> bool {
    let is_listed = |list: &str, name: Option<&OsStr>| {
        name.is_some_and(|name| list.split_whitespace().any(|listed| name == listed))
    };
    is_listed(HARMLESS_NAMES, path.file_name()) || is_listed(HARMLESS_EXTENSIONS, path.extension())
}

/// Whether a build tool has marked a folder as its cache. Some mark a virtual environment so too.
fn is_cache(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists() && !folder.join("pyvenv.cfg").exists()
}
