//! The code index: which files, symbols and passages of a project answer a question.
//!
//! A worktree's index is loaded by the first question about it, follows changes while it is in use,
//! and leaves memory when it is not. The files on disk are the truth: every text in an answer is
//! read from them, and checked against the hash that was indexed.
//!
//! The queries are methods of [`Index`], in `search`, `symbols`, `outline` and `retrieve`. Each
//! takes the files of a `tree`, which its `indexer` keeps up to date, and reads them through a
//! `view` that applies the asker's permissions. `rank` orders the files for a search.
//!
//! This crate is internal to agentd and is not a stable API. Only `agentd-protocol` is.

mod cache;
mod content;
pub mod definitions;
mod embed;
mod file;
mod file_system;
mod git_log;
mod graph;
mod history;
mod indexer;
mod language;
pub mod lint;
mod load;
mod outline;
mod priority;
mod rank;
mod retrieve;
mod scan;
mod search;
mod sieve;
mod symbols;
mod syntax;
mod tree;
mod view;
mod watch;
mod words;

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentd_config::{Config, ProjectConfig};
use agentd_core::ApiError;
use agentd_exec::Confinement;
use agentd_llm::Llm;
use agentd_policy::{Policy, Stance};
use agentd_protocol::index::{IndexState, Status};
use agentd_protocol::session::PermissionMode;
use agentd_protocol::{Env, Paths};
use agentd_store::Store;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::cache::Cache;
use self::embed::Models;
use self::indexer::{Counters, Depth, TreeContext};
pub use self::outline::describe_file;
pub use self::retrieve::describe_match;
use self::scan::Selection;
pub use self::search::Search;
pub use self::symbols::Page;
use self::tree::Tree;
use self::view::View;

/// How many worktrees stay loaded. Each holds memory and an inotify instance, so past this number
/// the least recently used one is unloaded.
const MAX_TREES: usize = 16;

/// The code index of all projects. It is cheap to clone.
#[derive(Clone)]
pub struct Index(Arc<Shared>);

struct Shared {
    paths: Paths,
    config: Config,
    models: Models,
    /// The loaded worktrees by their roots.
    trees: Mutex<HashMap<PathBuf, Arc<Tree>>>,
    stop: CancellationToken,
}

/// The client or session behind a query: where it works, and what it may read.
#[derive(Clone)]
pub struct Asker {
    /// The canonical working folder. Paths in answers are relative to it.
    pub cwd: PathBuf,
    /// Set once a `cd` has led a session elsewhere. Given paths then start there, and the paths in
    /// answers are absolute.
    pub moved_to: Option<PathBuf>,
    pub config: Arc<ProjectConfig>,
    pub policy: Arc<Policy>,
    /// If set, nothing may be sent to a provider that is not on this machine.
    pub local_only: bool,
}

impl Asker {
    /// Makes a path that the asker gave absolute.
    fn locate(&self, given: &Path) -> PathBuf {
        self.moved_to.as_ref().unwrap_or(&self.cwd).join(given)
    }
}

impl Index {
    /// Creates the index. No file is opened and no task is started until the first query.
    pub fn new(paths: &Paths, config: &Config, llm: &Llm, store: &Store) -> Self {
        Self(Arc::new(Shared {
            paths: paths.clone(),
            config: config.clone(),
            models: Models::new(paths, llm, store),
            trees: Mutex::default(),
            stop: CancellationToken::new(),
        }))
    }

    /// Describes a client that works in the canonical folder `cwd`, under that folder's rules.
    pub async fn asker(&self, cwd: PathBuf) -> Result<Asker, ApiError> {
        let config = self.0.config.project(&cwd).await;
        let policy = Arc::new(reading_policy(&config, &self.0.paths, &cwd)?);
        Ok(Asker {
            cwd,
            moved_to: None,
            local_only: config.is_local_only(),
            config,
            policy,
        })
    }

    /// Reports on the index of the asker's worktree, without loading it.
    pub async fn status(&self, asker: &Asker) -> Result<Status, ApiError> {
        let root = self.root(asker).await?;
        let cache_file = self.cache_file(asker);
        let mut status = Status::new(
            &root,
            IndexState::Unloaded,
            cache_file,
            0_u64,
            0_u64,
            0_u64,
            false,
        )
        .download(self.0.models.download_progress());
        if let Some(tree) = self.loaded_tree(&root) {
            tree.fill_status(&mut status);
        }
        Ok(status)
    }

    /// Deletes the project's cache and indexes every file of the asker's worktree again.
    pub async fn rebuild(&self, asker: &Asker) -> Result<Status, ApiError> {
        let tree = self.tree(asker).await?;
        *tree.vectors.lock() = None;
        tree.update(Depth::Rebuild).await?;
        self.status(asker).await
    }

    /// Downloads the built-in embedding model. `env` may name a mirror and a proxy.
    pub async fn download_model(&self, env: Option<Env>) -> Result<(), ApiError> {
        self.0.models.download(env).await
    }

    /// Ends all background work. What was indexed so far stays in the cache.
    pub fn stop(&self) {
        self.0.stop.cancel();
    }

    /// Updates the asker's worktree, and runs `work` on its files off the async runtime.
    async fn answer<T: Send + 'static>(
        &self,
        asker: &Asker,
        work: impl Fn(&View) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let tree = self.tree(asker).await?;
        let files = tree.update(Depth::Changes).await?;
        view::answer(&tree, files, asker, work).await
    }

    /// Returns the asker's tree, which is loaded if necessary, and marks the tree as used.
    async fn tree(&self, asker: &Asker) -> Result<Arc<Tree>, ApiError> {
        let root = self.root(asker).await?;
        let tree = match self.loaded_tree(&root) {
            Some(tree) => tree,
            None => self.load(root, asker).await,
        };
        tree.touch();
        Ok(tree)
    }

    fn loaded_tree(&self, root: &Path) -> Option<Arc<Tree>> {
        self.0.trees.lock().get(root).cloned()
    }

    /// Returns the root of the asker's tree. That is the project's root, unless the asker works in
    /// a folder that the project ignores: such a folder is indexed as a separate tree.
    async fn root(&self, asker: &Asker) -> Result<PathBuf, ApiError> {
        let root = asker.config.project.root.clone();
        let cwd = asker.cwd.clone();
        if root == cwd || self.has_files_below(&root, &cwd) {
            return Ok(root);
        }

        let config = Arc::clone(&asker.config);
        agentd_exec::blocking(move || {
            let selection = Selection::new(&root, true, &config.settings.index, &[]);
            let is_ignored = selection.is_ok_and(|selection| !selection.reaches(&cwd));
            if is_ignored { cwd } else { root }
        })
        .await
    }

    /// Whether the tree at `root` is loaded and has files in `folder`, which proves without a walk
    /// that the folder is not ignored.
    fn has_files_below(&self, root: &Path, folder: &Path) -> bool {
        let Some((files, _)) = self.loaded_tree(root).and_then(|tree| tree.latest()) else {
            return false;
        };
        let relative = folder.strip_prefix(root).ok().and_then(Path::to_str);
        !view::at_or_below(&files, relative.unwrap_or_default()).is_empty()
    }

    /// Adds the tree at `root` to the loaded trees, and starts the task that keeps it up to date.
    async fn load(&self, root: PathBuf, asker: &Asker) -> Arc<Tree> {
        let home = tokio::fs::canonicalize(&self.0.paths.home).await;
        let is_home = home.is_ok_and(|home| home.starts_with(&root));

        let mut trees = self.0.trees.lock();
        // Another query may have loaded the tree in the meantime.
        if let Some(tree) = trees.get(&root) {
            return Arc::clone(tree);
        }
        if trees.len() >= MAX_TREES {
            unload_least_recently_used(&mut trees);
        }

        // The worktrees of one project share a cache.
        let cache_file = self.cache_file(asker);
        let open_cache = trees
            .values()
            .map(|tree| &tree.context.cache)
            .find(|cache| cache.path() == cache_file)
            .cloned();
        let root_hash = &blake3::hash(root.as_os_str().as_bytes()).to_hex()[..16];
        let context = TreeContext {
            root: root.clone(),
            is_git: asker.config.project.is_git && root == asker.config.project.root,
            is_home,
            paths: self.0.paths.clone(),
            markers: cache_file.with_file_name("markers").join(root_hash),
            cache: open_cache.unwrap_or_else(|| Arc::new(Cache::new(cache_file))),
            changed: Arc::default(),
            stop: self.0.stop.child_token(),
            counters: Counters::default(),
        };

        let idle_seconds = asker.config.settings.index.idle_timeout.max(1);
        let idle_timeout = Duration::from_secs(idle_seconds.into());
        let tree = Arc::new(Tree::new(context, self.0.config.clone(), idle_timeout));
        trees.insert(root, Arc::clone(&tree));
        tokio::spawn(self.clone().maintain(Arc::clone(&tree)));
        tree
    }

    /// Keeps a tree up to date until it is idle or stopped, and then frees its memory.
    async fn maintain(self, tree: Arc<Tree>) {
        let follow = async {
            loop {
                tree.follow_until_idle().await;
                let mut trees = self.0.trees.lock();
                if is_unused(&tree) {
                    trees.remove(&tree.context.root);
                    break;
                }
                // A long query or background work still holds the tree.
                tree.touch();
            }
        };
        tree.context.stop.run_until_cancelled(follow).await;

        tree.context.stop.cancel();
        tokio::task::spawn_blocking(move || {
            std::fs::remove_dir(&tree.context.markers).ok();
            drop(tree);
            agentd_exec::return_free_memory();
        });
    }

    fn cache_file(&self, asker: &Asker) -> PathBuf {
        let name = format!("{}.db", asker.config.project.key);
        self.0.paths.cache.join("index").join(name)
    }
}

/// Unloads the tree that has been unused for the longest. Trees that are in use stay.
fn unload_least_recently_used(trees: &mut HashMap<PathBuf, Arc<Tree>>) {
    let unused = trees.values().filter(|tree| is_unused(tree));
    if let Some(oldest) = unused.min_by_key(|tree| tree.used_at()).cloned() {
        oldest.context.stop.cancel();
        trees.remove(&oldest.context.root);
    }
}

/// Whether a tree is held only by the table of trees and by its [`Index::maintain`] task.
fn is_unused(tree: &Arc<Tree>) -> bool {
    Arc::strong_count(tree) <= 2
}

/// Builds the rules on reading that apply to everybody in a folder, whatever a session adds.
fn reading_policy(config: &ProjectConfig, paths: &Paths, cwd: &Path) -> Result<Policy, ApiError> {
    config.usable()?;
    let stance = Stance {
        mode: PermissionMode::Default,
        cwd,
        allow: &[],
        deny: &[],
        readable: &[],
        sandbox: Confinement::None,
    };
    Ok(Policy::new(config, paths, stance))
}
