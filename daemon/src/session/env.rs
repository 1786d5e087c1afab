//! Keeps the environment variables that clients send for a session, a run or a schedule.
//!
//! An environment holds secrets, so it never enters the log. It is kept in memory, and also in an
//! owner-only file for as long as its owner has work that must survive a reboot.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::write_atomic;
use agentd_core::{ApiError, within};
use agentd_protocol::{Env, code};
use agentd_text::head;
use parking_lot::Mutex;

use super::DefaultEnv;

/// How many owners' environments stay in memory. Saved environments are never evicted.
const MAX_CACHED: usize = 1024;
/// How many recent environments are searched for an equal one, whose memory a new one then shares.
const MAX_COMPARED: usize = 16;
/// With a longer `NAME=value`, Linux would refuse to start every command.
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 1;
/// With a larger environment, Linux would refuse to start every command.
const MAX_ENV_BYTES: usize = 2 << 20;

/// The environments of one kind of owner. `K` is the type of an owner's id.
pub(crate) struct Envs<K> {
    folder: PathBuf,
    /// The environment of an owner that was given none.
    fallback: DefaultEnv,
    /// The environment that was given most recently is last.
    cache: Mutex<VecDeque<Cached<K>>>,
}

struct Cached<K> {
    owner: K,
    /// `None` when the owner has the fallback.
    env: Option<Arc<Env>>,
    /// Whether `env` is what the owner's file holds.
    is_saved: bool,
    /// Whether the owner may have a file, with this environment or an earlier one.
    may_have_file: bool,
}

impl<K: Clone + Display + From<String> + PartialEq> Envs<K> {
    /// Environments that are saved in `folder`.
    pub(crate) fn new(folder: PathBuf, fallback: DefaultEnv) -> Self {
        Self {
            folder,
            fallback,
            cache: Mutex::default(),
        }
    }

    /// Returns an owner's own environment, or else the fallback.
    pub(crate) async fn of(&self, owner: &K) -> Arc<Env> {
        self.own(owner).await.unwrap_or_else(|| self.fallback.get())
    }

    /// Returns the environment that a client gave the owner, if any client did.
    pub(crate) async fn given(&self, owner: &K) -> Option<Env> {
        self.own(owner).await.map(Arc::unwrap_or_clone)
    }

    /// Checks an environment from a client, and makes it the owner's.
    pub(crate) fn give(&self, owner: &K, env: Env) -> Result<(), ApiError> {
        check(&env)?;
        agentd_policy::Secrets::remember_env(&env);
        self.set(owner, Arc::new(env));
        Ok(())
    }

    /// Gives an owner another owner's environment, unless it already has an environment.
    pub(super) async fn inherit(&self, owner: &K, env: &Arc<Env>) {
        if self.own(owner).await.is_none() && !self.is_fallback(env) {
            self.set(owner, env.clone());
        }
    }

    /// Makes `env` the owner's environment, in memory only.
    pub(super) fn set(&self, owner: &K, env: Arc<Env>) {
        let mut cache = self.cache.lock();
        let recent = cache.iter().rev().filter_map(|cached| cached.env.as_ref());
        let equal = recent.take(MAX_COMPARED).find(|other| **other == env);
        let env = Some(equal.cloned().unwrap_or(env));

        let position = cache.iter().position(|cached| cached.owner == *owner);
        let earlier = position.and_then(|index| cache.remove(index));
        let cached = Cached {
            owner: owner.clone(),
            may_have_file: earlier.as_ref().is_none_or(|earlier| earlier.may_have_file),
            is_saved: earlier.is_some_and(|earlier| earlier.is_saved && earlier.env == env),
            env,
        };
        insert(&mut cache, cached);
    }

    /// Writes the owner's environment to disk, so that the owner's work survives a reboot.
    pub(crate) async fn save(&self, owner: &K) -> Result<(), ApiError> {
        let unsaved = self.with_cached(owner, |cached| {
            cached.env.clone().filter(|_| !cached.is_saved)
        });
        let Some(env) = unsaved.flatten() else {
            return Ok(());
        };

        let folder = self.folder.clone();
        let file = self.file(owner);
        let content = env.clone();
        let written = agentd_exec::blocking(move || write_file(&folder, &file, &content)).await?;
        written.map_err(|error| {
            let folder = self.folder.display();
            let message = format!("cannot write in {folder}: {error}; is its disk full?");
            ApiError::new(code::STORAGE, message)
        })?;

        self.with_cached(owner, |cached| {
            // A client may have given another environment while this one was written.
            cached.is_saved = cached.env == Some(env);
            cached.may_have_file = true;
        });
        Ok(())
    }

    /// Removes the owner's file. The environment stays in memory.
    pub(crate) async fn release(&self, owner: &K) {
        self.with_cached(owner, |cached| {
            cached.is_saved = false;
            cached.may_have_file = false;
        });
        _ = tokio::fs::remove_file(self.file(owner)).await;
    }

    /// Removes the owner's environment from the disk and from memory.
    pub(super) async fn forget(&self, owner: &K) {
        self.release(owner).await;
        self.cache.lock().retain(|cached| cached.owner != *owner);
    }

    pub(super) fn may_have_file(&self, owner: &K) -> bool {
        self.with_cached(owner, |cached| cached.may_have_file) == Some(true)
    }

    /// Removes the files that a crash left behind: those of the owners that are not `in_use`.
    pub(crate) async fn sweep(&self, in_use: impl Fn(&K) -> bool) {
        let Ok(mut files) = tokio::fs::read_dir(&self.folder).await else {
            return;
        };
        while let Ok(Some(file)) = files.next_entry().await {
            let name = file.file_name().to_string_lossy().into_owned();
            if !in_use(&K::from(name)) {
                _ = tokio::fs::remove_file(file.path()).await;
            }
        }
    }

    /// Returns the owner's environment from memory, or else from its file.
    async fn own(&self, owner: &K) -> Option<Arc<Env>> {
        match self.with_cached(owner, |cached| cached.env.clone()) {
            Some(env) => env,
            None => self.load(owner).await,
        }
    }

    /// Reads the owner's file into the cache, and returns the owner's environment if it has one.
    async fn load(&self, owner: &K) -> Option<Arc<Env>> {
        let json = tokio::fs::read(self.file(owner)).await.ok();
        let saved = json.and_then(|json| serde_json::from_slice::<Env>(&json).ok());
        let saved = saved.map(Arc::new);

        let mut cache = self.cache.lock();
        // A client may have given an environment while the file was read.
        if let Some(given) = cache.iter().rfind(|cached| cached.owner == *owner) {
            return given.env.clone();
        }
        let cached = Cached {
            owner: owner.clone(),
            env: saved.clone(),
            is_saved: saved.is_some(),
            may_have_file: saved.is_some(),
        };
        insert(&mut cache, cached);
        saved
    }

    fn with_cached<T>(&self, owner: &K, visit: impl FnOnce(&mut Cached<K>) -> T) -> Option<T> {
        let mut cache = self.cache.lock();
        let cached = cache.iter_mut().rfind(|cached| cached.owner == *owner)?;
        Some(visit(cached))
    }

    fn is_fallback(&self, env: &Arc<Env>) -> bool {
        Arc::ptr_eq(env, &self.fallback.get())
    }

    fn file(&self, owner: &K) -> PathBuf {
        self.folder.join(owner.to_string())
    }
}

/// Adds to the cache. A full cache first evicts its oldest owner that has no work under way.
fn insert<K>(cache: &mut VecDeque<Cached<K>>, new: Cached<K>) {
    if cache.len() >= MAX_CACHED
        && let Some(oldest) = cache.iter().position(|cached| !cached.is_saved)
    {
        cache.remove(oldest);
    }
    cache.push_back(new);
}

/// Refuses an environment with which no command could be started.
pub(super) fn check(env: &Env) -> Result<(), ApiError> {
    for (name, value) in env {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(ApiError::invalid(format!(
                "env: {name:?} cannot be an environment variable"
            )));
        }
    }

    let size = |(name, value): (&String, &String)| name.len() + "=".len() + value.len();
    if let Some(longest) = env.iter().max_by_key(|variable| size(*variable)) {
        let subject = format!("env: {}", head(longest.0, 64));
        within(&subject, size(longest), MAX_VARIABLE_BYTES, "bytes")?;
    }
    within("env", env.iter().map(size).sum(), MAX_ENV_BYTES, "bytes")
}

/// Replaces `file` atomically, in a folder that only the user can read.
fn write_file(folder: &Path, file: &Path, env: &Env) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    write_atomic(file, &serde_json::to_vec(env)?)
}
